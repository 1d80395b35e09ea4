// Reads the tokens that HLO text and MLIR text have in common, straight from the characters.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "xla/base/integers.h"
#include "xla/base/status.h"
#include "xla/ir/module.h"
#include "xla/ir/program_size.h"

namespace xla::text {

// Every method that reads first skips white space and comments.
//
// The first error sticks: from then on the scanner stands at the end of the text, and reading gives zeros and empty
// strings. So a reader checks ok() only in its loops, and before it relies on what it read.
class Scanner {
 public:
  // `word_marks` are the characters that a word may hold besides digits, underscores and the letters of any script.
  Scanner(std::string_view text, std::string_view word_marks);

  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }
  // Fails with the line and column of `offset`.
  void FailAt(size_t offset, const absl::Status& status);
  template <typename... Parts>
  void Fail(const Parts&... parts) {
    FailAt(Offset(), InvalidArgument(parts...));
  }
  // "expected WHAT, but found ...".
  void FailExpecting(std::string_view what);
  // For a status that already names its place. Does nothing if it is OK.
  void FailWith(const absl::Status& status);

  // Of the next token.
  size_t Offset() {
    SkipSpace();
    return position_;
  }
  void Rewind(size_t offset) { position_ = ok() ? offset : text_.size(); }
  // What is left, without skipping anything.
  std::string_view Rest() const { return text_.substr(position_); }
  // Sets the line and column. Quick if offsets come in increasing order, or nearly so.
  void Locate(size_t offset, Origin& origin);

  bool AtEnd() { return Offset() == text_.size(); }
  // 0 at the end.
  char Peek() { return AtEnd() ? '\0' : text_[position_]; }
  bool Take(char c) {
    if (Peek() != c) return false;
    ++position_;
    return true;
  }
  bool Take(std::string_view symbol);
  void Expect(char c);
  void Expect(std::string_view symbol);

  std::string_view PeekWord();  // Empty if no word is next.
  bool TakeWord(std::string_view word);
  void ExpectWord(std::string_view word);
  std::string_view Word(std::string_view what);
  int64_t Integer();
  // Integers, separated by commas, between `open` and `close`.
  Ints Integers(char open, char close);
  // Between its single or double quotes, with the escapes as written.
  std::string_view RawString();
  // Skips from an opening bracket to its partner, over strings and brackets of the same kind. Gives all of that text.
  std::string_view Group();

  // Reads `open`, then items separated by commas, and `close`.
  void List(char open, char close, absl::FunctionRef<void()> item);
  // These call `read`, unless that would exceed kMaxNesting, or for a region kMaxCallDepth. All recursion that follows
  // the input goes through them.
  void Nested(absl::FunctionRef<void()> read);
  void NestedRegion(absl::FunctionRef<void()> read);

  // These hold the program to its limits. The first is called for each operation in the text, and the second for each
  // instruction that is made.
  void CountOperation();
  void CountInstruction(const HloInstruction& instruction);

 private:
  void SkipSpace() {
    if (position_ == text_.size()) return;
    const auto next = static_cast<unsigned char>(text_[position_]);
    if (next <= ' ' || next == '/' || next > '~') SkipSpaceAndComments();
  }
  void SkipSpaceAndComments();
  void Descend(int& depth, int limit, absl::FunctionRef<void()> read);

  std::string_view text_;
  size_t position_ = 0;
  absl::Status status_;
  int nesting_ = 0;
  int region_nesting_ = 0;
  ProgramSize read_;
  ProgramSize made_;
  bool in_word_[256] = {};

  size_t located_ = 0;  // The last offset given to Locate, with its line and where that starts.
  int64_t line_ = 1;
  size_t line_start_ = 0;
};

// A piece of input for a message: in quotes, escaped, and cut short.
std::string Quote(std::string_view text);

}  // namespace xla::text
