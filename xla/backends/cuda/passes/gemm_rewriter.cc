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
#include "xla/passes/rewriter.h"

namespace xla::gpu {
namespace {

using enum HloOpcode;

// cuBLAS gives each product a block, whose smallest tile is 32 x 32. With a thread for each result instead, many tiny
// products run at the speed of memory.
constexpr int64_t kMinBatchForLoops = 1024;
constexpr int64_t kMaxTinyProduct = 8 * 8 * 8;

bool IsWorthACall(const HloInstruction& dot) {
  const HloInstruction &lhs = *dot.operand(0), &rhs = *dot.operand(1);
  if (!Contains({F16, BF16, F32, F64, C64, C128}, dot.type()) || lhs.type() != dot.type() || rhs.type() != dot.type() ||
      lhs.shape().elements() == 0 || rhs.shape().elements() == 0) {
    return false;
  }
  const int64_t batch = Product(Pick(lhs.dims(), dot.ints(Attr::kLhsBatchDims)));
  const int64_t k = Product(Pick(lhs.dims(), dot.ints(Attr::kLhsContractingDims)));
  const int64_t m = lhs.shape().elements() / batch / k;
  const int64_t n = rhs.shape().elements() / batch / k;
  return std::min({m, n, k}) > 1 && std::max({m, n, k, batch}) <= std::numeric_limits<int32_t>::max() &&
         (batch < kMinBatchForLoops || m * n > kMaxTinyProduct / k);
}

class Rewriter {
 public:
  explicit Rewriter(const HloComputation& computation) {
    for (const Instructions& users : computation.Users()) has_one_user_.push_back(users.size() == 1);
    has_one_user_[computation.root()->id()] = false;
  }

  HloInstruction* operator()(HloInstruction& x, Emitter& e) {
    HloInstruction* call = x.Is(kDot) && IsWorthACall(x) ? FromDot(x, e) : nullptr;
    for (int side = 0; !call && side < 2 && (x.Is(kMultiply) || x.Is(kAdd)); ++side) {
      const auto found = configs_.find(x.operand(side));
      if (found == configs_.end() || !used_once_.contains(found->first) || found->second.beta != 0 ||
          IsNarrowFloat(x.type())) {
        continue;
      }
      call = x.Is(kAdd) ? WithBias(*found->first, found->second, x.operand(1 - side), e)
                        : WithFactor(*found->first, found->second, *x.operand(1 - side), e);
    }
    if (has_one_user_[x.id()]) used_once_.insert(call ? call : &x);
    return call;
  }

 private:
  HloInstruction* MakeCall(Emitter& e, const Shape& shape, InstructionSpan operands, GemmConfig config) {
    Attributes attributes;
    attributes.SetString(Attr::kTarget, kGemmTarget).SetString(Attr::kBackendConfig, ToBackendConfig(config));
    if (config.beta != 0) attributes.SetInts(Attr::kOutputAliases, {0, 2});
    HloInstruction* call = e.Make(kCustomCall, shape, operands, std::move(attributes));
    configs_[call] = std::move(config);
    return call;
  }

  HloInstruction* FromDot(const HloInstruction& dot, Emitter& e) {
    return MakeCall(e, dot.shape(), dot.operands(),
                    {.element_type = dot.type(),
                     .lhs_contracting_dimensions = ToInts(dot.ints(Attr::kLhsContractingDims)),
                     .rhs_contracting_dimensions = ToInts(dot.ints(Attr::kRhsContractingDims)),
                     .lhs_batch_dimensions = ToInts(dot.ints(Attr::kLhsBatchDims)),
                     .rhs_batch_dimensions = ToInts(dot.ints(Attr::kRhsBatchDims)),
                     .batch_size = Product(dot.dims().first(dot.ints(Attr::kLhsBatchDims).size()))});
  }

  HloInstruction* WithFactor(const HloInstruction& call, GemmConfig config, const HloInstruction& factor, Emitter& e) {
    const Literal* alpha = SplatValue(factor);
    if (!alpha || config.alpha_real != 1 || config.alpha_imag != 0) return nullptr;
    config.alpha_real = alpha->GetDouble(0);
    if (IsComplex(factor.type()))
      config.alpha_imag = alpha->Reinterpreted(Shape(ComponentType(factor.type()), {2})).GetDouble(1);
    // With an alpha of zero cuBLAS reads no operand, and so would lose their NaNs.
    if (!std::isnormal(std::hypot(config.alpha_real, config.alpha_imag))) return nullptr;
    return MakeCall(e, call.shape(), call.operands(), std::move(config));
  }

  HloInstruction* WithBias(const HloInstruction& call, GemmConfig config, HloInstruction* bias, Emitter& e) {
    if (!used_once_.contains(bias) || bias->Is(kBroadcast)) return nullptr;
    config.beta = 1;
    return MakeCall(e, call.shape(), {call.operand(0), call.operand(1), bias}, std::move(config));
  }

  std::vector<bool> has_one_user_;  // By the ids from before the rewrite.
  absl::flat_hash_set<const HloInstruction*> used_once_;
  absl::flat_hash_map<const HloInstruction*, GemmConfig> configs_;
};

}  // namespace

Pass GemmRewriter() {
  return {"cublas-gemm-rewriter", [](HloModule& module) -> absl::StatusOr<bool> {
            bool changed = false;
            for (HloComputation* computation : module.computations()) {
              if (std::ranges::count(computation->instructions(), kDot, &HloInstruction::opcode) == 0) continue;
              Rewriter rewriter(*computation);
              changed |= Rewrite(module, *computation, [&](HloInstruction& x, Emitter& e) { return rewriter(x, e); });
            }
            return changed;
          }};
}

}  // namespace xla::gpu
