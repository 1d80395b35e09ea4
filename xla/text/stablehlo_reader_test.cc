#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "xla/evaluator/evaluator.h"
#include "xla/ir/printer.h"
#include "xla/testing/hlo_test_base.h"
#include "xla/text/test_support.h"

namespace xla::text {
namespace {

using absl::StrCat;
using testing::ElementsAre;
using testing::HasSubstr;

// Spells out the short names of types that these tests use.
std::string Typed(std::string_view text) {
  return absl::StrReplaceAll(text, {{"$F", "tensor<f32>"},
                                    {"$V", "tensor<3xf32>"},
                                    {"$M", "tensor<2x3xf32>"},
                                    {"$I", "tensor<i32>"},
                                    {"$P", "tensor<i1>"},
                                    {"$T", "!stablehlo.token"}});
}

// A program that returns the %r of `body`.
std::string Program(std::string_view body, std::string_view type, std::string_view functions = "") {
  return Typed(StrCat("module {\nfunc.func @main(%x: $F, %v: $V, %m: $M, %i: $I) -> ", type, " {\n", body,
                      "\nreturn %r : ", type, "\n}\n", functions, "}"));
}

// With x = 10, v = {3, 1, 2}, m = {{1, 2, 3}, {4, 5, 6}} and i = 1.
std::string Result(std::string_view body, std::string_view type, std::string_view functions = "") {
  const std::string text = Program(body, type, functions);
  if (Refusal(text) != "accepted") return Refusal(text);
  const Literal arguments[] = {LiteralOrDie("f32[] 10"), LiteralOrDie("f32[3] {3, 1, 2}"),
                               LiteralOrDie("f32[2,3] {{1, 2, 3}, {4, 5, 6}}"), LiteralOrDie("s32[] 1")};
  return ToString(Evaluate(*ParseOrDie(text)->entry_computation(), arguments).value());
}

// Checks one operation in both forms. They share the operand types and the result type.
void ExpectBoth(std::string_view pretty, std::string_view generic, std::string_view operands, std::string_view type,
                std::string_view wanted) {
  const std::string types = StrCat(" : (", operands, ") -> ", type);
  EXPECT_EQ(Result(StrCat("%r = stablehlo.", pretty, types), type), wanted) << pretty;
  EXPECT_EQ(
      Result(StrCat("%r = \"stablehlo.", pretty.substr(0, pretty.find_first_of(" (")), "\"", generic, types), type),
      wanted)
      << generic;
}

std::string Constant(std::string_view value, std::string_view type) {
  return Result(StrCat("%r = stablehlo.constant dense<", value, "> : ", type), type);
}

TEST(StableHloReader, BothFormsMeanTheSame) {
  ExpectBoth("subtract %v, %v", "(%v, %v)", "$V, $V", "$V", "f32[3] {0, 0, 0}");
  ExpectBoth("compare GE, %x, %x, TOTALORDER",
             "(%x, %x) <{comparison_direction = #stablehlo<comparison_direction GE>}>", "$F, $F", "$P", "pred[] true");
  ExpectBoth("transpose %m, dims = [1, 0]", "(%m) {permutation = dense<[1, 0]> : tensor<2xi64>}", "$M",
             "tensor<3x2xf32>", "f32[3,2] {{1, 4}, {2, 5}, {3, 6}}");
  ExpectBoth("broadcast_in_dim %m, dims = [2, 1]", "(%m) <{broadcast_dimensions = array<i64: 2, 1>}>", "$M",
             "tensor<1x3x2xf32>", "f32[1,3,2] {{{1, 4}, {2, 5}, {3, 6}}}");
  ExpectBoth("broadcast %v, sizes = [2]", "(%v) <{broadcast_sizes = array<i64: 2>}>", "$V", "$M",
             "f32[2,3] {{3, 1, 2}, {3, 1, 2}}");
  ExpectBoth("reverse %v, dims = [0]", "(%v) <{dimensions = array<i64: 0>}>", "$V", "$V", "f32[3] {2, 1, 3}");
  ExpectBoth("slice %v [0:3:2]",
             "(%v) <{limit_indices = array<i64: 3>, start_indices = array<i64: 0>, strides = array<i64: 2>}>", "$V",
             "tensor<2xf32>", "f32[2] {3, 2}");
  ExpectBoth("dynamic_slice %v, %i, sizes = [2]", "(%v, %i) <{slice_sizes = array<i64: 2>}>", "$V, $I", "tensor<2xf32>",
             "f32[2] {1, 2}");
  ExpectBoth("pad %v, %x, low = [-1], high = [0], interior = [1]",
             "(%v, %x) <{edge_padding_high = array<i64: 0>, edge_padding_low = array<i64: -1>, interior_padding = "
             "array<i64: 1>}>",
             "$V, $F", "tensor<4xf32>", "f32[4] {10, 1, 10, 2}");
  ExpectBoth("reduce_precision %x, format = e8m0", "(%x) <{exponent_bits = 8 : i32, mantissa_bits = 0 : i32}>", "$F",
             "$F", "f32[] 8");
  ExpectBoth("get_dimension_size %m, dim = 1", "(%m) <{dimension = 1 : i64}>", "$M", "$I", "s32[] 3");
  ExpectBoth("dot %m, %v", "(%m, %v)", "$M, $V", "tensor<2xf32>", "f32[2] {11, 29}");
  ExpectBoth(
      "dot_general %m, %m, batching_dims = [1] x [1], contracting_dims = [0] x [0], precision = [DEFAULT, HIGH]",
      R"((%m, %m) <{dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [1], rhs_batching_dimensions = [1],
                lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0]>}>)",
      "$M, $M", "$V", "f32[3] {17, 29, 45}");
}

TEST(StableHloReader, Fft) {
  for (std::string_view form :
       {"stablehlo.fft %c, type = IRFFT, length = [2]",
        R"("stablehlo.fft"(%c) <{fft_length = array<i64: 2>, fft_type = #stablehlo<fft_type IRFFT>}>)"}) {
    EXPECT_EQ(Result(StrCat("%c = stablehlo.constant dense<[(4.0, 0.0), (2.0, 0.0)]> : tensor<2xcomplex<f32>> %r = ",
                            form, " : (tensor<2xcomplex<f32>>) -> tensor<2xf32>"),
                     "tensor<2xf32>"),
              "f32[2] {3, 1}");
  }
}

TEST(StableHloReader, Convolution) {
  const std::string line = "%l = stablehlo.reshape %v : ($V) -> tensor<1x3x1xf32>\n";
  const std::string types = " : (tensor<1x3x1xf32>, tensor<1x3x1xf32>) -> tensor<1x1x2xf32>";
  for (std::string_view form : {
           R"(stablehlo.convolution(%l, %l) dim_numbers = [b, 0, f]x[o, 0, i]->[f, b, 0],
              window = {stride = [2], pad = [[2, 0]], reverse = [true]} {feature_group_count = 1 : i64})",
           R"("stablehlo.convolution"(%l, %l) <{dimension_numbers = #stablehlo.conv<[b, 0, f]x[o, 0, i]->[f, b, 0]>,
              padding = dense<[[2, 0]]> : tensor<1x2xi64>, window_reversal = array<i1: true>, window_strides = array<i64: 2>}>)"}) {
    EXPECT_EQ(Result(StrCat(line, "%r = ", form, types), "tensor<1x1x2xf32>"), "f32[1,1,2] {{{9, 13}}}");
  }
}

TEST(StableHloReader, Constants) {
  EXPECT_EQ(Constant("[[1.5, -2.0e+00]]", "tensor<1x2xbf16>"), "bf16[1,2] {{1.5, -2}}");
  EXPECT_EQ(Constant("[0xFF800000, 0x7FC00001]", "tensor<2xf32>"), "f32[2] {-inf, nan(0x400001)}");
  EXPECT_EQ(Constant("(1.0,2.0)", "tensor<2xcomplex<f64>>"), "c128[2] {(1, 2), (1, 2)}");
  EXPECT_EQ(Constant("", "tensor<0x2xf8E4M3FN>"), "f8e4m3fn[0,2] {}");
  EXPECT_EQ(Constant(R"("0x0100FEFF")", "tensor<2xi16>"), "s16[2] {1, -2}");
  EXPECT_EQ(Constant(R"("0x0102")", "tensor<2xui16>"), "u16[2] {513, 513}");
  EXPECT_EQ(Constant(R"("0x07FE")", "tensor<2xi4>"), "s4[2] {7, -2}");
  EXPECT_EQ(Constant(R"("0x010001")", "tensor<3xi1>"), "pred[3] {true, false, true}");
  EXPECT_EQ(Constant(R"("0x06")", "tensor<3xi1>"), "pred[3] {false, true, true}");
  EXPECT_THAT(Constant(R"("0x010203")", "tensor<2xi16>"), HasSubstr("the 4 bytes"));
  EXPECT_THAT(Constant(R"("0x0g")", "tensor<1xi8>"), HasSubstr("hexadecimal digit"));
  EXPECT_THAT(Constant("[1]", "$V"), HasSubstr("too few elements"));
}

TEST(StableHloReader, ALargeSplatTakesNoMemory) {
  const std::string type = "tensor<1000000x1000000xf32>";
  const auto module = ParseOrDie(Program("%r = stablehlo.constant dense<1.0> : " + type, type));
  EXPECT_EQ(module->entry_computation()->root()->opcode(), HloOpcode::kBroadcast);
}

TEST(StableHloReader, DynamicFormsWithConstantShapes) {
  const std::string sizes = R"(%one = stablehlo.constant dense<1> : tensor<1xi32>
    %zero = stablehlo.constant dense<[0]> : tensor<1xi32>
    %n = stablehlo.get_dimension_size %v, dim = 0 : ($V) -> $I
    %three = stablehlo.reshape %n : ($I) -> tensor<1xi32>
    %row = stablehlo.concatenate %one, %three, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
    %at = stablehlo.reshape %i : ($I) -> tensor<1xi32>
    %r = )";
  const std::string three = "tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> ";
  EXPECT_EQ(Result(sizes + "stablehlo.dynamic_iota %three, dim = 0 : (tensor<1xi32>) -> $V", "$V"), "f32[3] {0, 1, 2}");
  EXPECT_EQ(Result(sizes + "stablehlo.dynamic_broadcast_in_dim %one, %three, dims = [0] : (tensor<1xi32>, "
                           "tensor<1xi32>) -> tensor<3xi32>",
                   "tensor<3xi32>"),
            "s32[3] {1, 1, 1}");
  EXPECT_EQ(
      Result(sizes + "stablehlo.dynamic_reshape %v, %row : ($V, tensor<2xi32>) -> tensor<1x3xf32>", "tensor<1x3xf32>"),
      "f32[1,3] {{3, 1, 2}}");
  EXPECT_EQ(Result(sizes + "stablehlo.dynamic_pad %v, %x, %one, %zero, %zero : ($V, $F, " + three + "tensor<4xf32>",
                   "tensor<4xf32>"),
            "f32[4] {10, 3, 1, 2}");
  EXPECT_EQ(Result(sizes + "stablehlo.real_dynamic_slice %v, %at, %three, %one : ($V, " + three + "tensor<2xf32>",
                   "tensor<2xf32>"),
            "f32[2] {1, 2}");
  EXPECT_EQ(
      Result(sizes +
                 R"("stablehlo.dynamic_gather"(%m, %at, %row) <{dimension_numbers = #stablehlo.gather<offset_dims = [0],
                   collapsed_slice_dims = [0], start_index_map = [0]>}> : ($M, tensor<1xi32>, tensor<2xi32>) -> $V)",
             "$V"),
      "f32[3] {4, 5, 6}");
  EXPECT_THAT(Result(sizes + "stablehlo.dynamic_pad %v, %x, %at, %zero, %zero : ($V, $F, " + three + "$V", "$V"),
              HasSubstr("operand 2 must be a constant"));
}

constexpr std::string_view kLoop = R"(
  %limit = stablehlo.constant dense<4> : $I
  %w:2 = stablehlo.while(%k = %i, %sum = %x) : $I, $F
  cond {
    %c = stablehlo.compare LT, %k, %limit, SIGNED : ($I, $I) -> $P
    stablehlo.return %c : $P
  } do {
    %next = stablehlo.add %k, %i : $I
    %c = "stablehlo.case"(%k) ({ stablehlo.return %sum : $F }, {
      %d = stablehlo.multiply %sum, %x : $F
      stablehlo.return %d : $F
    }, {
      %d = stablehlo.add %sum, %x : $F
      stablehlo.return %d : $F
    }) : ($I) -> $F
    stablehlo.return %next, %c : $I, $F
  }
  %r = stablehlo.add %w#1, %x : $F)";

TEST(StableHloReader, LoopsAndBranchesSeeOuterValues) {
  EXPECT_EQ(Result(kLoop, "$F"), "f32[] 130");
  // The constant limit is not part of the state.
  EXPECT_EQ(FindInstruction(*ParseOrDie(Program(kLoop, "$F")), "%w")->shape().ToString(),
            "(s32[], f32[], f32[], s32[])");
  EXPECT_EQ(Result(R"(%p = stablehlo.compare LT, %i, %i : ($I, $I) -> $P
                      %r, %s = "stablehlo.if"(%p) ({ stablehlo.return %x, %v : $F, $V }, {
                        %c = stablehlo.convert %i : ($I) -> $F
                        stablehlo.return %c, %v : $F, $V }) : ($P) -> ($F, $V))",
                   "$F"),
            "f32[] 1");
}

constexpr std::string_view kAddBothAndX = R"(({ ^bb0(%a: $F, %b: $F):
    %c = stablehlo.add %a, %b : $F
    %d = stablehlo.minimum %c, %x : $F
    stablehlo.return %d : $F }))";

TEST(StableHloReader, ScalarRegionsSeeOuterScalars) {
  const std::string zero = "%z = stablehlo.constant dense<0.0> : $F\n%r = ";
  EXPECT_EQ(Result(StrCat(zero, R"("stablehlo.reduce"(%m, %z) <{dimensions = array<i64: 1>}>)", kAddBothAndX,
                          " : ($M, $F) -> tensor<2xf32>"),
                   "tensor<2xf32>"),
            "f32[2] {6, 10}");
  EXPECT_EQ(Result(StrCat(zero, R"("stablehlo.reduce_window"(%m, %z) <{window_dimensions = array<i64: 1, 2>}>)",
                          kAddBothAndX, " : ($M, $F) -> tensor<2x2xf32>"),
                   "tensor<2x2xf32>"),
            "f32[2,2] {{3, 5}, {9, 10}}");
  EXPECT_EQ(Result(StrCat(zero, R"("stablehlo.map"(%m, %m) <{dimensions = array<i64: 0, 1>}>)", kAddBothAndX,
                          " : ($M, $M) -> $M"),
                   "$M"),
            "f32[2,3] {{2, 4, 6}, {8, 10, 10}}");
  EXPECT_EQ(Result(StrCat(zero, R"("stablehlo.scatter"(%v, %i, %x) <{scatter_dimension_numbers = #stablehlo.scatter<
                          inserted_window_dims = [0], scatter_dims_to_operand_dims = [0]>}>)",
                          kAddBothAndX, " : ($V, $I, $F) -> $V"),
                   "$V"),
            "f32[3] {3, 10, 2}");
  EXPECT_EQ(Result(R"(%r = "stablehlo.sort"(%v) ({ ^bb0(%a: $F, %b: $F):
                        %c = stablehlo.divide %x, %a : $F
                        %d = stablehlo.divide %x, %b : $F
                        %p = stablehlo.compare LT, %c, %d : ($F, $F) -> $P
                        stablehlo.return %p : $P }) : ($V) -> $V)",
                   "$V"),
            "f32[3] {3, 2, 1}");
}

TEST(StableHloReader, PrettyReductions) {
  EXPECT_EQ(
      Result("%r = stablehlo.reduce(%v init: %x) applies stablehlo.minimum across dimensions = [0] : ($V, $F) -> $F",
             "$F"),
      "f32[] 1");
  EXPECT_EQ(
      Result(
          R"(%s, %r = stablehlo.reduce(%v init: %x), (%v init: %x) across dimensions = [0] : ($V, $V, $F, $F) -> ($F, tensor<f64>)
                      reducer(%a: $F, %b: $F) (%c: tensor<f64>, %d: tensor<f64>) {
                        %e = stablehlo.minimum %a, %b : $F
                        %f = stablehlo.maximum %c, %d : tensor<f64>
                        stablehlo.return %e, %f : $F, tensor<f64>
                      })",
          "tensor<f64>"),
      "f64[] 10");
}

TEST(StableHloReader, TuplesBarriersAndShardings) {
  EXPECT_EQ(Result(R"(%t = stablehlo.tuple %x, %v : tuple<$F, $V>
                      %a = stablehlo.get_tuple_element %t[1] : (tuple<$F, $V>) -> $V
                      %b:2 = stablehlo.optimization_barrier %x, %a : $F, $V
                      %c = sdy.sharding_constraint %b#1 <@mesh, [{"x"}]> : $V
                      %d = stablehlo.custom_call @Sharding(%c) {mhlo.sharding = "{replicated}"} : ($V) -> $V
                      %r = sdy.manual_computation(%d) in_shardings=[<@mesh, [{"x"}]>] out_shardings=[<@mesh, [{"x"}]>]
                           manual_axes={"x"} (%e: $V) {
                        %f = stablehlo.negate %e : $V
                        sdy.return %f : $V
                      } : ($V) -> $V)",
                   "$V", R"(sdy.mesh @mesh = <["x"=1]>)"),
            "f32[3] {-3, -1, -2}");
}

TEST(StableHloReader, ShardysNamedComputationsAndConstants) {
  EXPECT_EQ(Result(R"(%c = sdy.named_computation<"one">() () {
                        %one = sdy.constant dense<1.0> : $V
                        sdy.return %one : $V
                      } : () -> $V
                      %r = sdy.named_computation<"sum">(%v, %c) (%a: $V, %b: $V) {
                        %sum = stablehlo.add %a, %b : $V
                        sdy.return %sum : $V
                      } : ($V, $V) -> $V)",
                   "$V"),
            "f32[3] {4, 2, 3}");
}

TEST(StableHloReader, CompositesUseOurOpcodeOrElseTheirDecomposition) {
  const std::string negate =
      "func.func private @\"a b\"(%a: $F) -> $F { %b = stablehlo.negate %a : $F  return %b : $F }";
  const auto composite = [&](std::string_view name) {
    return Result(StrCat("%r = stablehlo.composite \"", name, "\" %x {decomposition = @\"a b\"} : ($F) -> $F"), "$F",
                  negate);
  };
  EXPECT_EQ(composite("chlo.erf"), "f32[] 1");
  EXPECT_EQ(composite("my.erf"), "f32[] -10");
  EXPECT_EQ(composite("chlo.square"), "f32[] -10");
  EXPECT_EQ(
      Result(R"(%a, %r = stablehlo.composite "chlo.top_k" %v {composite_attributes = {k = 2 : i64}, decomposition = @f}
                      : ($V) -> (tensor<2xf32>, tensor<2xi32>))",
             "tensor<2xi32>"),
      "s32[2] {0, 2}");
}

TEST(StableHloReader, Chlo) {
  EXPECT_EQ(Result("%r = chlo.square %v : $V -> $V", "$V"), "f32[3] {9, 1, 4}");
  EXPECT_EQ(Result("%r = chlo.is_inf %x : $F -> $P", "$P"), "pred[] false");
  EXPECT_EQ(Result("%r = chlo.broadcast_subtract %m, %v : ($M, $V) -> $M", "$M"), "f32[2,3] {{-2, 1, 1}, {1, 4, 4}}");
  EXPECT_EQ(Result(R"(%r = "chlo.constant_like"(%v) <{value = 2.5 : f32}> : ($V) -> $V)", "$V"),
            "f32[3] {2.5, 2.5, 2.5}");
  const std::string type = "tensor<complex<f32>>";
  const auto of_complex = [&](std::string_view name) {
    return Result(
        StrCat("%z = stablehlo.constant dense<(1.0, 2.0)> : ", type, " %r = chlo.", name, " %z : ", type, " -> ", type),
        type);
  };
  EXPECT_EQ(of_complex("square"), "c64[] (-3, 4)");
  EXPECT_EQ(of_complex("conj"), "c64[] (1, -2)");
  EXPECT_EQ(of_complex("atan"), "c64[] (1.3389726, 0.4023595)");
}

TEST(StableHloReader, ApproximateTopKIsExact) {
  EXPECT_EQ(Result(R"(%n = stablehlo.iota dim = 0 : tensor<3xi32>
      %a, %r = stablehlo.custom_call @ApproxTopK(%v, %n, %x, %i) {called_computations = [@less],
          mhlo.backend_config = {recall_target = 0.5 : f32, reduction_dim = 0 : i64, top_k = 2 : i64}}
          : ($V, tensor<3xi32>, $F, $I) -> (tensor<2xf32>, tensor<2xi32>))",
                   "tensor<2xi32>",
                   R"(func.func @less(%a: $F, %b: $F, %c: $I, %d: $I) -> $P {
                        %p = stablehlo.compare LT, %a, %b : ($F, $F) -> $P
                        stablehlo.return %p : $P })"),
            "s32[2] {1, 2}");
}

constexpr std::string_view kEffects = R"(
  %t = stablehlo.create_token : $T
  %a:2 = "stablehlo.infeed"(%t) <{infeed_config = "q\0A"}> : ($T) -> ($V, $T)
  %u = "stablehlo.outfeed"(%a#0, %x, %a#1) : ($V, $F, $T) -> $T
  stablehlo.custom_call @print(%x) {backend_config = "a\22", has_side_effect = true} : ($F) -> ()
  %s = stablehlo.constant dense<3> : tensor<1xi64>
  %n = stablehlo.rng %x, %x, %s, distribution = NORMAL : ($F, $F, tensor<1xi64>) -> $V
  %b = "stablehlo.batch_norm_inference"(%m, %v, %v, %v, %n) <{epsilon = 5.0e-01 : f32, feature_index = 1 : i64}> : ($M, $V, $V, $V, $V) -> $M
  %r, %info = stablehlo.custom_call @solve(%b) {backend_config = "", mhlo.backend_config = {uplo = 76 : ui8},
      operand_layouts = [dense<[0, 1]> : tensor<2xindex>],
      output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [0], operand_index = 0, operand_tuple_indices = []>],
      result_layouts = [dense<[0, 1]> : tensor<2xindex>, dense<> : tensor<0xindex>]} : ($M) -> ($M, $I))";

TEST(StableHloReader, EffectsAndCustomCallsKeepTheirAttributes) {
  const auto module = ParseOrDie(Program(kEffects, "$M"));
  EXPECT_EQ(module->entry_computation()->root()->shape().ToString(), "f32[2,3]");
  EXPECT_THAT(
      ToString(*module),
      testing::AllOf(
          HasSubstr(R"(((f32[3]), token[]) infeed(_t), infeed_config="q\n")"),
          HasSubstr(
              R"(() custom-call(x), custom_call_target="print", custom_call_has_side_effect=true, api_version=API_VERSION_ORIGINAL, backend_config="a\"")"),
          HasSubstr("distribution=rng_normal"), HasSubstr("epsilon=0.5, feature_index=1"),
          HasSubstr("(f32[2,3]{0,1}, s32[]) custom-call(_b), custom_call_target=\"solve\", "
                    "operand_layout_constraints={f32[2,3]{0,1}}, output_to_operand_aliasing={{0}: (0, {})}, "
                    "api_version=API_VERSION_TYPED_FFI, backend_config=\"{uplo = 76 : ui8}\"")));
}

constexpr std::string_view kGeneric = R"mlir(#loc1 = loc("model.py":12:4 to :9)
#loc2 = loc(callsite(#loc3 at #loc9))
#loc3 = loc("layer"(#loc1))
"builtin.module"() <{sym_name = "jit_f"}> ({
  "sdy.mesh"() <{mesh = #sdy.mesh<["x"=1]>, sym_name = "mesh"}> : () -> ()
  "func.func"() <{arg_attrs = [{jax.buffer_donor = true}, {mhlo.layout_mode = "{0,1}", tf.aliasing_output = 0 : i32}],
      function_type = ($V, $M) -> ($M, $V), res_attrs = [{mhlo.layout_mode = "{0,1}"}, {}], sym_name = "main"}> ({
  ^bb0(%arg0: $V loc("v"), %arg1: $M loc(unknown)):
    %0 = "func.call"(%arg1) <{callee = @flip}> : ($M) -> $M loc("jit:"("jit(f)/flip"(#loc2)))
    "func.return"(%0, %arg0) : ($M, $V) -> () loc(#loc4)
  }) : () -> () loc(#loc4)
  "func.func"() <{function_type = ($M) -> $M, sym_name = "flip", sym_visibility = "private"}> ({
  ^bb0(%arg0: $M):
    %1 = "stablehlo.negate"(%arg0) : ($M) -> $M loc(fused<"note">[#loc1, #loc4])
    "func.return"(%1) : ($M) -> ()
  }) : () -> ()
}) {mhlo.num_partitions = 1 : i32} : () -> ())mlir";

TEST(StableHloReader, KeepsLocationsDonationsAndLayouts) {
  const auto module = ParseOrDie(Typed(kGeneric));
  EXPECT_EQ(module->name(), "jit_f");
  EXPECT_EQ(FindInstruction(*module, "%0")->Where(), "%0 (line 9, column 5; model.py:12)");
  EXPECT_EQ(FindInstruction(*module, "%0")->origin()->op_name, "jit(f)/flip");
  EXPECT_EQ(FindInstruction(*module, "%1")->origin()->source_line, 12);
  const auto pretty = ParseOrDie(Typed(R"(
    func.func public @f(%v: $V {jax.buffer_donor = true} loc("v"), %m: $M {mhlo.layout_mode = "{0,1}", tf.aliasing_output = 0 : i32})
        -> ($M {mhlo.layout_mode = "{0,1}"}, $V {mhlo.layout_mode = "default"}) { return %m, %v : $M, $V })"));
  EXPECT_EQ(FindInstruction(*pretty, "v")->origin()->op_name, "v");
  EXPECT_EQ(FindInstruction(*pretty, "m")->origin()->op_name, "");
  for (const HloModule* form : {module.get(), pretty.get()}) {
    EXPECT_THAT(form->aliases(), ElementsAre(InputOutputAlias{0, 1}, InputOutputAlias{1, 0}));
    EXPECT_EQ(form->entry_computation()->parameter(1)->shape().ToString(), "f32[2,3]{0,1}");
    EXPECT_EQ(form->entry_computation()->root()->shape().ToString(), "(f32[2,3]{0,1}, f32[3])");
  }
}

TEST(StableHloReader, ErrorsGiveThePlaceAndTheCause) {
  EXPECT_EQ(Result("%r = stablehlo.add %x, %y : $F", "$F"), "line 3, column 24: no value is called '%y'");
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"%r = stablehlo.add %x, %v : $F", "%r (line 3, column 1): add: the operands have different shapes"},
      {"%r = stablehlo.negate %v : $F", "gives the shape 'f32[3]', but its type says 'f32[]'"},
      {"%r = stablehlo.negate %x : ($V) -> $F", "operand 0 has the type"},
      {"%r:2 = stablehlo.negate %x : ($F) -> $F", "has 1 results, but 2 are named"},
      {"%x = stablehlo.negate %x : $F", "'%x' is defined twice"},
      {"%r = stablehlo.plus %x : $F", "unknown operation 'stablehlo.plus'"},
      {"%r = stablehlo.transpose %x : $F", "expected the attribute 'permutation'"},
      {"%r = chlo.lgamma %i : $I -> $F", "needs floats"},
      {"%r = call @g(%x) : ($F) -> $F", "no function is called 'g'"},
      {"%r = call @main(%x) : ($F) -> $F", "calls itself"},
      {"%r = stablehlo.constant dense_resource<__elided__> : $F", "left out"},
      {"%r = stablehlo.negate %x : tensor<?xf32>", "dynamic shapes are not supported"},
      {"%r = stablehlo.uniform_quantize %x : ($F) -> tensor<!quant.uniform<i8:f32, 0.5>>", "quantised types"},
      {R"(%r = "stablehlo.send"(%x) : ($F) -> $F)", "communicates in a way that is not supported"},
      {"%r = stablehlo.negate %x {rounding = 1} : $F", "stablehlo.negate has no attribute 'rounding'"},
      {"%p = stablehlo.compare LT, %i, %i, UNSIGNED : ($I, $I) -> tensor<i1>  %r = stablehlo.abs %x : $F",
       "s32 cannot be compared as UNSIGNED"},
      {R"(%r = "stablehlo.case"(%i) ({}) : ($I) -> $F)", "must end with a return"},
  };
  for (const auto& [body, cause] : cases) EXPECT_THAT(Result(body, "$F"), HasSubstr(cause)) << body;
  EXPECT_THAT(Refusal(Typed("func.func @main(%x: $F) -> $V { return %x : $F }")), HasSubstr("differs from its type"));
  EXPECT_THAT(Refusal(Typed("module { ^b(%x: $F): func.func @main() -> $F { return %x : $F } }")),
              HasSubstr("from outside"));
  EXPECT_THAT(Refusal("module {}"), HasSubstr("expected an entry"));
  std::string deep;
  for (int i = 0; i < 100000; ++i) deep += "module {";
  EXPECT_THAT(Refusal(deep), HasSubstr("nested more than 1024 deep"));
}

TEST(StableHloReader, IsSafeOnDamagedText) {
  ExpectSafeWhenDamaged(Program(kLoop, "$F"));
  ExpectSafeWhenDamaged(Program(kEffects, "$M"));
  ExpectSafeWhenDamaged(Typed(kGeneric));
}

}  // namespace
}  // namespace xla::text
