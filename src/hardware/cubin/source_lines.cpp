#include "hardware/cubin/source_lines.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "core/base/varint.hpp"

namespace tensorpath::machine_code {

/// Runs one unit's line program. Past the unit's end, all that it takes is 0.
class SourceLines::UnitReader {
 public:
  UnitReader(SourceLines& lines, std::string_view table, std::size_t start,
             const std::map<std::uint64_t, std::uint32_t>& symbols)
      : lines_(lines), table_(table), left_(table.substr(start)), symbols_(symbols) {}

  /// Returns where the next unit starts.
  std::size_t run() {
    const std::uint64_t length = fixed(4);
    left_ = left_.substr(0, length);
    const std::size_t end = place() + left_.size();
    const std::uint64_t version = fixed(2);
    if (version < 2 || version > 4) return table_.size();
    const std::uint64_t header_length = fixed(4);
    const std::string_view program = left_.substr(std::min(header_length, left_.size()));
    read_header(version);
    for (left_ = program; !left_.empty() && line_range_ != 0;) run_opcode(fixed(1));
    return end;
  }

 private:
  [[nodiscard]] std::size_t place() const {
    return static_cast<std::size_t>(left_.data() - table_.data());
  }

  std::string_view bytes(std::uint64_t count) {
    const std::string_view taken = left_.substr(0, count);
    left_.remove_prefix(taken.size());
    return taken;
  }

  std::uint64_t fixed(std::size_t size) {
    std::uint64_t value = 0;
    int shift = 0;
    for (const char byte : bytes(size))
      value |= std::uint64_t{static_cast<unsigned char>(byte)} << std::exchange(shift, shift + 8);
    return value;
  }

  std::uint64_t number() { return take_varint(left_).value_or(0); }

  /// In two's complement.
  std::uint64_t signed_number() {
    const std::size_t start = place();
    const std::uint64_t value = number();
    const std::size_t bits = 7 * (place() - start);
    const bool is_negative = bits > 0 && bits < 64 && (value >> (bits - 1)) != 0;
    return is_negative ? value - (std::uint64_t{1} << bits) : value;
  }

  std::string_view text() {
    const std::string_view taken = bytes(left_.find('\0'));
    bytes(1);
    return taken;
  }

  void read_header(std::uint64_t version) {
    instruction_bytes_ = fixed(1);
    bytes(version >= 4 ? 2 : 1);
    line_base_ = fixed(1);
    line_base_ -= line_base_ >= 128 ? 256 : 0;
    line_range_ = fixed(1);
    first_special_ = fixed(1);
    operand_counts_ = bytes(first_special_ - 1);
    while (!text().empty()) {  // the folders
    }
    first_file_ = lines_.files_.size();
    for (std::string_view name = text(); !name.empty(); name = text()) {
      lines_.files_.emplace_back(name.substr(name.rfind('/') + 1));
      for (int field = 0; field < 3; ++field) number();
    }
  }

  void add_row() {
    if (function_ && row_.line != 0 && row_.file - 1 < lines_.files_.size() - first_file_)
      lines_.rows_[*function_].push_back({row_.offset, first_file_ + row_.file - 1, row_.line});
  }

  void run_extended() {
    constexpr char end_sequence = 1;
    constexpr char set_address = 2;
    const std::uint64_t length = number();
    const auto symbol = symbols_.find(place() + 1);
    const std::string_view operation = bytes(length);
    if (operation.starts_with(end_sequence)) row_ = first_row;
    if (!operation.starts_with(set_address)) return;
    function_ = symbol != symbols_.end() ? std::optional(symbol->second) : std::nullopt;
    row_.offset = 0;
  }

  void run_opcode(std::uint64_t opcode) {
    enum : std::uint8_t {
      extended = 0,
      copy = 1,
      add_address = 2,
      add_line = 3,
      set_file = 4,
      add_most = 8,
      add_fixed = 9
    };
    if (opcode >= first_special_) {
      row_.offset += instruction_bytes_ * ((opcode - first_special_) / line_range_);
      row_.line += line_base_ + ((opcode - first_special_) % line_range_);
      add_row();
      return;
    }
    switch (opcode) {
      case extended:
        run_extended();
        break;
      case copy:
        add_row();
        break;
      case add_address:
        row_.offset += instruction_bytes_ * number();
        break;
      case add_line:
        row_.line += signed_number();
        break;
      case set_file:
        row_.file = number();
        break;
      case add_most:
        row_.offset += instruction_bytes_ * ((255 - first_special_) / line_range_);
        break;
      case add_fixed:
        row_.offset += fixed(2);
        break;
      default:
        for (int operands = opcode <= operand_counts_.size() ? operand_counts_[opcode - 1] & 7 : 0;
             operands > 0; --operands)
          number();
    }
  }

  static constexpr Row first_row{0, 1, 1};

  SourceLines& lines_;
  std::string_view table_;
  std::string_view left_;
  const std::map<std::uint64_t, std::uint32_t>& symbols_;
  std::uint64_t instruction_bytes_ = 1;
  std::uint64_t line_base_ = 0;
  std::uint64_t line_range_ = 0;
  std::uint64_t first_special_ = 0;
  std::string_view operand_counts_;
  std::size_t first_file_ = 0;
  std::optional<std::uint32_t> function_;
  Row row_ = first_row;
};

SourceLines::SourceLines(std::string_view table,
                         const std::map<std::uint64_t, std::uint32_t>& symbols) {
  for (std::size_t start = 0; start < table.size();)
    start = UnitReader(*this, table, start, symbols).run();
}

std::string SourceLines::at(std::uint32_t function, std::uint64_t offset) const {
  const auto rows = rows_.find(function);
  if (rows == rows_.end()) return {};
  Row found = rows->second.front();
  for (const Row& row : rows->second) {
    if (row.file == found.file && row.offset <= offset && row.offset >= found.offset) found = row;
  }
  return fmt::format("{}({})", files_[found.file], found.line);
}

}  // namespace tensorpath::machine_code
