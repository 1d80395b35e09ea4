#include "xla/backends/cpu/schedule/nest_axes.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "xla/analysis/reducers.h"

namespace xla::cpu {
namespace {

using loops::Access;

constexpr double kMaxSumInOneLane = 1024;
// Short axes are packed into vectors of up to so many registers. Smaller arrays may live in registers, a row in each.
constexpr int kMaxPackedRegisters = 5;
constexpr int64_t kMinIterationsForPacking = 512;
constexpr int64_t kMinTermsForPacking = 8192;  // Of a reduction with fewer results than that.

}  // namespace

NestAxes::NestAxes(const loops::LoopNest& nest, const Domain& domain, const Machine& machine, bool merges)
    : nest_(nest), machine_(machine), width_(machine.vector_bytes / nest.element_bytes()) {
  for (const Access& access : nest.accesses()) {
    offsets_.push_back(access.kind == Access::kNumber ? access.point[0]
                                                      : nest.pool().Dot(access.point, nest.ShapeOf(access).strides()));
  }
  for (int dim = 0; dim < nest.space().rank(); ++dim) {
    const bool is_dynamic = dim == domain.dynamic_dim;
    if (domain.extents[dim] > 1 || is_dynamic)
      axes_.push_back(
          {{dim},
           domain.extents[dim],
           nest.space().IsReduced(dim),
           is_dynamic,
           /*period=*/1,
           !is_dynamic && nest.RecordShare(dim).has_value() && domain.extents[dim] == nest.space().extents[dim]});
  }
  for (const Axis& axis : axes_) (axis.is_reduced ? reduced_size_ : parallel_size_) *= static_cast<double>(axis.extent);
  while (merges && MergeTwoAxes()) {
  }
}

bool NestAxes::PackShortAxes() {
  const bool is_large =
      parallel_size_ >= kMinIterationsForPacking || (reduced_size_ > 1 && nest_.iterations() >= kMinTermsForPacking);
  if (nest_.is_scatter() || !is_large || SumsManyFloats()) return false;
  const auto has_step = [&](const Axis& axis, int64_t step) {
    return !axis.is_reduced && std::ranges::all_of(Sequence(std::ssize(offsets_)), [&](int64_t i) {
      return nest_.accesses()[i].kind != Access::kWrite || Step(i, axis) == step;
    });
  };
  Axis packed;
  std::vector<Axis> others = axes_;
  while (packed.extent < width_) {
    const auto outer = std::ranges::find_if(others, [&](const Axis& axis) { return has_step(axis, packed.extent); });
    if (outer == others.end() || packed.is_dynamic ||
        packed.extent != Product(Pick(nest_.space().extents, packed.dims)))
      return false;
    packed = {Joined(outer->dims, packed.dims), outer->extent * packed.extent, false, outer->is_dynamic, packed.extent};
    others.erase(outer);
  }
  const int lanes = PackedLanes(packed);
  if (packed.period == 1 || lanes > kMaxPackedRegisters * width_ || lanes > packed.extent) return false;
  others.push_back(packed);
  axes_ = std::move(others);
  return true;
}

bool NestAxes::CanVectorize(const Axis& axis) const {
  return std::ranges::all_of(axis.dims, [&](int64_t dim) { return nest_.CanVectorize(static_cast<int>(dim)); });
}

bool NestAxes::Slides(const Axis& axis) const {
  return std::ranges::any_of(axis.dims, [&](int64_t dim) { return nest_.WindowsSlideAlong(static_cast<int>(dim)); });
}

int NestAxes::PackedLanes(const Axis& axis) const { return std::lcm(static_cast<int>(axis.period), width_); }

int NestAxes::RunningValues() const {
  int64_t count = 0;
  for (const HloInstruction* reduction : nest_.reductions()) count += ArrayCount(*reduction);
  return static_cast<int>(count);
}

bool NestAxes::HasFloatSum() const {
  return std::ranges::any_of(nest_.reductions(), [](const HloInstruction* x) {
    return x->Is(HloOpcode::kReduce) && IsFloat(x->type()) && PlainReducer(*x->callee()) == HloOpcode::kAdd;
  });
}

bool NestAxes::SumsManyFloats() const { return reduced_size_ > kMaxSumInOneLane && HasFloatSum(); }

bool NestAxes::MergeTwoAxes() {
  for (size_t i = 0; i < axes_.size(); ++i) {
    for (size_t j = 0; j < axes_.size(); ++j) {
      Axis& outer = axes_[i];
      const Axis& inner = axes_[j];
      if (i == j || outer.is_reduced != inner.is_reduced || !CanVectorize(outer) || !CanVectorize(inner) ||
          inner.is_dynamic || inner.extent != Product(Pick(nest_.space().extents, inner.dims))) {
        continue;
      }
      const bool are_adjacent = std::ranges::all_of(Sequence(std::ssize(offsets_)), [&](int64_t access) {
        const Stride step = Step(access, inner);
        return step && Step(access, outer) == *step * inner.extent;
      });
      if (!are_adjacent) continue;
      outer.dims = Joined(outer.dims, inner.dims);
      outer.extent *= inner.extent;
      axes_.erase(axes_.begin() + static_cast<int64_t>(j));
      return true;
    }
  }
  return false;
}

}  // namespace xla::cpu
