// As much of the wire format of protocol buffers as the C API needs.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace xla::pjrt {

// Refers to the bytes that it was read from. A field that is absent reads as 0 or as empty.
class Message {
 public:
  static absl::StatusOr<Message> Read(std::string_view bytes);

  uint64_t Integer(int number) const;
  std::string_view Bytes(int number) const;
  std::vector<std::string_view> RepeatedBytes(int number) const;
  absl::StatusOr<Message> Child(int number) const { return Read(Bytes(number)); }
  // Of a repeated field of integers, packed or not.
  absl::StatusOr<std::vector<int64_t>> RepeatedIntegers(int number) const;

 private:
  struct Field {
    uint64_t number;
    uint64_t integer;
    std::string_view bytes;
    bool is_integer;
  };
  std::vector<Field> fields_;
};

// These append a field to a message.
void WriteInteger(std::string& message, int number, uint64_t value);
void WriteBytes(std::string& message, int number, std::string_view bytes);

}  // namespace xla::pjrt
