// Programs. A module holds computations, and a computation holds instructions.
//
// Both lists are in dependency order: operands before their users, and callees before their callers. Side effects
// happen in list order. There are no lists of users: a pass walks a computation once and writes the next version
// (see passes/rewriter.h), which keeps its time linear.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "xla/ir/attributes.h"
#include "xla/ir/opcode.h"
#include "xla/ir/shape.h"

namespace xla {

class HloComputation;
class HloInstruction;
class HloModule;

using Instructions = std::vector<HloInstruction*>;
using InstructionSpan = absl::Span<HloInstruction* const>;

// Where an instruction came from. Whatever a pass makes of an instruction shares its origin.
struct Origin {
  std::string name;  // In the input program. The printer makes names unique.
  int line = 0;      // In the input text, from 1; 0 if there was none.
  int column = 0;
  std::string op_name;  // From here on: the metadata that the front end attached.
  std::string source_file;
  int source_line = 0;
};

class HloInstruction {
 public:
  HloInstruction(HloOpcode opcode, Shape shape, InstructionSpan operands, Attributes attributes = {},
                 absl::Span<HloComputation* const> callees = {});
  ~HloInstruction();

  // XLA's names, for HloComputation::Builder.
  static std::unique_ptr<HloInstruction> CreateParameter(int64_t number, const Shape& shape, std::string_view name);
  static std::unique_ptr<HloInstruction> CreateSlice(const Shape& shape, HloInstruction* operand, IntSpan starts,
                                                     IntSpan limits, IntSpan strides);
  static std::unique_ptr<HloInstruction> CreateConcatenate(const Shape& shape, InstructionSpan operands,
                                                           int64_t dimension);
  static std::unique_ptr<HloInstruction> CreateBinary(const Shape& shape, HloOpcode opcode, HloInstruction* a,
                                                      HloInstruction* b);

  HloOpcode opcode() const { return opcode_; }
  bool Is(HloOpcode opcode) const { return opcode_ == opcode; }
  const Shape& shape() const { return shape_; }
  PrimitiveType type() const { return shape_.element_type(); }
  IntSpan dims() const { return shape_.dimensions(); }
  void set_shape(Shape shape);

  InstructionSpan operands() const { return operands_; }
  HloInstruction* operand(int64_t i) const { return operands_[i]; }
  int64_t operand_count() const { return static_cast<int64_t>(operands_.size()); }
  void set_operand(int64_t i, HloInstruction* operand) { operands_[i] = operand; }
  // What a side table, indexed by id(), holds for each operand.
  template <typename Value>
  std::vector<Value> OperandsIn(const std::vector<Value>& table) const {
    std::vector<Value> values;
    values.reserve(operands_.size());
    for (const HloInstruction* operand : operands_) values.push_back(table[operand->id()]);
    return values;
  }

  // while: {condition, body}. conditional: the branches, {true, false} for a pred. select-and-scatter:
  // {select, scatter}. Any other operation has at most one.
  absl::Span<HloComputation* const> callees() const { return callees_; }
  HloComputation* callee(int64_t i = 0) const { return callees_[i]; }
  void set_callee(int64_t i, HloComputation* callee) { callees_[i] = callee; }

  const Attributes& attributes() const { return attributes_; }
  Attributes& mutable_attributes() { return attributes_; }
  int64_t integer(Attr key) const { return attributes_.integer(key); }
  IntSpan ints(Attr key) const { return attributes_.ints(key); }
  template <typename Enum>
  Enum as(Attr key) const {
    return static_cast<Enum>(integer(key));
  }
  const Literal& literal() const { return attributes_.literal(); }

  const std::shared_ptr<const Origin>& origin() const { return origin_; }  // May be null.
  void set_origin(std::shared_ptr<const Origin> origin) { origin_ = std::move(origin); }
  // The origin's name, or else the opcode's.
  std::string_view name() const;
  // For errors: "add.3 (line 7, column 3; model.py:12)".
  std::string Where() const;

  // The position in the computation's list, for use as an index into side tables.
  int id() const { return id_; }
  bool IsElementwise() const;
  // Its own or a callee's.
  bool HasSideEffect() const;

 private:
  friend class HloComputation;

  HloOpcode opcode_;
  int id_ = -1;
  Shape shape_;
  Instructions operands_;
  std::vector<HloComputation*> callees_;
  Attributes attributes_;
  std::shared_ptr<const Origin> origin_;
};

class HloComputation {
 public:
  class Builder;

  explicit HloComputation(std::string name);
  ~HloComputation();

  const std::string& name() const { return name_; }  // The printer makes names unique.
  InstructionSpan instructions() const { return instructions_; }
  int size() const { return static_cast<int>(instructions_.size()); }

  // Appends an instruction whose operands are already here. The number of a parameter must be small and unused.
  HloInstruction* Add(std::unique_ptr<HloInstruction> instruction);
  HloInstruction* Add(HloOpcode opcode, Shape shape, InstructionSpan operands = {}, Attributes attributes = {},
                      absl::Span<HloComputation* const> callees = {});
  // With the next number.
  HloInstruction* AddParameter(Shape shape);

  // By number. Until the module is verified, a number that was skipped gives null.
  InstructionSpan parameters() const { return parameters_; }
  HloInstruction* parameter(int64_t i) const { return parameters_[i]; }
  // The last instruction, unless another was set.
  HloInstruction* root() const { return root_ ? root_ : instructions_.back(); }
  void set_root(HloInstruction* root) { root_ = root; }
  ProgramShape program_shape() const;
  bool HasSideEffect() const { return has_side_effect_; }

  // Empties the computation and hands over its instructions, which can be added again.
  std::vector<std::unique_ptr<HloInstruction>> TakeInstructions();
  // Keeps the parameters, the side effects, the root and what they need. Returns whether anything went.
  bool RemoveDeadInstructions();
  // By id. An instruction is listed once for each operand position in which it uses the value.
  std::vector<Instructions> Users() const;

 private:
  std::string name_;
  std::vector<std::unique_ptr<HloInstruction>> owned_;
  Instructions instructions_;
  Instructions parameters_;
  HloInstruction* root_ = nullptr;
  bool has_side_effect_ = false;
};

// Writes a computation that is not yet in a module.
class HloComputation::Builder {
 public:
  explicit Builder(std::string name);
  ~Builder();

  HloInstruction* AddInstruction(std::unique_ptr<HloInstruction> instruction);
  // Called once. Without `root`, the last instruction is the root.
  std::unique_ptr<HloComputation> Build(HloInstruction* root = nullptr);

 private:
  std::unique_ptr<HloComputation> computation_;
};

// A result that may reuse the memory of a donated argument. Both count leaves (see Shape::Leaves): the result's, and
// those of all parameters in order.
struct InputOutputAlias {
  int64_t result_leaf;
  int64_t parameter_leaf;
  bool operator==(const InputOutputAlias&) const = default;
};

// How many devices run a program together.
struct DeviceGrid {
  int64_t replicas = 1;
  int64_t partitions = 1;

  int64_t size() const { return replicas * partitions; }
  bool operator==(const DeviceGrid&) const = default;
};

class HloModule {
 public:
  explicit HloModule(std::string name);
  ~HloModule();

  const std::string& name() const { return name_; }
  absl::Span<HloComputation* const> computations() const { return computations_; }
  HloComputation* entry_computation() const { return entry_; }
  void set_entry_computation(HloComputation* entry) { entry_ = entry; }

  // Appends an empty computation. If it gets an earlier caller, RemoveDeadComputations restores the order.
  HloComputation* AddComputation(std::string name);
  HloComputation* AddEntryComputation(std::unique_ptr<HloComputation> computation);
  // Appends a copy of `computation`, which may belong to another module, and of all that it calls.
  HloComputation* AddDeepCopy(const HloComputation& computation);
  // Drops what the entry does not reach, and puts callees before their callers.
  void RemoveDeadComputations();

  const std::vector<InputOutputAlias>& aliases() const { return aliases_; }
  void set_aliases(std::vector<InputOutputAlias> aliases) { aliases_ = std::move(aliases); }

  // Where a front end wants each parameter and then each result, such as "pinned_host"; empty where it does not say.
  // All such memory is the device's own.
  const std::vector<std::string>& memory_kinds() const { return memory_kinds_; }
  void set_memory_kinds(std::vector<std::string> kinds) { memory_kinds_ = std::move(kinds); }

  DeviceGrid grid() const { return grid_; }
  void set_grid(DeviceGrid grid) { grid_ = grid; }

  std::unique_ptr<HloModule> Clone() const;

 private:
  std::string name_;
  std::vector<std::unique_ptr<HloComputation>> owned_;
  std::vector<HloComputation*> computations_;
  HloComputation* entry_ = nullptr;
  std::vector<InputOutputAlias> aliases_;
  DeviceGrid grid_;
  std::vector<std::string> memory_kinds_;
};

}  // namespace xla
