// Lowers a loop nest to vector loops.
//
// There are no masked loads or stores. A short axis is one vector of just its length. On a longer one the last vector
// is moved back to end with the axis, and its lanes that were done before are masked where repeating them would show.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "xla/fusion/elements.h"
#include "xla/fusion/nest.h"
#include "xla/backends/cpu/schedule/schedule.h"

namespace xla::cpu {

struct NestArrays {
  std::vector<Array> operands;
  std::vector<Array> outputs;
  // Arrays of the size of the iteration space whose elements are prefetched, one an iteration, for later nests.
  std::vector<std::pair<Array, Shape>> upcoming;
};

// For a scatter that threads share: the rows [begin, end) of the outputs, along `dim`, are all that it may write.
struct OwnedRows {
  int64_t dim;
  Value begin;
  Value end;
};

// Two arrays that share memory must have the same buffer value.
void LowerNest(Builder& builder, const LoopNest& nest, const Domain& domain, VectorUnit unit, const NestArrays& arrays,
               std::optional<OwnedRows> owned = std::nullopt);

}  // namespace xla::cpu
