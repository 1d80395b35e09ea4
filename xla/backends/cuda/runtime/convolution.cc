#include "xla/backends/cuda/runtime/convolution.h"

#include <vector>

#include "xla/base/status.h"

namespace xla::gpu {
namespace {

std::vector<int> Narrowed(IntSpan values) { return {values.begin(), values.end()}; }

}  // namespace

absl::StatusOr<std::unique_ptr<Convolution>> Convolution::Make(const CudnnApi& api, const ConvolutionProblem& problem) {
  std::unique_ptr<Convolution> convolution(new Convolution(api, problem));
  RETURN_IF_ERROR(convolution->Describe(problem));
  return convolution;
}

absl::Status Convolution::Describe(const ConvolutionProblem& problem) {
  const cudnnDataType_t type = DnnType(element_type_);
  const int rank = static_cast<int>(problem.input.dimensions.size());
  const auto describe = [&](cudnnTensorDescriptor_t& tensor, const TensorLayout& layout) -> absl::Status {
    RETURN_IF_ERROR(XLA_LIBRARY(api_, cudnnCreateTensorDescriptor, &tensor));
    return XLA_LIBRARY(api_, cudnnSetTensorNdDescriptor, tensor, type, rank, Narrowed(layout.dimensions).data(),
                       Narrowed(layout.strides).data());
  };
  RETURN_IF_ERROR(describe(input_, problem.input));
  RETURN_IF_ERROR(describe(output_, problem.output));
  RETURN_IF_ERROR(XLA_LIBRARY(api_, cudnnCreateFilterDescriptor, &filter_));
  RETURN_IF_ERROR(XLA_LIBRARY(api_, cudnnSetFilterNdDescriptor, filter_, type,
                              problem.features_are_minor ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW, rank,
                              Narrowed(problem.filter.dimensions).data()));
  RETURN_IF_ERROR(XLA_LIBRARY(api_, cudnnCreateConvolutionDescriptor, &window_));
  RETURN_IF_ERROR(XLA_LIBRARY(api_, cudnnSetConvolutionNdDescriptor, window_, rank - 2,
                              Narrowed(problem.padding).data(), Narrowed(problem.strides).data(),
                              Narrowed(problem.dilations).data(), CUDNN_CROSS_CORRELATION,
                              element_type_ == F64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT));
  RETURN_IF_ERROR(XLA_LIBRARY(api_, cudnnSetConvolutionGroupCount, window_, static_cast<int>(problem.group_count)));
  // Any other kind of math would compute f32 in TF32.
  return XLA_LIBRARY(api_, cudnnSetConvolutionMathType, window_,
                     IsNarrowFloat(element_type_) || problem.allows_tf32 ? CUDNN_TENSOR_OP_MATH
                     : element_type_ == F32                              ? CUDNN_FMA_MATH
                                                                         : CUDNN_DEFAULT_MATH);
}

Convolution::~Convolution() {
  if (input_) api_.cudnnDestroyTensorDescriptor(input_);
  if (output_) api_.cudnnDestroyTensorDescriptor(output_);
  if (filter_) api_.cudnnDestroyFilterDescriptor(filter_);
  if (window_) api_.cudnnDestroyConvolutionDescriptor(window_);
}

int Convolution::AlgorithmCount() const {
  if (kind_ == ConvolutionKind::kForward) return CUDNN_CONVOLUTION_FWD_ALGO_COUNT;
  if (kind_ == ConvolutionKind::kBackwardInput) return CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT;
  return CUDNN_CONVOLUTION_BWD_FILTER_ALGO_COUNT;
}

// The others add with atomics, as cuDNN's manual says.
bool Convolution::IsDeterministic(int algorithm) const {
  if (kind_ == ConvolutionKind::kForward) return true;
  return algorithm != 0 && (kind_ == ConvolutionKind::kBackwardInput || algorithm != 3);
}

absl::StatusOr<int64_t> Convolution::ScratchBytes(GpuStream& stream, int algorithm) const {
  size_t bytes = 0;
  RETURN_IF_ERROR(stream.context().Within([&]() -> absl::Status {
    ASSIGN_OR_RETURN(cudnnHandle_t handle, stream.Cudnn(stream.handle()));
    if (kind_ == ConvolutionKind::kForward) {
      return XLA_LIBRARY(api_, cudnnGetConvolutionForwardWorkspaceSize, handle, input_, filter_, window_, output_,
                         static_cast<cudnnConvolutionFwdAlgo_t>(algorithm), &bytes);
    }
    if (kind_ == ConvolutionKind::kBackwardInput) {
      return XLA_LIBRARY(api_, cudnnGetConvolutionBackwardDataWorkspaceSize, handle, filter_, output_, window_, input_,
                         static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm), &bytes);
    }
    return XLA_LIBRARY(api_, cudnnGetConvolutionBackwardFilterWorkspaceSize, handle, input_, output_, window_, filter_,
                       static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm), &bytes);
  }));
  return static_cast<int64_t>(std::min<size_t>(bytes, INT64_MAX));
}

absl::Status Convolution::Run(GpuStream& stream, CUstream target, int algorithm, const std::array<void*, 3>& arrays,
                              void* scratch, int64_t scratch_bytes) const {
  const Factor one(element_type_, 1);
  const Factor zero(element_type_, 0);
  if (scratch_bytes == 0) scratch = nullptr;
  return stream.context().Within([&]() -> absl::Status {
    ASSIGN_OR_RETURN(cudnnHandle_t handle, stream.Cudnn(target));
    if (kind_ == ConvolutionKind::kForward) {
      return XLA_LIBRARY(api_, cudnnConvolutionForward, handle, one.data(), input_, arrays[0], filter_, arrays[1],
                         window_, static_cast<cudnnConvolutionFwdAlgo_t>(algorithm), scratch, scratch_bytes,
                         zero.data(), output_, arrays[2]);
    }
    if (kind_ == ConvolutionKind::kBackwardInput) {
      return XLA_LIBRARY(api_, cudnnConvolutionBackwardData, handle, one.data(), filter_, arrays[1], output_, arrays[0],
                         window_, static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm), scratch, scratch_bytes,
                         zero.data(), input_, arrays[2]);
    }
    return XLA_LIBRARY(api_, cudnnConvolutionBackwardFilter, handle, one.data(), input_, arrays[0], output_, arrays[1],
                       window_, static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm), scratch, scratch_bytes,
                       zero.data(), filter_, arrays[2]);
  });
}

}  // namespace xla::gpu
