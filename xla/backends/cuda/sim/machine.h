// The state of the simulated devices: their memory, and the work that waits in their streams.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "xla/backends/cuda/driver/driver.h"
#include "xla/backends/cuda/sim/simulator.h"

namespace xla::gpu::sim {

struct Error {
  int code = 0;
  std::string message;
};

// Why the calling thread's last call failed.
Error& LastError();

template <typename Code, typename... Parts>
Code Fail(Code code, const Parts&... parts) {
  LastError() = {code, absl::StrCat(parts...)};
  return code;
}

inline CUresult Invalid(std::string_view why) { return Fail(CUDA_ERROR_INVALID_VALUE, why); }
inline CUresult Stale(const char* kind) {
  return Fail(CUDA_ERROR_INVALID_HANDLE, "not ", kind, ", or one that was destroyed");
}

#define RETURN_IF_FAILED(...)                                       \
  do {                                                              \
    if (const auto code_ = (__VA_ARGS__); code_ != 0) return code_; \
  } while (false)

// Returns Fail(...) to fault its device.
using Work = std::function<CUresult()>;

struct Stream;

// The moment when the first `count` operations of a stream are done. With no stream, it has always passed.
struct Point {
  std::shared_ptr<Stream> stream;
  uint64_t count = 0;
};

struct Stream {
  struct Operation {
    Point after;
    Work work;  // May be empty.
  };

  int device = 0;
  int priority = 0;
  bool is_blocking = true;  // Whether it is ordered with the legacy default stream.
  std::deque<Operation> pending;
  uint64_t done = 0;
  uint64_t asked = 0;                        // The furthest point that has been queried.
  std::optional<std::vector<Work>> capture;  // While it is being captured.
  bool capture_is_invalid = false;
};

// Objects under handles that are never used again, so that a stale one is known.
template <typename Handle, typename Object>
class Registry {
 public:
  Handle Add(std::shared_ptr<Object> object);
  std::shared_ptr<Object> Find(Handle handle) const {
    const auto found = objects_.find(handle);
    return found == objects_.end() ? nullptr : found->second;
  }
  bool Remove(Handle handle) { return objects_.erase(handle) > 0; }

 private:
  absl::flat_hash_map<Handle, std::shared_ptr<Object>> objects_;
};

// A thread that unlocks it cannot lock it again ahead of one that waits. With a plain mutex, a long loop of launches
// would shut the other threads out.
class FairMutex {
 public:
  void lock() {
    const std::lock_guard next(turnstile_);
    mutex_.lock();
  }
  void unlock() { mutex_.unlock(); }

 private:
  std::mutex turnstile_;
  std::mutex mutex_;
};

// Everything but Get and `mutex` needs `mutex` held.
class Machine {
 public:
  static Machine& Get();

  FairMutex mutex;
  Settings settings;
  Error bad_setting;
  Registry<CUstream, Stream> streams;

  void PowerOn();
  int device_count() const { return static_cast<int>(devices_.size()); }
  uintptr_t NewHandle() { return last_handle_ += 16; }

  // The devices whose contexts the calling thread has pushed.
  static std::vector<int>& ContextStack();
  CUresult CurrentDevice(int& device) const;
  CUresult Health(int device) const;
  void ClearFaults();

  // Pinned memory has the device kHost, and its address on the host.
  static constexpr int kHost = -1;
  static constexpr int kAnyDevice = -2;
  CUresult Allocate(int device, size_t bytes, uint64_t& address);
  CUresult Free(uint64_t address, bool is_pinned);
  std::optional<int> Owner(uint64_t address) const;
  // From `address` to the end of its allocation. Null unless it is pinned or on `device`.
  absl::Span<char> Find(int device, uint64_t address) const;
  // The same, which must hold `bytes`. Otherwise it fails with `code`, naming the memory as `what`.
  CUresult Reach(int device, uint64_t address, size_t bytes, CUresult code, const char* what, char*& host) const;

  // Also for the default streams of the current context. Fails if the device has faulted.
  CUresult FindStream(CUstream handle, std::shared_ptr<Stream>& stream);
  // For work that is about to be queued, which needs the stream's context to be current.
  CUresult FindCurrentStream(CUstream handle, std::shared_ptr<Stream>& stream);
  static Point End(const std::shared_ptr<Stream>& stream) { return {stream, stream->done + stream->pending.size()}; }
  // Fails if the stream is being captured, and spoils the capture.
  static CUresult RefuseCapture(Stream& stream, const char* what);
  // Adds to the stream, or to the graph that it is being captured into.
  CUresult Submit(const std::shared_ptr<Stream>& stream, Work work, Point after = {});
  // Runs what `point` depends on and nothing else. A faulted device skips its work.
  void RunUntil(const Point& point);
  void RunAll(int device);

 private:
  struct Device {
    int64_t used_bytes = 0;
    Error fault;
    std::shared_ptr<Stream> legacy_stream;
    std::vector<std::shared_ptr<Stream>> busy_streams;  // At least all that have work, destroyed ones too.
  };
  struct Allocation {
    int device;
    size_t bytes;
    char* host;
  };

  Machine();
  const std::pair<const uint64_t, Allocation>* Holding(uint64_t address) const;

  std::vector<Device> devices_;
  std::map<uint64_t, Allocation> allocations_;
  uint64_t next_address_;
  uintptr_t last_handle_ = 1 << 20;
};

template <typename Handle, typename Object>
Handle Registry<Handle, Object>::Add(std::shared_ptr<Object> object) {
  const auto handle = reinterpret_cast<Handle>(Machine::Get().NewHandle());  // NOLINT(performance-no-int-to-ptr)
  objects_[handle] = std::move(object);
  return handle;
}

template <typename Key, typename Object>
Registry<Key, Object>& All() {
  static auto* const registry = new Registry<Key, Object>;
  return *registry;
}

// Locked<function>::Call is `function` with the machine's mutex held.
template <auto function>
struct Locked;
template <typename Result, typename... Parameters, Result (*function)(Parameters...)>
struct Locked<function> {
  static Result Call(Parameters... arguments) {
    const std::lock_guard lock(Machine::Get().mutex);
    return function(arguments...);
  }
};

}  // namespace xla::gpu::sim
