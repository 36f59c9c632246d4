#include "kernels/norm/fold.hpp"

namespace tensorpath::data {
extern const std::string_view fold_cuh;
}

namespace tensorpath::layers {

Result<ProgramRecipe> fold_recipe(conv::Type type, const conv::GpuTarget& target) {
  conv::Recipe code = start_recipe("fold", type, target);
  code.body += data::fold_cuh;
  return finish_recipe(std::move(code), {{"fold", {.blocks = 1}}});
}

}  // namespace tensorpath::layers
