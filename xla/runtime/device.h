// Platforms and their devices. Both live as long as the process, and any thread may use them.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "xla/runtime/allocator.h"
#include "xla/runtime/feed_queue.h"
#include "xla/runtime/priority.h"
#include "xla/runtime/queue.h"

namespace xla {

class Device;

// What differs between kinds of hardware is in the virtual functions.
class Platform {
 public:
  virtual ~Platform();

  const std::string& Name() const { return name_; }
  int VisibleDeviceCount() const { return static_cast<int>(devices_.size()); }
  Device& device(int ordinal) const { return *devices_[ordinal]; }
  absl::StatusOr<Device*> FindDevice(int ordinal) const;

  virtual CachingAllocator& allocator() = 0;
  // Whether the host can read and write the devices' memory directly.
  virtual bool has_host_memory() const = 0;
  virtual std::unique_ptr<Queue> MakeQueue(int device_ordinal, int priority) = 0;
  // Either side may be host memory. A copy within the platform is only launched if there is a current DeviceStream.
  virtual absl::Status Copy(void* destination, const void* source, int64_t bytes) = 0;

 protected:
  explicit Platform(std::string name);
  // `feed_memory` gives host memory.
  void AddDevices(int count, DeviceMemoryAllocator& feed_memory);

 private:
  const std::string name_;
  std::vector<std::unique_ptr<Device>> devices_;
};

class Device {
 public:
  static constexpr int kQueuesPerPool = 32;

  Device(Platform& platform, int ordinal, DeviceMemoryAllocator& feed_memory);
  ~Device();

  Platform& platform() const { return platform_; }
  int ordinal() const { return ordinal_; }
  std::string ToString() const;  // "cpu:0"

  FeedQueue& infeed() { return infeed_; }
  FeedQueue& outfeed() { return outfeed_; }
  MemoryStats memory_stats() const { return platform_.allocator().stats(ordinal_); }

  // As Stream::Synchronize, for the default stream and the pools. External streams are never touched.
  absl::Status Synchronize(const WaitOptions& options = {});
  // Cancels that same work.
  void Cancel();

 private:
  friend class Stream;

  // Queues are made on first use. The last is the default stream's.
  static constexpr int kQueueCount = kPriorityCount * kQueuesPerPool + 1;
  Queue& QueueAt(int index, int priority);
  Queue& DefaultQueue() { return QueueAt(kQueueCount - 1, kDefaultPriority); }
  Queue& NextPooledQueue(int priority);

  Platform& platform_;
  const int ordinal_;
  FeedQueue infeed_;
  FeedQueue outfeed_;
  std::array<std::atomic<Queue*>, kQueueCount> queues_{};
  std::array<std::atomic<uint32_t>, kPriorityCount> handed_out_{};
};

}  // namespace xla
