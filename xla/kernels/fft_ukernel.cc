#include "xla/kernels/fft_ukernel.h"

#include "xla/kernels/vectors.h"

namespace xla::kernels {
namespace {

template <typename V>
struct Complex {
  V real, imag;

  XLA_INLINE Complex operator+(Complex x) const { return {real + x.real, imag + x.imag}; }
  XLA_INLINE Complex operator-(Complex x) const { return {real - x.real, imag - x.imag}; }
  XLA_INLINE Complex operator*(V factor) const { return {real * factor, imag * factor}; }
  XLA_INLINE Complex PlusI(Complex x) const { return {real - x.imag, imag + x.real}; }
  XLA_INLINE Complex MinusI(Complex x) const { return {real + x.imag, imag - x.real}; }
  XLA_INLINE Complex PlusTimes(Complex x, V factor) const {
    return {hn::MulAdd(x.real, factor, real), hn::MulAdd(x.imag, factor, imag)};
  }
  XLA_INLINE Complex operator*(Complex x) const {
    return {hn::NegMulAdd(imag, x.imag, real * x.real), hn::MulAdd(real, x.imag, imag * x.real)};
  }
  XLA_INLINE Complex ConjugateIf(bool conjugate) const {
    return {real, imag ^ hn::Set(hn::DFromV<V>(), conjugate ? -0.0 : 0.0)};
  }
};

template <typename T>
using Element = Complex<Vector<T>>;
template <typename T>
constexpr int64_t kElementSize = 2 * kLanes<T>;

template <typename T>
XLA_INLINE Element<T> LoadElement(const T* from) {
  return {hn::LoadU(kTag<T>, from), hn::LoadU(kTag<T>, from + kLanes<T>)};
}
template <typename T>
XLA_INLINE void StoreElement(Element<T> x, T* to) {
  hn::Store(x.real, kTag<T>, to);
  hn::Store(x.imag, kTag<T>, to + kLanes<T>);
}
template <typename T>
XLA_INLINE Element<T> SplatPair(const T* pair) {
  return {hn::Set(kTag<T>, pair[0]), hn::Set(kTag<T>, pair[1])};
}

// These two leave the numbers in the order of LineInLane, which needs no shuffle across blocks.
template <typename D, typename T>
XLA_INLINE Complex<hn::Vec<D>> LoadPairs(D d, const T* from) {
  Complex<hn::Vec<D>> x = {hn::LoadU(d, from), hn::LoadU(d, from + hn::MaxLanes(d))};
  if constexpr (hn::MaxLanes(D()) > 1) SwapRuns<1>(x.real, x.imag);
  return x;
}
template <typename V, typename T>
XLA_INLINE void StorePairs(Complex<V> x, T* to) {
  constexpr hn::DFromV<V> d;
  if constexpr (hn::MaxLanes(d) > 1) SwapRuns<1>(x.real, x.imag);
  hn::StoreU(x.real, d, to);
  hn::StoreU(x.imag, d, to + hn::MaxLanes(d));
}

// Of a group.
template <typename T>
XLA_INLINE int64_t FirstLine(int64_t group, int64_t lines) {
  return HWY_MAX(0, HWY_MIN(group * kLanes<T>, lines - kLanes<T>));
}

template <typename T>
void ReadRows(const T* from, int64_t rows, int64_t step, int64_t count, int64_t spread, LineGroups<T> to) {
  for (int64_t group = 0; group < to.count; ++group, to.data += to.step) {
    const T* lines[kLanes<T>];
    XLA_UNROLL for (int i = 0; i < kLanes<T>; ++i) {
      lines[i] = from + (FirstLine<T>(group, rows) + HWY_MIN(LineInLane(i, kLanes<T>), rows - 1)) * step;
    }
    if (count < kBlockLanes<T>) {
      for (int64_t at = 0; at < count; ++at) {
        XLA_UNROLL for (int i = 0; i < kLanes<T>; ++i) to.data[at * spread * kLanes<T> + i] = lines[i][at];
      }
      continue;
    }
    for (int64_t next = 0; next < count; next += kBlockLanes<T>) {
      const int64_t at = HWY_MIN(next, count - kBlockLanes<T>);
      Vector<T> x[kBlockLanes<T>];
      Unrolled<kBlockLanes<T>>([&](auto i) XLA_INLINE_LAMBDA {
        x[i] = LoadBlocks(kTag<T>, [&](int block) { return lines[block * kBlockLanes<T> + i] + at; });
      });
      TransposeBlocks(x);
      Unrolled<kBlockLanes<T>>(
          [&](auto i) XLA_INLINE_LAMBDA { hn::Store(x[i], kTag<T>, to.data + (at + i) * spread * kLanes<T>); });
    }
  }
}

template <typename T>
void WriteRows(LineGroups<T> from, int64_t rows, int64_t step, int64_t count, int64_t spread, T scale, T* to) {
  for (int64_t group = 0; group < from.count; ++group, from.data += from.step) {
    T* lines[kLanes<T>];
    XLA_UNROLL for (int i = 0; i < kLanes<T>; ++i) {
      lines[i] = to + (FirstLine<T>(group, rows) + HWY_MIN(LineInLane(i, kLanes<T>), rows - 1)) * step;
    }
    if (count < kBlockLanes<T>) {
      for (int64_t at = 0; at < count; ++at) {
        XLA_UNROLL for (int i = 0; i < kLanes<T>; ++i) lines[i][at] = from.data[at * spread * kLanes<T> + i] * scale;
      }
      continue;
    }
    for (int64_t next = 0; next < count; next += kBlockLanes<T>) {
      const int64_t at = HWY_MIN(next, count - kBlockLanes<T>);
      Vector<T> x[kBlockLanes<T>];
      Unrolled<kBlockLanes<T>>([&](auto i) XLA_INLINE_LAMBDA {
        x[i] = hn::Load(kTag<T>, from.data + (at + i) * spread * kLanes<T>) * hn::Set(kTag<T>, scale);
      });
      TransposeBlocks(x);
      Unrolled<kBlockLanes<T>>([&](auto i) XLA_INLINE_LAMBDA {
        StoreBlocks(x[i], [&](int block) { return lines[block * kBlockLanes<T> + i] + at; });
      });
    }
  }
}

// Calls move(run, element) for each element of each group, row by row of the array.
template <typename T, typename Array, typename Move>
XLA_INLINE void ForEachRun(Array* array, int64_t columns, int64_t step, int64_t length, LineGroups<T> groups,
                           Move move) {
  for (; length > 0; --length, array += step, groups.data += kElementSize<T>) {
    Array* const last = array + 2 * (columns - kLanes<T>);
    T* element = groups.data;
    for (Array* run = array; run < last; run += kElementSize<T>, element += groups.step) move(run, element);
    move(last, element);
  }
}

template <typename T>
void ReadColumns(const T* from, int64_t columns, int64_t step, int64_t length, LineGroups<T> to) {
  ForEachRun(from, columns, step, length, to,
             [](const T* run, T* element) { StoreElement(LoadPairs(kTag<T>, run), element); });
}

template <typename T>
void WriteColumns(LineGroups<T> from, int64_t columns, int64_t step, int64_t length, T scale, T* to) {
  ForEachRun(to, columns, step, length, from,
             [=](T* run, const T* element) { StorePairs(LoadElement(element) * hn::Set(kTag<T>, scale), run); });
}

// Inputs k and radix - k meet conjugate roots, so their sum takes the cosines and their difference the sines.
template <int kRadix, typename T, typename Load, typename Store>
XLA_INLINE void OddButterfly(const T* roots, Load load, Store store) {
  Element<T> first = load(0), total = first, sums[kRadix / 2], gaps[kRadix / 2];
  Unrolled<kRadix / 2>([&](auto k) XLA_INLINE_LAMBDA {
    Element<T> x = load(k + 1), y = load(kRadix - k - 1);
    sums[k] = x + y;
    gaps[k] = x - y;
    total = total + sums[k];
  });
  store(0, total);
  Unrolled<kRadix / 2>([&](auto j) XLA_INLINE_LAMBDA {
    Element<T> cosines = first, sines;
    Unrolled<kRadix / 2>([&](auto k) XLA_INLINE_LAMBDA {
      Element<T> root = SplatPair(roots + (j + 1) * (k + 1) % kRadix * 2);
      cosines = cosines.PlusTimes(sums[k], root.real);
      sines = k == 0 ? gaps[k] * root.imag : sines.PlusTimes(gaps[k], root.imag);
    });
    store(j + 1, cosines.PlusI(sines));
    store(kRadix - j - 1, cosines.MinusI(sines));
  });
}

// The same for any odd radix. Two pairs of results at a time give eight sums, which hide the latency.
template <typename T, typename Load, typename Store>
XLA_INLINE void AnyOddButterfly(int64_t radix, const T* roots, Load load, Store store) {
  HWY_ALIGN T folded[kMaxRadix / 2][2][kElementSize<T>];
  const int64_t pairs = radix / 2;
  Element<T> first = load(0), total = first;
  for (int64_t k = 0; k < pairs; ++k) {
    Element<T> x = load(k + 1), y = load(radix - k - 1);
    StoreElement(x + y, folded[k][0]);
    StoreElement(x - y, folded[k][1]);
    total = total + (x + y);
  }
  store(0, total);
  for (int64_t next = 1; next <= pairs; next += 2) {
    const int64_t j = HWY_MIN(next, pairs - 1);
    Element<T> zero = {hn::Zero(kTag<T>), hn::Zero(kTag<T>)}, cosines[2] = {first, first}, sines[2] = {zero, zero};
    int64_t powers[2] = {j, j + 1};
    for (int64_t k = 0; k < pairs; ++k) {
      Element<T> sum = LoadElement(folded[k][0]), gap = LoadElement(folded[k][1]);
      Unrolled<2>([&](auto i) XLA_INLINE_LAMBDA {
        Element<T> root = SplatPair(roots + 2 * powers[i]);
        cosines[i] = cosines[i].PlusTimes(sum, root.real);
        sines[i] = sines[i].PlusTimes(gap, root.imag);
        powers[i] += j + i;
        powers[i] = powers[i] < radix ? powers[i] : powers[i] - radix;
      });
    }
    Unrolled<2>([&](auto i) XLA_INLINE_LAMBDA {
      store(j + i, cosines[i].PlusI(sines[i]));
      store(radix - j - i, cosines[i].MinusI(sines[i]));
    });
  }
}

template <typename C, typename Store>
XLA_INLINE void ButterflyOfFour(C x0, C x1, C x2, C x3, Store store) {
  C even = x0 + x2, even_gap = x0 - x2, odd = x1 + x3, odd_gap = x1 - x3;
  store(0, even + odd);
  store(1, even_gap.MinusI(odd_gap));
  store(2, even - odd);
  store(3, even_gap.PlusI(odd_gap));
}

// Loads everything before it stores anything. kRadix is 0 for any odd radix from 5 on.
template <int kRadix, typename T, typename Load, typename Store>
XLA_INLINE void Butterfly(int64_t radix, const T* roots, Load load, Store store) {
  if constexpr (kRadix == 0) {
    AnyOddButterfly(radix, roots, load, store);
  } else if constexpr (kRadix == 1) {
    store(0, load(0));
  } else if constexpr (kRadix % 2) {
    OddButterfly<kRadix>(roots, load, store);
  } else if constexpr (kRadix == 2) {
    Element<T> x = load(0), y = load(1);
    store(0, x + y);
    store(1, x - y);
  } else if constexpr (kRadix == 4) {
    ButterflyOfFour(load(0), load(1), load(2), load(3), store);
  } else {
    Element<T> odd[4];
    ButterflyOfFour(load(1), load(3), load(5), load(7), [&](int j, Element<T> x) XLA_INLINE_LAMBDA { odd[j] = x; });
    ButterflyOfFour(load(0), load(2), load(4), load(6), [&](int j, Element<T> even) XLA_INLINE_LAMBDA {
      constexpr T kHalfRoot = 0.70710678118654752440;
      if (j % 2) {  // The root is (1 - i) or -(1 + i), times this.
        Element<T> turned = j == 1 ? odd[1].MinusI(odd[1]) : odd[3].PlusI(odd[3]);
        store(j, even.PlusTimes(turned, hn::Set(kTag<T>, j == 1 ? kHalfRoot : -kHalfRoot)));
        store(j + 4, even.PlusTimes(turned, hn::Set(kTag<T>, j == 1 ? -kHalfRoot : kHalfRoot)));
      } else {
        store(j, j == 0 ? even + odd[0] : even.MinusI(odd[2]));
        store(j + 4, j == 0 ? even - odd[0] : even.PlusI(odd[2]));
      }
    });
  }
}

// It also brings the elements into the order that lets the other passes work in place. `step` is between elements.
template <int kRadix, typename T>
[[gnu::noinline]] void FirstPass(const FftPasses<T>& passes, LineGroups<T> from, int64_t step, LineGroups<T> to) {
  const int64_t radix = kRadix ? kRadix : passes.begin->radix, count = passes.length / radix, apart = count * step;
  const T* roots = passes.begin->roots;
  const int32_t* starts = passes.starts;
  for (; to.count > 0; --to.count, from.data += from.step, to.data += to.step) {
    T* output = to.data;
    for (int64_t i = 0; i < count; ++i, output += radix * kElementSize<T>) {
      const T* input = from.data + starts[i] * step;
      Butterfly<kRadix>(
          radix, roots, [&](int64_t j) XLA_INLINE_LAMBDA { return LoadElement(input + j * apart); },
          [&](int64_t j, Element<T> x) XLA_INLINE_LAMBDA { StoreElement(x, output + j * kElementSize<T>); });
    }
  }
}

template <int kRadix, typename T>
[[gnu::noinline]] void LaterPass(const FftPass<T> pass, int64_t length, LineGroups<T> groups) {
  const int64_t radix = kRadix ? kRadix : pass.radix, apart = pass.span * kElementSize<T>;
  for (; groups.count > 0; --groups.count, groups.data += groups.step) {
    for (T* run = groups.data; run < groups.data + length * kElementSize<T>; run += radix * apart) {
      const T* twiddles = pass.twiddles;
      for (T* at = run; at < run + apart; at += kElementSize<T>, twiddles += 2 * (radix - 1)) {
        Butterfly<kRadix>(
            radix, pass.roots,
            [&](int64_t j) XLA_INLINE_LAMBDA {
              return j == 0 ? LoadElement(at) : LoadElement(at + j * apart) * SplatPair(twiddles + 2 * (j - 1));
            },
            [&](int64_t j, Element<T> x) XLA_INLINE_LAMBDA { StoreElement(x, at + j * apart); });
      }
    }
  }
}

// Calls run(hwy::SizeTag<kRadix>()).
template <typename Run>
XLA_INLINE void WithRadix(int64_t radix, Run run) {
  if (radix == 8) return run(hwy::SizeTag<8>());
  if (radix == 4) return run(hwy::SizeTag<4>());
  if (radix == 5) return run(hwy::SizeTag<5>());
  if (radix == 3) return run(hwy::SizeTag<3>());
  if (radix == 2) return run(hwy::SizeTag<2>());
  if (radix == 7) return run(hwy::SizeTag<7>());
  return radix == 1 ? run(hwy::SizeTag<1>()) : run(hwy::SizeTag<0>());
}

template <typename T>
void Transform(const FftPasses<T>& passes, bool inverse, LineGroups<T> from, LineGroups<T> to) {
  if (inverse) {  // It is the forward transform of the elements 0, n - 1, n - 2 and so on.
    const int64_t size = passes.length * kElementSize<T>;
    for (int64_t group = 0; group < from.count; ++group) {
      StoreElement(LoadElement(from.data + group * from.step), from.data + group * from.step + size);
    }
    from.data += size;
  }
  WithRadix(passes.begin->radix, [&]<size_t kRadix>(hwy::SizeTag<kRadix>) {
    FirstPass<kRadix>(passes, from, inverse ? -kElementSize<T> : kElementSize<T>, to);
  });
  for (const FftPass<T>* pass = passes.begin + 1; pass < passes.end; ++pass) {
    WithRadix(pass->radix, [&]<size_t kRadix>(hwy::SizeTag<kRadix>) { LaterPass<kRadix>(*pass, passes.length, to); });
  }
}

template <typename T>
void Multiply(LineGroups<T> from, const T* factors, int64_t count, bool conjugate, LineGroups<T> to) {
  for (; to.count > 0; --to.count, from.data += from.step, to.data += to.step) {
    for (int64_t k = 0; k < count; ++k) {
      StoreElement(LoadElement(from.data + k * kElementSize<T>) * SplatPair(factors + 2 * k).ConjugateIf(conjugate),
                   to.data + k * kElementSize<T>);
    }
  }
}

template <typename T>
void Twiddle(LineGroups<T> groups, int64_t length, const T* by_group, const T* by_lane, bool conjugate) {
  for (; groups.count > 0; --groups.count, groups.data += groups.step) {
    for (int64_t at = 0; at < length * kElementSize<T>; at += kElementSize<T>, by_group += 2) {
      Element<T> factor = (LoadElement(by_lane + at) * SplatPair(by_group)).ConjugateIf(conjugate);
      StoreElement(LoadElement(groups.data + at) * factor, groups.data + at);
    }
  }
}

// Of the elements k and half - k.
template <typename V>
XLA_INLINE void UntanglePair(Complex<V>& low, Complex<V>& high, Complex<V> factor) {
  V one_half = hn::Set(hn::DFromV<V>(), 0.5);
  Complex<V> even = Complex<V>{low.real + high.real, low.imag - high.imag} * one_half;
  Complex<V> odd = Complex<V>{low.real - high.real, low.imag + high.imag} * factor;
  low = even.PlusTimes(odd, one_half);
  high = {hn::NegMulAdd(odd.real, one_half, even.real), hn::MulSub(odd.imag, one_half, even.imag)};
}

// Of the elements 0 and half, which are real in the signal's spectrum. Only an inverse transform reads `last`.
template <typename V>
XLA_INLINE void UntangleEnds(Complex<V>& first, Complex<V>& last, bool inverse) {
  V zero = hn::Zero(hn::DFromV<V>());
  if (inverse) {
    first = Complex<V>{first.real + last.real, first.real - last.real} * hn::Set(hn::DFromV<V>(), 0.5);
  } else {
    last = {first.real - first.imag, zero};
    first = {first.real + first.imag, zero};
  }
}

template <typename T>
void Untangle(LineGroups<T> groups, int64_t half, const T* factors, bool inverse) {
  for (; groups.count > 0; --groups.count, groups.data += groups.step) {
    T *low = groups.data, *high = low + half * kElementSize<T>;
    Element<T> first = LoadElement(low), last = LoadElement(inverse ? high : low);
    UntangleEnds(first, last, inverse);
    StoreElement(first, low);
    StoreElement(last, high);
    for (const T* factor = factors + 2; (low += kElementSize<T>) <= (high -= kElementSize<T>); factor += 2) {
      Element<T> x = LoadElement(low), y = LoadElement(high);
      UntanglePair(x, y, SplatPair(factor).ConjugateIf(inverse));
      StoreElement(x, low);
      StoreElement(y, high);
    }
  }
}

template <typename T>
void MultiplyLine(const T* from, const T* factors, int64_t count, bool conjugate, T* to) {
  ForEach<T>(count, [&](auto d, int64_t k) {
    StorePairs(LoadPairs(d, from + 2 * k) * LoadPairs(d, factors + 2 * k).ConjugateIf(conjugate), to + 2 * k);
  });
}

template <typename T>
void UntangleLine(const T* from, int64_t half, const T* factors, bool inverse, int64_t begin, int64_t end, T* to) {
  if (begin == 0) {
    constexpr hn::CappedTag<T, 1> one;
    auto first = LoadPairs(one, from), last = LoadPairs(one, inverse ? from + 2 * half : from);
    UntangleEnds(first, last, inverse);
    StorePairs(first, to);
    if (!inverse) StorePairs(last, to + 2 * half);
    ++begin;
  }
  ForEach<T>(end - begin, [&](auto d, int64_t i) {
    auto reversed = [&](auto x) { return decltype(x){hn::Reverse(d, x.real), hn::Reverse(d, x.imag)}; };
    const int64_t low = 2 * (begin + i), high = 2 * (half + 1 - hn::MaxLanes(d)) - low;
    auto x = LoadPairs(d, from + low), y = reversed(LoadPairs(d, from + high));
    UntanglePair(x, y, LoadPairs(d, factors + low).ConjugateIf(inverse));
    StorePairs(x, to + low);
    StorePairs(reversed(y), to + high);
  });
}

template <typename T>
constexpr FftLoops<T> kLoops = {kLanes<T>,   ReadRows<T>, WriteRows<T>, ReadColumns<T>,  WriteColumns<T>, Transform<T>,
                                Multiply<T>, Twiddle<T>,  Untangle<T>,  MultiplyLine<T>, UntangleLine<T>};

}  // namespace

XLA_DEFINE_TABLE(FftLoops<float>, kLoops<float>);
XLA_DEFINE_TABLE(FftLoops<double>, kLoops<double>);

}  // namespace xla::kernels
