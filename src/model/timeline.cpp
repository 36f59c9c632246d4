#include "model/timeline.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/numbers.hpp"

namespace tensorpath {

void Timeline::add(LaneKey lane, std::int64_t start_ns, std::int64_t duration_ns, Unit unit) {
  Segment segment{.start_ns = start_ns, .end_ns = start_ns + duration_ns, .launches = 1};
  segment.time_ns[index_of(unit)] = duration_ns;
  append(lanes_[lane], segment);
  // A lane never shrinks below a segment or two, so many lanes raise the bound.
  while (segments_ > std::max(capacity_, 4 * lanes_.size()) &&
         resolution_ns_ < limits::timestamp_ns) {
    coarsen();
  }
}

void Timeline::append(std::vector<Segment>& lane, const Segment& segment) {
  if (lane.empty() || lane.back().start_ns / resolution_ns_ < segment.start_ns / resolution_ns_) {
    lane.push_back(segment);
    ++segments_;
    return;
  }
  Segment& last = lane.back();
  last.end_ns = std::max(last.end_ns, segment.end_ns);
  last.launches += segment.launches;
  for (std::size_t unit = 0; unit < last.time_ns.size(); ++unit) {
    add_saturating(last.time_ns[unit], segment.time_ns[unit]);
  }
}

void Timeline::coarsen() {
  resolution_ns_ *= 2;
  segments_ = 0;
  for (auto& [key, lane] : lanes_) {
    for (const Segment& segment : std::exchange(lane, {})) append(lane, segment);
  }
}

}  // namespace tensorpath
