// The parts of cuBLAS (12 or 13) and cuDNN (9) that ferrule calls, as tables like the driver's. A handle belongs to
// the context that was current when it was made.
#pragma once

#include <cstddef>

#include "xla/backends/cuda/driver/driver.h"

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size, bugprone-macro-parentheses)
namespace xla::gpu {

using cudaStream_t = CUstream;
using cublasHandle_t = struct cublasContext*;

enum cublasStatus_t : int {
  CUBLAS_STATUS_SUCCESS = 0,
  CUBLAS_STATUS_NOT_INITIALIZED = 1,
  CUBLAS_STATUS_ALLOC_FAILED = 3,
  CUBLAS_STATUS_INVALID_VALUE = 7,
  CUBLAS_STATUS_EXECUTION_FAILED = 13,
  CUBLAS_STATUS_NOT_SUPPORTED = 15,
};
enum cublasOperation_t : int { CUBLAS_OP_N = 0, CUBLAS_OP_T = 1 };
enum cublasMath_t : int { CUBLAS_DEFAULT_MATH = 0, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16 };
enum cublasGemmAlgo_t : int { CUBLAS_GEMM_DEFAULT = -1 };
// Alpha and beta are on the host, and of this type, or its complex form if the matrices are complex.
enum cublasComputeType_t : int { CUBLAS_COMPUTE_32F = 68, CUBLAS_COMPUTE_64F = 70 };
enum cudaDataType : int {
  CUDA_R_32F = 0,
  CUDA_R_64F = 1,
  CUDA_R_16F = 2,
  CUDA_C_32F = 4,
  CUDA_C_64F = 5,
  CUDA_R_16BF = 14,
};

// V(name, the suffix of its symbol, parameters...). Each returns a cublasStatus_t.
#define XLA_CUBLAS_FUNCTIONS(V)                                                                                       \
  V(cublasCreate, "_v2", cublasHandle_t*)                                                                             \
  V(cublasDestroy, "_v2", cublasHandle_t)                                                                             \
  V(cublasSetStream, "_v2", cublasHandle_t, cudaStream_t)                                                             \
  V(cublasSetWorkspace, "_v2", cublasHandle_t, void*, size_t)                                                         \
  V(cublasSetMathMode, "", cublasHandle_t, cublasMath_t)                                                              \
  V(cublasGemmStridedBatchedEx, "", cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void*, \
    const void*, cudaDataType, int, long long int, const void*, cudaDataType, int, long long int, const void*, void*, \
    cudaDataType, int, long long int, int, cublasComputeType_t, cublasGemmAlgo_t)

struct CublasApi {
#define XLA_MEMBER(name, suffix, ...) cublasStatus_t (*name)(__VA_ARGS__) = nullptr;
  XLA_CUBLAS_FUNCTIONS(XLA_MEMBER)
#undef XLA_MEMBER
  const char* (*cublasGetStatusString)(cublasStatus_t) = nullptr;
};

using cudnnHandle_t = struct cudnnContext*;
using cudnnTensorDescriptor_t = struct cudnnTensorStruct*;
using cudnnFilterDescriptor_t = struct cudnnFilterStruct*;
using cudnnConvolutionDescriptor_t = struct cudnnConvolutionStruct*;

// The thousands give the kind of an error, and the rest a detail.
enum cudnnStatus_t : int {
  CUDNN_STATUS_SUCCESS = 0,
  CUDNN_STATUS_BAD_PARAM = 2000,
  CUDNN_STATUS_NOT_SUPPORTED = 3000,
  CUDNN_STATUS_EXECUTION_FAILED = 5000,
};
// Alpha and beta are on the host: doubles for doubles, and otherwise floats.
enum cudnnDataType_t : int {
  CUDNN_DATA_FLOAT = 0,
  CUDNN_DATA_DOUBLE = 1,
  CUDNN_DATA_HALF = 2,
  CUDNN_DATA_BFLOAT16 = 9,
};
// All but the last let cuDNN compute f32 in TF32.
enum cudnnMathType_t : int { CUDNN_DEFAULT_MATH = 0, CUDNN_TENSOR_OP_MATH = 1, CUDNN_FMA_MATH = 3 };
enum cudnnTensorFormat_t : int { CUDNN_TENSOR_NCHW = 0, CUDNN_TENSOR_NHWC = 1 };
enum cudnnConvolutionMode_t : int { CUDNN_CONVOLUTION = 0, CUDNN_CROSS_CORRELATION = 1 };
// Algorithms are numbered from 0.
enum cudnnConvolutionFwdAlgo_t : int { CUDNN_CONVOLUTION_FWD_ALGO_COUNT = 8 };
enum cudnnConvolutionBwdDataAlgo_t : int { CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT = 6 };
enum cudnnConvolutionBwdFilterAlgo_t : int { CUDNN_CONVOLUTION_BWD_FILTER_ALGO_COUNT = 7 };

// As above. Each returns a cudnnStatus_t. Tensors and filters have 4 or 5 dimensions.
#define XLA_CUDNN_FUNCTIONS(V)                                                                                         \
  V(cudnnCreate, "", cudnnHandle_t*)                                                                                   \
  V(cudnnDestroy, "", cudnnHandle_t)                                                                                   \
  V(cudnnSetStream, "", cudnnHandle_t, cudaStream_t)                                                                   \
  V(cudnnCreateTensorDescriptor, "", cudnnTensorDescriptor_t*)                                                         \
  V(cudnnSetTensorNdDescriptor, "", cudnnTensorDescriptor_t, cudnnDataType_t, int, const int*, const int*)             \
  V(cudnnDestroyTensorDescriptor, "", cudnnTensorDescriptor_t)                                                         \
  V(cudnnCreateFilterDescriptor, "", cudnnFilterDescriptor_t*)                                                         \
  V(cudnnSetFilterNdDescriptor, "", cudnnFilterDescriptor_t, cudnnDataType_t, cudnnTensorFormat_t, int, const int*)    \
  V(cudnnDestroyFilterDescriptor, "", cudnnFilterDescriptor_t)                                                         \
  V(cudnnCreateConvolutionDescriptor, "", cudnnConvolutionDescriptor_t*)                                               \
  V(cudnnSetConvolutionNdDescriptor, "", cudnnConvolutionDescriptor_t, int, const int*, const int*, const int*,        \
    cudnnConvolutionMode_t, cudnnDataType_t)                                                                           \
  V(cudnnSetConvolutionGroupCount, "", cudnnConvolutionDescriptor_t, int)                                              \
  V(cudnnSetConvolutionMathType, "", cudnnConvolutionDescriptor_t, cudnnMathType_t)                                    \
  V(cudnnDestroyConvolutionDescriptor, "", cudnnConvolutionDescriptor_t)                                               \
  V(cudnnGetConvolutionForwardWorkspaceSize, "", cudnnHandle_t, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t,      \
    cudnnConvolutionDescriptor_t, cudnnTensorDescriptor_t, cudnnConvolutionFwdAlgo_t, size_t*)                         \
  V(cudnnGetConvolutionBackwardDataWorkspaceSize, "", cudnnHandle_t, cudnnFilterDescriptor_t, cudnnTensorDescriptor_t, \
    cudnnConvolutionDescriptor_t, cudnnTensorDescriptor_t, cudnnConvolutionBwdDataAlgo_t, size_t*)                     \
  V(cudnnGetConvolutionBackwardFilterWorkspaceSize, "", cudnnHandle_t, cudnnTensorDescriptor_t,                        \
    cudnnTensorDescriptor_t, cudnnConvolutionDescriptor_t, cudnnFilterDescriptor_t, cudnnConvolutionBwdFilterAlgo_t,   \
    size_t*)                                                                                                           \
  V(cudnnConvolutionForward, "", cudnnHandle_t, const void*, cudnnTensorDescriptor_t, const void*,                     \
    cudnnFilterDescriptor_t, const void*, cudnnConvolutionDescriptor_t, cudnnConvolutionFwdAlgo_t, void*, size_t,      \
    const void*, cudnnTensorDescriptor_t, void*)                                                                       \
  V(cudnnConvolutionBackwardData, "", cudnnHandle_t, const void*, cudnnFilterDescriptor_t, const void*,                \
    cudnnTensorDescriptor_t, const void*, cudnnConvolutionDescriptor_t, cudnnConvolutionBwdDataAlgo_t, void*, size_t,  \
    const void*, cudnnTensorDescriptor_t, void*)                                                                       \
  V(cudnnConvolutionBackwardFilter, "", cudnnHandle_t, const void*, cudnnTensorDescriptor_t, const void*,              \
    cudnnTensorDescriptor_t, const void*, cudnnConvolutionDescriptor_t, cudnnConvolutionBwdFilterAlgo_t, void*,        \
    size_t, const void*, cudnnFilterDescriptor_t, void*)

struct CudnnApi {
#define XLA_MEMBER(name, suffix, ...) cudnnStatus_t (*name)(__VA_ARGS__) = nullptr;
  XLA_CUDNN_FUNCTIONS(XLA_MEMBER)
#undef XLA_MEMBER
  const char* (*cudnnGetErrorString)(cudnnStatus_t) = nullptr;
};

// All that a platform calls. The libraries are large, so they are asked for only when a program could use them. Each
// function gives the same table every time, or null if the library is absent.
struct CudaApi {
  const DriverApi* driver = nullptr;
  const CublasApi* (*cublas)() = nullptr;
  const CudnnApi* (*cudnn)() = nullptr;
};

}  // namespace xla::gpu
// NOLINTEND(readability-identifier-naming, performance-enum-size, bugprone-macro-parentheses)
