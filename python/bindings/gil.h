// Leaving and entering the interpreter, with Ctrl-C and the end of the process in mind.
#pragma once

#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "python/bindings/topics.h"
#include "xla/runtime/wait.h"

namespace xla::python {

using Timeout = std::optional<double>;  // In seconds.
using Waiting = absl::FunctionRef<absl::Status(const WaitOptions& options)>;

// Called once, on import.
void WatchProcess();

// These three release the GIL while `body` runs, and raise its error. In the first, a signal handler that raises an
// exception stops a compilation.
void WithoutGil(absl::FunctionRef<absl::Status()> body);
// The options end the wait when a signal handler raises an exception, which is then passed on.
void WaitForFeed(Timeout timeout, Waiting body);
// So do these, and the work that this thread was waiting for is then cancelled.
void WaitForWork(Timeout timeout, Waiting body);

// Lets Ctrl-C stop what the PJRT plugin does for the main thread.
void InterruptPlugin();

// Runs `body` with the GIL, from any thread. Fails if it raises (see ToStatus), or if Python is shutting down.
absl::Status WithGil(absl::FunctionRef<void()> body, bool keep_exception = false);

// For a call of the C API that may let go of the GIL, and returns a new reference or null. If Python shuts down
// meanwhile, the thread stops inside this function.
py::object CallPython(absl::FunctionRef<PyObject*()> call);

// A reference that any thread may drop.
std::shared_ptr<PyObject> Share(py::object object);

}  // namespace xla::python
