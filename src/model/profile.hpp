#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "model/device.hpp"
#include "model/events.hpp"
#include "model/kernel.hpp"
#include "model/op.hpp"

namespace tensorpath {

/// One GPU as one process used it.
struct Gpu {
  std::uint32_t process = 0;
  Device device;
  std::int64_t busy_ns = 0;
  std::map<std::pair<WaitCause, std::string>, std::int64_t> wait_ns;
};

/// Indexes are into the vectors of Profile.
struct WorkKey {
  std::uint32_t gpu = 0;
  int step = -1;
  std::optional<std::uint32_t> op;
  std::uint32_t kernel = 0;
  bool trial = false;

  auto operator<=>(const WorkKey&) const = default;
};

struct Work {
  std::int64_t launches = 0;
  std::int64_t calls = 0;  ///< Calls of the op that began with this kernel.
  std::int64_t time_ns = 0;
  std::array<std::int64_t, 3> grid{};  ///< The largest seen.

  void add(const Work& other);
};

struct Totals {
  std::int64_t launches = 0;
  TimeByUnit time_ns{};

  void add(std::int64_t count, Unit unit, std::int64_t duration_ns);
  void add(const Totals& other);
  [[nodiscard]] double us(Unit unit) const;
  [[nodiscard]] double kernel_us() const;
  [[nodiscard]] double computing_us() const { return kernel_us() - us(Unit::communication); }
};

/// An NVTX range at one place among the others.
struct Range {
  std::string name;
  std::optional<std::uint32_t> parent;
  std::int64_t calls = 0;
  Totals totals;  ///< Without the ranges inside it.
};

/// A summary whose size follows the distinct work, not the length of the file.
struct Profile {
  std::vector<Process> processes;
  std::vector<Gpu> gpus;
  std::vector<Op> ops;
  std::vector<Kernel> kernels;
  std::vector<MachineCode> codes;
  std::vector<Range> ranges;
  std::map<WorkKey, Work> work;
  std::int64_t copy_ns = 0;
  std::int64_t missing_ns = 0;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;

  /// Whether the input was cubins alone: kernels, but no launches or times.
  [[nodiscard]] bool is_code_only() const { return processes.empty(); }

  [[nodiscard]] Totals totals() const;
  /// All work of each kernel, in the order of `kernels`.
  [[nodiscard]] std::vector<Work> work_by_kernel() const;
  /// What shares are shares of: kernel time outside communication or, if rows are missing, all GPU
  /// time, so that they agree with the percentages in the user's table.
  [[nodiscard]] double share_base_us() const;
};

}  // namespace tensorpath
