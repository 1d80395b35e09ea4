#include "xla/analysis/index.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace xla::loops {
namespace {

void AddVariables(const IndexPool::Node& from, IndexPool::Node& to) {
  for (Index variable : from.variables) {
    const auto* place = std::lower_bound(to.variables.begin(), to.variables.end(), variable);
    if (place == to.variables.end() || *place != variable) to.variables.insert(place, variable);
  }
}

}  // namespace

IndexPool::IndexPool() { Constant(0); }
IndexPool::~IndexPool() = default;

Index IndexPool::Intern(Node node) {
  const auto index = static_cast<Index>(nodes_.size());
  if (node.kind != Kind::kSum) node.terms = {{index, 1}};
  if (node.kind == Kind::kVariable) node.variables.push_back(index);
  nodes_.push_back(std::move(node));
  return index;
}

Index IndexPool::Sum(Terms terms, int64_t constant) {
  if (constant == 0 && terms.size() == 1 && terms[0].factor == 1) return terms[0].atom;
  auto [place, is_new] = sums_.try_emplace({terms, constant});
  if (!is_new) return place->second;
  Node node;
  node.range = {constant, constant};
  node.constant = constant;
  for (const auto [atom, factor] : terms) {
    const Range range = (*this)[atom].range;
    node.range.min += factor * (factor > 0 ? range.min : range.max);
    node.range.max += factor * (factor > 0 ? range.max : range.min);
    AddVariables((*this)[atom], node);
  }
  node.terms = std::move(terms);
  return place->second = Intern(std::move(node));
}

Index IndexPool::Atom(Kind kind, Index operand, int64_t divisor, Range range) {
  auto [place, is_new] = atoms_.try_emplace({kind, operand, divisor, range.min, range.max});
  if (is_new) place->second = Intern({kind, range, 0, {}, operand, divisor, (*this)[operand].variables});
  return place->second;
}

Index IndexPool::Constant(int64_t value) { return Sum({}, value); }

Index IndexPool::Variable(Range range, absl::Span<const Index> depends_on) {
  if (range.min == range.max) return Constant(range.min);
  Node node;
  node.kind = Kind::kVariable;
  node.range = range;
  for (Index index : depends_on) AddVariables((*this)[index], node);
  return Intern(std::move(node));
}

Index IndexPool::Add(Index a, Index b, int64_t factor) {
  if (b == Index::kZero || factor == 0) return a;
  Terms terms = (*this)[a].terms;
  for (const Term& term : (*this)[b].terms) {
    auto* place = std::ranges::lower_bound(terms, term.atom, {}, &Term::atom);
    if (place == terms.end() || place->atom != term.atom) place = terms.insert(place, {term.atom, 0});
    place->factor += term.factor * factor;
    if (place->factor == 0) terms.erase(place);
  }
  return Recombine(Sum(std::move(terms), (*this)[a].constant + (*this)[b].constant * factor));
}

// k * c * (x / c) + k * (x % c) is k * x, and k * c * (x / c % d) + k * (x % c) is k * (x % (c * d)).
Index IndexPool::Recombine(Index sum) {
  const Node& node = (*this)[sum];
  if (node.terms.size() < 2) return sum;
  for (const Term& term : node.terms) {
    const Node& mod = (*this)[term.atom];
    if (mod.kind != Kind::kMod) continue;
    const Index whole = Div(mod.operand, mod.divisor);
    const Node& quotient = (*this)[whole];
    const int64_t scale = term.factor * mod.divisor;
    for (const Term& partner : node.terms) {
      const Node& digits = (*this)[partner.atom];
      const bool is_quotient =
          quotient.terms.size() == 1 && partner == Term{quotient.terms[0].atom, quotient.terms[0].factor * scale};
      if (!is_quotient && (digits.kind != Kind::kMod || digits.operand != whole || partner.factor != scale)) continue;
      const Index joined = is_quotient ? mod.operand : Mod(mod.operand, mod.divisor * digits.divisor);
      Terms rest;
      for (const Term& other : node.terms) {
        if (other != term && other != partner) rest.push_back(other);
      }
      return Add(Sum(std::move(rest), node.constant - (is_quotient ? quotient.constant * scale : 0)), joined,
                 term.factor);
    }
  }
  return sum;
}

Index IndexPool::Affine(Index a, int64_t factor, int64_t offset) { return Add(Constant(offset), a, factor); }

// {q, r} with a = q * divisor + r, and r's least value in [0, divisor).
std::pair<Index, Index> IndexPool::SplitMultiples(Index a, int64_t divisor) {
  const auto split = [&](bool splits_factors) -> std::pair<Index, Index> {
    Terms whole;
    Terms rest;
    for (const auto [atom, factor] : (*this)[a].terms) {
      const int64_t multiple = splits_factors || factor % divisor == 0 ? factor / divisor : 0;
      if (multiple != 0) whole.push_back({atom, multiple});
      if (multiple * divisor != factor) rest.push_back({atom, factor - multiple * divisor});
    }
    const int64_t constant = (*this)[a].constant;
    const int64_t shift = FloorDiv((*this)[Sum(rest, constant)].range.min, divisor);
    return {Sum(std::move(whole), shift), Sum(std::move(rest), constant - shift * divisor)};
  };
  const auto plain = split(false);
  const Node& left = (*this)[plain.second];
  const auto is_small = [&](const Term& term) { return term.factor / divisor == 0; };
  if (left.range.max < divisor || std::ranges::all_of(left.terms, is_small)) return plain;
  // A factor such as the step along a diagonal is split too, if that leaves no division.
  const auto finer = split(true);
  return (*this)[finer.second].range.max < divisor ? finer : plain;
}

// {g, high, low} with a = g * high + low, where g > 1 divides `divisor` and low is in [0, g).
std::optional<std::tuple<int64_t, Index, Index>> IndexPool::SplitLowDigits(Index a, int64_t divisor) {
  for (const Term& term : (*this)[a].terms) {
    const int64_t base = std::gcd(term.factor, divisor);
    if (base == 1) continue;
    const auto [high, low] = SplitMultiples(a, base);
    if ((*this)[low].range.max < base) return std::tuple(base, high, low);
  }
  return std::nullopt;
}

Index IndexPool::Div(Index a, int64_t divisor) {
  const auto [whole, rest] = SplitMultiples(a, divisor);
  const Node& node = (*this)[rest];
  if (node.range.max < divisor) return whole;
  if (const auto digits = SplitLowDigits(rest, divisor)) {
    const auto [base, high, low] = *digits;
    return Add(whole, Div(high, divisor / base));
  }
  if (node.kind == Kind::kDiv) return Add(whole, Div(node.operand, node.divisor * divisor));
  if (node.kind == Kind::kMod && node.divisor % divisor == 0) {
    return Add(whole, Mod(Div(node.operand, divisor), node.divisor / divisor));
  }
  return Add(whole, Atom(Kind::kDiv, rest, divisor, {0, node.range.max / divisor}));
}

Index IndexPool::Mod(Index a, int64_t divisor) {
  const Index rest = SplitMultiples(a, divisor).second;
  const Node& node = (*this)[rest];
  if (node.range.max < divisor) return rest;
  if (const auto digits = SplitLowDigits(rest, divisor)) {
    const auto [base, high, low] = *digits;
    return Add(low, Mod(high, divisor / base), base);
  }
  if (node.kind == Kind::kMod && node.divisor % divisor == 0) return Mod(node.operand, divisor);
  return Atom(Kind::kMod, rest, divisor, {0, divisor - 1});
}

Index IndexPool::Clamp(Index a, int64_t low, int64_t high) {
  const Range range = (*this)[a].range;
  if (range.min >= low && range.max <= high) return a;
  const Range clamped = {std::clamp(range.min, low, high), std::clamp(range.max, low, high)};
  return clamped.min == clamped.max ? Constant(clamped.min) : Atom(Kind::kClamp, a, 1, clamped);
}

Index IndexPool::Dot(absl::Span<const Index> point, IntSpan strides) {
  Index sum = Index::kZero;
  for (size_t i = 0; i < point.size(); ++i) sum = Add(sum, point[i], strides[i]);
  return sum;
}

Point IndexPool::Delinearize(Index linear, IntSpan dims) {
  Point point(dims.size());
  for (size_t i = dims.size(); i-- > 0;) {
    if (dims[i] == 1) continue;
    const bool is_outermost = Product(dims.subspan(0, i)) == 1;
    point[i] = is_outermost ? linear : Mod(linear, dims[i]);
    if (!is_outermost) linear = Div(linear, dims[i]);
  }
  return point;
}

bool IndexPool::DependsOn(Index a, Index variable) const {
  return std::ranges::binary_search((*this)[a].variables, variable);
}

std::optional<int64_t> IndexPool::Stride(Index a, Index variable) const {
  int64_t stride = 0;
  for (const auto [atom, factor] : (*this)[a].terms) {
    if (atom == variable) {
      stride = factor;
    } else if (DependsOn(atom, variable)) {
      return std::nullopt;
    }
  }
  return stride;
}

Index IndexPool::Substitute(Index a, Index variable, Index replacement) {
  absl::flat_hash_map<Index, Index> done = {{variable, replacement}};
  return Substitute(a, variable, done);
}

Index IndexPool::Substitute(Index a, Index variable, absl::flat_hash_map<Index, Index>& done) {
  if (const auto found = done.find(a); found != done.end()) return found->second;
  const Node& node = (*this)[a];
  if (node.kind == Kind::kVariable || !DependsOn(a, variable)) return a;
  Index result = Constant(node.constant);
  if (node.kind == Kind::kSum) {
    for (const auto [atom, factor] : node.terms) result = Add(result, Substitute(atom, variable, done), factor);
  } else {
    const Index operand = Substitute(node.operand, variable, done);
    result = node.kind == Kind::kDiv   ? Div(operand, node.divisor)
             : node.kind == Kind::kMod ? Mod(operand, node.divisor)
                                       : Clamp(operand, node.range.min, node.range.max);
  }
  return done[a] = result;
}

Index IndexPool::WithoutClamps(Index a, Index variable, std::vector<Bound>* bounds) {
  Index result = a;
  for (const auto [atom, factor] : (*this)[a].terms) {
    if ((*this)[atom].kind != Kind::kClamp || !DependsOn(atom, variable)) continue;
    const Index operand = WithoutClamps((*this)[atom].operand, variable, bounds);
    if (bounds) bounds->push_back({operand, (*this)[atom].range});
    result = Add(Add(result, atom, -factor), operand, factor);
  }
  return result;
}

std::string IndexPool::ToString(Index a) const {
  const Node& node = (*this)[a];
  if (node.kind == Kind::kVariable) return absl::StrCat("v", static_cast<int>(a));
  if (node.kind == Kind::kClamp) {
    return absl::StrCat("clamp(", ToString(node.operand), ", ", node.range.min, ", ", node.range.max, ")");
  }
  if (node.kind != Kind::kSum) {
    return absl::StrCat(node.kind == Kind::kDiv ? "div(" : "mod(", ToString(node.operand), ", ", node.divisor, ")");
  }
  std::vector<std::string> parts;
  for (const auto [atom, factor] : node.terms) {
    parts.push_back(factor == 1 ? ToString(atom) : absl::StrCat(factor, "*", ToString(atom)));
  }
  if (node.constant != 0 || parts.empty()) parts.push_back(absl::StrCat(node.constant));
  return absl::StrJoin(parts, " + ");
}

}  // namespace xla::loops
