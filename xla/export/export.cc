#include "xla/export/export.h"

#include <utility>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "xla/backends/cpu/generate_objects.h"
#include "xla/backends/cpu/passes/pipeline.h"
#include "xla/backends/cpu/schedule/lower_program.h"
#include "xla/base/interruption.h"
#include "xla/base/status.h"
#include "xla/codegen/static_library.h"
#include "xla/export/format.h"
#include "xla/passes/driver.h"
#include "xla/passes/expand/lapack.h"
#include "xla/passes/host_calls.h"
#include "xla/passes/sharding/partition.h"
#include "xla/runtime/thread_pool.h"

namespace xla {
namespace {

// A C compiler's code reaches data within 2 GiB, which the rest of the user's program needs some of.
constexpr int64_t kMaxConstantBytes = int64_t{1} << 30;

absl::Status RefuseCallsToTheOutside(const HloModule& module) {
  for (const HloComputation* computation : module.computations()) {
    for (const HloInstruction* op : computation->instructions()) {
      if (op->Is(HloOpcode::kInfeed) || op->Is(HloOpcode::kOutfeed)) {
        return Unimplemented(op->Where(), ": an exported program has no infeed or outfeed; use parameters and results");
      }
      if (op->Is(HloOpcode::kCustomCall)) {
        return Unimplemented(op->Where(), ": an exported program cannot make the custom call \"",
                             absl::CHexEscape(op->attributes().string(Attr::kTarget)),
                             "\"; callbacks, FFI handlers and LAPACK need a running ferrule");
      }
    }
  }
  return absl::OkStatus();
}

// Where each leaf is among the entry function's pointers.
struct Signature {
  Ints arguments, results;  // -1 for a token.
  int64_t pointers = 0;

  explicit Signature(const ProgramShape& shape) {
    for (const Shape& leaf : Shape(shape.parameters).Leaves()) arguments.push_back(leaf.IsToken() ? -1 : pointers++);
    for (const Shape& leaf : shape.result.Leaves()) results.push_back(leaf.IsToken() ? -1 : pointers++);
  }
};

// Lays a plan out as format.h says.
absl::StatusOr<std::string> DataOf(cpu::Plan plan, const Signature& signature, const exported::Header& header) {
  Ints constants;
  for (const Literal& constant : plan.constants) {
    if (std::ssize(plan.block) + constant.shape().bytes() > kMaxConstantBytes)
      return Unimplemented("an exported program holds at most 1 GiB of constants; pass the largest as parameters");
    plan.block.resize(constants.emplace_back(RoundUp(std::ssize(plan.block), exported::kAlignment)));
    plan.block.append(constant.data<char>().data(), constant.shape().bytes());
  }
  for (const cpu::Step& step : plan[plan.steps]) {
    for (const cpu::BufferAddress& address : plan[step.buffers]) {
      auto& [space, index] = const_cast<cpu::BufferAddress&>(address);
      if (space == cpu::BufferAddress::kTemporary || space == cpu::BufferAddress::kLocal) continue;
      index = (space == cpu::BufferAddress::kConstant   ? constants
               : space == cpu::BufferAddress::kArgument ? signature.arguments
                                                        : signature.results)[index];
      if (index < 0) space = cpu::BufferAddress::kConstant;  // Any address serves for a token.
    }
  }
  return plan.block.insert(0, reinterpret_cast<const char*>(&header), sizeof(header));
}

absl::StatusOr<ExportedLibrary> ExportWithLog(HloModule& module, std::string_view function,
                                              const CompileOptions& options, std::string_view runtime,
                                              CompileLog& log) {
  ASSIGN_OR_RETURN(const Machine target, CpuMachine(options.instruction_set));
  RETURN_IF_ERROR(Partition(module).status());
  if (module.grid().size() > 1) {
    return Unimplemented(module.name(), " runs on ", module.grid().size(),
                         " devices, but an exported program runs alone");
  }
  const Signature signature(module.entry_computation()->program_shape());
  module.set_aliases({});
  RETURN_IF_ERROR(AdmitProgram(module));
  RETURN_IF_ERROR(RunPasses({ExpandSmallLapackCalls()}, module, options, log));
  RETURN_IF_ERROR(RefuseCallsToTheOutside(module));
  RETURN_IF_ERROR(RunPasses(cpu::CpuPasses(target, options.flush_subnormals), module, options, log));
  ASSIGN_OR_RETURN(cpu::LoweredProgram program, cpu::LowerProgram(module, target));
  cpu::Plan& plan = program.plan;
  plan.flush_subnormals = options.flush_subnormals;
  for (size_t i = 0; i < plan.function_names.size(); ++i) plan.function_names[i] = absl::StrCat(function, ".", i);

  const int64_t workspace_bytes = plan.temporary_bytes > 0 ? plan.temporary_bytes + exported::kAlignment : 0;
  const absl::Span<const Machine> family = CpuMachines(target.triple);
  const int64_t position = std::ranges::find(family, target.name, &Machine::name) - family.begin();
  ASSIGN_OR_RETURN(const std::string block,
                   DataOf(plan, signature, {position, workspace_bytes, plan.flush_subnormals, plan.steps, plan.main}));
  const std::string hash =
      absl::StrFormat("%08x%08x", static_cast<uint32_t>(absl::ComputeCrc32c(runtime)), runtime.size());
  const auto with_hash = [&](std::string_view text) { return absl::StrReplaceAll(text, {{XLA_EXPORT_MARKER, hash}}); };
  std::vector<std::string> kernels;
  for (const cpu::Step& step : plan[plan.steps]) {
    const int number = step.library_kernel();
    if (number < 0) continue;
    kernels.resize(std::max<size_t>(kernels.size(), number + 1));
    kernels[number] = absl::StrCat(with_hash(XLA_EXPORT_CALL_LIBRARY), number);
  }
  ASSIGN_OR_RETURN(std::string entry, GenerateEntryPoint({.name = function,
                                                          .pointers = signature.pointers,
                                                          .runner = with_hash(XLA_EXPORT_RUN),
                                                          .data = block,
                                                          .data_alignment = exported::kAlignment,
                                                          .functions = plan.function_names,
                                                          .helpers = kernels},
                                                         family.front()));

  std::vector<ArchiveMember> members;
  members.push_back({absl::StrCat(function, ".o"), std::move(entry)});
  ASSIGN_OR_RETURN(std::vector<cpu::ObjectFile> objects,
                   cpu::GenerateObjects(program, Sequence(std::ssize(program.functions)), target, ThreadPool::Default(),
                                        options.interruption, log));
  for (cpu::ObjectFile& object : objects) {
    members.push_back({absl::StrCat(function, ".", members.size(), ".o"), std::move(object.bytes)});
  }
  ASSIGN_OR_RETURN(const std::vector<ArchiveMember> shared, ReadArchive(runtime));
  for (const auto& [name, object] : shared)
    members.push_back({absl::StrCat("ferrule_", hash, "_", name), with_hash(object)});
  ASSIGN_OR_RETURN(std::string archive, MakeArchive(members));
  return ExportedLibrary{std::move(archive), options.instruction_set, workspace_bytes};
}

}  // namespace

absl::StatusOr<ExportedLibrary> Export(HloModule& module, std::string_view function, CompileOptions options,
                                       std::string_view runtime) {
  if (options.instruction_set.empty()) options.instruction_set = HostMachine().name;
  options.interruption = Interruption::Current();
  CompileLog log(options, module.name());
  absl::StatusOr<ExportedLibrary> library = ExportWithLog(module, function, options, runtime, log);
  const absl::Status written = log.Finish();
  if (library.ok()) RETURN_IF_ERROR(written);
  return library;
}

}  // namespace xla
