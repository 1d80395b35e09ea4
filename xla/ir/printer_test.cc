#include "xla/ir/printer.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "xla/testing/hlo_test_base.h"
#include "xla/testing/literal_matchers.h"

namespace xla {
namespace {

// Has every form of attribute, as the printer writes it.
constexpr std::string_view kProgram = R"hlo(HloModule everything, input_output_alias={{1}: (1, {0})}

sum {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b), metadata={op_name="say \"\303\251\"" source_file="model.py" source_line=7}
}

less {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = pred[] compare(a, b), direction=LT, type=TOTALORDER
}

same {
  ROOT a = f32[] parameter(0)
}

zero {
  a = f32[] parameter(0)
  ROOT b = f32[] constant(-0)
}

ENTRY main {
  m = f32[2,3]{0,1} parameter(0)
  given = (f32[3], token[]) parameter(1)
  v = f32[3] get-tuple-element(given), index=0
  t = token[] get-tuple-element(given), index=1
  x = f32[] constant(1.5)
  p = pred[] constant(true)
  i = s32[] constant(-1)
  both = (s8[2], (c64[])) constant(({1, -2}, ((0.5, inf))))
  blank = f32[4,5,6] uninitialized()
  n = s32[2,1] iota(), iota_dimension=0
  sliced = f32[2,2] slice(m), slice={[0:2], [0:3:2]}
  padded = f32[2,8] pad(m, x), padding=-1_1_0x1_0_2
  scalar = f32[] pad(x, x)
  pooled = f32[2,2] reduce-window(m, x), window={size=2x1 stride=1x2 pad=1_0x0_0}, to_apply=sum
  spread = f32[2,3] select-and-scatter(m, m, x), window={size=1x1}, select=less, scatter=sum
  filter = f32[2,3,4] uninitialized()
  convolved = f32[7,4,4] convolution(blank, filter), window={size=2 lhs_dilate=2 rhs_dilate=2 rhs_reversal=1}, dim_labels=b0f_0io->0fb, feature_group_count=2
  product = f32[2] dot(m, m), lhs_batch_dims={0}, lhs_contracting_dims={1}, rhs_batch_dims={0}, rhs_contracting_dims={1}
  picked = f32[2] gather(m, n), offset_dims={}, collapsed_slice_dims={1}, start_index_map={1}, operand_batching_dims={0}, start_indices_batching_dims={0}, index_vector_dim=1, slice_sizes={1,1}, indices_are_sorted=true
  placed = f32[3] scatter(v, n, picked), update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, unique_indices=true, to_apply=sum
  sorted = f32[2,3] sort(m), dimensions={1}, is_stable=true, to_apply=less
  largest = (f32[1], s32[1]) topk(v), k=1
  smallest = (f32[1], s32[1]) topk(v), k=1, largest=false
  normal = f32[2,3] batch-norm-inference(m, v, v, v, v), epsilon=1e-05, feature_index=1
  spectrum = c64[2] fft(v), fft_type=RFFT, fft_length={3}
  solved = f32[2,3] triangular-solve(sliced, m), left_side=true, lower=true, transpose_a=ADJOINT
  random = f32[2] rng(x, x), distribution=rng_normal
  either = f32[] conditional(p, x, x), true_computation=same, false_computation=zero
  any = f32[] conditional(i, x, x), branch_computations={zero, same}
  tile = f32[] fusion(x), kind=kTile, calls=same, shared_loops={8,2}
  scanned = f32[3] prefix-scan(v), dimensions={0}, combiner=maximum, reverse=true
  updated = f32[3] update-slice(v, scanned), slice={[0:3]}
  contracted = f32[2] contract(m, v), sizes={2,3}, lhs_strides={3,1}, rhs_strides={0,1}, result_strides={1,0}, lhs_offsets={0}, rhs_offsets={0}, result_offsets={0}
  ranked = (s32[3], f32[3]) sort-by-keys(v), dimensions={0}, keys={0}, descending={1}, total_order={0}, payloads={-1,0}
  packed = f32[2,2] packed-fft(v), fft_type=RFFT, fft_length={3}
  permuted = f32[3] communicate(v), pattern=permute, groups={{0}}, sources={-1}, tag=7
  called = (s32[], f32[2,3]{0,1}) custom-call(v, m), custom_call_target="f", operand_layout_constraints={f32[3], f32[2,3]{0,1}}, custom_call_has_side_effect=true, output_to_operand_aliasing={{1}: (1, {})}, api_version=API_VERSION_TYPED_FFI, backend_config="{a = \"\000\"}", site=2, called_computations={sum}
  ROOT all = (f32[], f32[3]) tuple(x, v)
  sent = token[] outfeed(v, t), outfeed_config="queue"
}
)hlo";

TEST(Printer, WritesWhatWasRead) { EXPECT_EQ(ToString(*ParseOrDie(kProgram)), kProgram); }

TEST(Printer, WritesCollectivesAndTheGrid) {
  constexpr std::string_view kCollectives = R"hlo(HloModule grid, replica_count=2, num_partitions=2

first {
  ROOT a = f32[] parameter(0)
  b = f32[] parameter(1)
}

ENTRY main {
  x = f32[2] parameter(0)
  gathered = f32[4] all-gather(x), channel_id=1, replica_groups={{0,3},{2,1}}, dimensions={0}, use_global_device_ids=true
  reduced = f32[2] all-reduce(x), replica_groups={}, to_apply=first
  scattered = f32[1] reduce-scatter(x), replica_groups={{1,0}}, dimensions={0}, to_apply=first
  split = f32[2] all-to-all(x), replica_groups={}, dimensions={0}
  swapped = (f32[2], f32[2]) all-to-all(x, x), channel_id=2, replica_groups={}
  sent = f32[2] collective-broadcast(x), replica_groups={{1}}
  ROOT moved = f32[2] collective-permute(x), source_target_pairs={{0,1}}
}
)hlo";
  EXPECT_EQ(ToString(*ParseOrDie(kCollectives)), kCollectives);
}

TEST(Printer, MakesNamesUniqueAndReadable) {
  HloComputation computation("2 words");
  HloInstruction* x = computation.AddParameter(Shape(F32, {}));
  for (const char* name : {"a.1", "a", "a", "ROOT", "%0"}) {
    x = computation.Add(HloOpcode::kNegate, x->shape(), {x});
    x->set_origin(std::make_shared<Origin>(Origin{.name = name}));
  }
  EXPECT_EQ(ToString(computation), R"(_2_words {
  parameter = f32[] parameter(0)
  a.1 = f32[] negate(parameter)
  a = f32[] negate(a.1)
  a.2 = f32[] negate(a)
  ROOT.1 = f32[] negate(a.2)
  ROOT _0 = f32[] negate(ROOT.1)
}
)");
}

TEST(Printer, WritesLiteralsBriefly) {
  for (std::string_view text : {"f32[5] {0.1, -inf, nan, -nan(0x1), 1e-45}", "f64[] 0.1", "u64[] 18446744073709551615",
                                "s4[2,1] {{-8}, {7}}", "f32[2,0] {}", "(pred[], c128[]) (false, (1, -nan))"}) {
    EXPECT_EQ(ToString(LiteralOrDie(text)), text);
  }
}

TEST(Printer, EveryValueReadsBackWithTheSameBits) {
  for (int number = PRED; number < TUPLE; ++number) {
    const auto type = static_cast<PrimitiveType>(number);
    Literal literal = RandomLiteral(Shape(type, {2000}), /*seed=*/number, RandomValues::kAnyBits);
    if (BitWidth(type) <= 16) {
      literal = Literal(Shape(type, {int64_t{1} << BitWidth(type)}));
      for (int64_t i = 0; i < literal.shape().elements(); ++i) literal.SetBits(i, i);
    }
    EXPECT_TRUE(LiteralOrDie(ToString(literal)) == literal) << TypeName(type);
  }
}

}  // namespace
}  // namespace xla
