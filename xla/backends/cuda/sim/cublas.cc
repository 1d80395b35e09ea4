// The stand-in for cuBLASLt. Its rules are those that the manual gives under cublasLtMatmul.
#include <algorithm>
#include <array>
#include <complex>
#include <cstring>
#include <map>
#include <memory>
#include <type_traits>
#include <vector>

#include "xla/backends/cuda/sim/stand_in.h"

// NOLINTBEGIN(readability-identifier-naming)
namespace xla::gpu::sim {
namespace {

// A layout, the description of a product, or preferences.
struct Settable {
  std::map<int, int64_t> attributes;
  PrimitiveType type = TOKEN;  // Of the elements, or of alpha and beta.
  int64_t rows = 0, columns = 0, leading = 0;
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;

  int64_t Get(int attribute, int64_t otherwise) const {
    return attributes.contains(attribute) ? attributes.at(attribute) : otherwise;
  }
};

template <typename... Parts>
cublasStatus_t Unsupported(const Parts&... why) {
  return Fail(CUBLAS_STATUS_NOT_SUPPORTED, why...);
}

PrimitiveType ElementTypeOf(int64_t type) {
  const auto* found = std::ranges::find(kCudaTypes, type, &std::pair<PrimitiveType, cudaDataType>::second);
  return found == std::end(kCudaTypes) ? TOKEN : found->first;
}

// kWide are the attributes of 64 bits.
template <typename Key, typename Attribute, Attribute kWide>
cublasStatus_t SetAttribute(Key key, Attribute attribute, const void* value, size_t bytes) {
  const std::shared_ptr<Settable> object = All<Key, Settable>().Find(key);
  if (!object || bytes != (attribute == kWide ? 8 : 4))
    return Fail(CUBLAS_STATUS_INVALID_VALUE, "not a descriptor, or attribute ", attribute, " has another size");
  std::memcpy(&(object->attributes[attribute] = 0), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

constexpr auto cublasLtCreate = CreateHandle<CUBLAS_STATUS_NOT_INITIALIZED, cublasLtHandle_t>;
constexpr auto cublasLtDestroy = Destroy<CUBLAS_STATUS_NOT_INITIALIZED, cublasLtHandle_t, Handle>;
constexpr auto cublasLtMatmulPreferenceCreate = Create<cublasStatus_t, cublasLtMatmulPreference_t, Settable>;
#define XLA_SETTABLE(kind, Attribute, wide)                                                                    \
  constexpr auto cublasLt##kind##Destroy = Destroy<CUBLAS_STATUS_INVALID_VALUE, cublasLt##kind##_t, Settable>; \
  constexpr auto cublasLt##kind##SetAttribute = SetAttribute<cublasLt##kind##_t, Attribute, wide>;
XLA_SETTABLE(MatrixLayout, cublasLtMatrixLayoutAttribute_t, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)
XLA_SETTABLE(MatmulDesc, cublasLtMatmulDescAttributes_t, CUBLASLT_MATMUL_DESC_BIAS_POINTER)
XLA_SETTABLE(MatmulPreference, cublasLtMatmulPreferenceAttributes_t, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
#undef XLA_SETTABLE

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* key, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  *key = All<cublasLtMatrixLayout_t, Settable>().Add(
      std::make_shared<Settable>(Settable{.type = ElementTypeOf(type),
                                          .rows = static_cast<int64_t>(rows),
                                          .columns = static_cast<int64_t>(columns),
                                          .leading = leading}));
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* key, cublasComputeType_t compute, cudaDataType scale) {
  *key = All<cublasLtMatmulDesc_t, Settable>().Add(
      std::make_shared<Settable>(Settable{.type = ElementTypeOf(scale), .compute = compute}));
  return CUBLAS_STATUS_SUCCESS;
}

// A batch of column-major matrices, perhaps transposed. A complex element is two reals.
struct Matrices {
  Array array;
  int64_t rows, columns, leading, batch_stride;
  bool is_transposed = false;
  bool is_tf32 = false;

  double Part(int64_t at) const { return is_tf32 ? AsTf32(array.Get(at)) : array.Get(at); }
  int64_t Offset(int64_t batch, int64_t i, int64_t j) const {
    return batch * batch_stride + (is_transposed ? j + i * leading : i + j * leading);
  }
  template <typename T>
  T Get(int64_t batch, int64_t i, int64_t j) const {
    const int64_t at = Offset(batch, i, j);
    if constexpr (std::is_same_v<T, double>)
      return Part(at);
    else
      return {Part(2 * at), Part(2 * at + 1)};
  }
  void Set(int64_t at, double value) const { array.Set(at, value); }
  void Set(int64_t at, std::complex<double> value) const {
    array.Set(2 * at, value.real());
    array.Set(2 * at + 1, value.imag());
  }
};

template <typename T>
void Multiply(const Matrices& a, const Matrices& b, const Matrices& c, int64_t batches, T alpha, T beta,
              auto epilogue) {
  const int64_t m = c.rows, depth = alpha == T{} ? 0 : a.columns;  // With alpha 0, A and B are not read.
  std::vector<T> left(m * depth), sums(m);
  for (int64_t batch = 0; batch < batches; ++batch) {
    for (int64_t i = 0; i < m * depth; ++i) left[i] = a.Get<T>(batch, i % m, i / m);
    for (int64_t j = 0; j < c.columns; ++j) {
      std::ranges::fill(sums, T{});
      for (int64_t k = 0; k < depth; ++k) {
        const T factor = b.Get<T>(batch, k, j);
        for (int64_t i = 0; i < m; ++i) sums[i] += left[k * m + i] * factor;
      }
      for (int64_t i = 0; i < m; ++i) {
        const T product = alpha == T{1} ? sums[i] : alpha * sums[i];
        c.Set(c.Offset(batch, i, j), epilogue(beta == T{} ? product : product + beta * c.Get<T>(batch, i, j), i));
      }
    }
  }
}

struct MatrixProduct {
  Settable operation;
  std::array<Matrices, 3> all = {};
  std::array<PrimitiveType, 3> types = {};
  int64_t batches = 0;

  bool Has(cublasLtEpilogue_t epilogue) const { return operation.Get(CUBLASLT_MATMUL_DESC_EPILOGUE, 1) & epilogue; }

  cublasStatus_t Describe(cublasLtHandle_t handle, cublasLtMatmulDesc_t key,
                          std::array<cublasLtMatrixLayout_t, 4> layouts) {
    if (!All<cublasLtHandle_t, Handle>().Find(handle)) return Fail(CUBLAS_STATUS_NOT_INITIALIZED, "not a handle");
    const auto invalid = [](const auto&... why) { return Fail(CUBLAS_STATUS_INVALID_VALUE, why...); };
    const std::shared_ptr<Settable> found = All<cublasLtMatmulDesc_t, Settable>().Find(key);
    if (!found || layouts[2] != layouts[3]) return invalid("not a description, or the simulator's C is not its D");
    operation = *found;
    for (int i = 0; i < 3; ++i) {
      const std::shared_ptr<Settable> x = All<cublasLtMatrixLayout_t, Settable>().Find(layouts[i]);
      if (!x || x->type == TOKEN || std::min(x->rows, x->columns) < 1) return invalid("not a layout, or an empty one");
      const char* name = std::array{"cuBLAS's matrix A", "cuBLAS's matrix B", "cuBLAS's matrix D"}[i];
      if (x->leading < x->rows)
        return invalid("the leading dimension of ", name, " is ", x->leading, ", under ", x->rows);
      if (i > 0 && batches != x->Get(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1)) return invalid("the batches differ");
      batches = x->Get(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1);
      const bool flips = i < 2 && operation.Get(CUBLASLT_MATMUL_DESC_TRANSA + i, CUBLAS_OP_N) == CUBLAS_OP_T;
      Matrices& m = all[i] = {{name, nullptr, ComponentType(types[i] = x->type), 0},
                              flips ? x->columns : x->rows,
                              flips ? x->rows : x->columns,
                              x->leading,
                              x->Get(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 0),
                              flips,
                              i < 2 && operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32};
      m.array.count = (IsComplex(x->type) ? 2 : 1) * (m.Offset(batches - 1, m.rows - 1, m.columns - 1) + 1);
    }
    const auto& [a, b, c] = all;
    if (a.rows != c.rows || a.columns != b.rows || b.columns != c.columns) return invalid("the sizes do not agree");
    const bool interleaves =
        c.batch_stride >= c.rows && (c.columns == 1 || (batches - 1) * c.batch_stride + c.rows <= c.leading);
    if (batches > 1 && c.batch_stride <= c.Offset(0, c.rows - 1, c.columns - 1) && !interleaves)
      return invalid("the matrices of D overlap");
    return CheckTypes();
  }

  cublasStatus_t CheckTypes() const {
    const auto [a, b, d] = types;
    const int capability = Machine::Get().settings.compute_capability;
    const bool is_f8 = IsFloat(a) && IsFloat(b) && BitWidth(a) + BitWidth(b) == 16;
    const bool go_together =
        is_f8     ? capability >= 89 && (a != F8E5M2 || b != F8E5M2) && (d == F16 || d == BF16 || d == F32)
        : a == S8 ? b == S8 && d == S32
                  : a == b && a != S32 && (d == a || (IsNarrowFloat(a) && d == F32)) && (a != BF16 || capability >= 80);
    const cublasComputeType_t exact = d == S32                  ? CUBLAS_COMPUTE_32I
                                      : ComponentType(d) == F64 ? CUBLAS_COMPUTE_64F
                                                                : CUBLAS_COMPUTE_32F;
    if (!go_together || operation.type != (IsNarrowFloat(d) ? F32 : d) ||
        (operation.compute != exact && !(all[0].is_tf32 && ComponentType(a) == F32)))
      return Unsupported("these types do not go together");
    if ((Has(CUBLASLT_EPILOGUE_BIAS) || Has(CUBLASLT_EPILOGUE_RELU)) && !(d == F16 || d == BF16 || d == F32))
      return Unsupported("this type has no epilogues");
    if (operation.attributes.contains(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE) &&
        ElementTypeOf(operation.Get(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, 0)) != d)
      return Unsupported("the bias has another type than D");
    if (ByteWidth(a) > 1) return CUBLAS_STATUS_SUCCESS;
    if (!all[0].is_transposed || all[1].is_transposed) return Unsupported("8-bit types need A transposed, and B not");
    const int multiple = is_f8 ? 16 : 4;
    for (const int64_t size : {all[0].leading, all[1].leading, all[0].columns,
                               is_f8 ? all[2].leading * ByteWidth(d) : all[2].leading | all[2].rows}) {
      if (size % multiple != 0) return Unsupported("8-bit types need sizes that are multiples of ", multiple);
    }
    return CUBLAS_STATUS_SUCCESS;
  }
};

// An algorithm holds the alignment that it needs of each matrix, and then the size of its workspace.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t key, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results, int* count) {
  const std::shared_ptr<Settable> preference = All<cublasLtMatmulPreference_t, Settable>().Find(key);
  if (!preference || wanted < 1) return Fail(CUBLAS_STATUS_INVALID_VALUE, "not a preference, or no room for a result");
  RETURN_IF_FAILED(MatrixProduct().Describe(handle, operation, {a, b, c, d}));
  *count = 1;
  *results = {.workspaceSize = static_cast<size_t>(preference->Get(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 0))};
  for (int i = 0; i < 4; ++i)
    results->algo.data[i] = preference->Get(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i, 256);
  results->algo.data[4] = results->workspaceSize;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  MatrixProduct product;
  RETURN_IF_FAILED(product.Describe(handle, operation, {a_layout, b_layout, c_layout, d_layout}));
  const auto invalid = [](const auto&... why) { return Fail(CUBLAS_STATUS_INVALID_VALUE, why...); };
  if (!alpha || !beta || !algorithm || c != d) return invalid("a pointer is null, or the simulator's C is not its D");
  if (workspace_bytes < algorithm->data[4] || DevicePointer(workspace) % 256 != 0)
    return invalid("the workspace is too small, or not aligned to 256 bytes");
  for (int i = 0; i < 4; ++i) {
    Matrices& x = product.all[std::min(i, 2)];
    x.array.pointer = std::array{a, b, c, c}[i];
    const int64_t step = product.batches > 1 ? x.batch_stride * ByteWidth(product.types[std::min(i, 2)]) : 0;
    if ((x.array.start() | step) % algorithm->data[i] != 0)
      return Unsupported(x.array.name, " is misaligned for the algorithm");
  }
  const Array& result = product.all[2].array;
  if (result.Overlaps(product.all[0].array) || result.Overlaps(product.all[1].array))
    return invalid("D overlaps A or B");

  const PrimitiveType type = product.operation.type;
  const auto scalar = [&](const void* pointer) -> std::complex<double> {
    if (type == S32) return *static_cast<const int32_t*>(pointer);
    return {HostScalar(pointer, ComponentType(type) == F64),
            IsComplex(type) ? HostScalar(pointer, type == C128, 1) : 0};
  };
  const Handle place = {All<cublasLtHandle_t, Handle>().Find(handle)->device, stream};
  const auto work = [=, alpha = scalar(alpha), beta = scalar(beta)] {
    auto [left, right, out] = product.all;
    for (Matrices* x : {&left, &right, &out}) RETURN_IF_FAILED(x->array.Reach(place.device, IsComplex(type) ? 2 : 1));
    Array bias = {"cuBLAS's bias", std::bit_cast<void*>(product.operation.Get(CUBLASLT_MATMUL_DESC_BIAS_POINTER, 0)),
                  out.array.type, out.rows};
    if (product.Has(CUBLASLT_EPILOGUE_BIAS)) RETURN_IF_FAILED(bias.Reach(place.device));
    RETURN_IF_FAILED(UseWorkspace(place.device, workspace, workspace_bytes));
    const bool has_relu = product.Has(CUBLASLT_EPILOGUE_RELU), loses_nans = Machine::Get().settings.relu_loses_nans;
    const auto epilogue = [&](double x, int64_t row) {
      if (bias.host) x += bias.Get(row);
      return has_relu && (x <= 0 || (loses_nans && std::isnan(x))) ? 0 : x;
    };
    IsComplex(type) ? Multiply(left, right, out, product.batches, alpha, beta, [](auto x, int64_t) { return x; })
                    : Multiply(left, right, out, product.batches, alpha.real(), beta.real(), epilogue);
    return CUDA_SUCCESS;
  };
  return FromDriver(place.Submit(work), CUBLAS_STATUS_EXECUTION_FAILED);
}

}  // namespace

const CublasApi* SimulatedCublas() {
  static const CublasApi kApi = [] {
    CublasApi api = {.cublasLtGetStatusString = Explain<cublasStatus_t>};
#define XLA_FILL(name, ...) api.name = Locked<name>::Call;
    XLA_CUBLAS_FUNCTIONS(XLA_FILL)
#undef XLA_FILL
    return api;
  }();
  return &kApi;
}

}  // namespace xla::gpu::sim
// NOLINTEND(readability-identifier-naming)
