#include "rules/site.hpp"

#include <algorithm>
#include <tuple>

#include "base/numbers.hpp"
#include "base/text.hpp"

namespace tensorpath {
namespace {

OpKind kind_of_role(Role role) {
  switch (role) {
    case Role::other:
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
  return type == DataType::fp32 && site.multiplies() && site.on_tensor_cores() ? DataType::tf32
                                                                               : type;
}

}  // namespace

bool is_library_work(const Kernel& kernel) {
  return kernel.framework == Framework::unknown || kernel.role != Role::other;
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
  return op != nullptr && op->convolution ? &*op->convolution : nullptr;
}

const Tensor* Site::largest_input() const {
  if (op == nullptr || op->kind == OpKind::other || op->inputs.empty()) return nullptr;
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

std::vector<Site> find_sites(const Profile& profile, const std::vector<bool>& gpus, bool trials) {
  // An op, and the kernel that stands alone if that op tells nothing.
  using SiteKey =
      std::tuple<std::uint32_t, std::optional<std::uint32_t>, std::optional<std::uint32_t>>;
  std::map<SiteKey, std::map<std::uint32_t, Work>> grouped;
  for (const auto& [key, work] : profile.work) {
    if (!gpus[key.gpu] || key.trial != trials ||
        profile.kernels[key.kernel].unit == Unit::communication)
      continue;
    const bool alone = !key.op || tells_nothing(profile.ops[*key.op]);
    const SiteKey site{profile.gpus[key.gpu].process, key.op,
                       alone ? std::optional(key.kernel) : std::nullopt};
    grouped[site][key.kernel].add(work);
  }
  std::vector<Site> sites;
  for (const auto& [key, kernels] : grouped) {
    const auto& [process, op, lone_kernel] = key;
    Site& site = sites.emplace_back();
    site.op = op ? &profile.ops[*op] : nullptr;
    for (const auto& [kernel, work] : kernels) {
      site.uses.push_back(
          {&profile.kernels[kernel], work.launches, to_us(work.time_ns), work.grid, process});
      site.time_us += to_us(work.time_ns);
      add_saturating(site.calls, lone_kernel ? work.launches : work.calls);
    }
    std::ranges::stable_sort(site.uses, std::greater{}, &Use::time_us);
    site.calls = std::max<std::int64_t>(site.calls, 1);
    const Role role = site.uses.front().kernel->role;
    // torch.nn.Unfold runs the same kernels as a convolution that has left cuDNN.
    const bool unfolds_on_purpose =
        role == Role::unfold && site.op != nullptr &&
        (contains(site.op->name, "im2col") || contains(site.op->name, "col2im"));
    if (!lone_kernel && site.op != nullptr) {
      site.kind = site.op->kind;
    } else if (!unfolds_on_purpose && site.uses.front().kernel->unit != Unit::unknown) {
      site.kind = kind_of_role(role);
    }
    site.type = type_of(site);
  }
  return sites;
}

}  // namespace tensorpath
