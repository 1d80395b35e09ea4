#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <thread>

#include "xla/backends/cuda/sim/simulator_test.h"

namespace xla::gpu::sim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using DriverTest = SimulatorTest;

constexpr char kIncrement[] = "atomicrmw add ptr %x, i32 1 monotonic";

TEST_F(DriverTest, WorkWaitsOnlyForWhatItIsToldTo) {
  const CUdeviceptr x = Upload<int>({7});
  CUstream other = NewStream();
  EXPECT_THAT(Download(x, 1, other), ElementsAre(-1));
  CUevent event = nullptr;
  Check(cu_.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  Check(cu_.cuEventRecord(event, stream_));
  Check(cu_.cuMemsetD32Async(x, 8, 1, stream_));
  Check(cu_.cuStreamWaitEvent(other, event, 0));
  EXPECT_THAT(Download(x, 1, other), ElementsAre(7));
  EXPECT_EQ(cu_.cuEventQuery(event), CUDA_SUCCESS);
  EXPECT_EQ(cu_.cuStreamQuery(stream_), CUDA_ERROR_NOT_READY);
  EXPECT_EQ(cu_.cuStreamQuery(stream_), CUDA_SUCCESS);
  EXPECT_THAT(Download(x, 1, other), ElementsAre(8));
  float milliseconds = 0;
  EXPECT_EQ(cu_.cuEventElapsedTime(&milliseconds, event, event), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(DriverTest, TheLegacyStreamOrdersOnlyBlockingStreams) {
  const CUdeviceptr x = Allocate(4);
  Check(cu_.cuMemsetD32Async(x, 5, 1, nullptr));
  EXPECT_THAT(Download(x, 1), ElementsAre(-1));
  EXPECT_THAT(Download(x, 1, NewStream(/*flags=*/0)), ElementsAre(5));
}

TEST_F(DriverTest, PinnedMemoryIsReadAndWrittenLate) {
  void* memory = nullptr;
  Check(cu_.cuMemHostAlloc(&memory, 8, 0));
  int* pinned = static_cast<int*>(memory);
  const CUdeviceptr x = Allocate(8);
  pinned[0] = pinned[1] = 1;
  Check(cu_.cuMemcpyHtoDAsync(x, pinned, 4, stream_));
  Check(cu_.cuMemcpyDtoHAsync(pinned + 1, x, 4, stream_));
  pinned[0] = 2;
  EXPECT_EQ(pinned[1], 1);
  Check(cu_.cuStreamSynchronize(stream_));
  EXPECT_EQ(pinned[1], 2);
  EXPECT_THAT(Outcome(cu_.cuMemcpyDtoHAsync(pinned + 1, x, 8, stream_)), HasSubstr("its allocation ends after 4"));
  Check(cu_.cuMemFreeHost(memory));
}

TEST_F(DriverTest, TheHostCannotTouchDeviceMemory) { EXPECT_DEATH(*std::bit_cast<volatile int*>(Allocate(4)) = 0, ""); }

TEST_F(DriverTest, ChecksMemory) {
  const CUdeviceptr x = Allocate(16);
  EXPECT_THAT(Outcome(cu_.cuMemcpyDtoDAsync(x + 4, x, 8, stream_)), HasSubstr("overlap"));
  EXPECT_THAT(Outcome(cu_.cuMemsetD32Async(x + 2, 0, 1, stream_)), HasSubstr("misaligned"));
  EXPECT_THAT(Outcome(cu_.cuMemsetD32Async(x, 0, 5, stream_)), HasSubstr("needs 20 bytes"));
  EXPECT_EQ(cu_.cuMemFree(x + 4), CUDA_ERROR_INVALID_VALUE);
  Check(cu_.cuMemFree(x));
  EXPECT_EQ(cu_.cuMemFree(x), CUDA_ERROR_INVALID_VALUE);
  EXPECT_THAT(Outcome(cu_.cuMemsetD8Async(x, 0, 1, stream_)), HasSubstr("has been freed"));

  SetSettings({.memory_bytes = 3 << 20});
  CUdeviceptr large = Allocate(2 << 20), more = 0;
  EXPECT_EQ(cu_.cuMemAlloc(&more, 2 << 20), CUDA_ERROR_OUT_OF_MEMORY);
  Check(cu_.cuMemFree(large));
  Check(cu_.cuMemFree(Allocate(2 << 20)));
}

TEST_F(DriverTest, ChecksContextsAndHandles) {
  CUfunction kernel = Load(Module("ptr %x", kIncrement));
  CUdeviceptr x = Allocate(4);
  std::thread([&] { EXPECT_EQ(cu_.cuMemAlloc(&x, 4), CUDA_ERROR_INVALID_CONTEXT); }).join();

  CUcontext second = nullptr;
  Check(cu_.cuDevicePrimaryCtxRetain(&second, 1));
  Check(cu_.cuCtxPushCurrent(second));
  EXPECT_THAT(Outcome(Launch(kernel, 1, 1, {x})), HasSubstr("the stream is of device 0"));
  stream_ = NewStream();
  EXPECT_THAT(Outcome(Launch(kernel, 1, 1, {x})), HasSubstr("loaded into another context"));
  EXPECT_THAT(Execute(Module("ptr %x", kIncrement), 1, 1, {x}), HasSubstr("is not device memory"));
  Check(cu_.cuStreamDestroy(stream_));
  EXPECT_EQ(cu_.cuStreamSynchronize(stream_), CUDA_ERROR_INVALID_HANDLE);
  Check(cu_.cuCtxPopCurrent(nullptr));
}

TEST_F(DriverTest, AFaultSticksToItsContext) {
  Check(Launch(Load(Module("ptr %x", kIncrement)), 1, 1, {0}));
  EXPECT_EQ(cu_.cuStreamSynchronize(stream_), CUDA_ERROR_ILLEGAL_ADDRESS);
  CUdeviceptr x = 0;
  EXPECT_THAT(Outcome(cu_.cuMemAlloc(&x, 4)), HasSubstr("ILLEGAL_ADDRESS: kernel k"));
}

TEST_F(DriverTest, EnforcesTheLimitsOfALaunch) {
  CUfunction kernel = Load(Module("", ""));
  Check(Launch(kernel, 1, 1024, {}, 48 << 10));
  EXPECT_THAT(Outcome(Launch(kernel, 1, 1025, {})), HasSubstr("no such block"));
  EXPECT_THAT(Outcome(Launch(kernel, 0, 1, {})), HasSubstr("no such grid"));
  EXPECT_EQ(cu_.cuLaunchKernel(kernel, 1, 65536, 1, 1, 1, 1, 0, stream_, nullptr, nullptr), CUDA_ERROR_INVALID_VALUE);
  EXPECT_THAT(Outcome(Launch(kernel, 1, 1, {}, 49 << 10)), HasSubstr("may have 49152 bytes"));
  EXPECT_THAT(Outcome(Launch(Load(Module("", "", R"("nvvm.reqntid"="64")")), 1, 32, {})),
              HasSubstr("requires another"));
  EXPECT_THAT(Outcome(Launch(Load(Module("", "", R"("nvvm.maxntid"="64")")), 1, 96, {})), HasSubstr("allows fewer"));
}

TEST_F(DriverTest, EnforcesTheLimitsOfAModule) {
  std::string parameters = "ptr";
  for (int i = 1; i < 512; ++i) parameters += ", ptr";
  Check(TryLoad(Module(parameters, "")));
  EXPECT_THAT(Outcome(TryLoad(Module(parameters + ", i8", ""))), HasSubstr("4097 bytes of parameters"));
  EXPECT_THAT(
      Outcome(TryLoad(Module("", "load i8, ptr addrspace(3) @s", "", "@s = addrspace(3) global [49153 x i8] poison"))),
      HasSubstr("49153 bytes of shared memory"));
  EXPECT_THAT(Outcome(TryLoad(Module("", ""), ".target sm_90")), HasSubstr("the PTX is for sm_90"));
  EXPECT_THAT(Outcome(cu_.cuModuleLoadDataEx(&module_, ".target sm_80", 0, nullptr, nullptr)), HasSubstr("no bitcode"));
}

TEST_F(DriverTest, AGraphRunsWhenLaunchedAndKeepsNothingAlive) {
  const CUdeviceptr x = Upload<int>({0});
  CUfunction kernel = Load(Module("ptr %x", kIncrement));
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  Check(cu_.cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_RELAXED));
  Check(Launch(kernel, 1, 3, {x}));
  Check(cu_.cuStreamEndCapture(stream_, &graph));
  Check(cu_.cuGraphInstantiateWithFlags(&executable, graph, 0));
  Check(cu_.cuGraphDestroy(graph));
  for (int i = 0; i < 2; ++i) Check(cu_.cuGraphLaunch(executable, stream_));
  EXPECT_THAT(Download(x, 1), ElementsAre(6));
  Check(cu_.cuModuleUnload(module_));
  EXPECT_EQ(Launch(kernel, 1, 1, {x}), CUDA_ERROR_INVALID_HANDLE);
  Check(cu_.cuGraphLaunch(executable, stream_));
  EXPECT_THAT(Outcome(cu_.cuStreamSynchronize(stream_)), HasSubstr("whose module was unloaded"));
}

TEST_F(DriverTest, EnforcesTheRulesOfCapture) {
  CUgraph graph = nullptr;
  EXPECT_EQ(cu_.cuStreamBeginCapture(nullptr, CU_STREAM_CAPTURE_MODE_RELAXED), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(cu_.cuStreamEndCapture(stream_, &graph), CUDA_ERROR_ILLEGAL_STATE);
  Check(cu_.cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_RELAXED));
  EXPECT_EQ(cu_.cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_RELAXED), CUDA_ERROR_ILLEGAL_STATE);
  EXPECT_EQ(cu_.cuStreamQuery(stream_), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(cu_.cuMemsetD8Async(Allocate(1), 0, 1, stream_), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  EXPECT_EQ(cu_.cuStreamEndCapture(stream_, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  Check(cu_.cuStreamSynchronize(stream_));
}

void* Pointer(CUdeviceptr memory) { return std::bit_cast<void*>(memory); }

TEST_F(DriverTest, CublasMultipliesColumnMajorMatricesAndChecksThem) {
  const CublasApi& blas = *SimulatedApi().cublas();
  cublasLtHandle_t handle = nullptr;
  ASSERT_EQ(blas.cublasLtCreate(&handle), CUBLAS_STATUS_SUCCESS);
  const CUdeviceptr a = Upload<float>({1, 2, 3, 4}), b = Upload<float>({1, 10}), c = Allocate(8);
  const auto gemm = [&](cublasOperation_t op, int lda, float beta, CUdeviceptr out, cudaDataType type = CUDA_R_32F) {
    const float alpha = 2;
    const bool is_int8 = type == CUDA_R_8I;
    cublasLtMatrixLayout_t matrix = nullptr, column = nullptr, result = nullptr;
    cublasLtMatmulDesc_t product = nullptr;
    cublasLtMatmulPreference_t preference = nullptr;
    cublasLtMatmulHeuristicResult_t found = {};
    int count = 0;
    blas.cublasLtMatrixLayoutCreate(&matrix, type, 2, 2, lda);
    blas.cublasLtMatrixLayoutCreate(&column, type, 2, 1, 2);
    blas.cublasLtMatrixLayoutCreate(&result, is_int8 ? CUDA_R_32I : CUDA_R_32F, 2, 1, 2);
    blas.cublasLtMatmulDescCreate(&product, is_int8 ? CUBLAS_COMPUTE_32I : CUBLAS_COMPUTE_32F,
                                  is_int8 ? CUDA_R_32I : CUDA_R_32F);
    blas.cublasLtMatmulDescSetAttribute(product, CUBLASLT_MATMUL_DESC_TRANSA, &op, sizeof(op));
    blas.cublasLtMatmulPreferenceCreate(&preference);
    blas.cublasLtMatmulAlgoGetHeuristic(handle, product, matrix, column, result, result, preference, 1, &found, &count);
    return std::string(blas.cublasLtGetStatusString(
        blas.cublasLtMatmul(handle, product, &alpha, Pointer(a), matrix, Pointer(b), column, &beta, Pointer(out),
                            result, Pointer(out), result, &found.algo, nullptr, 0, stream_)));
  };
  EXPECT_EQ(gemm(CUBLAS_OP_N, 2, 0, c), "success");
  EXPECT_THAT(Download<float>(c, 2), ElementsAre(62, 84));
  EXPECT_EQ(gemm(CUBLAS_OP_T, 2, 1, c), "success");
  EXPECT_THAT(Download<float>(c, 2), ElementsAre(62 + 42, 84 + 86));
  EXPECT_THAT(gemm(CUBLAS_OP_N, 1, 0, c), HasSubstr("leading dimension"));
  EXPECT_THAT(gemm(CUBLAS_OP_N, 2, 0, b), HasSubstr("D overlaps"));
  EXPECT_THAT(gemm(CUBLAS_OP_N, 2, 0, c + 4), HasSubstr("misaligned"));
  EXPECT_THAT(gemm(CUBLAS_OP_N, 2, 0, c, CUDA_R_64F), HasSubstr("do not go together"));
  EXPECT_THAT(gemm(CUBLAS_OP_T, 16, 0, c, CUDA_R_8F_E4M3), HasSubstr("do not go together"));  // Before sm_89.
  EXPECT_THAT(gemm(CUBLAS_OP_N, 4, 0, c, CUDA_R_8I), HasSubstr("A transposed"));
  EXPECT_THAT(gemm(CUBLAS_OP_T, 4, 0, c, CUDA_R_8I), HasSubstr("multiples of 4"));
  EXPECT_EQ(gemm(CUBLAS_OP_N, 3, 0, c), "success");
  EXPECT_THAT(Outcome(cu_.cuStreamSynchronize(stream_)), HasSubstr("matrix A needs 20 bytes"));
}

TEST_F(DriverTest, AllocatingSpoilsAStrictCaptureUnlessTheThreadIsRelaxed) {
  for (const CUstreamCaptureMode own : {CU_STREAM_CAPTURE_MODE_RELAXED, CU_STREAM_CAPTURE_MODE_GLOBAL}) {
    CUstreamCaptureMode mode = own;
    CUdeviceptr memory = 0;
    CUgraph graph = nullptr;
    ASSERT_EQ(cu_.cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    cu_.cuThreadExchangeStreamCaptureMode(&mode);
    EXPECT_EQ(cu_.cuMemAlloc(&memory, 8) == CUDA_SUCCESS, own == CU_STREAM_CAPTURE_MODE_RELAXED);
    EXPECT_EQ(cu_.cuStreamEndCapture(stream_, &graph) == CUDA_SUCCESS, own == CU_STREAM_CAPTURE_MODE_RELAXED);
  }
}

TEST_F(DriverTest, CudnnConvolvesThreeWaysAndChecksItsArguments) {
  const CudnnApi& dnn = *SimulatedApi().cudnn();
  const auto row = [&](int length) {
    cudnnTensorDescriptor_t tensor = nullptr;
    dnn.cudnnCreateTensorDescriptor(&tensor);
    dnn.cudnnSetTensorNdDescriptor(tensor, CUDNN_DATA_FLOAT, 4, std::array{1, 1, 1, length}.data(),
                                   std::array{length, length, length, 1}.data());
    return tensor;
  };
  cudnnHandle_t handle = nullptr;
  cudnnFilterDescriptor_t filter = nullptr;
  cudnnConvolutionDescriptor_t window = nullptr;
  ASSERT_EQ(dnn.cudnnCreate(&handle), CUDNN_STATUS_SUCCESS);
  dnn.cudnnSetStream(handle, stream_);
  dnn.cudnnCreateFilterDescriptor(&filter);
  dnn.cudnnSetFilterNdDescriptor(filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 4, std::array{1, 1, 1, 2}.data());
  dnn.cudnnCreateConvolutionDescriptor(&window);
  const auto pad = [&](int amount) {
    return dnn.cudnnSetConvolutionNdDescriptor(window, 2, std::array{0, amount}.data(), std::array{1, 2}.data(),
                                               std::array{1, 1}.data(), CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  };
  EXPECT_EQ(pad(-1), CUDNN_STATUS_BAD_PARAM);
  EXPECT_EQ(pad(1), CUDNN_STATUS_SUCCESS);

  const float one = 1, zero = 0;
  void *x = Pointer(Upload<float>({1, 2, 3})), *w = Pointer(Upload<float>({10, 1})),
       *y = Pointer(Upload<float>({1, 2}));
  const CUdeviceptr out = Upload<float>({0, 0, 0});
  const auto forward = [&](int algorithm, int length = 2) {
    return dnn.cudnnConvolutionForward(handle, &one, row(3), x, filter, w, window, cudnnConvolutionFwdAlgo_t{algorithm},
                                       nullptr, 0, &zero, row(length), Pointer(out));
  };
  EXPECT_EQ(forward(0), CUDNN_STATUS_SUCCESS);
  EXPECT_THAT(Download<float>(out, 3), ElementsAre(1, 23, 0));
  EXPECT_THAT(dnn.cudnnGetErrorString(forward(0, 3)), HasSubstr("has the wrong size"));
  EXPECT_THAT(dnn.cudnnGetErrorString(forward(1)), HasSubstr("the workspace has 0 bytes"));
  EXPECT_EQ(forward(4), CUDNN_STATUS_NOT_SUPPORTED);
  dnn.cudnnConvolutionBackwardFilter(handle, &one, row(3), x, row(2), y, window,
                                     static_cast<cudnnConvolutionBwdFilterAlgo_t>(0), nullptr, 0, &zero, filter,
                                     Pointer(out));
  EXPECT_THAT(Download<float>(out, 2), ElementsAre(4, 7));
  dnn.cudnnConvolutionBackwardData(handle, &one, filter, w, row(2), y, window,
                                   static_cast<cudnnConvolutionBwdDataAlgo_t>(0), nullptr, 0, &zero, row(3),
                                   Pointer(out));
  EXPECT_THAT(Download<float>(out, 3), ElementsAre(1, 20, 2));
  SetSettings({.wrong_algorithm = 0, .overrunning_algorithm = 0});
  EXPECT_EQ(forward(0), CUDNN_STATUS_SUCCESS);
  EXPECT_THAT(Download<float>(out, 3), ElementsAre(1, testing::Gt(100), 1));
}

}  // namespace
}  // namespace xla::gpu::sim
