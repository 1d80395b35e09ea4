// Convolutions, through cuDNN.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "xla/backends/cuda/runtime/libraries.h"

namespace xla::gpu {

class Convolution final : public LibraryCall {
 public:
  static absl::StatusOr<std::unique_ptr<Convolution>> Make(const CudnnApi& api, const ConvolutionProblem& problem);
  ~Convolution() override;

  Convolution(const Convolution&) = delete;
  Convolution& operator=(const Convolution&) = delete;

  // Algorithms are numbered from 0.
  int AlgorithmCount() const;
  // Whether every run gives the same bits.
  bool IsDeterministic(int algorithm) const;
  // Fails if the algorithm cannot do this convolution.
  absl::StatusOr<int64_t> ScratchBytes(GpuStream& stream, int algorithm) const;
  // `arrays` are the call's two operands and its result.
  absl::Status Run(GpuStream& stream, CUstream target, int algorithm, const std::array<void*, 3>& arrays, void* scratch,
                   int64_t scratch_bytes) const;
  absl::Status Launch(GpuStream& stream, CUstream target, absl::Span<void* const> arrays) override {
    return Run(stream, target, algorithm_, {arrays[0], arrays[1], arrays[2]}, arrays[3], scratch_bytes_);
  }

 private:
  Convolution(const CudnnApi& api, const ConvolutionProblem& problem)
      : api_(api),
        kind_(problem.kind),
        element_type_(problem.element_type),
        // The first algorithm of each kind is the most general, and needs little or no scratch memory.
        algorithm_(static_cast<int>(std::max<int64_t>(problem.algorithm, 0))),
        scratch_bytes_(problem.scratch_bytes) {}
  absl::Status Describe(const ConvolutionProblem& problem);

  const CudnnApi& api_;
  const ConvolutionKind kind_;
  const PrimitiveType element_type_;
  const int algorithm_;
  const int64_t scratch_bytes_;
  cudnnTensorDescriptor_t input_ = nullptr;
  cudnnFilterDescriptor_t filter_ = nullptr;
  cudnnTensorDescriptor_t output_ = nullptr;
  cudnnConvolutionDescriptor_t window_ = nullptr;
};

}  // namespace xla::gpu
