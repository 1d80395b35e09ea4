// What the random-program generator builds with: its dice, the facts that it knows about values, and a computation
// under construction.
#pragma once

#include <limits>
#include <optional>
#include <random>
#include <vector>

#include "xla/testing/random_program.h"

namespace xla::random_programs {

using enum HloOpcode;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// About a float or complex array. Integers are always exact, and keep the defaults.
struct Facts {
  double bound = kInfinity;  // On magnitudes. Without a bound there may be infinities and NaNs.
  double error = 0;          // How far two correct backends can be apart.
  bool whole = false;        // Bounded whole numbers with no error.
  bool same_zeros = true;    // Whether backends agree on the signs of zeros.
};

// Holds for an array that mixes the elements of two.
Facts Either(const Facts& a, const Facts& b);
// After a rounding to `type`, or `roundings` of them, which backends may do differently or fuse away.
Facts Rounded(Facts facts, PrimitiveType type, double roundings = 1);
Facts SumOf(const Facts& terms, int64_t count, PrimitiveType type);
Facts ProductOf(const Facts& a, const Facts& b);  // Before rounding.
// The distance from 1 to the next number.
double Epsilon(PrimitiveType type);

struct Value {
  PrimitiveType type() const { return hlo->type(); }
  IntSpan dims() const { return hlo->dims(); }
  int64_t rank() const { return hlo->shape().rank(); }
  int64_t elements() const { return hlo->shape().elements(); }

  HloInstruction* hlo;
  Facts facts;
};
using Values = std::vector<Value>;

// What an operation needs of its operand, for its result to have known facts.
enum class Need : uint8_t {
  kAnything,
  kExact,    // No error, in the signs of zeros either. For operations that are not continuous.
  kBounded,  // So small that a product of two is finite.
  kWhole,    // Whole numbers up to kSmallBound, which add and multiply exactly in any order.
};
inline constexpr double kSmallBound = 16;
inline constexpr double kFunctionUlps = 4.5;

using TypeFilter = bool (*)(PrimitiveType);
inline bool AnyType(PrimitiveType) { return true; }
inline bool IsOrdered(PrimitiveType type) { return !IsComplex(type); }
inline bool IsIntegral(PrimitiveType type) { return type == PRED || IsInteger(type); }
// Floats of 8 bits or fewer have no room for bounds, and get only correctly rounded operations.
inline bool IsRoomy(PrimitiveType type) { return !IsIntegral(type) && BitWidth(type) >= 16; }
inline bool IsRoomyFloat(PrimitiveType type) { return IsRoomy(type) && IsFloat(type); }
inline bool IsSummable(PrimitiveType type) { return IsInteger(type) || IsRoomy(type); }
inline bool IsWide(PrimitiveType type) { return IsRoomy(type) && !IsNarrowFloat(type); }

// Draws without the standard distributions, which differ between libraries. Never draw twice within the arguments of
// one call, whose order differs between compilers.
class Dice {
 public:
  explicit Dice(uint64_t seed);

  uint64_t Bits() { return random_(); }
  int64_t Between(int64_t low, int64_t high) { return low + static_cast<int64_t>(Bits() % (high - low + 1)); }
  bool Percent(int chance) { return Between(0, 99) < chance; }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, std::ssize(choices) - 1)];
  }
  // A position in `weights`.
  int64_t Weighted(absl::Span<const int> weights);
  Ints Shuffled(Ints values);
  // Each number below `count` with that chance, in order.
  Ints Subset(int64_t count, int chance);

  // A program keeps to a few types and sizes, so that its values fit each other.
  PrimitiveType Type(TypeFilter accepts = AnyType);
  int64_t Size();
  Ints Dims(int64_t min_rank = 0);
  // Arrays stay near or below this many elements.
  int64_t budget() const { return budget_; }

  std::vector<int> family_weights;

 private:
  std::mt19937_64 random_;
  std::vector<PrimitiveType> types_;
  Ints sizes_;
  int64_t budget_;
};

class Scope {
 public:
  // The entry computation.
  Scope(RandomProgram& program, Dice& dice);
  // One that `caller` will call.
  Scope(Scope& caller, std::string name);

  // Appends an instruction with the inferred shape. `declared` supplies what only it can say.
  HloInstruction* Emit(HloOpcode opcode, InstructionSpan operands, Attributes attributes = {},
                       absl::Span<HloComputation* const> callees = {}, Shape declared = {});
  HloInstruction* Parameter(const Shape& shape) { return computation_->AddParameter(shape); }
  HloInstruction* Constant(Literal literal);
  // An argument of the program where that is possible, and else a constant.
  HloInstruction* Input(Literal literal);
  HloInstruction* Broadcast(HloInstruction* x, IntSpan dims, IntSpan operand_dims = {});
  HloInstruction* Reshape(HloInstruction* x, IntSpan dims);
  HloInstruction* Slice(HloInstruction* x, IntSpan starts, IntSpan limits, IntSpan strides);
  HloInstruction* Iota(PrimitiveType type, IntSpan dims, int64_t dimension);
  HloInstruction* Compare(ComparisonDirection direction, HloInstruction* a, HloInstruction* b, bool total = false);
  // Of a variadic operation, which gives no tuple for one array.
  HloInstruction* Element(HloInstruction* tuple, int64_t i);
  HloComputation* Finish(HloInstruction* root);
  // For a reducer, combiner or comparator: gives the only result or a tuple of them. Now and then they take a detour
  // through operations that are not elementwise.
  HloComputation* FinishScalars(Instructions results);
  HloComputation* Binary(HloOpcode opcode, PrimitiveType type);

  Value Splat(PrimitiveType type, IntSpan dims, double value);
  // Add, subtract or multiply, of integers or of bounded values.
  Value Arithmetic(HloOpcode opcode, const Value& a, const Value& b);
  // Multiplies by the power of two that brings the bound down to `radius`.
  Value Within(const Value& x, double radius);
  // For operations that see all the bits: backends need not agree on those of a NaN that they compute.
  Value WithKnownBits(const Value& exact);

  // A recent value, or else a new one, with the dimensions that it has.
  Value Subject(Need need, TypeFilter accepts = AnyType, int64_t min_rank = 0);
  // A recent value made to fit, or else a new one.
  Value Operand(PrimitiveType type, IntSpan dims, Need need);
  // Mostly from 0 to `last`, and sometimes out of range.
  HloInstruction* Indices(PrimitiveType type, IntSpan dims, int64_t last);
  // `x` must have no error, unless it is bounded and stays a roomy float that needs no exactness.
  Value As(Value x, PrimitiveType type, Need need);

  // Offers a value to later operations, and as a result.
  void Keep(const Value& value);
  // Offers a value as a result only.
  void Report(HloInstruction* hlo, Tolerance tolerance);

  const Values& kept() const { return kept_; }
  int depth() const { return depth_; }

  Dice& dice;
  HloInstruction* counter = nullptr;  // In the body of a loop.

 private:
  const Value& Recent();
  Value Fresh(PrimitiveType type, IntSpan dims, Need need);
  std::optional<Value> Fitted(const Value& x, IntSpan dims);
  Value Converted(Value x, PrimitiveType type);
  Value Tamed(Value x, PrimitiveType type);
  Value WithSameZeros(const Value& x);

  RandomProgram& program_;
  HloComputation* computation_;
  int depth_ = 0;
  Values kept_;
};

// Each of these adds a few instructions, and keeps or reports what they give.
// random_elementwise.cc
void AddArithmetic(Scope& s);
void AddExactOperation(Scope& s);
void AddNearIdentity(Scope& s);
void AddIndexArithmetic(Scope& s);
void AddFloorDivision(Scope& s);
void AddSmoothFunction(Scope& s);
void AddFunctionOfAnything(Scope& s);
void AddSelection(Scope& s);
void AddConversion(Scope& s);
void AddComplexPart(Scope& s);
// random_movement.cc
void AddRearrangement(Scope& s);
void AddWorkOnTranspose(Scope& s);
void AddResize(Scope& s);
void AddDynamicSlice(Scope& s);
void AddDynamicUpdate(Scope& s);
void AddGather(Scope& s);
void AddLookUp(Scope& s);
void AddScatter(Scope& s);
void AddStridedScatter(Scope& s);
void AddWideStack(Scope& s);
void AddSegments(Scope& s);
void AddSparseChange(Scope& s);
void AddPieces(Scope& s);
void AddLargePieces(Scope& s);
void AddReducedStack(Scope& s);
// random_records.cc
void AddRecords(Scope& s);
void AddFields(Scope& s);
void AddEnsemble(Scope& s);
// random_reductions.cc
void AddReduce(Scope& s);
void AddSumOverHoles(Scope& s);
void AddColumnStatistics(Scope& s);
void AddPairwiseTerms(Scope& s);
void AddManyShortRows(Scope& s);
void AddAllPairs(Scope& s);
void AddVariadicReduce(Scope& s);
void AddRowPattern(Scope& s);
void AddSelectAndScatter(Scope& s);
void AddSort(Scope& s);
void AddTopK(Scope& s);
// random_numerical.cc
void AddDot(Scope& s);
void AddMatrixStack(Scope& s);
void AddProductChain(Scope& s);
void AddRepeatedRows(Scope& s);
void AddPartOfProduct(Scope& s);
void AddSiblings(Scope& s);
void AddConvolution(Scope& s);
void AddLargeConvolution(Scope& s);
void AddFft(Scope& s);
void AddLinearAlgebra(Scope& s);
void AddBatchNorm(Scope& s);
void AddRandomBits(Scope& s);

}  // namespace xla::random_programs
