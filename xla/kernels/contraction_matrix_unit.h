// Multiplies blocks on Intel's AMX, whose registers hold matrices of 16 rows. It reads the same packed words as the
// vector kernels do. A build whose machines never have the unit emulates it, for the tests.
#pragma once

#include <cstdint>

#include "xla/kernels/contraction_packers.h"
#include "xla/kernels/contraction_ukernel.h"
#include "xla/kernels/vectors.h"

namespace xla::kernels {
namespace {

// Eight registers of kMatrixSide rows. Those of a have as many words in a row, and the others have a vector.
template <typename K>
class MatrixUnit {
 public:
  using T = typename K::Word;

#if HWY_ARCH_X86 && HWY_MAX_BYTES == 64
  MatrixUnit() {
    static constexpr struct alignas(64) {
      uint8_t palette = 1, reserved[15] = {};
      uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
    } kShapes;
    asm volatile("ldtilecfg %0" : : "m"(kShapes));
  }
  ~MatrixUnit() { asm volatile("tilerelease"); }  // Or each switch of threads would save the registers.

  template <int kTo>
  XLA_INLINE void Clear() {
    asm volatile("tilezero %%tmm%c0" : : "i"(kTo));
  }
  template <int kTo>
  XLA_INLINE void Load(const T* from, int64_t step, int /*words*/) {
    asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(from), "r"(step), "i"(kTo) : "memory");
  }
  template <int kFrom>
  XLA_INLINE void Store(T* to, int64_t step) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,4)" : : "r"(to), "r"(step), "i"(kFrom) : "memory");
  }
  template <int kSum, int kA, int kB>
  XLA_INLINE void AddProduct() {
    if constexpr (hwy::IsFloat<T>()) {
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSum), "i"(kA), "i"(kB));
    } else {
      asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSum), "i"(kA), "i"(kB));
    }
  }
#else
  template <int kTo>
  void Clear() {
    __builtin_memset(registers_[kTo], 0, sizeof(registers_[kTo]));
  }
  template <int kTo>
  void Load(const T* from, int64_t step, int words) {
    for (int i = 0; i < kMatrixSide; ++i) __builtin_memcpy(registers_[kTo][i], from + i * step, words * sizeof(T));
  }
  template <int kFrom>
  void Store(T* to, int64_t step) {
    for (int i = 0; i < kMatrixSide; ++i) hn::StoreU(hn::LoadU(kTag<T>, registers_[kFrom][i]), kTag<T>, to + i * step);
  }
  template <int kSum, int kA, int kB>
  void AddProduct() {
    for (int i = 0; i < kMatrixSide; ++i) {
      Vector<T> sum = hn::LoadU(kTag<T>, registers_[kSum][i]);
      for (int k = 0; k < kMatrixSide; ++k)
        K::Add(sum, hn::Set(kTag<T>, registers_[kA][i][k]), hn::LoadU(kTag<T>, registers_[kB][k]));
      hn::StoreU(sum, kTag<T>, registers_[kSum][i]);
    }
  }

 private:
  T registers_[8][kMatrixSide][kMatrixSide];
#endif
};

// Adds the product of two matrices of a, one below the other, and two of b, side by side, to the registers 0 to 3.
template <typename K, typename T>
XLA_INLINE void AddFourProducts(MatrixUnit<K>& unit, const T* a, int64_t a_step, const T* b) {
  unit.template Load<4>(a, a_step, kMatrixSide);
  unit.template Load<6>(b, kPanelColumns<T>, kLanes<T>);
  unit.template AddProduct<0, 4, 6>();
  unit.template Load<7>(b + kLanes<T>, kPanelColumns<T>, kLanes<T>);
  unit.template AddProduct<1, 4, 7>();
  unit.template Load<5>(a + kMatrixSide * a_step, a_step, kMatrixSide);
  unit.template AddProduct<2, 5, 6>();
  unit.template AddProduct<3, 5, 7>();
}

// Sets the sums of a strip of rows with the first `columns` of a panel. The last steps of the depth come from copies
// that end in zeros.
template <typename K, typename T>
XLA_INLINE void MultiplyMatrices(MatrixUnit<K>& unit, const BlockProduct& block, const T* a, int64_t a_step, const T* b,
                                 int64_t columns, T* sums) {
  constexpr int kWidth = kPanelColumns<T>;
  const int64_t rest = block.depth % kMatrixSide, whole = block.depth - rest;
  HWY_ALIGN T last_a[kMatrixStrip][kMatrixSide], last_b[kMatrixSide][kWidth];
  if (rest > 0) {
    __builtin_memset(last_a, 0, sizeof(last_a));
    __builtin_memset(last_b, 0, sizeof(last_b));
    for (int i = 0; i < kMatrixStrip; ++i) __builtin_memcpy(last_a[i], a + i * a_step + whole, rest * sizeof(T));
    __builtin_memcpy(last_b, b + whole * kWidth, rest * sizeof(last_b[0]));
  }
  for (int j = 0; j < columns; j += 2 * kLanes<T>) {
    Unrolled<4>([&](auto n) XLA_INLINE_LAMBDA { unit.template Clear<n>(); });
    for (int64_t k = 0; k < whole; k += kMatrixSide) {
      for (int i = 0; i < kMatrixSide / 2 && block.upcoming->next != block.upcoming->end; ++i)
        __builtin_prefetch(*block.upcoming->next++, 0, 2);
      AddFourProducts(unit, a + k, a_step, b + k * kWidth + j);
    }
    if (rest > 0) AddFourProducts(unit, last_a[0], kMatrixSide, last_b[0] + j);
    Unrolled<4>([&](auto n) XLA_INLINE_LAMBDA {
      unit.template Store<n>(sums + n / 2 * kMatrixSide * kWidth + j + n % 2 * kLanes<T>, kWidth);
    });
  }
  for (int i = 0; K::kBias != 0 && i < kMatrixStrip * kWidth; i += kLanes<T>)
    hn::Store(hn::Load(kTag<T>, sums + i) + hn::Set(kTag<T>, a[i / kWidth * a_step + block.depth]), kTag<T>, sums + i);
}

}  // namespace
}  // namespace xla::kernels
