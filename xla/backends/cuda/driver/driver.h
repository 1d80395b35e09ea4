// The part of the CUDA driver API that ferrule calls, as a table. libcuda.so.1 fills it, or the simulator does.
//
// Names, values and signatures are those of cuda.h, which driver_test compares them with. Every function is in the
// drivers of CUDA 12.0 and later.
#pragma once

#include <cstddef>
#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size, bugprone-macro-parentheses)
namespace xla::gpu {

using CUdevice = int;
using CUdeviceptr = unsigned long long;
using CUcontext = struct CUctx_st*;
using CUstream = struct CUstream_st*;
using CUevent = struct CUevent_st*;
using CUmodule = struct CUmod_st*;
using CUfunction = struct CUfunc_st*;
using CUgraph = struct CUgraph_st*;
using CUgraphNode = struct CUgraphNode_st*;
using CUgraphExec = struct CUgraphExec_st*;

enum CUresult : int {
  CUDA_SUCCESS = 0,
  CUDA_ERROR_INVALID_VALUE = 1,
  CUDA_ERROR_OUT_OF_MEMORY = 2,
  CUDA_ERROR_NOT_INITIALIZED = 3,
  CUDA_ERROR_DEINITIALIZED = 4,
  CUDA_ERROR_NO_DEVICE = 100,
  CUDA_ERROR_INVALID_DEVICE = 101,
  CUDA_ERROR_INVALID_IMAGE = 200,
  CUDA_ERROR_INVALID_CONTEXT = 201,
  CUDA_ERROR_INVALID_PTX = 218,
  CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222,
  CUDA_ERROR_INVALID_HANDLE = 400,
  CUDA_ERROR_ILLEGAL_STATE = 401,
  CUDA_ERROR_NOT_FOUND = 500,
  CUDA_ERROR_NOT_READY = 600,
  CUDA_ERROR_ILLEGAL_ADDRESS = 700,
  CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES = 701,
  CUDA_ERROR_ILLEGAL_INSTRUCTION = 715,
  CUDA_ERROR_MISALIGNED_ADDRESS = 716,
  CUDA_ERROR_LAUNCH_FAILED = 719,
  CUDA_ERROR_NOT_SUPPORTED = 801,
  CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED = 900,
  CUDA_ERROR_STREAM_CAPTURE_INVALIDATED = 901,
  CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE = 910,
  CUDA_ERROR_UNKNOWN = 999,
};

enum CUdevice_attribute : int {
  CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 1,
  CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X = 2,
  CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y = 3,
  CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z = 4,
  CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X = 5,
  CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y = 6,
  CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z = 7,
  CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING = 41,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
};

enum CUpointer_attribute : int {
  CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,     // An unsigned CUmemorytype; 0 for memory that the driver does not know.
  CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,  // An int.
};

enum CUmemorytype : int { CU_MEMORYTYPE_HOST = 1, CU_MEMORYTYPE_DEVICE = 2 };
enum CUjit_option : int { CU_JIT_ERROR_LOG_BUFFER = 5, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6 };
enum CUstreamCaptureMode : int {
  CU_STREAM_CAPTURE_MODE_GLOBAL = 0,
  CU_STREAM_CAPTURE_MODE_THREAD_LOCAL = 1,
  CU_STREAM_CAPTURE_MODE_RELAXED = 2,
};
enum CUstream_flags : int { CU_STREAM_NON_BLOCKING = 1 };
enum CUevent_flags : int { CU_EVENT_BLOCKING_SYNC = 1, CU_EVENT_DISABLE_TIMING = 2 };
enum CUmemhostalloc_flags : int { CU_MEMHOSTALLOC_PORTABLE = 1 };

struct CUgraphExecUpdateResultInfo {
  int result;
  CUgraphNode errorNode;
  CUgraphNode errorFromNode;
};

// V(name, the suffix of its symbol, parameters...). Each returns a CUresult. A stream may also be one of the current
// context's default streams: null or 1 (legacy), or 2 (per thread).
#define XLA_CUDA_DRIVER_FUNCTIONS(V)                                                                      \
  V(cuInit, "", unsigned int)                                                                             \
  V(cuDriverGetVersion, "", int*)                                                                         \
  V(cuGetErrorName, "", CUresult, const char**)                                                           \
  V(cuGetErrorString, "", CUresult, const char**)                                                         \
  V(cuDeviceGetCount, "", int*)                                                                           \
  V(cuDeviceGet, "", CUdevice*, int)                                                                      \
  V(cuDeviceGetName, "", char*, int, CUdevice)                                                            \
  V(cuDeviceGetAttribute, "", int*, CUdevice_attribute, CUdevice)                                         \
  V(cuDeviceTotalMem, "_v2", size_t*, CUdevice)                                                           \
  V(cuDevicePrimaryCtxRetain, "", CUcontext*, CUdevice)                                                   \
  V(cuCtxPushCurrent, "_v2", CUcontext)                                                                   \
  V(cuCtxPopCurrent, "_v2", CUcontext*)                                                                   \
  V(cuCtxGetStreamPriorityRange, "", int*, int*)                                                          \
  V(cuMemAlloc, "_v2", CUdeviceptr*, size_t)                                                              \
  V(cuMemFree, "_v2", CUdeviceptr)                                                                        \
  V(cuMemHostAlloc, "", void**, size_t, unsigned int)                                                     \
  V(cuMemFreeHost, "", void*)                                                                             \
  V(cuPointerGetAttributes, "", unsigned int, CUpointer_attribute*, void**, CUdeviceptr)                  \
  V(cuMemcpyHtoDAsync, "_v2", CUdeviceptr, const void*, size_t, CUstream)                                 \
  V(cuMemcpyDtoHAsync, "_v2", void*, CUdeviceptr, size_t, CUstream)                                       \
  V(cuMemcpyDtoDAsync, "_v2", CUdeviceptr, CUdeviceptr, size_t, CUstream)                                 \
  V(cuMemcpyPeerAsync, "", CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, size_t, CUstream)              \
  V(cuMemsetD8Async, "", CUdeviceptr, unsigned char, size_t, CUstream)                                    \
  V(cuMemsetD32Async, "", CUdeviceptr, unsigned int, size_t, CUstream)                                    \
  V(cuStreamCreateWithPriority, "", CUstream*, unsigned int, int)                                         \
  V(cuStreamDestroy, "_v2", CUstream)                                                                     \
  V(cuStreamGetPriority, "", CUstream, int*)                                                              \
  V(cuStreamGetCtx, "", CUstream, CUcontext*)                                                             \
  V(cuStreamQuery, "", CUstream)                                                                          \
  V(cuStreamSynchronize, "", CUstream)                                                                    \
  V(cuStreamWaitEvent, "", CUstream, CUevent, unsigned int)                                               \
  V(cuEventCreate, "", CUevent*, unsigned int)                                                            \
  V(cuEventDestroy, "_v2", CUevent)                                                                       \
  V(cuEventRecord, "", CUevent, CUstream)                                                                 \
  V(cuEventQuery, "", CUevent)                                                                            \
  V(cuEventSynchronize, "", CUevent)                                                                      \
  V(cuEventElapsedTime, "", float*, CUevent, CUevent)                                                     \
  V(cuModuleLoadDataEx, "", CUmodule*, const void*, unsigned int, CUjit_option*, void**)                  \
  V(cuModuleUnload, "", CUmodule)                                                                         \
  V(cuModuleGetFunction, "", CUfunction*, CUmodule, const char*)                                          \
  V(cuLaunchKernel, "", CUfunction, unsigned int, unsigned int, unsigned int, unsigned int, unsigned int, \
    unsigned int, unsigned int, CUstream, void**, void**)                                                 \
  V(cuStreamBeginCapture, "_v2", CUstream, CUstreamCaptureMode)                                           \
  V(cuStreamEndCapture, "", CUstream, CUgraph*)                                                           \
  V(cuGraphInstantiateWithFlags, "", CUgraphExec*, CUgraph, unsigned long long)                           \
  V(cuGraphExecUpdate, "_v2", CUgraphExec, CUgraph, CUgraphExecUpdateResultInfo*)                         \
  V(cuThreadExchangeStreamCaptureMode, "", CUstreamCaptureMode*)                                          \
  V(cuGraphLaunch, "", CUgraphExec, CUstream)                                                             \
  V(cuGraphExecDestroy, "", CUgraphExec)                                                                  \
  V(cuGraphDestroy, "", CUgraph)

// Kernels, copies within a device and the libraries' calls are captured into graphs; nothing else is.
struct DriverApi {
#define XLA_MEMBER(name, suffix, ...) CUresult (*name)(__VA_ARGS__) = nullptr;
  XLA_CUDA_DRIVER_FUNCTIONS(XLA_MEMBER)
#undef XLA_MEMBER
};

inline CUdeviceptr DevicePointer(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

}  // namespace xla::gpu
// NOLINTEND(readability-identifier-naming, performance-enum-size, bugprone-macro-parentheses)
