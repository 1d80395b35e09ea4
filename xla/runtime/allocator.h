// Device memory.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "xla/runtime/threads.h"

namespace xla {

// Serves all the devices of a platform. Any thread may call.
class DeviceMemoryAllocator {
 public:
  static constexpr int64_t kAlignment = 64;

  virtual ~DeviceMemoryAllocator() = default;
  // Never gives null, even for no bytes. Lack of memory is RESOURCE_EXHAUSTED.
  virtual absl::StatusOr<void*> Allocate(int device_ordinal, int64_t bytes) = 0;
  virtual void Deallocate(int device_ordinal, void* memory, int64_t bytes) = 0;
};

// Where a cache gets its blocks.
class MemorySource {
 public:
  virtual ~MemorySource() = default;
  virtual int64_t capacity() const = 0;
  virtual void* Obtain(int64_t bytes) = 0;  // Null when there is none.
  virtual void Release(void* block, int64_t bytes) = 0;
  // An error if Obtain gives null for another reason than lack of memory.
  virtual absl::Status health() const { return absl::OkStatus(); }
};

struct MemoryStats {
  int64_t bytes_in_use = 0;
  int64_t peak_bytes_in_use = 0;
  int64_t allocations = 0;
  int64_t bytes_cached = 0;  // Shared by the devices that share their memory.
};

// Keeps freed blocks and hands out the most recently freed first, while it is still in the processor's caches. Past
// `cache_limit` bytes, it releases blocks of the sizes that have gone unused for longest.
class CachingAllocator final : public DeviceMemoryAllocator {
 public:
  CachingAllocator(std::unique_ptr<MemorySource> source, int device_count, int64_t cache_limit);
  // For devices that each have their own memory, and so their own cache.
  CachingAllocator(std::vector<std::unique_ptr<MemorySource>> sources, int64_t cache_limit);
  ~CachingAllocator() override;

  absl::StatusOr<void*> Allocate(int device_ordinal, int64_t bytes) override;
  void Deallocate(int device_ordinal, void* memory, int64_t bytes) override;

  MemoryStats stats(int device_ordinal) const;
  void ResetPeak(int device_ordinal);
  void EmptyCache();

 private:
  struct SizeClass {
    std::vector<void*> blocks;
    uint64_t last_use = 0;
  };

  struct Memory {
    explicit Memory(std::unique_ptr<MemorySource> origin);

    std::unique_ptr<MemorySource> source;
    int64_t capacity;
    std::vector<SizeClass> classes;
    int64_t bytes_in_use = 0;
    int64_t bytes_cached = 0;
  };

  int MemoryOf(int device_ordinal) const { return memories_.size() == 1 ? 0 : device_ordinal; }
  void Count(int device_ordinal, int64_t bytes);
  void Trim(Memory& home, int64_t limit);

  const int64_t cache_limit_;

  mutable ForkSafeMutex mutex_;  // Guards what changes in the rest.
  std::vector<Memory> memories_;
  std::vector<MemoryStats> stats_;
  uint64_t clock_ = 0;
};

}  // namespace xla
