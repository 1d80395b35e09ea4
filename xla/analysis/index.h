// Index expressions: sums of multiples of variables, quotients, remainders and clamps. They are simplified as they are
// made, with the help of each part's range, so that no division is left where a reshape needs none.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "xla/base/integers.h"

namespace xla::loops {

// Names an expression in an IndexPool. Expressions that simplify alike are equal. The default is the constant 0.
enum class Index : int { kZero };
// An index for each dimension of an array.
using Point = absl::InlinedVector<Index, 6>;

struct Range {
  int64_t min = 0;
  int64_t max = 0;
};

class IndexPool {
 public:
  struct Term {
    Index atom;
    int64_t factor;
    bool operator==(const Term&) const = default;
    template <typename H>
    friend H AbslHashValue(H state, const Term& term) {
      return H::combine(std::move(state), term.atom, term.factor);
    }
  };
  using Terms = absl::InlinedVector<Term, 4>;

  // Anything but a sum is an atom, and has itself as its one term.
  enum class Kind : uint8_t { kSum, kVariable, kDiv, kMod, kClamp };
  struct Node {
    Kind kind = Kind::kSum;
    Range range;
    int64_t constant = 0;
    Terms terms;                   // Ordered by atom.
    Index operand = Index::kZero;  // Of kDiv and kMod, never negative; and of kClamp, whose bounds are `range`.
    int64_t divisor = 1;
    absl::InlinedVector<Index, 4> variables;  // All that it depends on, in order.
  };

  IndexPool();
  ~IndexPool();

  const Node& operator[](Index index) const { return nodes_[static_cast<int>(index)]; }

  Index Constant(int64_t value);
  // A new unknown. One that stands for a value read from memory names the indices at which it was read.
  Index Variable(Range range, absl::Span<const Index> depends_on = {});
  // a + factor * b.
  Index Add(Index a, Index b, int64_t factor = 1);
  // a * factor + offset.
  Index Affine(Index a, int64_t factor, int64_t offset = 0);
  // These round down, and need divisor > 0.
  Index Div(Index a, int64_t divisor);
  Index Mod(Index a, int64_t divisor);
  Index Clamp(Index a, int64_t low, int64_t high);
  // The sum of point[i] * strides[i].
  Index Dot(absl::Span<const Index> point, IntSpan strides);
  // The coordinates of the `linear`th element of a row-major array.
  Point Delinearize(Index linear, IntSpan dims);

  bool DependsOn(Index a, Index variable) const;
  // How much `a` grows with each step of `variable`, if that is constant.
  std::optional<int64_t> Stride(Index a, Index variable) const;
  Index Substitute(Index a, Index variable, Index replacement);
  // `a` where the clamps that depend on `variable` do nothing. Each then holds an expression within a range, and is
  // added to `bounds`. Those under a division stay.
  struct Bound {
    Index index;
    Range range;
  };
  Index WithoutClamps(Index a, Index variable, std::vector<Bound>* bounds = nullptr);

  std::string ToString(Index a) const;

 private:
  Index Intern(Node node);
  Index Sum(Terms terms, int64_t constant);
  Index Atom(Kind kind, Index operand, int64_t divisor, Range range);
  Index Recombine(Index sum);
  std::pair<Index, Index> SplitMultiples(Index a, int64_t divisor);
  std::optional<std::tuple<int64_t, Index, Index>> SplitLowDigits(Index a, int64_t divisor);
  Index Substitute(Index a, Index variable, absl::flat_hash_map<Index, Index>& done);

  std::deque<Node> nodes_;
  absl::flat_hash_map<std::pair<Terms, int64_t>, Index> sums_;
  absl::flat_hash_map<std::tuple<Kind, Index, int64_t, int64_t, int64_t>, Index> atoms_;
};

}  // namespace xla::loops
