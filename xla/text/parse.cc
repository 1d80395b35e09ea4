#include "xla/text/parse.h"

#include <new>

#include "absl/strings/strip.h"
#include "xla/base/status.h"
#include "xla/ir/program_size.h"
#include "xla/ir/verifier.h"
#include "xla/text/hlo_parser.h"
#include "xla/text/hlo_values.h"
#include "xla/text/stablehlo_reader.h"

namespace xla {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

absl::Status Finish(text::Scanner& in) {
  if (!in.AtEnd()) in.FailExpecting("the end of the text");
  return in.status();
}

// As a product's algorithm leaves its operands.
bool IsRoundedToTf32(const HloInstruction* x) {
  return x->Is(HloOpcode::kReducePrecision) && x->integer(Attr::kMantissaBits) <= 10;
}

}  // namespace

absl::StatusOr<std::unique_ptr<HloModule>> ParseProgram(std::string_view text, DefaultPrecision precision) try {
  if (std::ssize(text) > kMaxTextBytes) {
    return InvalidArgument("the text is too large; the limit is ", kMaxTextBytes, " bytes");
  }
  if (text.starts_with("ML\xEFR")) return InvalidArgument("expected text, but found MLIR bytecode; print it first");
  text = absl::StripPrefix(text, kByteOrderMark);
  ASSIGN_OR_RETURN(std::unique_ptr<HloModule> module,
                   text::IsMlir(text) ? text::ParseStableHlo(text) : text::ParseHlo(text));
  RETURN_IF_ERROR(Verify(*module));
  module->RemoveDeadComputations();
  if (precision == DefaultPrecision::kExact && text::IsMlir(text)) {
    for (const HloComputation* computation : module->computations()) {
      for (HloInstruction* x : computation->instructions()) {
        if (x->integer(Attr::kAllowsTf32) && !std::ranges::all_of(x->operands(), IsRoundedToTf32))
          x->mutable_attributes().SetInt(Attr::kAllowsTf32, false);
      }
    }
  }
  return module;
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError(absl::StrCat("out of memory while reading a text of ", text.size(), " bytes"));
}

absl::StatusOr<Literal> ParseLiteral(std::string_view text) {
  text::Scanner in(text, text::kHloWordMarks);
  const Shape shape = text::ReadShape(in, /*before_literal=*/true);
  Literal literal = text::ReadLiteral(in, shape);
  RETURN_IF_ERROR(Finish(in));
  return literal;
}

absl::StatusOr<Shape> ParseShape(std::string_view text) {
  text::Scanner in(text, text::kHloWordMarks);
  Shape shape = text::ReadShape(in);
  RETURN_IF_ERROR(Finish(in));
  return shape;
}

}  // namespace xla
