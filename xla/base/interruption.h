// Stops a long compilation.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace xla {

// Belongs to the thread that made it.
//
//   Interruption deadline([&] { return absl::Now() > end; });
//   absl::Status status = deadline.During([&] { return (executable = client->Compile(text)).status(); });
class Interruption {
 public:
  // `is_requested` is asked about ten times a second, on this thread and with no lock held.
  explicit Interruption(std::function<bool()> is_requested);

  // Runs `work`, in which reading, building and compiling a program may end early. The result is then CANCELLED.
  absl::Status During(absl::FunctionRef<absl::Status()> work);

  // The one whose During this thread is in, or null.
  static Interruption* Current();
  // Any thread may call. The others learn only what the owner has found.
  bool Requested();

 private:
  std::function<bool()> is_requested_;
  const std::thread::id owner_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point next_question_;
  std::atomic<bool> requested_{false};
};

// For loops whose trips follow the size of a program; it takes a few nanoseconds. Passes have no error path through
// their rules, so this unwinds the stack up to During, as lack of memory does. Not for use under LLVM's frames.
void StopIfInterrupted();

}  // namespace xla
