// The emulator.

#include "tensorpath/numerics.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "bindings.hpp"
#include "matrices.hpp"

namespace tensorpath::python {
namespace {

nanobind::ndarray<nanobind::numpy, float> emulate(
    const DenseMatrix& a, const DenseMatrix& b, const std::optional<DenseMatrix>& c,
    const std::string& device, const std::string& type, const std::string& accumulator,
    const std::string& instruction, unsigned threads) {
  return as_array(a.shape(0), b.shape(1), unlocked([&] {
                    return numerics::emulate_matmul(
                        matrix_view(a), matrix_view(b),
                        c ? matrix_view(*c) : numerics::MatrixView{},
                        {device, type, accumulator, instruction, threads});
                  }));
}

}  // namespace

void bind_numerics(nanobind::module_& module) {
  using nanobind::arg;
  module.def("emulate_matmul", emulate, arg(), arg(), arg().none(), arg(), arg(), arg(), arg(),
             arg());
}

}  // namespace tensorpath::python
