// What the GPU's emitters make of an instruction: launches of loop IR kernels, on grids of one dimension.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "xla/base/integers.h"
#include "xla/loop_ir/builder.h"

namespace xla::gpu {

using loops::Builder, loops::Index, loops::IndexPool, loops::OpKind, loops::Point, loops::Value, loops::Values,
    loops::kNoValue;

// The same on every supported GPU.
inline constexpr int kWarpSize = 32;
inline constexpr int kMaxBlockThreads = 1024;
inline constexpr int64_t kMaxSharedBytes = 48 << 10;
// An H100 has 132 multiprocessors, and about half of their 2048 threads must be busy to hide the latency of memory.
// Schedules use this number on every GPU, so that results depend on shapes alone.
inline constexpr int64_t kBusyThreads = 128 << 10;

// One warp for each scheduler of a multiprocessor, which spreads little work widely. Larger blocks start faster.
inline constexpr int kSmallBlock = 128;
inline constexpr int kLargeBlock = 256;

// Names memory of the program: an operand, a result or scratch. Equal memory has equal names, and other memory does
// not overlap it. All of it is aligned to at least 16 bytes.
enum class BufferId : int {};

struct Kernel {
  loops::Function function;
  int64_t blocks = 1;
  std::vector<BufferId> buffers;  // For the function's pointer arguments.
  Ints scalars = {};              // For its kScalar arguments, with which one function serves many launches.
  bool has_idle_readers = false;  // Threads past an end may read what another overwrites, and then discard it.

  std::set<BufferId> WrittenBuffers() const;
};

// The launches of one instruction, which run in order and are named after it. Equal functions are compiled once.
struct KernelSequence {
  // Memory that starts undefined, and lasts until the last of these kernels ends.
  BufferId AddScratch(int64_t bytes) {
    scratch_bytes.push_back(bytes);
    return static_cast<BufferId>(-std::ssize(scratch_bytes));
  }

  // By leaf. Only a fusion's results can be among its operands.
  std::vector<BufferId> operands;
  std::vector<BufferId> results;
  std::vector<Kernel> kernels = {};
  Ints scratch_bytes = {};  // Of the buffers -1, -2 and so on.
};

// Indices take 32 bits wherever their ranges allow, so a variable's range must hold wherever it addresses memory.
class KernelBuilder : public Builder {
 public:
  KernelBuilder(int64_t blocks, int threads);

  // The kernel, with the builder used up.
  Kernel FinishKernel();

  Index block() const { return block_; }
  Index thread() const { return thread_; }
  // block * threads + thread.
  Index GlobalThread();

  // One argument for each distinct buffer.
  Value Argument(BufferId buffer);
  // An s64, from the next position in Kernel::scalars.
  Value AddScalar();
  Value AddShared(int64_t bytes) { return AddBuffer(loops::Buffer{.shared_bytes = bytes}); }

  // An s32 if its range allows, or else an s64.
  Value Number(Index index) { return Materialize(index, loops::IndexType(pool()[index].range)); }
  // Whether index < limit. It is kNoValue if the range shows that it always is.
  Value IsBelow(Index index, int64_t limit);
  // These two take kNoValue for true.
  Value Both(Value a, Value b);
  void When(Value condition, absl::FunctionRef<void()> body);
  // Runs `body` for 0 <= i < count, with count > 0, and returns the carried values. One trip makes no loop.
  Values Repeat(int64_t count, const Values& initial, absl::FunctionRef<Values(Index i, const Values& carried)> body);

  // Every thread of the block must reach it. It is a fence.
  void Barrier();
  // Every thread of the warp must reach it. `source` is an s32: a distance, a mask or a lane.
  Value ShuffleInWarp(loops::WarpShuffle mode, Value scalar, Value source);

  // Adds floats or integers, or takes the minimum, maximum, and, or or xor of integers, of 32 or 64 bits, in global or
  // shared memory. Gives the old value.
  Value Atomic(HloOpcode opcode, Value buffer, Index offset, Value scalar);
  void AtomicStore(Value buffer, Index offset, Value scalar);
  // Replaces an element of any type by `update` of it, and tries again until no other thread has come between.
  void AtomicUpdate(Value buffer, PrimitiveType type, Index offset, absl::FunctionRef<Value(Value old)> update);

 private:
  int64_t blocks_;
  int threads_;
  int scalars_ = 0;
  Index block_;
  Index thread_;
  std::vector<BufferId> buffers_;
  absl::flat_hash_map<BufferId, Value> arguments_;
};

// A kernel with a thread for each of `count` pieces of independent work. `body` is given the piece's number.
Kernel ThreadForEach(int64_t count, absl::FunctionRef<void(KernelBuilder& builder, Index piece)> body);

}  // namespace xla::gpu
