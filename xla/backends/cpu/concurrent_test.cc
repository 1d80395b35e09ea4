// Which steps run at once, and that their results do not depend on the threads.
#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "xla/backends/cpu/compiler.h"
#include "xla/backends/cpu/passes/pipeline.h"
#include "xla/backends/cpu/runtime/steps.h"
#include "xla/backends/cpu/schedule/lower_program.h"
#include "xla/evaluator/evaluator.h"
#include "xla/passes/driver.h"
#include "xla/testing/hlo_test_base.h"
#include "xla/testing/literal_matchers.h"
#include "xla/testing/run_module.h"

namespace xla::cpu {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr std::string_view kProduct = ", lhs_contracting_dims={1}, rhs_contracting_dims={0}\n";
constexpr std::string_view kSquares = "x = f32[96,96] parameter(0)  y = f32[96,96] parameter(1)\n";

Plan PlanOf(std::string_view body, std::string_view computations = "") {
  const std::unique_ptr<HloModule> module = ParseEntryOrDie(body, computations);
  const Machine target = *CpuMachine("avx2");
  const CompileOptions options;
  CompileLog log(options, "test");
  EXPECT_EQ(RunPasses(CpuPasses(target, false), *module, options, log), absl::OkStatus());
  return LowerProgram(*module, target).value().plan;
}

// The number of members of each concurrent step.
Ints Waves(const Plan& plan) {
  Ints sizes;
  for (const Step& each : plan[plan.steps]) {
    if (const auto* wave = std::get_if<step::Concurrent>(&each.action)) sizes.push_back(wave->members.size);
  }
  return sizes;
}

Ints CheckedWaves(std::string_view body, std::string_view computations = "") {
  const std::unique_ptr<HloModule> module = ParseEntryOrDie(body, computations);
  std::vector<Literal> arguments;
  for (const HloInstruction* parameter : module->entry_computation()->parameters())
    arguments.push_back(RandomLiteral(parameter->shape(), arguments.size(), RandomValues::kSmallWhole));
  EXPECT_TRUE(Near(Evaluate(*module->entry_computation(), arguments).value(),
                   CompileAndRun(Compile, *module, arguments).value(), ErrorSpec{1e-4, 1e-4}));
  return Waves(PlanOf(body, computations));
}

std::string Dot(std::string_view name, std::string_view operands) {
  return absl::StrCat(name, " = f32[96,96] dot(", operands, ")", kProduct);
}

TEST(Concurrent, AChainHasNoWave) {
  EXPECT_THAT(CheckedWaves(absl::StrCat(kSquares, Dot("a", "x, y"), Dot("b", "a, y"))), IsEmpty());
}

TEST(Concurrent, ChainsThatFollowEachOtherAreInterleaved) {
  EXPECT_THAT(CheckedWaves(absl::StrCat(kSquares, Dot("a", "x, y"), Dot("b", "a, y"), Dot("c", "y, x"),
                                        Dot("d", "c, x"), "ROOT r = tuple(b, d)")),
              ElementsAre(2, 2));
}

TEST(Concurrent, AnUpdateInPlaceWaitsForTheReadersOfItsArray) {
  EXPECT_THAT(
      CheckedWaves(absl::StrCat(kSquares, "i = s32[] parameter(2)  row = f32[1,96] parameter(3)\n", Dot("a", "x, y"),
                                Dot("b", "a, y"), Dot("c", "b, a"), "u = dynamic-update-slice(a, row, i, i)\n",
                                Dot("d", "u, x"), Dot("e", "y, x"), "ROOT r = tuple(c, d, e)")),
      ElementsAre(2));
}

// Two loops over small arrays. `noise` makes `n`, which each trip adds.
std::string Loops(std::string_view noise) {
  std::string text;
  for (const auto& [name, trips] : {std::pair{"a", 700}, {"b", 900}}) {
    absl::SubstituteAndAppend(&text, R"(
      test_$0 { s = (s32[], f32[512]) parameter(0)  i = get-tuple-element(s), index=0
                ROOT more = compare(i, s32[] constant($1)), direction=LT }
      body_$0 { s = (s32[], f32[512]) parameter(0)  i = get-tuple-element(s), index=0  v = get-tuple-element(s), index=1
                $2  w = reverse(v), dimensions={0}  ROOT r = tuple(add(i, s32[] constant(1)), tanh(add(w, n))) })",
                              name, trips, noise);
  }
  return text;
}
constexpr std::string_view kTwoLoops = R"(
  x = f32[512] parameter(0)  start = tuple(s32[] constant(0), x)
  a = while(start), condition=test_a, body=body_a  b = while(start), condition=test_b, body=body_b
  u = get-tuple-element(a), index=1  v = get-tuple-element(b), index=1  ROOT r = tuple(u, v, x))";

TEST(Concurrent, SerialLoopsRunBesideEachOther) {
  EXPECT_THAT(CheckedWaves(kTwoLoops, Loops("n = cosine(v)")), ElementsAre(2));
}

TEST(Concurrent, LoopsWithSideEffectsKeepTheirOrder) {
  const std::string loops = Loops("n = f32[512] rng(f32[] constant(0), f32[] constant(1)), distribution=rng_uniform");
  EXPECT_THAT(Waves(PlanOf(kTwoLoops, loops)), IsEmpty());
}

TEST(Concurrent, LargeTemporariesStillShareMemory) {
  std::string body = "x = f32[1024,1024] parameter(0)  r0 = f32[1024,1024] parameter(1)\n";
  for (int i = 0; i < 8; ++i) {
    absl::SubstituteAndAppend(&body, R"(w$1 = f32[1024,1024] parameter($2)  a$1 = f32[1024,1024] dot(x, w$1)$3
                                        r$1 = f32[1024,1024] dot(r$0, a$1)$3)",
                              i, i + 1, i + 2, kProduct);
  }
  EXPECT_LE(PlanOf(body).temporary_bytes, 3 * 1024 * 1024 * 4);
}

struct TestCall : CallContext {
  ThreadPool* pool = nullptr;
  kernels::Part part = {};
  absl::Status error = absl::OkStatus();
  absl::Span<std::atomic<int>> visits = {};  // kElements for each step.
  int failing_step = -1;
};
constexpr int kElements = 100;

CallStatus Visit(CallContext* context, int64_t step) noexcept {
  TestCall& call = *static_cast<TestCall*>(context);
  for (int64_t i = call.part.Begin(kElements); i < call.part.End(kElements); ++i) ++call.visits[step * kElements + i];
  if (step == call.failing_step) call.error = absl::InternalError("planted");
  return call.error.ok() ? CallStatus::kOk : CallStatus::kFailed;
}

TEST(Concurrent, EveryPartRunsOnceOnAnyThreadsAndAFailureIsReturned) {
  const std::vector<step::Concurrent::Member> members = {
      {0, 64, 5e4}, {1, 1, 1e6}, {2, 3, 3e4}, {3, 64, 1e9}, {4, 1, 10}};
  const std::atomic<bool> cancelled = false;
  for (const int threads : {0, 1, 2, 3, 7, 16}) {
    ThreadPool pool(threads);
    std::vector<std::atomic<int>> visits(members.size() * kElements);
    TestCall call;
    call.cancelled = &cancelled;
    call.pool = threads > 0 ? &pool : nullptr;
    call.visits = absl::MakeSpan(visits);
    EXPECT_EQ(RunConcurrently(members, call, &Visit), absl::OkStatus());
    EXPECT_TRUE(std::ranges::all_of(visits, [](const auto& count) { return count == 1; })) << threads;
    for (call.failing_step = 0; call.failing_step < std::ssize(members); ++call.failing_step)
      EXPECT_EQ(RunConcurrently(members, call, &Visit), absl::InternalError("planted"));
  }
}

}  // namespace
}  // namespace xla::cpu
