#include "xla/backends/cpu/schedule/schedule.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace xla::cpu {
namespace {

using absl::StrAppend;

std::string NameOf(const Axis& axis) {
  return absl::StrCat(axis.is_reduced ? "r" : "i", absl::StrJoin(axis.dims, "*"));
}

std::string ToString(const LoopSchedule& loops) {
  std::string text = "  loops=" + absl::StrJoin(loops.axes, ",", [](std::string* out, const Axis& axis) {
                       StrAppend(out, NameOf(axis), ":", axis.extent, axis.is_dynamic ? "+" : "");
                     });
  if (loops.vector_axis >= 0) {
    const Axis& vector = loops.axes[loops.vector_axis];
    StrAppend(&text, " vector=", NameOf(vector), "/", loops.lanes);
    if (vector.period > 1) StrAppend(&text, " period=", vector.period);
    if (vector.is_dynamic || vector.extent % loops.lanes != 0)
      StrAppend(&text, " tail=", loops.tail == Tail::kPeel ? "peel" : "shift");
  }
  if (loops.transposed_axis >= 0) StrAppend(&text, " transpose=", NameOf(loops.axes[loops.transposed_axis]));
  if (loops.jammed_axis >= 0) StrAppend(&text, " jam=", NameOf(loops.axes[loops.jammed_axis]), "/", loops.jam);
  if (loops.prefetches_outputs) text += " prefetch_outputs";
  if (loops.rolls_squares || loops.rolls_epilogue) text += " rolled";
  if (loops.interleaves) StrAppend(&text, " interleave=", NameOf(loops.axes.back()));
  for (const auto [first, last] : loops.partitions) StrAppend(&text, " partition=", first, "..", last);
  for (const auto& [dim, range] : loops.interior) StrAppend(&text, " interior=i", dim, ":", range.min, "..", range.max);
  for (const Axis& axis : loops.axes) StrAppend(&text, axis.is_record ? " record=" + NameOf(axis) : "");
  if (!loops.prefetched.empty()) StrAppend(&text, " prefetch={", absl::StrJoin(loops.prefetched, ","), "}");
  if (loops.first_unrolled < std::ssize(loops.axes))
    StrAppend(&text, " unroll=", NameOf(loops.axes[loops.first_unrolled]));
  if (loops.sweeps_rows) text += " sweep";
  if (loops.holds_runs) text += " runs";
  if (loops.accumulators > 1) StrAppend(&text, " accumulators=", loops.accumulators);
  return text + "\n";
}

}  // namespace

int64_t RecordLength(const loops::IndexPool& pool, loops::Index offset, IntSpan strides) {
  int64_t length = strides.empty() ? 1 : std::ranges::max(strides);
  for (const auto [atom, factor] : pool[offset].terms) length = std::gcd(length, factor);
  return length;
}

Domain DomainOfTask(const TaskCut& tasks, IntSpan space) {
  Domain domain = {ToInts(space)};
  if (tasks.dims.empty()) return domain;
  const int64_t last = tasks.dims.back(), chunk = tasks.extents[0] / space[0];
  for (const int64_t dim : tasks.dims) domain.extents[dim] = 1;
  const bool is_whole = tasks.extents[last] / tasks.block == 1;
  domain.extents[last] = (is_whole ? tasks.extents[last] : tasks.block) / chunk;
  if (!is_whole && tasks.extents[last] % tasks.block != 0) domain.dynamic_dim = static_cast<int>(last);
  return domain;
}

std::string ToString(const Schedule& schedule) {
  const TaskCut& tasks = schedule.tasks;
  std::string text = absl::StrCat(tasks.is_serial ? "blocks=" : "tasks=", tasks.count);
  if (!tasks.dims.empty()) StrAppend(&text, " cut={", absl::StrJoin(tasks.dims, ","), "}/", tasks.block);
  if (tasks.owned_dim >= 0) StrAppend(&text, " rows_of_output=", tasks.owned_dim);
  StrAppend(&text, " cycles=", std::llround(schedule.cycles), "\n");
  for (const LoopSchedule& loops : schedule.nests) text += ToString(loops);
  return text;
}

}  // namespace xla::cpu
