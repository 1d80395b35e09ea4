#include "xla/passes/sharding/partition.h"

#include <array>
#include <atomic>
#include <map>
#include <random>
#include <vector>

#include "absl/strings/str_cat.h"
#include "xla/base/status.h"
#include "xla/collectives/communicator.h"
#include "xla/evaluator/evaluator.h"
#include "xla/executable/executable.h"
#include "xla/ir/printer.h"
#include "xla/ir/verifier.h"
#include "xla/passes/rewriter.h"
#include "xla/runtime/thread_pool.h"
#include "xla/testing/hlo_test_base.h"
#include "xla/testing/literal_matchers.h"
#include "xla/testing/random_program.h"

namespace xla {
namespace {

constexpr DeviceGrid kGrid = {.partitions = 6};

// Each of the mesh's two axes cuts a dimension that is long enough, or none.
Sharding RandomSharding(const Shape& array, std::mt19937& random) {
  Sharding sharding = Sharding::Whole(array.rank());
  std::array axes = {Split{2, {0, 0, 0, 1, 1, 1}}, Split{3, {0, 1, 2, 0, 1, 2}}};
  if (random() % 4 == 0) axes = {Split{3, {2, 2, 0, 0, 1, 1}}, Split{2, {0, 1, 0, 1, 0, 1}}};
  for (const Split& axis : axes) {
    const size_t dimension = random() % array.rank();
    Split& split = sharding.dims[dimension];
    if (array.dimensions(dimension) >= split.pieces * axis.pieces && random() % 5 != 0) split = Combined(split, axis);
  }
  return sharding;
}

HloInstruction* Marker(Emitter& e, HloOpcode opcode, const Shape& shape, InstructionSpan operands,
                       const std::vector<Sharding>& shardings, absl::Span<HloComputation* const> callees = {}) {
  return e.Make(opcode, shape, operands, WithShardings(shardings), callees);
}

void EnterWith(HloModule& module, const std::vector<Sharding>& shardings) {
  HloComputation* program = module.entry_computation();
  Emitter e(module, *module.AddComputation("sharded"));
  for (const HloInstruction* parameter : program->parameters()) e.computation().AddParameter(parameter->shape());
  Marker(e, HloOpcode::kShardedEntry, program->root()->shape(), e.computation().parameters(), shardings, {program});
  module.set_entry_computation(&e.computation());
  module.set_grid(kGrid);
}

// The arguments and results stay whole, and most operands in the entry are cut at random.
void ShardAtRandom(HloModule& module, int seed) {
  std::mt19937 random(seed);
  HloComputation* program = module.entry_computation();
  Rewrite(module, *program, [&](HloInstruction& op, Emitter& e) -> HloInstruction* {
    for (int64_t i = 0; i < op.operand_count(); ++i) {
      const Shape& shape = op.operand(i)->shape();
      if (shape.rank() == 0 || random() % 4 == 0) continue;
      const Sharding sharding = RandomSharding(shape, random);
      HloInstruction* x = random() % 2 ? op.operand(i) : e.Tuple({op.operand(i)});
      x = Marker(e, HloOpcode::kReshard, x->shape(), {x}, {sharding, sharding});
      op.set_operand(i, x->shape().IsTuple() ? e.Element(x, 0) : x);
    }
    return nullptr;
  });
  const auto [parameters, result] = program->program_shape();
  EnterWith(module, Sharding::AllWhole(Shape(std::vector{Shape(parameters), result})));
}

void ExpectOnEachPartition(const HloModule& module, const std::vector<Literal>& arguments, const Literal& expected) {
  std::vector<Literal> results(kGrid.size());
  std::atomic<bool> stop{false};
  const std::vector<DevicePlace> places(kGrid.size());
  const auto run = [&](int device, Communicator& communicator) -> absl::Status {
    const RunContext context = {
        .thread_pool = &ThreadPool::Default(), .cancelled = &stop, .communicator = &communicator};
    ASSIGN_OR_RETURN(results[device], Evaluate(*module.entry_computation(), arguments, {.context = &context}));
    return absl::OkStatus();
  };
  ASSERT_EQ(RunTogether({kGrid, places, /*take_turns=*/true}, stop, run), absl::OkStatus());
  for (const Literal& result : results) ASSERT_TRUE(Equal(expected, result)) << ToString(module);
}

// Only the results that are exact in any order of summation are kept. --gtest_random_seed chooses other programs.
TEST(Partition, RandomProgramsKeepTheirValues) {
  std::map<HloOpcode, int> counts = {{HloOpcode::kAllGather, 0},         {HloOpcode::kAllReduce, 0},
                                     {HloOpcode::kAllToAll, 0},          {HloOpcode::kCollectiveBroadcast, 0},
                                     {HloOpcode::kCollectivePermute, 0}, {HloOpcode::kReduceScatter, 0}};
  constexpr int kPrograms = 150;
  const int first = GTEST_FLAG_GET(random_seed) * kPrograms;
  for (int seed = first; seed < first + kPrograms && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    RandomProgram program = GenerateRandomProgram(seed);
    HloModule& module = *program.module;
    if (CountInstructions(module, HloOpcode::kBitcast) > 0) continue;  // It needs its layouts.
    if (CountInstructions(module, HloOpcode::kPartitionId) > 0) continue;
    std::erase_if(program.results, [&](const HloInstruction* x) { return program.tolerances.at(x).has_value(); });
    module.entry_computation()->set_root(Emitter(module, *module.entry_computation()).Tuple(program.results));
    module.set_aliases({});
    const Literal expected = *Evaluate(*module.entry_computation(), program.arguments);

    ShardAtRandom(module, seed);
    ASSERT_EQ(Partition(module).status(), absl::OkStatus());
    ASSERT_EQ(Verify(module), absl::OkStatus());
    for (auto& [opcode, count] : counts) count += CountInstructions(module, opcode);

    ExpectOnEachPartition(module, program.arguments, expected);
  }
  for (const auto& [opcode, count] : counts) EXPECT_GT(count, 0) << OpcodeName(opcode);
}

constexpr std::string_view kCallees = R"(
  sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = add(a, b) }
  most { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = maximum(a, b) }
  second { a = f32[] parameter(0)  ROOT b = f32[] parameter(1) }
  at_least { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = compare(a, b), direction=GE }
  first_most {
    a = f32[] parameter(0)  i = s32[] parameter(1)  b = f32[] parameter(2)  j = s32[] parameter(3)
    more = compare(a, b), direction=GT  nan = compare(a, a), direction=NE  wins = or(more, nan)
    same = compare(a, b), direction=EQ  before = compare(i, j), direction=LT  tie = and(same, before)  first = or(wins, tie)
    value = select(wins, a, b)  place = select(first, i, j)  ROOT r = tuple(value, place)
  })";

// Each program works along the first dimension of x.
class AlongTheCut : public testing::TestWithParam<std::string_view> {
 protected:
  static std::unique_ptr<HloModule> Program() {
    return ParseOrDie(absl::StrCat(kCallees, R"( ENTRY main {
      x = f32[96,4] parameter(0)  k = f32[3,1] parameter(1)  zero = f32[] constant(0)  one = f32[] constant(1) )",
                                   GetParam(), "}"));
  }
};

TEST_P(AlongTheCut, KeepsItsValueHoweverItIsCut) {
  for (int seed = 0; seed < 30 && !HasFailure(); ++seed) {
    const auto module = Program();
    const std::vector<Literal> arguments =
        RandomArguments(module->entry_computation()->program_shape(), seed, RandomValues::kSmallWhole);
    const Literal expected = *Evaluate(*module->entry_computation(), arguments);
    ShardAtRandom(*module, seed);
    ASSERT_EQ(Partition(*module).status(), absl::OkStatus());
    ASSERT_EQ(Verify(*module), absl::OkStatus());
    ExpectOnEachPartition(*module, arguments, expected);
  }
}

TEST_P(AlongTheCut, GathersNothingLarge) {
  const auto module = Program();
  HloComputation* program = module->entry_computation();
  const Split rows = {6, Sequence(6)};
  std::vector<Sharding> shardings = {{{rows, {}}}, Sharding::Whole(2)};
  for (const Shape& result : program->root()->shape().Leaves()) {
    shardings.push_back(Sharding::Whole(result.rank()));
    if (result.dimensions(0) >= 48) shardings.back().dims[0] = rows;
  }
  EnterWith(*module, shardings);
  ASSERT_EQ(Partition(*module).status(), absl::OkStatus());
  for (const HloInstruction* x : module->entry_computation()->instructions()) {
    EXPECT_TRUE(!x->Is(HloOpcode::kAllGather) || x->shape().elements() <= 48) << ToString(*module);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Partition, AlongTheCut,
    testing::Values(
        "last = slice(x), slice={[95:96], [0:4]}  rest = slice(x), slice={[0:95], [0:4]}  y = concatenate(last, rest), "
        "dimensions={0}",
        "p = pad(x, one), padding=1_1x0_0  a = slice(p), slice={[0:96], [0:4]}  b = slice(p), slice={[2:98], [0:4]}  y "
        "= multiply(a, b)",
        "y = slice(x), slice={[1:96:2], [1:3]}", "y = pad(x, one), padding=-1_2_1x1_0",
        "s = slice(x), slice={[3:94], [0:4]}  y = reduce(s, zero), dimensions={0}, to_apply=sum",
        "s = slice(x), slice={[3:94], [0:4]}  y = f32[4,4] dot(s, s), lhs_contracting_dims={0}, "
        "rhs_contracting_dims={0}",
        "y = reduce-window(x, one), window={size=3x2 stride=2x1 pad=1_1x0_0}, to_apply=sum",
        "y = reduce-window(x, one), window={size=96x1 pad=95_0x0_0}, to_apply=sum",
        "y = reduce-window(x, zero), window={size=96x1 pad=0_95x0_0}, to_apply=most",
        "s = slice(x), slice={[0:96:2], [0:4]}  y = select-and-scatter(x, s, zero), window={size=2x1 stride=2x1}, "
        "select=at_least, scatter=sum",
        "a = f32[96,4,1] reshape(x)  b = f32[3,1,1] reshape(k)  y = f32[96,4,1] convolution(a, b), window={size=3 "
        "pad=2_2 rhs_dilate=2}, dim_labels=0bf_0io->0bf",
        "a = f32[96,4,1] reshape(x)  b = f32[3,1,1] reshape(k)  y = f32[192,4,1] convolution(a, b), window={size=3 "
        "pad=2_1 lhs_dilate=2}, dim_labels=0bf_0io->0bf",
        "a = f32[96,4,1] reshape(x)  y = f32[3,4,4] convolution(a, a), window={size=96 pad=1_1}, "
        "dim_labels=0bf_0oi->0bf",
        "i = s32[96,4] iota(), iota_dimension=0  low = f32[] constant(-inf)  none = s32[] constant(0)  y = reduce(x, "
        "i, low, none), dimensions={0}, to_apply=first_most",
        "t = transpose(x), dimensions={1,0}  y = topk(t), k=2, largest=true",
        "s = slice(x), slice={[2:96], [1:3]}  i = s32[] constant(1)  y = dynamic-update-slice(x, s, i, i)",
        "s = slice(x), slice={[2:96], [0:4]}  i = s32[1] constant({1})  y = scatter(x, i, s), "
        "update_window_dims={0,1}, inserted_window_dims={}, scatter_dims_to_operand_dims={0}, index_vector_dim=0, "
        "to_apply=sum",
        "i = s8[3,1] constant({{95}, {-1}, {17}})  u = f32[3,4] iota(), iota_dimension=1  y = scatter(x, i, u), "
        "update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, "
        "to_apply=second",
        "s = slice(x), slice={[0:95], [0:1]}  i = s32[95,1] convert(s)  y = scatter(k, i, s), update_window_dims={1}, "
        "inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum"));

// The partial sums are beyond the range of f16.
TEST(Partition, RoundsOnlyTheTotalOfAProductOfMixedTypes) {
  int reductions = 0;
  for (int seed = 0; seed < 4; ++seed) {
    const auto module = ParseEntryOrDie(R"(x = f8e4m3fn[6] parameter(0)  y = f8e4m3fn[6] parameter(1)
      ROOT z = f16[] dot(x, y), lhs_contracting_dims={0}, rhs_contracting_dims={0})");
    ShardAtRandom(*module, seed);
    ASSERT_EQ(Partition(*module).status(), absl::OkStatus());
    reductions += CountInstructions(*module, HloOpcode::kAllReduce);
    ExpectOnEachPartition(
        *module,
        {LiteralOrDie("f8e4m3fn[6] {448, 1, 0, -448, 1, 0}"), LiteralOrDie("f8e4m3fn[6] {448, 1, 0, 448, 1, 0}")},
        LiteralOrDie("f16[] 2"));
  }
  EXPECT_GT(reductions, 0);
}

}  // namespace
}  // namespace xla
