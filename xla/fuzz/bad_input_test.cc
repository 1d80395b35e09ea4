// The limits on a whole program, interruptions, and one input for each kind of fault that bad input has shown.
#include <sys/mman.h>

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "xla/backends/cpu/compiler.h"
#include "xla/base/interruption.h"
#include "xla/executable/stored_program.h"
#include "xla/fuzz/targets.h"
#include "xla/ir/printer.h"
#include "xla/ir/program_size.h"
#include "xla/text/parse.h"

namespace xla::fuzz {
namespace {

using absl::StrCat;
using testing::HasSubstr;

std::string Refusal(std::string_view text) { return std::string(ParseProgram(text).status().message()); }

std::string Repeated(std::string_view item, size_t count) { return absl::StrJoin(std::vector(count, item), ", "); }

TEST(Limits, RefuseALongTextUnread) {
  void* unreadable = mmap(nullptr, kMaxTextBytes + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(unreadable, MAP_FAILED);
  EXPECT_THAT(Refusal({static_cast<const char*>(unreadable), kMaxTextBytes + 1}), HasSubstr("the text is too large"));
  munmap(unreadable, kMaxTextBytes + 1);
}

TEST(Limits, CountInstructionsAndTheirTuples) {
  const auto admitted = [](const Shape& shape) {
    int64_t count = 0;
    for (ProgramSize size; size.Add(shape).ok();) ++count;
    return count;
  };
  EXPECT_EQ(admitted(Shape(F32, {})), kMaxInstructions);
  const Shape inner(std::vector(511, Shape(F32, {})));
  EXPECT_EQ(admitted(Shape(std::vector{inner, inner})), kMaxTupleElementsInProgram / 1024);
}

// Each of these would take 150 GB before it was checked.
TEST(Limits, RefuseALargeTupleNamedManyTimes) {
  const std::string start =
      StrCat("f { ROOT p = f32[] parameter(0) }\ne { x = f32[] parameter(0)\nt = tuple(", Repeated("x", 40'000), ")\n");
  const std::string operands = Repeated("t", 40'000);
  for (const std::string& use : {StrCat("tuple(", operands, ")"), StrCat("call(", operands, "), to_apply=f"),
                                 StrCat("f32[] custom-call(", operands,
                                        "), custom_call_target=\"f\", output_to_operand_aliasing={{}: (0, {0})}")}) {
    EXPECT_THAT(Refusal(StrCat(start, "y = ", use, " }")), HasSubstr("more than 262144 elements"));
  }
}

std::string CompilerRefusal(std::string_view text) {
  return std::string(cpu::Compile(ParseProgram(text).value(), {}).status().message());
}

TEST(Limits, RefuseCalleesThatUnfoldExponentially) {
  for (const std::string_view opcode : {"map", "reduce"}) {
    std::string text = "f0 { ROOT r = add(f32[] parameter(0), f32[] parameter(1)) }\n";
    for (int i = 0; i < 40; ++i) {
      const std::string rest = StrCat(", y), dimensions={}, to_apply=f", i, "\n");
      absl::StrAppend(&text, "f", i + 1, " { x = f32[] parameter(0)\ny = f32[] parameter(1)\na = ", opcode, "(x", rest,
                      "b = ", opcode, "(a", rest, "}\n");
    }
    EXPECT_THAT(CompilerRefusal(text), HasSubstr("the program is too large"));
  }
}

TEST(Limits, RefuseAnIntermediateWhoseSizeOverflows) {
  EXPECT_THAT(CompilerRefusal(R"(e { x = f32[1,1,1,1] parameter(0)
      y = f32[1,1,2,2] convolution(x, x), dim_labels=bf01_oi01->bf01,
          window={size=1x1 stride=1073741824x1073741824 pad=0_1073741824x0_1073741824} })"),
              HasSubstr("y (line 2, column 7): it needs an intermediate array"));
}

TEST(Names, MayHaveTheLettersOfAnyScript) {
  const auto module = ParseProgram(
      "HloModule modèle\nENTRY été { größe = f32[] parameter(0)\n%重み = abs(größe)\nROOT\xC2\xA0𝜃 = add(重み, größe) "
      "}");
  ASSERT_TRUE(module.ok()) << module.status();
  EXPECT_EQ((*module)->name(), "modèle");
  EXPECT_EQ((*module)->entry_computation()->root()->operand(0)->name(), "重み");
  for (const std::string_view bad : {"\xE9", "\xC3", "\xC0\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2\x80\x9C"}) {
    EXPECT_THAT(Refusal(StrCat("e { caf", bad, " = f32[] parameter(0) }")), HasSubstr("must be UTF-8"));
  }
}

TEST(Interruptions, StopReadingAndCompilingAndLeaveTheThreadAsItWas) {
  std::string text = "e { x0 = f32[8] parameter(0)\n";
  for (int i = 1; i < 100; ++i) absl::StrAppend(&text, "x", i, " = sine(x", i - 1, ")\n");
  text += "}";
  const std::unique_ptr<HloModule> module = ParseProgram(text).value();
  Interruption interruption([] { return true; });
  while (!interruption.Requested()) {
  }
  bool finished = false;
  EXPECT_TRUE(absl::IsCancelled(interruption.During([&] {
    finished = ParseProgram(text).ok();
    return absl::OkStatus();
  })));
  std::unique_ptr<HloModule> copy = module->Clone();
  EXPECT_TRUE(absl::IsCancelled(interruption.During([&] {
    finished |= cpu::Compile(std::move(copy), {}).ok();
    return absl::OkStatus();
  })));
  EXPECT_FALSE(finished);
  CompileOptions only_in_llvm = {.tier = Tier::kCompiled};
  only_in_llvm.interruption = &interruption;
  EXPECT_TRUE(absl::IsCancelled(cpu::Compile(module->Clone(), only_in_llvm).status()));
  EXPECT_TRUE(cpu::Compile(module->Clone(), {}).ok());
}

TEST(SavedExecutables, SurviveAChangeOfAnyByteUnderARightChecksum) {
  const std::string text = StrCat("e { ROOT c = s8[17] constant({", Repeated("1", 17), "}) }");
  const std::string saved = WriteStoredProgram({ParseProgram(text).value(), "interpreter"});
  for (size_t i = 0; i < saved.size(); ++i) {
    for (const char byte : {'\0', '9', '\xff'}) {
      std::string changed = saved;
      changed[i] = byte;
      ASSERT_EQ(TrySaved(changed), absl::OkStatus()) << i;
    }
  }
}

}  // namespace
}  // namespace xla::fuzz
