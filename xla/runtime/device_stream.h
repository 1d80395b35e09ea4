// The stream of a device that works by itself, as a GPU does. A task puts work on it and returns, and the task's event
// happens when the device has done that work.
#pragma once

#include <utility>

#include "absl/status/status.h"
#include "xla/runtime/buffer.h"

namespace xla {

// Only the running task may call. What that task owns is kept until its event happens.
class DeviceStream {
 public:
  virtual ~DeviceStream() = default;

  // The stream of the task that this thread is running, if that is of kind kLaunches on such a device. Otherwise null.
  static DeviceStream* Current() { return current_; }

  class Scope {
   public:
    explicit Scope(DeviceStream* stream) : before_(std::exchange(current_, stream)) {}
    ~Scope() { current_ = before_; }

    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    DeviceStream* before_;
  };

  // Makes later work follow `event`, and returns what is known of its status. If that is work of a like device, the
  // host waits only until it has been launched, by when the buffers that it writes have their memory.
  virtual absl::Status Follow(const Event& event, const WaitOptions& options) = 0;

  // Memory in the stream's order. A buffer that is given to Hold lives as long as the task's work. If nothing else
  // refers to it, a later task's Allocate may take its memory at once, because the device keeps the two in order.
  virtual void Hold(BufferRef buffer) = 0;
  virtual absl::Status Allocate(Buffer& buffer, DeviceMemoryAllocator& allocator) = 0;
  // Lets go of a buffer that the running task owns too, so that the task may have the last reference.
  virtual void Forget(const Buffer& buffer) = 0;

 private:
  static inline thread_local DeviceStream* current_ = nullptr;
};

// For a task of kind kLaunches, on any platform: what it does next comes after `event`.
inline absl::Status Follow(const Event& event, const WaitOptions& options) {
  DeviceStream* stream = DeviceStream::Current();
  return stream ? stream->Follow(event, options) : event.WaitAsDependency(options);
}

}  // namespace xla
