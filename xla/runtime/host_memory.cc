#include "xla/runtime/host_memory.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "xla/base/huge_pages.h"
#include "xla/base/integers.h"
#include "xla/runtime/cgroup.h"
#include "xla/runtime/thread_pool.h"

namespace xla {
namespace {

// A copy of this size takes about 100 microseconds, twice what it takes to wake a worker.
constexpr int64_t kParallelCopyBytes = 1 << 20;

class HostMemorySource final : public MemorySource {
 public:
  int64_t capacity() const override {
    struct sysinfo info{};
    sysinfo(&info);
    const CgroupLimits limits = ReadCgroupLimits();
    return std::min(static_cast<int64_t>(info.totalram * info.mem_unit), limits.memory_bytes) +
           std::min(static_cast<int64_t>(info.totalswap * info.mem_unit), limits.swap_bytes);
  }

  void* Obtain(int64_t bytes) override {
    if (bytes < kHugePageBytes) return std::aligned_alloc(DeviceMemoryAllocator::kAlignment, bytes);
    // A huge page must be aligned, so map more and cut off the ends.
    void* mapping = mmap(nullptr, bytes + kHugePageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return nullptr;
    const int64_t head = FloorMod(-reinterpret_cast<intptr_t>(mapping), kHugePageBytes);
    char* block = static_cast<char*>(mapping) + head;
    if (head > 0) munmap(mapping, head);
    munmap(block + bytes, kHugePageBytes - head);
    PreferHugePages(block, bytes);
    return block;
  }

  void Release(void* block, int64_t bytes) override {
    if (bytes < kHugePageBytes) return std::free(block);
    munmap(block, bytes);
  }
};

}  // namespace

std::unique_ptr<MemorySource> MakeHostMemorySource() { return std::make_unique<HostMemorySource>(); }

void CopyHostMemory(void* destination, const void* source, int64_t bytes) {
  if (bytes < kParallelCopyBytes) {
    if (bytes > 0) std::memcpy(destination, source, bytes);
    return;
  }
  // One piece a thread, because memcpy bypasses the caches only for large ones.
  ThreadPool& pool = ThreadPool::Default();
  const int64_t piece = std::max(kParallelCopyBytes / 2, RoundUp(CeilDiv(bytes, pool.size()), getpagesize()));
  pool.ParallelFor(CeilDiv(bytes, piece), [&](int64_t begin, int64_t end) {
    const int64_t offset = begin * piece;
    std::memcpy(static_cast<char*>(destination) + offset, static_cast<const char*>(source) + offset,
                std::min(end * piece, bytes) - offset);
  });
}

}  // namespace xla
