#include "kernels/norm/pixel_norm.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/base/numbers.hpp"
#include "kernels/common/source.hpp"

namespace tensorpath::data {
extern const std::string_view pixel_norm_cuh;
}

namespace tensorpath::layers {
namespace {

/// Of one thread. With this many loads under way, the memory is kept busy.
constexpr std::int64_t usual_runs = 4;
/// More would not fit in its registers.
constexpr std::int64_t most_runs = 8;

}  // namespace

std::int64_t PixelNorm::vector() const {
  return std::gcd(channels, type == conv::Type::fp16 || type == conv::Type::bf16 ? 8 : 4);
}

std::int64_t PixelNorm::lanes() const {
  const std::int64_t wanted =
      std::min<std::int64_t>(conv::divide_up(channels / vector(), usual_runs), 32);
  return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(wanted));
}

Result<ProgramRecipe> PixelNorm::recipe(const conv::GpuTarget& target) const {
  if (channels < 1 || channels > most_runs * lanes() * vector())
    return Error{"a pixel's channels must fit in the registers of one warp"};
  conv::Recipe code = start_recipe("pixel_norm", type, target);
  code.body += conv::constants({{"CHANNELS", channels}, {"VECTOR", vector()}, {"LANES", lanes()}});
  code.body += data::pixel_norm_cuh;
  return finish_recipe(std::move(code), {{"pixel_norm", {.blocks = 1}}});
}

std::int64_t PixelNorm::blocks(std::int64_t pixels) const {
  return conv::divide_up(pixels * lanes(), 256);
}

}  // namespace tensorpath::layers
