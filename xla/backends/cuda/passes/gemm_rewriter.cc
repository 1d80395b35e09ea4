#include "xla/backends/cuda/passes/gemm_rewriter.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "xla/analysis/match.h"
#include "xla/backends/cuda/runtime/library_calls.h"
#include "xla/emit/make.h"
#include "xla/passes/rewriter.h"

namespace xla::gpu {
namespace {

using enum HloOpcode;

// cuBLAS gives each product a block, whose smallest tile is 32 x 32. With a thread for each result instead, many tiny
// products run at the speed of memory.
constexpr int64_t kMinBatchForLoops = 1024;
constexpr int64_t kMaxTinyProduct = 8 * 8 * 8;
// A loop without calls can be one kernel. The limit is an estimate of what one block does in the time of a launch.
constexpr int64_t kMaxProductsInLoop = 1 << 15;
constexpr int64_t kMaxBatch = 65535;  // cuBLASLt lays a batch along a short side of its grid.
// cuBLAS takes bytes only in rows of whole vectors, and those kernels are the fast ones.
constexpr int64_t kByteMultiple = 16;
// The compute capabilities that have tensor cores for these.
constexpr int kFirstWithInt8 = 75, kFirstWithBf16 = 80, kFirstWithF8 = 89;

bool IsWorthACall(const HloInstruction& dot, bool is_in_loop) {
  const HloInstruction &lhs = *dot.operand(0), &rhs = *dot.operand(1);
  if (lhs.shape().elements() == 0 || rhs.shape().elements() == 0) return false;
  const int64_t batch = Product(Pick(lhs.dims(), dot.ints(Attr::kLhsBatchDims)));
  const int64_t k = Product(Pick(lhs.dims(), dot.ints(Attr::kLhsContractingDims)));
  const int64_t m = lhs.shape().elements() / batch / k;
  const int64_t n = rhs.shape().elements() / batch / k;
  if (is_in_loop && dot.shape().elements() <= kMaxProductsInLoop / k) return false;
  return std::min({m, n, k}) > 1 && std::max({m, n, k}) <= std::numeric_limits<int32_t>::max() - kByteMultiple &&
         batch <= kMaxBatch && (batch < kMinBatchForLoops || m * n > kMaxTinyProduct / k);
}

// Whether `holder`, which is s8, f16, bf16 or f32, has every value of `type`.
bool Holds(PrimitiveType holder, PrimitiveType type) {
  if (type == holder || type == PRED) return true;
  if (IsInteger(type)) return BitWidth(type) < 8 || (BitWidth(type) == 8 && holder != S8);
  // The smallest f8e8m0fnu is a subnormal even in f32.
  return IsNarrowFloat(type) && type != F8E8M0FNU && (holder == F32 || (holder == BF16 && BitWidth(type) <= 8));
}

class GemmMaker {
 public:
  GemmMaker(const HloComputation& computation, const Target& target, bool is_in_loop)
      : target_(target), is_in_loop_(is_in_loop) {
    for (const Instructions& users : computation.Users()) has_one_user_.push_back(users.size() == 1);
    has_one_user_[computation.root()->id()] = false;
  }

  HloInstruction* operator()(HloInstruction& x, Emitter& e) {
    HloInstruction* call = x.Is(kDot) && IsWorthACall(x, is_in_loop_) ? FromDot(x, e) : nullptr;
    for (int side = 0; !call && side < x.operand_count() && x.IsElementwise(); ++side) {
      const auto found = configs_.find(x.operand(side));
      if (found != configs_.end() && used_once_.contains(found->first) && !found->second.has_relu && x.type() != S32)
        call = Absorb(x, side, found->second, e);
    }
    if (has_one_user_[x.id()]) used_once_.insert(call ? call : &x);
    return call;
  }

 private:
  HloInstruction* MakeCall(Emitter& e, IntSpan dims, InstructionSpan operands, GemmConfig config) {
    Attributes attributes;
    attributes.SetString(Attr::kTarget, kGemmTarget).SetString(Attr::kBackendConfig, ToBackendConfig(config));
    if (config.beta != 0) attributes.SetInts(Attr::kOutputAliases, {0, 2});
    HloInstruction* call = e.Make(kCustomCall, Shape(config.element_type, dims), operands, std::move(attributes));
    configs_[call] = std::move(config);
    return call;
  }

  // For operands that had the types a and b. False if cuBLAS has no such product.
  bool ChooseTypes(const HloInstruction& dot, PrimitiveType a, PrimitiveType b, GemmConfig& config) const {
    const PrimitiveType result = dot.type();
    const int capability = target_.compute_capability;
    const auto holds_both = [&](PrimitiveType type) { return Holds(type, a) && Holds(type, b); };
    const bool is_native = result == F16 || (result == BF16 && capability >= kFirstWithBf16);
    config.lhs_type = config.rhs_type = config.element_type = IsNarrowFloat(result) && !is_native ? F32 : result;
    if (!target_.has_tensor_core_extras || ComponentType(result) == F64 || IsComplex(result)) return !IsInteger(result);
    if (IsInteger(result)) {
      config.lhs_type = config.rhs_type = S8;
      return result == S32 && holds_both(S8) && capability >= kFirstWithInt8;
    }
    const auto is_f8 = [](PrimitiveType type) { return type == F8E4M3FN || type == F8E5M2; };
    const bool may_be_rough = dot.integer(Attr::kAllowsTf32) || IsNarrowFloat(result);  // Their sums have fewer digits.
    if (may_be_rough && is_f8(a) && is_f8(b) && (a != F8E5M2 || b != F8E5M2) && capability >= kFirstWithF8) {
      std::tie(config.lhs_type, config.rhs_type) = std::pair(a, b);
    } else if (!is_native && (holds_both(F16) || (holds_both(BF16) && capability >= kFirstWithBf16))) {
      config.lhs_type = config.rhs_type = holds_both(F16) ? F16 : BF16;
    }
    return true;
  }

  HloInstruction* FromDot(const HloInstruction& dot, Emitter& e) {
    if (dot.operand(0)->type() != dot.type() || dot.operand(1)->type() != dot.type() || dot.type() == PRED)
      return nullptr;
    GemmConfig config = {.lhs_contracting_dimensions = ToInts(dot.ints(Attr::kLhsContractingDims)),
                         .rhs_contracting_dimensions = ToInts(dot.ints(Attr::kRhsContractingDims)),
                         .lhs_batch_dimensions = ToInts(dot.ints(Attr::kLhsBatchDims)),
                         .rhs_batch_dimensions = ToInts(dot.ints(Attr::kRhsBatchDims)),
                         .batch_size = Product(dot.dims().first(dot.ints(Attr::kLhsBatchDims).size()))};
    Instructions operands = {Unwidened(e, dot.operand(0)), Unwidened(e, dot.operand(1))};
    if (!ChooseTypes(dot, operands[0]->type(), operands[1]->type(), config)) return nullptr;
    config.allows_tf32 = dot.integer(Attr::kAllowsTf32) && ComponentType(config.lhs_type) == F32;
    for (const int side : {0, 1}) {
      const PrimitiveType type = side == 0 ? config.lhs_type : config.rhs_type;
      operands[side] = type == dot.type() ? dot.operand(side) : MakeConvert(e, operands[side], type);
    }
    return MakeConvert(e,
                       config.has_byte_operands() ? OnBytes(e, dot.dims(), operands, config)
                                                  : MakeCall(e, dot.dims(), operands, config),
                       dot.type());
  }

  HloInstruction* OnBytes(Emitter& e, IntSpan dims, Instructions operands, GemmConfig config) {
    Ints whole = {config.batch_size}, padded = whole;
    for (const int side : {0, 1}) {
      Ints& batch = side == 0 ? config.lhs_batch_dimensions : config.rhs_batch_dimensions;
      Ints& summed = side == 0 ? config.lhs_contracting_dimensions : config.rhs_contracting_dimensions;
      HloInstruction* x = operands[side];
      const Ints free = Complement(x->shape().rank(), Joined(batch, summed));
      const int64_t lines = Product(Pick(x->dims(), free)), depth = Product(Pick(x->dims(), summed));
      whole.push_back(lines);
      padded.push_back(RoundUp(lines, kByteMultiple));
      x = MakeReshape(e, MakeTranspose(e, x, Joined(Joined(batch, free), summed)), {config.batch_size, lines, depth});
      operands[side] = MakePad(e, x, MakeSplat(e, Shape(x->type(), {}), 0), {0, 0, 0},
                               {0, padded.back() - lines, RoundUp(depth, kByteMultiple) - depth}, {0, 0, 0});
      batch = {0};
      summed = {2};
    }
    return MakeReshape(e, MakeSlice(e, MakeCall(e, padded, operands, std::move(config)), {0, 0, 0}, whole, {1, 1, 1}),
                       dims);
  }

  // A call that does the work of `x` too, whose operand on that side is a call.
  HloInstruction* Absorb(const HloInstruction& x, int side, GemmConfig config, Emitter& e) {
    const HloInstruction& call = *x.operand(side);
    Instructions operands(call.operands().begin(), call.operands().end());
    const bool is_bare = operands.size() == 2, is_narrow = IsNarrowFloat(x.type());
    const bool takes_epilogue =
        target_.has_tensor_core_extras && Contains({F16, BF16, F32}, x.type()) && !config.has_byte_operands();
    HloInstruction* other = x.operand_count() == 2 ? x.operand(1 - side) : nullptr;
    if (x.Is(kConvert) && is_bare && call.type() == F32 && is_narrow && !config.has_byte_operands() &&
        x.type() == config.lhs_type) {
      config.element_type = x.type();
    } else if (x.Is(kMaximum) && takes_epilogue && target_.has_relu_epilogue && SplatValue(*other) &&
               SplatValue(*other)->GetBits(0) == 0) {
      config.has_relu = true;
    } else if (x.Is(kMultiply) && is_bare && !is_narrow) {
      if (!TakeFactor(*other, config)) return nullptr;
    } else if (x.Is(kAdd) && is_bare && takes_epilogue && other->Is(kBroadcast) &&
               other->ints(Attr::kDimensions) == IntSpan(MatrixDimensionsOf(call, config, 2).columns)) {
      config.has_bias_vector = true;
      operands.push_back(MakeReshape(e, other->operand(0), {other->operand(0)->shape().elements()}));
    } else if (x.Is(kAdd) && is_bare && !is_narrow && used_once_.contains(other) && !other->Is(kBroadcast)) {
      config.beta = 1;
      operands.push_back(other);
    } else {
      return nullptr;
    }
    return MakeCall(e, call.dims(), operands, std::move(config));
  }

  static bool TakeFactor(const HloInstruction& factor, GemmConfig& config) {
    const Literal* alpha = SplatValue(factor);
    if (!alpha || config.alpha_real != 1 || config.alpha_imag != 0) return false;
    config.alpha_real = alpha->GetDouble(0);
    if (IsComplex(factor.type()))
      config.alpha_imag = alpha->Reinterpreted(Shape(ComponentType(factor.type()), {2})).GetDouble(1);
    // With an alpha of zero cuBLAS reads no operand, and so would lose their NaNs.
    return std::isnormal(std::hypot(config.alpha_real, config.alpha_imag));
  }

  const Target& target_;
  const bool is_in_loop_;
  std::vector<bool> has_one_user_;  // By the ids from before the rewrite.
  absl::flat_hash_set<const HloInstruction*> used_once_;
  absl::flat_hash_map<const HloInstruction*, GemmConfig> configs_;
};

}  // namespace

HloInstruction* Unwidened(Emitter& e, HloInstruction* x) {
  if (x->Is(kReshape) || x->Is(kTranspose)) {
    HloInstruction* narrow = Unwidened(e, x->operand(0));
    if (narrow == x->operand(0)) return x;
    return x->Is(kReshape) ? MakeReshape(e, narrow, x->dims()) : MakeTranspose(e, narrow, x->ints(Attr::kDimensions));
  }
  const PrimitiveType to = x->type() == S32 ? S8 : x->type();
  const bool widens = x->Is(kConvert) && Contains({S8, F16, BF16, F32}, to) && Holds(to, x->operand(0)->type());
  return widens ? Unwidened(e, x->operand(0)) : x;
}

Pass GemmRewriter(const Target& target) {
  return {"cublas-gemm-rewriter", [target](HloModule& module) -> absl::StatusOr<bool> {
            const absl::flat_hash_set<const HloComputation*> bodies = LoopBodies(module);
            bool changed = false;
            for (HloComputation* computation : module.computations()) {
              if (std::ranges::count(computation->instructions(), kDot, &HloInstruction::opcode) == 0) continue;
              GemmMaker rewriter(*computation, target, bodies.contains(computation));
              changed |= Rewrite(module, *computation, [&](HloInstruction& x, Emitter& e) { return rewriter(x, e); });
            }
            return changed;
          }};
}

}  // namespace xla::gpu
