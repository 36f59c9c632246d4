#pragma once

#include <string>
#include <vector>

#include "fix/graph.hpp"

namespace tensorpath::fix {

/// Writes the model with its weights, and returns the files written. Weights that were external go
/// to one file beside it, as do all large ones of a model that would pass 2 GB. Nothing is replaced
/// unless all is written and passes ONNX's checker, and no file of the original's ever is. Throws
/// InputError.
std::vector<std::string> save_model(Edited edited, const Original& original,
                                    const std::string& output);

}  // namespace tensorpath::fix
