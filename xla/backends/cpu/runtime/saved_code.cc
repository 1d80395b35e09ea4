#include "xla/backends/cpu/runtime/saved_code.h"

#include <utility>

#include "xla/executable/byte_stream.h"

namespace xla::cpu {
namespace {

// Generated code sees a constant as bytes, so its shape is not kept.
void TransferConstant(ByteWriter& out, const Literal& constant) {
  out.String({constant.data<char>().data(), constant.data<char>().size()});
}

void TransferConstant(ByteReader& in, Literal& constant) {
  std::string_view bytes;
  in.String(bytes);
  constant = Literal(Shape(U8, {std::ssize(bytes)}));
  bytes.copy(constant.mutable_data<char>().data(), bytes.size());
}

// Each structure is taken apart whole, so that a new member that is forgotten here does not compile.
void Transfer(auto& io, auto& program) {
  const auto integer = [&](auto& value) { io.Integer(value); };
  const auto string = [&](auto& value) { io.String(value); };
  auto& [target, is_brief, is_short, plan, objects] = program;
  string(target);
  integer(is_brief);
  integer(is_short);
  io.List(objects, [&](auto& object) {
    auto& [bytes, symbols, functions] = object;
    string(bytes);
    io.List(symbols, string);
    io.List(functions, integer);
  });
  auto& [block, steps, main, function_names, labels, constants, temporary_bytes, largest_temporaries,
         flush_subnormals] = plan;
  string(block);
  for (auto* number : {&steps.offset, &steps.size, &main.offset, &main.size}) integer(*number);
  io.List(function_names, string);
  io.List(labels, [&](auto& label) {
    auto& [name, operation, source] = label;
    for (auto* text : {&name, &operation, &source}) string(*text);
  });
  io.List(constants, [&](auto& constant) { TransferConstant(io, constant); });
  integer(temporary_bytes);
  string(largest_temporaries);
  integer(flush_subnormals);
}

}  // namespace

std::string ToBytes(const CompiledProgram& program) {
  ByteWriter writer;
  Transfer(writer, program);
  return std::move(writer.bytes());
}

std::optional<CompiledProgram> FromBytes(std::string_view bytes) {
  ByteReader reader(bytes);
  CompiledProgram program;
  Transfer(reader, program);
  if (!reader.ok() || !reader.AtEnd()) return std::nullopt;
  return program;
}

}  // namespace xla::cpu
