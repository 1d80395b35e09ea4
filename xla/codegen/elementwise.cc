#include "xla/codegen/elementwise.h"

#include <cmath>
#include <limits>
#include <utility>

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/PatternMatch.h"
#include "xla/codegen/math_builder.h"
#include "xla/codegen/math_functions.h"

namespace xla {
namespace {

using enum HloOpcode;
using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

// The number in every lane of `value`, or null.
const llvm::APInt* ConstantInteger(Value* value) {
  const llvm::APInt* constant = nullptr;
  llvm::PatternMatch::match(value, llvm::PatternMatch::m_APInt(constant));
  return constant;
}

const llvm::APFloat* ConstantFloat(Value* value) {
  const llvm::APFloat* constant = nullptr;
  llvm::PatternMatch::match(value, llvm::PatternMatch::m_APFloat(constant));
  return constant;
}

Value* IntegerLike(Value* x, uint64_t number) { return llvm::ConstantInt::get(x->getType(), number); }
Value* AllOnesLike(Value* x) { return llvm::Constant::getAllOnesValue(x->getType()); }

// From s64 to f64. Each half goes into the mantissa of a power of two, so only the last sum rounds.
math::Value JoinHalves(math::Value integer) {
  const auto bits_of = [&](double number) { return Bits(FromBits(integer.Constant(0)).Constant(number)); };
  const math::Value low = FromBits((integer & 0xffffffff) | bits_of(0x1p52));
  const math::Value high = FromBits((integer >> 32) ^ bits_of(0x1p84 + 0x1p63));
  return high - (0x1p84 + 0x1p63 + 0x1p52) + low;
}

// From f64 to s64 or u64, for a value in range.
math::Value TruncateByHalves(math::Value x) {
  const math::Value whole = Round(x, math::Rounding::kTowardZero);
  const math::Value high = Round(whole * 0x1p-32, math::Rounding::kDown);
  const math::Value low = Bits(MulAdd(high, -0x1p32, whole) + 0x1p52) & 0xffffffff;
  return (Bits(high + 0x1.8p52) << 32) | low;
}

// Whether an f32 is a bf16 as it is widened, or a constant that is not a NaN.
bool HasNoLowPayload(Value* x) {
  using namespace llvm::PatternMatch;  // NOLINT(google-build-using-namespace)
  if (const llvm::APFloat* constant = ConstantFloat(x)) return !constant->isNaN();
  return match(x, m_BitCast(m_Shl(m_Value(), m_SpecificInt(16))));
}

// From f32, which has the same exponents, so only low bits go.
math::Value Bfloat16Bits(math::Value x, const Machine& target) {
  constexpr int kQuietBit = 0x400000;
  const math::Value bits = Bits(x);
  llvm::IRBuilderBase& b = x.emitter->builder;
  const math::Value rounded =
      target.has_float_fields
          ? Select(math::Value{x.emitter, b.CreateIsNull((bits & 0x10000).ir)}, bits + 0x7fff, bits + 0x8000)
          : bits + 0x7fff + ((bits >> 16) & 1);
  // A CPU's arithmetic passes on an operand's NaN or makes an empty one. Rounding keeps either as it is.
  const auto* arithmetic = llvm::dyn_cast<llvm::BinaryOperator>(x.ir);
  if (!target.is_gpu && arithmetic && HasNoLowPayload(arithmetic->getOperand(0)) &&
      HasNoLowPayload(arithmetic->getOperand(1)))
    return rounded >> 16;
  return Select(x != x, bits | kQuietBit, rounded) >> 16;
}

class ElementwiseEmitter {
 public:
  ElementwiseEmitter(math::Emitter& emitter, const ElementwiseOp& op)
      : emitter_(emitter),
        b_(emitter.builder),
        op_(op),
        bits_(BitWidth(op.operand_type)),
        is_signed_(IsSigned(op.operand_type)) {}

  Value* Emit(absl::Span<Value* const> operands) {
    Value* x = operands[0];
    Value* y = operands.size() > 1 ? operands[1] : nullptr;
    switch (op_.opcode) {
      case kSelect:
        return Select(x, y, operands[2]);
      case kClamp:
        return Extreme(/*maximum=*/false, Extreme(/*maximum=*/true, y, x), operands[2]);
      case kMaximum:
      case kMinimum:
        return Extreme(op_.opcode == kMaximum, x, y);
      case kCompare:
        return Compare(x, y);
      case kConvert:
        return Convert(x);
      case kBitcastConvert:
        return b_.CreateBitCast(x, TypeLike(x, op_.result_type));
      case kFma:
        if (IsFloat(op_.operand_type)) return b_.CreateFMA(x, y, operands[2]);
        return b_.CreateAdd(b_.CreateMul(x, y), operands[2]);
      default:
        return IsFloat(op_.operand_type) ? FloatArithmetic(Math(x), Math(y)).ir : IntegerArithmetic(x, y);
    }
  }

 private:
  math::Value Math(Value* value) const { return {&emitter_, value}; }
  Value* Select(Value* condition, Value* a, Value* b) { return math::Select(Math(condition), Math(a), Math(b)).ir; }

  llvm::Type* TypeLike(Value* x, PrimitiveType type) {
    if (type != F32 && type != F64) return x->getType()->getWithNewType(b_.getIntNTy(BitWidth(type)));
    return x->getType()->getWithNewType(type == F32 ? b_.getFloatTy() : b_.getDoubleTy());
  }

  Value* Extreme(bool maximum, Value* x, Value* y) {
    if (!IsFloat(op_.operand_type)) {
      if (bits_ == 1) return maximum ? b_.CreateOr(x, y) : b_.CreateAnd(x, y);
      if (is_signed_) return b_.CreateBinaryIntrinsic(maximum ? Intrinsic::smax : Intrinsic::smin, x, y);
      return b_.CreateBinaryIntrinsic(maximum ? Intrinsic::umax : Intrinsic::umin, x, y);
    }
    if (emitter_.target.has_ieee_extremes) return maximum ? b_.CreateMaximum(x, y) : b_.CreateMinimum(x, y);
    if (ConstantFloat(x)) std::swap(x, y);
    const llvm::APFloat* bound = ConstantFloat(y);
    if (!bound) return (maximum ? math::Maximum : math::Minimum)(Math(x), Math(y)).ir;
    if (bound->isNaN()) return y;
    const bool bound_wins_ties = bound->isZero() && bound->isNegative() != maximum;
    if (bound_wins_ties) return Select(maximum ? b_.CreateFCmpOLE(x, y) : b_.CreateFCmpOGE(x, y), y, x);
    return (maximum ? math::AtLeast : math::AtMost)(Math(x), Math(y)).ir;
  }

  // A signed integer that orders floats as IEEE 754's totalOrder does.
  Value* OrderKey(Value* x) {
    Value* bits = math::Bits(Math(x)).ir;
    return b_.CreateXor(bits, b_.CreateLShr(b_.CreateAShr(bits, bits_ - 1), 1));
  }

  Value* Compare(Value* x, Value* y) {
    using enum llvm::CmpInst::Predicate;
    // In the order of ComparisonDirection.
    static constexpr llvm::CmpInst::Predicate kFloat[] = {FCMP_OEQ, FCMP_UNE, FCMP_OGE, FCMP_OGT, FCMP_OLE, FCMP_OLT};
    static constexpr llvm::CmpInst::Predicate kSigned[] = {ICMP_EQ, ICMP_NE, ICMP_SGE, ICMP_SGT, ICMP_SLE, ICMP_SLT};
    static constexpr llvm::CmpInst::Predicate kUnsigned[] = {ICMP_EQ, ICMP_NE, ICMP_UGE, ICMP_UGT, ICMP_ULE, ICMP_ULT};
    const int direction = static_cast<int>(op_.direction);
    if (!IsFloat(op_.operand_type)) return b_.CreateICmp((is_signed_ ? kSigned : kUnsigned)[direction], x, y);
    if (!op_.total_order) return b_.CreateFCmp(kFloat[direction], x, y);
    Value* key = OrderKey(x);
    return b_.CreateICmp(kSigned[direction], key, OrderKey(y));
  }

  Value* Convert(Value* x) {
    llvm::Type* type = TypeLike(x, op_.result_type);
    const auto halves = [&] { return x->getType()->getWithNewType(b_.getHalfTy()); };
    if (op_.operand_type == F16) return b_.CreateFPExt(b_.CreateBitCast(x, halves()), type);
    if (op_.result_type == F16) return b_.CreateBitCast(b_.CreateFPTrunc(x, halves()), type);
    if (op_.operand_type == BF16) return FromBits(Math(b_.CreateZExt(x, TypeLike(x, U32))) << 16).ir;
    if (op_.result_type == BF16 && emitter_.target.compute_capability >= 80)
      return b_.CreateBitCast(b_.CreateFPTrunc(x, x->getType()->getWithNewType(b_.getBFloatTy())), type);
    if (op_.result_type == BF16) return b_.CreateTrunc(Bfloat16Bits(Math(x), emitter_.target).ir, type);
    if (IsFloat(op_.operand_type)) {
      if (op_.result_type == PRED) return (Math(x) != 0.0).ir;
      return IsFloat(op_.result_type) ? b_.CreateFPCast(x, type) : Saturate(Math(x), type);
    }
    if (op_.result_type == PRED) return b_.CreateIsNotNull(x);
    if (!IsFloat(op_.result_type)) return b_.CreateIntCast(x, type, is_signed_);
    if (bits_ == 1) return Select(x, llvm::ConstantFP::get(type, 1.0), llvm::ConstantFP::getZero(type));
    if (op_.operand_type == S64 && op_.result_type == F64 && ConvertsByHalves(x)) return JoinHalves(Math(x)).ir;
    return is_signed_ ? b_.CreateSIToFP(x, type) : b_.CreateUIToFP(x, type);
  }

  bool ConvertsByHalves(Value* x) const { return emitter_.target.converts_by_halves && x->getType()->isVectorTy(); }

  // LLVM's own saturating conversions go lane by lane on x86.
  Value* Saturate(math::Value x, llvm::Type* type) {
    const int bits = BitWidth(op_.result_type);
    const bool to_signed = IsSigned(op_.result_type);
    const int digits = to_signed ? bits - 1 : bits;
    const double end = std::ldexp(1.0, digits);
    const math::Value number = to_signed ? math::Select(x == x, AtLeast(x, -end), 0.0) : math::Select(0.0 < x, x, 0.0);
    if (bits < 32) return b_.CreateTrunc(b_.CreateFPToSI(AtMost(number, end - 1).ir, TypeLike(x.ir, S32)), type);
    const auto truncate = [&](math::Value v) {
      if (bits == 64 && ConvertsByHalves(v.ir)) return TruncateByHalves(ToF64(v)).ir;
      return to_signed ? b_.CreateFPToSI(v.ir, type) : b_.CreateFPToUI(v.ir, type);
    };
    if (digits <= x.mantissa_bits()) return truncate(AtMost(number, end - 1));
    // A lane that is out of range is poison, but is not selected.
    Value* truncated = truncate(number);
    return Select((end <= x).ir, llvm::ConstantInt::get(type, llvm::APInt::getLowBitsSet(bits, digits)), truncated);
  }

  math::Value FloatArithmetic(math::Value x, math::Value y) {
    if (op_.accuracy != Accuracy::kDefault && !emitter_.target.is_gpu) return CallExtended(op_.opcode, x);
    // libdevice builds on a GPU's own instructions for exp2, log2 and rsqrt, and so is shorter than our polynomials.
    if (emitter_.target.is_gpu && IsMathFunction(op_) && op_.opcode != kLogistic)
      return y.ir ? math::CallLibrary(op_.opcode, {x, y}) : math::CallLibrary(op_.opcode, {x});
    switch (op_.opcode) {
      case kAdd:
        return x + y;
      case kSubtract:
        return x - y;
      case kMultiply:
        return x * y;
      case kDivide:
        return x / y;
      case kNegate:
        return -x;
      case kAbs:
        return Abs(x);
      case kSign:
        return math::Select(0.0 < Abs(x), CopySign(1.0, x), x);
      case kIsFinite:
        return Abs(x) < std::numeric_limits<double>::infinity();
      case kFloor:
        return Round(x, math::Rounding::kDown);
      case kCeil:
        return Round(x, math::Rounding::kUp);
      case kRoundNearestEven:
        return Round(x, math::Rounding::kNearestEven);
      case kRoundNearestAfz:
        return Round(x, math::Rounding::kNearestAway);
      case kSqrt:
        return Sqrt(x);
      case kRsqrt:
        // The processor's estimate, once refined and mended at 0 and infinity, is no shorter and differs by vendor.
        return 1.0 / Sqrt(x);
      case kExp:
        return Exp(x);
      case kExp2:
        return Exp2(x);
      case kExpm1:
        return Expm1(x);
      case kLog:
        return Log(x);
      case kLog2:
        return Log2(x);
      case kLog1p:
        return Log1p(x);
      case kTanh:
        return Tanh(x);
      case kLogistic:
        return Logistic(x);
      case kErf:
        return Erf(x);
      case kSin:
        return Sin(x);
      case kCos:
        return Cos(x);
      case kPower:
        return Pow(x, y);
      case kTan:
        return Tan(x);
      case kAsin:
        return Asin(x);
      case kAcos:
        return Acos(x);
      case kSinh:
        return Sinh(x);
      case kCosh:
        return Cosh(x);
      case kAsinh:
        return Asinh(x);
      case kAcosh:
        return Acosh(x);
      case kAtanh:
        return Atanh(x);
      case kCbrt:
        return Cbrt(x);
      case kAtan2:
        return Atan2(x, y);
      case kRemainder:
        return Remainder(x, y);
      default:
        llvm::report_fatal_error("not an operation on floats");
    }
  }

  Value* IntegerArithmetic(Value* x, Value* y) {
    switch (op_.opcode) {
      case kAdd:
        return bits_ == 1 ? b_.CreateOr(x, y) : b_.CreateAdd(x, y);
      case kSubtract:
        return b_.CreateSub(x, y);
      case kMultiply:
        return b_.CreateMul(x, y);
      case kMulhi:
        return HighProduct(x, y);
      case kDivide:
      case kRemainder:
        return Divide(x, y);
      case kPower:
        return IntegerPower(x, y);
      case kNegate:
        return b_.CreateNeg(x);
      case kAbs:
        return is_signed_ ? b_.CreateBinaryIntrinsic(Intrinsic::abs, x, b_.getFalse()) : x;
      case kSign: {
        Value* at_most_one = Extreme(/*maximum=*/false, x, IntegerLike(x, 1));
        return is_signed_ ? Extreme(/*maximum=*/true, at_most_one, AllOnesLike(x)) : at_most_one;
      }
      case kAnd:
        return b_.CreateAnd(x, y);
      case kOr:
        return b_.CreateOr(x, y);
      case kXor:
        return b_.CreateXor(x, y);
      case kNot:
        return b_.CreateNot(x);
      case kShiftLeft:
      case kShiftRightLogical:
      case kShiftRightArithmetic:
        return Shift(x, y);
      case kClz:
        return b_.CreateBinaryIntrinsic(Intrinsic::ctlz, x, b_.getFalse());
      case kPopulationCount:
        return b_.CreateUnaryIntrinsic(Intrinsic::ctpop, x);
      default:  // The roundings.
        return x;
    }
  }

  Value* Shift(Value* x, Value* count) {
    Value* last = IntegerLike(x, bits_ - 1);
    if (op_.opcode == kShiftRightArithmetic) {
      return b_.CreateAShr(x, b_.CreateBinaryIntrinsic(Intrinsic::umin, count, last));
    }
    // NVPTX drops the select below, since PTX's shifts saturate. But those read only 32 bits of the count.
    if (emitter_.target.is_gpu && bits_ == 64 && !ConstantInteger(count))
      count = b_.CreateBinaryIntrinsic(Intrinsic::umin, count, IntegerLike(x, bits_));
    Value* shifted = op_.opcode == kShiftLeft ? b_.CreateShl(x, count) : b_.CreateLShr(x, count);
    return Select(b_.CreateICmpULE(count, last), shifted, IntegerLike(x, 0));
  }

  Value* HighProduct(Value* x, Value* y) {
    llvm::Type* wide = x->getType()->getWithNewBitWidth(2 * bits_);
    Value* wide_x = b_.CreateIntCast(x, wide, is_signed_);
    Value* product = b_.CreateMul(wide_x, b_.CreateIntCast(y, wide, is_signed_));
    return b_.CreateTrunc(b_.CreateLShr(product, bits_), x->getType());
  }

  Value* DivideLaneByLane(Value* x, Value* y) {
    if (op_.opcode == kDivide) return is_signed_ ? b_.CreateSDiv(x, y) : b_.CreateUDiv(x, y);
    return is_signed_ ? b_.CreateSRem(x, y) : b_.CreateURem(x, y);
  }

  // Most 64-bit integers are small enough to go into the mantissa of a power of two, and to be divided as f64.
  Value* DivideLongs(math::Value x, math::Value y) {
    const double offset = is_signed_ ? 0x1p51 : 0;
    const math::Value shifter = FromBits(x.Constant(0)).Constant(0x1p52 + offset);
    const math::Value dividend = FromBits(x + Bits(shifter));
    const math::Value divisor = FromBits(y + Bits(shifter));
    const math::Value a = dividend - shifter;
    const math::Value b = divisor - shifter;
    const math::Value quotient = Round(a / b, math::Rounding::kTowardZero);
    const math::Value usual =
        Bits((op_.opcode == kDivide ? quotient : MulAdd(-quotient, b, a)) + shifter) - Bits(shifter);
    const math::Value shifted_x = x + offset;
    const math::Value is_large = Math(b_.CreateIsNotNull(((shifted_x | (y + offset)) >> 52).ir));
    return SelectRarely(is_large, [&] { return math::Values{Math(DivideLaneByLane(x.ir, y.ir))}; }, {usual})[0].ir;
  }

  // For a divisor that cannot trap.
  Value* SafeDivide(Value* x, Value* y) {
    if (!x->getType()->isVectorTy() || llvm::isa<llvm::Constant>(y) || emitter_.target.is_gpu)
      return DivideLaneByLane(x, y);
    // CPUs divide no vectors of integers. A float that holds the operands cannot round a quotient up to an integer.
    if (bits_ == 64) return DivideLongs(Math(x), Math(y));
    llvm::Type* real = TypeLike(x, bits_ <= 16 ? F32 : F64);
    const auto to_real = [&](Value* v) { return is_signed_ ? b_.CreateSIToFP(v, real) : b_.CreateUIToFP(v, real); };
    Value* dividend = to_real(x);
    Value* ratio = b_.CreateFDiv(dividend, to_real(y));
    Value* quotient = is_signed_ ? b_.CreateFPToSI(ratio, x->getType()) : b_.CreateFPToUI(ratio, x->getType());
    return op_.opcode == kDivide ? quotient : b_.CreateSub(x, b_.CreateMul(quotient, y));
  }

  Value* Divide(Value* x, Value* y) {
    Value* by_zero = b_.CreateIsNull(y);
    Value* traps = by_zero;
    const llvm::APInt* divisor = ConstantInteger(y);
    if (is_signed_ && (!divisor || divisor->isAllOnes())) {
      // Dividing the least integer by 1, in place of -1, gives both of the right answers.
      Value* is_least = b_.CreateICmpEQ(x, llvm::ConstantInt::get(x->getType(), llvm::APInt::getSignMask(bits_)));
      traps = b_.CreateOr(by_zero, b_.CreateAnd(is_least, b_.CreateICmpEQ(y, AllOnesLike(y))));
    }
    Value* result = SafeDivide(x, Select(traps, IntegerLike(y, 1), y));
    return Select(by_zero, op_.opcode == kDivide ? AllOnesLike(x) : x, result);
  }

  Value* IntegerPower(Value* base, Value* exponent) {
    // A negative exponent gives 0, but for the bases 1 and -1, where only its last bit matters.
    Value* one = IntegerLike(base, 1);
    Value* result = one;
    if (is_signed_) {
      Value* negative = b_.CreateIsNeg(exponent);
      Value* size = b_.CreateBinaryIntrinsic(Intrinsic::abs, base, b_.getFalse());
      result = Select(negative, b_.CreateZExt(b_.CreateICmpEQ(size, one), base->getType()), one);
      exponent = Select(negative, b_.CreateAnd(exponent, one), exponent);
    }
    const llvm::APInt* constant = ConstantInteger(exponent);
    if (!constant) return PowerLoop(result, base, exponent);
    for (uint64_t rest = constant->getZExtValue(); rest != 0; rest >>= 1) {
      if (rest & 1) result = result == one ? base : b_.CreateMul(result, base);
      if (rest > 1) base = b_.CreateMul(base, base);
    }
    return result;
  }

  // factor * base^exponent, by squaring until no lane has bits left.
  Value* PowerLoop(Value* factor, Value* base, Value* exponent) {
    const auto step = [&](math::Values& state) {
      Value *&product = state[0].ir, *&square = state[1].ir, *&rest = state[2].ir;
      Value* odd = b_.CreateIsNotNull(b_.CreateAnd(rest, 1));
      product = Select(odd, b_.CreateMul(product, square), product);
      square = b_.CreateMul(square, square);
      rest = bits_ == 1 ? IntegerLike(rest, 0) : b_.CreateLShr(rest, 1);
      return Math(b_.CreateIsNotNull(rest));
    };
    return math::RepeatWhileAny({Math(factor), Math(base), Math(exponent)}, step)[0].ir;
  }

  math::Emitter& emitter_;
  llvm::IRBuilderBase& b_;
  const ElementwiseOp& op_;
  const int bits_;  // Of the operands, like is_signed_.
  const bool is_signed_;
};

}  // namespace

bool IsMathFunction(const ElementwiseOp& op) {
  return IsFloat(op.operand_type) && HasTrait(op.opcode, kCostly) && op.opcode != kDivide && op.opcode != kSqrt;
}

Value* EmitElementwise(math::Emitter& emitter, const ElementwiseOp& op, absl::Span<Value* const> operands) {
  return ElementwiseEmitter(emitter, op).Emit(operands);
}

}  // namespace xla
