#include "xla/ir/shape_inference.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "xla/text/parse.h"

namespace xla {
namespace {

constexpr std::string_view kPreamble = R"(
sum { ROOT r = add(f32[] parameter(0), f32[] parameter(1)) }
less { ROOT r = compare(f32[] parameter(0), f32[] parameter(1)), direction=LT }
flip { ROOT r = negate(f32[3] parameter(0)) }
never { p = f32[3] parameter(0)  ROOT r = pred[] constant(false) }
firsts { a = f32[] parameter(0)  b = s32[] parameter(1)  c = f32[] parameter(2)  d = s32[] parameter(3)  r = tuple(a, b) }
ENTRY main {
  m = f32[2,3] parameter(0)
  v = f32[3] parameter(1)
  n = s32[3] parameter(2)
  z = c64[4,5] parameter(3)
  square = f32[3,3] parameter(4)
  image = f32[2,9,4] parameter(5)
  kernel = f32[3,2,6] parameter(6)
  state = u64[2] parameter(7)
  rows = s32[2,1] parameter(8)
  x = f32[] constant(0)
  i = s32[] constant(0)
  p = pred[] constant(true)
  t = after-all()
  pair = tuple(v, n)
  ROOT r = )";

// The shape of the result, or the error.
std::string Outcome(std::string_view operation) {
  const auto module = ParseProgram(absl::StrCat(kPreamble, operation, "\n}"));
  return module.ok() ? (*module)->entry_computation()->root()->shape().ToString()
                     : std::string(module.status().message());
}

struct Case {
  std::string operation;
  std::string_view expected;
};

void ExpectShapes(absl::Span<const Case> cases) {
  for (const auto& [operation, shape] : cases) EXPECT_EQ(Outcome(operation), shape) << operation;
}

void ExpectErrors(absl::Span<const Case> cases) {
  for (const auto& [operation, cause] : cases) EXPECT_THAT(Outcome(operation), testing::HasSubstr(cause)) << operation;
}

TEST(ShapeInference, Elementwise) {
  ExpectShapes({{"add(m, m)", "f32[2,3]"},
                {"abs(z)", "f32[4,5]"},
                {"complex(v, v)", "c64[3]"},
                {"is-finite(v)", "pred[3]"},
                {"select(p, n, n)", "s32[3]"},
                {"clamp(x, v, v)", "f32[3]"},
                {"u8[3,4] bitcast-convert(v)", "u8[3,4]"},
                {"f64[] bitcast-convert(u32[2] iota(), iota_dimension=0)", "f64[]"}});
  ExpectErrors({{"add(m, v)", "different shapes"},
                {"add(v, n)", "different shapes"},
                {"add(v)", "expected 2 operands"},
                {"negate(pair)", "expected an array"},
                {"negate(p)", "not defined on the type pred"},
                {"sine(n)", "not defined on the type s32"},
                {"and(v, v)", "not defined on the type f32"},
                {"floor(z)", "not defined on the type c64"},
                {"select(n, v, v)", "the predicate"},
                {"clamp(m, v, v)", "the lower bound"},
                {"reduce-precision(v), exponent_bits=0, mantissa_bits=1", "exponent_bits"},
                {"f64[] bitcast-convert(v)", "exactly one f64"},
                {"s32[2] convert(v)", "the result has shape s32[3]"},
                {"convert(v)", "must be declared"}});
}

TEST(ShapeInference, MovingData) {
  ExpectShapes({{"transpose(image), dimensions={2,0,1}", "f32[4,2,9]"},
                {"concatenate(m, square, m), dimensions={0}", "f32[7,3]"},
                {"slice(image), slice={[1:1], [1:9:3], [0:4]}", "f32[0,3,4]"},
                {"pad(m, x), padding=1_2_0x-1_0_2", "f32[5,6]"},
                {"dynamic-slice(m, i, i), dynamic_slice_sizes={1,3}", "f32[1,3]"},
                {"dynamic-update-slice(square, m, i, i)", "f32[3,3]"},
                {"get-tuple-element(pair), index=1", "s32[3]"}});
  ExpectErrors({{"transpose(m), dimensions={0,0}", "repeated"},
                {"transpose(m), dimensions={0}", "expected 2 dimensions"},
                {"reverse(v), dimensions={-1}", "out of range"},
                {"f32[7] reshape(m)", "number of elements"},
                {"f32[7] bitcast(m)", "differ in size"},
                {"f32[2,3] broadcast(v), dimensions={0}", "differ in size"},
                {"s32[3] iota(), iota_dimension=1", "out of range"},
                {"concatenate(), dimensions={0}", "at least one operand"},
                {"concatenate(m, square), dimensions={1}", "cannot be joined"},
                {"concatenate(m, v), dimensions={1}", "cannot be joined"},
                {"slice(v), slice={[0:4]}", "do not fit"},
                {"slice(v), slice={[0:3:0]}", "stride"},
                {"pad(v, x), padding=-2_-2", "negative size"},
                {"pad(v, x), padding=0_0_-1", "negative"},
                {"pad(v, x), padding=0_0_9223372036854775807", "too large"},
                {"pad(v, i), padding=0_0", "the padding value"},
                {"dynamic-slice(m, i), dynamic_slice_sizes={1,1}", "as many start indices"},
                {"dynamic-slice(v, x), dynamic_slice_sizes={1}", "integer scalar"},
                {"dynamic-update-slice(m, square, i, i)", "do not fit"},
                {"get-tuple-element(pair), index=-1", "out of range"}});
}

std::string Gather(std::string_view offsets, std::string_view rest) {
  return absl::StrCat("gather(m, rows), index_vector_dim=1, offset_dims=", offsets, ", ", rest);
}

std::string Scatter(std::string_view operands, std::string_view window) {
  return absl::StrCat("scatter(", operands, "), update_window_dims=", window,
                      ", inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum");
}

TEST(ShapeInference, GatherAndScatter) {
  const std::string rows = "collapsed_slice_dims={0}, start_index_map={0}, slice_sizes=";
  const std::string batched =
      "collapsed_slice_dims={1}, start_index_map={1}, slice_sizes={1,1}, operand_batching_dims={0}";
  ExpectShapes({{Gather("{0}", rows + "{1,3}"), "f32[3,2]"},
                {Gather("{}", batched + ", start_indices_batching_dims={0}"), "f32[2]"},
                {Scatter("square, rows, m", "{1}"), "f32[3,3]"}});
  ExpectErrors({{Gather("{0}", rows + "{2,3}"), "must be 1"},
                {Gather("{0}", rows + "{0,3}"), "must be 1"},
                {Gather("{0}", rows + "{1,4}"), "do not fit"},
                {Gather("{2}", rows + "{1,3}"), "out of range"},
                {Gather("{2,1}", "collapsed_slice_dims={}, start_index_map={0}, slice_sizes={1,3}"), "not sorted"},
                {Gather("{0}", "collapsed_slice_dims={0}, start_index_map={0,1}, slice_sizes={1,3}"), "index map"},
                {Gather("{}", batched), "differ in size"},
                {Gather("{}", batched + ", start_indices_batching_dims={1}"), "cannot be a batching dimension"},
                {Scatter("square, rows, m", "{0}"), "outside the window"},
                {Scatter("square, m, m", "{1}"), "integer type"},
                {Scatter("square, rows, v", "{1}"), "expected 2 dimensions"},
                {Scatter("square, rows", "{1}"), "as many updates"}});
}

TEST(ShapeInference, ReductionsAndWindows) {
  ExpectShapes(
      {{"reduce(image, x), dimensions={2,0}, to_apply=sum", "f32[9]"},
       {"reduce(v, n, x, i), dimensions={0}, to_apply=firsts", "(f32[], s32[])"},
       {"reduce-window(v, x), window={size=2 stride=2 pad=1_2 lhs_dilate=3 rhs_dilate=2}, to_apply=sum", "f32[4]"},
       {"reduce-window(v, x), window={size=4}, to_apply=sum", "f32[0]"},
       {"select-and-scatter(square, m, x), window={size=2x1}, select=less, scatter=sum", "f32[3,3]"},
       {"sort(m), dimensions={0}, to_apply=less", "f32[2,3]"},
       {"topk(m), k=2", "(f32[2,2], s32[2,2])"},
       {"map(v, v), to_apply=less", "pred[3]"}});
  ExpectErrors({{"reduce(v, i), dimensions={0}, to_apply=sum", "an initial value"},
                {"reduce(n, i), dimensions={0}, to_apply=sum", "parameter 0 of the computation 'sum'"},
                {"reduce(v, x), dimensions={0}, to_apply=less", "the result of"},
                {"reduce(m, n, x, i), dimensions={0}, to_apply=firsts", "differ in their dimensions"},
                {"reduce-window(v, x), window={size=1 stride=0}, to_apply=sum", "out of range"},
                {"reduce-window(m, x), window={size=1}, to_apply=sum", "expected 2 dimensions"},
                {"reduce-window(m, x), window={size=4294967296x4294967296}, to_apply=sum", "too large"},
                {"select-and-scatter(square, m, x), window={size=1x1}, select=less, scatter=sum", "the source"},
                {"sort(m), dimensions={0}, to_apply=sum", "the result of the comparator"},
                {"topk(m), k=4", "does not fit"}});
}

TEST(ShapeInference, ProductsAndLinearAlgebra) {
  const std::string convolution = "f32[6,2,4] convolution(image, kernel), dim_labels=b0f_0io->fb0, ";
  ExpectShapes({{"f64[3,2] dot(square, m), lhs_contracting_dims={0}, rhs_contracting_dims={1}", "f64[3,2]"},
                {"f32[3,2] dot(m, v), lhs_batch_dims={1}, rhs_batch_dims={0}", "f32[3,2]"},
                {convolution + "window={size=3 stride=2}, feature_group_count=2", "f32[6,2,4]"},
                {"fft(image), fft_type=RFFT, fft_length={9,4}", "c64[2,9,3]"},
                {"fft(z), fft_type=IRFFT, fft_length={9}", "f32[4,9]"},
                {"cholesky(square)", "f32[3,3]"},
                {"triangular-solve(square, m)", "f32[2,3]"},
                {"batch-norm-grad(m, v, v, v, m), epsilon=0.1, feature_index=1", "(f32[2,3], f32[3], f32[3])"}});
  ExpectErrors({{"f32[3] dot(m, v), lhs_contracting_dims={0}, rhs_contracting_dims={0}", "differ in size"},
                {"f32[2] dot(m, v), lhs_batch_dims={1}, rhs_contracting_dims={0}", "rhs_batch_dims"},
                {"s32[3,3] dot(v, v)", "cannot give a result of type s32"},
                {convolution + "window={size=3 stride=2}", "feature_group_count (1) times"},
                {convolution + "window={size=2 stride=2}, feature_group_count=2", "differs from the kernel's"},
                {convolution + "window={size=3}, feature_group_count=2, batch_group_count=2", "one of them 1"},
                {"fft(z), fft_type=IRFFT, fft_length={7}", "does not match"},
                {"fft(m), fft_type=FFT, fft_length={3}", "c64 or c128"},
                {"cholesky(m)", "square matrices"},
                {"triangular-solve(square, m), left_side=true", "does not match"},
                {"batch-norm-training(m, v, v), epsilon=0.1, feature_index=0", "operand 1"}});
}

TEST(ShapeInference, ControlFlowAndEffects) {
  ExpectShapes({{"while(v), condition=never, body=flip", "f32[3]"},
                {"conditional(i, v), branch_computations={flip}", "f32[3]"},
                {"fusion(v), kind=kLoop, calls=flip", "f32[3]"},
                {"outfeed(pair, t)", "token[]"},
                {"(u64[2], u8[5]) rng-bit-generator(state), algorithm=rng_philox", "(u64[2], u8[5])"}});
  ExpectErrors(
      {{"while(v), condition=flip, body=flip", "the result of the condition"},
       {"conditional(p, v), branch_computations={flip}", "the selector"},
       {"conditional(i, v, v), branch_computations={flip, never}", "the result of the branch"},
       {"conditional(i)", "cannot call 0 computations"},
       {"call(v, v), to_apply=flip", "has 1 parameters"},
       {"after-all(v)", "must have token[]"},
       {"f32[3] infeed(t)", "data and a token"},
       {"s32[3] rng(i, i), distribution=rng_normal", "not defined"},
       {"(s32[3], u8[5]) rng-bit-generator(n), algorithm=rng_philox", "the state"},
       {R"(f32[2] custom-call(v), custom_call_target="f", output_to_operand_aliasing={{}: (0, {})})", "cannot alias"},
       {R"(f32[2] custom-call(v), custom_call_target="f", operand_layout_constraints={f32[2,3]{0,1}})", "layouts"}});
}

TEST(ShapeInference, InternalOperations) {
  const std::string loops = "contract(m, v), sizes={2,3}, rhs_strides={0,1}, result_strides={1,0}, rhs_offsets={0}, ";
  ExpectShapes({{"f32[2] " + loops + "lhs_strides={3,-1}, lhs_offsets={2}, result_offsets={0}", "f32[2]"},
                {"packed-fft(m), fft_type=RFFT, fft_length={3}", "f32[2,2,2]"},
                {"matrix-routine(m), routine=svd, vectors=thin", "(f32[2], s32[], f32[2,2], f32[2,3])"},
                {"csr-product(v, s32[2] constant({0, 3}), s32[3] constant({0, 1, 1}), m)", "f32[1,3]"},
                {"f32[2,3] communicate(v), pattern=gather, groups={{1,0}}, tag=1", "f32[2,3]"}});
  ExpectErrors(
      {{"f32[2] " + loops + "lhs_strides={3,1}, lhs_offsets={1}, result_offsets={0}", "reach outside f32[2,3]"},
       {"f32[2] " + loops + "lhs_strides={3,1}, lhs_offsets={0}, result_offsets={-1}", "reach outside f32[2]"},
       {"packed-fft(m), fft_type=FFT, fft_length={2}", "must be 2"},
       {"matrix-routine(m), routine=eigh", "is not square"},
       {"csr-product(v, s32[2] constant({0, 3}), s32[1] constant({0}), m)", "a column of their type"},
       {"prefix-scan(z), dimensions={0}, combiner=maximum", "no scan by maximum"},
       {"update-slice(z, z), slice={[0:1], [0:1]}", "differs from the slice"},
       {"f32[3] sort-by-keys(v), dimensions={0}, keys={1}, descending={0}, total_order={0}, payloads={0}", "no key"},
       {"f32[3] communicate(v), pattern=exchange, groups={{0,1}}, tag=1", "a piece for each member"}});
}

TEST(ShapeInference, SizesStayWithinTheLimits) {
  EXPECT_TRUE(ValidateShape(Shape(F32, {int64_t{1} << 46})).ok());
  EXPECT_FALSE(ValidateShape(Shape(F32, {(int64_t{1} << 46) + 1})).ok());
  EXPECT_FALSE(ValidateShape(Shape(F32, {0, int64_t{1} << 32, int64_t{1} << 32})).ok());
  EXPECT_FALSE(ValidateShape(Shape(F32, {-1})).ok());
  EXPECT_TRUE(ValidateShape(Shape(F32, Ints(64, 1))).ok());
  EXPECT_FALSE(ValidateShape(Shape(F32, Ints(65, 1))).ok());
  EXPECT_FALSE(ValidateShape(Shape(F32, {2, 3}).WithLayout({0, 0})).ok());
}

}  // namespace
}  // namespace xla
