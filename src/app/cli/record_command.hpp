#pragma once

#include <string>
#include <vector>

#include "app/cli/output.hpp"
#include "tensorpath/tensorpath.hpp"

namespace tensorpath::cli {

struct RecordRequest {
  std::vector<std::string> command;
  std::string destination;  ///< Empty for a new folder.
  bool force = false;
  double delay_s = 0;
  double duration_s = 0;
  bool from_start = true;
  bool no_shapes = false;
  bool no_ops = false;
  bool whole = false;
  bool counters = false;
  std::uint32_t steps = 0;
  bool no_report = false;
  bool all = false;
  Output report{.option = "--report"};
};

/// Returns only to refuse the request, before the command starts. Otherwise this process ends as
/// the command does.
Error run_recorded(const RecordRequest& request);

}  // namespace tensorpath::cli
