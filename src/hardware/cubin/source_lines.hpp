#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tensorpath::machine_code {

/// A cubin's table of source lines, which nvcc writes with -lineinfo, and Triton always.
class SourceLines {
 public:
  /// `table` is the section .debug_line, in DWARF 2 to 4. `symbols` has, by its place in that, the
  /// function that each address counts from. What cannot be read has no lines.
  SourceLines(std::string_view table, const std::map<std::uint64_t, std::uint32_t>& symbols);

  /// As "file(line)", in the file where the function starts, and not in a header that it calls.
  /// Empty if that is not known.
  [[nodiscard]] std::string at(std::uint32_t function, std::uint64_t offset) const;

 private:
  struct Row {
    std::uint64_t offset = 0;
    std::size_t file = 0;
    std::uint64_t line = 0;
  };
  class UnitReader;

  std::vector<std::string> files_;
  std::map<std::uint32_t, std::vector<Row>> rows_;  // by function
};

}  // namespace tensorpath::machine_code
