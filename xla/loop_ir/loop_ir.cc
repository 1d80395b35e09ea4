#include "xla/loop_ir/loop_ir.h"

#include <algorithm>
#include <bit>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace xla::loops {
namespace {

constexpr std::string_view kOpNames[] = {
#define XLA_NAME(kind, name) name,
    XLA_LOOP_OPS(XLA_NAME)
#undef XLA_NAME
};

bool IsStatement(const Op& op) {
  return op.type.element == TOKEN && op.kind != OpKind::kBuffer && op.kind != OpKind::kAddress;
}

class Printer {
 public:
  explicit Printer(const Function& function) : function_(function) {}

  void Print(const Block& block, const std::string& indent, std::string& text) const {
    for (Value value : block.ops) {
      const Op& op = function_.ops[value];
      if (op.kind == OpKind::kConstant) continue;
      absl::StrAppend(&text, indent, IsStatement(op) ? "" : absl::StrCat("%", value, " = ", TypeText(op.type), " "),
                      op.kind == OpKind::kElementwise ? OpcodeName(op.opcode) : kOpNames[static_cast<int>(op.kind)]);
      if (op.kind == OpKind::kAtomic) absl::StrAppend(&text, "_", OpcodeName(op.opcode));
      if (!op.operands.empty()) absl::StrAppend(&text, "(", List(op.operands), ")");
      if (!op.numbers.empty()) absl::StrAppend(&text, " [", absl::StrJoin(op.numbers, ", "), "]");
      if (op.body >= 0) {
        const Block& body = function_.blocks[op.body];
        absl::StrAppend(&text, body.carried.empty() ? "" : " as ", List(body.carried), " {\n");
        Print(body, indent + "  ", text);
        absl::StrAppend(&text, indent, "}");
      }
      text += '\n';
    }
    if (!block.yields.empty()) absl::StrAppend(&text, indent, "yield(", List(block.yields), ")\n");
  }

 private:
  static std::string TypeText(Type type) {
    if (type.element == TOKEN) return "ptr";
    return type.lanes == 1 ? std::string(TypeName(type.element))
                           : absl::StrCat(TypeName(type.element), "x", type.lanes);
  }

  std::string List(const Values& values) const {
    return absl::StrJoin(values, ", ", [&](std::string* out, Value value) {
      const Op& op = function_.ops[value];
      if (op.kind != OpKind::kConstant) {
        absl::StrAppend(out, "%", value);
      } else if (op.type.element == F32) {
        absl::StrAppend(out, std::bit_cast<float>(static_cast<uint32_t>(op.numbers[0])));
      } else if (op.type.element == F64) {
        absl::StrAppend(out, std::bit_cast<double>(op.numbers[0]));
      } else {
        absl::StrAppend(out, op.numbers[0]);
      }
    });
  }

  const Function& function_;
};

}  // namespace

std::vector<bool> WrittenBuffers(const Function& function) {
  std::vector<bool> written(function.buffers.size());
  for (const Op& op : function.ops) {
    if (op.kind != OpKind::kStore && op.kind != OpKind::kCopy && op.kind != OpKind::kAtomic &&
        op.kind != OpKind::kAtomicStore && op.kind != OpKind::kCompareExchange) {
      continue;
    }
    const Op* address = &function.ops[op.operands[0]];
    while (address->kind == OpKind::kAddress) address = &function.ops[address->operands[0]];
    written[address->numbers[0]] = true;
  }
  return written;
}

void RemoveDeadOps(Function& function) {
  // An operation comes after its operands and after its whole body, so one backward pass finds them all.
  std::vector<bool> live(function.ops.size());
  for (size_t value = function.ops.size(); value-- > 0;) {
    const Op& op = function.ops[value];
    live[value] = live[value] || IsStatement(op) || op.kind == OpKind::kAtomic || op.kind == OpKind::kCompareExchange;
    if (!live[value]) continue;
    for (Value operand : op.operands) live[operand] = true;
    if (op.body < 0) continue;
    for (Value yield : function.blocks[op.body].yields) live[yield] = true;
  }
  for (Block& block : function.blocks) std::erase_if(block.ops, [&](Value value) { return !live[value]; });
}

std::string ToString(const Function& function, std::string_view name) {
  const auto describe = [](std::string* out, const Buffer& buffer) {
    if (buffer.is_argument()) return absl::StrAppend(out, "argument");
    absl::StrAppend(out, buffer.stack_bytes > 0 ? "stack " : "shared ", buffer.stack_bytes + buffer.shared_bytes);
  };
  std::string text = absl::StrCat("function ", name, "(", absl::StrJoin(function.buffers, ", ", describe), ") {\n");
  Printer(function).Print(function.blocks[0], "  ", text);
  return text + "}\n";
}

}  // namespace xla::loops
