// What `ferrule export` needs from the core.
#include "xla/export/export.h"

#include <memory>
#include <string>
#include <string_view>

#include "python/bindings/errors.h"
#include "python/bindings/gil.h"
#include "xla/base/status.h"
#include "xla/builder/xla_computation.h"
#include "xla/machine/machine.h"

namespace xla::python {
namespace {

// (element type, dimensions) for each array in `shape`.
py::list Arrays(const Shape& shape) {
  py::list arrays;
  for (const Shape& leaf : shape.Leaves()) {
    if (leaf.IsToken()) continue;
    py::list dimensions;
    for (const int64_t size : leaf.dimensions()) dimensions.append(size);
    arrays.append(py::make_tuple(TypeName(leaf.element_type()), dimensions));
  }
  return arrays;
}

py::dict ExportProgram(const XlaComputation& program, std::string_view function, const std::string& instruction_set,
                       bool flush_subnormals, std::string_view runtime) {
  const std::unique_ptr<HloModule> module = program.module()->Clone();
  const ProgramShape shape = module->entry_computation()->program_shape();
  ExportedLibrary library;
  WithoutGil([&]() -> absl::Status {
    const CompileOptions options = {.instruction_set = instruction_set, .flush_subnormals = flush_subnormals};
    ASSIGN_OR_RETURN(library, Export(*module, function, options, runtime));
    return absl::OkStatus();
  });
  return py::dict(py::arg("archive") = py::bytes(library.archive), py::arg("module") = py::bytes(module->name()),
                  py::arg("instruction_set") = library.instruction_set,
                  py::arg("workspace_bytes") = library.workspace_bytes,
                  py::arg("arguments") = Arrays(Shape(shape.parameters)), py::arg("results") = Arrays(shape.result));
}

}  // namespace

void DefineExport(py::module_& module) {
  module.def("export", ExportProgram);
  module.def("instruction_sets", [] {
    py::dict triples;
    for (const Machine& machine : AllCpuMachines()) triples[py::str(machine.name)] = machine.triple;
    return triples;
  });
}

}  // namespace xla::python
