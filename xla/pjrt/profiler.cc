// Gives a front end's profiler the steps that ran while it was on, as a plane of XProf's XSpace.
#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "xla/executable/trace.h"
#include "xla/pjrt/entry.h"
#include "xla/pjrt/wire_format.h"

namespace xla::pjrt {
namespace {

// The numbers of fields, by message.
enum SpaceField : uint8_t { kPlanes = 1 };
enum PlaneField : uint8_t { kPlaneName = 2, kLines = 3, kEventKinds = 4, kStatKinds = 5 };
enum LineField : uint8_t { kLineId = 1, kLineName = 2, kStartNanoseconds = 3, kEvents = 4 };
enum EventField : uint8_t { kEventKind = 1, kOffsetPicoseconds = 2, kDurationPicoseconds = 3, kStats = 4 };
enum StatField : uint8_t { kStatKind = 1, kText = 5 };
enum KindField : uint8_t { kId = 1, kKindName = 2 };
enum MapEntryField : uint8_t { kKey = 1, kEntryValue = 2 };

// A plane of this name is merged with the one that has the front end's own threads.
constexpr std::string_view kHostPlane = "/host:CPU";
constexpr std::string_view kStatNames[] = {"hlo_module", "hlo_op", "tf_op", "source"};

void WriteKind(std::string& plane, PlaneField table, uint64_t id, std::string_view name) {
  std::string kind, entry;
  WriteInteger(kind, kId, id);
  WriteBytes(kind, kKindName, name);
  WriteInteger(entry, kKey, id);
  WriteBytes(entry, kEntryValue, kind);
  WriteBytes(plane, table, entry);
}

std::string SerializeTrace(const Trace& trace) {
  std::string plane, space;
  if (trace.kinds.empty()) return space;
  WriteBytes(plane, kPlaneName, kHostPlane);
  for (size_t i = 0; i < std::size(kStatNames); ++i) WriteKind(plane, kStatKinds, i + 1, kStatNames[i]);
  std::vector<std::string> common(trace.kinds.size());  // The fields that all events of a kind share.
  for (const auto& [kind, number] : trace.kinds) {
    const auto& [program, label] = kind;
    WriteKind(plane, kEventKinds, number + 1, label.name);
    WriteInteger(common[number], kEventKind, number + 1);
    for (uint64_t id = 1; const std::string& text : {program, label.name, label.operation, label.source}) {
      std::string stat;
      WriteInteger(stat, kStatKind, id++);
      WriteBytes(stat, kText, text);
      if (!text.empty()) WriteBytes(common[number], kStats, stat);
    }
  }
  for (const auto& [thread, events] : trace.by_thread) {
    const int64_t origin = std::ranges::min(events, {}, &Trace::Event::start).start;
    std::string line;
    WriteInteger(line, kLineId, thread);
    WriteBytes(line, kLineName, absl::StrCat("ferrule/", thread));
    WriteInteger(line, kStartNanoseconds, origin);
    for (const auto& [kind, start, duration] : events) {
      std::string event = common[kind];
      WriteInteger(event, kOffsetPicoseconds, 1000 * (start - origin));
      WriteInteger(event, kDurationPicoseconds, 1000 * duration);
      WriteBytes(line, kEvents, event);
    }
    WriteBytes(plane, kLines, line);
  }
  WriteBytes(space, kPlanes, plane);
  return space;
}

// The profiler's C interface has a header of its own, apart from PJRT's. No function here fails, so none of those for
// errors is ever called. A session is the string that holds its result.
struct CreateArgs {
  size_t struct_size;
  const char* options;
  size_t options_size;
  std::string* session;
};
struct SessionArgs {
  size_t struct_size;
  std::string* session;
  char* buffer;  // These two only where the result is collected.
  size_t bytes;
};
struct Api {
  size_t struct_size = sizeof(Api);
  void* unused[4] = {};
  void* (*create)(CreateArgs*);
  void* (*destroy)(SessionArgs*);
  void* (*start)(SessionArgs*);
  void* (*stop)(SessionArgs*);
  void* (*collect)(SessionArgs*);
};
struct Extension {
  PJRT_Extension_Base base;
  const Api* api;
  int64_t context_id;
};

constexpr Api kApi = {
    .create = [](CreateArgs* args) -> void* { return args->session = new std::string, nullptr; },
    .destroy = [](SessionArgs* args) -> void* { return delete args->session, nullptr; },
    .start = [](SessionArgs*) -> void* { return Trace::Start(), nullptr; },
    .stop = [](SessionArgs* args) -> void* { return *args->session = SerializeTrace(Trace::Stop()), nullptr; },
    .collect = [](SessionArgs* args) -> void* {
      // A caller that brings no buffer reads ours.
      if (args->buffer) std::memmove(args->buffer, args->session->data(), args->session->size());
      if (!args->buffer) Lend(*args->session, args->buffer, args->bytes);
      return nullptr;
    },
};

}  // namespace

void DefineProfiler(PJRT_Api& api) { AddExtension<Extension>(api, PJRT_Extension_Type_Profiler).api = &kApi; }

}  // namespace xla::pjrt
