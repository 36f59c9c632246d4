#pragma once

#include "core/model/source_format.hpp"

namespace tensorpath::formats {

inline constexpr SourceFormat recording{
    .number = 5,
    .follows_job = true,
    .has_library_ops = true,
    .tells_units = true,
    .hints = {.to_skip_warm_up =
                  {"Record steady steps, without --whole; or start after the warm-up, with --delay "
                   "SECONDS, or with --profile-from-start off "
                   "and a call of cudaProfilerStart(). Each new input size is tuned again."},
              .why_no_kernels = "the recording holds no finished kernel"}};

/// One in which most kernels have PyTorch's ops.
inline constexpr SourceFormat recording_of_ops = [] {
  SourceFormat format = recording;
  format.number = 22;
  format.has_framework_ops = true;
  format.has_library_ops = false;
  return format;
}();

}  // namespace tensorpath::formats
