#include "xla/text/test_support.h"

#include <random>
#include <vector>

#include "absl/strings/ascii.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "xla/ir/printer.h"
#include "xla/text/parse.h"

namespace xla::text {
namespace {

std::vector<std::string_view> Words(std::string_view text) {
  std::vector<std::string_view> words;
  const auto in_word = [&](size_t i) { return i < text.size() && (absl::ascii_isalnum(text[i]) || text[i] == '_'); };
  for (size_t start = 0, end = 0; start < text.size(); start = end) {
    for (end = start + 1; in_word(start) && in_word(end);) ++end;
    if (!absl::ascii_isspace(text[start])) words.push_back(text.substr(start, end - start));
  }
  return words;
}

}  // namespace

std::string Refusal(std::string_view text) {
  const absl::Status status = ParseProgram(text).status();
  return status.ok() ? "accepted" : std::string(status.message());
}

void ExpectSafeWhenDamaged(std::string_view text) {
  constexpr int kChanges = 3000;
  constexpr std::string_view kSpares[] = {"", "-1", "0", "7", "4294967296", "9223372036854775807", "{", "(", "\""};
  const auto has_place = testing::AllOf(testing::HasSubstr("line "), testing::HasSubstr(", column "));
  ASSERT_EQ(Refusal(text), "accepted");
  for (size_t length = 0; length < text.size(); ++length) {
    // A copy, so that a sanitizer sees a read past the end.
    const std::vector<char> prefix(text.begin(), text.begin() + length);
    ASSERT_THAT(Refusal({prefix.data(), length}), has_place) << length;
  }
  const std::vector<std::string_view> words = Words(text);
  std::mt19937 random(1);
  for (int change = 0; change < kChanges; ++change) {
    const std::string_view word = words[random() % words.size()];
    const std::string_view spare = change % 2 ? words[random() % words.size()] : kSpares[random() % std::size(kSpares)];
    const std::string changed = std::string(text).replace(word.data() - text.data(), word.size(), spare);
    const auto module = ParseProgram(changed);
    if (module.ok()) {
      ASSERT_EQ(Refusal(ToString(**module)), "accepted") << changed;
    } else {
      ASSERT_THAT(module.status().message(), has_place) << changed;
    }
  }
}

}  // namespace xla::text
