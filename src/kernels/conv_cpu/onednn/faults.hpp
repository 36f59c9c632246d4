#pragma once

#include <algorithm>
#include <string_view>

#include "core/base/text.hpp"
#include "kernels/common/task.hpp"

// The layers on which the random tests found oneDNN 3.13 wrong, on a Xeon with AMX and on an EPYC
// with AVX-512.
namespace tensorpath::conv::host {

/// Whether a tap meets only padding, an output only padding, or in a data gradient an input no tap;
/// or an axis has one input and several taps. On such layers its bf16 kernels leave results
/// unwritten, read scratch that they never wrote, or write past their buffers.
inline bool has_idle_parts(const Task& task) {
  return std::ranges::any_of(task.layer.axes, [&](const Axis& a) {
    const Index last = ((a.out - 1) * a.stride) - a.pad;
    const bool gaps =
        (a.stride > 1 && (a.dilation > 1 || a.taps < a.stride)) || last + a.span() < a.in;
    return last < 0 || a.span() - a.pad > a.in || a.pad >= a.span() || last >= a.in ||
           a.in < std::max(a.stride, a.dilation) || (a.in == 1 && a.taps > 1) ||
           (gaps && task.pass == Pass::data_gradient);
  });
}

/// Whether to pass over the kernel of this name for the next one.
inline bool is_faulty(const Task& task, std::string_view name) {
  if (task.pass != Pass::weight_gradient) return false;
  const auto any_over_1 = [&](Index Axis::* setting) {
    return std::ranges::any_of(task.layer.axes, [&](const Axis& a) { return a.*setting > 1; });
  };
  // It writes past its scratchpad.
  if (contains(name, "1x1") && any_over_1(&Axis::stride)) return true;
  // On some wide images it adds memory from beyond them.
  if (contains(name, "jit_bf16:") && any_over_1(&Axis::dilation)) return true;
  // Every result is wrong.
  const bool overhangs =
      std::ranges::any_of(task.layer.axes, [](const Axis& a) { return a.span() > a.in; });
  return (contains(name, "jit:avx512") || contains(name, "jit_bf16:")) &&
         (overhangs ||
          (any_over_1(&Axis::dilation) && (task.layer.groups > 1 || any_over_1(&Axis::stride))));
}

/// These multiply parts of their scratchpad that they never wrote by zero, such as the partner of
/// an odd channel.
inline bool needs_cleared_scratchpad(const Task& task) {
  const Index summed = task.pass == Pass::forward ? task.layer.in : task.layer.out;
  return task.type == Type::bf16 && (task.pass == Pass::weight_gradient || summed % 2 != 0);
}

}  // namespace tensorpath::conv::host
