// Lets an entry point ignore how small its caller's stack is. Reading, compiling and running recurse as deep as a
// program nests, and generated code keeps tiles on the stack.
#pragma once

#include <optional>
#include <type_traits>
#include <utility>

#include "absl/functional/function_ref.h"

namespace xla {

namespace stack_internal {

bool HasLargeStack();
void CallOnAnotherStack(absl::FunctionRef<void()> body);

}  // namespace stack_internal

// Returns what `body` does when called with at least 7 MiB of stack free. It costs a few nanoseconds. A thread that has
// less is lent another stack, so thread-local state, locks and exceptions work as in any call.
template <typename Body, typename Result = std::invoke_result_t<Body>>
Result WithLargeStack(Body&& body) {
  if (stack_internal::HasLargeStack()) [[likely]] {
    return body();
  }
  if constexpr (std::is_void_v<Result>) {
    stack_internal::CallOnAnotherStack(body);
  } else {
    std::optional<Result> result;
    stack_internal::CallOnAnotherStack([&] { result.emplace(body()); });
    return *std::move(result);
  }
}

}  // namespace xla
