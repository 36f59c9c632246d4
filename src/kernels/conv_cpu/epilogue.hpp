#pragma once

#include "kernels/conv_cpu/backend.hpp"
#include "kernels/conv_cpu/elements.hpp"

namespace tensorpath::conv::host {

/// The residual and the activation of one run. A kernel applies them to each piece of its result as
/// soon as it has written that, and so while it is in the cache.
class HostEpilogue {
 public:
  HostEpilogue(const HostRequest& request, const Extras& extras, void* result)
      : request_(request),
        residual_(request.steps.residual ? extras.residual : nullptr),
        snake_(request.steps.activation == Activation::snake ? extras.snake_after : nullptr),
        result_(result),
        channel_stride_(request.task.pass == Pass::forward ? request.task.layer.out_channel_stride
                                                           : request.task.layer.in_channel_stride) {
  }

  [[nodiscard]] bool is_idle() const {
    return residual_ == nullptr && request_.steps.activation == Activation::none;
  }
  /// Null if there is none.
  [[nodiscard]] const std::byte* residual_at(Index offset) const {
    return residual_ == nullptr ? nullptr : address_of(residual_, offset, request_.task);
  }

  /// To some channels of some pixels, from the result's element `offset` on. Channels-first, the
  /// pixels must be neighbours.
  void apply(Index offset, Index pixels, Index apart, Index channels) const {
    if (is_idle()) return;
    const Task& task = request_.task;
    const Index all = task.result_channels();
    const bool by_pixel = channel_stride_ == 1;
    Pointwise p{.values = address_of(result_, offset, task),
                .others = residual_at(offset),
                .rows = by_pixel ? pixels : channels,
                .pitch = by_pixel ? apart : channel_stride_,
                .length = by_pixel ? channels : pixels,
                .activation = request_.steps.activation,
                .slope = request_.steps.slope,
                .row_is_channel = !by_pixel};
    if (snake_ != nullptr) {
      p.frequencies = snake_ + (offset / channel_stride_ % all);
      p.gains = p.frequencies + all;
    } else if (p.pitch == p.length) {
      p.length *= std::exchange(p.rows, 1);
    }
    request_.kernels->activate[task.type == Type::bf16 ? 1 : 0](p);
  }

 private:
  const HostRequest& request_;
  const void* residual_;
  const float* snake_;
  void* result_;
  Index channel_stride_;
};

}  // namespace tensorpath::conv::host
