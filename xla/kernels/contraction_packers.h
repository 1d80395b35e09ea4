// Copies blocks of operands into the words that the microkernels read, and widens their elements on the way. F is a
// Format, and S the type that the operand is stored in.
#pragma once

#include <cstdint>

#include "xla/kernels/contraction_semirings.h"
#include "xla/kernels/contraction_ukernel.h"
#include "xla/kernels/vectors.h"

namespace xla::kernels {
namespace {

constexpr int kTileVectors = TileVectors(HWY_MAX_BYTES);
template <typename T>
constexpr int kPanelColumns = kTileVectors * kLanes<T>;
template <typename T>
constexpr int kLineElements = 64 / sizeof(T);

// One element in a whole lane.
template <typename F>
using Wide = hwy::If<F::kGroup == 1, typename F::Word, int32_t>;

XLA_INLINE bool AreConsecutive(const int64_t* offsets, int64_t count) {
  for (int64_t i = 1; i < count; ++i) {
    if (offsets[i] != offsets[0] + i) return false;
  }
  return true;
}

template <typename T, typename S>
XLA_INLINE void CopyWidened(const S* from, T* to) {
  constexpr hn::CappedTag<T, 1> one;
  hn::StoreU(LoadWidened(one, from), one, to);
}

// For fewer elements than `d` has lanes: the first and the last part that fills a shorter vector.
template <typename D, typename S>
XLA_INLINE void CopyShortRun(D /*d*/, const S* from, int64_t count, hn::TFromD<D>* to) {
  constexpr hn::Half<D> half;
  constexpr int kCount = hn::MaxLanes(half);
  if constexpr (kCount > 1) {
    if (count < kCount) return CopyShortRun(half, from, count, to);
  }
  hn::StoreU(LoadWidened(half, from), half, to);
  hn::StoreU(LoadWidened(half, from + count - kCount), half, to + count - kCount);
}

// The words that hold row(0), row(1) and so on.
template <typename F, typename Row>
XLA_INLINE Vector<typename F::Word> Words(Row row) {
  constexpr auto d = kTag<Wide<F>>;
  Vector<Wide<F>> words = row(0);
  if constexpr (F::kGroup > 1) {
    constexpr auto halves = kTag<int16_t>;
    const auto join = [&](auto low, auto high) XLA_INLINE_LAMBDA {
      return hn::BitCast(d, hn::OddEven(hn::BitCast(halves, hn::ShiftLeft<16>(high)), hn::BitCast(halves, low)));
    };
    words = join(words, row(F::kGroup / 2));
    if constexpr (F::kGroup == 4) {
      words = hn::Or(hn::And(words, hn::Set(d, 0x00ff00ff)),
                     hn::BitCast(d, hn::ShiftLeft<8>(hn::BitCast(halves, join(row(1), row(3))))));
      words = hn::Xor(words, hn::Set(d, static_cast<int32_t>(F::kBias)));
    }
  }
  return hn::BitCast(kTag<typename F::Word>, words);
}

template <typename F, typename Row>
XLA_INLINE void StoreWords(Row row, typename F::Word* to) {
  hn::StoreU(Words<F>(row), kTag<typename F::Word>, to);
}

// Packs one vector of columns, of which `count` exist, from any places and from the depth `k` on.
template <typename F, typename S>
[[gnu::noinline]] void PackScattered(const Block& block, const int64_t* offsets, int64_t count, int64_t k,
                                     typename F::Word* to) {
  using T = Wide<F>;
  constexpr int kWidth = kPanelColumns<T>;
  const int64_t *const depths = block.depths, depth = block.depth;
  const S* columns[kLanes<T>];
  for (int j = 0; j < kLanes<T>; ++j) columns[j] = static_cast<const S*>(block.data) + offsets[HWY_MIN(j, count - 1)];
  // An incomplete vector can be loaded whole wherever it ends before another row of it does.
  const bool consecutive = AreConsecutive(offsets, count);
  // A whole one that goes on in the next rows of an image is blended from a load for each.
  int starts[kLanes<T>], jumps = 0;
  bool blends = count == kLanes<T>;
  for (int j = 1; j < count; ++j) {
    if (offsets[j] != offsets[j - 1] + 1) starts[jumps++] = j;
    blends = blends && offsets[j] > offsets[j - 1] && jumps <= kLanes<T> / 4;
  }
  const auto row = [&](int g) XLA_INLINE_LAMBDA {
    if (k + g >= depth) return hn::Zero(kTag<T>);
    const int64_t at = depths[k + g];
    if (blends) {
      Vector<T> x = LoadWidened(kTag<T>, columns[0] + at);
      for (int i = 0; i < jumps; ++i)
        x = hn::IfThenElse(hn::FirstN(kTag<T>, starts[i]), x,
                           LoadWidened(kTag<T>, columns[starts[i]] - starts[i] + at));
      return x;
    }
    if (consecutive && at + kLanes<T> <= depths[depth - 1] + count) return LoadWidened(kTag<T>, columns[0] + at);
    S gathered[kLanes<T>];
    XLA_UNROLL for (int j = 0; j < kLanes<T>; ++j) gathered[j] = columns[j][at];
    return LoadWidened(kTag<T>, gathered);
  };
  while (k < depth) {
    if (blends || k + kBlockLanes<T> > depth || !AreConsecutive(depths + k, kBlockLanes<T>)) {
      StoreWords<F>(row, to + k / F::kGroup * kWidth);
      k += F::kGroup;
      continue;
    }
    Vector<T> rows[kBlockLanes<T>];
    XLA_UNROLL for (int i = 0; i < kBlockLanes<T>; ++i) {
      rows[i] = LoadBlocks(kTag<T>, [&](int part) { return columns[part * kBlockLanes<T> + i] + depths[k]; });
    }
    TransposeBlocks(rows);
    XLA_UNROLL for (int i = 0; i < kBlockLanes<T>; i += F::kGroup) {
      StoreWords<F>([&](int g) XLA_INLINE_LAMBDA { return rows[i + g]; }, to + (k + i) / F::kGroup * kWidth);
    }
    k += kBlockLanes<T>;
  }
}

template <typename F, typename S>
void PackPanels(const Block& block, void* panels) {
  using T = Wide<F>;
  constexpr uint64_t kWidth = kPanelColumns<T>;
  // A few rows at a time, from end to end, which the hardware's prefetcher can follow.
  constexpr int64_t kRowsTogether = 8;
  const auto [data, offsets, columns, depths, depth] = block;
  const int64_t words = (depth + F::kGroup - 1) / F::kGroup, whole = depth / kRowsTogether * kRowsTogether;
  const auto place = [&](uint64_t j) {
    return static_cast<typename F::Word*>(panels) + j / kWidth * kWidth * words + j % kWidth;
  };
  for (int64_t begin = 0, end = 0; begin < columns; begin = end) {
    while (end + kLanes<T> <= columns && AreConsecutive(offsets + end, kLanes<T>)) end += kLanes<T>;
    if (end == begin) {
      PackScattered<F, S>(block, offsets + begin, HWY_MIN(kLanes<T>, columns - begin), 0, place(begin));
      end += kLanes<T>;
      continue;
    }
    for (int64_t k = 0; k < whole; k += kRowsTogether) {
      const int64_t ahead = k + kRowsTogether < depth ? depths[k + kRowsTogether] - depths[k] : 0;
      const S* rows[kRowsTogether];
      XLA_UNROLL for (int i = 0; i < kRowsTogether; ++i) rows[i] = static_cast<const S*>(data) + depths[k + i];
      for (uint64_t j = begin; j < end; j += kLanes<T>) {
        const int64_t at = offsets[j];
        typename F::Word* to = place(j) + k / F::kGroup * kWidth;
        if (j % kLineElements<S> == 0) {
          XLA_UNROLL for (int i = 0; i < kRowsTogether; ++i) __builtin_prefetch(rows[i] + at + ahead, 0, 2);
        }
        XLA_UNROLL for (int i = 0; i < kRowsTogether; i += F::kGroup) {
          StoreWords<F>([&](int g) XLA_INLINE_LAMBDA { return LoadWidened(kTag<T>, rows[i + g] + at); },
                        to + i / F::kGroup * kWidth);
        }
      }
    }
    for (int64_t j = begin; j < end && whole < depth; j += kLanes<T>)
      PackScattered<F, S>(block, offsets + j, kLanes<T>, whole, place(j));
  }
}

// Ends a packed row with zeros, and with the word that makes up for the bias of the columns.
template <typename F>
XLA_INLINE void FinishLine(typename F::Unit* line, int64_t depth) {
  for (; depth % F::kGroup != 0; ++depth) line[depth] = 0;
  if constexpr (F::kBias != 0) {
    hn::StoreU(hn::Zero(kTag<int8_t>), kTag<int8_t>, line + depth);
    Vector<int32_t> sum = hn::Zero(kTag<int32_t>);
    for (int64_t k = 0; k < depth; k += kLanes<int8_t>) {
      S8Quads::Add(sum, hn::BitCast(kTag<int32_t>, hn::LoadU(kTag<int8_t>, line + k)),
                   hn::Set(kTag<int32_t>, static_cast<int32_t>(F::kBias)));
    }
    const int32_t start = -hn::ReduceSum(kTag<int32_t>, sum);
    __builtin_memcpy(line + depth, &start, sizeof(start));
  }
}

template <typename F, typename S>
void PackLines(const Block& block, void* packed, int64_t step) {
  using T = typename F::Unit;
  const auto [data, offsets, count, depths, depth] = block;
  step *= F::kGroup;
  for (int64_t begin = 0, end = 1; begin < depth; begin = end++) {
    while (end < depth && depths[end] == depths[end - 1] + 1) ++end;
    const int64_t run = end - begin;
    for (int64_t i = 0; i < count; ++i) {
      const S* from = static_cast<const S*>(data) + offsets[i] + depths[begin];
      T* to = static_cast<T*>(packed) + i * step + begin;
      if (run < kLanes<T>) {
        CopyShortRun(kTag<T>, from, run, to);
        continue;
      }
      const S* ahead = from + offsets[HWY_MIN(i + 2, count - 1)] - offsets[i];
      for (int64_t k = 0; k < run; k += kLineElements<S>) __builtin_prefetch(ahead + k);
      for (int64_t k = 0; k + kLanes<T> < run; k += kLanes<T>)
        hn::StoreU(LoadWidened(kTag<T>, from + k), kTag<T>, to + k);
      hn::StoreU(LoadWidened(kTag<T>, from + run - kLanes<T>), kTag<T>, to + run - kLanes<T>);
    }
  }
  for (int64_t i = 0; i < count && F::kGroup > 1; ++i) FinishLine<F>(static_cast<T*>(packed) + i * step, depth);
}

template <typename T, typename S>
void PackStrips(const Block& block, void* packed) {
  constexpr hn::CappedTag<T, 2> pair;
  const auto [data, offsets, rows, depths, depth] = block;
  T* strips = static_cast<T*>(packed);
  const int64_t whole = AreConsecutive(offsets, rows) ? rows / kTileRows * kTileRows : 0;
  for (int64_t k = 0; k < depth && whole > 0; ++k) {
    const S* from = static_cast<const S*>(data) + offsets[0] + depths[k];
    const S* ahead = from + depths[HWY_MIN(k + 8, depth - 1)] - depths[k];
    for (int64_t i = 0; i < whole + kLineElements<S> - 1; i += kLineElements<S>) __builtin_prefetch(ahead + i);
    for (int64_t i = 0; i < whole; i += kTileRows) {
      T* to = strips + i * depth + k * kTileRows;
      if constexpr (hwy::IsSame<S, T>()) {
        __builtin_memcpy(to, from + i, kTileRows * sizeof(T));
      } else {
        XLA_UNROLL for (int j = 0; j < kTileRows; j += 2) hn::StoreU(LoadWidened(pair, from + i + j), pair, to + j);
      }
    }
  }
  for (int64_t i = whole; i < rows; ++i) {
    const S* from = static_cast<const S*>(data) + offsets[i];
    T* to = strips + i / kTileRows * kTileRows * depth + i % kTileRows;
    for (int64_t k = 0; k < depth; ++k) CopyWidened(from + depths[k], to + k * kTileRows);
  }
}

// Calls visit(element, S()) for each type S that Arithmetic allows for a word of units U.
template <typename U>
constexpr void ForEachSource(auto visit) {
  using enum Element;
  if constexpr (hwy::IsSame<U, float>() || hwy::IsSame<U, int16_t>()) {
    visit(kS8, int8_t());
    visit(kU8, uint8_t());
  }
  if constexpr (hwy::IsSame<U, float>()) {
    visit(kBf16, hwy::bfloat16_t());
    visit(kF16, hwy::float16_t());
  }
  if constexpr (sizeof(U) >= 4)
    visit(sizeof(U) == 4 ? (hwy::IsFloat<U>() ? kF32 : kS32) : hwy::IsFloat<U>() ? kF64 : kS64, U());
  if constexpr (sizeof(U) < 4) visit(sizeof(U) == 1 ? kS8 : hwy::IsSigned<U>() ? kS16 : kBf16, U());
}

struct PackersByElement {
  Packers from[kElementCount];
};

template <typename F>
constexpr PackersByElement kPackers = [] {
  PackersByElement all = {};
  ForEachSource<typename F::Unit>([&]<typename S>(Element element, S) {
    Packers& packers = all.from[static_cast<int>(element)] = {PackPanels<F, S>, PackLines<F, S>, nullptr};
    if constexpr (F::kGroup == 1) packers.strips = PackStrips<typename F::Word, S>;
  });
  return all;
}();

}  // namespace
}  // namespace xla::kernels
