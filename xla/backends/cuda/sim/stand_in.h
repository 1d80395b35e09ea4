// What the stand-ins for cuBLAS and cuDNN share. They check their arguments as the libraries' documentation states
// them, and then compute in the plainest way, in doubles.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "xla/backends/cuda/driver/libraries.h"
#include "xla/backends/cuda/sim/grid.h"
#include "xla/backends/cuda/sim/machine.h"
#include "xla/ir/float_format.h"
#include "xla/ir/primitive_type.h"
#include "xla/runtime/float_mode.h"

namespace xla::gpu::sim {

const CublasApi* SimulatedCublas();
const CudnnApi* SimulatedCudnn();
// The functions of its graph API.
void FillCudnnGraphApi(CudnnApi& api);
PrimitiveType TypeOf(cudnnDataType_t type);

// An array of reals in device memory.
struct Array {
  const char* name;
  const void* pointer;
  PrimitiveType type;
  int64_t count;
  char* host = nullptr;

  uint64_t start() const { return DevicePointer(pointer); }
  uint64_t end() const { return start() + count * ByteWidth(type); }
  bool Overlaps(const Array& other) const { return std::max(start(), other.start()) < std::min(end(), other.end()); }

  CUresult Reach(int device, int parts = 1) {
    if (start() % (parts * ByteWidth(type)) != 0) return Fail(CUDA_ERROR_MISALIGNED_ADDRESS, name, " is misaligned");
    return Machine::Get().Reach(device, start(), end() - start(), CUDA_ERROR_ILLEGAL_ADDRESS, name, host);
  }
  double Get(int64_t i) const {
    if (type == F32) return reinterpret_cast<const float*>(host)[i];
    if (type == F64) return reinterpret_cast<const double*>(host)[i];
    if (type == S32) return reinterpret_cast<const int32_t*>(host)[i];
    if (ByteWidth(type) == 1)
      return type == S8 ? static_cast<int8_t>(host[i]) : DecodeNarrowFloat(type, static_cast<uint8_t>(host[i]));
    return DecodeNarrowFloat(type, reinterpret_cast<const uint16_t*>(host)[i]);
  }
  void Set(int64_t i, double value) const {
    if (type == F32) {
      reinterpret_cast<float*>(host)[i] = static_cast<float>(value);
    } else if (type == F64) {
      reinterpret_cast<double*>(host)[i] = value;
    } else if (type == S32) {
      reinterpret_cast<int32_t*>(host)[i] = static_cast<int32_t>(static_cast<int64_t>(value));
    } else {
      reinterpret_cast<uint16_t*>(host)[i] = EncodeNarrowFloat(type, value);
    }
  }
};

// What a tensor core reads of an f32: it drops the low bits.
inline double AsTf32(double x) {
  return std::isnan(x) ? x : std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(x)) & ~0x1fffU);
}

inline double HostScalar(const void* pointer, bool is_double, int i = 0) {
  return is_double ? static_cast<const double*>(pointer)[i] : static_cast<const float*>(pointer)[i];
}

// A library may leave anything in its workspace.
inline CUresult UseWorkspace(int device, const void* pointer, size_t bytes) {
  constexpr size_t kSpoiledBytes = 4096;
  Array workspace = {"the workspace", pointer, U8, static_cast<int64_t>(bytes)};
  if (bytes > 0) RETURN_IF_FAILED(workspace.Reach(device));
  std::fill_n(workspace.host, std::min(bytes, kSpoiledBytes), kPoison);
  return CUDA_SUCCESS;
}

struct Handle {
  int device;
  CUstream stream = nullptr;

  CUresult Submit(Work work) const {
    int current = 0;
    std::shared_ptr<Stream> found;
    RETURN_IF_FAILED(Machine::Get().CurrentDevice(current));
    RETURN_IF_FAILED(Machine::Get().FindStream(stream, found));
    if (current != device || found->device != device)
      return Fail(CUDA_ERROR_INVALID_CONTEXT, "the handle, its stream and the current context are not of one device");
    return Machine::Get().Submit(found, [work = std::move(work)] {
      const ScopedFloatMode mode(/*flush_subnormals=*/false);
      return work();
    });
  }
};

// Keeps the reason that the driver gave.
template <typename Code>
Code FromDriver(CUresult result, Code failure) {
  return result == CUDA_SUCCESS ? Code{} : Fail(failure, std::string(LastError().message));
}

template <auto failure, typename Key>
auto CreateHandle(Key* handle) -> decltype(failure) {
  int device = 0;
  RETURN_IF_FAILED(FromDriver(Machine::Get().CurrentDevice(device), failure));
  *handle = All<Key, Handle>().Add(std::make_shared<Handle>(Handle{device}));
  return {};
}

template <typename Code, typename Key, typename Object>
Code Create(Key* key) {
  *key = All<Key, Object>().Add(std::make_shared<Object>());
  return {};
}

template <auto failure, typename Key, typename Object>
auto Destroy(Key key) -> decltype(failure) {
  return All<Key, Object>().Remove(key) ? decltype(failure){} : Fail(failure, "it does not exist, or was destroyed");
}

template <typename Code>
const char* Explain(Code code) {
  return code == 0 ? "success" : LastError().code == code ? LastError().message.c_str() : "a call failed";
}

}  // namespace xla::gpu::sim
