#include "xla/passes/while/batching.h"

#include "xla/analysis/dimensions.h"
#include "xla/emit/make.h"

namespace xla {

HloInstruction* Repeated(Emitter& e, HloInstruction* x, int64_t count) {
  return MakeBroadcast(e, x, Joined({count}, x->dims()), Complement(x->shape().rank() + 1, {0}));
}

bool CanBatch(const HloInstruction& x, const std::vector<bool>& is_batched) {
  return x.shape().IsArray() && x.shape().elements() > 0 && AttributesForBatch(x, 1, is_batched);
}

HloInstruction* Batch(Emitter& e, const HloInstruction& x, int64_t count, Instructions operands,
                      const std::vector<bool>& is_batched) {
  e.set_origin(x.origin());
  const Ints dims = Joined({count}, x.dims());
  for (int64_t i = 0; i < x.operand_count() && !x.Is(HloOpcode::kDot); ++i) {
    const bool is_scalar = x.operand(i)->dims().empty();
    if (is_scalar && !x.IsElementwise()) continue;
    if (!is_batched[i]) operands[i] = Repeated(e, operands[i], count);
    if (is_scalar) operands[i] = MakeBroadcast(e, operands[i], dims, {0});
  }
  int64_t place = 0;
  Attributes attributes = *AttributesForBatch(x, count, is_batched, &place);
  const Ints order = Joined({place}, Complement(std::ssize(dims), {place}));
  const Shape shape(x.type(), Pick(dims, InversePermutation(order)));
  return MakeTranspose(e, e.Make(x.opcode(), shape, operands, std::move(attributes), x.callees()), order);
}

}  // namespace xla
