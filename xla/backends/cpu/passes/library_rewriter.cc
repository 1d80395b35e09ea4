#include "xla/backends/cpu/passes/library_rewriter.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "xla/analysis/match.h"
#include "xla/backends/cpu/passes/contractions.h"
#include "xla/backends/cpu/passes/library_rules.h"
#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/fusion/reads_first.h"
#include "xla/passes/rewriter.h"

namespace xla::cpu {
namespace {

using enum HloOpcode;

// The kernel has no narrow types, and compares integers as signed.
HloInstruction* RewriteScan(Emitter& e, const HloInstruction& scan) {
  const auto combiner = scan.as<HloOpcode>(Attr::kCombiner);
  const auto scanned = [&](formula::Term x) {
    return x.With(e.Make(kPrefixScan, x.get()->shape(), {x.get()}, scan.attributes()));
  };
  const formula::Term x(e, scan.operand(0));
  const int bits = BitWidth(scan.type());
  if (bits < 32) return Convert(scanned(Convert(x, S32)), scan.type()).get();
  if (!IsUnsigned(scan.type()) || (combiner != kMaximum && combiner != kMinimum)) return nullptr;
  const formula::Term top =
      x.With(MakeSplat(e, Literal::FromInteger(scan.type(), uint64_t{1} << (bits - 1)), scan.dims()));
  return (Bitcast(scanned(Bitcast(x ^ top, SignedType(bits))), scan.type()) ^ top).get();
}

class LibraryRewriter {
 public:
  LibraryRewriter(const HloComputation& computation, const Machine& machine, bool is_in_loop)
      : where_{machine, is_in_loop},
        users_(computation.Users()),
        root_(computation.root()->id()),
        is_absorbed_(computation.size()) {
    for (const HloInstruction* x : computation.instructions()) {
      for (const HloInstruction* array : loops::OverwrittenArrays(*x)) where_.overwritten.insert(array);
      accumulated_.push_back(AccumulatedOperand(*x, users_));
    }
  }

  HloInstruction* operator()(HloInstruction& instruction, Emitter& e) {
    if (is_absorbed_[instruction.id()]) {
      HloInstruction* operand = instruction.operand(0);
      return instruction.Is(kTranspose) ? operand : e.Element(operand, instruction.integer(Attr::kIndex));
    }
    switch (instruction.opcode()) {
      case kDot:
      case kConvolution:
        return RewriteContraction(instruction, e);
      case kAdd:
        return accumulated_[instruction.id()] < 0 ? nullptr
                                                  : RewriteAccumulation(e, instruction, accumulated_[instruction.id()]);
      case kReduce:
        return RewriteReduce(e, instruction, where_);
      case kSort:
        return RewriteSort(e, instruction, AbsorbElements(instruction));
      case kTopK:
        if (BitWidth(instruction.operand(0)->type()) >= 32) return nullptr;
        AbsorbElements(instruction);
        return RewriteNarrowTopK(e, instruction);
      case kPrefixScan:
        return RewriteScan(e, instruction);
      case kMatrixRoutine:
        if (!instruction.shape().IsTuple()) return nullptr;
        return DropUnusedVectors(e, instruction, AbsorbElements(instruction));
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
    e.set_origin(contraction.origin());  // And not that of a transpose of it.
    HloInstruction* call = contraction.Is(kDot) ? RewriteDot(e, contraction, permutation, where_)
                                                : RewriteConvolution(e, contraction, permutation, where_);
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

  Surroundings where_;
  // By the ids from before the rewrite.
  const std::vector<Instructions> users_;
  const int root_;
  std::vector<bool> is_absorbed_;
  std::vector<int> accumulated_;
};

bool MayBecomeCall(const HloInstruction* x) {
  return x->Is(kDot) || x->Is(kContract) || x->Is(kConvolution) || x->Is(kSort) || x->Is(kTopK) || x->Is(kPrefixScan) ||
         x->Is(kMatrixRoutine) || (x->Is(kReduce) && (x->operand(0)->Is(kMultiply) || x->operand(0)->Is(kAdd)));
}

}  // namespace

Pass RewriteLibraryCalls(const Machine& machine) {
  return {"rewrite-library-calls", [machine](HloModule& module) -> absl::StatusOr<bool> {
            const absl::flat_hash_set<const HloComputation*> bodies = LoopBodies(module);
            bool changed = false;
            for (HloComputation* computation : module.computations()) {
              if (std::ranges::none_of(computation->instructions(), MayBecomeCall)) continue;
              LibraryRewriter rewriter(*computation, machine, bodies.contains(computation));
              changed |= Rewrite(module, *computation, [&](HloInstruction& x, Emitter& e) { return rewriter(x, e); });
            }
            module.RemoveDeadComputations();
            return changed;
          }};
}

}  // namespace xla::cpu
