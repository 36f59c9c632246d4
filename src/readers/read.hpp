#pragma once

#include <memory>

#include "model/events.hpp"
#include "readers/input/window.hpp"

namespace tensorpath {

/// Reads a profile of any known format, chosen by content. Losses become warnings; input with
/// nothing readable, or over a limit, throws InputError.
void read_profile(std::unique_ptr<ByteSource> source, EventSink& sink);

/// Reads profilers' tables from among any other text. Returns false if there is none.
bool read_tables(Window& window, EventSink& sink);

}  // namespace tensorpath
