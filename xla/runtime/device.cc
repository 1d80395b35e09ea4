#include "xla/runtime/device.h"

#include <utility>

#include "xla/base/status.h"

namespace xla {

Platform::Platform(std::string name) : name_(std::move(name)) {}

Platform::~Platform() = default;

void Platform::AddDevices(int count, DeviceMemoryAllocator& feed_memory) {
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    devices_.push_back(std::make_unique<Device>(*this, ordinal, feed_memory));
  }
}

absl::StatusOr<Device*> Platform::FindDevice(int ordinal) const {
  if (ordinal >= 0 && ordinal < VisibleDeviceCount()) return &device(ordinal);
  return InvalidArgument("there is no device ", ordinal, ": platform ", name_, " has ", VisibleDeviceCount());
}

Device::Device(Platform& platform, int ordinal, DeviceMemoryAllocator& feed_memory)
    : platform_(platform),
      ordinal_(ordinal),
      infeed_("infeed", feed_memory, ordinal),
      outfeed_("outfeed", feed_memory, ordinal) {}

Device::~Device() {
  for (std::atomic<Queue*>& queue : queues_) delete queue.load();
}

std::string Device::ToString() const { return absl::StrCat(platform_.Name(), ":", ordinal_); }

Queue& Device::QueueAt(int index, int priority) {
  Queue* queue = queues_[index].load(std::memory_order_acquire);
  if (queue) return *queue;
  std::unique_ptr<Queue> fresh = platform_.MakeQueue(ordinal_, priority);
  return queues_[index].compare_exchange_strong(queue, fresh.get()) ? *fresh.release() : *queue;
}

Queue& Device::NextPooledQueue(int priority) {
  const int pool = priority - kGreatestPriority;
  const int turn = static_cast<int>(handed_out_[pool].fetch_add(1, std::memory_order_relaxed) % kQueuesPerPool);
  return QueueAt(pool * kQueuesPerPool + turn, priority);
}

absl::Status Device::Synchronize(const WaitOptions& options) {
  std::vector<Event> marks;
  for (std::atomic<Queue*>& slot : queues_) {
    if (Queue* queue = slot.load()) marks.push_back(queue->Mark());
  }
  absl::Status status;
  for (const Event& mark : marks) status.Update(mark.WaitUntilDone(options));  // Each may have work to cancel.
  RETURN_IF_ERROR(status);
  for (const Event& mark : marks) {
    const absl::Status failure = mark.Wait();
    if (!failure.ok()) status = status.ok() ? failure : WithPrefix(failure, status.message(), "; on another stream: ");
  }
  return status;
}

void Device::Cancel() {
  for (std::atomic<Queue*>& slot : queues_) {
    if (Queue* queue = slot.load()) queue->Cancel();
  }
}

}  // namespace xla
