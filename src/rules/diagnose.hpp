#pragma once

#include "model/finding.hpp"
#include "model/framework.hpp"
#include "model/profile.hpp"

namespace tensorpath {

/// Runs every rule, once for each model of GPU in the profile. Findings come largest likely saving
/// first, and then those without an estimate, by their time.
Diagnosis diagnose(const Profile& profile, Framework framework = Framework::unknown);

}  // namespace tensorpath
