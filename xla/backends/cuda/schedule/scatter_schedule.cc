#include <algorithm>
#include <optional>
#include <vector>

#include "xla/backends/cuda/schedule/access_patterns.h"
#include "xla/backends/cuda/schedule/fusion_emitter.h"
#include "xla/backends/cuda/schedule/schedules.h"

namespace xla::gpu {
namespace {

using loops::LoopNest;

// The opcode, if the combiner's `i`th result is a commutative operation on its array's old and new value alone.
std::optional<HloOpcode> PlainCombiner(const HloComputation& combiner, int64_t i) {
  const HloInstruction& result =
      combiner.root()->Is(HloOpcode::kTuple) ? *combiner.root()->operand(i) : *combiner.root();
  if (!HasTrait(result.opcode(), kCommutative) || result.Is(HloOpcode::kMulhi)) return std::nullopt;
  const Instructions pair = {combiner.parameter(i), combiner.parameter(std::ssize(combiner.parameters()) / 2 + i)};
  return std::ranges::is_permutation(result.operands(), pair) ? std::optional(result.opcode()) : std::nullopt;
}

bool HasInstruction(HloOpcode opcode, PrimitiveType type) {
  if (IsFloat(type)) return opcode == HloOpcode::kAdd;
  return BitWidth(type) >= 32 && opcode != HloOpcode::kMultiply;
}

bool CanUseAtomics(const HloInstruction& scatter, bool deterministic) {
  const int64_t count = ArrayCount(scatter);
  if (count == 1 && !deterministic) return true;
  return std::ranges::all_of(Sequence(count), [&](int64_t i) {
    const std::optional<HloOpcode> opcode = PlainCombiner(*scatter.callee(), i);
    const bool rounds =
        IsFloat(scatter.operand(i)->type()) && (opcode == HloOpcode::kAdd || opcode == HloOpcode::kMultiply);
    return opcode && !(deterministic && rounds);
  });
}

void UpdateAtomically(KernelBuilder& b, const HloComputation& combiner, int64_t i, const Write& update) {
  const PrimitiveType type = b.type(update.value).element;
  const std::optional<HloOpcode> opcode = PlainCombiner(combiner, i);
  if (opcode && HasInstruction(*opcode, type)) {
    b.Atomic(*opcode, update.buffer, update.offset, update.value);
    return;
  }
  const auto combine = [&](Value old) {
    return opcode ? b.Binary(*opcode, old, update.value) : loops::Apply(b, combiner, {old, update.value})[0];
  };
  // The builder shares equal operations, so this finds whether the old value counts at all.
  const Value result = combine(b.Constant({type}, 0));
  if (result == combine(b.Constant({type}, 1))) return b.AtomicStore(update.buffer, update.offset, result);
  b.AtomicUpdate(update.buffer, type, update.offset, combine);
}

void UpdateAlone(KernelBuilder& b, const HloComputation& combiner, const std::vector<Write>& updates) {
  b.Fence();
  Values arguments;
  for (const Write& update : updates)
    arguments.push_back(b.Load(update.buffer, b.type(update.value).element, update.offset));
  for (const Write& update : updates) arguments.push_back(update.value);
  const Values results = loops::Apply(b, combiner, arguments);
  for (size_t i = 0; i < updates.size(); ++i) b.Store(updates[i].buffer, updates[i].offset, results[i]);
}

void Scatter(KernelBuilder& b, FusionEmitter& elements, const HloInstruction& scatter, const Point& coordinates,
             bool atomically) {
  const Point at = loops::PointIn(UpdateValues(scatter, 0).dims(), coordinates);
  Values conditions;
  const Point destination = elements.Destination(scatter, at, conditions);
  Value is_in_bounds = kNoValue;
  for (Value condition : conditions) is_in_bounds = b.Both(is_in_bounds, condition);
  std::vector<Write> updates;
  for (int64_t i = 0; i < ArrayCount(scatter); ++i) {
    const loops::Array& output = elements.output(i);
    updates.push_back(
        {output.buffer, output.Offset(b.pool(), destination), elements.Emit(UpdateValues(scatter, i), at)});
  }
  b.When(is_in_bounds, [&] {
    if (!atomically) return UpdateAlone(b, *scatter.callee(), updates);
    for (int64_t i = 0; i < updates.size(); ++i) UpdateAtomically(b, *scatter.callee(), i, updates[i]);
  });
}

}  // namespace

void EmitScatter(const LoopNest& nest, bool deterministic, KernelSequence& sequence) {
  const HloInstruction& scatter = *nest.update();
  // The dimensions that pick a window come first, and then those within it.
  Ints order = Sequence(nest.space().rank());
  const auto within =
      std::ranges::stable_partition(order, [&](int64_t dim) { return !nest.CanVectorize(static_cast<int>(dim)); });
  const bool is_unique = scatter.integer(Attr::kUniqueIndices) || within.size() == order.size();
  const bool atomically = !is_unique && CanUseAtomics(scatter, deterministic);
  Ints independent;
  Ints ordered;
  for (int64_t dim : order) {
    const bool never_collides =
        nest.CanVectorize(static_cast<int>(dim)) && !nest.WindowsSlideAlong(static_cast<int>(dim));
    (is_unique || atomically || never_collides ? independent : ordered).push_back(dim);
  }
  const DimGroup parallel(nest, independent);
  const DimGroup serial(nest, ordered);
  sequence.kernels.push_back(ThreadForEach(parallel.size(), [&](KernelBuilder& b, Index piece) {
    FusionEmitter elements(b, FusionArrays::Arguments(b, nest.fusion(), sequence));
    b.Repeat(serial.size(), {}, [&](Index step, const Values& none) {
      Point at(nest.space().rank());
      parallel.Place(b.pool(), piece, at);
      serial.Place(b.pool(), step, at);
      Scatter(b, elements, scatter, at, atomically);
      return none;
    });
  }));
}

}  // namespace xla::gpu
