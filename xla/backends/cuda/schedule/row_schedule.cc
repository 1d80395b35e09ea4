#include "xla/backends/cuda/schedule/row_schedule.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "xla/analysis/reducers.h"
#include "xla/backends/cuda/schedule/access_patterns.h"
#include "xla/backends/cuda/schedule/fusion_emitter.h"
#include "xla/backends/cuda/schedule/teams.h"

namespace xla::gpu {
namespace {

using loops::Access;
using loops::LoopNest;

// Two wide loads keep the memory bus full, and leave registers for several arrays.
constexpr int64_t kUsualElements = 8;
constexpr int64_t kMaxElements = 16;
constexpr int64_t kLanes = 4;
constexpr int64_t kMaxTeam = 512;  // It leaves a thread 128 registers.
constexpr int64_t kMinRowBlock = 128;
constexpr int64_t kMaxElement = 8;
constexpr int64_t kCostOfBulkyFunction = 100;

bool IsOwnPlace(const LoopNest& nest, Rows rows, const Access& access) {
  IndexPool& pool = nest.pool();
  const Shape& shape = nest.ShapeOf(access);
  Index place = pool.Dot(nest.variables(), Shape(U8, nest.space().extents).strides());
  if (shape.elements() != nest.iterations()) {
    if (shape.elements() != rows.count) return false;
    place = pool.Div(place, rows.length);
  }
  return pool.Dot(access.point, shape.strides()) == place;
}

class RowEmitter {
 public:
  RowEmitter(const HloInstruction& fusion, Rows rows, const KernelSequence& sequence)
      : body_(*fusion.callee()),
        users_(body_.Users()),
        rows_(rows),
        lanes_(static_cast<int>(std::gcd(rows.length, kLanes))),
        team_(ChooseTeam(rows)),
        b_(CeilDiv(rows.count, team_.teams), static_cast<int>(team_.teams * team_.size)),
        elements_(b_, {}, lanes_),
        arrays_(body_.size()),
        values_(body_.size()) {
    const FusionArrays arguments = FusionArrays::Arguments(b_, fusion, sequence);
    for (int64_t i = 0; i < fusion.operand_count(); ++i) arrays_[body_.parameter(i)->id()] = arguments.operands[i];
    for (int64_t i = 0; i < arguments.outputs.size(); ++i)
      arrays_[body_.root()->operand(i)->id()] = arguments.outputs[i];

    // Threads past an end repeat the last row or vector, and store nothing.
    IndexPool& pool = b_.pool();
    team_.number = pool.Div(b_.thread(), team_.size);
    team_.member = pool.Mod(b_.thread(), team_.size);
    const Index row = pool.Add(team_.number, b_.block(), team_.teams);
    row_ = pool.Clamp(row, 0, rows.count - 1);
    const Value is_row = b_.IsBelow(row, rows.count);
    row_stores_.condition = b_.Both(is_row, b_.IsBelow(team_.member, 1));
    const int64_t vectors = rows.length / lanes_;
    for (int64_t first = 0; first < vectors; first += team_.size) {
      const Index vector = pool.Affine(team_.member, 1, first);
      const Value counts = b_.IsBelow(vector, vectors);
      steps_.push_back({pool.Add(elements_.Vector(pool.Clamp(vector, 0, vectors - 1)), row_, rows.length),
                        counts,
                        {b_.Both(is_row, counts), {}}});
    }
  }

  void Add(const LoopNest& nest) {
    FusionArrays arrays;
    for (const HloInstruction* operand : nest.fusion().operands()) arrays.operands.push_back(ArrayOf(*operand));
    results_.assign(nest.outputs().size(), nullptr);
    for (const HloInstruction* result : users_[nest.fusion().id()]) results_[result->integer(Attr::kIndex)] = result;
    for (const HloInstruction* result : results_) arrays.outputs.push_back(ArrayOf(*result));
    elements_.SwitchTo(std::move(arrays));
    Supply(nest, 0);
    if (nest.iterations() == rows_.count) return Keep(nest, /*inner=*/true, row_, row_stores_);

    loops::Accumulators accumulators(b_, elements_, nest, /*are_partial=*/true, /*has_fma=*/true);
    Values running = accumulators.Initial(lanes_);
    for (size_t i = 0; i < steps_.size(); ++i) {
      Supply(nest, i);
      Keep(nest, /*inner=*/true, steps_[i].element, steps_[i].stores);
      const Point at = b_.pool().Delinearize(steps_[i].element, nest.space().extents);
      running = TakeIf(b_, steps_[i].counts, accumulators.Add(running, at), running);
    }
    if (running.empty()) return;
    accumulators.Publish(MergeRow(b_, accumulators, team_, loops::WarpShuffle::kXor, running));
    Keep(nest, /*inner=*/false, b_.pool().Affine(row_, rows_.length), row_stores_);
  }

  // Nothing is stored before all is read, so an output may overwrite an operand.
  Kernel Finish() {
    for (const Step& step : steps_) elements_.Store(step.stores.writes, step.stores.condition);
    elements_.Store(row_stores_.writes, row_stores_.condition);
    Kernel kernel = b_.FinishKernel();
    kernel.has_idle_readers = rows_.count % team_.teams != 0 || rows_.length / lanes_ % team_.size != 0;
    return kernel;
  }

 private:
  struct Stores {
    Value condition;
    std::vector<Write> writes;
  };

  // One of the vectors that a thread holds.
  struct Step {
    Index element;
    Value counts;
    Stores stores;
  };

  static Team ChooseTeam(Rows rows) {
    // Without vectors, a thread's elements are far apart, and half as many make as many loads.
    const int64_t elements = rows.length % 2 == 0 ? kUsualElements : kUsualElements / 2;
    const auto wanted = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(CeilDiv(rows.length, elements))));
    const int64_t size = std::min(wanted, kMaxTeam);
    const int64_t teams = std::clamp<int64_t>(kMinRowBlock / size, 1, rows.count);
    return {size == 1 ? teams : RoundUp(teams, CeilDiv(kWarpSize, size)), size, {}, {}};  // Shuffles need whole warps.
  }

  // One that is not in memory has no buffer.
  loops::Array ArrayOf(const HloInstruction& value) const {
    return {arrays_[value.id()].buffer, value.shape().strides()};
  }

  void Supply(const LoopNest& nest, size_t step) {
    for (int64_t i = 0; i < nest.fusion().operand_count(); ++i) {
      const Values& held = values_[nest.fusion().operand(i)->id()];
      if (!held.empty()) elements_.Supply(i, held[std::min(step, held.size() - 1)]);
    }
  }

  void Keep(const LoopNest& nest, bool inner, Index iteration, Stores& stores) {
    const std::vector<Write> writes =
        elements_.Outputs(nest, inner, b_.pool().Delinearize(iteration, nest.space().extents));
    auto write = writes.begin();
    for (size_t i = 0; i < results_.size(); ++i) {
      if (nest.IsInner(*nest.outputs()[i]) != inner) continue;
      values_[results_[i]->id()].push_back(write->value);
      if (write->buffer != kNoValue) stores.writes.push_back(*write);
      ++write;
    }
  }

  const HloComputation& body_;
  std::vector<Instructions> users_;
  Rows rows_;
  int lanes_;
  Team team_;
  KernelBuilder b_;
  FusionEmitter elements_;
  Index row_;
  std::vector<Step> steps_;
  Stores row_stores_;
  std::vector<loops::Array> arrays_;            // This and the next are by instruction.
  std::vector<Values> values_;                  // One for the row, or one for each step.
  std::vector<const HloInstruction*> results_;  // Of the current nest.
};

}  // namespace

std::optional<Rows> ReducedRows(const LoopNest& nest) {
  const loops::IterationSpace& space = nest.space();
  const auto can_share = [](const HloInstruction* x) { return x->Is(HloOpcode::kReduce) && CanReorder(*x); };
  if (space.reduced.empty() || !IsSequence(space.ParallelDims()) || !std::ranges::all_of(nest.reductions(), can_share))
    return std::nullopt;
  const int64_t length = Product(Pick(space.extents, space.reduced));
  if (length > kMaxTeam * kMaxElements) return std::nullopt;
  return Rows{nest.iterations() / length, length};
}

std::optional<int64_t> CostOnRows(const LoopNest& nest, Rows rows) {
  const bool has_their_size = nest.iterations() == rows.count || nest.iterations() == rows.count * rows.length;
  if (nest.update() || (nest.reductions().empty() ? !has_their_size : ReducedRows(nest) != rows)) return std::nullopt;
  const auto is_out_of_order = [&](const AccessPattern& pattern) {
    if (pattern.access->kind == Access::kWrite) return !IsOwnPlace(nest, rows, *pattern.access);
    // A strided read costs little if it is of one row, or of one element for each.
    const bool is_large = pattern.bytes > static_cast<double>(kMaxElement * std::max(rows.count, rows.length));
    return is_large && std::abs(pattern.strides.back()) > 1;
  };
  if (std::ranges::any_of(PatternsOf(nest), is_out_of_order)) return std::nullopt;
  return IterationCost(nest) + nest.outer_operations() / kUsualElements +
         (HasBulkyFunction(nest) ? kCostOfBulkyFunction : 0);
}

bool ReadsOwnPlace(const LoopNest& nest, Rows rows, int operand) {
  return std::ranges::all_of(nest.accesses(), [&](const Access& access) {
    return access.kind != Access::kRead || access.array != operand || IsOwnPlace(nest, rows, access);
  });
}

RowKernel::RowKernel(const HloInstruction& fusion)
    : fusion_(fusion), rows_{fusion.ints(Attr::kSharedLoops)[0], fusion.ints(Attr::kSharedLoops)[1]} {
  for (const HloInstruction* inner : fusion.callee()->instructions()) {
    if (inner->Is(HloOpcode::kFusion)) nests_.push_back(std::make_unique<LoopNest>(*inner));
  }
}

// An array with an element for each row is read by the whole team, which no barrier need stop before it is written.
bool RowKernel::CanOverwrite(int output, int operand) const {
  const Shape& from = fusion_.operand(operand)->shape();
  const Shape& to = fusion_.shape().tuple_shapes(output);
  if (from.bytes() != to.bytes() || from.elements() != to.elements() || to.elements() == rows_.count) return false;
  return std::ranges::all_of(nests_, [&](const auto& nest) {
    const InstructionSpan operands = nest->fusion().operands();
    return std::ranges::all_of(Sequence(std::ssize(operands)), [&](int64_t i) {
      return operands[i] != fusion_.callee()->parameter(operand) || ReadsOwnPlace(*nest, rows_, static_cast<int>(i));
    });
  });
}

void RowKernel::Emit(KernelSequence& sequence) const {
  RowEmitter emitter(fusion_, rows_, sequence);
  for (const auto& nest : nests_) emitter.Add(*nest);
  sequence.kernels.push_back(emitter.Finish());
}

}  // namespace xla::gpu
