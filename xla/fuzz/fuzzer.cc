// libFuzzer's entry points. Its arguments that start with two dashes are ours: --saved fuzzes the loader and not the
// readers, and --seeds=FOLDER only writes inputs to start from.
#include <sys/time.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "xla/executable/byte_stream.h"
#include "xla/executable/stored_program.h"
#include "xla/fuzz/targets.h"
#include "xla/ir/printer.h"
#include "xla/testing/excerpt.h"
#include "xla/testing/random_program.h"
#include "xla/text/parse.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace xla::fuzz {
namespace {

constexpr int kHangSeconds = 20;  // Of processor time, so that a busy machine does not count.
constexpr uint64_t kSeedPrograms = 300;
constexpr int kSeedsPerKind = 4;
constexpr size_t kSavedHeaderBytes = 16;

bool is_loader = false;

// Without the shapes that the reader can work out, a change of one size or attribute often leaves a valid program.
std::string WithoutInferredShapes(std::string text) {
  text.erase(0, text.find('\n'));  // The header repeats the entry's shapes.
  for (size_t equals = text.find(" = "); equals != std::string::npos; equals = text.find(" = ", equals + 1)) {
    const size_t shape = equals + 2;
    const size_t opcode = text.rfind(' ', text.find('(', text.find_first_of(")]", shape)));
    std::string shorter = std::string(text).erase(shape, opcode - shape);
    if (ParseProgram(shorter).ok()) text = std::move(shorter);
  }
  return text;
}

// Short inputs mutate and compile fastest, so each seed is one operation of a random program and those just before it.
void WriteSeeds(std::string_view folder) {
  absl::flat_hash_map<HloOpcode, int> counts;
  for (uint64_t seed = 0; seed < kSeedPrograms; ++seed) {
    const RandomProgram program = GenerateRandomProgram(seed);
    const InstructionSpan all = program.module->entry_computation()->instructions();
    for (HloInstruction* hlo : all) {
      if (hlo->operands().empty() || ++counts[hlo->opcode()] > (hlo->IsElementwise() || is_loader ? 1 : kSeedsPerKind))
        continue;
      KnownValues inputs;
      for (const HloInstruction* other : all) {
        const bool is_near = other == hlo || std::ranges::count(hlo->operands(), other) > 0;
        if (other->Is(HloOpcode::kParameter) || (!is_near && other->shape().IsArray())) inputs[other] = Literal();
      }
      std::ofstream file(absl::StrCat(folder, "/random-", seed, "-", hlo->id()), std::ios::binary);
      StoredProgram stored;
      stored.source = MakeExcerpt(*program.module, {hlo}, inputs).module;
      stored.platform = seed % 2 == 0 ? "cpu" : "interpreter";
      if (is_loader) {
        file << WriteStoredProgram(std::move(stored));
      } else {
        file << WithoutInferredShapes(ToString(*stored.source));
      }
    }
  }
}

// Changes whole words, often in all the places where one stands. Most changes of bytes never get past the reader.
class WordMutator {
 public:
  WordMutator(std::string_view text, unsigned seed) : random_(seed) {
    for (size_t i = 0; i < text.size(); ++i) {
      // "f32" is one word, and "2x3xf32" five.
      const bool follows_size =
          i > 0 && text[i - 1] == 'x' && words_.back() == "x" && words_.size() > 1 && IsNumber(words_.end()[-2]);
      const bool continues =
          i > 0 && absl::ascii_isalnum(text[i]) && !follows_size &&
          (absl::ascii_isalpha(words_.back()[0]) || (IsNumber(words_.back()) && absl::ascii_isdigit(text[i])));
      (continues ? words_.back() : words_.emplace_back()) += text[i];
    }
  }

  std::string Run() {
    if (words_.empty()) return "";
    size_t place = Below(words_.size());
    while (place > 0 && !absl::ascii_isalnum(words_[place][0])) --place;
    const std::string old = words_[place];
    const std::string replacement = Replacement(old);
    const size_t reach = Below(3);  // That word, half of those like it, or all.
    for (std::string& word : words_) {
      if (word == old && Below(2) < reach) word = replacement;
    }
    words_[place] = replacement;
    return absl::StrJoin(words_, "");
  }

 private:
  static bool IsNumber(std::string_view word) { return absl::ascii_isdigit(word[0]); }
  size_t Below(size_t count) { return random_() % count; }

  std::string Replacement(const std::string& word) {
    constexpr std::string_view kFamilies[] = {
        "0 1 2 3 4 5 7 8 9 16 17 33 64 65 129 1000 4097 65536 -1 -2 -9 2147483647 2147483648 4294967297 -2147483649",
        "0 1099511627776 35184372088832 281474976710656 -281474976710656 9223372036854775807 -9223372036854775808",
        "pred s2 s4 s8 s16 s32 s64 u4 u8 u16 u32 u64 f16 bf16 f32 f64 c64 c128 f8e4m3fn f8e8m0fnu f4e2m1fn token",
        "i1 i4 i8 i16 i32 i64 ui4 ui8 ui32 ui64 f16 bf16 f32 f64 complex<f32> f8E4M3FN f4E2M1FN",
        "add subtract multiply divide remainder power maximum minimum and or xor atan2 complex",
        "negate abs sign not sine tanh log sqrt floor real imag copy convert reshape bitcast popcnt",
        "true false",
        "EQ NE LT LE GT GE"};
    std::vector<std::string_view> choices;
    for (const std::string_view family : kFamilies) {
      const std::vector<std::string_view> members = absl::StrSplit(family, ' ');
      if (std::ranges::count(members, IsNumber(word) ? "0" : word) > 0)
        choices.insert(choices.end(), members.begin(), members.end());
    }
    return choices.empty() ? words_[Below(words_.size())] : std::string(choices[Below(choices.size())]);
  }

  std::minstd_rand random_;
  std::vector<std::string> words_;
};

// Changes one field, and keeps the lengths right.
std::string MutateField(std::string_view bytes, unsigned seed) {
  if (bytes.size() < kSavedHeaderBytes) return std::string(bytes);
  std::vector<std::string> strings;
  for (ByteReader in(bytes.substr(kSavedHeaderBytes)); in.ok();) in.String(strings.emplace_back());
  strings.pop_back();
  if (strings.size() < 2) return std::string(bytes);
  std::string& chosen = strings[seed % 2 == 0 ? 1 : seed / 2 % strings.size()];  // The first value is the program.
  chosen = WordMutator(chosen, seed).Run();
  ByteWriter out;
  out.bytes() = bytes.substr(0, kSavedHeaderBytes);
  for (const std::string& string : strings) out.String(string);
  return Sealed(out.bytes());
}

}  // namespace
}  // namespace xla::fuzz

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  for (std::string_view argument : absl::MakeSpan(*argv, *argc)) {
    xla::fuzz::is_loader |= argument == "--saved";
    if (!absl::ConsumePrefix(&argument, "--seeds=")) continue;
    xla::fuzz::WriteSeeds(argument);
    std::_Exit(0);
  }
  std::signal(SIGVTALRM, [](int) { std::abort(); });
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const itimerval limit = {.it_value = {.tv_sec = xla::fuzz::kHangSeconds}};
  setitimer(ITIMER_VIRTUAL, &limit, nullptr);
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const absl::Status status = xla::fuzz::is_loader ? xla::fuzz::TrySaved(input) : xla::fuzz::TryText(input);
  if (status.ok()) return 0;
  std::cerr << "FINDING: " << status << "\n";
  std::abort();
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  if (seed % 2 == 0) return LLVMFuzzerMutate(data, size, most);
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string changed =
      xla::fuzz::is_loader ? xla::fuzz::MutateField(input, seed / 2) : xla::fuzz::WordMutator(input, seed).Run();
  return changed.copy(reinterpret_cast<char*>(data), most);
}
