#include "xla/backends/cuda/runtime/libraries.h"

#include <mutex>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "xla/backends/cuda/runtime/convolution.h"
#include "xla/base/status.h"

namespace xla::gpu {
namespace {

constexpr size_t kMaxRememberedCalls = 4096;

absl::StatusOr<std::shared_ptr<LibraryCall>> MakeCall(const CudaApi& api, const HloInstruction& call) {
  if (IsGemm(call) ? !api.cublas() : !api.cudnn()) {
    return absl::FailedPreconditionError(
        absl::StrCat(IsGemm(call) ? "cuBLAS" : "cuDNN", " was not found; install ferrule[cuda]"));
  }
  if (IsGemm(call)) return MakeMatmul(*api.cublas(), call);
  if (IsAttention(call)) return MakeAttention(*api.cudnn(), call);
  ASSIGN_OR_RETURN(const ConvolutionProblem problem, DescribeConvolution(call));
  return Convolution::Make(*api.cudnn(), problem);
}

}  // namespace

absl::StatusOr<std::shared_ptr<LibraryCall>> PrepareLibraryCall(const Context& device, const HloInstruction& call) {
  RETURN_IF_ERROR(device.CheckProcess());
  if (ConvolutionKindOf(call)) return MakeCall(device.api(), call);  // The picker has done what takes time.
  std::string key = absl::StrCat(DevicePointer(&device), call.attributes().string(Attr::kBackendConfig));
  for (const HloInstruction* array : call.operands())
    absl::StrAppend(&key, array->shape(), absl::StrJoin(array->shape().strides(), ","));
  absl::StrAppend(&key, call.shape(), absl::StrJoin(call.shape().strides(), ","));

  static constinit std::mutex mutex;
  static auto* const known = new absl::flat_hash_map<std::string, std::shared_ptr<LibraryCall>>;
  const std::lock_guard lock(mutex);
  if (const auto found = known->find(key); found != known->end()) return found->second;
  if (known->size() == kMaxRememberedCalls) known->clear();
  ASSIGN_OR_RETURN(std::shared_ptr<LibraryCall> made, MakeCall(device.api(), call));
  return (*known)[key] = std::move(made);
}

cudnnDataType_t DnnType(PrimitiveType type) {
  if (IsNarrowFloat(type)) return type == F16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
  return type == F64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
}

}  // namespace xla::gpu
