#pragma once

#include <string_view>

#include "analysis/classify/classify.hpp"

namespace tensorpath {

/// TorchInductor names a kernel by its kind and the ops that it fuses. Only a `tl.dot` reaches the
/// Tensor Cores, and the name alone does not always say whether there is one, or of which type.
Verdict classify_inductor(std::string_view name, const Launch& launch, const Op* op,
                          const Device& device);

/// A kernel that is known to hold the op's product as a tl.dot. In fp32 that uses Tensor Cores only
/// if TF32 was on, which a trace does not record.
Verdict classify_triton_dot(const Op& op, const Device& device);

}  // namespace tensorpath
