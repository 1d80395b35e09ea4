#include "xla/pjrt/wire_format.h"

#include <algorithm>

#include "xla/base/status.h"

namespace xla::pjrt {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
constexpr int kTypeBits = 3;

absl::Status Malformed() { return absl::DataLossError("a protocol buffer is malformed"); }

absl::StatusOr<uint64_t> TakeVarint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return Malformed();
}

void WriteVarint(std::string& message, uint64_t value) {
  for (; value >= 0x80; value >>= 7) message += static_cast<char>(value | 0x80);
  message += static_cast<char>(value);
}

}  // namespace

absl::StatusOr<Message> Message::Read(std::string_view bytes) {
  Message message;
  while (!bytes.empty()) {
    ASSIGN_OR_RETURN(const uint64_t tag, TakeVarint(bytes));
    Field field{.number = tag >> kTypeBits};
    const uint64_t type = tag & ((1 << kTypeBits) - 1);
    field.is_integer = type == kVarint;
    uint64_t size = type == kFixed64 ? 8 : type == kFixed32 ? 4 : 0;
    if (type == kVarint || type == kDelimited) {
      ASSIGN_OR_RETURN((type == kVarint ? field.integer : size), TakeVarint(bytes));
    } else if (size == 0) {
      return Malformed();
    }
    if (size > bytes.size()) return Malformed();
    field.bytes = bytes.substr(0, size);
    bytes.remove_prefix(size);
    message.fields_.push_back(field);
  }
  return message;
}

uint64_t Message::Integer(int number) const {
  const auto found = std::ranges::find(fields_, number, &Field::number);
  return found == fields_.end() ? 0 : found->integer;
}

std::string_view Message::Bytes(int number) const {
  const auto found = std::ranges::find(fields_, number, &Field::number);
  return found == fields_.end() ? "" : found->bytes;
}

std::vector<std::string_view> Message::RepeatedBytes(int number) const {
  std::vector<std::string_view> values;
  for (const Field& field : fields_) {
    if (field.number == number) values.push_back(field.bytes);
  }
  return values;
}

absl::StatusOr<std::vector<int64_t>> Message::RepeatedIntegers(int number) const {
  std::vector<int64_t> values;
  for (const Field& field : fields_) {
    if (field.number != number) continue;
    if (field.is_integer) values.push_back(static_cast<int64_t>(field.integer));
    for (std::string_view packed = field.bytes; !packed.empty();) {
      ASSIGN_OR_RETURN(values.emplace_back(), TakeVarint(packed));
    }
  }
  return values;
}

void WriteInteger(std::string& message, int number, uint64_t value) {
  WriteVarint(message, number << kTypeBits | kVarint);
  WriteVarint(message, value);
}

void WriteBytes(std::string& message, int number, std::string_view bytes) {
  WriteVarint(message, number << kTypeBits | kDelimited);
  WriteVarint(message, bytes.size());
  message += bytes;
}

}  // namespace xla::pjrt
