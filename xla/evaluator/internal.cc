// The operations that only the compiler makes, so that a pass that makes them can be checked.
#include <algorithm>
#include <cmath>

#include "xla/evaluator/element.h"
#include "xla/evaluator/elementwise.h"
#include "xla/evaluator/indexing.h"
#include "xla/evaluator/operations.h"

namespace xla::evaluator {
namespace {

// Calls add(c, a, b) with the offsets of each term of a contract.
void ForEachTerm(const HloInstruction& hlo, Operands operands, absl::FunctionRef<void(int64_t, int64_t, int64_t)> add) {
  const size_t parts = hlo.ints(Attr::kResultOffsets).size(), loops = hlo.ints(Attr::kSizes).size() / parts;
  const auto shift = [&](int side) {
    return hlo.integer(Attr::kIsShifted) ? operands[2 + side].data<int64_t>()[0] : 0;
  };
  for (size_t part = 0; part < parts; ++part) {
    const IntSpan sizes = hlo.ints(Attr::kSizes).subspan(part * loops, loops);
    for (int64_t n = 0, count = Product(sizes); n < count; ++n) {
      const auto at = [&](Attr offsets, Attr strides) {
        int64_t offset = hlo.ints(offsets)[part];
        for (int64_t i = 0, rest = n; i < std::ssize(sizes); rest /= sizes[i++])
          offset += rest % sizes[i] * hlo.ints(strides)[part * loops + i];
        return offset;
      };
      add(at(Attr::kResultOffsets, Attr::kResultStrides), at(Attr::kLhsOffsets, Attr::kLhsStrides) + shift(0),
          at(Attr::kRhsOffsets, Attr::kRhsStrides) + shift(1));
    }
  }
}

int64_t SortKey(PrimitiveType type, Element element, bool total_order) {
  if (total_order || !IsFloat(type)) return OrderKey(type, element);
  const double x = ToReal(type, element);
  return std::isnan(x) ? INT64_MAX : OrderKey(F64, FromReal(F64, x == 0 ? 0 : x));
}

}  // namespace

Literal Contract(const HloInstruction& hlo, Operands operands) {
  const PrimitiveType wide = IsFloat(hlo.type()) ? F64 : U64;
  const auto widened = [&](const Literal& x, ElementFormat format) {
    const PrimitiveType type = format == ElementFormat::kBf16 ? BF16 : F16;
    return Convert(format == ElementFormat::kPlain ? x : x.Reinterpreted(x.shape().WithType(type)), wide);
  };
  const Literal lhs = widened(operands[0], hlo.as<ElementFormat>(Attr::kLhsFormat));
  const Literal rhs = widened(operands[1], hlo.as<ElementFormat>(Attr::kRhsFormat));
  const auto combiner = hlo.as<HloOpcode>(Attr::kCombiner);
  const ScalarOperation plus(combiner, wide),
      times(combiner == HloOpcode::kAdd ? HloOpcode::kMultiply : HloOpcode::kAdd, wide);
  Literal sums(hlo.shape().WithType(wide));
  if (combiner != HloOpcode::kAdd)
    std::ranges::fill(sums.mutable_data<double>(), combiner == HloOpcode::kMinimum ? INFINITY : -INFINITY);
  if (!hlo.ints(Attr::kOutputAliases).empty()) sums = Convert(operands.back(), wide);
  const Writer out(sums);
  const Reader a(lhs), b(rhs), c(sums);
  ForEachTerm(hlo, operands,
              [&](int64_t i, int64_t j, int64_t k) { out.Set(i, plus(c[i], times(a[j], b[k], {}), {})); });
  return Convert(sums, hlo.type());
}

Literal PackedFft(const HloInstruction& hlo, const Literal& operand) {
  const auto type = hlo.as<FftType>(Attr::kFftType);
  const auto unpacked = [](const Shape& shape) {
    return Shape(shape.element_type() == F32 ? C64 : C128, shape.dimensions().first(shape.rank() - 1));
  };
  const HloInstruction fft(HloOpcode::kFft, type == FftType::IRFFT ? hlo.shape() : unpacked(hlo.shape()), {},
                           hlo.attributes());
  return Fft(fft, type == FftType::RFFT ? operand : operand.Reinterpreted(unpacked(operand.shape())))
      .Reinterpreted(hlo.shape());
}

Literal PrefixScan(const HloInstruction& hlo, const Literal& operand) {
  const auto combiner = hlo.as<HloOpcode>(Attr::kCombiner);
  const PrimitiveType wide = IsComplex(hlo.type()) ? C128 : IsFloat(hlo.type()) ? F64 : hlo.type();
  const ScalarOperation combine(combiner, wide);
  Literal totals = Convert(operand, wide);
  const Writer out(totals);
  const Reader in(totals);
  const int64_t dimension = hlo.integer(Attr::kDimension);
  Ints line = OffsetsAlong(operand, {dimension});
  if (hlo.integer(Attr::kReverse)) std::ranges::reverse(line);
  for (const int64_t start : OffsetsAlong(operand, Complement(operand.shape().rank(), {dimension}))) {
    Element total;
    for (const int64_t offset : line) {
      const bool is_first = offset == line[0] && combiner != HloOpcode::kAdd;
      total = is_first ? in[start + offset] : combine(total, in[start + offset], {});
      out.Set(start + offset, total);
    }
  }
  return Convert(totals, hlo.type());
}

Literal SortByKeys(const HloInstruction& hlo, Operands operands) {
  const int64_t dimension = hlo.integer(Attr::kDimension);
  const IntSpan keys = hlo.ints(Attr::kKeys), payloads = hlo.ints(Attr::kPayloads);
  const std::vector<Reader> in(operands.begin(), operands.end());
  std::vector<Literal> results;
  for (const Shape& leaf : hlo.shape().Leaves()) results.emplace_back(leaf);
  const Ints line = OffsetsAlong(operands[0], {dimension});
  for (const int64_t start : OffsetsAlong(operands[0], Complement(operands[0].shape().rank(), {dimension}))) {
    Ints order = Sequence(std::ssize(line));
    for (int64_t k = std::ssize(keys) - 1; k >= 0; --k) {
      std::ranges::stable_sort(order, {}, [&](int64_t i) {
        const int64_t key =
            SortKey(hlo.operand(keys[k])->type(), in[keys[k]][start + line[i]], hlo.ints(Attr::kTotalOrders)[k]);
        return hlo.ints(Attr::kDescending)[k] ? ~key : key;
      });
    }
    for (size_t p = 0; p < payloads.size(); ++p) {
      const Writer out(results[p]);
      for (size_t i = 0; i < line.size(); ++i) {
        out.Set(start + line[i], payloads[p] == kPositions ? FromInteger(results[p].shape().element_type(), order[i])
                                                           : in[payloads[p]][start + line[order[i]]]);
      }
    }
  }
  return OneOrTuple(std::move(results));
}

}  // namespace xla::evaluator
