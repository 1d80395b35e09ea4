#include "xla/backends/cpu/schedule/vector_access.h"

#include <algorithm>
#include <vector>

namespace xla::cpu {
namespace {

using loops::IndexPool, loops::kNoValue, loops::OpKind;

// Transposes each square that the vectors form, in steps that any instruction set has. The builder shares them among
// equal calls, and drops those that nothing uses.
Values TransposeBlocks(Builder& b, Values vectors) {
  const int64_t side = std::ssize(vectors), lanes = b.type(vectors[0]).lanes;
  for (int64_t round = 1; round < side; round *= 2) {
    const Values before = vectors;
    for (int64_t i = 0; i < side; ++i) {
      Ints taken(lanes);
      for (int64_t j = 0; j < lanes; ++j) taken[j] = j % 2 * lanes + j / side * side + i % 2 * side / 2 + j % side / 2;
      vectors[i] = b.Shuffle(before[i / 2], before[i / 2 + side / 2], taken);
    }
  }
  return vectors;
}

Value Interleave(Builder& b, const Values& fields) {
  const int64_t count = std::ssize(fields), size = count * b.type(fields[0]).lanes;
  Value whole = kNoValue;
  for (int64_t field = 0; field < count; ++field) {
    Ints spread(size), blend(size);
    for (int64_t i = 0; i < size; ++i) {
      spread[i] = i / count;
      blend[i] = i % count == field ? size + i : i;
    }
    const Value wide = b.Shuffle(fields[field], fields[field], spread);
    whole = field == 0 ? wide : b.Shuffle(whole, wide, blend);
  }
  return whole;
}

}  // namespace

Value VectorReader::Read(int64_t parameter, PrimitiveType type, const Point& at) {
  IndexPool& pool = b_.pool();
  const Array& array = parameters_[parameter];
  const Index offset = array.Offset(pool, at);
  if (Contains(schedule_.prefetched, parameter)) Prefetch(array.buffer, type, offset);
  const int64_t stride = pool.Stride(offset, lane).value_or(0);
  const int64_t step = row == Index::kZero ? 0 : pool.Stride(offset, row).value_or(0);
  if (!IsReadAsSquare(stride, step)) return LoadField(array, type, InRow(offset));
  const int64_t size = schedule_.lanes;
  const Index first_row = pool.Add(offset, row, -step);
  const auto square_row = [&](int64_t i) {
    return Transposed(array.buffer, type, first_row, step * (size - 1) + 1, step * i);
  };
  if (row_number) return square_row(*row_number);
  const auto [place, is_new] = stacked_squares.try_emplace({parameter, first_row});
  if (is_new) {
    place->second = b_.AddBuffer(size * size * ByteWidth(type));
    for (int64_t i = 0; i < size; ++i) b_.Store(place->second, pool.Affine(lane, 1, size * i), square_row(i));
  }
  return b_.Load(place->second, type, pool.Add(lane, row, size));
}

// A lane in which a clamp acts belongs to another piece, so its value does not matter.
Value VectorReader::Load(Value buffer, PrimitiveType type, Index offset) {
  IndexPool& pool = b_.pool();
  std::vector<IndexPool::Bound> bounds;
  const Index plain = pool.WithoutClamps(offset, lane, &bounds);
  if (bounds.empty() || pool.Stride(plain, lane) != 1 || !machine_.HasMaskedLoads(ByteWidth(type)))
    return b_.Load(buffer, type, offset);
  Value mask = kNoValue;
  for (const auto& [index, range] : bounds) {
    const Index shifted = pool.Affine(index, 1, -range.min);
    const PrimitiveType counter = loops::IndexType(pool[shifted].range) == S32 ? U32 : U64;
    const Value inside = b_.Compare(ComparisonDirection::kLe, b_.Materialize(shifted, counter),
                                    b_.Constant({counter}, range.max - range.min));
    mask = mask == kNoValue ? inside : b_.Binary(HloOpcode::kAnd, mask, inside);
  }
  return b_.Load(buffer, type, plain, mask);
}

// If each lane reads the same field of another record, the neighbouring fields share the loads.
Value VectorReader::LoadField(const Array& array, PrimitiveType type, Index offset) {
  IndexPool& pool = b_.pool();
  const int64_t stride = pool.Stride(offset, lane).value_or(0);
  const int64_t record = RecordLength(pool, offset, array.strides);
  if (!machine_.TransposesRecords(record, stride, ByteWidth(type), pool[lane].range.max + 1))
    return Load(array.buffer, type, offset);
  const int64_t field = FloorMod(pool[offset].constant, record);
  return Transposed(array.buffer, type, pool.Affine(offset, 1, -field), record, field);
}

// Each lane has `span` adjacent elements from `first` on. Gives those at `position`.
Value VectorReader::Transposed(Value buffer, PrimitiveType type, Index first, int64_t span, int64_t position) {
  IndexPool& pool = b_.pool();
  const int64_t lanes = pool[lane].range.max + 1, stride = *pool.Stride(first, lane);
  const int64_t side = std::min<int64_t>(lanes, kShuffleBlockBytes / ByteWidth(type));
  const int64_t start = std::max<int64_t>(std::min(position / side * side, span - side), 0);
  const Index blocks =
      pool.Add(pool.Add(pool.Add(first, lane, -stride), pool.Div(lane, side), side * stride), pool.Mod(lane, side));
  Values vectors;
  for (int64_t i = 0; i < side; ++i) {
    // A block that is longer than the span must not run past the last lane's.
    const int64_t back = i == side - 1 ? std::max<int64_t>(side - span, 0) : 0;
    const Value loaded = b_.Load(buffer, type, pool.Affine(blocks, 1, start + i * stride - back));
    Ints rotated(lanes);
    for (int64_t j = 0; j < lanes; ++j) rotated[j] = j / side * side + (j + back) % side;
    vectors.push_back(b_.Shuffle(loaded, loaded, rotated));
  }
  return TransposeBlocks(b_, vectors)[position - start];
}

void VectorReader::Prefetch(Value buffer, PrimitiveType type, Index offset) {
  IndexPool& pool = b_.pool();
  const auto ask = [&](Index at) { b_.Prefetch(buffer, type, at, machine_.cache_line_bytes); };
  if (pool.Stride(offset, lane)) return ask(pool.Affine(offset, 1, schedule_.lanes));
  const int64_t size = loops::TableSize(pool, offset, lane, 1), extent = schedule_.axes[schedule_.vector_axis].extent;
  const Index in_this_row = pool.Add(pool.Add(offset, loops::VaryingPart(pool, offset, lane), -1), position);
  for (int64_t first = 0; first < std::min(size, kMaxElementsPerGathered * extent); first += extent)
    ask(pool.Affine(in_this_row, 1, size + first));
}

void StoreRecords(Builder& b, Value buffer, Index first, const Values& fields, const Machine& machine) {
  const auto [type, lanes] = b.type(fields[0]);
  const Value address = b.Address(buffer, type, first);
  const auto store = [&](Value value, int64_t offset) {
    b.Append({OpKind::kStore, {}, {address, value}, {b.pool()[first].constant + offset, 1}});
  };
  const int64_t count = std::ssize(fields), side = kShuffleBlockBytes / ByteWidth(type);
  if (!machine.StoresBlocks(count, ByteWidth(type), lanes)) return store(Interleave(b, fields), 0);
  for (int64_t done = 0; done < count; done += side) {
    const int64_t start = std::min(done, count - side);
    const Values blocks = TransposeBlocks(b, Values(fields.begin() + start, fields.begin() + start + side));
    for (int64_t i = 0; i < lanes; ++i) {
      Ints taken = Sequence(side);
      for (int64_t& place : taken) place += i / side * side;
      store(b.Shuffle(blocks[i % side], blocks[i % side], taken), i * count + start);
    }
  }
}

}  // namespace xla::cpu
