#include "capture/recorder/driver_calls.hpp"

#include "core/base/text.hpp"

namespace tensorpath::record {

DriverCalls::DriverCalls(const cuda::cupti::Api& cupti) {
  constexpr std::uint32_t most_ids = 2048;
  kinds_.resize(most_ids);
  for (std::uint32_t id = 1; id < most_ids; ++id) {
    const char* name = nullptr;
    if (cupti.callback_name(cuda::cupti::Domain::driver, id, &name) != 0 || name == nullptr)
      continue;
    // The others describe a graph's node, ask a question, or run on the host.
    const std::string_view text = name;
    if (text.starts_with("cuGraphLaunch") ||
        !(text.starts_with("cuGraph") || contains(text, "Get") || contains(text, "HostFunc")))
      kinds_[id] = kind_of_call(text);
  }
}

void DriverCalls::hear(const cuda::cupti::Api& cupti) const {
  // An older CUPTI may refuse the newest.
  const auto enable = [&](std::uint32_t id) {
    cupti.enable_callback(1, cupti.subscriber, cuda::cupti::Domain::driver, id);
  };
  for (const cuda::cupti::DriverCall call : cuda::cupti::control_calls)
    enable(static_cast<std::uint32_t>(call));
  for (std::uint32_t id = 0; id < kinds_.size(); ++id) {
    if (kinds_[id]) enable(id);
  }
}

}  // namespace tensorpath::record
