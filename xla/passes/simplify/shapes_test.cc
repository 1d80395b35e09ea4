#include <algorithm>
#include <random>

#include "absl/strings/str_cat.h"
#include "xla/emit/make.h"
#include "xla/passes/simplify/simplify.h"
#include "xla/passes/simplify/test_util.h"

namespace xla {
namespace {

// `formula` may use m = s32[4,6], v = s32[6], the scalars i and j, and the constant zero.
std::string Shapes(std::string_view formula) {
  return Simplified(absl::StrCat("m = s32[4,6] parameter(0)  v = s32[6] parameter(1)  i = s32[] parameter(2) ",
                                 "j = s32[] parameter(3)  zero = s32[] constant(0)  r = ", formula),
                    {.values = RandomValues::kModerate, .seeds = 12});
}

TEST(SimplifyShapes, Composes) {
  EXPECT_EQ(Shapes("s32[4,6] reshape(copy(s32[24] reshape(m)))"), "m");
  EXPECT_EQ(Shapes("transpose(transpose(m), dimensions={1,0}), dimensions={1,0}"), "m");
  EXPECT_EQ(Shapes("transpose(s32[1,6] reshape(v)), dimensions={1,0}"), "reshape(v)");
  EXPECT_EQ(Shapes("s32[6,4] reshape(m)"), "reshape(m)");
  EXPECT_EQ(Shapes("reverse(reverse(m), dimensions={0,1}), dimensions={1}"), "reverse(m)");
  EXPECT_EQ(Shapes("s32[2,1,6] broadcast(s32[1,6] broadcast(v), dimensions={1}), dimensions={1,2}"), "broadcast(v)");
  EXPECT_EQ(Shapes("slice(slice(v), slice={[1:6:2]}), slice={[1:3]}"), "slice(v)");
  EXPECT_EQ(Shapes("pad(v, i), padding=-1_-2"), "slice(v)");
}

TEST(SimplifyShapes, ReshapesABroadcastUnlessThatMixesItsDimensions) {
  EXPECT_EQ(Shapes("s32[2,2,2,3] reshape(s32[4,6] broadcast(v), dimensions={1})"), "broadcast(reshape(v))");
  EXPECT_EQ(Shapes("s32[8,3] reshape(s32[4,6] broadcast(v), dimensions={1})"), "reshape(broadcast(v))");
}

TEST(SimplifyShapes, ComputesBeforeBroadcasting) {
  EXPECT_EQ(Shapes("add(s32[4,6] broadcast(v), dimensions={1}, s32[4,6] broadcast(i), dimensions={})"),
            "broadcast(add(v, broadcast(i)))");
  EXPECT_EQ(Shapes("add(s32[6,6] broadcast(v), dimensions={1}, s32[6,6] broadcast(v), dimensions={0})"),
            "add(broadcast(v), broadcast(v))");
  EXPECT_EQ(Shapes("s32[6] reshape(negate(s32[6,1] reshape(v)))"), "negate(v)");
  EXPECT_EQ(Shapes("clamp(i, v, j)"), "clamp(broadcast(i), v, broadcast(j))");
}

TEST(SimplifyShapes, JoinsNestedConcatenates) {
  EXPECT_EQ(Shapes("concatenate(concatenate(negate(v), v), dimensions={0}, abs(v)), dimensions={0}"),
            "concatenate(negate(v), v, abs(v))");
  EXPECT_EQ(
      Shapes(
          "concatenate(concatenate(negate(m), m), dimensions={1}, s32[4,12] iota(), iota_dimension=0), dimensions={0}"),
      "concatenate(concatenate(negate(m), m), iota())");
}

TEST(SimplifyIndexing, MovesSlicesToTheirSource) {
  EXPECT_EQ(Shapes("slice(concatenate(negate(v), v), dimensions={0}), slice={[6:12]}"), "v");
  EXPECT_EQ(Shapes("slice(concatenate(negate(v), v), dimensions={0}), slice={[5:12]}"),
            "slice(concatenate(negate(v), v))");
  EXPECT_EQ(Shapes("slice(pad(v, i), padding=2_2_1), slice={[2:13:2]}"), "v");
  EXPECT_EQ(Shapes("slice(pad(v, i), padding=2_2_1), slice={[3:13:2]}"), "broadcast(i)");
  EXPECT_EQ(Shapes("pad(slice(v), slice={[1:5]}, i), padding=1_1"), "pad(slice(v), i)");
  EXPECT_EQ(Shapes("slice(s32[500] iota(), iota_dimension=0), slice={[7:400]}"), "add(iota(), 7)");
}

TEST(SimplifyIndexing, FollowsOnlySoMuchOfALongChain) {
  std::string body = "c0 = s32[2] parameter(0)  z = s32[] constant(0)\n";
  for (int i = 0; i < 200; ++i)
    absl::StrAppend(&body, "c", i + 1, " = concatenate(pad(c", i, ", z), padding=0_1, c0), dimensions={0}\n");
  const auto module = ParseEntryOrDie(body + "r = tuple(slice(c200), slice={[1:3]})");
  RunAndCompare({Simplify(/*flush_subnormals=*/false)}, *module);
  EXPECT_THAT(CountInstructions(*module, HloOpcode::kConcatenate), testing::AllOf(testing::Gt(100), testing::Lt(200)));
}

TEST(SimplifyIndexing, ClampsDynamicStartsAsTheOperationWould) {
  EXPECT_EQ(Shapes("dynamic-slice(m, s32[] constant(9), i), dynamic_slice_sizes={2,6}"), "slice(m)");
  EXPECT_EQ(Shapes("dynamic-slice(v, u64[] constant(18446744073709551615)), dynamic_slice_sizes={2}"), "slice(v)");
  EXPECT_EQ(Shapes("dynamic-slice(slice(v), slice={[1:5]}, i), dynamic_slice_sizes={2}"), "dynamic-slice(slice(v), i)");
  EXPECT_EQ(Shapes("dynamic-update-slice(m, s32[1,6] reshape(v), s32[] constant(9), i)"),
            "dynamic-update-slice(m, reshape(v), 3, 0)");
  EXPECT_EQ(Shapes("dynamic-update-slice(v, negate(v), i)"), "negate(v)");
  EXPECT_EQ(Shapes("dynamic-update-slice(v, dynamic-slice(v, i), dynamic_slice_sizes={2}, i)"), "v");
  EXPECT_EQ(Shapes("dynamic-update-slice(v, dynamic-slice(v, i), dynamic_slice_sizes={2}, j)"),
            "dynamic-update-slice(v, dynamic-slice(v, i), j)");
}

TEST(SimplifyIndexing, OneWindowNeedsNoGatherOrScatter) {
  const auto scatter = [](std::string_view index, std::string_view combiner) {
    return Shapes(absl::StrCat("scatter(m, ", index, ", v), update_window_dims={0}, inserted_window_dims={0}, ",
                               "scatter_dims_to_operand_dims={0}, index_vector_dim=0, to_apply=", combiner));
  };
  EXPECT_EQ(scatter("s32[1] constant({3})", "second_s32"), "dynamic-update-slice(m, reshape(v), 3, 0)");
  EXPECT_EQ(scatter("s32[1] constant({4})", "second_s32"), "m");
  EXPECT_THAT(scatter("i", "add_s32"), testing::StartsWith("dynamic-update-slice(m, select("));
  EXPECT_THAT(scatter("u8[] convert(i)", "second_s32"), testing::StartsWith("dynamic-update-slice(m, select("));
  EXPECT_EQ(Shapes("gather(m, concatenate(s32[1] reshape(i), s32[1] reshape(j)), dimensions={0}), offset_dims={0}, "
                   "collapsed_slice_dims={0}, start_index_map={1,0}, index_vector_dim=0, slice_sizes={1,2}"),
            "reshape(dynamic-slice(m, j, i))");
  EXPECT_EQ(Shapes("gather(v, v), offset_dims={}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, "
                   "slice_sizes={1}"),
            "gather(v, v)");
}

TEST(SimplifyIndexing, PositionsAmongTheIndicesBecomeABatch) {
  const auto batching = [](int64_t rows) {
    const std::unique_ptr<HloModule> module = SimplifiedModule(absl::StrCat("x = s32[", rows, R"(,5] parameter(0)
      i = s32[6,1] parameter(1)  own = s32[6,1] iota(), iota_dimension=0  both = concatenate(own, i), dimensions={1}
      ROOT r = s32[6] gather(x, both), offset_dims={}, collapsed_slice_dims={0,1}, start_index_map={0,1},
        index_vector_dim=1, slice_sizes={1,1})"));
    return ToInts(module->entry_computation()->root()->operand(0)->ints(Attr::kOperandBatchingDims));
  };
  EXPECT_EQ(batching(6), Ints{0});
  EXPECT_EQ(batching(4), Ints{});  // The last positions are clamped.
}

TEST(SimplifyReductions, DropsUnitDimensionsButNotTheInitialValue) {
  EXPECT_EQ(Shapes("reduce(s32[4,1,6] reshape(m), zero), dimensions={0,1}, to_apply=add_s32"), "reduce(m, 0)");
  EXPECT_EQ(Shapes("reduce(s32[6,1] reshape(v), zero), dimensions={1}, to_apply=add_s32"), "v");
  EXPECT_EQ(
      Simplified("x = f32[99,1] parameter(0)  r = reduce(x, f32[] constant(0)), dimensions={1}, to_apply=add_f32"),
      "add(reshape(x), 0)");
}

TEST(SimplifyReductions, ASumOverWindowsSkipsTheHolesOfAPad) {
  const auto sum = [](std::string_view padding, std::string_view window, std::string_view value = "zero") {
    return Simplified(
        absl::StrCat("x = f32[99] parameter(0)  zero = f32[] constant(0)  p = pad(x, ", value, "), padding=", padding,
                     " r = reduce-window(p, zero), window={", window, "}, to_apply=add_f32"),
        {.values = RandomValues::kSmallWhole});
  };
  EXPECT_EQ(sum("2_2_2", "size=3"), "add(reshape(broadcast(x)), 0)");
  EXPECT_EQ(sum("3_4_1", "size=4 stride=3"), "reduce-window(pad(reshape(broadcast(x)), 0), 0)");
  EXPECT_EQ(sum("2_2_1", "size=3"), "reduce-window(pad(x, 0), 0)");
  EXPECT_EQ(sum("1_1_1", "size=2", "f32[] constant(1)"), "reduce-window(pad(x, 1), 0)");
}

TEST(SimplifyReductions, DotsAbsorbTransposes) {
  const std::string product = "s32[4,5] dot(m, n), lhs_contracting_dims={1}, rhs_contracting_dims={0}";
  const std::string inputs = "m = s32[4,6] parameter(0)  n = s32[6,5] parameter(1)  d = " + product;
  EXPECT_EQ(Simplified(inputs + " r = transpose(d), dimensions={1,0}"), "dot(n, m)");
  EXPECT_EQ(Simplified(inputs + " r = tuple(d, transpose(d), dimensions={1,0})"), "dot(m, n); transpose(dot(m, n))");
  EXPECT_EQ(Shapes("s32[4] dot(v, transpose(m), dimensions={1,0}), lhs_contracting_dims={0}, rhs_contracting_dims={0}"),
            "dot(v, m)");
  EXPECT_EQ(Shapes("s32[6,4] dot(i, transpose(m), dimensions={1,0})"), "dot(i, transpose(m))");
}

TEST(SimplifyEmpty, LeavesNoOperationOnAnEmptyArray) {
  const auto with_empty = [](std::string_view formula) {
    return Simplified(absl::StrCat("v = s32[3] parameter(0)  i = s32[] parameter(1)  e = s32[0] parameter(2) ",
                                   "none = s32[3,0] parameter(3)  r = ", formula));
  };
  EXPECT_EQ(with_empty("negate(e)"), "constant()");
  EXPECT_EQ(with_empty("concatenate(e, v, e), dimensions={0}"), "v");
  EXPECT_EQ(with_empty("pad(e, i), padding=1_1"), "broadcast(i)");
  EXPECT_EQ(with_empty("reduce(none, i), dimensions={1}, to_apply=add_s32"), "broadcast(i)");
  EXPECT_EQ(with_empty("reduce-window(e, s32[] constant(0)), window={size=2 pad=2_2}, to_apply=add_s32"), "0");
  EXPECT_EQ(with_empty("s32[3] dot(none, e), lhs_contracting_dims={1}, rhs_contracting_dims={0}"), "0");
  EXPECT_EQ(with_empty("dynamic-update-slice(v, e, i)"), "v");
  EXPECT_EQ(with_empty("topk(v), k=0"), "constant(); constant()");
  EXPECT_EQ(with_empty("scatter(v, e, e), update_window_dims={}, inserted_window_dims={0}, "
                       "scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=add_s32"),
            "v");
  EXPECT_EQ(with_empty("scatter(v, none, v), update_window_dims={}, inserted_window_dims={0}, "
                       "scatter_dims_to_operand_dims={}, index_vector_dim=1, to_apply=add_s32"),
            "reshape(scatter(reshape(v), 0, v))");
  EXPECT_EQ(with_empty("gather(v, none), offset_dims={1}, collapsed_slice_dims={}, start_index_map={}, "
                       "index_vector_dim=1, slice_sizes={2}"),
            "gather(reshape(v), 0)");
}

// Chains of the operations that move data, so that each rule meets each other at sizes 0 and 1 too.
class RandomChain {
 public:
  RandomChain(Emitter& e, int seed) : e_(e), random_(seed) {}

  HloInstruction* Make() {
    const Shape shape(S32, {Between(1, 4), Between(1, 6)});
    scalar_ = e_.computation().AddParameter(Shape(S32, {}));
    HloInstruction* x = Between(0, 3) ? e_.computation().AddParameter(shape) : MakeIota(e_, shape, Between(0, 1));
    for (int64_t steps = Between(2, 6); steps > 0 && x->shape().elements() < 500; --steps) x = Step(x);
    return x;
  }

 private:
  int64_t Between(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  Ints Each(const HloInstruction* x, absl::FunctionRef<int64_t(int64_t d)> value) {
    Ints values;
    for (int64_t d = 0; d < x->shape().rank(); ++d) values.push_back(value(d));
    return values;
  }
  Ints Shuffled(Ints values) {
    for (int64_t i = 1; i < std::ssize(values); ++i) std::swap(values[i], values[Between(0, i)]);
    return values;
  }

  HloInstruction* Step(HloInstruction* x) {
    const IntSpan dims = x->dims();
    const int64_t rank = x->shape().rank();
    const int64_t some = Between(0, rank - 1);
    switch (Between(0, 9)) {
      case 0: {
        Ints places = Shuffled(Sequence(rank + 1));
        const Ints grown = Pick(Joined(dims, {Between(1, 3)}), InversePermutation(places));
        places.pop_back();
        return MakeBroadcast(e_, x, grown, places);
      }
      case 1: {
        Ints regrouped = ToInts(dims);
        const int64_t factor = dims[some] % 2 == 0 ? 2 : dims[some];
        regrouped[some] /= std::max<int64_t>(factor, 1);
        regrouped.insert(regrouped.begin() + Between(0, rank), factor);
        if (Between(0, 1)) regrouped = Joined({regrouped[0] * regrouped[1]}, IntSpan(regrouped).subspan(2));
        return MakeReshape(e_, x, regrouped);
      }
      case 2:
        return MakeTranspose(e_, x, Shuffled(Sequence(rank)));
      case 3:
        return e_.Make(HloOpcode::kReverse, x->shape(), {x}, Attributes().SetInts(Attr::kDimensions, {some}));
      case 4: {
        const auto edge = [&](int64_t d) { return d == some ? Between(dims[d] > 1 ? -1 : 0, 2) : 0; };
        const Ints low = Each(x, edge);
        const Ints high = Each(x, edge);
        return MakePad(e_, x, scalar_, low, high, Each(x, [&](int64_t d) { return d == some ? Between(0, 2) : 0; }));
      }
      case 5:
        return MakeConcatenate(e_, {x, MakeBroadcast(e_, scalar_, dims), x}, some);
      case 6:
        return MakeElementwise(e_, HloOpcode::kSubtract, {MakeBroadcast(e_, scalar_, dims), x});
      case 7: {
        Instructions starts;
        for (int64_t d = 0; d < rank; ++d) {
          starts.push_back(d == some ? scalar_ : MakeConstant(e_, Literal::FromInteger(S32, Between(-1, 4))));
        }
        return MakeDynamicSlice(e_, x, starts, Each(x, [&](int64_t d) { return Between(dims[d] > 0, dims[d]); }));
      }
      default: {
        const Ints starts = Each(x, [&](int64_t d) { return Between(0, std::max<int64_t>(dims[d] - 1, 0)); });
        const Ints limits = Each(x, [&](int64_t d) { return Between(starts[d] + (dims[d] > 0), dims[d]); });
        return MakeSlice(e_, x, starts, limits, Each(x, [&](int64_t) { return Between(1, 3); }));
      }
    }
  }

  Emitter& e_;
  std::mt19937 random_;
  HloInstruction* scalar_ = nullptr;
};

TEST(SimplifyShapes, RandomChainsKeepTheirValues) {
  for (int seed = 0; seed < 5000 && !testing::Test::HasFailure(); ++seed) {
    HloModule module("chain");
    module.set_entry_computation(module.AddComputation("main"));
    Emitter e(module, *module.entry_computation());
    e.computation().set_root(RandomChain(e, seed).Make());
    SimplifyAndCheck(module, {.values = RandomValues::kModerate, .seeds = 2});
  }
}

}  // namespace
}  // namespace xla
