#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "xla/base/status.h"
#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/executable/custom_call.h"
#include "xla/passes/expand/expand.h"
#include "xla/passes/rewriter.h"

namespace xla {
namespace {

Ints MajorToMinor(const Shape& shape) {
  Ints order = shape.minor_to_major();
  std::ranges::reverse(order);
  return order;
}

int64_t BitsIn(const Shape& shape) {
  return shape.elements() * (shape.element_type() == PRED ? 8 : BitWidth(shape.element_type()));
}

HloInstruction* ExpandBitcast(Emitter& e, HloInstruction* x, const Shape& from, const Shape& to) {
  if (to.elements() == 0) return MakeSplat(e, to, 0);
  const Ints order = MajorToMinor(to);
  const formula::Term memory(e, MakeTranspose(e, x, MajorToMinor(from)));
  return MakeTranspose(e, Reinterpret(memory, to.element_type(), Pick(to.dimensions(), order)).get(),
                       InversePermutation(order));
}

absl::StatusOr<bool> ExpandBitcasts(HloModule& module, HloComputation& computation) {
  // Noted first, because an operand that is itself a bitcast loses its layout.
  absl::flat_hash_map<int, Shape> operand_shapes;
  for (const HloInstruction* x : computation.instructions()) {
    if (!x->Is(HloOpcode::kBitcast)) continue;
    const Shape& from = operand_shapes[x->id()] = x->operand(0)->shape();
    if (BitsIn(from) != BitsIn(x->shape())) {
      return Unimplemented(x->Where(), ": cannot bitcast ", from, " to ", x->shape(),
                           ", which has another number of bits");
    }
  }
  return !operand_shapes.empty() && Rewrite(module, computation, [&](HloInstruction& x, Emitter& e) {
    return x.Is(HloOpcode::kBitcast) ? ExpandBitcast(e, x.operand(0), operand_shapes.at(x.id()), x.shape()) : nullptr;
  });
}

HloInstruction* MapArrays(Emitter& e, HloInstruction* x, absl::FunctionRef<HloInstruction*(HloInstruction*)> map) {
  if (!x->shape().IsTuple()) return x->shape().IsArray() ? map(x) : x;
  Instructions elements;
  for (int64_t i = 0; i < x->shape().tuple_shapes().size(); ++i) elements.push_back(MapArrays(e, e.Element(x, i), map));
  return e.Tuple(elements);
}

// Keeps the call's shapes, and moves the elements so that row-major memory has them where its layouts say.
HloInstruction* ApplyLayouts(Emitter& e, const HloInstruction& call) {
  Instructions operands(call.operands().begin(), call.operands().end());
  IntSpan layouts = call.ints(Attr::kOperandLayouts);
  for (HloInstruction*& operand : operands) {
    operand = MapArrays(e, operand, [&](HloInstruction* x) {
      if (layouts.empty()) return x;
      const Shape stored = x->shape().WithLayout(layouts.first(x->shape().rank()));
      layouts.remove_prefix(stored.rank());
      return MakeReshape(e, MakeTranspose(e, x, MajorToMinor(stored)), x->dims());
    });
  }
  HloInstruction* plain = e.Copy(call, operands);
  plain->mutable_attributes().SetInts(Attr::kOperandLayouts, {});
  return MapArrays(e, plain, [&](HloInstruction* x) {
    const Ints order = MajorToMinor(x->shape());
    return MakeTranspose(e, MakeReshape(e, x, Pick(x->dims(), order)), InversePermutation(order));
  });
}

bool ApplyCustomCallLayouts(HloModule& module, HloComputation& computation) {
  const auto needs_layouts = [](const HloInstruction* x) { return NeedsLayouts(*x); };
  return std::ranges::any_of(computation.instructions(), needs_layouts) &&
         Rewrite(module, computation,
                 [](HloInstruction& x, Emitter& e) { return NeedsLayouts(x) ? ApplyLayouts(e, x) : nullptr; });
}

bool HasLayout(const Shape& shape) {
  return !shape.has_default_layout() || std::ranges::any_of(shape.tuple_shapes(), HasLayout);
}

Literal WithoutLayout(const Literal& literal) {
  if (!literal.shape().IsTuple()) return literal.Reinterpreted(literal.shape().WithDefaultLayout());
  std::vector<Literal> elements;
  for (const Literal& element : literal.tuple_elements()) elements.push_back(WithoutLayout(element));
  return Literal::Tuple(std::move(elements));
}

}  // namespace

Pass NormalizeLayouts() {
  return {"normalize-layouts", [](HloModule& module) -> absl::StatusOr<bool> {
            bool changed = false;
            for (HloComputation* computation : module.computations()) {
              ASSIGN_OR_RETURN(const bool expanded, ExpandBitcasts(module, *computation));
              changed = ApplyCustomCallLayouts(module, *computation) || expanded || changed;
              for (HloInstruction* x : computation->instructions()) {
                if (!HasLayout(x->shape())) continue;
                changed = true;
                x->set_shape(x->shape().WithDefaultLayout());
                if (x->Is(HloOpcode::kConstant)) x->mutable_attributes().SetLiteral(WithoutLayout(x->literal()));
              }
            }
            return changed;
          }};
}

}  // namespace xla
