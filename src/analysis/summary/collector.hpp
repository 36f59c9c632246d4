#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/classify/name_cache.hpp"
#include "analysis/summary/step_collector.hpp"
#include "analysis/summary/track_collector.hpp"
#include "core/base/interner.hpp"
#include "core/model/events.hpp"
#include "core/model/summary.hpp"

namespace tensorpath {

/// Boils the events of one file down to a summary.
class Collector final : public EventSink {
 public:
  explicit Collector(NameCache& cache, bool keeps_tracks = false)
      : cache_(cache), keeps_tracks_(keeps_tracks) {}

  void process(const Process& process) override;
  void start_over() override;
  void rank(int rank) override { rank_ = rank; }
  void device(int id, const Device& device) override;
  std::uint32_t op(Op op) override;
  std::uint32_t machine_code(const MachineCode& code) override { return summary_.codes.add(code); }
  void compiled_kernel(std::string_view symbol, std::string_view name,
                       const std::optional<MachineCode>& code) override;
  std::uint32_t range(std::string_view name, std::optional<std::uint32_t> parent) override;
  void range_ended(std::uint32_t range) override { ++summary_.ranges[range].calls; }
  void outside_steps(bool outside) override { outside_steps_ = outside; }
  void launch(const Launch& launch) override;
  void engine(Engine engine) override { source_.engine = std::move(engine); }
  void copies(std::int64_t duration_ns) override;
  void busy(int device, std::int64_t duration_ns) override;
  void wait(const Wait& wait) override;
  void missing(std::int64_t duration_ns) override;
  void warning(std::string message) override;
  void loss(std::string message) override;
  void note(std::string message) override;
  void host_side(HostSide host, std::vector<std::int64_t> step_bounds) override {
    steps_.set_host(std::move(host), std::move(step_bounds));
  }
  [[nodiscard]] bool keeps_tracks() const override { return keeps_tracks_; }
  void epoch(std::int64_t epoch_ns) override { tracks_.set_epoch(epoch_ns); }
  void interlude(const Interlude& interlude) override;

  /// After the last event. `label` is what the user called the file, and `origin` a hash that tells
  /// it from another with the same work.
  Summary finish(const std::string& label, std::uint64_t origin);

 private:
  struct OpenDevice {
    std::uint32_t gpu = 0;
    std::uint32_t device = 0;
    Device known;
    std::int64_t busy_ns = 0;
    std::map<std::pair<WaitCause, std::uint32_t>, std::int64_t> wait_ns;
    std::map<std::uint32_t, Work> work;
    std::map<std::uint32_t, Work> work_outside;
    OutsideSteps outside;  ///< Takes `work_outside` at the end.
  };
  struct Name {
    std::uint32_t index = 0;
    const Kernel* kernel = nullptr;
  };

  OpenDevice& open_device(int id);
  const Name& name_of_launch(const Launch& launch);
  void add_to_sequence(std::uint32_t item, const Launch& launch);
  std::optional<StepGraph> finish_steps();
  void close_process();

  NameCache& cache_;
  bool keeps_tracks_;
  TrackCollector tracks_;
  Summary summary_;
  Source source_;
  Interner seen_names_;
  std::vector<Name> names_;
  std::vector<Unit> units_;  // of each item, by this file alone
  std::optional<std::int64_t> first_start_ns_;
  std::optional<int> rank_;
  // Of the current process:
  StepCollector steps_;
  bool outside_steps_ = false;
  std::int64_t copy_ns_ = 0;
  std::int64_t missing_ns_ = 0;
  std::map<int, Device> reported_;
  std::map<int, OpenDevice> devices_;
  std::vector<WorkList::Entry> first_launches_;
  std::deque<std::uint32_t> last_calls_;
};

}  // namespace tensorpath
