#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorpath::record {

/// What `tensorpath record` tells the recorder in each process, through the environment.
struct RecorderSettings {
  std::string job;  ///< Without commas, as is `run`.
  std::string run;
  std::int64_t started_ns = 0;  ///< Files written since then are never replaced.
  std::int64_t delay_ns = 0;
  std::int64_t duration_ns = 0;  ///< 0 for no limit.
  bool from_start = true;
  bool shapes = true;
  bool overwrite = false;
  bool ops = true;     ///< PyTorch's, and Python's stacks.
  bool whole = false;  ///< Every kernel, steady steps or not.
  bool counters = false;
  std::uint32_t steps = 0;  ///< To record before it ends; 0 to go on.
  /// Names in the output's folder, to be removed once there is a new recording. Without commas.
  std::vector<std::string> replaced;
  std::string output;  ///< An absolute path pattern.

  static constexpr const char* variable = "TENSORPATH_RECORD";
  [[nodiscard]] std::string text() const;
  static std::optional<RecorderSettings> parse(std::string_view text);
};

}  // namespace tensorpath::record
