#include "xla/emit/formula.h"
#include "xla/passes/expand/expansions.h"

namespace xla {
namespace {

using formula::Term;
using formula::Terms;

bool IsBatchNorm(const HloInstruction& x) {
  return x.Is(HloOpcode::kBatchNormInference) || x.Is(HloOpcode::kBatchNormTraining) || x.Is(HloOpcode::kBatchNormGrad);
}

absl::StatusOr<HloInstruction*> ExpandedBatchNorm(const HloInstruction& norm, Emitter& e) {
  const PrimitiveType type = norm.operand(0)->type();
  Terms operands = formula::ToTerms(e, norm.operands());
  for (Term& operand : operands) operand = Convert(operand, WorkingType(type));
  const Term x = operands[0];
  const Term scale = operands[1];
  const int64_t feature = norm.integer(Attr::kDimension);
  const Ints others = Complement(x.rank(), {feature});
  const auto count = static_cast<double>(Product(Pick(x.dims(), others)));
  const auto spread = [&](Term per_feature) { return Broadcast(per_feature, x.dims(), {feature}); };
  const auto sum = [&](Term terms) { return Reduce(HloOpcode::kAdd, terms, 0, others); };
  const auto deviation = [&](Term variance) { return Sqrt(variance + norm.attributes().number(Attr::kEpsilon)); };
  const auto normalized = [&](Term centred, Term variance) {
    return centred * spread(scale / deviation(variance)) + spread(operands[2]);
  };

  Terms results;
  if (norm.Is(HloOpcode::kBatchNormInference)) {
    results = {normalized(x - spread(operands[3]), operands[4])};
  } else if (norm.Is(HloOpcode::kBatchNormTraining)) {
    const Term mean = sum(x) / count;
    const Term centred = x - spread(mean);
    const Term variance = sum(centred * centred) / count;
    results = {normalized(centred, variance), mean, variance};
  } else {
    const Term centred = x - spread(operands[2]);
    const Term sigma = deviation(operands[3]);
    const Term gradient = operands[4];
    const Term of_offset = sum(gradient);
    const Term of_scale = sum(gradient * centred) / sigma;
    const Term projected = gradient - spread(of_offset / count) - centred * spread(of_scale / (sigma * count));
    results = {projected * spread(scale / sigma), of_scale, of_offset};
  }
  for (Term& result : results) result = Convert(result, type);
  return FromResults(results);
}

}  // namespace

Pass ExpandBatchNorm() { return Expansion("expand-batch-norm", IsBatchNorm, ExpandedBatchNorm); }

}  // namespace xla
