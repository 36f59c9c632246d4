#include "kernels/common/block.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <type_traits>

namespace tensorpath::conv {
namespace {

bool upsamples(const Before& before) {
  return std::ranges::any_of(before.upsampling, [](Index times) { return times > 1; });
}

bool repeats_border(const Problem& p) {
  for (std::size_t axis = 0; p.before.padding != PaddingMode::zeros && axis < p.input.size();
       ++axis) {
    if (value_on(p.padding, axis, 0) + padding_after_on(p, axis) > 0) return true;
  }
  return false;
}

/// Of a spatial axis, after all but the padding.
Index upsampled_length(const Problem& p, std::size_t axis) {
  return (p.input[axis] + (axis == 0 ? p.before.second_frames : 0)) *
         value_on(p.before.upsampling, axis, 1);
}

std::optional<Error> check_values(const Problem& p) {
  const Before& before = p.before;
  const After& after = p.after;
  if (std::max(before.activation, after.activation) > Activation::snake ||
      std::max(before.scale, after.statistics) > Per::sample ||
      before.padding > PaddingMode::replicate || after.norm > ChannelNorm::layer ||
      after.layout.value_or(p.layout) > Layout::channels_last)
    return Error{"a step before or after the convolution is not one of the listed values"};
  if (!std::isfinite(before.slope) || !std::isfinite(after.slope))
    return Error{"slope must be finite"};
  if (!std::isfinite(after.epsilon) || after.epsilon < 0)
    return Error{fmt::format("epsilon is {}, but must be finite, and 0 or more", after.epsilon)};
  if (before.second_channels < 0 || before.second_channels >= p.in_channels) {
    return Error{fmt::format("second_channels is {}, but must be from 0 to {}",
                             before.second_channels, p.in_channels - 1)};
  }
  if (p.relu && after.activation > Activation::relu)
    return Error{"relu and another activation are both set after the convolution; keep one"};
  for (std::size_t axis = 0; before.padding == PaddingMode::reflect && axis < p.input.size();
       ++axis) {
    const Index padding = std::max(value_on(p.padding, axis, 0), padding_after_on(p, axis));
    if (padding >= upsampled_length(p, axis)) {
      return Error{fmt::format("on spatial axis {}, {} pixels are too few to reflect {}", axis,
                               upsampled_length(p, axis), padding)};
    }
  }
  return std::nullopt;
}

template <auto Member>
ExtraTensor extra(const char* name, Index bytes) {
  using Address = std::remove_reference_t<decltype(Extras{}.*Member)>;
  return {name, bytes, !std::is_same_v<Address, const void*>,
          [](const Extras& extras) -> const void* { return extras.*Member; },
          [](Extras& extras, void* address) { extras.*Member = static_cast<Address>(address); }};
}

}  // namespace

std::optional<Error> check_block(const Problem& problem, Pass pass) {
  if (std::optional<Error> error = check_values(problem)) return error;
  const Before& before = problem.before;
  if (before.second_channels > 0 && before.second_frames > 0)
    return Error{"a second input adds channels or frames, and not both"};
  const bool lengthens = before.second_frames > 0 || upsamples(before) || repeats_border(problem);
  if (problem.transposed && lengthens) {
    return Error{
        "a transposed convolution takes no second frames, upsampling, or padding but zeros"};
  }
  if (pass == Pass::data_gradient && (lengthens || before.second_channels > 0)) {
    return Error{
        "the data gradient does not go back through a second input, upsampling, or padding but "
        "zeros; plan it for the input that those steps make"};
  }
  return std::nullopt;
}

Problem without_before(Problem problem) {
  const bool bordered = repeats_border(problem);
  for (std::size_t axis = 0; axis < problem.input.size(); ++axis) {
    problem.input[axis] = upsampled_length(problem, axis);
    if (bordered)
      problem.input[axis] += value_on(problem.padding, axis, 0) + padding_after_on(problem, axis);
  }
  if (bordered) problem.padding = problem.padding_after = {};
  problem.before = {};
  return problem;
}

void take_steps(Task& task) {
  const Problem& problem = task.problem;
  task.before = problem.before;
  if (!upsamples(task.before)) task.before.upsampling.clear();
  if (!repeats_border(problem)) task.before.padding = PaddingMode::zeros;
  if (task.asked == Pass::data_gradient) task.after.statistics = task.before.scale;
  if (task.asked != Pass::forward) return;
  task.after = problem.after;
  task.relu = problem.relu || task.after.activation == Activation::relu;
  if (task.relu) task.after.activation = Activation::none;
}

std::string block_key(const Task& task) {
  const auto number = [](auto value) { return static_cast<int>(value); };
  const Before& b = task.before;
  const After& a = task.after;
  return fmt::format(
      ", asked {} from {} padded {} {}, before {} {} {} {} {} {} {}, after {} {} {} {} {} {} {}",
      number(task.asked), task.problem.input, task.problem.padding, task.problem.padding_after,
      b.second_channels, b.second_frames, number(b.scale), number(b.activation), b.slope,
      b.upsampling, number(b.padding), a.residual, number(a.norm), a.epsilon, number(a.activation),
      a.slope, number(a.statistics), task.changes_layout());
}

std::vector<ExtraTensor> extras_of(const Task& task) {
  std::vector<ExtraTensor> used;
  if (task.is_plain()) return used;
  const Problem& p = task.problem;
  const Index in_floats = 4 * p.in_channels;
  const Index out_floats = 4 * p.out_channels;
  if (task.joins()) {
    const bool frames = task.before.second_frames > 0;
    Index elements = p.batch * (frames ? p.in_channels : task.before.second_channels);
    for (std::size_t axis = 0; axis < p.input.size(); ++axis)
      elements *= frames && axis == 0 ? task.before.second_frames : p.input[axis];
    used.push_back(extra<&Extras::second>("extras.second", elements * task.element_bytes()));
  }
  if (task.before.scale != Per::none) {
    const Index bytes = in_floats * (task.before.scale == Per::sample ? p.batch : 1);
    used.push_back(extra<&Extras::scale>("extras.scale", bytes));
    used.push_back(extra<&Extras::shift>("extras.shift", bytes));
  }
  if (task.before.activation == Activation::snake)
    used.push_back(extra<&Extras::snake_before>("extras.snake_before", 2 * in_floats));
  const Index result_bytes = task.result_elements() * task.element_bytes();
  if (task.gates()) used.push_back(extra<&Extras::input>("extras.input", result_bytes));
  if (task.after.residual)
    used.push_back(extra<&Extras::residual>("extras.residual", result_bytes));
  if (task.after.norm != ChannelNorm::none) {
    used.push_back(extra<&Extras::norm_scale>("extras.norm_scale", out_floats));
    used.push_back(extra<&Extras::norm_shift>("extras.norm_shift", out_floats));
    used.back().may_be_null = true;
  }
  if (task.after.activation == Activation::snake)
    used.push_back(extra<&Extras::snake_after>("extras.snake_after", 2 * out_floats));
  if (task.has_statistics()) {
    used.push_back(extra<&Extras::statistics>(
        "extras.statistics", 8 * task.statistics_samples() * task.result_channels()));
  }
  return used;
}

}  // namespace tensorpath::conv
