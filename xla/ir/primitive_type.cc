#include "xla/ir/primitive_type.h"

#include <bit>
#include <iterator>

namespace xla {
namespace {

struct TypeRow {
  std::string_view name;
  TypeKind kind;
  int bits;
};

constexpr TypeRow kTypes[] = {
#define XLA_ROW(type, name, kind, bits) {name, TypeKind::kind, bits},
    XLA_PRIMITIVE_TYPES(XLA_ROW)
#undef XLA_ROW
};

PrimitiveType WithWidth(PrimitiveType two_bit_type, int bits) {
  return static_cast<PrimitiveType>(two_bit_type + std::bit_width(static_cast<unsigned>(bits - 1)) - 1);
}

}  // namespace

std::string_view TypeName(PrimitiveType type) { return kTypes[type].name; }
TypeKind KindOf(PrimitiveType type) { return kTypes[type].kind; }
int BitWidth(PrimitiveType type) { return kTypes[type].bits; }

std::optional<PrimitiveType> TypeNamed(std::string_view name) {
  for (int type = 0; type < std::size(kTypes); ++type) {
    if (kTypes[type].name == name && type != TUPLE) return static_cast<PrimitiveType>(type);
  }
  return std::nullopt;
}

PrimitiveType SignedType(int bits) { return WithWidth(S2, bits); }
PrimitiveType UnsignedType(int bits) { return WithWidth(U2, bits); }
PrimitiveType ComponentType(PrimitiveType type) { return type == C64 ? F32 : type == C128 ? F64 : type; }

}  // namespace xla
