#include "analysis/cost/cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "analysis/cost/measurements.hpp"
#include "hardware/catalogue/catalogue.hpp"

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

  [[nodiscard]] double weights() const { return weights_; }
  [[nodiscard]] Estimate result() const {
    const double mean = sum_ / weights_;
    return {std::exp(mean), std::sqrt(std::max(0.0, (squares_ / weights_) - (mean * mean)))};
  }

 private:
  double weights_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

using Points = std::vector<Measurements::Point>;

const Points& points_of(const Workload& workload) {
  static const Points none;
  const auto group = measurements().groups.find(workload.group);
  return group == measurements().groups.end() ? none : group->second;
}

Estimate slowdown_near(const Workload& workload, const Points& points) {
  constexpr std::size_t neighbours = 8;
  constexpr double least_spread = 0.08;  // neighbours can agree by luck
  if (points.empty()) return Estimate::guess(2);
  std::vector<std::pair<double, const Measurements::Point*>> nearest;
  for (const Measurements::Point& point : points) {
    double squares = 0;
    for (std::size_t i = 0; i < point.place.size(); ++i) {
      squares += (point.place[i] - workload.place[i]) * (point.place[i] - workload.place[i]);
    }
    nearest.emplace_back(squares, &point);
  }
  const std::size_t kept = std::min(neighbours, nearest.size());
  std::ranges::partial_sort(nearest, nearest.begin() + static_cast<std::ptrdiff_t>(kept));
  nearest.resize(kept);
  const auto weight = [](double squares) { return std::pow(squares + 0.3, -2); };
  LogAverage average;
  for (const auto& [squares, point] : nearest) average.add(point->log_slowdown, weight(squares));
  // Far from every measurement, their agreement says less.
  const double remoteness = std::min(0.4, 0.1 * std::sqrt(nearest.front().first));
  const double spread = std::hypot(average.result().spread(), least_spread, remoteness);
  Estimate slowdown(average.result().us(), 0);
  for (const auto& [squares, point] : nearest) {
    slowdown.add_error(point->shape, spread * std::sqrt(weight(squares) / average.weights()));
  }
  return slowdown;
}

/// For each shape measured in both forms, its slowdown in one over that in the other.
Points slowdown_ratios(const Points& before, const Points& after) {
  Points ratios;
  for (const Measurements::Point& point : after) {
    const auto twin =
        std::ranges::lower_bound(before, point.shape, {}, &Measurements::Point::shape);
    if (twin != before.end() && twin->shape == point.shape)
      ratios.push_back({point.place, point.shape, point.log_slowdown - twin->log_slowdown});
  }
  return ratios;
}

std::vector<Pass> passes_of(const Convolution& conv) {
  std::vector<Pass> passes;
  if (conv.forward) passes.push_back(Pass::forward);
  if (conv.data_gradient) passes.push_back(Pass::data);
  if (conv.weight_gradient) passes.push_back(Pass::weight);
  return passes;
}

/// Of convolutions with groups, only plain 2D depthwise ones were measured.
Estimate doubt_if_unmeasured(const Convolution& conv, const Estimate& estimate) {
  const bool measured =
      conv.groups == 1 || (conv.depthwise() && conv.kernel.size() == 2 && !conv.dilated());
  return measured ? estimate : estimate.widened(0.4);
}

template <typename Problems, typename Ratio>
Estimate ratio_over(const Problems& problems, Ratio ratio) {
  LogAverage average;
  for (const auto& problem : problems) average.add(std::log(ratio(problem).us()));
  return average.result().widened(0.5);  // the real shape may be small, thin or misaligned
}

/// The model's efficiencies are shares of rated peaks. These are the shares that probe measured on
/// an H100, as docs/results.md has them.
Rates as_rated(Rates measured) {
  measured.memory_gbs /= 0.95;
  measured.fp32_tflops /= 0.98;
  measured.tf32_tflops /= 0.80;
  measured.fp16_tflops /= 0.84;
  measured.fp8_tflops /= 0.85;
  measured.int8_tops /= 0.87;
  return measured;
}

}  // namespace

std::optional<CostModel> CostModel::for_device(const Device& device, OwnConvolutionTime own_time) {
  if (device.recorded_elsewhere) return std::nullopt;
  const std::optional<Device> rated = device.rates ? device : slice_of_listed(device);
  if (!rated || !rated->rates) return std::nullopt;
  CostModel model(*rated, rated->rates_are_measured ? as_rated(*rated->rates) : *rated->rates);
  if (!device.rates) model.whole_gpu_ = rated->name;
  model.own_time_ = own_time;
  return model;
}

Estimate CostModel::predict(const Workload& workload) const {
  return slowdown_near(workload, points_of(workload)) * workload.baseline_us(rates_, sms_);
}

Estimate CostModel::matmul(const Matmul& matmul, DataType type) const {
  if (type != DataType::int8) return predict(matmul_workload(matmul, type));
  // int8 moves the same bytes as fp8, so it borrows fp8's measured efficiency.
  Workload workload = matmul_workload(matmul, DataType::fp8);
  const Estimate slowdown = slowdown_near(workload, points_of(workload)).widened(0.15);
  workload.group.form.type = type;
  return slowdown * workload.baseline_us(rates_, sms_);
}

Estimate CostModel::convolution(const Convolution& conv, Form form) const {
  Estimate total;
  for (const Pass pass : passes_of(conv)) total += predict(convolution_workload(conv, pass, form));
  return doubt_if_unmeasured(conv, total);
}

std::optional<HardTime> CostModel::hard_convolution(const Convolution& conv, DataType type,
                                                    Way way) const {
  // TF32 does nothing for a depthwise layer.
  const bool is_measured =
      is_16_bit(type) || type == DataType::tf32 || (type == DataType::fp32 && conv.depthwise());
  if (!is_measured || !conv.forward || conv.passes() > 1 || hardship_of(conv) == Hardship::none)
    return std::nullopt;
  return hard_layer_time(conv, type, way, limit_us(conv, type));
}

Estimate CostModel::attention(const Attention& attention, Pass pass, DataType type) const {
  return predict(attention_workload(attention, pass, type));
}

Estimate CostModel::streaming(Family family, const Sizes& dims, Pass pass, Form form) const {
  return predict(streaming_workload(family, dims, pass, form));
}

Estimate CostModel::ratio(const Workload& before, const Workload& after) const {
  return slowdown_near(after, slowdown_ratios(points_of(before), points_of(after))) *
         (after.baseline_us(rates_, sms_) / before.baseline_us(rates_, sms_));
}

Estimate CostModel::streaming_ratio(Family family, const Sizes& dims, Pass pass, Form before,
                                    Form after) const {
  return ratio(streaming_workload(family, dims, pass, before),
               streaming_workload(family, dims, pass, after));
}

Estimate CostModel::convolution_ratio(const Convolution& conv, Form before, Form after) const {
  Estimate after_us;
  double before_us = 0;
  for (const Pass pass : passes_of(conv)) {
    const Workload from = convolution_workload(conv, pass, before);
    const double pass_us = predict(from).us();
    before_us += pass_us;
    after_us += ratio(from, convolution_workload(conv, pass, after)) * pass_us;
  }
  return doubt_if_unmeasured(conv, after_us * (1 / before_us));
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
    return streaming_ratio(family, dims, Pass::forward, before, after);
  });
}

Estimate CostModel::typical_padding_ratio(DataType type, int alignment) const {
  return ratio_over(measurements().typical_matmuls, [&](const Matmul& aligned) {
    Matmul odd = aligned;
    odd.n += alignment;
    return matmul(aligned, type) / matmul(odd, type);
  });
}

std::optional<Estimate> CostModel::own_convolution(const Convolution& conv, DataType type) const {
  if (own_time_ == nullptr || architecture_ != own_convolution_architecture) return std::nullopt;
  const std::optional<Estimate> there = own_time_(conv, type);
  if (!there) return std::nullopt;
  // Of the two peaks, scale by the one that this GPU lacks more.
  const Rates& measured = measurements().rates;
  return *there * std::max(measured.fp16_tflops / rates_.fp16_tflops,
                           measured.memory_gbs / rates_.memory_gbs);
}

Estimate CostModel::own_normalization(double bytes) const {
  // From bench/calibration/normalization.py; see docs/internals/estimates.md.
  constexpr double fixed_us = 3;
  constexpr double share_of_bandwidth = 0.79;
  return {fixed_us + (limit_us(bytes) / share_of_bandwidth), 0.14};
}

double CostModel::limit_us(const Convolution& conv, DataType type) const {
  const double elements = conv.input_elements() + conv.output_elements() + conv.weight_elements();
  const double tflops = conv.depthwise() ? rates_.fp32_tflops : rates_.tflops(type);
  return std::max(conv.flops() / (tflops * 1e6),
                  limit_us(conv.passes() * elements * bytes_per_element(type)));
}

bool CostModel::measured_on_this_architecture() const {
  return architecture_ == measurements().architecture;
}

double CostModel::transfer_spread() const {
  return std::hypot(measured_on_this_architecture() ? 0.0 : 0.25, whole_gpu_.empty() ? 0.0 : 0.2);
}

}  // namespace tensorpath
