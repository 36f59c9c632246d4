#pragma once

#include <string>
#include <string_view>

namespace tensorpath {

/// What a logger puts before each line, such as a time or a rank. It cannot be told from a name
/// that starts a line, so it is learnt from a line whose own start is known.
class LinePrefix {
 public:
  /// Learns what stands before `start`.
  void learn(std::string_view line, std::string_view start);
  /// The same for the header of a CSV table, whose first column's name begins at `first_name`.
  /// Neither that name's quote nor columns that were put before it are a prefix.
  void learn_before_cell(std::string_view header, std::size_t first_name);
  /// The line without it. Its numbers may differ from line to line.
  [[nodiscard]] std::string_view strip(std::string_view line) const;

 private:
  std::string prefix_;
};

}  // namespace tensorpath
