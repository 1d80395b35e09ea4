// Turns a nest's reads and writes into loads and stores of whole vectors, wherever their elements lie.
#pragma once

#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "xla/backends/cpu/schedule/schedule.h"
#include "xla/fusion/elements.h"
#include "xla/machine/machine.h"

namespace xla::cpu {

using loops::Array, loops::Builder, loops::Index, loops::Point, loops::Value, loops::Values;

// Reads with a mask at the edge of a piece. Reads blocks, and transposes them, if the lanes lie in different records or
// in different columns of a square.
class VectorReader : public loops::ElementEmitter {
 public:
  VectorReader(Builder& builder, absl::Span<const Array> parameters, const LoopSchedule& schedule,
               const Machine& machine)
      : ElementEmitter(builder, parameters), schedule_(schedule), machine_(machine) {}

  Index lane = Index::kZero;
  Index position = Index::kZero;  // Of each lane, along the vector axis.
  Index row = Index::kZero;       // A variable for the row of a transposed square.
  std::optional<int> row_number;  // Its value, if each row has code of its own.
  // Otherwise the buffers that hold the transposed squares, by parameter and by the offset of the first row.
  absl::flat_hash_map<std::pair<int64_t, Index>, Value> stacked_squares;

  Index InRow(Index offset) {
    return row_number ? b_.pool().Substitute(offset, row, b_.pool().Constant(*row_number)) : offset;
  }

 private:
  Value Read(int64_t parameter, PrimitiveType type, const Point& at) override;
  Value Load(Value buffer, PrimitiveType type, Index offset);
  Value LoadField(const Array& array, PrimitiveType type, Index offset);
  Value Transposed(Value buffer, PrimitiveType type, Index first, int64_t span, int64_t position);
  void Prefetch(Value buffer, PrimitiveType type, Index offset);

  const LoopSchedule& schedule_;
  const Machine& machine_;
};

// Stores a record of adjacent `fields` for each lane, one after the other from `first` on.
void StoreRecords(Builder& builder, Value buffer, Index first, const Values& fields, const Machine& machine);

}  // namespace xla::cpu
