// Reads a program from text. docs/text.md says what is read, and docs/limits.md how much.
#pragma once

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "xla/ir/module.h"

namespace xla {

// What a product in StableHLO may do, if it has no algorithm and its precision is not the highest.
enum class DefaultPrecision : bool { kExact, kTf32 };

// Takes HLO or StableHLO text. The module is verified, and holds only the computations that its entry reaches. An error
// gives the line and column.
absl::StatusOr<std::unique_ptr<HloModule>> ParseProgram(std::string_view text,
                                                        DefaultPrecision precision = DefaultPrecision::kExact);

// Takes a shape and a value, as ToString writes them: "f32[2] {1, 2.5}".
absl::StatusOr<Literal> ParseLiteral(std::string_view text);
absl::StatusOr<Shape> ParseShape(std::string_view text);

}  // namespace xla
