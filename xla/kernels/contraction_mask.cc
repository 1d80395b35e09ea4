// Shortens one axis of a contraction to the part that matters, such as the keys that a block of queries may see.
#include <algorithm>
#include <utility>

#include "xla/kernels/contraction_product.h"
#include "xla/kernels/instruction_set.h"
#include "xla/machine/machine.h"

namespace xla::kernels {
namespace contraction {
namespace {

// The whole steps of `unit` at both ends for which `is_idle(begin, end)` holds are taken off. A first try takes all
// that lies outside `known`, which is usually all that there is.
Range Trimmed(int64_t size, int64_t unit, Range known, auto is_idle) {
  Range range = {0, size};
  if (known.begin < known.end && is_idle(known.end, size)) range.end = known.end;
  if (known.begin < known.end && is_idle(0, known.begin)) range.begin = known.begin;
  while (range.end > known.end && is_idle((range.end - 1) / unit * unit, range.end))
    range.end = (range.end - 1) / unit * unit;
  if (range.end == 0) return known;
  const int64_t limit = known.begin < known.end ? known.begin : range.end;
  while (range.begin < limit && is_idle(range.begin, std::min(range.begin + unit, size))) range.begin += unit;
  return range;
}

}  // namespace

Range NonzeroRange(const Machine& machine, Axes others, Axis masked, int64_t unit, Operand a) {
  // All bits but the signs of floats.
  const uint64_t magnitudes = a.element == Element::kF64                                  ? ~uint64_t{0} >> 1
                              : a.element == Element::kF32                                ? 0x7fffffff7fffffff
                              : a.element == Element::kBf16 || a.element == Element::kF16 ? 0x7fff7fff7fff7fff
                                                                                          : ~uint64_t{0};
  const auto is_zero = [&, is_clear = TableFor<Microkernels>(machine).is_clear](int64_t first, int64_t count) {
    return is_clear(a.At(first), count * a.element_bytes(), magnitudes);
  };
  others.erase(std::remove_if(others.begin(), others.end(), [](const Axis& axis) { return axis.a == 0; }),
               others.end());
  Range range = {0, 0};
  if (masked.a == 1) {
    // Under a causal mask the last line is the longest.
    for (int64_t line = Count(others) - 1; line >= 0 && range.end - range.begin < masked.size; --line) {
      ForPositions(others, line, 1, [&](int64_t, Offsets at) {
        range = Trimmed(masked.size, unit, range,
                        [&](int64_t begin, int64_t end) { return is_zero(at.a + begin, end - begin); });
      });
    }
    return range;
  }
  const auto run = std::ranges::find(others, 1, &Axis::a);
  const int64_t length = run == others.end() ? 1 : std::exchange(run->size, 1);
  others.push_back(masked);
  return Trimmed(masked.size, unit, range, [&](int64_t begin, int64_t end) {
    bool is_idle = true;
    others.back().size = end - begin;
    // In growing pieces, so that a dense operand is soon given up on.
    for (int64_t first = 0, count = Count(others); is_idle && first < count; first = 4 * first + 1) {
      ForPositions(others, first, std::min(3 * first + 1, count - first),
                   [&](int64_t, Offsets at) { is_idle = is_idle && is_zero(at.a + begin * masked.a, length); });
    }
    return is_idle;
  });
}

}  // namespace contraction

absl::Status ContractMasked(const Context& context, Arithmetic arithmetic, Axes axes, MaskedAxis masked, const void* a,
                            const void* b, void* c) {
  using namespace contraction;  // NOLINT(google-build-using-namespace)
  const Operand lhs = {static_cast<const std::byte*>(a), arithmetic.a},
                rhs = {static_cast<const std::byte*>(b), arithmetic.b};
  const Array<std::byte> result = {static_cast<std::byte*>(c), arithmetic.c};
  const Axis axis = masked.axis;
  const auto is_unwanted = [&](int64_t begin, int64_t end) {
    return std::count(masked.is_wanted + begin, masked.is_wanted + end, true) == 0;
  };
  // Whole vectors and groups of steps are the faster. A position of any other axis of results already covers some.
  const auto [begin, end] = masked.is_wanted ? Trimmed(axis.size, axis.c == 1 ? kDepthUnit : 1, {0, 0}, is_unwanted)
                                             : NonzeroRange(*context.machine, axes, axis, kDepthUnit, lhs);
  axes.push_back(axis);
  const auto part = [&](int64_t size) {
    axes.back().size = size;
    return Simplified(axes);
  };
  if (axis.c != 0 && !masked.is_wanted && !arithmetic.accumulates) {
    ClearResults(part(begin), result);
    ClearResults(part(axis.size - end), {result.At(end * axis.c), arithmetic.c});
  }
  if (axis.c != 0 && begin == end) return absl::OkStatus();
  return ContractDense(context, arithmetic, part(end - begin), lhs.At(begin * axis.a), rhs.At(begin * axis.b),
                       result.At(begin * axis.c));
}

}  // namespace xla::kernels
