#include "xla/backends/cpu/passes/panels.h"

#include <algorithm>
#include <new>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "xla/analysis/loop_analysis.h"
#include "xla/analysis/match.h"
#include "xla/emit/make.h"
#include "xla/evaluator/evaluator.h"
#include "xla/kernels/contraction.h"
#include "xla/passes/callee_editing.h"
#include "xla/passes/rewriter.h"

namespace xla::cpu {
namespace {

using enum HloOpcode;
using formula::Term;

constexpr int64_t kMaxPackedBytes = 32 << 20;
constexpr int64_t kMinTrips = 4;
// Fewer rows are streamed past the matrix as it is, and more repay packing by themselves.
constexpr int64_t kMinRows = 4;
constexpr int64_t kMaxRows = 256;

constexpr Attr kBatchDims[] = {Attr::kLhsBatchDims, Attr::kRhsBatchDims};
constexpr Attr kSummedDims[] = {Attr::kLhsContractingDims, Attr::kRhsContractingDims};

Ints FreeExtents(const HloInstruction& dot, int side) { return Pick(dot.operand(side)->dims(), FreeDims(dot, side)); }

// Of a few rearrangements of a constant.
Literal ValueOf(const HloInstruction& x) {
  if (x.Is(kConstant)) return x.literal();
  std::vector<Literal> operands;
  for (const HloInstruction* operand : x.operands()) operands.push_back(ValueOf(*operand));
  absl::StatusOr<Literal> value = EvaluateInstruction(x, operands);
  if (!value.ok()) throw std::bad_alloc();  // Nothing else can fail.
  return *std::move(value);
}

// Whether a dot's second operand is best packed before it runs.
bool GainsFromPanels(const HloInstruction& x, const Machine& machine) {
  if (!IsKernelDot(x, {machine, /*is_in_loop=*/true}) || !CanPack(x, 1, machine)) return false;
  const int64_t rows = Product(FreeExtents(x, 0));
  return rows >= kMinRows && rows <= kMaxRows;
}

// Returns null if the loop has nothing to pack.
HloInstruction* PackBefore(const HloInstruction& loop, Emitter& e, const Machine& machine) {
  if (TripCount(loop).value_or(kMinTrips) < kMinTrips) return nullptr;
  HloComputation& body = *loop.callee(1);
  const InstructionSpan initial = loop.operand(0)->operands();
  Handover state;
  for (int64_t slot = 0; slot < std::ssize(initial); ++slot) state.Redirect(slot, state.Pass(initial[slot]));
  absl::flat_hash_map<const HloInstruction*, int64_t> slots;  // Of the panels, by dot.
  for (const HloInstruction* x : body.instructions()) {
    const int64_t slot = GainsFromPanels(*x, machine) ? SlotRead(*x->operand(1)) : -1;
    if (slot >= 0 && IsInvariant(loop, slot)) slots[x] = state.Pass(PackPanels(e, *x, 1, initial[slot], machine));
  }
  if (slots.empty()) return nullptr;

  for (HloComputation* callee : loop.callees()) state.Apply(e.module(), *callee);
  HloInstruction* parameter = body.parameter(0);
  const HloInstruction* root = body.root();
  Rewrite(e.module(), body, [&](HloInstruction& x, Emitter& inside) -> HloInstruction* {
    if (const auto found = slots.find(&x); found != slots.end())
      return WithoutPanels(inside, x, 1,
                           DotWithPanels(inside, x, 1, x.operand(0), inside.Element(parameter, found->second)));
    if (&x != root) return nullptr;
    Instructions next(x.operands().begin(), x.operands().end());
    while (next.size() < state.values().size()) next.push_back(inside.Element(parameter, std::ssize(next)));
    return inside.Tuple(next);
  });
  HloInstruction* tuple = e.Tuple(state.values());
  return e.Make(kWhile, tuple->shape(), {tuple}, loop.attributes(), loop.callees());
}

}  // namespace

bool CanPack(const HloInstruction& dot, int side, const Machine& machine) {
  const int64_t columns = Product(FreeExtents(dot, side)),
                width = kernels::PanelColumns(machine, ByteWidth(dot.type()));
  return IsFloat(dot.type()) && dot.operand(side)->shape().bytes() <= kMaxPackedBytes &&
         (columns == width || columns >= 2 * width);
}

HloInstruction* PackPanels(Emitter& e, const HloInstruction& dot, int side, HloInstruction* operand,
                           const Machine& machine) {
  const Ints outer = Joined(dot.ints(kBatchDims[side]), dot.ints(kSummedDims[side]));
  const Ints outer_dims = Pick(operand->dims(), outer);
  const int64_t rank = std::ssize(outer), columns = Product(FreeExtents(dot, side));
  const int64_t width = kernels::PanelColumns(machine, ByteWidth(dot.type()));
  Term x(e, MakeTranspose(e, operand, Joined(outer, FreeDims(dot, side))));
  x = Pad(Reshape(x, Joined(outer_dims, {columns})), 0, rank, 0, RoundUp(columns, width) - columns);
  x = Reshape(x, Joined(outer_dims, {CeilDiv(columns, width), width}));
  Ints order = Sequence(rank + 2);
  std::rotate(order.begin() + std::ssize(dot.ints(kBatchDims[side])), order.end() - 2, order.end() - 1);
  HloInstruction* panels = MakeTranspose(e, x.get(), order);
  return operand->Is(kConstant) ? MakeConstant(e, ValueOf(*panels)) : panels;
}

HloInstruction* DotWithPanels(Emitter& e, const HloInstruction& dot, int side, HloInstruction* other,
                              HloInstruction* panels) {
  const IntSpan batch = dot.ints(kBatchDims[1 - side]), summed = dot.ints(kSummedDims[1 - side]);
  const int64_t panels_dim = std::ssize(batch), last = panels->shape().rank() - 1;
  Attributes attributes = dot.attributes();
  attributes.SetInts(kBatchDims[0], batch).SetInts(kSummedDims[0], summed).SetInts(kBatchDims[1], Sequence(panels_dim));
  attributes.SetInts(kSummedDims[1], Complement(last, Sequence(panels_dim + 1)));
  const Ints dims =
      Joined(Pick(other->dims(), Joined(batch, FreeDims(dot, 1 - side))), Pick(panels->dims(), {panels_dim, last}));
  return e.Make(kDot, Shape(dot.type(), dims), {other, panels}, std::move(attributes));
}

HloInstruction* WithoutPanels(Emitter& e, const HloInstruction& dot, int side, HloInstruction* result) {
  const IntSpan outer = result->dims().first(result->dims().size() - 2);
  const Ints free = FreeExtents(dot, side);
  Term x = Reshape(Term(e, result), Joined(outer, {Product(result->dims().last(2))}));
  x = Reshape(Slice(x, std::ssize(outer), 0, Product(free)), Joined(outer, free));
  Ints order = Sequence(x.rank());
  if (side == 0)
    std::rotate(order.begin() + std::ssize(dot.ints(kBatchDims[0])), order.end() - std::ssize(free), order.end());
  return MakeTranspose(e, x.get(), order);
}

Pass PackConstantMatrices(const Machine& machine) {
  return {"pack-constant-matrices", [machine](HloModule& module) {
            bool changed = false;
            const auto gains = [&](const HloInstruction* x) {
              return x->Is(kDot) && x->operand(1)->Is(kConstant) && GainsFromPanels(*x, machine);
            };
            for (HloComputation* computation : ControlFlowComputations(module)) {
              if (std::ranges::none_of(computation->instructions(), gains)) continue;
              const std::vector<Instructions> users = computation->Users();
              InstructionSet dots;
              for (const HloInstruction* x : computation->instructions()) {
                if (gains(x) && users[x->operand(1)->id()].size() == 1) dots.insert(x);
              }
              changed |= Rewrite(module, *computation, [&](HloInstruction& x, Emitter& e) -> HloInstruction* {
                if (!dots.contains(&x)) return nullptr;
                return WithoutPanels(e, x, 1,
                                     DotWithPanels(e, x, 1, x.operand(0), PackPanels(e, x, 1, x.operand(1), machine)));
              });
            }
            return changed;
          }};
}

Pass PackInvariantMatrices(const Machine& machine) {
  return {"pack-invariant-matrices", [machine](HloModule& module) {
            bool changed = false;
            const auto has_dots = [](const HloInstruction* x) {
              return x->Is(kWhile) &&
                     std::ranges::count(x->callee(1)->instructions(), kDot, &HloInstruction::opcode) > 0;
            };
            for (HloComputation* computation : ControlFlowComputations(module)) {
              if (std::ranges::none_of(computation->instructions(), has_dots)) continue;
              changed |= Rewrite(module, *computation, [&](HloInstruction& x, Emitter& e) {
                return has_dots(&x) ? PackBefore(x, e, machine) : nullptr;
              });
            }
            return changed;
          }};
}

}  // namespace xla::cpu
