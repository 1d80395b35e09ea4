#include "xla/runtime/flags.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace xla {
namespace {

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
  const char* flags = std::getenv("XLA_FLAGS");  // NOLINT(concurrency-mt-unsafe)
  const std::string prefix = absl::StrCat("--", name, "=");
  std::optional<std::string> value;
  for (std::string_view rest = flags ? flags : ""; !rest.empty();) {
    const std::string word = TakeWord(rest);
    if (word.starts_with(prefix)) value = word.substr(prefix.size());
    if (may_stand_alone && word + '=' == prefix) value = "true";
  }
  return value;
}

}  // namespace

std::optional<std::string> XlaFlag(std::string_view name) { return LastValue(name, /*may_stand_alone=*/false); }
std::optional<std::string> XlaSwitch(std::string_view name) { return LastValue(name, /*may_stand_alone=*/true); }

}  // namespace xla
