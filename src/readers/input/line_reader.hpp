#pragma once

#include <string_view>

namespace tensorpath {

/// Finds one profiler's tables among any other text.
class LineReader {
 public:
  LineReader() = default;
  LineReader(const LineReader&) = delete;
  LineReader& operator=(const LineReader&) = delete;
  virtual ~LineReader() = default;

  /// Returns whether the line is surely its own, so that no other reader need see it.
  virtual bool read_line(std::string_view line) = 0;
  /// Returns whether it found a profile. Throws InputError for one that it cannot use.
  virtual bool finish() = 0;
};

}  // namespace tensorpath
