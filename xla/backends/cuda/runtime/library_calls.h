// The custom calls that cuBLAS and cuDNN serve: what the passes write, and what the runtime reads.
//
// A call's configuration is a dictionary in Attr::kBackendConfig. It names the element type, because by the time of
// emission an f16 or bf16 array is one of u16, and a complex array is a real one with a last dimension of 2.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "xla/ir/module.h"

namespace xla::gpu {

// (lhs, rhs) or (lhs, rhs, bias) -> alpha * dot(lhs, rhs) + beta * bias. The result is aliased to the bias, so its
// buffer holds the bias beforehand. Or else the bias is a vector, which is added to each row.
inline constexpr std::string_view kGemmTarget = "__cublas$gemm";

// Each gives (result, u8[n] scratch). The window, the dim_labels and the feature group count are always those of the
// forward convolution, output = convolution(input, filter).
inline constexpr std::string_view kConvForwardTarget = "__cudnn$convForward";                // (input, filter)
inline constexpr std::string_view kConvBackwardInputTarget = "__cudnn$convBackwardInput";    // (output, filter)
inline constexpr std::string_view kConvBackwardFilterTarget = "__cudnn$convBackwardFilter";  // (input, output)

// (queries, keys, values) -> softmax(scale * queries keys^T) values, all row-major with the dimensions {batch, head,
// position, feature}.
inline constexpr std::string_view kAttentionTarget = "__cudnn$attention";

// In the order of the convolutions' targets.
enum class ConvolutionKind : uint8_t { kForward, kBackwardInput, kBackwardFilter };

bool IsLibraryCall(const HloInstruction& instruction);
bool IsGemm(const HloInstruction& instruction);
bool IsAttention(const HloInstruction& instruction);
// Nothing for any other instruction.
std::optional<ConvolutionKind> ConvolutionKindOf(const HloInstruction& instruction);
std::string_view TargetOf(ConvolutionKind kind);

struct GemmConfig {
  PrimitiveType element_type = F32;  // Of the result and the bias: f16, bf16, f32, f64, c64, c128 or s32.
  double alpha_real = 1;
  double alpha_imag = 0;
  double beta = 0;
  Ints lhs_contracting_dimensions;  // These four are the dot_dimension_numbers.
  Ints rhs_contracting_dimensions;
  Ints lhs_batch_dimensions;
  Ints rhs_batch_dimensions;
  int64_t batch_size = 1;
  PrimitiveType lhs_type = element_type;  // These two may be narrower.
  PrimitiveType rhs_type = element_type;
  bool allows_tf32 = false;
  bool has_bias_vector = false;
  bool has_relu = false;  // Takes the maximum with 0 at the end.

  // Then all three arrays are row-major, and both operands have the depth last.
  bool has_byte_operands() const { return ByteWidth(lhs_type) == 1; }
};

struct ConvolutionConfig {
  PrimitiveType element_type = F32;  // f16, bf16, f32 or f64.
  int64_t algorithm = -1;            // cuDNN's number, or -1 until one has been picked.
  bool allows_tf32 = false;
};

struct AttentionConfig {
  PrimitiveType element_type = BF16;  // Or f16.
  double scale = 1;
};

std::string ToBackendConfig(const GemmConfig& config);
std::string ToBackendConfig(const ConvolutionConfig& config);
std::string ToBackendConfig(const AttentionConfig& config);
// These check the call against its configuration, layouts aside. An element type that is left out is the result's.
absl::StatusOr<GemmConfig> ReadGemmConfig(const HloInstruction& call);
absl::StatusOr<ConvolutionConfig> ReadConvolutionConfig(const HloInstruction& call);
absl::StatusOr<AttentionConfig> ReadAttentionConfig(const HloInstruction& call);

// A batch of matrices. Element (i, j) of matrix b is at b * batch_stride + i * leading_stride + j if it is row-major,
// and else at b * batch_stride + i + j * leading_stride. The leading stride is at least the length of what it skips.
struct MatrixLayout {
  int64_t rows = 1;
  int64_t columns = 1;
  bool is_row_major = true;
  int64_t leading_stride = 1;
  int64_t batch_stride = 0;
};

// result[m, n] = alpha * lhs[m, k] rhs[k, n] + beta * result[m, n]. All but the batch strides fit an int32.
struct GemmProblem {
  GemmConfig config;
  MatrixLayout lhs;
  MatrixLayout rhs;
  MatrixLayout result;
};

// Sizes and strides, in elements and in the order {batch or output feature, feature, spatial...}.
struct TensorLayout {
  Ints dimensions;
  Ints strides;
};

// In cuDNN's terms: a cross-correlation with two or three spatial dimensions, where missing ones are added with size
// 1. All three arrays are packed in the same format, and each has fewer than 2^31 elements.
struct ConvolutionProblem {
  ConvolutionKind kind = ConvolutionKind::kForward;
  PrimitiveType element_type = F32;
  int64_t algorithm = -1;
  bool features_are_minor = false;  // NHWC, or else NCHW.
  TensorLayout input;
  TensorLayout filter;
  TensorLayout output;
  Ints padding;  // On both sides. This and the next two are by spatial dimension.
  Ints strides;
  Ints dilations;
  int64_t group_count = 1;
  int64_t scratch_bytes = 0;
  bool allows_tf32 = false;
};

// These refuse layouts that the library cannot take. Layout assignment leaves none.
absl::StatusOr<GemmProblem> DescribeGemm(const HloInstruction& call);
absl::StatusOr<ConvolutionProblem> DescribeConvolution(const HloInstruction& call);

// An array of a gemm as a batch of matrices: the dimensions that make up each of the three indices, major first.
struct MatrixDimensions {
  Ints batch;
  Ints rows;
  Ints columns;
};
// Of lhs, rhs and the result, for `array` 0, 1 and 2.
MatrixDimensions MatrixDimensionsOf(const HloInstruction& call, const GemmConfig& config, int array);
// Nothing if cuBLAS cannot take the layout of `shape`.
std::optional<MatrixLayout> AsMatrices(const Shape& shape, const MatrixDimensions& dimensions);

// Which of Attr::kInputDims, kKernelDims and kOutputDims describes operand 0, operand 1 or, for 2, the result.
Attr ConvolutionRole(ConvolutionKind kind, int array);
// `shape` in one of cuDNN's two formats. `roles` is the list under such an attribute.
Shape InConvolutionFormat(const Shape& shape, IntSpan roles, bool features_are_minor);

// Whether two shapes of equal dimensions put every element in the same place.
bool SameMemoryOrder(const Shape& a, const Shape& b);

}  // namespace xla::gpu
