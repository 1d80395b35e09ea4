#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "xla/ir/printer.h"
#include "xla/testing/hlo_test_base.h"
#include "xla/text/test_support.h"

namespace xla::text {
namespace {

using absl::StrCat;
using absl::StrReplaceAll;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kPlain = R"(HloModule m

sum {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}

ENTRY main {
  x = f32[2,3] parameter(0)
  zero = f32[] constant(0)
  ROOT total = f32[2] reduce(x, zero), dimensions={1}, to_apply=sum
}
)";

std::string Reprinted(std::string_view text) { return ToString(*ParseOrDie(text)); }
std::string EntryRefusal(std::string_view body) { return Refusal(StrCat("e {\n", body, "\n}")); }

TEST(HloParser, ReadsElementsOfTuplesAsOperands) {
  const auto module =
      ParseOrDie("e { y = add(%t#0#1, f32[] t#1)  t = ((s32[], f32[]), f32[]) parameter(0) ROOT z = negate(y) }");
  const HloInstruction& sum = *module->entry_computation()->root()->operand(0);
  EXPECT_EQ(sum.operand(0)->integer(Attr::kIndex), 1);
  EXPECT_EQ(sum.operand(0)->operand(0)->integer(Attr::kIndex), 0);
  EXPECT_TRUE(sum.operand(1)->operand(0)->Is(HloOpcode::kParameter));
  EXPECT_THAT(EntryRefusal("t = (f32[]) parameter(0)  y = negate(t#1)"), HasSubstr("get-tuple-element"));
}

TEST(HloParser, ReadsGroupsOfAMeshAndCountsDevicesThatTheHeaderLeavesOut) {
  const auto groups = [](std::string_view text) {
    const auto module =
        ParseOrDie(StrCat("e { y = collective-broadcast(f32[] parameter(0)), replica_groups=", text, " }"));
    return std::pair(ToInts(module->entry_computation()->root()->ints(Attr::kGroups)), module->grid().replicas);
  };
  EXPECT_EQ(groups("mesh['a'=2,'b'=3] {'a'}"), std::pair(Ints{0, 3, 1, 4, 2, 5}, int64_t{6}));
  EXPECT_EQ(groups("mesh['a'=4] {'a':(1)2}").first, (Ints{0, 2, 1, 3}));
  EXPECT_EQ(groups("mesh['a'=2,'b'=2], device_ids=(3,1,2,0) {'b'}").first, (Ints{3, 1, 2, 0}));
  EXPECT_EQ(groups("mesh['a'=3,'b'=2], device_ids=([2,3]T(1,0)) {'b'}").first, (Ints{0, 3, 1, 4, 2, 5}));
  EXPECT_THAT(
      Refusal(
          "HloModule m, replica_count=1 e { y = collective-broadcast(f32[] parameter(0)), replica_groups={{0,1}} }"),
      HasSubstr("there is no replica 1"));
}

TEST(HloParser, RefusesAttributesThatItCannotHonour) {
  const std::string dot =
      "x = s8[2] parameter(0)  y = s8[] dot(x, x), lhs_contracting_dims={0}, rhs_contracting_dims={0}, ";
  EXPECT_THAT(EntryRefusal(dot + "operand_precision={packed_nibble,packed_nibble}"), HasSubstr("packed_nibble"));
  EXPECT_THAT(EntryRefusal(dot + "algorithm=quick"), HasSubstr("unknown algorithm"));
  EXPECT_THAT(EntryRefusal(dot + "algorithm=dot_f16_f16_f32_x3"), HasSubstr("3, 6 or 9 products of bf16 or tf32"));
  EXPECT_THAT(EntryRefusal("x = f32[4,4]{1,0:T(2,2)} parameter(0)  y = f32[16] bitcast(x)"), HasSubstr("tiled layout"));
  EXPECT_THAT(EntryRefusal("x = u8[] parameter(0)  y = compare(x, x), direction=LT, type=SIGNED"),
              HasSubstr("u8 cannot be compared as SIGNED"));
}

TEST(HloParser, ReadsADump) {
  EXPECT_EQ(Reprinted(R"(
    HloModule m, is_scheduled=true, entry_computation_layout={(f32[2,3]{1,0:T(2,128)})->f32[2]{0}},
      allow_spmd_sharding_propagation_to_output={true}, frontend_attributes={mesh={a = #sdy.mesh<[]>}}
    %sum (a: f32[], b: f32[]) -> f32[] {
      %a = f32[] parameter(0)
      %b = f32[] parameter(1)
      ROOT %c = f32[] add(f32[] %a, f32[] %b), backend_config={"x":["}"]}
    }, execution_thread="main"
    ENTRY %main (x: f32[2,3]) -> f32[2] {
      %x = f32[2,3]{1,0} parameter(0), sharding={replicated}, parameter_replication={false}
      %zero = f32[] constant(0)
      ROOT %total = f32[2]{0} reduce(f32[2,3]{1,0} %x, /*index=1*/%zero), dimensions={1}, to_apply=%sum
    })"),
            kPlain);
}

TEST(HloParser, ReadsWhatEditorsSave) {
  for (const std::string& text : {StrCat("\xEF\xBB\xBF", kPlain), StrReplaceAll(kPlain, {{"\n", " // {\r\n"}}),
                                  StrReplaceAll(kPlain, {{"\n", " "}}), StrReplaceAll(kPlain, {{" ", "\t/* \" */"}}),
                                  StrCat("// module {\n", kPlain, "// end"), StrReplaceAll(kPlain, {{"ROOT ", ""}}),
                                  StrReplaceAll(kPlain, {{" ", "\xC2\xA0"}})}) {
    EXPECT_EQ(Reprinted(text), kPlain) << text;
  }
}

TEST(HloParser, SortsByDependenciesAndDropsWhatIsNeverCalled) {
  EXPECT_EQ(Reprinted(R"(HloModule m
    ENTRY main {
      ROOT total = reduce(x, zero), to_apply=sum, dimensions={1}
      zero = f32[] constant(0)
      x = f32[2,3] parameter(0)
    }
    unused { a = f32[] parameter(0) }
    sum { ROOT c = add(a, b)  b = f32[] parameter(1)  a = f32[] parameter(0) })"),
            kPlain);
}

TEST(HloParser, ControlPredecessorsComeFirst) {
  const auto module = ParseEntryOrDie("a = after-all(), control-predecessors={b}  b = after-all()");
  EXPECT_LT(FindInstruction(*module, "b")->id(), FindInstruction(*module, "a")->id());
  EXPECT_EQ(FindInstruction(*module, "a")->operand_count(), 0);
}

TEST(HloParser, KeepsSourceLocations) {
  const auto module = ParseOrDie(R"hlo(HloModule m
FileNames
1 "a.py"
2 "b.py"
FunctionNames
1 "<module>"
FileLocations
1 {file_name_id=1 function_name_id=1 line=3 end_line=3 column=0 end_column=9}
2 {file_name_id=2 function_name_id=1 line=8 end_line=8 column=0 end_column=9}
StackFrames
1 {file_location_id=2 parent_frame_id=1}
main {
  x = f32[] parameter(0), metadata={op_type="in" op_name="gr\303\266\"" source_file="C:\\m\\" source_line=12}
   y = f32[] negate(x), metadata={op_name="jit(f)/neg" stack_frame_id=1}
})hlo");
  EXPECT_EQ(FindInstruction(*module, "x")->origin()->op_name, "grö\"");
  EXPECT_EQ(FindInstruction(*module, "x")->Where(), "x (line 13, column 3; C:\\m\\:12)");
  EXPECT_EQ(FindInstruction(*module, "y")->Where(), "y (line 14, column 4; b.py:8)");
}

TEST(HloParser, AliasesCountLeaves) {
  const auto module = ParseOrDie(R"(
    HloModule m, input_output_alias={ {0}: (1, {}, may-alias) }, buffer_donor={ (0, {}), (1, {0}) }
    main { a = s32[] parameter(0)  b = (f32[], s32[]) parameter(1)  c = tuple(b, a) })");
  EXPECT_THAT(module->aliases(), ElementsAre(InputOutputAlias{0, 1}, InputOutputAlias{1, 2}, InputOutputAlias{2, 0}));
}

TEST(HloParser, TheHeaderSetsTheLayoutsOfTheEntry) {
  const auto module = ParseOrDie(R"(HloModule m, entry_computation_layout={(f32[2,3,4]{0,1,2})->f32[2,3,4]{1,0,2}}
                                    main { x = f32[2,3,4] parameter(0) })");
  EXPECT_EQ(module->entry_computation()->parameter(0)->shape().ToString(), "f32[2,3,4]{0,1,2}");
  EXPECT_EQ(module->entry_computation()->root()->shape().ToString(), "f32[2,3,4]{1,0,2}");
}

TEST(HloParser, ReplacesCustomCallsThatNeedNoLibrary) {
  const auto module = ParseEntryOrDie(R"(x = f32[2] parameter(0)
    y = f32[2] custom-call(x), custom_call_target="Sharding", sharding={replicated}
    z = f32[2] custom-call(y), custom_call_target="cpu_lgamma_ffi", backend_config={}
    t = (f32[1], s32[1]) custom-call(z), custom_call_target="TopK"
    w = f32[2] custom-call(z), custom_call_target="other", backend_config={a = 1 : i8})");
  EXPECT_EQ(CountInstructions(*module, HloOpcode::kCustomCall), 1);
  EXPECT_THAT(ToString(*module), HasSubstr("t = (f32[1], s32[1]) topk(z."));
  EXPECT_EQ(FindInstruction(*module, "w")->attributes().string(Attr::kBackendConfig), "{a = 1 : i8}");
}

TEST(HloParser, RoundsADecimalOnce) {
  // Just above the middle between 1 and the next f32; as an f64 it is the middle itself.
  EXPECT_EQ(LiteralOrDie("f32[] 1.00000005960464477540").GetBits(0), 0x3f800001);
}

TEST(HloParser, ErrorsGiveThePlaceAndTheCause) {
  EXPECT_EQ(EntryRefusal("x = f32[] parameter(0)\n y = f32[] add(x, z)"),
            "line 3, column 19: no instruction is called 'z'");
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"x = f33[] parameter(0)", "line 2, column 5: unknown element type 'f33'"},
      {"x = f32[] plus()", "unknown operation 'plus'"},
      {"x = f32[] parameter(0), size=1", "parameter has no attribute 'size'"},
      {"x = s32[1] iota()", "expected the attribute 'iota_dimension'"},
      {"x = s32[1] iota(), iota_dimension=0, iota_dimension=0", "given twice"},
      {"x = compare(x, x), direction=LESS", "(EQ, NE, GE, GT, LE, LT), but found 'LESS'"},
      {"x = after-all()  x = after-all()", "defined twice"},
      {"ROOT x = after-all()  ROOT y = after-all()", "already has a ROOT"},
      {"x = negate(y)  y = negate(x)", "cycle"},
      {"x = call(), to_apply=e", "calls itself"},
      {"x = call(), to_apply=f", "no computation is called 'f'"},
      {"x = f32[] parameter(1099511627776)", "cannot be parameter"},
      {"x = f32[] parameter(0)  y = negate(s32[] x)", "operand 'x' has shape"},
      {"x = f32[2,3]{0,0} parameter(0)", "not a permutation"},
      {"x = f32[99999999999999999999] parameter(0)", "too large"},
      {"x = f32[<=4] parameter(0)", "dynamic shapes are not supported"},
      {"x = f32[] all-reduce-start(x)", "communicates in a way that is not supported"},
      {"x = f32[2] constant({1})", "too few elements"},
      {"x = f32[2] constant({1, 2, 3})", "too many elements"},
      {"x = f32[1000000000000] constant({1})", "too few elements"},
      {"x = f32[9] constant({...})", "left out"},
      {"x = s8[] constant(128)", "'128' is out of range for s8"},
      {"x = u8[] constant(-1)", "out of range"},
      {"x = f16[] constant(70000)", "out of range"},
      {"x = f4e2m1fn[2] constant({6.9, -7})", "'-7' is out of range"},
      {"x = f32[] constant(1e39)", "out of range"},
      {"x = s32[] constant(1.5)", "expected ')'"},
      {"/* x", "unterminated comment"},
  };
  for (const auto& [body, cause] : cases) EXPECT_THAT(EntryRefusal(body), HasSubstr(cause)) << body;
  EXPECT_THAT(Refusal(StrCat(kPlain, std::string(1, '\0'))), HasSubstr(R"(found '\x00')"));
  EXPECT_THAT(Refusal("\xFF\xFEH"), HasSubstr("must be UTF-8"));
  EXPECT_THAT(Refusal("ML\xEFR"), HasSubstr("MLIR bytecode"));
  EXPECT_THAT(Refusal("HloModule m, num_partitions=0"), HasSubstr("runs on 1 to 65536 devices"));
}

TEST(HloParser, RefusesWhatWouldExhaustTheStackOrTheMemory) {
  std::string operands;
  for (int i = 0; i < 100000; ++i) operands += "negate(";
  EXPECT_THAT(EntryRefusal("x = " + operands), HasSubstr("nested more than 64 deep"));
  EXPECT_THAT(EntryRefusal("x = " + std::string(100000, '(')), HasSubstr("nested more than 64 deep"));
  std::string doubling = "t0 = tuple()";
  for (int i = 0; i < 60; ++i) absl::StrAppend(&doubling, " t", i + 1, " = tuple(t", i, ", t", i, ")");
  EXPECT_THAT(EntryRefusal(doubling), HasSubstr("tuples have more than 262144"));
}

TEST(HloParser, ALongChainNeedsNoRecursion) {
  constexpr int kLength = 50000;
  std::string body;
  for (int i = kLength; i > 0; --i) absl::StrAppend(&body, "x", i, " = negate(x", i - 1, ")\n");
  EXPECT_EQ(ParseEntryOrDie(body + "x0 = f32[] parameter(0)")->entry_computation()->size(), kLength + 1);
}

TEST(HloParser, IsSafeOnDamagedText) {
  ExpectSafeWhenDamaged(R"(HloModule m, entry_computation_layout={(f32[2,3]{0,1})->f32[2]}
    ENTRY main {
      x = f32[2,3]{1,0} parameter(0), metadata={op_name="x" source_line=3} /* first */
      c = c64[1,2] constant({{(1, -2.5e3), (inf, nan(0x1))}})
      zero = f32[] constant(0)
      n = s32[2,1] iota(), iota_dimension=0
      s = slice(x), slice={[0:1], [0:3:2]}
      p = pad(s, zero), padding=1_1_0x0_1_2
      w = reduce-window(p, zero), window={size=2x1 pad=1_0x0_0}, to_apply=sum
      k = f32[2,2] convolution(x, x), dim_labels=bf_oi->bf
      f = (f32[2,3]) custom-call(x), custom_call_target="f", output_to_operand_aliasing={{0}: (0, {})}
      g = gather(x, n), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1,
          slice_sizes={1,3}
      ROOT r = f32[2] reduce(g, zero), dimensions={1}, to_apply=sum
    }
    sum (a: f32[], b: f32[]) -> f32[] { r = add(f32[] parameter(0), f32[] parameter(1)) })");
}

}  // namespace
}  // namespace xla::text
