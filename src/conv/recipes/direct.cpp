#include <algorithm>

#include "base/numbers.hpp"
#include "conv/recipes/source.hpp"

namespace tensorpath::conv {

Index plain_bias_offset(const Task& task) {
  return round_up(task.layer.weight_elements() * task.element_bytes(), 256);
}

Index plain_packed_bytes(const Task& task) {
  if (task.pass == Pass::weight_gradient) return 0;
  return plain_bias_offset(task) + (task.bias ? task.result_channels() * task.element_bytes() : 0);
}

Sketches sketch_direct(const Task& task, const Target& target, Instructions instructions) {
  const auto make = [=] {
    const Correlation& layer = task.layer;
    Recipe recipe = start_recipe("direct", task, target, instructions);
    recipe.macros += fmt::format("#define PASS {}\n", static_cast<int>(task.pass));
    recipe.body += axes_constant(layer, "AxisOf<i64>");
    recipe.body += constants({{"CHANNELS_LAST", task.layout == Layout::channels_last ? 1 : 0},
                              {"GROUPS", layer.groups},
                              {"IN", layer.in},
                              {"OUT", layer.out},
                              {"IN_CHANNEL_STRIDE", layer.in_channel_stride},
                              {"OUT_CHANNEL_STRIDE", layer.out_channel_stride},
                              {"WEIGHT_IN_STRIDE", layer.weight_in_stride},
                              {"WEIGHT_OUT_STRIDE", layer.weight_out_stride},
                              {"BIAS_AT", plain_bias_offset(task) / task.element_bytes()},
                              {"RESULTS", task.result_elements()}},
                             "i64");
    recipe.body += data::direct_cuh;
    const bool reduces = task.pass == Pass::weight_gradient;
    recipe.convolve = strided_grid(task.result_elements() * (reduces ? 256 : 1), target);
    recipe.convolve.shared_bytes = reduces ? 1024 : 0;
    recipe.packed_bytes = plain_packed_bytes(task);
    return recipe;
  };
  return std::vector<Sketch>{{.configuration = "from the definition", .recipe = make}};
}

Recipe bias_relu_recipe(const Task& task) {
  const Target any{.sms = 256};
  Recipe recipe = start_recipe("bias_relu", task, any, Instructions::cuda_cores);
  const Correlation& layer = task.layer;
  recipe.body +=
      constants({{"RESULTS", task.result_elements()},
                 {"CHANNELS", task.result_channels()},
                 {"CHANNEL_STRIDE",
                  task.pass == Pass::forward ? layer.out_channel_stride : layer.in_channel_stride}},
                "u64");
  recipe.body += data::bias_relu_cuh;
  recipe.convolve = strided_grid(divide_up(task.result_elements(), task.chunk()), any);
  return recipe;
}

}  // namespace tensorpath::conv
