// Chooses a contraction's microkernel and method.
#include "xla/kernels/contraction.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <tuple>
#include <utility>

#include "xla/base/status.h"
#include "xla/kernels/contraction_product.h"
#include "xla/kernels/instruction_set.h"
#include "xla/machine/machine.h"

namespace xla::kernels {
namespace contraction {
namespace {

constexpr int64_t kMaxInnerProductColumns = 24;
constexpr int64_t kMaxStreamedRows = 16;
// A result of up to this many elements is too small to share among threads, so its sums are cut into parts.
constexpr int64_t kMaxElementsForSplitSums = 4096;
// So are those of a larger one, if its parts together are this many times smaller than the larger operand. Each thread
// then reads its own rows of both operands, from end to end.
constexpr int64_t kMinTermsPerPartialSum = 8;
constexpr int64_t kMinPartDepth = 1024;
constexpr int64_t kMaxParts = 16;
constexpr double kNever = std::numeric_limits<double>::infinity();

const Microkernel& MicrokernelFor(const Context& context, Arithmetic arithmetic, const Axes& axes) {
  using enum Element;
  const Machine& machine = *context.machine;
  const Microkernels& all = TableFor<Microkernels>(machine);
  const auto [a, b, c, semiring, accumulates, is_repeatable] = arithmetic;
  if (semiring != Semiring::kPlusTimes)
    return (semiring == Semiring::kMinPlus ? all.min_plus : all.max_plus)[c == kF64];
  // Few rows or columns wait for memory, and are better streamed.
  int64_t rows = 1, columns = 1;
  for (const Axis& axis : axes) {
    if (axis.c != 0 && (axis.a == 0 || axis.b == 0)) (axis.b == 0 ? rows : columns) *= axis.size;
  }
  const bool is_square = a == b && !is_repeatable && std::min(rows, columns) > kMaxStreamedRows;
  if (c == kS32 && a != c) return is_square && a == kS8 && machine.has_int8_dot ? all.s8_quads : all.s16_pairs;
  // The instruction always flushes.
  if (is_square && a == kBf16 && machine.has_bf16_dot && context.flushes_subnormals) return all.bf16_pairs;
  return all.plus_times[static_cast<int>(c)];
}

// These estimate the cycles of one matrix product in the batch.
double WideningCycles(const Product& product) {
  const double elements = static_cast<double>(Count(product.rows)) * product.depth_count;
  return product.HoldsWords(product.a) ? 0 : elements / product.kernel.lanes;
}

// With the vectors along the columns.
double TileCycles(const Product& product, const Machine& machine) {
  const int64_t lanes = product.kernel.lanes, group = product.kernel.group;
  const double m = Count(product.rows), k = product.depth_count, vectors = CeilDiv(Count(product.columns), lanes),
               n = vectors * lanes;
  const Axis column = Innermost(product.columns), step = Innermost(product.depth);
  // Two multiply-adds a cycle, but a tile that is one vector wide waits for its own results.
  const double multiply = RoundUp(Count(product.rows), 2) * std::max(vectors, 1.6) * k / 2 / group;
  const double pack_b = k * (column.b == 1 && (column.size >= lanes || product.columns.size() == 1) ? 2 * vectors
                             : step.b == 1 ? std::max(4.0, 0.5 * lanes) * vectors
                                           : n);
  const double packed_per_cycle = product.ReadsRowsInPlace(vectors, machine)     ? 16
                                  : group == 2 && Innermost(product.rows).a == 1 ? 6
                                  : group == 1                                   ? 3
                                                                                 : 1;
  const double pack_a = step.a == 1 ? WideningCycles(product) : m * k / packed_per_cycle;
  const double store = m * CeilDiv(product.depth_count, kMaxBlockDepth) * (column.c == 1 ? vectors : 2 * n);
  return multiply + pack_a + pack_b + store;
}

// With the vectors along the depth, which needs runs of whole vectors in a.
double InnerProductCycles(const Product& product) {
  const int64_t lanes = product.kernel.lanes;
  const Axis step = Innermost(product.depth);
  const double m = RoundUp(Count(product.rows), 4), n = Count(product.columns),
               vectors = CeilDiv(product.depth_count, lanes);
  if (!product.kernel.multiply_along_depth || step.a != 1 || step.size < lanes ||
      (product.depth.size() > 1 && step.size % lanes != 0) || n > kMaxInnerProductColumns) {
    return kNever;
  }
  // This tile has fewer multiply-adds to a load than the other, and ends by summing the lanes of each result.
  const double multiply = m * (std::max(n, 1.6) * vectors * 0.6 + 4 * n * CeilDiv(product.depth_count, kMaxBlockDepth));
  return multiply + WideningCycles(product) + n * vectors * (step.b == 1 ? 2 : 1.5 * lanes);
}

// For a matrix that is too large to be read where it lies, a tile at a time.
double StreamCycles(const Product& product, const Machine& machine) {
  const Microkernel& kernel = product.kernel;
  const Axis column = Innermost(product.columns);
  const int64_t rows = Count(product.rows), row_bytes = column.size * product.b.element_bytes();
  const bool is_large =
      product.depth_count * row_bytes >= machine.level2_bytes && row_bytes >= kMinLongRowBytes && column.c == 1;
  const int64_t most = is_large ? machine.streamed_rows : kMaxStreamedRows;
  if (!kernel.stream[static_cast<int>(product.b.element)] || rows > most || product.columns.size() != 1 ||
      column.b != 1 || column.size < 2 * kStreamColumns || product.depth_count * row_bytes <= machine.level1_bytes) {
    return kNever;
  }
  const double vectors = static_cast<double>(RoundUp(column.size, kStreamColumns)) / kernel.lanes;
  const double pack_a = Innermost(product.depth).a == 1 ? 0 : 2.0 * rows * product.depth_count;
  return pack_a +
         vectors * (product.depth_count * (0.5 * rows / kernel.group + 1.25) + 4 * std::min(rows, kMaxStreamedRows));
}

// A line loads both factors of every product, a vector or an element at a time.
double LineCycles(const Product& product) {
  if (!product.kernel.multiply_line || !product.HoldsWords(product.a) || !product.HoldsWords(product.b)) return kNever;
  double loads_per_product = 2;
  for (const Axis& axis : {Innermost(product.batch), Innermost(product.rows), Innermost(product.columns)}) {
    const int64_t steps = axis.size < product.kernel.lanes ? axis.size : CeilDiv(axis.size, product.kernel.lanes);
    if (axis.c == 1 && (axis.a | axis.b) == 1) loads_per_product = 2.0 * steps / axis.size;
  }
  return loads_per_product * Count(product.rows) * Count(product.columns) * (product.depth_count + 2);
}

struct Method {
  enum Kind : uint8_t { kLines, kTiles, kInnerProducts, kStream } kind;
  double cycles;
};

// Picks the cheapest method, and the operand that gives the columns.
Method ChooseMethod(Product& product, const Machine& machine, bool only_tiles) {
  Method best = {Method::kLines, only_tiles ? kNever : LineCycles(product)};
  bool swaps = false;
  for (const bool swapped : {false, true}) {
    if (swapped) product.SwapOperands();
    for (const Method method : {Method{Method::kTiles, TileCycles(product, machine)},
                                Method{Method::kInnerProducts, InnerProductCycles(product)},
                                Method{Method::kStream, StreamCycles(product, machine)}}) {
      if (method.cycles >= best.cycles || (only_tiles && method.kind != Method::kTiles)) continue;
      best = method;
      swaps = swapped;
    }
  }
  if (!swaps) product.SwapOperands();
  return {best.kind, best.cycles * Count(product.batch)};
}

absl::Status Multiply(const Context& context, const Product& product, Method method) {
  if (method.kind == Method::kStream) return MultiplyByStreaming(context, product, method.cycles);
  if (method.kind == Method::kLines) return MultiplyByLines(context, product, method.cycles);
  return MultiplyByTiles(context, product, method.kind == Method::kInnerProducts, method.cycles);
}

// Gives each of `parts` ranges of the summed positions its own dense result, and adds those up in order.
absl::Status MultiplyInParts(const Context& context, const Product& product, Method method, int64_t parts) {
  Product dense = product;
  dense.accumulates = false;
  Axes copy;  // From a part's result, as a, to c.
  int64_t elements = 1;
  auto make_dense = [&](Axes& axes) {
    for (auto axis = axes.rbegin(); axis != axes.rend(); elements *= axis++->size) {
      copy.insert(copy.begin(), {axis->size, elements, 0, std::exchange(axis->c, elements)});
    }
  };
  const bool batch_is_innermost = Innermost(dense.batch).c == 1 && method.kind == Method::kLines;
  if (batch_is_innermost) make_dense(dense.batch);
  if (Innermost(dense.rows).c == 1 && method.kind == Method::kLines) {
    make_dense(dense.rows);
    make_dense(dense.columns);
  } else {
    make_dense(dense.columns);
    make_dense(dense.rows);
  }
  if (!batch_is_innermost) make_dense(dense.batch);

  const int64_t part_depth = PieceSize(product.depth_count, parts, kDepthUnit);
  const int64_t bytes = product.c.element_bytes();
  Scratch scratch(parts * elements * bytes);
  RETURN_IF_ERROR(scratch.status());
  std::byte* results = scratch.Take<std::byte>(parts * elements * bytes);
  RETURN_IF_ERROR(context.TryEachJob(parts, method.cycles, [&](const Context& share, int64_t begin, int64_t end) {
    Product part = dense;
    for (int64_t i = begin; i < end; ++i) {
      part.first_depth = i * part_depth;
      part.depth_count = std::min(part_depth, product.depth_count - part.first_depth);
      part.c.data = results + i * elements * bytes;
      RETURN_IF_ERROR(Multiply(share, part, {method.kind, method.cycles / static_cast<double>(parts)}));
    }
    return absl::OkStatus();
  }));
  const Axis run = Innermost(copy);
  if (!copy.empty()) copy.pop_back();
  const double cycles = static_cast<double>(parts * elements * bytes) / context.machine->written_bytes_per_cycle;
  const int64_t pieces = CeilDiv(run.size, kMergedTogether);
  context.ForEachRange(Count(copy) * pieces, cycles, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Offsets offsets = OffsetsAt(copy, i / pieces);
      const int64_t first = i % pieces * kMergedTogether;
      product.kernel.merge({results + (offsets.a + first) * bytes, parts, elements,
                            std::min(kMergedTogether, run.size - first), product.c.At(offsets.c + first * run.c), run.c,
                            product.accumulates});
    }
  });
  return absl::OkStatus();
}

}  // namespace

void ClearResults(Axes axes, Array<std::byte> c) {
  axes.erase(std::ranges::find(axes, 0, &Axis::c), axes.end());
  int64_t run = 1;
  for (; !axes.empty() && axes.back().c == run; axes.pop_back()) run *= axes.back().size;
  if (run == 0 || Count(axes) == 0) return;
  ForPositions(axes, 0, Count(axes),
               [&](int64_t, Offsets offsets) { std::memset(c.At(offsets.c), 0, run * c.element_bytes()); });
}

}  // namespace contraction

using contraction::Innermost;

Axes Simplified(Axes axes) {
  auto is_outside = [](const Axis& x, const Axis& y) {
    if (x.c != y.c) return x.c > y.c;
    return std::tuple(std::abs(x.a) + std::abs(x.b), x.a, x.size) >
           std::tuple(std::abs(y.a) + std::abs(y.b), y.a, y.size);
  };
  std::ranges::sort(axes, is_outside);
  Axes merged;
  for (const Axis& axis : axes) {
    if (axis.size == 1) continue;
    const Axis whole = {Innermost(merged).size, axis.a * axis.size, axis.b * axis.size, axis.c * axis.size};
    if (!merged.empty() && merged.back() == whole) {
      merged.back() = {whole.size * axis.size, axis.a, axis.b, axis.c};
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

int64_t PanelColumns(const Machine& machine, int64_t element_bytes) {
  return TileVectors(machine.vector_bytes) * (machine.vector_bytes / element_bytes);
}

bool CanContractInParts(absl::Span<const Axis> axes) {
  int64_t depth = 1;
  for (const Axis& axis : axes) depth *= axis.c == 0 ? axis.size : 1;
  return depth > 0 && depth < 2 * contraction::kMinPartDepth;
}

absl::Status contraction::ContractDense(const Context& context, Arithmetic arithmetic, const Axes& axes, const void* a,
                                        const void* b, void* c) {
  Product product = {MicrokernelFor(context, arithmetic, axes),
                     {static_cast<const std::byte*>(a), arithmetic.a},
                     {static_cast<const std::byte*>(b), arithmetic.b},
                     {static_cast<std::byte*>(c), arithmetic.c},
                     arithmetic.accumulates};
  for (const Axis& axis : axes) {
    (axis.c == 0   ? product.depth
     : axis.b == 0 ? product.rows
     : axis.a == 0 ? product.columns
                   : product.batch)
        .push_back(axis);
  }
  product.depth_count = Count(product.depth);
  if (product.depth_count == 0) {
    if (!arithmetic.accumulates) ClearResults(Simplified(axes), product.c);
    return absl::OkStatus();
  }
  const Method method = ChooseMethod(product, *context.machine, arithmetic.is_repeatable);
  const int64_t parts = std::min<int64_t>(kMaxParts, std::bit_floor<uint64_t>(product.depth_count / kMinPartDepth));
  const int64_t rows = Count(product.rows), columns = Count(product.columns);
  const bool is_deep =
      parts * std::min(rows, columns) * kMinTermsPerPartialSum <= product.depth_count && Count(product.batch) == 1;
  if (parts > 1 && method.kind != Method::kStream &&
      (is_deep || Count(product.batch) * rows * columns <= kMaxElementsForSplitSums))
    return MultiplyInParts(context, product, method, parts);
  return Multiply(context, product, method);
}

}  // namespace xla::kernels
