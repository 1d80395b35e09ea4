// The driver's functions. Each checks what NVIDIA's documentation asks of its caller.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "xla/backends/cuda/sim/machine.h"
#include "xla/backends/cuda/sim/modules.h"
#include "xla/backends/cuda/sim/simulator.h"
#include "xla/backends/cuda/sim/stand_in.h"
#include "xla/runtime/threads.h"

// NOLINTBEGIN(readability-identifier-naming, performance-no-int-to-ptr)
namespace xla::gpu::sim {
namespace {

constexpr int kDriverVersion = 12000;  // The oldest that ferrule supports.
constexpr int kMaxPriority = -5;

struct Event {
  int device;
  bool is_timed;
  Point point = {};
  std::shared_ptr<Clock::time_point> time = {};  // Set when the point is reached.
};

struct Graph {
  int device;
  std::vector<Work> nodes;
};
using ExecutableGraph = std::shared_ptr<Graph>;  // An update does not change what has been launched.

Machine& machine() { return Machine::Get(); }

// A capture that is not in the relaxed mode.
struct StrictCapture {
  std::shared_ptr<Stream> stream;
  std::thread::id thread;
  bool is_global;
};
std::vector<StrictCapture>& StrictCaptures() {
  static auto* const captures = new std::vector<StrictCapture>;
  return *captures;
}
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

// The rule that cuda.h gives under cuThreadExchangeStreamCaptureMode, for a call that allocates or waits.
CUresult CheckUnsafeCall() {
  for (const auto& [stream, thread, is_global] : StrictCaptures()) {
    if (capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) break;
    if (thread == std::this_thread::get_id() || (is_global && capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL))
      return Machine::RefuseCapture(*stream, "a call that allocates or waits, during work");
  }
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  if (*mode < 0 || *mode > CU_STREAM_CAPTURE_MODE_RELAXED) return Invalid("an unknown capture mode");
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

// One more than the ForkGeneration() in which cuInit first succeeded, or 0.
std::atomic<uint32_t> initialized_in = 0;

CUresult CheckDevice(int device) {
  const bool exists = device >= 0 && device < machine().device_count();
  return exists ? CUDA_SUCCESS : Fail(CUDA_ERROR_INVALID_DEVICE, "there is no device ", device);
}

CUcontext ContextOf(int device) { return reinterpret_cast<CUcontext>(uintptr_t{4096} * (device + 1)); }

CUresult DeviceOf(CUcontext context, int& device) {
  for (device = 0; device < machine().device_count(); ++device) {
    if (ContextOf(device) == context) return CUDA_SUCCESS;
  }
  return Fail(CUDA_ERROR_INVALID_CONTEXT, "not a context");
}

CUresult cuInit(unsigned int flags) {
  if (flags != 0) return Invalid("cuInit takes no flags");
  if (machine().bad_setting.code != 0) return Invalid(machine().bad_setting.message);
  if (initialized_in == 0) machine().PowerOn();
  if (machine().device_count() == 0) return Fail(CUDA_ERROR_NO_DEVICE, "there are no simulated devices");
  initialized_in = ForkGeneration() + 1;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = kDriverVersion;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult code, const char** name) {
#define XLA_NAME(error)                      \
  {                                          \
    CUDA_ERROR_##error, "CUDA_ERROR_" #error \
  }
  // clang-format off
  static constexpr std::pair<CUresult, const char*> kNames[] = {
      {CUDA_SUCCESS, "CUDA_SUCCESS"}, XLA_NAME(INVALID_VALUE), XLA_NAME(OUT_OF_MEMORY), XLA_NAME(NOT_INITIALIZED),
      XLA_NAME(NO_DEVICE), XLA_NAME(INVALID_DEVICE), XLA_NAME(INVALID_IMAGE), XLA_NAME(INVALID_CONTEXT),
      XLA_NAME(INVALID_PTX), XLA_NAME(INVALID_HANDLE), XLA_NAME(ILLEGAL_STATE), XLA_NAME(NOT_FOUND),
      XLA_NAME(NOT_READY), XLA_NAME(ILLEGAL_ADDRESS), XLA_NAME(ILLEGAL_INSTRUCTION), XLA_NAME(MISALIGNED_ADDRESS),
      XLA_NAME(LAUNCH_FAILED), XLA_NAME(NOT_SUPPORTED), XLA_NAME(STREAM_CAPTURE_UNSUPPORTED),
      XLA_NAME(STREAM_CAPTURE_INVALIDATED), XLA_NAME(GRAPH_EXEC_UPDATE_FAILURE), XLA_NAME(UNKNOWN)};
  // clang-format on
#undef XLA_NAME
  const auto* found = std::ranges::find(kNames, code, &std::pair<CUresult, const char*>::first);
  *name = found == std::end(kNames) ? nullptr : found->second;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult code, const char** text) {
  if (code == CUDA_SUCCESS || LastError().code != code) return cuGetErrorName(code, text);
  *text = LastError().message.c_str();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = machine().device_count();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) { return CheckDevice(*device = ordinal); }

CUresult cuDeviceGetName(char* name, int bytes, CUdevice device) {
  if (bytes <= 0) return Invalid("there is no room for the name");
  std::snprintf(name, bytes, "Simulated GPU");
  return CheckDevice(device);
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  const std::pair<CUdevice_attribute, int> values[] = {
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kMaxThreads},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, kMaxBlock[0]},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, kMaxBlock[1]},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, kMaxBlock[2]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, kMaxGrid[0]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, kMaxGrid[1]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, kMaxGrid[2]},
      {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, machine().settings.compute_capability / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, machine().settings.compute_capability % 10}};
  const auto* found = std::ranges::find(values, attribute, &std::pair<CUdevice_attribute, int>::first);
  if (found == std::end(values)) return Invalid("the simulator does not know this attribute");
  *value = found->second;
  return CheckDevice(device);
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  *bytes = machine().settings.memory_bytes;
  return CheckDevice(device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = ContextOf(device);
  return CheckDevice(device);
}

CUresult cuCtxPushCurrent(CUcontext context) {
  int device = 0;
  RETURN_IF_FAILED(DeviceOf(context, device));
  Machine::ContextStack().push_back(device);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  std::vector<int>& stack = Machine::ContextStack();
  if (stack.empty()) return Fail(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  if (context) *context = ContextOf(stack.back());
  stack.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = kMaxPriority;
  int device = 0;
  return machine().CurrentDevice(device);
}

CUresult cuMemAlloc(CUdeviceptr* pointer, size_t bytes) {
  int device = 0;
  uint64_t address = 0;
  RETURN_IF_FAILED(machine().CurrentDevice(device));
  RETURN_IF_FAILED(CheckUnsafeCall());
  RETURN_IF_FAILED(machine().Allocate(device, bytes, address));
  *pointer = address;
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr pointer) {
  RETURN_IF_FAILED(CheckUnsafeCall());
  return pointer == 0 ? CUDA_SUCCESS : machine().Free(pointer, /*is_pinned=*/false);
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned int /*flags*/) {
  int device = 0;
  uint64_t address = 0;
  RETURN_IF_FAILED(machine().CurrentDevice(device));
  RETURN_IF_FAILED(CheckUnsafeCall());
  RETURN_IF_FAILED(machine().Allocate(Machine::kHost, bytes, address));
  *pointer = reinterpret_cast<void*>(address);
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* pointer) { return machine().Free(DevicePointer(pointer), /*is_pinned=*/true); }

CUresult cuPointerGetAttributes(unsigned int count, CUpointer_attribute* attributes, void** data, CUdeviceptr pointer) {
  const std::optional<int> owner = machine().Owner(pointer);
  for (unsigned int i = 0; i < count; ++i) {
    if (attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
      *static_cast<unsigned int*>(data[i]) = !owner ? 0 : *owner < 0 ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    } else if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
      *static_cast<int*>(data[i]) = owner ? std::max(*owner, 0) : -2;
    } else {
      return Invalid("the simulator does not know this attribute");
    }
  }
  return CUDA_SUCCESS;
}

// Memory is looked up when work is queued and again when it runs, since a graph may outlive it.
struct Place {
  int device;
  uint64_t address;

  CUresult Reach(size_t bytes, bool is_running, const char* what, char*& host) const {
    const CUresult code = is_running ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_ERROR_INVALID_VALUE;
    return machine().Reach(device, address, bytes, code, what, host);
  }
};

CUresult SubmitCopy(const std::shared_ptr<Stream>& stream, Place to, Place from, size_t bytes) {
  if (bytes == 0) return CUDA_SUCCESS;
  const auto copy = [=](bool is_running) {
    char *destination = nullptr, *source = nullptr;
    RETURN_IF_FAILED(to.Reach(bytes, is_running, "the destination of a copy", destination));
    RETURN_IF_FAILED(from.Reach(bytes, is_running, "the source of a copy", source));
    if (to.address < from.address + bytes && from.address < to.address + bytes)
      return Invalid("the source and the destination of a copy overlap");
    if (is_running) std::memcpy(destination, source, bytes);
    return CUDA_SUCCESS;
  };
  RETURN_IF_FAILED(copy(false));
  return machine().Submit(stream, [copy] { return copy(true); });
}

// Queues `use` of device memory.
CUresult SubmitAccess(const std::shared_ptr<Stream>& stream, uint64_t address, size_t bytes, const char* what,
                      std::function<void(char*)> use) {
  if (bytes == 0) return CUDA_SUCCESS;
  const Place place = {stream->device, address};
  char* unused = nullptr;
  RETURN_IF_FAILED(place.Reach(bytes, /*is_running=*/false, what, unused));
  return machine().Submit(stream, [=, use = std::move(use)] {
    char* host = nullptr;
    RETURN_IF_FAILED(place.Reach(bytes, /*is_running=*/true, what, host));
    use(host);
    return CUDA_SUCCESS;
  });
}

CUresult FindStreamForHostCopy(CUstream handle, const void* host, std::shared_ptr<Stream>& stream) {
  RETURN_IF_FAILED(machine().FindCurrentStream(handle, stream));
  if (machine().Owner(DevicePointer(host)).value_or(Machine::kHost) != Machine::kHost)
    return Invalid("the host's side of a copy is device memory");
  return Machine::RefuseCapture(*stream, "a copy to or from the host");
}

// Pageable memory is read before the call returns, and pinned memory when the stream gets there.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream handle) {
  std::shared_ptr<Stream> stream;
  RETURN_IF_FAILED(FindStreamForHostCopy(handle, from, stream));
  if (machine().Owner(DevicePointer(from)))
    return SubmitCopy(stream, {stream->device, to}, {Machine::kHost, DevicePointer(from)}, bytes);
  return SubmitAccess(
      stream, to, bytes, "the destination of a copy",
      [staged = std::string(static_cast<const char*>(from), bytes)](char* host) { std::ranges::copy(staged, host); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream handle) {
  std::shared_ptr<Stream> stream;
  RETURN_IF_FAILED(FindStreamForHostCopy(handle, to, stream));
  if (machine().Owner(DevicePointer(to)))
    return SubmitCopy(stream, {Machine::kHost, DevicePointer(to)}, {stream->device, from}, bytes);
  return SubmitAccess(stream, from, bytes, "the source of a copy", [=](char* host) { std::memcpy(to, host, bytes); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream handle) {
  std::shared_ptr<Stream> stream;
  RETURN_IF_FAILED(machine().FindCurrentStream(handle, stream));
  return SubmitCopy(stream, {Machine::kAnyDevice, to}, {Machine::kAnyDevice, from}, bytes);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t bytes,
                           CUstream handle) {
  Place destination = {0, to}, source = {0, from};
  std::shared_ptr<Stream> stream;
  RETURN_IF_FAILED(DeviceOf(to_context, destination.device));
  RETURN_IF_FAILED(DeviceOf(from_context, source.device));
  RETURN_IF_FAILED(machine().FindCurrentStream(handle, stream));
  RETURN_IF_FAILED(Machine::RefuseCapture(*stream, "a copy between devices"));
  return SubmitCopy(stream, destination, source, bytes);
}

template <typename T>
CUresult Memset(CUdeviceptr to, T value, size_t count, CUstream handle) {
  std::shared_ptr<Stream> stream;
  RETURN_IF_FAILED(machine().FindCurrentStream(handle, stream));
  if (to % sizeof(T) != 0) return Invalid("the destination of a memset is misaligned");
  return SubmitAccess(stream, to, count * sizeof(T), "the destination of a memset",
                      [=](char* host) { std::fill_n(reinterpret_cast<T*>(host), count, value); });
}
constexpr auto cuMemsetD8Async = Memset<unsigned char>;
constexpr auto cuMemsetD32Async = Memset<unsigned int>;

CUresult cuStreamCreateWithPriority(CUstream* handle, unsigned int flags, int priority) {
  int device = 0;
  RETURN_IF_FAILED(machine().CurrentDevice(device));
  if (flags > CU_STREAM_NON_BLOCKING) return Invalid("unknown flags for a stream");
  *handle = machine().streams.Add(std::make_shared<Stream>(
      Stream{.device = device, .priority = std::clamp(priority, kMaxPriority, 0), .is_blocking = flags == 0}));
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream handle) {
  return machine().streams.Remove(handle) ? CUDA_SUCCESS : Stale("a stream");
}

CUresult cuStreamGetPriority(CUstream handle, int* priority) {
  std::shared_ptr<Stream> stream;
  RETURN_IF_FAILED(machine().FindStream(handle, stream));
  *priority = stream->priority;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext* context) {
  std::shared_ptr<Stream> stream;
  RETURN_IF_FAILED(machine().FindStream(handle, stream));
  *context = ContextOf(stream->device);
  return CUDA_SUCCESS;
}

// A first query finds the work unfinished, so that the caller's way for that is taken too.
CUresult Await(const Point& point, int device, bool is_query) {
  RETURN_IF_FAILED(CheckUnsafeCall());
  RETURN_IF_FAILED(machine().Health(device));
  if (is_query && point.stream && std::max(point.stream->done, point.stream->asked) < point.count) {
    point.stream->asked = point.count;
    return CUDA_ERROR_NOT_READY;
  }
  machine().RunUntil(point);
  return machine().Health(device);
}

template <bool is_query>
CUresult AwaitStream(CUstream handle) {
  std::shared_ptr<Stream> stream;
  RETURN_IF_FAILED(machine().FindStream(handle, stream));
  RETURN_IF_FAILED(Machine::RefuseCapture(*stream, "a wait or a query"));
  // The legacy stream also waits for the streams that block on it.
  if (!is_query && stream->is_blocking) RETURN_IF_FAILED(machine().Submit(stream, nullptr));
  return Await(Machine::End(stream), stream->device, is_query);
}
constexpr auto cuStreamQuery = AwaitStream<true>;
constexpr auto cuStreamSynchronize = AwaitStream<false>;

template <bool is_query>
CUresult AwaitEvent(CUevent handle) {
  const std::shared_ptr<Event> event = All<CUevent, Event>().Find(handle);
  return event ? Await(event->point, event->device, is_query) : Stale("an event");
}
constexpr auto cuEventQuery = AwaitEvent<true>;
constexpr auto cuEventSynchronize = AwaitEvent<false>;

CUresult cuStreamWaitEvent(CUstream handle, CUevent event_handle, unsigned int flags) {
  std::shared_ptr<Stream> stream;
  RETURN_IF_FAILED(machine().FindStream(handle, stream));
  const std::shared_ptr<Event> event = All<CUevent, Event>().Find(event_handle);
  if (!event) return Stale("an event");
  if (flags != 0) return Invalid("unknown flags for a wait");
  RETURN_IF_FAILED(Machine::RefuseCapture(*stream, "a wait for an event"));
  return machine().Submit(stream, nullptr, event->point);
}

CUresult cuEventCreate(CUevent* handle, unsigned int flags) {
  int device = 0;
  RETURN_IF_FAILED(machine().CurrentDevice(device));
  if (flags > (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)) return Invalid("unknown flags for an event");
  *handle = All<CUevent, Event>().Add(std::make_shared<Event>(Event{device, !(flags & CU_EVENT_DISABLE_TIMING)}));
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent handle) {
  return All<CUevent, Event>().Remove(handle) ? CUDA_SUCCESS : Stale("an event");
}

CUresult cuEventRecord(CUevent handle, CUstream stream_handle) {
  std::shared_ptr<Stream> stream;
  RETURN_IF_FAILED(machine().FindStream(stream_handle, stream));
  const std::shared_ptr<Event> event = All<CUevent, Event>().Find(handle);
  if (!event) return Stale("an event");
  if (event->device != stream->device)
    return Fail(CUDA_ERROR_INVALID_HANDLE, "the event and the stream are of different contexts");
  RETURN_IF_FAILED(Machine::RefuseCapture(*stream, "recording an event"));
  event->time = std::make_shared<Clock::time_point>();
  RETURN_IF_FAILED(machine().Submit(stream, [time = event->time] {
    *time = Clock::now();
    return CUDA_SUCCESS;
  }));
  event->point = Machine::End(stream);
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start_handle, CUevent end_handle) {
  const std::shared_ptr<Event> start = All<CUevent, Event>().Find(start_handle),
                               end = All<CUevent, Event>().Find(end_handle);
  for (const Event* event : {start.get(), end.get()}) {
    if (!event || !event->is_timed || !event->time)
      return Fail(CUDA_ERROR_INVALID_HANDLE, "not an event that was recorded with its time");
    RETURN_IF_FAILED(machine().Health(event->device));
    if (event->point.stream->done < event->point.count) return CUDA_ERROR_NOT_READY;
  }
  *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  std::shared_ptr<Stream> stream;
  RETURN_IF_FAILED(machine().FindStream(handle, stream));
  if (reinterpret_cast<uintptr_t>(handle) <= 1)
    return Fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy default stream cannot be captured");
  if (stream->capture) return Fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is already being captured");
  if (mode != CU_STREAM_CAPTURE_MODE_RELAXED)
    StrictCaptures().push_back({stream, std::this_thread::get_id(), mode == CU_STREAM_CAPTURE_MODE_GLOBAL});
  stream->capture.emplace();
  stream->capture_is_invalid = false;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  *graph = nullptr;
  std::shared_ptr<Stream> stream;
  RETURN_IF_FAILED(machine().FindStream(handle, stream));
  if (!stream->capture) return Fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
  std::erase_if(StrictCaptures(), [&](const StrictCapture& each) { return each.stream == stream; });
  std::vector<Work> nodes = *std::exchange(stream->capture, std::nullopt);
  if (stream->capture_is_invalid)
    return Fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "a call failed during the capture");
  *graph = All<CUgraph, Graph>().Add(std::make_shared<Graph>(Graph{stream->device, std::move(nodes)}));
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph handle, unsigned long long /*flags*/) {
  int device = 0;
  RETURN_IF_FAILED(machine().CurrentDevice(device));
  const std::shared_ptr<Graph> graph = All<CUgraph, Graph>().Find(handle);
  if (!graph) return Stale("a graph");
  *executable = All<CUgraphExec, ExecutableGraph>().Add(std::make_shared<ExecutableGraph>(graph));
  return CUDA_SUCCESS;
}

CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph handle, CUgraphExecUpdateResultInfo* why) {
  const std::shared_ptr<ExecutableGraph> old = All<CUgraphExec, ExecutableGraph>().Find(executable);
  const std::shared_ptr<Graph> graph = All<CUgraph, Graph>().Find(handle);
  if (!old || !graph || !why) return Stale("a graph");
  if (graph->device != (*old)->device || graph->nodes.size() != (*old)->nodes.size())
    return Fail(CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE, "the graph has another topology or context");
  *old = graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
  std::shared_ptr<Stream> stream;
  RETURN_IF_FAILED(machine().FindCurrentStream(stream_handle, stream));
  const std::shared_ptr<ExecutableGraph> executable = All<CUgraphExec, ExecutableGraph>().Find(handle);
  if (!executable) return Stale("an executable graph");
  const std::shared_ptr<Graph>& graph = *executable;
  if (graph->device != stream->device) return Invalid("the graph was captured in another context");
  RETURN_IF_FAILED(Machine::RefuseCapture(*stream, "launching a graph"));
  return machine().Submit(stream, [graph] {
    for (const Work& node : graph->nodes) RETURN_IF_FAILED(node());
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
  return All<CUgraphExec, ExecutableGraph>().Remove(handle) ? CUDA_SUCCESS : Stale("an executable graph");
}

CUresult cuGraphDestroy(CUgraph handle) {
  return All<CUgraph, Graph>().Remove(handle) ? CUDA_SUCCESS : Stale("a graph");
}

// Like the real driver, this one does nothing before cuInit, or in the child of a fork after it.
template <auto function, bool needs_init, typename... Parameters>
CUresult Entry(Parameters... arguments) {
  if (const uint32_t generation = initialized_in; generation == 0 ? needs_init : generation != ForkGeneration() + 1)
    return Fail(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called, or was called before a fork");
  return Locked<function>::Call(arguments...);
}

DriverApi MakeDriverApi() {
  DriverApi api;
#define XLA_FILL(name, suffix, ...) api.name = Entry<name, true, __VA_ARGS__>;
  XLA_CUDA_DRIVER_FUNCTIONS(XLA_FILL)
#undef XLA_FILL
  api.cuInit = Entry<cuInit, false, unsigned int>;
  api.cuDriverGetVersion = cuDriverGetVersion;
  api.cuGetErrorName = cuGetErrorName;
  api.cuGetErrorString = cuGetErrorString;
  return api;
}

}  // namespace

const CudaApi& SimulatedApi() {
  static const DriverApi driver = MakeDriverApi();
  static const CudaApi api = {&driver, [] { return GetSettings().libraries ? SimulatedCublas() : nullptr; },
                              [] { return GetSettings().libraries ? SimulatedCudnn() : nullptr; }};
  return api;
}

Settings GetSettings() {
  const std::lock_guard lock(machine().mutex);
  return machine().settings;
}

void SetSettings(const Settings& settings) {
  const std::lock_guard lock(machine().mutex);
  machine().settings = settings;
}

void ClearFaults() {
  const std::lock_guard lock(machine().mutex);
  machine().ClearFaults();
}

}  // namespace xla::gpu::sim
// NOLINTEND(readability-identifier-naming, performance-no-int-to-ptr)
