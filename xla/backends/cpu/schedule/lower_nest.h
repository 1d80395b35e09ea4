// Lowers a loop nest to vector loops, as a schedule says.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "xla/backends/cpu/schedule/schedule.h"
#include "xla/fusion/elements.h"
#include "xla/fusion/nest.h"
#include "xla/machine/machine.h"

namespace xla::cpu {

using loops::Access, loops::Array, loops::Builder, loops::Index, loops::IndexPool, loops::LoopNest, loops::OpKind,
    loops::Point, loops::Value, loops::Values, loops::kNoValue;

struct NestArrays {
  std::vector<Array> operands;
  std::vector<Array> outputs;
  // Arrays of the size of the iteration space whose elements are prefetched, one an iteration, for later nests.
  std::vector<std::pair<Array, Shape>> upcoming;
};

// What a task knows only at run time.
struct TaskPlace {
  // For a scatter that threads share: the rows [begin, end) of the outputs, along `dim`, are all that it may write.
  struct OwnedRows {
    int64_t dim;
    Value begin;
    Value end;
  };

  Point begins;
  Index dynamic_extent = Index::kZero;  // Of Domain::dynamic_dim.
  std::optional<OwnedRows> owned = std::nullopt;
};

// Two arrays that share memory must have the same buffer value.
void LowerNest(Builder& builder, const LoopNest& nest, const LoopSchedule& schedule, const TaskPlace& place,
               const NestArrays& arrays, const Machine& machine);

}  // namespace xla::cpu
