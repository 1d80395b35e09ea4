// The innermost loops of the product of a sparse matrix and a dense one.
#pragma once

#include <cstdint>

namespace xla::kernels {

// Its buffers are the sparse matrix in CSR form (values[entries], starts[rows + 1] and columns[entries]), then
// dense[depth, width], and then result[rows, width].
struct SparseProblem {
  int64_t rows, depth, width, entries;
  enum Type : uint8_t { kF32, kF64, kS32, kS64 } type;  // Of a part, if the elements are complex.
  bool is_complex;
  bool has_wide_indices;  // `starts` and `columns` are int64_t, and not int32_t.
};

struct SparseLoops {
  void (*multiply_by_type[4])(const SparseProblem& problem, void* const* buffers, int64_t first_row, int64_t end_row);
};

}  // namespace xla::kernels
