#include "analysis/rules/support/site.hpp"

#include <algorithm>
#include <span>

#include "core/base/numbers.hpp"
#include "core/base/text.hpp"
#include "core/patterns/pattern.hpp"

namespace tensorpath {
namespace {

OpKind kind_of_role(Role role) {
  switch (role) {
    case Role::other:
    case Role::reformat:
    case Role::reference:
    case Role::subgraph:
      return OpKind::other;
    case Role::matmul:
    case Role::matrix_vector:
      return OpKind::matmul;
    case Role::attention:
      return OpKind::attention;
    case Role::batch_norm:
      return OpKind::batch_norm;
    default:
      return OpKind::convolution;
  }
}

/// Without shapes, one "aten::mm" stands for every matmul, and only their kernels tell them apart.
bool tells_nothing(const Op& op) {
  return op.kind == OpKind::other || (op.kind == OpKind::matmul && op.inputs.empty());
}

/// Without types in the profile, the longest-running kernel whose name has one tells.
DataType type_of(const Site& site) {
  DataType type =
      site.op != nullptr && site.op->kind != OpKind::other ? site.op->type() : DataType::unknown;
  for (const Use& use : site.uses) {
    if (type == DataType::unknown) type = use.kernel->type;
  }
  // AMD's Matrix Cores also take fp32 as it is.
  const bool rounds = std::ranges::any_of(site.uses, [](const Use& use) {
    return use.kernel->unit == Unit::matrix &&
           (use.kernel->vendor != Vendor::amd || use.kernel->type == DataType::tf32);
  });
  return type == DataType::fp32 && site.multiplies() && rounds ? DataType::tf32 : type;
}

bool stands_alone(const Profile& profile, const WorkRow& row) {
  return !row.op || tells_nothing(profile.ops[*row.op]);
}

/// An op, and the kernel that stands alone if that op tells nothing.
using SiteKey = std::pair<std::optional<std::uint32_t>, std::optional<std::uint32_t>>;

struct RowWork {
  Work work;
  std::int64_t outside_ns = 0;  ///< Of its time, what no step launched.
};

std::map<SiteKey, std::map<std::uint32_t, RowWork>> rows_by_site(
    const Profile& profile, std::span<const std::uint32_t> gpus, const SiteQuery& query) {
  std::map<SiteKey, std::map<std::uint32_t, RowWork>> grouped;
  const auto entry_of = [&](std::uint32_t index) -> RowWork* {
    const WorkRow& row = profile.rows[index];
    if (row.trial != query.trials || profile.kernels[row.kernel].unit == Unit::communication)
      return nullptr;
    return &grouped[{row.op, stands_alone(profile, row) ? std::optional(row.kernel) : std::nullopt}]
                   [index];
  };
  for (const std::uint32_t number : gpus) {
    const Gpu& gpu = profile.gpus[number];
    for (const auto& [index, work] : gpu.counted_work(query.only_steps)) {
      if (RowWork* entry = entry_of(index)) entry->work.add(work);
    }
    if (query.only_steps) continue;
    for (const auto& [index, work] : gpu.outside.work.entries()) {
      if (RowWork* entry = entry_of(index)) add_saturating(entry->outside_ns, work.time_ns);
    }
  }
  return grouped;
}

void complete_site(Site& site, bool alone) {
  std::ranges::stable_sort(site.uses, std::greater{}, &Use::time_us);
  site.calls = std::max<std::int64_t>(site.calls, 1);
  const Kernel& longest = *site.uses.front().kernel;
  // torch.nn.Unfold runs the same kernels as a convolution that has left cuDNN.
  const bool unfolds_on_purpose =
      longest.role == Role::unfold && site.op != nullptr &&
      (contains(site.op->name, "im2col") || contains(site.op->name, "col2im"));
  if (site.is_own()) {
    site.kind = OpKind::other;
  } else if (!alone && site.op != nullptr) {
    site.kind = site.op->kind;
  } else if (!unfolds_on_purpose && longest.unit != Unit::unknown &&
             !(longest.code && is_named_by_hand(longest))) {
    site.kind = kind_of_role(longest.role);
  }
  site.type = type_of(site);
}

}  // namespace

bool is_named_by_hand(const Kernel& kernel) {
  static const Pattern marked(R"(::|<|\dx\d|^(triton|tensorpath|nvjet|gemm_fusion)_)");
  return kernel.role == Role::matmul && !marked.found_in(kernel.name);
}

bool is_library_work(const Kernel& kernel) {
  return kernel.framework == Framework::unknown || kernel.framework == Framework::tensorrt ||
         kernel.role != Role::other;
}

double Site::time_in(const KernelFilter& filter) const {
  double total = 0;
  for (const Use& use : uses) total += filter(*use.kernel) ? use.time_us : 0;
  return total;
}

bool Site::has(Role role) const {
  return std::ranges::any_of(uses, [&](const Use& use) { return use.kernel->role == role; });
}

bool Site::on_tensor_cores() const {
  return std::ranges::any_of(uses, [](const Use& use) { return use.kernel->unit == Unit::matrix; });
}

bool Site::on_plain_cores() const {
  return std::ranges::all_of(uses, [](const Use& use) { return use.kernel->unit == Unit::plain; });
}

bool Site::multiplies() const {
  const auto transposes = [](const Use& use) { return use.kernel->role == Role::transpose; };
  return (kind == OpKind::matmul || kind == OpKind::convolution) &&
         !std::ranges::all_of(uses, transposes);
}

bool Site::depthwise() const {
  return convolution() != nullptr ? convolution()->depthwise() : has(Role::depthwise);
}

bool Site::bypasses_library() const {
  return kind == OpKind::convolution &&
         (has(Role::unfold) || (op != nullptr && op->bypasses_library));
}

const Matmul* Site::matmul() const { return op != nullptr && op->matmul ? &*op->matmul : nullptr; }

const Convolution* Site::convolution() const {
  return op != nullptr && op->convolution && !is_own() ? &*op->convolution : nullptr;
}

const Tensor* Site::largest_input() const {
  if (op == nullptr || op->kind == OpKind::other || op->inputs.empty() || is_own()) return nullptr;
  return &*std::ranges::max_element(op->inputs, {}, &Tensor::elements);
}

Layout Site::layout() const {
  if (convolution() != nullptr) return convolution()->layout;
  const Tensor* input = largest_input();
  if (input != nullptr && input->layout() != Layout::unknown) return input->layout();
  const bool named_last =
      kind != OpKind::convolution && contains(to_lower(uses.front().kernel->name), "nhwc");
  return named_last ? Layout::channels_last : Layout::unknown;
}

Weight weight_for(const Profile& profile) {
  if (profile.has_times()) return Weight::time;
  const bool all_shaped = std::ranges::all_of(
      profile.rows, [&](const WorkRow& row) { return row.op && profile.ops[*row.op].flops(); });
  return all_shaped || profile.is_predicted() ? Weight::arithmetic : Weight::launches;
}

double weigh(const Profile& profile, Weight weight, const WorkRow& row, const Work& work) {
  if (weight == Weight::time) return to_us(work.time_ns);
  const auto launches = static_cast<double>(work.launches);
  if (weight == Weight::launches) return launches;
  return row.op ? launches * profile.ops[*row.op].flops().value_or(0) / 1e6 : 0;
}

std::vector<Site> find_sites(const Profile& profile, const SiteQuery& query) {
  // By the site's rows, and whether it is the slowest process's.
  std::map<std::pair<std::vector<std::uint32_t>, bool>, std::vector<RowWork>> pooled;
  for (auto gpu = query.gpus.begin(); gpu != query.gpus.end();) {
    const std::uint32_t process = profile.gpus[*gpu].process;
    const auto end = std::find_if(gpu, query.gpus.end(), [&](std::uint32_t other) {
      return profile.gpus[other].process != process;
    });
    for (const auto& [key, rows] : rows_by_site(profile, {gpu, end}, query)) {
      std::vector<std::uint32_t> numbers;
      numbers.reserve(rows.size());
      for (const auto& [row, work] : rows) numbers.push_back(row);
      const bool slowest = process == query.slowest_process;
      auto sum =
          pooled.try_emplace({std::move(numbers), slowest}, rows.size()).first->second.begin();
      for (const auto& [row, more] : rows) {
        sum->work.add(more.work);
        add_saturating((sum++)->outside_ns, more.outside_ns);
      }
    }
    gpu = end;
  }
  std::vector<Site> sites;
  sites.reserve(pooled.size());
  for (const auto& [key, sums] : pooled) {
    const auto& [rows, slowest] = key;
    Site& site = sites.emplace_back();
    site.on_slowest = slowest;
    const WorkRow& first = profile.rows[rows.front()];
    site.op = first.op ? &profile.ops[*first.op] : nullptr;
    const bool alone = stands_alone(profile, first);
    double outside_us = 0;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const WorkRow& row = profile.rows[rows[i]];
      const Work& work = sums[i].work;
      outside_us += to_us(sums[i].outside_ns);
      site.uses.push_back({&profile.kernels[row.kernel], work.launches,
                           weigh(profile, query.weight, row, work), work.grid, rows[i]});
      site.time_us += site.uses.back().time_us;
      add_saturating(site.calls, alone ? work.launches : work.calls);
    }
    if (outside_us > 0) site.step_share = 1 - (outside_us / std::max(site.time_us, outside_us));
    complete_site(site, alone);
  }
  return sites;
}

}  // namespace tensorpath
