// The limits on a whole program. Those on one shape or chain of calls are in limits.h.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "xla/base/status.h"
#include "xla/ir/shape.h"

namespace xla {

inline constexpr int64_t kMaxTextBytes = int64_t{1} << 32;
// Each of these two allows a module of about 2 GB.
inline constexpr int64_t kMaxInstructions = int64_t{1} << 22;
// Every instruction holds its own shape, so ten characters that copy a large tuple take megabytes.
inline constexpr int64_t kMaxTupleElementsInProgram = int64_t{1} << 24;

// At all levels.
inline int64_t TupleElementsIn(const Shape& shape) {
  int64_t count = 0;
  for (const Shape& element : shape.tuple_shapes()) count += 1 + TupleElementsIn(element);
  return count;
}

class ProgramSize {
 public:
  // Counts an instruction of that shape, and fails once the program is too large.
  absl::Status Add(const Shape& shape) {
    if (++instructions_ > kMaxInstructions) {
      return InvalidArgument("the program is too large; the limit is ", kMaxInstructions, " instructions");
    }
    tuple_elements_ += TupleElementsIn(shape);
    if (tuple_elements_ > kMaxTupleElementsInProgram) {
      return InvalidArgument("the program is too large; the limit is ", kMaxTupleElementsInProgram,
                             " tuple elements in the shapes of all its instructions");
    }
    return absl::OkStatus();
  }

 private:
  int64_t instructions_ = 0;
  int64_t tuple_elements_ = 0;
};

}  // namespace xla
