// The dimensions of a nest, joined into the axes that its loops may run along.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "xla/backends/cpu/schedule/schedule.h"
#include "xla/fusion/nest.h"
#include "xla/machine/machine.h"

namespace xla::cpu {

using Stride = std::optional<int64_t>;  // Nothing if the steps are uneven.

class NestAxes {
 public:
  // If it `merges`, dimensions that are adjacent in every array make one axis.
  NestAxes(const loops::LoopNest& nest, const Domain& domain, const Machine& machine, bool merges);

  // Joins the outputs' innermost axis with those around it, if it is too short to fill a register.
  bool PackShortAxes();

  const loops::LoopNest& nest() const { return nest_; }
  const Machine& machine() const { return machine_; }
  int width() const { return width_; }  // Lanes in a register.
  const std::vector<Axis>& axes() const { return axes_; }
  const std::vector<loops::Index>& offsets() const { return offsets_; }  // By access.
  double parallel_size() const { return parallel_size_; }
  double reduced_size() const { return reduced_size_; }
  // The axis with a period is the last, and the only one that may be the vector axis.
  bool is_packed() const { return !axes_.empty() && axes_.back().period > 1; }

  loops::Index VariableOf(const Axis& axis) const { return nest_.variables()[axis.dims.back()]; }
  Stride Step(size_t access, const Axis& axis) const { return nest_.pool().Stride(offsets_[access], VariableOf(axis)); }
  double ShareOfPiece(const Axis& axis) const { return nest_.RecordShare(axis.dims[0]).value_or(1); }
  bool CanVectorize(const Axis& axis) const;
  bool Slides(const Axis& axis) const;
  int PackedLanes(const Axis& axis) const;
  int RunningValues() const;  // Of all the reductions.
  bool HasFloatSum() const;
  // Whether one lane would add so many terms in a row that the rounding error grew too large.
  bool SumsManyFloats() const;

 private:
  bool MergeTwoAxes();

  const loops::LoopNest& nest_;
  const Machine& machine_;
  int width_;
  std::vector<loops::Index> offsets_;
  std::vector<Axis> axes_;
  double parallel_size_ = 1;
  double reduced_size_ = 1;
};

}  // namespace xla::cpu
