#include "xla/ir/shape_inference.h"

#include <algorithm>

#include "xla/ir/attribute_syntax.h"
#include "xla/ir/limits.h"
#include "xla/ir/participants.h"
#include "xla/ir/program_size.h"
#include "xla/ir/shape_rules.h"

namespace xla {
namespace shape_rules {
namespace {

using enum HloOpcode;

absl::Status ValidateNested(const Shape& shape, int depth, int64_t& tuple_elements) {
  if (shape.IsTuple()) {
    tuple_elements += static_cast<int64_t>(shape.tuple_shapes().size());
    REQUIRE(depth < kMaxNesting, "tuples are nested more than ", kMaxNesting, " deep");
    REQUIRE(tuple_elements <= kMaxTupleElements, "a tuple has more than ", kMaxTupleElements, " elements");
    for (const Shape& element : shape.tuple_shapes())
      RETURN_IF_ERROR(ValidateNested(element, depth + 1, tuple_elements));
  }
  REQUIRE(shape.IsArray() || shape.rank() == 0, "only an array has dimensions");
  REQUIRE(shape.rank() <= kMaxRank, "a rank of ", shape.rank(), " is too large; the limit is ", kMaxRank);
  int64_t bytes = ByteWidth(shape.element_type());
  for (int64_t size : shape.dimensions()) {
    REQUIRE(size >= 0, "shape ", shape, " has a negative size");
    REQUIRE(!__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes) && bytes <= kMaxArrayBytes, "shape ",
            shape, " is too large; the limit is ", kMaxArrayBytes, " bytes");
  }
  REQUIRE(shape.has_default_layout() ||
              (shape.minor_to_major().size() == shape.rank() && IsPermutation(shape.minor_to_major())),
          "the layout of ", shape, " is not a permutation of its dimensions");
  return absl::OkStatus();
}

// These operations gather the shapes of their operands, and a short list can name a large tuple many times.
absl::Status CheckOperandTuples(const HloInstruction& op) {
  if (OperandCount(op.opcode()) != kVariadic) return absl::OkStatus();
  int64_t elements = 0;
  for (const HloInstruction* operand : op.operands()) {
    elements += TupleElementsIn(operand->shape());
    REQUIRE(elements <= kMaxTupleElements, "the operands' tuples have more than ", kMaxTupleElements, " elements");
  }
  return absl::OkStatus();
}

// Whether the elementwise operation is defined on `type`.
bool Accepts(HloOpcode opcode, PrimitiveType type) {
  switch (opcode) {
    case kAdd:
    case kMultiply:
    case kMaximum:
    case kMinimum:
    case kCompare:
      return true;
    case kAbs:
    case kDivide:
    case kFma:
    case kNegate:
    case kPower:
    case kSign:
    case kSubtract:
      return type != PRED;
    case kAnd:
    case kNot:
    case kOr:
    case kXor:
      return type == PRED || IsInteger(type);
    case kClz:
    case kMulhi:
    case kPopulationCount:
    case kShiftLeft:
    case kShiftRightArithmetic:
    case kShiftRightLogical:
      return IsInteger(type);
    case kRemainder:
      return IsInteger(type) || IsFloat(type);
    case kCeil:
    case kErf:
    case kFloor:
    case kIsFinite:
    case kReducePrecision:
    case kRoundNearestAfz:
    case kRoundNearestEven:
      return IsFloat(type);
    case kComplex:
      return type == F32 || type == F64;
    default:
      return IsFloat(type) || IsComplex(type);
  }
}

Result Elementwise(const HloInstruction& op) {
  const Shape& shape = op.operand(0)->shape();
  const PrimitiveType type = shape.element_type();
  for (const HloInstruction* other : op.operands().subspan(1)) {
    REQUIRE(other->shape().Compatible(shape), "the operands have different shapes, ", shape, " and ", other->shape());
  }
  REQUIRE(Accepts(op.opcode(), type), "not defined on the type ", TypeName(type));
  switch (op.opcode()) {
    case kAbs:
    case kImag:
    case kReal:
      return shape.WithType(ComponentType(type));
    case kCompare:
    case kIsFinite:
      return shape.WithType(PRED);
    case kComplex:
      return shape.WithType(type == F32 ? C64 : C128);
    case kReducePrecision:
      REQUIRE(op.integer(Attr::kExponentBits) >= 1 && op.integer(Attr::kExponentBits) <= INT32_MAX &&
                  op.integer(Attr::kMantissaBits) >= 0 && op.integer(Attr::kMantissaBits) <= INT32_MAX,
              "exponent_bits must be at least 1 and mantissa_bits at least 0, and both must fit in 32 bits");
      return shape;
    default:
      return shape;
  }
}

absl::Status CheckScalarOrLike(std::string_view what, const Shape& shape, const Shape& like) {
  return CheckShape(what, shape, shape.rank() == 0 ? like.WithDimensions({}) : like);
}

Result Select(const HloInstruction& op) {
  const Shape& shape = op.operand(1)->shape();
  RETURN_IF_ERROR(CheckScalarOrLike("the predicate", op.operand(0)->shape(), shape.WithType(PRED)));
  RETURN_IF_ERROR(CheckShape("operand 2", op.operand(2)->shape(), shape));
  return shape;
}

Result Clamp(const HloInstruction& op) {
  const Shape& shape = op.operand(1)->shape();
  RETURN_IF_ERROR(CheckScalarOrLike("the lower bound", op.operand(0)->shape(), shape));
  RETURN_IF_ERROR(CheckScalarOrLike("the upper bound", op.operand(2)->shape(), shape));
  return shape;
}

Result BitcastConvert(const HloInstruction& op) {
  const Shape& operand = op.operand(0)->shape();
  const PrimitiveType from = operand.element_type();
  const PrimitiveType to = op.type();
  REQUIRE(IsComplex(from) == IsComplex(to) && (from == PRED) == (to == PRED) &&
              (BitWidth(from) == 6) == (BitWidth(to) == 6),
          "cannot read the bits of type ", TypeName(from), " as ", TypeName(to));
  Ints sizes = ToInts(operand.dimensions());
  if (BitWidth(from) > BitWidth(to)) {
    sizes.push_back(BitWidth(from) / BitWidth(to));
  } else if (BitWidth(from) < BitWidth(to)) {
    REQUIRE(!sizes.empty() && sizes.back() == BitWidth(to) / BitWidth(from), "the last dimension of ", operand,
            " must hold exactly one ", TypeName(to));
    sizes.pop_back();
  }
  return Shape(to, sizes);
}

Result Call(const HloInstruction& op) {
  const Shape& result = op.callee()->root()->shape();
  RETURN_IF_ERROR(CheckSignature("the computation", *op.callee(), TupleOfShapes(op.operands()).tuple_shapes(), result));
  return result;
}

Result Conditional(const HloInstruction& op) {
  const int64_t branches = op.callees().size();
  REQUIRE(op.operand_count() == branches + 1, "expected a selector and an operand for each of ", branches,
          " branches, but got ", op.operand_count(), " operands");
  const Shape& selector = op.operand(0)->shape();
  REQUIRE(
      selector.rank() == 0 && (selector.element_type() == S32 || (selector.element_type() == PRED && branches == 2)),
      "the selector must be s32[], or pred[] for two branches, but has shape ", selector);
  const Shape& result = op.callee(0)->root()->shape();
  for (int64_t i = 0; i < branches; ++i) {
    RETURN_IF_ERROR(CheckSignature("the branch", *op.callee(i), {&op.operand(i + 1)->shape(), 1}, result));
  }
  return result;
}

Result While(const HloInstruction& op) {
  const Shape& state = op.operand(0)->shape();
  REQUIRE(op.integer(Attr::kTripCount) >= 0, "trip_count is negative");
  RETURN_IF_ERROR(CheckSignature("the condition", *op.callee(0), {&state, 1}, Shape(PRED, {})));
  RETURN_IF_ERROR(CheckSignature("the body", *op.callee(1), {&state, 1}, state));
  return state;
}

// A scalar of each operand's type, `copies` times in a row.
absl::StatusOr<std::vector<Shape>> ElementsOfOperands(const HloInstruction& op, int copies) {
  REQUIRE(op.operand_count() > 0, "expected at least one operand");
  RETURN_IF_ERROR(CheckSameDimensions(op.operands()));
  std::vector<Shape> scalars;
  for (const HloInstruction* operand : op.operands()) scalars.insert(scalars.end(), copies, Shape(operand->type(), {}));
  return scalars;
}

Result Map(const HloInstruction& op) {
  ASSIGN_OR_RETURN(const std::vector<Shape> scalars, ElementsOfOperands(op, 1));
  const HloInstruction& result = *op.callee()->root();
  REQUIRE(result.shape().IsArray(), "the computation must give a scalar, but gives shape ", result.shape());
  RETURN_IF_ERROR(CheckSignature("the computation", *op.callee(), scalars, Shape(result.type(), {})));
  return Shape(result.type(), op.operand(0)->dims());
}

Result Sort(const HloInstruction& op) {
  ASSIGN_OR_RETURN(const std::vector<Shape> scalars, ElementsOfOperands(op, 2));
  RETURN_IF_ERROR(CheckDimensions("dimensions", {op.integer(Attr::kDimension)}, op.operand(0)->shape().rank()));
  RETURN_IF_ERROR(CheckSignature("the comparator", *op.callee(), scalars, Shape(PRED, {})));
  return OneForEach(op.operands(), op.operand(0)->dims());
}

Result TopK(const HloInstruction& op) {
  const Shape& operand = op.operand(0)->shape();
  const int64_t k = op.integer(Attr::kK);
  Ints sizes = ToInts(operand.dimensions());
  REQUIRE(!IsComplex(operand.element_type()), "not defined on the type ", TypeName(operand.element_type()));
  REQUIRE(!sizes.empty() && k >= 0 && k <= sizes.back(), "k=", k, " does not fit the last dimension of ", operand);
  REQUIRE(sizes.back() <= INT32_MAX, "the last dimension of ", operand, " is too large for s32 indices");
  sizes.back() = k;
  return Shape(std::vector<Shape>{operand.WithDimensions(sizes), Shape(S32, sizes)});
}

Result Rng(const HloInstruction& op) {
  for (const HloInstruction* operand : op.operands()) {
    RETURN_IF_ERROR(CheckShape("a parameter of the distribution", operand->shape(), Shape(op.type(), {})));
  }
  const bool uniform = op.as<RandomDistribution>(Attr::kDistribution) == RandomDistribution::kUniform;
  REQUIRE(IsFloat(op.type()) || (uniform && !IsComplex(op.type())), "the distribution is not defined on the type ",
          TypeName(op.type()));
  return op.shape();
}

Result RngBitGenerator(const HloInstruction& op) {
  const Shape& state = op.operand(0)->shape();
  REQUIRE(state.Compatible(Shape(U64, {2})) || state.Compatible(Shape(U64, {3})),
          "the state must be u64[2] or u64[3], but has shape ", state);
  const std::vector<Shape>& declared = op.shape().tuple_shapes();
  REQUIRE(declared.size() == 2 && IsInteger(declared[1].element_type()) && BitWidth(declared[1].element_type()) >= 8,
          "the result must be a state and an array of integers of 8 bits or more, but has shape ", op.shape());
  return Shape(std::vector<Shape>{state, declared[1]});
}

Result CustomCall(const HloInstruction& op) {
  REQUIRE(!op.attributes().string(Attr::kTarget).empty(), "custom_call_target is empty");
  const std::vector<Shape> operands = TupleOfShapes(op.operands()).Leaves();
  if (IntSpan layouts = op.ints(Attr::kOperandLayouts); !layouts.empty()) {
    for (const Shape& operand : operands) {
      REQUIRE(layouts.size() >= operand.rank() && IsPermutation(layouts.first(operand.rank())),
              "the operand layouts do not fit an operand of shape ", operand);
      layouts.remove_prefix(operand.rank());
    }
    REQUIRE(layouts.empty(), "there are more operand layouts than operands");
  }
  const std::vector<Shape> results = op.shape().Leaves();
  const IntSpan pairs = op.ints(Attr::kOutputAliases);
  REQUIRE(pairs.size() % 2 == 0, "an alias lacks its operand");
  std::vector<InputOutputAlias> aliases;
  for (size_t i = 0; i < pairs.size(); i += 2) aliases.push_back({pairs[i], pairs[i + 1]});
  RETURN_IF_ERROR(ValidateAliases(aliases, results, operands));
  return op.shape();
}

// The size of a group may depend on the module's grid. So a declared size is taken, and the verifier checks it.
Result ResizedByGroup(const HloInstruction& op, const Shape& operand, const Shape& declared) {
  const int64_t dimension = op.integer(Attr::kDimension);
  Ints sizes = ToInts(operand.dimensions());
  if (declared.rank() == operand.rank()) {
    sizes[dimension] = declared.dimensions(dimension);
  } else {
    const IntSpan groups = op.ints(Attr::kGroupSizes);
    REQUIRE(!groups.empty() && groups[0] < kMaxGridSize / 2, "the result must be declared, with the operand's rank");
    sizes[dimension] = op.Is(kAllGather) ? sizes[dimension] * groups[0] : sizes[dimension] / groups[0];
  }
  return operand.WithDimensions(sizes);
}

Result AnyCollective(const HloInstruction& op) {
  REQUIRE(op.operand_count() > 0, "expected at least one operand");
  RETURN_IF_ERROR(CheckGroups(op));
  std::vector<Shape> results = TupleOfShapes(op.operands()).tuple_shapes();
  if (op.Is(kAllToAll) && op.integer(Attr::kDimension) == kNoSplitDimension) {
    for (const Shape& operand : results) RETURN_IF_ERROR(CheckShape("an operand", operand, results[0]));
    return Shape(std::move(results));
  }
  std::vector<Shape> declared = op.shape().Leaves();
  declared.resize(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (!op.callees().empty()) RETURN_IF_ERROR(CheckReducer(*op.callee(), op.operands().subspan(i, 1)));
    if (!op.Is(kAllGather) && !op.Is(kReduceScatter) && !op.Is(kAllToAll)) continue;
    RETURN_IF_ERROR(CheckDimensions("dimensions", {op.integer(Attr::kDimension)}, results[i].rank()));
    if (op.Is(kAllToAll)) continue;
    ASSIGN_OR_RETURN(results[i], ResizedByGroup(op, results[i], declared[i]));
  }
  return results.size() == 1 ? results[0] : Shape(std::move(results));
}

absl::Status CheckTokens(InstructionSpan values) {
  for (const HloInstruction* value : values) RETURN_IF_ERROR(CheckShape("an operand", value->shape(), Shape::Token()));
  return absl::OkStatus();
}

// What can be checked from the tables alone.
absl::Status CheckForm(const HloInstruction& op) {
  const int operands = OperandCount(op.opcode());
  REQUIRE(operands == kVariadic || operands == op.operand_count(), "expected ", operands,
          operands == 1 ? " operand" : " operands", ", but got ", op.operand_count());
  for (const HloInstruction* operand : op.operands()) {
    REQUIRE(operand->shape().IsArray() || HasTrait(op.opcode(), kTakesTuples), "expected an array, but operand '",
            operand->name(), "' has shape ", operand->shape());
  }
  REQUIRE(op.shape().IsArray() || !HasTrait(op.opcode(), kDeclaresArray),
          "the result must be declared with an array's shape");
  size_t callees = 0;
  for (const AttributeSyntax& syntax : SyntaxOf(op.opcode())) {
    callees += syntax.form == AttributeForm::kCallee;
    if (syntax.form != AttributeForm::kWord) continue;
    REQUIRE(!syntax.WordFor(op.integer(syntax.key)).empty(), syntax.name, " cannot be ", op.integer(syntax.key));
  }
  REQUIRE(op.Is(kCustomCall) || (op.Is(kConditional) ? !op.callees().empty() : op.callees().size() == callees),
          "cannot call ", op.callees().size(), " computations");
  return absl::OkStatus();
}

Result ApplyRule(const HloInstruction& op) {
  const Shape& first = op.operand_count() > 0 ? op.operand(0)->shape() : op.shape();
  switch (op.opcode()) {
    case kAddDependency:
      return first;
    case kAfterAll:
      RETURN_IF_ERROR(CheckTokens(op.operands()));
      return Shape::Token();
    case kBatchNormGrad:
    case kBatchNormInference:
    case kBatchNormTraining:
      return BatchNorm(op);
    case kBitcast:
      REQUIRE(first.bytes() == op.shape().bytes(), "shapes ", first, " and ", op.shape(), " differ in size");
      return op.shape();
    case kBitcastConvert:
      return BitcastConvert(op);
    case kBroadcast:
      return Broadcast(op);
    case kCall:
    case kFusion:
    case kPinnedFusion:
    case kShardedEntry:
      return Call(op);
    case kCholesky:
      return Cholesky(op);
    case kClamp:
      return Clamp(op);
    case kConcatenate:
      return Concatenate(op);
    case kConditional:
      return Conditional(op);
    case kConstant:
      return op.literal().shape();
    case kConvert:
      return first.WithType(op.type());
    case kConvolution:
      return Convolution(op);
    case kCopy:
    case kOptimizationBarrier:
    case kReshard:
      return first;
    case kCustomCall:
      return CustomCall(op);
    case kDot:
      return Dot(op);
    case kDynamicSlice:
      return DynamicSlice(op);
    case kDynamicUpdateSlice:
      return DynamicUpdateSlice(op);
    case kFft:
      return Fft(op, first);
    case kGather:
      return Gather(op);
    case kGetDimensionSize:
      RETURN_IF_ERROR(CheckDimensions("dimensions", {op.integer(Attr::kDimension)}, first.rank()));
      REQUIRE(first.dimensions(op.integer(Attr::kDimension)) <= INT32_MAX, "the size is too large for s32");
      return Shape(S32, {});
    case kGetTupleElement:
      REQUIRE(first.IsTuple(), "expected a tuple, but got shape ", first);
      REQUIRE(static_cast<size_t>(op.integer(Attr::kIndex)) < first.tuple_shapes().size(), "index ",
              op.integer(Attr::kIndex), " is out of range for shape ", first);
      return first.tuple_shapes(op.integer(Attr::kIndex));
    case kInfeed:
      RETURN_IF_ERROR(CheckTokens(op.operands()));
      REQUIRE(op.shape().tuple_shapes().size() == 2, "the result must be data and a token, but has shape ", op.shape());
      return Shape(std::vector<Shape>{op.shape().tuple_shapes(0), Shape::Token()});
    case kIota:
      RETURN_IF_ERROR(CheckDimensions("iota_dimension", {op.integer(Attr::kDimension)}, op.shape().rank()));
      return op.shape();
    case kMap:
      return Map(op);
    case kOutfeed:
      RETURN_IF_ERROR(CheckTokens(op.operands().last(1)));
      return Shape::Token();
    case kPad:
      return Pad(op);
    case kParameter:
    case kPerShard:
    case kUninitialized:
      return op.shape();
    case kDeviceId:
    case kPartitionId:
    case kReplicaId:
      return Shape(U32, {});
    case kReduce:
      return Reduce(op);
    case kReduceWindow:
      return ReduceWindow(op);
    case kReshape:
      REQUIRE(first.elements() == op.shape().elements(), "shapes ", first, " and ", op.shape(),
              " differ in their number of elements");
      return first.WithDimensions(op.dims());
    case kReverse:
      RETURN_IF_ERROR(CheckDimensions("dimensions", op.ints(Attr::kDimensions), first.rank()));
      return first;
    case kRng:
      return Rng(op);
    case kRngBitGenerator:
      return RngBitGenerator(op);
    case kScatter:
      return Scatter(op);
    case kSelect:
      return Select(op);
    case kSelectAndScatter:
      return SelectAndScatter(op);
    case kSlice:
      return Slice(op);
    case kSort:
      return Sort(op);
    case kTopK:
      return TopK(op);
    case kTranspose:
      RETURN_IF_ERROR(CheckLength("dimensions", op.ints(Attr::kDimensions), first.rank()));
      RETURN_IF_ERROR(CheckDimensions("dimensions", op.ints(Attr::kDimensions), first.rank()));
      return first.WithDimensions(Pick(first.dimensions(), op.ints(Attr::kDimensions)));
    case kTriangularSolve:
      return TriangularSolve(op);
    case kTuple:
      return TupleOfShapes(op.operands());
    case kWhile:
      return While(op);
    case kCommunicate:
      return Communicate(op);
    case kContract:
      return Contract(op);
    case kCsrProduct:
      return CsrProduct(op);
    case kMatrixRoutine:
      return RoutineOnMatrices(op);
    case kPackedFft:
      return PackedFft(op);
    case kPrefixScan:
      return PrefixScan(op);
    case kSeed:
      return Shape(U64, {});
    case kSortByKeys:
      return SortByKeys(op);
    case kUpdateSlice:
      return UpdateSlice(op);
    default:
      if (HasTrait(op.opcode(), kCollective)) return AnyCollective(op);
      if (!HasTrait(op.opcode(), kElementwise)) return Internal("the operation has no shape rule");
      return Elementwise(op);
  }
}

}  // namespace
}  // namespace shape_rules

absl::Status ValidateShape(const Shape& shape) {
  int64_t tuple_elements = 0;
  return shape_rules::ValidateNested(shape, 0, tuple_elements);
}

absl::Status ValidateAliases(absl::Span<const InputOutputAlias> aliases, absl::Span<const Shape> results,
                             absl::Span<const Shape> inputs) {
  std::vector<bool> result_taken(results.size());
  std::vector<bool> input_taken(inputs.size());
  for (const auto [result, input] : aliases) {
    REQUIRE(static_cast<size_t>(result) < results.size() && static_cast<size_t>(input) < inputs.size(),
            "the alias of result ", result, " and input ", input, " is out of range");
    REQUIRE(!result_taken[result] && !input_taken[input], "result ", result, " or input ", input, " has two aliases");
    REQUIRE(results[result].bytes() == inputs[input].bytes(), "a result of shape ", results[result],
            " cannot alias an input of shape ", inputs[input]);
    result_taken[result] = input_taken[input] = true;
  }
  return absl::OkStatus();
}

absl::StatusOr<Shape> InferShape(const HloInstruction& instruction) {
  RETURN_IF_ERROR(ValidateShape(instruction.shape()));
  RETURN_IF_ERROR(shape_rules::CheckForm(instruction));
  RETURN_IF_ERROR(shape_rules::CheckOperandTuples(instruction));
  absl::StatusOr<Shape> shape = shape_rules::ApplyRule(instruction);
  if (shape.ok()) RETURN_IF_ERROR(ValidateShape(*shape));
  return shape;
}

}  // namespace xla
