// The loop IR: functions of loops, conditionals, buffers and explicit vectors, between HLO and LLVM.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "xla/ir/attributes.h"
#include "xla/ir/opcode.h"
#include "xla/ir/primitive_type.h"

namespace xla::loops {

// The position of an operation in its function.
using Value = int;
using Values = absl::InlinedVector<Value, 3>;
inline constexpr Value kNoValue = -1;

// An address, and the result of a statement, have the element type TOKEN.
struct Type {
  PrimitiveType element = TOKEN;
  int lanes = 1;
  bool operator==(const Type&) const = default;
};

// V(enumerator, name). The comments give (operands) and [numbers].
#define XLA_LOOP_OPS(V)                                                                                               \
  V(kConstant, "constant")        /* [bits], in every lane. */                                                        \
  V(kLanes, "lanes")              /* 0, 1, 2, ... */                                                                  \
  V(kBuffer, "buffer")            /* [position in Function::buffers] */                                               \
  V(kTaskBound, "task_bound")     /* [0 for begin, 1 for end] */                                                      \
  V(kCarried, "carried")          /* The counter of a `for`, or a value that it carries. */                           \
  V(kResult, "result")            /* (value), as it was on the last trip of its loop. */                              \
  V(kAddress, "address")          /* (address, index) [bytes per step of the index] */                                \
  V(kElementwise, "elementwise")  /* (operands...) [direction, total order] of a compare, or [Accuracy]. */           \
  V(kSplat, "splat")              /* (scalar) */                                                                      \
  V(kShuffle, "shuffle")          /* (a, b) [lanes of the two, counted in a row]; each register is made from two. */  \
  V(kLoad, "load")                /* (address, optional mask) [offset, stride between lanes], both in elements. */    \
  V(kGather, "gather")            /* (address, offsets) [elements of a table that holds them all, or 0 if unknown] */ \
  V(kStore, "store")              /* (address, value) [offset, stride] */                                             \
  V(kPrefetch, "prefetch")        /* (address) [offset in bytes]; it may be any address. */                           \
  V(kCopy, "copy")                /* (to, from) [bytes]; they do not overlap. */                                      \
  V(kFor, "for")                  /* (begin, end, initial values...) [step]; makes at least one trip. */              \
  V(kIf, "if")                    /* (condition) */                                                                   \
  V(kWhile, "while")              /* Repeats its body, and returns from the function once cancelled. */               \
  V(kBreakUnless, "break_unless") /* (condition); leaves the innermost `while`. */                                    \
  V(kRunStep, "run_step")         /* [step]; returns from the function if the step fails. */                          \
  V(kMark, "mark")                /* [kernel]; see RunObserver::marks. */                                             \
  V(kThreadId, "thread_id")       /* From here on, for GPUs. This and the next are s32. */                            \
  V(kBlockId, "block_id")                                                                                             \
  V(kScalar, "scalar")   /* [position]: an s64 argument, after the buffers. */                                        \
  V(kBarrier, "barrier") /* Waits for the block, or [its first so many threads], and shows them its stores. */        \
  V(kWarpShuffle, "warp_shuffle") /* (scalar, s32) [WarpShuffle]; the whole warp must take part. */                   \
  V(kAtomic, "atomic")            /* (address, scalar) [offset]; applies `opcode`, and gives the old value. */        \
  V(kAtomicStore, "atomic_store") /* (address, scalar) [offset] */                                                    \
  V(kCompareExchange, "exchange") /* (address, expected, desired) [offset], of integers; gives the old value. */

enum class OpKind : uint8_t {
#define XLA_ENUMERATOR(kind, name) kind,
  XLA_LOOP_OPS(XLA_ENUMERATOR)
#undef XLA_ENUMERATOR
};

// Which thread's value a kWarpShuffle gives. A thread whose source is outside the warp keeps its own.
enum class WarpShuffle : uint8_t { kDown, kUp, kXor, kIndex };

struct Op {
  OpKind kind;
  Type type = {};
  Values operands = {};
  absl::InlinedVector<int64_t, 2> numbers = {};
  HloOpcode opcode = {};  // Of kElementwise and kAtomic.
  int piece_lanes = 1;    // A longer vector is held in registers of this many lanes, and the rest in one more.
  int body = -1;          // The block of kFor, kIf or kWhile.

  bool operator==(const Op&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Op& op) {
    return H::combine(std::move(state), op.kind, op.type.element, op.type.lanes, op.operands, op.numbers, op.opcode,
                      op.piece_lanes);
  }
};

struct Block {
  std::vector<Value> ops;
  Values carried;  // Of a `for`: the counter, then the values that it carries.
  Values yields;   // What those values are on the next trip.
  bool operator==(const Block&) const = default;
};

struct Buffer {
  // The function's own memory has a size. The rest come from the caller, in order.
  int64_t stack_bytes = 0;
  int64_t shared_bytes = 0;  // On a GPU, of memory that the threads of a block share.
  // What a GPU kernel may assume of an argument.
  int64_t argument_bytes = 0;
  int alignment = 1;

  bool is_argument() const { return stack_bytes == 0 && shared_bytes == 0; }
  bool operator==(const Buffer&) const = default;
};

// Follows executable/calling_convention.h on a CPU. On a GPU it is a kernel with one argument per buffer.
struct Function {
  std::vector<Buffer> buffers;
  std::vector<Op> ops;
  std::vector<Block> blocks;  // The first is the function's body.
  int threads = 0;            // On a GPU, the size of a block.
  int scalars = 0;            // On a GPU, the number of kScalar arguments.

  bool operator==(const Function&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Function& function) {
    return H::combine(std::move(state), function.ops);
  }
};

// By position in Function::buffers.
std::vector<bool> WrittenBuffers(const Function& function);

// Takes out of the blocks the operations whose values nothing needs.
void RemoveDeadOps(Function& function);

std::string ToString(const Function& function, std::string_view name);

}  // namespace xla::loops
