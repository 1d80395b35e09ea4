#include "xla/passes/while/trip_counts.h"

#include "xla/analysis/loop_analysis.h"

namespace xla {

Pass NoteTripCounts() {
  return {"note-trip-counts", [](HloModule& module) {
            for (const HloComputation* computation : module.computations()) {
              for (HloInstruction* loop : computation->instructions()) {
                if (!loop->Is(HloOpcode::kWhile)) continue;
                const std::optional<int64_t> trips = TripCount(*loop);
                loop->mutable_attributes().SetInt(Attr::kTripCount, trips.value_or(0));
              }
            }
            return false;
          }};
}

}  // namespace xla
