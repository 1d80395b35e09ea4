// A thread holds a static local's guard while it initialises the variable. If another thread forks meanwhile, the child
// would wait for that guard for ever. So the linker sends every acquisition here (--wrap), and the child starts the
// initialisation afresh, as pthread_once does.
#include <atomic>
#include <cstdint>

#include "xla/runtime/threads.h"

extern "C" {

int __real___cxa_guard_acquire(uint64_t* guard);

// A guard's first byte says that the variable is initialised, and the C++ library's lock is in the next three. Its
// upper half is unused, and here holds the generation in which a thread last came for it.
int __wrap___cxa_guard_acquire(uint64_t* guard) {
  constexpr uint64_t kIsInitialised = 0xff;
  const uint64_t generation = xla::ForkGeneration();
  const std::atomic_ref word(*guard);
  uint64_t seen = word.load();
  while (seen >> 32 != generation && !word.compare_exchange_weak(seen, generation << 32 | (seen & kIsInitialised))) {
  }
  return __real___cxa_guard_acquire(guard);
}
}
