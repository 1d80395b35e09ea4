// What ferrule/_jax.py needs of the core.
#include <string>
#include <variant>

#include "python/bindings/custom_call.h"
#include "python/bindings/errors.h"
#include "python/bindings/gil.h"
#include "python/bindings/numpy.h"
#include "xla/base/status.h"
#include "xla/collectives/processes.h"
#include "xla/ffi/handler.h"
#include "xla/pjrt/analysis.h"
#include "xla/pjrt/api.h"
#include "xla/text/dictionary.h"

namespace xla::python {
namespace {

// The user data that jaxlib gives to each run of a program with callbacks.
struct CallbackTable {
  PyObject** functions;
  uint32_t count;
};

absl::StatusOr<CustomCallKernel> BindCallback(const CustomCallSite& site) {
  ASSIGN_OR_RETURN(const Dictionary configuration, ParseDictionary(site.backend_config));
  const auto entry = std::ranges::find(configuration, "index", &DictionaryEntry::name);
  const Literal* literal = entry == configuration.end() ? nullptr : std::get_if<Literal>(&entry->value);
  if (!literal || literal->shape() != Shape(U64, {})) return InvalidArgument("the attribute index must be a ui64");
  // A callback returns a tuple, even of one array.
  CustomCallSite call = site;
  call.result = Shape(site.result.Leaves());
  return [call, index = literal->GetBits(0)](const RunContext&, absl::Span<void* const> operands,
                                             absl::Span<void* const> results) -> absl::Status {
    const absl::Span<const ffi::UserData> user_data = ffi::ScopedUserData::Current();
    const auto* table = user_data.size() == 1 ? static_cast<const CallbackTable*>(user_data[0].data) : nullptr;
    if (!table || index >= table->count) return InvalidArgument("this run has no callback number ", index);
    return RunPythonKernel(table->functions[index], call, /*with_config=*/false, /*keep_exception=*/false, operands,
                           results);
  };
}

// For a function from bytes to bytes.
auto OnAnyThread(const py::function& function) {
  return [shared = Share(function)](std::string_view input) -> absl::StatusOr<std::string> {
    std::string output;
    RETURN_IF_ERROR(WithGil([&] { output = py::bytes(py::handle(shared.get())(py::bytes(input))); }));
    return output;
  };
}

py::capsule Start(const py::function& printer, const py::iterable& callback_targets) {
  for (const py::handle name : callback_targets) {
    Check(RegisterCustomCall(name.cast<std::string_view>(), {.bind = BindCallback, .needs_callers_thread = true}));
  }
  InterruptPlugin();
  return py::capsule(pjrt::GetApi(OnAnyThread(printer)), "pjrt_c_api");
}

template <typename T>
T* PointerIn(const py::dict& capsules, const char* key) {
  return capsules.contains(key) ? reinterpret_cast<T*>(capsules[key].cast<py::capsule>().get_pointer()) : nullptr;
}

void RegisterHandler(std::string_view name, const py::dict& stages, bool calls_python) {
  const XLA_FFI_Handler_Bundle bundle = {.instantiate = PointerIn<XLA_FFI_Handler>(stages, "instantiate"),
                                         .prepare = PointerIn<XLA_FFI_Handler>(stages, "prepare"),
                                         .initialize = PointerIn<XLA_FFI_Handler>(stages, "initialize"),
                                         .execute = PointerIn<XLA_FFI_Handler>(stages, "execute")};
  Check(ffi::RegisterHandler(name, bundle, calls_python));
}

void RegisterType(const py::dict& type) {
  auto* id = PointerIn<XLA_FFI_TypeId>(type, "type_id");
  if (!id) Raise(InvalidArgument("a type needs a type_id"));
  ffi::RegisterType(*id, PointerIn<XLA_FFI_TypeInfo>(type, "type_info"));
}

}  // namespace

void DefineJaxPlugin(py::module_& module) {
  module.def("start_pjrt", Start);
  module.def("set_hlo_encoder", [](const py::function& encoder) { pjrt::SetHloEncoder(OnAnyThread(encoder)); });
  module.def("set_option_checker", [](const py::function& checker) { pjrt::SetOptionChecker(OnAnyThread(checker)); });
  module.def("register_ffi_handler", RegisterHandler);
  module.def("register_ffi_type", RegisterType);
  module.def("join_processes",
             [](const std::string& library, intptr_t communicator) { Check(Processes::Join(library, communicator)); });
  module.def("leave_processes", [] {
    bool went_well = false;
    WithoutGil([&] {
      went_well = Processes::Joined() && Processes::Joined()->Leave();
      return absl::OkStatus();
    });
    return went_well;
  });
  module.def("collective_timeout", [] { return CollectiveTimeout().count(); });
}

}  // namespace xla::python
