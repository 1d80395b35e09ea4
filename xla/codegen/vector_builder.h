// LLVM's builder, with the loop IR's types, and with the machine's fastest way to fill one vector from memory.
#pragma once

#include <cstdint>

#include "llvm/IR/IRBuilder.h"
#include "xla/loop_ir/loop_ir.h"
#include "xla/machine/machine.h"

namespace xla {

int64_t LaneCount(const llvm::Value* value);

// Here a vector of one lane is a scalar.
class VectorBuilder : public llvm::IRBuilder<> {
 public:
  VectorBuilder(llvm::LLVMContext& context, const Machine& target) : IRBuilder(context), target_(target) {}

  // In memory, a pred is a byte. That is what the loads give.
  llvm::Type* TypeOf(loops::Type type, bool in_memory = false);
  llvm::Value* Offset(llvm::Value* address, int64_t bytes);
  // first, first + step, and so on.
  llvm::Value* Lanes(loops::Type type, int64_t first, int64_t step);
  llvm::Value* Lane(llvm::Value* value, int64_t lane);
  // With any values in the new lanes.
  llvm::Value* Widened(llvm::Value* value, int64_t lanes);
  llvm::Value* FirstLanes(llvm::Value* value, int64_t lanes);

  llvm::Value* Load(loops::Type type, llvm::Value* first, int64_t stride = 1);
  llvm::Value* MaskedLoad(loops::Type type, llvm::Value* first, llvm::Value* mask);
  // Unless `table_size` is 0, that many elements from `base` on exist, and hold all that are wanted.
  llvm::Value* Gather(loops::Type type, llvm::Value* base, llvm::Value* offsets, int64_t table_size = 0);

 private:
  // Loads a few runs and shuffles them. Null unless the offsets are constants, and lie that close together.
  llvm::Value* LoadPattern(loops::Type type, llvm::Value* base, llvm::Value* offsets);
  llvm::Value* LoadBlocks(loops::Type type, llvm::Value* base, IntSpan places);
  llvm::Value* LookUp(loops::Type type, llvm::Value* base, llvm::Value* offsets, int size, const Machine::Table& table);
  llvm::Value* GatherFromWords(loops::Type type, llvm::Value* base, llvm::Value* offsets);

  const Machine& target_;
};

}  // namespace xla
