#include "core/model/step.hpp"

#include "core/base/text.hpp"

namespace tensorpath {

std::optional<CallKind> kind_of_call(std::string_view name) {
  using enum CallKind;
  if (contains(name, "Launch")) return contains(name, "GraphLaunch") ? graph_launch : launch;
  if (contains(name, "Memset")) return launch;
  const bool is_async = contains(name, "Async");
  if (contains(name, "Memcpy")) return is_async ? launch : blocking_copy;
  if (contains(name, "StreamWaitEvent")) return stream_wait;
  if (contains(name, "Synchronize")) {
    if (contains(name, "Event")) return event_sync;
    return contains(name, "Stream") ? stream_sync : device_sync;
  }
  // Those of a stream's pool neither wait nor reach the driver.
  if (is_async) return std::nullopt;
  if (contains(name, "Malloc") || contains(name, "Alloc") || contains(name, "MemCreate") ||
      contains(name, "MemMap") || contains(name, "MemSetAccess"))
    return allocation;
  if (contains(name, "Free") || contains(name, "MemUnmap") || contains(name, "MemRelease"))
    return release;
  return std::nullopt;
}

}  // namespace tensorpath
