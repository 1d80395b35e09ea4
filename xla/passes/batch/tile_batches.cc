#include "xla/passes/batch/tile_batches.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "xla/analysis/dimensions.h"
#include "xla/analysis/loop_analysis.h"
#include "xla/analysis/match.h"
#include "xla/base/status.h"
#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/passes/simplify/simplify.h"

namespace xla {
namespace {

using enum HloOpcode;
using formula::Term;
using formula::Terms;

// A computation is tiled along one batch in each round, the best of a few.
constexpr int kMaxRounds = 3;
constexpr size_t kBatchesTried = 3;
constexpr double kMinElementsPerForkCycle = 8;

// Along the batch's dimension `d` of `whole`, the block that starts with the member `first`.
Term PartOf(const BatchBlock& block, Term whole, int64_t d, Term first) {
  if (d < 0) return whole;
  const int64_t scale = whole.dims()[d] / block.batch.members;
  return SliceAt(whole, d, first * scale, block.members * scale);
}

// Copies instructions for one block. Each callee gets a last slot with the block's first member.
class BlockEmitter {
 public:
  explicit BlockEmitter(const BatchBlock& block) : block_(block) {}

  HloInstruction* Copy(Emitter& e, const HloInstruction& x, Instructions operands, Term first) const {
    if (x.Is(kTuple)) return e.Tuple(operands);
    if (x.Is(kWhile)) return Loop(e, x, {operands[0]->operands().begin(), operands[0]->operands().end()}, first);
    const Shape shape = block_.ShapeOf(x);
    if (x.Is(kConditional)) {
      std::vector<HloComputation*> branches;
      for (const HloComputation* branch : x.callees()) {
        HloInstruction*& passed = operands[branches.size() + 1];
        Instructions values(passed->operands().begin(), passed->operands().end());
        values.push_back(first.get());
        passed = e.Tuple(values);
        branches.push_back(&Copy(e.module(), *branch, passed->shape()).e.computation());
        branches.back()->RemoveDeadInstructions();
      }
      return e.Make(kConditional, shape, operands, x.attributes(), branches);
    }
    const int64_t d = x.Is(kConstant) || x.Is(kIota) ? block_.dimensions->DimensionOf(x, -1, block_.batch) : -1;
    if (d >= 0 && x.Is(kConstant)) return PartOf(block_, first.With(e.Copy(x, {})), d, first).get();
    if (d >= 0 && d == x.integer(Attr::kDimension)) {
      const PrimitiveType type = formula::IndexType(x.dims()[d]);
      const Term start = Convert(first * (x.dims()[d] / block_.batch.members), type);
      return Convert(formula::Iota(e, type, shape.dimensions(), d) + start, x.type()).get();
    }
    return e.Make(x.opcode(), shape, operands, AttributesForShard(x, shape.Leaves()[0].dimensions()), x.callees());
  }

 private:
  struct Callee {
    Emitter e;
    HloInstruction *parameter, *first;
    Instructions copies = {};
  };

  Callee Copy(HloModule& module, const HloComputation& model, const Shape& parameter_shape) const {
    Emitter e(module, *module.AddComputation(model.name()));
    HloInstruction* parameter = e.computation().AddParameter(parameter_shape);
    Callee callee = {e, parameter, e.Element(parameter, std::ssize(parameter_shape.tuple_shapes()) - 1)};
    for (const HloInstruction* x : model.instructions()) {
      callee.e.set_origin(x->origin());
      callee.copies.push_back(x->Is(kParameter)
                                  ? parameter
                                  : Copy(callee.e, *x, x->OperandsIn(callee.copies), Term(callee.e, callee.first)));
    }
    e.computation().set_root(callee.copies[model.root()->id()]);
    return callee;
  }

  HloInstruction* Loop(Emitter& e, const HloInstruction& loop, Instructions state, Term first) const {
    const std::optional<MaskedLoop> masked = AsMaskedLoop(loop);
    // A member that is alone is active on every trip.
    const bool is_alone = masked && block_.ShapeOf(*masked->active).elements() == 1;
    // One more trip changes nothing, and spares finding the active members twice on each: a slot says whether any was.
    // But a loop inside that trip might be long, or endless.
    const bool tests_late = masked && !is_alone && std::ranges::none_of(loop.callee(1)->instructions(), [](auto* x) {
                              return IsControlFlow(*x);
                            });
    if (tests_late) state.push_back(MakeConstant(e, Literal::FromInteger(PRED, 1)));
    state.push_back(first.get());
    HloInstruction* initial = e.Tuple(state);

    Callee condition = Copy(e.module(), *loop.callee(0), initial->shape());
    if (tests_late) condition.e.computation().set_root(condition.e.Element(condition.parameter, std::ssize(state) - 2));
    Callee body = Copy(e.module(), *loop.callee(1), initial->shape());
    Instructions next = loop.callee(1)->root()->OperandsIn(body.copies);
    for (int64_t slot = 0; slot < std::ssize(next) && is_alone; ++slot) {
      if (!IsInvariant(loop, slot)) next[slot] = next[slot]->operand(1);
    }
    if (tests_late) {
      HloInstruction* mask = body.copies[masked->mask->id()];
      next.push_back(MakeReduce(body.e, {mask, MakeConstant(body.e, Literal::FromInteger(PRED, 0))},
                                Sequence(mask->shape().rank()), loop.callee(0)->root()->callee()));
    }
    next.push_back(body.first);
    body.e.computation().set_root(body.e.Tuple(next));
    for (Callee* callee : {&condition, &body}) callee->e.computation().RemoveDeadInstructions();
    return e.Make(kWhile, initial->shape(), {initial}, loop.attributes(),
                  {&condition.e.computation(), &body.e.computation()});
  }

  const BatchBlock& block_;
};

struct TiledRegion {
  BatchRegion region;
  BatchBlock block;
};

// Of `count` blocks side by side along `d`, the last of which was moved back to end at `extent`.
Term WithoutOverlap(Term blocks, int64_t d, int64_t count, int64_t extent) {
  const int64_t end = blocks.dims()[d], last = end - end / count;
  if (end == extent) return blocks;
  return blocks.With(MakeConcatenate(
      blocks.emitter(), {Slice(blocks, d, 0, last).get(), Slice(blocks, d, last + end - extent, end).get()}, d));
}

// `versions` are by id. It has those of the inputs, and gets those of the outputs.
void EmitLoopOverBlocks(Emitter& e, const TiledRegion& tiled, Instructions& versions) {
  const auto& [region, block] = tiled;
  const auto dimension_of = [&](const HloInstruction* x) { return block.dimensions->DimensionOf(*x, -1, block.batch); };
  e.set_origin(region.outputs.back()->origin());
  Terms state;
  // Each block has a place of its own, also for members that it shares with another, and for a loop's result that all
  // members share.
  for (const HloInstruction* x : region.outputs) {
    const int64_t d = dimension_of(x);
    Ints dims = d >= 0 ? ToInts(block.ShapeOf(*x).dimensions()) : Joined({1}, x->dims());
    dims[std::max<int64_t>(d, 0)] *= block.count();
    state.emplace_back(e, e.Make(kUninitialized, Shape(x->type(), dims)));
  }
  for (const HloInstruction* x : region.inputs) state.emplace_back(e, versions[x->id()]);
  state = formula::Repeat(block.count(), state, [&](Term number, Terms& slots) {
    Emitter& inside = number.emitter();
    // The last block moves back to end with the members.
    const Term first = Min(Convert(number, S64) * block.members, block.batch.members - block.members);
    absl::flat_hash_map<const HloInstruction*, HloInstruction*> parts;
    for (size_t slot = region.outputs.size(); const HloInstruction* x : region.inputs)
      parts[x] = PartOf(block, slots[slot++], dimension_of(x), first).get();
    for (const HloInstruction* x : region.instructions) {
      Instructions operands;
      for (const HloInstruction* operand : x->operands()) operands.push_back(parts.at(operand));
      inside.set_origin(x->origin());
      parts[x] = BlockEmitter(block).Copy(inside, *x, std::move(operands), first);
    }
    for (size_t slot = 0; const HloInstruction* x : region.outputs) {
      inside.set_origin(x->origin());
      Term& whole = slots[slot++];
      const Term part = whole.With(parts.at(x));
      const int64_t d = dimension_of(x);
      whole = d >= 0 ? UpdateAt(whole, d, Convert(number, S64) * part.dims()[d], part)
                     : UpdateAt(whole, 0, number, Reshape(part, Joined({1}, part.dims())));
    }
  });
  state[0].get()->operand(0)->mutable_attributes().SetInt(Attr::kIndependentTrips, true);
  for (size_t slot = 0; const HloInstruction* x : region.outputs) {
    const Term all = state[slot++];
    const int64_t d = dimension_of(x);
    versions[x->id()] =
        (d >= 0 ? WithoutOverlap(all, d, block.count(), x->dims()[d]) : Reshape(Slice(all, 0, 0, 1), x->dims())).get();
  }
}

// Keeps the order, except that what needs a region waits for its loop.
void ReplaceRegions(HloModule& module, HloComputation& computation, absl::Span<const TiledRegion> regions) {
  std::vector<bool> is_tiled(computation.size());
  // By id, how many of the loops must come first.
  std::vector<size_t> loops_before(computation.size());
  for (size_t i = 0; i < regions.size(); ++i) {
    for (const HloInstruction* x : regions[i].region.instructions) {
      is_tiled[x->id()] = !IsSharedByRegions(*x);
      if (is_tiled[x->id()]) loops_before[x->id()] = i + 1;
    }
  }
  const int root = computation.root()->id();
  const std::vector<std::unique_ptr<HloInstruction>> old = computation.TakeInstructions();
  std::vector<Instructions> after(regions.size() + 1);
  size_t loops_before_effect = 0;
  for (const std::unique_ptr<HloInstruction>& x : old) {
    if (is_tiled[x->id()]) continue;
    size_t& loops = loops_before[x->id()];
    for (const HloInstruction* operand : x->operands()) loops = std::max(loops, loops_before[operand->id()]);
    if (x->HasSideEffect()) loops = loops_before_effect = std::max(loops, loops_before_effect);
    after[loops].push_back(x.get());
  }

  Emitter e(module, computation);
  Instructions versions(old.size()), waiting;
  for (size_t i = 0; i <= regions.size(); ++i) {
    Instructions ready;
    std::ranges::merge(std::exchange(waiting, {}), after[i], std::back_inserter(ready), {}, &HloInstruction::id,
                       &HloInstruction::id);
    const BatchRegion* next = i < regions.size() ? &regions[i].region : nullptr;
    for (HloInstruction* x : ready) {
      const Instructions operands = x->OperandsIn(versions);
      if (next && x->id() > next->instructions.back()->id()) {
        waiting.push_back(x);
      } else if (!IsSharedByRegions(*x) || std::ranges::count(operands, nullptr) == 0) {  // Or only a region needs it.
        versions[x->id()] = e.Copy(*x, operands);
      }
    }
    if (next) EmitLoopOverBlocks(e, regions[i], versions);
  }
  computation.set_root(versions[root]);
  computation.RemoveDeadInstructions();
}

bool TileAlongOneBatch(HloModule& module, HloComputation& computation, const Machine& machine, BlockChooser choose) {
  const BatchDimensions dimensions(computation);
  std::vector<TiledRegion> best;
  double most = 0;
  for (const Batch batch : dimensions.Heaviest(kBatchesTried, kMinElementsPerForkCycle * machine.fork_cycles)) {
    std::vector<TiledRegion> tiled;
    double saved = 0;
    for (BatchRegion& region : FindBatchRegions(computation, dimensions, batch)) {
      const BlockChoice choice = choose(region, dimensions, batch, machine);
      if (choice.saved_cycles <= 0 || region.outputs.empty()) continue;
      tiled.push_back({std::move(region), {&dimensions, batch, choice.members}});
      saved += choice.saved_cycles;
    }
    if (saved > most) std::tie(most, best) = std::pair(saved, std::move(tiled));
  }
  if (!best.empty()) ReplaceRegions(module, computation, best);
  return !best.empty();
}

// From the outside in. What is inside a loop over blocks is left alone.
bool TileBatchesIn(HloModule& module, HloComputation& computation, const Machine& machine, BlockChooser choose) {
  bool changed = false;
  for (int round = 0; round < kMaxRounds && TileAlongOneBatch(module, computation, machine, choose); ++round)
    changed = true;
  for (const HloInstruction* x : computation.instructions()) {
    if (!IsControlFlow(*x) || x->integer(Attr::kIndependentTrips)) continue;
    for (HloComputation* callee : x->callees()) changed |= TileBatchesIn(module, *callee, machine, choose);
  }
  return changed;
}

}  // namespace

Pass TileBatches(const Machine& machine, bool flush_subnormals, BlockChooser choose) {
  return {"tile-batches", [=](HloModule& module) -> absl::StatusOr<bool> {
            if (!TileBatchesIn(module, *module.entry_computation(), machine, choose)) return false;
            module.RemoveDeadComputations();
            RETURN_IF_ERROR(Simplify(flush_subnormals).run(module).status());
            return true;
          }};
}

}  // namespace xla
