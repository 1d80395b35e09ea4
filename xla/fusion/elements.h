// Emits the code for one element, or one vector of elements, of an instruction in a fusion.
#pragma once

#include <cstdint>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "xla/analysis/index_maps.h"
#include "xla/ir/module.h"
#include "xla/loop_ir/builder.h"

namespace xla::loops {

// An array in memory. Its element at p is at offset p . strides - origin.
struct Array {
  Value buffer = kNoValue;
  Ints strides;
  Index origin = Index::kZero;

  Index Offset(IndexPool& pool, const Point& at) const { return pool.Add(pool.Dot(at, strides), origin, -1); }
};

class ElementEmitter {
 public:
  // `parameters` must outlive the emitter.
  ElementEmitter(Builder& builder, absl::Span<const Array> parameters) : b_(builder), parameters_(parameters) {}
  virtual ~ElementEmitter() = default;

  // A vector if the element depends on the lane. Each instruction is emitted once for each point, so values must be
  // forgotten when their loop ends. Recurses as deep as the fusion, whose size is bounded.
  Value Emit(const HloInstruction& instruction, const Point& at);
  void Forget();

  // Sets what Emit gives for the results of a reduce or reduce-window.
  void SetResults(const HloInstruction& reduction, Values results) { results_[&reduction] = std::move(results); }

  // Where a dynamic-update-slice or scatter writes. For a scatter, `in_bounds` gets the conditions of the write.
  Point Destination(const HloInstruction& update, const Point& at, Values& in_bounds);

 protected:
  virtual Value Read(int64_t parameter, PrimitiveType type, const Point& at);
  // An index that is used as a number.
  virtual Value Number(Index index, PrimitiveType type) { return b_.Materialize(index, type); }
  // `index` chooses among the pieces of a pad or concatenate, along its dimension `dim`.
  virtual void NoteChoice(const HloInstruction& /*whole*/, Index /*index*/, int64_t /*dim*/) {}

  Builder& b_;
  absl::Span<const Array> parameters_;

 private:
  Value Compute(const HloInstruction& instruction, const Point& at);
  Value Iota(const HloInstruction& iota, const Point& at);
  Value Pad(const HloInstruction& pad, const Point& at, Value inside);
  Value Concatenate(const HloInstruction& concatenate, const Point& at);
  Index Start(const HloInstruction& indices, const Point& at, int64_t highest);

  absl::flat_hash_map<std::pair<const HloInstruction*, Point>, Value> values_;
  absl::flat_hash_map<std::tuple<Value, Point, int64_t>, Index> starts_;
  absl::flat_hash_map<const HloInstruction*, Values> results_;
};

// Applies a computation of scalar elementwise operations, such as a reducer, to scalars or vectors.
Values Apply(Builder& builder, const HloComputation& computation, const Values& arguments);

}  // namespace xla::loops
