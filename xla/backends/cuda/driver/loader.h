// Finds NVIDIA's driver and libraries at run time.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "xla/backends/cuda/driver/libraries.h"

namespace xla::gpu {

// Folders in which NVIDIA's wheels may be installed. They are searched before the system's own. Called before LoadCuda.
void SetWheelFolders(std::vector<std::string> folders);

// Loads the driver and starts it. Without a driver or a device, the error says so.
absl::StatusOr<CudaApi> LoadCuda();

// Of the greatest CUDA version that a driver of `driver_version` can run. They need no driver themselves.
absl::StatusOr<CublasApi> LoadCublas(int driver_version);
absl::StatusOr<CudnnApi> LoadCudnn(int driver_version);

// "CUDA_ERROR_NO_DEVICE (no CUDA-capable device is detected)"
std::string DescribeResult(const DriverApi& driver, CUresult result);

}  // namespace xla::gpu
