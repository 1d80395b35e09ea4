// A timeline of the runs of all programs, whenever they were compiled. Any thread may call.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "xla/ir/module.h"

namespace xla {

// What a step of a program is shown as.
struct TraceLabel {
  static TraceLabel Of(const HloInstruction& x);

  std::string name;            // "sort".
  std::string operation = {};  // The front end's full name for it: "jit(step)/sort".
  std::string source = {};     // "model.py:12".
  auto operator<=>(const TraceLabel&) const = default;
};

struct Trace {
  struct Event {
    size_t kind;
    int64_t start, duration;  // In nanoseconds, of the wall clock.
  };
  using Kind = std::pair<std::string, TraceLabel>;  // With the name of its program.

  // Drops what was recorded before.
  static void Start();
  static Trace Stop();
  static bool IsOn();
  // For something that this thread began at `start`, and has just ended.
  static void Record(std::string_view program, const TraceLabel& label, int64_t start);
  static int64_t Now();

  std::map<Kind, size_t> kinds;                     // Each with its number.
  std::map<int64_t, std::vector<Event>> by_thread;  // Only the first million in all.
};

}  // namespace xla
