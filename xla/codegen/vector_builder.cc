#include "xla/codegen/vector_builder.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <vector>

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/Intrinsics.h"
#include "xla/base/integers.h"
#include "xla/loop_ir/builder.h"

namespace xla {

int64_t LaneCount(const llvm::Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector ? vector->getNumElements() : 1;
}

llvm::Type* VectorBuilder::TypeOf(loops::Type type, bool in_memory) {
  llvm::Type* element = type.element == F32 ? getFloatTy()
                        : type.element == F64
                            ? getDoubleTy()
                            : getIntNTy(in_memory ? 8 * ByteWidth(type.element) : BitWidth(type.element));
  return type.lanes == 1 ? element : llvm::FixedVectorType::get(element, type.lanes);
}

llvm::Value* VectorBuilder::Offset(llvm::Value* address, int64_t bytes) {
  return bytes == 0 ? address : CreatePtrAdd(address, getInt64(bytes));
}

llvm::Value* VectorBuilder::Lanes(loops::Type type, int64_t first, int64_t step) {
  std::vector<llvm::Constant*> lanes(type.lanes);
  for (int i = 0; i < type.lanes; ++i)
    lanes[i] =
        llvm::ConstantInt::get(TypeOf({type.element}), llvm::APInt(64, first + i * step).trunc(BitWidth(type.element)));
  return type.lanes == 1 ? lanes[0] : llvm::ConstantVector::get(lanes);
}

llvm::Value* VectorBuilder::Lane(llvm::Value* value, int64_t lane) {
  return value->getType()->isVectorTy() ? CreateExtractElement(value, lane) : value;
}

llvm::Value* VectorBuilder::Widened(llvm::Value* value, int64_t lanes) {
  if (!value->getType()->isVectorTy()) return CreateVectorSplat(lanes, value);
  if (LaneCount(value) == lanes) return value;
  std::vector<int> taken(lanes, llvm::PoisonMaskElem);
  std::iota(taken.begin(), taken.begin() + LaneCount(value), 0);
  return CreateShuffleVector(value, taken);
}

llvm::Value* VectorBuilder::FirstLanes(llvm::Value* value, int64_t lanes) {
  if (LaneCount(value) == lanes) return value;
  return lanes == 1 ? Lane(value, 0) : CreateShuffleVector(value, llvm::createSequentialMask(0, lanes, 0));
}

llvm::Value* VectorBuilder::Load(loops::Type type, llvm::Value* first, int64_t stride) {
  if (type.lanes == 1 || stride == 1)
    return CreateAlignedLoad(TypeOf(type, /*in_memory=*/true), first, llvm::Align(ByteWidth(type.element)));
  const bool is_narrow = std::abs(stride) * type.lanes < std::numeric_limits<int32_t>::max();
  return Gather(type, first, Lanes({is_narrow ? S32 : S64, type.lanes}, 0, stride));
}

llvm::Value* VectorBuilder::LoadPattern(loops::Type type, llvm::Value* base, llvm::Value* offsets) {
  const auto* known = llvm::dyn_cast<llvm::Constant>(offsets);
  if (!known) return nullptr;
  Ints places;
  for (int i = 0; i < type.lanes; ++i) {
    const auto* place = llvm::dyn_cast_or_null<llvm::ConstantInt>(known->getAggregateElement(i));
    if (!place) return nullptr;
    places.push_back(place->getSExtValue());
  }
  const auto [length, starts] = loops::CoverWithRuns(places);
  if (llvm::Value* joined = starts.size() > 1 ? LoadBlocks(type, base, places) : nullptr) return joined;
  if (std::ssize(starts) > target_.max_shuffled_stride) return nullptr;
  llvm::Value* result = llvm::PoisonValue::get(TypeOf(type, /*in_memory=*/true));
  for (const int64_t start : starts) {
    std::vector<int> taken(type.lanes);
    for (int i = 0; i < type.lanes; ++i)
      taken[i] =
          places[i] >= start && places[i] < start + length ? type.lanes + static_cast<int>(places[i] - start) : i;
    llvm::Value* run = Load({type.element, length}, Offset(base, start * ByteWidth(type.element)));
    result = CreateShuffleVector(result, Widened(run, type.lanes), taken);
  }
  return result;
}

// Null, unless each block of the vector holds adjacent elements. Inserting one from memory needs no shuffle.
llvm::Value* VectorBuilder::LoadBlocks(loops::Type type, llvm::Value* base, IntSpan places) {
  const int width = ByteWidth(type.element), side = kShuffleBlockBytes / width;
  if (target_.is_gpu || type.lanes % side != 0) return nullptr;
  for (int i = 0; i < type.lanes; ++i) {
    if (places[i] != places[i / side * side] + i % side) return nullptr;
  }
  llvm::SmallVector<llvm::Value*> blocks;
  for (int i = 0; i < type.lanes; i += side)
    blocks.push_back(Load({type.element, side}, Offset(base, places[i] * width)));
  return llvm::concatenateVectors(*this, blocks);
}

llvm::Value* VectorBuilder::MaskedLoad(loops::Type type, llvm::Value* first, llvm::Value* mask) {
  const auto [element, lanes] = type;
  const int width = ByteWidth(element);
  // LLVM has instructions only for whole registers.
  const auto whole = static_cast<int>(std::bit_ceil<unsigned>(std::max(lanes, target_.vector_bytes / width)));
  mask = Widened(mask, lanes);
  std::vector<int> taken(whole, lanes);
  std::iota(taken.begin(), taken.begin() + lanes, 0);
  llvm::Type* vector = TypeOf({element, whole}, /*in_memory=*/true);
  llvm::Value* all = CreateMaskedLoad(vector, first, llvm::Align(width),
                                      CreateShuffleVector(mask, llvm::Constant::getNullValue(mask->getType()), taken),
                                      llvm::Constant::getNullValue(vector));
  return FirstLanes(all, lanes);
}

llvm::Value* VectorBuilder::Gather(loops::Type type, llvm::Value* base, llvm::Value* offsets, int64_t table_size) {
  constexpr int kMinLanesForInstruction = 12;  // Its time hardly depends on them.
  llvm::Type* element = TypeOf({type.element}, /*in_memory=*/true);
  llvm::Type* vector = TypeOf(type, /*in_memory=*/true);
  const int width = ByteWidth(type.element);
  const llvm::Align alignment(width);
  if (type.lanes == 1) return CreateAlignedLoad(element, CreateGEP(element, base, offsets), alignment);
  if (llvm::Value* shuffled = LoadPattern(type, base, offsets)) return shuffled;
  if (const Machine::Table table = target_.TableInRegisters(table_size, width);
      table.registers > 0 && 2 * table.registers <= type.lanes) {
    return LookUp(type, base, offsets, static_cast<int>(table_size), table);
  }
  if (target_.has_fast_gather && type.lanes >= kMinLanesForInstruction && width <= 4 &&
      offsets->getType()->getScalarSizeInBits() == 32) {
    return width == 4 ? CreateMaskedGather(vector, CreateGEP(element, base, offsets), alignment)
                      : GatherFromWords(type, base, offsets);
  }
  llvm::Value* result = llvm::PoisonValue::get(vector);
  for (int i = 0; i < type.lanes; ++i) {
    llvm::Value* address = CreateGEP(element, base, CreateExtractElement(offsets, i));
    result = CreateInsertElement(result, CreateAlignedLoad(element, address, alignment), i);
  }
  return result;
}

// Permutes each register of the table, and keeps for each lane the last one that starts at or before its index.
llvm::Value* VectorBuilder::LookUp(loops::Type type, llvm::Value* base, llvm::Value* offsets, int size,
                                   const Machine::Table& table) {
  const int whole = target_.vector_bytes / table.lane_bytes, loaded = std::min(whole, size);
  const int width = ByteWidth(type.element);
  const PrimitiveType bits = UnsignedType(8 * width), lane = UnsignedType(8 * table.lane_bytes);
  const llvm::Intrinsic::ID permute = llvm::Intrinsic::lookupIntrinsicID(llvm::StringRef(table.permute));
  const auto padded = static_cast<int>(RoundUp(type.lanes, whole));
  llvm::Value* indices = CreateFreeze(Widened(CreateZExtOrTrunc(offsets, TypeOf({lane, type.lanes})), padded));
  llvm::SmallVector<llvm::Value*> parts(padded / whole);
  for (int done = 0; done < size; done += whole) {
    const int start = std::min(done, size - loaded);
    llvm::Value* first = Offset(base, int64_t{start} * width);
    llvm::Value* entries = loaded < whole && target_.HasMaskedLoads(width)
                               ? MaskedLoad({bits, loaded}, first, llvm::ConstantInt::getTrue(TypeOf({PRED, loaded})))
                               : Load({bits, loaded}, first);
    entries = CreateZExtOrBitCast(Widened(entries, whole), TypeOf({lane, whole}));
    for (size_t i = 0; i < parts.size(); ++i) {
      llvm::Value* index = CreateShuffleVector(indices, llvm::createSequentialMask(i * whole, whole, 0));
      const auto constant = [&](int value) { return llvm::ConstantInt::get(index->getType(), value); };
      llvm::Value* found = CreateIntrinsic(permute, {}, {entries, CreateSub(index, constant(start))});
      parts[i] = done == 0 ? found : CreateSelect(CreateICmpSGT(index, constant(done - 1)), found, parts[i]);
    }
  }
  llvm::Value* all = parts.size() == 1 ? parts[0] : llvm::concatenateVectors(*this, parts);
  return CreateBitCast(CreateTrunc(FirstLanes(all, type.lanes), TypeOf({bits, type.lanes})),
                       TypeOf(type, /*in_memory=*/true));
}

// Gathers the aligned 32-bit words around narrower elements. Such a word lies in the same page as its element.
llvm::Value* VectorBuilder::GatherFromWords(loops::Type type, llvm::Value* base, llvm::Value* offsets) {
  const int shift = std::countr_zero<unsigned>(ByteWidth(type.element));
  llvm::Value* excess = CreateAnd(CreatePtrToInt(base, getInt64Ty()), 3);
  // The low bits go by themselves, so that no sum overflows.
  llvm::Value* bytes = CreateAdd(CreateShl(CreateAnd(offsets, 3 >> shift), shift),
                                 CreateVectorSplat(type.lanes, CreateTrunc(excess, getInt32Ty())));
  llvm::Value* positions = CreateAdd(CreateAShr(offsets, 2 - shift), CreateLShr(bytes, 2));
  llvm::Value* words = Gather({U32, type.lanes}, CreatePtrAdd(base, CreateNeg(excess)), positions);
  return CreateTrunc(CreateLShr(words, CreateShl(CreateAnd(bytes, 3), 3)), TypeOf(type, /*in_memory=*/true));
}

}  // namespace xla
