#include "capture/recorder/collection.hpp"

#include <utility>

#include "capture/recorder/ranges.hpp"
#include "core/base/clock.hpp"

namespace tensorpath::record {

Collection::Collection(const cuda::cupti::Api& cupti, const RecorderSettings& settings)
    : cupti_(cupti),
      earliest_ns_(monotonic_ns() + settings.delay_ns),
      duration_ns_(settings.duration_ns),
      requested_(settings.from_start) {}

bool Collection::update() {
  using cuda::cupti::CuptiActivity;
  const std::scoped_lock lock(mutex_);
  const std::int64_t now = monotonic_ns();
  if (duration_ns_ > 0 && first_on_ns_ != 0 && now - first_on_ns_ >= duration_ns_) over_ = true;
  wanted_ = requested_ && now >= earliest_ns_ && !over_;
  const bool wanted = wanted_ && !resting_;
  if (wanted == on_) return false;
  // Launches are counted only while CUPTI is sure to record them.
  on_ = false;
  const auto& turn = wanted ? cupti_.enable : cupti_.disable;
  const cuda::cupti::Status status = turn(CuptiActivity::kernel);
  if (wanted) cupti_.check(status, "record kernels");
  for (const CuptiActivity kind :
       {CuptiActivity::copy, CuptiActivity::memset, CuptiActivity::peer_copy})
    turn(kind);
  Ranges::instance().keep(wanted);
  changes_.push_back({{wall_ns()}, wanted});
  if (wanted && first_on_ns_ == 0) first_on_ns_ = monotonic_ns();
  on_ = wanted;
  return wanted;
}

bool Collection::request(bool on) {
  requested_ = on;
  return update();
}

bool Collection::rest(bool resting) {
  resting_ = resting;
  return update();
}

void Collection::stop() {
  over_ = true;
  update();
}

std::vector<recording::CollectionRecord> Collection::take_changes() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(changes_, {});
}

}  // namespace tensorpath::record
