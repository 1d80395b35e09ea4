// Multiplies with the vectors along the innermost axis of the result.
#include <algorithm>
#include <functional>

#include "xla/kernels/contraction_product.h"

namespace xla::kernels::contraction {
namespace {

// Keeps a task's part of a within the cache. A multiple of every group of vectors.
constexpr int64_t kTaskElements = 2048;

// The outermost first.
Axes ResultAxes(const Product& product) {
  Axes axes = product.batch;
  axes.insert(axes.end(), product.rows.begin(), product.rows.end());
  axes.insert(axes.end(), product.columns.begin(), product.columns.end());
  std::ranges::sort(axes, std::greater(), &Axis::c);
  return axes;
}

// Calls visit(line) for each block of the depth, with all but its count.
void ForDepthBlocks(const Product& product, Axis inner, absl::FunctionRef<void(LineProduct)> visit) {
  int64_t a_depth[kMinBlockDepth], b_depth[kMinBlockDepth];
  for (int64_t k = 0; k < product.depth_count; k += kMinBlockDepth) {
    const int64_t depth = std::min(kMinBlockDepth, product.depth_count - k);
    ForPositions(product.depth, product.first_depth + k, depth, [&](int64_t i, Offsets offsets) {
      a_depth[i] = offsets.a;
      b_depth[i] = offsets.b;
    });
    visit({0, depth, inner.a, inner.b, inner.c, a_depth, b_depth, k > 0 || product.accumulates});
  }
}

// The lines of neighbouring pixels share the filters, and those of a filter's gradient share the result's.
void MultiplySharing(const Context& context, const Product& product, const Axes& outer, Axis inner, double cycles) {
  context.ForEachRange(CeilDiv(Count(outer), kSharedLines), cycles, [&](int64_t begin, int64_t end) {
    ForDepthBlocks(product, inner, [&](const LineProduct& line) {
      SharedLines shared = {0,  inner.size, line.depth,   product.a.data, nullptr,        product.c.data,
                            {}, {},         line.a_depth, line.b_depth,   line.accumulate};
      const int64_t first = begin * kSharedLines;
      ForPositions(outer, first, std::min(end * kSharedLines, Count(outer)) - first, [&](int64_t, Offsets offsets) {
        if (shared.lines == kSharedLines || (shared.lines > 0 && shared.b != product.b.At(offsets.b))) {
          product.kernel.multiply_shared_lines(shared);
          shared.lines = 0;
        }
        shared.b = product.b.At(offsets.b);
        shared.a_lines[shared.lines] = offsets.a;
        shared.c_lines[shared.lines++] = offsets.c;
      });
      product.kernel.multiply_shared_lines(shared);
    });
  });
}

}  // namespace

absl::Status MultiplyByLines(const Context& context, Product product, double cycles) {
  const Axis last = Innermost(ResultAxes(product));
  if (last.a != 1 || (last.b == 1 && product.rows.empty())) product.SwapOperands();
  Axes outer = ResultAxes(product);
  const Axis inner = Innermost(outer);
  if (!outer.empty()) outer.pop_back();
  if (product.kernel.multiply_shared_lines && inner == Axis{inner.size, 1, 1, 1} &&
      inner.size >= product.kernel.lanes && inner.size <= kTaskElements && !outer.empty() && outer.back().b == 0) {
    MultiplySharing(context, product, outer, inner, cycles);
    return absl::OkStatus();
  }
  const int64_t pieces = CeilDiv(inner.size, kTaskElements);
  context.ForEachRange(Count(outer) * pieces, cycles, [&](int64_t begin, int64_t end) {
    ForDepthBlocks(product, inner, [&](LineProduct line) {
      const int64_t first = begin / pieces;
      ForPositions(outer, first, CeilDiv(end, pieces) - first, [&](int64_t i, Offsets offsets) {
        const int64_t base = (first + i) * pieces;
        for (int64_t piece = std::max(begin, base) - base; piece < std::min(end - base, pieces); ++piece) {
          const int64_t start = piece * kTaskElements;
          line.count = std::min(kTaskElements, inner.size - start);
          product.kernel.multiply_line(line, product.a.At(offsets.a + start * inner.a),
                                       product.b.At(offsets.b + start * inner.b),
                                       product.c.At(offsets.c + start * inner.c));
        }
      });
    });
  });
  return absl::OkStatus();
}

}  // namespace xla::kernels::contraction
