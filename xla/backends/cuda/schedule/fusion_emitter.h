// Emits the elements of a fusion into a kernel, and stores its outputs.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "xla/backends/cuda/schedule/kernel.h"
#include "xla/fusion/elements.h"
#include "xla/fusion/nest.h"

namespace xla::gpu {

// A store that is yet to be made. All of an iteration's values are computed first, so that their loads overlap, and
// because an output may overwrite an operand.
struct Write {
  Value buffer;
  Index offset;
  Value value;
};

struct FusionArrays {
  // Makes the operands and the results the kernel's first arguments.
  static FusionArrays Arguments(KernelBuilder& builder, const HloInstruction& fusion, const KernelSequence& sequence);

  std::vector<loops::Array> operands;
  std::vector<loops::Array> outputs;
};

class FusionEmitter : public loops::ElementEmitter {
 public:
  FusionEmitter(KernelBuilder& builder, FusionArrays arrays, int lanes = 1);

  // The `number`th run of `lanes` positions, as an index that depends on the lane.
  Index Vector(Index number) { return b_.pool().Add(lane_, number, lanes_); }
  const loops::Array& output(int64_t i) const { return arrays_.outputs[i]; }

  // Goes on with another fusion, in the same lanes.
  void SwitchTo(FusionArrays arrays);
  // These give `value` to reads, which then do not go to memory: those of one element of an operand, or all of it.
  void Preload(int64_t operand, Index offset, Value value) { preloaded_[{operand, offset}] = value; }
  void Supply(int64_t operand, Value value) { supplied_[operand] = value; }
  // Forgets those values too.
  void ForgetAll();

  // The inner or the other outputs of a nest that is no scatter, at coordinates of its iteration space.
  std::vector<Write> Outputs(const loops::LoopNest& nest, bool inner, const Point& coordinates);
  // `condition` may be kNoValue.
  void Store(const std::vector<Write>& writes, Value condition = kNoValue);

 private:
  Value Read(int64_t parameter, PrimitiveType type, const Point& at) override;
  void StoreLaneByLane(const Write& write);

  KernelBuilder& kernel_;
  FusionArrays arrays_;
  int lanes_;
  Index lane_;
  absl::flat_hash_map<std::pair<int64_t, Index>, Value> preloaded_;
  absl::flat_hash_map<int64_t, Value> supplied_;
};

}  // namespace xla::gpu
