#include "xla/backends/cpu/passes/library_rewriter.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "xla/backends/cpu/runtime/library_calls.h"
#include "xla/backends/cpu/passes/library_rules.h"
#include "xla/kernels/scan.h"
#include "xla/emit/make.h"
#include "xla/passes/rewriter.h"

namespace xla::cpu {
namespace {

using enum HloOpcode;
using kernels::ScanOperation;

// Up to this length, generated code does the whole window for each result sooner than a kernel can be called.
constexpr int64_t kMaxInlineScanLength = 4;

std::optional<ScanOperation> ScanOperationOf(const HloComputation& reducer) {
  const HloInstruction& root = *reducer.root();
  if (!std::ranges::is_permutation(root.operands(), reducer.parameters())) return std::nullopt;
  if (root.Is(kMaximum) || (root.type() == PRED && root.Is(kOr))) return ScanOperation::kMaximum;
  if (root.Is(kMinimum) || (root.type() == PRED && root.Is(kAnd))) return ScanOperation::kMinimum;
  if (root.Is(kAdd)) return ScanOperation::kAdd;
  if (root.Is(kMultiply)) return ScanOperation::kMultiply;
  return std::nullopt;
}

// The dimension along which each window reaches from its element to one end, if no other dimension has a window.
std::optional<int64_t> ScanDimensionOf(const HloInstruction& window) {
  std::optional<int64_t> scanned;
  for (int64_t d = 0; d < window.shape().rank(); ++d) {
    for (const Attr step : {Attr::kWindowStrides, Attr::kBaseDilations, Attr::kWindowDilations}) {
      if (window.ints(step)[d] != 1) return std::nullopt;
    }
    const int64_t size = window.ints(Attr::kWindowSizes)[d];
    const auto [least, most] = std::minmax(window.ints(Attr::kPadLow)[d], window.ints(Attr::kPadHigh)[d]);
    if (least != 0 || most != size - 1) return std::nullopt;
    if (size == 1) continue;
    if (scanned || size < window.dims()[d]) return std::nullopt;
    scanned = d;
  }
  return scanned;
}

HloInstruction* RewriteScan(Emitter& e, const HloInstruction& window) {
  if (window.operand_count() != 2 || !window.operand(1)->Is(kConstant)) return nullptr;
  const std::optional<ScanOperation> operation = ScanOperationOf(*window.callee());
  const std::optional<int64_t> dimension = ScanDimensionOf(window);
  if (!operation || !dimension || window.dims()[*dimension] <= kMaxInlineScanLength) return nullptr;
  // A window takes in its initial value an unspecified number of times, which must then make no difference.
  const Literal& initial = window.operand(1)->literal();
  const bool compares = operation == ScanOperation::kMaximum || operation == ScanOperation::kMinimum;
  if (!compares && initial.GetDouble(0) != (operation == ScanOperation::kAdd ? 0 : 1)) return nullptr;

  const PrimitiveType type = BitWidth(window.type()) < 32 ? S32 : window.type();
  // The kernel compares integers as signed, which orders unsigned ones rightly once their top bit is flipped.
  const uint64_t flip = compares && IsUnsigned(type) ? uint64_t{1} << (BitWidth(type) - 1) : 0;
  auto flipped = [&](HloInstruction* x) {
    if (flip == 0) return x;
    return MakeElementwise(e, kXor, {x, MakeSplat(e, Literal::FromInteger(type, flip), window.dims())});
  };
  const int64_t initial_bits = IsFloat(type) ? initial.GetBits(0) : initial.GetInteger(0) ^ flip;
  const IntSpan dims = window.dims();
  HloInstruction* call = MakeLibraryCall(
      e, kScanTarget, Shape(type, dims), {flipped(MakeConvert(e, window.operand(0), type))},
      {type, static_cast<int64_t>(*operation), window.ints(Attr::kPadLow)[*dimension] == 0,
       Product(dims.first(*dimension)), dims[*dimension], Product(dims.subspan(*dimension + 1)), initial_bits});
  return MakeConvert(e, flipped(call), window.type());
}

HloInstruction* RewriteFft(Emitter& e, const HloInstruction& fft) {
  if (fft.ints(Attr::kIntegerConfig).empty()) return nullptr;  // Text that was given to this pass alone.
  const auto type = static_cast<FftType>(fft.ints(Attr::kIntegerConfig)[0]);
  const IntSpan lengths = fft.ints(Attr::kIntegerConfig).subspan(1);
  const int64_t batch_rank = fft.shape().rank() - std::ssize(lengths) - (type == FftType::IRFFT ? 0 : 1);
  const Ints config = {fft.type(), type == FftType::IFFT || type == FftType::IRFFT,
                       type == FftType::RFFT || type == FftType::IRFFT, Product(fft.dims().first(batch_rank))};
  return MakeLibraryCall(e, kFourierTarget, fft.shape(), fft.operands(), Joined(config, lengths));
}

class LibraryRewriter {
 public:
  LibraryRewriter(const HloComputation& computation, bool is_in_loop)
      : is_in_loop_(is_in_loop),
        users_(computation.Users()),
        root_(computation.root()->id()),
        is_absorbed_(computation.size()) {}

  HloInstruction* operator()(HloInstruction& instruction, Emitter& e) {
    if (is_absorbed_[instruction.id()]) {
      HloInstruction* operand = instruction.operand(0);
      return instruction.Is(kTranspose) ? operand : e.Element(operand, instruction.integer(Attr::kIndex));
    }
    switch (instruction.opcode()) {
      case kDot:
      case kConvolution:
        return RewriteContraction(instruction, e);
      case kSort:
        return RewriteSort(e, instruction, AbsorbElements(instruction));
      case kTopK:
        AbsorbElements(instruction);
        return RewriteTopK(e, instruction);
      case kReduceWindow:
        return RewriteScan(e, instruction);
      case kCustomCall:
        return instruction.attributes().string(Attr::kTarget) == "__fft" ? RewriteFft(e, instruction) : nullptr;
      default:
        return nullptr;
    }
  }

 private:
  HloInstruction* RewriteContraction(const HloInstruction& contraction, Emitter& e) {
    const Instructions& users = users_[contraction.id()];
    const bool transposed = contraction.id() != root_ && users.size() == 1 && users[0]->Is(kTranspose);
    const Ints permutation =
        transposed ? ToInts(users[0]->ints(Attr::kDimensions)) : Sequence(contraction.shape().rank());
    HloInstruction* call = contraction.Is(kDot) ? RewriteDot(e, contraction, permutation, is_in_loop_)
                                                : RewriteConvolution(e, contraction, permutation);
    if (call && transposed) is_absorbed_[users[0]->id()] = true;
    return call;
  }

  // Has the users of a tuple look through the tuple that will replace it. Returns which of its elements are used.
  std::vector<bool> AbsorbElements(const HloInstruction& producer) {
    const int64_t count = std::max<int64_t>(1, std::ssize(producer.shape().tuple_shapes()));
    std::vector<bool> used(count, producer.id() == root_);
    for (const HloInstruction* user : users_[producer.id()]) {
      if (user->Is(kGetTupleElement)) {
        used[user->integer(Attr::kIndex)] = is_absorbed_[user->id()] = true;
      } else {
        used.assign(count, true);
      }
    }
    return used;
  }

  const bool is_in_loop_;
  // By the ids from before the rewrite.
  const std::vector<Instructions> users_;
  const int root_;
  std::vector<bool> is_absorbed_;
};

bool MayBecomeCall(const HloInstruction* x) {
  return x->Is(kDot) || x->Is(kConvolution) || x->Is(kSort) || x->Is(kTopK) || x->Is(kReduceWindow) ||
         x->Is(kCustomCall);
}

}  // namespace

HloInstruction* MakeLibraryCall(Emitter& e, std::string_view target, Shape shape, InstructionSpan operands,
                                IntSpan config, absl::Span<HloComputation* const> callees) {
  return e.Make(kCustomCall, std::move(shape), operands,
                Attributes().SetString(Attr::kTarget, target).SetInts(Attr::kIntegerConfig, config), callees);
}

Pass RewriteLibraryCalls() {
  return {"rewrite-library-calls", [](HloModule& module) -> absl::StatusOr<bool> {
            absl::flat_hash_set<const HloComputation*> bodies;
            for (const HloComputation* computation : module.computations()) {
              for (const HloInstruction* x : computation->instructions()) {
                if (x->Is(kWhile)) bodies.insert(x->callee(1));
              }
            }
            bool changed = false;
            for (HloComputation* computation : module.computations()) {
              if (std::ranges::none_of(computation->instructions(), MayBecomeCall)) continue;
              LibraryRewriter rewriter(*computation, bodies.contains(computation));
              changed |= Rewrite(module, *computation, [&](HloInstruction& x, Emitter& e) { return rewriter(x, e); });
            }
            module.RemoveDeadComputations();
            return changed;
          }};
}

}  // namespace xla::cpu
