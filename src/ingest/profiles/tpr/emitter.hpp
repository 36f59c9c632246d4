#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "ingest/profiles/tables/idle_time.hpp"
#include "ingest/profiles/tpr/definitions.hpp"
#include "ingest/profiles/tpr/host_detail.hpp"
#include "ingest/profiles/tpr/joined_stretch.hpp"
#include "ingest/profiles/tpr/steady_loops.hpp"

namespace tensorpath::recording {

/// Gives the sink a recording's steady steps or, if it has none, all of its work. Only the end
/// tells which, and the work may be too much to hold. So it is passed on, and taken back if need
/// be.
class WorkEmitter {
 public:
  WorkEmitter(EventSink& sink, Definitions& definitions, const HostDetail& host,
              const SteadyLoops& loops)
      : sink_(sink), definitions_(definitions), host_(host), loops_(loops) {}

  void set_process(Process process) { process_ = std::move(process); }
  /// The user chose when to start and to stop, and so has left out the start-up.
  void note_chosen_part() { is_chosen_part_ = true; }
  void add(int id, const Device& device);
  void add(const RangeRecord& range);
  /// In the order of their start.
  void add(const PendingActivity& activity);

  /// Returns whether it gave steady steps.
  bool finish();
  [[nodiscard]] bool has_ops() const { return process_.format->has_framework_ops; }

 private:
  /// A loop with its best window.
  struct JoinedLoop {
    const SteadyLoop* loop = nullptr;
    std::shared_ptr<JoinedStretch> stretch;  ///< Null if no window has all its kernels.
    std::set<std::string_view> kernels;

    [[nodiscard]] bool is_part_of(const JoinedLoop& whole) const;
  };

  std::vector<JoinedLoop> join(const std::vector<SteadyLoop>& loops);
  void begin(const JoinedStretch* stretch);
  void emit_alone(const PendingActivity& activity);
  void emit_kept(bool is_all);
  void emit_steps(JoinedStretch& stretch, const SteadyLoop& loop);
  void tell_what_is_left_out(const SteadyLoop& loop, std::span<const JoinedLoop> all);

  EventSink& sink_;
  Definitions& definitions_;
  const HostDetail& host_;
  const SteadyLoops& loops_;
  Process process_;
  std::map<int, Device> devices_;
  std::deque<RangeRecord> ranges_;
  std::deque<PendingActivity> kept_;
  std::int64_t start_up_kernels_ns_ = 0;
  std::int64_t last_end_ns_ = 0;
  std::size_t without_call_ = 0;
  bool has_begun_ = false;
  bool is_chosen_part_ = false;
  IdleTime idle_;
};

}  // namespace tensorpath::recording
