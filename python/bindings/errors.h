// Statuses become Python exceptions, and back. Everything here needs the GIL.
#pragma once

#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "python/bindings/topics.h"

namespace xla::python {

// Raises ferrule.Error, or the subclass for the status's code. A `cause` such as KeyboardInterrupt is raised itself.
[[noreturn]] void Raise(const absl::Status& status, py::object cause = {});

inline void Check(const absl::Status& status) {
  if (!status.ok()) [[unlikely]] {
    Raise(status);
  }
}

template <typename T>
T Unwrap(absl::StatusOr<T> value) {
  Check(value.status());
  return *std::move(value);
}

// The exceptions of the custom calls of one run, whose status carries only their text.
class CallbackExceptions {
 public:
  // While it lives, the calling thread's exceptions go to `target`. Neither this nor Current needs the GIL.
  class Scope {
   public:
    explicit Scope(CallbackExceptions* target);
    ~Scope();

    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    CallbackExceptions* outer_;
  };

  static CallbackExceptions* Current();
  // False if this thread is in no scope.
  static bool Keep(const py::error_already_set& error);

  // Null if there is none.
  py::object CauseOf(const absl::Status& status) const;

 private:
  std::vector<py::error_already_set> errors_;
};

// Runs the body of a function that CPython calls directly. Returns its new reference, or null with an exception set.
PyObject* CatchingExceptions(absl::FunctionRef<py::object()> body);

}  // namespace xla::python
