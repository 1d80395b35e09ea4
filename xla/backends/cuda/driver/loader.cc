#include "xla/backends/cuda/driver/loader.h"

#include <dlfcn.h>

#include <string_view>
#include <utility>

#include "xla/base/status.h"

namespace xla::gpu {
namespace {

// CUDA's versions count 1000 for a major one and 10 for a minor one.
constexpr int kMajor = 1000;
constexpr int kOldestDriver = 12 * kMajor;

std::vector<std::string>& WheelFolders() {
  static auto* const folders = new std::vector<std::string>;
  return *folders;
}

// It is never unloaded.
class Library {
 public:
  // `in_wheel` is the folder that a wheel puts it in, or empty.
  Library(const std::string& name, std::string_view in_wheel) : name_(name) {
    for (const std::string& folder : WheelFolders()) {
      if (!handle_ && !in_wheel.empty()) handle_ = Open(absl::StrCat(folder, "/", in_wheel, "/", name));
    }
    if (!handle_) handle_ = Open(name);
    if (!handle_) status_ = absl::NotFoundError(dlerror());  // NOLINT(concurrency-mt-unsafe): each thread has its own.
  }

  template <typename Function>
  void Find(const char* symbol, Function& function) {
    if (!status_.ok()) return;
    function = reinterpret_cast<Function>(dlsym(handle_, symbol));
    if (!function) status_ = absl::NotFoundError(absl::StrCat(name_, " is too old: it has no ", symbol));
  }

  const absl::Status& status() const { return status_; }

 private:
  static void* Open(const std::string& path) { return dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL); }

  const std::string name_;
  void* handle_ = nullptr;
  absl::Status status_;
};

#define XLA_FIND(name, suffix, ...) library.Find(#name suffix, api.name);

struct Driver {
  DriverApi api;
  int version = 0;  // Of the newest libraries that it and all its devices can run.
};

// The libraries for CUDA 13 load with such a device too, and then fail every call.
bool HasDeviceBeforeTuring(const DriverApi& api) {
  constexpr int kTuring = 75;
  int count = 0;
  api.cuDeviceGetCount(&count);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice device = 0;
    int major = 0;
    int minor = 0;
    api.cuDeviceGet(&device, ordinal);
    api.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    api.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    if (10 * major + minor < kTuring) return true;
  }
  return false;
}

absl::StatusOr<Driver> StartDriver() {
  Library library("libcuda.so.1", "");
  DriverApi api;
  XLA_CUDA_DRIVER_FUNCTIONS(XLA_FIND)
  if (!library.status().ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "platform cuda needs NVIDIA's driver, for CUDA 12 or later, and found none: ", library.status().message()));
  }
  int version = 0;
  CUresult result = api.cuInit(0);
  if (result == CUDA_SUCCESS) result = api.cuDriverGetVersion(&version);
  if (result != CUDA_SUCCESS) {
    return absl::FailedPreconditionError(
        absl::StrCat("platform cuda cannot start NVIDIA's driver: ", DescribeResult(api, result)));
  }
  if (version < kOldestDriver) {
    return absl::FailedPreconditionError(
        absl::StrCat("platform cuda needs a driver for CUDA 12 or later, but this one is for CUDA ", version / kMajor));
  }
  return Driver{api, HasDeviceBeforeTuring(api) ? kOldestDriver : version};
}

const absl::StatusOr<Driver>& TheDriver() {
  static const auto* const driver = new absl::StatusOr<Driver>(StartDriver());
  return *driver;
}

template <typename Api, absl::StatusOr<Api> (*kLoad)(int)>
const Api* LoadOnce() {
  static const auto* const api = new absl::StatusOr<Api>(kLoad(TheDriver()->version));
  return api->ok() ? &**api : nullptr;
}

absl::StatusOr<CublasApi> LoadCublasNamed(const std::string& name, std::string_view in_wheel) {
  Library library(name, in_wheel);
  CublasApi api;
  XLA_CUBLAS_FUNCTIONS(XLA_FIND)
  XLA_FIND(cublasLtGetStatusString, "")
  RETURN_IF_ERROR(library.status());
  return api;
}

}  // namespace

void SetWheelFolders(std::vector<std::string> folders) { WheelFolders() = std::move(folders); }

absl::StatusOr<CudaApi> LoadCuda() {
  RETURN_IF_ERROR(TheDriver().status());
  return CudaApi{&TheDriver()->api, LoadOnce<CublasApi, LoadCublas>, LoadOnce<CudnnApi, LoadCudnn>};
}

absl::StatusOr<CublasApi> LoadCublas(int driver_version) {
  if (driver_version >= 13 * kMajor) {
    if (absl::StatusOr<CublasApi> api = LoadCublasNamed("libcublasLt.so.13", "nvidia/cu13/lib"); api.ok()) return api;
  }
  return LoadCublasNamed("libcublasLt.so.12", "nvidia/cublas/lib");
}

absl::StatusOr<CudnnApi> LoadCudnn(int driver_version) {
  // cuDNN later asks for parts of cuBLAS by name, and would not find them in another folder.
  RETURN_IF_ERROR(LoadCublas(driver_version).status());
  Library library("libcudnn.so.9", "nvidia/cudnn/lib");
  CudnnApi api;
  XLA_CUDNN_FUNCTIONS(XLA_FIND)
  XLA_CUDNN_GRAPH_FUNCTIONS(XLA_FIND)
  XLA_FIND(cudnnGetErrorString, "")
  // Its builds for CUDA 12 and 13 have one name.
  size_t (*cuda_version)() = nullptr;
  library.Find("cudnnGetCudartVersion", cuda_version);
  RETURN_IF_ERROR(library.status());
  if (cuda_version() / kMajor > driver_version / kMajor) return absl::NotFoundError("cuDNN is newer than the driver");
  return api;
}

std::string DescribeResult(const DriverApi& driver, CUresult result) {
  const char* name = nullptr;
  const char* text = nullptr;
  if (driver.cuGetErrorName(result, &name) != CUDA_SUCCESS || driver.cuGetErrorString(result, &text) != CUDA_SUCCESS) {
    return absl::StrCat("error ", static_cast<int>(result));
  }
  return absl::StrCat(name, " (", text, ")");
}

}  // namespace xla::gpu
