#include "analysis/cost/hard_layers.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/cost/small_networks.hpp"
#include "core/base/data_table.hpp"
#include "core/base/numbers.hpp"

namespace tensorpath {
namespace {

constexpr double index_limit = 0x1p31;
constexpr double hard_launch_us = 3;

double largest_tensor(const Convolution& conv) {
  return std::max(conv.input_elements(), conv.output_elements());
}

bool cuts_patches(const Convolution& conv) {
  return conv.stride == conv.kernel && product(conv.kernel) > 1;
}

/// Of the dilated depthwise layers, cuDNN runs only these fast. They are too rare to be learnt.
bool has_own_kernel(const Convolution& conv, DataType type, Way way) {
  return conv.depthwise() && way == Way::channels_last && type == DataType::fp16 &&
         conv.kernel == Sizes{3, 3} && product(conv.stride) == 1 && conv.dilation == Sizes{2, 2};
}

/// Where the layers were measured.
double limit_on_h200_us(const Convolution& conv, DataType type) {
  const double size = bytes_per_element(type);
  const double peak = conv.depthwise() ? 66.9e6 : 989.4e6 * 2 / size;
  const double elements = conv.input_elements() + conv.output_elements() + conv.weight_elements();
  return std::max(conv.flops() / conv.passes() / peak, elements * size / 4.8e6);
}

// As bench/check/hard_fit.py has them.
SmallNetworks::Features hard_features(const Convolution& conv, DataType type, Way way) {
  const auto number = [](auto whole) { return static_cast<double>(whole); };
  const std::int64_t in = conv.in_channels / conv.groups;
  const std::int64_t out = std::max<std::int64_t>(conv.out_channels / conv.groups, 1);
  const std::int64_t dilation = std::ranges::max(conv.dilation);
  const double taps = product(conv.kernel);
  const double elements = conv.input_elements() + conv.output_elements() + conv.weight_elements();
  const double flops = conv.flops() / conv.passes();
  // What each likely kind of kernel would take on an H200, in hundredths of the limit there.
  const std::int64_t size = bytes_per_element(type);
  const double groups = number(conv.groups);
  const double pixels = number(conv.batch) * product(conv.output);
  const double limit = limit_on_h200_us(conv, type) + hard_launch_us;
  const double unit = 100 / limit;
  const double blocks = std::ceil(pixels / 128) * std::ceil(number(out) / 128);
  const double steps = taps * std::ceil(number(in * size) / 64);
  const double rows = std::ceil(pixels / 128) * 128 * groups * taps * number(size) / 989e6;
  SmallNetworks::Features features{
      {"limit", limit},
      {"plain", unit * pixels * groups * product({round_up(out, 32), in}) * taps / 11.5e6},
      {"tiled", unit * rows * product({round_up(out, 32), round_up(in, 64 / size)})},
      {"wide", unit * rows * product({round_up(out, 64), round_up(in, 128 / size)})},
      {"loads", unit * blocks * groups * taps * number(round_up(in * size, 16)) / 47e3},
      {"serial", unit * steps * std::ceil(blocks * groups / 132) / 10},
      {"serial-groups", unit * groups * steps * std::ceil(blocks / 132) / 10},
      {"serial-plain", unit * taps * number(in) * std::ceil(blocks * groups / 264) / 32},
      {"launches", unit * groups * hard_launch_us},
      {"blocks", blocks * groups},
      {"group-blocks", blocks},
      {"group-align", number(std::gcd(conv.groups, 64))},
      {"byte-align", number(std::gcd(std::gcd(in, out) * size, 16))},
      {"square", number(in == out && 32 % in == 0)},
      {"shrinking", 100 * conv.input_elements() / conv.output_elements()},
      {"way", number(index_of(way))},
      {"last", number(way == Way::channels_last)},
      {"bytes", bytes_per_element(type)},
      {"bf16", number(type == DataType::bf16)},
      {"axes", number(conv.kernel.size())},
      {"depthwise", number(conv.depthwise())},
      {"own-kernel", number(has_own_kernel(conv, type, way))},
      {"patches", number(cuts_patches(conv))},
      {"huge", number(largest_tensor(conv) / number(conv.batch) >= index_limit)},
      {"batch", number(conv.batch)},
      {"groups", number(conv.groups)},
      {"channels", number(conv.in_channels)},
      {"in", number(in)},
      {"out", number(out)},
      {"fewest", number(std::min(in, out))},
      {"widening", 16 * number(out) / number(in)},
      {"align", number(std::gcd(std::gcd(conv.in_channels, conv.out_channels), 64))},
      {"in-align", number(std::gcd(in, 64))},
      {"out-align", number(std::gcd(out, 64))},
      {"both-align", number(std::gcd(std::gcd(in, out), 64))},
      {"in-fill", 100 * number(in) / number(round_up(in, 32))},
      {"out-fill", 100 * number(out) / number(round_up(out, 128))},
      {"taps", taps},
      {"kernel", number(conv.kernel.back())},
      {"depth", number(in) * taps},
      {"stride", conv.stride.empty() ? 1 : number(std::ranges::max(conv.stride))},
      {"dilation", number(dilation)},
      {"reach", 100 * product({dilation, conv.kernel.back() - 1}) / number(conv.input.back())},
      {"width", number(conv.input.back())},
      {"area", product(conv.output)},
      {"pixels", pixels},
      {"results", conv.output_elements()},
      {"elements", elements},
      {"weights", 1000 * conv.weight_elements() / elements},
      {"intensity", flops / elements},
      {"flops", flops}};
  for (auto& [name, value] : features) value = std::floor(value);
  return features;
}

}  // namespace

Hardship hardship_of(const Convolution& conv) {
  const double longest_short = conv.kernel.size() == 1 ? 63 : 224;
  const bool is_plain = conv.groups == 1 && !conv.dilated();
  if (conv.kernel.empty() || conv.kernel.size() > 3) return Hardship::none;
  if (largest_tensor(conv) >= index_limit && is_plain) return Hardship::huge;
  if (cuts_patches(conv) && is_plain &&
      product(conv.output) * product(conv.kernel) <= product(conv.input))
    return Hardship::patches;
  if (product(conv.kernel) > longest_short && conv.kernel.size() < 3 && !conv.dilated())
    return Hardship::long_filter;
  if (conv.depthwise()) return Hardship::depthwise;
  if (conv.groups > 1) return Hardship::grouped;
  return conv.dilated() ? Hardship::dilated : Hardship::none;
}

std::vector<Way> ways_to_run(const Convolution& conv) {
  constexpr double largest_spectra = 1.5e8;
  const Hardship hardship = hardship_of(conv);
  std::vector ways{Way::channels_first, Way::channels_last};
  const double spectra = (conv.weight_elements() / product(conv.kernel)) +
                         product({conv.batch, conv.in_channels + conv.out_channels});
  const bool is_filter =
      conv.groups == 1 || (conv.depthwise() && conv.in_channels == conv.out_channels);
  if (hardship == Hardship::patches) ways.push_back(Way::linear);
  if (hardship == Hardship::long_filter && is_filter &&
      spectra * product(conv.input) < largest_spectra)
    ways.push_back(Way::fft);
  if (hardship == Hardship::depthwise) ways.push_back(Way::without_cudnn);
  if (hardship == Hardship::huge && conv.batch == 1 && conv.kernel.size() > 1)
    ways.push_back(Way::slabs);
  return ways;
}

HardTime hard_layer_time(const Convolution& conv, DataType type, Way way, double limit_us) {
  static const SmallNetworks networks(data::hard_layers);
  const std::vector<double> logarithms = networks.outputs_for(hard_features(conv, type, way));
  const double limit = limit_on_h200_us(conv, type);
  double us = (limit + hard_launch_us) * std::exp(logarithms[0]);
  // The finer output decides within its range. At its ends, it only gives a bound.
  const double near = std::exp(logarithms[2]);
  if (near > 4.1) {
    us = std::max(us, near * limit);
  } else {
    us = near < 2.3 ? std::clamp(us, limit, std::max(near, 1.0) * limit) : near * limit;
  }
  const double high_us = std::max(us, (limit + hard_launch_us) * std::exp(logarithms[1]));
  // On another GPU the work scales with the limit, but a launch does not.
  const double scale = (limit_us + hard_launch_us) / (limit + hard_launch_us);
  return {std::max(us * scale, limit_us), std::max(high_us * scale, limit_us)};
}

}  // namespace tensorpath
