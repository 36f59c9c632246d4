#pragma once

#include <map>
#include <string_view>
#include <vector>

namespace tensorpath {

/// The neural networks of a file under data/, whose outputs are averaged. Its rows are:
///   input FEATURE LOW HIGH   1 if the feature is LOW and HIGH, where those are equal. Else the
///                            logarithm of 1 more than it, from -2 at LOW to 2 at HIGH, and no
///                            further.
///   network, layer           The start of one. All layers but a network's last end in SiLU.
///   unit BIAS WEIGHT...      In thousandths.
class SmallNetworks {
 public:
  using Features = std::map<std::string_view, double>;

  explicit SmallNetworks(std::string_view file);

  /// `features` must have all that the inputs name.
  [[nodiscard]] std::vector<double> outputs_for(const Features& features) const;

 private:
  struct Input {
    std::string_view feature;
    double low = 0;
    double high = 0;
  };
  using Unit = std::vector<double>;
  using Layer = std::vector<Unit>;

  std::vector<Input> inputs_;
  std::vector<std::vector<Layer>> networks_;
};

}  // namespace tensorpath
