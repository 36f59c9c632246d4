#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "capture/format/records.hpp"
#include "core/base/interner.hpp"
#include "core/model/events.hpp"
#include "ingest/profiles/tpr/activity.hpp"

namespace tensorpath::recording {

/// The kernels, configurations, calls and range names that a recording's launches refer to. A
/// reference to one that is not there throws InputError.
class Definitions {
 public:
  /// The one problem that no log describes.
  static constexpr std::uint32_t unfolded_convolution = 1;

  explicit Definitions(EventSink& sink);

  void add(const KernelRecord& kernel);
  void add(const ConfigurationRecord& configuration);
  void add(const CallRecord& call);
  void add(const RangeName& name);
  void add(const CountersRecord& counted);

  [[nodiscard]] PendingActivity activity_of(const LaunchRecord& launch, const Origin& origin) const;
  /// As the sink takes it. Passes on its op, the first time that it has that one.
  tensorpath::Launch launch_of(const PendingActivity& activity);
  /// The size that its matmul sums over; 0 if it is no matmul.
  [[nodiscard]] std::int64_t inner_size(const PendingActivity& activity) const {
    return activity.problem == 0
               ? 0
               : problems_[activity.problem - 1].matmul.value_or(Matmul{.k = 0}).k;
  }
  [[nodiscard]] const std::string& kernel_name(std::uint32_t kernel) const {
    return kernels_[kernel - 1].name;
  }
  /// The sink's number.
  [[nodiscard]] std::uint32_t range(std::uint32_t name) const;

 private:
  struct KnownKernel {
    std::string name;
    std::optional<std::uint32_t> code;
    Hint hint = Hint::none;
    Counted counted = Counted::nothing;
  };
  struct KnownCall {
    std::uint32_t problem = 0;
    std::uint32_t algorithm = 0;
  };
  struct KnownRange {
    std::uint32_t in_sink = 0;
    std::uint32_t place = 0;
    int depth = 0;
  };

  EventSink& sink_;
  std::vector<KnownKernel> kernels_;
  /// The latest kernel of each mangled name, by its hash.
  std::map<std::uint64_t, std::pair<std::size_t, MachineCode>> codes_;
  std::vector<std::optional<PendingActivity>> configurations_;
  std::vector<KnownCall> calls_;
  std::vector<KnownRange> ranges_;
  std::vector<Op> problems_;
  Interner problem_keys_;
  Interner algorithms_;
  Interner places_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint32_t> ops_;  // by problem and place
};

}  // namespace tensorpath::recording
