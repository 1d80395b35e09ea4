#include "xla/kernels/sparse_product.h"

namespace xla::kernels {

double CyclesOf(const SparseProblem& problem) {
  const auto width = static_cast<double>(problem.width * (problem.is_complex ? 4 : 1));
  return static_cast<double>(problem.entries + 3 * problem.rows) * (2 + width / 4);
}

void MultiplySparse(const Context& context, const SparseProblem& problem, void* const* buffers) {
  const auto multiply = TableFor<SparseLoops>(*context.machine).multiply_by_type[problem.type];
  context.ForEachRange(problem.rows, CyclesOf(problem),
                       [&](int64_t begin, int64_t end) { multiply(problem, buffers, begin, end); });
}

}  // namespace xla::kernels
