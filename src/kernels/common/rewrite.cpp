#include "kernels/common/rewrite.hpp"

#include <algorithm>
#include <numeric>
#include <span>
#include <tuple>
#include <utility>

namespace tensorpath::conv {
namespace {

/// The kernels count pixels along an axis, channels and taps in 32 bits.
constexpr Index longest_axis = Index{1} << 29;
constexpr Index most_channels = Index{1} << 24;

bool is_absent(const Axis& a) { return is_pointwise(a) && a.in == 1 && !a.varies; }

bool may_be_joined(const Axis& a) { return is_pointwise(a) && !a.samples && a.cached == 0; }

/// Whether an axis is cut into patches that neither overlap nor reach the padding.
bool is_patched(const Axis& a) {
  return a.taps > 1 && a.spread.phases == 1 && a.dilation == 1 && a.pad == 0 &&
         (a.stride >= a.taps || (a.out == 1 && !a.varies)) &&
         ((a.out - 1) * a.stride) + a.taps <= a.in;
}

void keep_one_tap(Axis& a) {
  a.in_stride *= a.stride;
  a.in = a.out;
  a.taps = a.stride = 1;
}

bool may_absorb(const Correlation& layer) {
  return layer.groups == 1 && layer.in * layer.taps() <= most_channels;
}

/// A filter that covers the whole image makes a plain matrix product, over all the image's values.
bool absorb_image(Correlation& layer) {
  const bool whole_image = std::all_of(layer.axes.begin() + 1, layer.axes.end(), [](const Axis& a) {
    return is_absent(a) || (is_patched(a) && a.taps == a.in && a.weight_stride == a.in_stride);
  });
  if (!may_absorb(layer) || !whole_image || layer.weight_in_stride != layer.in_channel_stride)
    return false;
  layer.in *= layer.taps();
  layer.in_channel_stride = layer.weight_in_stride = 1;
  for (Axis& a : std::span(layer.axes).subspan(1)) {
    keep_one_tap(a);
    a.varies = false;  // a larger image is another form
  }
  return true;
}

/// Where a patch's taps lie next to its channels in memory, they become channels. A patch
/// embedding is then a plain matrix product.
void absorb_patches(Correlation& layer) {
  if (!may_absorb(layer) || absorb_image(layer)) return;
  Axis& width = layer.axes[width_axis];
  if (is_patched(width) && layer.in_channel_stride == 1 && layer.weight_in_stride == 1 &&
      width.in_stride == layer.in && width.weight_stride == layer.in) {
    layer.in *= width.taps;
    keep_one_tap(width);
  } else if (is_patched(width) && width.in_stride == 1 && width.taps >= 8 &&
             layer.in < width.taps && is_absent(layer.axes[1])) {
    // Channels-first: the width's taps are the channels, and the channels are the taps of the
    // depth.
    layer.axes[1] = {.in = layer.in,
                     .taps = layer.in,
                     .in_stride = layer.in_channel_stride,
                     .weight_stride = layer.weight_in_stride,
                     .varies = width.varies};
    layer.in = width.taps;
    layer.in_channel_stride = 1;
    layer.weight_in_stride = width.weight_stride;
    keep_one_tap(width);
  }
}

/// Joins neighbouring axes that no tap moves along, and moves the rest towards the width.
void join_axes(Correlation& layer) {
  std::array<Axis, 4> joined;
  int at = 4;
  for (int axis = width_axis; axis >= 0; --axis) {
    const Axis& outer = layer.axes[axis];
    if (is_absent(outer)) continue;
    if (at < 4 && may_be_joined(outer) && may_be_joined(joined[at]) &&
        outer.in_stride == joined[at].in * joined[at].in_stride &&
        outer.out_stride == joined[at].out * joined[at].out_stride &&
        outer.in * joined[at].in <= longest_axis) {
      joined[at].in = joined[at].out = outer.in * joined[at].in;
      joined[at].varies |= outer.varies;
    } else {
      joined[--at] = outer;
    }
  }
  layer.axes = joined;
}

/// The data gradient is a convolution of dy with the mirrored weights. With a stride, it is one for
/// each remainder of the stride, over the taps with that remainder.
void mirror(Correlation& layer) {
  std::swap(layer.in, layer.out);
  std::swap(layer.in_channel_stride, layer.out_channel_stride);
  std::swap(layer.weight_in_stride, layer.weight_out_stride);
  for (Axis& a : layer.axes) {
    std::swap(a.in, a.out);
    std::swap(a.in_stride, a.out_stride);
    if (a.stride > 1) {
      const Index phases = std::exchange(a.stride, 1);
      a.spread = {phases, a.pad % phases, a.out, a.taps};
      a.out = divide_up(a.spread.skipped + a.out, phases);
      a.out_stride *= phases;
      a.taps = divide_up(a.taps, phases);
      a.pad = a.taps - 1 - (a.pad / phases);
      continue;
    }
    a.pad = a.span() - 1 - a.pad;
    layer.weight_start += (a.taps - 1) * a.weight_stride;
    a.weight_stride = -a.weight_stride;
  }
}

}  // namespace

std::variant<Correlation, Refusal> matrix_form(const Task& task, Instructions instructions) {
  if (instructions == Instructions::mma_turing && task.type != Type::fp16)
    return Refusal{"Turing's Tensor Cores have neither bf16 nor TF32"};
  Correlation layer = task.layer;
  if (task.pass == Pass::data_gradient) {
    // A bias and a block's steps would still go by the image's channels.
    if (task.is_plain() && !task.bias) absorb_image(layer);
    for (const Axis& a : layer.axes) {
      if (a.stride > 1 && (a.dilation > 1 || a.stride > 32))
        return Refusal{
            "it has no data gradient with both stride and dilation, or a stride over 32"};
    }
    mirror(layer);
  }
  const bool too_long = std::ranges::any_of(layer.axes, [](const Axis& a) {
    return std::max({a.in, a.out * a.stride, a.span(), std::abs(a.pad)}) > longest_axis ||
           a.stride * a.dilation > (Index{1} << 20);
  });
  if (too_long || layer.groups * std::max(layer.in, layer.out * layer.phases()) > most_channels ||
      layer.taps() * layer.in > longest_axis) {
    return Refusal{"an axis, a dilation or the channels are too long to count in 32 bits"};
  }
  if (task.repeats()) return Refusal{"it repeats no pixels"};
  if (!task.changes_input()) absorb_patches(layer);
  join_axes(layer);
  if (layer.axes[width_axis].samples || layer.axes[width_axis].cached > 0)
    return Refusal{"its tiles would span samples or inputs"};
  return layer;
}

std::optional<Correlation> form_like(const Correlation& planned, const Task& task,
                                     Instructions instructions) {
  const auto form = matrix_form(task, instructions);
  const auto* layer = std::get_if<Correlation>(&form);
  const auto weights = [](const Correlation& c) {
    return std::tuple(c.in, c.out, c.weight_start, c.weight_in_stride, c.weight_out_stride);
  };
  const auto filter = [](const Axis& a) {
    return std::tuple(a.taps, a.stride, a.dilation, a.pad, a.taps > 1 ? a.weight_stride : 0,
                      a.spread.phases, a.spread.skipped, a.samples, a.cached);
  };
  if (layer == nullptr || weights(*layer) != weights(planned) ||
      !std::ranges::equal(layer->axes, planned.axes, {}, filter, filter))
    return std::nullopt;
  return *layer;
}

std::optional<Correlation> wrapped_into_rows(const Correlation& layer) {
  const Axis& line = layer.axes[width_axis];
  const Index row = std::gcd(std::gcd(line.in, line.out), std::gcd(line.dilation, line.pad));
  if (line.taps == 1 || line.stride > 1 || row < 8 || layer.phases() > 1 || line.varies ||
      !is_absent(layer.axes[0]))
    return std::nullopt;
  Correlation wrapped = layer;
  wrapped.axes = {
      layer.axes[1],
      layer.axes[2],
      {line.in / row, line.out / row, line.taps, 1, line.dilation / row, line.pad / row,
       line.in_stride * row, line.out_stride * row, line.weight_stride},
      {.in = row, .out = row, .in_stride = line.in_stride, .out_stride = line.out_stride}};
  return wrapped;
}

}  // namespace tensorpath::conv
