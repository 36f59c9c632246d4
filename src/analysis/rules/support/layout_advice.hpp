#pragma once

#include <string>

#include "analysis/rules/support/context.hpp"

// What the rules that advise a layout share, so that they never advise opposite ones.
namespace tensorpath {

/// InstanceNorm runs batch norm's kernels, on all the samples as one. Only the op around them tells
/// the two apart.
bool may_be_instance_norm(const Context& context, const Site& site);

/// What would lose more with channels last than convolutions that take `at_stake_us` gain; empty if
/// nothing would.
std::string obstacle_to_channels_last(const Context& context, double at_stake_us);

}  // namespace tensorpath
