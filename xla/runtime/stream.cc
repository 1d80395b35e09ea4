#include "xla/runtime/stream.h"

#include <algorithm>
#include <vector>

#include "xla/runtime/device_stream.h"

namespace xla {
namespace {

// Only what differs from the defaults, so these are short.
thread_local std::vector<Device*> current_devices;
thread_local std::vector<Stream> current_streams;

}  // namespace

Stream::Stream(Device& device, std::shared_ptr<Queue> queue)
    : device_(&device), queue_(std::move(queue)), priority_(queue_->priority()) {}

Stream Stream::Default(Device& device) { return External(device, &device.DefaultQueue()); }

Stream Stream::FromPool(Device& device, int priority) {
  return External(device, &device.NextPooledQueue(std::clamp(priority, kGreatestPriority, kLeastPriority)));
}

absl::Status Stream::Drain(const WaitOptions& options) const {
  return Query() ? absl::OkStatus() : queue_->EnqueueMark().WaitUntilDone(options);
}

Event Stream::Launch(Task task, const WaitOptions& wait) const {
  const bool blocks = task.waiter_may_run && queue_->is_shared();
  task.kind = Task::kLaunches;
  Event event = queue_->Enqueue(std::move(task));
  if (blocks && event.completion()) event.completion()->AwaitLaunch(wait);
  return event;
}

void Stream::WaitFor(const Event& event, const WaitOptions& wait) const {
  if (event.Query() && event.HasSucceeded()) return;
  const auto run = [event](const std::atomic<bool>& cancelled) {
    return Follow(event, WaitOptions::Unless(cancelled));
  };
  Launch({.run = run, .is_brief = event.completion()->launched()}, wait);
  // A device follows the event by itself, so the host learns only later how that ended.
  if (!platform().has_host_memory()) queue_->Enqueue({.run = run, .kind = Task::kWatches});
}

Event Stream::AddCallback(absl::AnyInvocable<absl::Status()> callback) const {
  auto run = [callback = std::move(callback)](const std::atomic<bool>& cancelled) mutable {
    return cancelled ? absl::CancelledError("the callback was cancelled") : callback();
  };
  return queue_->Enqueue({.run = std::move(run), .waiter_may_run = false, .has_effects = true});
}

Device& CurrentDevice(const Platform& platform) {
  for (Device* device : current_devices) {
    if (&device->platform() == &platform) return *device;
  }
  return platform.device(0);
}

void SetCurrentDevice(Device& device) {
  std::erase_if(current_devices, [&](Device* other) { return &other->platform() == &device.platform(); });
  if (device.ordinal() != 0) current_devices.push_back(&device);
}

Stream CurrentStream(Device& device) {
  for (const Stream& stream : current_streams) {
    if (&stream.device() == &device) return stream;
  }
  return Stream::Default(device);
}

void SetCurrentStream(const Stream& stream) {
  std::erase_if(current_streams, [&](const Stream& other) { return &other.device() == &stream.device(); });
  if (stream != Stream::Default(stream.device())) current_streams.push_back(stream);
}

DeviceGuard::DeviceGuard(Device& device) : before_(CurrentDevice(device.platform())) { SetCurrentDevice(device); }

StreamGuard::StreamGuard(const Stream& stream) : device_(stream.device()), before_(CurrentStream(stream.device())) {
  SetCurrentStream(stream);
}

}  // namespace xla
