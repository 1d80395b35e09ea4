#include "xla/backends/cuda/runtime/bound_plan.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "xla/base/status.h"

namespace xla::gpu {
namespace {

// Launching a graph costs the host about as much as launching two kernels.
constexpr int64_t kFewestActionsInGraph = 3;
// The trips of a short loop are put together into graphs of about this size.
constexpr int64_t kActionsInLoopGraph = 64;
// About a millisecond of launches before they become a graph, and well short of what fills the driver's queue.
constexpr int64_t kMaxBriefLaunches = 256;
constexpr int64_t kNotBrief = kMaxBriefLaunches + 1;

absl::Status CheckLimits(const Launch& launch, const DeviceDescription& device) {
  const auto refuse = [&](const auto&... parts) {
    return InvalidArgument("kernel ", launch.kernel, " cannot be launched on ", device.model, ": it has ", parts...);
  };
  for (int i = 0; i < 3; ++i) {
    if (launch.blocks[i] < 0 || launch.blocks[i] > device.most_blocks[i]) {
      return refuse("a grid of ", absl::StrJoin(launch.blocks, "x"), " blocks");
    }
    if (launch.threads[i] < 1 || launch.threads[i] > device.most_threads[i]) {
      return refuse("blocks of ", absl::StrJoin(launch.threads, "x"), " threads");
    }
  }
  if (Product(launch.threads) > device.threads_per_block) return refuse(Product(launch.threads), " threads in a block");
  const int64_t arguments = std::ssize(launch.buffers) + std::ssize(launch.scalars);
  return arguments * 8 > kMaxKernelArgumentBytes ? refuse(arguments, " arguments") : absl::OkStatus();
}

std::vector<BufferAddress> AddressesOf(const Segment::Action& action) {
  if (const auto* bound = std::get_if<BoundLaunch>(&action)) return bound->launch.buffers;
  if (const auto* copy = std::get_if<Copy>(&action)) return {copy->to, copy->from};
  return std::get<BoundCall>(action).buffers;
}

class Binder {
 public:
  Binder(Plan& plan, std::vector<HostCallTarget> sites, const Context& device)
      : plan_(plan), sites_(std::move(sites)), device_(device), launches_(plan.sequences.size()) {
    bound_.sequences.resize(plan.sequences.size());
  }

  absl::StatusOr<BoundPlan> Run() && {
    bound_.main = plan_.main;
    ASSIGN_OR_RETURN(const int64_t launches, BindSequence(plan_.main));
    bound_.is_brief = launches <= kMaxBriefLaunches;
    for (std::vector<Operation>& sequence : bound_.sequences) {
      for (Operation& operation : sequence) {
        if (auto* segment = std::get_if<Segment>(&operation)) PlanGraph(*segment);
      }
    }
    bound_.constants = std::move(plan_.constants);
    for (const Literal& constant : bound_.constants) {
      bound_.constant_offsets.push_back(bound_.constant_bytes);
      bound_.constant_bytes += RoundUp(constant.shape().bytes(), kBufferAlignment);
    }
    return std::move(bound_);
  }

 private:
  using Operations = std::vector<Operation>;

  // Returns how many launches it makes, up to kNotBrief, which also stands for a wait.
  absl::StatusOr<int64_t> BindSequence(int number) {
    if (launches_[number]) return *launches_[number];
    Operations operations;
    int64_t total = 0;
    for (Step& step : plan_.sequences[number]) {
      ASSIGN_OR_RETURN(const int64_t launches, std::visit([&](auto& each) { return Add(each, operations); }, step));
      total = std::min(total + launches, kNotBrief);
    }
    bound_.sequences[number] = std::move(operations);
    return *(launches_[number] = total);
  }

  static int64_t Append(Segment::Action action, Operations& operations) {
    const auto* last = operations.empty() ? nullptr : std::get_if<Segment>(&operations.back());
    if (!last || last->repeats != 1) operations.emplace_back(Segment());
    std::get<Segment>(operations.back()).actions.push_back(std::move(action));
    return 1;
  }

  absl::StatusOr<int64_t> Add(Launch& launch, Operations& operations) {
    RETURN_IF_ERROR(CheckLimits(launch, device_.description()));
    if (Contains(launch.blocks, 0)) return 0;
    const auto [entry, is_new] = kernel_numbers_.try_emplace(launch.kernel, bound_.kernels.size());
    if (is_new) bound_.kernels.push_back(launch.kernel);
    return Append(BoundLaunch{std::move(launch), entry->second}, operations);
  }

  static absl::StatusOr<int64_t> Add(const Copy& copy, Operations& operations) {
    return copy.bytes == 0 || copy.to == copy.from ? 0 : Append(copy, operations);
  }

  static absl::StatusOr<int64_t> Add(const Seed& seed, Operations& operations) {
    operations.emplace_back(seed);
    return 2;
  }

  absl::StatusOr<int64_t> Add(const Conditional& conditional, Operations& operations) {
    for (int branch : conditional.branches) RETURN_IF_ERROR(BindSequence(branch).status());
    operations.emplace_back(conditional);
    return kNotBrief;
  }

  absl::StatusOr<int64_t> Add(While loop, Operations& operations) {
    ASSIGN_OR_RETURN(const int64_t launches, BindSequence(loop.body));
    if (!loop.trip_count) {
      RETURN_IF_ERROR(BindSequence(loop.condition).status());
      operations.emplace_back(loop);
      return kNotBrief;
    }
    const int64_t trips = *loop.trip_count;
    if (trips <= 0 || launches == 0) return 0;
    const Operations& body = bound_.sequences[loop.body];
    const auto* only = body.size() == 1 ? std::get_if<Segment>(body.data()) : nullptr;
    const int64_t together = only && only->repeats == 1 ? kActionsInLoopGraph / std::ssize(only->actions) : 0;
    if (together > 1) {
      Segment several = *only;
      several.repeats = trips % together;
      if (several.repeats > 0) operations.emplace_back(several);
      several.repeats = together;
      loop.body = static_cast<int>(bound_.sequences.size());
      loop.trip_count = trips / together;
      bound_.sequences.push_back({std::move(several)});
    }
    if (*loop.trip_count > 0) operations.emplace_back(loop);
    return launches * std::min(trips, kNotBrief);
  }

  absl::StatusOr<int64_t> Add(const Call& call, Operations& operations) {
    const HloInstruction& instruction = *call.instruction;
    if (IsLibraryCall(instruction)) return AddLibraryCall(call, operations);
    const int64_t site = instruction.integer(Attr::kSite);
    if (site < 1 || site > std::ssize(sites_)) return Internal(instruction.Where(), ": was never bound");
    HostCall bound{instruction.opcode(), sites_[site - 1]};
    const auto lay_out = [&](const Shape& shape, absl::Span<const BufferAddress> addresses, auto& leaves) {
      for (const Shape& leaf : shape.Leaves()) {
        leaves.push_back({addresses[leaves.size()], leaf.bytes(), bound.bytes});
        bound.bytes += RoundUp(leaf.bytes(), DeviceMemoryAllocator::kAlignment);
      }
    };
    for (const HloInstruction* operand : instruction.operands())
      lay_out(operand->shape(), call.operands, bound.operands);
    lay_out(instruction.shape(), call.results, bound.results);
    operations.emplace_back(std::move(bound));
    return kNotBrief;
  }

  absl::StatusOr<int64_t> AddLibraryCall(const Call& call, Operations& operations) const {
    const HloInstruction& x = *call.instruction;
    absl::StatusOr<std::shared_ptr<LibraryCall>> prepared = PrepareLibraryCall(device_, x);
    RETURN_IF_ERROR(WithPrefix(prepared.status(), x.Where(), ": "));
    const bool adds_to_result = IsGemm(x) && !x.ints(Attr::kOutputAliases).empty();
    const int64_t copies =
        adds_to_result ? *Add(Copy{call.results[0], call.operands[2], x.shape().bytes()}, operations) : 0;
    BoundCall bound = {*std::move(prepared), call.operands};
    bound.buffers.insert(bound.buffers.end(), call.results.begin(), call.results.end());
    return copies + Append(std::move(bound), operations);
  }

  void PlanGraph(Segment& segment) {
    if (std::ssize(segment.actions) * segment.repeats < kFewestActionsInGraph) return;
    segment.graph = bound_.graph_count++;
    absl::flat_hash_set<std::pair<int, int64_t>> seen;
    for (const Segment::Action& action : segment.actions) {
      for (BufferAddress address : AddressesOf(action)) {
        if (address.space == BufferAddress::kConstant) continue;  // They never move.
        if (address.space == BufferAddress::kTemporary) address.index = 0;
        if (seen.emplace(address.space, address.index).second) segment.bases.push_back(address);
      }
    }
  }

  Plan& plan_;
  const std::vector<HostCallTarget> sites_;
  const Context& device_;
  BoundPlan bound_;
  std::vector<std::optional<int64_t>> launches_;  // Of each sequence that has been bound.
  absl::flat_hash_map<std::string, int> kernel_numbers_;
};

}  // namespace

absl::StatusOr<BoundPlan> Bind(Plan plan, std::vector<HostCallTarget> sites, const Context& device) {
  return Binder(plan, std::move(sites), device).Run();
}

}  // namespace xla::gpu
