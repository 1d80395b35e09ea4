// Emits the elements of a fusion into a kernel, and stores its outputs.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "xla/backends/cuda/kernels/kernel.h"
#include "xla/loops/elements.h"
#include "xla/loops/nest.h"

namespace xla::gpu {

// A store that is yet to be made. All of an iteration's values are computed first, so that their loads overlap, and
// because an output may overwrite an operand.
struct Write {
  loops::Value buffer;
  loops::Index offset;
  loops::Value value;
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
  loops::Index Vector(loops::Index number) { return b_.pool().Add(lane_, number, lanes_); }
  const loops::Array& output(int64_t i) const { return arrays_.outputs[i]; }

  // A read of this element of an operand gives `value`, and does not go to memory.
  void Preload(int64_t operand, loops::Index offset, loops::Value value) { preloaded_[{operand, offset}] = value; }
  // Forgets those values too.
  void ForgetAll() {
    Forget();
    preloaded_.clear();
  }

  // The inner or the other outputs of a nest that is no scatter, at coordinates of its iteration space.
  std::vector<Write> Outputs(const loops::LoopNest& nest, bool inner, const loops::Point& coordinates);
  // `condition` may be kNoValue.
  void Store(const std::vector<Write>& writes, loops::Value condition = loops::kNoValue);

 private:
  loops::Value Read(int64_t parameter, PrimitiveType type, const loops::Point& at) override;
  void StoreLaneByLane(const Write& write);

  KernelBuilder& kernel_;
  FusionArrays arrays_;
  int lanes_;
  loops::Index lane_;
  absl::flat_hash_map<std::pair<int64_t, loops::Index>, loops::Value> preloaded_;
};

}  // namespace xla::gpu
