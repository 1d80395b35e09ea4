// The stand-in for cuBLAS.
#include <algorithm>
#include <array>
#include <complex>
#include <memory>
#include <type_traits>
#include <vector>

#include "xla/backends/cuda/sim/stand_in.h"

// NOLINTBEGIN(readability-identifier-naming)
namespace xla::gpu::sim {
namespace {

constexpr auto cublasCreate = CreateHandle<CUBLAS_STATUS_NOT_INITIALIZED, cublasHandle_t>;
constexpr auto cublasDestroy = Destroy<CUBLAS_STATUS_NOT_INITIALIZED, cublasHandle_t, Handle>;
constexpr auto cublasSetStream = SetStream<CUBLAS_STATUS_NOT_INITIALIZED, cublasHandle_t>;

cublasStatus_t cublasSetWorkspace(cublasHandle_t key, void* workspace, size_t bytes) {
  const std::shared_ptr<Handle> handle = All<cublasHandle_t, Handle>().Find(key);
  if (!handle) return Fail(CUBLAS_STATUS_NOT_INITIALIZED, "not a handle");
  if (DevicePointer(workspace) % 256 != 0)
    return Fail(CUBLAS_STATUS_INVALID_VALUE, "the workspace is not aligned to 256 bytes");
  handle->workspace = workspace;
  handle->workspace_bytes = bytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t key, cublasMath_t mode) {
  if (!All<cublasHandle_t, Handle>().Find(key)) return Fail(CUBLAS_STATUS_NOT_INITIALIZED, "not a handle");
  if (mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)
    return Fail(CUBLAS_STATUS_INVALID_VALUE, "an unknown mode");
  return CUBLAS_STATUS_SUCCESS;
}

// A batch of column-major matrices, perhaps transposed. A complex element is two reals.
struct Matrices {
  Array array;
  int64_t rows, columns, leading, batch_stride;
  bool is_transposed = false;

  int64_t Offset(int64_t batch, int64_t i, int64_t j) const {
    return batch * batch_stride + (is_transposed ? j + i * leading : i + j * leading);
  }
  template <typename T>
  T Get(int64_t batch, int64_t i, int64_t j) const {
    const int64_t at = Offset(batch, i, j);
    if constexpr (std::is_same_v<T, double>)
      return array.Get(at);
    else
      return {array.Get(2 * at), array.Get(2 * at + 1)};
  }
  void Set(int64_t at, double value) const { array.Set(at, value); }
  void Set(int64_t at, std::complex<double> value) const {
    array.Set(2 * at, value.real());
    array.Set(2 * at + 1, value.imag());
  }
};

template <typename T>
void Multiply(const Matrices& a, const Matrices& b, const Matrices& c, int64_t batches, T alpha, T beta) {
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
        c.Set(c.Offset(batch, i, j), beta == T{} ? product : product + beta * c.Get<T>(batch, i, j));
      }
    }
  }
}

PrimitiveType PartOf(cudaDataType type) {
  if (type == CUDA_R_32F || type == CUDA_C_32F) return F32;
  if (type == CUDA_R_64F || type == CUDA_C_64F) return F64;
  return type == CUDA_R_16F ? F16 : type == CUDA_R_16BF ? BF16 : TOKEN;
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t key, cublasOperation_t a_op, cublasOperation_t b_op, int m,
                                          int n, int k, const void* alpha_pointer, const void* a, cudaDataType a_type,
                                          int lda, long long int a_stride, const void* b, cudaDataType b_type, int ldb,
                                          long long int b_stride, const void* beta_pointer, void* c,
                                          cudaDataType c_type, int ldc, long long int c_stride, int batches,
                                          cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  const std::shared_ptr<Handle> handle = All<cublasHandle_t, Handle>().Find(key);
  if (!handle) return Fail(CUBLAS_STATUS_NOT_INITIALIZED, "not a handle");
  const auto invalid = [](const auto&... why) { return Fail(CUBLAS_STATUS_INVALID_VALUE, why...); };
  if (std::min({m, n, k, batches}) < 0) return invalid("a size is negative");
  if (std::max<unsigned>(a_op, b_op) > CUBLAS_OP_T || algorithm != CUBLAS_GEMM_DEFAULT)
    return invalid("an unknown operation or algorithm");
  if (!alpha_pointer || !beta_pointer) return invalid("alpha or beta is null");
  const bool is_double = PartOf(a_type) == F64;
  const bool widens = (a_type == CUDA_R_16F || a_type == CUDA_R_16BF) && c_type == CUDA_R_32F;
  if (PartOf(a_type) == TOKEN || a_type != b_type || (a_type != c_type && !widens) ||
      compute != (is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F))
    return Fail(CUBLAS_STATUS_NOT_SUPPORTED, "these types do not go together");

  const int parts = a_type == CUDA_C_32F || a_type == CUDA_C_64F ? 2 : 1;
  std::array<Matrices, 3> all = {
      {{{"cuBLAS's matrix A", a, PartOf(a_type), 0}, m, k, lda, a_stride, a_op == CUBLAS_OP_T},
       {{"cuBLAS's matrix B", b, PartOf(b_type), 0}, k, n, ldb, b_stride, b_op == CUBLAS_OP_T},
       {{"cuBLAS's matrix C", c, PartOf(c_type), 0}, m, n, ldc, c_stride}}};
  for (Matrices& x : all) {
    const int64_t least = std::max<int64_t>(1, x.is_transposed ? x.columns : x.rows);
    if (x.leading < least)
      return invalid("the leading dimension of ", x.array.name, " is ", x.leading, ", under ", least);
    if (x.batch_stride < 0) return Fail(CUBLAS_STATUS_NOT_SUPPORTED, "the simulator takes no negative stride");
    if (x.rows * x.columns * batches > 0)
      x.array.count = parts * (x.Offset(batches - 1, x.rows - 1, x.columns - 1) + 1);
  }
  if (all[2].array.count == 0) return CUBLAS_STATUS_SUCCESS;
  if (all[2].array.Overlaps(all[0].array) || all[2].array.Overlaps(all[1].array)) return invalid("C overlaps A or B");
  const bool interleaves = c_stride >= m && (n == 1 || (batches - 1) * c_stride + m <= ldc);
  if (batches > 1 && c_stride <= all[2].Offset(0, m - 1, n - 1) && !interleaves)
    return invalid("the matrices of C overlap");

  const auto scalar = [&](const void* pointer) {
    return std::complex(HostScalar(pointer, is_double), parts == 2 ? HostScalar(pointer, is_double, 1) : 0);
  };
  const auto work = [all, parts, batches, alpha = scalar(alpha_pointer), beta = scalar(beta_pointer), state = *handle] {
    auto [a, b, c] = all;
    for (Matrices* x : {&a, &b, &c}) RETURN_IF_FAILED(x->array.Reach(state.device, parts));
    RETURN_IF_FAILED(UseWorkspace(state.device, state.workspace, state.workspace_bytes));
    parts == 2 ? Multiply(a, b, c, batches, alpha, beta) : Multiply(a, b, c, batches, alpha.real(), beta.real());
    return CUDA_SUCCESS;
  };
  return FromDriver(handle->Submit(work), CUBLAS_STATUS_EXECUTION_FAILED);
}

}  // namespace

const CublasApi* SimulatedCublas() {
  static const CublasApi kApi = [] {
    CublasApi api = {.cublasGetStatusString = Explain<cublasStatus_t>};
#define XLA_FILL(name, ...) api.name = Locked<name>::Call;
    XLA_CUBLAS_FUNCTIONS(XLA_FILL)
#undef XLA_FILL
    return api;
  }();
  return &kApi;
}

}  // namespace xla::gpu::sim
// NOLINTEND(readability-identifier-naming)
