#include "xla/pjrt/api.h"

#include <array>
#include <utility>

#include "xla/base/status.h"
#include "xla/pjrt/analysis.h"
#include "xla/pjrt/entry.h"

namespace xla::pjrt {
namespace {

struct Error : PJRT_Error {
  absl::Status status;
};

const absl::Status& StatusOf(const PJRT_Error* error) { return static_cast<const Error*>(error)->status; }

const PJRT_Error_FunctionTable kErrorFunctions = {
    .struct_size = sizeof(PJRT_Error_FunctionTable),
    .instance_size = sizeof(PJRT_Error),
    .destroy = [](PJRT_Error* error) { delete static_cast<Error*>(error); },
    .message = [](const PJRT_Error* error, const char** data,
                  size_t* size) { Lend(StatusOf(error).message(), *data, *size); },
    .get_code = [](const PJRT_Error* error) { return static_cast<PJRT_Error_Code>(StatusOf(error).code()); },
    .for_each_payload = [](const PJRT_Error*, PJRT_Error_PayloadVisitor, void*) {},
};

void DefineErrors(PJRT_Api& api) {
  api.PJRT_Error_Destroy = [](auto* args) { kErrorFunctions.destroy(args->error); };
  api.PJRT_Error_Message = [](auto* args) {
    kErrorFunctions.message(args->error, &args->message, &args->message_size);
  };
  Define(api.PJRT_Error_GetCode, [](auto& args) { args.code = kErrorFunctions.get_code(args.error); });
  Define(api.PJRT_Error_ForEachPayload, [](auto&) {});
}

void DefinePlugin(PJRT_Api& api) {
  Define(api.PJRT_Plugin_Initialize, [](auto&) {});
  Define(api.PJRT_Plugin_Attributes, [](auto& args) {
    // The front end's own library prints its bytecode, so it need never write an older version.
    static constexpr int64_t kAnyVersion[] = {99, 0, 0};
    static constexpr std::string_view kName = "stablehlo_current_version";
    static constexpr PJRT_NamedValue kVersion = {.struct_size = PJRT_NamedValue_STRUCT_SIZE,
                                                 .name = kName.data(),
                                                 .name_size = kName.size(),
                                                 .type = PJRT_NamedValue_kInt64List,
                                                 .int64_array_value = kAnyVersion,
                                                 .value_size = std::size(kAnyVersion)};
    args.attributes = &kVersion;
    args.num_attributes = 1;
  });
}

// jaxlib ends the process on an error from some entries. All of those are implemented, and it passes on the errors of
// these.
void DefineUnsupported(PJRT_Api& api) {
#define XLA_UNSUPPORTED(name) \
  api.PJRT_##name = [](auto*) { return NewError(absl::UnimplementedError("ferrule does not support PJRT_" #name)); }
  XLA_UNSUPPORTED(Buffer_Bitcast);
  XLA_UNSUPPORTED(Buffer_DonateWithControlDependency);
  XLA_UNSUPPORTED(Client_CreateAliasBuffer);
  XLA_UNSUPPORTED(Client_FulfillAliasBuffer);
  XLA_UNSUPPORTED(Device_PoisonExecution);
  XLA_UNSUPPORTED(TopologyDescription_MakeCanonicalShapeForMemorySpace);
  // A plugin makes these streams for a `recv` from the host, which ferrule refuses to compile. So there is none.
  XLA_UNSUPPORTED(CopyToDeviceStream_AddChunk);
  XLA_UNSUPPORTED(CopyToDeviceStream_CurrentBytes);
  XLA_UNSUPPORTED(CopyToDeviceStream_GranuleSize);
  XLA_UNSUPPORTED(CopyToDeviceStream_TotalBytes);
#undef XLA_UNSUPPORTED
  Define(api.PJRT_CopyToDeviceStream_Destroy, [](auto&) {});
}

// A newer front end may call a slot past the end of our version's table without looking.
struct PaddedApi {
  PJRT_Api api;
  std::array<PJRT_Error* (*)(void*), 64> later_entries;
};

PaddedApi MakeApi(BytecodePrinter printer) {
  PaddedApi padded = {
      .api = {.struct_size = PJRT_Api_STRUCT_SIZE,
              .pjrt_api_version = {PJRT_Api_Version_STRUCT_SIZE, nullptr, PJRT_API_MAJOR, PJRT_API_MINOR}}};
  padded.later_entries.fill(
      [](void*) { return NewError(Unimplemented("this entry is newer than ferrule's PJRT API")); });
  PJRT_Api& api = padded.api;
  DefineUnsupported(api);
  DefineErrors(api);
  DefinePlugin(api);
  DefineEvents(api);
  DefineClients(api);
  DefineTopologies(api);
  DefineBuffers(api);
  DefineTransfers(api);
  DefineExecutables(api, std::move(printer));
  DefineExecution(api);
  DefineLayouts(api);
  DefineAnalysis(api);
  DefineProfiler(api);
  return padded;
}

}  // namespace

PJRT_Error* NewError(absl::Status status) {
  return status.ok() ? nullptr : new Error{{&kErrorFunctions}, std::move(status)};
}

const PJRT_Api* GetApi(BytecodePrinter printer) {
  static const PaddedApi padded = MakeApi(std::move(printer));
  return &padded.api;
}

}  // namespace xla::pjrt
