#include "xla/runtime/stream.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "absl/strings/str_format.h"
#include "pybind11/stl.h"
#include "python/bindings/device.h"
#include "python/bindings/errors.h"
#include "python/bindings/exit.h"
#include "python/bindings/gil.h"
#include "xla/backends/cuda/runtime/platform.h"
#include "xla/base/status.h"
#include "xla/runtime/host_queue.h"

namespace xla::python {
namespace {

constexpr auto kReference = py::return_value_policy::reference;

struct EnteredStream {
  PlatformGuard platform;
  StreamGuard stream;
};

// Those of this thread's open `with` blocks. One that is never left is never restored.
thread_local std::vector<EnteredStream*> stream_guards;

// A queue that Python owns. Streams share in it, so that no Python program can reach a deleted one.
class OwnedQueue final : public HostQueue, public std::enable_shared_from_this<OwnedQueue> {
 public:
  using HostQueue::HostQueue;
};

int ToPriority(const py::int_& priority) {
  if (PyBool_Check(priority.ptr())) return priority.ptr() == Py_True ? kGreatestPriority : kDefaultPriority;
  return std::clamp(priority, py::int_(kGreatestPriority), py::int_(kLeastPriority)).cast<int>();
}

Event AddCallback(const Stream& stream, const py::function& function) {
  return stream.AddCallback([shared = Share(function), is_daemon = IsDaemonThread()] {
    SetDaemonThread(is_daemon);
    return WithGil([&] { CallPython([&] { return PyObject_CallNoArgs(shared.get()); }); });
  });
}

void WaitEvent(const Stream& stream, Event event) {
  QueueOn(stream, [&](const WaitOptions& wait) { stream.WaitFor(event, wait); });
}

Stream WrapCudaStream(uintptr_t handle, Device* device) {
  Device& target = OrCurrent(device);
  auto* platform = dynamic_cast<gpu::GpuPlatform*>(&target.platform());
  if (!platform) Raise(InvalidArgument("a stream of CUDA's needs a GPU, but the device is ", target.ToString()));
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return Stream::External(target,
                          Unwrap(platform->ExternalQueue(target.ordinal(), reinterpret_cast<gpu::CUstream>(handle))));
}

py::object QueueOf(const Stream& stream) {
  if (auto* owned = dynamic_cast<OwnedQueue*>(stream.queue())) return py::cast(owned->shared_from_this());
  return stream.queue()->is_shared() ? py::cast(CudaHandleOf(stream)) : py::none();
}

void DefineEvent(py::module_& module) {
  py::class_<Event>(module, "Event", "A point in a stream. Until it is recorded, it counts as having happened.")
      .def(py::init<>())
      .def(
          "record",
          [](Event& self, const Stream* stream) {
            self = (stream ? *stream : CurrentStream(OrCurrent(nullptr))).Record();
          },
          py::arg("stream") = py::none(), "Moves the event to the end of a stream, by default the current one.")
      .def("query", &Event::Query, "Whether it has happened.")
      .def(
          "synchronize",
          [](Event self, Timeout timeout) {
            WaitForWork(timeout, [&](const WaitOptions& wait) { return self.Wait(wait); });
          },
          py::arg("timeout") = py::none(),
          "Waits for it. Raises the error of its callback or copy; a recorded one, as Stream.synchronize would.")
      .def(
          "elapsed_time",
          [](const Event& self, const Event& end) {
            return std::chrono::duration<double, std::milli>(Unwrap(end.TimeSince(self))).count();
          },
          py::arg("end"), "Milliseconds from this event to `end`. Both must have happened.")
      .def("__repr__", [](const Event& self) { return self.Query() ? "Event(happened)" : "Event(pending)"; })
      .attr("__module__") = "ferrule";
}

void DefineQueue(py::module_& module) {
  py::class_<OwnedQueue, std::shared_ptr<OwnedQueue>>(module, "HostQueue",
                                                      "A queue outside the pools, for Stream.external.")
      .def(py::init([](const py::int_& priority) { return std::make_shared<OwnedQueue>(ToPriority(priority)); }),
           py::arg("priority") = 0)
      .def_property_readonly("priority", [](const OwnedQueue& self) { return self.priority(); })
      .def(
          "__copy__", [](const OwnedQueue& self) { return std::make_shared<OwnedQueue>(self); },
          "Another handle to the same queue.")
      .def("__repr__", [](const OwnedQueue& self) { return absl::StrCat("HostQueue(priority=", self.priority(), ")"); })
      .attr("__module__") = "ferrule";
}

void DefineStream(py::class_<Stream>& type) {
  const py::arg_v device = py::arg("device") = py::none();
  type.def(py::init([](Device* device, const py::int_& priority) {
             return Stream::FromPool(OrCurrent(device), ToPriority(priority));
           }),
           device, py::arg("priority") = 0,
           "Takes the next of the device's 32 queues of that priority: 1 (least), 0 or -1 (greatest, also True).")
      .def_static(
          "external",
          [](const std::shared_ptr<OwnedQueue>& queue, Device* device) {
            return Stream::External(OrCurrent(device), queue);
          },
          py::arg("queue").none(false), device, "Wraps a queue of the caller's.")
      .def_static("external", WrapCudaStream, py::arg("queue"), device, "Wraps the handle of a stream of CUDA's.")
      .def_static("priority_range", Stream::priority_range, "The least and the greatest priority.")
      .def_property_readonly("device", &Stream::device, kReference)
      .def_property_readonly("platform", [](const Stream& self) { return self.platform().Name(); })
      .def_property_readonly("priority", &Stream::priority)
      .def_property_readonly("queue", QueueOf, "The queue or the handle of an external stream, or else None.")
      .def(
          "__cuda_stream__",
          [](const Stream& self) {
            const std::optional<uintptr_t> handle = CudaHandleOf(self);
            if (!handle) Raise(InvalidArgument("this stream of ", self.device().ToString(), " is not one of CUDA's"));
            return std::pair(0, *handle);
          },
          "The version of this protocol, and the driver's handle.")
      .def("query", &Stream::Query, "Whether all queued work has finished.")
      .def(
          "synchronize",
          [](const Stream& self, Timeout timeout) {
            WaitForWork(timeout, [&](const WaitOptions& wait) { return self.Synchronize(wait); });
          },
          py::arg("timeout") = py::none(),
          "Waits for what is now queued. Raises the first error that no other wait has raised.")
      .def("record_event", &Stream::Record, "An event that happens when what is now queued has finished.")
      .def("wait_event", WaitEvent, py::arg("event"), "Makes later work on this stream wait for the event.")
      .def(
          "wait_stream", [](const Stream& self, const Stream& other) { WaitEvent(self, other.Record()); },
          py::arg("stream"), "Makes later work on this stream wait for what is now queued on another.")
      .def("add_callback", AddCallback, py::arg("function"),
           "Calls `function()` in its turn, on the stream's thread. The event reports its exception.")
      .def("cancel", &Stream::Cancel, "Stops what is now queued or running. Its results raise ferrule.Error.")
      .def("__enter__",
           [](py::object self) {
             const auto& stream = self.cast<const Stream&>();
             stream_guards.push_back(new EnteredStream{PlatformGuard(stream.device()), StreamGuard(stream)});
             return self;
           })
      .def("__exit__",
           [](const Stream&, const py::args&) {
             if (stream_guards.empty()) Raise(InvalidArgument("this thread has not entered a stream"));
             delete stream_guards.back();
             stream_guards.pop_back();
           })
      .def("__copy__", [](const Stream& self) { return self; })
      .def("__hash__", [](const Stream& self) { return std::hash<Stream>()(self); })
      .def(
          "__eq__", [](const Stream& self, const Stream& other) { return self == other; }, py::is_operator())
      .def("__repr__",
           [](const Stream& self) {
             const std::string queue =
                 self == Stream::Default(self.device()) ? "default" : absl::StrFormat("queue=%p", self.queue());
             return absl::StrCat("Stream(", self.device().ToString(), ", priority=", self.priority(), ", ", queue, ")");
           })
      .attr("__module__") = "ferrule";
}

}  // namespace

std::optional<uintptr_t> CudaHandleOf(const Stream& stream) {
  auto* queue = dynamic_cast<gpu::GpuQueue*>(stream.queue());
  return queue ? std::optional(reinterpret_cast<uintptr_t>(Unwrap(queue->handle()))) : std::nullopt;
}

void DefineStreams(py::module_& module) {
  py::class_<Stream> stream(
      module, "Stream", "An in-order queue of work. `with stream:` makes it and its device current for this thread.");
  DefineEvent(module);
  DefineQueue(module);
  DefineStream(stream);
  module.def(
      "current_stream", [](Device* device) { return CurrentStream(OrCurrent(device)); }, py::arg("device") = py::none(),
      "This thread's current stream of a device.");
  module.def(
      "default_stream", [](Device* device) { return Stream::Default(OrCurrent(device)); },
      py::arg("device") = py::none(), "The stream that is current until another is made so.");
  module.def("set_stream", SetCurrentStream, py::arg("stream"),
             "Makes a stream current on its device, for this thread. The current device stays as it is.");
}

}  // namespace xla::python
