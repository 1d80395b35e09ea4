#include "xla/passes/memory/unstack.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "xla/analysis/match.h"
#include "xla/analysis/reducers.h"
#include "xla/emit/make.h"
#include "xla/passes/rewriter.h"

namespace xla {
namespace {

constexpr int64_t kMaxLayers = 64;
constexpr int64_t kMaxUnstackedOperations = 400;
constexpr int64_t kMaxShuffledLayers = 4;
constexpr int64_t kMaxShortLayers = 4;

// The instructions that follow from a stack, and which of the dimensions of each is the stack's. For a reduce, which
// of its operand's.
using LayerDims = absl::flat_hash_map<const HloInstruction*, int64_t>;

bool IsStack(const HloInstruction& x, int64_t dim) {
  return x.Is(HloOpcode::kConcatenate) && x.integer(Attr::kDimension) == dim &&
         std::ranges::all_of(x.operands(),
                             [&](auto* piece) { return piece->dims()[dim] == 1 || IsStack(*piece, dim); });
}

bool IsPlainReduce(const HloInstruction& x) {
  return x.Is(HloOpcode::kReduce) && x.operand_count() == 2 && PlainReducer(*x.callee());
}

// What becomes of an operand's dimension, if the instruction can work layer by layer.
std::optional<int64_t> LayerDimOf(const HloInstruction& user, int64_t dim) {
  if (user.IsElementwise()) return dim;
  if (user.Is(HloOpcode::kTranspose)) return PositionOf(user.ints(Attr::kDimensions), dim);
  if (user.Is(HloOpcode::kBroadcast)) return user.ints(Attr::kDimensions)[dim];
  return IsPlainReduce(user) && Contains(user.ints(Attr::kDimensions), dim) ? std::optional(dim) : std::nullopt;
}

// None, unless all of it ends in reductions.
LayerDims Follow(const HloInstruction& stack, const HloComputation& computation,
                 const std::vector<Instructions>& users) {
  const int64_t layers = stack.dims()[stack.integer(Attr::kDimension)];
  LayerDims found = {{&stack, stack.integer(Attr::kDimension)}};
  for (std::vector<const HloInstruction*> open = {&stack}; !open.empty();) {
    const HloInstruction* x = open.back();
    open.pop_back();
    if (x == computation.root() || std::ssize(found) * layers > kMaxUnstackedOperations) return {};
    for (const HloInstruction* user : users[x->id()]) {
      const std::optional<int64_t> dim = LayerDimOf(*user, found[x]);
      // Storing a stack costs little beside work on larger arrays.
      if (!dim || user->shape().elements() > stack.shape().elements()) return {};
      const auto [place, is_new] = found.emplace(user, *dim);
      if (place->second != *dim) return {};
      if (is_new && !user->Is(HloOpcode::kReduce)) open.push_back(user);
    }
  }
  for (const auto& [x, dim] : found) {
    // The layers of another array would have to be gathered, if they share its cache lines.
    const auto is_other = [&](const HloInstruction* operand) {
      return !found.contains(operand) && !operand->Is(HloOpcode::kBroadcast) && !IsStack(*operand, dim);
    };
    if (x->IsElementwise() && layers > kMaxShuffledLayers && Product(x->dims().subspan(dim + 1)) == 1 &&
        std::ranges::any_of(x->operands(), is_other)) {
      return {};
    }
  }
  return found;
}

// A short reduction and all that is computed for it. None, unless that starts from broadcasts and serves nothing else.
LayerDims Trace(const HloInstruction& reduce, const std::vector<Instructions>& users) {
  const int64_t dim = reduce.ints(Attr::kDimensions)[0];
  LayerDims found = {{&reduce, dim}};
  for (std::vector<const HloInstruction*> open = {reduce.operand(0)}; !open.empty();) {
    const HloInstruction* x = open.back();
    open.pop_back();
    if (x->Is(HloOpcode::kBroadcast) || x->dims().empty() || !found.emplace(x, dim).second) continue;
    if (!x->IsElementwise() || std::ssize(found) * kMaxShortLayers > kMaxUnstackedOperations) return {};
    open.insert(open.end(), x->operands().begin(), x->operands().end());
  }
  const auto is_found = [&](const HloInstruction* x) { return found.contains(x); };
  for (const auto& [x, unused] : found) {
    if (x != &reduce && !std::ranges::all_of(users[x->id()], is_found)) return {};
  }
  return found;
}

bool IsLayered(const HloInstruction& x) {
  if (x.Is(HloOpcode::kConcatenate)) {
    const int64_t dim = x.integer(Attr::kDimension);
    return x.dims()[dim] <= kMaxLayers && IsStack(x, dim);
  }
  if (!IsPlainReduce(x) || x.ints(Attr::kDimensions).size() != 1) return false;
  const int64_t terms = x.operand(0)->dims()[x.ints(Attr::kDimensions)[0]];
  return terms > 1 && terms <= kMaxShortLayers;
}

class Unstacker {
 public:
  explicit Unstacker(LayerDims dims) : dims_(std::move(dims)) {}

  HloInstruction* operator()(const HloInstruction& reduce, Emitter& e) {
    if (!reduce.Is(HloOpcode::kReduce) || !dims_.contains(&reduce)) return nullptr;
    const int64_t dim = dims_.extract(&reduce).mapped();
    const HloOpcode combiner = *PlainReducer(*reduce.callee());
    HloInstruction* total = Layer(e, reduce.operand(0), dim, 0);
    // The order is then that of a loop.
    const bool is_whole = total->shape().elements() == reduce.shape().elements();
    if (is_whole) total = MakeElementwise(e, combiner, {MakeBroadcast(e, reduce.operand(1), total->dims()), total});
    for (int64_t i = 1; i < reduce.operand(0)->dims()[dim]; ++i)
      total = MakeElementwise(e, combiner, {total, Layer(e, reduce.operand(0), dim, i)});
    return is_whole ? MakeReshape(e, total, reduce.dims())
                    : MakeReduce(e, {total, reduce.operand(1)}, reduce.ints(Attr::kDimensions), reduce.callee());
  }

 private:
  // Keeps the dimension, with one position.
  HloInstruction* Layer(Emitter& e, HloInstruction* x, int64_t dim, int64_t i) {
    if (x->dims().empty() || x->dims()[dim] == 1) return x;
    if (!layers_.contains({x, dim, i})) {
      HloInstruction* made = MakeLayer(e, x, dim, i);
      layers_[{x, dim, i}] = made;
    }
    return layers_[{x, dim, i}];
  }

  HloInstruction* MakeLayer(Emitter& e, HloInstruction* x, int64_t dim, int64_t i) {
    if (IsStack(*x, dim)) {
      for (HloInstruction* piece : x->operands()) {
        if (i < piece->dims()[dim]) return Layer(e, piece, dim, i);
        i -= piece->dims()[dim];
      }
    }
    Ints dims = ToInts(x->dims());
    dims[dim] = 1;
    if (x->Is(HloOpcode::kBroadcast)) {
      const IntSpan kept = x->ints(Attr::kDimensions);
      HloInstruction* source = Contains(kept, dim) ? Layer(e, x->operand(0), PositionOf(kept, dim), i) : x->operand(0);
      return MakeBroadcast(e, source, dims, kept);
    }
    if (!dims_.contains(x) || dims_[x] != dim) return MakeSliceInDim(e, x, dim, i, i + 1);
    const int64_t own = x->Is(HloOpcode::kTranspose) ? x->ints(Attr::kDimensions)[dim] : dim;
    Instructions operands;
    for (HloInstruction* operand : x->operands()) operands.push_back(Layer(e, operand, own, i));
    return e.Make(x->opcode(), Shape(x->type(), dims), operands, x->attributes());
  }

  LayerDims dims_;
  absl::flat_hash_map<std::tuple<const HloInstruction*, int64_t, int64_t>, HloInstruction*> layers_;
};

}  // namespace

Pass UnstackReductions(int64_t min_bytes) {
  return {"unstack-reductions", [min_bytes](HloModule& module) {
            bool changed = false;
            for (HloComputation* computation : ControlFlowComputations(module)) {
              std::vector<Instructions> users;
              LayerDims dims;
              for (const HloInstruction* x : computation->instructions()) {
                if (!IsLayered(*x) || x->shape().bytes() <= min_bytes) continue;
                if (users.empty()) users = computation->Users();
                dims.merge(x->Is(HloOpcode::kReduce) ? Trace(*x, users) : Follow(*x, *computation, users));
              }
              if (dims.empty()) continue;
              Unstacker unstacker(std::move(dims));
              changed |= Rewrite(module, *computation, [&](HloInstruction& x, Emitter& e) { return unstacker(x, e); });
            }
            if (changed) module.RemoveDeadComputations();
            return changed;
          }};
}

}  // namespace xla
