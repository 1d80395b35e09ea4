// Finds the batches of a computation: dimensions that run through many of its values, and along which most operations
// work on each position by itself. Those positions are the batch's members.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "xla/ir/module.h"

namespace xla {

// What is assumed of a loop that has no count.
inline constexpr int64_t kTypicalTrips = 8;

// A loop that goes on while any member is active, and leaves the others as they are, as a vmap of a loop does.
struct MaskedLoop {
  const HloInstruction* active;  // In the condition.
  const HloInstruction* mask;    // The same, in the body.
};
std::optional<MaskedLoop> AsMaskedLoop(const HloInstruction& loop);

struct Batch {
  int number;
  int64_t members;  // Each of its dimensions is a multiple of this.
};

// Puts the dimensions that must be cut alike in one class, also inside loops and branches. Needs flat form.
class BatchDimensions {
 public:
  explicit BatchDimensions(const HloComputation& computation);

  // Those through which at least `min_elements` pass in a run, the most first.
  std::vector<Batch> Heaviest(size_t count, double min_elements) const;
  // The batch's dimension in an array, with an `element` of -1, or in an element of a tuple; or else -1.
  int64_t DimensionOf(const HloInstruction& x, int64_t element, Batch batch) const;
  // Whether an instruction of the computation itself needs all members at once.
  bool Mixes(const HloInstruction& x, Batch batch) const;

  // An array, with -1, or an element of a tuple.
  using Value = std::pair<const HloInstruction*, int64_t>;

 private:
  struct Class {
    int parent;
    int64_t members;
    double elements = 0;
  };
  // Of an instruction, with all that it calls.
  struct Needs {
    bool is_whole = false;
    std::vector<int> mixed;
    std::vector<std::pair<int, int>> arrays;  // The range of each one's numbers.
  };

  void Add(const HloInstruction& x, double repeats, Needs& needs);
  void AddCallees(const HloInstruction& control_flow, double repeats, Needs& needs);
  int FirstNumber(Value value, Needs& needs);
  int Find(int number);
  void Union(int a, int b);
  void UnionAll(Value a, Value b, Needs& needs);

  absl::flat_hash_map<Value, int> first_numbers_;  // Each dimension starts in a class of its own.
  std::vector<Class> classes_;
  std::vector<Needs> needs_;  // By id.
};

}  // namespace xla
