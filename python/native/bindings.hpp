#pragma once

#include <nanobind/nanobind.h>

namespace tensorpath::python {

void bind_reports(nanobind::module_& module);
void bind_temporary_folder(nanobind::module_& module);
void bind_tensors(nanobind::module_& module);
void bind_convolution(nanobind::module_& module);
void bind_numerics(nanobind::module_& module);
void bind_pim(nanobind::module_ module);

/// Plans that take raw addresses, for tensorpath.accelerate.
void bind_kernels(nanobind::module_ module);
void bind_torch_operator(nanobind::module_& module);

}  // namespace tensorpath::python
