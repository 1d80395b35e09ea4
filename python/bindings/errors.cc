#include "python/bindings/errors.h"

#include <new>
#include <string>

namespace xla::python {
namespace {

py::handle error_type;
py::handle timeout_type;
py::handle out_of_memory_type;

thread_local CallbackExceptions* current_exceptions = nullptr;

py::handle DefineError(py::module_& module, const std::string& name, const char* doc, py::handle bases) {
  const py::handle type = PyErr_NewExceptionWithDoc(("ferrule." + name).c_str(), doc, bases.ptr(), nullptr);
  if (!type) throw py::error_already_set();
  module.add_object(name.c_str(), type);
  return type;
}

}  // namespace

void Raise(const absl::Status& status, py::object cause) {
  if (cause && !py::isinstance(cause, PyExc_Exception)) {
    py::set_error(py::type::handle_of(cause), cause);
    throw py::error_already_set();
  }
  const py::handle type = absl::IsDeadlineExceeded(status)    ? timeout_type
                          : absl::IsResourceExhausted(status) ? out_of_memory_type
                                                              : error_type;
  // A message may quote a piece of bad input.
  const py::object error = type(py::bytes(status.message()).attr("decode")("utf-8", "backslashreplace"));
  if (cause) PyException_SetCause(error.ptr(), cause.release().ptr());
  py::set_error(type, error);
  throw py::error_already_set();
}

CallbackExceptions::Scope::Scope(CallbackExceptions* target) : outer_(std::exchange(current_exceptions, target)) {}
CallbackExceptions::Scope::~Scope() { current_exceptions = outer_; }

CallbackExceptions* CallbackExceptions::Current() { return current_exceptions; }

bool CallbackExceptions::Keep(const py::error_already_set& error) {
  if (!current_exceptions) return false;
  if (error.trace()) PyException_SetTraceback(error.value().ptr(), error.trace().ptr());
  current_exceptions->errors_.push_back(error);
  return true;
}

py::object CallbackExceptions::CauseOf(const absl::Status& status) const {
  py::object cause;
  for (const py::error_already_set& error : errors_) {
    if (!error.matches(PyExc_Exception)) return error.value();
    if (!cause && status.message().ends_with(error.what())) cause = error.value();  // Several devices may have raised.
  }
  return cause;
}

PyObject* CatchingExceptions(absl::FunctionRef<py::object()> body) {
  try {
    return body().release().ptr();
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    py::set_error(out_of_memory_type, "out of memory");
  } catch (const std::exception& error) {
    py::set_error(error_type, error.what());
  }
  return nullptr;
}

void DefineErrors(py::module_& module) {
  error_type = DefineError(module, "Error", "A bad program, a wrong argument, or a run that failed.", PyExc_Exception);
  timeout_type = DefineError(module, "Timeout", "A wait ran out of time. What it waited for is unharmed.",
                             py::make_tuple(error_type, py::handle(PyExc_TimeoutError)));
  out_of_memory_type = DefineError(module, "OutOfMemory", "There was not enough memory.",
                                   py::make_tuple(error_type, py::handle(PyExc_MemoryError)));
  py::register_local_exception_translator([](std::exception_ptr exception) {
    try {
      std::rethrow_exception(std::move(exception));
    } catch (const std::bad_alloc&) {
      py::set_error(out_of_memory_type, "out of memory");
    }
  });
}

}  // namespace xla::python
