#pragma once

#include <cstdint>

namespace xla {

inline constexpr int64_t kHugePageBytes = 2 << 20;

// Asks for huge pages for an aligned block whose contents do not matter, unless they are slow to come by.
void PreferHugePages(void* block, int64_t bytes);

}  // namespace xla
