#include "python/bindings/custom_call.h"

#include <vector>

#include "python/bindings/errors.h"
#include "python/bindings/gil.h"
#include "python/bindings/numpy.h"
#include "xla/base/status.h"
#include "xla/runtime/float_mode.h"
#include "xla/runtime/host_memory.h"

namespace xla::python {
namespace {

// The function gets copies, because it may keep them after the program's memory has been reused.
py::object CopyOperands(const CustomCallSite& site, absl::Span<void* const> leaves) {
  void* const* next = leaves.data();
  return BuildTree(Shape(site.operands), [&](const Shape& leaf) -> py::object {
    void* data = *next++;
    if (leaf.IsToken()) return py::none();
    const py::object view = ViewAsNumpy(leaf, data, py::none(), /*writable=*/false);
    return CallPython([&] { return PyObject_CallMethod(view.ptr(), "copy", nullptr); });
  });
}

absl::Status StoreResult(const Shape& expected, py::handle returned, absl::Span<void* const> leaves) {
  const std::vector<Shape> shapes = expected.Leaves();
  if (returned.is_none() && std::ranges::all_of(shapes, &Shape::IsToken)) return absl::OkStatus();
  const HostValue value(returned);
  if (!value.shape.Compatible(expected)) {
    return InvalidArgument("must return ", expected, ", but returned ",
                           returned.is_none() ? "None" : value.shape.ToString());
  }
  for (size_t i = 0; i < shapes.size(); ++i) CopyHostMemory(leaves[i], value.leaves[i], shapes[i].bytes());
  return absl::OkStatus();
}

void Register(std::string_view name, const py::function& function, bool with_config) {
  const auto bind = [shared = Share(function), with_config](const CustomCallSite& site) -> CustomCallKernel {
    return [shared, with_config, site](const RunContext&, absl::Span<void* const> operands,
                                       absl::Span<void* const> results) {
      return RunPythonKernel(shared.get(), site, with_config, /*keep_exception=*/true, operands, results);
    };
  };
  Check(RegisterCustomCall(name, {.bind = bind, .needs_callers_thread = true}));
}

}  // namespace

absl::Status RunPythonKernel(py::handle function, const CustomCallSite& site, bool with_config, bool keep_exception,
                             absl::Span<void* const> operands, absl::Span<void* const> results) {
  const ScopedFloatMode ieee(/*flush_subnormals=*/false);
  absl::Status stored;
  const auto call = [&] {
    py::dict keywords;
    if (with_config) keywords["config"] = py::bytes(site.backend_config);
    const py::object copies = CopyOperands(site, operands);
    const py::object returned = CallPython([&] { return PyObject_Call(function.ptr(), copies.ptr(), keywords.ptr()); });
    stored = StoreResult(site.result, returned, results);
  };
  RETURN_IF_ERROR(WithGil(call, keep_exception));
  return stored;
}

void DefineCustomCalls(py::module_& module) {
  module.def("register_custom_call", Register, py::arg("name"), py::arg("function"), py::kw_only(),
             py::arg("with_config") = false,
             "Makes `function` the custom-call target `name`, for programs compiled from now on.\n\n"
             "It gets the operands as NumPy arrays and returns an array or a tuple of the instruction's shape; None "
             "stands for a token. With `with_config` it also gets the backend_config, as the bytes `config`.");
}

}  // namespace xla::python
