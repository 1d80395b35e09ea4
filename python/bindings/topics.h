// Each file of bindings adds its names to the module.
#pragma once

#include "pybind11/pybind11.h"

namespace xla::python {

namespace py = pybind11;

void DefineErrors(py::module_& module);
void DefineDevices(py::module_& module);
void DefineStreams(py::module_& module);
void DefineArrays(py::module_& module);
void DefineDlpack(py::module_& module);
void DefineBuilder(py::module_& module);
void DefineExecutables(py::module_& module);
void DefineCustomCalls(py::module_& module);
void DefineExport(py::module_& module);
void DefineJaxPlugin(py::module_& module);
void DefineInspection(py::module_& module);

// Adds a method or a read-only attribute to a type that pybind11 did not make.
template <typename Function, typename... Extra>
void AddMethod(py::handle type, const char* name, Function function, const Extra&... extra) {
  type.attr(name) = py::cpp_function(std::move(function), py::name(name), py::is_method(type), extra...);
}

template <typename Function>
void AddProperty(py::handle type, const char* name, Function getter, const char* doc) {
  const py::handle property(reinterpret_cast<PyObject*>(&PyProperty_Type));
  type.attr(name) = property(py::cpp_function(std::move(getter)), py::none(), py::none(), doc);
}

}  // namespace xla::python
