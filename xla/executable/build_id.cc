#include "xla/executable/build_id.h"

#include <link.h>

#include <algorithm>

#include "absl/types/span.h"
#include "xla/base/integers.h"
#include "xla/runtime/threads.h"

namespace xla {
namespace {

using Segment = ElfW(Phdr);

std::string_view FindInNotes(const char* notes, const Segment& segment) {
  constexpr std::string_view kOwner("GNU\0", 4);
  const int64_t alignment = segment.p_align == 8 ? 8 : 4;
  for (size_t offset = 0; offset + sizeof(ElfW(Nhdr)) <= segment.p_memsz;) {
    const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(notes + offset);
    const std::string_view owner(notes + offset + sizeof(note), note.n_namesz);
    offset += RoundUp(int64_t{sizeof(note)} + note.n_namesz, alignment);
    if (note.n_type == NT_GNU_BUILD_ID && owner == kOwner) return {notes + offset, note.n_descsz};
    offset += RoundUp(note.n_descsz, alignment);
  }
  return {};
}

int VisitLibrary(dl_phdr_info* library, size_t /*size*/, void* found) {
  const absl::Span<const Segment> segments(library->dlpi_phdr, library->dlpi_phnum);
  const uintptr_t here = reinterpret_cast<uintptr_t>(&VisitLibrary) - library->dlpi_addr;
  const auto holds_this = [&](const Segment& s) { return s.p_type == PT_LOAD && here - s.p_vaddr < s.p_memsz; };
  if (std::ranges::none_of(segments, holds_this)) return 0;
  auto& id = *static_cast<std::string_view*>(found);
  for (const Segment& segment : segments) {
    if (segment.p_type != PT_NOTE || !id.empty()) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
    id = FindInNotes(reinterpret_cast<const char*>(library->dlpi_addr + segment.p_vaddr), segment);
  }
  return 1;
}

}  // namespace

std::string_view BuildId() {
  const ForkBlocker no_fork;  // The loader holds a lock that every exception needs.
  std::string_view id;
  dl_iterate_phdr(VisitLibrary, &id);
  return id;
}

}  // namespace xla
