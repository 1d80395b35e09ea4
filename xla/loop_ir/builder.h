// Writes a loop IR function. It shares equal operations and puts each in the outermost loop that it can stand in, so
// the result needs no optimiser.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "xla/analysis/index.h"
#include "xla/base/integers.h"
#include "xla/loop_ir/loop_ir.h"

namespace xla::loops {

// S32 if that holds the range, or else S64.
PrimitiveType IndexType(Range range);

// The terms of `offset` that differ among the lanes of a vector.
Index VaryingPart(IndexPool& pool, Index offset, Index lane);
// If `lanes` steps of `lane`, and indices from memory, choose among some adjacent elements that all exist: how many. Or
// else 0.
int64_t TableSize(IndexPool& pool, Index offset, Index lane, int64_t lanes);

// Runs of adjacent elements that together hold those at some offsets, and reach no further than these do.
struct Runs {
  int length;  // At most the number of offsets.
  Ints starts;
};
Runs CoverWithRuns(Ints offsets);

class Builder {
 public:
  // With `narrow_indices`, which suits a GPU, each index expression is computed in 32 bits if its range allows.
  explicit Builder(bool narrow_indices = false);
  ~Builder();

  Function Finish();
  IndexPool& pool() { return pool_; }
  const Op& op(Value value) const { return function_.ops[value]; }
  Type type(Value value) const { return op(value).type; }
  int op_count() const { return static_cast<int>(function_.ops.size()); }

  Value AddBuffer(int64_t stack_bytes = 0) { return AddBuffer(Buffer{.stack_bytes = stack_bytes}); }
  Value AddBuffer(Buffer buffer);
  // For the operations that have no method below. A pure one is shared and hoisted.
  Value Pure(Op op);
  Value Append(Op op);

  Value Constant(Type type, uint64_t bits);
  Value Integer(int64_t value) { return Constant({S64}, value); }
  // Scalar operands are spread over the lanes of the others.
  Value Elementwise(HloOpcode opcode, PrimitiveType result, Values operands);
  Value Binary(HloOpcode opcode, Value a, Value b) { return Elementwise(opcode, type(a).element, {a, b}); }
  Value Compare(ComparisonDirection direction, Value a, Value b, bool total_order = false);
  Value Select(Value condition, Value a, Value b) {
    return Elementwise(HloOpcode::kSelect, type(a).element, {condition, a, b});
  }
  Value Convert(Value value, PrimitiveType to);
  Value Splat(Value value, int lanes);
  Value Shuffle(Value a, Value b, IntSpan lanes);

  // Index expressions. `value` is `scale` times the new variable.
  Index Bind(Range range, Value value, int64_t scale = 1, absl::Span<const Index> depends_on = {});
  // The variable that counts the lanes of vectors, until the next call.
  Index BeginLanes(int lanes, int lanes_in_register);
  Value Materialize(Index index, PrimitiveType type = S64);
  // Leaves out the constant part of `offset`, which the access holds.
  Value Address(Value buffer, PrimitiveType element, Index offset);

  // A load gives a scalar unless `offset` depends on the lane, and the offset of a store must grow evenly with it.
  // Loads are shared and hoisted as if no store wrote to their memory, but never past a fence.
  // With a mask, the elements must be adjacent, and only those of the chosen lanes need exist.
  Value Load(Value buffer, PrimitiveType element, Index offset, Value mask = kNoValue);
  void Store(Value buffer, Index offset, Value value);
  void Fence();
  // Asks for the cache lines of a vector of elements that starts at `offset` (less its lane).
  void Prefetch(Value buffer, PrimitiveType element, Index offset, int line_bytes);

  // Returns the carried values after the last trip. Needs begin < end. The counter has their type.
  Values For(Value begin, Value end, int64_t step, const Values& initial,
             absl::FunctionRef<Values(Value counter, const Values& carried)> body);
  // These two are fences, on the way in and on the way out.
  void If(Value condition, absl::FunctionRef<void()> body);
  void While(absl::FunctionRef<void()> body);
  // An `if` that is no fence. Only what follows from a pinned index stays inside.
  void Specialize(Value condition, absl::FunctionRef<void()> body);
  // The same number, as a variable of the block at hand, in which it has this range.
  Index Pin(Index index, Range range);

 private:
  struct Binding {
    Value value;
    int64_t scale;
  };

  Value Place(Op op, int depth);
  Value Share(Op op, int least_depth);
  void OpenBlock();
  int CloseBlock();
  void Region(Op op, absl::FunctionRef<void()> body);
  Value MaterializeAtom(Index atom, PrimitiveType type);
  // Values and their factors, outermost first.
  std::vector<std::pair<Value, int64_t>> MaterializeTerms(Index index, PrimitiveType type);
  bool IsVisible(Value value) const;
  // The S32 that an S64 was made of, or kNoValue.
  Value Narrowed(Value value);

  bool narrow_indices_;
  Function function_;
  IndexPool pool_;
  std::vector<int> open_blocks_;
  std::vector<int> depths_;  // By value.
  std::vector<int> blocks_;  // By value.
  absl::flat_hash_map<Op, Value> shared_;
  absl::flat_hash_map<Index, Binding> bindings_;
  absl::flat_hash_map<std::pair<Index, PrimitiveType>, Value> atoms_;
  Index lane_ = Index::kZero;
  int lanes_ = 1;
  int piece_lanes_ = 1;
  int fence_depth_ = 0;
  Value fence_position_ = 0;
};

}  // namespace xla::loops
