// Each value has its stored form, its wide form, or both, and the other is made when something first asks for it. So a
// chain of arithmetic decodes only its inputs and encodes only its results.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "xla/analysis/reducers.h"
#include "xla/emit/make.h"
#include "xla/emit/scalar_callee.h"
#include "xla/ir/float_format.h"
#include "xla/passes/expand/expansions.h"
#include "xla/passes/types/legalize_types.h"
#include "xla/passes/types/narrow_types.h"

namespace xla {
namespace {

using formula::Apply;
using formula::IsNarrow;
using formula::Term;
using formula::Terms;

enum class Form : uint8_t { kStored, kWide };

Shape InForm(Form form, const Shape& shape) {
  return MapLeaves(shape, [&](const Shape& leaf) {
    return leaf.WithType((form == Form::kWide ? formula::WideType : formula::StoredType)(leaf.element_type()));
  });
}

Literal StoredLiteral(const Literal& literal) {
  if (!literal.shape().IsTuple()) return literal.Reinterpreted(InForm(Form::kStored, literal.shape()));
  std::vector<Literal> elements;
  for (const Literal& element : literal.tuple_elements()) elements.push_back(StoredLiteral(element));
  return Literal::Tuple(std::move(elements));
}

// Whether the result is a value of `type` whenever the operands are.
bool NeedsNoRounding(HloOpcode opcode, PrimitiveType type) {
  switch (opcode) {
    case HloOpcode::kClamp:
    case HloOpcode::kMaximum:
    case HloOpcode::kMinimum:
    case HloOpcode::kSelect:
      return true;
    case HloOpcode::kAbs:
    case HloOpcode::kNegate:
      return IsFloat(type) && FormatOf(type).specials == FloatFormat::kIeee;
    default:
      return false;
  }
}

// The operations on small integers in which their width shows.
std::optional<Term> WidthDependent(HloOpcode opcode, PrimitiveType type, const Terms& x) {
  const int bits = BitWidth(type);
  switch (opcode) {
    case HloOpcode::kClz:
      return Apply(opcode, {Encode(x[0], type)}) - (8 - bits);
    case HloOpcode::kPopulationCount:
      return Apply(opcode, {Encode(x[0], type)});
    case HloOpcode::kShiftRightLogical:
      return Encode(x[0], type) >> Convert(x[1], U8);
    case HloOpcode::kShiftRightArithmetic:
      return Apply(opcode, {RoundTo(x[0], SignedType(bits)), Convert(x[1], S8)});
    case HloOpcode::kMulhi:
      return (x[0] * x[1]) >> bits;
    default:
      return std::nullopt;
  }
}

using StoredVersions = absl::flat_hash_map<const HloComputation*, HloComputation*>;

// Writes a new version of a computation, whose parameters and results are in a given form.
class Widener {
 public:
  Widener(HloModule& module, const HloComputation& source, Form signature, const StoredVersions& callees,
          F16Conversions f16)
      : e_(module, *module.AddComputation(source.name())),
        source_(source),
        signature_(signature),
        callees_(callees),
        f16_(f16),
        values_(source.size()) {}

  HloComputation* Run() {
    for (const HloInstruction* x : source_.instructions()) {
      e_.set_origin(x->origin());
      values_[x->id()] = Widen(*x);
    }
    const HloInstruction* root = source_.root();
    e_.computation().set_root(root->Is(HloOpcode::kTuple) ? Remake(*root, signature_).get()
                                                          : Get(*root, signature_).get());
    e_.computation().RemoveDeadInstructions();
    return &e_.computation();
  }

 private:
  // A type that is not narrow has only the stored form, except for the tuple that a reduction or a sort gives.
  struct Value {
    Term stored;
    Term wide;
    Term unrounded = {};  // Of a product, whose kernel can store it in any order.
  };

  static Value In(Form form, Term term) { return form == Form::kWide ? Value{{}, term} : Value{term, {}}; }
  bool Has(const HloInstruction& x, Form form) const {
    return (form == Form::kWide ? values_[x.id()].wide : values_[x.id()].stored).get();
  }

  Term Get(const HloInstruction& x, Form form) {
    Value& value = values_[x.id()];
    if (!IsNarrow(x.type()) && x.type() != TUPLE) return value.stored.get() ? value.stored : value.wide;
    if (x.type() == TUPLE && !value.stored.get()) {
      Terms elements = Results(value.wide);
      for (size_t i = 0; i < elements.size(); ++i) {
        const PrimitiveType type = x.shape().tuple_shapes(i).element_type();
        if (IsNarrow(type)) elements[i] = Encode(elements[i], type);
      }
      value.stored = {e_, e_.Tuple(ToInstructions(elements))};
    }
    if (x.type() == TUPLE) return value.stored;
    if (form == Form::kWide) return value.wide.get() ? value.wide : value.wide = Decode(value.stored, x.type(), f16_);
    return value.stored.get() ? value.stored : value.stored = Encode(value.wide, x.type(), f16_);
  }

  // Whether an operand counts positions, and so is always wide.
  static bool IsIndex(const HloInstruction& x, int64_t operand) {
    if (x.Is(HloOpcode::kScatter)) return operand == x.operand_count() / 2;
    if (x.Is(HloOpcode::kDynamicUpdateSlice)) return operand >= 2;
    return (x.Is(HloOpcode::kDynamicSlice) || x.Is(HloOpcode::kGather)) && operand >= 1;
  }

  // Whether its conversions make a NaN quiet. What only moves or orders such elements must not use them.
  bool LosesNans(PrimitiveType type) const { return formula::IsInHardware(type, f16_); }
  static bool Orders(const HloInstruction& x) {
    return x.Is(HloOpcode::kSort) || x.Is(HloOpcode::kTopK) || x.integer(Attr::kTotalOrder);
  }

  // A product's kernel reads bf16 as it is, if it sees the conversion.
  static bool IsProduct(const HloInstruction& x) { return x.Is(HloOpcode::kDot) || x.Is(HloOpcode::kConvolution); }
  static bool IsWidened(const HloInstruction& x) {
    return x.Is(HloOpcode::kConvert) || x.Is(HloOpcode::kBitcastConvert) || x.Is(HloOpcode::kBroadcast);
  }

  Terms Operands(const HloInstruction& x, Form form) {
    Terms operands;
    for (int64_t i = 0; i < x.operand_count(); ++i) {
      const HloInstruction& operand = *x.operand(i);
      if (IsProduct(x) && operand.type() == BF16 && form == Form::kWide && !IsWidened(*Get(operand, form).get())) {
        operands.push_back(Decode(Get(operand, Form::kStored), BF16));
        continue;
      }
      const bool keeps_nans = Orders(x) && LosesNans(operand.type()) && Has(operand, Form::kStored);
      operands.push_back(keeps_nans ? Decode(Get(operand, Form::kStored), F16)
                                    : Get(operand, IsIndex(x, i) ? Form::kWide : form));
    }
    return operands;
  }

  Term Remake(const HloInstruction& x, Form form, HloComputation* callee = nullptr) {
    std::vector<HloComputation*> callees;
    for (const HloComputation* old : x.callees()) callees.push_back(callee ? callee : callees_.at(old));
    return {e_,
            e_.Make(x.opcode(), InForm(form, x.shape()), ToInstructions(Operands(x, form)), x.attributes(), callees)};
  }

  Value Rounded(Term x, PrimitiveType type) const {
    return In(Form::kWide, IsNarrow(type) ? RoundTo(x, type, f16_) : Convert(x, type));
  }

  Value RoundedProduct(Term x, PrimitiveType type) const {
    return {{}, Rounded(x, type).wide, IsNarrowFloat(type) ? x : Term()};
  }

  // For elements that were moved in their wide form.
  Value Moved(Term wide, PrimitiveType type) const { return {LosesNans(type) ? Encode(wide, type) : Term(), wide}; }

  Value Constant(const Literal& literal) {
    Value value = In(Form::kStored, {e_, MakeConstant(e_, StoredLiteral(literal))});
    const PrimitiveType type = literal.shape().element_type();
    if (!IsNarrowFloat(type) || literal.shape().rank() > 0) return value;
    // Scalars are many, and comparators are matched by theirs. A NaN with a payload, or a number that may be flushed on
    // its way to f32, is left to Decode.
    const double number = literal.GetDouble(0);
    if (EncodeNarrowFloat(type, number) == literal.GetBits(0) && !(number != 0 && std::abs(number) < 0x1p-126)) {
      value.wide = formula::Filled(e_, F32, {}, number);
    }
    return value;
  }

  Value Elementwise(const HloInstruction& x) {
    const PrimitiveType type = x.type();
    if (x.Is(HloOpcode::kBitcastConvert)) {
      return In(Form::kStored, Bitcast(Get(*x.operand(0), Form::kStored), formula::StoredType(type)));
    }
    if (x.Is(HloOpcode::kConvert)) {
      return x.operand(0)->type() == type ? values_[x.operand(0)->id()]
                                          : Rounded(Get(*x.operand(0), Form::kWide), type);
    }
    if (x.Is(HloOpcode::kSelect) && signature_ == Form::kStored) {
      const auto count = [&](Form form) { return Has(*x.operand(1), form) + Has(*x.operand(2), form); };
      if (count(Form::kStored) >= (LosesNans(type) ? 1 : 2)) {
        const Term wide = count(Form::kWide) == 2 ? Remake(x, Form::kWide) : Term();
        return {Remake(x, Form::kStored), wide};
      }
    }
    if (!IsNarrow(type) || NeedsNoRounding(x.opcode(), type)) return In(Form::kWide, Remake(x, Form::kWide));
    const std::optional<Term> special =
        IsInteger(type) ? WidthDependent(x.opcode(), type, Operands(x, Form::kWide)) : std::nullopt;
    return Rounded(special ? *special : Remake(x, Form::kWide), type);
  }

  // Moves whichever forms the operand has. A broadcast makes both, since its operand is the smaller to convert.
  Value Movement(const HloInstruction& x) {
    if (const Term product = values_[x.operand(0)->id()].unrounded;
        product.get() && (x.Is(HloOpcode::kTranspose) || x.Is(HloOpcode::kReshape)))
      return RoundedProduct({e_, e_.Make(x.opcode(), InForm(Form::kWide, x.shape()), {product.get()}, x.attributes())},
                            x.type());
    Value value;
    const bool both = x.Is(HloOpcode::kBroadcast);
    if (both || Has(*x.operand(0), Form::kWide)) value.wide = Remake(x, Form::kWide);
    if (both || Has(*x.operand(0), Form::kStored)) value.stored = Remake(x, Form::kStored);
    return value;
  }

  Value WithWideCallee(const HloInstruction& x) {
    const std::optional<HloOpcode> plain = x.Is(HloOpcode::kSort) ? std::nullopt : PlainReducer(*x.callee());
    if (plain == HloOpcode::kAdd || plain == HloOpcode::kMultiply) {  // These round only their total.
      return Rounded(Remake(x, Form::kWide, MakeBinaryComputation(e_.module(), *plain, formula::WideType(x.type()))),
                     x.type());
    }
    HloComputation* callee = Widener(e_.module(), *x.callee(), Form::kWide, callees_, f16_).Run();
    return Moved(Remake(x, Form::kWide, callee), x.type());
  }

  Value Widen(const HloInstruction& x) {
    if (x.Is(HloOpcode::kParameter)) return In(signature_, Remake(x, signature_));
    if (x.Is(HloOpcode::kConstant)) return Constant(x.literal());
    if (x.Is(HloOpcode::kGetTupleElement) && Has(*x.operand(0), Form::kWide)) {
      return Moved({e_, e_.Element(values_[x.operand(0)->id()].wide.get(), x.integer(Attr::kIndex))}, x.type());
    }
    if (!IsNarrow(x.type()) && std::ranges::none_of(x.operands(), IsNarrow, &HloInstruction::type)) {
      return In(Form::kStored, Remake(x, Form::kStored));
    }
    if (x.IsElementwise()) return Elementwise(x);
    if (HasTrait(x.opcode(), kMovesData) && x.operand_count() == 1) return Movement(x);
    switch (x.opcode()) {
      case HloOpcode::kIota: {
        const int64_t dimension = x.integer(Attr::kDimension);
        return Rounded(formula::Iota(e_, formula::IndexType(x.dims()[dimension]), x.dims(), dimension), x.type());
      }
      case HloOpcode::kDot:
      case HloOpcode::kConvolution:
        return RoundedProduct(Remake(x, Form::kWide), x.type());
      case HloOpcode::kPrefixScan:
        return Rounded(Remake(x, Form::kWide), x.type());
      case HloOpcode::kReduce:
      case HloOpcode::kReduceWindow:
      case HloOpcode::kSort:
        return WithWideCallee(x);
      case HloOpcode::kTopK:
        return In(Form::kWide, Remake(x, Form::kWide));
      default:  // A scatter too, so that it still updates in place.
        return In(Form::kStored, Remake(x, Form::kStored));
    }
  }

  Emitter e_;
  const HloComputation& source_;
  const Form signature_;
  const StoredVersions& callees_;
  const F16Conversions f16_;
  std::vector<Value> values_;  // By id in the source.
};

absl::StatusOr<bool> WidenModule(HloModule& module, F16Conversions f16) {
  if (!UsesType(module, IsNarrow)) return false;
  StoredVersions versions;
  for (size_t i = 0, count = module.computations().size(); i < count; ++i) {
    const HloComputation* source = module.computations()[i];
    HloComputation* version = Widener(module, *source, Form::kStored, versions, f16).Run();
    versions[source] = version;
  }
  module.set_entry_computation(versions.at(module.entry_computation()));
  module.RemoveDeadComputations();
  return true;
}

}  // namespace

Pass WidenNarrowTypes(F16Conversions f16) {
  return {"widen-narrow-types", [f16](HloModule& module) { return WidenModule(module, f16); }};
}

}  // namespace xla
