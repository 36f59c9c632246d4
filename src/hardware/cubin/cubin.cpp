#include "hardware/cubin/cubin.hpp"

#include <elf.h>

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "core/base/input_error.hpp"
#include "core/model/device.hpp"
#include "hardware/cubin/features.hpp"
#include "hardware/cubin/instructions.hpp"
#include "hardware/cubin/source_lines.hpp"

namespace tensorpath::machine_code {
namespace {

constexpr Elf64_Half cuda_machine = 190;
constexpr unsigned char is_entry_point = 0x10;  // in a symbol's st_other

[[noreturn]] void damaged() { throw InputError("this cubin is cut off or damaged"); }

std::string_view slice(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) damaged();
  return bytes.substr(offset, size);
}

template <typename Value>
Value value_at(std::string_view bytes, std::uint64_t offset) {
  std::array<char, sizeof(Value)> stored{};
  std::ranges::copy(slice(bytes, offset, stored.size()), stored.begin());
  return std::bit_cast<Value>(stored);
}

std::string_view string_at(std::string_view table, std::uint64_t offset) {
  const std::size_t end = table.find('\0', offset);
  if (end == std::string_view::npos) damaged();
  return table.substr(offset, end - offset);
}

class Elf {
 public:
  explicit Elf(std::string_view bytes) : bytes_(bytes), header_(value_at<Elf64_Ehdr>(bytes, 0)) {
    // With too many sections for the header's fields, the first section holds those.
    const auto first = value_at<Elf64_Shdr>(bytes, header_.e_shoff);
    const std::uint64_t count = header_.e_shnum != 0 ? header_.e_shnum : first.sh_size;
    for (std::uint64_t i = 0; i < count; ++i)
      sections_.push_back(value_at<Elf64_Shdr>(bytes, header_.e_shoff + (i * sizeof first)));
    names_ = content(header_.e_shstrndx == SHN_XINDEX ? first.sh_link : header_.e_shstrndx);
    for (std::size_t i = 0; i < sections_.size(); ++i) {
      if (sections_[i].sh_type == SHT_SYMTAB_SHNDX) far_sections_ = content(i);
      if (sections_[i].sh_type != SHT_SYMTAB) continue;
      symbols_ = content(i);
      symbol_names_ = content(sections_[i].sh_link);
    }
  }

  [[nodiscard]] int architecture() const {
    const bool since_blackwell = header_.e_ident[EI_ABIVERSION] >= 8;
    return static_cast<int>((header_.e_flags >> (since_blackwell ? 8 : 0)) & 0xff);
  }

  /// Empty if there is no such section.
  [[nodiscard]] std::string_view section(std::string_view name) const {
    for (std::size_t i = 0; i < sections_.size(); ++i) {
      if (string_at(names_, sections_[i].sh_name) == name) return content(i);
    }
    return {};
  }

  [[nodiscard]] std::size_t symbol_count() const { return symbols_.size() / sizeof(Elf64_Sym); }
  [[nodiscard]] Elf64_Sym symbol(std::uint32_t index) const {
    return value_at<Elf64_Sym>(symbols_, index * sizeof(Elf64_Sym));
  }
  [[nodiscard]] std::string_view name(std::uint32_t index) const {
    return string_at(symbol_names_, symbol(index).st_name);
  }
  /// The section that holds a symbol; 0 if it is defined elsewhere.
  [[nodiscard]] std::uint32_t home(std::uint32_t index) const {
    const Elf64_Half near = symbol(index).st_shndx;
    return near == SHN_XINDEX ? value_at<std::uint32_t>(far_sections_, index * 4ULL) : near;
  }

  [[nodiscard]] std::string_view content(std::size_t index) const {
    if (index >= sections_.size()) damaged();
    return slice(bytes_, sections_[index].sh_offset, sections_[index].sh_size);
  }

 private:
  std::string_view bytes_;
  Elf64_Ehdr header_;
  std::vector<Elf64_Shdr> sections_;
  std::string_view names_;
  std::string_view symbols_;
  std::string_view symbol_names_;
  std::string_view far_sections_;
};

/// By symbol. Each attribute has a format, an id, and a 16-bit value or the length of a longer one.
std::map<std::uint32_t, int> register_counts(std::string_view attributes) {
  constexpr char has_length = 4;
  constexpr char register_count = 0x2f;
  std::map<std::uint32_t, int> counts;
  for (std::size_t at = 0; at + 4 <= attributes.size(); at += 4) {
    if (attributes[at] != has_length) continue;
    if (attributes[at + 1] == register_count)
      counts[value_at<std::uint32_t>(attributes, at + 4)] = value_at<int>(attributes, at + 8);
    at += value_at<std::uint16_t>(attributes, at + 2);
  }
  return counts;
}

/// A kernel's section holds the functions that it calls, unless they were compiled with -rdc or -G.
class CallGraph {
 public:
  explicit CallGraph(std::string_view pairs) {
    // Lists of pairs, each opened by a zero and its negative number.
    constexpr int direct_calls = -1;
    constexpr int addresses_taken = -2;
    constexpr int indirect_calls = -3;
    constexpr std::uint32_t any_pointer = UINT32_MAX;
    int list = 0;
    for (std::size_t at = 0; at + 8 <= pairs.size(); at += 8) {
      const auto [first, second] = value_at<std::array<std::uint32_t, 2>>(pairs, at);
      if (first == 0) {
        list = static_cast<int>(second);
      } else if (list == direct_calls) {
        callees_[first].push_back(second);
      } else if (list == addresses_taken) {
        callees_[any_pointer].push_back(first);
      } else if (list == indirect_calls) {
        callees_[first].push_back(any_pointer);
      }
    }
  }

  /// The symbols that a kernel can reach, and its own.
  [[nodiscard]] std::set<std::uint32_t> reached_from(std::uint32_t kernel) const {
    std::set<std::uint32_t> reached{kernel};
    for (std::vector<std::uint32_t> waiting{kernel}; !waiting.empty();) {
      const auto callees = callees_.find(waiting.back());
      waiting.pop_back();
      if (callees == callees_.end()) continue;
      for (const std::uint32_t callee : callees->second) {
        if (reached.insert(callee).second) waiting.push_back(callee);
      }
    }
    reached.erase(UINT32_MAX);
    return reached;
  }

 private:
  std::map<std::uint32_t, std::vector<std::uint32_t>> callees_;
};

/// What the driver and the device runtime provide, none of which multiplies matrices.
bool is_system_call(std::string_view name) {
  constexpr std::array<std::string_view, 4> names{"vprintf", "malloc", "free", "__assertfail"};
  return std::ranges::count(names, name) > 0 || name.starts_with("__cuda") ||
         name.starts_with("cuda") || name.starts_with("cnp");
}

SourceLines source_lines_of(const Elf& elf) {
  std::map<std::uint64_t, std::uint32_t> symbols;
  for (const auto& [name, size] : {std::pair(".rel.debug_line", sizeof(Elf64_Rel)),
                                   std::pair(".rela.debug_line", sizeof(Elf64_Rela))}) {
    const std::string_view relocations = elf.section(name);
    for (std::size_t at = 0; at + size <= relocations.size(); at += size) {
      const auto relocation = value_at<Elf64_Rel>(relocations, at);
      symbols[relocation.r_offset] = ELF64_R_SYM(relocation.r_info);
    }
  }
  return {elf.section(".debug_line"), symbols};
}

std::optional<MachineCode> code_of(const Elf& elf, const CallGraph& calls, std::uint32_t kernel) {
  if (!can_decode(elf.architecture())) return std::nullopt;
  std::set<std::uint32_t> sections;
  bool whole = true;
  for (const std::uint32_t function : calls.reached_from(kernel)) {
    if (elf.home(function) == SHN_UNDEF) {
      whole = whole && is_system_call(elf.name(function));
    } else if (function == kernel || (elf.symbol(function).st_other & is_entry_point) == 0) {
      sections.insert(elf.home(function));
    }
  }
  MachineCode code{.architecture = elf.architecture()};
  for (const std::uint32_t section : sections) count_instructions(elf.content(section), code);
  std::ranges::sort(code.matrix);
  return whole || !code.matrix.empty() ? std::optional(std::move(code)) : std::nullopt;
}

}  // namespace

bool is_cubin(std::string_view bytes) {
  return is_elf(bytes) && bytes.size() >= 20 && bytes[EI_CLASS] == ELFCLASS64 &&
         value_at<Elf64_Half>(bytes, offsetof(Elf64_Ehdr, e_machine)) == cuda_machine;
}

std::vector<CompiledKernel> scan_cubin(std::string_view bytes) {
  const Elf elf(bytes);
  const CallGraph calls(elf.section(".nv.callgraph"));
  std::map<std::uint32_t, int> registers = register_counts(elf.section(".nv.info"));
  const SourceLines lines = source_lines_of(elf);
  std::vector<CompiledKernel> kernels;
  for (std::uint32_t i = 0; i < elf.symbol_count(); ++i) {
    const Elf64_Sym symbol = elf.symbol(i);
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || (symbol.st_other & is_entry_point) == 0 ||
        symbol.st_shndx == SHN_UNDEF)
      continue;
    CompiledKernel& kernel = kernels.emplace_back(CompiledKernel{
        elf.name(i), registers[i], code_of(elf, calls, i), elf.content(elf.home(i))});
    if (!kernel.code || elf.architecture() < architecture::volta) continue;
    const FunctionMix mix = mix_of(kernel.text, elf.architecture());
    kernel.code->features = {mix.whole, mix.loop, static_cast<std::uint32_t>(kernel.registers),
                             lines.at(i, mix.work_at)};
  }
  return kernels;
}

}  // namespace tensorpath::machine_code
