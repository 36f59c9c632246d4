#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "core/model/events.hpp"
#include "core/model/step.hpp"

namespace tensorpath {

/// Joins one process's work on the GPU to the calls that launched it. Only the latest launches are
/// held, so memory stays flat.
class StepCollector {
 public:
  void add(const Launch& launch, std::uint32_t item, std::uint32_t name);
  void add(const Interlude& copy);
  void set_host(HostSide host, std::vector<std::int64_t> step_bounds);

  /// Nothing if the process has no timeline. `waited_ns` is the GPU's idle time, without what the
  /// reader knows to be start-up.
  std::optional<StepGraph> finish(std::int64_t waited_ns);

 private:
  struct Held {
    GpuActivity activity;  ///< Its call is the reader's id, until it is joined.
    std::uint32_t name = 0;
  };

  void hold(const Held& held);
  std::optional<StepGraph> make_graph(std::int64_t waited_ns);
  void join_to_calls();
  void infer_calls();

  std::deque<Held> held_;
  bool is_complete_ = true;
  HostSide host_;
  std::vector<std::int64_t> step_bounds_;
  std::vector<std::int64_t> unlinked_starts_;
};

}  // namespace tensorpath
