#include "xla/text/elements.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <optional>

#include "absl/strings/charconv.h"
#include "xla/base/interruption.h"
#include "xla/ir/float_format.h"

namespace xla::text {
namespace {

void FailOutOfRange(Scanner& in, size_t start, PrimitiveType type) {
  in.Rewind(start);
  const std::string_view rest = in.Rest();
  in.Fail("the constant ", Quote(rest.substr(0, rest.find_first_of(",)}]> \r\n"))), " is out of range for ",
          TypeName(type));
}

// Decimal or hexadecimal. Gives nothing if it needs more than 64 bits.
std::optional<uint64_t> ReadMagnitude(Scanner& in) {
  const int base = in.Take("0x") ? 16 : 10;
  const size_t start = in.Offset();
  const std::string_view rest = in.Rest();
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value, base);
  if (error == std::errc::invalid_argument) in.FailExpecting("an integer element of the constant");
  in.Rewind(start + (end - rest.data()));
  return error == std::errc() ? std::optional(value) : std::nullopt;
}

uint64_t AllOnes(int bits) { return ~uint64_t{0} >> (64 - bits); }

uint64_t ReadIntegerBits(Scanner& in, PrimitiveType type) {
  const size_t start = in.Offset();
  const bool is_bits = in.Rest().starts_with("0x");
  const bool negative = in.Take('-');
  const std::optional<uint64_t> magnitude = ReadMagnitude(in);
  const uint64_t ones = AllOnes(BitWidth(type));
  const uint64_t limit = IsSigned(type) && !is_bits ? ones / 2 + negative : negative ? 0 : ones;
  if (!magnitude || *magnitude > limit) {
    FailOutOfRange(in, start, type);
    return 0;
  }
  return negative ? -*magnitude : *magnitude;
}

uint64_t ReadNanBits(Scanner& in, PrimitiveType type, bool negative) {
  const size_t start = in.Offset();
  const FloatFormat format = FormatOf(type);
  if (format.specials == FloatFormat::kNone) in.Fail("a constant of type ", TypeName(type), " cannot be nan");
  if (format.specials != FloatFormat::kIeee) return EncodeNarrowFloat(type, negative ? -NAN : NAN);
  uint64_t payload = uint64_t{1} << (format.mantissa_bits - 1);
  if (in.Take('(')) {
    payload = ReadMagnitude(in).value_or(0);
    in.Expect(')');
    if (payload == 0 || payload > AllOnes(format.mantissa_bits)) {
      in.FailAt(start, InvalidArgument("the payload of nan is out of range for ", TypeName(type)));
    }
  }
  return uint64_t{negative} << (BitWidth(type) - 1) | AllOnes(format.exponent_bits) << format.mantissa_bits | payload;
}

// Sets `overflowed` if a finite number is too large for Float.
template <typename Float>
Float ReadDecimal(Scanner& in, bool& overflowed) {
  const size_t start = in.Offset();
  const std::string_view rest = in.Rest();
  Float value = 0;
  const auto [end, error] = absl::from_chars(rest.data(), rest.data() + rest.size(), value);
  if (error == std::errc::invalid_argument) in.FailExpecting("a number as an element of the constant");
  in.Rewind(start + (end - rest.data()));
  overflowed = error == std::errc::result_out_of_range && std::abs(value) > 1;
  return value;
}

uint64_t ReadFloatBits(Scanner& in, PrimitiveType type) {
  const size_t start = in.Offset();
  if (in.Rest().starts_with("0x")) return ReadIntegerBits(in, type);
  if (in.Take("nan")) return ReadNanBits(in, type, /*negative=*/false);
  if (in.Take("-nan")) return ReadNanBits(in, type, /*negative=*/true);
  in.Take('+');
  bool overflowed = false;
  uint64_t bits = 0;
  if (type == F32) {
    bits = std::bit_cast<uint32_t>(ReadDecimal<float>(in, overflowed));
  } else if (const auto value = ReadDecimal<double>(in, overflowed); type == F64) {
    bits = std::bit_cast<uint64_t>(value);
  } else {
    bits = EncodeNarrowFloat(type, value);
    // The bits of a type that saturates do not show that a value rounds up and out of its range.
    const double rounded = std::abs(DecodeNarrowFloat(type, bits));
    const bool saturates =
        FormatOf(type).specials == FloatFormat::kNone && std::abs(value) > rounded && rounded > 1 &&
        std::abs(value) - rounded >= std::ldexp(0.5, std::ilogb(rounded) - FormatOf(type).mantissa_bits) &&
        bits == EncodeNarrowFloat(type, 2 * value);
    const bool fits = std::isfinite(rounded) && !saturates;
    overflowed = overflowed || (std::isfinite(value) && !fits);
  }
  if (overflowed) FailOutOfRange(in, start, type);
  return bits;
}

void ReadDimension(Scanner& in, Literal& array, int64_t dimension, char open, char close, int64_t& next) {
  const Shape& shape = array.shape();
  constexpr int64_t kElementsPerPoll = 1024;
  if (next % kElementsPerPoll == 0) StopIfInterrupted();
  if (dimension == shape.rank()) return ReadElement(in, array, next++);
  const size_t start = in.Offset();
  const int64_t size = shape.dimensions(dimension);
  int64_t count = 0;
  in.List(open, close, [&] {
    if (++count > size) return in.Fail("too many elements in dimension ", dimension, " of a constant of shape ", shape);
    ReadDimension(in, array, dimension + 1, open, close, next);
  });
  // "{}" will do for any empty array.
  if (count < size && (count > 0 || shape.elements() > 0)) {
    in.FailAt(start, InvalidArgument("too few elements in dimension ", dimension, " of a constant of shape ", shape));
  }
}

}  // namespace

void ReadElement(Scanner& in, Literal& array, int64_t i) {
  const PrimitiveType type = array.shape().element_type();
  if (IsComplex(type)) {
    in.Expect('(');
    for (const int64_t part : {0, 1}) {
      const uint64_t bits = ReadFloatBits(in, ComponentType(type));
      if (type == C64) {
        array.mutable_data<uint32_t>()[2 * i + part] = bits;
      } else {
        array.mutable_data<uint64_t>()[2 * i + part] = bits;
      }
      in.Expect(part == 0 ? ',' : ')');
    }
  } else if (IsFloat(type)) {
    array.SetBits(i, ReadFloatBits(in, type));
  } else if (type == PRED && in.TakeWord("true")) {
    array.SetBits(i, 1);
  } else if (type != PRED || !in.TakeWord("false")) {
    array.SetBits(i, ReadIntegerBits(in, type));
  }
}

Literal ReadArray(Scanner& in, const Shape& shape, char open, char close) {
  // Every element takes a character, so a short text cannot ask for much memory.
  if (shape.elements() > in.Rest().size()) in.Fail("too few elements for a constant of shape ", shape);
  if (!in.ok()) return {};
  Literal array(shape);
  int64_t next = 0;
  ReadDimension(in, array, 0, open, close, next);
  return array;
}

}  // namespace xla::text
