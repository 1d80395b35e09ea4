// Fused attention, through cuDNN's graph API.
#include <array>
#include <deque>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "xla/backends/cuda/runtime/libraries.h"
#include "xla/base/status.h"

namespace xla::gpu {
namespace {

// Owns descriptors. After a failure, it does nothing more.
class Descriptors {
 public:
  struct Attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    const void* values;
    int64_t count = 1;
  };

  explicit Descriptors(const CudnnApi& api) : api_(api) {}
  Descriptors(const Descriptors&) = delete;
  ~Descriptors() {
    for (; !all_.empty(); all_.pop_back()) api_.cudnnBackendDestroyDescriptor(all_.back());
  }

  // It is finalized, unless it has no attributes.
  cudnnBackendDescriptor_t Make(cudnnBackendDescriptorType_t type, absl::Span<const Attribute> attributes) {
    cudnnBackendDescriptor_t made = nullptr;
    if (status.ok()) status = XLA_LIBRARY(api_, cudnnBackendCreateDescriptor, type, &made);
    if (status.ok()) all_.push_back(made);
    for (const Attribute& x : attributes) {
      if (status.ok()) status = XLA_LIBRARY(api_, cudnnBackendSetAttribute, made, x.name, x.type, x.count, x.values);
    }
    if (status.ok() && !attributes.empty()) status = XLA_LIBRARY(api_, cudnnBackendFinalize, made);
    return made;
  }

  absl::Status status;

 private:
  const CudnnApi& api_;
  std::vector<cudnnBackendDescriptor_t> all_;
};

class Attention final : public LibraryCall {
 public:
  Attention(const CudnnApi& api, const HloInstruction& call, AttentionConfig config)
      : api_(api),
        scale_(static_cast<float>(config.scale)),
        shapes_{Shape(config.element_type, call.operand(0)->dims()),
                Shape(config.element_type, call.operand(1)->dims()),
                Shape(config.element_type, call.operand(2)->dims()), Shape(config.element_type, call.dims()),
                Shape(F32, {1, 1, 1, 1})} {}

  absl::Status Check(GpuStream& stream) override {
    const std::lock_guard lock(mutex_);
    return PlanFor(stream, stream.handle()).status();
  }

  absl::Status Launch(GpuStream& stream, CUstream target, absl::Span<void* const> arrays) override {
    const std::lock_guard lock(mutex_);  // cuDNN does not promise that threads may share a plan.
    ASSIGN_OR_RETURN(cudnnBackendDescriptor_t plan, PlanFor(stream, target));
    ASSIGN_OR_RETURN(cudnnHandle_t handle, stream.Cudnn(target));
    ASSIGN_OR_RETURN(const absl::Span<std::byte> workspace, stream.Workspace());
    const std::array<const void*, kTensors> pointers = {arrays[0], arrays[1], arrays[2], arrays[3], &scale_};
    void* start = workspace.data();
    Descriptors own(api_);
    cudnnBackendDescriptor_t pack =
        own.Make(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
                 {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, kIds.data(), kTensors},
                  {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers.data(), kTensors},
                  {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, &start}});
    RETURN_IF_ERROR(own.status);
    return XLA_LIBRARY(api_, cudnnBackendExecute, handle, plan, pack);
  }

 private:
  static constexpr int kTensors = std::size(kAttentionTensors);
  static constexpr std::array<int64_t, kTensors> kIds = {1, 2, 3, 4, 5};
  static constexpr int kMaxEngines = 8;

  cudnnBackendDescriptor_t Heuristic(Descriptors& own, cudnnHandle_t handle) const {
    std::array<cudnnBackendDescriptor_t, kTensors> tensors = {};
    std::vector<Descriptors::Attribute> operands;
    for (int i = 0; i < kTensors; ++i) {
      const bool is_scale = i == kTensors - 1;
      const cudnnDataType_t type = DnnType(shapes_[i].element_type());
      const int64_t alignment = is_scale ? sizeof(float) : kParameterAlignment;
      const Ints strides = shapes_[i].strides();
      tensors[i] = own.Make(CUDNN_BACKEND_TENSOR_DESCRIPTOR,
                            {{CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, &kIds[i]},
                             {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &type},
                             {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, &alignment},
                             {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, shapes_[i].dimensions().data(), 4},
                             {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides.data(), 4},
                             {CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, &is_scale}});
      operands.push_back({kAttentionTensors[i], CUDNN_TYPE_BACKEND_DESCRIPTOR, &tensors[i]});
    }
    cudnnBackendDescriptor_t operation = own.Make(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR, operands);
    cudnnBackendDescriptor_t graph =
        own.Make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
                 {{CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, &operation},
                  {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, &handle}});
    constexpr cudnnBackendHeurMode_t kMode = CUDNN_HEUR_MODE_A;
    return own.Make(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                    {{CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, &graph},
                     {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, &kMode}});
  }

  // The first of the heuristic's engines that makes a plan, within the stream's workspace.
  absl::StatusOr<cudnnBackendDescriptor_t> PlanFor(GpuStream& stream, CUstream target) {
    cudnnBackendDescriptor_t& known = plans_[stream.context().ordinal()];
    if (known) return known;
    ASSIGN_OR_RETURN(cudnnHandle_t handle, stream.Cudnn(target));
    ASSIGN_OR_RETURN(const absl::Span<std::byte> workspace, stream.Workspace());
    Descriptors& own = descriptors_.emplace_back(api_);
    cudnnBackendDescriptor_t heuristic = Heuristic(own, handle);
    std::array<cudnnBackendDescriptor_t, kMaxEngines> engines = {};
    for (cudnnBackendDescriptor_t& engine : engines) engine = own.Make(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, {});
    RETURN_IF_ERROR(own.status);
    int64_t count = 0;
    RETURN_IF_ERROR(XLA_LIBRARY(api_, cudnnBackendGetAttribute, heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                CUDNN_TYPE_BACKEND_DESCRIPTOR, kMaxEngines, &count, engines.data()));
    for (cudnnBackendDescriptor_t& engine : absl::MakeSpan(engines).subspan(0, count)) {
      cudnnBackendDescriptor_t plan =
          own.Make(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
                   {{CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, &handle},
                    {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR, &engine}});
      if (!std::exchange(own.status, {}).ok()) continue;
      int64_t bytes = 0, given = 0;
      RETURN_IF_ERROR(XLA_LIBRARY(api_, cudnnBackendGetAttribute, plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                  CUDNN_TYPE_INT64, 1, &given, &bytes));
      if (bytes <= std::ssize(workspace)) return known = plan;
    }
    return Unimplemented("cuDNN has no engine for it");
  }

  const CudnnApi& api_;
  const float scale_;
  const std::array<Shape, kTensors> shapes_;

  std::mutex mutex_;  // Guards the rest.
  std::deque<Descriptors> descriptors_;
  std::map<int, cudnnBackendDescriptor_t> plans_;  // By device.
};

}  // namespace

absl::StatusOr<std::shared_ptr<LibraryCall>> MakeAttention(const CudnnApi& api, const HloInstruction& call) {
  ASSIGN_OR_RETURN(const AttentionConfig config, ReadAttentionConfig(call));
  return std::make_shared<Attention>(api, call, config);
}

}  // namespace xla::gpu
