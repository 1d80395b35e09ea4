#include "xla/analysis/dimensions.h"

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "xla/analysis/reducers.h"

namespace xla {
namespace {

using enum HloOpcode;

IntSpan ResultDims(const HloInstruction& op) {
  return (op.shape().IsTuple() ? op.shape().tuple_shapes(0) : op.shape()).dimensions();
}

// The result's dimensions are the first factors, and no operand has any yet.
Factors Blank(const HloInstruction& op) {
  Factors factors{.operands = {}, .result = Sequence(std::ssize(ResultDims(op)))};
  for (const HloInstruction* operand : op.operands()) factors.operands.emplace_back(operand->dims().size(), kNoFactor);
  return factors;
}

// For an operation whose operands are scalars or have the result's rank.
Factors Along(const HloInstruction& op, absl::FunctionRef<bool(int64_t dimension)> is_independent) {
  Factors factors = Blank(op);
  for (Ints& operand : factors.operands) {
    for (int64_t i = 0; i < std::ssize(operand); ++i) operand[i] = is_independent(i) ? i : kNoFactor;
  }
  return factors;
}

bool IsUnpadded(const HloInstruction& op, int64_t i) {
  return op.ints(Attr::kPadLow)[i] == 0 && op.ints(Attr::kPadHigh)[i] == 0;
}

// Two dimensions that start at the same place in row-major order have the same pieces.
Factors Reshape(const HloInstruction& op) {
  Factors factors = Blank(op);
  const IntSpan from = op.operand(0)->dims();
  for (size_t i = 0; i < from.size(); ++i) {
    for (size_t j = 0; j < op.dims().size(); ++j) {
      if (from[i] > 1 && op.dims()[j] > 1 && Product(from.first(i)) == Product(op.dims().first(j)))
        factors.operands[0][i] = static_cast<int64_t>(j);
    }
  }
  return factors;
}

// Every partition starts from the initial value, so that must not count twice.
bool HasPartialResults(const HloInstruction& reduce, HloOpcode opcode) {
  if (opcode == kMaximum || opcode == kMinimum || opcode == kAnd || opcode == kOr) return true;
  const HloInstruction& initial = *reduce.operand(1);
  if (!initial.Is(kConstant)) return false;
  return initial.literal() == Literal::FromInteger(initial.type(), opcode == kMultiply ? 1 : 0);
}

Factors Reduce(const HloInstruction& op) {
  Factors factors = Blank(op);
  const IntSpan reduced = op.ints(Attr::kDimensions);
  const std::optional<HloOpcode> plain = op.operand_count() == 2 ? PlainReducer(*op.callee()) : std::nullopt;
  Ints& first = factors.operands[0];
  int64_t next = 0;
  for (const int64_t i : Complement(std::ssize(first), reduced)) first[i] = next++;
  if (plain && HasPartialResults(op, *plain)) {
    factors.joins_partial_results = *plain;
    for (const int64_t i : reduced) first[i] = next++;
  }
  std::fill_n(factors.operands.begin() + 1, op.operand_count() / 2 - 1, first);
  return factors;
}

Factors Dot(const HloInstruction& op) {
  Factors factors = Blank(op);
  int64_t next_free = std::ssize(op.ints(Attr::kLhsBatchDims));
  for (const int side : {0, 1}) {
    const IntSpan batch = op.ints(side == 0 ? Attr::kLhsBatchDims : Attr::kRhsBatchDims);
    const IntSpan contracting = op.ints(side == 0 ? Attr::kLhsContractingDims : Attr::kRhsContractingDims);
    Ints& operand = factors.operands[side];
    for (int64_t i = 0; i < std::ssize(batch); ++i) operand[batch[i]] = i;
    for (int64_t i = 0; i < std::ssize(contracting); ++i) operand[contracting[i]] = op.shape().rank() + i;
    for (const int64_t i : Complement(std::ssize(operand), Joined(batch, contracting))) operand[i] = next_free++;
  }
  return factors;
}

Factors Convolution(const HloInstruction& op) {
  Factors factors = Blank(op);
  if (op.integer(Attr::kBatchGroupCount) > 1) return factors;
  const IntSpan input = op.ints(Attr::kInputDims);
  const IntSpan kernel = op.ints(Attr::kKernelDims);
  factors.operands[0][input[0]] = op.ints(Attr::kOutputDims)[0];
  if (op.integer(Attr::kFeatureGroupCount) > 1) return factors;
  factors.operands[1][kernel[0]] = op.ints(Attr::kOutputDims)[1];
  factors.operands[0][input[1]] = factors.operands[1][kernel[1]] = op.shape().rank();
  return factors;
}

// For each dimension of the indices of a gather or scatter, its place in the array that holds the windows.
Ints PlacesOfIndexDims(const HloInstruction& op, const Shape& indices, const Shape& windows) {
  Ints places = Complement(windows.rank(), op.ints(Attr::kWindowDims));
  if (const int64_t vector = op.integer(Attr::kIndexVectorDim); vector < indices.rank())
    places.insert(places.begin() + vector, kNoFactor);
  return places;
}

// The dimensions of its array that each window spans, with their places in the array that holds the windows.
std::vector<std::pair<int64_t, int64_t>> WholeWindowDims(const HloInstruction& op, IntSpan windows) {
  const IntSpan dims = op.operand(0)->dims(), places = op.ints(Attr::kWindowDims);
  const Ints kept =
      Complement(std::ssize(dims), Joined(op.ints(Attr::kCollapsedDims), op.ints(Attr::kOperandBatchingDims)));
  std::vector<std::pair<int64_t, int64_t>> whole;
  for (size_t i = 0; i < kept.size(); ++i) {
    if (dims[kept[i]] == windows[places[i]] && !Contains(op.ints(Attr::kIndexMap), kept[i]))
      whole.emplace_back(kept[i], places[i]);
  }
  return whole;
}

Factors Gather(const HloInstruction& op) {
  Factors factors = Blank(op);
  factors.operands[1] = PlacesOfIndexDims(op, op.operand(1)->shape(), op.shape());
  for (size_t i = 0; i < op.ints(Attr::kOperandBatchingDims).size(); ++i) {
    factors.operands[0][op.ints(Attr::kOperandBatchingDims)[i]] =
        factors.operands[1][op.ints(Attr::kIndicesBatchingDims)[i]];
  }
  for (const auto [dim, place] : WholeWindowDims(op, op.dims())) factors.operands[0][dim] = place;
  return factors;
}

Factors Scatter(const HloInstruction& op) {
  Factors factors = Blank(op);
  const int64_t count = op.operand_count() / 2;
  const Ints places = PlacesOfIndexDims(op, op.operand(count)->shape(), op.operand(count + 1)->shape());
  for (size_t i = 0; i < op.ints(Attr::kOperandBatchingDims).size(); ++i) {
    const int64_t factor = op.ints(Attr::kOperandBatchingDims)[i];
    const int64_t in_indices = op.ints(Attr::kIndicesBatchingDims)[i];
    factors.operands[count][in_indices] = factor;
    for (int64_t k = 0; k < count; ++k)
      factors.operands[k][factor] = factors.operands[count + 1 + k][places[in_indices]] = factor;
  }
  for (const auto [dim, place] : WholeWindowDims(op, op.operand(count + 1)->dims())) {
    for (int64_t k = 0; k < count; ++k) factors.operands[k][dim] = factors.operands[count + 1 + k][place] = dim;
  }
  return factors;
}

Factors WithOperand(const HloInstruction& op, IntSpan operand) {
  Factors factors = Blank(op);
  factors.operands[0] = ToInts(operand);
  return factors;
}

}  // namespace

std::optional<Factors> FactorsOf(const HloInstruction& op) {
  if (op.operand_count() == 0 || !op.operand(0)->shape().IsArray()) return std::nullopt;
  const IntSpan dims = op.operand(0)->dims();
  const int64_t rank = std::ssize(dims);
  if (op.IsElementwise() || op.Is(kOptimizationBarrier)) return Along(op, [](int64_t) { return true; });
  switch (op.opcode()) {
    case kBroadcast:
      return WithOperand(op, op.ints(Attr::kDimensions));
    case kTranspose:
      return WithOperand(op, InversePermutation(op.ints(Attr::kDimensions)));
    case kReshape:
      return Reshape(op);
    case kReduce:
      return Reduce(op);
    case kDot:
      return Dot(op);
    case kConvolution:
      return Convolution(op);
    case kGather:
      return Gather(op);
    case kScatter:
      return Scatter(op);
    case kConcatenate:
    case kPrefixScan:
    case kSort:
      return Along(op, [&](int64_t i) { return i != op.integer(Attr::kDimension); });
    case kReverse:
      return Along(op, [&](int64_t i) { return !Contains(op.ints(Attr::kDimensions), i); });
    case kSlice:
    case kDynamicSlice:
      return Along(op, [&](int64_t i) { return op.dims()[i] == dims[i]; });
    case kDynamicUpdateSlice:
      return Along(op, [&](int64_t i) { return op.operand(1)->dims()[i] == dims[i]; });
    case kPad:
      return Along(op, [&](int64_t i) { return IsUnpadded(op, i) && op.dims()[i] == dims[i]; });
    case kReduceWindow:
    case kSelectAndScatter:
      return Along(op, [&](int64_t i) {
        return IsUnpadded(op, i) && op.ints(Attr::kWindowSizes)[i] == 1 && op.ints(Attr::kWindowStrides)[i] == 1 &&
               op.ints(Attr::kBaseDilations)[i] == 1;
      });
    case kTopK:
      return Along(op, [&](int64_t i) { return i < rank - 1; });
    case kCholesky:
    case kTriangularSolve:
      return Along(op, [&](int64_t i) { return i < rank - 2; });
    case kFft:
      return Along(op, [&](int64_t i) { return i < rank - std::ssize(op.ints(Attr::kFftLength)); });
    default:
      return std::nullopt;
  }
}

Attributes AttributesForShard(const HloInstruction& op, IntSpan dims) {
  Attributes attributes = op.attributes();
  if (op.Is(kDynamicSlice)) attributes.SetInts(Attr::kSliceSizes, dims);
  if (op.Is(kGather)) {
    Ints sizes = ToInts(op.ints(Attr::kSliceSizes));
    for (const auto [dim, place] : WholeWindowDims(op, op.dims())) sizes[dim] = dims[place];
    attributes.SetInts(Attr::kSliceSizes, sizes);
  }
  if (op.Is(kSlice)) {
    Ints limits = ToInts(op.ints(Attr::kSliceLimits));
    for (size_t i = 0; i < dims.size(); ++i) limits[i] = dims[i] == op.dims()[i] ? limits[i] : dims[i];
    attributes.SetInts(Attr::kSliceLimits, limits);
  }
  return attributes;
}

std::optional<Attributes> AttributesForBatch(const HloInstruction& op, int64_t size, const std::vector<bool>& has_it,
                                             int64_t* place) {
  const std::optional<Factors> factors = FactorsOf(op);
  if (!factors || op.Is(kConvolution) || op.Is(kGather) || op.Is(kScatter) || op.Is(kDynamicSlice) ||
      op.Is(kDynamicUpdateSlice) || op.Is(kSelectAndScatter)) {
    return std::nullopt;
  }
  Attributes attributes = op.attributes();
  const auto shift = [&](Attr key, IntSpan first, int64_t by) {
    Ints dimensions = ToInts(op.ints(key));
    for (int64_t& dimension : dimensions) dimension += by;
    attributes.SetInts(key, Joined(first, dimensions));
  };
  if (op.Is(kDot)) {
    const Ints both = has_it[0] && has_it[1] ? Ints{0} : Ints{};
    shift(Attr::kLhsBatchDims, both, has_it[0]);
    shift(Attr::kRhsBatchDims, both, has_it[1]);
    shift(Attr::kLhsContractingDims, {}, has_it[0]);
    shift(Attr::kRhsContractingDims, {}, has_it[1]);
    // On one side alone, it is that side's first free dimension.
    if (place && !has_it[0]) *place = op.operand(0)->shape().rank() - std::ssize(op.ints(Attr::kLhsContractingDims));
    if (place && !has_it[1]) *place = std::ssize(op.ints(Attr::kLhsBatchDims));
    return attributes;
  }
  for (size_t i = 1; i < has_it.size() && !op.IsElementwise(); ++i) {
    if (has_it[i] && factors->operands[i].empty()) return std::nullopt;  // A padding or an initial value.
  }
  shift(Attr::kDimensions, op.Is(kBroadcast) || op.Is(kTranspose) ? Ints{0} : Ints{}, 1);
  if (op.Is(kConcatenate) || op.Is(kSort) || op.Is(kPrefixScan))
    attributes.SetInt(Attr::kDimension, op.integer(Attr::kDimension) + 1);
  const auto prepend = [&](std::initializer_list<Attr> keys, int64_t value) {
    for (const Attr key : keys) shift(key, {value}, 0);
  };
  if (op.Is(kPad)) prepend({Attr::kPadInterior}, 0);
  if (op.Is(kPad) || op.Is(kReduceWindow)) prepend({Attr::kPadLow, Attr::kPadHigh}, 0);
  if (op.Is(kReduceWindow))
    prepend({Attr::kWindowSizes, Attr::kWindowStrides, Attr::kBaseDilations, Attr::kWindowDilations}, 1);
  if (op.Is(kSlice)) {
    prepend({Attr::kSliceStarts}, 0);
    prepend({Attr::kSliceLimits}, size);
    prepend({Attr::kSliceStrides}, 1);
  }
  return attributes;
}

}  // namespace xla
