#include "xla/passes/batch/tile_batches.h"

#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "gtest/gtest.h"
#include "xla/passes/expand/expand.h"
#include "xla/passes/simplify/flatten_tuples.h"
#include "xla/passes/simplify/inline_calls.h"
#include "xla/passes/simplify/simplify.h"
#include "xla/testing/hlo_test_base.h"
#include "xla/testing/pass_test_base.h"
#include "xla/testing/random_program.h"

namespace xla {
namespace {

using enum HloOpcode;

// Cuts every region, into blocks that overlap where they can.
Pass TileEverything() {
  Machine machine = CpuMachines()[0];
  machine.fork_cycles = 0;
  return TileBatches(machine, /*flush_subnormals=*/false,
                     [](const BatchRegion& region, const BatchDimensions&, Batch batch, const Machine&) {
                       const int64_t members = region.instructions.size() % 3 == 0 ? 1 : batch.members / 3 + 1;
                       return BlockChoice{batch.members > 40 ? batch.members / 3 + 1 : members, 1};
                     });
}

void Prepare(HloModule& module) {
  const PassList flatten = {InlineCalls(), FlattenTuples()};
  for (const PassList& passes : {{NormalizeLayouts()}, flatten, ExpandOperations(), flatten, {Simplify(false)}}) {
    for (const Pass& pass : passes) ASSERT_TRUE(pass.run(module).ok());
  }
}

int64_t LoopsOverBlocks(const HloComputation& computation) {
  return std::ranges::count_if(computation.instructions(), [](auto* x) { return x->integer(Attr::kIndependentTrips); });
}

constexpr std::string_view kReducers = R"(
  sum { x = f32[] parameter(0)  y = f32[] parameter(1)  ROOT z = add(x, y) }
  any { x = pred[] parameter(0)  y = pred[] parameter(1)  ROOT z = or(x, y) })";

TEST(TileBatches, EndsARegionWhereTheMembersMeet) {
  const std::unique_ptr<HloModule> module = ParseEntryOrDie(R"(
    x = f32[7,5] parameter(0)  zero = f32[] constant(0)
    totals = reduce(x, zero), dimensions={1}, to_apply=sum
    all = reduce(totals, zero), dimensions={0}, to_apply=sum
    spread = f32[7,5] broadcast(all), dimensions={}  y = multiply(x, spread)
    ROOT again = reduce(y, zero), dimensions={1}, to_apply=sum)",
                                                            kReducers);
  Prepare(*module);
  const BatchDimensions dimensions(*module->entry_computation());
  const Batch rows = dimensions.Heaviest(1, 0).at(0);
  ASSERT_EQ(rows.members, 7);
  const std::vector<BatchRegion> regions = FindBatchRegions(*module->entry_computation(), dimensions, rows);
  ASSERT_EQ(regions.size(), 2);
  for (const BatchRegion& region : regions) EXPECT_EQ(region.outputs.size(), 1);
  EXPECT_TRUE(RunAndCompare({TileEverything()}, *module, {.values = RandomValues::kSmallWhole}));
  EXPECT_EQ(LoopsOverBlocks(*module->entry_computation()), 2);
}

// A scan over `members` chains, each step of which has a loop that a chain leaves when it is done.
std::unique_ptr<HloModule> Chains(int64_t members, int64_t size) {
  const auto sized = [&](std::string_view text) { return absl::Substitute(text, members, size); };
  const std::string inner = R"(
    state = (s32[$0], f32[$0,$1]) parameter(0)  left = get-tuple-element(state), index=0
    x = get-tuple-element(state), index=1  none = s32[] constant(0)  nones = s32[$0] broadcast(none), dimensions={}
    active = compare(left, nones), direction=GT
  )";
  const std::string outer = R"(
    state = (s32[], s32[$0], f32[$0,$1]) parameter(0)  i = get-tuple-element(state), index=0
    left = get-tuple-element(state), index=1  x = get-tuple-element(state), index=2
  )";
  std::unique_ptr<HloModule> module = ParseEntryOrDie(
      sized(R"(x = f32[$0,$1] parameter(0)  left = s32[$0] iota(), iota_dimension=0  i = s32[] constant(0)
        first = tuple(i, left, x)  last = while(first), condition=more, body=step
        y = get-tuple-element(last), index=2  ROOT r = tuple(y))"),
      sized(absl::StrCat(kReducers, " goes_on {", inner, R"(
          no = pred[] constant(false)  ROOT r = reduce(active, no), dimensions={0}, to_apply=any }
        leap {)",
                         inner, R"(
          less = add(left, left)  fewer = select(active, less, left)  y = sine(x)
          mask = pred[$0,$1] broadcast(active), dimensions={0}  next = select(mask, y, x)  ROOT r = tuple(fewer, next) }
        more {)",
                         outer, R"( n = s32[] constant(50)  ROOT r = compare(i, n), direction=LT }
        step {)",
                         outer, R"(
          first = tuple(left, x)  last = while(first), condition=goes_on, body=leap  y = get-tuple-element(last), index=1
          z = cosine(y)  one = s32[] constant(1)  j = add(i, one)  ROOT r = tuple(j, left, z) })")));
  Prepare(*module);
  return module;
}

TEST(TileBatches, LetsAMemberThatIsAloneDropItsMask) {
  const std::unique_ptr<HloModule> module = Chains(4, 64);
  EXPECT_TRUE(RunAndCompare({TileBatches(CpuMachines().back(), false)}, *module));
  EXPECT_EQ(LoopsOverBlocks(*module->entry_computation()), 1);
  EXPECT_EQ(CountInstructions(*module, kSelect), 0);
}

TEST(TileBatches, LeavesWholeWhatFillsOnlyOneVector) {
  EXPECT_FALSE(TileBatches(CpuMachines().back(), false).run(*Chains(8, 1)).value());
}

TEST(TileBatches, RandomProgramsKeepTheirValues) {
  const char* wanted = std::getenv("FERRULE_TILED_PROGRAMS");  // NOLINT(concurrency-mt-unsafe)
  for (int seed = 0, tiled = 0; tiled < (wanted ? std::stoi(wanted) : 100) && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    RandomProgram program = GenerateRandomProgram(seed);
    if (!KeepExactResults(program, /*max_elements=*/10'000)) continue;
    Prepare(*program.module);
    tiled += RunAndCompare({TileEverything()}, *program.module,
                           {.seeds = 0, .arguments = {program.arguments}, .tolerance = ErrorSpec()});
  }
}

}  // namespace
}  // namespace xla
