// Streams, and each thread's current device and streams.
#pragma once

#include <concepts>
#include <memory>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "xla/runtime/device.h"

namespace xla {

// A cheap handle to an in-order queue of a device. Any thread may use it.
class Stream {
 public:
  // {least, greatest}: {1, -1}.
  static constexpr std::pair<int, int> priority_range() { return {kLeastPriority, kGreatestPriority}; }

  // Where work goes until another stream is made current. It is in no pool.
  static Stream Default(Device& device);
  // The next of the 32 queues in the device's pool for `priority`, which is clamped to its range.
  static Stream FromPool(Device& device, int priority = kDefaultPriority);
  static Stream FromPool(Device& device, std::same_as<bool> auto high_priority) {
    return FromPool(device, high_priority ? kGreatestPriority : kDefaultPriority);
  }
  // Wraps a queue that the caller owns. It may be deleted at any time, even while current, if it gets no more calls
  // that queue, query or wait.
  static Stream External(Device& device, Queue* queue) { return {device, {std::shared_ptr<void>(), queue}}; }
  // For an owner that counts references: the stream holds one.
  static Stream External(Device& device, std::shared_ptr<Queue> queue) { return {device, std::move(queue)}; }

  // A move is a copy, so that its source still names the queue.
  Stream(const Stream&) = default;
  Stream& operator=(const Stream&) = default;

  Platform& platform() const { return device_->platform(); }
  Device& device() const { return *device_; }
  int priority() const { return priority_; }
  Queue* queue() const { return queue_.get(); }

  // Whether all queued work has finished.
  bool Query() const { return queue_->backlog() == 0; }
  // Waits for what is now queued. Fails if any work so far has, unless it was cancelled or an earlier wait has returned
  // its error. The stream goes on.
  absl::Status Synchronize(const WaitOptions& options = {}) const { return Record().Wait(options); }
  // Waits as Synchronize does, but leaves the failures of that work to be reported later.
  absl::Status Drain(const WaitOptions& options = {}) const;
  // An event that happens once what is now queued has finished. It fails as Synchronize would.
  Event Record() const { return queue_->Mark(); }
  // Queues a task of kind kLaunches. The owner of a shared stream relies on the order of calls, so there this blocks
  // until the device has been given the work, unless that needs the caller to serve a feed.
  Event Launch(Task task, const WaitOptions& wait = {}) const;
  // Later work on this stream starts after `event`, even if that fails. Synchronize then reports the failure.
  void WaitFor(const Event& event, const WaitOptions& wait = {}) const;
  // Calls `callback` in its turn, on the stream's thread. The event gets its status.
  Event AddCallback(absl::AnyInvocable<absl::Status()> callback) const;
  // What is now queued or running ends soon, with CANCELLED.
  void Cancel() const { queue_->Cancel(); }

  bool operator==(const Stream& other) const { return queue_ == other.queue_ && device_ == other.device_; }
  template <typename H>
  friend H AbslHashValue(H state, const Stream& stream) {
    return H::combine(std::move(state), stream.queue(), stream.device_);
  }

 private:
  Stream(Device& device, std::shared_ptr<Queue> queue);

  Device* device_;
  std::shared_ptr<Queue> queue_;
  int priority_;
};

// These belong to the calling thread. They start as device 0 of each platform and the default stream of each device.
Device& CurrentDevice(const Platform& platform);
void SetCurrentDevice(Device& device);
Stream CurrentStream(Device& device);
// For the stream's own device. The current device stays as it is.
void SetCurrentStream(const Stream& stream);

// Makes a device current, and restores what it found.
class DeviceGuard {
 public:
  explicit DeviceGuard(Device& device);
  ~DeviceGuard() { SetCurrentDevice(before_); }

  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  Device& before_;
};

// Makes a stream and its device current, and restores what it found.
class StreamGuard {
 public:
  explicit StreamGuard(const Stream& stream);
  ~StreamGuard() { SetCurrentStream(before_); }

 private:
  DeviceGuard device_;
  Stream before_;
};

}  // namespace xla

template <>
struct std::hash<xla::Stream> {
  size_t operator()(const xla::Stream& stream) const { return std::hash<xla::Queue*>()(stream.queue()); }
};
