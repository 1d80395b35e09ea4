#include "xla/collectives/fingerprint.h"

#include <string>

#include "absl/crc/crc32c.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace xla {

uint32_t Fingerprint(const HloInstruction& collective, std::string_view program) {
  std::string text(program);
  // Saving a program replaces the other characters, and only some processes may have loaded theirs.
  std::erase_if(text, [](char c) { return !absl::ascii_isalnum(c); });
  absl::StrAppend(&text, " ", OpcodeName(collective.opcode()), " ", collective.integer(Attr::kChannelId), " ",
                  collective.integer(Attr::kDimension));
  for (const HloInstruction* operand : collective.operands())
    absl::StrAppend(&text, " ", operand->shape().WithDefaultLayout());
  for (const HloComputation* reducer : collective.callees()) {
    for (const HloInstruction* x : reducer->instructions()) {
      absl::StrAppend(&text, " ", OpcodeName(x->opcode()));
      if (x->Is(HloOpcode::kCompare)) absl::StrAppend(&text, x->integer(Attr::kDirection));
    }
  }
  return static_cast<uint32_t>(absl::ComputeCrc32c(text));
}

}  // namespace xla
