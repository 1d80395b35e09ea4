// The compiler's output, and its bytes in a saved executable. Only the build that wrote them reads them, so they may
// change freely.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "xla/backends/cpu/runtime/plan.h"

namespace xla::cpu {

struct ObjectFile {
  std::string bytes;
  std::vector<std::string> symbols;
  Ints functions;  // The number in the plan of each symbol.
};

struct CompiledProgram {
  std::string target;  // A Machine's name.
  bool is_brief = false;
  bool is_short = false;
  Plan plan;
  std::vector<ObjectFile> objects;
};

std::string ToBytes(const CompiledProgram& program);
std::optional<CompiledProgram> FromBytes(std::string_view bytes);

}  // namespace xla::cpu
