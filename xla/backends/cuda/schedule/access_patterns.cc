#include "xla/backends/cuda/schedule/access_patterns.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <optional>
#include <utility>

namespace xla::gpu {
namespace {

using loops::Access;
using loops::LoopNest;

// The shorter of two steps in the middle of the space, since one of them may cross the end of a reshaped row.
int64_t TypicalStride(const LoopNest& nest, Index offset, int dim) {
  IndexPool& pool = nest.pool();
  const Index moving = nest.variables()[dim];
  for (Index variable : pool[offset].variables) {
    if (variable != moving && pool.DependsOn(variable, moving)) return kScatteredStride;
  }
  const Ints& extents = nest.space().extents;
  for (int other = 0; other < extents.size(); ++other) {
    if (other != dim) offset = pool.Substitute(offset, nest.variables()[other], pool.Constant(extents[other] / 2));
  }
  const auto at = [&](int64_t position) { return pool.Substitute(offset, moving, pool.Constant(position)); };
  int64_t shortest = kScatteredStride;
  const int64_t middle = extents[dim] / 2;
  for (int64_t position = middle; position < std::min(middle + 2, extents[dim]); ++position) {
    const IndexPool::Node& step = pool[pool.Add(at(position), at(position - 1), -1)];
    if (step.terms.empty()) shortest = std::min(shortest, std::abs(step.constant));
  }
  return std::max<int64_t>(shortest, 1);
}

}  // namespace

DimGroup::DimGroup(const LoopNest& nest, Ints members)
    : dims(std::move(members)), extents(Pick(nest.space().extents, dims)) {}

void DimGroup::Place(IndexPool& pool, Index position, Point& coordinates) const {
  const Point parts = pool.Delinearize(position, extents);
  for (size_t i = 0; i < dims.size(); ++i) coordinates[dims[i]] = parts[i];
}

Ints AccessPattern::FastestFirst() const {
  Ints order = Sequence(std::ssize(strides));
  std::ranges::reverse(order);
  std::ranges::stable_sort(order, {}, [&](int64_t dim) {
    return strides[dim] == 0 ? std::numeric_limits<int64_t>::max() : std::abs(strides[dim]);
  });
  return order;
}

std::vector<AccessPattern> PatternsOf(const LoopNest& nest) {
  IndexPool& pool = nest.pool();
  std::vector<AccessPattern> patterns;
  for (const Access& access : nest.accesses()) {
    if (access.kind == Access::kNumber) continue;
    const Shape& shape = nest.ShapeOf(access);
    const Index offset = pool.Dot(access.point, shape.strides());
    Ints strides;
    double elements = 1;
    Index rest = offset;
    for (int dim = 0; dim < nest.space().rank(); ++dim) {
      const std::optional<int64_t> stride = pool.Stride(offset, nest.variables()[dim]);
      strides.push_back(stride ? *stride : TypicalStride(nest, offset, dim));
      if (stride) rest = pool.Add(rest, nest.variables()[dim], -*stride);
      if (strides.back() != 0) elements *= static_cast<double>(nest.space().extents[dim]);
    }
    patterns.push_back(
        {&access, offset, std::move(strides), pool[rest].terms.empty(), elements * ByteWidth(shape.element_type())});
  }
  return patterns;
}

bool MovesWholeVectors(const LoopNest& nest, const AccessPattern& pattern, const DimGroup& group, int lanes) {
  if (group.size() % lanes != 0) return false;
  IndexPool& pool = nest.pool();
  const Index lane = pool.Variable({0, lanes - 1});
  Point at = nest.variables();
  group.Place(pool, pool.Add(lane, pool.Variable({0, group.size() / lanes - 1}), lanes), at);
  Index offset = pattern.offset;
  for (int64_t dim : group.dims) offset = pool.Substitute(offset, nest.variables()[dim], at[dim]);
  const std::optional<int64_t> stride = pool.Stride(offset, lane);
  return stride == 0 || (stride == 1 && pool.Mod(pool.Add(offset, lane, -1), lanes) == Index::kZero);
}

int64_t IterationCost(const LoopNest& nest) { return nest.inner_operations() + std::ssize(nest.accesses()); }

bool HasBulkyFunction(const LoopNest& nest) {
  return std::ranges::any_of(nest.fusion().callee()->instructions(), [](const HloInstruction* x) {
    return x->Is(HloOpcode::kSin) || x->Is(HloOpcode::kCos) || x->Is(HloOpcode::kTan) || x->Is(HloOpcode::kPower) ||
           x->Is(HloOpcode::kAtan2);
  });
}

}  // namespace xla::gpu
