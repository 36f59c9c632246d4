#pragma once

#include "model/events.hpp"
#include "readers/input/window.hpp"

namespace tensorpath {

/// Reads nvprof's summaries and GPU traces, as text or CSV, from among any other text. Returns
/// false if there are none.
bool read_nvprof(Window& window, EventSink& sink);

}  // namespace tensorpath
