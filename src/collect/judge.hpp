#pragma once

#include <optional>

#include "classify/name_cache.hpp"
#include "model/profile.hpp"
#include "model/summary.hpp"
#include "model/timeline.hpp"
#include "model/tracks.hpp"

namespace tensorpath {

struct JudgedJob {
  Profile profile;
  Timeline timeline;
  JobTracks tracks;
};

/// Lets each file be evidence for the others, and adds up the work. `chosen` replaces whatever GPU
/// the files name.
JudgedJob judge(Summary summary, NameCache& names,
                const std::optional<Device>& chosen = std::nullopt);

}  // namespace tensorpath
