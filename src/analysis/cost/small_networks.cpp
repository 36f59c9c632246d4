#include "analysis/cost/small_networks.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/data_table.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"

namespace tensorpath {

SmallNetworks::SmallNetworks(std::string_view file) {
  const auto number = [](std::string_view cell) { return parse_number<double>(cell).value_or(0); };
  for (const DataRow& cells : data_rows(file)) {
    const std::vector<std::string_view> values = split(cells[1], ' ');
    if (cells[0] == "input") {
      inputs_.push_back({values[0], number(values[1]), number(values[2])});
    } else if (cells[0] == "network") {
      networks_.emplace_back();
    } else if (cells[0] == "layer") {
      networks_.back().emplace_back();
    } else {
      Unit& unit = networks_.back().back().emplace_back();
      for (const std::string_view cell : values) unit.push_back(number(cell) / 1000);
    }
  }
}

std::vector<double> SmallNetworks::outputs_for(const Features& features) const {
  std::vector<double> given;
  given.reserve(inputs_.size());
  for (const auto& [feature, low, high] : inputs_) {
    const double value = features.at(feature);
    if (low == high) {
      given.push_back(value == low ? 1 : 0);
      continue;
    }
    const double above = std::log1p(std::clamp(value, low, high)) - std::log1p(low);
    given.push_back((4 * above / (std::log1p(high) - std::log1p(low))) - 2);
  }
  std::vector<double> means(networks_.front().back().size());
  for (const std::vector<Layer>& network : networks_) {
    std::vector<double> values = given;
    for (const Layer& layer : network) {
      std::vector<double> next;
      next.reserve(layer.size());
      for (const Unit& unit : layer) {
        const double sum =
            std::inner_product(values.begin(), values.end(), unit.begin() + 1, unit[0]);
        next.push_back(&layer == &network.back() ? sum : sum / (1 + std::exp(-sum)));
      }
      values = std::move(next);
    }
    for (std::size_t i = 0; i < means.size(); ++i)
      means[i] += values[i] / static_cast<double>(networks_.size());
  }
  return means;
}

}  // namespace tensorpath
