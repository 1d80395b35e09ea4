#include "python/bindings/device.h"

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pybind11/stl.h"
#include "python/bindings/errors.h"
#include "python/bindings/gil.h"
#include "python/bindings/numpy.h"
#include "xla/backends/cuda/driver/loader.h"
#include "xla/base/status.h"
#include "xla/runtime/platform_manager.h"
#include "xla/runtime/stream.h"

namespace xla::python {
namespace {

struct EnteredDevice {
  PlatformGuard platform;
  DeviceGuard device;
};

// Those of this thread's open `with` blocks. One that is never left is never restored.
thread_local std::vector<EnteredDevice*> device_guards;
thread_local const Platform* current_gpus = nullptr;

void NotePlatformOf(const Device& device) {
  current_gpus = device.platform().has_host_memory() ? nullptr : &device.platform();
}

// A relative entry would load libraries from wherever the process happens to be.
std::vector<std::string> PackageFolders() {
  std::vector<std::string> folders;
  for (const py::handle entry : py::module_::import("sys").attr("path")) {
    if (!py::isinstance<py::str>(entry)) continue;
    std::string folder = py::bytes(py::module_::import("os").attr("fsencode")(entry));
    if (folder.starts_with('/')) folders.push_back(std::move(folder));
  }
  return folders;
}

void Infeed(Device& device, py::handle value, Timeout timeout) {
  const HostValue host(value);
  WaitForFeed(timeout, [&](const WaitOptions& wait) { return device.infeed().Push(host.shape, host.leaves, wait); });
}

py::object Outfeed(Device& device, py::handle description, Timeout timeout) {
  const Shape shape = ToShape(description);
  std::vector<void*> leaves;
  py::object value = BuildTree(shape, [&](const Shape& leaf) -> py::object {
    leaves.push_back(nullptr);
    if (leaf.IsToken()) return py::none();
    // From the cache, because fresh pages would cost more than the copy.
    auto buffer = std::make_shared<Buffer>(std::make_shared<const Shape>(leaf), PlatformNamed("cpu").device(0));
    Check(buffer->Allocate(buffer->device().platform().allocator()));
    leaves.back() = buffer->data();
    return ViewAsNumpy(std::move(buffer), /*writable=*/true);
  });
  WaitForFeed(timeout, [&](const WaitOptions& wait) { return device.outfeed().Pop(shape, leaves, wait); });
  return value;
}

py::dict MemoryStatsOf(const Device& device) {
  const MemoryStats stats = device.memory_stats();
  return py::dict(py::arg("bytes_in_use") = stats.bytes_in_use, py::arg("peak_bytes_in_use") = stats.peak_bytes_in_use,
                  py::arg("allocations") = stats.allocations, py::arg("bytes_cached") = stats.bytes_cached);
}

}  // namespace

Platform& PlatformNamed(std::string_view name) { return *Unwrap(se::MultiPlatformManager::PlatformWithName(name)); }

Device& OrCurrent(Device* device) {
  return device ? *device : CurrentDevice(current_gpus ? *current_gpus : PlatformNamed("cpu"));
}

PlatformGuard::PlatformGuard(const Device& device) : before_(current_gpus) { NotePlatformOf(device); }

PlatformGuard::~PlatformGuard() { current_gpus = before_; }

void DefineDevices(py::module_& module) {
  gpu::SetWheelFolders(PackageFolders());
  constexpr auto kReference = py::return_value_policy::reference;
  const py::arg_v timeout = py::arg("timeout") = py::none();
  const py::arg_v platform = py::arg("platform") = "cpu";

  py::class_<Device, std::unique_ptr<Device, py::nodelete>>(
      module, "Device", "A device, with its own streams and feeds. `with device:` makes it current for this thread.")
      .def_property_readonly("platform", [](const Device& self) { return self.platform().Name(); })
      .def_property_readonly("ordinal", &Device::ordinal)
      .def("infeed", Infeed, py::arg("value"), timeout,
           "Queues a copy of an array, or of nested tuples of arrays, for a program. Blocks while the queue is full.")
      .def("outfeed", Outfeed, py::arg("shape"), timeout,
           "Takes the oldest value that a program has sent, as NumPy arrays. Blocks while there is none.\n\n"
           "`shape` is like \"f32[2,3]\", an object with `shape` and `dtype`, or a tuple of these.")
      .def(
          "clear_feeds", [](Device& self) { return self.infeed().Clear() + self.outfeed().Clear(); },
          "Drops what is waiting in the infeed and the outfeed, and says how many values that was.")
      .def(
          "synchronize",
          [](Device& self, Timeout limit) {
            WaitForWork(limit, [&](const WaitOptions& wait) { return self.Synchronize(wait); });
          },
          timeout, "As Stream.synchronize, for all of the device's streams except external ones.")
      .def("memory_stats", MemoryStatsOf, "bytes_in_use, peak_bytes_in_use, allocations and bytes_cached.")
      .def(
          "reset_peak_memory", [](const Device& self) { self.platform().allocator().ResetPeak(self.ordinal()); },
          "Lowers the peak to what is now in use.")
      .def(
          "empty_cache", [](const Device& self) { self.platform().allocator().EmptyCache(); },
          "Gives the platform's cached memory back to the system.")
      .def(
          "__enter__",
          [](Device& self) -> Device& {
            device_guards.push_back(new EnteredDevice{PlatformGuard(self), DeviceGuard(self)});
            return self;
          },
          kReference)
      .def("__exit__",
           [](const Device&, const py::args&) {
             if (device_guards.empty()) Raise(InvalidArgument("this thread has not entered a device"));
             delete device_guards.back();
             device_guards.pop_back();
           })
      .def("__hash__", [](const Device& self) { return std::hash<std::string>()(self.ToString()); })
      .def(
          "__eq__", [](const Device& self, const Device& other) { return &self == &other; }, py::is_operator())
      .def("__repr__", [](const Device& self) { return absl::StrCat("Device(", self.ToString(), ")"); })
      .attr("__module__") = "ferrule";

  module.def(
      "devices",
      [](std::string_view name) {
        const Platform& found = PlatformNamed(name);
        py::list devices;
        for (int i = 0; i < found.VisibleDeviceCount(); ++i) devices.append(py::cast(found.device(i), kReference));
        return devices;
      },
      platform, "The devices of a platform, by ordinal.");
  module.def(
      "current_device",
      [](std::optional<std::string_view> name) -> Device& {
        return name ? CurrentDevice(PlatformNamed(*name)) : OrCurrent(nullptr);
      },
      py::arg("platform") = py::none(), kReference,
      "This thread's current device of a platform. The default is cpu, unless a GPU was made current last.");
  module.def(
      "set_device",
      [](Device& device) {
        SetCurrentDevice(device);
        NotePlatformOf(device);
      },
      py::arg("device").none(false), "Makes a device current for this thread.");
}

}  // namespace xla::python
