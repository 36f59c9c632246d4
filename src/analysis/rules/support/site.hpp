#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "analysis/cost/workload.hpp"
#include "core/model/profile.hpp"

namespace tensorpath {

/// One kernel's time within one site.
struct Use {
  const Kernel* kernel = nullptr;
  std::int64_t launches = 0;
  double time_us = 0;
  std::array<std::int64_t, 3> grid{};
  std::uint32_t row = 0;  ///< Into Profile::rows.
};

using KernelFilter = std::function<bool(const Kernel&)>;

inline bool any_kernel(const Kernel& /*kernel*/) { return true; }
inline KernelFilter with_role(Role role) {
  return [role](const Kernel& kernel) { return kernel.role == role; };
}
/// People call their kernels sgemm too. A library's has a namespace, a template or a tile's size.
bool is_named_by_hand(const Kernel& kernel);
/// Leaves out what the framework runs inside a library's op, such as a bias gradient or a copy.
bool is_library_work(const Kernel& kernel);

/// What the rules reason about: an op with its kernels or, where the op is unknown or tells
/// nothing, one kernel alone. Processes that ran an op with the same kernels share its site.
struct Site {
  const Op* op = nullptr;
  OpKind kind = OpKind::other;
  DataType type = DataType::unknown;  ///< `tf32` if fp32 data ran on Tensor Cores.
  std::int64_t calls = 0;
  double time_us = 0;
  double step_share = 1;  ///< The part of that which marked steps launched; all, if none is marked.
  bool on_slowest = false;  ///< The slowest process has sites of its own, for savings per step.
  std::vector<Use> uses;

  [[nodiscard]] double time_in(const KernelFilter& filter) const;
  [[nodiscard]] bool has(Role role) const;
  [[nodiscard]] bool on_tensor_cores() const;
  /// Whether its matrix work is known to have run on ordinary cores alone.
  [[nodiscard]] bool on_plain_cores() const;
  /// A matmul or a convolution, but not a transpose that stands alone.
  [[nodiscard]] bool multiplies() const;
  [[nodiscard]] bool depthwise() const;
  [[nodiscard]] bool bypasses_library() const;
  /// tensorpath's own convolution. No rule's cause or saving fits it, so it has no kind or shape.
  [[nodiscard]] bool is_own() const { return op != nullptr && op->is_own(); }

  /// Each is null where the profile does not hold it.
  [[nodiscard]] const Matmul* matmul() const;
  [[nodiscard]] const Convolution* convolution() const;
  [[nodiscard]] const Tensor* largest_input() const;

  [[nodiscard]] Layout layout() const;
  [[nodiscard]] Form form() const { return {type, layout()}; }
  [[nodiscard]] Pass pass() const {
    return op != nullptr && op->backward ? Pass::backward : Pass::forward;
  }
};

/// What stands in for time in a profile that has none.
enum class Weight : std::uint8_t { time, arithmetic, launches };

Weight weight_for(const Profile& profile);
double weigh(const Profile& profile, Weight weight, const WorkRow& row, const Work& work);

struct SiteQuery {
  std::vector<std::uint32_t> gpus;  ///< In order.
  Weight weight = Weight::time;
  std::optional<std::uint32_t> slowest_process;
  bool trials = false;  ///< Autotuners' trials, in place of the steady work.
  bool only_steps = false;
};

std::vector<Site> find_sites(const Profile& profile, const SiteQuery& query);

}  // namespace tensorpath
