#include "xla/backends/cpu/runtime/plan.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace xla::cpu {

std::string ToString(const Plan& plan) {
  constexpr std::array kActions = {"function",  "copy",      "parallel-loop", "concurrent", "seed",
                                   "device-id", "host-call", "communicate",   "matrices",   "sparse-product",
                                   "contract",  "scan",      "fft",           "sort",       "topk"};
  static_assert(kActions.size() == std::variant_size_v<Step::Action>);
  const auto address_text = [](std::string* out, BufferAddress address) {
    constexpr std::array kSpaces = {"temporary+", "argument", "result", "constant", "local+"};
    absl::StrAppend(out, kSpaces[address.space], address.index);
  };
  const auto step_text = [](std::string* out, const step::Concurrent::Member& member) {
    absl::StrAppend(out, member.step);
  };
  std::string text =
      absl::StrCat("temporary bytes: ", plan.temporary_bytes, "\nmain: ", absl::StrJoin(plan[plan.main], " "), "\n");
  for (int number = 0; const Step& each : plan[plan.steps]) {
    const auto* call = std::get_if<step::CallFunction>(&each.action);
    const auto* copy = std::get_if<step::Copy>(&each.action);
    const auto* loop = std::get_if<step::ParallelLoop>(&each.action);
    const auto* concurrent = std::get_if<step::Concurrent>(&each.action);
    absl::StrAppend(&text, "step ", number++, ": ", kActions[each.action.index()], call ? " " : "",
                    call ? plan.function_names[call->function] : "", "(",
                    absl::StrJoin(plan[each.buffers], ", ", address_text), ")",
                    call         ? absl::StrCat(" tasks=", call->tasks)
                    : copy       ? absl::StrCat(" bytes=", copy->bytes)
                    : loop       ? absl::StrCat(" trips=", loop->trips, " local_bytes=", loop->local_bytes,
                                                " body=", absl::StrJoin(plan[loop->body], " "))
                    : concurrent ? absl::StrCat(" steps=", absl::StrJoin(plan[concurrent->members], " ", step_text))
                                 : "",
                    "\n");
  }
  return text;
}

}  // namespace xla::cpu
