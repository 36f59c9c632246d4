#pragma once

#include <nanobind/ndarray.h>

#include <memory>
#include <vector>

#include "calls.hpp"
#include "tensorpath/numerics.hpp"

// Matrices that tensorpath._numerics has made dense fp32.
namespace tensorpath::python {

using DenseMatrix =
    nanobind::ndarray<const float, nanobind::ndim<2>, nanobind::c_contig, nanobind::device::cpu>;

inline numerics::MatrixView matrix_view(const DenseMatrix& matrix) {
  return {matrix.shape(0), matrix.shape(1), {matrix.data(), matrix.size()}};
}

inline nanobind::ndarray<nanobind::numpy, float> as_array(std::size_t rows, std::size_t columns,
                                                          Result<std::vector<float>> result) {
  using Values = std::vector<float>;
  auto values = std::make_unique<Values>(value_or_raise("InputError", std::move(result)));
  const nanobind::capsule owner(values.get(),
                                [](void* gone) noexcept { delete static_cast<Values*>(gone); });
  return {values.release()->data(), {rows, columns}, owner};
}

}  // namespace tensorpath::python
