// Fusion for the GPU, where a launch or a trip to memory costs far more than arithmetic.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "xla/fusion/stages.h"
#include "xla/passes/pass.h"

namespace xla::gpu {

// Of distinct operands and outputs together. Each is a kernel's argument, and an address in its registers.
inline constexpr int64_t kMaxOperandsAndOutputsPerFusion = 64;

// "fusion". Puts all that loops compute into fusions, each one loops::LoopNest that gives a tuple:
// - A producer is computed inside its consumers. With `may_duplicate` that goes for several consumers too, if repeating
//   it takes less time than storing it.
// - A reduction takes in its producers and the elementwise work on its results, and is then of kind kInput.
// - Work over one iteration space shares a fusion with several outputs: a producer that is needed elsewhere too,
//   siblings that read the same array, and small unrelated operations.
// A fusion of several instructions is named "fusion", and one of a single instruction keeps that name. Fusions that
// are there already stay as they are, and so does a computation that works on arrays without elements.
class GpuInstructionFusion {
 public:
  explicit GpuInstructionFusion(bool may_duplicate) : may_duplicate_(may_duplicate) {}

  // Says whether it changed the module.
  absl::StatusOr<bool> Run(HloModule* module) const;
  Pass AsPass() const;

 private:
  bool may_duplicate_;
};

// Whether to write the pieces of a concatenate one by one, rather than choose among them for each element.
bool IsWrittenInPieces(const HloInstruction& instruction, InstructionSpan users);

// The rules for the body of a fusion that the input gave: as few nests as there can be.
class FuseEverything : public loops::FusionRules {
 public:
  bool PartitionsLoops() const override { return false; }
  bool ShouldRecompute(const loops::Recomputation&) const override { return true; }
  bool MayShareLoops(const HloInstruction&, const HloInstruction&) const override { return true; }
  bool JoinsUnrelated(const loops::Stage&) const override { return true; }
  std::optional<size_t> MaxBuffers() const override { return kMaxOperandsAndOutputsPerFusion; }
};

// Each instruction of the input, with what passes have made of it, stays apart from the others.
class FuseNothing : public loops::FusionRules {
 public:
  bool PartitionsLoops() const override { return false; }
  bool MayShareLoops(const HloInstruction& value, const HloInstruction& root) const override {
    return value.origin() && value.origin() == root.origin();
  }
  std::optional<size_t> MaxBuffers() const override { return kMaxOperandsAndOutputsPerFusion; }
};

// Fuses one computation, and says whether that changed it.
bool Fuse(HloModule& module, HloComputation& computation, const loops::FusionRules& rules);

}  // namespace xla::gpu
