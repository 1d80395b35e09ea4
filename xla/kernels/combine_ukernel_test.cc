#include "xla/kernels/combine_ukernel.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <type_traits>

#include "gtest/gtest.h"
#include "xla/kernels/test_support.h"

namespace xla::kernels {
namespace {

// In place, on whole vectors and a tail.
template <typename T, typename Reference>
void Check(CombineLoop loop, Reference reference) {
  constexpr int64_t kCount = 203;
  constexpr double kFloats[] = {0.0, -0.0, 1.5, -3, INFINITY, NAN};
  Dice dice;
  Guarded<T> a(kCount), b(kCount);
  for (Guarded<T>* array : {&a, &b}) {
    for (T& x : *array) x = std::is_integral_v<T> ? static_cast<T>(dice.Bits()) : T(kFloats[dice.Between(0, 5)]);
  }
  const std::vector<T> before = a.Copy();
  loop(a.data(), a.data(), b.data(), kCount * sizeof(T));
  for (int64_t i = 0; i < kCount; ++i) {
    const auto expected = static_cast<T>(reference(before[i], b[i]));
    ASSERT_TRUE(std::isnan(expected) ? std::isnan(a[i])
                                     : a[i] == expected && std::signbit(a[i]) == std::signbit(expected))
        << +before[i] << " and " << +b[i] << " gave " << +a[i];
  }
}

template <typename T>
void CheckArithmetic(const Machine& machine) {
  using Ring = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto& loops = TableFor<ArithmeticLoops<T>>(machine);
  auto less = [](T a, T b) { return a < b || (a == b && std::signbit(a)); };
  Check<T>(loops.add, std::plus<Ring>());
  Check<T>(loops.multiply, std::multiplies<Ring>());
  Check<T>(loops.maximum, [&](T a, T b) { return std::isnan(b) || less(a, b) ? b : a; });
  Check<T>(loops.minimum, [&](T a, T b) { return std::isnan(b) || less(b, a) ? b : a; });
}

TEST(Combine, EveryOperationAndType) {
  for (const Context& context : TestContexts()) {
    SCOPED_TRACE(Describe(context));
    for (const auto check :
         {CheckArithmetic<int8_t>, CheckArithmetic<int16_t>, CheckArithmetic<int32_t>, CheckArithmetic<int64_t>,
          CheckArithmetic<uint8_t>, CheckArithmetic<uint16_t>, CheckArithmetic<uint32_t>, CheckArithmetic<uint64_t>,
          CheckArithmetic<float>, CheckArithmetic<double>}) {
      check(*context.machine);
    }
    const auto& loops = TableFor<BitwiseLoops>(*context.machine);
    Check<uint8_t>(loops.bit_and, std::bit_and());
    Check<uint8_t>(loops.bit_or, std::bit_or());
    Check<uint8_t>(loops.bit_xor, std::bit_xor());
  }
}

}  // namespace
}  // namespace xla::kernels
