#include "xla/backends/cuda/passes/attention_rewriter.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "xla/analysis/index_maps.h"
#include "xla/analysis/match.h"
#include "xla/analysis/reducers.h"
#include "xla/backends/cuda/passes/gemm_rewriter.h"
#include "xla/backends/cuda/runtime/library_calls.h"
#include "xla/emit/make.h"
#include "xla/passes/rewriter.h"

namespace xla::gpu {
namespace {

using enum HloOpcode;

// With fewer keys the scores are no larger than the queries, and cuDNN takes long to plan.
constexpr int64_t kMinKeys = 128;
// cuDNN's limits on the features of a head, on every GPU that has these kernels.
constexpr int64_t kFeatureMultiple = 8, kMaxFeatures = 128;

// The label of any dimension of size 1, which may come and go.
constexpr int64_t kUnit = -1;

// A value before its transposes, with the dimension of the softmax that each of its own is.
struct Labelled {
  Labelled(HloInstruction* value, Ints dims) : x(value), labels(std::move(dims)) {
    for (;; x = x->operand(0)) {
      for (size_t i = 0; i < labels.size(); ++i) labels[i] = x->dims()[i] == 1 ? kUnit : labels[i];
      if (x->Is(kTranspose)) {
        labels = Pick(labels, InversePermutation(x->ints(Attr::kDimensions)));
      } else if (x->Is(kReshape) && loops::WithoutOnes(x->dims()) == loops::WithoutOnes(x->operand(0)->dims())) {
        std::erase(labels, kUnit);
        for (int64_t i = 0; i < x->operand(0)->shape().rank(); ++i) {
          if (x->operand(0)->dims()[i] == 1) labels.insert(labels.begin() + i, kUnit);
        }
      } else if (!x->Is(kMaximum) || SplatFloat(*x->operand(1)) != -INFINITY) {
        break;
      }
    }
  }
  Labelled Operand(int i) const { return {x->operand(i), labels}; }
  bool operator==(const Labelled&) const = default;

  HloInstruction* x;
  Ints labels;
};

// Whether `x` applies `opcode` to its first operand and that operand's reduction along the dimension `key`.
bool UsesRowStatistic(const Labelled& x, HloOpcode opcode, HloOpcode reducer, int64_t key) {
  if (!x.x->Is(opcode) || !x.Operand(1).x->Is(kBroadcast)) return false;
  const Labelled spread = x.Operand(1);
  const Labelled row(spread.x->operand(0), Pick(spread.labels, spread.x->ints(Attr::kDimensions)));
  if (!row.x->Is(kReduce) || PlainReducer(*row.x->callee()) != reducer || row.x->ints(Attr::kDimensions).size() != 1 ||
      SplatFloat(*row.x->operand(1)) != (reducer == kAdd ? 0 : -INFINITY))
    return false;
  Ints labels = row.labels;
  labels.insert(labels.begin() + row.x->ints(Attr::kDimensions)[0], key);
  return Labelled(row.x->operand(0), labels) == x.Operand(0);
}

// One side of a dot, without its dimensions of size 1.
struct DotSide {
  DotSide(const HloInstruction& dot, int side)
      : x(dot.operand(side)),
        batch(ToInts(dot.ints(side == 0 ? Attr::kLhsBatchDims : Attr::kRhsBatchDims))),
        summed(ToInts(dot.ints(side == 0 ? Attr::kLhsContractingDims : Attr::kRhsContractingDims))),
        free(Complement(x->shape().rank(), Joined(batch, summed))) {
    for (Ints* dims : {&batch, &summed, &free}) std::erase_if(*dims, [&](int64_t dim) { return x->dims()[dim] == 1; });
  }
  int64_t Size(IntSpan dims) const { return Product(Pick(x->dims(), dims)); }

  // With cuDNN's four dimensions.
  HloInstruction* Arranged(Emitter& e, IntSpan positions, IntSpan features) const {
    const int64_t first = Size(IntSpan(batch).subspan(0, 1));
    const Ints order = Joined(Joined(batch, positions), features);
    return MakeReshape(e, MakeTranspose(e, x, Joined(order, Complement(x->shape().rank(), order))),
                       {first, Size(batch) / first, Size(positions), Size(features)});
  }

  HloInstruction* x;
  Ints batch, summed, free;
};

// For the dot whose operand on that side may be the softmax.
HloInstruction* AsAttention(Emitter& e, const HloInstruction& dot, int side,
                            absl::flat_hash_map<const HloInstruction*, size_t>& users) {
  const DotSide weights(dot, side);
  DotSide values(dot, 1 - side);
  const Labelled rounded(weights.x, Sequence(weights.x->shape().rank()));
  if (weights.summed.size() != 1 || !rounded.x->Is(kConvert)) return nullptr;
  const int64_t key = weights.summed[0];
  const Labelled softmax = rounded.Operand(0);
  if (softmax.x->type() != F32 || !UsesRowStatistic(softmax, kDivide, kAdd, key)) return nullptr;
  const Labelled powers = softmax.Operand(0);
  if (!powers.x->Is(kExp) || !UsesRowStatistic(powers.Operand(0), kSubtract, kMaximum, key)) return nullptr;
  if (users[rounded.x] > 1 || users[softmax.x] > 1 || users[powers.x] > 2) return nullptr;

  Labelled scores = powers.Operand(0).Operand(0);
  double scale = 1;
  for (; !scores.x->Is(kDot); scores = scores.Operand(0)) {
    if (scores.x->Is(kConvert) && scores.x->operand(0)->type() == dot.type()) continue;
    if (!scores.x->Is(kMultiply) && !scores.x->Is(kDivide)) return nullptr;
    const double factor = SplatFloat(*scores.x->operand(1)).value_or(0);
    scale *= scores.x->Is(kMultiply) ? factor : 1 / factor;
  }
  if (!std::isnormal(static_cast<float>(scale)) || scale < 0) return nullptr;
  Ints labels = scores.labels;
  std::erase(labels, kUnit);
  const size_t batches = weights.batch.size();
  const bool keys_are_last = labels.back() == key && !DotSide(*scores.x, 1).free.empty();
  DotSide queries(*scores.x, !keys_are_last), keys(*scores.x, keys_are_last);
  if (keys.batch.size() != batches || keys.free.size() != 1 || (!keys_are_last && labels[batches] != key) ||
      !std::ranges::is_permutation(IntSpan(labels).first(batches), weights.batch))
    return nullptr;
  for (DotSide* each : {&queries, &keys}) {
    each->x = Unwidened(e, each->x);
    if (each->x->type() != dot.type()) return nullptr;
  }
  const auto fits = [](int64_t features) { return features % kFeatureMultiple == 0 && features <= kMaxFeatures; };
  if (keys.Size(keys.free) < kMinKeys || !fits(keys.Size(keys.summed)) || !fits(values.Size(values.free)))
    return nullptr;

  // The second product gives the order of the batch, and of the queries.
  Ints batch_order, query_order;
  for (const int64_t label : weights.batch) batch_order.push_back(PositionOf(labels, label));
  for (const int64_t label : weights.free)
    query_order.push_back(PositionOf(IntSpan(labels).subspan(batches + !keys_are_last), label));
  for (DotSide* each : {&queries, &keys}) each->batch = Pick(each->batch, batch_order);
  const Instructions operands = {queries.Arranged(e, Pick(queries.free, query_order), queries.summed),
                                 keys.Arranged(e, keys.free, keys.summed),
                                 values.Arranged(e, values.summed, values.free)};
  HloInstruction* call =
      e.Make(kCustomCall, Shape(dot.type(), Joined(operands[0]->dims().first(3), {values.Size(values.free)})), operands,
             Attributes()
                 .SetString(Attr::kTarget, kAttentionTarget)
                 .SetString(Attr::kBackendConfig, ToBackendConfig(AttentionConfig{dot.type(), scale})));
  return MakeReshape(e, side == 0 ? call : MakeTranspose(e, call, {0, 1, 3, 2}), dot.dims());
}

}  // namespace

Pass AttentionRewriter() {
  return {"cudnn-attention-rewriter", [](HloModule& module) {
            const auto is_candidate = [](const HloInstruction* x) {
              return x->Is(kDot) && Contains({F16, BF16}, x->type()) && x->shape().elements() > 0;
            };
            bool changed = false;
            for (HloComputation* computation : module.computations()) {
              if (std::ranges::none_of(computation->instructions(), is_candidate)) continue;
              absl::flat_hash_map<const HloInstruction*, size_t> user_counts;
              const std::vector<Instructions> users = computation->Users();
              for (const HloInstruction* x : computation->instructions()) user_counts[x] = users[x->id()].size();
              changed |= Rewrite(module, *computation, [&](HloInstruction& x, Emitter& e) {
                HloInstruction* call = nullptr;
                for (int side = 0; side < 2 && !call && is_candidate(&x); ++side)
                  call = AsAttention(e, x, side, user_counts);
                return call;
              });
            }
            return changed;
          }};
}

}  // namespace xla::gpu
