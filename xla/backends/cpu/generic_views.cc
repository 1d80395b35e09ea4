#include "xla/backends/cpu/generic_views.h"

#include <algorithm>
#include <utility>

namespace xla::cpu {
namespace {

using enum HloOpcode;

// Narrows `view`, which shows an array of size `dims`, to a window at `indices`.
void StartAt(View& view, InstructionSpan indices, IntSpan dims, IntSpan window) {
  for (size_t i = 0; i < indices.size(); ++i) {
    const int64_t highest = dims[i] - window[i];
    if (indices[i]->Is(kConstant)) {
      view.offset += view.strides[i] * ClampedStart(indices[i]->literal().GetInteger(0), indices[i]->type(), highest);
    } else if (highest > 0) {
      view.starts.push_back({indices[i], highest, view.strides[i]});
    }
  }
}

bool IsStridedView(const HloInstruction& x) { return IsRearrangement(x) || x.Is(kDynamicSlice); }

bool OnlyGrows(const HloInstruction& pad) {
  return std::ranges::none_of(Joined(pad.ints(Attr::kPadLow), pad.ints(Attr::kPadHigh)),
                              [](int64_t amount) { return amount < 0; });
}

}  // namespace

bool IsRearrangement(const HloInstruction& x) {
  return x.Is(kBroadcast) || x.Is(kTranspose) || x.Is(kReverse) || x.Is(kSlice);
}

void Rearrange(const HloInstruction& x, Ints& strides, int64_t& offset) {
  const IntSpan dimensions = x.ints(Attr::kDimensions);
  if (x.Is(kBroadcast)) {
    const Ints before = std::exchange(strides, Ints(x.dims().size()));
    for (size_t i = 0; i < before.size(); ++i) strides[dimensions[i]] = before[i];
  } else if (x.Is(kTranspose)) {
    strides = Pick(strides, dimensions);
  } else if (x.Is(kReverse)) {
    for (int64_t dim : dimensions) {
      offset += (x.dims()[dim] - 1) * strides[dim];
      strides[dim] = -strides[dim];
    }
  } else {
    for (size_t i = 0; i < strides.size(); ++i) {
      offset += x.ints(Attr::kSliceStarts)[i] * strides[i];
      if (x.dims()[i] > 1) strides[i] *= x.ints(Attr::kSliceStrides)[i];
    }
  }
}

View Whole(const HloInstruction& x) { return {&x, x.shape().strides()}; }

bool IsMove(const HloInstruction& x) {
  return IsStridedView(x) || x.Is(kDynamicUpdateSlice) || (x.Is(kPad) && OnlyGrows(x));
}

View ViewOf(const HloInstruction& x) {
  if (!IsStridedView(x)) return Whole(x);
  View view = ViewOf(*x.operand(0));
  if (x.Is(kDynamicSlice)) {
    StartAt(view, x.operands().subspan(1), x.operand(0)->dims(), x.dims());
  } else {
    Rearrange(x, view.strides, view.offset);
  }
  return view;
}

std::vector<Piece> PiecesOf(const HloInstruction& x) {
  if (x.Is(kUninitialized)) return {};
  std::vector<Piece> pieces;
  View to = Whole(x);
  const HloInstruction* last = &x;
  if (x.Is(kDynamicUpdateSlice)) {
    pieces = PiecesOf(*x.operand(0));
    last = x.operand(1);
    StartAt(to, x.operands().subspan(2), x.dims(), last->dims());
  } else if (x.Is(kPad) && OnlyGrows(x)) {
    pieces.push_back({{x.operand(1), Ints(x.dims().size())}, to, ToInts(x.dims())});
    last = x.operand(0);
    for (size_t i = 0; i < to.strides.size(); ++i) {
      to.offset += x.ints(Attr::kPadLow)[i] * to.strides[i];
      if (last->dims()[i] > 1) to.strides[i] *= x.ints(Attr::kPadInterior)[i] + 1;
    }
  }
  pieces.push_back({ViewOf(*last), std::move(to), ToInts(last->dims())});
  return pieces;
}

std::vector<MoveAxis> AxesOf(const Piece& piece) {
  std::vector<MoveAxis> axes;
  for (size_t i = 0; i < piece.sizes.size(); ++i) {
    MoveAxis axis = {piece.sizes[i], piece.from.strides[i], piece.to.strides[i]};
    if (axis.size == 1) continue;
    if (!axes.empty() && axes.back().from == axis.from * axis.size && axes.back().to == axis.to * axis.size) {
      axis.size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  if (axes.empty()) axes.push_back({1, 1, 1});
  return axes;
}

}  // namespace xla::cpu
