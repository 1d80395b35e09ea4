#include "xla/backends/cuda/schedule/teams.h"

#include <algorithm>
#include <utility>

namespace xla::gpu {
namespace {

constexpr int64_t kMergedPerLevel = 8;  // Of the values of a column, between two barriers.

// Shared memory for `count` sets of values like the given ones.
class Slots {
 public:
  Slots(KernelBuilder& builder, const Values& like, int64_t count) : b_(builder), like_(like) {
    for (Value value : like)
      buffers_.push_back(b_.AddShared(count * b_.type(value).lanes * ByteWidth(b_.type(value).element)));
  }

  // Ends with a barrier.
  void Fill(Value condition, Index slot, const Values& values) {
    b_.When(condition, [&] {
      for (size_t i = 0; i < buffers_.size(); ++i) b_.Store(buffers_[i], slot, values[i]);
    });
    b_.Barrier();
  }

  Values Get(Index slot) {
    Values values;
    for (size_t i = 0; i < buffers_.size(); ++i)
      values.push_back(b_.Load(buffers_[i], b_.type(like_[i]).element, slot));
    return values;
  }

 private:
  KernelBuilder& b_;
  Values like_;
  Values buffers_;
};

}  // namespace

Values MergeRow(KernelBuilder& b, loops::Accumulators& accumulators, const Team& team, loops::WarpShuffle mode,
                Values partial) {
  const auto merge_in_warp = [&](Values running, int64_t width) {
    for (int64_t distance = width / 2; distance >= 1; distance /= 2) {
      Values others;
      for (Value value : running) others.push_back(b.ShuffleInWarp(mode, value, b.Constant({S32}, distance)));
      running = accumulators.Merge(running, others);
    }
    return running;
  };
  const int lanes = b.type(partial[0]).lanes;
  partial = merge_in_warp(accumulators.MergeLanes(std::move(partial), lanes), std::min<int64_t>(team.size, kWarpSize));
  const int64_t warps = team.size / kWarpSize;
  if (warps <= 1) return partial;
  IndexPool& pool = b.pool();
  Slots slots(b, partial, team.teams * warps);
  slots.Fill(b.IsBelow(pool.Mod(team.member, kWarpSize), 1),
             pool.Add(pool.Div(team.member, kWarpSize), team.number, warps), partial);
  return merge_in_warp(slots.Get(pool.Add(pool.Mod(team.member, warps), team.number, warps)), warps);
}

// Each level has slots of its own, so that it needs only one barrier.
Values MergeColumn(KernelBuilder& b, FusionEmitter& elements, loops::Accumulators& accumulators, const Team& team,
                   Values partial) {
  IndexPool& pool = b.pool();
  const auto slot = [&](Index row) { return elements.Vector(pool.Add(team.number, row, team.teams)); };
  for (int64_t count = team.size; count > 1;) {
    Slots slots(b, partial, count * team.teams);
    slots.Fill(b.IsBelow(team.member, count), slot(team.member), partial);
    const int64_t left = CeilDiv(count, kMergedPerLevel);
    const Index first = pool.Mod(team.member, left);
    partial = slots.Get(slot(first));
    for (int64_t row = left; row < count; row += left)
      partial = accumulators.Merge(partial, slots.Get(slot(pool.Affine(first, 1, row))));
    count = left;
  }
  return partial;
}

Values TakeIf(KernelBuilder& b, Value counts, const Values& next, Values running) {
  for (size_t i = 0; i < next.size(); ++i) {
    const Value value = b.Splat(next[i], b.type(running[i]).lanes);
    running[i] = counts == kNoValue ? value : b.Select(counts, value, running[i]);
  }
  return running;
}

}  // namespace xla::gpu
