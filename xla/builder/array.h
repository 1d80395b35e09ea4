// Dense row-major arrays on the host, for writing constants and expected values.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <numeric>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"

namespace xla {

// As in std::vector, sizes must not be negative, and indices are not checked.
template <typename T, int kRank>
class DenseArray {
 public:
  using Index = std::array<int64_t, kRank>;

  explicit DenseArray(Index dimensions, T value = T())
      : dimensions_(dimensions),
        values_(std::accumulate(dimensions.begin(), dimensions.end(), int64_t{1}, std::multiplies<>()), value) {}

  absl::Span<const int64_t> dimensions() const { return dimensions_; }
  int64_t num_elements() const { return static_cast<int64_t>(values_.size()); }
  absl::Span<const T> values() const { return values_; }

  template <typename... Indices>
    requires(sizeof...(Indices) == kRank)
  T& operator()(Indices... index) {
    return values_[Offset({static_cast<int64_t>(index)...})];
  }
  template <typename... Indices>
    requires(sizeof...(Indices) == kRank)
  const T& operator()(Indices... index) const {
    return values_[Offset({static_cast<int64_t>(index)...})];
  }

  void Fill(T value) { std::fill(values_.begin(), values_.end(), value); }
  // first, first + 1, ... in row-major order.
  void FillIota(T first) { std::iota(values_.begin(), values_.end(), first); }

 private:
  int64_t Offset(const Index& index) const {
    int64_t offset = 0;
    for (int d = 0; d < kRank; ++d) offset = offset * dimensions_[d] + index[d];
    return offset;
  }

  Index dimensions_;
  absl::InlinedVector<T, 1> values_;  // std::vector would pack bools.
};

namespace array_internal {

template <typename T>
using List = std::initializer_list<T>;

// The length of the longest list at each level of nesting.
template <typename T>
void Measure(const T&, int64_t*) {}
template <typename T>
void Measure(List<T> list, int64_t* sizes) {
  *sizes = std::max(*sizes, static_cast<int64_t>(list.size()));
  for (const T& item : list) Measure(item, sizes + 1);
}
template <int kRank, typename T>
std::array<int64_t, kRank> Extents(List<T> list) {
  std::array<int64_t, kRank> sizes = {};
  Measure(list, sizes.data());
  return sizes;
}

template <typename Array, typename T, typename... Indices>
void Store(Array& array, const T& value, Indices... index) {
  array(index...) = value;
}
template <typename Array, typename T, typename... Indices>
void Store(Array& array, List<T> list, Indices... index) {
  int64_t i = 0;
  for (const T& item : list) Store(array, item, index..., i++);
}

}  // namespace array_internal

// As in a C array's initialiser, a list that is shorter than the others is completed with zeros.
template <typename T>
class Array2D : public DenseArray<T, 2> {
 public:
  Array2D(int64_t n1, int64_t n2, T value = T()) : DenseArray<T, 2>({n1, n2}, value) {}
  Array2D(array_internal::List<array_internal::List<T>> rows) : DenseArray<T, 2>(array_internal::Extents<2>(rows)) {
    array_internal::Store(*this, rows);
  }

  int64_t height() const { return this->dimensions()[0]; }
  int64_t width() const { return this->dimensions()[1]; }
};

template <typename T>
class Array4D : public DenseArray<T, 4> {
  template <typename Item>
  using List = array_internal::List<Item>;

 public:
  Array4D(int64_t n1, int64_t n2, int64_t n3, int64_t n4, T value = T()) : DenseArray<T, 4>({n1, n2, n3, n4}, value) {}
  Array4D(List<List<List<List<T>>>> values) : DenseArray<T, 4>(array_internal::Extents<4>(values)) {
    array_internal::Store(*this, values);
  }
};

// Evenly spaced values from `first` to `last`, in row-major order.
template <typename T = float>
std::unique_ptr<Array2D<T>> MakeLinspaceArray2D(double first, double last, int64_t n1, int64_t n2) {
  auto array = std::make_unique<Array2D<T>>(n1, n2);
  const auto steps = static_cast<double>(std::max<int64_t>(n1 * n2 - 1, 1));
  for (int64_t i = 0; i < n1 * n2; ++i) {
    (*array)(i / n2, i % n2) = static_cast<T>(first + (last - first) * static_cast<double>(i) / steps);
  }
  return array;
}

}  // namespace xla
