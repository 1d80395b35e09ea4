#include "xla/kernels/context.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "xla/base/huge_pages.h"
#include "xla/base/integers.h"
#include "xla/runtime/thread_pool.h"

namespace xla::kernels {
namespace {

// The estimates of kernels leave out that their data must move between caches, so they count for less.
constexpr double kDiscount = 0.5;
// With so many, the threads that get one job fewer are idle for a small part of the time.
constexpr int64_t kEvenJobsPerThread = 4;

// Smaller blocks are not worth a huge page. In larger ones it saves faults and spreads the lines evenly over the
// sets of the level 2 cache, which a product's packed block needs in order to stay there.
constexpr int64_t kMinBytesForHugePages = 128 << 10;
constexpr int64_t kMaxKeptBytes = 16 << 20;

struct Block {
  std::byte* memory = nullptr;
  int64_t capacity = 0;
};

// Kernels nest their scratch four deep at most.
struct KeptBlocks : std::array<Block, 4> {
  ~KeptBlocks() {
    for (const Block& block : *this) std::free(block.memory);
  }
};
thread_local KeptBlocks kept_blocks;

Block Allocate(int64_t bytes) {
  const bool huge = bytes >= kMinBytesForHugePages;
  const int64_t alignment = huge ? kHugePageBytes : kPageBytes;
  const int64_t capacity = RoundUp(bytes, alignment);
  void* memory = std::aligned_alloc(alignment, capacity);
  if (memory && huge) PreferHugePages(memory, capacity);
  return {static_cast<std::byte*>(memory), capacity};
}

}  // namespace

int64_t Context::ThreadsFor(double cycles) const {
  return thread_pool ? std::min<int64_t>(thread_pool->WidthFor(cycles * kDiscount), most_threads) : part.count;
}

void Context::ForEachRange(int64_t count, double cycles, absl::FunctionRef<void(int64_t, int64_t)> body) const {
  if (thread_pool && count > 1) return thread_pool->ParallelFor(count, body, cycles * kDiscount);
  if (part.count == 1 || part.Begin(count) < part.End(count)) body(part.Begin(count), part.End(count));
}

absl::Status Context::TryEachRange(int64_t count, double cycles,
                                   absl::FunctionRef<absl::Status(int64_t, int64_t)> body) const {
  if ((count <= 1 && part.count == 1) || ThreadsFor(cycles) == 1) return body(0, count);
  std::mutex mutex;
  absl::Status failure;
  ForEachRange(count, cycles, [&](int64_t begin, int64_t end) {
    if (absl::Status status = body(begin, end); !status.ok()) {
      std::lock_guard lock(mutex);
      failure.Update(std::move(status));
    }
  });
  return failure;
}

absl::Status Context::TryEachJob(int64_t count, double cycles,
                                 absl::FunctionRef<absl::Status(const Context&, int64_t, int64_t)> body) const {
  const int64_t threads = ThreadsFor(cycles);
  const bool is_even = count % threads == 0 || count >= kEvenJobsPerThread * threads;
  Context share = is_even ? OneThread() : *this;
  // Work is repeated in each piece, so the jobs get the fewest that come out even.
  share.most_threads = threads / std::gcd(threads, count);
  return TryEachRange(count, cycles, [&](int64_t begin, int64_t end) { return body(share, begin, end); });
}

Scratch::Scratch(int64_t bytes) : capacity_(bytes + kMaxPieces * kAlignment) {
  Block* best = nullptr;
  for (Block& kept : kept_blocks) {
    if (kept.capacity >= capacity_ && (!best || kept.capacity < best->capacity)) best = &kept;
  }
  const Block block = best ? std::exchange(*best, {}) : Allocate(capacity_);
  block_ = block.memory;
  capacity_ = block.capacity;
}

Scratch::~Scratch() {
  if (block_ && capacity_ <= kMaxKeptBytes) {
    Block& smallest = *std::ranges::min_element(kept_blocks, {}, &Block::capacity);
    if (smallest.capacity < capacity_) block_ = std::exchange(smallest, {block_, capacity_}).memory;
  }
  if (block_) std::free(block_);
}

absl::Status Scratch::status() const {
  if (block_) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("Out of memory: a kernel needs ", capacity_, " bytes to work in"));
}

}  // namespace xla::kernels
