#pragma once

#include "kernels/conv_cpu/parallel.hpp"
#include "kernels/conv_cpu/windows.hpp"

// What our weight gradients share. The pixels are cut into slices, which threads sum apart, and
// which are then added in order. Only the problem decides the cuts, so the threads do not change a
// bit.
namespace tensorpath::conv::host {

/// The sums of every slice, in fp32: [slice][group][tap][input][output].
struct WeightSums {
  Correlation layer;
  Index spare_taps = 0;  ///< After the real ones, for whatever else is summed.
  Index slices = 1;

  [[nodiscard]] Index pitch() const {
    return divide_up(layer.out, block_channels) * block_channels;
  }
  [[nodiscard]] Index group_rows() const { return (layer.taps() + spare_taps) * layer.in; }
  [[nodiscard]] Index slice_floats() const { return layer.groups * group_rows() * pitch(); }
  [[nodiscard]] Index bytes() const { return 4 * slices * slice_floats(); }
  /// `row` counts the taps, and within each the inputs.
  [[nodiscard]] Index index_of(Index slice, Index group, Index row, Index output) const {
    return (slice * slice_floats()) + (((group * group_rows()) + row) * pitch()) + output;
  }

  /// Sets `slices` to `wanted`, or to as many as are worth their memory.
  void cut_into(Index wanted);
  /// A slice's share of `count` parts of the pixels.
  [[nodiscard]] IndexRange share_of(Index slice, Index count) const {
    const Index first = count * slice / slices;
    return {first, (count * (slice + 1) / slices) - first};
  }

  /// Leaves the totals in the first slice.
  void add_slices(float* sums, int threads) const;
  /// Of those, in the weights' own type and layout.
  void write(const float* sums, void* result, const HostRequest& request) const;
};

/// A runner whose design has `request`, `sums`, `items()` and `scratch_bytes()`. The workspace has
/// the sums, and then each thread's scratch.
template <typename Design>
class WeightRunner : public Runner {
 public:
  explicit WeightRunner(Design design) : d_(std::move(design)) {}

  [[nodiscard]] std::size_t packed_bytes() const override { return 0; }
  [[nodiscard]] std::size_t workspace_bytes() const override {
    return d_.sums.bytes() + (threads_of(d_) * d_.scratch_bytes()) + workspace_slack;
  }
  void pack(const void* /*weights*/, const void* /*bias*/, void* /*packed*/,
            cuda::Stream /*stream*/) const override {}

 protected:
  /// Runs `Worker(design, x, dy, sums, its scratch)` over all items, and gives the totals.
  template <typename Worker>
  const float* add_up(const void* x, const void* dy, void* workspace) const {
    auto* const sums = reinterpret_cast<float*>(aligned(workspace));
    work_through<Worker>(d_.items(), threads_of(d_), aligned(workspace) + d_.sums.bytes(),
                         d_.scratch_bytes(), d_, x, dy, sums);
    d_.sums.add_slices(sums, d_.request.threads);
    return sums;
  }

  Design d_;
};

template <typename Design, typename Worker>
class PlainWeightRunner final : public WeightRunner<Design> {
 public:
  using WeightRunner<Design>::WeightRunner;

  void run(const void* first, const void* second, void* result, void* workspace,
           cuda::Stream /*stream*/) const override {
    this->d_.sums.write(this->template add_up<Worker>(first, second, workspace), result,
                        this->d_.request);
  }
};

Offer offer_gemm_for_weights(const HostRequest& request);
Offer offer_depthwise_for_weights(const HostRequest& request);
Offer offer_winograd_for_weights(const HostRequest& request);

}  // namespace tensorpath::conv::host
