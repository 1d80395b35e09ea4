// What the command line and the profiler need of the core. None of it is public.
#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "pybind11/stl.h"
#include "python/bindings/errors.h"
#include "python/bindings/gil.h"
#include "python/bindings/numpy.h"
#include "xla/backends/cpu/compiler.h"
#include "xla/backends/cpu/passes/pipeline.h"
#include "xla/backends/cuda/compiler.h"
#include "xla/backends/cuda/passes/pipeline.h"
#include "xla/base/interruption.h"
#include "xla/base/stack.h"
#include "xla/base/status.h"
#include "xla/builder/xla_computation.h"
#include "xla/client/compile_flags.h"
#include "xla/executable/stored_program.h"
#include "xla/inspect/profile.h"
#include "xla/inspect/stages.h"
#include "xla/ir/verifier.h"
#include "xla/passes/driver.h"
#include "xla/passes/expand/lapack.h"
#include "xla/passes/sharding/partition.h"
#include "xla/text/parse.h"

namespace xla::python {
namespace {

// A program's names may be any bytes.
py::object Text(std::string_view bytes) {
  return CallPython(
      [&] { return PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "replace"); });
}

template <typename Range, typename Convert>
py::list ListOf(const Range& range, Convert convert) {
  py::list list;
  for (const auto& element : range) list.append(convert(element));
  return list;
}

XlaComputation Parse(std::string_view text) {
  std::unique_ptr<HloModule> module;
  WithoutGil([&]() -> absl::Status {
    ASSIGN_OR_RETURN(module, ParseProgram(text));
    return absl::OkStatus();
  });
  return XlaComputation(std::move(module));
}

// With whether it flushes subnormals.
py::tuple SavedProgram(std::string_view bytes) {
  StoredProgram stored;
  WithoutGil([&]() -> absl::Status {
    ASSIGN_OR_RETURN(stored, ReadStoredProgram(bytes));
    return absl::OkStatus();
  });
  return py::make_tuple(XlaComputation(std::move(stored.source)), stored.flush_subnormals);
}

// The arguments of a list of ferrule._listing.Instruction for each computation, with its name and root.
py::list DescribeProgram(const XlaComputation& program) {
  absl::flat_hash_map<const HloComputation*, size_t> numbers;
  for (const HloComputation* computation : program.module()->computations())
    numbers.emplace(computation, numbers.size());
  const auto describe = [&](const HloInstruction* x) {
    const Origin none;
    const Origin& origin = x->origin() ? *x->origin() : none;
    return py::make_tuple(Text(x->name()), OpcodeName(x->opcode()), x->shape().ToString(), x->shape().elements(),
                          ListOf(x->operands(), [](const HloInstruction* operand) { return operand->id(); }),
                          ListOf(x->callees(), [&](const HloComputation* callee) { return numbers.at(callee); }),
                          x->integer(Attr::kIndex), Text(x->attributes().string(Attr::kTarget)), origin.line,
                          Text(origin.op_name), Text(origin.source_file), origin.source_line);
  };
  return ListOf(program.module()->computations(), [&](const HloComputation* computation) {
    return py::make_tuple(Text(computation->name()), computation->root()->id(),
                          ListOf(computation->instructions(), describe));
  });
}

// Nested tuples, with [dimensions, dtype] for an array and None for a token.
py::object ParameterTypes(const XlaComputation& program) {
  return BuildTree(Shape(program.module()->entry_computation()->program_shape().parameters),
                   [](const Shape& leaf) -> py::object {
                     if (leaf.IsToken()) return py::none();
                     return py::list(py::make_tuple(ToInts(leaf.dimensions()), DtypeOf(leaf.element_type())));
                   });
}

// A program with the parameters of a computation, which gives the tuple of some of its values.
XlaComputation Extract(const XlaComputation& program, size_t computation, const std::vector<size_t>& values) {
  const HloModule& whole = *program.module();
  if (computation >= whole.computations().size()) throw py::index_error();
  auto part = std::make_unique<HloModule>(whole.name());
  HloComputation& entry = *part->AddDeepCopy(*whole.computations()[computation]);
  Instructions results;
  std::vector<Shape> shapes;
  for (size_t id : values) {
    if (id >= entry.instructions().size()) throw py::index_error();
    shapes.push_back(results.emplace_back(entry.instructions()[id])->shape());
  }
  entry.set_root(entry.Add(HloOpcode::kTuple, Shape(std::move(shapes)), results));
  entry.RemoveDeadInstructions();
  part->set_entry_computation(&entry);
  part->RemoveDeadComputations();
  Check(Verify(*part));
  return XlaComputation(std::move(part));
}

// A compiler, without the platform that would run its code.
class Backend {
 public:
  Backend(std::string_view platform, std::string instruction_set, bool flush_subnormals) {
    options_ = Unwrap(CompileOptionsFor(platform, ExecutableBuildOptions()
                                                      .set_instruction_set(std::move(instruction_set))
                                                      .set_flush_subnormals(flush_subnormals)));
    if (platform == "cpu") {
      compile_ = cpu::Compile;
      const Machine target = Unwrap(CpuMachine(options_.instruction_set));
      passes_ = cpu::AnswerCustomCalls(target);
      std::ranges::move(cpu::CpuPasses(target, flush_subnormals), std::back_inserter(passes_));
    } else if (platform == "cuda" || platform == "cuda_sim") {
      compile_ = platform == "cuda" ? gpu::Compile : gpu::CompileForSimulator;
      passes_ = gpu::GpuPasses(options_);
      passes_.insert(passes_.begin(), ExpandSmallLapackCalls());
    } else {
      Raise(InvalidArgument("there is no compiler for the platform \"", platform, "\"; choose cpu or cuda"));
    }
  }

  py::list PassNames() const {
    return ListOf(passes_, [](const Pass& pass) { return pass.name; });
  }

  XlaComputation RunNamed(const XlaComputation& program, const std::vector<std::string>& names) const {
    PassList chosen;
    for (const std::string& name : names) {
      const auto pass = std::ranges::find(passes_, name, &Pass::name);
      if (pass == passes_.end()) Raise(InvalidArgument("there is no pass named ", name));
      chosen.push_back(*pass);
    }
    std::unique_ptr<HloModule> module;
    WithoutGil([&] {
      module = program.module()->Clone();
      const CompileOptions options = {.verify_passes = true};
      CompileLog log(options, module->name());
      return RunPasses(chosen, *module, options, log);
    });
    return XlaComputation(std::move(module));
  }

  XlaComputation Optimize(const XlaComputation& program) const {
    std::unique_ptr<HloModule> module;
    WithoutGil([&]() -> absl::Status {
      ASSIGN_OR_RETURN(module, ForOneDevice(program));
      ASSIGN_OR_RETURN(module, OptimizedModule(compile_, *module, Interruptible()));
      return absl::OkStatus();
    });
    return XlaComputation(std::move(module));
  }

  // The stages that were reached, and the message of the error that ended them, if one did.
  py::tuple Stages(const XlaComputation& program) const {
    std::vector<CompileStage> stages;
    absl::Status status;
    WithoutGil([&]() -> absl::Status {
      ASSIGN_OR_RETURN(const std::unique_ptr<HloModule> module, ForOneDevice(program));
      status = ListStages(compile_, *module, Interruptible(), stages);
      return absl::OkStatus();
    });
    const auto convert = [](const CompileStage& stage) {
      return py::make_tuple(stage.name, stage.text ? Text(*stage.text) : py::none());
    };
    return py::make_tuple(ListOf(stages, convert), status.ok() ? py::none() : Text(status.message()));
  }

 private:
  static absl::StatusOr<std::unique_ptr<HloModule>> ForOneDevice(const XlaComputation& program) {
    std::unique_ptr<HloModule> module = program.module()->Clone();
    RETURN_IF_ERROR(Partition(*module).status());
    return module;
  }

  // For use within WithoutGil.
  CompileOptions Interruptible() const {
    CompileOptions options = options_;
    options.interruption = Interruption::Current();
    return options;
  }

  CompileOptions options_;
  Compiler compile_ = nullptr;
  PassList passes_;
};

// The arguments of a ferrule._profile.recording.Recording, with a tuple for each of its parts.
py::dict Convert(const ProfileData& data) {
  absl::flat_hash_map<const HloInstruction*, size_t> computations;
  for (size_t number = 0; data.module && number < data.module->computations().size(); ++number) {
    for (const HloInstruction* x : data.module->computations()[number]->instructions()) computations[x] = number;
  }
  const auto place = [&](const HloInstruction* x) -> py::object {
    if (!x) return py::none();
    return py::make_tuple(computations.at(x), x->id());
  };
  const auto run = [](const ProfileData::Run& run) {
    const auto event = [](const ProfileData::Event& e) {
      return py::make_tuple(e.step, e.depth, e.span.start, e.span.duration);
    };
    return py::make_tuple(run.span.start, run.span.duration, run.thread, ListOf(run.events, event), run.has_all_events);
  };
  const auto leaf_bytes = [](const Shape& shape) {
    return ListOf(shape.Leaves(), [](const Shape& leaf) { return leaf.bytes(); });
  };
  py::dict fields;
  fields["name"] = Text(data.info.name);
  fields["platform"] = data.platform;
  fields["modelled_cores"] = data.modelled_cores;
  fields["module"] = data.module ? py::cast(XlaComputation(data.module)) : py::none();
  fields["compile_start"] = data.compilation.start;
  fields["compile_time"] = data.compilation.duration;
  fields["compile_thread"] = data.compiling_thread;
  fields["phases"] = ListOf(data.phases, [](const ProfileData::Phase& phase) {
    return py::make_tuple(phase.name, phase.note, phase.span.start, phase.span.duration);
  });
  fields["kernels"] = ListOf(data.kernels, [&](const ProfileData::Kernel& k) {
    return py::make_tuple(place(k.planned.instruction), k.planned.copied_bytes >= 0, k.planned.tasks, k.planned.step,
                          k.planned.is_inlined, k.cost.flops, k.cost.double_flops, k.cost.transcendentals, k.cost.bytes,
                          k.calls, k.samples);
  });
  fields["steps"] = ListOf(
      data.steps, [](const ProfileData::Step& step) { return py::make_tuple(step.calls, step.time, step.samples); });
  fields["buffers"] = ListOf(data.buffers, [&](const ProfileData::Buffer& buffer) {
    return py::make_tuple(place(buffer.instruction), buffer.offset, buffer.bytes, buffer.first, buffer.last);
  });
  fields["argument_bytes"] = leaf_bytes(Shape(data.info.shape.parameters));
  fields["result_bytes"] = leaf_bytes(data.info.shape.result);
  fields["donated_results"] =
      ListOf(data.info.aliases, [](const InputOutputAlias& alias) { return alias.result_leaf; });
  fields["temporary_bytes"] = data.info.temporary_bytes;
  fields["run_count"] = data.run_count;
  fields["run_time"] = data.run_time;
  fields["first_runs"] = ListOf(data.first_runs, run);
  fields["fastest_run"] = run(data.fastest_run);
  return fields;
}

}  // namespace

void DefineInspection(py::module_& module) {
  module.def("parse", Parse);
  module.def("saved_program", SavedProgram);
  module.def("describe", DescribeProgram);
  module.def("parameter_types", ParameterTypes);
  module.def("extract", [](const XlaComputation& program, size_t computation, const std::vector<size_t>& values) {
    return WithLargeStack([&] { return Extract(program, computation, values); });
  });
  py::class_<Backend>(module, "Backend")
      .def(py::init<std::string_view, std::string, bool>())
      .def("pass_names", &Backend::PassNames)
      .def("run_passes", &Backend::RunNamed)
      .def("optimize", &Backend::Optimize)
      .def("stages", &Backend::Stages);
  module.def("set_profiling", Profile::SetEnabled, py::arg("enabled"), py::arg("modelled_cores") = 0);
  module.def("profiles", [] {
    return ListOf(Profile::Published(), [](const auto& profile) { return Convert(profile->Snapshot()); });
  });
}

}  // namespace xla::python
