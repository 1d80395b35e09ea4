#include "xla/passes/sharding/partition.h"

#include <atomic>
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
#include "xla/testing/random_program.h"

namespace xla {
namespace {

constexpr DeviceGrid kGrid = {.partitions = 6};

// Each of the mesh's two axes cuts a dimension that it divides, or none.
Sharding RandomSharding(const Shape& array, std::mt19937& random) {
  Sharding sharding = Sharding::Whole(array.rank());
  for (const Split& axis : {Split{2, {0, 0, 0, 1, 1, 1}}, Split{3, {0, 1, 2, 0, 1, 2}}}) {
    Split& split = sharding.dims[random() % array.rank()];
    if (array.dimensions(&split - sharding.dims.data()) % (split.pieces * axis.pieces) == 0)
      split = Combined(split, axis);
  }
  return sharding;
}

HloInstruction* Marker(Emitter& e, HloOpcode opcode, const Shape& shape, InstructionSpan operands,
                       const std::vector<Sharding>& shardings, absl::Span<HloComputation* const> callees = {}) {
  return e.Make(opcode, shape, operands, WithShardings(shardings), callees);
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
      op.set_operand(i, Marker(e, HloOpcode::kReshard, shape, {op.operand(i)}, {sharding, sharding}));
    }
    return nullptr;
  });
  const auto [parameters, result] = program->program_shape();
  Emitter e(module, *module.AddComputation("sharded"));
  for (const Shape& parameter : parameters) e.computation().AddParameter(parameter);
  Marker(e, HloOpcode::kShardedEntry, result, e.computation().parameters(),
         Sharding::AllWhole(Shape(std::vector{Shape(parameters), result})), {program});
  module.set_entry_computation(&e.computation());
  module.set_grid(kGrid);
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

// Only the results that are exact in any order of summation are kept.
TEST(Partition, RandomProgramsKeepTheirValues) {
  int gathers = 0;
  int reductions = 0;
  for (int seed = 0; seed < 150 && !testing::Test::HasFailure(); ++seed) {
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
    gathers += CountInstructions(module, HloOpcode::kAllGather);
    reductions += CountInstructions(module, HloOpcode::kAllReduce);

    ExpectOnEachPartition(module, program.arguments, expected);
  }
  EXPECT_GT(gathers, 150);
  EXPECT_GT(reductions, 3);
}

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
