// How the vectors along one axis of a nest reach their elements, and what that costs in vector instructions.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "xla/backends/cpu/schedule/nest_axes.h"

namespace xla::cpu {

class AccessPlan {
 public:
  // `vector` is one of the axes of `space`.
  AccessPlan(const NestAxes& space, const Axis& vector);

  const Axis& vector() const { return vector_; }
  // Each of these is null or another axis, which is written out so that whole registers are moved:
  const Axis* interleaved() const { return interleaved_; }  // It lies between the lanes in every output.
  const Axis* transposed() const { return transposed_; }    // It goes through the rows of transposed squares.
  const Axis* fields() const { return fields_; }            // It is reduced, through the fields of each lane's record.

  int square_side() const { return SquareOf(*transposed_); }
  // Whether the rows of a square share their code.
  bool RollsSquares() const;
  // Whether vectors of this length need no gather and no scatter.
  bool IsDense(int64_t lanes) const;
  // For one register of each access.
  std::vector<double> Costs() const;

 private:
  std::optional<double> PatternCost(size_t access, int lanes) const;
  Stride LaneStride(size_t access, int64_t lanes) const;
  bool HasEdges(size_t access) const;
  bool CanMask(size_t access, Stride stride) const;
  bool IsSparse(Stride stride) const;
  bool IsTransposedRead(size_t access, const Axis& other) const;
  int SquareOf(const Axis& other) const;
  const Axis* TransposedAxis() const;
  const Axis* InterleavedAxis() const;
  const Axis* FieldAxis() const;
  bool ReadsFields(size_t i, const Axis* fields) const;
  double FieldCost(size_t i, const Axis* fields) const;
  double AccessCost(size_t i) const;

  const NestAxes& space_;
  const loops::LoopNest& nest_;
  const Machine& machine_;
  loops::IndexPool& pool_;
  int width_;
  const Axis& vector_;
  const Axis* interleaved_;
  const Axis* transposed_;
  const Axis* fields_;
};

}  // namespace xla::cpu
