// Leaving and entering the interpreter, with Ctrl-C and the end of the process in mind.
#pragma once

#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "python/bindings/ctrl_c.h"
#include "python/bindings/topics.h"
#include "xla/runtime/stream.h"

namespace xla::python {

using Timeout = std::optional<double>;  // In seconds.
using pjrt::Waiting;

// Called once, on import.
void WatchProcess();

// Whether this is the thread that runs signal handlers.
bool IsMainThread();

// These three release the GIL while `body` runs, and raise its error. In the first, a signal handler that raises an
// exception stops a compilation.
void WithoutGil(absl::FunctionRef<absl::Status()> body);
// The options end the wait when a signal handler raises an exception, which is then passed on.
void WaitForFeed(Timeout timeout, Waiting body);
// So do these, and the work that this thread was waiting for is then cancelled, unless donating_runs spares it.
void WaitForWork(Timeout timeout, Waiting body, OnCtrlC response = OnCtrlC::kInterrupt);
// For a `body` that calls Stream::Launch, and so may block.
void QueueOn(const Stream& stream, absl::FunctionRef<void(const WaitOptions&)> body);

// Lets Ctrl-C stop what the PJRT plugin does for the main thread.
void InterruptPlugin();

// Runs `body` with the GIL, from any thread. Fails if it raises, with the exception's text, or if Python is
// shutting down. `keep_exception` gives the exception to CallbackExceptions.
absl::Status WithGil(absl::FunctionRef<void()> body, bool keep_exception = false);

// For a call of the C API that may let go of the GIL, and returns a new reference or null. If Python shuts down
// meanwhile, the thread stops inside this function.
py::object CallPython(absl::FunctionRef<PyObject*()> call);

// A reference that any thread may drop.
std::shared_ptr<PyObject> Share(py::object object);

}  // namespace xla::python
