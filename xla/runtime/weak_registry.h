#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "xla/runtime/threads.h"

namespace xla {

// The living objects of one type in the process. Any thread may call.
template <typename T>
class WeakRegistry {
 public:
  static std::shared_ptr<T> Add(std::shared_ptr<T> object) {
    WeakRegistry& registry = Get();
    const std::lock_guard lock(registry.mutex_);
    std::erase_if(registry.objects_, [](const std::weak_ptr<T>& other) { return other.expired(); });
    registry.objects_.push_back(object);
    return object;
  }

  static std::vector<std::shared_ptr<T>> All() {
    std::vector<std::shared_ptr<T>> living;
    WeakRegistry& registry = Get();
    const std::lock_guard lock(registry.mutex_);
    living.reserve(registry.objects_.size());
    for (const std::weak_ptr<T>& weak : registry.objects_) {
      if (std::shared_ptr<T> object = weak.lock()) living.push_back(std::move(object));
    }
    return living;
  }

 private:
  static WeakRegistry& Get() {
    static auto* const registry = new WeakRegistry;
    return *registry;
  }

  ForkSafeMutex mutex_;
  std::vector<std::weak_ptr<T>> objects_;
};

}  // namespace xla
