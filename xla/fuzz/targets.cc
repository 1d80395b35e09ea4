#include "xla/fuzz/targets.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/match.h"
#include "xla/backends/cpu/compiler.h"
#include "xla/base/status.h"
#include "xla/client/loaded_program.h"
#include "xla/executable/build_id.h"
#include "xla/executable/byte_stream.h"
#include "xla/executable/stored_program.h"
#include "xla/ir/printer.h"
#include "xla/machine/machine.h"
#include "xla/testing/run_module.h"
#include "xla/text/parse.h"

namespace xla::fuzz {
namespace {

// A product or a window takes up to the square of this.
constexpr double kMaxElementsRun = 1 << 13;

absl::Status UnlessRefusal(const absl::Status& status) {
  // A pass may go further past the limits than the verifier allows.
  if (absl::StrContains(status.message(), " is too large; the limit is ")) return absl::OkStatus();
  return absl::IsInternal(status) || absl::IsUnknown(status) ? status : absl::OkStatus();
}

// Whether it soon ends, and gives the same bits every time.
bool IsWorthRunning(const HloModule& module) {
  using enum HloOpcode;
  for (const HloComputation* computation : module.computations()) {
    for (const HloInstruction* hlo : computation->instructions()) {
      if (hlo->Is(kWhile) || hlo->Is(kUninitialized) || hlo->Is(kCustomCall) || HasTrait(hlo->opcode(), kInternal) ||
          hlo->HasSideEffect())
        return false;
      double window = 1;
      for (const Attr key : {Attr::kWindowSizes, Attr::kWindowStrides, Attr::kBaseDilations, Attr::kWindowDilations,
                             Attr::kPadLow, Attr::kPadHigh}) {
        for (const int64_t size : hlo->ints(key)) window *= std::max(1.0, static_cast<double>(size));
      }
      const auto is_large = [](const Shape& leaf) { return static_cast<double>(leaf.elements()) > kMaxElementsRun; };
      if (window > kMaxElementsRun || std::ranges::any_of(hlo->shape().Leaves(), is_large)) return false;
    }
  }
  return true;
}

// Small and large, of both signs, so that indices fall inside and outside their arrays.
Literal Argument(const Shape& shape) {
  std::vector<Literal> elements;
  for (const Shape& element : shape.tuple_shapes()) elements.push_back(Argument(element));
  if (shape.IsTuple()) return Literal::Tuple(elements);
  constexpr int64_t kValues[] = {1, 0, -1, 2, INT32_MAX, 3, INT32_MIN};
  Literal array(shape);
  for (int64_t i = 0; i < shape.elements(); ++i)
    array.SetInteger(i, kValues[(i + shape.elements()) % std::size(kValues)]);
  return array;
}

absl::Status TryLoading(std::string_view bytes) {
  const auto program = LoadedProgram::Load(bytes);
  if (!program.ok()) return UnlessRefusal(program.status());
  ASSIGN_OR_RETURN(const std::string saved, (*program)->Serialize());
  return LoadedProgram::Load(saved).status();
}

}  // namespace

absl::Status TryText(std::string_view text) {
  const absl::StatusOr<std::unique_ptr<HloModule>> parsed = ParseProgram(text);
  if (!parsed.ok()) return UnlessRefusal(parsed.status());
  const HloModule& module = **parsed;
  RETURN_IF_ERROR(WithPrefix(ParseProgram(ToString(module)).status(), "it does not read back: "));

  const auto sets = HostInstructionSets();
  CompileOptions options{.instruction_set = std::string(sets[text.size() % sets.size()])};
  options.verify_passes = true;
  if (!IsWorthRunning(module)) return UnlessRefusal(cpu::Compile(module.Clone(), options).status());
  const Literal arguments = Argument(Shape(module.entry_computation()->program_shape().parameters));
  return UnlessRefusal(
      CompileAndRun(cpu::CompileWithTemporariesAsResults, module, arguments.tuple_elements(), options).status());
}

absl::Status TrySaved(std::string_view bytes) {
  // Machine code that names this build is trusted, so only a wrong checksum may guard it.
  RETURN_IF_ERROR(TryLoading(bytes));
  if (bytes.size() < sizeof(int64_t) || bytes.find(BuildId()) != std::string_view::npos) return absl::OkStatus();
  const std::string sealed = Sealed(bytes.substr(0, bytes.size() - sizeof(int64_t)));
  return sealed == bytes ? absl::OkStatus() : TryLoading(sealed);
}

std::string Sealed(std::string_view contents) {
  ByteWriter writer;
  writer.bytes() = contents;
  writer.Integer(static_cast<uint32_t>(absl::ComputeCrc32c(contents)));
  return writer.bytes();
}

}  // namespace xla::fuzz
