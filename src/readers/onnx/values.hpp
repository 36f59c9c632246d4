#pragma once

#include <onnx/onnx_pb.h>

#include <set>
#include <string>
#include <vector>

#include "model/network.hpp"

namespace tensorpath::onnx_model {

/// What is known of a value in a graph.
struct Known {
  Edge edge;
  int element = onnx::TensorProto::UNDEFINED;
  DataType quantized = DataType::unknown;  ///< What it was dequantised from.
  std::optional<Sizes> outline;   ///< Its sizes with -1 for each unknown one, if the rank is known.
  std::set<std::size_t> sources;  ///< The layers that make it.
};

/// An empty one if the node has none of this name.
const onnx::AttributeProto& attribute_of(const onnx::NodeProto& node, std::string_view name);

bool is_integer(int element);
Known known_from(const onnx::TypeProto& type);
Known known_from(const onnx::TensorProto& tensor);

/// ONNX's own inference of one node's outputs. `inputs` has one entry for each of the node's. What
/// cannot be told is left unknown.
std::vector<Known> infer_outputs(const onnx::ModelProto& model, const onnx::NodeProto& node,
                                 const std::vector<Known>& inputs);

}  // namespace tensorpath::onnx_model
