#pragma once

#include "kernels/conv_cpu/weight_sums.hpp"

// Winograd's transforms mix a tile's pixels, so a huge one also enters the taps that never read it.
// It cancels there, and takes their digits along. That shows as a weight's gradient that is far
// smaller than the sums that it was made from, whose energy is in the spare tap.
namespace tensorpath::conv::host {

/// The places in the result to compute again; or nothing, if all of it must be.
std::optional<std::vector<Index>> drowned_weights(const WeightSums& sums, const float* totals,
                                                  int threads);

}  // namespace tensorpath::conv::host
