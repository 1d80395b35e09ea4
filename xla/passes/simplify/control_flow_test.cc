#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "xla/analysis/loop_analysis.h"
#include "xla/passes/simplify/test_util.h"

namespace xla {
namespace {

const ValueCheck kModerate = {.values = RandomValues::kModerate};

// A loop whose state is a counter i and the values a, b, c... The entry has the parameters x, y and n.
struct Loop {
  std::vector<std::string> shapes;
  std::string initial;
  std::string next;
  std::string bound = "s32[] constant(40)";
  std::string result = "w";

  std::unique_ptr<HloModule> Simplified() const {
    std::string reads = absl::StrCat("p = (s32[], ", absl::StrJoin(shapes, ", "), ") parameter(0)\n",
                                     "i = get-tuple-element(p), index=0\n");
    for (size_t slot = 0; slot < shapes.size(); ++slot) {
      absl::StrAppendFormat(&reads, "%c = get-tuple-element(p), index=%d\n", 'a' + slot, slot + 1);
    }
    return SimplifiedModule(
        absl::StrCat("x = s32[100] parameter(0)  y = s32[100] parameter(1)  n = s32[] parameter(2)\n",
                     "w = while(tuple(s32[] constant(0), ", initial, ")), condition=test, body=step\n", "r = copy(",
                     result, ")"),
        absl::StrCat("test { ", reads, "r = compare(i, ", bound, "), direction=LT }\n", "step { ", reads,
                     "r = tuple(add(i, s32[] constant(1)), ", next, ") }"),
        kModerate);
  }
};

const HloInstruction& FindOnly(const HloModule& module, HloOpcode opcode) {
  EXPECT_EQ(CountInstructions(module, opcode), 1);
  for (const HloComputation* computation : module.computations()) {
    for (const HloInstruction* instruction : computation->instructions()) {
      if (instruction->Is(opcode)) return *instruction;
    }
  }
  return *module.entry_computation()->root();
}

std::string InitialState(const Loop& loop) {
  const auto module = loop.Simplified();
  return Expression(*FindOnly(*module, HloOpcode::kWhile).operand(0));
}

const std::vector<std::string> kTwoArrays = {"s32[100]", "s32[100]"};

TEST(SimplifyLoops, DropsStateThatNothingNeeds) {
  const std::string first = "get-tuple-element(w), index=1";
  EXPECT_EQ(InitialState({.shapes = kTwoArrays, .initial = "x, y", .next = "add(a, a), add(a, b)", .result = first}),
            "tuple(0, x)");
  EXPECT_EQ(InitialState({.shapes = kTwoArrays, .initial = "x, y", .next = "b, add(a, b)", .result = first}),
            "tuple(0, x, y)");
}

TEST(SimplifyLoops, MergesStateThatStaysEqual) {
  EXPECT_EQ(InitialState({{"s32[]"}, "s32[] constant(0)", "add(a, s32[] constant(1))"}), "tuple(0)");
  EXPECT_EQ(InitialState({{"s32[]"}, "s32[] constant(0)", "add(a, s32[] constant(2))"}), "tuple(0, 0)");
  EXPECT_EQ(InitialState({kTwoArrays, "x, x", "add(a, b), add(a, b)"}), "tuple(0, x)");
  EXPECT_EQ(InitialState({kTwoArrays, "x, y", "add(a, b), add(a, b)"}), "tuple(0, x, y)");
  EXPECT_EQ(InitialState({kTwoArrays, "x, y", "b, a"}), "tuple(0, x, y)");
}

TEST(SimplifyLoops, RemakesConstantsAndBroadcastsInside) {
  EXPECT_EQ(InitialState({kTwoArrays, "x, s32[100] iota(), iota_dimension=0", "add(a, b), b"}), "tuple(0, x)");
  EXPECT_EQ(InitialState({kTwoArrays, "x, s32[100] broadcast(n), dimensions={}", "add(a, b), b"}), "tuple(0, x, n)");
  EXPECT_EQ(InitialState({kTwoArrays, "x, s32[100] broadcast(n), dimensions={}", "add(a, b), negate(b)"}),
            "tuple(0, x, broadcast(n))");
}

TEST(SimplifyLoops, InvariantResultsSkipTheLoop) {
  const auto module = Loop{kTwoArrays, "x, y", "add(a, b), b"}.Simplified();
  EXPECT_EQ(Expression(*module->entry_computation()->root()->operand(2)), "y");
}

TEST(SimplifyLoops, HoistsInvariantWorkUnlessItInflates) {
  EXPECT_EQ(InitialState({kTwoArrays, "x, y", "add(a, multiply(b, b)), b"}), "tuple(0, x, multiply(y, y))");
  const std::string outer =
      "xor(s32[100,100] broadcast(not(b)), dimensions={0}, s32[100,100] broadcast(b), dimensions={1})";
  EXPECT_EQ(InitialState(
                {kTwoArrays, "x, y",
                 absl::StrCat("s32[100] dot(a, ", outer, "), lhs_contracting_dims={0}, rhs_contracting_dims={0}, b")}),
            "tuple(0, x, y, not(y))");
  EXPECT_EQ(InitialState({kTwoArrays, "x, y", "add(a, not(opt-barrier(b))), b"}), "tuple(0, x, y)");
}

TEST(SimplifyLoops, UnrollsShortElementwiseLoops) {
  const Loop rotating = {{"s32[100]", "s32[2]"},
                         "x, s32[2] constant({3, 5})",
                         "shift-left(a, s32[100] broadcast(s32[] reshape(dynamic-slice(b, i), "
                         "dynamic_slice_sizes={1})), dimensions={}), b",
                         "s32[] constant(3)",
                         "get-tuple-element(w), index=1"};
  EXPECT_EQ(Results(*rotating.Simplified()->entry_computation()), "shift-left(shift-left(shift-left(x, 3), 5), 5)");
  const auto reversing = [](int trips) {
    return Loop{{"s32[100]"}, "x", "reverse(a), dimensions={0}", absl::StrCat("s32[] constant(", trips, ")")};
  };
  EXPECT_EQ(Results(*reversing(-1).Simplified()->entry_computation()), "0; x");
  EXPECT_EQ(Results(*reversing(1).Simplified()->entry_computation()), "1; reverse(x)");
  EXPECT_EQ(InitialState(reversing(2)), "tuple(0, x)");
}

TEST(SimplifyLoops, KnowsTheRangeOfTheCounter) {
  const auto selects = [](std::string_view index, const std::string& bound) {
    const std::string next = absl::StrFormat(
        "add(a, select(compare(%1$s, s32[] constant(0)), direction=LT, add(%1$s, s32[] constant(40)), %1$s)), b",
        index);
    return CountInstructions(*Loop{{"s32[]", "s32[]"}, "n, n", next, bound}.Simplified(), HloOpcode::kSelect);
  };
  EXPECT_EQ(selects("i", "s32[] constant(40)"), 0);
  EXPECT_EQ(selects("i", "b"), 0);
  EXPECT_EQ(selects("subtract(s32[] constant(39), i)", "s32[] constant(40)"), 0);
  EXPECT_EQ(selects("subtract(s32[] constant(38), i)", "s32[] constant(40)"), 1);
}

TEST(SimplifyLoops, LeavesAStackUninitializedOnlyIfAllIsOverwrittenUnread) {
  const auto initial = [](std::string_view index, std::string_view value, int trips = 40) {
    return InitialState({{"s32[40]"},
                         "s32[40] broadcast(n), dimensions={}",
                         absl::StrCat("dynamic-update-slice(a, ", value, ", ", index, ")"),
                         absl::StrCat("s32[] constant(", trips, ")")});
  };
  EXPECT_EQ(initial("i", "s32[1] reshape(i)"), "tuple(0, uninitialized())");
  EXPECT_EQ(initial("subtract(s32[] constant(39), i)", "s32[1] reshape(i)"), "tuple(0, uninitialized())");
  EXPECT_EQ(initial("i", "s32[1] reshape(i)", 39), "tuple(0, broadcast(n))");
  EXPECT_EQ(initial("add(i, s32[] constant(1))", "s32[1] reshape(i)"), "tuple(0, broadcast(n))");
  EXPECT_EQ(initial("i", "slice(a), slice={[39:40]}"), "tuple(0, broadcast(n))");
}

TEST(SimplifyLoops, KeepsSideEffectsAndWhatTheyRead) {
  const auto module = SimplifiedModule(
      "w = while(tuple(s32[] constant(0), s32[] parameter(0), after-all())), condition=test, body=step  r = tuple()",
      R"(
      test { p = (s32[], s32[], token[]) parameter(0)
             r = compare(get-tuple-element(p), index=0, s32[] constant(3)), direction=LT }
      step { p = (s32[], s32[], token[]) parameter(0)
             x = get-tuple-element(p), index=1
             sent = outfeed(x, get-tuple-element(p), index=2)
             r = tuple(add(get-tuple-element(p), index=0, s32[] constant(1)), not(x), sent) })",
      {.seeds = 0});
  EXPECT_EQ(FindOnly(*module, HloOpcode::kWhile).shape().ToString(), "(s32[], s32[], token[])");
  EXPECT_EQ(CountInstructions(*module, HloOpcode::kOutfeed), 1);
}

// Slots that start equal, swap, feed one another or stay, in every mixture.
TEST(SimplifyLoops, RandomStateKeepsItsValues) {
  std::mt19937 random(1);
  const auto any = [&](const std::vector<std::string>& choices) { return choices[random() % choices.size()]; };
  for (int turn = 0; turn < 1000 && !testing::Test::HasFailure(); ++turn) {
    std::vector<std::string> initial;
    std::vector<std::string> next;
    std::vector<std::string> results;
    for (const std::string own : {"a", "b", "c", "d"}) {
      const std::string other = any({"a", "b", "c", "d"});
      initial.push_back(
          any({"x", "x", "y", "s32[100] broadcast(n), dimensions={}", "s32[100] iota(), iota_dimension=0"}));
      next.push_back(
          any({own, own, other, "not(" + other + ")", absl::StrCat("add(", own, ", not(", other, "))"),
               "xor(" + other + ", s32[100] broadcast(i), dimensions={})", "reverse(" + own + "), dimensions={0}"}));
      if (random() % 2) results.push_back(absl::StrCat("get-tuple-element(w), index=", next.size()));
    }
    Loop{std::vector<std::string>(4, "s32[100]"), absl::StrJoin(initial, ", "), absl::StrJoin(next, ", "),
         absl::StrCat("s32[] constant(", any({"0", "1", "3", "33"}), ")"),
         absl::StrCat("tuple(", absl::StrJoin(results, ", "), ")")}
        .Simplified();
  }
}

// Against running the loop, for every start, step and bound of a 4-bit counter.
TEST(TripCount, IsRightOrUnknown) {
  for (const PrimitiveType type : {S4, U4}) {
    const auto module = ParseEntryOrDie(
        absl::StrFormat("first = %s[] constant(0)  w = while(tuple(first)), condition=test, body=body", TypeName(type)),
        absl::StrFormat(R"(
          test { p = (%1$s[]) parameter(0)  bound = %1$s[] constant(0)
                 go = compare(get-tuple-element(p), index=0, bound), direction=LT }
          body { p = (%1$s[]) parameter(0)  step = %1$s[] constant(0)  r = tuple(add(get-tuple-element(p), index=0, step)) })",
                        TypeName(type)));
    const auto set = [&](std::string_view name, int value) {
      FindInstruction(*module, name)->mutable_attributes().SetLiteral(Literal::FromInteger(type, value));
    };
    const auto wrapped = [&](int value) { return type == U4 ? value & 15 : ((value + 8) & 15) - 8; };
    for (int code = 0; code < 6 << 12; ++code) {
      const int first = wrapped(code), step = wrapped(code >> 4), bound = wrapped(code >> 8), direction = code >> 12;
      set("first", first);
      set("step", step);
      set("bound", bound);
      FindInstruction(*module, "go")->mutable_attributes().SetInt(Attr::kDirection, direction);
      const auto goes_on = [&](int i) {
        return std::array{i == bound, i != bound, i >= bound, i > bound, i <= bound, i < bound}[direction];
      };
      const int signed_step = ((step + 8) & 15) - 8;
      int trips = 0;
      int i = first;
      for (; i == wrapped(i) && goes_on(i) && trips <= 16; i += signed_step) ++trips;
      const std::optional<int64_t> expected = i == wrapped(i) && trips <= 16 ? std::optional(trips) : std::nullopt;
      ASSERT_EQ(TripCount(*FindInstruction(*module, "w")), expected)
          << first << " " << step << " " << bound << " " << direction;
    }
  }
}

constexpr std::string_view kBranches = R"(
  sum { p = (s32[], s32[]) parameter(0)  a = get-tuple-element(p), index=0
        r = tuple(add(a, get-tuple-element(p), index=1), a, not(a)) }
  negated { p = (s32[], s32[]) parameter(0)  a = get-tuple-element(p), index=0  r = tuple(negate(a), a, a) })";

TEST(SimplifyConditionals, TakesAKnownBranch) {
  const auto taken = [](std::string_view selector) {
    const std::string body =
        absl::StrCat("x = s32[] parameter(0)  t = tuple(x, s32[] constant(2))  c = conditional(", selector,
                     ", t, t), branch_computations={sum, negated}  r = get-tuple-element(c), index=0");
    return Results(*SimplifiedModule(body, kBranches)->entry_computation());
  };
  EXPECT_EQ(taken("pred[] constant(true)"), "add(x, 2)");
  EXPECT_EQ(taken("s32[] constant(0)"), "add(x, 2)");
  EXPECT_EQ(taken("s32[] constant(1)"), "negate(x)");
  EXPECT_EQ(taken("s32[] constant(-1)"), "negate(x)");
}

TEST(SimplifyConditionals, PassesOnlyWhatIsNeeded) {
  const auto module = SimplifiedModule(R"(
    x = s32[] parameter(0)  p = pred[] parameter(1)  t = tuple(x, s32[] constant(2))
    c = conditional(p, t, t), branch_computations={sum, negated}
    r = tuple(get-tuple-element(c), index=0, get-tuple-element(c), index=1))",
                                       kBranches);
  EXPECT_EQ(Results(*module->entry_computation()), "get-tuple-element(conditional(p, tuple(x), tuple(x))); x");
  EXPECT_EQ(FindOnly(*module, HloOpcode::kConditional).shape().ToString(), "(s32[])");
}

}  // namespace
}  // namespace xla
