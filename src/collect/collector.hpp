#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "base/interner.hpp"
#include "classify/classify.hpp"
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
  std::uint32_t machine_code(const MachineCode& code) override;
  void compiled_kernel(std::string_view symbol, std::string_view name,
                       const std::optional<MachineCode>& code) override;
  std::uint32_t range(std::string_view name, std::optional<std::uint32_t> parent) override;
  void range_ended(std::uint32_t range) override;
  void launch(const Launch& launch) override;
  void copies(std::int64_t duration_ns) override;
  void busy(int device, std::int64_t duration_ns) override;
  void wait(const Wait& wait) override;
  void missing(std::int64_t duration_ns) override;
  void warning(std::string message) override;
  void note(std::string message) override;

  /// After the last input.
  void finish();

  /// Put before the warnings that follow, to tell several files apart.
  void set_warning_prefix(std::string prefix) { warning_prefix_ = std::move(prefix); }

  [[nodiscard]] const Profile& profile() const { return profile_; }
  [[nodiscard]] const Timeline& timeline() const { return timeline_; }

 private:
  std::uint32_t gpu_index(int device);
  std::uint32_t kernel_index(const Launch& launch, const Device& device);
  std::uint32_t row_of(std::uint32_t name, Verdict verdict, std::optional<std::uint32_t> code);
  std::uint32_t name_index(std::string_view name);
  std::optional<std::uint32_t> compiled_code(std::string_view name, const Device& device);

  struct Compiled {
    std::string name;
    std::optional<std::uint32_t> code;
  };

  std::optional<Device> chosen_;
  std::string warning_prefix_;
  Profile profile_;
  Timeline timeline_;
  std::map<int, Device> reported_;     // of the current process
  std::map<int, std::uint32_t> gpus_;  // likewise
  Interner names_;
  std::vector<Kernel> named_;
  // One name has two rows only if its launches ran other code, or on different units.
  std::map<std::tuple<std::uint32_t, Unit, std::optional<std::uint32_t>>, std::uint32_t> kernels_;
  std::map<MachineCode, std::uint32_t> codes_;
  std::map<std::pair<std::optional<std::uint32_t>, std::string>, std::uint32_t> ranges_;
  std::multimap<std::string, Compiled, std::less<>> compiled_;  // by symbol, and by name
  std::set<std::string> identities_;
  bool used_compiled_ = false;
};

}  // namespace tensorpath
