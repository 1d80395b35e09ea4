#include "xla/kernels/contraction.h"

#include <algorithm>
#include <vector>

#include "gtest/gtest.h"
#include "xla/kernels/test_support.h"

namespace xla::kernels {
namespace {

template <typename T>
void AddProducts(const Axis* axis, const Axis* end, const T* a, const T* b, T* c) {
  const auto [size, a_step, b_step, c_step] = *axis;
  for (int64_t i = 0; i < size; ++i, a += a_step, b += b_step, c += c_step) {
    axis + 1 == end ? static_cast<void>(*c += *a * *b) : AddProducts(axis + 1, end, a, b, c);
  }
}

int64_t Extent(const Axes& axes, int64_t Axis::* stride) {
  int64_t last = 0;
  for (const Axis& axis : axes) last += std::max<int64_t>(axis.size - 1, 0) * axis.*stride;
  return last + 1;
}

// With small whole numbers every order of summing is exact. With any others, threads may still change no bit.
template <typename T>
void Check(const Axes& axes) {
  Dice dice;
  Guarded<T> a(Extent(axes, &Axis::a)), b(Extent(axes, &Axis::b));
  auto run = [&](const Context& context) {
    Guarded<T> c(Extent(axes, &Axis::c));
    EXPECT_TRUE(Contract(context, Simplified(axes), a.data(), b.data(), c.data()).ok());
    return c.Copy();
  };
  for (Guarded<T>* array : {&a, &b}) std::ranges::generate(*array, [&] { return dice.Between(-3, 3); });
  std::vector<T> expected(Extent(axes, &Axis::c));
  AddProducts(axes.data(), axes.data() + axes.size(), a.data(), b.data(), expected.data());
  for (const Context& context : TestContexts()) EXPECT_TRUE(run(context) == expected) << Describe(context);
  if (std::is_integral_v<T>) return;
  for (T& x : a) x += dice.Real();
  for (const Context& context : TestContexts()) {
    if (context.thread_pool) {
      EXPECT_TRUE(run(context) == run(context.OneThread())) << Describe(context);
    }
  }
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

TEST(Contraction, AnEmptySumIsZero) { Check<float>({{40, 1, 0, 40}, {40, 0, 1, 1}, {0, 1, 1, 0}, {3, 7, 7, 0}}); }

}  // namespace
}  // namespace xla::kernels
