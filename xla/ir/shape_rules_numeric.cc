// The shape rules of reductions, windows, products and linear algebra.
#include "xla/ir/limits.h"
#include "xla/ir/shape_rules.h"

namespace xla::shape_rules {
namespace {

// How many places the window of `op` has along each of `sizes`.
absl::StatusOr<Ints> WindowCounts(const HloInstruction& op, IntSpan sizes) {
  for (Attr key : {Attr::kPadLow, Attr::kPadHigh}) {
    RETURN_IF_ERROR(CheckLength("the window's padding", op.ints(key), sizes.size()));
  }
  for (Attr key : {Attr::kWindowSizes, Attr::kWindowStrides, Attr::kBaseDilations, Attr::kWindowDilations}) {
    RETURN_IF_ERROR(CheckLength("the window", op.ints(key), sizes.size()));
    for (int64_t value : op.ints(key)) {
      REQUIRE(value > 0 && value <= kMaxArrayBytes, "a window's size, stride or dilation of ", value,
              " is out of range");
    }
  }
  Ints counts(sizes.size());
  int64_t elements = 1;
  for (int64_t i = 0; i < sizes.size(); ++i) {
    const int64_t window_size = op.ints(Attr::kWindowSizes)[i];
    REQUIRE(window_size <= kMaxArrayBytes / elements, "the window is too large");
    elements *= window_size;
    ASSIGN_OR_RETURN(const int64_t base, PaddedSize(sizes[i], op.ints(Attr::kPadLow)[i], op.ints(Attr::kPadHigh)[i],
                                                    op.ints(Attr::kBaseDilations)[i] - 1));
    ASSIGN_OR_RETURN(const int64_t window, PaddedSize(window_size, 0, 0, op.ints(Attr::kWindowDilations)[i] - 1));
    counts[i] = base < window ? 0 : (base - window) / op.ints(Attr::kWindowStrides)[i] + 1;
  }
  return counts;
}

// Checks all but the attributes of a reduce or reduce-window, and gives its arrays.
absl::StatusOr<InstructionSpan> ReducedArrays(const HloInstruction& op) {
  REQUIRE(op.operand_count() > 0 && op.operand_count() % 2 == 0,
          "expected some arrays and as many initial values, but got ", op.operand_count(), " operands");
  const InstructionSpan arrays = op.operands().first(op.operand_count() / 2);
  RETURN_IF_ERROR(CheckSameDimensions(arrays));
  for (int64_t i = 0; i < arrays.size(); ++i) {
    RETURN_IF_ERROR(
        CheckShape("an initial value", op.operand(arrays.size() + i)->shape(), Shape(arrays[i]->type(), {})));
  }
  RETURN_IF_ERROR(CheckReducer(*op.callee(), arrays));
  return arrays;
}

// The operands of a product are converted to the declared type, which must be of their kind or a more general one.
Result ProductShape(const HloInstruction& op, IntSpan sizes) {
  const auto generality = [](PrimitiveType type) { return IsComplex(type) ? 3 : IsFloat(type) ? 2 : IsInteger(type); };
  for (const HloInstruction* operand : op.operands()) {
    REQUIRE(generality(operand->type()) <= generality(op.type()), "an operand of shape ", operand->shape(),
            " cannot give a result of type ", TypeName(op.type()));
  }
  return Shape(op.type(), sizes);
}

absl::Status CheckSquareMatrices(const Shape& a) {
  REQUIRE((IsFloat(a.element_type()) || IsComplex(a.element_type())) && a.rank() >= 2 &&
              a.dimensions(a.rank() - 1) == a.dimensions(a.rank() - 2),
          "expected square matrices of a float or complex type, but got shape ", a);
  return absl::OkStatus();
}

}  // namespace

Result BatchNorm(const HloInstruction& op) {
  const Shape& operand = op.operand(0)->shape();
  const int64_t feature = op.integer(Attr::kDimension);
  REQUIRE(IsFloat(operand.element_type()), "expected a float type, but got shape ", operand);
  RETURN_IF_ERROR(CheckDimensions("feature_index", {feature}, operand.rank()));
  const Shape per_feature = operand.WithDimensions({operand.dimensions(feature)});
  for (int64_t i = 1; i < op.operand_count(); ++i) {
    const bool is_gradient = op.Is(HloOpcode::kBatchNormGrad) && i == 4;
    RETURN_IF_ERROR(
        CheckShape(absl::StrCat("operand ", i), op.operand(i)->shape(), is_gradient ? operand : per_feature));
  }
  if (op.Is(HloOpcode::kBatchNormInference)) return operand;
  return Shape(std::vector<Shape>{operand, per_feature, per_feature});
}

Result Cholesky(const HloInstruction& op) {
  RETURN_IF_ERROR(CheckSquareMatrices(op.operand(0)->shape()));
  return op.operand(0)->shape();
}

Result Convolution(const HloInstruction& op) {
  const int64_t rank = op.operand(0)->shape().rank();
  REQUIRE(rank >= 2 && op.operand(1)->shape().rank() == rank, "operands of shapes ", op.operand(0)->shape(), " and ",
          op.operand(1)->shape(), " must have one rank, of at least 2");
  for (Attr key : {Attr::kInputDims, Attr::kKernelDims, Attr::kOutputDims}) {
    RETURN_IF_ERROR(CheckLength("dim_labels", op.ints(key), rank));
    RETURN_IF_ERROR(CheckDimensions("dim_labels", op.ints(key), rank));
  }
  const Ints input = Pick(op.operand(0)->dims(), op.ints(Attr::kInputDims));
  const Ints kernel = Pick(op.operand(1)->dims(), op.ints(Attr::kKernelDims));
  const int64_t feature_groups = op.integer(Attr::kFeatureGroupCount);
  const int64_t batch_groups = op.integer(Attr::kBatchGroupCount);
  REQUIRE(feature_groups > 0 && batch_groups > 0 && (feature_groups == 1 || batch_groups == 1),
          "feature_group_count and batch_group_count must be positive, and one of them 1, but are ", feature_groups,
          " and ", batch_groups);
  REQUIRE(input[1] % feature_groups == 0 && input[1] / feature_groups == kernel[1], "the input's feature dimension (",
          input[1], ") must be feature_group_count (", feature_groups, ") times the kernel's (", kernel[1], ")");
  REQUIRE(input[0] % batch_groups == 0, "the batch dimension (", input[0], ") does not split into ", batch_groups,
          " groups");
  REQUIRE(kernel[0] % (feature_groups * batch_groups) == 0, "the output feature dimension (", kernel[0],
          ") does not split into ", feature_groups * batch_groups, " groups");
  ASSIGN_OR_RETURN(const Ints counts, WindowCounts(op, IntSpan(input).subspan(2)));
  REQUIRE(op.ints(Attr::kWindowSizes) == IntSpan(kernel).subspan(2), "the window's size ",
          Braced(op.ints(Attr::kWindowSizes)), " differs from the kernel's spatial dimensions ",
          Braced(IntSpan(kernel).subspan(2)));
  RETURN_IF_ERROR(CheckLength("the window's reversal", op.ints(Attr::kWindowReversals), rank - 2));
  for (int64_t reversed : op.ints(Attr::kWindowReversals)) {
    REQUIRE(reversed == 0 || reversed == 1, "a window's reversal must be 0 or 1, but is ", reversed);
  }
  const Ints output = Joined({input[0] / batch_groups, kernel[0]}, counts);
  return ProductShape(op, Pick(output, InversePermutation(op.ints(Attr::kOutputDims))));
}

Result Dot(const HloInstruction& op) {
  const Shape& lhs = op.operand(0)->shape();
  const Shape& rhs = op.operand(1)->shape();
  const Ints lhs_paired = Joined(op.ints(Attr::kLhsBatchDims), op.ints(Attr::kLhsContractingDims));
  const Ints rhs_paired = Joined(op.ints(Attr::kRhsBatchDims), op.ints(Attr::kRhsContractingDims));
  RETURN_IF_ERROR(CheckDimensions("lhs_batch_dims and lhs_contracting_dims", lhs_paired, lhs.rank()));
  RETURN_IF_ERROR(CheckDimensions("rhs_batch_dims and rhs_contracting_dims", rhs_paired, rhs.rank()));
  RETURN_IF_ERROR(CheckLength("rhs_batch_dims", op.ints(Attr::kRhsBatchDims), op.ints(Attr::kLhsBatchDims).size()));
  REQUIRE(Pick(lhs.dimensions(), lhs_paired) == Pick(rhs.dimensions(), rhs_paired),
          "the batch and contracting dimensions ", Braced(lhs_paired), " of ", lhs, " and ", Braced(rhs_paired), " of ",
          rhs, " differ in size");
  const Ints lhs_kept = Joined(op.ints(Attr::kLhsBatchDims), Complement(lhs.rank(), lhs_paired));
  return ProductShape(
      op, Joined(Pick(lhs.dimensions(), lhs_kept), Pick(rhs.dimensions(), Complement(rhs.rank(), rhs_paired))));
}

Result Fft(const HloInstruction& op, const Shape& operand) {
  const auto kind = op.as<FftType>(Attr::kFftType);
  const IntSpan lengths = op.ints(Attr::kFftLength);
  REQUIRE(!lengths.empty() && lengths.size() <= 3 && lengths.size() <= operand.rank(), "fft_length ", Braced(lengths),
          " must name 1 to 3 dimensions of ", operand);
  REQUIRE(lengths.back() >= 0, "fft_length is negative");
  const PrimitiveType real = ComponentType(operand.element_type());
  REQUIRE((real == F32 || real == F64) && IsComplex(operand.element_type()) == (kind != FftType::RFFT),
          "expected an operand of type ", kind == FftType::RFFT ? "f32 or f64" : "c64 or c128", ", but got ", operand);
  const Ints signal = Joined(operand.dimensions().first(operand.rank() - lengths.size()), lengths);
  Ints spectrum = signal;
  if ((kind == FftType::RFFT || kind == FftType::IRFFT) && signal.back() > 0) spectrum.back() = signal.back() / 2 + 1;
  REQUIRE(operand.dimensions() == (kind == FftType::IRFFT ? spectrum : signal), "fft_length ", Braced(lengths),
          " does not match the dimensions of ", operand);
  return kind == FftType::IRFFT ? Shape(real, signal) : Shape(real == F32 ? C64 : C128, spectrum);
}

Result Reduce(const HloInstruction& op) {
  ASSIGN_OR_RETURN(const InstructionSpan arrays, ReducedArrays(op));
  const int64_t rank = arrays[0]->shape().rank();
  RETURN_IF_ERROR(CheckDimensions("dimensions", op.ints(Attr::kDimensions), rank));
  return OneForEach(arrays, Pick(arrays[0]->dims(), Complement(rank, op.ints(Attr::kDimensions))));
}

Result ReduceWindow(const HloInstruction& op) {
  ASSIGN_OR_RETURN(const InstructionSpan arrays, ReducedArrays(op));
  ASSIGN_OR_RETURN(const Ints counts, WindowCounts(op, arrays[0]->dims()));
  return OneForEach(arrays, counts);
}

Result SelectAndScatter(const HloInstruction& op) {
  const Shape& operand = op.operand(0)->shape();
  const Shape scalar = operand.WithDimensions({});
  ASSIGN_OR_RETURN(const Ints counts, WindowCounts(op, operand.dimensions()));
  RETURN_IF_ERROR(CheckShape("the source", op.operand(1)->shape(), operand.WithDimensions(counts)));
  RETURN_IF_ERROR(CheckShape("the initial value", op.operand(2)->shape(), scalar));
  RETURN_IF_ERROR(CheckSignature("select", *op.callee(0), {scalar, scalar}, Shape(PRED, {})));
  RETURN_IF_ERROR(CheckSignature("scatter", *op.callee(1), {scalar, scalar}, scalar));
  return operand;
}

Result TriangularSolve(const HloInstruction& op) {
  const Shape& a = op.operand(0)->shape();
  const Shape& b = op.operand(1)->shape();
  RETURN_IF_ERROR(CheckSquareMatrices(a));
  const int64_t batch_rank = a.rank() - 2;
  REQUIRE(a.element_type() == b.element_type() && a.rank() == b.rank() &&
              a.dimensions().first(batch_rank) == b.dimensions().first(batch_rank) &&
              a.dimensions(batch_rank) == b.dimensions(batch_rank + !op.integer(Attr::kLeftSide)),
          "a matrix of shape ", a, " on the ", op.integer(Attr::kLeftSide) ? "left" : "right", " does not match ", b);
  return b;
}

}  // namespace xla::shape_rules
