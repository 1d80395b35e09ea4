// Handlers written against XLA's foreign function interface, as custom-call targets. Any thread may call.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "xla/ffi/api/c_api.h"

namespace xla::ffi {

// `instantiate` is called when a program is compiled, and `prepare` and `initialize` once in each run. Only `execute`
// is required. See CustomCallTarget for `needs_callers_thread`.
absl::Status RegisterHandler(std::string_view name, const XLA_FFI_Handler_Bundle& stages,
                             bool needs_callers_thread = false);

// Says how to destroy the states of a type. If `id` is 0, it gets a fresh value.
void RegisterType(XLA_FFI_TypeId& id, const XLA_FFI_TypeInfo* info);

struct UserData {
  int64_t type_id;
  void* data;
};

// Gives data to the programs that run on this thread while it lives, and then restores what it found.
class ScopedUserData {
 public:
  static absl::Span<const UserData> Current();

  explicit ScopedUserData(absl::Span<const UserData> data);
  ~ScopedUserData();

  ScopedUserData(const ScopedUserData&) = delete;
  ScopedUserData& operator=(const ScopedUserData&) = delete;

 private:
  absl::Span<const UserData> outer_;
};

}  // namespace xla::ffi
