#include "kernels/conv_cpu/weight_sums.hpp"

#include <bit>

#include "kernels/conv_cpu/elements.hpp"
#include "kernels/conv_cpu/phases.hpp"

namespace tensorpath::conv::host {
namespace {

/// Under this, waking the threads takes longer than the work.
constexpr Index floats_worth_sharing = 1 << 14;

}  // namespace

void WeightSums::cut_into(Index wanted) {
  constexpr Index most_slices = 64;
  constexpr Index most_floats = 4 << 20;
  const auto most =
      std::clamp<Index>(std::min(wanted, most_floats / slice_floats()), 1, most_slices);
  slices = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(most)));
}

void WeightSums::add_slices(float* sums, int threads) const {
  if (slices == 1) return;
  constexpr Index piece = 1024;
  const Index size = slice_floats();
#pragma omp parallel for num_threads(threads) if (slices * size > floats_worth_sharing)
  for (Index first = 0; first < size; first += piece) {
    const Index end = std::min(first + piece, size);
    for (Index slice = 1; slice < slices; ++slice) {
      const float* const more = sums + (slice * size);
#pragma omp simd
      for (Index i = first; i < end; ++i) sums[i] += more[i];
    }
  }
}

void WeightSums::write(const float* sums, void* result, const HostRequest& request) const {
  const Task& task = request.task;
  const Correlation& l = layer;
  const auto narrow = request.kernels->narrow[task.type == Type::bf16 ? 1 : 0];
  const Index blocks = divide_up(l.out, block_channels);
  std::vector<Index> taps(l.taps());
  for (Index tap = 0; tap < l.taps(); ++tap) taps[tap] = weight_at(l, tap, 0).value_or(0);
#pragma omp parallel for num_threads(request.threads) if (slice_floats() > floats_worth_sharing)
  for (Index number = 0; number < l.groups * blocks; ++number) {
    const Index group = number / blocks;
    const IndexRange outputs = part_of(l.out, block_channels, number % blocks);
    const Index first = (group * l.weight_group_stride) + (outputs.first * l.weight_out_stride);
    const auto from = [&](Index tap, Index in) {
      return sums + index_of(0, group, (tap * l.in) + in, outputs.first);
    };
    const bool by_inputs = l.weight_in_stride == 1 && l.in > 1;
    if (by_inputs || l.weight_out_stride == 1) {
      for (Index tap = 0; tap < l.taps(); ++tap) {
        void* const to = address_of(result, first + taps[tap], task);
        narrow(by_inputs ? MatrixCopy{from(tap, 0), 1, pitch(), to, l.weight_out_stride,
                                      outputs.count, l.in}
                         : MatrixCopy{from(tap, 0), pitch(), 1, to, l.weight_in_stride, l.in,
                                      outputs.count});
      }
      continue;
    }
    for (Index in = 0; in < l.in; ++in) {
      for (Index tap = 0; tap < l.taps(); ++tap) {
        const float* const row = from(tap, in);
        const Index at = first + taps[tap] + (in * l.weight_in_stride);
        for (Index i = 0; i < outputs.count; ++i)
          set_element(result, at + (i * l.weight_out_stride), task.type, row[i]);
      }
    }
  }
}

}  // namespace tensorpath::conv::host
