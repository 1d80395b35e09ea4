#include "absl/strings/str_cat.h"
#include "xla/passes/rewriter.h"
#include "xla/passes/simplify/test_util.h"
#include "xla/testing/random_program.h"

namespace xla {
namespace {

// Only the results that all correct backends give exactly are kept.
TEST(Simplify, RandomProgramsKeepTheirValues) {
  for (int seed = 0; seed < 150 && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    RandomProgram program = GenerateRandomProgram(seed);
    if (CountInstructions(*program.module, HloOpcode::kBitcast) > 0) continue;  // It needs its layouts.
    std::erase_if(program.results, [&](const HloInstruction* x) { return program.tolerances.at(x).has_value(); });
    Emitter e(*program.module, *program.module->entry_computation());
    e.computation().set_root(e.Tuple(program.results));
    program.module->set_aliases({});
    SimplifyAndCheck(*program.module, {.seeds = 0, .arguments = {program.arguments}});
  }
}

}  // namespace
}  // namespace xla
