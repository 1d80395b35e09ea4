// The operations on whole arrays, on values whose results are known.
#include "absl/strings/str_cat.h"
#include "xla/executable/custom_call.h"
#include "xla/tests/backend_test.h"

namespace xla {
namespace {

constexpr std::string_view kComputations = R"(
  sum { a = s32[] parameter(0)  b = s32[] parameter(1)  c = add(a, b) }
  sum_f32 { a = f32[] parameter(0)  b = f32[] parameter(1)  c = add(a, b) }
  sum_bf16 { a = bf16[] parameter(0)  b = bf16[] parameter(1)  c = add(a, b) }
  second { a = s32[] parameter(0)  b = s32[] parameter(1) }
  at_least { a = s32[] parameter(0)  b = s32[] parameter(1)  c = compare(a, b), direction=GE }
  sum_and_max { a = s32[] parameter(0)  x = f32[] parameter(1)  b = s32[] parameter(2)  y = f32[] parameter(3)
                c = add(a, b)  z = maximum(x, y)  both = tuple(c, z) }
  by_key { a = f32[] parameter(0)  b = f32[] parameter(1)  i = s32[] parameter(2)  j = s32[] parameter(3)
           less = compare(a, b), direction=LT, type=TOTALORDER }
  negated { a = s32[] parameter(0)  b = negate(a) }
  doubled { a = s32[] parameter(0)  b = add(a, a) }
  small { a = s32[] parameter(0)  limit = s32[] constant(100)  less = compare(a, limit), direction=LT }
  grown { a = s32[] parameter(0)  b = while(a), condition=small, body=doubled }
  second_grown { a = s32[] parameter(0)  b = s32[] parameter(1)  c = call(b), to_apply=grown })";

// `body` may use the s32 constants zero and m = {{1, 2, 3}, {4, 5, 6}}.
void Expect(std::string_view body, const std::vector<std::string>& expected, const Expectation& expectation = {}) {
  ExpectValues(absl::StrCat("zero = s32[] constant(0)  m = s32[2,3] constant({{1, 2, 3}, {4, 5, 6}})\n", body),
               expected, expectation, kComputations);
}

const Expectation kNear{ErrorSpec(1e-5)};

// (1 + 2^-12)^2 rounds to 1 + 2^-11. A fused multiply-add would leave what was rounded off in the sums.
TEST(Reduce, SeesTheSameProductsAsTheirOtherUsers) {
  constexpr std::string_view kProducts = R"(
    x = f32[2,2] constant({{1.000244140625, 1.000244140625}, {1.000244140625, 1.000244140625}})
    y = f32[2,2] constant({{1.000244140625, 1.000244140625}, {-1.000244140625, -1.000244140625}})
    p = multiply(x, y)  z = f32[] constant(0) )";
  const std::string products = "f32[2,2] {{1.00048828125, 1.00048828125}, {-1.00048828125, -1.00048828125}}";
  Expect(absl::StrCat(kProducts, "r = reduce(p, z), dimensions={0}, to_apply=sum_f32  t = tuple(p, r)"),
         {products, "f32[2] {0, 0}"});
  Expect(absl::StrCat(kProducts, "r = reduce-window(p, z), window={size=2x1}, to_apply=sum_f32  t = tuple(p, r)"),
         {products, "f32[1,2] {{0, 0}}"});
}

TEST(Movement, Rearranges) {
  Expect("y = transpose(m), dimensions={1,0}", {"s32[3,2] {{1, 4}, {2, 5}, {3, 6}}"});
  Expect("y = reverse(m), dimensions={1}", {"s32[2,3] {{3, 2, 1}, {6, 5, 4}}"});
  Expect("y = slice(m), slice={[1:2], [0:3:2]}", {"s32[1,2] {{4, 6}}"});
  Expect("y = s32[3,1,2] broadcast(m), dimensions={2,0}", {"s32[3,1,2] {{{1, 4}}, {{2, 5}}, {{3, 6}}}"});
  Expect(
      "i = s32[2,2] iota(), iota_dimension=0  none = s32[2,0] iota(), iota_dimension=0"
      "  y = concatenate(i, none, m), dimensions={1}",
      {"s32[2,5] {{0, 0, 1, 2, 3}, {1, 1, 4, 5, 6}}"});
  Expect("y = pad(m, zero), padding=1_-1x-1_1_1", {"s32[2,5] {{0, 0, 0, 0, 0}, {0, 2, 0, 3, 0}}"});
  Expect("y = get-dimension-size(m), dimensions={1}", {"s32[] 3"});
}

TEST(Movement, OnlyBitcastSeesLayouts) {
  Expect("columns = s32[2,3]{0,1} copy(m)  y = s32[6] reshape(columns)", {"s32[6] {1, 2, 3, 4, 5, 6}"});
  Expect("columns = s32[2,3]{0,1} copy(m)  y = s32[6] bitcast(columns)", {"s32[6] {1, 4, 2, 5, 3, 6}"});
  Expect("y = s32[3,2]{0,1} bitcast(m)", {"s32[3,2] {{1, 4}, {2, 5}, {3, 6}}"});
}

TEST(Indexing, SlicesClamp) {
  Expect("i = s32[] constant(-1)  j = s32[] constant(2)  y = dynamic-slice(m, i, j), dynamic_slice_sizes={1,2}",
         {"s32[1,2] {{2, 3}}"});
  Expect(
      "i = u64[] constant(18446744073709551615)  u = s32[1,2] constant({{8, 9}})  y = dynamic-update-slice(m, u, i, i)",
      {"s32[2,3] {{1, 2, 3}, {4, 8, 9}}"});
}

TEST(Indexing, GatherClampsAndBatches) {
  Expect(R"(i = s32[3] constant({1, 7, -1})
            y = gather(m, i), offset_dims={0}, collapsed_slice_dims={1}, start_index_map={1}, index_vector_dim=1, slice_sizes={2,1})",
         {"s32[2,3] {{2, 3, 1}, {5, 6, 4}}"});
  Expect(R"(i = s32[1,2,2] constant({{{2, 0}, {1, 1}}})
            y = gather(m, i), offset_dims={}, collapsed_slice_dims={1}, start_index_map={1}, index_vector_dim=0,
                operand_batching_dims={0}, start_indices_batching_dims={2}, slice_sizes={1,1})",
         {"s32[2,2] {{3, 4}, {2, 5}}"});
}

TEST(Indexing, ScatterDropsWholeWindowsAndKeepsTheLastDuplicate) {
  constexpr std::string_view kScatter = R"(
    i = s32[4,2] constant({{1, 0}, {0, 2}, {1, 1}, {-1, 0}})  u = s32[4,2] constant({{10, 20}, {30, 40}, {50, 60}, {70, 80}})
    y = scatter(m, i, u), update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0,1},
        index_vector_dim=1, to_apply=)";
  Expect(absl::StrCat(kScatter, "sum"), {"s32[2,3] {{1, 2, 3}, {14, 75, 66}}"});
  Expect(absl::StrCat(kScatter, "second"), {"s32[2,3] {{1, 2, 3}, {10, 50, 60}}"});
}

TEST(Indexing, ScatterWritesOverlappingWindowsInTheOrderOfTheIndices) {
  constexpr std::string_view kScatter = R"(
    x = s32[3] broadcast(zero), dimensions={}  i = s32[3,1] constant({{1}, {0}, {1}})
    y = scatter(x, i, m), update_window_dims={0}, inserted_window_dims={}, scatter_dims_to_operand_dims={0},
        index_vector_dim=1, to_apply=)";
  Expect(absl::StrCat(kScatter, "second"), {"s32[3] {2, 3, 6}"}, {.needs_order = true});
  Expect(absl::StrCat(kScatter, "second_grown"), {"s32[3] {128, 192, 192}"}, {.needs_order = true});
}

TEST(Reductions, CombineSeveralArrays) {
  Expect(
      "x = f32[2,3] constant({{1, nan, 0}, {-1, -5, -2}})  low = f32[] constant(-inf)"
      "  y = reduce(m, x, zero, low), dimensions={1}, to_apply=sum_and_max",
      {"s32[2] {6, 15}", "f32[2] {nan, -1}"});
  Expect("none = s32[0,2] iota(), iota_dimension=0  y = reduce(none, zero), dimensions={0}, to_apply=sum",
         {"s32[2] {0, 0}"});
}

TEST(Reductions, SumAccurately) {
  Expect(
      "one = bf16[] constant(1)  x = bf16[1000] broadcast(one), dimensions={}  none = bf16[] constant(0)"
      "  y = reduce(x, none), dimensions={0}, to_apply=sum_bf16",
      {"bf16[] 1000"});
  Expect(
      "tenth = f32[] constant(0.1)  x = f32[1000000] broadcast(tenth), dimensions={}  none = f32[] constant(0)"
      "  y = reduce(x, none), dimensions={0}, to_apply=sum_f32",
      {"f32[] 100000"}, {ErrorSpec(0, 1e-5)});
  // Here it would be cheaper to give each lane a long sum of its own.
  Expect(
      "term = f32[] constant(0.9)  x = f32[2,1500007] broadcast(term), dimensions={}  none = f32[] constant(0)"
      "  y = reduce(x, none), dimensions={1}, to_apply=sum_f32",
      {"f32[2] {1350006.3, 1350006.3}"}, {ErrorSpec(0, 1e-5)});
}

TEST(Reductions, SlideWindows) {
  const auto window = [](std::string_view text) {
    return absl::StrCat("y = reduce-window(m, zero), to_apply=sum, window={", text, "}");
  };
  Expect(window("size=2x2 stride=1x2 pad=0_0x1_0"), {"s32[1,2] {{5, 16}}"});
  Expect(window("size=1x2 rhs_dilate=1x2"), {"s32[2,1] {{4}, {10}}"});
  Expect(window("size=1x3 lhs_dilate=1x2"), {"s32[2,3] {{3, 2, 5}, {9, 5, 11}}"});
  Expect(window("size=1x3 pad=0_0x2_0"), {"s32[2,3] {{1, 3, 6}, {4, 9, 15}}"});
  Expect(window("size=1x3 pad=0_0x0_2"), {"s32[2,3] {{6, 5, 3}, {15, 11, 6}}"});
}

TEST(Reductions, SelectAndScatterTakesTheFirstOfATieAndNoPadding) {
  Expect(
      "x = s32[4] constant({-1, -1, 5, 2})  source = s32[4] constant({1, 10, 100, 1000})"
      "  y = select-and-scatter(x, source, zero), window={size=2 pad=1_0}, select=at_least, scatter=sum",
      {"s32[4] {11, 0, 1100, 0}"});
}

TEST(Ordering, IsStableAndTotal) {
  Expect(
      "x = f32[6] constant({2, nan, 0, 2, -0, -inf})  i = s32[6] iota(), iota_dimension=0"
      "  y = sort(x, i), dimensions={0}, is_stable=true, to_apply=by_key",
      {"f32[6] {-inf, -0, 0, 2, 2, nan}", "s32[6] {5, 4, 2, 0, 3, 1}"});
  Expect("x = f32[5] constant({2, 7, nan, 2, 7})  y = topk(x), k=4, largest=true",
         {"f32[4] {nan, 7, 7, 2}", "s32[4] {2, 1, 4, 0}"});
  Expect("x = u8[3] constant({200, 3, 3})  y = topk(x), k=2, largest=false", {"u8[2] {3, 3}", "s32[2] {1, 2}"});
}

TEST(Products, ContractAndWiden) {
  Expect("y = s32[3,3] dot(m, m), lhs_contracting_dims={0}, rhs_contracting_dims={0}",
         {"s32[3,3] {{17, 22, 27}, {22, 29, 36}, {27, 36, 45}}"});
  Expect(
      "y = s32[3] dot(m, m), lhs_batch_dims={1}, rhs_batch_dims={1}, lhs_contracting_dims={0}, "
      "rhs_contracting_dims={0}",
      {"s32[3] {17, 29, 45}"});
  Expect("x = s8[2] constant({100, -100})  y = s32[] dot(x, x), lhs_contracting_dims={0}, rhs_contracting_dims={0}",
         {"s32[] 20000"});
  Expect(
      "x = c64[2] constant({(1, 2), (0, 1)})  y = c64[] dot(x, x), lhs_contracting_dims={0}, rhs_contracting_dims={0}",
      {"c64[] (-4, 4)"});
  Expect("x = pred[2] constant({true, true})  y = pred[] dot(x, x), lhs_contracting_dims={0}, rhs_contracting_dims={0}",
         {"pred[] true"});
}

TEST(Products, Convolve) {
  const auto convolve = [](std::string_view input, std::string_view rest) {
    return absl::StrCat("x = s32", input, " reshape(m)  w = s32[2,1,2] constant({{{1, 10}}, {{100, 1000}}})  y = s32",
                        rest, ", dim_labels=bf0_oi0->bf0");
  };
  Expect(convolve("[1,1,6]", "[1,2,2] convolution(x, w), window={size=2 stride=3 pad=1_0 rhs_dilate=2}"),
         {"s32[1,2,2] {{{20, 53}, {2000, 5300}}}"});
  Expect(convolve("[1,2,3]", "[1,2,2] convolution(x, w), window={size=2 rhs_reversal=1}, feature_group_count=2"),
         {"s32[1,2,2] {{{12, 23}, {4500, 5600}}}"});
  Expect(convolve("[2,1,3]", "[1,2,4] convolution(x, w), window={size=2 lhs_dilate=2}, batch_group_count=2"),
         {"s32[1,2,4] {{{1, 20, 2, 30}, {400, 5000, 500, 6000}}}"});
}

TEST(Fft, TakesAnyLength) {
  Expect("x = f32[2,3] convert(m)  y = fft(x), fft_type=RFFT, fft_length={2,3}",
         {"c64[2,2] {{(21, 0), (-3, 1.7320508)}, {(-9, 0), (0, 0)}}"}, kNear);
  Expect(
      "x = c64[2,2] constant({{(21, 0), (-3, 1.7320508)}, {(-9, 0), (0, 0)}})  y = fft(x), fft_type=IRFFT, "
      "fft_length={2,3}",
      {"f32[2,3] {{1, 2, 3}, {4, 5, 6}}"}, kNear);
  Expect("x = c128[4] constant({(0, 0), (4, 0), (0, 0), (0, 0)})  y = fft(x), fft_type=IFFT, fft_length={4}",
         {"c128[4] {(1, 0), (0, 1), (-1, 0), (0, -1)}"}, kNear);
}

TEST(LinearAlgebra, ReadsOneTriangle) {
  Expect("a = f32[2,2] constant({{4, nan}, {2, 10}})  y = cholesky(a), lower=true", {"f32[2,2] {{2, 0}, {1, 3}}"},
         kNear);
  Expect("a = c64[2,2] constant({{(4, 0), (0, 2)}, {(nan, 0), (10, 0)}})  y = cholesky(a), lower=false",
         {"c64[2,2] {{(2, 0), (0, 1)}, {(0, 0), (3, 0)}}"}, kNear);
  Expect("a = f32[2,2,2] constant({{{1, 0}, {2, 1}}, {{1, 0}, {0, 1}}})  y = cholesky(a), lower=true",
         {"f32[2,2,2] {{{nan, nan}, {nan, nan}}, {{1, 0}, {0, 1}}}"}, kNear);
  const std::string solve =
      "a = f32[2,2] constant({{2, nan}, {1, 4}})  b = f32[2,2] constant({{2, 4}, {9, 6}})  y = triangular-solve(a, b), "
      "lower=true";
  Expect(solve + ", left_side=true", {"f32[2,2] {{1, 2}, {2, 1}}"}, kNear);
  Expect(solve + ", left_side=true, unit_diagonal=true, transpose_a=TRANSPOSE", {"f32[2,2] {{-7, -2}, {9, 6}}"}, kNear);
  Expect(solve + ", left_side=false", {"f32[2,2] {{0.5, 1}, {3.75, 1.5}}"}, kNear);
  Expect("a = c64[1,1] constant({{(0, 2)}})  y = triangular-solve(a, a), left_side=true, transpose_a=ADJOINT",
         {"c64[1,1] {{(-1, 0)}}"}, kNear);
}

TEST(BatchNorm, NormalisesEachFeature) {
  const auto norm = [](std::string_view operation) {
    return absl::StrCat(
        "x = f32[2,1] constant({{1}, {7}})  scale = f32[1] constant({10})  offset = f32[1] constant({1})  mean = "
        "f32[1] constant({4})",
        "  variance = f32[1] constant({9})  g = f32[2,1] constant({{0}, {10}})  y = ", operation,
        ", epsilon=16, feature_index=1");
  };
  Expect(norm("batch-norm-training(x, scale, offset)"), {"f32[2,1] {{-5}, {7}}", "f32[1] {4}", "f32[1] {9}"}, kNear);
  Expect(norm("batch-norm-inference(x, scale, offset, mean, variance)"), {"f32[2,1] {{-5}, {7}}"}, kNear);
  Expect(norm("batch-norm-grad(x, scale, mean, variance, g)"),
         {"f32[2,1] {{-6.4}, {6.4}}", "f32[1] {6}", "f32[1] {10}"}, kNear);
}

TEST(ControlFlow, BranchesLoopsAndMaps) {
  Expect(
      "p = pred[] constant(false)  x = s32[] constant(3)  y = conditional(p, x, x), true_computation=negated, "
      "false_computation=grown",
      {"s32[] 192"});
  Expect("i = s32[] constant(-5)  y = conditional(i, i, i), branch_computations={negated, doubled}", {"s32[] -10"});
  Expect("y = map(m), dimensions={0,1}, to_apply=grown", {"s32[2,3] {{128, 128, 192}, {128, 160, 192}}"});
  Expect("t = after-all()  i = replica-id()  j = partition-id()  k = add(i, j)  y = add-dependency(k, t)", {"u32[] 0"});
}

// Rows 0 and 2 are stored before row 1, and one vector then loads them all.
TEST(RandomBits, KeepRowsThatAreWrittenOutOfOrder) {
  Expect(R"(s = u64[2] constant({0, 0})  r = (u64[2], u8[3,3]) rng-bit-generator(s), algorithm=rng_three_fry
            y = get-tuple-element(r), index=1)",
         {"u8[3,3] {{89, 44, 236}, {254, 50, 115}, {209, 187, 148}}"});
}

TEST(RandomBits, MatchThePublishedAnswers) {
  // From the known-answer tests of Random123, for a zero key and counter.
  Expect("s = u64[2] constant({0, 0})  y = (u64[2], u32[2]) rng-bit-generator(s), algorithm=rng_three_fry",
         {"u64[2] {0, 1}", absl::StrCat("u32[2] {", 0x6b200159U, ", ", 0x99ba4efeU, "}")});
  Expect("s = u64[3] constant({0, 0, 0})  y = (u64[3], u32[3]) rng-bit-generator(s), algorithm=rng_philox",
         {"u64[3] {0, 1, 0}", absl::StrCat("u32[3] {", 0x6627e8d5U, ", ", 0xe169c58dU, ", ", 0xbc57ac4cU, "}")});
}

TEST(Rng, HasItsDistribution) {
  // The mean and the mean square of 100,000 draws, within six standard errors.
  const auto moments = [](std::string_view distribution) {
    return absl::StrCat(
        "a = f32[] constant(1)  b = f32[] constant(2)  x = f32[100000] rng(a, b), distribution=", distribution, R"(
      square = multiply(x, x)  none = f32[] constant(0)  count = f32[] constant(100000)
      first = reduce(x, none), dimensions={0}, to_apply=sum_f32  second = reduce(square, none), dimensions={0}, to_apply=sum_f32
      mean = divide(first, count)  power = divide(second, count)  both = tuple(mean, power))");
  };
  Expect(moments("rng_uniform"), {"f32[] 1.5", "f32[] 2.33333"}, {ErrorSpec(0, 0.007)});
  Expect(moments("rng_normal"), {"f32[] 1", "f32[] 5"}, {ErrorSpec(0.04, 0.02)});
}

TEST(CustomCall, RunsItsTargetOrIsRefused) {
  static CustomCallKernel last = [](const RunContext&, absl::Span<void* const> operands,
                                    absl::Span<void* const> results) {
    *static_cast<int32_t*>(results[0]) = static_cast<const int32_t*>(operands[0])[5];
    return absl::OkStatus();
  };
  ASSERT_TRUE(RegisterCustomCall("last", {[](const CustomCallSite&) { return last; }}).ok());
  Expect(R"(x = negate(m)  y = s32[] custom-call(x), custom_call_target="last"  z = add(y, y))", {"s32[] -12"});
  const auto refused =
      BackendUnderTest().compile(ParseEntryOrDie(R"(y = s32[] custom-call(), custom_call_target="unheard_of")"), {});
  EXPECT_THAT(refused.status().message(), testing::HasSubstr("unheard_of"));
}

}  // namespace
}  // namespace xla
