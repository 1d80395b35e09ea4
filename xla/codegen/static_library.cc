#include "xla/codegen/static_library.h"

#include <vector>

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Object/ArchiveWriter.h"
#include "xla/base/status.h"
#include "xla/codegen/machine_code.h"

namespace xla {

absl::StatusOr<std::string> GenerateEntryPoint(const EntryPoint& entry, const Machine& baseline) {
  llvm::LLVMContext context;
  llvm::Module module(entry.name, context);
  SetModuleTarget(module, baseline);
  llvm::IRBuilder<> builder(context);
  llvm::PointerType* pointer = builder.getPtrTy();

  const auto declare = [&](std::string_view name, int64_t pointers) {
    auto* type = llvm::FunctionType::get(builder.getInt32Ty(), std::vector<llvm::Type*>(pointers, pointer), false);
    return llvm::Function::Create(type, llvm::GlobalValue::ExternalLinkage, name, module);
  };
  // A linker hides a symbol that any object hides.
  const auto hidden = [&](std::string_view name, int64_t pointers = 0) {
    llvm::Function* function = declare(name, pointers);
    function->setVisibility(llvm::GlobalValue::HiddenVisibility);
    return function;
  };
  const auto define = [&](llvm::Constant* value, int64_t alignment) {
    auto* global = new llvm::GlobalVariable(module, value->getType(), /*isConstant=*/true,
                                            llvm::GlobalValue::PrivateLinkage, value);
    global->setAlignment(llvm::Align(alignment));
    return global;
  };

  llvm::Function* function = declare(entry.name, entry.pointers + 1);
  builder.SetInsertPoint(llvm::BasicBlock::Create(context, "", function));
  llvm::Value* pointers = builder.CreateAlloca(llvm::ArrayType::get(pointer, entry.pointers));
  for (int64_t i = 0; i < entry.pointers; ++i) {
    builder.CreateStore(function->getArg(i), builder.CreateConstGEP1_64(pointer, pointers, i));
  }
  const auto table_of = [&](absl::Span<const std::string> names) {
    std::vector<llvm::Constant*> table;
    for (const std::string& name : names)
      table.push_back(name.empty() ? llvm::Constant::getNullValue(pointer) : hidden(name));
    return define(llvm::ConstantArray::get(llvm::ArrayType::get(pointer, table.size()), table), alignof(void*));
  };
  llvm::Value* const arguments[] = {
      define(llvm::ConstantDataArray::getString(context, entry.data, /*AddNull=*/false), entry.data_alignment),
      table_of(entry.functions), table_of(entry.helpers), pointers, function->getArg(entry.pointers)};
  builder.CreateRet(builder.CreateCall(hidden(entry.runner, std::size(arguments)), arguments));
  return CompileModule(module, baseline, CodeFormat::kObject);
}

absl::StatusOr<std::vector<ArchiveMember>> ReadArchive(std::string_view bytes) {
  llvm::Error error = llvm::Error::success();
  const llvm::object::Archive archive(llvm::MemoryBufferRef(bytes, "archive"), error);
  std::vector<ArchiveMember> members;
  if (!error) {
    for (const llvm::object::Archive::Child& child : archive.children(error)) {
      llvm::Expected<llvm::MemoryBufferRef> file = child.getMemoryBufferRef();
      if (!file) return Internal("an archive is damaged: ", llvm::toString(file.takeError()));
      members.push_back({file->getBufferIdentifier().str(), file->getBuffer().str()});
    }
  }
  if (error) return Internal("an archive is damaged: ", llvm::toString(std::move(error)));
  return members;
}

absl::StatusOr<std::string> MakeArchive(absl::Span<const ArchiveMember> members) {
  std::vector<llvm::NewArchiveMember> files;
  for (const ArchiveMember& member : members) files.emplace_back(llvm::MemoryBufferRef(member.object, member.name));
  auto archive = llvm::writeArchiveToBuffer(files, llvm::SymtabWritingMode::NormalSymtab, llvm::object::Archive::K_GNU,
                                            /*Deterministic=*/true, /*Thin=*/false);
  if (!archive) return Internal("the library could not be made: ", llvm::toString(archive.takeError()));
  return (*archive)->getBuffer().str();
}

}  // namespace xla
