#include "cost/cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "cost/measurements.hpp"
#include "devices/catalogue.hpp"

namespace tensorpath {
namespace {

/// The weighted mean and standard deviation of logarithms, as an Estimate of the plain value.
class LogAverage {
 public:
  void add(double log_value, double weight = 1) {
    weights_ += weight;
    sum_ += weight * log_value;
    squares_ += weight * log_value * log_value;
  }

  [[nodiscard]] Estimate result() const {
    const double mean = sum_ / weights_;
    return {std::exp(mean), std::sqrt(std::max(0.0, (squares_ / weights_) - (mean * mean)))};
  }

 private:
  double weights_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

Estimate slowdown_near(const Workload& workload) {
  constexpr std::size_t neighbours = 8;
  constexpr double least_spread = 0.08;  // neighbours can agree by luck
  const auto group = measurements().groups.find(workload.group);
  if (group == measurements().groups.end()) return {2, 0.7};
  std::vector<std::pair<double, double>> nearest;
  for (const Measurements::Point& point : group->second) {
    double squares = 0;
    for (std::size_t i = 0; i < point.place.size(); ++i) {
      squares += (point.place[i] - workload.place[i]) * (point.place[i] - workload.place[i]);
    }
    nearest.emplace_back(squares, point.log_slowdown);
  }
  const std::size_t kept = std::min(neighbours, nearest.size());
  std::ranges::partial_sort(nearest, nearest.begin() + static_cast<std::ptrdiff_t>(kept));
  nearest.resize(kept);
  LogAverage average;
  for (const auto& [squares, log_slowdown] : nearest) average.add(log_slowdown, std::pow(squares + 0.3, -2));
  // Far from every measurement, their agreement says less.
  return average.result().widened(least_spread).widened(std::min(0.4, 0.05 * std::sqrt(nearest.front().first)));
}

template <typename Problems, typename Ratio>
Estimate ratio_over(const Problems& problems, Ratio ratio) {
  LogAverage average;
  for (const auto& problem : problems) average.add(std::log(ratio(problem).us()));
  return average.result().widened(0.15);
}

}  // namespace

std::optional<CostModel> CostModel::for_device(const Device& device) {
  if (device.rates) return CostModel(device, *device.rates);
  const std::optional<Device> relative = stand_in_for(device);
  if (!relative || !relative->rates) return std::nullopt;
  CostModel model(*relative, *relative->rates);
  model.stand_in_ = relative->name;
  return model;
}

Estimate CostModel::predict(const Workload& workload) const {
  return slowdown_near(workload) * workload.baseline_us(rates_, sms_);
}

Estimate CostModel::matmul(const Matmul& matmul, DataType type) const {
  if (type != DataType::int8) return predict(matmul_workload(matmul, type));
  // int8 moves the same bytes as fp8, so it borrows fp8's measured efficiency.
  Workload workload = matmul_workload(matmul, DataType::fp8);
  const Estimate slowdown = slowdown_near(workload).widened(0.15);
  workload.group.form.type = type;
  return slowdown * workload.baseline_us(rates_, sms_);
}

Estimate CostModel::convolution(const Convolution& conv, Form form) const {
  if (form.type == DataType::fp32 && !conv.depthwise()) form.layout = Layout::channels_first;
  Estimate total;
  if (conv.forward) total += predict(convolution_workload(conv, Pass::forward, form));
  if (conv.data_gradient) total += predict(convolution_workload(conv, Pass::data, form));
  if (conv.weight_gradient) total += predict(convolution_workload(conv, Pass::weight, form));
  // Of convolutions with groups, only plain 2D depthwise ones were measured.
  const bool measured = conv.groups == 1 || (conv.depthwise() && conv.kernel.size() == 2 && !conv.dilated());
  return measured ? total : total.widened(0.4);
}

Estimate CostModel::attention(const Attention& attention, Pass pass, DataType type) const {
  return predict(attention_workload(attention, pass, type));
}

Estimate CostModel::streaming(Family family, const Sizes& dims, Pass pass, Form form) const {
  if (family != Family::batch_norm && family != Family::pooling) pass = Pass::forward;
  return predict(streaming_workload(family, dims, pass, form));
}

Estimate CostModel::typical_ratio(Family family, Form before, Form after) const {
  if (family == Family::matmul) {
    return ratio_over(measurements().typical_matmuls, [&](const Matmul& problem) {
      return matmul(problem, after.type) / matmul(problem, before.type);
    });
  }
  if (family == Family::convolution) {
    return ratio_over(measurements().typical_convolutions, [&](const Convolution& problem) {
      return convolution(problem, after) / convolution(problem, before);
    });
  }
  return ratio_over(measurements().typical_activations, [&](const Sizes& dims) {
    return streaming(family, dims, Pass::forward, after) / streaming(family, dims, Pass::forward, before);
  });
}

Estimate CostModel::typical_padding_ratio(DataType type, int alignment) const {
  return ratio_over(measurements().typical_matmuls, [&](const Matmul& aligned) {
    Matmul odd = aligned;
    odd.n += alignment;
    return matmul(aligned, type) / matmul(odd, type);
  });
}

double CostModel::limit_us(const Convolution& conv, DataType type) const {
  const double elements = conv.input_elements() + conv.output_elements() + conv.weight_elements();
  const double tflops = conv.depthwise() ? rates_.fp32_tflops : rates_.tflops(type);
  return std::max(conv.flops() / (tflops * 1e6),
                  conv.passes() * elements * bytes_per_element(type) / (rates_.memory_gbs * 1e3));
}

bool CostModel::measured_on_this_architecture() const {
  return architecture_ == measurements().architecture;
}

double CostModel::transfer_spread() const {
  return std::hypot(measured_on_this_architecture() ? 0.0 : 0.25, stand_in_.empty() ? 0.0 : 0.2);
}

}  // namespace tensorpath
