#include "xla/runtime/allocator.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <utility>

#include "absl/strings/str_format.h"
#include "xla/base/integers.h"
#include "xla/base/status.h"

namespace xla {
namespace {

// Sizes are rounded up to eight steps for each power of two, which wastes at most an eighth.
constexpr int kStepBits = 3;
constexpr int kSteps = 1 << kStepBits;

int ClassOf(int64_t bytes) {
  const uint64_t last_line = std::max<int64_t>(bytes - 1, 0) / DeviceMemoryAllocator::kAlignment;
  const int shift = std::max(0, static_cast<int>(std::bit_width(last_line)) - kStepBits - 1);
  return shift * kSteps + static_cast<int>(last_line >> shift);
}

int64_t BlockBytes(int size_class) {
  const int shift = std::max(0, size_class / kSteps - 1);
  return (int64_t{size_class - shift * kSteps + 1} << shift) * DeviceMemoryAllocator::kAlignment;
}

double Gibibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 30); }

}  // namespace

CachingAllocator::Memory::Memory(std::unique_ptr<MemorySource> origin)
    : source(std::move(origin)), capacity(source->capacity()), classes(ClassOf(capacity) + 1) {}

CachingAllocator::CachingAllocator(std::unique_ptr<MemorySource> source, int device_count, int64_t cache_limit)
    : cache_limit_(cache_limit), stats_(device_count) {
  memories_.emplace_back(std::move(source));
}

CachingAllocator::CachingAllocator(std::vector<std::unique_ptr<MemorySource>> sources, int64_t cache_limit)
    : cache_limit_(cache_limit), stats_(sources.size()) {
  for (std::unique_ptr<MemorySource>& source : sources) memories_.emplace_back(std::move(source));
}

CachingAllocator::~CachingAllocator() { EmptyCache(); }

void CachingAllocator::EmptyCache() {
  for (Memory& memory : memories_) Trim(memory, 0);
}

void CachingAllocator::Count(int device_ordinal, int64_t bytes) {
  MemoryStats& stats = stats_[device_ordinal];
  memories_[MemoryOf(device_ordinal)].bytes_in_use += bytes;
  stats.bytes_in_use += bytes;
  stats.peak_bytes_in_use = std::max(stats.peak_bytes_in_use, stats.bytes_in_use);
}

absl::StatusOr<void*> CachingAllocator::Allocate(int device_ordinal, int64_t bytes) {
  Memory& home = memories_[MemoryOf(device_ordinal)];
  std::unique_lock lock(mutex_);
  const int64_t in_use = home.bytes_in_use;
  void* block = nullptr;
  // An operating system promises more than it has, and ends the process that takes it at its word.
  if (bytes >= 0 && bytes <= home.capacity - in_use) {
    const int size_class = ClassOf(bytes);
    if (std::vector<void*>& blocks = home.classes[size_class].blocks; !blocks.empty()) {
      block = blocks.back();
      blocks.pop_back();
      home.bytes_cached -= BlockBytes(size_class);
    } else {
      home.bytes_in_use += bytes;  // So that no other thread is promised the same memory meanwhile.
      lock.unlock();
      block = home.source->Obtain(BlockBytes(size_class));
      if (!block) {
        Trim(home, 0);
        block = home.source->Obtain(BlockBytes(size_class));
      }
      lock.lock();
      home.bytes_in_use -= bytes;
    }
  }
  if (!block) {
    lock.unlock();
    RETURN_IF_ERROR(home.source->health());
    return absl::ResourceExhaustedError(
        absl::StrFormat("out of memory: cannot allocate %d bytes (%.2f GiB) with %.2f of %.2f GiB in use", bytes,
                        Gibibytes(bytes), Gibibytes(in_use), Gibibytes(home.capacity)));
  }
  Count(device_ordinal, bytes);
  ++stats_[device_ordinal].allocations;
  return block;
}

void CachingAllocator::Deallocate(int device_ordinal, void* memory, int64_t bytes) {
  Memory& home = memories_[MemoryOf(device_ordinal)];
  const int size_class = ClassOf(bytes);
  const int64_t block_bytes = BlockBytes(size_class);
  std::unique_lock lock(mutex_);
  Count(device_ordinal, -bytes);
  if (block_bytes > cache_limit_) {
    lock.unlock();
    return home.source->Release(memory, block_bytes);
  }
  home.classes[size_class].blocks.push_back(memory);
  home.classes[size_class].last_use = ++clock_;
  home.bytes_cached += block_bytes;
  if (home.bytes_cached <= cache_limit_) return;
  lock.unlock();
  Trim(home, cache_limit_);
}

void CachingAllocator::Trim(Memory& home, int64_t limit) {
  std::vector<std::pair<void*, int64_t>> evicted;
  for (const std::lock_guard lock(mutex_); home.bytes_cached > limit;) {
    const auto stalest = std::ranges::min_element(
        home.classes, {}, [](const SizeClass& each) { return each.blocks.empty() ? UINT64_MAX : each.last_use; });
    const int64_t block_bytes = BlockBytes(static_cast<int>(stalest - home.classes.begin()));
    for (; !stalest->blocks.empty() && home.bytes_cached > limit; home.bytes_cached -= block_bytes) {
      evicted.emplace_back(stalest->blocks.back(), block_bytes);
      stalest->blocks.pop_back();
    }
  }
  for (const auto& [block, bytes] : evicted) home.source->Release(block, bytes);
}

MemoryStats CachingAllocator::stats(int device_ordinal) const {
  const std::lock_guard lock(mutex_);
  MemoryStats stats = stats_[device_ordinal];
  stats.bytes_cached = memories_[MemoryOf(device_ordinal)].bytes_cached;
  return stats;
}

void CachingAllocator::ResetPeak(int device_ordinal) {
  const std::lock_guard lock(mutex_);
  stats_[device_ordinal].peak_bytes_in_use = stats_[device_ordinal].bytes_in_use;
}

}  // namespace xla
