#include "xla/backends/cuda/sim/machine.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "absl/strings/numbers.h"
#include "xla/backends/cuda/sim/grid.h"
#include "xla/base/integers.h"

namespace xla::gpu::sim {
namespace {

// No pointer of the host has these top bits, so the host crashes at once if it touches device memory. Addresses are
// never used again, so a freed one stays invalid.
constexpr uint64_t kFirstAddress = uint64_t{0x7d7d} << 48;  // AArch64 ignores the top byte.
constexpr int64_t kAlignment = 256;                         // What cuMemAlloc promises.
// A real stream also makes the host wait once about this much work is queued.
constexpr size_t kMaxQueue = 1024;
constexpr int64_t kMaxDevices = 64;

template <typename T>
void ReadSetting(const char* name, int64_t most, T& setting, Error& error) {
  const char* text = std::getenv(name);
  if (!text) return;
  if (int64_t value; absl::SimpleAtoi(text, &value) && value >= 0 && value <= most) {
    setting = static_cast<T>(value);
  } else {
    error = {CUDA_ERROR_INVALID_VALUE, absl::StrCat(name, " must be from 0 to ", most, ", not \"", text, "\"")};
  }
}

}  // namespace

Error& LastError() {
  thread_local Error error;
  return error;
}

Machine& Machine::Get() {
  static auto* const machine = new Machine;
  return *machine;
}

Machine::Machine() : next_address_(kFirstAddress) {
  ReadSetting("FERRULE_SIM_DEVICES", kMaxDevices, settings.devices, bad_setting);
  ReadSetting("FERRULE_SIM_MEMORY_BYTES", int64_t{1} << 40, settings.memory_bytes, bad_setting);
  ReadSetting("FERRULE_SIM_COMPUTE_CAPABILITY", 200, settings.compute_capability, bad_setting);
  ReadSetting("FERRULE_SIM_REVERSE", 1, settings.reverse, bad_setting);
  ReadSetting("FERRULE_SIM_LIBRARIES", 1, settings.libraries, bad_setting);
}

void Machine::PowerOn() {
  for (int i = device_count(); i < settings.devices; ++i)
    devices_.push_back({.legacy_stream = std::make_shared<Stream>(Stream{.device = i})});
}

std::vector<int>& Machine::ContextStack() {
  thread_local std::vector<int> stack;
  return stack;
}

CUresult Machine::CurrentDevice(int& device) const {
  if (ContextStack().empty()) return Fail(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  device = ContextStack().back();
  return Health(device);
}

CUresult Machine::Health(int device) const {
  const Error& fault = devices_[device].fault;
  return fault.code == 0 ? CUDA_SUCCESS : Fail(static_cast<CUresult>(fault.code), fault.message);
}

void Machine::ClearFaults() {
  for (int i = 0; i < device_count(); ++i) {
    if (devices_[i].fault.code != 0) RunAll(i);
    devices_[i].fault = {};
  }
}

CUresult Machine::Allocate(int device, size_t bytes, uint64_t& address) {
  if (bytes == 0) return Fail(CUDA_ERROR_INVALID_VALUE, "an allocation of no bytes");
  const int64_t free_bytes =
      std::max<int64_t>(0, settings.memory_bytes - (device == kHost ? 0 : devices_[device].used_bytes));
  if (bytes > static_cast<size_t>(free_bytes))
    return Fail(CUDA_ERROR_OUT_OF_MEMORY, "out of memory: ", bytes, " bytes were asked for, and ", free_bytes,
                " are free");
  const int64_t rounded = RoundUp(static_cast<int64_t>(bytes), kAlignment);
  auto* host = static_cast<char*>(std::aligned_alloc(kAlignment, rounded));
  if (!host) return Fail(CUDA_ERROR_OUT_OF_MEMORY, "out of memory: the host cannot hold ", bytes, " more bytes");
  std::memset(host, kPoison, bytes);
  if (device == kHost) {
    address = DevicePointer(host);
  } else {
    devices_[device].used_bytes += static_cast<int64_t>(bytes);
    address = std::exchange(next_address_, next_address_ + rounded + kAlignment);
  }
  allocations_[address] = {device, bytes, host};
  return CUDA_SUCCESS;
}

CUresult Machine::Free(uint64_t address, bool is_pinned) {
  const auto found = allocations_.find(address);
  if (found == allocations_.end() || (found->second.device == kHost) != is_pinned)
    return Fail(CUDA_ERROR_INVALID_VALUE, "0x", absl::Hex(address), " is not such an allocation, or was freed before");
  const Allocation allocation = found->second;
  // The real driver also waits for the device here.
  for (int i = 0; i < device_count(); ++i) {
    if (is_pinned || i == allocation.device) RunAll(i);
  }
  if (!is_pinned) devices_[allocation.device].used_bytes -= static_cast<int64_t>(allocation.bytes);
  std::free(allocation.host);
  allocations_.erase(found);
  return CUDA_SUCCESS;
}

const std::pair<const uint64_t, Machine::Allocation>* Machine::Holding(uint64_t address) const {
  auto found = allocations_.upper_bound(address);
  if (found == allocations_.begin()) return nullptr;
  --found;
  return address - found->first <= found->second.bytes ? &*found : nullptr;
}

std::optional<int> Machine::Owner(uint64_t address) const {
  const auto* found = Holding(address);
  if (!found || address == found->first + found->second.bytes) return std::nullopt;
  return found->second.device;
}

absl::Span<char> Machine::Find(int device, uint64_t address) const {
  const auto* found = Holding(address);
  if (!found) return {};
  const auto& [start, allocation] = *found;
  if (device != kAnyDevice && allocation.device != device && allocation.device != kHost) return {};
  return absl::Span<char>(allocation.host, allocation.bytes).subspan(address - start);
}

CUresult Machine::Reach(int device, uint64_t address, size_t bytes, CUresult code, const char* what,
                        char*& host) const {
  const absl::Span<char> memory = Find(device, address);
  host = memory.data();
  if (memory.size() >= bytes) return CUDA_SUCCESS;
  if (!host) return Fail(code, what, " at 0x", absl::Hex(address), " is not this device's memory, or has been freed");
  return Fail(code, what, " needs ", bytes, " bytes, and its allocation ends after ", memory.size());
}

CUresult Machine::FindStream(CUstream handle, std::shared_ptr<Stream>& stream) {
  constexpr uintptr_t kPerThread = 2;
  if (const auto number = reinterpret_cast<uintptr_t>(handle); number <= kPerThread) {
    int device = 0;
    RETURN_IF_FAILED(CurrentDevice(device));
    thread_local absl::flat_hash_map<int, std::shared_ptr<Stream>> own;
    if (number == kPerThread && !own.contains(device)) own[device] = std::make_shared<Stream>(Stream{.device = device});
    stream = number == kPerThread ? own[device] : devices_[device].legacy_stream;
    return CUDA_SUCCESS;
  }
  stream = streams.Find(handle);
  return stream ? Health(stream->device) : Fail(CUDA_ERROR_INVALID_HANDLE, "not a stream, or one that was destroyed");
}

CUresult Machine::FindCurrentStream(CUstream handle, std::shared_ptr<Stream>& stream) {
  int device = 0;
  RETURN_IF_FAILED(CurrentDevice(device));
  RETURN_IF_FAILED(FindStream(handle, stream));
  if (stream->device == device) return CUDA_SUCCESS;
  return Fail(CUDA_ERROR_INVALID_HANDLE, "the stream is of device ", stream->device, ", and the current context of ",
              device);
}

CUresult Machine::RefuseCapture(Stream& stream, const char* what) {
  if (!stream.capture) return CUDA_SUCCESS;
  stream.capture_is_invalid = true;
  return Fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, what, " on a stream that is being captured");
}

CUresult Machine::Submit(const std::shared_ptr<Stream>& stream, Work work, Point after) {
  if (stream->capture) {
    if (stream->capture_is_invalid) return Fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture has failed");
    stream->capture->push_back(std::move(work));
    return CUDA_SUCCESS;
  }
  Device& device = devices_[stream->device];
  std::erase_if(device.busy_streams, [&](const auto& other) { return other->pending.empty() || other == stream; });
  for (const std::shared_ptr<Stream>& other : device.busy_streams) {
    if (stream->is_blocking && other->is_blocking && (stream == device.legacy_stream || other == device.legacy_stream))
      stream->pending.push_back({End(other)});
  }
  device.busy_streams.push_back(stream);
  stream->pending.push_back({std::move(after), std::move(work)});
  if (stream->pending.size() > kMaxQueue) RunUntil({stream, stream->done + stream->pending.size() - kMaxQueue});
  return CUDA_SUCCESS;
}

void Machine::RunUntil(const Point& point) {
  const auto has_passed = [](const Point& p) { return !p.stream || p.stream->done >= p.count; };
  // An operation waits only for those that were submitted before it, so there is no cycle.
  std::vector<Point> goals = {point};
  while (!goals.empty()) {
    if (has_passed(goals.back())) {
      goals.pop_back();
      continue;
    }
    Stream& stream = *goals.back().stream;
    const Stream::Operation& next = stream.pending.front();
    if (!has_passed(next.after)) {
      goals.push_back(next.after);
      continue;
    }
    Error& fault = devices_[stream.device].fault;
    if (next.work && fault.code == 0 && next.work() != CUDA_SUCCESS) fault = LastError();
    stream.pending.pop_front();
    ++stream.done;
  }
}

void Machine::RunAll(int device) {
  // The latest goes first, which is the order least likely to be expected.
  std::vector<std::shared_ptr<Stream>>& busy = devices_[device].busy_streams;
  for (; !busy.empty(); busy.pop_back()) RunUntil(End(busy.back()));
}

}  // namespace xla::gpu::sim
