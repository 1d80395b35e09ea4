#include "xla/executable/stored_program.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/numbers.h"
#include "xla/base/status.h"
#include "xla/executable/build_id.h"
#include "xla/executable/byte_stream.h"
#include "xla/ir/printer.h"
#include "xla/text/parse.h"

namespace xla {
namespace {

constexpr std::string_view kMagic =
    "\x89"
    "ferrule";
constexpr int64_t kVersion = 1;
constexpr size_t kChecksumBytes = sizeof(int64_t);

// Text costs a hundred times more than a copy, so a larger constant is stored as it lies in memory.
constexpr int64_t kMaxElementsInText = 16;
constexpr std::string_view kDataTarget = "__data";

absl::Status Damaged(std::string_view why) {
  return absl::DataLossError(absl::StrCat("the saved executable is damaged: ", why));
}

int64_t Checksum(std::string_view bytes) { return static_cast<uint32_t>(absl::ComputeCrc32c(bytes)); }

// Abseil makes its tables on first use, under a lock that a fork could catch held. So that use is on loading.
[[maybe_unused]] const int64_t kFirstChecksum = Checksum(std::string(128, ' '));

// `replacement` gives null to keep an instruction, or else one without operands.
void ReplaceInstructions(HloModule& module,
                         absl::FunctionRef<std::unique_ptr<HloInstruction>(const HloInstruction&)> replacement) {
  for (HloComputation* computation : module.computations()) {
    const int root = computation->root()->id();
    for (std::unique_ptr<HloInstruction>& old : computation->TakeInstructions()) {
      for (int64_t i = 0; i < old->operand_count(); ++i)
        old->set_operand(i, computation->instructions()[old->operand(i)->id()]);
      std::unique_ptr<HloInstruction> other = replacement(*old);
      if (other) other->set_origin(old->origin());
      computation->Add(std::move(other ? other : old));
    }
    computation->set_root(computation->instructions()[root]);
  }
}

std::vector<Literal> TakeLargeConstants(HloModule& module) {
  std::vector<Literal> taken;
  ReplaceInstructions(module, [&](const HloInstruction& op) -> std::unique_ptr<HloInstruction> {
    if (!op.Is(HloOpcode::kConstant) || op.shape().elements() <= kMaxElementsInText) return nullptr;
    Attributes attributes;
    attributes.SetString(Attr::kTarget, kDataTarget).SetString(Attr::kBackendConfig, absl::StrCat(taken.size()));
    taken.push_back(op.literal());
    return std::make_unique<HloInstruction>(HloOpcode::kCustomCall, op.shape(), InstructionSpan(), attributes);
  });
  return taken;
}

absl::Status RestoreLargeConstants(HloModule& module, absl::Span<const std::string_view> data) {
  absl::Status status;
  ReplaceInstructions(module, [&](const HloInstruction& op) -> std::unique_ptr<HloInstruction> {
    if (op.attributes().string(Attr::kTarget) != kDataTarget) return nullptr;
    size_t number = 0;
    if (!absl::SimpleAtoi(op.attributes().string(Attr::kBackendConfig), &number) || number >= data.size() ||
        data[number].empty() || std::ssize(data[number]) != op.shape().bytes()) {
      status = Damaged(absl::StrCat("it lacks the elements of ", op.name()));
      return nullptr;
    }
    Literal literal(op.shape());
    std::memcpy(literal.mutable_untyped_data(), data[number].data(), data[number].size());
    return std::make_unique<HloInstruction>(HloOpcode::kConstant, op.shape(), InstructionSpan(),
                                            Attributes().SetLiteral(std::move(literal)));
  });
  return status;
}

// Every version of the format keeps the magic, the version and the checksum where they are.
absl::StatusOr<ByteReader> OpenContainer(std::string_view bytes) {
  if (!bytes.starts_with(kMagic.substr(0, bytes.size()))) return InvalidArgument("this is not a saved executable");
  if (bytes.size() < kMagic.size() + sizeof(kVersion) + kChecksumBytes) return Damaged("it is cut short");
  const std::string_view checked = bytes.substr(0, bytes.size() - kChecksumBytes);
  int64_t checksum = 0;
  ByteReader(bytes.substr(checked.size())).Integer(checksum);
  if (checksum != Checksum(checked)) return Damaged("its checksum is wrong, so it was changed or cut short");
  ByteReader reader(checked.substr(kMagic.size()));
  int64_t version = 0;
  reader.Integer(version);
  if (version < 1) return Damaged("it has no version");
  if (version > kVersion) {
    return Unimplemented("the saved executable has format version ", version, ", and this release reads up to version ",
                         kVersion, "; load it with a later release of ferrule");
  }
  return reader;
}

}  // namespace

std::string WriteStoredProgram(StoredProgram program) {
  ByteWriter writer;
  writer.bytes() = kMagic;
  writer.Integer(kVersion);
  const auto field = [&](std::string_view name, std::string_view value) {
    writer.String(name);
    writer.String(value);
  };
  const std::vector<Literal> constants = TakeLargeConstants(*program.source);
  field("program", ToString(*program.source));
  for (const Literal& constant : constants) field("data", {constant.data<char>().data(), constant.data<char>().size()});
  field("platform", program.platform);
  field("instruction_set", program.instruction_set);
  field("flush_subnormals", program.flush_subnormals ? "1" : "0");
  if (!program.code.empty()) {
    field("build", BuildId());
    field("code", program.code);
  }
  writer.Integer(Checksum(writer.bytes()));
  return std::move(writer.bytes());
}

absl::StatusOr<StoredProgram> ReadStoredProgram(std::string_view bytes) {
  ASSIGN_OR_RETURN(ByteReader reader, OpenContainer(bytes));
  StoredProgram program;
  std::string_view text;
  std::string_view build;
  std::vector<std::string_view> data;
  while (!reader.AtEnd()) {
    std::string_view name;
    std::string_view value;
    reader.String(name);
    reader.String(value);
    if (!reader.ok()) return Damaged("a field runs past its end");
    if (name == "program") text = value;
    if (name == "data") data.push_back(value);
    if (name == "platform") program.platform = value;
    if (name == "instruction_set") program.instruction_set = value;
    if (name == "flush_subnormals") program.flush_subnormals = value == "1";
    if (name == "build") build = value;
    if (name == "code") program.code = value;
  }
  if (build.empty() || build != BuildId()) program.code = {};
  absl::StatusOr<std::unique_ptr<HloModule>> source = ParseProgram(text);
  if (!source.ok()) return Damaged(absl::StrCat("its program cannot be read: ", source.status().message()));
  program.source = *std::move(source);
  RETURN_IF_ERROR(RestoreLargeConstants(*program.source, data));
  return program;
}

}  // namespace xla
