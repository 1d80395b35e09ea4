// Runs a loop IR function without compiling it. An operation works on a whole vector, so this takes about ten times as
// long as compiled code, and gives the same bits.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "xla/executable/calling_convention.h"
#include "xla/loop_ir/loop_ir.h"
#include "xla/machine/machine.h"

namespace xla::cpu {

class LoopInterpreter {
 public:
  // Null if the function has an operation that only compiled code has. `function` must outlive the interpreter.
  static std::unique_ptr<LoopInterpreter> For(const loops::Function& function, const Machine& machine);

  // As a CpuFunction. Threads may call at once.
  CallStatus Run(CallContext* context, void* const* buffers, int64_t begin, int64_t end) const;

 private:
  class Frame;
  struct Slot {
    int64_t offset = 0;  // Of the value in the frame.
    int64_t bytes = 0;
    int width = 0;
    CpuFunction loop = nullptr;  // Of a kElementwise.
  };

  explicit LoopInterpreter(const loops::Function& function) : function_(function), slots_(function.ops.size()) {}

  const loops::Function& function_;
  std::vector<Slot> slots_;  // By value.
  Ints places_;              // By buffer: the number of an argument, or an offset in the frame.
  int64_t value_bytes_ = 0;
  int64_t frame_bytes_ = 0;
};

}  // namespace xla::cpu
