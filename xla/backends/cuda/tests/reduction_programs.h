// Programs of one reduce, for the tests of the passes that rewrite it.
#pragma once

#include <string>
#include <string_view>

#include "absl/strings/substitute.h"

namespace xla::gpu {

// Shapes are given without their type: "[4,5]{0,1}". Dimensions are "0,2".
inline std::string SumProgram(std::string_view operand, std::string_view dimensions, std::string_view result,
                              std::string_view init = "0") {
  return absl::Substitute(R"(
    add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT sum = f32[] add(a, b) }
    ENTRY main {
      x = f32$0 parameter(0)
      init = f32[] constant($3)
      ROOT result = f32$2 reduce(x, init), dimensions={$1}, to_apply=add
    })",
                          operand, dimensions, result, init);
}

// The reducer is JAX's. `positions` is an instruction with its shape: "[4,5] parameter(1)".
inline std::string ArgmaxProgram(std::string_view operand, std::string_view positions, std::string_view dimensions,
                                 std::string_view result) {
  return absl::Substitute(R"(
    argmax {
      a = f32[] parameter(0)  i = s32[] parameter(1)  b = f32[] parameter(2)  j = s32[] parameter(3)
      greater = compare(a, b), direction=GT
      is_nan = compare(a, a), direction=NE
      wins = or(greater, is_nan)
      equal = compare(a, b), direction=EQ
      earlier = compare(i, j), direction=LT
      wins_tie = and(equal, earlier)
      stays = or(wins, wins_tie)
      value = select(wins, a, b)
      position = select(stays, i, j)
      ROOT both = tuple(value, position)
    }
    ENTRY main {
      x = f32$0 parameter(0)
      positions = s32$1
      lowest = f32[] constant(-inf)
      zero = s32[] constant(0)
      ROOT result = (f32$3, s32$3) reduce(x, positions, lowest, zero), dimensions={$2}, to_apply=argmax
    })",
                          operand, positions, dimensions, result);
}

}  // namespace xla::gpu
