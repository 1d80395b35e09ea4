// The passes and schedules for long loops: whether each applies, and the values of the compiled program.
#include <algorithm>
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "gtest/gtest.h"
#include "xla/backends/cpu/compiler.h"
#include "xla/backends/cpu/passes/pipeline.h"
#include "xla/backends/cpu/schedule/lower_program.h"
#include "xla/evaluator/evaluator.h"
#include "xla/ir/printer.h"
#include "xla/testing/filecheck.h"
#include "xla/testing/hlo_test_base.h"
#include "xla/testing/literal_matchers.h"
#include "xla/testing/run_module.h"

namespace xla::cpu {
namespace {

struct Loop {
  std::vector<std::string> state;  // The shapes of a, b, c and so on, which start as the program's parameters.
  std::string body;                // Also sees the counter i.
  std::string next;                // The state after a trip.
  int trips = 200;
  std::string condition = "n = s32[] constant($trips)  ROOT more = compare(i, n), direction=LT";
  std::string counting = "one = s32[] constant(1)  j = add(i, one)";
  std::string computations = {};

  std::unique_ptr<HloModule> Module() const {
    std::string shapes, reads, parameters, names, results;
    for (size_t slot = 0; slot < state.size(); ++slot) {
      const std::string name(1, static_cast<char>('a' + slot));
      absl::StrAppend(&shapes, ", ", state[slot]);
      absl::StrAppend(&reads, name, " = get-tuple-element(state), index=", slot + 1, "\n");
      absl::StrAppend(&parameters, "first_", name, " = ", state[slot], " parameter(", slot, ")\n");
      absl::StrAppend(&names, ", first_", name);
      absl::StrAppend(&results, slot > 0 ? ", " : "", name);
    }
    const std::string open = absl::StrCat("state = (s32[]", shapes, R"() parameter(0)
      i = get-tuple-element(state), index=0  zero = s32[] constant(0)  nothing = f32[] constant(0) )",
                                          reads);
    return ParseEntryOrDie(
        absl::StrCat(parameters, "zero = s32[] constant(0)  first = tuple(zero", names,
                     ")  state = while(first), condition=goes_on, body=step\n", reads, "ROOT r = tuple(", results, ")"),
        absl::StrReplaceAll(absl::StrCat(computations, R"(
          sum { x = f32[] parameter(0)  y = f32[] parameter(1)  ROOT z = add(x, y) }
          any { x = pred[] parameter(0)  y = pred[] parameter(1)  ROOT z = or(x, y) }
          goes_on {)",
                                         open, condition, "}\n step {", open, counting, "\n", body,
                                         "\n ROOT r = tuple(j, ", next, ")}"),
                            {{"$trips", absl::StrCat(trips)}}));
  }
};

struct Outcome {
  bool applies = false;
  std::string after;  // The module after the pass.
  LoweredProgram program;
  std::string last = {};  // After all of them.
};

Outcome Check(const Loop& loop, std::string_view pass_name) {
  const std::unique_ptr<HloModule> module = loop.Module();
  std::vector<Literal> arguments;
  for (const HloInstruction* parameter : module->entry_computation()->parameters())
    arguments.push_back(RandomLiteral(parameter->shape(), arguments.size(), RandomValues::kSmallWhole));
  EXPECT_TRUE(Near(Evaluate(*module->entry_computation(), arguments).value(),
                   CompileAndRun(Compile, *module, arguments).value(), ErrorSpec{1e-4, 1e-4}))
      << loop.body;
  Outcome outcome;
  const Machine target = *CpuMachine("avx2");
  for (const Pass& pass : CpuPasses(target, false)) {
    if (pass.name == "tile-batches" && pass.name != pass_name) continue;  // It would change the shapes.
    const bool changed = pass.run(*module).value();
    if (pass.name == pass_name) outcome = {changed, ToString(*module), {}};
  }
  outcome.last = ToString(*module);
  outcome.program = LowerProgram(*module, target).value();
  return outcome;
}

std::string LoopText(const LoweredProgram& program) {
  std::string text;
  for (const loops::Function& function : program.functions) text += ToString(function, "f");
  return text;
}

constexpr std::string_view kBackward = "last = s32[] constant(199)  at = subtract(last, i)";

TEST(DistributeLoops, BatchesWorkOnInputsBeforeTheLoopAndOnOutputsAfterIt) {
  for (const std::string_view at : {std::string_view("at = copy(i)"), kBackward}) {
    const Outcome outcome = Check({{"f32[5,203]", "f32[5,3]", "f32[3]", "f32[3,200]"},
                                   absl::StrCat(at, R"(
      column = dynamic-slice(a, zero, at), dynamic_slice_sizes={5,1}  x = f32[5] reshape(column)  s = sine(x)
      t = f32[] convert(i)  u = cosine(t)  v = f32[3] broadcast(u), dimensions={}
      p = f32[3] dot(b, s), lhs_contracting_dims={0}, rhs_contracting_dims={0}  q = multiply(p, v)
      w = maximum(c, q)  h = add(w, q)  y = tanh(h)  e = erf(y)  z = multiply(e, s3)  row = f32[3,1] reshape(z)
      s3 = slice(s), slice={[1:4]}  out = dynamic-update-slice(d, row, zero, at))"),
                                   "a, b, h, out"},
                                  "distribute-loops");
    EXPECT_TRUE(FileCheck(outcome.after, R"(
      CHECK-NOT: {{sine|dot|tanh}}
      CHECK: f32[3] maximum
      CHECK-NOT: {{sine|dot|tanh}}
      CHECK: ENTRY
      CHECK: f32[200,5] sine
      CHECK: while
      CHECK: f32[200,3] tanh)"));
  }
}

Loop SumOfProducts(std::string_view at, std::string_view term, std::string_view next = "h") {
  return {{"f32[200,2,40]", "f32[2,48]", "f32[40,48]"},
          absl::Substitute(R"($0  layer = dynamic-slice(a, at, zero, zero), dynamic_slice_sizes={1,2,40}
            x = f32[2,40] reshape(layer)  n = negate(b)  h = sign(n)  $1  total = add(c, term)
            row = slice(total), slice={[0:2], [0:48]}  fed = sign(row))",
                           at, term),
          absl::StrCat("a, ", next, ", total")};
}

TEST(DistributeLoops, MakesOneProductOfASumOfProducts) {
  constexpr std::string_view kPlain = "term = f32[40,48] dot(x, h), lhs_contracting_dims={0}, rhs_contracting_dims={0}";
  constexpr std::string_view kTransposed =
      R"(p = f32[48,40] dot(b, x), lhs_contracting_dims={0}, rhs_contracting_dims={0}
    term = transpose(p), dimensions={1,0})";
  for (const std::string_view at : {std::string_view("at = copy(i)"), kBackward}) {
    for (const std::string_view term : {kPlain, kTransposed}) {
      EXPECT_TRUE(FileCheck(Check(SumOfProducts(at, term), "distribute-loops").after,
                            "CHECK-NOT: dot(\n CHECK: ENTRY\n CHECK: while\n CHECK: lhs_contracting_dims={0,1}"));
    }
  }
  // Here each trip needs the sum so far.
  EXPECT_FALSE(Check(SumOfProducts(kBackward, kPlain, "fed"), "distribute-loops").applies);
}

TEST(Loops, KeepSmallStateOnTheStackEvenIfItIsAResult) {
  const Outcome outcome = Check({{"f32[]"}, "h = cosine(a)", "h"}, "");
  int64_t on_stack = 0;
  for (const loops::Buffer& buffer : outcome.program.functions.at(0).buffers) on_stack += buffer.stack_bytes == 4;
  EXPECT_GE(on_stack, 2);  // With the counter.
  EXPECT_EQ(outcome.program.plan.temporary_bytes, 0);
}

TEST(Loops, DropAnUpdateThatTheNextOverwrites) {
  const std::string updates = R"(x = f32[] convert(i)  u = f32[1] reshape(x)  v = negate(u)
    once = dynamic-update-slice(a, u, i)  twice = dynamic-update-slice(once, v, i)
    seen = dynamic-slice(once, j), dynamic_slice_sizes={1})";
  EXPECT_TRUE(FileCheck(Check({{"f32[300]", "f32[1]"}, updates, "twice, b"}, "simplify").after,
                        "CHECK: dynamic-update-slice(\n CHECK-NOT: dynamic-update-slice("));
  EXPECT_TRUE(FileCheck(Check({{"f32[300]", "f32[1]"}, updates, "twice, seen"}, "simplify").after,
                        "CHECK: dynamic-update-slice(\n CHECK: dynamic-update-slice("));
}

TEST(PackInvariantMatrices, PacksAFirstOperandAndANarrowSecondOne) {
  const Outcome outcome = Check({{"f32[600,270]", "f32[4,270]"},
                                 R"(
    p = f32[600,4] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={1}  s = sign(p)
    q = f32[4,270] dot(s, a), lhs_contracting_dims={0}, rhs_contracting_dims={0}  h = sign(q))",
                                 "a, h",
                                 20},
                                "pack-invariant-matrices");
  EXPECT_THAT(outcome.after,
              testing::AllOf(testing::HasSubstr("f32[38,270,16]"), testing::HasSubstr("f32[17,600,16]")));
}

TEST(DistributeLoops, GivesAKeyALoopOfItsOwn) {
  const Outcome outcome = Check({{"u32[2]", "f32[2]"},
                                 R"(
    k = u32[2] constant({1664525, 22695477})  m = multiply(a, k)  key = xor(m, k)  n = u32[2] constant({24, 25})
    bits = shift-right-logical(key, n)  x = f32[2] convert(bits)  s = sine(x)  u = exponential(s)  v = log(u)
    w = maximum(b, v)  next = subtract(w, s))",
                                 "key, next",
                                 400},
                                "distribute-loops");
  EXPECT_TRUE(FileCheck(outcome.after, "CHECK: ENTRY\nCHECK: while\nCHECK: f32[400,2] sine\nCHECK: while"));
}

TEST(DistributeLoops, LeavesWhatALaterTripNeedsAndOutputsThatAreNotFilled) {
  const std::string body = R"(h = cosine(a)  y = tanh(h)  e = erf(y)  s = sine(e)  row = f32[1,1] reshape(s)
    out = dynamic-update-slice(b, row, i, zero))";
  EXPECT_TRUE(Check({{"f32[1]", "f32[300,1]"}, body, "h, out", 300}, "distribute-loops").applies);
  EXPECT_FALSE(Check({{"f32[1]", "f32[300,1]"}, body, "s, out", 300}, "distribute-loops").applies);
  EXPECT_FALSE(Check({{"f32[1]", "f32[301,1]"}, body, "h, out", 300}, "distribute-loops").applies);
  EXPECT_FALSE(Check({{"f32[1]", "f32[299,1]"}, body, "h, out", 300}, "distribute-loops").applies);
}

constexpr std::string_view kRotation = R"(
  x = slice(a), slice={[0:300], [0:1]}  y = slice(a), slice={[0:300], [1:2]}  m = negate(x)
  turned = concatenate(y, m), dimensions={1}  w = f32[300,2] broadcast(shift), dimensions={0}  next = add(turned, w)
  total = reduce(a, nothing), dimensions={1}, to_apply=sum)";

TEST(TileBatches, MakesATaskOfEachBlockOfMembers) {
  for (const std::string_view shift : {" shift = minimum(b, total)", " shift = f32[300] iota(), iota_dimension=0"}) {
    const Outcome outcome =
        Check({{"f32[300,2]", "f32[300]"}, absl::StrCat(kRotation, shift), "next, b", 400}, "tile-batches");
    EXPECT_TRUE(outcome.applies) << shift;
    EXPECT_THAT(ToString(outcome.program.plan), testing::HasSubstr(" trips=2 ")) << shift;
  }
}

// The transposed copy of `b` is made before the loop over blocks, and so is in a slot after its counter.
TEST(TileBatches, CountsBlocksWhereverTheCounterIs) {
  const Outcome outcome = Check({{"f32[400,5]", "f32[24,5]"},
                                 R"(
    d = f32[400,24] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={1}  s = sign(d)
    e = f32[400,5] dot(s, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}  next = sign(e))",
                                 "next, b",
                                 40},
                                "tile-batches");
  EXPECT_THAT(outcome.last,
              testing::ContainsRegex(R"(s32\[\], f32[^()]*\) while[^=]*=[^=]*=[^=]*=[^=]*independent_trips)"));
  EXPECT_THAT(ToString(outcome.program.plan), testing::HasSubstr("parallel-loop"));
}

TEST(TileBatches, LeavesALoopWhoseMembersDependOnEachOther) {
  for (const std::string_view shift : {
           "shift = reverse(total), dimensions={0}",
           "p = slice(total), slice={[1:300]}  q = pad(p, nothing), padding=0_1  shift = minimum(b, q)",
           "p = pad(total, nothing), padding=1_-1  shift = minimum(b, p)",
           R"(p = reduce(total, nothing), dimensions={0}, to_apply=sum  q = sign(p)  shift = f32[300] broadcast(q),
              dimensions={})",
           "p = f32[2,300] reshape(a)  q = reduce(p, nothing), dimensions={0}, to_apply=sum  shift = sign(q)",
       }) {
    EXPECT_FALSE(
        Check({{"f32[300,2]", "f32[300]"}, absl::StrCat(kRotation, " ", shift), "next, b", 400}, "tile-batches")
            .applies)
        << shift;
  }
}

TEST(TileBatches, EndsABlockEarlyOnlyIfFinishedMembersRest) {
  const auto splits = [](std::string_view next) {
    const std::string active = "active = compare(a, b), direction=LT\n";
    return Check(
               {.state = {"f32[7000]", "f32[7000]"},
                .body = active + R"(k = f32[] constant(0.5)  d = f32[7000] broadcast(k), dimensions={}  more = add(a, d)
                    masked = select(active, more, a)  other = compare(a, b), direction=LE  wrong = select(other, more, a))",
                .next = absl::StrCat(next, ", b"),
                .condition =
                    active + "no = pred[] constant(false)  ROOT r = reduce(active, no), dimensions={0}, to_apply=any",
                .counting = "j = copy(i)"},
               "tile-batches")
        .applies;
  };
  EXPECT_TRUE(splits("masked"));
  EXPECT_FALSE(splits("more"));
  EXPECT_FALSE(splits("wrong"));
}

// Writes a random body of smooth, bounded operations. Its dimensions have distinct sizes, which serve as their names.
class RandomBody {
 public:
  explicit RandomBody(uint64_t seed) : random_(seed) {}

  int64_t Below(size_t count) { return static_cast<int64_t>(random_() % count); }
  Ints Dims(Ints dims) {
    for (const int64_t size : {1, 2, 3}) {
      if (Below(3) == 0) dims.insert(dims.begin() + Below(dims.size() + 1), size);
    }
    return dims;
  }
  static std::string Type(IntSpan dims) { return absl::StrCat("f32[", absl::StrJoin(dims, ","), "]"); }

  std::string Make(IntSpan dims, std::string_view opcode, std::string_view operands, std::string_view attributes = "") {
    const std::string name = absl::StrCat("v", values_.size());
    absl::StrAppend(&text, name, " = ", Type(dims), " ", opcode, "(", operands, ")", attributes, "\n");
    values_.emplace_back(name, ToInts(dims));
    return name;
  }

  // A recent value, averaged over the dimensions that `dims` lacks and spread over those that it adds.
  std::string Fitted(IntSpan dims) {
    auto [name, own] = Recent();
    Ints summed, places;
    for (int64_t d = 0; d < std::ssize(own); ++d) (Contains(dims, own[d]) ? places : summed).push_back(d);
    name = Divided(name, own, Product(Pick(own, summed)));
    own = Pick(own, places);
    name = Make(own, "reduce", name + ", nothing", List("dimensions", summed) + ", to_apply=sum");
    Ints order = Sequence(std::ssize(own));
    std::ranges::sort(order, {}, [&](int64_t d) { return PositionOf(dims, own[d]); });
    own = Pick(own, order);
    for (size_t i = 0; i < own.size(); ++i) places[i] = PositionOf(dims, own[i]);
    return Make(dims, "broadcast", Make(own, "transpose", name, List("dimensions", order)), List("dimensions", places));
  }

  void AddOperations(int64_t count) {
    for (; count > 0; --count) {
      const auto [x, dims] = Recent();
      const int64_t choice = Below(dims.empty() ? 4 : 8);
      if (choice < 2) {
        Make(dims, choice == 0 ? "sine" : "tanh", x);
      } else if (choice < 4) {
        Make(dims, "sine", Make(dims, choice == 2 ? "add" : "multiply", x + ", " + Fitted(dims)));
      } else if (const int64_t d = Below(dims.size()); choice == 4) {
        Make(dims, "reverse", x, List("dimensions", {d}));
      } else if (choice == 5) {
        std::vector<std::string> padding(dims.size(), "0_0");
        padding[d] = "1_-1";
        Make(dims, "pad", x + ", nothing", ", padding=" + absl::StrJoin(padding, "x"));
      } else {
        const std::string vector = Divided(Fitted({dims[d]}), {dims[d]}, dims[d]);
        const Ints rest = Pick(dims, Complement(std::ssize(dims), {d}));
        const bool is_left = choice == 6;
        Make(rest, "tanh",
             Make(rest, "dot", absl::StrCat(is_left ? x : vector, ", ", is_left ? vector : x),
                  List("lhs_contracting_dims", {is_left ? d : 0}) + List("rhs_contracting_dims", {is_left ? 0 : d})));
      }
    }
  }

  // The next value of a variable. It forgets old rounding errors.
  std::string Damped(IntSpan dims) { return Divided(Make(dims, "sine", Fitted(dims)), dims, 8); }

  std::string Divided(const std::string& x, IntSpan dims, int64_t divisor) {
    const size_t n = values_.size();
    absl::StrAppend(&text, "k", n, " = f32[] constant(", divisor, ") ");
    absl::StrAppend(&text, "s", n, " = ", Type(dims), " broadcast(k", n, "), dimensions={}\n");
    return Make(dims, "divide", absl::StrCat(x, ", s", n));
  }

  std::string text;

 private:
  static std::string List(std::string_view key, IntSpan values) {
    return absl::StrCat(", ", key, "={", absl::StrJoin(values, ","), "}");
  }
  std::pair<std::string, Ints> Recent() {
    return values_[values_.size() - 1 - Below(Below(3) > 0 ? std::min<size_t>(values_.size(), 2) : values_.size())];
  }

  std::mt19937_64 random_;
  std::vector<std::pair<std::string, Ints>> values_;
};

constexpr int kRandomLoops = 40;

TEST(DistributeLoops, KeepsTheValuesOfRandomScans) {
  int applied = 0;
  for (int seed = 0; seed < kRandomLoops; ++seed) {
    RandomBody body(seed);
    const Ints input = body.Dims({200}), carry = body.Dims({}), matrix = body.Dims({}), output = body.Dims({200});
    const auto layer = [](Ints dims) { return std::ranges::replace(dims, 200, 1), dims; };
    const auto starts = [&](const Ints& dims) {
      const std::string at = body.Below(2) == 0 ? ", i" : ", at";
      return absl::StrJoin(dims, "", [&](std::string* out, int64_t size) { *out += size == 200 ? at : ", zero"; });
    };
    const auto row = [](Ints dims) { return std::erase(dims, 200), dims; };
    body.text = absl::StrCat(kBackward, " x = dynamic-slice(a", starts(input), "), dynamic_slice_sizes={",
                             absl::StrJoin(layer(input), ","), "}\n");
    body.Make(matrix, "copy", "c");
    body.text += "t = f32[] convert(at)\n";
    body.Make({}, "cosine", "t");
    body.Make(row(input), "reshape", "x");
    body.AddOperations(body.Below(6));
    body.Make(carry, "add", "b, " + body.Fitted(carry));
    body.AddOperations(body.Below(3));
    const std::string next = body.Damped(carry);
    body.AddOperations(body.Below(6));
    const std::string written = body.Make(layer(output), "reshape", body.Fitted(row(output)));
    absl::StrAppend(&body.text, "out = dynamic-update-slice(d, ", written, starts(output), ")");
    applied +=
        Check({{RandomBody::Type(input), RandomBody::Type(carry), RandomBody::Type(matrix), RandomBody::Type(output)},
               body.text,
               "a, " + next + ", c, out"},
              "distribute-loops")
            .applies;
  }
  EXPECT_GT(applied, kRandomLoops / 3);
}

TEST(TileBatches, KeepsTheValuesOfRandomLoops) {
  int applied = 0;
  for (int seed = 0; seed < kRandomLoops; ++seed) {
    RandomBody body(seed);
    const Ints first = body.Dims({70}), second = body.Dims({70}),
               fixed = body.Dims(body.Below(2) == 0 ? Ints{70} : Ints{});
    body.text = "t = f32[] convert(i)\n";
    body.Make({}, "cosine", "t");
    body.Make(fixed, "copy", "c");
    body.Make(second, "copy", "b");
    body.Make(first, "add", "a, " + body.Fitted(first));
    body.AddOperations(body.Below(4));
    const std::string next = body.Damped(second) + ", c";
    body.AddOperations(body.Below(3));
    const std::string all = body.Damped(first) + ", " + next;
    applied +=
        Check({{RandomBody::Type(first), RandomBody::Type(second), RandomBody::Type(fixed)}, body.text, all, 333},
              "tile-batches")
            .applies;
  }
  EXPECT_GT(applied, kRandomLoops / 8);
  EXPECT_LT(applied, kRandomLoops);
}

TEST(DoubleBuffer, SparesTheCopyOfAStateThatCannotBeOverwritten) {
  for (const int trips : {40, 41}) {
    for (const std::string_view next : {"mixed, b", "mixed, a"}) {
      const Outcome outcome = Check({{"f32[70,70]", "f32[70,70]"},
                                     "t = transpose(a), dimensions={1,0}  mixed = subtract(t, b)",
                                     std::string(next),
                                     trips},
                                    "double-buffer");
      EXPECT_TRUE(FileCheck(LoopText(outcome.program), "CHECK: while\nCHECK-NOT: copy\nCHECK: {{^  }}}"));
    }
  }
}

// A matrix is used by rows and by columns.
constexpr std::string_view kTwoProducts = R"(
  p = f32[#] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}  s = sign(p)
  q = f32[#] dot(a, s), lhs_contracting_dims={0}, rhs_contracting_dims={0}  next = minimum(q, p))";

Outcome CheckTwoProducts(int size) {
  return Check({{absl::StrCat("f32[", size, ",", size, "]"), absl::StrCat("f32[", size, "]")},
                absl::StrReplaceAll(kTwoProducts, {{"#", absl::StrCat(size)}}),
                "a, next",
                33},
               "assign-layouts");
}

// Each row of `from` is turned, and gains a multiple of its first element.
std::string MixRecords(std::string_view from, std::string_view to) {
  return absl::Substitute(R"(
    head = slice($0), slice={[0:64], [0:1]}  rest = slice($0), slice={[0:64], [1:3]}
    turned = concatenate(rest, head), dimensions={1}  flat = f32[64] reshape(head)  slow = sine(flat)
    spread = f32[64,3] broadcast(slow), dimensions={0}  $1 = add(turned, spread))",
                          from, to);
}

TEST(AssignLayouts, PutsTheBatchOfALoopsRecordsInnermost) {
  const Outcome outcome = Check({{"f32[64,3]"}, MixRecords("a", "next"), "next", 5}, "assign-layouts");
  EXPECT_THAT(outcome.after, testing::HasSubstr("f32[64,3]{0,1}"));
}

TEST(AssignLayouts, ConnectsLoopsWithinLoops) {
  const std::string open = "s = (s32[], f32[64,3]) parameter(0)  k = get-tuple-element(s), index=0 ";
  const std::string inner =
      absl::StrCat("again { ", open, "ROOT more = compare(k, s32[] constant(5)), direction=LT }\n inner { ", open,
                   "v = get-tuple-element(s), index=1", MixRecords("v", "w"),
                   " l = add(k, s32[] constant(1))  ROOT t = tuple(l, w) }");
  // The outer loop's state has the inner one's layout, or another that its own work asks for.
  for (const std::string start : {"start = tuple(zero, a)", R"(wide = f32[3,64] reshape(a)  twice = add(wide, b)
        back = f32[64,3] reshape(twice)  start = tuple(zero, back))"}) {
    const Loop loop = {.state = {"f32[64,3]", "f32[3,64]"},
                       .body = start +
                               " end = while(start), condition=again, body=inner"
                               " next = get-tuple-element(end), index=1",
                       .next = "next, b",
                       .trips = 2,
                       .computations = inner};
    EXPECT_TRUE(Check(loop, "assign-layouts").applies);
  }
}

TEST(HotLoops, HaveExactTailsSeveralChainsAndBothLayoutsOfAnInvariantMatrix) {
  for (const int size : {5, 9, 17, 33, 107, 130}) CheckTwoProducts(size);
  EXPECT_TRUE(FileCheck(LoopText(CheckTwoProducts(21).program), R"(
    CHECK: while
    CHECK-NOT: {{shuffle|select}}
    CHECK: for(0, 20, -0, -0, -0, -0) [4]
    CHECK: f32x21 fma
    CHECK-NOT: shuffle
    CHECK: for(0, 20, -0, -0, -0, -0) [4])"));
}

}  // namespace
}  // namespace xla::cpu
