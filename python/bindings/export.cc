// What `ferrule export` needs from the core.
#include "xla/export/export.h"

#include <memory>
#include <string>
#include <string_view>

#include "python/bindings/errors.h"
#include "python/bindings/gil.h"
#include "xla/base/status.h"
#include "xla/text/parse.h"

namespace xla::python {
namespace {

// Adds (label, element type, dimensions) for each array in `shape`.
void AddArrays(const Shape& shape, std::string_view label, py::list& arrays) {
  for (const Shape& leaf : shape.Leaves()) {
    if (leaf.IsToken()) continue;
    py::list dimensions;
    for (const int64_t size : leaf.dimensions()) dimensions.append(size);
    arrays.append(py::make_tuple(py::bytes(label), TypeName(leaf.element_type()), dimensions));
  }
}

py::dict ExportProgram(std::string_view text, std::string_view function, const std::string& instruction_set,
                       bool flush_subnormals, std::string_view runtime) {
  std::unique_ptr<HloModule> module;
  WithoutGil([&]() -> absl::Status {
    ASSIGN_OR_RETURN(module, ParseProgram(text));
    return absl::OkStatus();
  });
  py::list arguments, results;
  const HloComputation& entry = *module->entry_computation();
  for (const HloInstruction* parameter : entry.parameters())
    AddArrays(parameter->shape(), parameter->name(), arguments);
  AddArrays(entry.root()->shape(), "", results);

  ExportedLibrary library;
  WithoutGil([&]() -> absl::Status {
    const CompileOptions options = {.instruction_set = instruction_set, .flush_subnormals = flush_subnormals};
    ASSIGN_OR_RETURN(library, Export(*module, function, options, runtime));
    return absl::OkStatus();
  });
  return py::dict(py::arg("archive") = py::bytes(library.archive), py::arg("module") = py::bytes(module->name()),
                  py::arg("instruction_set") = library.instruction_set,
                  py::arg("workspace_bytes") = library.workspace_bytes, py::arg("arguments") = arguments,
                  py::arg("results") = results);
}

}  // namespace

void DefineExport(py::module_& module) { module.def("export", ExportProgram); }

}  // namespace xla::python
