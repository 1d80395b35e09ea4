#include <cmath>
#include <limits>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "xla/codegen/elementwise_kernel.h"
#include "xla/evaluator/evaluator.h"
#include "xla/testing/filecheck.h"
#include "xla/testing/literal_matchers.h"

namespace xla {
namespace {

using enum HloOpcode;

constexpr PrimitiveType kIntegers[] = {S8, S16, S32, S64, U8, U16, U32, U64};
constexpr PrimitiveType kAllTypes[] = {PRED, S8, S16, S32, S64, U8, U16, U32, U64, F32, F64};
constexpr int kLaneCounts[] = {1, 6, 16};
constexpr int kCommonMultiple = 48;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

std::vector<Literal> Edges(PrimitiveType type) {
  if (type == PRED) return {Literal::FromInteger(PRED, 0), Literal::FromInteger(PRED, 1)};
  std::vector<Literal> edges;
  if (IsInteger(type)) {
    const uint64_t bits = BitWidth(type);
    const uint64_t top = uint64_t{1} << (bits - 1);
    for (uint64_t size : std::vector<uint64_t>{0, 1, 2, 3, 7, bits - 1, bits, top - 1, top, top + (top >> 24) + 1}) {
      for (uint64_t value : {size, -size}) edges.push_back(Literal::FromInteger(type, value));
    }
    // Around the limits of division as f64.
    for (int64_t value : {int64_t{1} << 51, int64_t{1} << 52}) {
      for (int64_t near : {value - 1, value, -value, -value - 1}) {
        if (bits == 64) edges.push_back(Literal::FromInteger(type, near));
      }
    }
    return edges;
  }
  std::vector<double> sizes = {0, 0x1p-149, 0x1p-1074, 0.5 - 0x1p-25, 0.5 - 0x1p-54, 0.5, 1, 1.5, 2.5, kInfinity, kNan};
  for (int exponent : {7, 8, 15, 16, 23, 31, 32, 52, 63, 64}) {
    const double power = std::ldexp(1.0, exponent);
    sizes.insert(sizes.end(), {power, power + 1, power - 0.5, power * (1 - 0x1p-24), power * (1 - 0x1p-53)});
  }
  for (double size : sizes) {
    for (double value : {size, -size}) edges.push_back(Literal::FromDouble(type, value));
  }
  return edges;
}

// Every pair of edge values in the first two operands, and random values elsewhere.
std::vector<Literal> Operands(const ElementwiseKernel& kernel) {
  const std::vector<PrimitiveType> types = kernel.op.OperandTypes();
  const int64_t edge_count = Edges(kernel.op.operand_type).size();
  const int64_t pairs = types.size() == 1 || kernel.constant ? edge_count : edge_count * edge_count;
  const int64_t count = (pairs / kCommonMultiple + 4) * kCommonMultiple;
  std::vector<Literal> operands;
  for (int k = 0; k < types.size(); ++k) {
    Literal& operand = operands.emplace_back(RandomLiteral(Shape(types[k], {count}), k, RandomValues::kAnyBits));
    const std::vector<Literal> edges = Edges(types[k]);
    for (int64_t i = 0; k < 2 && i < pairs; ++i) {
      operand.SetBits(i, edges[(k == 0 ? i : i / edge_count) % edges.size()].GetBits(0));
    }
  }
  for (int64_t i = 0; kernel.constant && i < count; ++i) operands.back().SetBits(i, kernel.constant->GetBits(0));
  return operands;
}

Literal Expected(const ElementwiseOp& op, const std::vector<Literal>& operands) {
  HloComputation computation("test");
  for (const Literal& operand : operands) computation.AddParameter(operand.shape());
  Attributes attributes;
  if (op.opcode == kCompare)
    attributes.SetInt(Attr::kDirection, op.direction).SetInt(Attr::kTotalOrder, op.total_order);
  const Shape shape(op.result_type, operands[0].shape().dimensions());
  return EvaluateInstruction(*computation.Add(op.opcode, shape, computation.parameters(), attributes), operands)
      .value();
}

void ExpectExact(const ElementwiseOp& op, const std::optional<Literal>& constant = std::nullopt) {
  ElementwiseKernel kernel{.op = op, .constant = constant};
  const std::vector<Literal> operands = Operands(kernel);
  const Literal expected = Expected(op, operands);
  for (std::string_view instruction_set : HostInstructionSets()) {
    const bool has_f16 = op.operand_type == F16 || op.result_type == F16;
    if (has_f16 && !CpuMachine(instruction_set)->converts_f16) continue;
    for (int lanes : kLaneCounts) {
      if (constant && lanes != kLaneCounts[1]) continue;
      kernel.target = CpuMachine(instruction_set).value();
      kernel.lanes = lanes;
      EXPECT_TRUE(Equal(expected, kernel.Run(operands)))
          << OpcodeName(op.opcode) << " from " << TypeName(op.operand_type) << " to " << TypeName(op.result_type)
          << " on " << lanes << " lanes of " << instruction_set
          << (constant ? absl::StrCat(" with the constant bits ", absl::Hex(constant->GetBits(0))) : "");
    }
  }
  // Whether or not the host can run it.
  kernel.target = CpuMachine("avx512").value();
  kernel.lanes = kCommonMultiple / 2;
  EXPECT_EQ(kernel.Compile(CodeFormat::kObject).status(), absl::OkStatus()) << OpcodeName(op.opcode);
}

void ExpectExact(absl::Span<const HloOpcode> opcodes, absl::Span<const PrimitiveType> types) {
  for (HloOpcode opcode : opcodes) {
    for (PrimitiveType type : types) ExpectExact({opcode, type, type});
  }
}

TEST(Elementwise, IntegerArithmeticWrapsAndNeverTraps) {
  ExpectExact({kAdd, kSubtract, kMultiply, kMulhi, kDivide, kRemainder, kPower, kNegate, kAbs, kSign}, kIntegers);
}

TEST(Elementwise, BitOperations) {
  ExpectExact({kShiftLeft, kShiftRightLogical, kShiftRightArithmetic, kClz, kPopulationCount}, kIntegers);
  ExpectExact({kAnd, kOr, kXor, kNot}, {PRED, S8, U64});
}

TEST(Elementwise, PredArithmeticIsLogic) { ExpectExact({kAdd, kMultiply}, {PRED}); }

TEST(Elementwise, FloatArithmetic) {
  ExpectExact({kAdd, kSubtract, kMultiply, kDivide, kRemainder, kFma, kNegate, kAbs, kSign, kSqrt}, {F32, F64});
  ExpectExact({kFloor, kCeil, kRoundNearestEven, kRoundNearestAfz}, {F32, F64});
  for (PrimitiveType type : {F32, F64}) ExpectExact({kIsFinite, PRED, type});
}

TEST(Elementwise, Choices) { ExpectExact({kMaximum, kMinimum, kClamp, kSelect}, {PRED, S8, U16, S64, U64, F32, F64}); }

TEST(Elementwise, Comparisons) {
  using enum ComparisonDirection;
  for (ComparisonDirection direction : {kEq, kNe, kGe, kGt, kLe, kLt}) {
    for (PrimitiveType type : {PRED, S32, U8, F32, F64}) ExpectExact({kCompare, PRED, type, direction});
    for (PrimitiveType type : {F32, F64}) ExpectExact({kCompare, PRED, type, direction, /*total_order=*/true});
  }
}

TEST(Elementwise, ConversionsSaturateAndRoundOnce) {
  for (PrimitiveType from : kAllTypes) {
    for (PrimitiveType to : kAllTypes) ExpectExact({kConvert, to, from});
  }
  for (PrimitiveType narrow : {F16, BF16}) {
    ExpectExact({kConvert, narrow, F32});
    ExpectExact({kConvert, F32, narrow});
    ExpectExact({kBitcastConvert, narrow, U16});
  }
  ExpectExact({kBitcastConvert, S32, F32});
  ExpectExact({kBitcastConvert, F64, U64});
}

TEST(Elementwise, ConstantOperandsKeepTheMeaning) {
  for (HloOpcode opcode : {kDivide, kRemainder, kPower, kShiftLeft, kShiftRightLogical, kShiftRightArithmetic}) {
    for (PrimitiveType type : {S32, U8}) {
      for (const Literal& constant : Edges(type)) ExpectExact({opcode, type, type}, constant);
    }
  }
  for (HloOpcode opcode : {kMaximum, kMinimum}) {
    for (double bound : {0.0, -0.0, 1.0, -1.0, kInfinity, -kInfinity, kNan}) {
      ExpectExact({opcode, F32, F32}, Literal::FromDouble(F32, bound));
    }
  }
}

std::string Assembly(std::string_view instruction_set, const ElementwiseOp& op,
                     const std::optional<Literal>& constant = std::nullopt) {
  const Machine target = CpuMachine(instruction_set).value();
  const ElementwiseKernel kernel{target, op, target.vector_bytes / ByteWidth(op.operand_type), constant};
  return kernel.Compile(CodeFormat::kAssembly).value();
}

TEST(ElementwiseCode, MathIsOneBlockOfFullVectorsOnAvx512) {
  for (HloOpcode opcode : {kExp, kExp2, kExpm1, kLog, kLog2, kLog1p, kTanh, kLogistic, kErf, kPower, kAsin, kAcos,
                           kAtan2, kSinh, kCosh, kAsinh, kAcosh, kAtanh, kCbrt}) {
    for (PrimitiveType type : {F32, F64}) {
      EXPECT_TRUE(FileCheck(Assembly("avx512", {opcode, type, type}), R"(
        CHECK: Inner Loop Header
        CHECK-NOT: {{call|xmm|[[:space:]]j}}
        CHECK: vfmadd{{[0-9]+p[sd].*}}%zmm
        CHECK-NOT: {{call|xmm|[[:space:]]j}}
        CHECK: vmov{{up[sd]|dqu64}} %zmm{{[0-9]+}}, (%r)"))
          << OpcodeName(opcode) << " " << TypeName(type);
    }
  }
}

TEST(ElementwiseCode, RareCasesAreVectorCodeOffTheHotPath) {
  for (HloOpcode opcode : {kSin, kTan, kRemainder}) {
    EXPECT_TRUE(FileCheck(Assembly("avx512", {opcode, F32, F32}), R"(
      CHECK-NOT: call
      CHECK: kortestw
      CHECK-NEXT: j{{n?e}}
      CHECK: callq .L
      CHECK-NOT: call
      CHECK: vrndscalep{{.*}}%zmm
      CHECK-NOT: call)"))
        << OpcodeName(opcode);
  }
}

TEST(ElementwiseCode, ConstantsGiveTheCheapForm) {
  EXPECT_TRUE(FileCheck(Assembly("avx2", {kMaximum, F32, F32}, Literal::FromDouble(F32, 2)), R"(
    CHECK: vmaxps (%r
    CHECK-NEXT: vmovups)"));
  EXPECT_TRUE(FileCheck(Assembly("avx2", {kShiftRightArithmetic, S32, S32}, Literal::FromInteger(S32, 5)), R"(
    CHECK: vpsrad $5
    CHECK-NEXT: vmovdqu)"));
  EXPECT_TRUE(FileCheck(Assembly("avx2", {kDivide, S32, S32}, Literal::FromInteger(S32, 7)), R"(
    CHECK: vpmuldq
    CHECK-NOT: {{div|vpcmp}})"));
}

TEST(ElementwiseCode, StaysInVectors) {
  EXPECT_TRUE(FileCheck(Assembly("avx2", {kConvert, S32, F32}), "CHECK: vcvttps2dq {{.*}}%ymm"));
  EXPECT_TRUE(FileCheck(Assembly("avx512", {kConvert, U64, F64}), "CHECK: vcvttpd2uqq {{.*}}%zmm"));
  EXPECT_TRUE(FileCheck(Assembly("avx2", {kRemainder, S32, S32}), "CHECK: vdivpd {{.*}}%ymm"));
  EXPECT_TRUE(FileCheck(Assembly("avx2", {kRemainder, S64, S64}), "CHECK: vdivpd {{.*}}%ymm"));
  EXPECT_TRUE(FileCheck(Assembly("avx2", {kConvert, F16, F32}), "CHECK: vcvtps2ph {{.*}}%ymm"));
  EXPECT_TRUE(FileCheck(Assembly("avx512", {kConvert, F32, F16}), "CHECK: vcvtph2ps {{.*}}%zmm"));
  EXPECT_TRUE(FileCheck(Assembly("baseline", {kFloor, F32, F32}), "CHECK: addps\nCHECK-NOT: call"));
  EXPECT_TRUE(FileCheck(Assembly("avx2", {kConvert, S64, F64}), "CHECK-NOT: vcvt\nCHECK: retq"));
  EXPECT_TRUE(FileCheck(Assembly("avx2", {kConvert, F64, S64}), "CHECK-NOT: vcvt\nCHECK: retq"));
}

TEST(ElementwiseCode, MaximumNeedsNoMaskOnAvx2) {
  const ElementwiseKernel kernel{CpuMachine("avx2").value(), {kMaximum, F32, F32}, 32};
  EXPECT_TRUE(FileCheck(kernel.Compile(CodeFormat::kAssembly).value(), R"(
    CHECK-NOT: {{vblend|vcmp}}
    CHECK-COUNT-4: vaddps)"));
}

TEST(ElementwiseCode, AssemblesForAGpu) {
  for (const ElementwiseOp& op : std::vector<ElementwiseOp>{
           {kMaximum, F32, F32}, {kDivide, S32, S32}, {kConvert, S8, F64}, {kLogistic, F32, F32}}) {
    const ElementwiseKernel kernel{NvptxMachine(80), op, 4};
    EXPECT_TRUE(AssemblesAsPtx(kernel.Compile(CodeFormat::kAssembly).value(), 80)) << OpcodeName(op.opcode);
  }
}

TEST(ElementwiseCode, RefusesLibraryFunctionsOnAGpu) {
  const ElementwiseKernel kernel{NvptxMachine(80), {kAtan2, F32, F32}, 4};
  const absl::Status status = kernel.Compile(CodeFormat::kAssembly).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kUnimplemented);
  EXPECT_THAT(status.message(), testing::HasSubstr("atan2f"));
}

}  // namespace
}  // namespace xla
