// The running values of the reductions of one nest, as a flat list that a loop can carry.
#pragma once

#include "absl/functional/function_ref.h"
#include "xla/fusion/elements.h"
#include "xla/fusion/nest.h"

namespace xla::loops {

class Accumulators {
 public:
  // `are_partial` says that several sets of values will each see part of the elements, and then be merged.
  Accumulators(Builder& builder, ElementEmitter& elements, const LoopNest& nest, bool are_partial, bool has_fma)
      : b_(builder), elements_(elements), nest_(nest), are_partial_(are_partial), has_fma_(has_fma) {}

  Values Initial(int lanes);
  // Takes in the element at the given coordinates of the iteration space.
  Values Add(const Values& running, const Point& coordinates);
  Values Merge(const Values& a, const Values& b);
  // Merges the lanes of vectors. `width` is the number of lanes in a register.
  Values MergeLanes(Values running, int width);
  // Hands the final values to the element emitter.
  void Publish(const Values& running);

 private:
  // Calls `function` with each reduction and its part of `values`, and joins what it returns.
  Values ForEach(const Values& values, absl::FunctionRef<Values(const HloInstruction&, int first, Values)> function);

  Builder& b_;
  ElementEmitter& elements_;
  const LoopNest& nest_;
  bool are_partial_;
  bool has_fma_;
};

}  // namespace xla::loops
