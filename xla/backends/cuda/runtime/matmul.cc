// Products, through cuBLASLt.
#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "xla/backends/cuda/runtime/libraries.h"
#include "xla/base/status.h"

namespace xla::gpu {
namespace {

cudaDataType BlasType(PrimitiveType type) {
  return std::ranges::find(kCudaTypes, type, &std::pair<PrimitiveType, cudaDataType>::first)->second;
}

MatrixLayout Transposed(MatrixLayout layout) {
  std::swap(layout.rows, layout.columns);
  layout.is_row_major = !layout.is_row_major;
  return layout;
}

// Sets an attribute from a value of exactly its size.
#define XLA_SET(kind, object, attribute, value)                                                     \
  [&](auto copy) {                                                                                  \
    return XLA_LIBRARY(api_, cublasLt##kind##SetAttribute, object, attribute, &copy, sizeof(copy)); \
  }(value)

class Matmul final : public LibraryCall {
 public:
  Matmul(const CublasApi& api, const GemmProblem& problem, int64_t largest_bytes)
      : api_(api), config_(problem.config), swaps_(problem.result.is_row_major), largest_bytes_(largest_bytes) {}

  ~Matmul() override {
    for (cublasLtMatrixLayout_t layout : layouts_) {
      if (layout) api_.cublasLtMatrixLayoutDestroy(layout);
    }
    if (operation_) api_.cublasLtMatmulDescDestroy(operation_);
    if (preference_) api_.cublasLtMatmulPreferenceDestroy(preference_);
  }

  absl::Status Describe(const GemmProblem& problem) {
    const PrimitiveType type = config_.element_type;
    std::array matrices = {problem.lhs, problem.rhs, problem.result};
    std::array types = {config_.lhs_type, config_.rhs_type, type};
    // cuBLAS writes column-major results, and a row-major one is the transpose of the reverse product.
    if (swaps_) {
      matrices = {Transposed(problem.rhs), Transposed(problem.lhs), Transposed(problem.result)};
      std::swap(types[0], types[1]);
    }
    const cublasComputeType_t sum = type == S32                  ? CUBLAS_COMPUTE_32I
                                    : ComponentType(type) == F64 ? CUBLAS_COMPUTE_64F
                                    : config_.allows_tf32        ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                 : CUBLAS_COMPUTE_32F;
    RETURN_IF_ERROR(
        XLA_LIBRARY(api_, cublasLtMatmulDescCreate, &operation_, sum, BlasType(IsNarrowFloat(type) ? F32 : type)));
    RETURN_IF_ERROR(XLA_LIBRARY(api_, cublasLtMatmulPreferenceCreate, &preference_));
    for (int i = 0; i < 3; ++i) {
      const MatrixLayout stored = matrices[i].is_row_major ? Transposed(matrices[i]) : matrices[i];
      RETURN_IF_ERROR(XLA_LIBRARY(api_, cublasLtMatrixLayoutCreate, &layouts_[i], BlasType(types[i]), stored.rows,
                                  stored.columns, stored.leading_stride));
      RETURN_IF_ERROR(XLA_SET(MatrixLayout, layouts_[i], CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                              static_cast<int32_t>(config_.batch_size)));
      RETURN_IF_ERROR(
          XLA_SET(MatrixLayout, layouts_[i], CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stored.batch_stride));
      if (i < 2 && matrices[i].is_row_major) {
        RETURN_IF_ERROR(XLA_SET(MatmulDesc, operation_,
                                i == 0 ? CUBLASLT_MATMUL_DESC_TRANSA : CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_T));
      }
      // The heuristic does not see the pointers, nor work out where the later matrices of a batch start.
      const int64_t starts = kParameterAlignment | stored.batch_stride * ByteWidth(types[i]);
      for (int which = i; which < (i < 2 ? i + 1 : 4); ++which) {
        const auto attribute =
            static_cast<cublasLtMatmulPreferenceAttributes_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + which);
        RETURN_IF_ERROR(XLA_SET(MatmulPreference, preference_, attribute, static_cast<uint32_t>(starts & -starts)));
      }
    }
    const int epilogue =
        (config_.has_relu ? CUBLASLT_EPILOGUE_RELU : 0) | (config_.has_bias_vector ? CUBLASLT_EPILOGUE_BIAS : 0);
    if (epilogue) RETURN_IF_ERROR(XLA_SET(MatmulDesc, operation_, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue));
    if (config_.has_bias_vector) {
      RETURN_IF_ERROR(XLA_SET(MatmulDesc, operation_, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, BlasType(type)));
      // Until the first launch, this tells the heuristic the alignment.
      RETURN_IF_ERROR(
          XLA_SET(MatmulDesc, operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, uintptr_t{kParameterAlignment}));
    }
    // The other schemes round partial sums to the result's type.
    return XLA_SET(MatmulPreference, preference_, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                   CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  }

  absl::Status Check(GpuStream& stream) override {
    const std::lock_guard lock(mutex_);
    RETURN_IF_ERROR(Algorithm(stream).status());
    if (config_.has_relu && !keeps_nans_) RETURN_IF_ERROR(CheckThatNansPass(stream));
    keeps_nans_ = true;
    return absl::OkStatus();
  }

  absl::Status Launch(GpuStream& stream, CUstream target, absl::Span<void* const> arrays) override {
    const std::lock_guard lock(mutex_);
    return Multiply(stream, target, arrays);
  }

 private:
  absl::StatusOr<cublasLtMatmulAlgo_t> Algorithm(GpuStream& stream) {
    const int device = stream.context().ordinal();
    if (const auto known = algorithms_.find(device); known != algorithms_.end()) return known->second;
    ASSIGN_OR_RETURN(cublasLtHandle_t handle, stream.Cublas());
    ASSIGN_OR_RETURN(const absl::Span<std::byte> workspace, stream.Workspace());
    RETURN_IF_ERROR(XLA_SET(MatmulPreference, preference_, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace.size()));
    cublasLtMatmulHeuristicResult_t best = {};
    int count = 0;
    RETURN_IF_ERROR(XLA_LIBRARY(api_, cublasLtMatmulAlgoGetHeuristic, handle, operation_, layouts_[0], layouts_[1],
                                layouts_[2], layouts_[2], preference_, 1, &best, &count));
    if (count == 0 || best.state != CUBLAS_STATUS_SUCCESS) return Unimplemented("cuBLAS has no algorithm for it");
    return algorithms_[device] = best.algo;
  }

  absl::Status Multiply(GpuStream& stream, CUstream target, absl::Span<void* const> arrays) {
    ASSIGN_OR_RETURN(const cublasLtMatmulAlgo_t algorithm, Algorithm(stream));
    ASSIGN_OR_RETURN(cublasLtHandle_t handle, stream.Cublas());
    ASSIGN_OR_RETURN(const absl::Span<std::byte> workspace, stream.Workspace());
    if (config_.has_bias_vector)
      RETURN_IF_ERROR(XLA_SET(MatmulDesc, operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, DevicePointer(arrays[2])));
    const Factor alpha(config_.element_type, {config_.alpha_real, config_.alpha_imag});
    const Factor beta(config_.element_type, config_.beta);
    return XLA_LIBRARY(api_, cublasLtMatmul, handle, operation_, alpha.data(), arrays[swaps_], layouts_[0],
                       arrays[!swaps_], layouts_[1], beta.data(), arrays.back(), layouts_[2], arrays.back(),
                       layouts_[2], &algorithm, workspace.data(), workspace.size(), target);
  }

  // NVIDIA does not say what its ReLU makes of a NaN, so this tries it. Every float type reads these bytes as one.
  absl::Status CheckThatNansPass(GpuStream& stream) {
    Context& context = stream.context();
    const int64_t half = RoundUp(largest_bytes_, kBufferAlignment);
    CUdeviceptr memory = 0;
    RETURN_IF_ERROR(XLA_CU(context, cuMemAlloc, &memory, 2 * half));
    const absl::Cleanup release = [&] { XLA_CU(context, cuMemFree, memory).IgnoreError(); };
    RETURN_IF_ERROR(XLA_CU(context, cuMemsetD8Async, memory, 0xff, 2 * half, stream.handle()));
    auto* nans = reinterpret_cast<std::byte*>(memory);  // NOLINT(performance-no-int-to-ptr)
    RETURN_IF_ERROR(Multiply(stream, stream.handle(), {nans, nans, nans, nans + half}));
    Literal first(Shape(config_.element_type, {}));
    RETURN_IF_ERROR(stream.Download(first.mutable_untyped_data(), nans + half, first.shape().bytes()));
    return std::isnan(first.GetDouble(0)) ? absl::OkStatus() : Unimplemented("cuBLAS's ReLU loses a NaN");
  }

  const CublasApi& api_;
  const GemmConfig config_;
  const bool swaps_;
  const int64_t largest_bytes_;  // Of its arrays.

  std::mutex mutex_;  // Guards the rest.
  std::array<cublasLtMatrixLayout_t, 3> layouts_ = {};
  cublasLtMatmulDesc_t operation_ = nullptr;
  cublasLtMatmulPreference_t preference_ = nullptr;
  absl::flat_hash_map<int, cublasLtMatmulAlgo_t> algorithms_;  // By device.
  bool keeps_nans_ = false;
};

#undef XLA_SET

}  // namespace

absl::StatusOr<std::shared_ptr<LibraryCall>> MakeMatmul(const CublasApi& api, const HloInstruction& call) {
  ASSIGN_OR_RETURN(const GemmProblem problem, DescribeGemm(call));
  auto matmul = std::make_shared<Matmul>(
      api, problem,
      std::max({call.shape().bytes(), call.operand(0)->shape().bytes(), call.operand(1)->shape().bytes()}));
  RETURN_IF_ERROR(matmul->Describe(problem));
  return matmul;
}

}  // namespace xla::gpu
