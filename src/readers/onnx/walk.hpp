#pragma once

#include <string>
#include <unordered_map>

#include "readers/onnx/values.hpp"

namespace tensorpath::onnx_model {

using KnownValues = std::unordered_map<std::string, Known>;

struct Walked {
  Network network;
  KnownValues values;
};

/// Follows shapes and small constants through a graph. `given` are values that it reads from
/// outside.
Walked walk_model(const onnx::ModelProto& model, KnownValues given = {});

}  // namespace tensorpath::onnx_model
