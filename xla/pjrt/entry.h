// How the functions of the C API are written. Each file fills the slots of its own topic.
#pragma once

#include <exception>
#include <new>
#include <string>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "xla/base/stack.h"
#include "xla/pjrt/api.h"
#include "xla/pjrt/c/pjrt_c_api.h"

namespace xla::pjrt {

void DefineEvents(PJRT_Api& api);
void DefineClients(PJRT_Api& api);
void DefineTopologies(PJRT_Api& api);
void DefineBuffers(PJRT_Api& api);
void DefineTransfers(PJRT_Api& api);
void DefineExecutables(PJRT_Api& api, BytecodePrinter printer);
void DefineExecution(PJRT_Api& api);
void DefineLayouts(PJRT_Api& api);
void DefineProfiler(PJRT_Api& api);

// Null for success. The caller of the C API destroys it.
PJRT_Error* NewError(absl::Status status);

// `Body` is a lambda without captures that takes the arguments by reference, and returns a status or nothing.
template <typename Args, typename Body>
void Define(PJRT_Error* (*&slot)(Args*), Body /*body*/) {
  slot = [](Args* args) -> PJRT_Error* {
    try {
      if constexpr (std::is_void_v<decltype(Body()(*args))>) {
        Body()(*args);
        return nullptr;
      } else {
        return NewError(Body()(*args));
      }
    } catch (const std::bad_alloc&) {
      return NewError(absl::ResourceExhaustedError("out of memory"));
    } catch (const std::exception& exception) {
      return NewError(absl::InternalError(exception.what()));
    }
  };
}

// For an entry that reads, compiles or prints a program.
template <typename Args, typename Body>
void DefineWithLargeStack(PJRT_Error* (*&slot)(Args*), Body /*body*/) {
  Define(slot, [](Args& args) { return WithLargeStack([&] { return Body()(args); }); });
}

// From the fields in which the front end gives a status.
template <typename Args>
absl::Status StatusIn(const Args& args) {
  if (args.error_code == PJRT_Error_Code_OK) return absl::OkStatus();
  return {static_cast<absl::StatusCode>(args.error_code), {args.error_message, args.error_message_size}};
}

// Links in an extension that lives as long as the process.
template <typename Extension>
Extension& AddExtension(PJRT_Api& api, PJRT_Extension_Type type) {
  static Extension extension{};
  extension.base = {sizeof(Extension), type, api.extension_start};
  api.extension_start = &extension.base;
  return extension;
}

// Hands out the elements of a string or a list that outlives the call.
template <typename Range, typename Element>
void Lend(Range&& range, Element*& data, size_t& size) {
  data = range.data();
  size = range.size();
}

// Hands over bytes, with an opaque owner and the function that destroys it.
template <typename Owner>
void Give(std::string bytes, const char*& data, size_t& size, Owner*& owner, void (*&deleter)(Owner*)) {
  auto* kept = new std::string(std::move(bytes));
  Lend(*kept, data, size);
  owner = reinterpret_cast<Owner*>(kept);
  deleter = [](Owner* given) { delete reinterpret_cast<std::string*>(given); };
}

}  // namespace xla::pjrt
