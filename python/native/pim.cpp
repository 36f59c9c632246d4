// The ReRAM simulator.

#include "tensorpath/pim.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "matrices.hpp"
#include "texts.hpp"

namespace tensorpath::python {
namespace {

using Texts = std::vector<std::string>;

void bind_simulation(nanobind::module_& module) {
  module.def("hardware",
             [](const std::string& preset, const nanobind::bytes& config, const Texts& settings) {
               return pim::Hardware{preset, from_bytes(config), settings};
             });
  module.def("simulate", [](const Paths& paths, const pim::Hardware& hardware, const Texts& sweeps,
                            const Texts& shapes, std::int64_t steps) {
    const Texts files = from_bytes(paths);
    return value_or_raise("InputError", unlocked([&] {
                            return pim::simulate(files, {hardware, sweeps, shapes, {}, steps});
                          }));
  });
  nanobind::class_<pim::Simulation>(module, "Simulation")
      .def("render", [](const pim::Simulation& simulation, std::string_view format, bool all) {
        const RenderOptions options{format_named(format), all};
        return to_bytes(
            value_or_raise("InputError", unlocked([&] { return simulation.render(options); })));
      });
}

void bind_modules(nanobind::module_& module) {
  nanobind::class_<pim::Crossbars>(module, "Crossbars")
      .def("write",
           [](pim::Crossbars& crossbars, const DenseMatrix& weights) {
             if (const auto error = unlocked([&] { return crossbars.write(matrix_view(weights)); }))
               raise_as("InputError", error->message);
           })
      .def("multiply",
           [](pim::Crossbars& crossbars, const DenseMatrix& inputs, std::size_t outputs) {
             return as_array(inputs.shape(0), outputs,
                             unlocked([&] { return crossbars.multiply(matrix_view(inputs)); }));
           });
  module.def("crossbars", [](const pim::Hardware& hardware, std::uint64_t seed) {
    return value_or_raise("InputError", pim::Crossbars::make(hardware, seed));
  });
  module.def("matmul", [](const DenseMatrix& a, const DenseMatrix& b, const std::string& type) {
    return as_array(a.shape(0), b.shape(1),
                    unlocked([&] { return pim::matmul(matrix_view(a), matrix_view(b), type); }));
  });
  for (const auto& [name, operation] :
       {std::pair("multiply", &pim::multiply), {"add", &pim::add}}) {
    module.def(name, [run = operation](const DenseMatrix& a, const DenseMatrix& b,
                                       const std::string& type) {
      return as_array(a.shape(0), a.shape(1), unlocked([&] {
                        return run(matrix_view(a).values, matrix_view(b).values, type);
                      }));
    });
  }
}

}  // namespace

void bind_pim(nanobind::module_ module) {
  const nanobind::class_<pim::Hardware> hardware(module, "Hardware");
  bind_simulation(module);
  bind_modules(module);
}

}  // namespace tensorpath::python
