#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/rules/remedies/catalogue.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/hash.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

struct RankWork {
  int rank = 0;
  std::vector<std::uint32_t> gpus;
  std::uint64_t problems = 0;  ///< A hash of their set.
  double calls = 0;            ///< Of matmuls and convolutions.
  /// What its time is divided by, since ranks may have been profiled for different lengths: its
  /// steps if all ranks mark them, and otherwise those calls.
  double units = 0;
  double computing_us = 0;
  double communicating_us = 0;
  DataType main_type = DataType::unknown;  ///< The one that most of its matrix time goes to.

  [[nodiscard]] double pace() const { return computing_us / units; }
};

std::vector<Site> sites_of(const Profile& profile, const RankWork& work) {
  return find_sites(profile, {.gpus = work.gpus, .only_steps = true});
}

double steps_of(const Profile& profile, const RankWork& work) {
  std::set<std::uint32_t> processes;
  for (const std::uint32_t gpu : work.gpus) processes.insert(profile.gpus[gpu].process);
  double steps = 0;
  for (const std::uint32_t process : processes) steps += profile.processes[process].steps;
  return steps;
}

/// A rank's sites are made and dropped one rank at a time, as a job can have thousands.
void measure_rank(const Profile& profile, RankWork& work) {
  std::set<std::string> problems;
  std::map<DataType, double> us{{DataType::unknown, 0}};
  for (const Site& site : sites_of(profile, work)) {
    work.computing_us += site.time_us;
    if (!site.multiplies()) continue;
    work.calls += static_cast<double>(site.calls);
    us[site.type] += site.time_us;
    // Without a shape, only the same kernel on the same grid shows like work.
    const Use& use = site.uses.front();
    const bool has_shape = site.matmul() != nullptr || site.convolution() != nullptr;
    problems.insert(has_shape ? site.op->describe_shape()
                              : fmt::format("{} {} {} {}", use.kernel->name, use.grid[0],
                                            use.grid[1], use.grid[2]));
  }
  for (const std::string& problem : problems)
    work.problems = hash_bytes(problem + '\n', work.problems);
  work.main_type = std::ranges::max_element(us, {}, &decltype(us)::value_type::second)->first;
  for (const std::uint32_t gpu : work.gpus)
    work.communicating_us += profile.totals(profile.gpus[gpu]).us(Unit::communication);
}

std::map<int, RankWork> work_by_rank(const Context& context) {
  const Profile& profile = context.profile;
  std::map<int, RankWork> ranks;
  for (const std::uint32_t gpu : context.gpus) {
    if (const std::optional<int> rank = profile.processes[profile.gpus[gpu].process].rank)
      ranks.try_emplace(*rank, RankWork{.rank = *rank}).first->second.gpus.push_back(gpu);
  }
  if (ranks.size() < 2) return {};
  const bool marked = std::ranges::all_of(profile.processes,
                                          [](const Process& process) { return process.steps > 0; });
  for (auto& [rank, work] : ranks) {
    measure_rank(profile, work);
    work.units = marked ? steps_of(profile, work) : work.calls;
  }
  return ranks;
}

double gap_us(const RankWork& slow, const RankWork& usual) {
  return (slow.pace() - usual.pace()) * slow.units;
}

/// The longest-running kernel of `slow` that `usual` never runs, if such kernels explain the gap.
const Kernel* kernel_of_its_own(const Profile& profile, const RankWork& slow,
                                const RankWork& usual) {
  std::set<std::string_view> shared;
  for (const Site& site : sites_of(profile, usual)) {
    for (const Use& use : site.uses) shared.insert(use.kernel->name);
  }
  Use longest;
  double own_us = 0;
  for (const Site& site : sites_of(profile, slow)) {
    for (const Use& use : site.uses) {
      if (shared.contains(use.kernel->name)) continue;
      own_us += use.time_us;
      if (use.time_us > longest.time_us) longest = use;
    }
  }
  return own_us > gap_us(slow, usual) / 2 ? longest.kernel : nullptr;
}

/// The kernel that `slow` launches more often than `usual`, or on larger inputs, if such launches
/// explain the gap.
const Kernel* kernel_with_more_work(const Profile& profile, const RankWork& slow,
                                    const RankWork& usual) {
  struct Launches {
    const Kernel* kernel = nullptr;
    double slow = 0;
    double usual = 0;
    double slow_us = 0;
  };
  std::map<std::tuple<std::string_view, std::string, std::array<std::int64_t, 3>>, Launches> alike;
  for (const RankWork* rank : {&slow, &usual}) {
    for (const Site& site : sites_of(profile, *rank)) {
      for (const Use& use : site.uses) {
        Launches& launches = alike[{use.kernel->name,
                                    site.op != nullptr ? site.op->describe_shape() : "", use.grid}];
        launches.kernel = use.kernel;
        (rank == &slow ? launches.slow : launches.usual) +=
            static_cast<double>(use.launches) / rank->units;
        launches.slow_us += rank == &slow ? use.time_us : 0;
      }
    }
  }
  double extra_us = 0;
  std::pair<double, const Kernel*> largest;
  for (const auto& [key, launches] : alike) {
    if (launches.slow <= launches.usual) continue;
    const double us = launches.slow_us * (1 - (launches.usual / launches.slow));
    extra_us += us;
    if (us > largest.first) largest = {us, launches.kernel};
  }
  return extra_us > gap_us(slow, usual) / 2 ? largest.second : nullptr;
}

void explain_gap(const Context& context, const RankWork& slow, const RankWork& usual,
                 FindingBuilder& draft) {
  const DataType ours = slow.main_type;
  const DataType theirs = usual.main_type;
  if (is_32_bit(ours) && is_16_bit(theirs)) {
    const char* feature = context.framework == Framework::pytorch ? "autocast" : "mixed precision";
    draft.why += fmt::format(" It multiplies in {} where rank {} uses {}, so it is missing {}.",
                             name_of(ours), usual.rank, name_of(theirs), feature);
    draft.fix = {fmt::format(
        "Turn {} on for every rank: look for a condition on the rank around it.", feature)};
  } else if (ours == DataType::fp32 && theirs == DataType::tf32) {
    draft.why += fmt::format(" It has TF32 off, where rank {} has it on.", usual.rank);
    draft.fix = remedies::allow_tf32(context, true, true).fix;
  } else if (const Kernel* kernel = kernel_of_its_own(context.profile, slow, usual)) {
    draft.why += fmt::format(" It runs kernels that rank {} does not, above all {}.", usual.rank,
                             shorten(kernel->name, 80));
    draft.fix = {
        "Look for work that only this rank does, and compare its settings and library versions. "
        "`tensorpath diff` on the two ranks' files lists the differences."};
  } else if (const Kernel* busier = kernel_with_more_work(context.profile, slow, usual)) {
    draft.why += fmt::format(
        " It has more work: more launches or larger inputs than rank {}, above all of {}.",
        usual.rank, shorten(busier->name, 80));
    draft.fix = {
        "Spread the work evenly: compare the ranks' batches and their shares of the parameters. "
        "`tensorpath diff` on the two ranks' files lists the differences."};
  } else {
    draft.why += " It runs the same kernels, but they take longer.";
    const std::string command = context.device.is_amd() ? "amd-smi metric, and amd-smi process"
                                                        : "nvidia-smi -q -d PERFORMANCE,PIDS";
    draft.fix = {context.device.cpu
                     ? "See whether its cores are shared, and whether it has as many threads."
                     : "See whether its GPU is throttled or shared: " + command +
                           ". If not, compare the ranks' inputs."};
  }
}

std::string name_ranks(std::vector<const RankWork*> ranks) {
  constexpr std::size_t most_named = 5;
  std::ranges::sort(ranks, {}, &RankWork::rank);
  std::vector<std::string> numbers;
  for (std::size_t i = 0; i < std::min(ranks.size(), most_named); ++i)
    numbers.push_back(std::to_string(ranks[i]->rank));
  if (ranks.size() > most_named)
    numbers.push_back(fmt::format("{} more", ranks.size() - most_named));
  return fmt::format("rank{} {}", ranks.size() > 1 ? "s" : "", join_list(numbers));
}

/// GPUs of one model differ by a few percent.
constexpr double telling_pace_ratio = 1.1;

bool lags_behind(const RankWork& rank, const RankWork& other) {
  constexpr double least_gap_us = 100;
  return rank.pace() > telling_pace_ratio * other.pace() && gap_us(rank, other) >= least_gap_us;
}

std::optional<FindingBuilder> compare_peers(const Context& context,
                                            std::vector<const RankWork*> peers) {
  std::ranges::stable_sort(peers, {}, &RankWork::pace);
  const RankWork& median = *peers[(peers.size() - 1) / 2];
  // Where most ranks are slow, so is the median, and only the few fast ones show what is possible.
  std::vector<const RankWork*> fast = peers;
  std::erase_if(fast, [&](const RankWork* peer) { return !lags_behind(median, *peer); });
  const RankWork& usual = fast.empty() ? median : *fast[fast.size() / 2];
  const std::size_t compared = peers.size();
  std::erase_if(peers, [&](const RankWork* peer) { return !lags_behind(*peer, usual); });
  if (peers.empty()) return std::nullopt;
  FindingBuilder draft(context);
  SiteQuery slow{.slowest_process = context.slowest_process, .only_steps = true};
  double taken_us = 0;
  double needed_us = 0;
  for (const RankWork* peer : peers) {
    slow.gpus.insert(slow.gpus.end(), peer->gpus.begin(), peer->gpus.end());
    taken_us += peer->computing_us;
    needed_us += usual.pace() * peer->units;
  }
  std::ranges::sort(slow.gpus);
  draft.gpus = slow.gpus;
  const RankWork& slowest = *peers.back();
  const std::vector<Site>& sites = draft.adopt(find_sites(context.profile, slow));
  // The slowest process has sites of its own, and the others share what is left.
  const double own_ratio = usual.pace() / slowest.pace();
  for (const Site& site : sites) {
    taken_us -= site.on_slowest ? site.time_us : 0;
    needed_us -= site.on_slowest ? site.time_us * own_ratio : 0;
  }
  const double others_ratio = taken_us > 0 ? std::clamp(needed_us / taken_us, 0.0, 1.0) : own_ratio;
  for (const Site& site : sites)
    draft.blame(site, Estimate(site.time_us * (site.on_slowest ? own_ratio : others_ratio), 0.05));
  peers.pop_back();
  draft.why = fmt::format(
      "The kernels of rank {} take {:.2f} times as long as rank {}'s with the same shapes of "
      "matmul and convolution, not counting communication.",
      slowest.rank, slowest.pace() / usual.pace(), usual.rank);
  explain_gap(context, slowest, usual, draft);
  if (!peers.empty()) draft.why += fmt::format(" Also slow: {}.", name_ranks(peers));
  if (!fast.empty())
    draft.why += fmt::format(
        " Most of the {} ranks are slow; the saving holds only if {} skip{} none of the work.",
        compared, name_ranks(fast), fast.size() == 1 ? "s" : "");
  draft.why += usual.communicating_us > telling_pace_ratio * slowest.communicating_us
                   ? fmt::format(
                         " Rank {} spends {} in collectives against its {}; the difference is "
                         "likely waiting.",
                         usual.rank, format_time(usual.communicating_us),
                         format_time(slowest.communicating_us))
                   : " Wherever the ranks synchronize, the others wait for it.";
  return draft;
}

Outcome check_rank_imbalance(const Context& context) {
  const std::map<int, RankWork> ranks = work_by_rank(context);
  std::map<std::uint64_t, std::vector<const RankWork*>> alike;
  for (const auto& [rank, work] : ranks) {
    if (work.calls > 0 && work.computing_us > 0) alike[work.problems].push_back(&work);
  }
  Outcome outcome;
  std::size_t compared = 0;
  for (const auto& [problems, peers] : alike) {
    compared += peers.size() > 1 ? peers.size() : 0;
    if (std::optional<FindingBuilder> draft = compare_peers(context, peers))
      outcome.findings.push_back(std::move(*draft));
  }
  if (ranks.empty()) {
    outcome.blind_spot = "needs two ranks or more on one model of GPU";
  } else if (compared < ranks.size()) {
    outcome.blind_spot = "compares only ranks with the same shapes, and some have no such peer";
  }
  return outcome;
}

}  // namespace

const Rule rank_imbalance{
    .id = "rank-imbalance",
    .summary = "one rank's kernels hold the others up",
    .cause =
        "Ranks that synchronize all run at the pace of the slowest. The others wait inside their "
        "collectives, so their profiles blame communication.",
    .fires =
        "When a rank's kernels take over 1.1 times as long as the median rank's, per step and "
        "without communication. Where no steps are marked, it is per matmul or convolution. If the "
        "median rank is itself that much slower than some, the median of those takes its place. "
        "Only ranks with the same model of GPU and the same shapes are compared, so pipeline "
        "stages and batches of different sizes are not.",
    .saving = "The slow ranks' kernel time, less what it would be at that median's pace.",
    .fix =
        "It depends on the cause, which the finding names: mixed precision or TF32 that is off on "
        "that rank, kernels that only it runs, more work, or a slower GPU.",
    .example = {.before = "torch.autocast(\"cuda\", enabled=rank != 0)",
                .after = "torch.autocast(\"cuda\")"},
    .check = check_rank_imbalance,
    .reach = {.cpu = true},
    .needs = {.of = Needs::Of::nothing, .device = false},
};

}  // namespace tensorpath::rules
