#include "analysis/rules/support/hard_layer_advice.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/text.hpp"

namespace tensorpath {
namespace {

std::string as_linear_layer(const Convolution& conv) {
  if (conv.input == conv.kernel) return "F.linear(x.flatten(1), conv.weight.flatten(1), conv.bias)";
  std::string patches = "x";
  const std::size_t axes = conv.kernel.size();
  for (std::size_t axis = 0; axis < axes; ++axis)
    patches += fmt::format(".unfold({0}, {1}, {1})", axis + 2, conv.kernel[axis]);
  return fmt::format(
      "F.linear({0}.movedim(1, {1}).flatten({1}), conv.weight.flatten(1), conv.bias).movedim(-1, "
      "1)",
      patches, axes + 1);
}

/// A sentence's start, and then code or details.
std::pair<std::string, std::string> words_for(const Convolution& conv, Way way) {
  const std::size_t axes = conv.kernel.size();
  switch (way) {
    case Way::channels_first:
      return {"Run it channels-first", "x.contiguous(), and the same for its weights."};
    case Way::channels_last:
      if (axes == 1)
        return {"Run it channels-last",
                "as a Conv2d with a height of 1, with the data kept in torch.channels_last."};
      return {"Run it channels-last",
              fmt::format("keep its data and weights in torch.channels_last{}.",
                          axes == 3 ? "_3d" : "")};
    case Way::linear:
      return {"Write it as the linear layer that it is", as_linear_layer(conv)};
    case Way::fft:
      return {"Convolve by FFT, in fp32", std::string(how_to_convolve_by_fft)};
    case Way::without_cudnn:
      return {"Run it on PyTorch's own kernel",
              "with torch.backends.cudnn.flags(enabled=False): ..."};
    default:
      return {"Cut the input into slabs of under 2^31 elements",
              "overlap them by the padding, and join the results with torch.cat."};
  }
}

}  // namespace

DataType allowed_type(const Site& site) {
  const bool may_narrow = site.op != nullptr && site.op->tf32_allowed == true;
  return site.type == DataType::fp32 && may_narrow ? DataType::tf32 : site.type;
}

std::string handicap_of(const Convolution& conv) {
  const std::int64_t fewest = std::min(conv.in_channels, conv.out_channels) / conv.groups;
  switch (hardship_of(conv)) {
    case Hardship::huge:
      return "past 2^31 elements, cuDNN has few kernels left, and before 9.3 none for one such "
             "sample";
    case Hardship::patches:
      return "a stride equal to the kernel makes it a linear layer, which cuDNN does not notice";
    case Hardship::long_filter:
      return "a long filter is applied tap by tap";
    case Hardship::depthwise:
      return "depthwise convolutions have no sum over channels for the Tensor Cores to do";
    default:
      break;
  }
  if (fewest < 32)
    return fmt::format("{}{}{} much of each Tensor Core tile empty", count_of(fewest, "channel"),
                       conv.groups > 1 ? " in a group" : "", fewest == 1 ? " leaves" : " leave");
  if (conv.groups > 1) return "cuDNN runs groups as many small convolutions";
  return conv.dilated() ? "dilation spreads the taps, so each input is fetched many times" : "";
}

bool risks_channels_last(const Convolution& conv) {
  return conv.depthwise() && (conv.kernel.size() > 2 || conv.dilated());
}

std::optional<std::string> faster_way(const Context& context, const Site& site, double call_us) {
  constexpr double least_gain = 1.8;  // under this, the estimates' errors would make losses common
  const Convolution* conv = site.convolution();
  const bool is_pytorch =
      context.framework == Framework::pytorch || context.framework == Framework::unknown;
  if (conv == nullptr || !context.cost || !is_pytorch) return std::nullopt;
  const DataType type = allowed_type(site);
  std::optional<Way> best;
  double best_us = call_us;
  for (const Way way : ways_to_run(*conv)) {
    if (way == Way::channels_last && risks_channels_last(*conv)) continue;
    const std::optional<HardTime> time = context.cost->hard_convolution(*conv, type, way);
    if (!time || way == way_written(*conv) || time->high_us * least_gain >= call_us ||
        time->us >= best_us)
      continue;
    best = way;
    best_us = time->us;
  }
  if (!best) return std::nullopt;
  const auto [action, how] = words_for(*conv, *best);
  return fmt::format("{}, for about {} in place of {}: {}", action, format_time(best_us),
                     format_time(call_us), how);
}

}  // namespace tensorpath
