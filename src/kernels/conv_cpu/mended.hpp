#pragma once

#include "kernels/conv_cpu/backend.hpp"

// A kernel that multiplies by zeros which the definition does not have makes NaNs out of place.
namespace tensorpath::conv::host {

/// Which operands a kernel may multiply by such zeros.
enum class Exposed : std::uint8_t { weights, everything };

/// The same candidates, but where an exposed operand has a huge or non-finite value, they compute
/// each result that is not finite again, from the definition.
Offer mended(Offer offer, const HostRequest& request, Exposed exposed);
Candidate mended(Candidate candidate, const HostRequest& request, Exposed exposed);

/// One that reads the input first. It runs `quick` unless that or a weight has such a value, and
/// then `careful`, which is mended. The two must pack their weights alike.
Candidate screened(Candidate quick, const Candidate& careful, const HostRequest& request);

}  // namespace tensorpath::conv::host
