#include "report/explanation.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/numbers.hpp"

namespace tensorpath {

std::vector<KernelRow> kernel_rows(const Profile& profile) {
  const std::vector<Work> sums = profile.work_by_kernel();
  std::vector<KernelRow> rows;
  rows.reserve(sums.size());
  for (std::size_t i = 0; i < sums.size(); ++i) {
    const Kernel& kernel = profile.kernels[i];
    rows.push_back({&kernel, sums[i].launches, to_us(sums[i].time_ns),
                    kernel.code ? &profile.codes[*kernel.code] : nullptr});
  }
  std::ranges::stable_sort(rows, [](const KernelRow& a, const KernelRow& b) {
    return std::tie(b.time_us, a.kernel->name) < std::tie(a.time_us, b.kernel->name);
  });
  return rows;
}

const Device* main_device(const Profile& profile) {
  std::vector<double> time_us(profile.gpus.size());
  for (const auto& [key, work] : profile.work) time_us[key.gpu] += to_us(work.time_ns);
  const Device* busiest = nullptr;
  double most = -1;
  for (std::size_t i = 0; i < time_us.size(); ++i) {
    if (profile.gpus[i].device.name.empty() || time_us[i] <= most) continue;
    busiest = &profile.gpus[i].device;
    most = time_us[i];
  }
  return busiest;
}

}  // namespace tensorpath
