// The operations of CHLO, the dialect in which front ends write what StableHLO lacks.
#include <limits>

#include "absl/strings/strip.h"
#include "xla/text/conventions.h"
#include "xla/text/elements.h"
#include "xla/text/special_functions.h"
#include "xla/text/stablehlo_operation.h"

namespace xla::text {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// atan(z) = -i atanh(iz).
Term Atan(Term x) {
  if (!IsComplex(x.type())) return formula::Apply(HloOpcode::kAtan2, {x, 1});
  const Term turned = formula::Apply(HloOpcode::kAtanh, {MakeComplex(-Imag(x), Real(x))});
  return MakeComplex(Imag(turned), -Real(turned));
}

// The factored form of a² - b² does not cancel.
Term Square(Term x) {
  if (!IsComplex(x.type())) return x * x;
  const Term a = Real(x);
  const Term b = Imag(x);
  const Term is_balanced = (Abs(a) == Abs(b)) & IsFinite(a);
  return MakeComplex(Select(is_balanced, 0, (a - b) * (a + b)), a * b * 2);
}

// Some narrow floats have no infinity to compare with.
Term Wide(Term x) { return IsNarrowFloat(x.type()) ? Convert(x, F32) : x; }

struct ChloFunction {
  std::string_view name;
  bool only_floats;
  Term (*unary)(Term) = nullptr;
  Term (*binary)(Term, Term) = nullptr;
};

constexpr ChloFunction kFunctions[] = {
    {"atan", false, Atan},
    {"bessel_i1e", true, BesselI1e},
    {"conj", false, formula::Conjugate},
    {"digamma", true, Digamma},
    {"erf_inv", true, ErfInv},
    {"erfc", true, Erfc},
    {"is_inf", true, [](Term x) { return Abs(Wide(x)) == kInfinity; }},
    {"is_neg_inf", true, [](Term x) { return Wide(x) == -kInfinity; }},
    {"is_pos_inf", true, [](Term x) { return Wide(x) == kInfinity; }},
    {"lgamma", true, Lgamma},
    {"next_after", true, nullptr, NextAfter},
    {"polygamma", true, nullptr, Polygamma},
    {"square", false, Square},
    {"zeta", true, nullptr, Zeta},
};

HloInstruction* MakeFunction(const ChloFunction& function, const OperationSite& site) {
  if (!site.HasArrays(function.unary ? 1 : 2) || !site.maker.ok()) return nullptr;
  const Shape& shape = site.operands.front()->shape();
  if ((function.only_floats && !IsFloat(shape.element_type())) || !shape.Compatible(site.operands.back()->shape())) {
    return site.maker.Fail(InvalidArgument("chlo.", function.name, " needs floats of one shape"));
  }
  const Term first = site.maker.AsTerm(site.operands.front());
  const Term last = site.maker.AsTerm(site.operands.back());
  return (function.unary ? function.unary(first) : function.binary(first, last)).get();
}

HloInstruction* ConstantLike(const OperationSite& site) {
  if (!site.HasArrays(1) || !site.result.IsArray()) return site.maker.Fail(InvalidArgument("expected a tensor"));
  Literal scalar(site.result.WithDimensions({}));
  ReadElement(site.attributes.At("value"), scalar, 0);
  return site.maker.Broadcast(site.maker.Constant(scalar), site.operands[0]->dims());
}

// The operands are broadcast as in NumPy, unless an attribute says where the smaller one goes.
HloInstruction* MakeBroadcasting(std::string_view name, OperationSite site) {
  const int64_t rank = site.result.rank();
  for (HloInstruction*& operand : site.operands) {
    const Ints trailing = Complement(rank, Sequence(std::max<int64_t>(rank - operand->shape().rank(), 0)));
    const bool is_smaller = operand->shape().rank() < rank;
    operand = site.maker.Broadcast(operand, site.result.dimensions(),
                                   is_smaller ? site.attributes.Integers("broadcast_dimensions", trailing) : trailing);
  }
  return ElementwiseOpcode(name) ? MakeStableHlo(name, site) : MakeChlo(name, site);
}

}  // namespace

bool HasOwnOpcode(std::string_view name) {
  const std::optional<HloOpcode> opcode = ElementwiseOpcode(name);
  return name == "top_k" || opcode == HloOpcode::kMulhi || opcode == HloOpcode::kAbs ||
         (opcode && HasTrait(*opcode, kCostly));
}

HloInstruction* MakeChlo(std::string_view name, const OperationSite& site) {
  if (name == "top_k") {
    return site.maker.Make(HloOpcode::kTopK, site.operands,
                           Attributes()
                               .SetInt(Attr::kK, site.attributes.Integer("k"))
                               .SetInt(Attr::kLargest, site.attributes.Integer("largest", true)));
  }
  if (HasOwnOpcode(name) || name == "constant") return MakeStableHlo(name, site);
  if (name == "constant_like") return ConstantLike(site);
  for (const ChloFunction& function : kFunctions) {
    if (function.name == name) return MakeFunction(function, site);
  }
  if (absl::ConsumePrefix(&name, "broadcast_") && !name.starts_with("broadcast_")) return MakeBroadcasting(name, site);
  return site.maker.Fail(UnknownOperation(absl::StrCat("chlo.", name)));
}

}  // namespace xla::text
