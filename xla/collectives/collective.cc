#include "xla/collectives/collective.h"

#include "absl/crc/crc32c.h"
#include "xla/kernels/combine_ukernel.h"
#include "xla/kernels/instruction_set.h"
#include "xla/machine/machine.h"

namespace xla {
namespace {

template <typename T>
Combiner Arithmetic(HloOpcode opcode) {
  const auto& loops = kernels::TableFor<kernels::ArithmeticLoops<T>>(HostMachine());
  switch (opcode) {
    case HloOpcode::kAdd:
      return loops.add;
    case HloOpcode::kMultiply:
      return loops.multiply;
    case HloOpcode::kMaximum:
      return loops.maximum;
    case HloOpcode::kMinimum:
      return loops.minimum;
    default:
      return nullptr;
  }
}

}  // namespace

Ints Collective::Encode(Kind kind, const Participants& participants, int64_t block_bytes, uint32_t instruction,
                        HloOpcode opcode, PrimitiveType type) {
  int64_t devices = 0;
  for (const Ints& group : participants.groups) devices += std::ssize(group);
  Ints encoded = {static_cast<int64_t>(kind), block_bytes, static_cast<int64_t>(opcode), type, instruction};
  encoded.resize(RowOf(devices), -1);
  Ints positions(devices);
  for (const Ints& group : participants.groups) {
    for (int64_t i = 0; i < std::ssize(group); ++i) {
      encoded[RowOf(group[i]) + kGroupStart] = std::ssize(encoded);
      positions[group[i]] = i;
    }
    encoded.push_back(std::ssize(group));
    encoded.insert(encoded.end(), group.begin(), group.end());
  }
  for (int64_t device = 0; device < std::ssize(participants.sources); ++device) {
    if (const int64_t source = participants.sources[device]; source >= 0)
      encoded[RowOf(device) + kSource] = positions[source];
  }
  const std::string_view bytes(reinterpret_cast<const char*>(encoded.data()), encoded.size() * sizeof(int64_t));
  encoded[kFingerprint] = static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
  return encoded;
}

Ints Collective::Encode(const HloInstruction& communicate) {
  Participants participants = {{}, ToInts(communicate.ints(Attr::kSources))};
  for (IntSpan members = communicate.ints(Attr::kGroups); const int64_t size : communicate.ints(Attr::kGroupSizes))
    participants.groups.push_back(ToInts(std::exchange(members, members.subspan(size)).first(size)));
  const auto kind = communicate.as<Kind>(Attr::kPattern);
  const Shape& operand = communicate.operand(0)->shape();
  const int64_t blocks = kind == kExchange || kind == kReduceScatter ? operand.dimensions(0) : 1;
  return Encode(kind, participants, operand.bytes() / blocks, communicate.integer(Attr::kTag),
                communicate.as<HloOpcode>(Attr::kCombiner), operand.element_type());
}

Combiner FindCombiner(HloOpcode opcode, PrimitiveType type) {
  using enum HloOpcode;
  if (type == PRED && (opcode == kAdd || opcode == kMaximum)) opcode = kOr;
  if (type == PRED && (opcode == kMultiply || opcode == kMinimum)) opcode = kAnd;
  const auto& bitwise = kernels::TableFor<kernels::BitwiseLoops>(HostMachine());
  if (opcode == kAnd) return bitwise.bit_and;
  if (opcode == kOr) return bitwise.bit_or;
  if (opcode == kXor) return bitwise.bit_xor;
  switch (opcode == kAdd ? ComponentType(type) : type) {
    case S8:
      return Arithmetic<int8_t>(opcode);
    case U8:
      return Arithmetic<uint8_t>(opcode);
    case S16:
      return Arithmetic<int16_t>(opcode);
    case U16:
      return Arithmetic<uint16_t>(opcode);
    case S32:
      return Arithmetic<int32_t>(opcode);
    case U32:
      return Arithmetic<uint32_t>(opcode);
    case S64:
      return Arithmetic<int64_t>(opcode);
    case U64:
      return Arithmetic<uint64_t>(opcode);
    case F32:
      return Arithmetic<float>(opcode);
    case F64:
      return Arithmetic<double>(opcode);
    default:
      return nullptr;
  }
}

}  // namespace xla
