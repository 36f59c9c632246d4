// The host's side of kernels/definition.cuh, and of the files that every convolution has with it.

#include <bit>

#include "core/base/numbers.hpp"
#include "kernels/common/source.hpp"

namespace tensorpath::conv {
namespace {

template <typename Enum>
std::string enum_constant(std::string_view type, std::string_view name, Enum value) {
  return fmt::format("constexpr auto {} = static_cast<{}>({});\n", name, type,
                     static_cast<int>(value));
}

std::string flag_constants(std::initializer_list<std::pair<std::string_view, bool>> list) {
  std::string text;
  for (const auto& [name, value] : list)
    text += fmt::format("constexpr bool {} = {};\n", name, value);
  return text;
}

std::string step_constants(const Task& task) {
  const Before& before = task.before;
  const After& after = task.after;
  Point upsampling{1, 1, 1, 1};
  Point margins{};
  for (int i = 0; i < task.rank; ++i) {
    upsampling[4 - task.rank + i] = value_on(before.upsampling, i, 1);
    if (before.padding != PaddingMode::zeros)
      margins[4 - task.rank + i] = value_on(task.problem.padding, i, 0);
  }
  return constants({{"INPUT_CHANNELS", task.problem.in_channels},
                    {"RESULT_CHANNELS", task.result_channels()},
                    {"SECOND_CHANNELS", before.second_channels},
                    {"SECOND_FRAMES", before.second_frames}},
                   "i64") +
         flag_constants({{"PREPARES", task.prepares()},
                         {"GATES", task.gates()},
                         {"CHANGES_INPUT", task.changes_input()},
                         {"RESIDUAL", after.residual}}) +
         array_constant("UPSAMPLING", upsampling) +
         fmt::format("constexpr i64 MARGINS[4] = {{{}}};\n", fmt::join(margins, ", ")) +
         enum_constant("PaddingMode", "PADDING", before.padding) +
         enum_constant("Per", "SCALE", before.scale) +
         enum_constant("Activation", "ACTIVATION_BEFORE", before.activation) +
         enum_constant("ChannelNorm", "NORM", after.norm) +
         enum_constant("Activation", "ACTIVATION_AFTER", after.activation) +
         enum_constant("Per", "STATISTICS", after.statistics) +
         fmt::format(
             "constexpr float SLOPE_BEFORE = {:a}F, SLOPE_AFTER = {:a}F, EPSILON = {:a}F;\n",
             before.slope, after.slope, after.epsilon);
}

}  // namespace

Index plain_bias_offset(const Task& task) {
  return round_up(task.layer.weight_elements() * task.element_bytes(), 256);
}

Index plain_packed_bytes(const Task& task) {
  if (task.pass == Pass::weight_gradient) return 0;
  return plain_bias_offset(task) + (task.bias ? task.result_channels() * task.element_bytes() : 0);
}

void add_definition(Recipe& recipe, const Task& task, const Correlation& tiled) {
  const Correlation& layer = task.layer;
  const KernelSizes& sizes = recipe.shape.sizes;
  recipe.compiled_sizes = task.coverage.any_size ? sizes.opened(tiled) : sizes;
  recipe.body +=
      fmt::format("{}#define COMPILED_SIZES {}\n{}static_assert(sizeof(Launch) == {});\n{}",
                  step_constants(task),
                  fmt::join(std::bit_cast<KernelSizes::Flat>(recipe.compiled_sizes), ", "),
                  data::launch_cuh, sizeof(LaunchArguments), data::pointwise_cuh);
  recipe.body +=
      fmt::format("namespace definition {{\n{}{}{}}}\n{}", axes_constant(layer, "AxisOf<i64>"),
                  constants({{"PASS", static_cast<Index>(task.pass)},
                             {"FRAME_AXIS", 4 - task.rank},
                             {"GROUPS", layer.groups},
                             {"IN", layer.in},
                             {"OUT", layer.out},
                             {"WEIGHT_IN_STRIDE", layer.weight_in_stride},
                             {"WEIGHT_OUT_STRIDE", layer.weight_out_stride},
                             {"PLAIN_AT", round_up(recipe.packed_bytes, 256)},
                             {"BIAS_AT", plain_bias_offset(task) / task.element_bytes()}},
                            "i64"),
                  flag_constants({{"TRANSPOSED", task.problem.transposed},
                                  {"WEIGHTS_CHANNELS_LAST", task.layout == Layout::channels_last},
                                  {"X_CHANNELS_LAST", task.x_layout == Layout::channels_last},
                                  {"Y_CHANNELS_LAST", task.y_layout == Layout::channels_last}}),
                  data::definition_cuh);
}

void add_definition_and_weights(Recipe& recipe, const Task& task, const Correlation& tiled) {
  add_definition(recipe, task, tiled);
  recipe.packed_bytes = round_up(recipe.packed_bytes, 256) + plain_packed_bytes(task);
}

void add_weight_sums(Recipe& recipe, Index sums) {
  recipe.body += constants({{"SUMS", sums}, {"FINISH_RUNS", finish_runs(sums)}});
  recipe.body += data::weight_sums_cuh;
}

void add_statistics(Recipe& recipe, const Task& task, bool mends) {
  if (!task.has_statistics()) return;
  recipe.body += constants({{"FINISH_THREADS", recipe.shape.finish.threads}}) +
                 flag_constants({{"MENDS_SUMS", mends}});
  recipe.body += data::statistics_cuh;
}

}  // namespace tensorpath::conv
