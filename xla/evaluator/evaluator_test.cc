// What only the evaluator does. xla/tests holds it to the meaning of each operation.
#include "xla/evaluator/evaluator.h"

#include <atomic>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "xla/executable/custom_call.h"
#include "xla/executable/executable.h"
#include "xla/testing/hlo_test_base.h"
#include "xla/testing/literal_matchers.h"

namespace xla {
namespace {

using testing::HasSubstr;

absl::StatusOr<Literal> Result(std::string_view body, std::string_view computations = "",
                               const EvaluationOptions& options = {}) {
  return Evaluate(*ParseEntryOrDie(body, computations)->entry_computation(), {}, options);
}

TEST(Evaluator, ChecksItsArguments) {
  const auto module = ParseEntryOrDie("x = f32[2] parameter(0)  y = negate(x)");
  const HloComputation& entry = *module->entry_computation();
  EXPECT_THAT(Evaluate(entry, {}).status().message(), HasSubstr("takes 1 values, but got 0"));
  EXPECT_THAT(Evaluate(entry, {LiteralOrDie("f32[] 1")}).status().message(), HasSubstr("must be f32[2], but is f32[]"));
  EXPECT_EQ(*EvaluateInstruction(*entry.root(), {LiteralOrDie("f32[2] {1, -2}")}), LiteralOrDie("f32[2] {-1, 2}"));
}

TEST(Evaluator, LeavesItsArgumentsAlone) {
  const auto module = ParseEntryOrDie(R"(
    x = s32[3] parameter(0)  u = s32[1] constant({9})  i = s32[] constant(1)  y = dynamic-update-slice(x, u, i))");
  const std::vector<Literal> arguments = {LiteralOrDie("s32[3] {1, 2, 3}")};
  EXPECT_EQ(*Evaluate(*module->entry_computation(), arguments), LiteralOrDie("s32[3] {1, 9, 3}"));
  EXPECT_EQ(arguments[0], LiteralOrDie("s32[3] {1, 2, 3}"));
}

TEST(Evaluator, PoisonsUninitializedArrays) {
  EXPECT_THAT(*Result("x = f32[2] uninitialized()"), LiteralEq(LiteralOrDie("f32[2] {nan, nan}")));
  EXPECT_EQ(*Result("x = pred[1] uninitialized()"), LiteralOrDie("pred[1] {true}"));
}

TEST(Evaluator, DoesNotWalkTheHugeDimensionsOfEmptyArrays) {
  EXPECT_EQ(*Result("x = f32[0,1000000000000] iota(), iota_dimension=1  zero = f32[] constant(0)"
                    "  y = reduce(x, zero), dimensions={0,1}, to_apply=sum",
                    "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  c = add(a, b) }"),
            LiteralOrDie("f32[] 0"));
}

TEST(Evaluator, StopsWhenCancelled) {
  std::atomic<bool> cancelled = false;
  int calls = 0;
  CustomCallKernel cancel_on_third = [&](const RunContext&, absl::Span<void* const>, absl::Span<void* const>) {
    cancelled = ++calls == 3;
    return absl::OkStatus();
  };
  ASSERT_TRUE(RegisterCustomCall("tick", {[&](const CustomCallSite&) { return cancel_on_third; }}).ok());
  const RunContext context{.cancelled = &cancelled};
  const absl::Status status = Result("x = s32[] constant(0)  y = while(x), condition=forever, body=tick", R"(
    forever { x = s32[] parameter(0)  y = pred[] constant(true) }
    tick { x = s32[] parameter(0)  y = s32[] custom-call(x), custom_call_target="tick" })",
                                     {.context = &context})
                                  .status();
  EXPECT_EQ(status.code(), absl::StatusCode::kCancelled);
  EXPECT_EQ(calls, 3);
}

TEST(Evaluator, UsesTheFeedsOfItsContext) {
  struct Recorder : Feeds {
    absl::Status Infeed(const Shape&, absl::Span<void* const> leaves) override {
      *static_cast<int32_t*>(leaves[0]) = 7;
      return absl::OkStatus();
    }
    absl::Status Outfeed(const Shape&, absl::Span<void* const> leaves) override {
      for (void* leaf : leaves) sent.push_back(*static_cast<int32_t*>(leaf));
      return absl::OkStatus();
    }
    std::vector<int32_t> sent;
  } feeds;
  constexpr std::string_view kEcho = R"(
    start = after-all()  in = (s32[], token[]) infeed(start)
    x = get-tuple-element(in), index=0  next = get-tuple-element(in), index=1
    y = negate(x)  both = tuple(x, y)  done = outfeed(both, next))";
  const std::atomic<bool> cancelled = false;
  const RunContext context{.feeds = &feeds, .cancelled = &cancelled};
  EXPECT_TRUE(Result(kEcho, "", {.context = &context}).ok());
  EXPECT_THAT(feeds.sent, testing::ElementsAre(7, -7));
  EXPECT_THAT(Result(kEcho).status().message(), HasSubstr("can only run on a device"));
}

TEST(Evaluator, SortsSafelyWithAComparatorThatIsNoOrder) {
  const Literal sorted =
      *Result("x = s32[100] iota(), iota_dimension=0  y = sort(x), dimensions={0}, to_apply=always",
              "always { a = s32[] parameter(0)  b = s32[] parameter(1)  c = pred[] constant(true) }");
  EXPECT_THAT(sorted.data<int32_t>(), testing::UnorderedElementsAreArray(Sequence(100)));
}

TEST(Evaluator, TransformsLongLinesOfAnyLength) {
  // The transform of 0, 1, ..., n - 1 is n (i cot(pi k / n) - 1) / 2.
  for (const int n : {1024, 1009}) {
    const Literal spectrum = *Result(
        absl::StrCat("x = c128[", n, "] iota(), iota_dimension=0  y = fft(x), fft_type=FFT, fft_length={", n, "}"));
    for (int k = 1; k < n; ++k) {
      const std::complex<double> expected(-n / 2.0, n / 2.0 / std::tan(M_PI * k / n));
      ASSERT_LT(std::abs(spectrum.data<std::complex<double>>()[k] - expected), 1e-7) << n << " " << k;
    }
  }
}

}  // namespace
}  // namespace xla
