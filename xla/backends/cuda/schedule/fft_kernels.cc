// Fourier transforms, by Stockham's passes, which need no reordering at the end. A short line takes all its passes in
// shared memory. A long one takes a few passes through global memory, whose butterflies are themselves short
// transforms. A length with a large prime factor becomes a convolution of a power of two, as Bluestein showed.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <numbers>
#include <optional>
#include <utility>
#include <vector>

#include "xla/backends/cuda/schedule/algorithms.h"
#include "xla/ir/literal.h"

namespace xla::gpu {
namespace {

using enum HloOpcode;

constexpr int kFftThreads = 256;
// Of one of a block's two arrays in shared memory.
constexpr int64_t kBlockBytes = 16 << 10;
// Short lines share a block until it has this many elements.
constexpr int64_t kFullFftElements = 1024;
// Where lines are interleaved a block takes at least this many, so that it reads whole sectors.
constexpr int64_t kInterleavedLines = 8;

struct Complex {
  Value re, im;
};

// Complex arithmetic in a kernel.
class ComplexBuilder : public KernelBuilder {
 public:
  ComplexBuilder(int64_t blocks, int threads, PrimitiveType part) : KernelBuilder(blocks, threads), part_(part) {}

  PrimitiveType part() const { return part_; }
  Value Real(double x) { return Constant({part_}, Literal::FromDouble(part_, x).GetBits(0)); }
  Value Negated(Value x) { return Elementwise(kNegate, part_, {x}); }
  Value MulAdd(Value x, Value y, Value z) { return Elementwise(kFma, part_, {x, y, z}); }

  Complex Each(HloOpcode opcode, Complex x, Complex y) {
    return {Binary(opcode, x.re, y.re), Binary(opcode, x.im, y.im)};
  }
  Complex Conjugate(Complex x) { return {x.re, Negated(x.im)}; }
  Complex Scaled(Complex x, double factor) { return Each(kMultiply, x, {Real(factor), Real(factor)}); }
  Complex Times(Complex x, Complex y) {
    return {MulAdd(x.re, y.re, Negated(Binary(kMultiply, x.im, y.im))),
            MulAdd(x.re, y.im, Binary(kMultiply, x.im, y.re))};
  }
  // kNoValue is true.
  Complex Choose(Value condition, Complex x, Complex y) {
    return condition == kNoValue ? x : Complex{Select(condition, x.re, y.re), Select(condition, x.im, y.im)};
  }
  Complex Zero() { return {Real(0), Real(0)}; }

  // The lesser of i and n - i.
  Index Folded(Index i, int64_t n) {
    const PrimitiveType type = loops::IndexType({0, n});
    return Bind({0, n / 2}, Binary(kMinimum, Materialize(i, type), Materialize(pool().Affine(i, -1, n), type)));
  }

  Complex LoadPair(Value buffer, Index offset) {
    return {Load(buffer, part_, pool().Affine(offset, 2)), Load(buffer, part_, pool().Affine(offset, 2, 1))};
  }
  void StorePair(Value buffer, Index offset, Complex x) {
    Store(buffer, pool().Affine(offset, 2), x.re);
    Store(buffer, pool().Affine(offset, 2, 1), x.im);
  }

  // exp(-2 pi i x y / n). The angle is brought within pi/4 in integers, so the error does not grow with n.
  Complex Root(Index x, Index y, int64_t n) {
    const double product = static_cast<double>(pool()[x].range.max) * static_cast<double>(pool()[y].range.max);
    const bool is_narrow = std::max(product, 9.0 * static_cast<double>(n)) < 0x1p31;
    const PrimitiveType type = is_narrow ? U32 : U64;
    const auto number = [&](int64_t value) { return Constant({type}, value); };
    Value turn = Binary(kMultiply, Materialize(x, type), Materialize(y, type));
    if (product >= static_cast<double>(n)) turn = Binary(kRemainder, turn, number(n));
    const Value quarters = Binary(kMultiply, turn, number(4));
    const Value quadrant = Binary(kDivide, Binary(kAdd, quarters, number(n / 2)), number(n));
    const Value rest =
        Convert(Binary(kSubtract, quarters, Binary(kMultiply, quadrant, number(n))), is_narrow ? S32 : S64);
    const Value angle = Binary(kMultiply, Convert(rest, part_), Real(-std::numbers::pi / 2 / static_cast<double>(n)));
    const Value square = Binary(kMultiply, angle, angle);
    Complex root = {Series(square, 0), Binary(kMultiply, angle, Series(square, 1))};
    const auto lacks = [&](int bit) {
      return Compare(ComparisonDirection::kEq, Binary(kAnd, quadrant, number(bit)), number(0));
    };
    root = Choose(lacks(1), root, TimesMinusI(root));
    return Choose(lacks(2), root, {Negated(root.re), Negated(root.im)});
  }

  // The discrete Fourier transform of 1, 2, 4 or an odd number of values.
  std::vector<Complex> Butterfly(const std::vector<Complex>& x) {
    const int64_t n = std::ssize(x);
    if (n == 2) return {Each(kAdd, x[0], x[1]), Each(kSubtract, x[0], x[1])};
    if (n == 4) {
      const std::vector<Complex> even = Butterfly({x[0], x[2]}), odd = Butterfly({x[1], x[3]});
      const std::vector<Complex> first = Butterfly({even[0], odd[0]}),
                                 second = Butterfly({even[1], TimesMinusI(odd[1])});
      return {first[0], second[0], first[1], second[1]};
    }
    // Terms j and n - j share their cosine, and their sine but for its sign; so do results k and n - k.
    std::vector<Complex> result(n, x[0]);
    for (int64_t k = 1; 2 * k < n; ++k) {
      result[0] = Each(kAdd, result[0], Each(kAdd, x[k], x[n - k]));
      Complex cosines = x[0], sines = Zero();
      for (int64_t j = 1; 2 * j < n; ++j) {
        const long double angle = 2 * std::numbers::pi_v<long double> * (j * k % n) / n;
        cosines = AddScaled(cosines, Each(kAdd, x[j], x[n - j]), static_cast<double>(std::cos(angle)));
        sines = AddScaled(sines, Each(kSubtract, x[j], x[n - j]), static_cast<double>(std::sin(angle)));
      }
      result[k] = Each(kAdd, cosines, TimesMinusI(sines));
      result[n - k] = Each(kSubtract, cosines, TimesMinusI(sines));
    }
    return result;
  }

 private:
  Complex TimesMinusI(Complex x) { return {x.im, Negated(x.re)}; }
  Complex AddScaled(Complex sum, Complex x, double factor) {
    return {MulAdd(x.re, Real(factor), sum.re), MulAdd(x.im, Real(factor), sum.im)};
  }

  // Taylor's series of cos(x), or for an `offset` of 1 of sin(x) / x, to well under an ulp for |x| <= pi/4.
  Value Series(Value square, int offset) {
    std::vector<double> coefficients(part_ == F32 ? 6 : 9, 1);
    for (int i = 1; i < coefficients.size(); ++i)
      coefficients[i] = -coefficients[i - 1] / ((2 * i + offset - 1) * (2 * i + offset));
    Value sum = Real(coefficients.back());
    for (int64_t i = std::ssize(coefficients) - 2; i >= 0; --i) sum = MulAdd(sum, square, Real(coefficients[i]));
    return sum;
  }

  PrimitiveType part_;
};

// Where a transform gets element i of a line, and what it does with each result.
using Source = std::function<Complex(ComplexBuilder& b, Index line, Index i)>;
using Sink = std::function<void(ComplexBuilder& b, Index line, Index i, Complex x)>;

Source Reader(BufferId buffer, Lines lines) {
  return [=](ComplexBuilder& b, Index line, Index i) {
    return b.LoadPair(b.Argument(buffer), lines.Offset(b.pool(), line, i));
  };
}

Sink Writer(BufferId buffer, Lines lines) {
  return [=](ComplexBuilder& b, Index line, Index i, Complex x) {
    b.StorePair(b.Argument(buffer), lines.Offset(b.pool(), line, i), x);
  };
}

// Nothing if n has a prime factor over 13.
std::optional<Ints> Radices(int64_t n) {
  Ints radices;
  for (int64_t radix : {4, 2, 3, 5, 7, 11, 13}) {
    for (; n % radix == 0; n /= radix) radices.push_back(radix);
  }
  if (n > 1) return std::nullopt;
  return radices.empty() ? Ints{1} : radices;
}

// One of Stockham's passes over lines of n, after passes whose radices multiply to `done`. Butterfly j of n / radix
// takes its input t from Input(j, t), times the root of unity (t, Phase(j), done * radix).
struct StockhamPass {
  int64_t n, done, radix;

  int64_t butterflies() const { return n / radix; }
  Index Phase(IndexPool& pool, Index j) const { return pool.Mod(j, done); }
  Index Input(IndexPool& pool, Index j, Index t) const { return pool.Add(j, t, butterflies()); }
  Index Output(IndexPool& pool, Index j, Index t) const {
    return pool.Dot({pool.Div(j, done), t, Phase(pool, j)}, {done * radix, done, 1});
  }
};

class Transforms {
 public:
  Transforms(KernelSequence& sequence, PrimitiveType part) : sequence_(sequence), part_(part) {}

  BufferId AddScratch(Lines lines) { return sequence_.AddScratch(lines.elements() * 2 * ByteWidth(part_)); }

  // The inverse is the forward transform between two conjugations.
  void Inverse(Lines lines, const Source& source, const Sink& sink) {
    Forward(
        lines, [&](ComplexBuilder& b, Index line, Index i) { return b.Conjugate(source(b, line, i)); },
        [&](ComplexBuilder& b, Index line, Index i, Complex x) {
          sink(b, line, i, b.Scaled(b.Conjugate(x), 1 / static_cast<double>(lines.length)));
        });
  }

  void Forward(Lines lines, const Source& source, const Sink& sink) {
    const std::optional<Ints> radices = Radices(lines.length);
    if (!radices) return Bluestein(lines, source, sink);
    if (lines.length * (lines.are_interleaved() ? kInterleavedLines : 1) <= BlockElements())
      return InBlocks(lines, source, sink);
    Ints factors = {1};
    for (int64_t radix : *radices) {
      if (factors.back() * radix * kInterleavedLines > BlockElements()) factors.push_back(1);
      factors.back() *= radix;
    }
    InPasses(lines, factors, source, sink);
  }

 private:
  int64_t BlockElements() const { return kBlockBytes / (2 * ByteWidth(part_)); }

  // Of `lines` it uses only the count, the length and whether they are interleaved.
  void InBlocks(Lines lines, const Source& source, const Sink& sink) {
    const int64_t n = lines.length;
    const Ints radices = Radices(n).value_or(Ints{});
    const int64_t rows =
        std::min(lines.count(), std::max(kFullFftElements / n, lines.are_interleaved() ? kInterleavedLines : 1));
    const auto threads = static_cast<int>(std::min<int64_t>(kFftThreads, RoundUp(rows * n / radices[0], kWarpSize)));
    ComplexBuilder b(CeilDiv(lines.count(), rows), threads, part_);
    IndexPool& pool = b.pool();
    std::array<Value, 2> shared = {};
    for (size_t i = 0; i < std::min(shared.size(), radices.size() - 1); ++i)
      shared[i] = b.AddShared(rows * n * 2 * ByteWidth(part_));
    const Lines in_block = lines.are_interleaved() ? Lines{1, n, rows} : Lines{rows, n, 1};

    StockhamPass pass = {n, 1, 1};
    for (size_t number = 0; number < radices.size(); ++number) {
      pass = {n, pass.done * pass.radix, radices[number]};
      const int64_t count = rows * pass.butterflies();
      if (number > 0) b.Barrier();
      b.Repeat(CeilDiv(count, threads), {}, [&](Index trip, const Values&) {
        const Index item = pool.Add(b.thread(), trip, threads);
        const Point at = pool.Delinearize(item, {in_block.outer, pass.butterflies(), in_block.inner});
        const Index row = pool.Add(at[0], at[2]), j = at[1], line = pool.Add(row, b.block(), rows);
        b.When(b.Both(b.IsBelow(item, count), b.IsBelow(line, lines.count())), [&] {
          std::vector<Complex> x;
          for (int64_t t = 0; t < pass.radix; ++t) {
            const Index i = pass.Input(pool, j, pool.Constant(t));
            x.push_back(number == 0 ? source(b, line, i)
                                    : b.LoadPair(shared[(number - 1) % 2], in_block.Offset(pool, row, i)));
          }
          if (number > 0) Twiddle(b, pass, j, x);
          x = b.Butterfly(x);
          for (int64_t t = 0; t < pass.radix; ++t) {
            const Index i = pass.Output(pool, j, pool.Constant(t));
            number + 1 == radices.size() ? sink(b, line, i, x[t])
                                         : b.StorePair(shared[number % 2], in_block.Offset(pool, row, i), x[t]);
          }
        });
        return Values{};
      });
    }
    sequence_.kernels.push_back(b.FinishKernel());
  }

  // Most roots are products of two others. That adds up their errors, so every fourth is computed afresh.
  static void Twiddle(ComplexBuilder& b, const StockhamPass& pass, Index j, std::vector<Complex>& x) {
    std::vector<Complex> powers(x.size());
    for (int64_t t = 1; t < x.size(); ++t) {
      powers[t] = t == 1 || t % 4 == 0 ? b.Root(b.pool().Constant(t), pass.Phase(b.pool(), j), pass.done * pass.radix)
                                       : b.Times(powers[t - 1], powers[1]);
      x[t] = b.Times(x[t], powers[t]);
    }
  }

  void InPasses(Lines lines, IntSpan factors, const Source& source, const Sink& sink) {
    std::array<BufferId, 2> scratch = {};
    for (size_t i = 0; i < std::min(scratch.size(), factors.size() - 1); ++i) scratch[i] = AddScratch(lines);
    StockhamPass pass = {lines.length, 1, 1};
    for (size_t number = 0; number < factors.size(); ++number) {
      pass = {lines.length, pass.done * pass.radix, factors[number]};
      const Source from = number == 0 ? source : Reader(scratch[(number - 1) % 2], lines);
      const Sink to = number + 1 == factors.size() ? sink : Writer(scratch[number % 2], lines);
      // Butterflies are numbered in the order of memory. This gives the line of one, and its number there.
      const auto locate = [&](IndexPool& pool, Index butterfly) {
        const Point at = pool.Delinearize(butterfly, {lines.outer, pass.butterflies(), lines.inner});
        return std::pair(pool.Add(at[2], at[0], lines.inner), at[1]);
      };
      InBlocks(
          {1, pass.radix, lines.count() * pass.butterflies()},
          [&](ComplexBuilder& b, Index butterfly, Index t) {
            const auto [line, j] = locate(b.pool(), butterfly);
            const Complex x = from(b, line, pass.Input(b.pool(), j, t));
            return number == 0 ? x : b.Times(x, b.Root(t, pass.Phase(b.pool(), j), pass.done * pass.radix));
          },
          [&](ComplexBuilder& b, Index butterfly, Index t, Complex x) {
            const auto [line, j] = locate(b.pool(), butterfly);
            to(b, line, pass.Output(b.pool(), j, t), x);
          });
    }
  }

  // With c(i) = exp(-pi i i^2 / n), result k is c(k) times the sum of x(i) c(i) / c(k - i).
  void Bluestein(Lines lines, const Source& source, const Sink& sink) {
    const int64_t n = lines.length;
    const Lines padded = lines.WithLength(static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * n - 1))),
                one = {1, padded.length, 1};
    const BufferId filter = AddScratch(one), product = AddScratch(padded);
    const auto chirp = [&](ComplexBuilder& b, Index i) { return b.Root(i, i, 2 * n); };
    Forward(
        one,
        [&](ComplexBuilder& b, Index /*line*/, Index i) {
          const Index lag = b.Folded(i, one.length);
          return b.Choose(b.IsBelow(lag, n), b.Conjugate(chirp(b, lag)), b.Zero());
        },
        Writer(filter, one));
    Forward(
        padded,
        [&](ComplexBuilder& b, Index line, Index i) {
          if (b.pool()[i].range.min >= n) return b.Zero();
          return b.Choose(b.IsBelow(i, n), b.Times(source(b, line, b.pool().Clamp(i, 0, n - 1)), chirp(b, i)),
                          b.Zero());
        },
        [&](ComplexBuilder& b, Index line, Index i, Complex x) {
          Writer(product, padded)(b, line, i, b.Times(x, Reader(filter, one)(b, Index::kZero, i)));
        });
    Inverse(padded, Reader(product, padded), [&](ComplexBuilder& b, Index line, Index i, Complex x) {
      if (b.pool()[i].range.min < n) b.When(b.IsBelow(i, n), [&] { sink(b, line, i, b.Times(x, chirp(b, i))); });
    });
  }

  KernelSequence& sequence_;
  PrimitiveType part_;
};

}  // namespace

void EmitFft(const HloInstruction& call, KernelSequence& sequence) {
  if (call.shape().elements() == 0) return;
  const auto kind = call.as<FftType>(Attr::kFftType);
  const IntSpan lengths = call.ints(Attr::kFftLength);
  // Of the complex arrays. Under a real transform their last dimension has only the first half of the spectrum.
  IntSpan dims = kind == FftType::IRFFT ? call.operand(0)->dims() : call.dims();
  dims.remove_suffix(1);
  const int64_t rank = std::ssize(lengths);
  Transforms transforms(sequence, call.type());
  BufferId from = sequence.operands[0];
  for (int64_t step = 0; step < rank; ++step) {
    const int64_t axis = kind == FftType::RFFT ? rank - 1 - step : step;
    const Lines stored = Lines::Along(dims, std::ssize(dims) - rank + axis), lines = stored.WithLength(lengths[axis]);
    const BufferId to = step == rank - 1 ? sequence.results[0] : transforms.AddScratch(stored);
    Source source = Reader(from, stored);
    Sink sink = Writer(to, stored);
    if (kind == FftType::RFFT && axis == rank - 1) {
      source = [&](ComplexBuilder& b, Index line, Index i) {
        return Complex{b.Load(b.Argument(from), b.part(), lines.Offset(b.pool(), line, i)), b.Real(0)};
      };
      sink = [&](ComplexBuilder& b, Index line, Index i, Complex x) {
        if (b.pool()[i].range.min < stored.length)
          b.When(b.IsBelow(i, stored.length), [&] { Writer(to, stored)(b, line, i, x); });
      };
    } else if (kind == FftType::IRFFT && axis == rank - 1) {
      source = [&](ComplexBuilder& b, Index line, Index i) {
        const Complex x = Reader(from, stored)(b, line, b.Folded(i, lines.length));
        return b.Choose(b.IsBelow(i, stored.length), x, b.Conjugate(x));
      };
      sink = [&](ComplexBuilder& b, Index line, Index i, Complex x) {
        b.Store(b.Argument(to), lines.Offset(b.pool(), line, i), x.re);
      };
    }
    kind == FftType::IFFT || kind == FftType::IRFFT ? transforms.Inverse(lines, source, sink)
                                                    : transforms.Forward(lines, source, sink);
    from = to;
  }
}

}  // namespace xla::gpu
