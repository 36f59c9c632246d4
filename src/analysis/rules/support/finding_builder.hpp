#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/cost/estimate.hpp"
#include "analysis/rules/support/context.hpp"
#include "analysis/rules/support/places.hpp"
#include "analysis/rules/support/replay.hpp"
#include "analysis/rules/support/step_facts.hpp"
#include "core/model/finding.hpp"

namespace tensorpath {

/// What to do about a fault. remedies/catalogue.hpp has those that rules share.
struct Prescription {
  std::vector<std::string> fix;  ///< In the words of the user's framework, a line each.
  std::optional<Remedy> remedy;  ///< The fix, where `prove` can run it.
  /// The fix, as an edit of the step. Without one, the changed kernels are scaled.
  StepEdit edit;
  /// How the host's time for the kernels at fault changes then: by a factor, and by further
  /// launches for each product among them.
  double host_factor = 1;
  double added_launches = 0;
};

/// A finding while a rule builds it: which kernels are at fault, and what a fix would change.
class FindingBuilder : public Prescription {
 public:
  explicit FindingBuilder(const Context& context) : gpus(context.gpus), context_(&context) {}

  std::string title;  ///< In place of a saving.
  std::string why;
  std::string check;
  std::vector<std::uint32_t> gpus;            ///< Those at fault, in order.
  std::vector<FusedSites> fusions;            ///< Of a remedy that fuses.
  std::vector<std::string_view> needs_first;  ///< Rules whose faults stand in this fix's way.
  double least_share = 0;                     ///< Of the step. If it saves less, it is not told.
  bool yields_to_others = false;  ///< It is not told if another finding blames its kernels.

  void prescribe(Prescription prescription) { Prescription::operator=(std::move(prescription)); }
  /// Counts the site's kernels that pass `filter` as at fault. After the fix they should take
  /// `after`; nothing means that this cannot be told.
  void blame(const Site& site, const std::optional<Estimate>& after,
             const KernelFilter& filter = any_kernel);
  /// A neighbour that the same fix changes. It counts towards the saving, but is not at fault.
  void also_change(const Site& site, const Estimate& after,
                   const KernelFilter& filter = any_kernel);
  /// Work that the fix adds.
  void add_cost(const Estimate& extra) {
    after_ += extra;
    added_us_ += extra.us();
  }
  /// For a fix whose effect turns on something that the profile does not show.
  void withhold_saving() { unestimated_us_ = time_us_; }
  /// For time that is no kernel's.
  void set_time(double us) { time_us_ = us; }
  /// The next three need the context's step. This is set_time(), for a time in each step.
  void set_wait(double step_us);
  /// Also makes that the headline, for a loss whose fix has no known worth.
  void tell_wait(double step_us);
  /// The calls at fault, whose time says where in the program to look.
  void blame_calls(CallFilter filter);

  /// Holds on to sites that are not the context's.
  const std::vector<Site>& adopt(std::vector<Site> sites) {
    own_sites_ = std::make_shared<const std::vector<Site>>(std::move(sites));
    return *own_sites_;
  }

  [[nodiscard]] bool empty() const { return blamed_.empty(); }
  [[nodiscard]] double time_us() const { return time_us_; }
  [[nodiscard]] std::int64_t calls() const;
  /// The site with the most time at fault. There must be one.
  [[nodiscard]] const Site& worst() const;
  [[nodiscard]] std::optional<Saving> saving() const;
  /// Whether the fix saves enough to be worth a line or, if that is unknown, whether it could.
  [[nodiscard]] bool pays() const;
  /// " These ops reach 123 TFLOP/s, 12% of this GPU's bf16 peak.", or nothing if that is unknown.
  [[nodiscard]] std::string describe_rate() const;
  /// Whether it blames the longest-running kernel of `other`.
  [[nodiscard]] bool explains(const FindingBuilder& other) const {
    return !other.empty() && blamed_rows_.contains(other.worst().uses.front().row);
  }
  [[nodiscard]] bool overlaps(const FindingBuilder& other) const;

  /// Empty if there is no step, or the saving is unknown.
  [[nodiscard]] StepEdit step_edit() const;
  [[nodiscard]] Finding finish(std::string_view rule) const;

 private:
  struct Blamed {
    const Site* site = nullptr;
    const Kernel* kernel = nullptr;
    double time_us = 0;
  };
  struct Rate {
    double tflops = 0;
    std::optional<double> peak_share;
  };

  /// With no `after`, those kernels count as unchanged.
  void change(const Site& site, const std::optional<Estimate>& after, const KernelFilter& filter);
  [[nodiscard]] std::optional<Rate> rate_of(const std::vector<Blamed>& blamed) const;
  [[nodiscard]] std::vector<FindingOp> list_ops() const;
  [[nodiscard]] std::vector<CodePlace> list_places() const;
  [[nodiscard]] std::optional<double> per_step(double saving_us) const;

  const Context* context_;
  std::vector<Blamed> blamed_;
  std::vector<ChangedSite> changed_;
  std::shared_ptr<const std::vector<Site>> own_sites_;
  std::set<std::uint32_t> blamed_rows_;
  std::set<std::uint32_t> touched_rows_;
  std::map<std::uint32_t, std::pair<double, double>> before_and_after_us_;  // by row
  CallFilter blamed_calls_;
  double saved_everywhere_us_ = 0;
  double saved_on_slowest_us_ = 0;
  double time_us_ = 0;
  double before_us_ = 0;
  double unestimated_us_ = 0;
  double added_us_ = 0;
  Estimate after_;
};

enum class Grouping : std::uint8_t { alone, together, omitted };

/// For one fault at several sizes. A few large ones get a finding each. The others make one
/// together, since each may be too small to tell where all of them are most of the time.
std::vector<Grouping> choose_grouping(const std::vector<FindingBuilder>& alike);

}  // namespace tensorpath
