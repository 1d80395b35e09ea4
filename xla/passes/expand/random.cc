// The generators are those of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3". How counters are numbered
// and words are placed follows XLA, so that a seed gives the same numbers on both.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "xla/base/status.h"
#include "xla/emit/formula.h"
#include "xla/ir/float_format.h"
#include "xla/passes/expand/expand.h"
#include "xla/passes/expand/expansions.h"

namespace xla {
namespace {

using formula::Apply;
using formula::FromResults;
using formula::Term;
using formula::Terms;

Term LowWord(Term x) { return Convert(x, U32); }
Term HighWord(Term x) { return Convert(x >> 32, U32); }
Term JoinWords(Term low, Term high) { return Convert(low, U64) | (Convert(high, U64) << 32); }

// Threefry-2x32 with 20 rounds: two u32 for each u64 counter.
Terms ThreeFry(Term key, Term counter) {
  constexpr int kRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  constexpr uint32_t kParity = 0x1BD11BDA;
  Terms keys = {LowWord(key), HighWord(key)};
  keys.push_back(keys[0] ^ keys[1] ^ kParity);
  Term a = LowWord(counter) + keys[0];
  Term b = HighWord(counter) + keys[1];
  for (int group = 1; group <= 5; ++group) {
    for (const int rotation : kRotations[(group - 1) % 2]) {
      a = a + b;
      b = a ^ ((b << rotation) | (b >> (32 - rotation)));
    }
    a = a + keys[group % 3];
    b = b + (keys[(group + 1) % 3] + group);
  }
  return {a, b};
}

// Philox-4x32 with 10 rounds: four u32 for each counter of two u64.
Terms Philox(Term key, Term low, Term high) {
  constexpr uint32_t kMultipliers[] = {0xD2511F53, 0xCD9E8D57};
  constexpr uint32_t kKeySteps[] = {0x9E3779B9, 0xBB67AE85};
  Terms keys = {LowWord(key), HighWord(key)};
  Terms x = {LowWord(low), HighWord(low), LowWord(high), HighWord(high)};
  for (int round = 0; round < 10; ++round) {
    x = {Apply(HloOpcode::kMulhi, {x[2], kMultipliers[1]}) ^ x[1] ^ keys[0], x[2] * kMultipliers[1],
         Apply(HloOpcode::kMulhi, {x[0], kMultipliers[0]}) ^ x[3] ^ keys[1], x[0] * kMultipliers[0]};
    keys = {keys[0] + kKeySteps[0], keys[1] + kKeySteps[1]};
  }
  return x;
}

// Takes an element from each of `words` in turn along `dimension`, until it has `dims`.
Term Interleave(const Terms& words, int64_t dimension, IntSpan dims) {
  Ints padded = ToInts(words[0].dims());
  padded[dimension] *= static_cast<int64_t>(words.size());
  return Slice(Reshape(Stack(words, dimension + 1), padded), dimension, 0, dims[dimension]);
}

// Each generator gives u64 if `wide`, or else u32, and advances `state`, which is a key and a counter.
Term ThreeFryBits(Terms& state, IntSpan dims, bool wide) {
  const auto words = [&](IntSpan counters) {
    const Term counter = state[1] + formula::Positions(state[0].emitter(), U64, counters);
    state[1] = state[1] + Product(counters);
    return ThreeFry(state[0], counter);
  };
  if (wide || dims.empty()) {
    const Terms pair = words(dims);
    return wide ? JoinWords(pair[0], pair[1]) : pair[0];
  }
  // A counter's two words are neighbours along the first even dimension, or else the longest.
  auto paired = std::ranges::find_if(dims, [](int64_t size) { return size % 2 == 0; });
  if (paired == dims.end()) paired = std::ranges::max_element(dims);
  Ints halved = ToInts(dims);
  halved[paired - dims.begin()] = CeilDiv(*paired, 2);
  return Interleave(words(halved), paired - dims.begin(), dims);
}

Term PhiloxBits(Terms& state, IntSpan dims, bool wide) {
  const int64_t counters = CeilDiv(Product(dims), wide ? 2 : 4);
  // With only two numbers of state, the key is also the high half of the counter.
  const Term start = state[1];
  const Term high = state[state.size() > 2 ? 2 : 0];
  const auto carried = [&](Term low) { return high + Convert(low < start, U64); };
  const Term low = start + formula::Iota(start.emitter(), U64, {counters}, 0);
  Terms words = Philox(state[0], low, carried(low));
  if (wide) words = {JoinWords(words[0], words[1]), JoinWords(words[2], words[3])};
  state[1] = start + counters;
  if (state.size() > 2) state[2] = carried(state[1]);
  return Reshape(Interleave(words, 0, {Product(dims)}), dims);
}

absl::StatusOr<HloInstruction*> ExpandBitGenerator(const HloInstruction& generator, Emitter& e) {
  const Term given(e, generator.operand(0));
  const Shape& shape = generator.shape().tuple_shapes(1);
  const PrimitiveType type = shape.element_type();
  if (given.type() != U64 || given.rank() != 1 || given.elements() < 2 || given.elements() > 3) {
    return Unimplemented("the state of rng-bit-generator must be u64[2] or u64[3], but is ", given.get()->shape());
  }
  if (!IsInteger(type) && !IsFloat(type)) return Unimplemented("rng-bit-generator cannot make ", shape);
  Terms state;
  for (int64_t i = 0; i < given.elements(); ++i) state.push_back(Unstack(given, 0, i));
  const bool three_fry = generator.as<RandomAlgorithm>(Attr::kAlgorithm) == RandomAlgorithm::kThreeFry;
  const Term bits = (three_fry ? ThreeFryBits : PhiloxBits)(state, shape.dimensions(), BitWidth(type) == 64);
  return FromResults(
      {Reshape(Stack(state, 0), given.dims()), Bitcast(Convert(bits, UnsignedType(BitWidth(type))), type)});
}

// Uniform in [0, 1), with as many bits as `type` holds exactly.
Term UnitInterval(Term words, PrimitiveType type) {
  const int bits = FormatOf(type).mantissa_bits + 1;
  const int width = BitWidth(words.type());
  return Convert(Bitcast(words >> (width - bits), SignedType(width)), WorkingType(type)) * std::ldexp(1.0, -bits);
}

absl::StatusOr<HloInstruction*> ExpandRng(const HloInstruction& rng, Emitter& e) {
  const PrimitiveType type = rng.type();
  const bool normal = rng.as<RandomDistribution>(Attr::kDistribution) == RandomDistribution::kNormal;
  if (IsComplex(type) || (normal && !IsFloat(type))) return Unimplemented("this rng cannot make ", rng.shape());
  const Term seed(e, e.Make(HloOpcode::kSeed, Shape(U64, {})));
  const auto draw = [&](int64_t first) { return ThreeFry(seed, formula::Positions(e, U64, rng.dims()) + first); };
  Terms words = draw(0);
  const Term a(e, rng.operand(0));
  const Term b(e, rng.operand(1));
  if (!IsFloat(type)) {
    const Term low = Convert(a, U64);
    return Convert(low + Apply(HloOpcode::kMulhi, {JoinWords(words[0], words[1]), Convert(b, U64) - low}), type).get();
  }
  if (type == F64) {
    const Terms more = draw(rng.shape().elements());
    words = {JoinWords(words[0], words[1]), JoinWords(more[0], more[1])};
  }
  const PrimitiveType working = WorkingType(type);
  if (normal) {  // Domain and Muller's method.
    const Term radius = Sqrt(-2 * Log(1 - UnitInterval(words[0], working)));
    const Term standard = radius * Cos(2 * std::numbers::pi * UnitInterval(words[1], working));
    return Convert(Convert(a, working) + Convert(b, working) * standard, type).get();
  }
  // Weights, since b - a may overflow. Rounding may still carry a value to b, which the interval leaves out.
  const Term weight = UnitInterval(words[0], type);
  const Term value = Convert(Convert(a, working) * (1 - weight) + Convert(b, working) * weight, type);
  return Select(value < b, Max(value, a), a).get();
}

bool IsRandom(const HloInstruction& x) { return x.Is(HloOpcode::kRng) || x.Is(HloOpcode::kRngBitGenerator); }

absl::StatusOr<HloInstruction*> ExpandedRandom(const HloInstruction& x, Emitter& e) {
  return x.Is(HloOpcode::kRng) ? ExpandRng(x, e) : ExpandBitGenerator(x, e);
}

}  // namespace

Pass ExpandRandom() { return Expansion("expand-random", IsRandom, ExpandedRandom); }

}  // namespace xla
