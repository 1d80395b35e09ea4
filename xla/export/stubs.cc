// What an exported program has in place of the compiled parts of Abseil, which exist only as shared libraries, and of
// the largest parts of libstdc++. Its errors are codes without messages, and such a status is just an integer.
//
// If a kernel starts to use another function of Abseil, export_test fails to link and names it.
#include <cstdlib>
#include <exception>
#include <initializer_list>
#include <string>
#include <string_view>

#include "absl/base/internal/throw_delegate.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace absl {
ABSL_NAMESPACE_BEGIN

Status::Status(StatusCode code, std::string_view /*message*/) : rep_(CodeToInlinedRep(code)) {}
void status_internal::StatusRep::Unref() const {}
StatusCode status_internal::MapToLocalCode(int value) { return static_cast<StatusCode>(value); }
void internal_statusor::Helper::HandleInvalidStatusCtorArg(Status* /*status*/) { std::abort(); }
void internal_statusor::Helper::Crash(const Status& /*status*/) { std::abort(); }
void base_internal::ThrowStdOutOfRange(const char* /*message*/) { std::abort(); }

Status CancelledError(std::string_view message) { return {StatusCode::kCancelled, message}; }
Status InternalError(std::string_view message) { return {StatusCode::kInternal, message}; }
Status InvalidArgumentError(std::string_view message) { return {StatusCode::kInvalidArgument, message}; }
Status ResourceExhaustedError(std::string_view message) { return {StatusCode::kResourceExhausted, message}; }
Status UnimplementedError(std::string_view message) { return {StatusCode::kUnimplemented, message}; }
Status ErrnoToStatus(int /*error*/, std::string_view message) { return {StatusCode::kUnknown, message}; }

// These only ever make the messages.
std::string StrCat(const AlphaNum&, const AlphaNum&) { return {}; }
std::string StrCat(const AlphaNum&, const AlphaNum&, const AlphaNum&) { return {}; }
std::string StrCat(const AlphaNum&, const AlphaNum&, const AlphaNum&, const AlphaNum&) { return {}; }
std::string strings_internal::CatPieces(std::initializer_list<std::string_view> /*pieces*/) { return {}; }
char* numbers_internal::FastIntToBuffer(int32_t /*value*/, char* buffer) { return buffer; }
char* numbers_internal::FastIntToBuffer(int64_t /*value*/, char* buffer) { return buffer; }
char* numbers_internal::FastIntToBuffer(uint64_t /*value*/, char* buffer) { return buffer; }

// For FERRULE_NUM_THREADS.
bool numbers_internal::safe_strto32_base(std::string_view text, int32_t* value, int base) {
  const std::string terminated(text);
  char* end = nullptr;
  const int64_t wide = std::strtoll(terminated.c_str(), &end, base);
  *value = static_cast<int32_t>(wide);
  return end != terminated.c_str() && *end == '\0' && *value == wide;
}

ABSL_NAMESPACE_END
}  // namespace absl

// The real one holds a demangler.
void __gnu_cxx::__verbose_terminate_handler() { std::abort(); }

// Including <iostream> names this symbol, which would bring in every stream and locale.
void StartStreams() asm("_ZSt21ios_base_library_initv");
void StartStreams() {}
