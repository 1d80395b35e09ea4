// Products and convolutions, as calls of cuBLAS and cuDNN.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "xla/backends/cuda/runtime/library_calls.h"
#include "xla/backends/cuda/runtime/stream.h"

namespace xla::gpu {

// Puts the product on `target`, which is the stream's handle or its recording stream.
absl::Status LaunchGemm(GpuStream& stream, CUstream target, const GemmProblem& problem, const void* lhs,
                        const void* rhs, void* result);

// cuDNN's description of a convolution. Any thread may use it, on any device.
class Convolution {
 public:
  static absl::StatusOr<std::unique_ptr<Convolution>> Make(const CudnnApi& api, const ConvolutionProblem& problem);
  ~Convolution();

  Convolution(const Convolution&) = delete;
  Convolution& operator=(const Convolution&) = delete;

  // Algorithms are numbered from 0.
  int AlgorithmCount() const;
  // Whether every run gives the same bits.
  bool IsDeterministic(int algorithm) const;
  // Fails if the algorithm cannot do this convolution.
  absl::StatusOr<int64_t> ScratchBytes(GpuStream& stream, int algorithm) const;
  // `arrays` are the call's two operands and its result.
  absl::Status Launch(GpuStream& stream, int algorithm, const std::array<void*, 3>& arrays, void* scratch,
                      int64_t scratch_bytes) const;

 private:
  Convolution(const CudnnApi& api, const ConvolutionProblem& problem)
      : api_(api), kind_(problem.kind), element_type_(problem.element_type) {}
  absl::Status Describe(const ConvolutionProblem& problem);

  const CudnnApi& api_;
  const ConvolutionKind kind_;
  const PrimitiveType element_type_;
  cudnnTensorDescriptor_t input_ = nullptr;
  cudnnFilterDescriptor_t filter_ = nullptr;
  cudnnTensorDescriptor_t output_ = nullptr;
  cudnnConvolutionDescriptor_t window_ = nullptr;
};

}  // namespace xla::gpu
