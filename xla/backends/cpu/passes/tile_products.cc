#include "xla/backends/cpu/passes/tile_products.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "xla/analysis/dimensions.h"
#include "xla/analysis/match.h"
#include "xla/analysis/reducers.h"
#include "xla/backends/cpu/passes/panels.h"
#include "xla/backends/cpu/passes/product_regions.h"
#include "xla/backends/cpu/passes/tile_plan.h"
#include "xla/emit/make.h"

namespace xla::cpu {
namespace {

using enum HloOpcode;
using formula::Term;
using formula::Terms;
using Node = Region::Node;

// Tiles that add to the same results are shared among tasks, each with results of its own, until there are this many.
constexpr int64_t kWantedTasks = 8;
// The regions of one round do not interleave, so others may be left for the next.
constexpr int kMaxRounds = 6;

// Blocks of one size along one of the anchor's dimensions.
struct Blocks {
  int64_t label, first, size, count;
};

// Emits one tile.
class TileEmitter {
 public:
  // `starts` and `sizes` are by label.
  TileEmitter(const TilePlan& plan, const Machine& machine, absl::Span<const Term> inputs, Terms starts, Ints sizes)
      : plan_(plan),
        machine_(machine),
        e_(inputs[0].emitter()),
        inputs_(inputs),
        starts_(std::move(starts)),
        sizes_(std::move(sizes)),
        tiles_(plan.region.nodes.size()) {}

  // Puts the node's tile into `array`, or adds it there. Along a dimension that is as short as the tile, that is all of
  // it.
  Term Write(int number, Term array) {
    const Node& node = plan_.region.nodes[number];
    Term value(e_, Tile(number));
    if (!node.summed.empty())
      value = formula::Apply(FactorsOf(*node.x)->joins_partial_results, {value.With(Part(array, node.labels)), value});
    if (value.dims() == array.dims()) return value;
    return array.With(
        MakeDynamicUpdateSlice(e_, array.get(), value.get(), StartsOf(node.labels, value.dims(), array.dims())));
  }

 private:
  Ints DimsOf(IntSpan whole, const Labels& labels) const {
    Ints dims = ToInts(whole);
    for (size_t d = 0; d < dims.size(); ++d) dims[d] = labels[d] == kUncut ? dims[d] : sizes_[labels[d]];
    return dims;
  }

  Instructions StartsOf(const Labels& labels, IntSpan part, IntSpan whole) const {
    Instructions starts;
    for (size_t d = 0; d < labels.size(); ++d)
      starts.push_back(part[d] == whole[d] ? MakeSplat(e_, Shape(S64, {}), 0) : starts_[labels[d]].get());
    return starts;
  }

  HloInstruction* Part(Term whole, const Labels& labels) const {
    const Ints dims = DimsOf(whole.dims(), labels);
    if (IntSpan(dims) == whole.dims()) return whole.get();
    return MakeDynamicSlice(e_, whole.get(), StartsOf(labels, dims, whole.dims()), dims);
  }

  HloInstruction* Tile(int number) {
    if (!tiles_[number]) tiles_[number] = Compute(plan_.region.nodes[number], number);
    return tiles_[number];
  }

  HloInstruction* Compute(const Node& node, int number) {
    const HloInstruction& x = *node.x;
    if (node.is_input) return Part(inputs_[plan_.input_of[number]], node.labels);
    if (x.Is(kDot)) return Dot(node, plan_.dots[number]);
    Instructions operands;
    for (const int operand : node.operands) operands.push_back(Tile(operand));
    e_.set_origin(x.origin());
    const Ints dims = DimsOf(x.shape().Leaves()[0].dimensions(), node.labels);
    if (x.Is(kIota)) {
      const int64_t dim = x.integer(Attr::kDimension), label = node.labels[dim];
      if (label == kUncut) return MakeIota(e_, Shape(x.type(), dims), dim);
      const PrimitiveType type = formula::IndexType(x.dims()[dim]);
      return Convert(formula::Iota(e_, type, dims, dim) + Convert(starts_[label], type), x.type()).get();
    }
    if (x.Is(kTranspose) && operands[0]->Is(kTranspose))
      return MakeTranspose(e_, operands[0]->operand(0),
                           Pick(operands[0]->ints(Attr::kDimensions), x.ints(Attr::kDimensions)));
    std::vector<Shape> leaves = x.shape().Leaves();
    for (Shape& leaf : leaves) leaf = Shape(leaf.element_type(), dims);
    HloInstruction* tile = e_.Make(x.opcode(), x.shape().IsTuple() ? Shape(leaves) : leaves[0], operands,
                                   AttributesForShard(x, dims), x.callees());
    return plan_.is_masked[number] && node.is_wide ? WithShortCut(Term(e_, tile)).get() : tile;
  }

  // The same value, as a select whose costly arm is skipped in the long runs that a mask leaves.
  static Term WithShortCut(Term value) {
    const HloInstruction& x = *value.get();
    if (!IsFloat(x.type()) || !x.IsElementwise()) return value;
    const Term first = value.With(x.operand(0));
    if (x.Is(kExp)) return Select(first < (x.type() == F64 ? -746.0 : -104.0), Like(value, 0), value);
    if (!x.Is(kDivide) || !x.operand(1)->Is(kBroadcast)) return value;
    return Select(first == 0, first * (Like(value, 0) / value.With(x.operand(1))), value);
  }

  static Term AnyAlong(Term flags, int64_t dim) {
    return Reduce(kOr, flags, formula::Filled(flags.emitter(), PRED, {}, 0), Complement(flags.rank(), {dim}));
  }

  Term Flags(const DotPlan& dot) {
    if (dot.select < 0) return inputs_[dot.is_finite];
    const Node& select = plan_.region.nodes[plan_.users[dot.select][0]];
    const Term condition(e_, Tile(select.operands[0]));
    return AnyAlong(select.operands[1] == dot.select ? condition : ~condition, dot.select_dim);
  }

  HloInstruction* Dot(const Node& node, const DotPlan& plan) {
    const HloInstruction& x = *node.x;
    const int side = plan.packed_side;
    DotMask mask = {plan.masked_side < 0 ? nullptr : Flags(plan).get(), plan.masked_side, plan.masked_dim};
    const auto masked = [&](HloInstruction* dot) {
      HloInstruction* call =
          mask.flags ? RewriteDot(e_, *dot, Sequence(dot->shape().rank()), {machine_}, mask) : nullptr;
      return call ? call : dot;
    };
    if (side < 0) {
      const Instructions operands = {Tile(node.operands[0]), Tile(node.operands[1])};
      e_.set_origin(x.origin());
      return masked(e_.Make(kDot, Shape(x.type(), DimsOf(x.dims(), node.labels)), operands, x.attributes()));
    }
    HloInstruction* other = Tile(node.operands[1 - side]);
    e_.set_origin(x.origin());
    const Term panels = inputs_[plan.panels];
    const int64_t batch = std::ssize(x.ints(Attr::kLhsBatchDims));
    Labels labels(node.labels.begin(), node.labels.begin() + batch);
    labels.resize(panels.rank(), kUncut);
    if (mask.side == side) {
      const int64_t count = panels.dims()[batch], width = panels.dims().back();
      const Term flags(e_, mask.flags);
      mask = {AnyAlong(Reshape(Pad(flags, 0, 0, 0, count * width - flags.elements()), {count, width}), 0).get(), 1,
              batch};
    } else {
      mask.side = 0;
    }
    return WithoutPanels(e_, x, side, masked(DotWithPanels(e_, x, side, other, Part(panels, labels))));
  }

  const TilePlan& plan_;
  const Machine& machine_;
  Emitter& e_;
  absl::Span<const Term> inputs_;
  Terms starts_;
  Ints sizes_;
  Instructions tiles_;  // By node.
};

// Emits the loops of a region.
class LoopEmitter {
 public:
  LoopEmitter(const TilePlan& plan, const Machine& machine, Emitter& e) : plan_(plan), machine_(machine), e_(e) {
    for (const int output : plan.outputs) summed_ = Joined(summed_, plan.region.nodes[output].summed);
  }

  // Sets the versions of the outputs, which are by id.
  void Run(Instructions& versions) {
    std::vector<Blocks> all;
    int64_t tasks = 1, turns = 1;
    for (const auto& [label, extent, block] : plan_.region.cuts) {
      all.push_back({label, 0, block, extent / block});
      (Contains(summed_, label) ? turns : tasks) *= extent / block;
    }
    int64_t shares = std::clamp<int64_t>(kWantedTasks / tasks, 1, CeilDiv(turns, 2));
    while (turns % shares != 0) --shares;

    Terms state;
    for (const int output : plan_.outputs) {
      const Node& node = plan_.region.nodes[output];
      const HloInstruction& x = *node.x;
      e_.set_origin(x.origin());
      state.emplace_back(e_, node.summed.empty() ? e_.Make(kUninitialized, x.shape())
                                                 : MakeSplat(e_, Identity(x), Joined({shares}, x.dims())));
    }
    for (const TileInput& input : plan_.inputs) state.push_back(Prepare(input, versions[input.x->id()]));
    EmitLoops(all, shares, state);
    const Region::Cut& last = plan_.region.cuts.back();
    all.back() = {last.label, last.extent / last.block * last.block, last.extent % last.block, 1};
    if (all.back().size > 0) EmitLoops(all, 1, state);

    for (size_t i = 0; i < plan_.outputs.size(); ++i) {
      const Node& node = plan_.region.nodes[plan_.outputs[i]];
      Term result = state[i];
      if (!node.summed.empty() && shares > 1)
        result = Reduce(FactorsOf(*node.x)->joins_partial_results, result,
                        result.With(MakeConstant(e_, Identity(*node.x))), {0});
      versions[node.x->id()] = Reshape(result, node.x->dims()).get();
    }
  }

 private:
  static Literal Identity(const HloInstruction& x) {
    const HloOpcode join = FactorsOf(x)->joins_partial_results;
    return join == kAdd ? Literal::FromInteger(x.type(), 0) : IdentityOf(join, x.type());
  }

  Term Prepare(const TileInput& input, HloInstruction* array) const {
    const Term x(e_, array);
    if (input.kind == TileInput::kPanels) return x.With(PackPanels(e_, *input.dot, input.side, array, machine_));
    return input.kind == TileInput::kWhole
               ? x
               : Reduce(kAnd, IsFinite(x), formula::Filled(e_, PRED, {}, 1), Sequence(x.rank()));
  }

  // Runs `body` `count` times. Of what it does to the state, only the outputs are kept.
  void Repeat(int64_t count, bool are_independent, Terms& state, absl::FunctionRef<void(Term, Terms&)> body) const {
    const Terms after =
        formula::Repeat(count, state, [&](Term step, Terms& slots) { body(Convert(step, S64), slots); });
    std::copy_n(after.begin(), plan_.outputs.size(), state.begin());
    if (count > 1) after[0].get()->operand(0)->mutable_attributes().SetInt(Attr::kIndependentTrips, are_independent);
  }

  // Where a trip's tile starts, by label: along the summed labels, or along the others.
  void SetStarts(const std::vector<Blocks>& all, bool summed, Term trip, Terms& starts) const {
    for (auto blocks = all.rbegin(); blocks != all.rend(); ++blocks) {
      if (Contains(summed_, blocks->label) != summed) continue;
      const Term whole = std::exchange(trip, trip / blocks->count);
      starts[blocks->label] = (whole - trip * blocks->count) * blocks->size + blocks->first;
    }
  }

  void EmitLoops(const std::vector<Blocks>& all, int64_t shares, Terms& state) const {
    int64_t tasks = 1, turns = 1;
    Ints sizes(std::ranges::max(all, {}, &Blocks::label).label + 1);
    for (const Blocks& blocks : all) {
      (Contains(summed_, blocks.label) ? turns : tasks) *= blocks.count;
      sizes[blocks.label] = blocks.size;
    }
    const size_t outputs = plan_.outputs.size();
    Repeat(tasks * shares, true, state, [&](Term task, Terms& slots) {
      // The task takes its own part of each sum out of the stack of all, and puts it back afterwards.
      Emitter& e = task.emitter();
      const Terms stacks = slots;
      Terms starts(sizes.size());
      SetStarts(all, false, task / shares, starts);
      std::vector<Instructions> places(outputs);
      for (size_t i = 0; i < outputs; ++i) {
        const Node& node = plan_.region.nodes[plan_.outputs[i]];
        if (node.summed.empty()) continue;
        Ints dims = ToInts(node.x->dims());
        places[i] = {(task - task / shares * shares).get()};
        for (size_t d = 0; d < dims.size(); ++d) {
          const bool is_own = node.labels[d] != kUncut && !Contains(summed_, node.labels[d]);
          if (is_own) dims[d] = sizes[node.labels[d]];
          places[i].push_back((is_own ? starts[node.labels[d]] : Like(task, 0)).get());
        }
        slots[i] = Reshape(task.With(MakeDynamicSlice(e, stacks[i].get(), places[i], Joined({1}, dims))), dims);
      }
      slots.push_back(task);
      Repeat(turns / shares, false, slots, [&](Term turn, Terms& inner) {
        const Term own = inner.back();
        SetStarts(all, false, own / shares, starts);
        SetStarts(all, true, (own - own / shares * shares) * (turns / shares) + turn, starts);
        TileEmitter tile(plan_, machine_, absl::MakeConstSpan(inner).subspan(outputs), starts, sizes);
        for (size_t i = 0; i < outputs; ++i) inner[i] = tile.Write(plan_.outputs[i], inner[i]);
      });
      slots.pop_back();
      for (size_t i = 0; i < outputs; ++i) {
        if (!places[i].empty())
          slots[i] = task.With(MakeDynamicUpdateSlice(
              e, stacks[i].get(), Reshape(slots[i], Joined({1}, slots[i].dims())).get(), places[i]));
      }
    });
  }

  const TilePlan& plan_;
  const Machine& machine_;
  Emitter& e_;
  Ints summed_;  // The labels along which some output is a sum.
};

bool TileProductsIn(HloModule& module, HloComputation& computation, const Surroundings& where) {
  std::vector<Region> regions = FindRegions(computation, where);
  if (regions.empty()) return false;

  // Backwards, since a later region that computes a wide array again relieves an earlier one of storing it.
  const InstructionSpan instructions = computation.instructions();
  std::vector<bool> is_needed(computation.size()), is_tiled(computation.size());
  std::vector<std::unique_ptr<TilePlan>> plans(computation.size());  // By the id of the last member.
  is_needed[computation.root()->id()] = true;
  const auto visit = [&](int id) {
    const HloInstruction& x = *instructions[id];
    is_needed[id] = is_needed[id] || x.HasSideEffect() || x.Is(kParameter);
    for (const HloInstruction* operand : is_needed[id] && !is_tiled[id] ? x.operands() : InstructionSpan())
      is_needed[operand->id()] = true;
  };
  int id = computation.size() - 1;
  for (; !regions.empty(); regions.pop_back()) {
    const int first = regions.back().first_id, last = regions.back().last_id;
    for (const Node& node : regions.back().nodes) {
      if (node.is_member && !regions.back().IsMadeOutside(node)) is_tiled[node.x->id()] = true;
    }
    for (; id >= first; --id) visit(id);
    plans[last] = std::make_unique<TilePlan>(std::move(regions.back()), is_needed, where.machine);
    id = last;
    for (; id >= first; --id) visit(id);
  }
  for (; id >= 0; --id) visit(id);

  // What needs a region's results waits for its loop.
  const int root = computation.root()->id();
  const std::vector<std::unique_ptr<HloInstruction>> old = computation.TakeInstructions();
  Instructions versions(old.size()), waiting;
  Emitter e(module, computation);
  const auto copy = [&](HloInstruction* x) {
    const Instructions operands = x->OperandsIn(versions);
    std::ranges::count(operands, nullptr) > 0 ? waiting.push_back(x) : void(versions[x->id()] = e.Copy(*x, operands));
  };
  for (const std::unique_ptr<HloInstruction>& x : old) {
    if (is_needed[x->id()] && !is_tiled[x->id()]) copy(x.get());
    if (!plans[x->id()] || plans[x->id()]->outputs.empty()) continue;
    LoopEmitter(*plans[x->id()], where.machine, e).Run(versions);
    for (HloInstruction* later : std::exchange(waiting, {})) copy(later);
  }
  computation.set_root(versions[root]);
  computation.RemoveDeadInstructions();
  return true;
}

}  // namespace

Pass TileProducts(const Machine& machine) {
  return {"tile-products", [machine](HloModule& module) {
            bool changed = false;
            for (HloComputation* computation : ControlFlowComputations(module)) {
              const auto is_product = [](const HloInstruction* x) { return x->Is(kDot) || x->Is(kConvolution); };
              for (int round = 0; round < kMaxRounds && std::ranges::any_of(computation->instructions(), is_product) &&
                                  TileProductsIn(module, *computation, {machine});
                   ++round) {
                changed = true;
              }
            }
            if (changed) module.RemoveDeadComputations();
            return changed;
          }};
}

}  // namespace xla::cpu
