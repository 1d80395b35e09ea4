#include "xla/codegen/select_arms.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gtest/gtest.h"
#include "xla/loop_ir/builder.h"

namespace xla {
namespace {

using enum HloOpcode;
using loops::Index;
using loops::Value;

class SelectArms : public testing::Test {
 protected:
  Value Load(PrimitiveType type) { return b_.Load(b_.AddBuffer(), type, Index::kZero); }
  Value Of(HloOpcode opcode, Value operand) { return b_.Elementwise(opcode, F32, {operand}); }
  void Store(Value value) { b_.Store(b_.AddBuffer(), Index::kZero, value); }

  std::string Order() {
    const loops::Function function = b_.Finish();
    return Text(function, OrderSteps(function, /*branches=*/true)[0]);
  }

  // A branch ends with the count of its results.
  static std::string Text(const loops::Function& function, const std::vector<CodeStep>& steps) {
    std::vector<std::string> words;
    for (const CodeStep& step : steps) {
      const loops::Op& op = function.ops[step.value];
      if (!step.body.empty()) {
        words.push_back(
            absl::StrCat(step.runs_when ? "if(" : "unless(", Text(function, step.body), ")", step.results.size()));
      } else if (op.kind == loops::OpKind::kElementwise) {
        words.emplace_back(OpcodeName(op.opcode));
      }
    }
    return absl::StrJoin(words, " ");
  }

  loops::Builder b_;
  const Value x_ = Load(F32);
  const Value p_ = Load(PRED);
  const Value q_ = Load(PRED);
};

TEST_F(SelectArms, EachCostlyArmGetsABranch) {
  const Value first = Of(kSin, Of(kLog, x_));
  Store(b_.Select(p_, first, Of(kTan, Of(kErf, x_))));
  EXPECT_EQ(Order(), "if(log sine)1 unless(erf tan)1 select");
}

TEST_F(SelectArms, ACheapArmGetsNone) {
  Store(b_.Select(p_, Of(kAbs, Of(kNegate, x_)), x_));
  EXPECT_EQ(Order(), "negate abs select");
}

TEST_F(SelectArms, WhatOthersNeedStaysOutside) {
  const Value in_both = Of(kLog, x_);
  const Value stored = Of(kErf, in_both);
  const Value in_two_selects = Of(kCbrt, stored);
  Store(b_.Select(p_, Of(kSin, Of(kTan, in_two_selects)), in_both));
  Store(b_.Select(q_, in_two_selects, x_));
  Store(stored);
  EXPECT_EQ(Order(), "log erf cbrt if(tan sine)1 select select");
}

TEST_F(SelectArms, SelectsOnOneConditionShareABranch) {
  const Value shared = Of(kLog, x_);
  Store(b_.Select(p_, Of(kSin, shared), x_));
  Store(b_.Select(p_, Of(kCos, shared), x_));
  EXPECT_EQ(Order(), "if(log sine cosine)2 select select");
}

TEST_F(SelectArms, WorkWaitsForItsOperands) {
  const Value shared = Of(kLog, x_);
  Store(b_.Select(p_, Of(kSin, shared), x_));
  Store(b_.Select(p_, b_.Binary(kAdd, shared, Load(F32)), x_));
  EXPECT_EQ(Order(), "if(log sine)2 select add select");
}

TEST_F(SelectArms, ACheapArmKeepsItsBranchAroundACostlyOne) {
  Store(b_.Select(p_, x_, b_.Select(q_, x_, Of(kSin, Of(kTan, x_)))));
  EXPECT_EQ(Order(), "unless(unless(tan sine)1 select)1 select");
}

TEST_F(SelectArms, BranchesNest) {
  const Value shared = Of(kLog, x_);
  const Value inner = b_.Select(q_, shared, Of(kSin, Of(kTan, shared)));
  Store(b_.Select(p_, Of(kErf, inner), x_));
  EXPECT_EQ(Order(), "if(log unless(tan sine)1 select erf)1 select");
}

}  // namespace
}  // namespace xla
