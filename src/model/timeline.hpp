#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "model/kernel.hpp"

namespace tensorpath {

/// When kernels ran, in bounded memory: past its capacity, neighbouring launches merge.
class Timeline {
 public:
  struct Segment {
    std::int64_t start_ns = 0;
    std::int64_t end_ns = 0;
    std::int64_t launches = 0;
    TimeByUnit time_ns{};
  };
  using LaneKey = std::pair<std::uint32_t, int>;  ///< An index into Profile::gpus, and a stream.

  explicit Timeline(std::size_t capacity = 16384) : capacity_(capacity) {}

  /// Launches of one lane are expected in order of their start.
  void add(LaneKey lane, std::int64_t start_ns, std::int64_t duration_ns, Unit unit);

  [[nodiscard]] const std::map<LaneKey, std::vector<Segment>>& lanes() const { return lanes_; }

 private:
  void append(std::vector<Segment>& lane, const Segment& segment);
  void coarsen();

  std::size_t capacity_;
  std::size_t segments_ = 0;
  std::int64_t resolution_ns_ = 1;  ///< Launches that start within one such slot are merged.
  std::map<LaneKey, std::vector<Segment>> lanes_;
};

}  // namespace tensorpath
