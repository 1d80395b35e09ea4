// The stand-in for cuDNN.
#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "xla/backends/cuda/sim/stand_in.h"
#include "xla/base/integers.h"

// NOLINTBEGIN(readability-identifier-naming)
namespace xla::gpu::sim {
namespace {

// A tensor or a filter: {batch or output features, features, spatial...}. Empty until it is set.
struct Tensor {
  PrimitiveType type = TOKEN;
  Ints dims, strides;

  int64_t Span() const {
    int64_t last = 0;
    for (size_t d = 0; d < dims.size(); ++d) last += (dims[d] - 1) * strides[d];
    return last + 1;
  }
  // The offsets of its elements in the order {first, spatial..., features}.
  Ints FeatureMinorOffsets() const {
    Ints offsets = {0};
    for (size_t i = 0; i < dims.size(); ++i) {
      const size_t d = i == 0 ? 0 : i + 1 < dims.size() ? i + 1 : 1;
      Ints longer;
      for (int64_t offset : offsets) {
        for (int64_t j = 0; j < dims[d]; ++j) longer.push_back(offset + j * strides[d]);
      }
      offsets = std::move(longer);
    }
    return offsets;
  }
};

struct Window {
  Ints padding, strides, dilations;
  bool flips = false;
  PrimitiveType compute = TOKEN;
  int64_t groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

enum Direction : uint8_t { kForward, kBackwardData, kBackwardFilter };

template <typename... Parts>
cudnnStatus_t Bad(const Parts&... why) {
  return Fail(CUDNN_STATUS_BAD_PARAM, why...);
}

constexpr auto cudnnCreate = CreateHandle<CUDNN_STATUS_EXECUTION_FAILED, cudnnHandle_t>;
constexpr auto cudnnDestroy = Destroy<CUDNN_STATUS_BAD_PARAM, cudnnHandle_t, Handle>;
constexpr auto cudnnCreateTensorDescriptor = Create<cudnnStatus_t, cudnnTensorDescriptor_t, Tensor>;
constexpr auto cudnnCreateFilterDescriptor = Create<cudnnStatus_t, cudnnFilterDescriptor_t, Tensor>;
constexpr auto cudnnCreateConvolutionDescriptor = Create<cudnnStatus_t, cudnnConvolutionDescriptor_t, Window>;
constexpr auto cudnnDestroyTensorDescriptor = Destroy<CUDNN_STATUS_BAD_PARAM, cudnnTensorDescriptor_t, Tensor>;
constexpr auto cudnnDestroyFilterDescriptor = Destroy<CUDNN_STATUS_BAD_PARAM, cudnnFilterDescriptor_t, Tensor>;
constexpr auto cudnnDestroyConvolutionDescriptor =
    Destroy<CUDNN_STATUS_BAD_PARAM, cudnnConvolutionDescriptor_t, Window>;

cudnnStatus_t cudnnSetStream(cudnnHandle_t key, cudaStream_t stream) {
  const std::shared_ptr<Handle> handle = All<cudnnHandle_t, Handle>().Find(key);
  if (!handle) return Bad("not a handle");
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t SetTensor(const std::shared_ptr<Tensor>& place, Tensor tensor) {
  if (!place || tensor.type == TOKEN) return Bad("not a descriptor, or an unknown type");
  if (tensor.dims.size() < 4 || tensor.dims.size() > 5)
    return Fail(CUDNN_STATUS_NOT_SUPPORTED, "an array needs 4 or 5 dimensions");
  if (std::ranges::min(Joined(tensor.dims, tensor.strides)) <= 0) return Bad("a size or a stride is not positive");
  if (tensor.Span() > int64_t{1} << 31) return Fail(CUDNN_STATUS_NOT_SUPPORTED, "an array spans over 2^31 elements");
  *place = std::move(tensor);
  return CUDNN_STATUS_SUCCESS;
}

Ints Read(const int* values, int count) { return {values, values + std::max(count, 0)}; }

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t key, cudnnDataType_t type, int rank, const int* dims,
                                         const int* strides) {
  return SetTensor(All<cudnnTensorDescriptor_t, Tensor>().Find(key),
                   {TypeOf(type), Read(dims, rank), Read(strides, rank)});
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t key, cudnnDataType_t type, cudnnTensorFormat_t format,
                                         int rank, const int* dims) {
  if (format != CUDNN_TENSOR_NCHW && format != CUDNN_TENSOR_NHWC) return Bad("an unknown format");
  Tensor filter = {TypeOf(type), Read(dims, rank), Read(dims, rank)};
  Ints order = Sequence(std::ssize(filter.dims));
  if (format == CUDNN_TENSOR_NHWC && rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  for (int64_t i = rank - 1, stride = 1; i >= 0; stride *= dims[order[i--]]) filter.strides[order[i]] = stride;
  return SetTensor(All<cudnnFilterDescriptor_t, Tensor>().Find(key), std::move(filter));
}

std::shared_ptr<Window> FindWindow(cudnnConvolutionDescriptor_t key) {
  return All<cudnnConvolutionDescriptor_t, Window>().Find(key);
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t key, int rank, const int* padding,
                                              const int* strides, const int* dilations, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t compute) {
  const std::shared_ptr<Window> place = FindWindow(key);
  if (!place || TypeOf(compute) == TOKEN) return Bad("not a descriptor, or an unknown type");
  if (rank < 2 || rank > 3) return Fail(CUDNN_STATUS_NOT_SUPPORTED, "a convolution needs 2 or 3 spatial dimensions");
  Window window = {Read(padding, rank),       Read(strides, rank), Read(dilations, rank),
                   mode == CUDNN_CONVOLUTION, TypeOf(compute),     place->groups};
  if (std::ranges::min(window.padding) < 0) return Bad("the padding is negative");
  if (std::ranges::min(Joined(window.strides, window.dilations)) <= 0)
    return Bad("a stride or a dilation is not positive");
  *place = std::move(window);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t key, int groups) {
  if (!FindWindow(key) || groups <= 0) return Bad("not a descriptor, or no groups");
  FindWindow(key)->groups = groups;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t key, cudnnMathType_t type) {
  if (!FindWindow(key) || type < 0 || type > CUDNN_FMA_MATH) return Bad("not a descriptor, or an unknown type");
  FindWindow(key)->math = type;
  return CUDNN_STATUS_SUCCESS;
}

struct Convolution {
  Direction direction;
  int algorithm;
  Handle handle = {};
  Tensor x = {}, w = {}, y = {};
  Window window = {};
  size_t workspace_bytes = 0;

  cudnnStatus_t Describe(cudnnHandle_t handle_key, cudnnTensorDescriptor_t x_key, cudnnFilterDescriptor_t w_key,
                         cudnnConvolutionDescriptor_t window_key, cudnnTensorDescriptor_t y_key) {
    const auto copy = [](const auto& from, auto& to) { return from && (to = *from, true); };
    const auto& tensors = All<cudnnTensorDescriptor_t, Tensor>();
    if (!copy(All<cudnnHandle_t, Handle>().Find(handle_key), handle) || !copy(tensors.Find(x_key), x) ||
        !copy(All<cudnnFilterDescriptor_t, Tensor>().Find(w_key), w) || !copy(tensors.Find(y_key), y) ||
        !copy(FindWindow(window_key), window))
      return Bad("a handle or a descriptor does not exist");
    const size_t rank = window.strides.size() + 2;
    if (x.dims.size() != rank || w.dims.size() != rank || y.dims.size() != rank) return Bad("the ranks differ");
    if (x.type != w.type || x.type != y.type) return Bad("the types differ");
    if (window.compute != (x.type == F64 ? F64 : F32) && (x.type != F16 || window.compute != F16))
      return Fail(CUDNN_STATUS_NOT_SUPPORTED, "the type of the arithmetic does not suit that of the arrays");
    if (x.type == BF16 && Machine::Get().settings.compute_capability < 80)
      return Fail(CUDNN_STATUS_NOT_SUPPORTED, "bfloat16 needs compute capability 8.0");
    const bool is_nhwc = w.dims[1] > 1 && w.strides[1] != Product(IntSpan(w.dims).subspan(2));
    if (is_nhwc && (x.type == F64 || rank > 4))
      return Fail(CUDNN_STATUS_NOT_SUPPORTED, "a filter of doubles, or of three spatial dimensions, must be in NCHW");
    if (x.dims[0] != y.dims[0] || x.dims[1] != w.dims[1] * window.groups || y.dims[1] != w.dims[0] ||
        w.dims[0] % window.groups != 0)
      return Bad("the batches or the features differ");
    for (size_t d = 2; d < rank; ++d) {
      const int64_t room = x.dims[d] + 2 * window.padding[d - 2] - (w.dims[d] - 1) * window.dilations[d - 2] - 1;
      if (room < 0 || y.dims[d] != room / window.strides[d - 2] + 1)
        return Bad("dimension ", d, " of the output has the wrong size");
    }
    return ChooseWorkspace();
  }

  // Each algorithm takes the shapes of its family. The real limits are narrower, and vary between versions.
  cudnnStatus_t ChooseWorkspace() {
    // 'z': any shape, with no workspace; 'a': any shape; 'f': FFT; 'w': Winograd; '-': never implemented.
    constexpr std::string_view kFamilies[] = {"zaa-ffww", "zaffww", "zafa-wf"};
    if (algorithm < 0 || algorithm >= kFamilies[direction].size()) return Bad("there is no algorithm ", algorithm);
    const char family = kFamilies[direction][algorithm];
    const bool is_plain = x.dims.size() == 4 && x.type != F64 && window.groups == 1 &&
                          std::ranges::max(Joined(window.strides, window.dilations)) == 1;
    const bool fits =
        family == 'f' ? is_plain && x.strides[3] == 1 && w.dims[2] > window.padding[0] && w.dims[3] > window.padding[1]
        : family == 'w' ? is_plain && w.dims[2] == 3 && w.dims[3] == 3
                        : family != '-';
    if (!fits) return Fail(CUDNN_STATUS_NOT_SUPPORTED, "algorithm ", algorithm, " does not take this convolution");
    workspace_bytes = family == 'z' ? 0 : algorithm * Product(w.dims) * ByteWidth(w.type);
    return CUDNN_STATUS_SUCCESS;
  }

  // Each has the order of FeatureMinorOffsets. The one that `direction` computes starts as zeros.
  void Accumulate(std::vector<double>& xs, std::vector<double>& ws, std::vector<double>& ys) const {
    const int64_t taps = Product(IntSpan(w.dims).subspan(2)), places = Product(IntSpan(y.dims).subspan(2));
    const int64_t inputs = w.dims[1], outputs = w.dims[0], x_places = Product(IntSpan(x.dims).subspan(2));
    for (int64_t place = 0; place < places; ++place) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t source = Source(place, window.flips ? taps - 1 - tap : tap);
        for (int64_t i = 0; source >= 0 && i < x.dims[0] * outputs; ++i) {
          const int64_t batch = i / outputs, output = i % outputs;
          double* in = &xs[(batch * x_places + source) * x.dims[1] + output / (outputs / window.groups) * inputs];
          double* weights = &ws[(output * taps + tap) * inputs];
          double& out = ys[(batch * places + place) * outputs + output];
          if (direction == kForward) {
            out = std::inner_product(in, in + inputs, weights, out);
          } else {
            if (direction == kBackwardFilter) std::swap(in, weights);
            for (int64_t c = 0; c < inputs; ++c) in[c] += out * weights[c];
          }
        }
      }
    }
  }

  // The spatial position in x that a tap of the filter reads for a position in y, or -1 in the padding.
  int64_t Source(int64_t place, int64_t tap) const {
    int64_t source = 0;
    for (int64_t d = std::ssize(x.dims) - 1, stride = 1; d >= 2;
         place /= y.dims[d], tap /= w.dims[d], stride *= x.dims[d--]) {
      const int64_t at =
          place % y.dims[d] * window.strides[d - 2] + tap % w.dims[d] * window.dilations[d - 2] - window.padding[d - 2];
      if (at < 0 || at >= x.dims[d]) return -1;
      source += at * stride;
    }
    return source;
  }

  // The arrays are x, w and y.
  CUresult Run(std::array<Array, 3> arrays, int written, double alpha, double beta) const {
    const Settings& settings = Machine::Get().settings;
    const bool overruns = algorithm == settings.overrunning_algorithm;
    const Array& result = arrays[written];
    arrays[written].count += overruns;
    const Tensor* tensors[] = {&x, &w, &y};
    std::array<std::vector<double>, 3> values;
    for (int i = 0; i < 3; ++i) {
      RETURN_IF_FAILED(arrays[i].Reach(handle.device));
      for (int64_t offset : tensors[i]->FeatureMinorOffsets())
        values[i].push_back(i == written ? 0 : arrays[i].Get(offset));
      if (x.type == F32 && window.math != CUDNN_FMA_MATH) std::ranges::transform(values[i], values[i].begin(), AsTf32);
    }
    Accumulate(values[0], values[1], values[2]);
    if (algorithm == settings.wrong_algorithm) values[written].back() += 100 + std::abs(values[written].back());
    const double* next = values[written].data();
    for (int64_t offset : tensors[written]->FeatureMinorOffsets())
      result.Set(offset, alpha * *next++ + (beta == 0 ? -0.0 : beta * result.Get(offset)));
    if (overruns) result.Set(result.count - 1, 1);
    return CUDA_SUCCESS;
  }

  cudnnStatus_t Submit(const void* alpha, const void* beta, const void* x_data, const void* w_data, const void* y_data,
                       void* workspace, size_t given_bytes) const {
    if (!alpha || !beta || !x_data || !w_data || !y_data) return Bad("a pointer is null");
    if (given_bytes < workspace_bytes)
      return Bad("the workspace has ", given_bytes, " bytes of the ", workspace_bytes, " needed");
    if (workspace_bytes > 0 && DevicePointer(workspace) % 16 != 0)
      return Bad("the workspace is not aligned to 16 bytes");
    const std::array<Array, 3> arrays = {{{"cuDNN's input", x_data, x.type, x.Span()},
                                          {"cuDNN's filter", w_data, w.type, w.Span()},
                                          {"cuDNN's output", y_data, y.type, y.Span()}}};
    const int written = direction == kForward ? 2 : direction == kBackwardData ? 0 : 1;
    for (int i = 0; i < 3; ++i) {
      if (i != written && arrays[i].Overlaps(arrays[written])) return Bad("the result overlaps ", arrays[i].name);
    }
    const double scale = HostScalar(alpha, x.type == F64), kept = HostScalar(beta, x.type == F64);
    const auto work = [=, *this] {
      RETURN_IF_FAILED(UseWorkspace(handle.device, workspace, workspace_bytes));
      return Run(arrays, written, scale, kept);
    };
    return FromDriver(handle.Submit(work), CUDNN_STATUS_EXECUTION_FAILED);
  }
};

cudnnStatus_t WorkspaceSize(Convolution convolution, cudnnHandle_t handle, cudnnTensorDescriptor_t x,
                            cudnnFilterDescriptor_t w, cudnnConvolutionDescriptor_t window, cudnnTensorDescriptor_t y,
                            size_t* bytes) {
  RETURN_IF_FAILED(convolution.Describe(handle, x, w, window, y));
  *bytes = convolution.workspace_bytes;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t handle, cudnnTensorDescriptor_t x,
                                                      cudnnFilterDescriptor_t w, cudnnConvolutionDescriptor_t window,
                                                      cudnnTensorDescriptor_t y, cudnnConvolutionFwdAlgo_t algorithm,
                                                      size_t* bytes) {
  return WorkspaceSize({kForward, algorithm}, handle, x, w, window, y, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t handle, cudnnFilterDescriptor_t w,
                                                           cudnnTensorDescriptor_t y,
                                                           cudnnConvolutionDescriptor_t window,
                                                           cudnnTensorDescriptor_t x,
                                                           cudnnConvolutionBwdDataAlgo_t algorithm, size_t* bytes) {
  return WorkspaceSize({kBackwardData, algorithm}, handle, x, w, window, y, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t handle, cudnnTensorDescriptor_t x,
                                                             cudnnTensorDescriptor_t y,
                                                             cudnnConvolutionDescriptor_t window,
                                                             cudnnFilterDescriptor_t w,
                                                             cudnnConvolutionBwdFilterAlgo_t algorithm, size_t* bytes) {
  return WorkspaceSize({kBackwardFilter, algorithm}, handle, x, w, window, y, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x,
                                      const void* x_data, cudnnFilterDescriptor_t w, const void* w_data,
                                      cudnnConvolutionDescriptor_t window, cudnnConvolutionFwdAlgo_t algorithm,
                                      void* workspace, size_t bytes, const void* beta, cudnnTensorDescriptor_t y,
                                      void* y_data) {
  Convolution convolution = {kForward, algorithm};
  RETURN_IF_FAILED(convolution.Describe(handle, x, w, window, y));
  return convolution.Submit(alpha, beta, x_data, w_data, y_data, workspace, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, cudnnFilterDescriptor_t w,
                                           const void* w_data, cudnnTensorDescriptor_t y, const void* y_data,
                                           cudnnConvolutionDescriptor_t window, cudnnConvolutionBwdDataAlgo_t algorithm,
                                           void* workspace, size_t bytes, const void* beta, cudnnTensorDescriptor_t x,
                                           void* x_data) {
  Convolution convolution = {kBackwardData, algorithm};
  RETURN_IF_FAILED(convolution.Describe(handle, x, w, window, y));
  return convolution.Submit(alpha, beta, x_data, w_data, y_data, workspace, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x,
                                             const void* x_data, cudnnTensorDescriptor_t y, const void* y_data,
                                             cudnnConvolutionDescriptor_t window,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm, void* workspace, size_t bytes,
                                             const void* beta, cudnnFilterDescriptor_t w, void* w_data) {
  Convolution convolution = {kBackwardFilter, algorithm};
  RETURN_IF_FAILED(convolution.Describe(handle, x, w, window, y));
  return convolution.Submit(alpha, beta, x_data, w_data, y_data, workspace, bytes);
}

}  // namespace

PrimitiveType TypeOf(cudnnDataType_t type) {
  if (type == CUDNN_DATA_FLOAT) return F32;
  return type == CUDNN_DATA_DOUBLE ? F64 : type == CUDNN_DATA_HALF ? F16 : type == CUDNN_DATA_BFLOAT16 ? BF16 : TOKEN;
}

const CudnnApi* SimulatedCudnn() {
  static const CudnnApi kApi = [] {
    CudnnApi api = {.cudnnGetErrorString = Explain<cudnnStatus_t>};
#define XLA_FILL(name, ...) api.name = Locked<name>::Call;
    XLA_CUDNN_FUNCTIONS(XLA_FILL)
#undef XLA_FILL
    FillCudnnGraphApi(api);
    return api;
  }();
  return &kApi;
}

}  // namespace xla::gpu::sim
// NOLINTEND(readability-identifier-naming)
