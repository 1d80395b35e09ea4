// Operations that combine or order the elements along some dimensions.
#include <algorithm>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "xla/evaluator/indexing.h"
#include "xla/evaluator/operations.h"

namespace xla::evaluator {
namespace {

// Longer runs are halved, so that the rounding error of a sum grows with the logarithm of its length.
constexpr size_t kMaxSequentialRun = 32;

// The state of a reduce or reduce-window, whose operands are some arrays and then their initial values.
class Reduction {
 public:
  using Row = absl::InlinedVector<Element, 2>;  // One element for each array.

  Reduction(const HloInstruction& hlo, Operands operands, ScalarFunction& reducer)
      : count_(operands.size() / 2), reducer_(reducer), in_(operands.begin(), operands.begin() + count_) {
    dims_ = (hlo.shape().IsTuple() ? hlo.shape().tuple_shapes(0) : hlo.shape()).dimensions();
    for (const Literal& initial : operands.subspan(count_)) {
      initial_.push_back(Reader(initial)[0]);
      out_.emplace_back(results_.emplace_back(initial.shape().WithDimensions(dims_)));
    }
  }

  IntSpan dims() const { return dims_; }
  const Row& initial() const { return initial_; }

  Row Read(int64_t offset) const {
    Row row(count_);
    for (size_t i = 0; i < count_; ++i) row[i] = in_[i][offset];
    return row;
  }

  // total = reducer(total, next).
  void Combine(Row& total, const Row& next) {
    for (size_t i = 0; i < count_; ++i) {
      reducer_.set_argument(i, total[i]);
      reducer_.set_argument(count_ + i, next[i]);
    }
    reducer_.Call();
    for (size_t i = 0; i < count_; ++i) total[i] = reducer_.result(i);
  }

  // Combines `total` and the elements at `start + offsets[i]`, keeping their order.
  Row Fold(Row total, int64_t start, IntSpan offsets) {
    if (offsets.size() <= kMaxSequentialRun) {
      for (const int64_t offset : offsets) Combine(total, Read(start + offset));
      return total;
    }
    const size_t half = offsets.size() / 2;
    total = Fold(std::move(total), start, offsets.first(half));
    Combine(total, Fold(Read(start + offsets[half]), start, offsets.subspan(half + 1)));
    return total;
  }

  void Write(int64_t offset, const Row& row) const {
    for (size_t i = 0; i < count_; ++i) out_[i].Set(offset, row[i]);
  }
  Literal Finish() { return OneOrTuple(std::move(results_)); }

 private:
  size_t count_;
  ScalarFunction& reducer_;
  std::vector<Reader> in_;
  IntSpan dims_;
  Row initial_;
  std::vector<Literal> results_;
  std::vector<Writer> out_;
};

// Calls `visit` for each position of the window in turn, with the offsets of the elements of `array` that it covers.
// Padding and the holes of a dilated base are left out.
void ForEachWindow(const HloInstruction& hlo, const Literal& array, IntSpan positions,
                   absl::FunctionRef<void(int64_t position, IntSpan offsets)> visit) {
  if (Contains(positions, 0)) return;
  const Ints strides = StridesOf(array);
  const IntSpan sizes = hlo.ints(Attr::kWindowSizes), steps = hlo.ints(Attr::kWindowStrides),
                low = hlo.ints(Attr::kPadLow), base_dilations = hlo.ints(Attr::kBaseDilations),
                dilations = hlo.ints(Attr::kWindowDilations);
  Ints position(positions.size()), offsets, outer;
  int64_t count = 0;
  do {
    offsets.assign(1, 0);
    for (size_t d = 0; d < position.size(); ++d) {
      const int64_t start = position[d] * steps[d] - low[d];
      const int64_t last = (array.shape().dimensions(d) - 1) * base_dilations[d];
      const int64_t first_tap = std::max<int64_t>(0, CeilDiv(-start, dilations[d]));
      const int64_t last_tap = std::min(sizes[d] - 1, FloorDiv(last - start, dilations[d]));
      outer.swap(offsets);
      offsets.clear();
      for (const int64_t offset : outer) {
        for (int64_t tap = first_tap; tap <= last_tap; ++tap) {
          const int64_t at = start + tap * dilations[d];
          if (at % base_dilations[d] == 0) offsets.push_back(offset + at / base_dilations[d] * strides[d]);
        }
      }
    }
    visit(count++, offsets);
  } while (Advance(position, positions));
}

// The dimension along which each window is all that comes before an element, or all that comes after it.
std::optional<int64_t> CumulativeDimension(const HloInstruction& hlo) {
  std::optional<int64_t> found;
  for (int64_t d = 0; d < hlo.operand(0)->shape().rank(); ++d) {
    const auto at = [&](Attr key) { return hlo.ints(key)[d]; };
    const int64_t size = at(Attr::kWindowSizes);
    const auto [less, more] = std::minmax({at(Attr::kPadLow), at(Attr::kPadHigh)});
    if (at(Attr::kWindowStrides) != 1 || at(Attr::kBaseDilations) != 1 || at(Attr::kWindowDilations) != 1 ||
        less != 0 || more != size - 1) {
      return std::nullopt;
    }
    if (size == 1) continue;
    if (found || size != hlo.operand(0)->dims()[d]) return std::nullopt;
    found = d;
  }
  return found;
}

// A stable sort that stays within bounds whatever `less` answers, which std::stable_sort does not promise.
Ints MergeSorted(Ints values, absl::FunctionRef<bool(int64_t, int64_t)> less) {
  Ints merged(values.size());
  for (size_t run = 1; run < values.size(); run *= 2) {
    const auto at = [&](size_t i) { return values.begin() + std::min(i, values.size()); };
    for (size_t i = 0; i < values.size(); i += 2 * run) {
      std::merge(at(i), at(i + run), at(i + run), at(i + 2 * run), merged.begin() + i, less);
    }
    values.swap(merged);
  }
  return values;
}

}  // namespace

Literal Reduce(const HloInstruction& hlo, Operands operands, ScalarFunction& reducer) {
  Reduction reduction(hlo, operands, reducer);
  const int64_t rank = operands[0].shape().rank();
  const Ints kept = Complement(rank, hlo.ints(Attr::kDimensions));
  const Ints offsets = OffsetsAlong(operands[0], Complement(rank, kept));
  int64_t position = 0;
  for (const int64_t start : OffsetsAlong(operands[0], kept)) {
    reduction.Write(position++, reduction.Fold(reduction.initial(), start, offsets));
  }
  return reduction.Finish();
}

Literal ReduceWindow(const HloInstruction& hlo, Operands operands, ScalarFunction& reducer) {
  Reduction reduction(hlo, operands, reducer);
  const std::optional<int64_t> dimension = CumulativeDimension(hlo);
  if (!dimension) {
    ForEachWindow(hlo, operands[0], reduction.dims(), [&](int64_t position, IntSpan offsets) {
      reduction.Write(position, reduction.Fold(reduction.initial(), 0, offsets));
    });
    return reduction.Finish();
  }
  // The elements so far are cut into runs whose lengths are distinct powers of two, so this is pairwise and linear.
  struct Run {
    Reduction::Row total;
    Reduction::Row total_so_far;
  };
  const bool forward = hlo.ints(Attr::kPadHigh)[*dimension] == 0;
  const auto join = [&](Reduction::Row older, Reduction::Row newer) {
    if (!forward) older.swap(newer);
    reduction.Combine(older, newer);
    return older;
  };
  Ints line = OffsetsAlong(operands[0], {*dimension});
  if (!forward) std::ranges::reverse(line);
  for (const int64_t start : OffsetsAlong(operands[0], Complement(operands[0].shape().rank(), {*dimension}))) {
    std::vector<Run> runs;
    for (size_t i = 0; i < line.size(); ++i) {
      Reduction::Row total = reduction.Read(start + line[i]);
      for (size_t carries = i; carries & 1; carries >>= 1, runs.pop_back()) total = join(runs.back().total, total);
      runs.push_back({total, runs.empty() ? total : join(runs.back().total_so_far, total)});
      Reduction::Row result = reduction.initial();
      reduction.Combine(result, runs.back().total_so_far);
      reduction.Write(start + line[i], result);
    }
  }
  return reduction.Finish();
}

Literal SelectAndScatter(const HloInstruction& hlo, Operands operands, ScalarFunction& select,
                         ScalarFunction& scatter) {
  Literal result = Filled(hlo.dims(), operands[2]);
  const Writer out(result);
  const Reader array(operands[0]), source(operands[1]), current(result);
  ForEachWindow(hlo, operands[0], operands[1].shape().dimensions(), [&](int64_t position, IntSpan offsets) {
    if (offsets.empty()) return;
    int64_t selected = offsets[0];
    for (const int64_t candidate : offsets.subspan(1)) {
      select.set_argument(0, array[selected]);
      select.set_argument(1, array[candidate]);
      select.Call();
      if (select.result().bits == 0) selected = candidate;
    }
    scatter.set_argument(0, current[selected]);
    scatter.set_argument(1, source[position]);
    scatter.Call();
    out.Set(selected, scatter.result());
  });
  return result;
}

Literal Sort(const HloInstruction& hlo, Operands operands, ScalarFunction& less) {
  const int64_t dimension = hlo.integer(Attr::kDimension);
  std::vector<Literal> results(operands.begin(), operands.end());
  const std::vector<Writer> out(results.begin(), results.end());
  const std::vector<Reader> in(operands.begin(), operands.end());
  const Ints line = OffsetsAlong(operands[0], {dimension});
  for (const int64_t start : OffsetsAlong(operands[0], Complement(operands[0].shape().rank(), {dimension}))) {
    const Ints sorted = MergeSorted(line, [&](int64_t a, int64_t b) {
      for (size_t i = 0; i < in.size(); ++i) {
        less.set_argument(2 * i, in[i][start + a]);
        less.set_argument(2 * i + 1, in[i][start + b]);
      }
      less.Call();
      return less.result().bits != 0;
    });
    for (size_t i = 0; i < in.size(); ++i) {
      for (size_t j = 0; j < line.size(); ++j) out[i].Set(start + line[j], in[i][start + sorted[j]]);
    }
  }
  return OneOrTuple(std::move(results));
}

Literal TopK(const HloInstruction& hlo, const Literal& operand) {
  const int64_t length = operand.shape().dimensions().back();
  const int64_t k = hlo.integer(Attr::kK);
  const bool largest = hlo.integer(Attr::kLargest);
  Literal values(hlo.shape().tuple_shapes(0)), indices(hlo.shape().tuple_shapes(1));
  const Reader in(operand);
  const Writer out(values);
  Ints keys(length);
  for (int64_t row = 0; row < values.shape().elements() / k; ++row) {
    for (int64_t i = 0; i < length; ++i) keys[i] = OrderKey(operand.shape().element_type(), in[row * length + i]);
    const Ints order = MergeSorted(
        Sequence(length), [&](int64_t a, int64_t b) { return largest ? keys[a] > keys[b] : keys[a] < keys[b]; });
    for (int64_t i = 0; i < k; ++i) {
      out.Set(row * k + i, in[row * length + order[i]]);
      indices.SetInteger(row * k + i, order[i]);
    }
  }
  return Literal::Tuple({values, indices});
}

}  // namespace xla::evaluator
