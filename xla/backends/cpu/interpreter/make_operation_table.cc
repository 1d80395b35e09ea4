// Usage: make_operation_table SOURCE ARCHIVE. Writes the two files that implement operation_table.h.
#include <fstream>
#include <map>

#include "absl/strings/str_cat.h"
#include "xla/backends/cpu/interpreter/operation_table.h"
#include "xla/codegen/generate.h"
#include "xla/codegen/static_library.h"
#include "xla/ir/shape_inference.h"
#include "xla/loop_ir/elementwise_loop.h"

namespace xla::cpu {
namespace {

using enum HloOpcode;
using loops::ElementwiseOp;

#define XLA_ENUMERATOR(opcode, ...) opcode,
constexpr HloOpcode kOpcodes[] = {XLA_OPCODES(XLA_ENUMERATOR)};
constexpr PrimitiveType kTypes[] = {PRED, S8, S16, S32, S64, U8, U16, U32, U64, F32, F64};

bool IsValid(const ElementwiseOp& op) {
  HloComputation computation("operation");
  for (const PrimitiveType type : op.OperandTypes()) computation.AddParameter(Shape(type, {}));
  const Shape result(op.result_type, {});
  const absl::StatusOr<Shape> inferred = InferShape(HloInstruction(op.opcode, result, computation.parameters(), {}));
  return inferred.ok() && *inferred == result;
}

std::map<uint64_t, loops::Function> AllOperations(const Machine& machine) {
  std::map<uint64_t, loops::Function> all;
  for (const HloOpcode opcode : kOpcodes) {
    if (!HasTrait(opcode, kElementwise) || opcode == kReal || opcode == kImag || opcode == kReducePrecision) continue;
    for (const PrimitiveType from : kTypes) {
      for (const PrimitiveType to : kTypes) {
        ElementwiseOp op = {opcode, to, from};
        if (!IsValid(op)) continue;
        for (int variant = 0; variant < (opcode == kCompare ? 12 : 1); ++variant) {
          op.direction = static_cast<ComparisonDirection>(variant / 2);
          op.total_order = variant % 2;
          all.try_emplace(op.Key(), ElementwiseLoop(op, kOperationLanes));
        }
      }
    }
  }
  for (const PrimitiveType narrow : {BF16, F16}) {
    if (narrow == F16 && !machine.converts_f16) continue;
    for (const auto& [opcode, other] : {std::pair(kConvert, F32), {kBitcastConvert, U16}, {kBitcastConvert, S16}}) {
      for (const ElementwiseOp& op : {ElementwiseOp{opcode, narrow, other}, {opcode, other, narrow}})
        all.try_emplace(op.Key(), ElementwiseLoop(op, kOperationLanes));
    }
  }
  return all;
}

bool Write(const char* source_path, const char* archive_path) {
  std::string declarations, rows;
  std::vector<ArchiveMember> members;
  for (const Machine& machine : CpuMachines()) {
    const std::map<uint64_t, loops::Function> operations = AllOperations(machine);
    std::vector<NamedFunction> functions;
    for (const auto& [key, function] : operations) {
      const std::string name = absl::StrCat("xla_operation_", members.size(), "_", absl::Hex(key));
      functions.push_back({name, &function});
      absl::StrAppend(&declarations, "[[gnu::visibility(\"hidden\")]] Loop ", name, ";\n");
      absl::StrAppend(&rows, "{", members.size(), ", ", key, "U, ", name, "},\n");
    }
    members.push_back({absl::StrCat(machine.name, ".o"), GenerateCode(functions, machine, false).value().code});
  }
  std::ofstream source(source_path), archive(archive_path, std::ios::binary);
  source << "#include \"xla/backends/cpu/interpreter/operation_table.h\"\n"
         << "namespace xla::cpu {\nusing Loop = std::remove_pointer_t<CpuFunction>;\nextern \"C\" {\n"
         << declarations << "}\nconstexpr CompiledOperation kAll[] = {\n"
         << rows << "};\nabsl::Span<const CompiledOperation> CompiledOperations() { return kAll; }\n}\n";
  archive << MakeArchive(members).value();
  return source.flush() && archive.flush();
}

}  // namespace
}  // namespace xla::cpu

int main(int count, char** arguments) { return count == 3 && xla::cpu::Write(arguments[1], arguments[2]) ? 0 : 1; }
