// Finds that an operand is zero outside a band, and multiplies only the band. Triangular factors are like that, and so
// are the weights that resample an image or make a filter bank, rows that are sorted by expert, and padded batches.
#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "xla/base/status.h"
#include "xla/kernels/contraction_product.h"

namespace xla::kernels {
namespace contraction {
namespace {

// Looking takes a fraction of a microsecond for a dense operand, and otherwise up to a pass over it.
constexpr double kMinTerms = 1 << 22;
constexpr int64_t kMinColumns = 32;
constexpr int64_t kMinTermsPerRun = 4096;  // Of a's elements that one call tests.
constexpr int64_t kStripRows = 32;
constexpr int64_t kMaxStrips = 64;
constexpr int64_t kPackingRows = 12;  // What a pass over b costs, in rows of the product.
constexpr double kMaxShareOfCost = 0.8;

// Of the outermost axes of a's rows and of the depth.
struct Strip {
  Range rows, depth;
};

int64_t Length(Range range) { return range.end - range.begin; }

class BandedProduct {
 public:
  BandedProduct(const Context& context, Arithmetic arithmetic, Axes axes, const void* a, const void* b, void* c)
      : context_(context),
        threads_{context.machine, context.thread_pool, context.flushes_subnormals},
        arithmetic_(arithmetic),
        axes_(std::move(axes)),
        a_{static_cast<const std::byte*>(a), arithmetic.a},
        b_{static_cast<const std::byte*>(b), arithmetic.b},
        c_{static_cast<std::byte*>(c), arithmetic.c} {
    for (int64_t i = std::ssize(axes_) - 1; i >= 0; --i) {
      const Axis& axis = axes_[i];
      if (axis.c == 0) {
        depth_ = i;
      } else if (axis.b == 0) {
        rows_ = i;
        row_count_ *= axis.size;
      } else if (axis.a == 0) {
        column_count_ *= axis.size;
      }
    }
  }

  // None, unless they repay. They depend on the values, but not on the threads.
  std::vector<Strip> FindStrips() const {
    if (depth_ < 0 || row_count_ < 2 * kStripRows || column_count_ < kMinColumns) return {};
    const int64_t size = axes_[rows_].size, depth = axes_[depth_].size,
                  step = std::max(CeilDiv(kStripRows * size, row_count_), size / kMaxStrips);
    if (RunLength(step) * column_count_ < kMinTermsPerRun) return {};
    const int64_t count = CeilDiv(size, step);
    const auto strip_at = [&](int64_t i) { return StripOf({i * step, std::min((i + 1) * step, size)}); };
    const auto is_wide = [&](int64_t i) { return 2 * Length(strip_at(i).depth) > depth; };
    if (is_wide(count / 4) && is_wide(count - 1 - count / 4)) return {};

    std::vector<Strip> found(count), strips;
    threads_.ForEachRange(count, Cycles() / static_cast<double>(column_count_) * kPackingRows,
                          [&](int64_t begin, int64_t end) {
                            for (int64_t i = begin; i < end; ++i) found[i] = strip_at(i);
                          });
    for (const Strip& strip : found) {
      if (!strips.empty() && Cost(Joined(strips.back(), strip)) <= Cost(strips.back()) + Cost(strip)) {
        strips.back() = Joined(strips.back(), strip);
      } else {
        strips.push_back(strip);
      }
    }
    const double cost = Cost(strips) + static_cast<double>(kPackingRows * depth);
    return cost <= kMaxShareOfCost * Cost(Strip{{0, size}, {0, depth}}) ? strips : std::vector<Strip>();
  }

  // Whether zeros times b are zeros, as they are not if it has an infinity or a NaN. That is a product with one row.
  absl::Status CheckFinite(bool& is_finite) const {
    Axes axes;
    int64_t depth = 1, results = 1;
    for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
      if (axis->c == 0) axes.push_back({axis->size, std::exchange(depth, depth * axis->size), axis->b, 0});
      if (axis->c != 0 && axis->b != 0)
        axes.push_back({axis->size, 0, axis->b, std::exchange(results, results * axis->size)});
    }
    Scratch scratch(depth * a_.element_bytes() + results * c_.element_bytes());
    RETURN_IF_ERROR(scratch.status());
    auto *zeros = scratch.Take<std::byte>(depth * a_.element_bytes()),
         *sums = scratch.Take<std::byte>(results * c_.element_bytes());
    std::memset(zeros, 0, depth * a_.element_bytes());
    RETURN_IF_ERROR(
        ContractDense(threads_, {a_.element, b_.element, c_.element}, Simplified(axes), zeros, b_.data, sums));
    is_finite = Length(NonzeroRange(*context_.machine, {}, {results, 1, 0, 0}, results, {sums, c_.element})) == 0;
    return absl::OkStatus();
  }

  absl::Status Multiply(const std::vector<Strip>& strips) const {
    const Axis row = axes_[rows_], step = axes_[depth_];
    const double cycles = Cycles() * Cost(strips) / Cost(Strip{{0, row.size}, {0, step.size}});
    return context_.TryEachJob(std::ssize(strips), cycles, [&](Context share, int64_t begin, int64_t end) {
      share.part = {};
      for (auto [rows, depth] : absl::MakeSpan(strips).subspan(begin, end - begin)) {
        Axes axes = axes_;
        axes[rows_].size = Length(rows);
        // Even a sum of zeros must be added, since it turns -0 into 0.
        if (arithmetic_.accumulates && Length(depth) == 0) depth = {0, 1};
        axes[depth_].size = Length(depth);
        RETURN_IF_ERROR(ContractDense(share, arithmetic_, Simplified(axes),
                                      a_.At(rows.begin * row.a + depth.begin * step.a), b_.At(depth.begin * step.b),
                                      c_.At(rows.begin * row.c)));
      }
      return absl::OkStatus();
    });
  }

 private:
  // In a strip of so many positions. A line along the depth takes about four calls.
  int64_t RunLength(int64_t step) const {
    if (axes_[depth_].a == 1) return axes_[depth_].size / 4;
    if (axes_[rows_].a == 1) return step;
    const auto run = std::ranges::find(axes_, 1, &Axis::a);
    return run == axes_.end() ? 1 : run->size;
  }

  Strip StripOf(Range rows) const {
    Axes others = axes_;
    others[rows_].size = Length(rows);
    others.erase(others.begin() + depth_);
    const int64_t unit = depth_ + 1 == std::ssize(axes_) ? kDepthUnit : 1;
    const Operand first = {a_.At(rows.begin * axes_[rows_].a), a_.element};
    return {rows, NonzeroRange(*context_.machine, std::move(others), axes_[depth_], unit, first)};
  }

  static Strip Joined(const Strip& first, const Strip& next) {
    const Range both = {std::min(first.depth.begin, next.depth.begin), std::max(first.depth.end, next.depth.end)};
    return {{first.rows.begin, next.rows.end},
            Length(first.depth) == 0  ? next.depth
            : Length(next.depth) == 0 ? first.depth
                                      : both};
  }

  // In rows times positions of the depth.
  double Cost(const Strip& strip) const {
    const int64_t rows = Length(strip.rows) * (row_count_ / axes_[rows_].size);
    return static_cast<double>((rows + kPackingRows) * Length(strip.depth));
  }
  double Cost(const std::vector<Strip>& strips) const {
    double cost = 0;
    for (const Strip& strip : strips) cost += Cost(strip);
    return cost;
  }

  // Of the dense product.
  double Cycles() const {
    return static_cast<double>(Count(axes_) * c_.element_bytes()) / (2 * context_.machine->vector_bytes);
  }

  const Context& context_;
  const Context threads_;  // For what each part of the work must know in full.
  const Arithmetic arithmetic_;
  const Axes axes_;
  const Operand a_, b_;
  const Array<std::byte> c_;
  int64_t rows_ = -1, depth_ = -1;  // Positions among the axes.
  int64_t row_count_ = 1, column_count_ = 1;
};

}  // namespace
}  // namespace contraction

absl::Status Contract(const Context& context, Arithmetic arithmetic, const Axes& axes, const void* a, const void* b,
                      void* c) {
  using namespace contraction;  // NOLINT(google-build-using-namespace)
  if (arithmetic.semiring != Semiring::kPlusTimes || arithmetic.is_repeatable ||
      static_cast<double>(Count(axes)) < kMinTerms) {
    return ContractDense(context, arithmetic, axes, a, b, c);
  }
  for (const bool swapped : {false, true}) {
    Axes own_axes = axes;
    Arithmetic own = arithmetic;
    if (swapped) {
      for (Axis& axis : own_axes) std::swap(axis.a, axis.b);
      std::swap(own.a, own.b);
    }
    const BandedProduct product(context, own, std::move(own_axes), swapped ? b : a, swapped ? a : b, c);
    const std::vector<Strip> strips = product.FindStrips();
    bool is_finite = false;
    if (!strips.empty()) RETURN_IF_ERROR(product.CheckFinite(is_finite));
    if (is_finite) return product.Multiply(strips);
  }
  return ContractDense(context, arithmetic, axes, a, b, c);
}

}  // namespace xla::kernels
