#include "cache/intercept/imports.h"

#include <elf.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace cistern::cache {
namespace {

// Calls go through JUMP_SLOT entries, or through GLOB_DAT ones in a build with -fno-plt.
#if defined(__x86_64__)
constexpr uint32_t kJumpSlot = R_X86_64_JUMP_SLOT;
constexpr uint32_t kGlobalData = R_X86_64_GLOB_DAT;
#elif defined(__aarch64__)
constexpr uint32_t kJumpSlot = R_AARCH64_JUMP_SLOT;
constexpr uint32_t kGlobalData = R_AARCH64_GLOB_DAT;
#else
#error "cistern_cache supports x86-64 and arm64; configure with -DCISTERN_CACHE=OFF"
#endif

template <typename T>
T* at_address(uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr): ELF gives integers.
}

class Executable {
 public:
  Executable() {
    const auto take_first = [](dl_phdr_info* object, size_t, void* self) {
      static_cast<Executable*>(self)->base_ = object->dlpi_addr;
      static_cast<Executable*>(self)->headers_ = {object->dlpi_phdr, object->dlpi_phnum};
      return 1;
    };
    dl_iterate_phdr(take_first, this);
  }

  uintptr_t base() const { return base_; }

  uintptr_t value(Elf64_Sxword tag) const {
    const Elf64_Phdr* dynamic = header(PT_DYNAMIC);
    if (dynamic == nullptr) return 0;
    const auto* entry = at_address<const Elf64_Dyn>(base_ + dynamic->p_vaddr);
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
  }

  // glibc has relocated these addresses in place; other loaders have not.
  template <typename T>
  const T* table(Elf64_Sxword tag) const {
    const uintptr_t address = value(tag);
    return at_address<const T>(address < base_ ? base_ + address : address);
  }

  // The loader protects the whole pages of the RELRO segment once it has filled them in.
  bool is_read_only(uintptr_t page, uintptr_t page_size) const {
    const Elf64_Phdr* relro = header(PT_GNU_RELRO);
    if (relro == nullptr) return false;
    const uintptr_t start = base_ + relro->p_vaddr;
    return page + page_size > start && page + page_size <= start + relro->p_memsz;
  }

 private:
  const Elf64_Phdr* header(uint32_t type) const {
    for (const Elf64_Phdr& candidate : headers_) {
      if (candidate.p_type == type) return &candidate;
    }
    return nullptr;
  }

  uintptr_t base_ = 0;
  std::span<const Elf64_Phdr> headers_;
};

}  // namespace

std::vector<Import> executable_imports() {
  const Executable executable;
  const auto* symbols = executable.table<Elf64_Sym>(DT_SYMTAB);
  const auto* names = executable.table<char>(DT_STRTAB);
  std::vector<Import> imports;
  for (const auto& [table, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
    const std::span relocations(executable.table<Elf64_Rela>(table),
                                executable.value(size) / sizeof(Elf64_Rela));
    for (const Elf64_Rela& relocation : relocations) {
      const auto type = ELF64_R_TYPE(relocation.r_info);
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      if ((type != kJumpSlot && type != kGlobalData) || symbol.st_shndx != SHN_UNDEF) continue;
      imports.push_back(
          {names + symbol.st_name, at_address<void*>(executable.base() + relocation.r_offset)});
    }
  }
  return imports;
}

Result<void> rebind(const Import& import, void* replacement) {
  const auto page_size = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const uintptr_t page = reinterpret_cast<uintptr_t>(import.address) & ~(page_size - 1);
  const bool read_only = Executable().is_read_only(page, page_size);
  if (read_only && mprotect(at_address<void>(page), page_size, PROT_READ | PROT_WRITE) != 0) {
    return system_failure("rebind", import.name);
  }
  *import.address = replacement;
  if (read_only && mprotect(at_address<void>(page), page_size, PROT_READ) != 0) {
    return system_failure("protect the binding of", import.name);
  }
  return {};
}

}  // namespace cistern::cache
