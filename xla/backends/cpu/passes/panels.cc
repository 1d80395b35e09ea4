#include "xla/backends/cpu/passes/panels.h"

#include <algorithm>
#include <new>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "xla/analysis/loop_analysis.h"
#include "xla/analysis/match.h"
#include "xla/base/status.h"
#include "xla/emit/make.h"
#include "xla/evaluator/evaluator.h"
#include "xla/kernels/contraction.h"
#include "xla/passes/callee_editing.h"
#include "xla/passes/rewriter.h"
#include "xla/passes/simplify/simplify.h"

namespace xla::cpu {
namespace {

using enum HloOpcode;
using formula::Term;

constexpr int64_t kMaxPackedBytes = 32 << 20;
constexpr int64_t kMinTripsForPacking = 4;
// Fewer rows are streamed past a large matrix as it is, and more repay packing by themselves.
constexpr int64_t kMinRowsForPacking = 4;
constexpr int64_t kMaxRows = 256;

constexpr Attr kBatchDims[] = {Attr::kLhsBatchDims, Attr::kRhsBatchDims};
constexpr Attr kSummedDims[] = {Attr::kLhsContractingDims, Attr::kRhsContractingDims};

Ints FreeExtents(const HloInstruction& dot, int side) { return Pick(dot.operand(side)->dims(), FreeDims(dot, side)); }

bool CanCopy(const HloInstruction& dot, int side) {
  return IsFloat(dot.type()) && dot.operand(side)->shape().bytes() <= kMaxPackedBytes;
}

// Of a few rearrangements of a constant.
Literal ValueOf(const HloInstruction& x) {
  if (x.Is(kConstant)) return x.literal();
  std::vector<Literal> operands;
  for (const HloInstruction* operand : x.operands()) operands.push_back(ValueOf(*operand));
  absl::StatusOr<Literal> value = EvaluateInstruction(x, operands);
  if (!value.ok()) throw std::bad_alloc();  // Nothing else can fail.
  return *std::move(value);
}

int64_t PanelWidth(const HloInstruction& dot, int side, const Machine& machine) {
  const int64_t columns = Product(FreeExtents(dot, side)),
                width = kernels::PanelColumns(machine, ByteWidth(dot.type()));
  return columns >= 2 * width ? width : RoundUp(columns, machine.vector_bytes / ByteWidth(dot.type()));
}

// The operand of a dot that is best packed before it runs, among those that `is_fixed` accepts; or -1.
int SideForPanels(const HloInstruction& x, const Machine& machine,
                  absl::FunctionRef<bool(const HloInstruction&)> is_fixed) {
  if (!IsKernelDot(x, {machine, /*is_in_loop=*/true})) return -1;
  for (const int side : {1, 0}) {
    const int64_t rows = Product(FreeExtents(x, 1 - side)), columns = Product(FreeExtents(x, side));
    // The first operand's panels give a transposed result, which only a far better use of the lanes repays.
    const int64_t most_rows = side == 1 ? kMaxRows : machine.vector_bytes / ByteWidth(x.type()) / 2;
    const bool fills_vectors = 4 * columns >= 3 * PanelWidth(x, side, machine);
    const bool is_cached = x.operand(side)->shape().bytes() <= machine.level2_bytes / 2;
    if (rows >= (is_cached ? 2 : kMinRowsForPacking) && rows <= most_rows && fills_vectors && CanCopy(x, side) &&
        is_fixed(*x.operand(side)))
      return side;
  }
  return -1;
}

HloInstruction* WithPanels(Emitter& e, const HloInstruction& dot, int side, HloInstruction* panels) {
  return WithoutPanels(e, dot, side, DotWithPanels(e, dot, side, dot.operand(1 - side), panels));
}

// Returns null if the loop has nothing to pack.
HloInstruction* PackBefore(const HloInstruction& loop, Emitter& e, const Machine& machine) {
  if (TripCount(loop).value_or(kMinTripsForPacking) < kMinTripsForPacking) return nullptr;
  HloComputation& body = *loop.callee(1);
  const InstructionSpan initial = loop.operand(0)->operands();
  Handover state;
  for (int64_t slot = 0; slot < std::ssize(initial); ++slot) state.Redirect(slot, state.Pass(initial[slot]));
  absl::flat_hash_map<const HloInstruction*, std::pair<int, int64_t>> slots;  // By dot: the side and its panels.
  for (const HloInstruction* x : body.instructions()) {
    const int side = SideForPanels(*x, machine, [&](const HloInstruction& operand) {
      return SlotRead(operand) >= 0 && IsInvariant(loop, SlotRead(operand));
    });
    if (side >= 0)
      slots[x] = {side, state.Pass(PackPanels(e, *x, side, initial[SlotRead(*x->operand(side))], machine))};
  }
  if (slots.empty()) return nullptr;

  for (HloComputation* callee : loop.callees()) state.Apply(e.module(), *callee);
  HloInstruction* parameter = body.parameter(0);
  const HloInstruction* root = body.root();
  Rewrite(e.module(), body, [&](HloInstruction& x, Emitter& inside) -> HloInstruction* {
    if (const auto found = slots.find(&x); found != slots.end())
      return WithPanels(inside, x, found->second.first, inside.Element(parameter, found->second.second));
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
  return CanCopy(dot, side) && (columns == width || columns >= 2 * width);
}

HloInstruction* PackPanels(Emitter& e, const HloInstruction& dot, int side, HloInstruction* operand,
                           const Machine& machine) {
  const Ints outer = Joined(dot.ints(kBatchDims[side]), dot.ints(kSummedDims[side]));
  const Ints outer_dims = Pick(operand->dims(), outer);
  const int64_t rank = std::ssize(outer), columns = Product(FreeExtents(dot, side));
  const int64_t width = PanelWidth(dot, side, machine);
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
            const auto has_constant = [](const HloInstruction* x) {
              return x->Is(kDot) && std::ranges::count(x->operands(), kConstant, &HloInstruction::opcode) > 0;
            };
            for (HloComputation* computation : ControlFlowComputations(module)) {
              if (std::ranges::none_of(computation->instructions(), has_constant)) continue;
              const std::vector<Instructions> users = computation->Users();
              absl::flat_hash_map<const HloInstruction*, int> sides;
              for (const HloInstruction* x : computation->instructions()) {
                const int side = SideForPanels(*x, machine, [&](const HloInstruction& operand) {
                  return operand.Is(kConstant) && users[operand.id()].size() == 1;
                });
                if (side >= 0) sides[x] = side;
              }
              changed |= Rewrite(module, *computation, [&](HloInstruction& x, Emitter& e) -> HloInstruction* {
                if (!sides.contains(&x)) return nullptr;
                return WithPanels(e, x, sides[&x], PackPanels(e, x, sides[&x], x.operand(sides[&x]), machine));
              });
            }
            return changed;
          }};
}

Pass PackInvariantMatrices(const Machine& machine, bool flush_subnormals) {
  return {"pack-invariant-matrices", [machine, flush_subnormals](HloModule& module) -> absl::StatusOr<bool> {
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
            // This takes the packing out of the loops further out too.
            if (changed) RETURN_IF_ERROR(Simplify(flush_subnormals).run(module).status());
            return changed;
          }};
}

}  // namespace xla::cpu
