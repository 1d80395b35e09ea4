// The driver's functions that load modules and launch their kernels, and the limits that they enforce.
#pragma once

#include <array>
#include <cstdint>

#include "xla/backends/cuda/driver/driver.h"

namespace xla::gpu::sim {

inline constexpr int kMaxThreads = 1024;
inline constexpr std::array<uint32_t, 3> kMaxBlock = {1024, 1024, 64};
inline constexpr std::array<uint32_t, 3> kMaxGrid = {0x7fffffff, 65535, 65535};
inline constexpr int kMaxParameterBytes = 4096;
inline constexpr int kDefaultSharedBytes = 48 << 10;

// They need the machine's mutex held.
// NOLINTBEGIN(readability-identifier-naming)
CUresult cuModuleLoadDataEx(CUmodule* handle, const void* image, unsigned int count, CUjit_option* options,
                            void** values);
CUresult cuModuleUnload(CUmodule handle);
CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name);
CUresult cuLaunchKernel(CUfunction handle, unsigned int grid_x, unsigned int grid_y, unsigned int grid_z,
                        unsigned int block_x, unsigned int block_y, unsigned int block_z, unsigned int shared_bytes,
                        CUstream stream_handle, void** arguments, void** extra);
// NOLINTEND(readability-identifier-naming)

}  // namespace xla::gpu::sim
