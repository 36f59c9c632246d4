#pragma once

#include "model/events.hpp"
#include "readers/input/window.hpp"

namespace tensorpath {

/// For a window that starts with a recording's magic bytes.
void read_recording(Window& window, EventSink& sink);

}  // namespace tensorpath
