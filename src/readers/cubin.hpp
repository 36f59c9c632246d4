#pragma once

#include "model/events.hpp"
#include "readers/input/window.hpp"

namespace tensorpath {

/// For a window that starts with an ELF header. Throws InputError if that is no cubin's.
void read_cubin(Window& window, EventSink& sink);

}  // namespace tensorpath
