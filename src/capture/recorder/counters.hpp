#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "capture/format/records.hpp"
#include "hardware/cuda/cupti.hpp"

namespace tensorpath::record {

/// Reads the hardware's counters during one launch of each heavy kernel. CUPTI runs that launch
/// several times, and restores the memory in between.
class Counters {
 public:
  explicit Counters(const cuda::cupti::Api& cupti) : cupti_(cupti) {}

  void want(const std::vector<std::string>& kernels);
  /// Around a launch, on its thread.
  void before_launch(const char* kernel, void* context);
  void after_launch();

  /// The counts, and warnings. With `last`, also one if there never was a count.
  std::vector<recording::Record> take(bool last);

 private:
  void call(const char* function, auto& arguments) const;
  void prepare();
  void start(void* context);
  KernelCounters finish();
  void disable();
  void attempt(auto work);

  const cuda::cupti::Api& cupti_;
  std::mutex mutex_;
  std::set<std::string, std::less<>> wanted_;
  std::set<std::string, std::less<>> done_;
  std::vector<recording::Record> unwritten_;
  std::optional<std::string> counting_;
  bool failed_ = false;

  // Only for the thread that is counting:
  void* evaluator_ = nullptr;
  void* profiler_ = nullptr;
  std::vector<std::uint8_t> configuration_;
  std::vector<std::uint8_t> data_;
};

}  // namespace tensorpath::record
