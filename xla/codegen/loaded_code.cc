// Links objects in memory with RuntimeDyld: it needs no session, thread or lock, and leaves nothing behind.
#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>
#include <new>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "llvm/ExecutionEngine/RTDyldMemoryManager.h"
#include "llvm/ExecutionEngine/RuntimeDyld.h"
#include "llvm/Object/ObjectFile.h"
#include "xla/base/status.h"
#include "xla/codegen/machine_code.h"

namespace xla {
namespace {

template <typename Function>
uint64_t AddressOf(Function* function) {
  return reinterpret_cast<uint64_t>(function);
}

// What LLVM's back end calls for an intrinsic that the target has no instruction for. Zero for any other name.
uint64_t LibraryFunction(std::string_view name) {
#define XLA_FUNCTION(function) {#function, AddressOf(function)}
#define XLA_MATH(function, ...) \
  XLA_FUNCTION(function##f), { #function, AddressOf<double(__VA_ARGS__)>(function) }
  static const std::pair<std::string_view, uint64_t> kFunctions[] = {
      XLA_FUNCTION(memcpy),    XLA_FUNCTION(memmove),  XLA_FUNCTION(memset),    XLA_MATH(fma, double, double, double),
      XLA_MATH(floor, double), XLA_MATH(ceil, double), XLA_MATH(trunc, double), XLA_MATH(round, double)};
#undef XLA_MATH
#undef XLA_FUNCTION
  for (const auto& [known, address] : kFunctions) {
    if (known == name) return address;
  }
  return 0;
}

// An object's code, constants and table of addresses share one mapping, which is writable while it is linked and
// executable afterwards. Linux merges neighbours of one protection, so executables take few of the 65,530 mappings that
// it allows a process.
class CodeMemory : public llvm::RTDyldMemoryManager {
 public:
  ~CodeMemory() override {
    for (const absl::Span<uint8_t> mapping : mappings_) munmap(mapping.data(), mapping.size());
  }

  bool needsToReserveAllocationSpace() override { return true; }

  void reserveAllocationSpace(uintptr_t code, llvm::Align code_alignment, uintptr_t constants,
                              llvm::Align constant_alignment, uintptr_t data, llvm::Align data_alignment) override {
    // Each size counts the padding between its sections, but not that before the first. The linker also leaves out the
    // 8-byte address that goes with each 6-byte stub in the code. Pages that stay untouched take no memory.
    const size_t sizes[] = {code + code_alignment.value(), constants + constant_alignment.value(),
                            data + data_alignment.value() + code / 6 * 8};
    const size_t bytes = sizes[kCode] + sizes[kConstants] + sizes[kData];
    mappings_.reserve(mappings_.size() + 1);
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    uint8_t* next = mappings_.emplace_back(static_cast<uint8_t*>(memory), bytes).data();
    for (const Kind kind : {kCode, kConstants, kData}) {
      room_[kind] = {next, sizes[kind]};
      next += sizes[kind];
    }
  }

  uint8_t* allocateCodeSection(uintptr_t bytes, unsigned alignment, unsigned /*id*/,
                               llvm::StringRef /*name*/) override {
    return Take(kCode, bytes, alignment);
  }

  uint8_t* allocateDataSection(uintptr_t bytes, unsigned alignment, unsigned /*id*/, llvm::StringRef /*name*/,
                               bool is_read_only) override {
    return Take(is_read_only ? kConstants : kData, bytes, alignment);
  }

  // True if it fails.
  bool finalizeMemory(std::string* error) override {
    for (const absl::Span<uint8_t> mapping : mappings_) {
      __builtin___clear_cache(reinterpret_cast<char*>(mapping.begin()), reinterpret_cast<char*>(mapping.end()));
      if (mprotect(mapping.data(), mapping.size(), PROT_READ | PROT_EXEC) == 0) continue;
      *error = std::generic_category().message(errno);
      return true;
    }
#ifdef __aarch64__
    // Each core must drop the instructions that it has fetched ahead, before it runs these.
    syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE, 0, 0);
    syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE, 0, 0);
#endif
    return false;
  }

  uint64_t getSymbolAddress(const std::string& name) override { return LibraryFunction(name); }
  void registerEHFrames(uint8_t* /*address*/, uint64_t /*load_address*/, size_t /*size*/) override {}

 private:
  enum Kind : uint8_t { kCode, kConstants, kData, kKindCount };

  struct Room {
    void* start = nullptr;
    size_t bytes = 0;
  };

  uint8_t* Take(Kind kind, size_t bytes, size_t alignment) {
    Room& room = room_[kind];
    auto* section = static_cast<uint8_t*>(std::align(std::max<size_t>(alignment, 1), bytes, room.start, room.bytes));
    if (!section) throw std::bad_alloc();  // Given null, LLVM would end the process.
    room = {section + bytes, room.bytes - bytes};
    return section;
  }

  std::vector<absl::Span<uint8_t>> mappings_;
  Room room_[kKindCount];  // In the latest mapping.
};

class LinkedObjects : public LoadedCode {
 public:
  absl::Status Link(absl::Span<const std::string> objects) {
    for (const std::string& bytes : objects) {
      auto object = llvm::object::ObjectFile::createObjectFile(llvm::MemoryBufferRef(bytes, "generated code"));
      if (!object) return InvalidArgument("not an object file: ", llvm::toString(object.takeError()));
      if (!(*object)->isELF()) return InvalidArgument("not an ELF object file");
      linker_.loadObject(**object);
      RETURN_IF_ERROR(LinkerStatus());
    }
    linker_.resolveRelocations();
    RETURN_IF_ERROR(LinkerStatus());
    std::string error;
    if (memory_.finalizeMemory(&error)) return Internal("generated code could not be made executable: ", error);
    return absl::OkStatus();
  }

  absl::StatusOr<void*> Find(std::string_view function) const override {
    if (void* address = linker_.getSymbolLocalAddress(function)) return address;
    return Internal("generated code has no function named ", function);
  }

 private:
  absl::Status LinkerStatus() {
    if (!linker_.hasError()) return absl::OkStatus();
    return Internal("generated code could not be linked: ", linker_.getErrorString().str());
  }

  CodeMemory memory_;
  llvm::RuntimeDyld linker_{memory_, memory_};
};

class NoObjects : public LoadedCode {
  absl::StatusOr<void*> Find(std::string_view function) const override {
    return Internal("generated code has no function named ", function);
  }
};

}  // namespace

absl::StatusOr<std::unique_ptr<LoadedCode>> LoadedCode::Load(absl::Span<const std::string> objects) {
  if (objects.empty()) return std::make_unique<NoObjects>();
  auto code = std::make_unique<LinkedObjects>();
  RETURN_IF_ERROR(code->Link(objects));
  return code;
}

}  // namespace xla
