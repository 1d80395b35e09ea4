// Each device fetches the operands of its whole group, and works out its own result from them.
#include "xla/evaluator/collectives.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "xla/base/status.h"
#include "xla/collectives/communicator.h"
#include "xla/collectives/fingerprint.h"
#include "xla/evaluator/indexing.h"
#include "xla/executable/executable.h"
#include "xla/ir/participants.h"

namespace xla::evaluator {
namespace {

using enum HloOpcode;
using Literals = std::vector<Literal>;

const Communicator* CommunicatorOf(const RunContext* context) { return context ? context->communicator : nullptr; }

absl::StatusOr<Literals> Fetch(const Literal& own, const Participants& participants, int64_t members,
                               uint32_t fingerprint, const RunContext* context) {
  if (!CommunicatorOf(context)) return Literals{own};
  const int64_t bytes = own.shape().bytes();
  std::vector<std::byte> all(bytes * members);
  const Ints gather = Collective::Encode(Collective::kGather, participants, bytes, fingerprint);
  RETURN_IF_ERROR(
      context->communicator->Run(Collective(gather), own.untyped_data(), all.data(), *context->thread_pool));
  Literals values;
  for (int64_t j = 0; j < members; ++j)
    std::copy_n(all.data() + j * bytes, bytes, values.emplace_back(own.shape()).mutable_untyped_data());
  return values;
}

Literal Folded(Literals values, ScalarFunction& reducer) {
  const Writer total(values[0]);
  const std::vector<Reader> inputs(values.begin(), values.end());
  for (size_t j = 1; j < values.size(); ++j) {
    for (int64_t i = 0, count = values[0].shape().elements(); i < count; ++i) {
      reducer.set_argument(0, inputs[0][i]);
      reducer.set_argument(1, inputs[j][i]);
      reducer.Call();
      total.Set(i, reducer.result());
    }
  }
  return std::move(values[0]);
}

Literal Reduced(Literals values, ScalarFunction& reducer, bool is_float_sum) {
  const PrimitiveType type = values[0].shape().element_type();
  if (values.size() == 1 || !is_float_sum || !IsNarrowFloat(type)) return Folded(std::move(values), reducer);
  for (Literal& value : values) value = Convert(value, F32);
  ScalarFunction sum(F32);
  return Convert(Folded(std::move(values), sum), type);
}

// One of `count` equal pieces along `dimension`.
Literal Piece(const Literal& array, int64_t dimension, int64_t index, int64_t count) {
  Ints dims = ToInts(array.shape().dimensions());
  dims[dimension] /= count;
  const Ints strides = StridesOf(array);
  return ReadBox(dims, array, {index * dims[dimension] * strides[dimension], strides});
}

Literal Concatenated(const Literals& pieces, const Shape& shape, int64_t dimension) {
  return Concatenate(HloInstruction(kConcatenate, shape, {}, Attributes().SetInt(Attr::kDimension, dimension)), pieces);
}

}  // namespace

Literal DeviceId(const HloInstruction& hlo, const RunContext* context) {
  const Communicator* communicator = CommunicatorOf(context);
  if (!communicator) return Literal(hlo.shape());
  if (hlo.Is(kDeviceId)) return Literal::FromInteger(U32, communicator->number());
  const int64_t partitions = communicator->grid().partitions;
  return Literal::FromInteger(
      U32, hlo.Is(kReplicaId) ? communicator->number() / partitions : communicator->number() % partitions);
}

absl::StatusOr<Literal> Communicate(const HloInstruction& hlo, Operands operands, const RunContext* context,
                                    ScalarFunction* reducer, bool is_float_sum) {
  const Communicator* communicator = CommunicatorOf(context);
  const int64_t own = communicator ? communicator->number() : 0;
  ASSIGN_OR_RETURN(const Participants participants,
                   FindParticipants(hlo, communicator ? communicator->grid() : DeviceGrid()));
  const Ints& group = *std::ranges::find_if(participants.groups, [&](const Ints& g) { return Contains(g, own); });
  const int64_t members = std::ssize(group);
  const int64_t position = PositionOf(group, own);
  const int64_t dimension = hlo.integer(Attr::kDimension);
  const std::vector<Shape> shapes = hlo.shape().Leaves();
  const uint32_t fingerprint = Fingerprint(hlo);
  Literals results;
  Literals received;
  for (int64_t i = 0; i < std::ssize(operands); ++i) {
    absl::StatusOr<Literals> fetched = Fetch(operands[i], participants, members, fingerprint, context);
    if (!fetched.ok()) return WithPrefix(fetched.status(), hlo.Where(), ": ");
    Literals& values = *fetched;
    if (hlo.Is(kAllToAll) && dimension == kNoSplitDimension) {
      if (i == position) received = std::move(values);
    } else if (shapes[i].elements() == 0) {
      results.emplace_back(shapes[i]);
    } else if (!participants.sources.empty()) {
      const int64_t source = participants.sources[own];
      results.push_back(source < 0 ? Literal(shapes[i]) : values[PositionOf(group, source)]);
    } else {
      if (hlo.Is(kAllToAll) || hlo.Is(kReduceScatter)) {
        for (Literal& value : values) value = Piece(value, dimension, position, members);
      }
      results.push_back(reducer ? Reduced(std::move(values), *reducer, is_float_sum)
                                : Concatenated(values, shapes[i], dimension));
    }
  }
  if (reducer) RETURN_IF_ERROR(reducer->status());
  return results.empty() ? Literal::Tuple(std::move(received)) : OneOrTuple(std::move(results));
}

}  // namespace xla::evaluator
