#include "kernels/conv_cpu/mended.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/base/numbers.hpp"
#include "kernels/conv_cpu/definition.hpp"
#include "kernels/conv_cpu/epilogue.hpp"

namespace tensorpath::conv::host {
namespace {

/// Whether a magnitude is 2^48 or more, or a NaN. Under that, no sum of products overflows.
bool has_wild_element(const void* values, Index count, const HostRequest& request) {
  constexpr float wild = 0x1p48F;
  const Type type = request.task.type;
  if (request.kernels != nullptr)
    return request.kernels->largest[type == Type::bf16 ? 1 : 0](values, count) >= wild;
  return !std::ranges::all_of(std::views::iota(Index{0}, count), [&](Index i) {
    return std::abs(element_at(values, i, type)) < wild;
  });
}

/// Behind the kernel's packed weights come a byte that says if they are wild, and the plain ones.
class MendedRunner final : public BlockRunner {
 public:
  MendedRunner(std::unique_ptr<Runner> kernel, const HostRequest& request, Exposed exposed,
               std::unique_ptr<Runner> quick = nullptr)
      : kernel_(std::move(kernel)),
        quick_(std::move(quick)),
        request_(request),
        task_(request_.task),
        threads_(request.threads),
        exposed_(exposed),
        flag_at_(static_cast<Index>(kernel_->packed_bytes())),
        plain_at_(task_.pass == Pass::weight_gradient ? 0 : round_up(flag_at_ + 1, 64)) {}

  [[nodiscard]] std::size_t packed_bytes() const override { return plain_at_ + plain_bytes(task_); }
  [[nodiscard]] std::size_t workspace_bytes() const override {
    return std::max(kernel_->workspace_bytes(), quick_ ? quick_->workspace_bytes() : 0);
  }

  void pack(const void* weights, const void* bias, void* packed,
            cuda::Stream stream) const override {
    kernel_->pack(weights, bias, packed, stream);
    auto* const bytes = static_cast<std::uint8_t*>(packed);
    const bool wild = is_wild(weights, task_.layer.weight_elements()) ||
                      (task_.bias && is_wild(bias, task_.result_channels()));
    bytes[flag_at_] = wild ? 1 : 0;
    if (wild || exposed_ == Exposed::everything)
      keep_plain(task_, weights, bias, bytes + plain_at_);
  }

  void run_block(const void* first, const void* second, void* result, const Extras& extras,
                 void* workspace, cuda::Stream stream) const override {
    if (quick_ && !has_wild_weights(second) && !is_wild(first, task_.first_elements())) {
      quick_->run_block(first, second, result, extras, workspace, stream);
      return;
    }
    kernel_->run_block(first, second, result, extras, workspace, stream);
    if (!may_be_spoilt(first, second, result)) return;
    const void* const plain = static_cast<const std::byte*>(second) + plain_at_;
    const Index results = task_.result_elements();
    const HostEpilogue epilogue(request_, extras, result);
    // Spoilt results lie together, so the threads take short runs in turn.
#pragma omp parallel for num_threads(threads_) schedule(static, 32)
    for (Index index = 0; index < results; ++index) {
      if (std::isfinite(element_at(result, index, task_.type))) continue;
      define_result(task_, first, plain, result, index);
      epilogue.apply(index, 1, 1, 1);
    }
  }

 private:
  [[nodiscard]] bool is_wild(const void* tensor, Index count) const {
    constexpr Index piece = 1 << 14;
    bool wild = false;
#pragma omp parallel for num_threads(threads_) reduction(|| : wild) if (count > 4 * piece)
    for (Index first = 0; first < count; first += piece) {
      wild = wild || has_wild_element(address_of(tensor, first, task_),
                                      std::min(piece, count - first), request_);
    }
    return wild;
  }

  [[nodiscard]] bool has_wild_weights(const void* packed) const {
    return static_cast<const std::uint8_t*>(packed)[flag_at_] != 0;
  }

  [[nodiscard]] bool may_be_spoilt(const void* first, const void* second,
                                   const void* result) const {
    const Index results = task_.result_elements();
    if (task_.pass == Pass::weight_gradient) return is_wild(result, results);
    if (has_wild_weights(second)) return true;
    if (exposed_ == Exposed::weights) return false;
    // Either tensor tells, so the smaller is read.
    const Index inputs = task_.first_elements();
    return inputs < results ? is_wild(first, inputs) : is_wild(result, results);
  }

  std::unique_ptr<Runner> kernel_, quick_;
  HostRequest request_;
  const Task& task_;
  int threads_;
  Exposed exposed_;
  Index flag_at_;
  Index plain_at_;
};

}  // namespace

Candidate mended(Candidate candidate, const HostRequest& request, Exposed exposed) {
  candidate.build = [build = std::move(candidate.build), request, exposed] {
    return std::make_unique<MendedRunner>(build(), request, exposed);
  };
  return candidate;
}

Offer mended(Offer offer, const HostRequest& request, Exposed exposed) {
  if (auto* candidates = std::get_if<std::vector<Candidate>>(&offer)) {
    for (Candidate& candidate : *candidates)
      candidate = mended(std::move(candidate), request, exposed);
  }
  return offer;
}

Candidate screened(Candidate quick, const Candidate& careful, const HostRequest& request) {
  quick.build = [build = std::move(quick.build), careful, request] {
    return std::make_unique<MendedRunner>(careful.build(), request, Exposed::everything, build());
  };
  return quick;
}

}  // namespace tensorpath::conv::host
