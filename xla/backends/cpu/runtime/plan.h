// What a CPU executable holds besides its object code. It has no pointers and does not refer to the HLO.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "xla/base/integers.h"
#include "xla/ir/literal.h"

namespace xla::cpu {

struct BufferAddress {
  enum Space : uint8_t { kTemporary, kArgument, kResult, kConstant };
  Space space;
  int64_t index;  // An offset among the temporaries; in the other spaces, the number of an array.
};

// One thing that the runtime does, when the plan or generated code asks for it.
struct Step {
  enum Kind : uint8_t { kFunction, kLibrary, kCustomCall, kInfeed, kOutfeed, kSeed, kCopy, kCollective };
  Kind kind = kFunction;
  std::vector<BufferAddress> buffers;
  int function = -1;  // Of kFunction; the callee of kLibrary.
  int64_t tasks = 1;
  bool one_call_per_thread = false;
  std::string target;  // Of kLibrary. Of kCollective, its place in the program.
  // Of kLibrary and kCollective, its parameters. Of kCustomCall and the feeds, the site's number and how many buffers
  // are operands. Of kCopy, the bytes.
  Ints config;
};

struct Plan {
  std::vector<Step> steps;
  std::vector<int> main;  // The steps that a run takes, in order.
  std::vector<std::string> function_names;
  std::vector<Literal> constants;
  int64_t temporary_bytes = 0;
  std::string largest_temporaries;
  bool flush_subnormals = false;
};

}  // namespace xla::cpu
