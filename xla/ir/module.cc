#include "xla/ir/module.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "xla/base/interruption.h"

namespace xla {
namespace {

// `root` and all that it calls, callees first.
std::vector<const HloComputation*> CalleesFirst(const HloComputation& root) {
  std::vector<const HloComputation*> order;
  absl::flat_hash_set<const HloComputation*> opened;
  std::vector<std::pair<const HloComputation*, bool>> stack = {{&root, false}};
  while (!stack.empty()) {
    const auto [computation, callees_done] = stack.back();
    stack.pop_back();
    if (callees_done) {
      order.push_back(computation);
    } else if (opened.insert(computation).second) {
      stack.emplace_back(computation, true);
      const size_t first = stack.size();
      for (const HloInstruction* instruction : computation->instructions()) {
        for (const HloComputation* callee : instruction->callees()) stack.emplace_back(callee, false);
      }
      std::reverse(stack.begin() + static_cast<int64_t>(first), stack.end());
    }
  }
  return order;
}

}  // namespace

HloInstruction::HloInstruction(HloOpcode opcode, Shape shape, InstructionSpan operands, Attributes attributes,
                               absl::Span<HloComputation* const> callees)
    : opcode_(opcode),
      shape_(std::move(shape)),
      operands_(operands.begin(), operands.end()),
      callees_(callees.begin(), callees.end()),
      attributes_(std::move(attributes)) {}

HloInstruction::~HloInstruction() = default;

std::unique_ptr<HloInstruction> HloInstruction::CreateParameter(int64_t number, const Shape& shape,
                                                                std::string_view name) {
  auto parameter = std::make_unique<HloInstruction>(HloOpcode::kParameter, shape, InstructionSpan(),
                                                    Attributes().SetInt(Attr::kIndex, number));
  parameter->set_origin(std::make_shared<const Origin>(Origin{.name = std::string(name)}));
  return parameter;
}

std::unique_ptr<HloInstruction> HloInstruction::CreateSlice(const Shape& shape, HloInstruction* operand, IntSpan starts,
                                                            IntSpan limits, IntSpan strides) {
  return std::make_unique<HloInstruction>(HloOpcode::kSlice, shape, Instructions{operand},
                                          Attributes()
                                              .SetInts(Attr::kSliceStarts, starts)
                                              .SetInts(Attr::kSliceLimits, limits)
                                              .SetInts(Attr::kSliceStrides, strides));
}

std::unique_ptr<HloInstruction> HloInstruction::CreateConcatenate(const Shape& shape, InstructionSpan operands,
                                                                  int64_t dimension) {
  return std::make_unique<HloInstruction>(HloOpcode::kConcatenate, shape, operands,
                                          Attributes().SetInt(Attr::kDimension, dimension));
}

std::unique_ptr<HloInstruction> HloInstruction::CreateBinary(const Shape& shape, HloOpcode opcode, HloInstruction* a,
                                                             HloInstruction* b) {
  return std::make_unique<HloInstruction>(opcode, shape, Instructions{a, b});
}

void HloInstruction::set_shape(Shape shape) { shape_ = std::move(shape); }

std::string_view HloInstruction::name() const {
  return origin_ && !origin_->name.empty() ? std::string_view(origin_->name) : OpcodeName(opcode_);
}

std::string HloInstruction::Where() const {
  constexpr size_t kMaxName = 200;
  std::vector<std::string> places;
  if (origin_ && origin_->line > 0)
    places.push_back(absl::StrCat("line ", origin_->line, ", column ", origin_->column));
  if (origin_ && !origin_->source_file.empty()) {
    places.push_back(absl::StrCat(origin_->source_file.substr(0, kMaxName), ":", origin_->source_line));
  }
  std::string where(name().substr(0, kMaxName));
  if (!places.empty()) absl::StrAppend(&where, " (", absl::StrJoin(places, "; "), ")");
  return where;
}

bool HloInstruction::IsElementwise() const {
  if (Is(HloOpcode::kBitcastConvert)) return BitWidth(type()) == BitWidth(operand(0)->type());
  return HasTrait(opcode_, kElementwise);
}

bool HloInstruction::HasSideEffect() const {
  return HasTrait(opcode_, kSideEffect) || (Is(HloOpcode::kCustomCall) && integer(Attr::kHasSideEffect)) ||
         std::ranges::any_of(callees_, &HloComputation::HasSideEffect);
}

HloComputation::HloComputation(std::string name) : name_(std::move(name)) {}
HloComputation::~HloComputation() = default;

HloInstruction* HloComputation::Add(std::unique_ptr<HloInstruction> instruction) {
  StopIfInterrupted();  // Every reader and pass comes through here.
  HloInstruction* added = owned_.emplace_back(std::move(instruction)).get();
  added->id_ = size();
  instructions_.push_back(added);
  has_side_effect_ = has_side_effect_ || added->HasSideEffect();
  if (added->Is(HloOpcode::kParameter)) {
    const size_t number = added->integer(Attr::kIndex);
    parameters_.resize(std::max(parameters_.size(), number + 1));
    parameters_[number] = added;
  }
  return added;
}

HloInstruction* HloComputation::Add(HloOpcode opcode, Shape shape, InstructionSpan operands, Attributes attributes,
                                    absl::Span<HloComputation* const> callees) {
  return Add(std::make_unique<HloInstruction>(opcode, std::move(shape), operands, std::move(attributes), callees));
}

HloInstruction* HloComputation::AddParameter(Shape shape) {
  return Add(HloOpcode::kParameter, std::move(shape), {}, Attributes().SetInt(Attr::kIndex, parameters_.size()));
}

ProgramShape HloComputation::program_shape() const {
  ProgramShape shape{.parameters = {}, .result = root()->shape()};
  for (const HloInstruction* parameter : parameters_) shape.parameters.push_back(parameter->shape());
  return shape;
}

std::vector<std::unique_ptr<HloInstruction>> HloComputation::TakeInstructions() {
  instructions_.clear();
  parameters_.clear();
  root_ = nullptr;
  has_side_effect_ = false;
  return std::exchange(owned_, {});
}

bool HloComputation::RemoveDeadInstructions() {
  HloInstruction* const result = root();
  std::vector<bool> live(size());
  live[result->id()] = true;
  for (int id = size() - 1; id >= 0; --id) {
    const HloInstruction* instruction = instructions_[id];
    live[id] = live[id] || instruction->Is(HloOpcode::kParameter) || instruction->HasSideEffect();
    if (!live[id]) continue;
    for (const HloInstruction* operand : instruction->operands()) live[operand->id()] = true;
  }
  if (std::ranges::count(live, false) == 0) return false;
  for (std::unique_ptr<HloInstruction>& instruction : TakeInstructions()) {
    if (live[instruction->id()]) Add(std::move(instruction));
  }
  root_ = result;
  return true;
}

std::vector<Instructions> HloComputation::Users() const {
  std::vector<Instructions> users(size());
  for (HloInstruction* instruction : instructions_) {
    for (const HloInstruction* operand : instruction->operands()) users[operand->id()].push_back(instruction);
  }
  return users;
}

HloComputation::Builder::Builder(std::string name) : computation_(std::make_unique<HloComputation>(std::move(name))) {}
HloComputation::Builder::~Builder() = default;

HloInstruction* HloComputation::Builder::AddInstruction(std::unique_ptr<HloInstruction> instruction) {
  return computation_->Add(std::move(instruction));
}

std::unique_ptr<HloComputation> HloComputation::Builder::Build(HloInstruction* root) {
  computation_->set_root(root);
  return std::move(computation_);
}

HloModule::HloModule(std::string name) : name_(std::move(name)) {}
HloModule::~HloModule() = default;

HloComputation* HloModule::AddComputation(std::string name) {
  return computations_.emplace_back(owned_.emplace_back(std::make_unique<HloComputation>(std::move(name))).get());
}

HloComputation* HloModule::AddEntryComputation(std::unique_ptr<HloComputation> computation) {
  return entry_ = computations_.emplace_back(owned_.emplace_back(std::move(computation)).get());
}

HloComputation* HloModule::AddDeepCopy(const HloComputation& computation) {
  absl::flat_hash_map<const HloComputation*, HloComputation*> copies;
  for (const HloComputation* source : CalleesFirst(computation)) {
    HloComputation* copy = copies[source] = AddComputation(source->name());
    for (const HloInstruction* instruction : source->instructions()) {
      auto twin = std::make_unique<HloInstruction>(*instruction);
      for (int64_t i = 0; i < twin->operand_count(); ++i)
        twin->set_operand(i, copy->instructions()[twin->operand(i)->id()]);
      for (int64_t i = 0; i < twin->callees().size(); ++i) twin->set_callee(i, copies.at(twin->callee(i)));
      copy->Add(std::move(twin));
    }
    copy->set_root(copy->instructions()[source->root()->id()]);
  }
  return copies.at(&computation);
}

void HloModule::RemoveDeadComputations() {
  absl::flat_hash_map<const HloComputation*, std::unique_ptr<HloComputation>> all;
  for (std::unique_ptr<HloComputation>& computation : owned_) {
    const HloComputation* key = computation.get();
    all[key] = std::move(computation);
  }
  owned_.clear();
  computations_.clear();
  for (const HloComputation* computation : CalleesFirst(*entry_)) {
    computations_.push_back(owned_.emplace_back(std::move(all.at(computation))).get());
  }
}

std::unique_ptr<HloModule> HloModule::Clone() const {
  auto clone = std::make_unique<HloModule>(name_);
  clone->entry_ = clone->AddDeepCopy(*entry_);
  clone->aliases_ = aliases_;
  clone->grid_ = grid_;
  clone->memory_kinds_ = memory_kinds_;
  return clone;
}

}  // namespace xla
