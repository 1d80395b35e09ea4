#include "xla/text/scanner.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <climits>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "xla/base/interruption.h"
#include "xla/ir/limits.h"
#include "xla/ir/verifier.h"

namespace xla::text {
namespace {

// The length of the UTF-8 sequence that `text` starts with, or 0 if that is malformed or no part of a name: a space,
// a dash, a curly quote, a byte order mark.
size_t ForeignLetterBytes(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7f >> length);
  for (const char c : text.substr(1, length - 1)) {
    if ((c & 0xc0) != 0x80) return 0;
    code = code << 6 | (c & 0x3f);
  }
  if (length == 2) return code >= 0xc0 ? 2 : 0;
  if (length == 3) return (code >= 0x800 && code < 0x2000) || (code > 0x3000 && code < 0xd800) ? 3 : 0;
  return code >= 0x10000 && code <= 0x10ffff ? 4 : 0;
}

}  // namespace

Scanner::Scanner(std::string_view text, std::string_view word_marks) : text_(text) {
  for (int c = 0; c < 128; ++c) in_word_[c] = absl::ascii_isalnum(c) || c == '_';
  for (unsigned char c : word_marks) in_word_[c] = true;
}

void Scanner::FailWith(const absl::Status& status) {
  if (status.ok()) return;
  status_.Update(status);
  position_ = text_.size();
}

void Scanner::FailAt(size_t offset, const absl::Status& status) {
  if (!ok() || status.ok()) return;
  Origin place;
  Locate(offset, place);
  FailWith(WithPrefix(status, "line ", place.line, ", column ", place.column, ": "));
}

void Scanner::FailExpecting(std::string_view what) {
  if (AtEnd()) return Fail("expected ", what, ", but found the end of the text");
  if (!absl::ascii_isascii(Peek()) && PeekWord().empty()) {
    return Fail("expected ", what, ", but found the byte ", Quote(Rest().substr(0, 1)),
                "; the text must be UTF-8, and ASCII outside names, strings and comments");
  }
  Fail("expected ", what, ", but found ", Quote(Rest().substr(0, std::max<size_t>(PeekWord().size(), 1))));
}

void Scanner::Locate(size_t offset, Origin& origin) {
  if (offset < line_start_) {
    line_ -= std::count(text_.begin() + offset, text_.begin() + line_start_, '\n');
    line_start_ = text_.substr(0, offset).rfind('\n') + 1;
  }
  const std::string_view before = text_.substr(0, offset);
  for (size_t end = before.find('\n', located_); end != std::string_view::npos; end = before.find('\n', end + 1)) {
    ++line_;
    line_start_ = end + 1;
  }
  located_ = offset;
  origin.line = static_cast<int>(std::min<int64_t>(line_, INT_MAX));
  origin.column = static_cast<int>(std::min<size_t>(offset - line_start_ + 1, INT_MAX));
}

void Scanner::SkipSpaceAndComments() {
  while (position_ < text_.size()) {
    if (absl::ascii_isspace(text_[position_])) {
      ++position_;
    } else if (Rest().starts_with("\xC2\xA0")) {  // A no-break space, as in text copied from a web page.
      position_ += 2;
    } else if (Rest().starts_with("//")) {
      position_ = std::min(text_.find_first_of("\r\n", position_), text_.size());
    } else if (Rest().starts_with("/*")) {
      const size_t end = text_.find("*/", position_ + 2);
      if (end == std::string_view::npos) return FailAt(position_, InvalidArgument("unterminated comment"));
      position_ = end + 2;
    } else {
      return;
    }
  }
}

bool Scanner::Take(std::string_view symbol) {
  SkipSpace();
  if (!Rest().starts_with(symbol)) return false;
  position_ += symbol.size();
  return true;
}

void Scanner::Expect(char c) {
  if (!Take(c)) FailExpecting(Quote({&c, 1}));
}

void Scanner::Expect(std::string_view symbol) {
  if (!Take(symbol)) FailExpecting(Quote(symbol));
}

std::string_view Scanner::PeekWord() {
  size_t end = Offset();
  for (size_t foreign = 1; foreign > 0; end += foreign) {
    while (end < text_.size() && in_word_[static_cast<unsigned char>(text_[end])]) ++end;
    foreign = end < text_.size() && !absl::ascii_isascii(text_[end]) ? ForeignLetterBytes(text_.substr(end)) : 0;
  }
  return text_.substr(position_, end - position_);
}

bool Scanner::TakeWord(std::string_view word) {
  if (Peek() != word[0] || PeekWord() != word) return false;
  position_ += word.size();
  return true;
}

void Scanner::ExpectWord(std::string_view word) {
  if (!TakeWord(word)) FailExpecting(Quote(word));
}

std::string_view Scanner::Word(std::string_view what) {
  const std::string_view word = PeekWord();
  position_ += word.size();
  if (word.empty()) FailExpecting(what);
  return word;
}

int64_t Scanner::Integer() {
  SkipSpace();
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text_.data() + position_, text_.data() + text_.size(), value);
  if (error == std::errc::result_out_of_range) {
    Fail("the integer ", Quote(PeekWord()), " is too large");
  } else if (error != std::errc()) {
    FailExpecting("an integer");
  } else {
    position_ = end - text_.data();
  }
  return value;
}

Ints Scanner::Integers(char open, char close) {
  Ints values;
  List(open, close, [&] { values.push_back(Integer()); });
  return values;
}

std::string_view Scanner::RawString() {
  const size_t start = Offset();
  const char quote = Peek() == '\'' ? '\'' : '"';
  if (!Take(quote)) {
    FailExpecting("a string");
    return {};
  }
  for (size_t end = text_.find(quote, position_); end != std::string_view::npos; end = text_.find(quote, end + 1)) {
    const size_t backslashes = end - 1 - text_.find_last_not_of('\\', end - 1);
    if (backslashes % 2 == 1) continue;
    position_ = end + 1;
    return text_.substr(start + 1, end - start - 1);
  }
  FailAt(start, InvalidArgument("unterminated string"));
  return {};
}

std::string_view Scanner::Group() {
  constexpr std::string_view kOpeners = "([{<";
  constexpr std::string_view kClosers = ")]}>";
  const size_t start = Offset();
  const char open = Peek();
  const size_t kind = kOpeners.find(open);
  if (kind == std::string_view::npos) {
    FailExpecting("an opening bracket");
    return {};
  }
  for (int64_t depth = 0; !AtEnd();) {
    const char c = text_[position_];
    if (c == '"') {
      RawString();
      continue;
    }
    position_ += c == '-' && Rest().starts_with("->") ? 2 : 1;
    depth += (c == open) - (c == kClosers[kind]);
    if (depth == 0) return text_.substr(start, position_ - start);
  }
  FailAt(start, InvalidArgument("unterminated ", Quote({&open, 1})));
  return {};
}

void Scanner::List(char open, char close, absl::FunctionRef<void()> item) {
  Expect(open);
  while (ok() && !Take(close)) {
    item();
    if (Peek() != close && !Take(',')) FailExpecting(absl::StrCat("',' or ", Quote({&close, 1})));
  }
}

void Scanner::Nested(absl::FunctionRef<void()> read) { Descend(nesting_, kMaxNesting, read); }

void Scanner::NestedRegion(absl::FunctionRef<void()> read) { Descend(region_nesting_, kMaxCallDepth, read); }

void Scanner::Descend(int& depth, int limit, absl::FunctionRef<void()> read) {
  if (depth > limit) return Fail("the text is nested more than ", limit, " deep");
  ++depth;
  read();
  --depth;
}

void Scanner::CountOperation() {
  StopIfInterrupted();
  FailAt(position_, read_.Add(Shape()));
}

void Scanner::CountInstruction(const HloInstruction& instruction) {
  if (ok()) FailWith(Blame(instruction, made_.Add(instruction.shape())));
}

std::string Quote(std::string_view text) {
  constexpr size_t kLongest = 80;
  return absl::StrCat("'", absl::CHexEscape(text.substr(0, kLongest)), text.size() > kLongest ? "...'" : "'");
}

}  // namespace xla::text
