#include "xla/collectives/rendezvous.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "xla/base/status.h"
#include "xla/collectives/scratch_buffer.h"

namespace xla {
namespace {

using Member = Rendezvous::Member;
using Inputs = absl::InlinedVector<const std::byte*, 8>;

// A running total of this size stays in the first-level cache.
constexpr int64_t kFoldBytes = 8 << 10;
// While a process would receive no more than the first, and the second for each process, gathering whole arrays beats
// exchanging slices with every process.
constexpr int64_t kMaxGatheredBytes = 56 << 10;
constexpr int64_t kBytesPerMessage = 4 << 10;
// A process reduces so much of its slice at a time. It bounds the scratch memory, and dwarfs a network's latency.
constexpr int64_t kPieceBytes = 1 << 20;
constexpr int64_t kCacheLineBytes = 64;  // Also a multiple of every element's size.

// For the inputs that other processes send.
thread_local ScratchBuffer scratch_buffer;

void Copy(std::byte* to, const std::byte* from, int64_t bytes) {
  if (to != from) std::memcpy(to, from, bytes);
}

// The one place that decides the order of a reduction. `input(i)` is the data of member i, and
// `on_piece(start, length)` is called for each finished piece of `out` while it is still in the cache.
template <typename Input, typename OnPiece = decltype([](int64_t, int64_t) {})>
void Fold(const Rendezvous& rendezvous, Input input, std::byte* out, int64_t bytes, OnPiece on_piece = {}) {
  const Combiner combine = FindCombiner(rendezvous.collective.opcode(), rendezvous.collective.type());
  for (int64_t start = 0; start < bytes; start += kFoldBytes) {
    const int64_t length = std::min(kFoldBytes, bytes - start);
    const std::byte* total = input(0) + start;
    for (size_t i = 1; i < rendezvous.members.size(); ++i) {
      combine(out + start, total, input(i) + start, length);
      total = out + start;
    }
    Copy(out + start, total, length);
    on_piece(start, length);
  }
}

// No process passes on a partial total, since the order of a reduction would then depend on where the devices are.
class Exchange {
 public:
  Exchange(Rendezvous& rendezvous, const Patience& patience)
      : rendezvous_(rendezvous),
        members_(rendezvous.members),
        block_(rendezvous.collective.block_bytes()),
        patience_(patience) {
    for (const Member& member : members_) {
      while (std::ssize(leaders_by_process_) < member.process + 2) leaders_by_process_.push_back(nullptr);
      if (const Member*& leader = leaders_by_process_[member.process + 1]; !leader)
        leader = leaders_.emplace_back(&member);
      remote_members_ += !member.is_local();
    }
  }

  absl::Status Run() {
    switch (rendezvous_.collective.kind()) {
      case Collective::kReduce:
        if (block_ * remote_members_ > kMaxGatheredBytes + kBytesPerMessage * std::ssize(leaders_))
          return ReduceInSlices();
        RETURN_IF_ERROR(GatherByDoubling());
        rendezvous_.Work(0, block_);
        return absl::OkStatus();
      case Collective::kGather:
        ShareInputs();
        break;
      case Collective::kReduceScatter:
        return ReduceAndScatter();
      case Collective::kExchange:
        for (int64_t j = 0; j < Size(); ++j) {
          for (int64_t i = 0; i < Size(); ++i) Move(members_[j], i * block_, members_[i], j * block_);
        }
        break;
      default:
        for (const Member& to : members_) {
          if (const int64_t j = rendezvous_.collective.SourceOf(to.number); j >= 0) Move(members_[j], 0, to, 0);
        }
    }
    RETURN_IF_ERROR(Finish());
    rendezvous_.Work(0, block_);
    return absl::OkStatus();
  }

 private:
  int64_t Size() const { return std::ssize(members_); }
  const Member& Own() const { return *leaders_by_process_[0]; }
  const Member& LeaderOf(const Member& member) const { return *leaders_by_process_[member.process + 1]; }

  // Two leaders reach their collectives in the same order on both sides, so their seats tell their messages from those
  // of other groups.
  void Send(const Member& to, const std::byte* data, int64_t bytes) {
    messages_.push_back({to.process, Processes::Tag(Own().seat, LeaderOf(to).seat), /*is_outgoing=*/true,
                         const_cast<std::byte*>(data), bytes});
  }
  void Receive(const Member& from, std::byte* data, int64_t bytes) {
    messages_.push_back(
        {from.process, Processes::Tag(LeaderOf(from).seat, Own().seat), /*is_outgoing=*/false, data, bytes});
  }
  absl::Status Finish() {
    absl::Status status =
        Processes::Joined()->Transfer(messages_, rendezvous_.fingerprint, patience_, rendezvous_.has_abandoned_buffers);
    if (rendezvous_.has_abandoned_buffers) scratch_buffer.Abandon();
    messages_.clear();
    return status;
  }

  // A block, if just one side is local.
  void Move(const Member& from, int64_t in_offset, const Member& to, int64_t out_offset) {
    if (from.is_local() && !to.is_local()) Send(to, from.in + in_offset, block_);
    if (!from.is_local() && to.is_local()) Receive(from, to.out + out_offset, block_);
  }

  // Gives every process every member's input, straight into its output.
  void ShareInputs() {
    for (int64_t j = 0; j < Size(); ++j) {
      if (members_[j].is_local()) {
        for (const Member* leader : leaders_) {
          if (!leader->is_local()) Send(*leader, members_[j].in, block_);
        }
      } else {
        Receive(members_[j], Own().out + j * block_, block_);
        members_[j].in = Own().out + j * block_;
      }
    }
  }

  // Bruck's algorithm. A process holds the inputs of itself and of those after it, in a circle. In each round it hands
  // them to the one so far behind that this doubles what that has.
  absl::Status GatherByDoubling() {
    const int64_t count = std::ssize(leaders_), own = std::ranges::find(leaders_, &Own()) - leaders_.begin();
    const auto leader = [&](int64_t distance) -> const Member& { return *leaders_[FloorMod(own + distance, count)]; };
    std::byte* next = scratch_buffer.Reserve(block_ * Size());
    absl::InlinedVector<std::byte*, 8> starts = {next};  // By distance.
    for (int64_t distance = 0; distance < count; ++distance) {
      for (Member& member : members_) {
        if (member.process != leader(distance).process) continue;
        if (member.is_local()) Copy(next, member.in, block_);
        member.in = std::exchange(next, next + block_);
      }
      starts.push_back(next);
    }
    for (int64_t held = 1; held < count; held *= 2) {
      const int64_t more = std::min(held, count - held);
      Send(leader(-held), starts[0], starts[more] - starts[0]);
      Receive(leader(held), starts[held], starts[held + more] - starts[held]);
      RETURN_IF_ERROR(Finish());
    }
    return absl::OkStatus();
  }

  // A part of the inputs, and the member whose output gets its total.
  struct Slice {
    const Member* owner;
    int64_t start;
    int64_t bytes;
    int64_t out_start;
  };
  using Slices = absl::InlinedVector<Slice, 8>;

  absl::Status Reduce(const Slices& slices) {
    int64_t room = 0;
    for (const Slice& slice : slices) room += slice.owner->is_local() ? slice.bytes * remote_members_ : 0;
    std::byte* scratch = scratch_buffer.Reserve(room);
    absl::InlinedVector<Inputs, 1> inputs;
    for (const auto& [owner, start, bytes, out_start] : slices) {
      if (owner->is_local()) inputs.emplace_back();
      for (const Member& member : members_) {
        if (!owner->is_local()) {
          if (member.is_local()) Send(*owner, member.in + start, bytes);
        } else if (member.is_local()) {
          inputs.back().push_back(member.in + start);
        } else {
          Receive(member, scratch, bytes);
          inputs.back().push_back(std::exchange(scratch, scratch + bytes));
        }
      }
    }
    RETURN_IF_ERROR(Finish());
    const Inputs* next = inputs.data();
    for (const Slice& slice : slices) {
      if (!slice.owner->is_local()) continue;
      const Inputs& parts = *next++;
      Fold(rendezvous_, [&](size_t i) { return parts[i]; }, slice.owner->out + slice.out_start, slice.bytes);
    }
    return absl::OkStatus();
  }

  absl::Status ReduceAndScatter() {
    for (int64_t start = 0; start < block_; start += kPieceBytes) {
      Slices slices;
      for (int64_t i = 0; i < Size(); ++i)
        slices.push_back({&members_[i], i * block_ + start, std::min(kPieceBytes, block_ - start), start});
      RETURN_IF_ERROR(Reduce(slices));
    }
    return absl::OkStatus();
  }

  // Each process reduces one slice. Its total goes out together with the inputs of the next piece.
  absl::Status ReduceInSlices() {
    const int64_t processes = std::ssize(leaders_);
    for (int64_t start = 0; start < block_;) {
      const int64_t bytes = std::min(kPieceBytes, RoundUp(CeilDiv(block_ - start, processes), kCacheLineBytes));
      Slices slices;
      for (const Member* leader : leaders_) {
        start += slices.emplace_back(Slice{leader, start, std::min(bytes, block_ - start), start}).bytes;
      }
      RETURN_IF_ERROR(Reduce(slices));
      const Slice& own = *std::ranges::find(slices, &Own(), &Slice::owner);
      for (const Slice& slice : slices) {
        if (slice.owner->is_local()) continue;
        Receive(*slice.owner, Own().out + slice.start, slice.bytes);
        Send(*slice.owner, Own().out + own.start, own.bytes);
      }
    }
    RETURN_IF_ERROR(Finish());
    for (const Member& member : members_) {
      if (member.is_local()) Copy(member.out, Own().out, block_);
    }
    return absl::OkStatus();
  }

  Rendezvous& rendezvous_;
  absl::InlinedVector<Member, 8>& members_;
  const int64_t block_;
  const Patience& patience_;
  absl::InlinedVector<const Member*, 8> leaders_;             // The first member in each process, in the group's order.
  absl::InlinedVector<const Member*, 8> leaders_by_process_;  // This one's first.
  int64_t remote_members_ = 0;
  absl::InlinedVector<Processes::Message, 8> messages_;
};

}  // namespace

void Rendezvous::Work(int64_t begin, int64_t end) const {
  const int64_t block = collective.block_bytes();
  const int64_t bytes = end - begin;
  if (bytes == 0) return;
  const auto inputs_at = [&](int64_t offset) { return [this, offset](size_t j) { return members[j].in + offset; }; };
  for (int64_t i = 0; i < std::ssize(members); ++i) {
    if (!members[i].is_local()) continue;
    std::byte* const out = members[i].out + begin;
    switch (collective.kind()) {
      case Collective::kReduce:  // The first local member's total serves all.
        return Fold(*this, inputs_at(begin), out, bytes, [&](int64_t start, int64_t length) {
          for (const Member& member : members) {
            if (member.is_local()) Copy(member.out + begin + start, out + start, length);
          }
        });
      case Collective::kReduceScatter:
        Fold(*this, inputs_at(i * block + begin), out, bytes);
        break;
      case Collective::kPermute:
        if (const int64_t source = collective.SourceOf(members[i].number); source < 0) {
          std::memset(out, 0, bytes);
        } else if (members[source].in) {
          Copy(out, members[source].in + begin, bytes);
        }
        break;
      default:
        const int64_t offset = begin + (collective.kind() == Collective::kExchange ? i * block : 0);
        for (int64_t j = 0; j < std::ssize(members); ++j) {
          if (members[j].in) Copy(out + j * block, members[j].in + offset, bytes);
        }
    }
  }
}

absl::Status WorkAcrossProcesses(Rendezvous& rendezvous, const Patience& patience) try {
  return Exchange(rendezvous, patience).Run();
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("out of memory for what other processes send");
}

}  // namespace xla
