#include "xla/backends/cpu/passes/tile_products.h"

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "gtest/gtest.h"
#include "xla/backends/cpu/passes/library_rewriter.h"
#include "xla/backends/cpu/passes/panels.h"
#include "xla/backends/cpu/passes/pipeline.h"
#include "xla/emit/emitter.h"
#include "xla/emit/make.h"
#include "xla/testing/hlo_test_base.h"
#include "xla/testing/pass_test_base.h"
#include "xla/testing/random_program.h"

namespace xla::cpu {
namespace {

using enum HloOpcode;

// With caches so small that the evaluator can run what is tiled for them.
Machine TinyMachine() {
  Machine machine = CpuMachines()[0];
  machine.level2_bytes = 256;
  machine.cache_line_bytes = 4;
  return machine;
}

int CountWith(const HloModule& module, Attr key) {
  int count = 0;
  for (const HloComputation* computation : module.computations()) {
    for (const HloInstruction* x : computation->instructions()) count += !x->ints(key).empty();
  }
  return count;
}

std::unique_ptr<HloModule> Tiled(std::string_view body) {
  std::unique_ptr<HloModule> module = ParseEntryOrDie(body, R"(
    plus { a = f64[] parameter(0)  b = f64[] parameter(1)  c = add(a, b) }
    greater { a = f64[] parameter(0)  b = f64[] parameter(1)  c = maximum(a, b) })");
  RunAndCompare({TileProducts(TinyMachine()), RewriteLibraryCalls(TinyMachine())}, *module,
                {.values = RandomValues::kSmallWhole, .seeds = 1, .tolerance = ErrorSpec(1e-9, 1e-9)});
  return module;
}

// Of two heads and $0 positions.
constexpr std::string_view kAttention = R"(
  q = f64[2,$0,8] parameter(0)
  k = f64[2,$0,8] parameter(1)
  v = f64[2,$0,8] parameter(2)
  scores = f64[2,$0,$0] dot(q, k), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_contracting_dims={2}
  rows = s32[2,$0,$0] iota(), iota_dimension=1
  columns = s32[2,$0,$0] iota(), iota_dimension=2
  is_seen = compare(rows, columns), direction=GE
  lowest = f64[] constant(-inf)
  hidden = f64[2,$0,$0] broadcast(lowest), dimensions={}
  masked = select(is_seen, scores, hidden)
  most = f64[2,$0] reduce(masked, lowest), dimensions={2}, to_apply=greater
  mosts = f64[2,$0,$0] broadcast(most), dimensions={0,1}
  shifted = subtract(masked, mosts)
  weights = exponential(shifted)
  out = f64[2,$0,8] dot(weights, v), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_contracting_dims={1})";

TEST(TileProducts, AttentionHoldsNoScoresAndSkipsWhatIsMasked) {
  for (const int length : {128, 101}) {
    const std::unique_ptr<HloModule> module = Tiled(absl::Substitute(kAttention, length));
    EXPECT_LE(LargestArray(*module), 50 * length);
    EXPECT_GE(CountWith(*module, Attr::kMaskedLoop), 2);
  }
}

TEST(TileProducts, AGradientComputesTheScoresAgain) {
  const std::unique_ptr<HloModule> module = Tiled(absl::Substitute(absl::StrCat(kAttention, R"(
    d_out = sine(out)
    d_weights = f64[2,$0,$0] dot(d_out, v), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_contracting_dims={2}
    d_v = f64[2,$0,8] dot(weights, d_out), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={1}, rhs_contracting_dims={1}
    d_scores = multiply(d_weights, weights)
    zero = f64[] constant(0)
    totals = f64[2,$0] reduce(d_scores, zero), dimensions={2}, to_apply=plus
    spread = f64[2,$0,$0] broadcast(totals), dimensions={0,1}
    centred = subtract(d_scores, spread)
    d_q = f64[2,$0,8] dot(centred, k), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_contracting_dims={1}
    d_k = f64[2,$0,8] dot(centred, q), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={1}, rhs_contracting_dims={1}
    all = tuple(d_q, d_k, d_v))"),
                                                                   200));
  EXPECT_LE(LargestArray(*module), 64 * 200);
  EXPECT_EQ(CountWith(*module, Attr::kOutputAliases), 2);
}

TEST(TileProducts, LateAndInterleavedUsersComputeTheScoresAgain) {
  const std::unique_ptr<HloModule> module = Tiled(R"(
    x = f64[200,4] parameter(0)
    scores = f64[200,200] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}
    first = cosine(scores)
    y = f64[200,4] dot(first, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    more = f64[200,200] dot(y, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}
    second = tanh(more)
    z = f64[200,4] dot(second, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    u = f64[200,4] dot(first, z), lhs_contracting_dims={0}, rhs_contracting_dims={0}
    v = f64[200,4] dot(second, u), lhs_contracting_dims={0}, rhs_contracting_dims={0})");
  EXPECT_LE(LargestArray(*module), 64 * 200);
}

TEST(TileProducts, AnotherUserOfAMatrixThatEveryTileReadsStaysOutside) {
  EXPECT_GE(CountInstructions(*Tiled(R"(
    q = f64[128,4] parameter(0)
    k = f64[4,128] parameter(1)
    a = f64[64,4] parameter(2)
    made = f64[64,128] dot(a, k), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    w = f64[128,64] reshape(made)
    zero = f64[] constant(0)
    totals = f64[64] reduce(w, zero), dimensions={0}, to_apply=plus
    scores = f64[128,128] dot(q, k), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    weights = tanh(scores)
    y = f64[128,64] dot(weights, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    both = tuple(y, totals))"),
                              kWhile),
            1);
}

TEST(TileProducts, WeightsAreDequantisedATileAtATime) {
  const std::unique_ptr<HloModule> module = Tiled(R"(
    x = f64[4,200] parameter(0)
    stored = s8[200,90] parameter(1)
    scales = f64[90] parameter(2)
    wide = f64[200,90] convert(stored)
    spread = f64[200,90] broadcast(scales), dimensions={1}
    weights = multiply(wide, spread)
    y = f64[4,90] dot(x, weights), lhs_contracting_dims={1}, rhs_contracting_dims={0})");
  for (const HloInstruction* x : module->entry_computation()->instructions()) EXPECT_FALSE(x->Is(kMultiply));
  EXPECT_GE(CountInstructions(*module, kWhile), 1);
}

TEST(TileProducts, ReadsBf16WeightsAsTheyAreStored) {
  const std::unique_ptr<HloModule> module = ParseEntryOrDie(R"(
    x = bf16[4096,256] parameter(0)  up = bf16[256,8192] parameter(1)  down = bf16[8192,8] parameter(2)
    h = bf16[4096,8192] dot(x, up), lhs_contracting_dims={1}, rhs_contracting_dims={0}  t = tanh(h)
    ROOT y = bf16[4096,8] dot(t, down), lhs_contracting_dims={1}, rhs_contracting_dims={0})");
  for (const Pass& pass : CpuPasses(CpuMachines().back(), false)) ASSERT_TRUE(pass.run(*module).ok());
  EXPECT_GE(CountInstructions(*module, kWhile), 1);
  for (const HloInstruction* x : module->entry_computation()->instructions())
    EXPECT_FALSE(x->shape().Compatible(Shape(S32, {8192, 8}))) << x->name();
}

TEST(TileProducts, LeavesAProductWhoseResultIsKept) {
  EXPECT_EQ(CountInstructions(*Tiled(R"(
    a = f64[90,8] parameter(0)
    c = f64[90,90] dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={1}
    d = negate(c)
    both = tuple(c, d))"),
                              kWhile),
            0);
}

TEST(PackInvariantMatrices, PacksBeforeTheLoopAndAddsInPlace) {
  const std::unique_ptr<HloModule> module = ParseEntryOrDie(R"(
    h = f32[52,52] parameter(0)
    w = f32[52,52] parameter(1)
    zero = s32[] constant(0)
    state = tuple(h, w, h, zero)
    loop = while(state), condition=more, body=step
    last = get-tuple-element(loop), index=2)",
                                                            R"(
    more {
      state = (f32[52,52], f32[52,52], f32[52,52], s32[]) parameter(0)
      i = get-tuple-element(state), index=3
      four = s32[] constant(4)
      goes_on = compare(i, four), direction=LT
    }
    step {
      state = (f32[52,52], f32[52,52], f32[52,52], s32[]) parameter(0)
      h = get-tuple-element(state), index=0
      w = get-tuple-element(state), index=1
      total = get-tuple-element(state), index=2
      i = get-tuple-element(state), index=3
      product = f32[52,52] dot(h, w), lhs_contracting_dims={1}, rhs_contracting_dims={1}
      next = sign(product)
      square = f32[52,52] dot(h, next), lhs_contracting_dims={0}, rhs_contracting_dims={0}
      sum = add(total, square)
      one = s32[] constant(1)
      j = add(i, one)
      results = tuple(next, w, sum, j)
    })");
  RunAndCompare({PackInvariantMatrices(CpuMachines()[0], false), RewriteLibraryCalls(CpuMachines()[0])}, *module,
                {.values = RandomValues::kSmallWhole, .seeds = 1, .tolerance = ErrorSpec()});
  EXPECT_EQ(module->entry_computation()->root()->operand(0)->shape().tuple_shapes().back(), Shape(F32, {7, 52, 8}));
  EXPECT_EQ(CountWith(*module, Attr::kOutputAliases), 1);
}

TEST(PackConstantMatrices, PacksAtCompileTime) {
  const std::unique_ptr<HloModule> module = ParseEntryOrDie(R"(
    x = f32[19,130] parameter(0))");
  Emitter e(*module, *module->entry_computation());
  HloInstruction* weights =
      MakeConstant(e, RandomLiteral(Shape(F32, {21, 130}), /*seed=*/1, RandomValues::kSmallWhole));
  e.computation().set_root(
      e.Make(kDot, Shape(F32, {19, 21}), {e.computation().parameter(0), weights},
             Attributes().SetInts(Attr::kLhsContractingDims, {1}).SetInts(Attr::kRhsContractingDims, {1})));
  EXPECT_TRUE(RunAndCompare({PackConstantMatrices(CpuMachines()[0])}, *module, {.values = RandomValues::kSmallWhole}));
  EXPECT_EQ(LargestArray(*module), 3 * 130 * 8);
  EXPECT_EQ(CountInstructions(*module, kTranspose) + CountInstructions(*module, kPad), 0);
}

TEST(TileProducts, RandomProgramsKeepTheirValues) {
  const char* wanted = std::getenv("FERRULE_TILED_PROGRAMS");  // NOLINT(concurrency-mt-unsafe)
  for (int seed = 0, tiled = 0; tiled < (wanted ? std::stoi(wanted) : 40) && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    RandomProgram program = GenerateRandomProgram(seed);
    HloModule& module = *program.module;
    if (CountInstructions(module, kDot) == 0 || !KeepExactResults(program, /*max_elements=*/30'000)) continue;
    for (const Pass& pass : CpuPasses(TinyMachine(), /*flush_subnormals=*/false)) {
      if (pass.name == "tile-products") {
        for (size_t i = 0; i < program.arguments.size(); ++i)  // Narrow and complex types are gone.
          program.arguments[i] =
              program.arguments[i].Reinterpreted(module.entry_computation()->parameters()[i]->shape());
        tiled +=
            RunAndCompare({pass}, module, {.seeds = 0, .arguments = {program.arguments}, .tolerance = ErrorSpec()});
        break;
      }
      ASSERT_TRUE(pass.run(module).ok());
    }
  }
}

}  // namespace
}  // namespace xla::cpu
