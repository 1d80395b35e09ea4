#include "xla/client/replicated_run.h"

#include <algorithm>
#include <iterator>
#include <string>

#include "xla/base/stack.h"
#include "xla/base/status.h"
#include "xla/collectives/processes.h"

namespace xla {
namespace {

// Devices that already have a thread for each processor would only take the workers from each other.
ThreadPool& PoolFor(int64_t threads) {
  static auto* const alone = new ThreadPool(1);
  return threads >= ThreadPool::Default().size() ? *alone : ThreadPool::Default();
}

}  // namespace

absl::StatusOr<std::vector<Device*>> ReplicatedRun::ChooseDevices(const LoadedProgram& program,
                                                                  absl::Span<const int> ordinals,
                                                                  size_t argument_lists) {
  const auto count = static_cast<size_t>(program.info().grid.size());
  const std::string need = absl::StrCat(program.info().name, " runs on ", count, count == 1 ? " device" : " devices");
  if (argument_lists != count) return InvalidArgument(need, ", but got arguments for ", argument_lists);
  if (!ordinals.empty() && ordinals.size() != count) return InvalidArgument(need, ", but was given ", ordinals.size());
  if (count > static_cast<size_t>(program.platform().VisibleDeviceCount())) {
    return InvalidArgument(need, ", but platform ", program.platform().Name(), " has ",
                           program.platform().VisibleDeviceCount(),
                           "; set --xla_force_host_platform_device_count in XLA_FLAGS");
  }
  std::vector<Device*> devices;
  std::vector<bool> taken(program.platform().VisibleDeviceCount());
  for (size_t i = 0; i < count; ++i) {
    ASSIGN_OR_RETURN(Device * device, program.platform().FindDevice(ordinals.empty() ? i : ordinals[i]));
    if (taken[device->ordinal()]) return InvalidArgument(need, ", but was given ", device->ToString(), " twice");
    taken[device->ordinal()] = true;
    devices.push_back(device);
  }
  return devices;
}

ReplicatedRun::ReplicatedRun(const LoadedProgram& program, absl::Span<const Part> parts,
                             absl::Span<const DevicePlace> places)
    : program_(program.shared_from_this()),
      parts_(parts.begin(), parts.end()),
      places_(places.begin(), places.end()),
      timeout_(CollectiveTimeout()) {
  if (!places.empty()) return;
  for (const Part& part : parts) places_.push_back({.id = part.device->ordinal()});
}

bool ReplicatedRun::TalksToOtherProcesses() const {
  return program_->has_collectives() && parts_.size() < places_.size();
}

absl::StatusOr<Event> ReplicatedRun::Start(const Stream& stream, const WaitOptions& wait) && {
  // A lone device may be a GPU.
  if (places_.size() == 1) return program_->Enqueue(stream, parts_[0].arguments, parts_[0].results, {}, wait);
  bool is_ready = true;
  for (const Part& part : parts_) {
    RETURN_IF_ERROR(program_->Prepare(*part.device, part.arguments, part.results, {}, /*with_others=*/true).status());
    for (const BufferRef& argument : part.arguments) is_ready &= !argument || argument->ready().HasSucceeded();
  }
  std::atomic<bool> stop{false};
  if (program_->needs_callers_thread()) {
    RETURN_IF_ERROR(stream.Drain(wait));
    const Interrupter::Link link(wait.interrupter, stop);
    RETURN_IF_ERROR(Execute(/*take_turns=*/false, stop));
  } else if (program_->info().is_brief && is_ready && !TalksToOtherProcesses() && stream.Query()) {
    RETURN_IF_ERROR(Execute(/*take_turns=*/true, stop));
  } else {
    return std::move(*this).Submit(stream);
  }
  return Event();
}

Event ReplicatedRun::Submit(const Stream& stream) && {
  const size_t arguments = program_->parameter_leaves().size();
  const size_t results = program_->result_leaves().size();
  buffers_.reserve(parts_.size() * (arguments + results));  // So that the spans stay valid.
  std::vector<absl::Span<BufferRef>> callers_results;
  for (Part& part : parts_) {
    BufferRef* const own = buffers_.data() + buffers_.size();
    std::ranges::move(part.arguments, std::back_inserter(buffers_));
    std::ranges::copy(callers_results.emplace_back(part.results), std::back_inserter(buffers_));
    part = {part.device, {own, arguments}, {own + arguments, results}, part.ordinal};
  }
  const bool has_feeds = program_->has_feeds();
  const bool has_effects = program_->has_effects_;
  auto task = [run = std::move(*this)](const std::atomic<bool>& cancelled) {
    // A device that fails cancels the task, which stops the loops and the feeds of the others too.
    return run.Execute(run.program_->info().is_brief && !run.TalksToOtherProcesses(),
                       const_cast<std::atomic<bool>&>(cancelled));
  };
  Event event =
      stream.queue()->Enqueue({.run = std::move(task), .waiter_may_run = !has_feeds, .has_effects = has_effects});
  for (const absl::Span<BufferRef> buffers : callers_results) {
    for (const BufferRef& result : buffers) result->set_ready(event);
  }
  return event;
}

absl::Status ReplicatedRun::Execute(bool take_turns, std::atomic<bool>& stop) const {
  // Before any device starts, so that no turn is spent waiting. Other processes must still hear of a failure.
  absl::Status arguments;
  for (const Part& part : parts_) {
    for (const BufferRef& argument : part.arguments) {
      if (argument && arguments.ok() && !argument->ready().HasSucceeded())
        arguments = argument->ready().WaitAsDependency(WaitOptions::Unless(stop));
    }
  }
  if (!arguments.ok() && !TalksToOtherProcesses()) return arguments;
  ThreadPool& pool = PoolFor(take_turns ? 1 : std::ssize(parts_));
  const TeamOptions options = {program_->info().grid, places_, take_turns, TalksToOtherProcesses(), timeout_};
  const int64_t run_id = LoadedProgram::NewRunId();
  const auto run_device = [&](int local, Communicator& communicator) {
    const Part& part = parts_[local];
    const auto run = [&] {
      return program_->Execute(
          {*part.device, program_->platform().allocator(), pool, part.ordinal, &communicator, run_id}, part.arguments,
          part.results, stop);
    };
    return !arguments.ok() ? arguments : wrapper_ ? wrapper_(run) : run();
  };
  return WithLargeStack([&] { return RunTogether(options, stop, run_device); });
}

}  // namespace xla
