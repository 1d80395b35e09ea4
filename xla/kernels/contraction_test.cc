#include "xla/kernels/contraction.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "xla/kernels/test_support.h"

namespace xla::kernels {
namespace {

using enum Element;

// Of the values in the tests, whose floats are whole numbers unless they are f32 or f64.
template <typename T>
T Stored(Element element, double x) {
  if constexpr (std::is_same_v<T, uint16_t>) {
    const uint32_t bits = std::bit_cast<uint32_t>(static_cast<float>(x));
    if (element == kBf16 || x == 0) return bits >> 16;
    return (bits >> 16 & 0x8000) | (((bits & 0x7fffffff) >> 13) - ((127 - 15) << 10));
  }
  return static_cast<T>(x);
}

// An array whose values are also kept as doubles.
class TestArray {
 public:
  TestArray(Element element, int64_t count)
      : values(count), element_(element), memory_(count * kElementBytes[static_cast<int>(element)]) {}

  // With the values as they are now.
  void* Data() {
    WithType([&]<typename T>(T* data) {
      std::ranges::transform(values, data, [&](double x) { return Stored<T>(element_, x); });
    });
    return memory_.data();
  }
  std::vector<double> Read() {
    std::vector<double> read;
    WithType([&](auto* data) { read.assign(data, data + values.size()); });
    return read;
  }

  std::vector<double> values;

 private:
  void WithType(auto visit) {
    const auto as = [&]<typename T>(Element element, T) {
      if (element == element_) visit(static_cast<T*>(memory_.data()));
    };
    as(kF32, float()), as(kF64, double()), as(kS32, int32_t()), as(kS64, int64_t()), as(kBf16, uint16_t());
    as(kF16, uint16_t()), as(kS16, int16_t()), as(kS8, int8_t()), as(kU8, uint8_t());
  }

  Element element_;
  GuardedMemory memory_;
};

void AddProducts(Semiring semiring, const Axis* axis, const Axis* end, const double* a, const double* b, double* c) {
  const auto [size, a_step, b_step, c_step] = *axis;
  for (int64_t i = 0; i < size; ++i, a += a_step, b += b_step, c += c_step) {
    if (axis + 1 != end) {
      AddProducts(semiring, axis + 1, end, a, b, c);
    } else if (semiring == Semiring::kPlusTimes) {
      *c += *a * *b;
    } else {
      *c = semiring == Semiring::kMinPlus ? std::min(*c, *a + *b) : std::max(*c, *a + *b);
    }
  }
}

// Those of TestContexts, the baseline's emulation of the dot-product instructions, and those that the host has.
std::vector<Context> Contexts() {
  static const Machine emulated = [] {
    Machine machine = CpuMachines()[0];
    machine.has_int8_dot = machine.has_bf16_dot = true;
    return machine;
  }();
  std::vector<Context> contexts = TestContexts();
  contexts.push_back({&emulated, nullptr, /*flushes_subnormals=*/true});
  static const std::vector<Machine> extended = [] {
    std::vector<Machine> machines;
    std::ranges::copy_if(CpuMachines(), std::back_inserter(machines), [](auto& each) { return each.runs_on_host(); });
    std::ranges::for_each(machines, DetectX86Extensions);
    return machines;
  }();
  for (const Machine& machine : extended) contexts.push_back({&machine, nullptr, /*flushes_subnormals=*/true});
  return contexts;
}

int64_t Extent(const Axes& axes, int64_t Axis::* stride) {
  int64_t last = 0;
  for (const Axis& axis : axes) last += std::max<int64_t>(axis.size - 1, 0) * axis.*stride;
  return last + 1;
}

// With whole numbers every order of summing is exact. With any others, threads may still change no bit.
// An operand is zero wherever `is_zero` holds of its side and the offset in it.
void Check(Arithmetic arithmetic, const Axes& axes, const std::function<bool(int, int64_t)>& is_zero = {}) {
  Dice dice;
  TestArray a(arithmetic.a, Extent(axes, &Axis::a)), b(arithmetic.b, Extent(axes, &Axis::b)),
      c(arithmetic.c, Extent(axes, &Axis::c));
  const auto fill = [&](TestArray& array, Element element) {
    const int64_t lowest = element == kU8 ? 0 : arithmetic.c == kS32 || element == kS8 ? -128 : -3;
    for (double& x : array.values) x = static_cast<double>(dice.Between(lowest, lowest == -3 ? 3 : lowest + 255));
  };
  fill(a, arithmetic.a), fill(b, arithmetic.b), fill(c, arithmetic.c);
  const auto clear = [&] {
    for (int side = 0; is_zero && side < 2; ++side) {
      for (int64_t i = 0; double& x : (side ? b : a).values) x = is_zero(side, i++) ? 0 : x;
    }
  };
  clear();
  const auto run = [&](const Context& context) {
    EXPECT_TRUE(Contract(context, arithmetic, Simplified(axes), a.Data(), b.Data(), c.Data()).ok());
    return c.Read();
  };

  std::vector<double> expected = c.values;
  const double infinity = arithmetic.semiring == Semiring::kMinPlus ? INFINITY : -INFINITY;
  if (!arithmetic.accumulates) std::ranges::fill(expected, arithmetic.semiring == Semiring::kPlusTimes ? 0 : infinity);
  AddProducts(arithmetic.semiring, axes.data(), axes.data() + axes.size(), a.values.data(), b.values.data(),
              expected.data());
  for (const Context& context : Contexts()) {
    if (context.machine->converts_f16 || (arithmetic.a != kF16 && arithmetic.b != kF16)) {
      EXPECT_TRUE(run(context) == expected) << Describe(context);
    }
  }
  const auto run_in_parts = [&](Context context, int64_t count) {
    const void *a_data = a.Data(), *b_data = b.Data();
    void* c_data = c.Data();
    for (int64_t index = count - 1; index >= 0; --index) {
      context.part = {index, count};
      EXPECT_TRUE(Contract(context, arithmetic, Simplified(axes), a_data, b_data, c_data).ok());
    }
    return c.Read();
  };
  const Context alone = ManyThreads().OneThread();
  const bool has_parts = CanContractInParts(axes) && arithmetic.a != kF16 && arithmetic.b != kF16;
  EXPECT_TRUE(!has_parts || run_in_parts(alone, dice.Between(2, 9)) == expected);
  if (arithmetic.a != kF32 && arithmetic.a != kF64) return;
  for (double& x : a.values) x += dice.Real();
  clear();
  EXPECT_TRUE(!has_parts || run_in_parts(alone, dice.Between(2, 9)) == run(alone));
  for (const Context& context : TestContexts()) {
    if (context.thread_pool && arithmetic.b != kF16) {
      EXPECT_TRUE(run(context) == run(context.OneThread())) << Describe(context);
    }
  }
}

template <typename T>
void Check(const Axes& axes) {
  const Element element = std::is_floating_point_v<T> ? (sizeof(T) == 4 ? kF32 : kF64) : sizeof(T) == 4 ? kS32 : kS64;
  Check({element, element, element}, axes);
}

// Bits 0, 1 and 2 of `transposes` turn a, b and c.
Axes MatrixProduct(int64_t batch, int64_t m, int64_t n, int64_t k, int transposes) {
  const bool a = transposes & 1, b = transposes & 2, c = transposes & 4;
  return {{batch, m * k, k * n, m * n},
          {m, a ? 1 : k, 0, c ? 1 : n},
          {n, 0, b ? k : 1, c ? m : 1},
          {k, a ? m : 1, b ? 1 : n, 0}};
}

TEST(Contraction, SimplifiedMergesAxesThatContinueEachOther) {
  EXPECT_EQ(Simplified({{4, 1, 6, 0}, {3, 4, 0, 6}, {1, 9, 9, 9}, {6, 0, 1, 1}, {2, 12, 0, 18}}),
            (Axes{{6, 4, 0, 6}, {6, 0, 1, 1}, {4, 1, 6, 0}}));
  EXPECT_EQ(Simplified({{3, 4, 0, 6}, {2, 13, 0, 18}}).size(), 2);
}

TEST(Contraction, EveryShapeOfTile) {
  Dice dice;
  for (int i = 0; i < 160; ++i) {
    const int64_t m = dice.Between(1, 20), n = dice.Between(1, 80), k = dice.Between(1, 20);
    SCOPED_TRACE(testing::Message() << m << " x " << n << " x " << k << ", case " << i);
    (i / 8 % 2 ? Check<float> : Check<double>)(MatrixProduct(dice.Between(1, 3), m, n, k, i % 8));
  }
}

TEST(Contraction, SeveralBlocksInEveryTransposition) {
  for (int transposes = 0; transposes < 8; ++transposes) {
    SCOPED_TRACE(transposes);
    Check<float>(MatrixProduct(1, 53, 401, 70, transposes));
    Check<double>(MatrixProduct(2, 29, 75, 790, transposes));
  }
  Check<float>(MatrixProduct(1, 7, 2100, 530, 0));
  Check<float>(MatrixProduct(1, 3, 512, 300, 0));
  Check<float>(MatrixProduct(1, 103, 400, 72, 1));
  Check<float>(MatrixProduct(1, 1000, 32, 27, 0));
}

TEST(Contraction, LongSumsOfSmallResults) {
  for (int transposes = 0; transposes < 8; ++transposes) Check<float>(MatrixProduct(2, 5, 17, 4099, transposes));
  Check<double>({{16, 1, 1, 1}, {3, 16, 0, 16}, {5000, 16, 16, 0}});
  Check<float>({{9000, 1, 1, 0}});
}

TEST(Contraction, FewColumnsOrRows) {
  for (int64_t few = 1; few <= 7; ++few) {
    for (const int64_t k : {64, 107, 777}) {
      Check<float>(MatrixProduct(1, 53, few, k, 0));
      Check<double>(MatrixProduct(2, few, 41, k, 2));
      Check<float>(MatrixProduct(1, 3 * few, 130 + 2 * few, k / 2, 0));
    }
  }
  // Three filters, whose windows are runs of whole vectors.
  Check<float>({{20, 16, 0, 3}, {3, 0, 48, 1}, {3, 400, 144, 0}, {48, 1, 1, 0}});
}

TEST(Contraction, SlidingWindows) {
  // 3 x 3 windows over [2, 12, 11, 5] with 20 filters, channels last and then first.
  Check<float>({{2, 660, 0, 1800},
                {10, 55, 0, 180},
                {9, 5, 0, 20},
                {20, 0, 1, 1},
                {3, 55, 300, 0},
                {3, 5, 100, 0},
                {5, 1, 20, 0}});
  Check<float>(
      {{2, 660, 0, 1800}, {10, 11, 0, 9}, {9, 1, 0, 1}, {20, 0, 45, 90}, {3, 11, 3, 0}, {3, 1, 1, 0}, {5, 132, 9, 0}});
}

TEST(Contraction, WindowsThatAreWholeGroupsOfSteps) {
  Check<float>({{100, 4, 0, 64}, {64, 0, 1, 1}, {3, 450, 768, 0}, {12, 1, 64, 0}});
  Check<double>({{100, 1, 0, 64}, {64, 0, 1, 1}, {2, 450, 384, 0}, {6, 1, 64, 0}});
}

TEST(Contraction, Lines) {
  const Axes one_filter = {{5003, 1, 0, 1}, {300, 1, 1, 0}};
  const Axes filter_as_a = {{4, 0, 110, 101}, {101, 0, 1, 1}, {7, 1, 1, 0}};
  const Axes filter_per_channel = {{50, 107, 0, 107}, {107, 1, 1, 1}, {9, 107, 107, 0}};
  for (const Axes& axes : {one_filter, filter_as_a, filter_per_channel}) {
    Check<float>(axes);
    Check<double>(axes);
    Check<uint32_t>(axes);
  }
  Check<uint64_t>(MatrixProduct(2, 9, 21, 11, 0));
  Check<uint32_t>(MatrixProduct(2, 9, 21, 11, 3));
}

TEST(Contraction, LinesThatShareAFilter) {
  for (const int64_t channels : {16, 19, 32, 77}) {
    for (const bool accumulates : {false, true}) {
      // Two images of 13 pixels with 7 taps, and the gradient of those taps over 300 pixels.
      const Axes forward = {{2, 20 * channels, 0, 13 * channels},
                            {13, channels, 0, channels},
                            {channels, 1, 1, 1},
                            {7, channels, channels, 0}};
      const Axes gradient = {{7, channels, 0, channels}, {channels, 1, 1, 1}, {300, channels, channels, 0}};
      for (const Element element : {kF32, kF64}) {
        Arithmetic arithmetic = {element, element, element};
        arithmetic.accumulates = accumulates;
        for (const Axes& axes : {forward, gradient}) Check(arithmetic, axes);
      }
    }
  }
}

TEST(Contraction, PairsAreReadInPlaceOrPackedAsPanels) {
  for (const Arithmetic arithmetic : {Arithmetic{kBf16, kBf16, kF32}, {kS16, kS16, kS32}}) {
    for (const int64_t depth : {64, 65, 1602}) {
      for (const int transposes : {0, 1, 3}) Check(arithmetic, MatrixProduct(2, 101, 88, depth, transposes));
    }
    // Windows of pairs, at even and at odd distances.
    for (const int64_t channels : {6, 7, 16})
      Check(arithmetic,
            {{50, channels, 0, 40}, {40, 0, 1, 1}, {3, 60 * channels, 80 * channels, 0}, {2 * channels, 1, 40, 0}});
  }
}

constexpr Arithmetic kArithmetics[] = {{kF32, kF32, kF32},
                                       {kF64, kF64, kF64},
                                       {kS32, kS32, kS32},
                                       {kS64, kS64, kS64},
                                       {kBf16, kBf16, kF32},
                                       {kF16, kF16, kF32},
                                       {kF32, kBf16, kF32},
                                       {kF32, kS8, kF32},
                                       {kU8, kF16, kF32},
                                       {kS8, kS8, kS32},
                                       {kU8, kS8, kS32},
                                       {kS16, kU8, kS32},
                                       {kS16, kS16, kS32},
                                       {kF32, kF32, kF32, Semiring::kMinPlus},
                                       {kF64, kF64, kF64, Semiring::kMaxPlus}};

TEST(Contraction, EveryArithmeticInEveryMethod) {
  Dice dice;
  for (Arithmetic arithmetic : kArithmetics) {
    SCOPED_TRACE(testing::Message() << "elements " << static_cast<int>(arithmetic.a) << " and "
                                    << static_cast<int>(arithmetic.b));
    for (int i = 0; i < 24; ++i) {
      const int64_t m = dice.Between(1, 60), n = dice.Between(1, 80), k = dice.Between(1, 70);
      SCOPED_TRACE(testing::Message() << m << " x " << n << " x " << k << ", case " << i);
      arithmetic.accumulates = i % 3 == 0;
      Check(arithmetic, MatrixProduct(dice.Between(1, 2), m, n, k, i % 8));
    }
    for (const int transposes : {0, 3}) Check(arithmetic, MatrixProduct(1, 19, 40, 3200, transposes));
    arithmetic.accumulates = true;
    Check(arithmetic, MatrixProduct(1, 50, 300, 131, 0));
    Check(arithmetic, MatrixProduct(1, 3, 5, 2100, 2));
    Check(arithmetic, {{40, 6, 0, 24}, {24, 0, 1, 1}, {3, 300, 432, 0}, {18, 1, 24, 0}});
  }
}

TEST(Contraction, FewRowsAreStreamed) {
  for (Arithmetic arithmetic : kArithmetics) {
    SCOPED_TRACE(testing::Message() << "elements " << static_cast<int>(arithmetic.a) << " and "
                                    << static_cast<int>(arithmetic.b));
    Check(arithmetic, MatrixProduct(1, 1, 300, 803, 0));
    Check(arithmetic, MatrixProduct(2, 259, 3, 131, 1));
    Check(arithmetic, MatrixProduct(1, 23, 200, 1601, 0));
    arithmetic.accumulates = true;
    Check(arithmetic, MatrixProduct(1, 7, 16385, 9, 1));
  }
  for (const int64_t rows : {2, 5, 8, 13, 49, 64}) Check<float>(MatrixProduct(1, rows, 1100, 141, 0));
}

TEST(Contraction, ManyThreadsChangeNoBit) {
  Machine machine = HostMachine();
  machine.streamed_rows = 64;
  machine.level2_bytes = 64 << 10;
  Context many = ManyThreads();
  many.machine = &machine;
  Dice dice;
  // Streams that are cut into ranges of rows, and sums that are cut into parts.
  for (const Axes& axes : {MatrixProduct(1, 25, 270, 968, 0), MatrixProduct(1, 49, 320, 72, 0),
                           MatrixProduct(2, 63, 256, 1603, 1), MatrixProduct(1, 70, 1100, 4500, 2)}) {
    TestArray a(kF32, Extent(axes, &Axis::a)), b(kF32, Extent(axes, &Axis::b)), c(kF32, Extent(axes, &Axis::c));
    for (TestArray* array : {&a, &b, &c}) std::ranges::generate(array->values, [&] { return dice.Real(); });
    const auto run = [&](const Context& context) {
      EXPECT_TRUE(Contract(context, {kF32, kF32, kF32}, Simplified(axes), a.Data(), b.Data(), c.Data()).ok());
      return c.Read();
    };
    EXPECT_TRUE(run(many) == run(many.OneThread())) << axes[1].size << " rows";
  }
}

TEST(Contraction, ARepeatableResultIsTheSameInAnyPartOfTheProduct) {
  constexpr int64_t kRows = 40, kColumns = 300, kDepth = 250;
  constexpr Arithmetic kRepeatable = {.a = kF32, .b = kF32, .c = kF32, .is_repeatable = true};
  Dice dice;
  std::vector<float> a(kColumns * kDepth), whole(kRows * kColumns);
  std::ranges::generate(a, [&] { return dice.Real(); });
  for (const Context& context : TestContexts()) {
    for (const int transposes : {0, 2}) {
      Axes axes = MatrixProduct(1, kRows, kColumns, kDepth, transposes);
      ASSERT_TRUE(Contract(context, kRepeatable, Simplified(axes), a.data(), a.data(), whole.data()).ok());
      for (const auto [rows, columns] : {std::pair{1L, 1L}, {1, kColumns}, {kRows, 3}}) {
        std::vector<float> part = whole;
        std::tie(axes[1].size, axes[2].size) = std::pair(rows, columns);
        ASSERT_TRUE(Contract(context, kRepeatable, Simplified(axes), a.data(), a.data(), part.data()).ok());
        EXPECT_TRUE(part == whole) << rows << " x " << columns;
      }
    }
  }
}

TEST(Contraction, ReadsPanelsInPlace) {
  for (const int64_t width : {8, 16, 64})
    Check<float>({{20, 300, 0, 9 * width}, {9, 0, 300 * width, width}, {width, 0, 1, 1}, {300, 1, width, 0}});
}

TEST(Contraction, TropicalSumsKeepNansAndTheSignsOfZeros) {
  const std::vector<float> a = {-0.0F, 0, 0, -0.0F, NAN, 1, 1, NAN, INFINITY, 1}, b = {-0.0F, -0.0F, -INFINITY, 5};
  for (const Context& context : TestContexts()) {
    for (const Semiring semiring : {Semiring::kMinPlus, Semiring::kMaxPlus}) {
      std::vector<float> c(10);
      ASSERT_TRUE(
          Contract(context, {kF32, kF32, kF32, semiring}, MatrixProduct(1, 5, 2, 2, 2), a.data(), b.data(), c.data())
              .ok());
      for (const int zero : {0, 2})
        EXPECT_TRUE(c[zero] == 0 && std::signbit(c[zero]) == (semiring == Semiring::kMinPlus));
      for (const int nan : {4, 5, 6, 7, 9}) EXPECT_TRUE(std::isnan(c[nan])) << nan;
    }
  }
}

// A NaN in b shows which positions were left out.
TEST(Contraction, LeavesOutTheZerosAtTheEndsOfAMaskedAxis) {
  constexpr int64_t kRows = 9, kColumns = 20, kDepth = 100;
  for (int test = 0; test < 32; ++test) {
    const int64_t begin = test % 4 * 17, end = begin + test / 4 % 4 * 16;
    Axes axes = MatrixProduct(1, kRows, kColumns, kDepth, test / 16);
    const Axis depth = axes.back();
    std::vector<double> a(kRows * kDepth, -0.0), b(kDepth * kColumns, 2), c(kRows * kColumns), expected = c;
    for (int64_t k = begin; k < end; ++k) a[k * depth.a + k % kRows * axes[1].a] = static_cast<double>(k + 1);
    AddProducts(Semiring::kPlusTimes, axes.begin(), axes.end(), a.data(), b.data(), expected.data());
    for (int64_t k = 0; k < kDepth; ++k) b[k * kColumns] = k <= begin - 16 || k >= end + 16 ? NAN : 2;
    axes.pop_back();
    for (const Context& context : TestContexts()) {
      std::ranges::fill(c, 7);
      ASSERT_TRUE(
          ContractMasked(context, {kF64, kF64, kF64}, axes, {depth, nullptr}, a.data(), b.data(), c.data()).ok());
      EXPECT_EQ(c, expected) << "case " << test;
    }
  }
}

TEST(Contraction, MaskedResultsAreZeroOrLeftAlone) {
  Axes axes = MatrixProduct(1, 70, 3, 5, 0);
  const Axis rows = std::exchange(axes[1], {1, 0, 0, 0});
  std::vector<float> a(70 * 5), b(5 * 3, 1), c(70 * 3, 7);
  a[40 * 5] = 2;
  bool is_wanted[70] = {};
  is_wanted[39] = is_wanted[40] = true;
  ASSERT_TRUE(ContractMasked({}, {kF32, kF32, kF32}, axes, {rows, is_wanted}, a.data(), b.data(), c.data()).ok());
  for (int i = 0; i < 70 * 3; ++i) EXPECT_EQ(c[i], i / 3 == 39 ? 0 : i / 3 == 40 ? 2 : 7);
  ASSERT_TRUE(ContractMasked({}, {kF32, kF32, kF32}, axes, {rows, nullptr}, a.data(), b.data(), c.data()).ok());
  for (int i = 0; i < 70 * 3; ++i) EXPECT_EQ(c[i], i / 3 == 40 ? 2 : 0);
}

TEST(Contraction, AnOperandMayBeZeroOutsideABand) {
  const Arithmetic kinds[] = {{kF32, kF32, kF32},
                              {kF64, kF64, kF64},
                              {kBf16, kBf16, kF32},
                              {kS8, kS8, kS32},
                              {kF32, kU8, kF32, Semiring::kPlusTimes, /*accumulates=*/true}};
  Dice dice;
  for (int test = 0; test < 20; ++test) {
    SCOPED_TRACE(test);
    const int banded = test / 5 % 2;
    const int64_t lines = dice.Between(250, 300), depth = dice.Between(250, 300), shape = dice.Between(0, 3);
    const Axes axes = MatrixProduct(dice.Between(1, 2), banded ? 130 : lines, banded ? lines : 130, depth, test % 8);
    Check(kinds[test % 5], axes, [&](int side, int64_t offset) {
      const auto stride = side ? &Axis::b : &Axis::a;
      const int64_t i = offset / (axes[1 + side].*stride) % lines, k = offset / (axes[3].*stride) % depth;
      const bool patterns[] = {k > i, std::abs(i - k) > 5, i >= 100, (lines - i) / 70 != k / 70};
      return side == banded && patterns[shape];
    });
  }
  // Rows that are sorted by group, each with a matrix of its own.
  Check({kF32, kF32, kF32}, {{200, 90, 0, 64}, {64, 0, 1, 1}, {4, 200 * 90, 90 * 64, 0}, {90, 1, 64, 0}},
        [](int side, int64_t offset) { return side == 0 && offset / 90 % 200 / 60 != offset / 90 / 200; });
}

TEST(Contraction, TheLeastIntegerIsNotAZero) {
  const auto check = [&]<typename T, typename Sum>(Element element, T, Element sum, Sum) {
    constexpr int64_t kSide = 256;
    std::vector<T> a(kSide * kSide), b(kSide * kSide, 1);
    std::vector<Sum> c(kSide * kSide);
    a[3 * kSide + 200] = std::numeric_limits<T>::min();
    const Axes axes = Simplified(MatrixProduct(1, kSide, kSide, kSide, 0));
    ASSERT_TRUE(Contract({}, {element, element, sum}, axes, a.data(), b.data(), c.data()).ok());
    EXPECT_EQ(c[3 * kSide], std::numeric_limits<T>::min());
  };
  check(kS8, int8_t(), kS32, int32_t());
  check(kS16, int16_t(), kS32, int32_t());
  check(kS32, int32_t(), kS32, int32_t());
  check(kS64, int64_t(), kS64, int64_t());
}

TEST(Contraction, ZerosOutsideABandStillMeetWhatIsNotFinite) {
  constexpr int64_t kSide = 256;
  std::vector<float> a(kSide * kSide), b(kSide * kSide, 2), c(kSide * kSide);
  for (int64_t i = 0; i < kSide; ++i) a[i * kSide + i] = 3;
  b[200 * kSide + 7] = INFINITY;
  const Axes axes = Simplified(MatrixProduct(1, kSide, kSide, kSide, 0));
  for (const Context& context : TestContexts()) {
    ASSERT_TRUE(Contract(context, {kF32, kF32, kF32}, axes, a.data(), b.data(), c.data()).ok());
    for (int64_t i = 0; i < kSide; ++i) {
      EXPECT_EQ(std::isnan(c[i * kSide + 7]), i != 200);
      EXPECT_EQ(c[i * kSide + 8], 6);
    }
  }
}

TEST(Contraction, RowsOutsideABandStillAddTheirZeros) {
  constexpr int64_t kSide = 256;
  std::vector<float> a(kSide * kSide), b(kSide * kSide, 2);
  for (int64_t i = 0; i < kSide / 4; ++i) a[i * kSide + i] = 3;
  const Axes axes = Simplified(MatrixProduct(1, kSide, kSide, kSide, 0));
  for (const Context& context : TestContexts()) {
    std::vector<float> c(kSide * kSide, -0.0F);
    const Arithmetic adding = {kF32, kF32, kF32, Semiring::kPlusTimes, /*accumulates=*/true};
    ASSERT_TRUE(Contract(context, adding, axes, a.data(), b.data(), c.data()).ok());
    EXPECT_EQ(std::ranges::count_if(c, [](float x) { return std::signbit(x); }), 0);
  }
}

TEST(Contraction, AnEmptySumIsZero) { Check<float>({{40, 1, 0, 40}, {40, 0, 1, 1}, {0, 1, 1, 0}, {3, 7, 7, 0}}); }

}  // namespace
}  // namespace xla::kernels
