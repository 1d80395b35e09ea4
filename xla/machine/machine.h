// The machine model: all that the compiler knows of a target. Each architecture's file in this folder fills it in.
// Budgets for compile time, stack and rounding error do not depend on the target, and stand beside their code.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace xla {

inline constexpr int kShuffleBlockBytes = 16;  // Shuffles are cheapest within such parts of a register.
inline constexpr int64_t kPageBytes = 4096;

// The defaults are those of a modest core. Caches are the nominal ones of the instruction set, not the host's, so that
// a program gives the same bits wherever it is compiled.
struct Machine {
  std::string_view name;       // What users call the instruction set.
  std::string_view triple;     // This and the next are LLVM's.
  std::string_view processor;  // On a GPU, the compute capability is appended.
  bool (*runs_on_host)() = nullptr;
  bool is_gpu = false;
  int compute_capability = 0;
  int microkernels = 0;  // Which build of xla/kernels it runs; see third_party/toolchain.bzl.

  int vector_bytes = 16;
  int vector_registers = 16;
  bool has_fma = false;
  bool has_rounding = false;       // Instructions for floor, ceil and the like.
  bool has_ieee_extremes = false;  // A maximum and a minimum in which a NaN wins, and -0 is below 0.
  bool has_float_fields = false;   // AVX-512's instructions for exponents, mantissas and ranges.
  bool has_fast_gather = false;    // Faster than loading lane by lane, for a whole register of 32-bit elements.
  int min_masked_bytes = 0;        // Of the elements that it has fast masked loads for, if any.
  bool converts_f16 = false;       // To and from f32. Arithmetic is native only in f32 and f64.
  // Whether vectors of 64-bit integers are best converted to and from floats by 32-bit halves.
  bool converts_by_halves = false;
  // LLVM's intrinsics that take the lanes of one register by the indices in another, for lanes of 2, 4 and 8 bytes.
  std::array<std::string_view, 3> permutes = {};
  // Up to this stride a load reads its whole span and shuffles it. Beyond it, it gathers.
  int max_shuffled_stride = 4;
  // From this stride on, in bytes, the fields of records are better loaded in blocks and transposed.
  int min_transposed_bytes = 12;

  // Instructions that add several narrow products to each lane. Only microkernels use them, so only HostMachine says.
  bool has_int8_dot = false;
  bool has_bf16_dot = false;
  int64_t level1_bytes = 32 << 10;  // This and the next are of one core.
  int64_t level2_bytes = 512 << 10;
  int cache_line_bytes = 64;
  int prefetched_rows = 12;  // How many streams of reads the hardware follows at once.
  // Up to so many rows, the tiles of a product are over too soon to hide the fetching of a matrix from memory.
  int streamed_rows = 16;
  int cores = 64;  // Work is cut for this many, whatever the host has.

  double instructions_per_cycle = 2;   // Of vector instructions.
  double written_bytes_per_cycle = 6;  // Of a copy beyond the first-level cache.
  double fork_cycles = 6'000;          // To hand work to a spinning thread, and to wait for it.

  // In vector instructions. A plain load or store is 1, and costs.h has the arithmetic.
  struct Costs {
    double loop = 2;
    double gathered_lane = 2;
    double scattered_lane = 3;
    double masked_load = 2.5;
    double transposed_load = 4;
    double field_load = 6;  // This and the next are for one field of records, through transposed blocks.
    double field_store = 5;
    double cross_lane = 10;  // To reduce a vector to a scalar.
  } costs = {};

  bool HasMaskedLoads(int element_bytes) const { return min_masked_bytes > 0 && element_bytes >= min_masked_bytes; }
  // For lanes that each read a field of a record of adjacent elements, and whose records lie `stride` elements apart.
  // A record fills at least three quarters of a block, as three f32 do.
  bool TransposesRecords(int64_t record, int64_t stride, int element_bytes, int64_t lanes) const {
    return element_bytes >= 4 && 4 * record * element_bytes >= 3 * kShuffleBlockBytes &&
           stride * element_bytes >= min_transposed_bytes && lanes * element_bytes % kShuffleBlockBytes == 0;
  }
  // The same for lanes that write whole records, one after the other.
  bool StoresBlocks(int64_t record, int element_bytes, int64_t lanes) const {
    return record * element_bytes >= kShuffleBlockBytes && TransposesRecords(record, record, element_bytes, lanes);
  }

  // How a table is held in registers for a look-up by `permutes`. It has none if a gather is as fast.
  struct Table {
    int registers = 0;
    int lane_bytes = 0;
    std::string_view permute = {};
  };
  Table TableInRegisters(int64_t elements, int element_bytes) const;
};

// The CPUs of each architecture, the least capable first.
absl::Span<const Machine> X86Machines();
absl::Span<const Machine> Aarch64Machines();
// Those with that triple, or by default of the architecture that ferrule was built for.
absl::Span<const Machine> CpuMachines(std::string_view triple = {});
std::vector<Machine> AllCpuMachines();
// Sets the features that the host has beyond its instruction set.
void DetectX86Extensions(Machine& host);
// Whether or not the host can run it. "" is the best that the host can.
absl::StatusOr<Machine> CpuMachine(std::string_view instruction_set);
// The best that the host can run, with the host's own second-level cache.
const Machine& HostMachine();
// The names of all that it can run, the best last.
std::vector<std::string_view> HostInstructionSets();

Machine NvptxMachine(int compute_capability);

}  // namespace xla
