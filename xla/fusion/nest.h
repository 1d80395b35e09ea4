// A kLoop fusion seen as one nest of loops: what it iterates over, what it touches and what an iteration costs.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "xla/analysis/index_maps.h"
#include "xla/ir/module.h"
#include "xla/loop_ir/builder.h"

namespace xla::loops {

// An array that the nest reads or writes, or an index that it uses as a number.
struct Access {
  enum Kind : uint8_t { kRead, kWrite, kNumber };
  Kind kind;
  int array;    // The number of the operand or of the output.
  Point point;  // In terms of LoopNest::variables.
  bool is_inner;
};

// The root of the fusion is a tuple of outputs. Besides views and elementwise operations it holds either reductions
// over one iteration space, or one dynamic-update-slice or scatter, which updates its outputs in place.
class LoopNest {
 public:
  explicit LoopNest(const HloInstruction& fusion);
  ~LoopNest();

  const HloInstruction& fusion() const { return fusion_; }
  const IterationSpace& space() const { return space_; }
  // For a scatter of several arrays, which is the root itself, these are the arrays.
  InstructionSpan outputs() const {
    return fusion_.callee()->root()->operands().first(fusion_.shape().tuple_shapes().size());
  }
  InstructionSpan reductions() const { return reductions_; }
  const HloInstruction* update() const { return update_; }
  bool is_scatter() const { return update_ != nullptr && update_->Is(HloOpcode::kScatter); }
  // Whether an output has an element for each iteration, and not one for each result of the reductions.
  bool IsInner(const HloInstruction& output) const;

  IndexPool& pool() const { return builder_->pool(); }
  const Point& variables() const { return variables_; }
  const std::vector<Access>& accesses() const { return accesses_; }
  const Shape& ShapeOf(const Access& access) const;
  int64_t CountReads(int operand) const;

  // Whether iterations along a dimension may run side by side in the lanes of a vector.
  bool CanVectorize(int dim) const;
  // Whether a scatter's windows span a dimension and also start at different places along it, so that they may overlap.
  bool WindowsSlideAlong(int dim) const;
  // Whether the output may overwrite the operand, because each element is read only by the iteration that writes it.
  // The elements along `stored_last`, which must be adjacent, are all computed before any is stored.
  bool CanOverwrite(int output, int operand, int stored_last = -1) const;
  // Whether each access to an operand, or to an output, goes through all of its memory in the order of the iterations.
  bool IsInOrder(Access::Kind kind, int array) const;
  // For a short dimension along which a pad or concatenate goes from piece to piece: the share of its positions that
  // compute any one piece.
  std::optional<double> RecordShare(int64_t dim) const { return record_shares_[dim]; }

  int64_t iterations() const { return Product(space_.extents); }
  // Rough counts of arithmetic instructions: for each iteration, and for each result of the reductions.
  int inner_operations() const { return inner_operations_; }
  int outer_operations() const { return outer_operations_; }
  // The width of the type that most of the work is in.
  int element_bytes() const { return element_bytes_; }

 private:
  void Trace();

  const HloInstruction& fusion_;
  IterationSpace space_;
  Instructions reductions_;
  const HloInstruction* update_ = nullptr;
  std::unique_ptr<Builder> builder_;
  Point variables_;
  std::vector<Access> accesses_;
  std::vector<std::optional<double>> record_shares_;
  bool reductions_commute_ = true;
  int inner_operations_ = 0;
  int outer_operations_ = 0;
  int element_bytes_ = 1;
};

}  // namespace xla::loops
