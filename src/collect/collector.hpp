#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "base/interner.hpp"
#include "model/events.hpp"
#include "model/profile.hpp"
#include "model/timeline.hpp"

namespace tensorpath {

/// Classifies each launch once, and passes it on to the profile and the timeline.
class Collector final : public EventSink {
 public:
  /// `chosen` replaces whatever device the files name.
  explicit Collector(std::optional<Device> chosen = std::nullopt) : chosen_(std::move(chosen)) {}

  void process(const Process& process) override;
  void device(int id, const Device& device) override;
  std::uint32_t op(Op op) override;
  void launch(const Launch& launch) override;
  void copies(std::int64_t duration_ns) override;
  void busy(int device, std::int64_t duration_ns) override;
  void wait(const Wait& wait) override;
  void missing(std::int64_t duration_ns) override;
  void warning(std::string message) override;

  /// Put before the warnings that follow, to tell several files apart.
  void set_warning_prefix(std::string prefix) { warning_prefix_ = std::move(prefix); }

  [[nodiscard]] const Profile& profile() const { return profile_; }
  [[nodiscard]] const Timeline& timeline() const { return timeline_; }

 private:
  std::uint32_t gpu_index(int device);
  std::uint32_t kernel_index(const Launch& launch, const Device& device);

  std::optional<Device> chosen_;
  std::string warning_prefix_;
  Profile profile_;
  Timeline timeline_;
  std::map<int, Device> reported_;     // of the current process
  std::map<int, std::uint32_t> gpus_;  // likewise
  Interner names_;
  std::vector<Kernel> named_;
  // One name has two rows only if its launches ran on different units, as on two kinds of GPU.
  std::map<std::pair<std::uint32_t, Unit>, std::uint32_t> kernels_;
};

}  // namespace tensorpath
