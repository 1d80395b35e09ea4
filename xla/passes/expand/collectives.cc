#include <algorithm>
#include <optional>
#include <utility>

#include "xla/analysis/reducers.h"
#include "xla/base/status.h"
#include "xla/collectives/collective.h"
#include "xla/collectives/fingerprint.h"
#include "xla/emit/formula.h"
#include "xla/emit/make.h"
#include "xla/emit/scalar_callee.h"
#include "xla/ir/participants.h"
#include "xla/passes/expand/expansions.h"

namespace xla {
namespace {

using enum HloOpcode;
using formula::Term;
using formula::Terms;

Term OwnNumber(Emitter& e) {
  if (e.module().grid().size() == 1) return formula::Filled(e, U32, {}, 0);
  return {e, e.Make(kDeviceId, Shape(U32, {}))};
}

Term DeviceId(const HloInstruction& query, Emitter& e) {
  const auto [replicas, partitions] = e.module().grid();
  if ((query.Is(kReplicaId) ? replicas : partitions) == 1) return formula::Filled(e, U32, {}, 0);
  return formula::Apply(query.Is(kReplicaId) ? kDivide : kRemainder, {OwnNumber(e), partitions});
}

// The positions of `rank` dimensions, with the one at `from` moved to `to`.
Ints Moved(int64_t rank, int64_t from, int64_t to) {
  Ints order = Complement(rank, {from});
  order.insert(order.begin() + to, from);
  return order;
}

// Cuts `dimension` into pieces, which a new first dimension counts.
Term Split(Term x, int64_t dimension, int64_t pieces) {
  Ints dims = ToInts(x.dims());
  dims[dimension] /= pieces;
  dims.insert(dims.begin() + dimension, pieces);
  return x.With(MakeTranspose(x.emitter(), Reshape(x, dims).get(), Moved(x.rank() + 1, dimension, 0)));
}

// The reverse.
Term Join(Term pieces, int64_t dimension) {
  Ints dims = ToInts(pieces.dims().subspan(1));
  dims[dimension] *= pieces.dims()[0];
  return Reshape(pieces.With(MakeTranspose(pieces.emitter(), pieces.get(), Moved(pieces.rank(), 0, dimension))), dims);
}

class Expander {
 public:
  Expander(const HloInstruction& collective, Participants participants, uint32_t fingerprint)
      : collective_(collective), participants_(std::move(participants)), fingerprint_(fingerprint) {
    for (const Ints& group : participants_.groups) members_ = std::max(members_, std::ssize(group));
  }

  HloInstruction* Run(Emitter& e) const {
    Terms values = formula::ToTerms(e, collective_.operands());
    if (collective_.Is(kAllToAll) && dimension_ == kNoSplitDimension) {
      const Term received = Exchange(Stack(values, 0));
      for (int64_t i = 0; i < members_; ++i) values[i] = Unstack(received, 0, i);
      return e.Tuple(ToInstructions(values));
    }
    for (Term& value : values) value = Expand(value);
    return FromResults(values);
  }

 private:
  Term Expand(Term x) const {
    switch (collective_.opcode()) {
      case kAllGather:
        return Join(Gather(x), dimension_);
      case kAllToAll:
        return Join(Exchange(Split(x, dimension_, members_)), dimension_);
      case kAllReduce:
        return Reduce(x);
      case kReduceScatter:
        return Reduce(Split(x, dimension_, members_));
      default:
        if (participants_.sources.size() == 1) return participants_.sources[0] == 0 ? x : Like(x, 0);
        return Call(Collective::kPermute, x, x.dims());
    }
  }

  Term Call(Collective::Kind kind, Term x, IntSpan dims, HloOpcode opcode = kAdd) const {
    if (x.elements() == 0 || (members_ == 1 && kind != Collective::kPermute)) return Reshape(x, dims);
    Attributes attributes = WithGroups(participants_.groups);
    attributes.SetInt(Attr::kPattern, kind).SetInts(Attr::kSources, participants_.sources);
    attributes.SetInt(Attr::kCombiner, opcode).SetInt(Attr::kTag, fingerprint_);
    return x.With(x.emitter().Make(kCommunicate, Shape(x.type(), dims), {x.get()}, std::move(attributes)));
  }

  Term Gather(Term x) const { return Call(Collective::kGather, x, Joined({members_}, x.dims())); }
  Term Exchange(Term pieces) const { return Call(Collective::kExchange, pieces, pieces.dims()); }

  Term Reduce(Term x) const {
    const bool scatters = collective_.Is(kReduceScatter);
    const Ints dims = ToInts(x.dims().subspan(scatters));
    if (members_ == 1 || x.elements() == 0) return Reshape(x, dims);
    const std::optional<HloOpcode> plain = PlainReducer(*collective_.callee());
    const PrimitiveType working = plain == kAdd ? WorkingType(x.type()) : x.type();
    if (!plain || !FindCombiner(*plain, working)) return Fold(scatters ? Exchange(x) : Gather(x));
    const Collective::Kind kind = scatters ? Collective::kReduceScatter : Collective::kReduce;
    return Convert(Call(kind, Convert(x, working), dims, *plain), x.type());
  }

  // In the runtime's order. A device of a smaller group leaves out the pieces that nobody wrote.
  Term Fold(Term pieces) const {
    Emitter& e = pieces.emitter();
    Term count = formula::Filled(e, S32, {}, members_);
    if (std::ssize(participants_.groups) * members_ != e.module().grid().size()) {
      Literal sizes(Shape(S32, {e.module().grid().size()}));
      for (const Ints& group : participants_.groups) {
        for (const int64_t device : group) sizes.SetInteger(device, std::ssize(group));
      }
      count = Reshape(SliceAt(Term(e, MakeConstant(e, sizes)), 0, OwnNumber(e), 1), {});
    }
    return formula::Repeat(members_ - 1, {Unstack(pieces, 0, 0), pieces, count}, [&](Term step, Terms& state) {
      const Term next = Reshape(SliceAt(state[1], 0, step + 1, 1), state[0].dims());
      state[0] = Select(step + 1 < state[2], MapElements(*collective_.callee(), {state[0], next})[0], state[0]);
    })[0];
  }

  const HloInstruction& collective_;
  const Participants participants_;
  const uint32_t fingerprint_;
  const int64_t dimension_ = collective_.integer(Attr::kDimension);
  int64_t members_ = 1;  // Of the largest group.
};

bool KnowsOfDevices(const HloInstruction& x) {
  return HasTrait(x.opcode(), kCollective) || x.Is(kReplicaId) || x.Is(kPartitionId);
}

absl::StatusOr<HloInstruction*> ExpandedCollective(const HloInstruction& x, Emitter& e) {
  if (!HasTrait(x.opcode(), kCollective)) return DeviceId(x, e).get();
  ASSIGN_OR_RETURN(Participants participants, FindParticipants(x, e.module().grid()));
  return Expander(x, std::move(participants), Fingerprint(x, e.module().name())).Run(e);
}

}  // namespace

Pass ExpandCollectives() { return Expansion("expand-collectives", KnowsOfDevices, ExpandedCollective); }

}  // namespace xla
