#include "xla/backends/cuda/schedule/fusion_emitter.h"

namespace xla::gpu {

FusionArrays FusionArrays::Arguments(KernelBuilder& builder, const HloInstruction& fusion,
                                     const KernelSequence& sequence) {
  FusionArrays arrays;
  for (int64_t i = 0; i < sequence.operands.size(); ++i)
    arrays.operands.push_back({builder.Argument(sequence.operands[i]), fusion.operand(i)->shape().strides()});
  for (int64_t i = 0; i < sequence.results.size(); ++i)
    arrays.outputs.push_back({builder.Argument(sequence.results[i]), fusion.shape().tuple_shapes(i).strides()});
  return arrays;
}

FusionEmitter::FusionEmitter(KernelBuilder& builder, FusionArrays arrays, int lanes)
    : ElementEmitter(builder, {}), kernel_(builder), lanes_(lanes), lane_(builder.BeginLanes(lanes, lanes)) {
  SwitchTo(std::move(arrays));
}

void FusionEmitter::SwitchTo(FusionArrays arrays) {
  ForgetAll();
  arrays_ = std::move(arrays);
  parameters_ = arrays_.operands;
}

void FusionEmitter::ForgetAll() {
  Forget();
  preloaded_.clear();
  supplied_.clear();
}

Value FusionEmitter::Read(int64_t parameter, PrimitiveType type, const Point& at) {
  if (const auto whole = supplied_.find(parameter); whole != supplied_.end()) return whole->second;
  const Index offset = parameters_[parameter].Offset(b_.pool(), at);
  const auto found = preloaded_.find({parameter, offset});
  return found != preloaded_.end() ? found->second : b_.Load(parameters_[parameter].buffer, type, offset);
}

std::vector<Write> FusionEmitter::Outputs(const loops::LoopNest& nest, bool inner, const Point& coordinates) {
  const Point own = inner ? coordinates : nest.space().ParallelCoordinates(coordinates);
  std::vector<Write> writes;
  for (int64_t i = 0; i < nest.outputs().size(); ++i) {
    if (nest.IsInner(*nest.outputs()[i]) != inner) continue;
    const HloInstruction& values = nest.update() ? UpdateValues(*nest.update(), i) : *nest.outputs()[i];
    Point at = loops::PointIn(values.dims(), own);
    const Value value = Emit(values, at);
    Values no_conditions;
    if (nest.update()) at = Destination(*nest.update(), at, no_conditions);
    writes.push_back({output(i).buffer, output(i).Offset(b_.pool(), at), value});
  }
  return writes;
}

void FusionEmitter::Store(const std::vector<Write>& writes, Value condition) {
  if (writes.empty()) return;
  kernel_.When(condition, [&] {
    for (const Write& write : writes) {
      b_.pool().Stride(write.offset, lane_) ? b_.Store(write.buffer, write.offset, write.value)
                                            : StoreLaneByLane(write);
    }
  });
}

void FusionEmitter::StoreLaneByLane(const Write& write) {
  const Value offsets = kernel_.Number(write.offset);
  const Value values = b_.Splat(write.value, lanes_);
  for (int64_t lane = 0; lane < lanes_; ++lane) {
    const Index offset = b_.Bind(b_.pool()[write.offset].range, b_.Shuffle(offsets, offsets, {lane}));
    b_.Store(write.buffer, offset, b_.Shuffle(values, values, {lane}));
  }
}

}  // namespace xla::gpu
