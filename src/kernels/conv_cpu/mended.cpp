#include "kernels/conv_cpu/mended.hpp"

#include <cstring>

#include "core/base/numbers.hpp"
#include "kernels/conv_cpu/definition.hpp"
#include "kernels/conv_cpu/epilogue.hpp"

namespace tensorpath::conv::host {
namespace {

/// Whether a magnitude is 2^48 or more, or a NaN. Under that, no sum of products overflows.
bool has_wild_element(std::span<const std::byte> bytes, Type type) {
  // The lowest bit of each exponent in a word. Such an exponent carries into the sign's place.
  const std::uint64_t units = type == Type::bf16 ? 0x0080'0080'0080'0080 : 0x0080'0000'0080'0000;
  std::uint64_t carries = 0;
  const auto add = [&](std::size_t at, std::size_t size) {
    std::uint64_t word = 0;
    std::memcpy(&word, &bytes[at], size);
    carries |= (word & (units * 0xff)) + (units * (256 - 127 - 48));
  };
  const std::size_t words = bytes.size() / 8;
  for (std::size_t i = 0; i < words; ++i) add(8 * i, 8);
  if (bytes.size() % 8 != 0) add(8 * words, bytes.size() % 8);
  return (carries & (units << 8)) != 0;
}

/// Behind the kernel's packed weights come a byte that says if they are wild, and the plain ones.
class MendedRunner final : public BlockRunner {
 public:
  MendedRunner(std::unique_ptr<Runner> kernel, const HostRequest& request, Exposed exposed)
      : kernel_(std::move(kernel)),
        request_(request),
        task_(request_.task),
        threads_(request.threads),
        exposed_(exposed),
        flag_at_(static_cast<Index>(kernel_->packed_bytes())),
        plain_at_(task_.pass == Pass::weight_gradient ? 0 : round_up(flag_at_ + 1, 64)) {}

  [[nodiscard]] std::size_t packed_bytes() const override { return plain_at_ + plain_bytes(task_); }
  [[nodiscard]] std::size_t workspace_bytes() const override { return kernel_->workspace_bytes(); }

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
    constexpr Index piece = 1 << 12;
    bool wild = false;
#pragma omp parallel for num_threads(threads_) reduction(|| : wild) if (count > 16 * piece)
    for (Index first = 0; first < count; first += piece) {
      wild = wild || has_wild_element({address_of(tensor, first, task_),
                                       address_of(tensor, std::min(first + piece, count), task_)},
                                      task_.type);
    }
    return wild;
  }

  [[nodiscard]] bool may_be_spoilt(const void* first, const void* second,
                                   const void* result) const {
    const Index results = task_.result_elements();
    if (task_.pass == Pass::weight_gradient) return is_wild(result, results);
    if (static_cast<const std::uint8_t*>(second)[flag_at_] != 0) return true;
    if (exposed_ == Exposed::weights) return false;
    // Either tensor tells, so the smaller is read.
    const Index inputs = task_.first_elements();
    return inputs < results ? is_wild(first, inputs) : is_wild(result, results);
  }

  std::unique_ptr<Runner> kernel_;
  HostRequest request_;
  const Task& task_;
  int threads_;
  Exposed exposed_;
  Index flag_at_;
  Index plain_at_;
};

}  // namespace

Offer mended(Offer offer, const HostRequest& request, Exposed exposed) {
  if (auto* candidates = std::get_if<std::vector<Candidate>>(&offer)) {
    for (Candidate& candidate : *candidates) {
      candidate.build = [build = std::move(candidate.build), request, exposed] {
        return std::make_unique<MendedRunner>(build(), request, exposed);
      };
    }
  }
  return offer;
}

}  // namespace tensorpath::conv::host
