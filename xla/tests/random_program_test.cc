// Compares the backend with the evaluator on random programs. To run more of them, or to look into one:
//
//   tools/bazel run //xla/tests:random_program_test_cpu -- --first_seed=1000 --programs=5000
//   tools/bazel run //xla/tests:random_program_test_cpu -- --first_seed=1234 --programs=1 --xla_dump_to=/tmp/dump
#include "xla/testing/random_program.h"

#include <set>

#include "absl/flags/flag.h"
#include "absl/strings/str_cat.h"
#include "xla/backends/interpreter/compiler.h"
#include "xla/ir/printer.h"
#include "xla/testing/random_check.h"
#include "xla/tests/backend_test.h"

ABSL_FLAG(uint64_t, first_seed, 0, "The seed of the first program.");
ABSL_FLAG(uint64_t, programs, 200, "How many programs to check, each on every instruction set.");
ABSL_FLAG(int, max_failures, 5, "Stops after this many programs have failed.");

namespace xla {
namespace {

TEST(RandomPrograms, AgreeWithTheEvaluator) {
  const TestBackend& backend = BackendUnderTest();
  int failures = 0;
  for (uint64_t i = 0; i < absl::GetFlag(FLAGS_programs) && failures < absl::GetFlag(FLAGS_max_failures); ++i) {
    const uint64_t seed = absl::GetFlag(FLAGS_first_seed) + i;
    SCOPED_TRACE(absl::StrCat("--first_seed=", seed, " --programs=1"));
    const RandomProgram program = GenerateRandomProgram(seed);
    uint64_t turn = seed;
    for (const CompileOptions& options : backend.variants) {
      // Guard pages catch a stray load from a temporary, and only the real arena shows a fault in how it is shared.
      const Compiler guarded = backend.compile_with_temporaries_as_results;
      const Compiler compiler = guarded && ++turn % 2 == 0 ? guarded : backend.compile;
      const std::optional<RandomFailure> failure = CheckRandomProgram(program, compiler, options);
      if (!failure) continue;
      ADD_FAILURE() << "Seed " << seed << " fails on " << backend.name << " " << options.instruction_set << ".\n"
                    << failure->problem << "\n"
                    << failure->text;
      ++failures;
      break;
    }
  }
}

// A backend may treat short programs apart. A program has many parts, so fewer seeds do, on one instruction set each.
TEST(RandomPrograms, TheirShortPartsAgreeToo) {
  const TestBackend& backend = BackendUnderTest();
  for (int64_t i = 0; i < CeilDiv(absl::GetFlag(FLAGS_programs), 4); ++i) {
    const uint64_t seed = absl::GetFlag(FLAGS_first_seed) + i;
    const CompileOptions& options = backend.variants[seed % backend.variants.size()];
    const std::optional<RandomFailure> failure = CheckShortParts(GenerateRandomProgram(seed), backend.compile, options);
    ASSERT_FALSE(failure) << "--first_seed=" << seed << " --programs=1 fails on " << options.instruction_set << ".\n"
                          << failure->problem << "\n"
                          << failure->text;
  }
}

// The rest tests the test, which needs doing only once.
class Generator : public testing::Test {
  void SetUp() override {
    if (BackendUnderTest().name != "interpreter") GTEST_SKIP();
  }
};

TEST_F(Generator, CoversEveryOperationAndTypeWithProgramsThatReadBack) {
  using enum HloOpcode;
#define XLA_ENUMERATOR(name, ...) name,
  std::set<HloOpcode> opcodes = {XLA_OPCODES(XLA_ENUMERATOR)};
  std::set<PrimitiveType> types = {XLA_PRIMITIVE_TYPES(XLA_ENUMERATOR)};
#undef XLA_ENUMERATOR
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    const RandomProgram program = GenerateRandomProgram(seed);
    const std::string text = ToString(*program.module);
    ASSERT_EQ(ToString(*ParseOrDie(text)), text);
    for (const HloComputation* computation : program.module->computations()) {
      for (const HloInstruction* hlo : computation->instructions()) {
        opcodes.erase(hlo->opcode());
        types.erase(hlo->type());
      }
    }
  }
  std::vector<std::string_view> missing;
  for (const HloOpcode opcode : opcodes) {
    if (!HasTrait(opcode, kCollective) && !HasTrait(opcode, kInternal)) missing.push_back(OpcodeName(opcode));
  }
  // These depend on more than their operands, or on no value at all, or are made by passes.
  EXPECT_THAT(missing,
              testing::UnorderedElementsAre("add-dependency", "after-all", "custom-call", "fma", "get-dimension-size",
                                            "infeed", "outfeed", "partition-id", "replica-id", "rng", "uninitialized"));
  EXPECT_THAT(types, testing::ElementsAre(TOKEN));
}

// The first failure of a backend that calls `plant` on the operations of the entry that have that opcode.
template <HloOpcode kOpcode, void (*kPlant)(HloInstruction&)>
RandomFailure FirstFailure() {
  const Compiler faulty = [](std::unique_ptr<HloModule> module, const CompileOptions& options) {
    for (HloInstruction* hlo : module->entry_computation()->instructions()) {
      if (hlo->Is(kOpcode)) kPlant(*hlo);
    }
    return interpreter::Compile(std::move(module), options);
  };
  for (uint64_t seed = 0; seed < 100; ++seed) {
    if (const std::optional<RandomFailure> failure = CheckRandomProgram(GenerateRandomProgram(seed), faulty, {}))
      return *failure;
  }
  return {};
}

void RepeatOperand(HloInstruction& hlo) { hlo.set_operand(1, hlo.operand(0)); }
void Crash(HloInstruction&) { std::abort(); }

TEST_F(Generator, CatchesAndShrinksAWrongValue) {
  const RandomFailure failure = FirstFailure<HloOpcode::kSubtract, RepeatOperand>();
  EXPECT_THAT(failure.problem, testing::HasSubstr("Result 0 is wrong"));
  EXPECT_THAT(failure.text, testing::HasSubstr(" subtract("));
  EXPECT_LE(failure.instructions, 4) << failure.text;
}

TEST_F(Generator, CatchesAndShrinksACrash) {
  const RandomFailure failure = FirstFailure<HloOpcode::kTranspose, Crash>();
  EXPECT_THAT(failure.problem, testing::HasSubstr("The process died"));
  EXPECT_EQ(failure.instructions, 2) << failure.text;
}

TEST_F(Generator, ShrinksInsideLoops) {
  const Compiler faulty = [](std::unique_ptr<HloModule> module, const CompileOptions& options) {
    for (const HloInstruction* loop : module->entry_computation()->instructions()) {
      if (!loop->Is(HloOpcode::kWhile)) continue;
      for (HloInstruction* hlo : loop->callee(1)->instructions()) {
        if (hlo->Is(HloOpcode::kMultiply)) RepeatOperand(*hlo);
      }
    }
    return interpreter::Compile(std::move(module), options);
  };
  RandomProgram program{.module = ParseEntryOrDie("x = s32[] parameter(0)\nROOT w = while(x), condition=c, body=b", R"(
    c { ROOT more = compare(s32[] parameter(0), s32[] constant(50)), direction=LT }
    b {
      x = s32[] parameter(0)
      ROOT next = abs(add(multiply(maximum(x, s32[] constant(1)), s32[] constant(3)), abs(x)))
    })")};
  program.arguments = {LiteralOrDie("s32[] 2")};
  program.results = {program.module->entry_computation()->root()};
  program.tolerances[program.results[0]] = std::nullopt;
  const std::string text = CheckRandomProgram(program, faulty, {}).value_or(RandomFailure()).text;
  EXPECT_THAT(text, testing::HasSubstr(" multiply("));
  for (const char* gone : {" maximum(", " add(", " abs("}) {
    EXPECT_THAT(text, testing::Not(testing::HasSubstr(gone)));
  }
}

// Does what it is given to the buffers of an s32 argument and an s32 result.
class Straying final : public Executable {
 public:
  using Stray = void (*)(volatile char* argument, volatile char* result);
  explicit Straying(Stray stray) : Executable({.shape = {{Shape(S32, {})}, Shape(S32, {})}}), stray_(stray) {}
  absl::Status Run(const RunContext&, absl::Span<void* const> arguments,
                   absl::Span<void* const> results) const override {
    stray_(static_cast<char*>(arguments[0]), static_cast<char*>(results[0]));
    return absl::OkStatus();
  }

 private:
  Stray stray_;
};

TEST_F(Generator, CatchesStrayAccessesAndUnwrittenResults) {
  const auto run = [](Straying::Stray stray) {
    return RunGuarded(Straying(stray), {LiteralOrDie("s32[] 1")}).status();
  };
  EXPECT_DEATH(run([](auto* argument, auto* result) { result[0] = argument[4]; }).IgnoreError(), "");
  EXPECT_DEATH(run([](auto* argument, auto* result) { result[0] = argument[-1]; }).IgnoreError(), "");
  EXPECT_DEATH(run([](auto* argument, auto*) { argument[0] = 0; }).IgnoreError(), "");
  EXPECT_THAT(run([](auto*, auto* result) { result[-1] = 0; }).message(), testing::HasSubstr("outside its buffers"));
  EXPECT_THAT(run([](auto*, auto*) {}).message(), testing::HasSubstr("another result"));
}

}  // namespace
}  // namespace xla
