#include "xla/runtime/flags.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace xla {
namespace {

absl::StatusOr<std::string> ReadFlags() {
  const char* setting = std::getenv("XLA_FLAGS");  // NOLINT(concurrency-mt-unsafe)
  const std::string_view stripped = absl::StripLeadingAsciiWhitespace(setting ? setting : "");
  if (stripped.empty() || stripped.starts_with('-')) return std::string(stripped);
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(setting, "re"), std::fclose);
  std::string flags;
  for (int c = 0; file && (c = std::getc(file.get())) != EOF;) flags += static_cast<char>(c);
  if (file && !std::ferror(file.get())) return flags;
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("XLA_FLAGS does not begin with \"--\", so it names a file, but \"",
                                                 setting, "\" cannot be read"));
}

// Removes the first word from `text`. Quotes keep white space in it.
std::string TakeWord(std::string_view& text) {
  std::string word;
  char quote = 0;
  for (text = absl::StripLeadingAsciiWhitespace(text); !text.empty(); text.remove_prefix(1)) {
    const char c = text.front();
    if (!quote && absl::ascii_isspace(c)) break;
    if (quote ? c == quote : (c == '"' || c == '\'') && word.ends_with('=')) {
      quote = quote ? '\0' : c;
    } else {
      word += c;
    }
  }
  return word;
}

std::optional<std::string> LastValue(std::string_view name, bool may_stand_alone) {
  const std::string flags = ReadFlags().value_or("");
  const std::string prefix = absl::StrCat("--", name, "=");
  std::optional<std::string> value;
  for (std::string_view rest = flags; !rest.empty();) {
    const std::string word = TakeWord(rest);
    if (word.starts_with(prefix)) value = word.substr(prefix.size());
    if (may_stand_alone && word + '=' == prefix) value = "true";
  }
  return value;
}

}  // namespace

absl::Status CheckXlaFlags() { return ReadFlags().status(); }

std::optional<std::string> XlaFlag(std::string_view name) { return LastValue(name, /*may_stand_alone=*/false); }
std::optional<std::string> XlaSwitch(std::string_view name) { return LastValue(name, /*may_stand_alone=*/true); }

}  // namespace xla
