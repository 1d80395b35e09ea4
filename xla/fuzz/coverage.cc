// Joins GCC's coverage to libFuzzer. GCC only calls a function in each basic block, which libFuzzer refuses; so the
// linker sends those calls here, where they fill a table that libFuzzer reads after every input.
#include <cstdint>

namespace {

constexpr int kCounterBits = 18;  // As many as libFuzzer can tell apart.
[[gnu::section("__libfuzzer_extra_counters"), gnu::used]] uint8_t counters[1 << kCounterBits];

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): the linker chooses the name.
extern "C" void __wrap___sanitizer_cov_trace_pc() {
  constexpr uint32_t kGoldenRatio = 0x9e3779b9;
  const auto block = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(__builtin_return_address(0)) -
                                           reinterpret_cast<uintptr_t>(counters));
  uint8_t& counter = counters[block * kGoldenRatio >> (32 - kCounterBits)];
  counter += counter < UINT8_MAX;
}
