#include "xla/passes/simplify/used_parts.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "xla/analysis/dimensions.h"
#include "xla/analysis/match.h"
#include "xla/emit/make.h"
#include "xla/passes/rewriter.h"

namespace xla {
namespace {

using enum HloOpcode;

constexpr int64_t kMinElements = 1024;
constexpr double kMaxUsedShare = 0.85;

struct Box {
  static Box All(const HloInstruction& x) { return {Ints(x.dims().size()), ToInts(x.dims())}; }

  void Cover(const Box& other) {
    for (size_t d = 0; d < starts.size(); ++d) {
      starts[d] = std::min(starts[d], other.starts[d]);
      limits[d] = std::max(limits[d], other.limits[d]);
    }
  }
  Ints dims() const {
    Ints dims = limits;
    for (size_t d = 0; d < dims.size(); ++d) dims[d] -= starts[d];
    return dims;
  }

  Ints starts, limits;
};

bool IsCostly(const HloInstruction* x) {
  return (x->Is(kDot) || x->Is(kConvolution) || x->Is(kFft) || x->Is(kSort)) && x->shape().IsArray() &&
         x->shape().elements() >= kMinElements;
}

// Whether a range of the result's dimension follows from the same range of the operands that have it.
bool CanCut(const HloInstruction& x, const Factors& factors, int64_t dim) {
  bool is_followed = x.Is(kBroadcast);
  for (int64_t i = 0; i < x.operand_count(); ++i) {
    const int64_t place = PositionOf(factors.operands[i], dim);
    if (place >= 0 && x.operand(i)->dims()[place] != x.dims()[dim]) return false;
    is_followed |= place >= 0;
  }
  return is_followed;
}

// The part of an instruction that would be computed, and what that needs of each operand.
struct Part {
  Box box;
  std::vector<Box> needs = {};
};

// Nothing if it must be computed whole.
std::optional<Part> PartFor(const HloInstruction& x, Box used) {
  if (x.Is(kSlice)) {
    Box source = used;
    for (size_t d = 0; d < used.starts.size(); ++d) {
      const int64_t start = x.ints(Attr::kSliceStarts)[d], stride = x.ints(Attr::kSliceStrides)[d];
      source.starts[d] = start + used.starts[d] * stride;
      source.limits[d] = start + (used.limits[d] - 1) * stride + 1;
    }
    return Part{std::move(used), {std::move(source)}};
  }
  if (IntSpan(used.dims()) == x.dims() || x.Is(kOptimizationBarrier)) return std::nullopt;
  const std::optional<Factors> factors = FactorsOf(x);
  if (!factors) return std::nullopt;
  Part part = {Box::All(x)};
  for (const HloInstruction* operand : x.operands()) part.needs.push_back(Box::All(*operand));
  for (int64_t d = 0; d < x.shape().rank(); ++d) {
    if (!CanCut(x, *factors, d)) continue;
    const auto cut = [&](Box& box, int64_t dim) {
      box.starts[dim] = used.starts[d];
      box.limits[dim] = used.limits[d];
    };
    cut(part.box, d);
    for (int64_t i = 0; i < x.operand_count(); ++i) {
      if (const int64_t place = PositionOf(factors->operands[i], d); place >= 0) cut(part.needs[i], place);
    }
  }
  return part;
}

// By id. Each part covers what its users' parts need, so a user of a narrowed array must be narrowed too.
std::vector<std::optional<Part>> FindParts(const HloComputation& computation) {
  std::vector<std::optional<Box>> used(computation.size());
  std::vector<std::optional<Part>> parts(computation.size());
  for (const HloInstruction* x : std::views::reverse(computation.instructions())) {
    std::optional<Part>& part = parts[x->id()];
    if (x->shape().IsArray() && x->shape().elements() > 0)
      part = PartFor(*x, x == computation.root() ? Box::All(*x) : used[x->id()].value_or(Box::All(*x)));
    for (int64_t i = 0; i < x->operand_count(); ++i) {
      const HloInstruction& operand = *x->operand(i);
      if (!operand.shape().IsArray()) continue;
      const Box need = part ? part->needs[i] : Box::All(operand);
      if (std::optional<Box>& box = used[operand.id()]) {
        box->Cover(need);
      } else {
        box = need;
      }
    }
  }
  return parts;
}

bool Narrow(HloModule& module, HloComputation& computation) {
  const InstructionSpan all = computation.instructions();
  if (std::ranges::none_of(all, IsCostly) || std::ranges::none_of(all, [](auto* x) { return x->Is(kSlice); }))
    return false;
  const std::vector<std::optional<Part>> parts = FindParts(computation);
  absl::flat_hash_map<const HloInstruction*, Ints> origins;  // Where each narrowed array starts in the whole.
  return Rewrite(module, computation, [&](HloInstruction& x, Emitter& e) -> HloInstruction* {
    const std::optional<Part>& part = parts[x.id()];
    if (!part) return nullptr;
    const Ints dims = part->box.dims();
    const bool repays =
        IsCostly(&x) && static_cast<double>(Product(dims)) <= kMaxUsedShare * static_cast<double>(x.shape().elements());
    if (!repays && std::ranges::none_of(x.operands(), [&](auto* y) { return origins.contains(y); })) return nullptr;
    Instructions operands;
    for (int64_t i = 0; i < x.operand_count(); ++i) {
      Box need = part->needs[i];
      const auto origin = origins.find(x.operand(i));
      for (size_t d = 0; origin != origins.end() && d < need.starts.size(); ++d) {
        need.starts[d] -= origin->second[d];
        need.limits[d] -= origin->second[d];
      }
      const Ints strides = x.Is(kSlice) ? ToInts(x.ints(Attr::kSliceStrides)) : Ints(need.starts.size(), 1);
      operands.push_back(MakeSlice(e, x.operand(i), need.starts, need.limits, strides));
    }
    // A slice may be its own operand by now, which has another origin.
    HloInstruction* narrowed =
        x.Is(kSlice) ? e.Make(kCopy, Shape(x.type(), dims), operands)
                     : e.Make(x.opcode(), Shape(x.type(), dims), operands, AttributesForShard(x, dims), x.callees());
    if (IntSpan(dims) != x.dims()) origins[narrowed] = part->box.starts;
    return narrowed;
  });
}

}  // namespace

Pass ComputeOnlyUsedParts() {
  return {"compute-only-used-parts", [](HloModule& module) {
            bool changed = false;
            for (HloComputation* computation : ControlFlowComputations(module)) changed |= Narrow(module, *computation);
            return changed;
          }};
}

}  // namespace xla
