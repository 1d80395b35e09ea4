#include "xla/evaluator/evaluator.h"

#include <algorithm>
#include <new>
#include <utility>
#include <vector>

#include "xla/analysis/reducers.h"
#include "xla/base/status.h"
#include "xla/evaluator/collectives.h"
#include "xla/evaluator/indexing.h"
#include "xla/evaluator/leaves.h"
#include "xla/evaluator/operations.h"
#include "xla/executable/custom_call.h"
#include "xla/executable/executable.h"
#include "xla/runtime/float_mode.h"

namespace xla::evaluator {
namespace {

using enum HloOpcode;

bool HoldsNothing(const Shape& shape) {
  return shape.elements() == 0 && std::ranges::all_of(shape.tuple_shapes(), HoldsNothing);
}

Literal Elementwise(const HloInstruction& hlo, Operands operands) {
  Literal result(hlo.shape());
  const ScalarOperation operation(hlo);
  const Writer out(result);
  const auto operand = [&](size_t i) { return std::ref(operands[std::min(i, operands.size() - 1)]); };
  const auto step = [&](size_t i) { return operand(i).get().shape().rank() == 0 ? 0 : 1; };
  const Reader a(operand(0)), b(operand(1)), c(operand(2));
  const int64_t a_step = step(0), b_step = step(1), c_step = step(2);
  for (int64_t i = 0, count = hlo.shape().elements(); i < count; ++i) {
    out.Set(i, operation(a[i * a_step], b[i * b_step], c[i * c_step]));
  }
  return result;
}

Literal Map(const HloInstruction& hlo, Operands operands, ScalarFunction& function) {
  Literal result(hlo.shape());
  const Writer out(result);
  const std::vector<Reader> in(operands.begin(), operands.end());
  for (int64_t i = 0, count = hlo.shape().elements(); i < count; ++i) {
    for (size_t j = 0; j < in.size(); ++j) function.set_argument(j, in[j][i]);
    function.Call();
    out.Set(i, function.result());
  }
  return result;
}

// All bits set, which is NaN in most float types, so that a test notices when it is read.
Literal Poison(const Shape& shape) {
  Literal scalar(shape.WithDimensions({}));
  Writer(scalar).Set(0, {~uint64_t{0} >> std::max(0, 64 - BitWidth(shape.element_type())), ~uint64_t{0}});
  return Filled(shape.dimensions(), scalar);
}

// Whether the reducer's `i`th result is a sum of floats that nothing else enters.
bool IsFloatSum(const HloComputation& reducer, int64_t i = 0) {
  return PlainReducer(reducer, i) == kAdd && IsFloat(ComponentType(reducer.parameter(i)->type()));
}

// The `i`th result of a reduce or reduce-window, which is a float sum.
Literal WideSum(const HloInstruction& hlo, Operands operands, int64_t i) {
  const PrimitiveType type = hlo.operand(i)->type();
  const PrimitiveType wide = IsComplex(type) ? C128 : F64;
  ScalarFunction sum(wide);
  const Literal widened[] = {Convert(operands[i], wide), Convert(operands[operands.size() / 2 + i], wide)};
  return Convert(hlo.Is(kReduce) ? Reduce(hlo, widened, sum) : ReduceWindow(hlo, widened, sum), type);
}

// The operations that call nothing and cannot fail. Kept out of line, with its large frame, from the recursion.
[[gnu::noinline]] Literal Compute(const HloInstruction& hlo, std::vector<Literal>& operands) {
  switch (hlo.opcode()) {
    case kAddDependency:
    case kCopy:
    case kOptimizationBarrier:
    case kReshape:
    case kReshard:
      return std::move(operands[0]);
    case kBatchNormGrad:
    case kBatchNormInference:
    case kBatchNormTraining:
      return BatchNorm(hlo, operands);
    case kBitcast:
      return Bitcast(hlo, operands[0]);
    case kBroadcast:
      return Broadcast(hlo, operands[0]);
    case kCholesky:
      return Cholesky(hlo, operands[0]);
    case kConcatenate:
      return Concatenate(hlo, operands);
    case kConstant:
      return hlo.literal();
    case kConvolution:
      return Convolution(hlo, operands[0], operands[1]);
    case kDot:
      return Dot(hlo, operands[0], operands[1]);
    case kDynamicSlice:
      return DynamicSlice(hlo, operands);
    case kDynamicUpdateSlice:
      return DynamicUpdateSlice(std::move(operands[0]), operands[1], Operands(operands).subspan(2));
    case kFft:
      return Fft(hlo, operands[0]);
    case kGather:
      return Gather(hlo, operands[0], operands[1]);
    case kGetDimensionSize:
      return Literal::FromInteger(hlo.type(), hlo.operand(0)->dims()[hlo.integer(Attr::kDimension)]);
    case kGetTupleElement:
      return operands[0].tuple_elements()[hlo.integer(Attr::kIndex)];
    case kIota:
      return Iota(hlo);
    case kPad:
      return Pad(hlo, operands[0], operands[1]);
    case kReverse:
      return Reverse(hlo, operands[0]);
    case kRngBitGenerator:
      return RngBitGenerator(hlo, operands[0]);
    case kSlice:
      return Slice(hlo, operands[0]);
    case kTopK:
      return TopK(hlo, operands[0]);
    case kTranspose:
      return Transposed(operands[0], hlo.ints(Attr::kDimensions));
    case kTriangularSolve:
      return TriangularSolve(hlo, operands[0], operands[1]);
    case kTuple:
      return Literal::Tuple(std::move(operands));
    case kUninitialized:
      return Poison(hlo.shape());
    case kContract:
      return Contract(hlo, operands);
    case kPackedFft:
      return PackedFft(hlo, operands[0]);
    case kPrefixScan:
      return PrefixScan(hlo, operands[0]);
    case kSortByKeys:
      return SortByKeys(hlo, operands);
    case kUpdateSlice:
      return UpdateSlice(hlo, std::move(operands[0]), operands[1]);
    default:
      return hlo.Is(kBitcastConvert) && !hlo.IsElementwise() ? BitcastConvert(hlo, operands[0])
                                                             : Elementwise(hlo, operands);
  }
}

// Values are passed on at their last use, so that an update finds its array unshared and writes in place. The
// recursion is as deep as the calls, which the verifier limits.
class Evaluation {
 public:
  explicit Evaluation(const RunContext* context) : context_(context) {}

  absl::StatusOr<Literal> Apply(const HloInstruction& hlo, std::vector<Literal> operands) {
    try {
      ASSIGN_OR_RETURN(Literal result, Dispatch(hlo, operands));
      return hlo.shape().IsArray() && result.shape() != hlo.shape() ? result.Reinterpreted(hlo.shape())
                                                                    : std::move(result);
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError(absl::StrCat("Out of memory for the ", hlo.shape(), " of ", hlo.Where()));
    }
  }

  absl::StatusOr<Literal> Call(const HloComputation& computation, std::vector<Literal> arguments) {
    std::vector<int> uses_left(computation.size());
    for (const HloInstruction* hlo : computation.instructions()) {
      for (const HloInstruction* operand : hlo->operands()) ++uses_left[operand->id()];
    }
    ++uses_left[computation.root()->id()];
    std::vector<Literal> values(computation.size());
    for (const HloInstruction* hlo : computation.instructions()) {
      if (context_ && context_->cancelled->load(std::memory_order_relaxed)) {
        return absl::CancelledError(absl::StrCat("The run was cancelled at ", hlo->Where()));
      }
      if (hlo->Is(kParameter)) {
        values[hlo->id()] = std::move(arguments[hlo->integer(Attr::kIndex)]);
        continue;
      }
      if (hlo->Is(kGetTupleElement)) {  // Copying the whole tuple for each element would take quadratic time.
        const int tuple = hlo->operand(0)->id();
        values[hlo->id()] = values[tuple].tuple_elements()[hlo->integer(Attr::kIndex)];
        if (--uses_left[tuple] == 0) values[tuple] = Literal();
        continue;
      }
      std::vector<Literal> operands;
      operands.reserve(hlo->operand_count());
      for (const HloInstruction* operand : hlo->operands()) {
        Literal& value = values[operand->id()];
        operands.push_back(--uses_left[operand->id()] == 0 ? std::move(value) : value);
      }
      ASSIGN_OR_RETURN(values[hlo->id()], Apply(*hlo, std::move(operands)));
    }
    return std::move(values[computation.root()->id()]);
  }

 private:
  absl::StatusOr<Literal> Dispatch(const HloInstruction& hlo, std::vector<Literal>& operands) {
    if (HoldsNothing(hlo.shape()) && !hlo.HasSideEffect()) return Literal(hlo.shape());
    switch (hlo.opcode()) {
      case kCall:
      case kFusion:
      case kPinnedFusion:
      case kShardedEntry:
        return Call(*hlo.callee(), std::move(operands));
      case kConditional:
        return Conditional(hlo, operands);
      case kWhile:
        return While(hlo, std::move(operands));
      case kCsrProduct:
      case kMatrixRoutine:
        return Unimplemented(hlo.Where(), ": only a CPU's kernels run ", OpcodeName(hlo.opcode()));
      case kCustomCall:
      case kInfeed:
      case kOutfeed:
        return CallHost(hlo, operands);
      case kCommunicate:
      case kPerShard:
        return Unimplemented(hlo.Where(), ": ", OpcodeName(hlo.opcode()), " has a meaning only to the compiler");
      case kSeed:
        return Literal::FromInteger(U64, (context_ ? context_->seed : 0) + random_counter_++);
      case kDeviceId:
      case kPartitionId:
      case kReplicaId:
        return DeviceId(hlo, context_);
      case kRng:
        return Rng(hlo, operands[0], operands[1], context_ ? context_->seed : 0, random_counter_);
      case kParameter:
        return InvalidArgument("The parameter ", hlo.Where(), " has no value of its own");
      default:
        if (HasTrait(hlo.opcode(), kCollective)) return CallOtherDevices(hlo, operands);
        if (hlo.callees().empty()) return Compute(hlo, operands);
        return CallForElements(hlo, operands);
    }
  }

  absl::StatusOr<Literal> Conditional(const HloInstruction& hlo, std::vector<Literal>& operands) {
    const int64_t last = std::ssize(hlo.callees()) - 1;
    int64_t branch = operands[0].GetInteger(0);
    if (hlo.operand(0)->type() == PRED) branch = branch ? 0 : 1;
    if (branch < 0 || branch > last) branch = last;
    std::vector<Literal> argument(1);
    argument[0] = std::move(operands[branch + 1]);
    operands.clear();
    return Call(*hlo.callee(branch), std::move(argument));
  }

  absl::StatusOr<Literal> While(const HloInstruction& hlo, std::vector<Literal> state) {
    while (true) {
      ASSIGN_OR_RETURN(const Literal goes_on, Call(*hlo.callee(0), state));
      if (goes_on.GetBits(0) == 0) return std::move(state[0]);
      ASSIGN_OR_RETURN(Literal next, Call(*hlo.callee(1), std::exchange(state, {})));
      state.push_back(std::move(next));
    }
  }

  [[gnu::noinline]] absl::StatusOr<Literal> CallForElements(const HloInstruction& hlo, std::vector<Literal>& operands) {
    const bool reduces = hlo.Is(kReduce) || hlo.Is(kReduceWindow);
    if (reduces && hlo.shape().IsArray() && IsFloatSum(*hlo.callee())) return WideSum(hlo, operands, 0);
    const auto call = [this](const HloComputation& callee, std::vector<Literal> arguments) {
      return Call(callee, std::move(arguments));
    };
    ScalarFunction function(*hlo.callee(), call);
    Literal result;
    if (hlo.Is(kSelectAndScatter)) {
      ScalarFunction scatter(*hlo.callee(1), call);
      result = SelectAndScatter(hlo, operands, function, scatter);
      RETURN_IF_ERROR(scatter.status());
    } else if (hlo.Is(kScatter)) {
      result = Scatter(hlo, std::move(operands), function);
      RETURN_IF_ERROR(function.status());
      return result;
    } else {
      const auto operation = hlo.Is(kReduce)         ? Reduce
                             : hlo.Is(kReduceWindow) ? ReduceWindow
                             : hlo.Is(kSort)         ? Sort
                                                     : Map;
      result = operation(hlo, operands, function);
    }
    RETURN_IF_ERROR(function.status());
    if (!reduces || hlo.shape().IsArray()) return result;
    std::vector<Literal> results(result.tuple_elements().begin(), result.tuple_elements().end());
    for (int64_t i = 0; i < std::ssize(results); ++i) {
      if (IsFloatSum(*hlo.callee(), i)) results[i] = WideSum(hlo, operands, i);
    }
    return Literal::Tuple(std::move(results));
  }

  [[gnu::noinline]] absl::StatusOr<Literal> CallOtherDevices(const HloInstruction& hlo, Operands operands) {
    if (hlo.callees().empty()) return Communicate(hlo, operands, context_);
    const auto call = [this](const HloComputation& callee, std::vector<Literal> arguments) {
      return Call(callee, std::move(arguments));
    };
    ScalarFunction reducer(*hlo.callee(), call);
    return Communicate(hlo, operands, context_, &reducer, IsFloatSum(*hlo.callee()));
  }

  [[gnu::noinline]] absl::StatusOr<Literal> CallHost(const HloInstruction& hlo, Operands operands) const {
    if (!context_ || (!hlo.Is(kCustomCall) && !context_->feeds)) {
      return absl::FailedPreconditionError(absl::StrCat(hlo.Where(), " can only run on a device"));
    }
    std::vector<Literal> inputs, outputs = NewLeaves(hlo.shape());
    for (const Literal& operand : operands) AppendLeaves(operand, inputs);
    const std::vector<void*> in = PointersTo(inputs), out = PointersTo(outputs);
    // A feed's last leaf is its token.
    if (hlo.Is(kInfeed)) {
      RETURN_IF_ERROR(
          context_->feeds->Infeed(hlo.shape().tuple_shapes(0), absl::MakeConstSpan(out).first(out.size() - 1)));
    } else if (hlo.Is(kOutfeed)) {
      RETURN_IF_ERROR(context_->feeds->Outfeed(hlo.operand(0)->shape(), absl::MakeConstSpan(in).first(in.size() - 1)));
    } else {
      ASSIGN_OR_RETURN(const CustomCall call, PrepareCustomCall(hlo));
      RETURN_IF_ERROR(call.Run(*context_, in, out));
    }
    Operands leaves = outputs;
    return FromLeaves(hlo.shape(), leaves);
  }

  const RunContext* context_;
  uint64_t random_counter_ = 0;
};

absl::Status CheckValues(std::string_view user, InstructionSpan expected, Operands values) {
  if (values.size() != expected.size()) {
    return InvalidArgument(user, " takes ", expected.size(), " values, but got ", values.size());
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (!values[i].shape().Compatible(expected[i]->shape())) {
      return InvalidArgument("Value ", i, " of ", user, " must be ", expected[i]->shape(), ", but is ",
                             values[i].shape());
    }
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace xla::evaluator

namespace xla {

absl::StatusOr<Literal> Evaluate(const HloComputation& computation, absl::Span<const Literal> arguments,
                                 const EvaluationOptions& options) {
  RETURN_IF_ERROR(evaluator::CheckValues(computation.name(), computation.parameters(), arguments));
  const ScopedFloatMode mode(options.flush_subnormals);
  return evaluator::Evaluation(options.context).Call(computation, {arguments.begin(), arguments.end()});
}

absl::StatusOr<Literal> EvaluateInstruction(const HloInstruction& instruction, absl::Span<const Literal> operands,
                                            const EvaluationOptions& options) {
  RETURN_IF_ERROR(evaluator::CheckValues(instruction.name(), instruction.operands(), operands));
  const ScopedFloatMode mode(options.flush_subnormals);
  return evaluator::Evaluation(options.context).Apply(instruction, {operands.begin(), operands.end()});
}

}  // namespace xla
