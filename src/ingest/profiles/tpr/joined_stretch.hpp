#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "ingest/profiles/pytorch/host_index.hpp"
#include "ingest/profiles/pytorch/steps.hpp"
#include "ingest/profiles/tpr/definitions.hpp"
#include "ingest/profiles/tpr/host_detail.hpp"

namespace tensorpath::recording {

/// A part of a recording with each launch joined to its call, op and line, by the same means as in
/// one of PyTorch's traces.
class JoinedStretch {
 public:
  /// Of `activities`, which are in order, those that `steps` launched. With no steps, all.
  JoinedStretch(const HostDetail& host, const std::deque<PendingActivity>& activities,
                std::vector<MarkedSteps::Span> steps, Definitions& definitions, EventSink& sink);

  [[nodiscard]] const std::vector<const PendingActivity*>& activities() const {
    return activities_;
  }
  /// Those whose kernels were all recorded.
  [[nodiscard]] int steps() const { return steps_->count; }
  [[nodiscard]] std::int64_t calls() const { return std::ssize(trace_.calls); }
  /// Each is true if it holds for most of the kernels' time.
  [[nodiscard]] bool has_ops() const { return 2 * with_op_ns_ > kernel_ns_; }
  [[nodiscard]] bool is_autotuning() const { return 2 * trial_ns_ > kernel_ns_; }

  void emit_launches();
  /// Only for steps, since a whole program's waits are mostly its start-up.
  void emit_waits();
  [[nodiscard]] std::vector<std::int64_t> step_bounds() const { return steps_->marks.bounds(); }
  [[nodiscard]] HostSide host_side() const;

 private:
  void add_activity(const PendingActivity& activity, pytorch::LaunchCall* call);
  void mark_lost_launches(std::uint32_t last_call);
  void weigh_kernels();

  Definitions& definitions_;
  EventSink& sink_;
  pytorch::Trace trace_;
  std::vector<const PendingActivity*> activities_;
  // Both are there once it is constructed.
  std::unique_ptr<pytorch::HostIndex> index_;
  std::unique_ptr<pytorch::LaunchSteps> steps_;
  std::int64_t kernel_ns_ = 0;
  std::int64_t with_op_ns_ = 0;
  std::int64_t trial_ns_ = 0;
};

}  // namespace tensorpath::recording
