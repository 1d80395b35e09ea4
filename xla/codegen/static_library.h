// The parts of an exported program that are not kernels: its C function, and the archive around it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "xla/machine/machine.h"

namespace xla {

// int name(void* p0, void* p1, ..., void* options) { return runner(data, {functions...}, {helpers...}, {p0, p1, ...},
// options); }
struct EntryPoint {
  std::string_view name;
  int64_t pointers;
  std::string runner;  // This, the functions and the helpers are symbols of other objects in the library.
  std::string_view data;
  int64_t data_alignment;
  absl::Span<const std::string> functions;
  absl::Span<const std::string> helpers;  // An empty name gives a null pointer.
};

// An object file for the least capable CPU of an architecture. Of the symbols that it names, only its own can leave a
// shared library.
absl::StatusOr<std::string> GenerateEntryPoint(const EntryPoint& entry, const Machine& baseline);

struct ArchiveMember {
  std::string name;
  std::string object;
};

absl::StatusOr<std::vector<ArchiveMember>> ReadArchive(std::string_view bytes);
// As `ar` writes it, with an index and without times.
absl::StatusOr<std::string> MakeArchive(absl::Span<const ArchiveMember> members);

}  // namespace xla
