// Turns the regions of a StableHLO program into computations, which can see nothing but their parameters.
#pragma once

#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "xla/text/meshes.h"
#include "xla/text/stablehlo_operation.h"

namespace xla::text {

// The names of the functions that `op` will call once it is an instruction.
std::vector<std::string_view> CalleesOf(const mlir::Operation& op, const mlir::AttributeReader& attributes);

// A region may work in a wider type than its operands have.
Instructions Promoted(const Maker& maker, InstructionSpan values, const mlir::Region& region);

// Puts a new entry around the module's, with a sharding for each leaf of the parameters and of the result.
void MarkShardedEntry(HloModule& module, absl::Span<const Sharding> shardings);

// A constant that a region uses from outside is made again inside. Any other such value is passed in: as state of a
// loop, as an operand of a branch, or, if it is a scalar, as one more array of a reduce, scatter, sort or map.
class RegionMaker {
 public:
  RegionMaker(Scanner& in, const mlir::Program& program, const Meshes& meshes, HloModule& module);

  // Its callees must have been made.
  HloComputation* MakeFunction(std::string_view name, const mlir::Operation& function);

 private:
  using Captures = std::vector<mlir::ValueId>;
  // What a region's arguments and the passed captures are inside its computation.
  struct Inputs {
    Instructions arguments;
    Instructions captures;
  };
  enum class Results : uint8_t { kOwn, kOwnAndCaptures, kTupleOfOwnAndCaptures };

  Maker MakerFor(const mlir::Operation& op, HloComputation& computation);
  Captures PassedCaptures(absl::Span<const mlir::Region> regions) const;
  Instructions ValuesOf(absl::Span<const mlir::ValueId> ids) const;

  HloComputation* MakeComputation(std::string_view name, const Maker& outer, const mlir::Region& region,
                                  const Captures& passed, Results results,
                                  absl::FunctionRef<Inputs(const Maker&)> make_inputs);
  // Gives what the region returns.
  Instructions MakeBody(const mlir::Region& region, InstructionSpan arguments, const Maker& maker);
  void MakeOperation(const mlir::Operation& op, HloComputation& computation);
  HloInstruction* Dispatch(const mlir::Operation& op, const OperationSite& site);

  HloInstruction* MakeCall(const mlir::Operation& op, const OperationSite& site);
  HloInstruction* MakeWhile(const mlir::Operation& op, const OperationSite& site);
  HloInstruction* MakeConditional(const mlir::Operation& op, const OperationSite& site);

  // Operations whose regions work on scalars.
  Instructions SpreadCaptures(const Captures& captures, const OperationSite& site, IntSpan sizes) const;
  HloComputation* MakeCombiner(const mlir::Region& region, const Captures& captures, const Maker& maker);
  HloComputation* MakeAppliedCombiner(const OperationSite& site);
  HloInstruction* MakeReduction(const mlir::Operation& op, const OperationSite& site, HloOpcode opcode,
                                Attributes attributes);
  HloInstruction* MakeScatter(const mlir::Operation& op, const OperationSite& site);
  HloInstruction* MakeSelectAndScatter(const mlir::Operation& op, const OperationSite& site);
  HloInstruction* MakeSortOrMap(const mlir::Operation& op, const OperationSite& site, HloOpcode opcode);

  // stablehlo_devices.cc
  HloInstruction* MakeCollective(const mlir::Operation& op, const OperationSite& site, HloOpcode opcode);
  HloInstruction* MakePerShard(const mlir::Operation& op, const OperationSite& site);
  HloInstruction* MakeReshard(const OperationSite& site) const;
  void ApplyShardings(const mlir::Operation& op, const OperationSite& site);
  HloInstruction* MakePlacedCustomCall(const OperationSite& site, absl::Span<HloComputation* const> callees);

  Scanner& in_;
  const mlir::Program& program_;
  const Meshes& meshes_;
  HloModule& module_;
  Instructions values_;  // By mlir::ValueId, as the computation being made sees them.
  absl::flat_hash_map<std::string_view, HloComputation*> functions_;
};

}  // namespace xla::text
