// Element types.
#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <string_view>

namespace xla {

enum class TypeKind : uint8_t { kPred, kSigned, kUnsigned, kFloat, kComplex, kOther };

// V(enumerator, name in HLO text, kind, bits)
#define XLA_PRIMITIVE_TYPES(V)                 \
  V(PRED, "pred", kPred, 1)                    \
  V(S2, "s2", kSigned, 2)                      \
  V(S4, "s4", kSigned, 4)                      \
  V(S8, "s8", kSigned, 8)                      \
  V(S16, "s16", kSigned, 16)                   \
  V(S32, "s32", kSigned, 32)                   \
  V(S64, "s64", kSigned, 64)                   \
  V(U2, "u2", kUnsigned, 2)                    \
  V(U4, "u4", kUnsigned, 4)                    \
  V(U8, "u8", kUnsigned, 8)                    \
  V(U16, "u16", kUnsigned, 16)                 \
  V(U32, "u32", kUnsigned, 32)                 \
  V(U64, "u64", kUnsigned, 64)                 \
  V(F4E2M1FN, "f4e2m1fn", kFloat, 4)           \
  V(F6E2M3FN, "f6e2m3fn", kFloat, 6)           \
  V(F6E3M2FN, "f6e3m2fn", kFloat, 6)           \
  V(F8E3M4, "f8e3m4", kFloat, 8)               \
  V(F8E4M3, "f8e4m3", kFloat, 8)               \
  V(F8E4M3FN, "f8e4m3fn", kFloat, 8)           \
  V(F8E4M3FNUZ, "f8e4m3fnuz", kFloat, 8)       \
  V(F8E4M3B11FNUZ, "f8e4m3b11fnuz", kFloat, 8) \
  V(F8E5M2, "f8e5m2", kFloat, 8)               \
  V(F8E5M2FNUZ, "f8e5m2fnuz", kFloat, 8)       \
  V(F8E5M3FNU, "f8e5m3fnu", kFloat, 8)         \
  V(F8E8M0FNU, "f8e8m0fnu", kFloat, 8)         \
  V(F16, "f16", kFloat, 16)                    \
  V(BF16, "bf16", kFloat, 16)                  \
  V(F32, "f32", kFloat, 32)                    \
  V(F64, "f64", kFloat, 64)                    \
  V(C64, "c64", kComplex, 64)                  \
  V(C128, "c128", kComplex, 128)               \
  V(TUPLE, "tuple", kOther, 0)                 \
  V(TOKEN, "token", kOther, 0)

enum PrimitiveType : uint8_t {
#define XLA_ENUMERATOR(type, ...) type,
  XLA_PRIMITIVE_TYPES(XLA_ENUMERATOR)
#undef XLA_ENUMERATOR
};

std::string_view TypeName(PrimitiveType type);
std::optional<PrimitiveType> TypeNamed(std::string_view name);
TypeKind KindOf(PrimitiveType type);
int BitWidth(PrimitiveType type);

// An element narrower than a byte takes a whole byte, with its unused high bits zero, as in ml_dtypes.
inline int ByteWidth(PrimitiveType type) { return (BitWidth(type) + 7) / 8; }

inline bool IsSigned(PrimitiveType type) { return KindOf(type) == TypeKind::kSigned; }
inline bool IsUnsigned(PrimitiveType type) { return KindOf(type) == TypeKind::kUnsigned; }
inline bool IsInteger(PrimitiveType type) { return IsSigned(type) || IsUnsigned(type); }
inline bool IsFloat(PrimitiveType type) { return KindOf(type) == TypeKind::kFloat; }
inline bool IsComplex(PrimitiveType type) { return KindOf(type) == TypeKind::kComplex; }
inline bool IsNarrowFloat(PrimitiveType type) { return IsFloat(type) && BitWidth(type) < 32; }

// The narrowest with so many bits, from 2 to 64.
PrimitiveType SignedType(int bits);
PrimitiveType UnsignedType(int bits);
// The type of a complex number's parts; any other type is its own.
PrimitiveType ComponentType(PrimitiveType type);

template <typename T>
struct NativeType;
#define XLA_NATIVE_TYPE(native, primitive)            \
  template <>                                         \
  struct NativeType<native> {                         \
    static constexpr PrimitiveType kType = primitive; \
  };
XLA_NATIVE_TYPE(bool, PRED)
XLA_NATIVE_TYPE(int8_t, S8)
XLA_NATIVE_TYPE(int16_t, S16)
XLA_NATIVE_TYPE(int32_t, S32)
XLA_NATIVE_TYPE(int64_t, S64)
XLA_NATIVE_TYPE(uint8_t, U8)
XLA_NATIVE_TYPE(uint16_t, U16)
XLA_NATIVE_TYPE(uint32_t, U32)
XLA_NATIVE_TYPE(uint64_t, U64)
XLA_NATIVE_TYPE(float, F32)
XLA_NATIVE_TYPE(double, F64)
XLA_NATIVE_TYPE(std::complex<float>, C64)
XLA_NATIVE_TYPE(std::complex<double>, C128)
#undef XLA_NATIVE_TYPE

}  // namespace xla
