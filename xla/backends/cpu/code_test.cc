// What the pipeline makes of whole programs: their plans, loops and instructions. xla/tests checks their values.
#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "xla/backends/cpu/compiler.h"
#include "xla/backends/cpu/passes/pipeline.h"
#include "xla/backends/cpu/schedule/lower_program.h"
#include "xla/codegen/generate.h"
#include "xla/executable/custom_call.h"
#include "xla/passes/compile_observer.h"
#include "xla/passes/driver.h"
#include "xla/runtime/thread_pool.h"
#include "xla/testing/filecheck.h"
#include "xla/testing/hlo_test_base.h"

namespace xla::cpu {
namespace {

constexpr std::string_view kSum = "sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = add(a, b) }";
constexpr std::string_view kMost = "most { a = u8[] parameter(0)  b = u8[] parameter(1)  ROOT c = maximum(a, b) }";
constexpr std::string_view kSoftmax = R"(
  x = f32[512,1024] parameter(0)  zero = f32[] constant(0)  e = exponential(x)
  s = reduce(e, zero), dimensions={1}, to_apply=sum
  b = f32[512,1024] broadcast(s), dimensions={0}  ROOT r = divide(e, b))";

LoweredProgram Lowered(std::string_view body, std::string_view computations,
                       const Machine& target = *CpuMachine("avx2")) {
  const std::unique_ptr<HloModule> module = ParseEntryOrDie(body, computations);
  const CompileOptions options = {.verify_passes = true};
  CompileLog log(options, "test");
  EXPECT_EQ(RunPasses(CpuPasses(target, false), *module, options, log), absl::OkStatus());
  return LowerProgram(*module, target, {.prints_schedules = true}).value();
}

std::string Assembly(std::string_view body, std::string_view instruction_set) {
  const Machine target = *CpuMachine(instruction_set);
  const LoweredProgram program = Lowered(body, absl::StrCat(kSum, kMost), target);
  std::vector<NamedFunction> functions;
  for (size_t i = 0; i < program.functions.size(); ++i)
    functions.push_back({program.plan.function_names[i], &program.functions[i]});
  return GenerateCode(functions, target, /*with_text=*/true).value().assembly;
}

int64_t LargestCopy(const LoweredProgram& program) {
  int64_t bytes = 0;
  for (const Step& each : program.plan[program.plan.steps]) {
    if (const auto* copy = std::get_if<step::Copy>(&each.action)) bytes = std::max(bytes, copy->bytes);
  }
  for (const loops::Function& function : program.functions) {
    for (const loops::Op& op : function.ops) {
      if (op.kind == loops::OpKind::kCopy) bytes = std::max(bytes, op.numbers[0]);
    }
  }
  return bytes;
}

// A loop of 1000 trips over a table, in which `step` makes `next` from `table` and `i`.
LoweredProgram TableLoop(std::string_view step, std::string_view computations = "") {
  const std::string state = "(s32[], f32[1000,16])";
  return Lowered(
      R"(x = f32[] parameter(0)  zero = s32[] constant(0)  table = f32[1000,16] broadcast(x), dimensions={}
    start = tuple(zero, table)  end = while(start), condition=test, body=body
    ROOT r = get-tuple-element(end), index=1)",
      absl::StrCat(computations, "test { s = ", state,
                   R"( parameter(0)  i = get-tuple-element(s), index=0  n = s32[] constant(1000)
      ROOT more = compare(i, n), direction=LT }
    body { s = )",
                   state, R"( parameter(0)  i = get-tuple-element(s), index=0  table = get-tuple-element(s), index=1
      zero = s32[] constant(0)  one = s32[] constant(1)  j = add(i, one) )",
                   step, " ROOT t = tuple(j, next) }"));
}

constexpr std::string_view kNextRow =
    R"(row = dynamic-slice(table, i, zero), dynamic_slice_sizes={1,16}  new = tanh(row)
  next = dynamic-update-slice(table, new, j, zero))";

TEST(Plan, AScanNeverCopiesItsStackedOutput) {
  const LoweredProgram program = TableLoop(kNextRow);
  EXPECT_LE(LargestCopy(program), 4);
  EXPECT_EQ(program.plan.temporary_bytes, 0);
  EXPECT_EQ(program.functions.size(), 1);
}

TEST(Plan, AnUpdateInABranchIsInPlaceToo) {
  const std::string unpack = R"({ s = (s32[], f32[1000,16]) parameter(0)  i = get-tuple-element(s), index=0
    zero = s32[] constant(0)  j = add(i, i)  table = get-tuple-element(s), index=1 )";
  EXPECT_LE(LargestCopy(TableLoop(R"(low = and(i, one)  odd = compare(low, one), direction=EQ  both = tuple(i, table)
    next = conditional(odd, both, both), true_computation=update, false_computation=keep)",
                                  absl::StrCat("update ", unpack, kNextRow, "} keep ", unpack, "}"))),
            4);
}

TEST(Plan, StateThatIsReadOutOfOrderAlternatesBetweenTwoBuffers) {
  const LoweredProgram reversing = TableLoop("next = reverse(table), dimensions={0,1}");
  EXPECT_EQ(reversing.plan.temporary_bytes, 64000);
  EXPECT_LE(LargestCopy(reversing), 4);
  EXPECT_LE(LargestCopy(TableLoop("next = tanh(table)")), 4);
}

TEST(Plan, ASoftmaxIsOneThreadedKernelWithoutTemporaries) {
  const LoweredProgram program = Lowered(kSoftmax, kSum);
  ASSERT_EQ(program.plan.steps.size, 1);
  EXPECT_GE(std::get<step::CallFunction>(program.plan[program.plan.steps][0].action).tasks, 64);
  EXPECT_EQ(program.plan.temporary_bytes, 0);
}

std::string Scheduled(std::string_view body, std::string_view instruction_set = "avx2") {
  const std::string text = Lowered(body, kSum, *CpuMachine(instruction_set)).schedules;
  return text.substr(text.find(' ') + 1);
}

TEST(Schedule, VectorsFollowTheMachine) {
  constexpr std::string_view kNegate = "x = f32[10,100] parameter(0)  y = negate(x)";
  EXPECT_THAT(Scheduled(kNegate, "baseline"), testing::HasSubstr("loops=i0*1:1000 vector=i0*1/8\n"));
  EXPECT_THAT(Scheduled(kNegate, "avx2"), testing::HasSubstr("vector=i0*1/32 tail=shift"));
  EXPECT_THAT(Scheduled(kNegate, "avx512"), testing::HasSubstr("vector=i0*1/64 tail=shift"));
}

TEST(Schedule, OnlyWorkThatRepaysAForkIsCutIntoTasks) {
  EXPECT_THAT(Scheduled("x = f32[64,64] parameter(0)  y = tanh(x)"), testing::StartsWith("tasks=1 "));
  EXPECT_THAT(Scheduled("x = f32[1024,1024] parameter(0)  y = tanh(x)"), testing::StartsWith("tasks=128 cut={0}/8 "));
}

TEST(Schedule, AKernelThatTakesLittleOfARunIsCompact) {
  const std::string_view small = "x = f32[4096] parameter(0)  y = add(x, x)";
  EXPECT_THAT(Scheduled(absl::StrCat(small, " ROOT r = tuple(y)")), testing::HasSubstr("i0:4096 vector=i0/32"));
  EXPECT_THAT(Scheduled(absl::StrCat(small, " z = f32[4000,4000] parameter(1)  e = tanh(z)  ROOT r = tuple(y, e)")),
              testing::HasSubstr("i0:4096 vector=i0/8"));
}

TEST(Plan, ASoftmaxOverwritesTheLoopStateThatItReads) {
  EXPECT_EQ(LargestCopy(TableLoop(R"(e = exponential(table)  nothing = f32[] constant(0)
    sums = reduce(e, nothing), dimensions={1}, to_apply=sum  b = f32[1000,16] broadcast(sums), dimensions={0}
    next = divide(e, b))",
                                  kSum)),
            0);
}

TEST(Schedule, ATransposeReadsSquares) {
  EXPECT_THAT(Scheduled("x = f32[64,48] parameter(0)  y = transpose(x), dimensions={1,0}"),
              testing::HasSubstr("vector=i1/8 transpose=i0"));
}

TEST(Schedule, ALongerBodyReadsItsSquaresFromTheStack) {
  constexpr std::string_view kTanh =
      "x = f32[512,512] parameter(0)  t = transpose(x), dimensions={1,0}  s = add(x, t)  y = tanh(s)";
  EXPECT_THAT(Scheduled(kTanh), testing::HasSubstr(" rolled"));
  EXPECT_THAT(Assembly(kTanh, "avx512"), testing::Not(testing::HasSubstr("vgather")));
}

TEST(Schedule, ASmallKernelUsesThreadsIfItsNeighboursDo) {
  constexpr std::string_view kSmall = "x = f32[16000] parameter(0)  y = negate(x)";
  EXPECT_THAT(Scheduled(kSmall), testing::StartsWith("tasks=1 "));
  const std::string both = absl::StrCat(kSmall, " z = f32[900000] parameter(1)  w = tanh(z)  r = tuple(y, w)");
  EXPECT_THAT(Lowered(both, "").schedules, testing::Not(testing::HasSubstr("tasks=1 ")));
}

TEST(Schedule, AScatterOfComplexRowsStoresWholeVectors) {
  EXPECT_THAT(
      Lowered(R"(x = c64[9,512] parameter(0)  i = s32[4] parameter(1)  u = c64[4,512] parameter(2)  v = multiply(u, u)
    y = scatter(x, i, v), update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0},
      index_vector_dim=1, to_apply=second)",
              "second { a = c64[] parameter(0)  b = c64[] parameter(1) }")
          .schedules,
      testing::HasSubstr(" interleave="));
}

TEST(Plan, AnUpdateOfMostOfASplatIsAPadThatFuses) {
  const std::string schedules = Lowered(R"(x = f32[99,64] parameter(0)  c = f32[] constant(3)  one = s32[] constant(1)
    b = f32[100,64] broadcast(c), dimensions={}  u = dynamic-update-slice(b, x, one, one)  y = negate(u))",
                                        "")
                                    .schedules;
  EXPECT_EQ(std::ranges::count(schedules, '\n'), 2) << schedules;
}

TEST(Plan, ANewInteriorIsWrittenInOnePass) {
  const LoweredProgram program = Lowered(R"(x = f32[300,300] parameter(0)  one = s32[] constant(1)
    a = slice(x), slice={[0:298], [1:299]}  b = slice(x), slice={[2:300], [1:299]}  inner = add(a, b)
    y = dynamic-update-slice(x, inner, one, one))",
                                         "");
  EXPECT_EQ(program.plan.temporary_bytes, 0);
  EXPECT_EQ(program.plan.steps.size, 1);
}

TEST(Plan, PiecesThatReadOneArrayAreWrittenInOnePass) {
  const auto steps = [](std::string_view second) {
    return Lowered(absl::StrCat("x = f32[900,300] parameter(0)  z = f32[900,300] parameter(1)  a = negate(x)  b = abs(",
                                second, ")  y = concatenate(a, b), dimensions={0}"),
                   "")
        .plan.steps.size;
  };
  EXPECT_EQ(steps("x"), 1);
  EXPECT_EQ(steps("z"), 2);
}

TEST(Schedule, AShortAxisThatSharesCacheLinesGoesInside) {
  EXPECT_THAT(Scheduled("x = f32[9000,3] parameter(0)  y = transpose(x), dimensions={1,0}"),
              testing::ContainsRegex("loops=i1:[0-9+]+,i0:3 "));
}

TEST(Schedule, AColumnSumKeepsItsVectorsAlongTheRows) {
  EXPECT_THAT(Scheduled("x = f32[100,64] parameter(0)  y = reduce(x, f32[] constant(0)), dimensions={0}, to_apply=sum"),
              testing::HasSubstr("loops=i1:64,r0:100 vector=i1/"));
}

TEST(Schedule, ArraysThatArePaddedIntoEachOthersHolesKeepTheirVectorsAlongTheRows) {
  EXPECT_THAT(Scheduled(R"(x = f32[64,128] parameter(0)  y = f32[64,128] parameter(1)  zero = f32[] constant(0)
    even = pad(x, zero), padding=0_0x0_1_1  odd = pad(y, zero), padding=0_0x1_0_1  z = add(even, odd))"),
              testing::HasSubstr("vector=i1/"));
}

constexpr std::string_view kRollAndAdd = R"(x = f32[20,500] parameter(0)
  head = slice(x), slice={[0:20], [498:500]}  rest = slice(x), slice={[0:20], [0:498]}
  rolled = concatenate(head, rest), dimensions={1}  y = add(x, rolled))";

TEST(Schedule, ARollFusesWithItsUserAndMasksOnlyItsEdge) {
  EXPECT_EQ(Lowered(kRollAndAdd, "").plan.temporary_bytes, 0);
  EXPECT_THAT(Scheduled(kRollAndAdd), testing::HasSubstr(" partition=2..499"));
  EXPECT_THAT(Assembly(kRollAndAdd, "avx2"), testing::HasSubstr("vmaskmovps"));
  EXPECT_THAT(Assembly(kRollAndAdd, "avx512"), testing::HasSubstr("{z}"));
}

TEST(Schedule, TheInnerRowsOfAStencilHaveCodeOfTheirOwn) {
  EXPECT_THAT(Scheduled(R"(x = f32[200,512] parameter(0)
    head = slice(x), slice={[199:200], [0:512]}  rest = slice(x), slice={[0:199], [0:512]}
    down = concatenate(head, rest), dimensions={0}
    left = pad(x, f32[] constant(0)), padding=0_0x1_-1  y = add(down, left))"),
              testing::HasSubstr("interior=i0:1..199"));
}

TEST(Schedule, ShortAxesShareAVector) {
  constexpr std::string_view kScale = R"(x = f32[4000,3] parameter(0)  w = f32[3] parameter(1)
    b = f32[4000,3] broadcast(w), dimensions={1}  y = multiply(x, b))";
  EXPECT_THAT(Scheduled(kScale), testing::HasSubstr("period=3"));
  EXPECT_THAT(Assembly(kScale, "avx512"), testing::Not(testing::HasSubstr("vgather")));
}

TEST(Schedule, ComplexNumbersAreWrittenAsRecords) {
  constexpr std::string_view kSquare = "x = c64[5000] parameter(0)  y = multiply(x, x)";
  EXPECT_EQ(Lowered(kSquare, "").plan.temporary_bytes, 0);
  EXPECT_THAT(Scheduled(kSquare), testing::HasSubstr("interleave=i1 record=i1"));
}

TEST(Schedule, AWideStackIsWrittenInOnePass) {
  std::string body = "x = f32[9000,1] parameter(0)  p0 = negate(x)\n", pieces = "p0";
  for (int i = 1; i < 12; ++i) {
    absl::StrAppend(&body, "p", i, " = add(p", i - 1, ", x)\n");
    absl::StrAppend(&pieces, ", p", i);
  }
  EXPECT_THAT(Lowered(absl::StrCat(body, "y = concatenate(", pieces, "), dimensions={1}"), "").schedules,
              testing::HasSubstr(" record=i1"));
}

TEST(Schedule, OnlyTheLastVectorOfALongSumIsMasked) {
  EXPECT_THAT(Scheduled(R"(x = f32[300,1001] parameter(0)
    y = reduce(x, f32[] constant(0)), dimensions={1}, to_apply=sum)"),
              testing::HasSubstr("vector=r1/32 tail=peel"));
}

TEST(Schedule, ManyRunningValuesTakeNarrowerVectors) {
  EXPECT_THAT(Scheduled(R"(x = f32[300,1024] parameter(0)  zero = f32[] constant(0)
    a = reduce(x, zero), dimensions={1}, to_apply=sum  b = reduce(abs(x), zero), dimensions={1}, to_apply=sum
    c = reduce(multiply(x, x), zero), dimensions={1}, to_apply=sum
    d = reduce(floor(x), zero), dimensions={1}, to_apply=sum  y = tuple(a, b, c, d))"),
              testing::HasSubstr("vector=r1/16"));
}

TEST(Schedule, ASmallNestDoesNotSizeTheBlocksOfATile) {
  EXPECT_THAT(Scheduled(R"(x = f32[256,3072] parameter(0)  u = f32[256] parameter(1)
    flags = pred[256,3072] broadcast(compare(u, negate(u)), direction=GT), dimensions={0}
    y = select(flags, x, negate(x)))"),
              testing::StartsWith("tasks=64 cut={0}/4 "));
}

TEST(Schedule, AScatterIsSharedAmongThreadsByColumns) {
  EXPECT_THAT(Scheduled(R"(x = f32[4,65536] parameter(0)  i = s32[8] parameter(1)  u = f32[8,65536] parameter(2)
    y = scatter(x, i, u), update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0},
      index_vector_dim=1, to_apply=sum)"),
              testing::HasSubstr(" cut={1}/"));
}

bool SharesTrips(const LoweredProgram& program) {
  const auto is_loop = [](const Step& each) { return std::holds_alternative<step::ParallelLoop>(each.action); };
  return std::ranges::any_of(program.plan[program.plan.steps], is_loop);
}

TEST(Schedule, TripsThatWriteAllOfAResultAreNotShared) {
  EXPECT_FALSE(SharesTrips(Lowered(R"(x = f32[9000] parameter(0)
    r = while(tuple(x, s32[] constant(0))), condition=more, body=trip, trip_count=50, independent_trips=true
    y = get-tuple-element(r), index=0)",
                                   R"(
    more { s = (f32[9000], s32[]) parameter(0)  i = get-tuple-element(s), index=1
      c = compare(i, s32[] constant(50)), direction=LT }
    trip { s = (f32[9000], s32[]) parameter(0)  x = get-tuple-element(s), index=0  i = get-tuple-element(s), index=1
      r = tuple(tanh(x), add(i, s32[] constant(1))) })")));
}

// The inner loop over tiles would like `across` in another layout, but may not copy what other threads are writing.
TEST(Schedule, TilesThatAddUpInTurnAreStillShared) {
  constexpr std::string_view kProducts = R"(
    q = f32[2,344,12] parameter(0)  k = f32[2,12,204] parameter(1)
    u = f32[2,204,35] parameter(2)  v = f32[2,344,35] parameter(3)
    scores = f32[2,344,204] dot(q, k), lhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_batch_dims={0}, rhs_contracting_dims={1}
    wide = abs(scores)
    across = f32[2,35,344] dot(u, wide), lhs_batch_dims={0}, lhs_contracting_dims={1}, rhs_batch_dims={0}, rhs_contracting_dims={2}
    down = f32[2,204,35] dot(wide, v), lhs_batch_dims={0}, lhs_contracting_dims={1}, rhs_batch_dims={0}, rhs_contracting_dims={1}
    r = tuple(across, down))";
  EXPECT_TRUE(SharesTrips(Lowered(kProducts, "", *CpuMachine("baseline"))));
}

TEST(Schedule, ASortedScatterIsSharedAmongThreadsByRows) {
  EXPECT_THAT(Scheduled(R"(x = f32[500] parameter(0)  i = s32[90000] parameter(1)  u = f32[90000] parameter(2)
    y = scatter(x, i, u), update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0},
      index_vector_dim=1, indices_are_sorted=true, to_apply=sum)"),
              testing::StartsWith("tasks=500 rows_of_output=0 "));
}

std::string TakeColumns(std::string_view type, int rows, int columns) {
  return absl::Substitute(R"(x = $0[$1,$2] parameter(0)  i = s32[640] parameter(1)
    y = gather(x, i), offset_dims={0}, collapsed_slice_dims={1}, start_index_map={1}, index_vector_dim=1,
      slice_sizes={$1,1})",
                          type, rows, columns);
}

TEST(Schedule, ColumnsWhoseRowsCrowdTheCacheAreSummedRowByRow) {
  const auto column_sums = [](int columns) {
    return Scheduled(absl::Substitute(R"(x = f32[100,$0] parameter(0)  y = f32[100,$0] parameter(1)
      zero = f32[] constant(0)  p = multiply(x, y)  s = reduce(p, zero), dimensions={0}, to_apply=sum
      r = tuple(p, s))",
                                      columns));
  };
  EXPECT_THAT(column_sums(2048), testing::HasSubstr(" sweep"));
  EXPECT_THAT(column_sums(2080), testing::Not(testing::HasSubstr(" sweep")));
}

TEST(Schedule, AGatherWithinRowsPrefetchesTheNextOne) {
  EXPECT_THAT(Scheduled(TakeColumns("f32", 3000, 600)), testing::HasSubstr(" prefetch={"));
  EXPECT_THAT(Scheduled(TakeColumns("f32", 30, 600)), testing::Not(testing::HasSubstr(" prefetch={")));
}

TEST(Code, LooksUpShortTablesInRegisters) {
  EXPECT_TRUE(
      FileCheck(Assembly(TakeColumns("f32", 9, 20), "avx2"), "CHECK: {{vpermd|vpermps}}\n CHECK-NOT: vinsertps"));
  EXPECT_TRUE(FileCheck(Assembly(TakeColumns("s16", 9, 100), "avx512"), "CHECK: vpermw\n CHECK-NOT: vpinsrw"));
}

TEST(Code, SquaresRepeatedBytes) {
  // As a dot, the product stays after the broadcast.
  constexpr std::string_view kSquares = R"(x = u8[17,49] parameter(0)  t = transpose(x), dimensions={1,0}
    b = u8[17,49,$0] broadcast(x), dimensions={0,1}
    y = u8[17,49,$0] dot(t, b), lhs_batch_dims={1,0}, rhs_batch_dims={0,1})";
  for (const int repeats : {2, 3, 4, 5})
    EXPECT_THAT(Assembly(absl::Substitute(kSquares, repeats), "avx512"), testing::HasSubstr("vpmullw"));
}

TEST(Code, DoublesRepeatedBytes) {
  EXPECT_THAT(Assembly(R"(x = f8e5m2fnuz[37] parameter(0)  c = u8[37] convert(x)  a = u8[37,1] reshape(c)
    both = concatenate(a, a), dimensions={1}  y = add(both, both))",
                       "avx512"),
              testing::HasSubstr("vpaddb"));
}

TEST(Code, GathersNarrowElementsAsWords) {
  EXPECT_TRUE(FileCheck(Assembly(TakeColumns("u8", 9, 1000), "avx512"), "CHECK: vpgatherdd\n CHECK-NOT: vpinsrb"));
}

TEST(Plan, AProductWithATinyMatrixIsGeneratedCode) {
  for (const std::string_view product :
       {"w = f32[4,6] parameter(1)  y = f32[9,900,6] dot(x, w), lhs_contracting_dims={2}, rhs_contracting_dims={0}",
        "w = f32[1,4,6] parameter(1)  y = f32[9,900,6] convolution(x, w), window={size=1}, dim_labels=b0f_0io->b0f"}) {
    EXPECT_THAT(ToString(Lowered(absl::StrCat("x = f32[9,900,4] parameter(0) ", product), "").plan),
                testing::Not(testing::HasSubstr("contract")));
  }
}

TEST(Plan, AShallowProductWithManyShortRowsIsGeneratedCode) {
  const auto plan = [](std::string_view shape, int summed) {
    return ToString(Lowered(absl::Substitute(R"(x = f32[$0] parameter(0)  w = f32[16,3] parameter(1)
      y = f32[4000,3] dot(x, w), lhs_contracting_dims={$1}, rhs_contracting_dims={0})",
                                             shape, summed),
                            "")
                        .plan);
  };
  EXPECT_THAT(plan("4000,16", 1), testing::Not(testing::HasSubstr("contract")));
  EXPECT_THAT(plan("16,4000", 0), testing::HasSubstr("contract"));
}

TEST(Schedule, AProductWithASmallMatrixHasARegisterTileAndAnEpilogue) {
  constexpr std::string_view kLayer = R"(x = f32[6000,20] parameter(0)  w = f32[20,16] parameter(1)
    y = f32[6000,16] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}  z = $0(y))";
  EXPECT_TRUE(FileCheck(Scheduled(absl::Substitute(kLayer, "negate")), "CHECK: jam=i0/\n CHECK-NOT: loops="));
  EXPECT_TRUE(FileCheck(Scheduled(absl::Substitute(kLayer, "tanh")), "CHECK: jam=i0/{{.}} rolled\n CHECK-NOT: loops="));
}

TEST(Schedule, AConvolutionWithSmallFiltersSlidesItsWindowsWithoutDividing) {
  EXPECT_TRUE(FileCheck(Scheduled(R"(x = f32[1,66,66,3] parameter(0)  w = f32[3,3,3,16] parameter(1)
    y = f32[1,64,64,16] convolution(x, w), dim_labels=b01f_01io->b01f, window={size=3x3}  z = abs(y))"),
                        "CHECK: ,r3*4:9 vector=i5/16 jam=\n CHECK-NOT: loops="));
}

TEST(Schedule, ShortRowsOfPiecesAreWrittenOut) {
  EXPECT_THAT(
      Scheduled(
          R"(a = f32[4000,17] parameter(0)  b = f32[4000,40] parameter(1)  c = concatenate(a, b, a), dimensions={1})"),
      testing::HasSubstr("tail=peel unroll=i1"));
}

TEST(Plan, LayersShareTheirCodeAndTheirMemory) {
  std::string body = "x0 = f32[256,256] parameter(0)\n";
  for (int i = 0; i < 8; ++i) {
    absl::StrAppend(&body, "d", i, " = f32[256,256] dot(x", i,
                    ", x0), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n", "x", i + 1, " = tanh(d", i, ")\n");
  }
  const LoweredProgram program = Lowered(body, "");
  EXPECT_EQ(program.functions.size(), 1);
  EXPECT_LT(program.plan.temporary_bytes, 5 * 256 * 256 * 4);
}

TEST(Plan, DeeplyNestedLoopsDoNotPileUpStack) {
  constexpr int kDepth = 400;
  constexpr std::string_view kState =
      "s = (s32[], f32[1000]) parameter(0)  i = get-tuple-element(s), index=0  x = get-tuple-element(s), index=1 ";
  std::string computations = absl::StrCat("test { ", kState, "n = s32[] constant(1)  c = compare(i, n), direction=LT }",
                                          "body0 { ", kState, "j = add(i, i)  t = tuple(j, x) }");
  for (int level = 0; level < kDepth; ++level) {
    absl::StrAppend(&computations, "body", level + 1, " { ", kState,
                    R"(a = tanh(x)  b = reverse(a), dimensions={0}  c = subtract(a, b)
                       d = tanh(c)  e = reverse(d), dimensions={0}  f = subtract(d, e)
                       t = tuple(i, f)  w = while(t), condition=test, body=body)",
                    level, " }");
  }
  const LoweredProgram program =
      Lowered(absl::StrCat("s = (s32[], f32[1000]) parameter(0)  w = while(s), condition=test, body=body", kDepth),
              computations);
  int64_t bytes = 0;
  for (const loops::Function& function : program.functions) {
    for (const loops::Buffer& buffer : function.buffers) bytes += buffer.stack_bytes;
  }
  EXPECT_LE(bytes, 512 << 10);
}

TEST(Plan, ALongEpilogueIsNotUnrolled) {
  const auto size = [](int rows) {
    std::string body = absl::StrCat("x = f32[", rows, ",2] parameter(0)  zero = f32[] constant(0) ",
                                    "y0 = reduce(x, zero), dimensions={1}, to_apply=sum");
    for (int i = 0; i < 100; ++i) absl::StrAppend(&body, " y", i + 1, " = tanh(y", i, ")");
    return Lowered(body, kSum).functions.at(0).ops.size();
  };
  EXPECT_LT(size(48), 2 * size(8));
}

TEST(Code, IsVectorisedForEachInstructionSetAndCallsNothing) {
  EXPECT_TRUE(FileCheck(Assembly(kSoftmax, "avx512"),
                        "CHECK-NOT: call\n CHECK: vfmadd{{.*}}zmm\n CHECK: vdivps {{.*}}zmm\n CHECK-NOT: call"));
  EXPECT_TRUE(FileCheck(
      Assembly(kSoftmax, "avx2"),
      "CHECK-NOT: {{call|zmm}}\n CHECK: vfmadd{{.*}}ymm\n CHECK: vdivps {{.*}}ymm\n CHECK-NOT: {{call|zmm}}"));
  EXPECT_TRUE(
      FileCheck(Assembly(kSoftmax, "baseline"),
                "CHECK-NOT: {{call|ymm}}\n CHECK: mulps {{.*}}xmm\n CHECK: divps {{.*}}xmm\n CHECK-NOT: {{call|ymm}}"));
}

TEST(Code, HasNoMaskedStoresWhereTheyAreSlow) {
  EXPECT_THAT(Assembly(R"(x = f32[4,1001] parameter(0)  i = s32[8] parameter(1)  u = f32[8,1001] parameter(2)
    y = scatter(x, i, u), update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0},
      index_vector_dim=1, to_apply=sum)",
                       "avx2"),
              testing::Not(testing::HasSubstr("maskmov")));
}

TEST(Code, AlignsItsStackForSpilledVectors) {
  EXPECT_THAT(Assembly("x = f32[65536] parameter(0)  y = tanh(x)", "avx2"), testing::HasSubstr("$-32, %rsp"));
}

TEST(Code, TransposesBytesByInterleaving) {
  EXPECT_THAT(Assembly("x = u8[100,100] parameter(0)  y = transpose(x), dimensions={1,0}", "avx2"),
              testing::AllOf(testing::HasSubstr("vpunpcklbw"), testing::Not(testing::HasSubstr("vpinsrb"))));
}

TEST(Code, ConvertsHalvesInHardware) {
  constexpr std::string_view kBody = "x = f16[4096] parameter(0)  y = add(x, x)";
  EXPECT_TRUE(FileCheck(Assembly(kBody, "avx2"), "CHECK: vcvtph2ps {{.*}}ymm\n CHECK: vcvtps2ph {{.*}}ymm"));
  EXPECT_TRUE(FileCheck(Assembly(kBody, "baseline"), "CHECK-NOT: call\n CHECK: addps\n CHECK-NOT: call"));
}

TEST(Code, KeepsNarrowFloatsNarrowInMemory) {
  for (const std::string_view type : {"f16", "bf16"}) {
    const LoweredProgram program =
        Lowered(absl::StrCat("x = ", type,
                             "[512,512] parameter(0)  e = tanh(x)  t = transpose(e), dimensions={1,0}  y = add(e, t)"),
                "");
    for (const loops::Function& function : program.functions) {
      for (const loops::Op& op : function.ops) {
        if (op.kind != loops::OpKind::kStore) continue;
        EXPECT_EQ(ByteWidth(function.ops[op.operands[1]].type.element), 2) << type;
      }
    }
  }
}

TEST(Code, ALongChainOfMathFunctionsCallsOneCopy) {
  const auto chain = [](int length) {
    std::string body = "y0 = f32[64] parameter(0)";
    for (int i = 0; i < length; ++i) absl::StrAppend(&body, " y", i + 1, " = tanh(y", i, ")");
    return Assembly(body, "avx2");
  };
  EXPECT_TRUE(FileCheck(chain(5), "CHECK-NOT: call"));
  EXPECT_TRUE(FileCheck(chain(200), "CHECK-COUNT-200: call\n CHECK: vdivps\n CHECK-NOT: vdivps"));
}

TEST(Code, InterleavesVectorsThatAreWrittenAlongAShortMinorAxis) {
  EXPECT_TRUE(FileCheck(Assembly("x = f32[3,9000] parameter(0)  y = transpose(x), dimensions={1,0}", "avx2"),
                        "CHECK-NOT: {{vmovss|vextractps}}\n CHECK: vmovups %ymm\n CHECK-NOT: {{vmovss|vextractps}}"));
}

TEST(Code, ReadsTheFieldsOfRecordsInBlocks) {
  for (const int fields : {3, 5, 7}) {
    const std::string sums = absl::Substitute(
        "x = f32[9000,$0] parameter(0)  y = reduce(x, f32[] constant(0)), dimensions={1}, to_apply=sum", fields);
    EXPECT_TRUE(FileCheck(Assembly(sums, "avx2"), R"(CHECK-NOT: {{vperm|vinsertps|vaddss}}
      CHECK: vinsertf128
      CHECK-NOT: {{vperm|vinsertps|vaddss}})"))
        << fields;
  }
}

TEST(Code, WritesRecordsInBlocks) {
  EXPECT_TRUE(FileCheck(Assembly("x = f32[6,9000] parameter(0)  y = transpose(x), dimensions={1,0}", "avx2"),
                        R"(CHECK-NOT: {{vpermps|vmovss|vextractps}}
      CHECK: vunpcklps
      CHECK-NOT: {{vpermps|vmovss|vextractps}})"));
}

TEST(Code, KeepsAShortVectorOfBytesWholeFromTripToTrip) {
  const std::string assembly = Assembly(R"(x = u8[200,7] parameter(0)
    y = reduce(x, u8[] constant(0)), dimensions={0}, to_apply=most)",
                                        "avx2");
  EXPECT_TRUE(FileCheck(assembly, "CHECK: vpmaxub\n CHECK-NOT: vpextrb\n CHECK: {{jl|jne}}"));
}

TEST(Code, VectorisesDoublesGathersAndTransposesForAvx512) {
  EXPECT_TRUE(
      FileCheck(Assembly("x = f64[100001] parameter(0)  y = multiply(x, x)", "avx512"), "CHECK: vmulpd {{.*}}zmm"));
  EXPECT_TRUE(FileCheck(Assembly("x = f32[256,256] parameter(0)  y = transpose(x), dimensions={1,0}", "avx512"),
                        "CHECK-NOT: vgather\n CHECK: {{vshuf|vperm|vinsert}}{{.*}}zmm\n CHECK-NOT: vgather"));
  EXPECT_TRUE(FileCheck(Assembly(R"(x = f32[99] parameter(0)  i = s32[6400] parameter(1)
    g = gather(x, i), offset_dims={}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1}
    y = tanh(g))",
                                 "avx512"),
                        "CHECK: vgatherdps {{.*}}zmm"));
}

// Runs a loop without end that calls `kernel` on each trip.
absl::Status RunEndlessLoop(const CustomCallKernel& kernel, std::atomic<bool>& cancelled) {
  EXPECT_TRUE(RegisterCustomCall("trip", {[&](const CustomCallSite&) { return kernel; }}).ok());
  auto module = ParseEntryOrDie("x = s32[] constant(0)  y = while(x), condition=always, body=body", R"(
    always { x = s32[] parameter(0)  ROOT yes = pred[] constant(true) }
    body { x = s32[] parameter(0)  ROOT y = s32[] custom-call(x), custom_call_target="trip", custom_call_has_side_effect=true })");
  const std::unique_ptr<Executable> executable = Compile(std::move(module), {}).value();
  EXPECT_FALSE(executable->info().is_brief);
  alignas(64) std::array<std::byte, 1024> temporaries;
  int32_t result = 0;
  return executable->Run(
      {.thread_pool = &ThreadPool::Default(), .cancelled = &cancelled, .temporaries = temporaries.data()}, {},
      {&result});
}

TEST(CallingConvention, ALoopStopsWhenCancelledOrWhenACallFails) {
  std::atomic<bool> cancelled = false;
  int trips = 0;
  const absl::Status failed = RunEndlessLoop(
      [&](auto&&...) { return ++trips == 3 ? absl::DataLossError("worn out") : absl::OkStatus(); }, cancelled);
  EXPECT_TRUE(FileCheck(failed.message(), "CHECK: worn out"));
  EXPECT_EQ(trips, 3);
  const absl::Status stopped = RunEndlessLoop(
      [&](auto&&...) {
        cancelled = ++trips == 7;
        return absl::OkStatus();
      },
      cancelled);
  EXPECT_EQ(stopped.code(), absl::StatusCode::kCancelled);
  EXPECT_EQ(trips, 7);
}

TEST(Dump, HoldsEachStageAndThePhases) {
  const std::filesystem::path folder = std::filesystem::path(testing::TempDir()) / "dump";
  ASSERT_TRUE(Compile(ParseEntryOrDie(kSoftmax, kSum), {.dump_to = folder}).ok());
  std::vector<std::filesystem::path> files(std::filesystem::recursive_directory_iterator(folder), {});
  std::ranges::sort(files);
  std::stringstream all;
  for (const std::filesystem::path& file : files) {
    if (is_regular_file(file)) all << file.filename().string() << "\n" << std::ifstream(file).rdbuf();
  }
  EXPECT_TRUE(FileCheck(all.str(), R"(
    CHECK: fuse-tiles.hlo
    CHECK: kind=kTile
    CHECK: loops.txt
    CHECK: f32x{{[0-9]+}} exponential
    CHECK: llvm.ll
    CHECK: fdiv <
    CHECK: assembly.s
    CHECK: divps
    CHECK: {{[1-9][0-9]*}} LLVM instructions)"));
}

TEST(Compile, RefusesItsOwnOperationsInAProgramThatWillNotRun) {
  CompileObserver observer(CompileObserver::Goal::kTexts);
  CompileOptions options;
  options.observer = &observer;
  for (const std::string_view operation : {"prefix-scan(x), dimensions={0}, combiner=add", "seed()"}) {
    const std::string body = absl::StrCat("x = f32[8] parameter(0)  ROOT y = ", operation);
    EXPECT_EQ(Compile(ParseEntryOrDie(body), options).status().code(), absl::StatusCode::kInvalidArgument) << operation;
  }
}

}  // namespace
}  // namespace xla::cpu
