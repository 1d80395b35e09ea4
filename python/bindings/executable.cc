// ferrule.Executable. Like Array it is a plain CPython type, for the sake of the call's overhead.
#include <cstddef>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "python/bindings/array.h"
#include "python/bindings/device.h"
#include "python/bindings/errors.h"
#include "python/bindings/exit.h"
#include "python/bindings/numpy.h"
#include "structmember.h"
#include "xla/base/stack.h"
#include "xla/base/status.h"
#include "xla/builder/xla_computation.h"
#include "xla/client/loaded_program.h"
#include "xla/client/replicated_run.h"
#include "xla/inspect/profile.h"
#include "xla/text/parse.h"

namespace xla::python {
namespace {

// Copying a NumPy argument of this size costs less than the rest of the call, and spares the call from blocking.
constexpr int64_t kMaxCopiedArgument = 4096;
// A caller this far ahead of its stream waits, which bounds the memory that the queue takes.
constexpr int64_t kMaxBacklog = 1024;

using Buffers = absl::InlinedVector<BufferRef, 8>;

// The arguments of one call, as the program's leaves.
class Arguments {
 public:
  explicit Arguments(const LoadedProgram& program) : program_(program) {
    leaves_.reserve(program.parameter_leaves().size());
  }

  // A call that was refused has not taken the buffers, so their arrays get them back.
  ~Arguments() {
    for (const auto& [array, leaf] : donors_) {
      if (!accepted_ && leaves_[leaf]) Array::Of(array).Restore(std::move(leaves_[leaf]));
    }
  }

  void Add(py::handle value, const Shape& expected, int64_t parameter) {
    if (expected.IsTuple()) return WithLargeStack([&] { AddTuple(value, expected, parameter); });
    const size_t leaf = leaves_.size();
    if (const Array* array = Array::Find(value)) {
      if (array->is_deleted()) Refuse(parameter, absl::StrCat("an array that was ", array->fate()));
      leaves_.push_back(array->buffer());
      if (program_.parameter_leaves()[leaf].alias >= 0) {
        donors_.emplace_back(py::reinterpret_borrow<py::object>(value), leaf);
      }
      return;
    }
    leaves_.emplace_back();
    if (value.is_none() && expected.IsToken()) return;
    if (IsSequence(value))
      Refuse(parameter, absl::StrCat("or holds a ", Py_TYPE(value.ptr())->tp_name, " in place of ", expected));
    absl::StatusOr<HostArray> host = ToHostArray(value);
    if (!host.ok()) Refuse(parameter, host.status().message());
    host_arrays_.emplace_back(*std::move(host), leaf);
  }

  // Gives the NumPy arguments buffers. Returns whether any is read in place.
  bool PlaceOn(Device& device) {
    for (auto& [host, leaf] : host_arrays_) {
      std::shared_ptr<const Shape> shape = program_.parameter_leaves()[leaf].shape;
      if (!shape->Compatible(host.shape)) shape = std::make_shared<const Shape>(host.shape);  // For the error.
      // The caller of a program with feeds must be free to serve them.
      if (shape->bytes() <= kMaxCopiedArgument || program_.has_feeds() || !device.platform().has_host_memory()) {
        leaves_[leaf] = Unwrap(CopyToDevice(device, std::move(shape), host.data));
      } else {
        leaves_[leaf] = std::make_shared<Buffer>(std::move(shape), device, host.data, Share(std::move(host.owner)));
        views_.push_back(leaves_[leaf]);
      }
    }
    return !views_.empty();
  }

  void Donate() {
    for (const auto& [array, leaf] : donors_) Array::Of(array).Drop("donated");
  }

  bool donates() const { return !donors_.empty(); }
  void Accept() { accepted_ = true; }
  absl::Span<BufferRef> leaves() { return absl::MakeSpan(leaves_); }

 private:
  [[noreturn]] void Refuse(int64_t parameter, std::string_view given) const {
    Raise(program_.WrongArgument(parameter, given));
  }

  void AddTuple(py::handle value, const Shape& expected, int64_t parameter) {
    if (!IsSequence(value)) {
      Refuse(parameter,
             absl::StrCat("or holds an object of type ", Py_TYPE(value.ptr())->tp_name, " in place of a tuple"));
    }
    const py::tuple elements(py::reinterpret_borrow<py::object>(value));
    const size_t count = expected.tuple_shapes().size();
    if (elements.size() != count) {
      Refuse(parameter, absl::StrCat("or holds a tuple of ", elements.size(), " in place of one of ", count));
    }
    for (size_t i = 0; i < count; ++i) Add(elements[i], expected.tuple_shapes()[i], parameter);
  }

  const LoadedProgram& program_;
  Buffers leaves_;
  std::vector<std::pair<py::object, size_t>> donors_;
  std::vector<std::pair<HostArray, size_t>> host_arrays_;
  std::vector<BufferRef> views_;  // Held so that they end here, where the GIL is at hand.
  bool accepted_ = false;
};

py::object ToArrays(const LoadedProgram& program, Buffers& results) {
  BufferRef* next = results.data();
  return BuildTree(program.info().shape.result, [&](const Shape&) { return Array::Make(std::move(*next++)); });
}

OnCtrlC ResponseToCtrlC(bool donates) { return donates ? OnCtrlC::kFinishCall : OnCtrlC::kInterrupt; }

// Follows a run that has been queued, and holds the caller back if it is far ahead.
void KeepPace(const LoadedProgram& program, const Stream& stream, const Event& queued, bool donates) {
  if (donates && IsMainThread()) donating_runs::Add(queued);
  if (program.has_feeds() || stream.queue()->backlog() <= kMaxBacklog) return;
  WaitForWork(
      std::nullopt, [&](const WaitOptions& wait) { return stream.Drain(wait); },
      donates ? OnCtrlC::kEndWait : OnCtrlC::kInterrupt);
}

py::object Run(const LoadedProgram& program, absl::Span<PyObject* const> values) {
  if (!program.info().is_brief) NoteThread();  // A brief run never holds up an exit.
  Check(program.CheckArgumentCount(std::ssize(values)));
  Arguments arguments(program);
  for (int64_t i = 0; i < values.size(); ++i) arguments.Add(values[i], program.info().shape.parameters[i], i);
  const Stream stream = Unwrap(program.ChooseStream(arguments.leaves(), {}));
  const bool reads_numpy_memory = arguments.PlaceOn(stream.device());
  Buffers results(program.result_leaves().size());
  arguments.Donate();
  Event queued;
  const auto enqueue = [&](const WaitOptions& wait) -> absl::Status {
    ASSIGN_OR_RETURN(queued, program.Enqueue(stream, arguments.leaves(), absl::MakeSpan(results), {}, wait));
    return absl::OkStatus();
  };
  const auto run = [&](const WaitOptions& wait) {
    return program.Run(stream, arguments.leaves(), absl::MakeSpan(results), {}, wait);
  };
  if (reads_numpy_memory) {
    WaitForWork(std::nullopt, run, ResponseToCtrlC(arguments.donates()));
  } else if (program.needs_callers_thread() || stream.queue()->is_shared() ||
             (arguments.donates() && !program.info().is_brief)) {
    // The last does not block, but waking the stream's thread can take long enough for Ctrl-C to fall within the call.
    WaitForWork(std::nullopt, enqueue, ResponseToCtrlC(arguments.donates()));
  } else {
    queued = Unwrap(program.Enqueue(stream, arguments.leaves(), absl::MakeSpan(results)));
  }
  arguments.Accept();
  if (!queued.HasSucceeded()) KeepPace(program, stream, queued, arguments.donates());
  return ToArrays(program, results);
}

py::list RunReplicated(const LoadedProgram& program, py::handle argument_lists, py::handle chosen_devices) {
  NoteThread();
  const auto items = [](py::handle sequence, std::string_view what) {
    if (!IsSequence(sequence)) Raise(InvalidArgument(what, " must be a list or a tuple"));
    return py::tuple(py::reinterpret_borrow<py::object>(sequence));
  };
  const py::tuple lists = items(argument_lists, "the arguments");
  std::vector<int> ordinals;
  for (const py::handle device : chosen_devices.is_none() ? py::tuple() : items(chosen_devices, "the devices")) {
    if (!py::isinstance<Device>(device) || &device.cast<Device&>().platform() != &program.platform())
      Raise(InvalidArgument("the devices must be of platform ", program.platform().Name()));
    ordinals.push_back(device.cast<Device&>().ordinal());
  }
  const std::vector<Device*> devices = Unwrap(ReplicatedRun::ChooseDevices(program, ordinals, lists.size()));
  std::deque<Arguments> arguments;
  std::vector<Buffers> results(devices.size(), Buffers(program.result_leaves().size()));
  std::vector<ReplicatedRun::Part> parts;
  bool reads_numpy_memory = false;
  bool donates = false;
  for (size_t i = 0; i < devices.size(); ++i) {
    const py::tuple values = items(lists[i], "the arguments of each device");
    Check(program.CheckArgumentCount(std::ssize(values)));
    Arguments& own = arguments.emplace_back(program);
    for (size_t k = 0; k < values.size(); ++k) own.Add(values[k], program.info().shape.parameters[k], k);
    reads_numpy_memory |= own.PlaceOn(*devices[i]);
    donates |= own.donates();
    parts.push_back({devices[i], own.leaves(), absl::MakeSpan(results[i])});
  }
  for (Arguments& own : arguments) own.Donate();
  const Stream stream = CurrentStream(*devices[0]);
  Event queued;
  const auto start = [&](const WaitOptions& wait) -> absl::Status {
    ReplicatedRun run(program, parts);
    if (program.needs_callers_thread()) {
      run.set_wrapper([exceptions = CallbackExceptions::Current()](absl::FunctionRef<absl::Status()> run_device) {
        const CallbackExceptions::Scope keep(exceptions);
        return run_device();
      });
    }
    ASSIGN_OR_RETURN(queued, std::move(run).Start(stream, wait));
    if (!reads_numpy_memory) return absl::OkStatus();
    absl::Status status = queued.Wait(wait);
    queued.Cancel();  // If the wait ended early, the caller may change that memory.
    return status;
  };
  WaitForWork(std::nullopt, start, ResponseToCtrlC(donates));
  for (Arguments& own : arguments) own.Accept();
  if (!queued.HasSucceeded()) KeepPace(program, stream, queued, donates);
  py::list trees;
  for (Buffers& own : results) trees.append(ToArrays(program, own));
  return trees;
}

struct ExecutableObject {
  PyObject base;
  vectorcallfunc call;
  std::shared_ptr<const LoadedProgram> program;
};

PyTypeObject* executable_type = nullptr;

const LoadedProgram& ProgramOf(py::handle self) {
  if (!Py_IS_TYPE(self.ptr(), executable_type)) throw py::type_error("expected a ferrule.Executable");
  return *reinterpret_cast<ExecutableObject*>(self.ptr())->program;
}

PyObject* Call(PyObject* self, PyObject* const* values, size_t count, PyObject* keywords) {
  return CatchingExceptions([&] {
    if (keywords && PyTuple_GET_SIZE(keywords) > 0) Raise(InvalidArgument("a program takes no keyword arguments"));
    return Run(ProgramOf(self), absl::MakeConstSpan(values, PyVectorcall_NARGS(count)));
  });
}

void DeallocateExecutable(PyObject* self) {
  std::destroy_at(&reinterpret_cast<ExecutableObject*>(self)->program);
  PyObject_Free(self);
  Py_DECREF(executable_type);
}

py::object Wrap(std::shared_ptr<const LoadedProgram> program) {
  ExecutableObject* object = PyObject_New(ExecutableObject, executable_type);
  if (!object) throw py::error_already_set();
  object->call = Call;
  std::construct_at(&object->program, std::move(program));
  return py::reinterpret_steal<py::object>(&object->base);
}

// `source` is text or a Computation.
py::object Compile(py::handle source, std::string_view platform_name, const std::string& dump_to,
                   const std::string& instruction_set, bool flush_subnormals) {
  Platform& platform = PlatformNamed(platform_name);
  ExecutableBuildOptions options;
  options.set_dump_to(dump_to).set_instruction_set(instruction_set).set_flush_subnormals(flush_subnormals);
  const XlaComputation built =
      py::isinstance<XlaComputation>(source) ? source.cast<XlaComputation>() : XlaComputation();
  const std::string_view text = built.IsNull() ? source.cast<std::string_view>() : "";
  std::shared_ptr<const LoadedProgram> program;
  WithoutGil([&]() -> absl::Status {
    const ScopedReading reading;
    ASSIGN_OR_RETURN(std::unique_ptr<HloModule> module, built.IsNull() ? ParseProgram(text) : built.module()->Clone());
    ASSIGN_OR_RETURN(program, LoadedProgram::Compile(platform, std::move(module), options));
    return absl::OkStatus();
  });
  return Wrap(std::move(program));
}

py::object Load(std::string_view bytes, std::string_view platform_name) {
  Platform* platform = platform_name.empty() ? nullptr : &PlatformNamed(platform_name);
  std::shared_ptr<const LoadedProgram> program;
  WithoutGil([&]() -> absl::Status {
    ASSIGN_OR_RETURN(program, LoadedProgram::Load(bytes, platform));
    return absl::OkStatus();
  });
  return Wrap(std::move(program));
}

void Save(py::handle self, py::handle path) {
  const LoadedProgram& program = ProgramOf(self);
  std::string bytes;
  WithoutGil([&]() -> absl::Status {
    ASSIGN_OR_RETURN(bytes, program.Serialize());
    return absl::OkStatus();
  });
  const py::object write = py::module_::import("ferrule._files").attr("write_atomically");
  const py::bytes contents(bytes);
  CallPython([&] { return PyObject_CallFunctionObjArgs(write.ptr(), path.ptr(), contents.ptr(), nullptr); });
}

py::handle MakeExecutableType() {
  static PyMemberDef members[] = {{"__vectorcalloffset__", T_PYSSIZET, offsetof(ExecutableObject, call), READONLY}, {}};
  PyType_Slot slots[] = {
      {Py_tp_dealloc, reinterpret_cast<void*>(DeallocateExecutable)},
      {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
      {Py_tp_members, members},
      {Py_tp_doc, const_cast<char*>("A compiled program. Call it with NumPy arrays or Arrays, from any thread.")},
      {}};
  PyType_Spec spec{"ferrule.Executable", sizeof(ExecutableObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_HAVE_VECTORCALL, slots};
  const py::handle type = PyType_FromSpec(&spec);
  if (!type) throw py::error_already_set();
  return type;
}

}  // namespace

void DefineExecutables(py::module_& module) {
  const py::handle type = MakeExecutableType();
  executable_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  module.add_object("Executable", type);

  AddProperty(type, "name", [](py::handle self) { return ProgramOf(self).info().name; }, "The module's name.");
  AddProperty(
      type, "platform", [](py::handle self) { return ProgramOf(self).platform().Name(); }, "What it was compiled for.");
  AddProperty(
      type, "parameter_shapes",
      [](py::handle self) {
        py::list shapes;
        for (const Shape& shape : ProgramOf(self).info().shape.parameters)
          shapes.append(shape.WithDefaultLayout().ToString());
        return py::tuple(shapes);
      },
      "In HLO's notation.");
  AddProperty(
      type, "result_shape",
      [](py::handle self) { return ProgramOf(self).info().shape.result.WithDefaultLayout().ToString(); },
      "In HLO's notation.");
  AddProperty(
      type, "temporary_bytes", [](py::handle self) { return ProgramOf(self).info().temporary_bytes; },
      "The memory that a run needs besides its arguments and results.");
  AddProperty(
      type, "device_count", [](py::handle self) { return ProgramOf(self).info().grid.size(); },
      "How many devices run it together: its replicas times its partitions.");
  AddMethod(
      type, "run_replicated",
      [](py::handle self, py::handle arguments, py::handle devices) {
        return RunReplicated(ProgramOf(self), arguments, devices);
      },
      py::arg("arguments"), py::arg("devices") = py::none(),
      "Takes a list of arguments for each device, and returns each device's result. The default devices are the "
      "first.");
  AddMethod(type, "__repr__", [](py::handle self) {
    const LoadedProgram& program = ProgramOf(self);
    const ProgramShape& shape = program.info().shape;
    return absl::StrCat("Executable(", program.info().name, Shape(shape.parameters).WithDefaultLayout(), " -> ",
                        shape.result.WithDefaultLayout(), ", ", program.platform().Name(), ")");
  });
  AddMethod(type, "save", Save, py::arg("path"),
            "Writes a file, atomically, that `ferrule.load` reads in this and every later release.");
  module.def("compile", Compile);
  module.def("load", Load);
}

}  // namespace xla::python
