#include "xla/pjrt/api.h"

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

// A front end calls a slot without looking, so none may be empty.
void DefineUnsupported(PJRT_Api& api) {
#define XLA_UNSUPPORTED(name) \
  api.PJRT_##name = [](auto*) { return NewError(absl::UnimplementedError("ferrule does not support PJRT_" #name)); }
  XLA_UNSUPPORTED(AsyncHostToDeviceTransferManager_AddMetadata);
  XLA_UNSUPPORTED(AsyncHostToDeviceTransferManager_BufferCount);
  XLA_UNSUPPORTED(AsyncHostToDeviceTransferManager_BufferSize);
  XLA_UNSUPPORTED(AsyncHostToDeviceTransferManager_Destroy);
  XLA_UNSUPPORTED(AsyncHostToDeviceTransferManager_Device);
  XLA_UNSUPPORTED(AsyncHostToDeviceTransferManager_RetrieveBuffer);
  XLA_UNSUPPORTED(AsyncHostToDeviceTransferManager_SetBufferError);
  XLA_UNSUPPORTED(AsyncHostToDeviceTransferManager_TransferData);
  XLA_UNSUPPORTED(AsyncHostToDeviceTransferManager_TransferLiteral);
  XLA_UNSUPPORTED(AsyncTrackingEvent_Destroy);
  XLA_UNSUPPORTED(Buffer_Bitcast);
  XLA_UNSUPPORTED(Buffer_CopyRawToHost);
  XLA_UNSUPPORTED(Buffer_CopyRawToHostFuture);
  XLA_UNSUPPORTED(Buffer_DonateWithControlDependency);
  XLA_UNSUPPORTED(Buffer_GetMemoryLayout);
  XLA_UNSUPPORTED(Client_CreateAliasBuffer);
  XLA_UNSUPPORTED(Client_CreateBuffersForAsyncHostToDevice);
  XLA_UNSUPPORTED(Client_CreateErrorBuffer);
  XLA_UNSUPPORTED(Client_DmaMap);
  XLA_UNSUPPORTED(Client_DmaUnmap);
  XLA_UNSUPPORTED(Client_FulfillAliasBuffer);
  XLA_UNSUPPORTED(Client_Load);
  XLA_UNSUPPORTED(Compile);
  XLA_UNSUPPORTED(CopyToDeviceStream_AddChunk);
  XLA_UNSUPPORTED(CopyToDeviceStream_CurrentBytes);
  XLA_UNSUPPORTED(CopyToDeviceStream_Destroy);
  XLA_UNSUPPORTED(CopyToDeviceStream_GranuleSize);
  XLA_UNSUPPORTED(CopyToDeviceStream_TotalBytes);
  XLA_UNSUPPORTED(Device_CreateAsyncTrackingEvent);
  XLA_UNSUPPORTED(Device_PoisonExecution);
  XLA_UNSUPPORTED(Executable_SizeOfGeneratedCodeInBytes);
  XLA_UNSUPPORTED(TopologyDescription_Create);
  XLA_UNSUPPORTED(TopologyDescription_Deserialize);
  XLA_UNSUPPORTED(TopologyDescription_Destroy);
  XLA_UNSUPPORTED(TopologyDescription_GetMemorySpaceKindIds);
  XLA_UNSUPPORTED(TopologyDescription_MakeCanonicalShapeForMemorySpace);
#undef XLA_UNSUPPORTED
}

PJRT_Api MakeApi(BytecodePrinter printer) {
  PJRT_Api api = {.struct_size = PJRT_Api_STRUCT_SIZE,
                  .pjrt_api_version = {PJRT_Api_Version_STRUCT_SIZE, nullptr, PJRT_API_MAJOR, PJRT_API_MINOR}};
  DefineUnsupported(api);
  DefineErrors(api);
  DefinePlugin(api);
  DefineEvents(api);
  DefineClients(api);
  DefineBuffers(api);
  DefineExecutables(api, std::move(printer));
  DefineExecution(api);
  DefineLayouts(api);
  DefineAnalysis(api);
  return api;
}

}  // namespace

PJRT_Error* NewError(absl::Status status) {
  return status.ok() ? nullptr : new Error{{&kErrorFunctions}, std::move(status)};
}

const PJRT_Api* GetApi(BytecodePrinter printer) {
  static const PJRT_Api api = MakeApi(std::move(printer));
  return &api;
}

}  // namespace xla::pjrt
