// A value on the host: an array, a tuple or a token.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/types/span.h"
#include "xla/ir/shape.h"

namespace xla {

// Elements are stored row-major whatever layout the shape names. Copies share their storage until one is written.
class Literal {
 public:
  Literal() = default;            // The empty tuple.
  explicit Literal(Shape shape);  // Zero bits.
  static Literal Tuple(std::vector<Literal> elements);
  // Scalars of any array type, converted as SetDouble and SetInteger do.
  static Literal FromDouble(PrimitiveType type, double value);
  static Literal FromInteger(PrimitiveType type, int64_t value);

  const Shape& shape() const { return shape_; }
  const std::vector<Literal>& tuple_elements() const { return elements_; }

  const std::byte* untyped_data() const { return bytes_.get(); }
  std::byte* mutable_untyped_data();
  template <typename T>
  absl::Span<const T> data() const {
    return {reinterpret_cast<const T*>(untyped_data()), shape_.bytes() / sizeof(T)};
  }
  template <typename T>
  absl::Span<T> mutable_data() {
    return {reinterpret_cast<T*>(mutable_untyped_data()), shape_.bytes() / sizeof(T)};
  }
  template <typename T>
  T Get(IntSpan index) const {
    return data<T>()[Offset(index)];
  }
  template <typename T>
  void Set(IntSpan index, T value) {
    mutable_data<T>()[Offset(index)] = value;
  }

  // Access to the `i`th element that works for every type, and is too slow for inner loops. The double forms use
  // the real part of a complex number. Integers wrap, and floats round once.
  uint64_t GetBits(int64_t i) const;  // Not for c128.
  void SetBits(int64_t i, uint64_t bits);
  double GetDouble(int64_t i) const;
  void SetDouble(int64_t i, double value);  // For an integer type, `value` must be in int64's range.
  int64_t GetInteger(int64_t i) const;      // Of pred or an integer type. A u64 keeps its bits.
  void SetInteger(int64_t i, int64_t value);

  // The same bytes under another array shape of the same size.
  Literal Reinterpreted(Shape shape) const;
  // Whether the array has elements, all with the same bits.
  bool IsSplat() const;
  Literal FirstElement() const;

  // Compatible shapes and equal bits.
  bool operator==(const Literal& other) const;
  size_t Hash() const;

 private:
  int64_t Offset(IntSpan index) const;

  Shape shape_;
  std::shared_ptr<std::byte[]> bytes_;
  std::vector<Literal> elements_;
};

}  // namespace xla
