// Operations that rearrange elements.
#include <algorithm>

#include "xla/evaluator/indexing.h"
#include "xla/evaluator/operations.h"

namespace xla::evaluator {
namespace {

// Where a box of size `dims` lies in `array`, with its start clamped so that it fits.
Placement ClampedPlacement(const Literal& array, IntSpan dims, Operands starts) {
  Placement placement{0, StridesOf(array)};
  for (size_t d = 0; d < dims.size(); ++d) {
    const int64_t last_start = array.shape().dimensions(d) - dims[d];
    placement.start += std::clamp<int64_t>(ReadIndex(starts[d], 0), 0, last_start) * placement.strides[d];
  }
  return placement;
}

Placement PlacementOfSlice(const HloInstruction& hlo, const Literal& array, IntSpan dims) {
  Placement placement{0, StridesOf(array)};
  placement.start = OffsetOf(hlo.ints(Attr::kSliceStarts), placement.strides);
  for (size_t d = 0; d < dims.size(); ++d) {
    if (dims[d] > 1) placement.strides[d] *= hlo.ints(Attr::kSliceStrides)[d];
  }
  return placement;
}

}  // namespace

Literal Bitcast(const HloInstruction& hlo, const Literal& operand) {
  Ints major_to_minor = hlo.operand(0)->shape().minor_to_major();
  std::ranges::reverse(major_to_minor);
  const Literal memory = BitcastConvert(hlo, Transposed(operand, major_to_minor));
  return ReadBox(hlo.dims(), memory, {0, hlo.shape().strides()});
}

Literal BitcastConvert(const HloInstruction& hlo, const Literal& operand) {
  if (hlo.shape().bytes() == operand.shape().bytes()) return operand.Reinterpreted(hlo.shape());
  // One side is narrower than a byte. Its first element is the lowest bits of the other.
  const int from = BitWidth(operand.shape().element_type());
  const int to = BitWidth(hlo.type());
  Literal result(hlo.shape());
  const absl::Span<const uint8_t> in = operand.data<uint8_t>();
  const absl::Span<uint8_t> out = result.mutable_data<uint8_t>();
  const int in_bits = std::min(from, 8);
  const int out_bits = std::min(to, 8);
  for (int64_t bit = 0; bit < std::min(in.size() * in_bits, out.size() * out_bits); ++bit) {
    out[bit / out_bits] |= (in[bit / in_bits] >> bit % in_bits & 1) << bit % out_bits;
  }
  return result;
}

Literal Broadcast(const HloInstruction& hlo, const Literal& operand) {
  const Ints operand_strides = StridesOf(operand);
  Ints strides(hlo.dims().size());
  for (int64_t d = 0; d < operand.shape().rank(); ++d) {
    if (operand.shape().dimensions(d) != 1) strides[hlo.ints(Attr::kDimensions)[d]] = operand_strides[d];
  }
  return ReadBox(hlo.dims(), operand, {0, strides});
}

Literal Concatenate(const HloInstruction& hlo, Operands operands) {
  const int64_t dimension = hlo.integer(Attr::kDimension);
  Literal result(hlo.shape());
  Placement destination{0, StridesOf(result)};
  for (const Literal& piece : operands) {
    CopyBox(piece.shape().dimensions(), piece, {0, StridesOf(piece)}, result, destination);
    destination.start += piece.shape().dimensions(dimension) * destination.strides[dimension];
  }
  return result;
}

Literal DynamicSlice(const HloInstruction& hlo, Operands operands) {
  return ReadBox(hlo.dims(), operands[0], ClampedPlacement(operands[0], hlo.dims(), operands.subspan(1)));
}

Literal DynamicUpdateSlice(Literal array, const Literal& update, Operands starts) {
  const IntSpan dims = update.shape().dimensions();
  CopyBox(dims, update, {0, StridesOf(update)}, array, ClampedPlacement(array, dims, starts));
  return array;
}

Literal Iota(const HloInstruction& hlo) {
  const int64_t dimension = hlo.integer(Attr::kDimension);
  Literal line(Shape(S64, {hlo.dims()[dimension]}));
  std::ranges::copy(Sequence(hlo.dims()[dimension]), line.mutable_data<int64_t>().begin());
  Ints strides(hlo.dims().size());
  strides[dimension] = 1;
  return ReadBox(hlo.dims(), Convert(line, hlo.type()), {0, strides});
}

Literal Pad(const HloInstruction& hlo, const Literal& operand, const Literal& padding) {
  Literal result = Filled(hlo.dims(), padding);
  Placement source{0, StridesOf(operand)};
  Placement destination{0, StridesOf(result)};
  Ints kept;
  for (int64_t d = 0; d < hlo.shape().rank(); ++d) {
    // Element i lands at low + i * step. Negative padding cuts off those that land outside.
    const int64_t low = hlo.ints(Attr::kPadLow)[d];
    const int64_t step = operand.shape().dimensions(d) > 1 ? hlo.ints(Attr::kPadInterior)[d] + 1 : 1;
    const int64_t first = std::max<int64_t>(0, CeilDiv(-low, step));
    const int64_t end = std::min(operand.shape().dimensions(d), CeilDiv(hlo.dims()[d] - low, step));
    if (end <= first) return result;
    kept.push_back(end - first);
    source.start += first * source.strides[d];
    destination.start += (low + first * step) * destination.strides[d];
    if (kept[d] > 1) destination.strides[d] *= step;
  }
  CopyBox(kept, operand, source, result, destination);
  return result;
}

Literal Reverse(const HloInstruction& hlo, const Literal& operand) {
  Placement source{0, StridesOf(operand)};
  for (const int64_t d : hlo.ints(Attr::kDimensions)) {
    source.start += (hlo.dims()[d] - 1) * source.strides[d];
    source.strides[d] *= -1;
  }
  return ReadBox(hlo.dims(), operand, source);
}

Literal Slice(const HloInstruction& hlo, const Literal& operand) {
  return ReadBox(hlo.dims(), operand, PlacementOfSlice(hlo, operand, hlo.dims()));
}

Literal UpdateSlice(const HloInstruction& hlo, Literal array, const Literal& update) {
  const IntSpan dims = update.shape().dimensions();
  CopyBox(dims, update, {0, StridesOf(update)}, array, PlacementOfSlice(hlo, array, dims));
  return array;
}

}  // namespace xla::evaluator
