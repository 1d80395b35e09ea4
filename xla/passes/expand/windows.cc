#include "xla/passes/expand/windows.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "xla/analysis/reducers.h"
#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/emit/scalar_callee.h"
#include "xla/ir/float_format.h"
#include "xla/passes/expand/expansions.h"

namespace xla {
namespace {

using formula::Term;
using formula::Terms;

// Up to this length, it is quicker to work out each cumulative window by itself than to scan.
constexpr int64_t kMaxDirectScan = 4;

bool AllAre(IntSpan values, int64_t value) { return std::ranges::count(values, value) == values.size(); }

// The identity of `reducer`, if the core has scans with it once types are legal.
std::optional<Literal> CoreScanIdentity(const HloComputation& reducer) {
  const std::optional<HloOpcode> operation = PlainReducer(reducer);
  const PrimitiveType type = reducer.root()->type();
  if (!operation || type == PRED || type == F8E8M0FNU) return std::nullopt;
  if (operation == HloOpcode::kAdd) return Literal::FromInteger(type, 0);
  const bool compares = operation == HloOpcode::kMaximum || operation == HloOpcode::kMinimum;
  if (IsComplex(type) || (!compares && operation != HloOpcode::kMultiply)) return std::nullopt;
  if (compares && IsFloat(type) && FormatOf(type).specials != FloatFormat::kIeee) return std::nullopt;
  return IdentityOf(*operation, type);
}

Terms Concatenated(Terms a, const Terms& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

// Hillis and Steele's scan: after step k, each element holds the total of the 2^(k+1) nearest to it on one side.
Terms Scan(const HloInstruction& x, int64_t dimension, const Terms& arrays) {
  const int64_t n = arrays[0].dims()[dimension];
  const bool forward = x.ints(Attr::kPadLow)[dimension] > 0;
  return Repeat(std::bit_width(static_cast<uint64_t>(n - 1)), arrays, [&](Term step, Terms& state) {
    const Term distance = 1 << Convert(step, formula::IndexType(2 * n));
    const Term position = formula::Iota(step.emitter(), distance.type(), state[0].dims(), dimension);
    Terms others;
    for (const Term& total : state) {
      others.push_back(forward ? SliceAt(Pad(total, 0, dimension, n, 0), dimension, n - distance, n)
                               : SliceAt(Pad(total, 0, dimension, 0, n), dimension, distance, n));
    }
    const Terms sums = MapElements(*x.callee(), forward ? Concatenated(others, state) : Concatenated(state, others));
    const Term has_other = forward ? position >= distance : position < n - distance;
    for (size_t k = 0; k < state.size(); ++k) state[k] = Select(has_other, sums[k], state[k]);
  });
}

bool IsExpandedWindow(const HloInstruction& x) {
  return x.Is(HloOpcode::kReduceWindow) && !(AllAre(x.ints(Attr::kPadLow), 0) && AllAre(x.ints(Attr::kPadHigh), 0) &&
                                             AllAre(x.ints(Attr::kBaseDilations), 1));
}

absl::StatusOr<HloInstruction*> ExpandedWindow(const HloInstruction& x, Emitter& e) {
  const size_t count = x.operand_count() / 2;
  Terms arrays = formula::ToTerms(e, x.operands().first(count));
  Terms inits = formula::ToTerms(e, x.operands().last(count));
  if (const Shape result = x.shape().Leaves()[0]; result.elements() == 0) {
    for (Term& init : inits) init = Broadcast(init, result.dimensions());
    return FromResults(inits);
  }
  if (const std::optional<int64_t> dimension = CumulativeDimension(x)) {
    const std::optional<Literal> identity = CoreScanIdentity(*x.callee());
    Terms totals;
    if (identity) {
      Attributes scan;
      scan.SetInt(Attr::kDimension, *dimension).SetInt(Attr::kCombiner, *PlainReducer(*x.callee()));
      scan.SetInt(Attr::kReverse, x.ints(Attr::kPadLow)[*dimension] == 0);
      totals = {{e, e.Make(HloOpcode::kPrefixScan, x.shape(), {x.operand(0)}, std::move(scan))}};
      if (x.operand(1)->Is(HloOpcode::kConstant) && x.operand(1)->literal() == *identity) return totals[0].get();
    } else {
      totals = Scan(x, *dimension, arrays);
    }
    for (Term& init : inits) init = Broadcast(init, totals[0].dims());
    return FromResults(MapElements(*x.callee(), Concatenated(inits, totals)));
  }

  Ints holes = ToInts(x.ints(Attr::kBaseDilations));
  for (int64_t& between : holes) --between;
  for (size_t k = 0; k < count; ++k) {
    arrays[k] = {e, MakePad(e, arrays[k].get(), Neutral(*x.callee(), inits[k]).get(), x.ints(Attr::kPadLow),
                            x.ints(Attr::kPadHigh), holes)};
  }
  Attributes window = x.attributes();
  const Ints none(holes.size(), 0);
  window.SetInts(Attr::kPadLow, none)
      .SetInts(Attr::kPadHigh, none)
      .SetInts(Attr::kBaseDilations, Ints(holes.size(), 1));
  return e.Make(x.opcode(), x.shape(), ToInstructions(Concatenated(arrays, inits)), window, x.callees());
}

}  // namespace

std::optional<int64_t> CumulativeDimension(const HloInstruction& x) {
  const IntSpan sizes = x.ints(Attr::kWindowSizes);
  const int64_t dimension = std::ranges::max_element(sizes) - sizes.begin();
  if (!AllAre(x.ints(Attr::kWindowStrides), 1) || !AllAre(x.ints(Attr::kBaseDilations), 1) ||
      !AllAre(x.ints(Attr::kWindowDilations), 1)) {
    return std::nullopt;
  }
  for (int64_t i = 0; i < sizes.size(); ++i) {
    const auto [less, more] = std::minmax({x.ints(Attr::kPadLow)[i], x.ints(Attr::kPadHigh)[i]});
    if (sizes[i] != (i == dimension ? x.operand(0)->dims()[i] : 1) || less != 0 || more != sizes[i] - 1) {
      return std::nullopt;
    }
  }
  return sizes[dimension] > kMaxDirectScan ? std::optional(dimension) : std::nullopt;
}

Term Neutral(const HloComputation& reducer, Term init) {
  const std::optional<HloOpcode> operation = PlainReducer(reducer);
  if (operation != HloOpcode::kAdd && operation != HloOpcode::kMultiply && operation != HloOpcode::kXor) return init;
  if (init.type() == F8E8M0FNU && operation == HloOpcode::kAdd) return init;  // It has no zero.
  return init.With(MakeConstant(init.emitter(), IdentityOf(*operation, init.type())));
}

Pass ExpandWindows() { return Expansion("expand-windows", IsExpandedWindow, ExpandedWindow); }

}  // namespace xla
