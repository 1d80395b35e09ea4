// How the loops of a nest run on a CPU: their order, the vector axis and its width.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "xla/fusion/nest.h"
#include "xla/fusion/accumulators.h"
#include "xla/fusion/elements.h"

namespace xla::cpu {

using loops::Access;
using loops::Accumulators;
using loops::ElementEmitter;
using loops::kLongestShuffledStride;
using loops::kNoValue;
using loops::WithoutOnes;
using loops::Array;
using loops::Builder;
using loops::Index;
using loops::IndexPool;
using loops::LoopNest;
using loops::OpKind;
using loops::Point;
using loops::Value;
using loops::Values;

struct VectorUnit {
  int bytes = 16;
  bool has_fma = false;
  // Whether the code runs so often, and there is so little of it, that more code is worth its compile time.
  bool is_hot = false;
};

// The part of an iteration space that one run of a nest covers.
struct Domain {
  static Domain Whole(const LoopNest& nest) { return {Point(nest.space().rank()), nest.space().extents}; }

  Point begins;
  Ints extents;
  // One dimension may have an extent that is known only at run time, and is at least its entry in `extents`.
  int dynamic_dim = -1;
  Index dynamic_extent = Index::kZero;
};

// One loop, over dimensions that lie one after the other in every array.
struct Axis {
  Ints dims;  // Outermost first.
  int64_t extent = 1;
  bool is_reduced = false;
  bool is_dynamic_extent = false;
};

struct Schedule {
  std::vector<Axis> axes;  // Outermost first, and the reduced ones last.
  int vector_axis = -1;
  int lanes = 1;
  // If set, this axis also steps by `lanes`, and arrays that are contiguous along it are read as transposed squares.
  int transposed_axis = -1;
  // Whether the last axis is short and lies between the lanes in every output, so that its vectors are stored together.
  bool interleaves = false;
  // Whether the last vector has code of its own. On a parallel axis it is then just as long as what is left.
  bool peels_tail = false;
  // How many sets of running values take turns along the innermost axis, to hide the latency of the reductions.
  int chains = 1;
  // An estimate for the whole domain.
  double cycles = 0;
};

Schedule ChooseSchedule(const LoopNest& nest, const Domain& domain, VectorUnit unit);

// The dimension that is best as the vector axis, if the arrays for which `is_free` holds can be given any layout.
std::optional<int> BestVectorDim(const LoopNest& nest, VectorUnit unit, absl::FunctionRef<bool(const Access&)> is_free);

}  // namespace xla::cpu
