#pragma once

#include <functional>
#include <string>

#include "model/op.hpp"

namespace tensorpath::fix {

/// A constant tensor whose data is worked out only when the model is saved, so that a rewrite can
/// be judged without it.
struct Weights {
  Sizes dims;
  int element = 0;                     ///< ONNX's number for its type.
  std::function<std::string()> bytes;  ///< Row-major. Throws InputError.
};

/// 0 for a type that is not a whole number of bytes wide, or not known.
std::size_t element_bytes(int element);
/// fp16, bf16, fp32 or fp64.
bool is_real(int element);
/// Rounded to the nearest of such a type.
std::string encoded(double value, int element);

Weights filled(Sizes dims, int element, double value);
/// Zeros, but for a one at each position that `ones` gives.
Weights selector(Sizes dims, int element, std::function<Sizes()> ones);
Weights reshaped(Weights weights, Sizes dims);
/// Of a matrix.
Weights transposed(const Weights& weights);
/// `size` entries along `axis` from `start` on, with `fill` for those past the end.
Weights resized(const Weights& weights, std::size_t axis, std::int64_t start, std::int64_t size,
                double fill = 0);

}  // namespace tensorpath::fix
