#pragma once

#include <span>
#include <string_view>

#include "conv/choose.hpp"
#include "conv/host/kernels.hpp"

// Convolution on the CPU.
namespace tensorpath::conv::host {

/// What an implementation is asked to serve, and with what.
struct Request {
  Task task;
  int threads = 1;
  Index cache_bytes = 1 << 20;
  const Kernels* kernels = nullptr;  ///< Null in a build without Highway.
  bool repeatable = false;
};

struct Implementation {
  std::string_view name;
  /// The candidates of one of ours differ only in how they share out the work, not in their
  /// results.
  Offer (*offer)(const Request&);
  int quick_count;
};

std::span<const Implementation> implementation_list();

/// A request for this machine's widest instructions.
Request request_for(const Task& task, const Options& options);

/// Throws a cuda::Failure if the type is not the CPU's, or the tensors cannot fit.
Contest contest_for(const Request& request);

Offer offer_winograd(const Request& request);
Offer offer_gemm(const Request& request);
Offer offer_rows(const Request& request);
Offer offer_columns(const Request& request);
Offer offer_depthwise(const Request& request);
Offer offer_onednn(const Request& request);
Offer offer_direct(const Request& request);

/// "none" in a build without it.
std::string onednn_version();

}  // namespace tensorpath::conv::host
