#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "capture/format/records.hpp"
#include "capture/launcher/settings.hpp"
#include "hardware/cuda/cupti.hpp"

namespace tensorpath::record {

/// Whether kernels are being recorded: by the delay, the duration and cudaProfilerStart and Stop.
class Collection {
 public:
  Collection(const cuda::cupti::Api& cupti, const RecorderSettings& settings);

  [[nodiscard]] bool is_on() const { return on_; }
  /// Whether it is on, or would be but for a rest.
  [[nodiscard]] bool is_wanted() const { return wanted_; }
  /// Whether it can never be on again.
  [[nodiscard]] bool is_over() const { return over_; }

  /// Each brings CUPTI up to date, and returns whether that turned collection on. Throws Failure.
  bool update();
  bool request(bool on);
  bool rest(bool resting);
  void stop();

  std::vector<recording::CollectionRecord> take_changes();

 private:
  const cuda::cupti::Api& cupti_;
  std::int64_t earliest_ns_;
  std::int64_t duration_ns_;
  std::atomic<bool> requested_;
  std::atomic<bool> resting_ = false;
  std::atomic<bool> wanted_ = false;
  std::atomic<bool> on_ = false;
  std::atomic<bool> over_ = false;
  std::mutex mutex_;  // no callback of CUPTI's own threads takes it
  std::int64_t first_on_ns_ = 0;
  std::vector<recording::CollectionRecord> changes_;
};

}  // namespace tensorpath::record
