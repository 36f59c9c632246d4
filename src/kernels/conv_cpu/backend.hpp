#pragma once

#include <span>
#include <string_view>

#include "kernels/common/choose.hpp"
#include "kernels/conv_cpu/kernels.hpp"

// Convolution on the CPU.
namespace tensorpath::conv::host {

/// What an implementation is asked to serve, and with what.
struct HostRequest {
  Task task;
  int threads = 1;
  Index cache_bytes = 1 << 20;
  const Kernels* kernels = nullptr;  ///< Null in a build without Highway.
  bool repeatable = false;
  After steps;  ///< A residual and an activation that the kernel's epilogue adds to the plain task.
};

struct HostImplementation {
  std::string_view name;
  /// The candidates of one of ours differ only in how they share out the work, not in their
  /// results.
  Offer (*offer)(const HostRequest&);
  int quick_count;
  bool has_epilogue = false;
};

std::span<const HostImplementation> implementation_list();

/// A request for this machine's widest instructions.
HostRequest request_for(const Task& task, const Options& options);

/// Throws a Failure if the type is not the CPU's, or the tensors cannot fit.
Contest contest_for(const HostRequest& request);

/// The implementation's candidates for a block, with a pass for each step that it does not take.
Offer offer_with_passes(const HostImplementation& implementation, const HostRequest& request);

Offer offer_winograd(const HostRequest& request);
Offer offer_gemm(const HostRequest& request);
Offer offer_rows(const HostRequest& request);
Offer offer_columns(const HostRequest& request);
Offer offer_depthwise(const HostRequest& request);
Offer offer_onednn(const HostRequest& request);
Offer offer_direct(const HostRequest& request);

/// oneDNN's first choice, however slow, as a framework gets it: on the caller's images if
/// `in_place`, and else on copies in its own layout. Its configuration is the name of oneDNN's
/// kernel.
Offer offer_onednn_as_asked(const HostRequest& request, bool in_place);

/// "none" in a build without it.
std::string onednn_version();

}  // namespace tensorpath::conv::host
