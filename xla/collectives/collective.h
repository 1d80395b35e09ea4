// What devices can do together, in terms of blocks of bytes. It is written as integers, so that a plan can hold it.
#pragma once

#include <cstdint>

#include "xla/base/integers.h"
#include "xla/ir/participants.h"
#include "xla/ir/primitive_type.h"

namespace xla {

// Refers to its integers.
class Collective {
 public:
  using Kind = CommunicationPattern;
  using enum CommunicationPattern;

  // `instruction` is the Fingerprint of what this is made for. `opcode` and `type` say what + is, for the last two
  // kinds (see FindCombiner).
  static Ints Encode(Kind kind, const Participants& participants, int64_t block_bytes, uint32_t instruction,
                     HloOpcode opcode = HloOpcode::kAdd, PrimitiveType type = U8);
  static Ints Encode(const HloInstruction& communicate);

  explicit Collective(IntSpan encoded) : encoded_(encoded) {}

  Kind kind() const { return static_cast<Kind>(encoded_[kKind]); }
  int64_t block_bytes() const { return encoded_[kBlockBytes]; }
  HloOpcode opcode() const { return static_cast<HloOpcode>(encoded_[kOpcode]); }
  PrimitiveType type() const { return static_cast<PrimitiveType>(encoded_[kType]); }
  // A hash of all that was encoded.
  uint32_t fingerprint() const { return encoded_[kFingerprint]; }

  // The numbers of the devices in the group of `device`.
  IntSpan GroupOf(int64_t device) const {
    const int64_t start = encoded_[RowOf(device) + kGroupStart];
    return encoded_.subspan(start + 1, encoded_[start]);
  }
  // Of a permute: the source's position in that group, or -1.
  int64_t SourceOf(int64_t device) const { return encoded_[RowOf(device) + kSource]; }

  bool operator==(const Collective& other) const {
    return encoded_.data() == other.encoded_.data() || encoded_ == other.encoded_;
  }

 private:
  // A header, a row for each device, and then each group after its size.
  enum Header : uint8_t { kKind, kBlockBytes, kOpcode, kType, kFingerprint, kHeaderSize };
  enum Row : uint8_t { kGroupStart, kSource, kRowSize };
  static int64_t RowOf(int64_t device) { return kHeaderSize + device * kRowSize; }

  IntSpan encoded_;
};

// out = a + b, element by element. `out` may be `a`.
using Combiner = void (*)(void* out, const void* a, const void* b, int64_t bytes);

// Null unless the runtime can reduce elements of `type` with `opcode` by itself.
Combiner FindCombiner(HloOpcode opcode, PrimitiveType type);

}  // namespace xla
