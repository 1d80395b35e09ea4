#include "xla/backends/cuda/runtime/library_calls.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>
#include <variant>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "xla/base/status.h"
#include "xla/ir/shape_inference.h"
#include "xla/ir/verifier.h"
#include "xla/text/dictionary.h"

namespace xla::gpu {
namespace {

constexpr int64_t kMaxInt = std::numeric_limits<int32_t>::max();
constexpr std::array kConvolutionTargets = {kConvForwardTarget, kConvBackwardInputTarget, kConvBackwardFilterTarget};

constexpr std::array<std::pair<std::string_view, Ints GemmConfig::*>, 4> kDimensionNumbers = {{
    {"lhs_contracting_dimensions", &GemmConfig::lhs_contracting_dimensions},
    {"rhs_contracting_dimensions", &GemmConfig::rhs_contracting_dimensions},
    {"lhs_batch_dimensions", &GemmConfig::lhs_batch_dimensions},
    {"rhs_batch_dimensions", &GemmConfig::rhs_batch_dimensions},
}};

constexpr std::array<std::pair<std::string_view, bool GemmConfig::*>, 3> kGemmFlags = {{
    {"allows_tf32", &GemmConfig::allows_tf32},
    {"bias_vector", &GemmConfig::has_bias_vector},
    {"relu", &GemmConfig::has_relu},
}};

// Seventeen digits give back any double.
std::string NumberText(double value) { return absl::StrFormat("%.17g : f64", value); }

// Reads the entries of a configuration. One that is absent leaves its value as it was.
class ConfigReader {
 public:
  explicit ConfigReader(const Dictionary& entries) : entries_(entries) {}

  template <typename T>
  const T* Find(std::string_view name) {
    const auto entry = std::ranges::find(entries_, name, &DictionaryEntry::name);
    if (entry == entries_.end()) return nullptr;
    const T* value = std::get_if<T>(&entry->value);
    if (!value) Refuse(name);
    return value;
  }
  void Read(std::string_view name, double& value) {
    if (const Literal* number = Numbers(name, 0, IsFloat)) value = number->GetDouble(0);
  }
  void Read(std::string_view name, int64_t& value) {
    if (const Literal* number = Numbers(name, 0, IsInteger)) value = number->GetInteger(0);
  }
  void Read(std::string_view name, bool& value) {
    int64_t number = value;
    Read(name, number);
    value = number != 0;
  }
  void Read(std::string_view name, Ints& values) {
    const Literal* list = Numbers(name, 1, IsInteger);
    for (int64_t i = 0; list && i < list->shape().elements(); ++i) values.push_back(list->GetInteger(i));
  }
  void Read(std::string_view name, PrimitiveType& value) {
    const auto* text = Find<std::string>(name);
    const std::optional<PrimitiveType> type = text ? TypeNamed(*text) : value;
    if (!type) Refuse(name);
    value = type.value_or(value);
  }
  const absl::Status& status() const { return status_; }

 private:
  const Literal* Numbers(std::string_view name, int64_t rank, bool (*is_such)(PrimitiveType)) {
    const auto* numbers = Find<Literal>(name);
    if (!numbers || (numbers->shape().rank() == rank && is_such(numbers->shape().element_type()))) return numbers;
    Refuse(name);
    return nullptr;
  }
  void Refuse(std::string_view name) { status_.Update(InvalidArgument("its configuration has a wrong ", name)); }

  const Dictionary& entries_;
  absl::Status status_;
};

// What `stored` stands for, before or after types are made legal.
absl::StatusOr<Shape> MeantShape(const Shape& stored, PrimitiveType type) {
  const IntSpan dims = stored.dimensions();
  if (stored.elements() == 0) return InvalidArgument("expected an array with elements, but got ", stored);
  if (stored.element_type() == type ||
      (IsNarrowFloat(type) && stored.element_type() == UnsignedType(8 * ByteWidth(type))))
    return Shape(type, dims);
  if (stored.element_type() == ComponentType(type) && !dims.empty() && dims.back() == 2) {
    return Shape(type, dims.first(dims.size() - 1));
  }
  return InvalidArgument("expected an array of ", TypeName(type), ", but got ", stored);
}

// Holds the three arrays to the shape rule of a dot or a convolution.
absl::Status CheckProduct(HloOpcode opcode, const Attributes& attributes, const std::array<PrimitiveType, 3>& types,
                          const std::array<Shape, 3>& stored) {
  std::array<Shape, 3> shapes;
  for (size_t i = 0; i < shapes.size(); ++i) {
    ASSIGN_OR_RETURN(shapes[i], MeantShape(stored[i], types[i]));
  }
  HloInstruction lhs(HloOpcode::kParameter, shapes[0], {});
  HloInstruction rhs(HloOpcode::kParameter, shapes[1], {});
  ASSIGN_OR_RETURN(const Shape result, InferShape(HloInstruction(opcode, shapes[2], {&lhs, &rhs}, attributes)));
  return result.Compatible(shapes[2]) ? absl::OkStatus()
                                      : InvalidArgument("the product has shape ", result, ", not ", shapes[2]);
}

absl::Status ReadGemm(const HloInstruction& call, GemmConfig& config) {
  ASSIGN_OR_RETURN(const Dictionary entries, ParseDictionary(call.attributes().string(Attr::kBackendConfig)));
  ConfigReader reader(entries);
  config.element_type = call.type();
  reader.Read("element_type", config.element_type);
  config.lhs_type = config.rhs_type = config.element_type;
  reader.Read("lhs_type", config.lhs_type);
  reader.Read("rhs_type", config.rhs_type);
  for (const auto& [name, flag] : kGemmFlags) reader.Read(name, config.*flag);
  reader.Read("alpha_real", config.alpha_real);
  reader.Read("alpha_imag", config.alpha_imag);
  reader.Read("beta", config.beta);
  reader.Read("batch_size", config.batch_size);
  if (const auto* numbers = reader.Find<Dictionary>("dot_dimension_numbers")) {
    ConfigReader lists(*numbers);
    for (const auto& [name, list] : kDimensionNumbers) lists.Read(name, config.*list);
    RETURN_IF_ERROR(lists.status());
  }
  RETURN_IF_ERROR(reader.status());
  const PrimitiveType type = config.element_type;
  for (const PrimitiveType each : {config.lhs_type, config.rhs_type, type}) {
    if (!Contains({F16, BF16, F32, F64, C64, C128, S8, S32, F8E4M3FN, F8E5M2}, each))
      return Unimplemented("cuBLAS has no ", TypeName(each));
  }
  const bool has_bias = config.beta != 0;
  if (call.operand_count() != 2 + has_bias + config.has_bias_vector || call.operand_count() > 3 ||
      (has_bias &&
       (!call.operand(2)->shape().Compatible(call.shape()) || call.ints(Attr::kOutputAliases) != Ints{0, 2}))) {
    return InvalidArgument("expected two operands and, unless beta is 0, a bias that the result is aliased to");
  }
  RETURN_IF_ERROR(CheckProduct(HloOpcode::kDot,
                               Attributes()
                                   .SetInts(Attr::kLhsContractingDims, config.lhs_contracting_dimensions)
                                   .SetInts(Attr::kRhsContractingDims, config.rhs_contracting_dimensions)
                                   .SetInts(Attr::kLhsBatchDims, config.lhs_batch_dimensions)
                                   .SetInts(Attr::kRhsBatchDims, config.rhs_batch_dimensions),
                               {config.lhs_type, config.rhs_type, type},
                               {call.operand(0)->shape(), call.operand(1)->shape(), call.shape()}));
  if (config.has_bias_vector &&
      !call.operand(2)->shape().Compatible(
          Shape(call.type(), {Product(Pick(call.dims(), MatrixDimensionsOf(call, config, 2).columns))})))
    return InvalidArgument("expected a bias vector as long as a row of the result");
  return config.batch_size == Product(Pick(call.operand(0)->dims(), config.lhs_batch_dimensions))
             ? absl::OkStatus()
             : InvalidArgument("batch_size is not the product of the batch dimensions");
}

// The input, the filter and the output.
std::array<Shape, 3> ConvolutionArrays(const HloInstruction& call, ConvolutionKind kind) {
  const Shape &a = call.operand(0)->shape(), &b = call.operand(1)->shape(), &result = call.shape().tuple_shapes(0);
  if (kind == ConvolutionKind::kForward) return {a, b, result};
  if (kind == ConvolutionKind::kBackwardInput) return {result, b, a};
  return {a, result, b};
}

absl::Status ReadConvolution(const HloInstruction& call, ConvolutionConfig& config) {
  const std::optional<ConvolutionKind> kind = ConvolutionKindOf(call);
  const std::vector<Shape>& results = call.shape().tuple_shapes();
  if (!kind || call.operand_count() != 2 || results.size() != 2 || results[1].element_type() != U8) {
    return InvalidArgument("expected a convolution of two operands that gives a result and u8 scratch");
  }
  ASSIGN_OR_RETURN(const Dictionary entries, ParseDictionary(call.attributes().string(Attr::kBackendConfig)));
  ConfigReader reader(entries);
  config.element_type = results[0].element_type();
  reader.Read("element_type", config.element_type);
  reader.Read("algorithm", config.algorithm);
  reader.Read("allows_tf32", config.allows_tf32);
  RETURN_IF_ERROR(reader.status());
  if (!Contains({F16, BF16, F32, F64}, config.element_type))
    return Unimplemented("cuDNN has no ", TypeName(config.element_type));
  Attributes forward = call.attributes();
  forward.SetInts(Attr::kWindowReversals, Ints(call.ints(Attr::kWindowSizes).size()))
      .SetInt(Attr::kFeatureGroupCount, std::max<int64_t>(call.integer(Attr::kFeatureGroupCount), 1))
      .SetInt(Attr::kBatchGroupCount, 1);
  const std::array<Shape, 3> arrays = ConvolutionArrays(call, *kind);
  const PrimitiveType type = config.element_type;
  RETURN_IF_ERROR(CheckProduct(HloOpcode::kConvolution, forward, {type, type, type}, arrays));
  const IntSpan padding = call.ints(Attr::kPadLow);
  const auto is_int = [](int64_t value) { return value >= 0 && value <= kMaxInt; };
  if (padding.size() > 3 || padding != call.ints(Attr::kPadHigh) ||
      call.ints(Attr::kBaseDilations) != Ints(padding.size(), 1) ||
      !std::ranges::all_of(Joined(padding, Joined(call.ints(Attr::kWindowStrides), call.ints(Attr::kWindowDilations))),
                           is_int) ||
      !std::ranges::all_of(arrays, is_int, &Shape::elements)) {
    return Unimplemented(
        "cuDNN needs at most three spatial dimensions, equal padding on both sides, no lhs_dilate, "
        "and sizes under 2^31");
  }
  return absl::OkStatus();
}

absl::Status ReadAttention(const HloInstruction& call, AttentionConfig& config) {
  ASSIGN_OR_RETURN(const Dictionary entries, ParseDictionary(call.attributes().string(Attr::kBackendConfig)));
  ConfigReader reader(entries);
  reader.Read("element_type", config.element_type);
  reader.Read("scale", config.scale);
  RETURN_IF_ERROR(reader.status());
  const auto fits = [&](const HloInstruction* x) { return x->shape().rank() == 4 && x->type() == call.type(); };
  if (call.operand_count() == 3 && std::ranges::all_of(call.operands(), fits) &&
      Contains({F16, BF16}, config.element_type) && MeantShape(call.shape(), config.element_type).ok()) {
    const IntSpan q = call.operand(0)->dims(), v = call.operand(2)->dims();
    if (q.first(2) == v.first(2) && call.operand(1)->dims() == IntSpan{q[0], q[1], v[2], q[3]} &&
        call.dims() == IntSpan{q[0], q[1], q[2], v[3]})
      return absl::OkStatus();
  }
  return InvalidArgument("expected queries, keys and values of f16 or bf16, with the same batches and heads");
}

// The stride of dimensions that act as one; 0 if they have a single element.
std::optional<int64_t> MergedStride(IntSpan sizes, IntSpan strides, IntSpan dimensions) {
  int64_t stride = 0;
  int64_t next = 0;
  for (auto dim = dimensions.rbegin(); dim != dimensions.rend(); ++dim) {
    if (sizes[*dim] == 1) continue;
    if (stride == 0) stride = next = strides[*dim];
    if (strides[*dim] != next) return std::nullopt;
    next *= sizes[*dim];
  }
  return stride;
}

// cuDNN takes no fewer than two spatial dimensions.
Ints WithTwoSpatial(Ints values, size_t first_spatial, int64_t filler) {
  if (const size_t count = values.size() - first_spatial; count < 2)
    values.insert(values.begin() + static_cast<int64_t>(first_spatial), 2 - count, filler);
  return values;
}

}  // namespace

bool IsGemm(const HloInstruction& instruction) {
  return instruction.Is(HloOpcode::kCustomCall) && instruction.attributes().string(Attr::kTarget) == kGemmTarget;
}

bool IsAttention(const HloInstruction& instruction) {
  return instruction.attributes().string(Attr::kTarget) == kAttentionTarget;
}

bool IsLibraryCall(const HloInstruction& x) { return IsGemm(x) || IsAttention(x) || ConvolutionKindOf(x); }

std::optional<ConvolutionKind> ConvolutionKindOf(const HloInstruction& instruction) {
  const auto* found = std::ranges::find(kConvolutionTargets, instruction.attributes().string(Attr::kTarget));
  if (found == kConvolutionTargets.end()) return std::nullopt;
  return static_cast<ConvolutionKind>(found - kConvolutionTargets.begin());
}

std::string_view TargetOf(ConvolutionKind kind) { return kConvolutionTargets[static_cast<int>(kind)]; }

std::string ToBackendConfig(const GemmConfig& config) {
  const std::string lists = absl::StrJoin(kDimensionNumbers, ", ", [&](std::string* out, const auto& entry) {
    const Ints& list = config.*entry.second;
    absl::StrAppend(out, entry.first, " = array<i64", list.empty() ? "" : ": ", absl::StrJoin(list, ", "), ">");
  });
  std::string extras;
  if (config.lhs_type != config.element_type || config.rhs_type != config.element_type)
    extras = absl::StrCat(", lhs_type = \"", TypeName(config.lhs_type), "\", rhs_type = \"", TypeName(config.rhs_type),
                          "\"");
  for (const auto& [name, flag] : kGemmFlags) {
    if (config.*flag) absl::StrAppend(&extras, ", ", name, " = 1");
  }
  return absl::StrCat("{alpha_real = ", NumberText(config.alpha_real), ", alpha_imag = ", NumberText(config.alpha_imag),
                      ", beta = ", NumberText(config.beta), ", dot_dimension_numbers = {", lists,
                      "}, batch_size = ", config.batch_size, extras, ", element_type = \"",
                      TypeName(config.element_type), "\"}");
}

std::string ToBackendConfig(const ConvolutionConfig& config) {
  return absl::StrCat("{algorithm = ", config.algorithm, config.allows_tf32 ? ", allows_tf32 = 1" : "",
                      ", element_type = \"", TypeName(config.element_type), "\"}");
}

std::string ToBackendConfig(const AttentionConfig& config) {
  return absl::StrCat("{scale = ", NumberText(config.scale), ", element_type = \"", TypeName(config.element_type),
                      "\"}");
}

absl::StatusOr<AttentionConfig> ReadAttentionConfig(const HloInstruction& call) {
  AttentionConfig config;
  RETURN_IF_ERROR(Blame(call, ReadAttention(call, config)));
  return config;
}

absl::StatusOr<GemmConfig> ReadGemmConfig(const HloInstruction& call) {
  GemmConfig config;
  RETURN_IF_ERROR(Blame(call, ReadGemm(call, config)));
  return config;
}

absl::StatusOr<ConvolutionConfig> ReadConvolutionConfig(const HloInstruction& call) {
  ConvolutionConfig config;
  RETURN_IF_ERROR(Blame(call, ReadConvolution(call, config)));
  return config;
}

MatrixDimensions MatrixDimensionsOf(const HloInstruction& call, const GemmConfig& config, int array) {
  const bool is_packed = IsComplex(config.element_type) && !IsComplex(call.type());
  const Ints lhs_free = Complement(call.operand(0)->shape().rank() - is_packed,
                                   Joined(config.lhs_batch_dimensions, config.lhs_contracting_dimensions));
  const Ints rhs_free = Complement(call.operand(1)->shape().rank() - is_packed,
                                   Joined(config.rhs_batch_dimensions, config.rhs_contracting_dimensions));
  if (array == 0) return {config.lhs_batch_dimensions, lhs_free, config.lhs_contracting_dimensions};
  if (array == 1) return {config.rhs_batch_dimensions, config.rhs_contracting_dimensions, rhs_free};
  const Ints order = Sequence(call.shape().rank() - is_packed);
  const IntSpan all = order;
  const size_t batch = config.lhs_batch_dimensions.size();
  return {ToInts(all.first(batch)), ToInts(all.subspan(batch, lhs_free.size())), ToInts(all.last(rhs_free.size()))};
}

std::optional<MatrixLayout> AsMatrices(const Shape& shape, const MatrixDimensions& dimensions) {
  const IntSpan sizes = shape.dimensions();
  Ints strides = shape.strides();
  if (sizes.size() > dimensions.batch.size() + dimensions.rows.size() + dimensions.columns.size()) {  // Complex.
    if (strides.back() != 1) return std::nullopt;
    for (int64_t& stride : strides) stride /= 2;
  }
  const std::optional<int64_t> batch = MergedStride(sizes, strides, dimensions.batch);
  const std::optional<int64_t> row = MergedStride(sizes, strides, dimensions.rows);
  const std::optional<int64_t> column = MergedStride(sizes, strides, dimensions.columns);
  if (!batch || !row || !column || (*row > 1 && *column > 1)) return std::nullopt;
  MatrixLayout layout = {.rows = Product(Pick(sizes, dimensions.rows)),
                         .columns = Product(Pick(sizes, dimensions.columns)),
                         .is_row_major = *column <= 1,
                         .batch_stride = *batch};
  layout.leading_stride = layout.is_row_major ? std::max(*row, layout.columns) : std::max(*column, layout.rows);
  const int64_t largest =
      std::max({layout.rows, layout.columns, layout.leading_stride, Product(Pick(sizes, dimensions.batch))});
  return largest <= kMaxInt ? std::optional(layout) : std::nullopt;
}

absl::StatusOr<GemmProblem> DescribeGemm(const HloInstruction& call) {
  ASSIGN_OR_RETURN(const GemmConfig config, ReadGemmConfig(call));
  std::array<MatrixLayout, 3> layouts;
  for (int i = 0; i < 3; ++i) {
    const Shape& shape = i < 2 ? call.operand(i)->shape() : call.shape();
    const std::optional<MatrixLayout> layout = AsMatrices(shape, MatrixDimensionsOf(call, config, i));
    if (!layout) return Blame(call, Unimplemented("cuBLAS cannot take ", shape, " as a batch of matrices"));
    layouts[i] = *layout;
  }
  if (config.has_bias_vector && !layouts[2].is_row_major)
    return Blame(call, Unimplemented("a bias vector needs a row-major result"));
  return GemmProblem{config, layouts[0], layouts[1], layouts[2]};
}

Attr ConvolutionRole(ConvolutionKind kind, int array) {
  constexpr Attr kRoles[3][3] = {{Attr::kInputDims, Attr::kKernelDims, Attr::kOutputDims},
                                 {Attr::kOutputDims, Attr::kKernelDims, Attr::kInputDims},
                                 {Attr::kInputDims, Attr::kOutputDims, Attr::kKernelDims}};
  return kRoles[static_cast<int>(kind)][array];
}

Shape InConvolutionFormat(const Shape& shape, IntSpan roles, bool features_are_minor) {
  Ints order = ToInts(roles);
  if (features_are_minor) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  std::ranges::reverse(order);
  return shape.WithLayout(order);
}

absl::StatusOr<ConvolutionProblem> DescribeConvolution(const HloInstruction& call) {
  ASSIGN_OR_RETURN(const ConvolutionConfig config, ReadConvolutionConfig(call));
  const ConvolutionKind kind = ConvolutionKindOf(call).value_or(ConvolutionKind::kForward);
  const std::array<Shape, 3> arrays = ConvolutionArrays(call, kind);
  for (const bool features_are_minor : {false, true}) {
    std::vector<TensorLayout> layouts;
    for (int i = 0; i < 3; ++i) {
      const IntSpan roles = call.ints(ConvolutionRole(ConvolutionKind::kForward, i));
      if (!SameMemoryOrder(arrays[i], InConvolutionFormat(arrays[i], roles, features_are_minor))) break;
      const Ints sizes = WithTwoSpatial(Pick(arrays[i].dimensions(), roles), 2, 1);
      layouts.push_back(
          {sizes, InConvolutionFormat(Shape(U8, sizes), Sequence(std::ssize(sizes)), features_are_minor).strides()});
    }
    if (layouts.size() < 3) continue;
    return ConvolutionProblem{.kind = kind,
                              .element_type = config.element_type,
                              .algorithm = config.algorithm,
                              .features_are_minor = features_are_minor,
                              .input = layouts[0],
                              .filter = layouts[1],
                              .output = layouts[2],
                              .padding = WithTwoSpatial(ToInts(call.ints(Attr::kPadLow)), 0, 0),
                              .strides = WithTwoSpatial(ToInts(call.ints(Attr::kWindowStrides)), 0, 1),
                              .dilations = WithTwoSpatial(ToInts(call.ints(Attr::kWindowDilations)), 0, 1),
                              .group_count = std::max<int64_t>(call.integer(Attr::kFeatureGroupCount), 1),
                              .scratch_bytes = call.shape().tuple_shapes(1).bytes(),
                              .allows_tf32 = config.allows_tf32};
  }
  return Blame(call, Unimplemented("cuDNN needs its three arrays all in NCHW or all in NHWC"));
}

bool SameMemoryOrder(const Shape& a, const Shape& b) {
  if (a.has_default_layout() && b.has_default_layout()) return true;
  const Ints ours = a.strides();
  const Ints theirs = b.strides();
  for (int64_t dim = 0; dim < a.rank(); ++dim) {
    if (a.dimensions(dim) > 1 && ours[dim] != theirs[dim]) return a.elements() == 0;
  }
  return true;
}

}  // namespace xla::gpu
