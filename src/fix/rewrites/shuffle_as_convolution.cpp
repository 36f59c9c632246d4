#include <fmt/format.h>

#include "fix/nodes.hpp"
#include "fix/rewrites/table.hpp"

namespace tensorpath::fix {
namespace {

/// Both directions have weights of [deep channels, shallow channels, block, block], with a one for
/// each deep channel at its place in the block.
Proposal propose_selection(const Graph& graph, int index) {
  // The weights grow with the square of the channels, and past this they cost more than a crossing.
  constexpr std::int64_t most_channels = 1024;
  const onnx::NodeProto& node = graph.node(index);
  if (!is_op(node, {"DepthToSpace", "SpaceToDepth"})) return {};
  const bool spreads = node.op_type() == "DepthToSpace";
  const Sizes dims = graph.outline(node.input(0));
  const std::int64_t block = integer_of(node, "blocksize", 0);
  const int element = graph.element(node.input(0));
  if (dims.size() != 4 || dims[1] < 1 || block < 1 || block > most_channels ||
      (element != onnx::TensorProto::FLOAT && element != onnx::TensorProto::FLOAT16))
    return {.refusal = "its data is not known to be floating-point, with fixed channels"};
  const std::int64_t area = block * block;
  const std::int64_t deep = spreads ? dims[1] : dims[1] * area;
  const std::int64_t shallow = deep / area;
  if (deep > most_channels || deep % area != 0)
    return {.refusal = fmt::format("it is written as a convolution only up to {} channels",
                                   most_channels)};
  const auto ones = [=, channel_first = word_of(node, "mode", "DCR") == "CRD"] {
    Sizes places;
    for (std::int64_t channel = 0; channel < deep; ++channel)
      places.push_back((channel * deep) + (channel_first
                                               ? channel
                                               : (channel % shallow * area) + (channel / shallow)));
    return places;
  };
  Patch patch(graph);
  patch.replace(index);
  const std::string weights = patch.add_weights(
      node.output(0) + "_weights", selector({deep, shallow, block, block}, element, ones));
  onnx::NodeProto& conv =
      patch.add(spreads ? "ConvTranspose" : "Conv", {node.input(0), weights}, node.output(0));
  set_list(conv, "kernel_shape", {block, block});
  set_list(conv, "strides", {block, block});
  return {{{patch, fmt::format("Writes {} as a {} whose weights are zeros and ones.",
                               node.op_type(), conv.op_type())}}};
}

}  // namespace

const DlaRewrite shuffle_as_convolution{"shuffle-as-convolution", propose_selection};

}  // namespace tensorpath::fix
