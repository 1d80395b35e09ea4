#include "xla/backends/cpu/schedule/library_steps.h"

#include <functional>
#include <limits>
#include <numeric>
#include <utility>

#include "absl/algorithm/container.h"
#include "xla/analysis/reducers.h"
#include "xla/base/status.h"
#include "xla/collectives/collective.h"
#include "xla/ir/attribute_syntax.h"
#include "xla/kernels/small_matrices.h"

namespace xla::cpu {
namespace {

using enum HloOpcode;

constexpr double kCollectiveCyclesPerByte = 0.25;
constexpr double kCollectiveCycles = 2'000;  // As long as the devices take to pass a thread on.

absl::Status HasNoCode(const HloInstruction& x) {
  return Unimplemented(x.Where(), ": the cpu backend has no code for ", OpcodeName(x.opcode()), " on ", x.shape());
}

// For each byte of the operands, on typical shapes.
double LibraryCyclesPerByte(const HloInstruction& x) {
  if (x.Is(kPrefixScan)) return 0.25;
  if (x.Is(kPackedFft)) return 0.5;
  return x.Is(kSortByKeys) || x.Is(kTopK) ? 2 : 8;
}

bool IsWide(const HloInstruction* x) { return BitWidth(x->type()) >= 32; }

kernels::Element ElementOf(PrimitiveType type, ElementFormat format = ElementFormat::kPlain) {
  using enum kernels::Element;
  if (format != ElementFormat::kPlain) return format == ElementFormat::kBf16 ? kBf16 : kF16;
  if (IsFloat(type)) return type == F32 ? kF32 : kF64;
  if (ByteWidth(type) == 1) return type == S8 ? kS8 : kU8;
  return ByteWidth(type) == 2 ? kS16 : ByteWidth(type) == 4 ? kS32 : kS64;
}

step::Contract Contract(const HloInstruction& x, Plan& plan) {
  kernels::Axis masked = {};
  std::vector<step::Contract::Part> parts(x.ints(Attr::kResultOffsets).size());
  const size_t loops = x.ints(Attr::kSizes).size() / parts.size();
  for (size_t part = 0; part < parts.size(); ++part) {
    kernels::Axes axes;
    for (size_t i = part * loops; i < (part + 1) * loops; ++i) {
      axes.push_back({x.ints(Attr::kSizes)[i], x.ints(Attr::kLhsStrides)[i], x.ints(Attr::kRhsStrides)[i],
                      x.ints(Attr::kResultStrides)[i]});
    }
    for (const int64_t loop : x.ints(Attr::kMaskedLoop)) masked = std::exchange(axes[loop], {1, 0, 0, 0});
    parts[part] = {x.ints(Attr::kLhsOffsets)[part], x.ints(Attr::kRhsOffsets)[part], x.ints(Attr::kResultOffsets)[part],
                   plan.Append<kernels::Axis>(kernels::Simplified(axes))};
  }
  using enum kernels::Semiring;
  const auto combiner = x.as<HloOpcode>(Attr::kCombiner);
  const kernels::Arithmetic arithmetic = {ElementOf(x.operand(0)->type(), x.as<ElementFormat>(Attr::kLhsFormat)),
                                          ElementOf(x.operand(1)->type(), x.as<ElementFormat>(Attr::kRhsFormat)),
                                          ElementOf(x.type()),
                                          combiner == kAdd       ? kPlusTimes
                                          : combiner == kMinimum ? kMinPlus
                                                                 : kMaxPlus,
                                          !x.ints(Attr::kOutputAliases).empty(),
                                          x.as<bool>(Attr::kIsRepeated)};
  return {arithmetic, plan.Append<step::Contract::Part>(parts), x.as<bool>(Attr::kIsShifted), masked,
          masked.size > 0 && x.operand(x.integer(Attr::kIsShifted) ? 4 : 2)->dims().empty()};
}

absl::StatusOr<Step::Action> Scan(const HloInstruction& x) {
  using kernels::ScanOperation;
  const auto combiner = x.as<HloOpcode>(Attr::kCombiner);
  const bool compares = combiner == kMaximum || combiner == kMinimum;
  if (!IsWide(&x) || (compares && IsUnsigned(x.type()))) return HasNoCode(x);
  const ScanOperation operation = combiner == kAdd        ? ScanOperation::kAdd
                                  : combiner == kMultiply ? ScanOperation::kMultiply
                                  : combiner == kMaximum  ? ScanOperation::kMaximum
                                                          : ScanOperation::kMinimum;
  const int64_t dimension = x.integer(Attr::kDimension);
  return step::Scan{x.type(),
                    operation,
                    x.integer(Attr::kReverse) != 0,
                    Product(x.dims().first(dimension)),
                    x.dims()[dimension],
                    Product(x.dims().subspan(dimension + 1)),
                    StartOfScan(x).GetBits(0)};
}

step::Fft Fft(const HloInstruction& x, Plan& plan) {
  const auto type = x.as<FftType>(Attr::kFftType);
  const IntSpan lengths = x.ints(Attr::kFftLength);
  const int64_t batch_rank = x.shape().rank() - std::ssize(lengths) - (type == FftType::IRFFT ? 0 : 1);
  return {x.type(), type == FftType::IFFT || type == FftType::IRFFT, type == FftType::RFFT || type == FftType::IRFFT,
          Product(x.dims().first(batch_rank)), plan.Append(lengths)};
}

step::Sort::Key KeyOf(const HloInstruction& x, int64_t operand, bool total_order, bool descending) {
  using enum kernels::KeyOrder;
  const PrimitiveType type = x.operand(operand)->type();
  return {operand, ByteWidth(type),
          IsFloat(type)    ? (total_order ? kTotal : kNumeric)
          : IsSigned(type) ? kSigned
                           : kUnsigned,
          descending};
}

absl::StatusOr<Step::Action> Sort(const HloInstruction& x, Plan& plan) {
  const IntSpan dims = x.operand(0)->dims();
  const int64_t dimension = x.Is(kTopK) ? std::ssize(dims) - 1 : x.integer(Attr::kDimension);
  const int64_t rows = Product(dims.first(dimension)), length = dims[dimension];
  if (length > std::numeric_limits<int32_t>::max())
    return Unimplemented(x.Where(), ": rows of ", length, " elements are too large to sort: the limit is 2^31 - 1");
  if (rows * length != Product(dims) || (x.Is(kTopK) && !IsWide(x.operand(0)))) return HasNoCode(x);
  if (x.Is(kTopK)) return step::TopK{rows, length, x.integer(Attr::kK), KeyOf(x, 0, true, x.integer(Attr::kLargest))};
  std::vector<step::Sort::Key> keys;
  for (const int64_t operand : x.ints(Attr::kKeys)) {
    keys.push_back(KeyOf(x, operand, x.ints(Attr::kTotalOrders)[keys.size()], x.ints(Attr::kDescending)[keys.size()]));
  }
  const Ints sources = x.Is(kSort) ? Sequence(x.operand_count()) : ToInts(x.ints(Attr::kPayloads));
  std::vector<step::Sort::Payload> payloads;
  for (const Shape& leaf : x.shape().Leaves())
    payloads.push_back({sources[payloads.size()], ByteWidth(leaf.element_type())});
  return step::Sort{rows, length, plan.Append<step::Sort::Key>(keys), plan.Append<step::Sort::Payload>(payloads)};
}

// Complex arrays have a last dimension of 2 by now.
step::SparseProduct SparseProduct(const HloInstruction& x) {
  const IntSpan values = x.operand(0)->dims();
  const bool is_complex = values.size() == 2;
  using enum kernels::SparseProblem::Type;
  return {.rows = x.dims()[0],
          .depth = x.operand(3)->dims()[0],
          .width = Product(x.dims().subspan(1)) / (is_complex ? 2 : 1),
          .entries = values[0],
          .type = x.type() == F32   ? kF32
                  : x.type() == F64 ? kF64
                  : x.type() == S32 ? kS32
                                    : kS64,
          .is_complex = is_complex,
          .has_wide_indices = x.operand(1)->type() == S64};
}

static_assert(static_cast<int>(MatrixRoutine::kSvd) == static_cast<int>(kernels::MatrixRoutine::kSvd));

step::Matrices Matrices(const HloInstruction& x) {
  const bool is_complex = x.integer(Attr::kIsComplex);
  const auto routine = x.as<MatrixRoutine>(Attr::kRoutine);
  const auto transpose = x.as<TransposeMode>(Attr::kTransposeA);
  const auto dims_of = [&](const HloInstruction& array) {
    return array.dims().first(array.dims().size() - is_complex);
  };
  const IntSpan dims = dims_of(*x.operand(routine == MatrixRoutine::kTriangularSolve));
  return {.routine = x.as<kernels::MatrixRoutine>(Attr::kRoutine),
          .is_double = x.operand(0)->type() == F64,
          .is_complex = is_complex,
          .lower = x.as<bool>(Attr::kLower),
          .left_side = x.as<bool>(Attr::kLeftSide),
          .unit_diagonal = x.as<bool>(Attr::kUnitDiagonal),
          .transpose = transpose != TransposeMode::kNoTranspose,
          .conjugate = transpose == TransposeMode::kAdjoint,
          .vectors = x.as<kernels::MatrixProblem::Vectors>(Attr::kVectors),
          .batch = Product(dims.first(dims.size() - 2)),
          .rows = dims[dims.size() - 2],
          .columns = dims.back(),
          .reflectors = routine == MatrixRoutine::kFormQ ? dims_of(*x.operand(1)).back() : 0};
}

}  // namespace

bool IsStep(const HloInstruction& x) {
  constexpr HloOpcode kOthers[] = {kFusion,        kWhile,           kConditional, kParameter, kConstant,
                                   kTuple,         kGetTupleElement, kReshape,     kBitcast,   kOptimizationBarrier,
                                   kUninitialized, kAfterAll};
  return !absl::c_linear_search(kOthers, x.opcode());
}

absl::StatusOr<Step::Action> ActionFor(const HloInstruction& x, Plan& plan) {
  switch (x.opcode()) {
    case kCustomCall:
    case kInfeed:
    case kOutfeed:
      return step::HostCall{x.opcode(), x.integer(Attr::kSite) - 1, std::ssize(TupleOfShapes(x.operands()).Leaves())};
    case kCommunicate:
      return step::Communicate{plan.Append<int64_t>(Collective::Encode(x)), plan.Append<char>(x.Where())};
    case kDeviceId:
      return step::DeviceId();
    case kSeed:
      return step::Seed();
    case kContract:
      return Contract(x, plan);
    case kCsrProduct:
      return SparseProduct(x);
    case kMatrixRoutine:
      return Matrices(x);
    case kPackedFft:
      return Fft(x, plan);
    case kPrefixScan:
      return Scan(x);
    case kSort:
    case kSortByKeys:
    case kTopK:
      return Sort(x, plan);
    default:
      return HasNoCode(x);
  }
}

// Those are the last kinds of action.
bool OnlyComputes(const Step::Action& action) { return action.index() >= Step::Action(step::Matrices()).index(); }

bool CanRunInParts(const Step::Action& action, const Plan& plan) {
  const auto* contract = std::get_if<step::Contract>(&action);
  return contract && contract->masked.size == 0 && (contract->parts.size == 1 || !contract->arithmetic.accumulates) &&
         std::ranges::all_of(plan[contract->parts],
                             [&](const auto& part) { return kernels::CanContractInParts(plan[part.axes]); });
}

double CyclesOfStep(const HloInstruction& x, const Machine& machine) {
  constexpr int64_t kMinLanes = 2;
  if (x.Is(kContract)) {
    constexpr double kCyclesPerMovedVector = 4;
    const double lanes = static_cast<double>(machine.vector_bytes) / ByteWidth(x.type());
    const IntSpan sizes = x.ints(Attr::kSizes);
    const size_t loops = sizes.size() / x.ints(Attr::kResultOffsets).size();
    double products = 0;
    for (size_t first = 0; first < sizes.size(); first += loops)
      products += std::accumulate(&sizes[first], &sizes[first] + loops, 1.0, std::multiplies());
    // Its operands may be parts of far larger arrays.
    const double moved =
        std::min(products, static_cast<double>(x.shape().elements() + x.operand(1)->shape().elements()));
    return (products / machine.instructions_per_cycle + kCyclesPerMovedVector * moved) / lanes;
  }
  if (x.Is(kCsrProduct)) return kernels::CyclesOf(SparseProduct(x));
  if (x.Is(kMatrixRoutine))
    return static_cast<double>(CeilDiv(Matrices(x).batch, kMinLanes)) * kernels::CyclesOfGroup(Matrices(x));
  if (x.Is(kCustomCall) || x.Is(kInfeed) || x.Is(kOutfeed)) return std::numeric_limits<double>::infinity();
  double bytes = x.Is(kCommunicate) ? static_cast<double>(x.shape().bytes()) : 0;
  for (const HloInstruction* operand : x.operands()) bytes += static_cast<double>(operand->shape().bytes());
  return x.Is(kCommunicate) ? kCollectiveCycles + kCollectiveCyclesPerByte * bytes : LibraryCyclesPerByte(x) * bytes;
}

}  // namespace xla::cpu
