#pragma once

#include <string_view>

#include "model/events.hpp"
#include "readers/input/window.hpp"

namespace tensorpath {

bool looks_like_json_trace(std::string_view start);

/// Reads a trace from PyTorch's profiler (Kineto), of any generation. Returns false for other JSON.
bool read_pytorch_trace(Window& window, EventSink& sink);

}  // namespace tensorpath
