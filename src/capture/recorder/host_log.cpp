#include "capture/recorder/host_log.hpp"

#include <algorithm>

#include "capture/recorder/guest.hpp"
#include "core/base/clock.hpp"

namespace tensorpath::record {

void HostLog::turn(bool on) {
  const std::scoped_lock lock(mutex_);
  if (on && !on_) call_ids_.emplace_back(UINT32_MAX, 0);
  on_ = on;
}

void HostLog::add(const recording::Record& record) {
  const std::scoped_lock lock(mutex_);
  ++events_;
  encoder_.add(record);
}

std::uint32_t HostLog::define(recording::FrameRecord frame) {
  const std::scoped_lock lock(mutex_);
  encoder_.add(std::move(frame));
  return ++frames_;
}

std::uint32_t HostLog::define(recording::OpRecord op) {
  const std::scoped_lock lock(mutex_);
  encoder_.add(std::move(op));
  return ++ops_;
}

void HostLog::add_call(const recording::DriverCallRecord& call) {
  const std::scoped_lock lock(mutex_);
  if (call_ids_.empty()) return;
  ++events_;
  encoder_.add(call);
  auto& [least, greatest] = call_ids_.back();
  least = std::min(least, call.id);
  greatest = std::max(greatest, call.id);
}

void HostLog::add_cost(std::int64_t start_ns) {
  const recording::ThreadSpan span = own_span(start_ns, wall_ns());
  timed_cost_ns_ += static_cast<std::int64_t>(span.duration_ns);
  add(recording::CostRecord{span});
}

bool HostLog::covers(std::uint32_t call) const {
  const std::scoped_lock lock(mutex_);
  // Its kernel may be reported before a call has returned.
  if (on_ && call >= call_ids_.back().first) return true;
  return std::ranges::any_of(
      call_ids_, [&](const auto& ids) { return call >= ids.first && call <= ids.second; });
}

std::int64_t HostLog::cost_ns() const {
  constexpr std::int64_t event_ns = 1000;
  return timed_cost_ns_ + (event_ns * events_);
}

std::string HostLog::take() {
  const std::scoped_lock lock(mutex_);
  return encoder_.take();
}

recording::ThreadSpan own_span(std::int64_t start_ns, std::int64_t end_ns) {
  const auto thread = static_cast<std::uint32_t>(thread_id());
  return {
      thread, {start_ns}, static_cast<std::uint64_t>(std::max<std::int64_t>(end_ns - start_ns, 0))};
}

}  // namespace tensorpath::record
