#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gtest/gtest.h"
#include "xla/backends/cpu/code_cache.h"
#include "xla/backends/cpu/compiler.h"
#include "xla/backends/cpu/lower_program.h"
#include "xla/backends/cpu/pipeline.h"
#include "xla/passes/driver.h"
#include "xla/testing/hlo_test_base.h"
#include "xla/testing/literal_matchers.h"
#include "xla/testing/run_module.h"

namespace xla::cpu {
namespace {

constexpr std::string_view kReducers = R"(
  sum { a = s32[] parameter(0)  b = s32[] parameter(1)  ROOT c = add(a, b) }
  most { a = f64[] parameter(0)  b = f64[] parameter(1)  ROOT c = maximum(a, b) }
  last { a = f32[] parameter(0)  ROOT b = f32[] parameter(1) })";

LoweredProgram Lower(std::string_view body) {
  const std::unique_ptr<HloModule> module = ParseEntryOrDie(body, kReducers);
  const Target target = *CpuTarget("avx2");
  CompileLog log({}, "test");
  EXPECT_EQ(RunPasses(CpuPasses(target, false), *module, {}, log), absl::OkStatus());
  return LowerProgram(*module, VectorUnitOf(target)).value();
}

void ExpectTheBitsOfAFusion(std::string_view body, std::string_view instruction_set = "",
                            RandomValues values = RandomValues::kAnyBits) {
  const std::unique_ptr<HloModule> module = ParseEntryOrDie(body, kReducers);
  std::vector<Literal> arguments;
  for (const HloInstruction* parameter : module->entry_computation()->parameters()) {
    const Shape& shape = parameter->shape();
    arguments.push_back(RandomLiteral(shape, body.size() + arguments.size(), values));
  }
  CompileOptions options = {.instruction_set = std::string(instruction_set)};
  const Literal generic = CompileAndRun(Compile, *module, arguments, options).value();
  options.disabled_passes = {"use-generic-kernels"};
  EXPECT_TRUE(Equal(CompileAndRun(Compile, *module, arguments, options).value(), generic)) << body;
}

std::string Sized(std::string_view body, int64_t size) {
  return absl::StrReplaceAll(body, {{"#", absl::StrCat(size)}});
}

constexpr std::string_view kScaledTanh = R"(x = f32[#] parameter(0)  k = s32[] parameter(1)  f = f32[] convert(k)
  b = f32[#] broadcast(f), dimensions={}  t = tanh(x)  p = multiply(t, b)  ROOT r = add(p, x))";

TEST(GenericKernels, MovingDataNeedsNoCode) {
  for (const std::string_view body : {
           "x = f32[6,5] parameter(0)  ROOT r = f32[30] reshape(x)",
           "x = f64[] parameter(0)  ROOT r = f64[700,301] broadcast(x), dimensions={}",
           "x = s16[5] parameter(0)  ROOT r = s16[2,5,3] broadcast(x), dimensions={1}",
           "x = pred[6,5,4] parameter(0)  s = slice(x), slice={[1:6:2], [0:5], [1:3]}"
           "  t = transpose(s), dimensions={2,0,1}  ROOT r = reverse(t), dimensions={0,2}",
           "x = f32[100001] parameter(0)  y = f32[7] parameter(1)  ROOT r = concatenate(y, x, y), dimensions={0}",
           "x = f32[3,2] parameter(0)  v = f32[] parameter(1)  ROOT r = pad(x, v), padding=1_2_1x0_0",
           "x = f32[9,4] parameter(0)  i = s8[] parameter(1)  j = s8[] constant(7)"
           "  ROOT r = dynamic-slice(x, i, j), dynamic_slice_sizes={2,3}",
           "x = u8[9] parameter(0)  y = u8[2] parameter(1)  i = u64[] parameter(2)  ROOT r = dynamic-update-slice(x, "
           "y, i)",
           "ROOT r = f32[3,400] iota(), iota_dimension=1",
       }) {
    EXPECT_EQ(Lower(body).functions.size(), 0) << body;
    ExpectTheBitsOfAFusion(body);
  }
}

TEST(GenericKernels, CommonArithmeticNeedsNoCode) {
  const auto check = [](std::string_view type, std::string_view operation) {
    const std::string body =
        absl::StrCat("x = ", type, "[531] parameter(0)  y = ", type, "[531] parameter(1)  k = ", type,
                     "[] parameter(2)  b = ", type, "[531] broadcast(k), dimensions={}  ROOT r = ", operation);
    EXPECT_EQ(Lower(body).functions.size(), 0) << body;
    for (const RandomValues values : {RandomValues::kAnyBits, RandomValues::kSmallWhole})
      ExpectTheBitsOfAFusion(body, "", values);
  };
  for (const std::string_view type : {"pred", "s32", "s64", "f32", "f64"}) {
    for (const std::string_view to : {"pred", "s32", "s64", "f32", "f64"})
      check(type, absl::StrCat(to, "[531] convert(x)"));
    for (const std::string_view direction : {"EQ", "NE", "LT", "LE", "GT", "GE"})
      check(type, absl::StrCat("compare(x, y), direction=", direction));
    for (const std::string_view operation : {"maximum(x, y)", "minimum(x, y)"}) check(type, operation);
    if (type != "pred") {
      for (const std::string_view operation : {"add(x, b)", "subtract(b, y)", "multiply(x, y)", "negate(x)"})
        check(type, operation);
    }
    for (const std::string_view operation : type[0] == 'f'
                                                ? std::vector{"divide(x, y)", "abs(x)", "sqrt(x)"}
                                                : std::vector{"and(x, y)", "or(x, b)", "xor(x, y)", "not(x)"})
      check(type, operation);
  }
}

TEST(GenericKernels, SmallReductionsGathersAndScattersNeedNoCode) {
  constexpr std::string_view kScatter =
      "inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1";
  for (const std::string& body : std::vector<std::string>{
           "x = s32[1001] parameter(0)  k = s32[] parameter(1)  ROOT r = reduce(x, k), dimensions={0}, to_apply=sum",
           R"(x = f64[5,7,3] parameter(0)  k = f64[] parameter(1)  ROOT r = reduce(x, k), dimensions={0,2},
              to_apply=most)",
           R"(x = f32[4,5] parameter(0)  y = f32[5,3] parameter(1)  ROOT r = f32[4,3] dot(x, y),
              lhs_contracting_dims={1}, rhs_contracting_dims={0})",
           R"(x = u8[4,5,6] parameter(0)  i = s64[30,2] parameter(1)  ROOT r = gather(x, i), offset_dims={1,2},
              collapsed_slice_dims={1}, start_index_map={2,1}, index_vector_dim=1, slice_sizes={3,1,2})",
           absl::StrCat("x = s32[3] parameter(0)  i = s32[50] parameter(1)  u = s32[50] parameter(2)"
                        "  ROOT r = scatter(x, i, u), update_window_dims={}, to_apply=sum, ",
                        kScatter),
           absl::StrCat("x = f32[3,4] parameter(0)  i = s32[50,1] parameter(1)  u = f32[50,4] parameter(2)"
                        "  ROOT r = scatter(x, i, u), update_window_dims={1}, to_apply=last, ",
                        kScatter),
       }) {
    EXPECT_EQ(Lower(body).functions.size(), 0) << body;
    ExpectTheBitsOfAFusion(body, "", RandomValues::kSmallWhole);
  }
}

TEST(GenericKernels, AMapGivesTheBitsOfAFusion) {
  for (const std::string_view instruction_set : HostInstructionSets()) {
    for (const int64_t size : {1, 3, 16, 37, 18'001}) {
      ASSERT_TRUE(Lower(Sized(kScaledTanh, size)).is_generic);
      ExpectTheBitsOfAFusion(Sized(kScaledTanh, size), instruction_set);
    }
  }
  for (const std::string_view type : {"bf16", "f32", "f64"}) {
    for (const std::string_view operation :
         {"exponential(x)", "log(x)", "sine(x)", "erf(x)", "power(x, x)", "rsqrt(x)"}) {
      const std::string body = absl::StrCat("x = ", type, "[#] parameter(0)  ROOT r = ", operation);
      ASSERT_TRUE(Lower(Sized(body, 3)).is_generic) << body;
      for (const int64_t size : {3, 1001}) ExpectTheBitsOfAFusion(Sized(body, size));
    }
  }
}

TEST(GenericKernels, OneCompilationServesAllSizes) {
  ASSERT_TRUE(Compile(ParseEntryOrDie(Sized(kScaledTanh, 64)), {}).ok());
  const int64_t misses = CodeCache::Default().misses();
  for (const int64_t size : {65, 1000, 15'003})
    ASSERT_TRUE(Compile(ParseEntryOrDie(Sized(kScaledTanh, size)), {}).ok());
  EXPECT_EQ(CodeCache::Default().misses(), misses);
}

TEST(GenericKernels, LeaveToFusionWhatItDoesMuchBetter) {
  constexpr std::string_view kAddRow = R"(x = f32[#,3] parameter(0)  y = f32[3] parameter(1)
    b = f32[#,3] broadcast(y), dimensions={1}  ROOT r = add(x, b))";
  EXPECT_TRUE(Lower(Sized(kAddRow, 10)).is_generic);
  EXPECT_FALSE(Lower(Sized(kAddRow, 20'000)).is_generic);
  EXPECT_FALSE(Lower(Sized(kScaledTanh, 100'000)).is_generic);
  EXPECT_TRUE(Lower("x = f32[100000] parameter(0)  ROOT r = tanh(x)").is_generic);
  EXPECT_FALSE(Lower("x = f32[1000000] parameter(0)  ROOT r = tanh(x)").is_generic);
  EXPECT_FALSE(Lower("x = f32[300,300] parameter(0)  ROOT r = transpose(x), dimensions={1,0}").is_generic);
}

TEST(CodeCache, KeepsWhatWasUsedLastForEachTarget) {
  CodeCache cache(/*capacity=*/2);
  const auto misses = [&](std::string_view operation, std::string_view instruction_set = "avx2") {
    const LoweredProgram program = Lower(absl::StrCat("x = s16[] parameter(0)  ROOT r = ", operation, "(x)"));
    const int64_t before = cache.misses();
    EXPECT_TRUE(cache.ObjectFor(program.functions.at(0), *CpuTarget(instruction_set)).ok());
    return cache.misses() > before;
  };
  EXPECT_TRUE(misses("not"));
  EXPECT_TRUE(misses("abs"));
  EXPECT_FALSE(misses("not"));
  EXPECT_TRUE(misses("negate"));
  EXPECT_FALSE(misses("not"));
  EXPECT_TRUE(misses("abs"));
  EXPECT_TRUE(misses("abs", "baseline"));
}

}  // namespace
}  // namespace xla::cpu
