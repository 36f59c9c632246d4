#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensorpath/tensorpath.hpp"

namespace tensorpath::cli {

bool shows_colour(int descriptor);

/// What --format takes where the result is a report.
std::vector<std::string> report_formats();

/// Refuses a name such as x.json.gz, which other programs would fail to unpack.
std::optional<Error> check_uncompressed(const std::string& path);

/// Where and how a command writes its result.
struct Output {
  std::string path;    ///< Empty or "-" for standard output.
  std::string format;  ///< Empty to follow the path's extension.

  [[nodiscard]] bool is_stdout() const { return path.empty() || path == "-"; }
  [[nodiscard]] Format chosen_format() const;
  [[nodiscard]] bool wants_colour() const;
  /// What ReadOptions::timeline should be.
  [[nodiscard]] bool wants_timeline() const;
  /// Refuses a Perfetto trace that would be empty.
  template <typename Found>
  [[nodiscard]] std::optional<Error> check_content(const Found& found) const {
    const std::string why = chosen_format() == Format::perfetto ? found.why_no_timeline() : "";
    if (why.empty()) return std::nullopt;
    return Error{"there is no timeline to give Perfetto. " + why};
  }
  /// Refuses a path that is one of the inputs, also in a folder, or the name of a compressed file.
  [[nodiscard]] std::optional<Error> check(const std::vector<std::string>& inputs) const;
  /// Refuses a path that holds anything but a summary, as a profile in a folder of inputs would.
  [[nodiscard]] std::optional<Error> check_replaces_summary() const;
  /// A file is replaced only once all of `content` is written.
  [[nodiscard]] std::optional<Error> write(std::string_view content) const;
};

}  // namespace tensorpath::cli
