// Who gets the worker threads first.
#pragma once

namespace xla {

// As in CUDA, a lower number is more urgent.
inline constexpr int kLeastPriority = 1;
inline constexpr int kDefaultPriority = 0;
inline constexpr int kGreatestPriority = -1;
inline constexpr int kPriorityCount = kLeastPriority - kGreatestPriority + 1;

// Gives a priority to the thread pool jobs that the calling thread starts. Workers leave a job for a more urgent one
// as soon as they finish the range in hand.
class ScopedJobPriority {
 public:
  explicit ScopedJobPriority(int priority);
  ~ScopedJobPriority();

  ScopedJobPriority(const ScopedJobPriority&) = delete;
  ScopedJobPriority& operator=(const ScopedJobPriority&) = delete;

 private:
  int saved_;
};

}  // namespace xla
