#include "xla/kernels/sparse_product.h"

#include <algorithm>
#include <complex>
#include <limits>
#include <type_traits>
#include <vector>

#include "gtest/gtest.h"
#include "xla/kernels/test_support.h"

namespace xla::kernels {
namespace {

// The numbers are small and whole, so every sum is exact.
template <typename T, typename Index, typename Number = T>
void Check(int64_t rows, int64_t depth, int64_t width, int64_t entries, bool has_wild_indices) {
  constexpr int kParts = std::is_same_v<Number, T> ? 1 : 2;
  constexpr auto kType = static_cast<SparseProblem::Type>(2 * std::is_integral_v<T> + (sizeof(T) == 8));
  Dice dice;
  Guarded<T> values(entries * kParts), dense(depth * width * kParts);
  Guarded<Index> starts(rows + 1), columns(entries);
  for (T& x : values) x = dice.Between(-3, 3);
  for (T& x : dense) x = dice.Between(-3, 3);
  for (Index& start : starts) start = dice.Between(0, entries);
  std::ranges::sort(starts);
  for (Index& column : columns) column = dice.Between(0, std::max<int64_t>(depth - 1, 0));
  for (Guarded<Index>* indices : {&starts, &columns}) {
    const Index wild[] = {-1, static_cast<Index>(depth), static_cast<Index>(entries + 1),
                          std::numeric_limits<Index>::min(), std::numeric_limits<Index>::max()};
    for (Index& index : *indices)
      index = has_wild_indices && dice.Between(0, 3) == 0 ? wild[dice.Between(0, 4)] : index;
  }
  std::vector<T> expected(rows * width * kParts);
  const auto numbers = [](auto& array) { return reinterpret_cast<Number*>(array.data()); };
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t k = std::max<int64_t>(starts[row], 0); k < std::min<int64_t>(starts[row + 1], entries); ++k) {
      for (int64_t j = 0; j < width && columns[k] >= 0 && columns[k] < depth; ++j)
        numbers(expected)[row * width + j] += numbers(values)[k] * numbers(dense)[columns[k] * width + j];
    }
  }
  for (const Context& context : TestContexts()) {
    Guarded<T> result(expected.size());
    void* const buffers[] = {values.data(), starts.data(), columns.data(), dense.data(), result.data()};
    MultiplySparse(context, {rows, depth, width, entries, kType, kParts == 2, sizeof(Index) == 8}, buffers);
    ASSERT_EQ(result.Copy(), expected) << Describe(context) << ", width " << width;
  }
}

void CheckEachType(auto... arguments) {
  Check<float, int32_t>(arguments...);
  Check<double, int64_t>(arguments...);
  Check<float, int64_t, std::complex<float>>(arguments...);
  Check<double, int32_t, std::complex<double>>(arguments...);
  Check<uint32_t, int64_t>(arguments...);
  Check<uint64_t, int32_t>(arguments...);
}

TEST(SparseProduct, EveryWidth) {
  for (int64_t width = 0; width <= 100; ++width) CheckEachType(5, 7, width, 20, false);
}

TEST(SparseProduct, ManyRows) {
  CheckEachType(5000, 300, 1, 40'000, false);
  CheckEachType(200, 30, 70, 2000, false);
}

TEST(SparseProduct, EmptyArrays) {
  CheckEachType(0, 3, 2, 4, false);
  CheckEachType(3, 0, 2, 4, false);
  CheckEachType(3, 3, 2, 0, false);
}

TEST(SparseProduct, PassesOverIndicesThatAreOutOfRange) {
  for (const int64_t width : {1, 3, 40}) CheckEachType(100, 20, width, 150, true);
}

}  // namespace
}  // namespace xla::kernels
