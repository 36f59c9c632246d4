#include "fix/weights.hpp"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/float_formats.hpp"
#include "base/numbers.hpp"

namespace tensorpath::fix {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX stores its data so");

template <typename Number>
std::string bytes_in(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::size_t entries_in(const Sizes& dims) { return static_cast<std::size_t>(product(dims)); }

}  // namespace

std::size_t element_bytes(int element) {
  using Tensor = onnx::TensorProto;
  switch (element) {
    case Tensor::BOOL:
    case Tensor::INT8:
    case Tensor::UINT8:
      return 1;
    case Tensor::FLOAT16:
    case Tensor::BFLOAT16:
    case Tensor::INT16:
    case Tensor::UINT16:
      return 2;
    case Tensor::FLOAT:
    case Tensor::INT32:
    case Tensor::UINT32:
      return 4;
    case Tensor::DOUBLE:
    case Tensor::INT64:
    case Tensor::UINT64:
      return 8;
    default:
      return 0;
  }
}

bool is_real(int element) {
  return element == onnx::TensorProto::FLOAT16 || element == onnx::TensorProto::BFLOAT16 ||
         element == onnx::TensorProto::FLOAT || element == onnx::TensorProto::DOUBLE;
}

std::string encoded(double value, int element) {
  if (element == onnx::TensorProto::DOUBLE) return bytes_in(value);
  if (element == onnx::TensorProto::FLOAT) return bytes_in(static_cast<float>(value));
  const numerics::Type half =
      element == onnx::TensorProto::FLOAT16 ? numerics::Type::fp16 : numerics::Type::bf16;
  return bytes_in(static_cast<std::uint16_t>(numerics::round_to(half, value)));
}

Weights filled(Sizes dims, int element, double value) {
  const auto bytes = [dims, value, one = encoded(value, element)] {
    std::string all(entries_in(dims) * one.size(), '\0');
    if (value == 0) return all;
    for (std::size_t at = 0; at < all.size(); at += one.size()) one.copy(&all[at], one.size());
    return all;
  };
  return {std::move(dims), element, bytes};
}

Weights selector(Sizes dims, int element, std::function<Sizes()> ones) {
  const auto bytes = [dims, ones = std::move(ones), one = encoded(1, element)] {
    std::string all(entries_in(dims) * one.size(), '\0');
    for (const std::int64_t at : ones())
      one.copy(&all[static_cast<std::size_t>(at) * one.size()], one.size());
    return all;
  };
  return {std::move(dims), element, bytes};
}

Weights reshaped(Weights weights, Sizes dims) {
  weights.dims = std::move(dims);
  return weights;
}

Weights transposed(const Weights& weights) {
  const auto bytes = [weights] {
    const std::string from = weights.bytes();
    const std::size_t width = element_bytes(weights.element);
    const auto rows = static_cast<std::size_t>(weights.dims[0]);
    const auto columns = static_cast<std::size_t>(weights.dims[1]);
    std::string to(from.size(), '\0');
    for (std::size_t row = 0; row < rows; ++row) {
      for (std::size_t column = 0; column < columns; ++column)
        std::memcpy(&to[((column * rows) + row) * width], &from[((row * columns) + column) * width],
                    width);
    }
    return to;
  };
  return {{weights.dims[1], weights.dims[0]}, weights.element, bytes};
}

Weights resized(const Weights& weights, std::size_t axis, std::int64_t start, std::int64_t size,
                double fill) {
  Sizes dims = weights.dims;
  dims[axis] = size;
  const auto bytes = [=] {
    const std::string from = weights.bytes();
    std::string to = filled(dims, weights.element, fill).bytes();
    const auto split = dims.begin() + static_cast<std::ptrdiff_t>(axis);
    const std::size_t entry = entries_in({split + 1, dims.end()}) * element_bytes(weights.element);
    const auto span = [&](std::int64_t entries) {
      return static_cast<std::size_t>(entries) * entry;
    };
    const std::int64_t old_size = weights.dims[axis];
    const std::size_t rows = entries_in({dims.begin(), split});
    for (std::size_t row = 0; row < rows; ++row)
      from.copy(&to[row * span(size)], span(std::min(size, old_size - start)),
                (row * span(old_size)) + span(start));
    return to;
  };
  return {dims, weights.element, bytes};
}

}  // namespace tensorpath::fix
