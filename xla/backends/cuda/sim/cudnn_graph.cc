// The stand-in for cuDNN's graph API, whose only operation is attention.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <map>
#include <memory>
#include <vector>

#include "xla/backends/cuda/sim/stand_in.h"
#include "xla/base/integers.h"

// NOLINTBEGIN(readability-identifier-naming, performance-no-int-to-ptr)
namespace xla::gpu::sim {
namespace {

using Name = cudnnBackendAttributeName_t;

struct Descriptor {
  cudnnBackendDescriptorType_t type;
  bool is_final = false;
  std::map<Name, Ints> values = {};
  std::map<Name, std::shared_ptr<Descriptor>> parts = {};

  int64_t operator[](Name name) const { return values.at(name)[0]; }
};

struct AttributeRule {
  cudnnBackendDescriptorType_t owner;
  Name name;
  cudnnBackendAttributeType_t type;
  bool is_required = true;
};
// clang-format off
constexpr AttributeRule kAttributeRules[] = {
    {CUDNN_BACKEND_TENSOR_DESCRIPTOR, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64},
    {CUDNN_BACKEND_TENSOR_DESCRIPTOR, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE},
    {CUDNN_BACKEND_TENSOR_DESCRIPTOR, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64},
    {CUDNN_BACKEND_TENSOR_DESCRIPTOR, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64},
    {CUDNN_BACKEND_TENSOR_DESCRIPTOR, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64},
    {CUDNN_BACKEND_TENSOR_DESCRIPTOR, CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, false},
    {CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR, CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, CUDNN_TYPE_BACKEND_DESCRIPTOR},
    {CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR, CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, CUDNN_TYPE_BACKEND_DESCRIPTOR},
    {CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR, CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, CUDNN_TYPE_BACKEND_DESCRIPTOR},
    {CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR, CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, CUDNN_TYPE_BACKEND_DESCRIPTOR},
    {CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR, CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC,
     CUDNN_TYPE_BACKEND_DESCRIPTOR},
    {CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR},
    {CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE},
    {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR},
    {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE},
    {CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE},
    {CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR},
    {CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64},
    {CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR},
    {CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR}};
// clang-format on
constexpr int64_t kAttentionWorkspaceBytes = 256;

std::shared_ptr<Descriptor> FindDescriptor(cudnnBackendDescriptor_t key) {
  return All<cudnnBackendDescriptor_t, Descriptor>().Find(key);
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* key) {
  *key = All<cudnnBackendDescriptor_t, Descriptor>().Add(std::make_shared<Descriptor>(type));
  return CUDNN_STATUS_SUCCESS;
}
constexpr auto cudnnBackendDestroyDescriptor = Destroy<CUDNN_STATUS_BAD_PARAM, cudnnBackendDescriptor_t, Descriptor>;

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t key, Name name, cudnnBackendAttributeType_t type,
                                       int64_t count, const void* values) {
  const std::shared_ptr<Descriptor> x = FindDescriptor(key);
  const auto* rule = std::ranges::find(kAttributeRules, name, &AttributeRule::name);
  if (!x || x->is_final || rule == std::end(kAttributeRules) || rule->owner != x->type || rule->type != type ||
      count < 1)
    return Fail(CUDNN_STATUS_BAD_PARAM, "attribute ", name, " cannot be set so");
  const int width = type == CUDNN_TYPE_BOOLEAN                                     ? 1
                    : type == CUDNN_TYPE_DATA_TYPE || type == CUDNN_TYPE_HEUR_MODE ? 4
                                                                                   : 8;
  Ints& numbers = x->values[name] = Ints(count);
  for (int64_t i = 0; i < count; ++i) std::memcpy(&numbers[i], static_cast<const char*>(values) + i * width, width);
  if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) return CUDNN_STATUS_SUCCESS;
  const auto& part = x->parts[name] = FindDescriptor(reinterpret_cast<void*>(numbers[0]));
  return part && part->is_final ? CUDNN_STATUS_SUCCESS : Fail(CUDNN_STATUS_BAD_PARAM, "a descriptor is not finalized");
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t key) {
  const std::shared_ptr<Descriptor> x = FindDescriptor(key);
  if (!x || x->is_final) return Fail(CUDNN_STATUS_BAD_PARAM, "not a descriptor, or one that is finalized");
  for (const AttributeRule& rule : kAttributeRules) {
    if (rule.owner == x->type && rule.is_required && !x->values.contains(rule.name))
      return Fail(CUDNN_STATUS_BAD_PARAM, "attribute ", rule.name, " is missing");
  }
  x->is_final = true;
  return CUDNN_STATUS_SUCCESS;
}

// The limits in the cuDNN frontend's page on attention.
bool HasEngine(const Descriptor& attention) {
  const auto fits = [&](Name name) {
    const Descriptor& tensor = *attention.parts.at(name);
    const Ints& dims = tensor.values.at(CUDNN_ATTR_TENSOR_DIMENSIONS);
    return IsNarrowFloat(TypeOf(static_cast<cudnnDataType_t>(tensor[CUDNN_ATTR_TENSOR_DATA_TYPE]))) &&
           dims.size() == 4 && dims[3] % 8 == 0 && dims[3] <= 128 &&
           tensor.values.at(CUDNN_ATTR_TENSOR_STRIDES).back() == 1 &&
           tensor[CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT] % 16 == 0;
  };
  return Machine::Get().settings.compute_capability >= 80 &&
         std::all_of(kAttentionTensors, kAttentionTensors + 4, fits);
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t key, Name name, cudnnBackendAttributeType_t type,
                                       int64_t wanted, int64_t* count, void* values) {
  const std::shared_ptr<Descriptor> x = FindDescriptor(key);
  if (!x || !x->is_final || wanted < 1) return Fail(CUDNN_STATUS_BAD_PARAM, "not a finalized descriptor");
  *count = 1;
  if (x->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR && name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE &&
      type == CUDNN_TYPE_INT64) {
    *static_cast<int64_t*>(values) = kAttentionWorkspaceBytes;
    return CUDNN_STATUS_SUCCESS;
  }
  const std::shared_ptr<Descriptor> engine = FindDescriptor(*static_cast<cudnnBackendDescriptor_t*>(values));
  if (x->type != CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR || name != CUDNN_ATTR_ENGINEHEUR_RESULTS || !engine ||
      engine->type != CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)
    return Fail(CUDNN_STATUS_BAD_PARAM, "attribute ", name, " cannot be read so");
  const Descriptor& attention =
      *x->parts.at(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)->parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  *count = engine->is_final = HasEngine(attention);
  engine->parts = attention.parts;
  return CUDNN_STATUS_SUCCESS;
}

struct Heads {
  Array array;
  Ints dims, strides;
  int64_t Offset(int64_t head, int64_t position, int64_t feature) const {
    return head / dims[1] * strides[0] + head % dims[1] * strides[1] + position * strides[2] + feature;
  }
};

void Attend(const Heads& q, const Heads& k, const Heads& v, const Heads& out, double scale) {
  std::vector<double> weights(k.dims[2]);
  for (int64_t row = 0; row < q.dims[0] * q.dims[1] * q.dims[2]; ++row) {
    const int64_t head = row / q.dims[2], i = row % q.dims[2];
    for (int64_t j = 0; j < k.dims[2]; ++j) {
      weights[j] = 0;
      for (int64_t d = 0; d < q.dims[3]; ++d)
        weights[j] += scale * q.array.Get(q.Offset(head, i, d)) * k.array.Get(k.Offset(head, j, d));
    }
    double total = 0;
    for (const double largest = std::ranges::max(weights); double& weight : weights)
      total += weight = std::exp(weight - largest);
    for (int64_t d = 0; d < v.dims[3]; ++d) {
      double sum = 0;
      for (int64_t j = 0; j < k.dims[2]; ++j) sum += weights[j] * v.array.Get(v.Offset(head, j, d));
      out.array.Set(out.Offset(head, i, d), sum / total);
    }
  }
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle_key, cudnnBackendDescriptor_t plan_key,
                                  cudnnBackendDescriptor_t pack_key) {
  const std::shared_ptr<Handle> handle = All<cudnnHandle_t, Handle>().Find(handle_key);
  const std::shared_ptr<Descriptor> plan = FindDescriptor(plan_key), pack = FindDescriptor(pack_key);
  if (!handle || !plan || !pack || !plan->is_final || !pack->is_final)
    return Fail(CUDNN_STATUS_BAD_PARAM, "a handle or a descriptor does not exist, or is not finalized");
  std::vector<Heads> all;
  for (const Name name : kAttentionTensors) {
    const Descriptor& tensor = *plan->parts.at(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)->parts.at(name);
    const Ints& ids = pack->values.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    if (!Contains(ids, tensor[CUDNN_ATTR_TENSOR_UNIQUE_ID]))
      return Fail(CUDNN_STATUS_BAD_PARAM, "a tensor has no pointer");
    const int64_t address =
        pack->values.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)[PositionOf(ids, tensor[CUDNN_ATTR_TENSOR_UNIQUE_ID])];
    if (address % tensor[CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT] != 0)
      return Fail(CUDNN_STATUS_BAD_PARAM, "a tensor is misaligned");
    const Ints& dims = tensor.values.at(CUDNN_ATTR_TENSOR_DIMENSIONS);
    all.push_back({{"a tensor of cuDNN's", reinterpret_cast<void*>(address),
                    TypeOf(static_cast<cudnnDataType_t>(tensor[CUDNN_ATTR_TENSOR_DATA_TYPE])), Product(dims)},
                   dims,
                   tensor.values.at(CUDNN_ATTR_TENSOR_STRIDES)});
  }
  const auto work = [all, scale = HostScalar(all.back().array.pointer, false), device = handle->device,
                     workspace = (*pack)[CUDNN_ATTR_VARIANT_PACK_WORKSPACE]]() mutable {
    for (int i = 0; i < 4; ++i) RETURN_IF_FAILED(all[i].array.Reach(device));
    RETURN_IF_FAILED(UseWorkspace(device, reinterpret_cast<void*>(workspace), kAttentionWorkspaceBytes));
    Attend(all[0], all[1], all[2], all[3], scale);
    return CUDA_SUCCESS;
  };
  return FromDriver(handle->Submit(work), CUDNN_STATUS_EXECUTION_FAILED);
}

}  // namespace

void FillCudnnGraphApi(CudnnApi& api) {
#define XLA_FILL(name, ...) api.name = Locked<name>::Call;
  XLA_CUDNN_GRAPH_FUNCTIONS(XLA_FILL)
#undef XLA_FILL
}

}  // namespace xla::gpu::sim
// NOLINTEND(readability-identifier-naming, performance-no-int-to-ptr)
