#include "xla/passes/simplify/test_util.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "xla/analysis/match.h"
#include "xla/ir/printer.h"
#include "xla/passes/simplify/flatten_tuples.h"
#include "xla/passes/simplify/inline_calls.h"
#include "xla/passes/simplify/simplify.h"

namespace xla {
namespace {

bool IsFlatTuple(const HloInstruction* x) {
  return x->Is(HloOpcode::kTuple) && std::ranges::none_of(x->shape().tuple_shapes(), &Shape::IsTuple);
}

bool IsInFlatForm(const HloModule& module) {
  bool flat = IsFlatTuple(module.entry_computation()->root());
  for (const HloInstruction* x : module.entry_computation()->parameters()) flat = flat && !x->shape().IsTuple();
  std::set<const HloComputation*> owned;
  for (const HloComputation* computation : module.computations()) {
    for (const HloInstruction* x : computation->instructions()) {
      for (const HloInstruction* operand : x->operands()) {
        const bool is_opaque_tuple = operand->shape().IsTuple() && !operand->Is(HloOpcode::kTuple);
        flat = flat && is_opaque_tuple == x->Is(HloOpcode::kGetTupleElement);
      }
      if (!IsControlFlow(*x)) continue;
      const bool loops = x->Is(HloOpcode::kWhile);
      flat = flat && std::ranges::all_of(x->operands().subspan(loops ? 0 : 1), IsFlatTuple);
      for (const HloComputation* callee : x->callees()) {
        flat =
            flat && owned.insert(callee).second && ((loops && callee == x->callee(0)) || IsFlatTuple(callee->root()));
      }
    }
  }
  return flat;
}

}  // namespace

void SimplifyAndCheck(HloModule& module, const ValueCheck& check) {
  const Pass expect_flat = {"expect-flat", [](HloModule& flattened) -> absl::StatusOr<bool> {
                              EXPECT_TRUE(IsInFlatForm(flattened)) << ToString(flattened);
                              return false;
                            }};
  const Pass simplify = Simplify(/*flush_subnormals=*/false);
  RunAndCompare({InlineCalls(), FlattenTuples(), expect_flat, simplify, expect_flat}, module, check);
  EXPECT_FALSE(*simplify.run(module)) << ToString(module);
}

std::unique_ptr<HloModule> SimplifiedModule(std::string_view body, std::string_view computations,
                                            const ValueCheck& check) {
  constexpr std::string_view kReducers = R"(
    add_f32 { a = f32[] parameter(0)  b = f32[] parameter(1)  c = add(a, b) }
    add_s32 { a = s32[] parameter(0)  b = s32[] parameter(1)  c = add(a, b) }
    second_s32 { a = s32[] parameter(0)  b = s32[] parameter(1) }
  )";
  std::unique_ptr<HloModule> module = ParseEntryOrDie(body, absl::StrCat(kReducers, computations));
  SimplifyAndCheck(*module, check);
  return module;
}

std::string Simplified(std::string_view body, const ValueCheck& check) {
  return Results(*SimplifiedModule(body, "", check)->entry_computation());
}

std::string Results(const HloComputation& computation) {
  return absl::StrJoin(computation.root()->operands(), "; ",
                       [](std::string* out, const HloInstruction* x) { *out += Expression(*x); });
}

}  // namespace xla
