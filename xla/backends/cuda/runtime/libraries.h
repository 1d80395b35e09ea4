// Calls of cuBLAS and cuDNN, in the form that runs.
#pragma once

#include <complex>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "xla/backends/cuda/runtime/library_calls.h"
#include "xla/backends/cuda/runtime/stream.h"

namespace xla::gpu {

// Any thread may use it, on any device. Its methods need the stream's context to be current.
class LibraryCall {
 public:
  virtual ~LibraryCall() = default;
  // Finds out whether the library can do it on the stream's device, and fails if not.
  virtual absl::Status Check(GpuStream& /*stream*/) { return absl::OkStatus(); }
  // `target` is the stream's handle or its recording stream. `arrays` are the operands, and then the results.
  virtual absl::Status Launch(GpuStream& stream, CUstream target, absl::Span<void* const> arrays) = 0;
};

// Equal calls share one object, since a library can take a second to plan one.
absl::StatusOr<std::shared_ptr<LibraryCall>> PrepareLibraryCall(const Context& device, const HloInstruction& call);

absl::StatusOr<std::shared_ptr<LibraryCall>> MakeMatmul(const CublasApi& api, const HloInstruction& call);
absl::StatusOr<std::shared_ptr<LibraryCall>> MakeAttention(const CudnnApi& api, const HloInstruction& call);

// A factor, in the form that the libraries read for each element type. A real one is its first half.
class Factor {
 public:
  Factor(PrimitiveType type, std::complex<double> value)
      : type_(ComponentType(type)), wide_(value), narrow_(value), integer_(type == S32 && value.real() != 0) {}
  const void* data() const {
    return type_ == F64   ? static_cast<const void*>(&wide_)
           : type_ == S32 ? static_cast<const void*>(&integer_)
                          : &narrow_;
  }

 private:
  PrimitiveType type_;
  alignas(16) std::complex<double> wide_;
  alignas(8) std::complex<float> narrow_;
  int32_t integer_;  // 0 or 1.
};

cudnnDataType_t DnnType(PrimitiveType type);

}  // namespace xla::gpu
