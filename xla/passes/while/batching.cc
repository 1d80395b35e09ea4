#include "xla/passes/while/batching.h"

#include "xla/emit/make.h"

namespace xla {
namespace {

using enum HloOpcode;

Ints Shifted(IntSpan dimensions, int64_t by = 1) {
  Ints shifted = ToInts(dimensions);
  for (int64_t& dimension : shifted) dimension += by;
  return shifted;
}

HloInstruction* BatchDot(Emitter& e, const HloInstruction& dot, const Shape& shape, InstructionSpan operands, bool lhs,
                         bool rhs) {
  const Ints both = lhs && rhs ? Ints{0} : Ints{};
  Attributes attributes = dot.attributes();
  attributes.SetInts(Attr::kLhsBatchDims, Joined(both, Shifted(dot.ints(Attr::kLhsBatchDims), lhs)))
      .SetInts(Attr::kRhsBatchDims, Joined(both, Shifted(dot.ints(Attr::kRhsBatchDims), rhs)))
      .SetInts(Attr::kLhsContractingDims, Shifted(dot.ints(Attr::kLhsContractingDims), lhs))
      .SetInts(Attr::kRhsContractingDims, Shifted(dot.ints(Attr::kRhsContractingDims), rhs));
  // On one side alone, the new dimension is that side's first free one.
  const int64_t place = !lhs   ? dot.operand(0)->shape().rank() - std::ssize(dot.ints(Attr::kLhsContractingDims))
                        : !rhs ? std::ssize(dot.ints(Attr::kLhsBatchDims))
                               : 0;
  const Ints order = Joined({place}, Complement(shape.rank(), {place}));
  const Shape product(shape.element_type(), Pick(shape.dimensions(), InversePermutation(order)));
  return MakeTranspose(e, e.Make(kDot, product, operands, attributes), order);
}

}  // namespace

HloInstruction* Repeated(Emitter& e, HloInstruction* x, int64_t count) {
  return MakeBroadcast(e, x, Joined({count}, x->dims()), Shifted(Sequence(x->shape().rank())));
}

bool CanBatch(const HloInstruction& x, const std::vector<bool>& is_batched) {
  if (!x.shape().IsArray() || x.shape().elements() == 0) return false;
  if (x.Is(kPad) || x.Is(kReduce)) return !is_batched[1];
  return x.IsElementwise() || x.Is(kOptimizationBarrier) || x.Is(kBroadcast) || x.Is(kReshape) || x.Is(kTranspose) || x.Is(kReverse) ||
         x.Is(kSlice) || x.Is(kConcatenate) || x.Is(kDot);
}

HloInstruction* Batch(Emitter& e, const HloInstruction& x, int64_t count, Instructions operands,
                      const std::vector<bool>& is_batched) {
  e.set_origin(x.origin());
  const Shape shape(x.type(), Joined({count}, x.dims()));
  if (x.Is(kDot)) return BatchDot(e, x, shape, operands, is_batched[0], is_batched[1]);
  Attributes attributes = x.attributes();
  const auto prepend = [&](Attr key, int64_t value) { attributes.SetInts(key, Joined({value}, x.ints(key))); };
  if (x.Is(kBroadcast) || x.Is(kTranspose)) {
    attributes.SetInts(Attr::kDimensions, Joined({0}, Shifted(x.ints(Attr::kDimensions))));
  } else if (x.Is(kReduce) || x.Is(kReverse)) {
    attributes.SetInts(Attr::kDimensions, Shifted(x.ints(Attr::kDimensions)));
  } else if (x.Is(kSlice)) {
    prepend(Attr::kSliceStarts, 0);
    prepend(Attr::kSliceLimits, count);
    prepend(Attr::kSliceStrides, 1);
  } else if (x.Is(kPad)) {
    for (const Attr key : {Attr::kPadLow, Attr::kPadHigh, Attr::kPadInterior}) prepend(key, 0);
  } else if (!x.Is(kReshape)) {
    if (x.Is(kConcatenate)) attributes.SetInt(Attr::kDimension, x.integer(Attr::kDimension) + 1);
    for (int64_t i = 0; i < x.operand_count(); ++i) {
      if (!is_batched[i]) operands[i] = Repeated(e, operands[i], count);
      if (x.operand(i)->dims().empty()) operands[i] = MakeBroadcast(e, operands[i], shape.dimensions(), {0});
    }
  }
  return e.Make(x.opcode(), shape, operands, attributes, x.callees());
}

}  // namespace xla
