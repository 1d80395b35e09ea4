#include "python/bindings/exit.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <thread>

#include "python/bindings/gil.h"
#include "xla/runtime/exit.h"
#include "xla/runtime/host_queue.h"

namespace xla::python {
namespace {

// How long the end of the process waits for cancelled work to stop.
constexpr std::chrono::milliseconds kPatienceAtExit{500};

std::atomic<int> busy_threads{0};
std::atomic<bool> is_exiting{false};
thread_local std::optional<bool> is_daemon_thread;

// Unlike threading.current_thread, this does not adopt a thread that Python did not start.
bool AskIfDaemon() {
  for (const py::handle thread : py::module_::import("threading").attr("enumerate")()) {
    if (py::int_(PyThread_get_thread_ident()).equal(thread.attr("ident"))) return thread.attr("daemon").cast<bool>();
  }
  return false;
}

// Runs while the interpreter is whole, after it has joined its threads.
void FinishWork() {
  is_exiting = true;
  try {
    WaitForFeed(std::nullopt, [](const WaitOptions& wait) {
      FinishTasksWithEffects([&] { return wait.is_cancelled && wait.is_cancelled(); });
      return absl::OkStatus();
    });
  } catch (const py::error_already_set& error) {
    CancelAllTasks();
    if (!error.matches(PyExc_KeyboardInterrupt)) throw;
  }
  for (const absl::Status& failure : HostQueue::AllFailures()) {
    if (absl::IsCancelled(failure)) continue;
    PySys_FormatStderr("ferrule: queued work failed, and nothing waited for it: %s\n",
                       std::string(failure.message()).c_str());
  }
}

// Runs after the interpreter has gone, so no new work can come.
void StopWork() {
  for (const auto deadline = Clock::now() + kPatienceAtExit; Clock::now() < deadline;) {
    if (CancelAllTasks() && busy_threads == 0) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  // The destructors of libraries would free what that work is using, so the process ends before they run.
  on_exit(
      [](int status, void*) {
        std::fflush(nullptr);
        _exit(status);
      },
      nullptr);
}

}  // namespace

void WatchExit() {
  pthread_atfork(nullptr, nullptr, [] {
    busy_threads = 0;
    SetDaemonThread(false);  // It is the child's main thread.
  });
  py::module_::import("atexit").attr("register")(py::cpp_function(FinishWork));
  Py_AtExit(StopWork);
}

void NoteThread() {
  if (is_daemon_thread) return;
  if (IsMainThread()) return SetDaemonThread(false);
  WithGil([] { SetDaemonThread(AskIfDaemon()); }).IgnoreError();
}

bool IsDaemonThread() {
  NoteThread();
  return is_daemon_thread.value_or(true);
}

void SetDaemonThread(bool is_daemon) {
  is_daemon_thread = is_daemon;
  HostQueue::SetThreadIsDaemon(is_daemon);
}

bool IsAbandoned() { return is_exiting && is_daemon_thread.value_or(false); }

BusyThread::BusyThread() { ++busy_threads; }
BusyThread::~BusyThread() { --busy_threads; }

}  // namespace xla::python
