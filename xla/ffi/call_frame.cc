#include "xla/ffi/call_frame.h"

#include "xla/base/status.h"

namespace xla::ffi {
namespace {

constexpr XLA_FFI_DataType XLA_FFI_DataType_TUPLE = XLA_FFI_DataType_INVALID;
constexpr XLA_FFI_DataType XLA_FFI_DataType_F6E2M3FN = XLA_FFI_DataType_INVALID;
constexpr XLA_FFI_DataType XLA_FFI_DataType_F6E3M2FN = XLA_FFI_DataType_INVALID;
constexpr auto XLA_FFI_DataType_F8E5M3FNU = static_cast<XLA_FFI_DataType>(37);  // Newer than our header.

constexpr XLA_FFI_DataType kDataTypes[] = {
#define XLA_DATA_TYPE(type, ...) XLA_FFI_DataType_##type,
    XLA_PRIMITIVE_TYPES(XLA_DATA_TYPE)
#undef XLA_DATA_TYPE
};

}  // namespace

absl::Status CheckBuffers(absl::Span<const Shape> leaves) {
  for (const Shape& leaf : leaves) {
    if (leaf.IsArray() && leaf.element_type() != PRED && BitWidth(leaf.element_type()) < 8) {
      return Unimplemented("a handler cannot take or give ", leaf, ", whose elements are narrower than a byte");
    }
  }
  return absl::OkStatus();
}

Buffers::Buffers(absl::Span<const Shape> leaves, absl::Span<void* const> data) {
  for (size_t i = 0; i < leaves.size(); ++i) {
    buffers_.push_back({.struct_size = XLA_FFI_Buffer_STRUCT_SIZE,
                        .dtype = kDataTypes[leaves[i].element_type()],
                        .data = data.empty() ? nullptr : data[i],
                        .rank = leaves[i].rank(),
                        .dims = const_cast<int64_t*>(leaves[i].dimensions().data())});
  }
  for (XLA_FFI_Buffer& buffer : buffers_) pointers_.push_back(&buffer);
}

XLA_FFI_Args Buffers::AsArguments() {
  argument_types_.assign(buffers_.size(), XLA_FFI_ArgType_BUFFER);
  return {XLA_FFI_Args_STRUCT_SIZE, nullptr, std::ssize(buffers_), argument_types_.data(), pointers_.data()};
}

XLA_FFI_Rets Buffers::AsResults() {
  result_types_.assign(buffers_.size(), XLA_FFI_RetType_BUFFER);
  return {XLA_FFI_Rets_STRUCT_SIZE, nullptr, std::ssize(buffers_), result_types_.data(), pointers_.data()};
}

AttributeTable::AttributeTable(const Dictionary& dictionary) {
  for (const DictionaryEntry& entry : dictionary) {
    Slot& slot = slots_.emplace_back();
    slot.name = {entry.name.data(), entry.name.size()};
    names_.push_back(&slot.name);
    const auto add = [&](XLA_FFI_AttrType type, void* value) {
      types_.push_back(type);
      values_.push_back(value);
    };
    if (const auto* string = std::get_if<std::string>(&entry.value)) {
      slot.string = {string->data(), string->size()};
      add(XLA_FFI_AttrType_STRING, &slot.string);
    } else if (const auto* literal = std::get_if<Literal>(&entry.value)) {
      const Shape& shape = literal->shape();
      void* data = const_cast<std::byte*>(literal->untyped_data());
      slot.scalar = {kDataTypes[shape.element_type()], data};
      slot.array = {slot.scalar.dtype, static_cast<size_t>(shape.elements()), data};
      shape.rank() == 0 ? add(XLA_FFI_AttrType_SCALAR, &slot.scalar) : add(XLA_FFI_AttrType_ARRAY, &slot.array);
    } else {
      slot.dictionary = std::make_unique<AttributeTable>(std::get<Dictionary>(entry.value));
      add(XLA_FFI_AttrType_DICTIONARY, &slot.dictionary->table_);
    }
  }
  table_ = {XLA_FFI_Attrs_STRUCT_SIZE, nullptr, std::ssize(types_), types_.data(), names_.data(), values_.data()};
}

}  // namespace xla::ffi
