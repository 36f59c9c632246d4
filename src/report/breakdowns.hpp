#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/profile.hpp"

/// Kernel time by rank and by NVTX range.
namespace tensorpath {

struct ProcessRow {
  const Process* process = nullptr;
  Totals totals;
};

/// In order of rank.
std::vector<ProcessRow> process_rows(const Profile& profile);

struct RangeRow {
  std::string name;
  std::int64_t calls = 0;
  Totals totals;  ///< With the ranges inside it.
};

/// One for each name that has kernels, the longest-running first.
std::vector<RangeRow> range_rows(const Profile& profile);

/// Of the time outside communication; empty if there is none.
std::string matrix_share(const Totals& totals);

}  // namespace tensorpath
