#include "kernels/conv_cpu/weight_screen.hpp"

#include "kernels/conv_cpu/phases.hpp"

namespace tensorpath::conv::host {
namespace {

// Ratios of an energy to a gradient's square. Chance takes a few in a hundred past the first, but
// not most of one channel's at one tap. It takes so few past the second that each can be computed
// again.
constexpr float suspicious_ratio = 0x1p16F;
constexpr float lost_ratio = 0x1p36F;

/// Whether one tap of one group is sound, but for the places that it adds to `lost`.
bool screen_tap(const WeightSums& sums, const float* totals, Index group, Index tap,
                std::vector<Index>& lost) {
  const Correlation& l = sums.layer;
  std::vector<int> votes(l.out);
  for (Index in = 0; in < l.in; ++in) {
    const float* const gradients = totals + sums.index_of(0, group, (tap * l.in) + in, 0);
    const float* const energies = totals + sums.index_of(0, group, (l.taps() * l.in) + in, 0);
    const auto exceeds = [&](float ratio, Index out) {
      return ratio * gradients[out] * gradients[out] < energies[out];
    };
    int vote = 0;
    int losses = 0;
    int unbounded = 0;
#pragma omp simd reduction(+ : vote, losses, unbounded)
    for (Index out = 0; out < l.out; ++out) {
      const int own = (exceeds(suspicious_ratio, out) ? 2 : 0) - (energies[out] > 0 ? 1 : 0);
      vote += own;
      votes[out] += own;
      losses += exceeds(lost_ratio, out) ? 1 : 0;
      unbounded += energies[out] <= std::numeric_limits<float>::max() ? 0 : 1;
    }
    if (vote > 0 || unbounded > 0) return false;
    for (Index out = 0; losses > 0 && out < l.out; ++out) {
      if (!exceeds(lost_ratio, out)) continue;
      lost.push_back(weight_at(l, tap, 0).value_or(0) + (group * l.weight_group_stride) +
                     (in * l.weight_in_stride) + (out * l.weight_out_stride));
    }
  }
  return std::ranges::max(votes) <= 0;
}

}  // namespace

std::optional<std::vector<Index>> drowned_weights(const WeightSums& sums, const float* totals,
                                                  int threads) {
  // The definition takes as long for one weight as the exact kernel does for this many.
  constexpr Index slowness = 512;
  const Correlation& l = sums.layer;
  std::vector<Index> lost;
  bool sound = true;
#pragma omp parallel for num_threads(threads) \
    reduction(&& : sound) if (sums.slice_floats() > 1 << 16)
  for (Index number = 0; number < l.groups * l.taps(); ++number) {
    std::vector<Index> own;
    sound = sound && screen_tap(sums, totals, number / l.taps(), number % l.taps(), own);
    if (own.empty()) continue;
#pragma omp critical
    lost.insert(lost.end(), own.begin(), own.end());
  }
  if (!sound || std::ssize(lost) > 1 + (l.weight_elements() / slowness)) return std::nullopt;
  return lost;
}

}  // namespace tensorpath::conv::host
