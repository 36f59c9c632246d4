#include <algorithm>
#include <cmath>

#include "core/base/numbers.hpp"
#include "tools/rewrite/nodes.hpp"
#include "tools/rewrite/quantized.hpp"
#include "tools/rewrite/rewrites/table.hpp"

namespace tensorpath::fix {
namespace {

/// Quantizing keeps a zero exact.
bool is_zero(const Graph& graph, const std::string& value) {
  const std::optional<int> last = graph.maker(value);
  const std::optional<int> first =
      last ? graph.maker(input_of(graph.node(*last), 0)) : std::nullopt;
  const bool is_requantized = first && is_op(graph.node(*last), {"DequantizeLinear"}) &&
                              is_op(graph.node(*first), {"QuantizeLinear"}) &&
                              input_of(graph.node(*first), 2) == input_of(graph.node(*last), 2);
  return graph.entries(is_requantized ? graph.node(*first).input(0) : value) == std::vector{0.0};
}

bool pads_with_zeros(const Graph& graph, const onnx::NodeProto& pad) {
  return word_of(pad, "mode", "constant") == "constant" && real_of(pad, "value", 0) == 0 &&
         (input_of(pad, 2).empty() || is_zero(graph, pad.input(2)));
}

/// As a 2D convolution lists them; empty unless only the height and width grow, by constants.
Sizes spatial_pads(const Graph& graph, const onnx::NodeProto& pad) {
  Sizes pads = list_of(pad, "pads");
  for (const double entry : graph.entries(input_of(pad, 1))) pads.push_back(std::llround(entry));
  if (pads.size() != 8 || !input_of(pad, 3).empty() || std::ranges::min(pads) < 0 ||
      std::ranges::max(pads) > INT32_MAX || std::max({pads[0], pads[1], pads[4], pads[5]}) > 0)
    return {};
  return {pads[2], pads[3], pads[6], pads[7]};
}

Proposal propose_folded_pad(const Graph& graph, int index, Patch patch) {
  const onnx::NodeProto& pad = graph.node(index);
  if (!is_op(pad, {"Pad"})) return {};
  const Sizes added = spatial_pads(graph, pad);
  if (added.empty() || !pads_with_zeros(graph, pad))
    return {
        .refusal =
            "only a Pad of constant zeros around the height and width can go into a convolution"};
  // By each value that holds the padded data, the one that takes its place.
  std::map<std::string, std::string> unpadded{{pad.output(0), pad.input(0)}};
  std::vector<int> readers = graph.readers(pad.output(0));
  bool escapes = graph.escapes(pad.output(0));
  patch.replace(index);
  for (const int step : requantizers_of(graph, pad.output(0))) {
    patch.replace(step);
    onnx::NodeProto& copy = patch.add(graph.node(step));
    const std::string padded = copy.output(0);
    std::erase(readers, step);
    std::ranges::copy(graph.readers(padded), std::back_inserter(readers));
    escapes |= graph.escapes(padded);
    copy.set_input(0, unpadded[copy.input(0)]);
    copy.set_output(0, unpadded[padded] = patch.fresh(padded + "_unpadded"));
  }
  const auto takes_it = [&](int reader) {
    const onnx::NodeProto& conv = graph.node(reader);
    return is_op(conv, {"Conv"}) && unpadded.contains(conv.input(0)) &&
           !unpadded.contains(input_of(conv, 1)) && has_plain_padding(conv) &&
           list_of(conv, "pads", Sizes(4)).size() == 4;
  };
  if (escapes || !std::ranges::all_of(readers, takes_it))
    return {.refusal = "not all that reads this Pad is a convolution with fixed padding"};
  for (const int reader : readers) {
    patch.replace(reader);
    onnx::NodeProto& conv = patch.add(graph.node(reader));
    Sizes pads = list_of(conv, "pads", Sizes(4));
    std::ranges::transform(pads, added, pads.begin(), [](std::int64_t own, std::int64_t more) {
      add_saturating(own, more);
      return own;
    });
    conv.set_input(0, unpadded.at(conv.input(0)));
    drop_attribute(conv, "auto_pad");
    set_list(conv, "pads", pads);
  }
  return {{{patch, "Moves a Pad into the padding of the convolution after it."}}};
}

}  // namespace

const DlaRewrite fold_pad{"fold-pad", propose_folded_pad};

}  // namespace tensorpath::fix
