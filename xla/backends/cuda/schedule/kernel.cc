#include "xla/backends/cuda/schedule/kernel.h"

#include <algorithm>

namespace xla::gpu {

std::set<BufferId> Kernel::WrittenBuffers() const {
  const std::vector<bool> is_written = loops::WrittenBuffers(function);
  std::set<BufferId> written;
  for (size_t i = 0, argument = 0; i < function.buffers.size(); argument += function.buffers[i++].is_argument()) {
    if (function.buffers[i].is_argument() && is_written[i]) written.insert(buffers[argument]);
  }
  return written;
}

KernelBuilder::KernelBuilder(int64_t blocks, int threads)
    : Builder(/*narrow_indices=*/true),
      blocks_(blocks),
      threads_(threads),
      block_(Bind({0, blocks - 1}, Pure({OpKind::kBlockId, {S32}}))),
      thread_(Bind({0, threads - 1}, Pure({OpKind::kThreadId, {S32}}))) {}

Kernel KernelBuilder::FinishKernel() {
  Kernel kernel = {Finish(), blocks_, std::move(buffers_)};
  kernel.function.threads = threads_;
  kernel.function.scalars = scalars_;
  return kernel;
}

Index KernelBuilder::GlobalThread() { return pool().Add(thread_, block_, threads_); }

Value KernelBuilder::Argument(BufferId buffer) {
  auto [place, is_new] = arguments_.try_emplace(buffer);
  if (is_new) {
    place->second = AddBuffer();
    buffers_.push_back(buffer);
  }
  return place->second;
}

Value KernelBuilder::AddScalar() { return Pure({OpKind::kScalar, {S64}, {}, {scalars_++}}); }

Value KernelBuilder::IsBelow(Index index, int64_t limit) {
  const loops::Range range = pool()[index].range;
  if (range.max < limit) return kNoValue;
  const PrimitiveType type = loops::IndexType({std::min(range.min, limit), range.max});
  return Compare(ComparisonDirection::kLt, Materialize(index, type), Constant({type}, limit));
}

Value KernelBuilder::Both(Value a, Value b) {
  return a == kNoValue ? b : b == kNoValue ? a : Binary(HloOpcode::kAnd, a, b);
}

void KernelBuilder::When(Value condition, absl::FunctionRef<void()> body) {
  condition == kNoValue ? body() : If(condition, body);
}

Values KernelBuilder::Repeat(int64_t count, const Values& initial,
                             absl::FunctionRef<Values(Index, const Values&)> body) {
  if (count == 1) return body(Index::kZero, initial);
  const PrimitiveType type = loops::IndexType({0, count});
  return For(Constant({type}, 0), Constant({type}, count), 1, initial,
             [&](Value counter, const Values& carried) { return body(Bind({0, count - 1}, counter), carried); });
}

void KernelBuilder::Barrier() {
  Append({OpKind::kBarrier});
  Fence();
}

Value KernelBuilder::ShuffleInWarp(loops::WarpShuffle mode, Value scalar, Value source) {
  return Append({OpKind::kWarpShuffle, type(scalar), {scalar, source}, {static_cast<int64_t>(mode)}});
}

Value KernelBuilder::Atomic(HloOpcode opcode, Value buffer, Index offset, Value scalar) {
  const Value address = Address(buffer, type(scalar).element, offset);
  return Append({OpKind::kAtomic, type(scalar), {address, scalar}, {pool()[offset].constant}, opcode});
}

void KernelBuilder::AtomicStore(Value buffer, Index offset, Value scalar) {
  const Value address = Address(buffer, type(scalar).element, offset);
  Append({OpKind::kAtomicStore, {}, {address, scalar}, {pool()[offset].constant}});
}

void KernelBuilder::AtomicUpdate(Value buffer, PrimitiveType type, Index offset,
                                 absl::FunctionRef<Value(Value)> update) {
  const PrimitiveType bits = UnsignedType(8 * ByteWidth(type));
  const HloOpcode cast = IsFloat(type) ? HloOpcode::kBitcastConvert : HloOpcode::kConvert;
  const Value seen = AddBuffer(ByteWidth(bits));
  Store(seen, Index::kZero, Load(buffer, bits, offset));
  While([&] {
    const Value expected = Load(seen, bits, Index::kZero);
    const Value desired = Elementwise(cast, bits, {update(Elementwise(cast, type, {expected}))});
    const Value address = Address(buffer, bits, offset);
    const Value found =
        Append({OpKind::kCompareExchange, {bits}, {address, expected, desired}, {pool()[offset].constant}});
    Store(seen, Index::kZero, found);
    Append({OpKind::kBreakUnless, {}, {Compare(ComparisonDirection::kNe, found, expected)}});
  });
}

Kernel ThreadForEach(int64_t count, absl::FunctionRef<void(KernelBuilder&, Index)> body) {
  const auto threads = static_cast<int>(std::min<int64_t>(count, count < kBusyThreads ? kSmallBlock : kLargeBlock));
  KernelBuilder b(CeilDiv(count, threads), threads);
  b.When(b.IsBelow(b.GlobalThread(), count), [&] { body(b, b.Bind({0, count - 1}, b.Number(b.GlobalThread()))); });
  return b.FinishKernel();
}

}  // namespace xla::gpu
