#include <algorithm>

#include "xla/emit/formula.h"
#include "xla/passes/expand/expansions.h"

namespace xla {
namespace {

using formula::Term;
using formula::Terms;

bool IsProduct(const HloInstruction& x) { return x.Is(HloOpcode::kDot) || x.Is(HloOpcode::kConvolution); }

// The result's type, unless it would lose digits or parts of an operand that is not an integer.
PrimitiveType ProductType(const HloInstruction& product) {
  const PrimitiveType types[] = {product.type(), product.operand(0)->type(), product.operand(1)->type()};
  const bool doubles = std::ranges::any_of(types, [](PrimitiveType type) { return ComponentType(type) == F64; });
  if (std::ranges::any_of(types, IsComplex)) return doubles ? C128 : C64;
  if (std::ranges::any_of(types, IsFloat)) return doubles ? F64 : F32;
  return product.type() == PRED ? S64 : product.type();
}

HloInstruction* ComputeIn(PrimitiveType type, const HloInstruction& x, Emitter& e) {
  Instructions operands;
  for (HloInstruction* operand : x.operands()) operands.push_back(Convert(Term(e, operand), type).get());
  Attributes attributes = x.attributes();
  // A product of f8 asks for tensor cores, which one that the user has widened need not.
  const auto is_f8 = [](const HloInstruction* y) { return IsFloat(y->type()) && BitWidth(y->type()) == 8; };
  if (x.Is(HloOpcode::kDot) && std::ranges::all_of(x.operands(), is_f8)) attributes.SetInt(Attr::kAllowsTf32, true);
  return Convert(Term(e, e.Make(x.opcode(), Shape(type, x.dims()), operands, std::move(attributes))), x.type()).get();
}

bool NeedsUpcast(const HloInstruction& x) {
  switch (x.opcode()) {
    case HloOpcode::kDot:
    case HloOpcode::kConvolution:
      return x.type() == PRED || x.operand(0)->type() != x.type() || x.operand(1)->type() != x.type();
    case HloOpcode::kReal:
    case HloOpcode::kImag:
      return !IsComplex(x.operand(0)->type());
    case HloOpcode::kAnd:
    case HloOpcode::kOr:
    case HloOpcode::kXor:
    case HloOpcode::kNot:
    case HloOpcode::kCompare:
    case HloOpcode::kSelect:
    case HloOpcode::kConvert:
    case HloOpcode::kIsFinite:
      return false;
    default:
      return x.type() == PRED && (x.IsElementwise() || x.Is(HloOpcode::kIota));
  }
}

absl::StatusOr<HloInstruction*> ExpandedUpcast(const HloInstruction& x, Emitter& e) {
  if (IsProduct(x)) return ComputeIn(ProductType(x), x, e);
  const Terms operands = formula::ToTerms(e, x.operands());
  switch (x.opcode()) {
    case HloOpcode::kReal:
      return x.operand(0);
    case HloOpcode::kImag:
      return Imag(operands[0]).get();
    case HloOpcode::kAdd:
    case HloOpcode::kMaximum:
      return (operands[0] | operands[1]).get();
    case HloOpcode::kMultiply:
    case HloOpcode::kMinimum:
      return (operands[0] & operands[1]).get();
    case HloOpcode::kClamp:
      return ((operands[0] | operands[1]) & operands[2]).get();
    default:
      return ComputeIn(S32, x, e);
  }
}

}  // namespace

Pass UpcastOperands() { return Expansion("upcast-operands", NeedsUpcast, ExpandedUpcast); }

}  // namespace xla
