#include "xla/executable/trace.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "xla/runtime/threads.h"

namespace xla {
namespace {

constexpr int64_t kMaxEvents = 1'000'000;  // Viewers drop the rest anyway.

constinit std::atomic<int64_t> events_left{0};

struct Recorder {
  static Recorder& Get() {
    static auto* const recorder = new Recorder;
    return *recorder;
  }

  ForkSafeMutex mutex;
  Trace trace;
};

Trace Restart(int64_t events) {
  const std::scoped_lock lock(Recorder::Get().mutex);
  events_left = events;
  return std::exchange(Recorder::Get().trace, {});
}

}  // namespace

TraceLabel TraceLabel::Of(const HloInstruction& x) {
  if (!x.origin() || x.origin()->op_name.empty()) return {std::string(x.name()), "", ""};
  const Origin& origin = *x.origin();
  return {origin.op_name.substr(origin.op_name.rfind('/') + 1), origin.op_name,
          origin.source_file.empty() ? "" : absl::StrCat(origin.source_file, ":", origin.source_line)};
}

void Trace::Start() { Restart(kMaxEvents); }
Trace Trace::Stop() { return Restart(0); }
bool Trace::IsOn() { return events_left.load(std::memory_order_relaxed) > 0; }
int64_t Trace::Now() { return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count(); }

void Trace::Record(std::string_view program, const TraceLabel& label, int64_t start) {
  if (!IsOn()) return;
  const int64_t end = Now();
  const std::scoped_lock lock(Recorder::Get().mutex);
  if (events_left-- <= 0) return;
  Trace& trace = Recorder::Get().trace;
  const size_t kind = trace.kinds.try_emplace({std::string(program), label}, trace.kinds.size()).first->second;
  trace.by_thread[syscall(SYS_gettid)].push_back({kind, start, end - start});
}

}  // namespace xla
