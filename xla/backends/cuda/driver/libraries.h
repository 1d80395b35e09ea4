// The parts of cuBLASLt (12 or 13) and cuDNN (9) that ferrule calls, as tables like the driver's. A handle belongs to
// the context that was current when it was made.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "xla/backends/cuda/driver/driver.h"
#include "xla/ir/primitive_type.h"

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size, bugprone-macro-parentheses)
namespace xla::gpu {

using cudaStream_t = CUstream;
using cublasLtHandle_t = struct cublasLtContext*;
using cublasLtMatrixLayout_t = struct cublasLtMatrixLayoutStruct*;
using cublasLtMatmulDesc_t = struct cublasLtMatmulDescStruct*;
using cublasLtMatmulPreference_t = struct cublasLtMatmulPreferenceStruct*;

enum cublasStatus_t : int {
  CUBLAS_STATUS_SUCCESS = 0,
  CUBLAS_STATUS_NOT_INITIALIZED = 1,
  CUBLAS_STATUS_ALLOC_FAILED = 3,
  CUBLAS_STATUS_INVALID_VALUE = 7,
  CUBLAS_STATUS_EXECUTION_FAILED = 13,
  CUBLAS_STATUS_NOT_SUPPORTED = 15,
};
enum cublasOperation_t : int { CUBLAS_OP_N = 0, CUBLAS_OP_T = 1 };
enum cublasComputeType_t : int {
  CUBLAS_COMPUTE_32F = 68,
  CUBLAS_COMPUTE_64F = 70,
  CUBLAS_COMPUTE_32I = 72,
  CUBLAS_COMPUTE_32F_FAST_TF32 = 77,
};
enum cudaDataType : int {
  CUDA_R_32F = 0,
  CUDA_R_64F = 1,
  CUDA_R_16F = 2,
  CUDA_R_8I = 3,
  CUDA_C_32F = 4,
  CUDA_C_64F = 5,
  CUDA_R_32I = 10,
  CUDA_R_16BF = 14,
  CUDA_R_8F_E4M3 = 28,
  CUDA_R_8F_E5M2 = 29,
};
using cudaDataType_t = cudaDataType;
inline constexpr std::pair<PrimitiveType, cudaDataType> kCudaTypes[] = {
    {F32, CUDA_R_32F},          {F64, CUDA_R_64F},       {F16, CUDA_R_16F}, {S8, CUDA_R_8I},
    {C64, CUDA_C_32F},          {C128, CUDA_C_64F},      {S32, CUDA_R_32I}, {BF16, CUDA_R_16BF},
    {F8E4M3FN, CUDA_R_8F_E4M3}, {F8E5M2, CUDA_R_8F_E5M2}};

// An attribute has 32 bits, but for a pointer, the offset and the size of the workspace.
enum cublasLtMatrixLayoutAttribute_t : int {
  CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT = 5,
  CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET = 6,
};
enum cublasLtMatmulDescAttributes_t : int {
  CUBLASLT_MATMUL_DESC_TRANSA = 3,
  CUBLASLT_MATMUL_DESC_TRANSB = 4,
  CUBLASLT_MATMUL_DESC_EPILOGUE = 7,
  CUBLASLT_MATMUL_DESC_BIAS_POINTER = 8,
  CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE = 26,
};
enum cublasLtMatmulPreferenceAttributes_t : int {
  CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES = 1,
  CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK = 3,
  CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES = 5,
  CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES = 6,
  CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES = 7,
  CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES = 8,
};
// The last two may be combined.
enum cublasLtEpilogue_t : int { CUBLASLT_EPILOGUE_DEFAULT = 1, CUBLASLT_EPILOGUE_RELU = 2, CUBLASLT_EPILOGUE_BIAS = 4 };
enum cublasLtReductionScheme_t : int { CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE = 2 };

struct cublasLtMatmulAlgo_t {
  uint64_t data[8];
};
struct cublasLtMatmulHeuristicResult_t {
  cublasLtMatmulAlgo_t algo;
  size_t workspaceSize;
  cublasStatus_t state;
  float wavesCount;
  int reserved[4];
};

// V(name, the suffix of its symbol, parameters...). Each returns a cublasStatus_t. Matrices are column-major. Alpha and
// beta are on the host, and have the type that the description of the product was created with.
#define XLA_CUBLAS_FUNCTIONS(V)                                                                                    \
  V(cublasLtCreate, "", cublasLtHandle_t*)                                                                         \
  V(cublasLtDestroy, "", cublasLtHandle_t)                                                                         \
  V(cublasLtMatrixLayoutCreate, "", cublasLtMatrixLayout_t*, cudaDataType, uint64_t, uint64_t, int64_t)            \
  V(cublasLtMatrixLayoutSetAttribute, "", cublasLtMatrixLayout_t, cublasLtMatrixLayoutAttribute_t, const void*,    \
    size_t)                                                                                                        \
  V(cublasLtMatrixLayoutDestroy, "", cublasLtMatrixLayout_t)                                                       \
  V(cublasLtMatmulDescCreate, "", cublasLtMatmulDesc_t*, cublasComputeType_t, cudaDataType_t)                      \
  V(cublasLtMatmulDescSetAttribute, "", cublasLtMatmulDesc_t, cublasLtMatmulDescAttributes_t, const void*, size_t) \
  V(cublasLtMatmulDescDestroy, "", cublasLtMatmulDesc_t)                                                           \
  V(cublasLtMatmulPreferenceCreate, "", cublasLtMatmulPreference_t*)                                               \
  V(cublasLtMatmulPreferenceSetAttribute, "", cublasLtMatmulPreference_t, cublasLtMatmulPreferenceAttributes_t,    \
    const void*, size_t)                                                                                           \
  V(cublasLtMatmulPreferenceDestroy, "", cublasLtMatmulPreference_t)                                               \
  V(cublasLtMatmulAlgoGetHeuristic, "", cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t,            \
    cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatmulPreference_t, int,       \
    cublasLtMatmulHeuristicResult_t*, int*)                                                                        \
  V(cublasLtMatmul, "", cublasLtHandle_t, cublasLtMatmulDesc_t, const void*, const void*, cublasLtMatrixLayout_t,  \
    const void*, cublasLtMatrixLayout_t, const void*, const void*, cublasLtMatrixLayout_t, void*,                  \
    cublasLtMatrixLayout_t, const cublasLtMatmulAlgo_t*, void*, size_t, cudaStream_t)

struct CublasApi {
#define XLA_MEMBER(name, suffix, ...) cublasStatus_t (*name)(__VA_ARGS__) = nullptr;
  XLA_CUBLAS_FUNCTIONS(XLA_MEMBER)
#undef XLA_MEMBER
  const char* (*cublasLtGetStatusString)(cublasStatus_t) = nullptr;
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

// The graph API. A descriptor is created, given attributes, and then finalized.
using cudnnBackendDescriptor_t = void*;
enum cudnnBackendDescriptorType_t : int {
  CUDNN_BACKEND_ENGINECFG_DESCRIPTOR = 3,
  CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR = 4,
  CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR = 5,
  CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR = 15,
  CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR = 16,
  CUDNN_BACKEND_TENSOR_DESCRIPTOR = 17,
  CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR = 41,  // Since cuDNN 9.13.
};
enum cudnnBackendAttributeType_t : int {
  CUDNN_TYPE_HANDLE = 0,
  CUDNN_TYPE_DATA_TYPE = 1,
  CUDNN_TYPE_BOOLEAN = 2,
  CUDNN_TYPE_INT64 = 3,
  CUDNN_TYPE_VOID_PTR = 6,
  CUDNN_TYPE_HEUR_MODE = 8,
  CUDNN_TYPE_BACKEND_DESCRIPTOR = 15,
};
enum cudnnBackendHeurMode_t : int { CUDNN_HEUR_MODE_A = 3 };
enum cudnnBackendAttributeName_t : int {
  CUDNN_ATTR_ENGINEHEUR_MODE = 200,
  CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH = 201,
  CUDNN_ATTR_ENGINEHEUR_RESULTS = 202,
  CUDNN_ATTR_EXECUTION_PLAN_HANDLE = 400,
  CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG = 401,
  CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE = 402,
  CUDNN_ATTR_OPERATIONGRAPH_HANDLE = 800,
  CUDNN_ATTR_OPERATIONGRAPH_OPS = 801,
  CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT = 900,
  CUDNN_ATTR_TENSOR_DATA_TYPE = 901,
  CUDNN_ATTR_TENSOR_DIMENSIONS = 902,
  CUDNN_ATTR_TENSOR_STRIDES = 903,
  CUDNN_ATTR_TENSOR_UNIQUE_ID = 906,
  CUDNN_ATTR_TENSOR_IS_BY_VALUE = 908,
  CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS = 1000,
  CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS = 1001,
  CUDNN_ATTR_VARIANT_PACK_WORKSPACE = 1003,
  CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC = 2800,
  CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC = 2801,
  CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC = 2802,
  CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC = 2803,
  CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC = 2805,
};
inline constexpr cudnnBackendAttributeName_t kAttentionTensors[] = {
    CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC,
    CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC};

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

#define XLA_CUDNN_GRAPH_FUNCTIONS(V)                                                                                  \
  V(cudnnBackendCreateDescriptor, "", cudnnBackendDescriptorType_t, cudnnBackendDescriptor_t*)                        \
  V(cudnnBackendSetAttribute, "", cudnnBackendDescriptor_t, cudnnBackendAttributeName_t, cudnnBackendAttributeType_t, \
    int64_t, const void*)                                                                                             \
  V(cudnnBackendFinalize, "", cudnnBackendDescriptor_t)                                                               \
  V(cudnnBackendGetAttribute, "", cudnnBackendDescriptor_t, cudnnBackendAttributeName_t, cudnnBackendAttributeType_t, \
    int64_t, int64_t*, void*)                                                                                         \
  V(cudnnBackendExecute, "", cudnnHandle_t, cudnnBackendDescriptor_t, cudnnBackendDescriptor_t)                       \
  V(cudnnBackendDestroyDescriptor, "", cudnnBackendDescriptor_t)

struct CudnnApi {
#define XLA_MEMBER(name, suffix, ...) cudnnStatus_t (*name)(__VA_ARGS__) = nullptr;
  XLA_CUDNN_FUNCTIONS(XLA_MEMBER)
  XLA_CUDNN_GRAPH_FUNCTIONS(XLA_MEMBER)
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
