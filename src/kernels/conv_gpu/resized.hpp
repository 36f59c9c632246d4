#pragma once

#include <optional>

#include "kernels/common/rewrite.hpp"
#include "kernels/conv_gpu/box.hpp"

namespace tensorpath::conv {

/// A design that reads one box of the input, at another task's sizes, if its compiled kernel can
/// serve them. Its grid and its estimate are still those of the old sizes.
template <typename Design>
std::optional<Design> resized_design(Design design, const Task& other) {
  const std::optional<Correlation> form = form_like(design.layer, other, design.instructions);
  if (!form || !design.epilogue().fits(design.layer, *form, design.task)) return std::nullopt;
  const std::optional<Box> input = design.box.resized(*form, design.target);
  if (!input) return std::nullopt;
  design.task = other;
  design.layer = *form;
  design.box = *input;
  return design;
}

}  // namespace tensorpath::conv
