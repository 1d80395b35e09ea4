// The table of operations.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace xla {

enum OpcodeTraits : uint16_t {
  kNoTraits = 0,
  kElementwise = 1,  // Element i of the result follows from element i of each operand (or from a scalar operand).
  kCommutative = 2,
  kCostly = 4,           // Tens of instructions an element, so worth computing only once.
  kSideEffect = 8,       // Is never removed, merged, or moved past another such operation.
  kMovesData = 16,       // Only rearranges elements, so it works on any type by its width.
  kCollective = 32,      // Waits for other devices, which must all meet such operations in one order.
  kInternal = 64,        // Made by the compiler. Text can hold it, but a program that is to be compiled cannot.
  kTakesTuples = 128,    // And tokens. Any other operation takes only arrays.
  kDeclaresArray = 256,  // Its result is an array whose shape does not follow from the operands alone.
};
inline constexpr int kVariadic = -1;

// V(enumerator, name in HLO text, number of operands, traits)
#define XLA_OPCODES(V)                                                                                                 \
  V(kAbs, "abs", 1, kElementwise)                                                                                      \
  V(kAcos, "acos", 1, kElementwise | kCostly)                                                                          \
  V(kAcosh, "acosh", 1, kElementwise | kCostly)                                                                        \
  V(kAdd, "add", 2, kElementwise | kCommutative)                                                                       \
  V(kAddDependency, "add-dependency", 2, kTakesTuples)                                                                 \
  V(kAfterAll, "after-all", kVariadic, kTakesTuples)                                                                   \
  V(kAllGather, "all-gather", kVariadic, kSideEffect | kCollective)                                                    \
  V(kAllReduce, "all-reduce", kVariadic, kSideEffect | kCollective)                                                    \
  V(kAllToAll, "all-to-all", kVariadic, kSideEffect | kCollective)                                                     \
  V(kAnd, "and", 2, kElementwise | kCommutative)                                                                       \
  V(kAsin, "asin", 1, kElementwise | kCostly)                                                                          \
  V(kAsinh, "asinh", 1, kElementwise | kCostly)                                                                        \
  V(kAtan2, "atan2", 2, kElementwise | kCostly)                                                                        \
  V(kAtanh, "atanh", 1, kElementwise | kCostly)                                                                        \
  V(kBatchNormGrad, "batch-norm-grad", 5, kNoTraits)                                                                   \
  V(kBatchNormInference, "batch-norm-inference", 5, kNoTraits)                                                         \
  V(kBatchNormTraining, "batch-norm-training", 3, kNoTraits)                                                           \
  V(kBitcast, "bitcast", 1, kDeclaresArray)                                                                            \
  V(kBitcastConvert, "bitcast-convert", 1, kElementwise | kDeclaresArray) /* Elementwise only between equal widths. */ \
  V(kBroadcast, "broadcast", 1, kMovesData | kDeclaresArray)                                                           \
  V(kCall, "call", kVariadic, kTakesTuples)                                                                            \
  V(kCbrt, "cbrt", 1, kElementwise | kCostly)                                                                          \
  V(kCeil, "ceil", 1, kElementwise)                                                                                    \
  V(kCholesky, "cholesky", 1, kNoTraits)                                                                               \
  V(kClamp, "clamp", 3, kElementwise)                                                                                  \
  V(kClz, "count-leading-zeros", 1, kElementwise)                                                                      \
  V(kCollectiveBroadcast, "collective-broadcast", kVariadic, kSideEffect | kCollective)                                \
  V(kCollectivePermute, "collective-permute", kVariadic, kSideEffect | kCollective)                                    \
  V(kCompare, "compare", 2, kElementwise)                                                                              \
  V(kComplex, "complex", 2, kElementwise)                                                                              \
  V(kConcatenate, "concatenate", kVariadic, kMovesData)                                                                \
  V(kConditional, "conditional", kVariadic, kTakesTuples)                                                              \
  V(kConstant, "constant", 0, kNoTraits)                                                                               \
  V(kConvert, "convert", 1, kElementwise | kDeclaresArray)                                                             \
  V(kConvolution, "convolution", 2, kDeclaresArray)                                                                    \
  V(kCopy, "copy", 1, kMovesData | kTakesTuples)                                                                       \
  V(kCos, "cosine", 1, kElementwise | kCostly)                                                                         \
  V(kCosh, "cosh", 1, kElementwise | kCostly)                                                                          \
  V(kCustomCall, "custom-call", kVariadic, kTakesTuples)                                                               \
  V(kDivide, "divide", 2, kElementwise | kCostly)                                                                      \
  V(kDot, "dot", 2, kDeclaresArray)                                                                                    \
  V(kDynamicSlice, "dynamic-slice", kVariadic, kMovesData)                                                             \
  V(kDynamicUpdateSlice, "dynamic-update-slice", kVariadic, kMovesData)                                                \
  V(kErf, "erf", 1, kElementwise | kCostly)                                                                            \
  V(kExp, "exponential", 1, kElementwise | kCostly)                                                                    \
  V(kExp2, "exp2", 1, kElementwise | kCostly)                                                                          \
  V(kExpm1, "exponential-minus-one", 1, kElementwise | kCostly)                                                        \
  V(kFft, "fft", 1, kNoTraits)                                                                                         \
  V(kFloor, "floor", 1, kElementwise)                                                                                  \
  V(kFma, "fma", 3, kElementwise)                                                                                      \
  V(kFusion, "fusion", kVariadic, kTakesTuples)                                                                        \
  V(kGather, "gather", 2, kMovesData)                                                                                  \
  V(kGetDimensionSize, "get-dimension-size", 1, kNoTraits)                                                             \
  V(kGetTupleElement, "get-tuple-element", 1, kTakesTuples)                                                            \
  V(kImag, "imag", 1, kElementwise)                                                                                    \
  V(kInfeed, "infeed", 1, kSideEffect | kTakesTuples)                                                                  \
  V(kIota, "iota", 0, kDeclaresArray)                                                                                  \
  V(kIsFinite, "is-finite", 1, kElementwise)                                                                           \
  V(kLog, "log", 1, kElementwise | kCostly)                                                                            \
  V(kLog1p, "log-plus-one", 1, kElementwise | kCostly)                                                                 \
  V(kLog2, "log2", 1, kElementwise | kCostly)                                                                          \
  V(kLogistic, "logistic", 1, kElementwise | kCostly)                                                                  \
  V(kMap, "map", kVariadic, kNoTraits)                                                                                 \
  V(kMaximum, "maximum", 2, kElementwise | kCommutative)                                                               \
  V(kMinimum, "minimum", 2, kElementwise | kCommutative)                                                               \
  V(kMulhi, "mulhi", 2, kElementwise | kCommutative)                                                                   \
  V(kMultiply, "multiply", 2, kElementwise | kCommutative)                                                             \
  V(kNegate, "negate", 1, kElementwise)                                                                                \
  V(kNot, "not", 1, kElementwise)                                                                                      \
  V(kOptimizationBarrier, "opt-barrier", 1, kTakesTuples)                                                              \
  V(kOr, "or", 2, kElementwise | kCommutative)                                                                         \
  V(kOutfeed, "outfeed", 2, kSideEffect | kTakesTuples)                                                                \
  V(kPad, "pad", 2, kMovesData)                                                                                        \
  V(kParameter, "parameter", 0, kNoTraits)                                                                             \
  V(kPartitionId, "partition-id", 0, kNoTraits)                                                                        \
  V(kPopulationCount, "popcnt", 1, kElementwise)                                                                       \
  V(kPower, "power", 2, kElementwise | kCostly)                                                                        \
  V(kReal, "real", 1, kElementwise)                                                                                    \
  V(kReduce, "reduce", kVariadic, kNoTraits)                                                                           \
  V(kReducePrecision, "reduce-precision", 1, kElementwise)                                                             \
  V(kReduceScatter, "reduce-scatter", kVariadic, kSideEffect | kCollective)                                            \
  V(kReduceWindow, "reduce-window", kVariadic, kNoTraits)                                                              \
  V(kRemainder, "remainder", 2, kElementwise | kCostly)                                                                \
  V(kReplicaId, "replica-id", 0, kNoTraits)                                                                            \
  V(kReshape, "reshape", 1, kMovesData | kDeclaresArray)                                                               \
  V(kReverse, "reverse", 1, kMovesData)                                                                                \
  V(kRng, "rng", 2, kSideEffect | kDeclaresArray)                                                                      \
  V(kRngBitGenerator, "rng-bit-generator", 1, kNoTraits)                                                               \
  V(kRoundNearestAfz, "round-nearest-afz", 1, kElementwise)                                                            \
  V(kRoundNearestEven, "round-nearest-even", 1, kElementwise)                                                          \
  V(kRsqrt, "rsqrt", 1, kElementwise | kCostly)                                                                        \
  V(kScatter, "scatter", kVariadic, kNoTraits)                                                                         \
  V(kSelect, "select", 3, kElementwise)                                                                                \
  V(kSelectAndScatter, "select-and-scatter", 3, kNoTraits)                                                             \
  V(kShiftLeft, "shift-left", 2, kElementwise)                                                                         \
  V(kShiftRightArithmetic, "shift-right-arithmetic", 2, kElementwise)                                                  \
  V(kShiftRightLogical, "shift-right-logical", 2, kElementwise)                                                        \
  V(kSign, "sign", 1, kElementwise)                                                                                    \
  V(kSin, "sine", 1, kElementwise | kCostly)                                                                           \
  V(kSinh, "sinh", 1, kElementwise | kCostly)                                                                          \
  V(kSlice, "slice", 1, kMovesData)                                                                                    \
  V(kSort, "sort", kVariadic, kNoTraits)                                                                               \
  V(kSqrt, "sqrt", 1, kElementwise | kCostly)                                                                          \
  V(kSubtract, "subtract", 2, kElementwise)                                                                            \
  V(kTan, "tan", 1, kElementwise | kCostly)                                                                            \
  V(kTanh, "tanh", 1, kElementwise | kCostly)                                                                          \
  V(kTopK, "topk", 1, kNoTraits)                                                                                       \
  V(kTranspose, "transpose", 1, kMovesData)                                                                            \
  V(kTriangularSolve, "triangular-solve", 2, kNoTraits)                                                                \
  V(kTuple, "tuple", kVariadic, kTakesTuples)                                                                          \
  V(kUninitialized, "uninitialized", 0,                                                                                \
    kDeclaresArray) /* Made by passes: an array that is written before it is read. */                                  \
  V(kWhile, "while", 1, kTakesTuples)                                                                                  \
  V(kXor, "xor", 2, kElementwise | kCommutative)                                                                       \
  XLA_INTERNAL_OPCODES(V)

// shape_rules_internal.cc says what each means.
#define XLA_INTERNAL_OPCODES(V)                                               \
  V(kCommunicate, "communicate", 1, kInternal | kSideEffect | kDeclaresArray) \
  V(kContract, "contract", kVariadic, kInternal | kDeclaresArray)             \
  V(kCsrProduct, "csr-product", 4, kInternal)                                 \
  V(kDeviceId, "device-id", 0, kInternal)                                     \
  V(kMatrixRoutine, "matrix-routine", kVariadic, kInternal)                   \
  V(kPackedFft, "packed-fft", 1, kInternal)                                   \
  V(kPerShard, "per-shard", kVariadic, kInternal | kTakesTuples)              \
  V(kPinnedFusion, "pinned-fusion", kVariadic, kInternal | kTakesTuples)      \
  V(kPrefixScan, "prefix-scan", 1, kInternal)                                 \
  V(kReshard, "reshard", 1, kInternal | kTakesTuples)                         \
  V(kSeed, "seed", 0, kInternal | kSideEffect)                                \
  V(kShardedEntry, "sharded-entry", kVariadic, kInternal | kTakesTuples)      \
  V(kSortByKeys, "sort-by-keys", kVariadic, kInternal)                        \
  V(kUpdateSlice, "update-slice", 2, kInternal)

enum class HloOpcode : uint8_t {
#define XLA_ENUMERATOR(opcode, ...) opcode,
  XLA_OPCODES(XLA_ENUMERATOR)
#undef XLA_ENUMERATOR
};

std::string_view OpcodeName(HloOpcode opcode);
std::optional<HloOpcode> OpcodeNamed(std::string_view name);
int OperandCount(HloOpcode opcode);  // Or kVariadic.
bool HasTrait(HloOpcode opcode, OpcodeTraits trait);

}  // namespace xla
