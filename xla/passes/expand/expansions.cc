#include "xla/passes/expand/expansions.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "xla/base/status.h"
#include "xla/emit/make.h"
#include "xla/passes/expand/expand.h"
#include "xla/passes/rewriter.h"

namespace xla {
namespace {

bool HasLeaf(const Shape& shape, bool (*is_such)(PrimitiveType)) {
  if (!shape.IsTuple()) return is_such(shape.element_type());
  return std::ranges::any_of(shape.tuple_shapes(), [&](const Shape& element) { return HasLeaf(element, is_such); });
}

bool IsQuery(const HloInstruction& x) { return x.Is(HloOpcode::kGetDimensionSize) || x.Is(HloOpcode::kUninitialized); }

absl::StatusOr<HloInstruction*> Answer(const HloInstruction& query, Emitter& e) {
  if (query.Is(HloOpcode::kUninitialized)) return MakeSplat(e, Literal(query.shape().WithDimensions({})), query.dims());
  const int64_t answer = query.operand(0)->dims()[query.integer(Attr::kDimension)];
  return MakeConstant(e, Literal::FromInteger(query.type(), answer));
}

}  // namespace

Pass Expansion(std::string name, bool (*matches)(const HloInstruction&),
               absl::StatusOr<HloInstruction*> (*expand)(const HloInstruction&, Emitter&)) {
  return {std::move(name), [=](HloModule& module) -> absl::StatusOr<bool> {
            absl::Status status;
            const auto rule = [&](HloInstruction& x, Emitter& e) -> HloInstruction* {
              if (!status.ok() || !matches(x)) return nullptr;
              absl::StatusOr<HloInstruction*> expanded = expand(x, e);
              if (!expanded.ok()) status = WithPrefix(expanded.status(), x.Where(), ": ");
              return expanded.value_or(nullptr);
            };
            bool changed = false;
            for (size_t i = 0, count = module.computations().size(); i < count; ++i) {
              HloComputation& computation = *module.computations()[i];
              if (std::ranges::any_of(computation.instructions(), [&](auto* x) { return matches(*x); })) {
                changed = Rewrite(module, computation, rule) || changed;
              }
            }
            if (changed) module.RemoveDeadComputations();
            RETURN_IF_ERROR(status);
            return changed;
          }};
}

bool UsesType(const HloModule& module, bool (*is_such)(PrimitiveType)) {
  for (const HloComputation* computation : module.computations()) {
    for (const HloInstruction* x : computation->instructions()) {
      if (HasLeaf(x->shape(), is_such)) return true;
    }
  }
  return false;
}

Shape MapLeaves(const Shape& shape, absl::FunctionRef<Shape(const Shape&)> replace) {
  if (!shape.IsTuple()) return replace(shape);
  std::vector<Shape> elements;
  for (const Shape& element : shape.tuple_shapes()) elements.push_back(MapLeaves(element, replace));
  return Shape(std::move(elements));
}

Pass ExpandQueries() { return Expansion("expand-queries", IsQuery, Answer); }

PassList ExpandOperations() {
  return {ExpandBatchNorm(), ExpandLinearAlgebra(), ExpandRandom(), ExpandBitOperations(), ExpandQueries(),
          // From here on, each pass takes what the one before it makes.
          CombineAllReduces(), ExpandCollectives(), ExpandMap(), ExpandSelectAndScatter(), SeparateReductions(),
          ExpandWindows(), ExpandLongReductions(), ExpandCallees(), UpcastOperands()};
}

}  // namespace xla
