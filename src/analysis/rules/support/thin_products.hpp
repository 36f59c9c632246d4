#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/rules/support/context.hpp"

namespace tensorpath {

/// A few rows times a matrix of weights, which takes as long as reading the weights does.
struct ThinProduct {
  const Site* site = nullptr;
  const Matmul* shape = nullptr;  ///< Null if only the kernel's name tells that it is thin.
  bool has_narrow_weights = false;

  /// Of one call; 0 without a shape.
  [[nodiscard]] double weight_bytes() const;
};

/// None in training, whose weights cannot be narrowed and whose batch is a matter of learning.
std::vector<ThinProduct> find_thin_products(const Context& context);

/// The same weights under many rows. Each site has a shape.
std::vector<const Site*> find_prefill(const Context& context, const std::vector<ThinProduct>& thin);

/// " They read their weights at 3.9 TB/s, 81.0% of this GPU's bandwidth.", as far as that is known.
std::string describe_bandwidth(const Context& context, const std::vector<ThinProduct>& thin);

/// The time for each token and, where the profile has both, prefill beside decoding. It may be
/// empty.
std::string describe_decoding(const Context& context, const std::vector<ThinProduct>& thin);

}  // namespace tensorpath
