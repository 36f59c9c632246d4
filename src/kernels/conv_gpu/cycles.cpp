#include "kernels/conv_gpu/cycles.hpp"

#include <cmath>

// Sizes and rates are the hardware's. A number called an allowance is a judgement, with no
// measurement on record: it only has to rank designs well enough that the best one gets timed.
namespace tensorpath::conv {
namespace {

/// The unit in which data moves to and from L2. `Demand::memory` counts a cycle for each.
constexpr double sector_bytes = 32;

/// Sectors that a run of bytes touches, on average, if it starts at a multiple of its own unit.
double sectors_in(double bytes) {
  // A run that is no whole number of sectors starts, on average, half a sector into one.
  return (bytes + (std::fmod(bytes, sector_bytes) == 0 ? 0 : sector_bytes / 2)) / sector_bytes;
}

/// The instructions for one value.
double instructions_of(Activation activation) {
  return std::array{0, 1, 2, 5, 16, 5}.at(static_cast<std::size_t>(activation));
}

/// The same for all that a block does to one result.
double epilogue_instructions(const Task& task) {
  return instructions_of(task.after.activation) + (task.after.residual ? 2 : 0) +
         (task.after.norm != ChannelNorm::none ? 4 : 0) + (task.has_statistics() ? 4 : 0) +
         (task.gates() ? 4 + instructions_of(task.before.activation) : 0);
}

}  // namespace

Demand& Demand::add(const Demand& other, double times) {
  shared += other.shared * times;
  memory += other.memory * times;
  issue += other.issue * times;
  return *this;
}

double Demand::cycles() const { return overlapped(overlapped(shared, memory), issue); }

// The 4-norm: equal demands take 1.19 times as long as one, as overlap is never perfect.
double overlapped(double a, double b) { return std::sqrt(std::hypot(a * a, b * b)); }

double memory_floor(const Task& task, const GpuTarget& target) {
  const Correlation& layer = task.layer;
  return static_cast<double>(layer.in_elements() + layer.out_elements()) * task.element_bytes() /
         memory_bytes_per_cycle / target.sms;
}

Demand product_demand(Instructions instructions, Index tiles, Index columns) {
  const auto m = static_cast<double>(tiles);
  const auto n = static_cast<double>(columns);
  // Luo et al. (arXiv 2501.12084) measured these rates; operands come at 128 bytes a cycle.
  // wgmma computes for n / 2 cycles, or waits for its operands if those take longer: 16 cycles for
  // a tile's 64 rows of 32 bytes, and n / 4 for the weights. 4 to issue it is an allowance.
  if (instructions == Instructions::wgmma)
    return {.shared = m * std::max(n / 2, 16 + (n / 4)), .issue = 4 * m};
  // mma.sync reaches about 64% of wgmma's rate, so 0.5 becomes 0.78, and each of the four warps
  // reads the weights for itself, so n / 4 becomes n. A warp issues one product for each 8 columns
  // of a tile, at two cycles each, one load for each tile, and one for each 16 columns of weights.
  return {.shared = std::max(0.78 * m * n, (16 * m) + n), .issue = (m * n / 4) + m + (n / 16)};
}

Demand load_demand(const Box& box, Index threads) {
  const auto pixels = static_cast<double>(box.pixels());
  const auto elements = static_cast<double>(box.elements());
  const auto channels = elements / static_cast<double>(box.fold);
  const double pixel_bytes = channels * box.element_bytes;
  const auto pitch = static_cast<double>(box.stride[3] * box.step[3] * box.element_bytes);
  const auto run = static_cast<double>(box.extent[3]);
  // A chunk is 16 bytes of a pixel. A cycle for 16 of them is an allowance for writing the box.
  Demand demand{.shared = pixels * static_cast<double>(box.chunks) / 16};
  if (box.channel_stride > 1) {
    // Channels first: each channel's row is a run of its own, plus 1 sector for its ragged ends.
    demand.memory =
        pixels / run * channels * ((run * std::min(pitch, sector_bytes) / sector_bytes) + 1);
  } else {
    demand.memory = pixels / run * std::min(run * sectors_in(pixel_bytes), sectors_in(run * pitch));
  }
  const auto rounds = static_cast<double>(divide_up(box.pixels(), threads));
  // Every way of copying has an allowance of 40 instructions to find the box and wait for it.
  if (box.copy == CopyMethod::tma) {
    // TMA moves a row at a time, however short. 1.2 cycles for each is an allowance.
    const Index rows =
        box.pixels() * box.chunks * 16 / box.row_bytes() / (box.is_flat() ? box.extent[3] : 1);
    demand.memory = std::max(demand.memory, 1.2 * static_cast<double>(rows));
    demand.issue = 40;
  } else if (box.copy == CopyMethod::async) {
    // 8 copies of 16 bytes fill a cycle's 128. The allowance for a copy, with its address and its
    // bounds, is 14 instructions.
    const Index units = box.pixels() * box.chunks * 16 / box.unit_bytes();
    demand.shared += static_cast<double>(units) / 8;
    demand.issue = 40 + (14 * static_cast<double>(divide_up(units, threads)));
  } else if (box.copy == CopyMethod::transpose) {
    // The data passes through registers: 8 chunks are stored in a cycle, L1 is allowed half a cycle
    // for a sector, and a warp makes 32 loads at once. The allowance for transposing a square is 45
    // instructions, and 8 more for each pixel across it.
    const Index squares = box.row_loads() * box.chunks;
    const auto across = static_cast<double>(box.across);
    demand.shared += (pixels * static_cast<double>(box.chunks) / 8) + (demand.memory / 2) +
                     (static_cast<double>(box.row_loads()) * elements / 32);
    demand.issue = 40 + (static_cast<double>(divide_up(squares, threads)) * (45 + (8 * across)));
  } else {
    // Each of a warp's 32 threads loads one element of its own pixel. That takes a cycle for each
    // cache line touched: one for each row, and 32 * pitch / 128 along the rows. The allowance is
    // 25 instructions for a pixel, and 3 for each element.
    const double lines = std::min(32.0, std::max(1.0, 32 / run) + (pitch / 4));
    demand.shared += pixels / 32 * elements * lines;
    demand.issue = 40 + (rounds * (25 + (3 * elements)));
  }
  return demand;
}

Demand prepare_demand(const Box& box, const Task& task, Index threads) {
  if (!task.prepares()) return {};
  // Each chunk is read and written, 4 of them in a cycle. The allowance is 30 instructions for it.
  const Index chunks = box.pixels() * box.chunks;
  return {.shared = static_cast<double>(chunks) / 4,
          .issue = 20 + (static_cast<double>(divide_up(chunks, threads)) *
                         (30 + (task.chunk() * instructions_of(task.before.activation))))};
}

Demand store_demand(const Correlation& layer, const Task& task, const Blocking& blocking,
                    const Epilogue& epilogue, Index run) {
  const auto channels = static_cast<double>(std::min(blocking.width, blocking.merged * layer.out));
  const double bytes = channels * task.element_bytes();
  const auto side_by_side = static_cast<double>(run);
  // A warpgroup's 128 threads share the tile's 64 pixels, so each has channels / 2 results.
  const double stores =
      channels / 2 /
      static_cast<double>(epilogue.staged_vector > 0 ? epilogue.staged_vector : epilogue.vector);
  double sectors = 64 * sectors_in(bytes);
  if (layer.out_channel_stride > 1) {
    // Channels first. Unless they are staged, a warp stores only 8 adjacent pixels at once.
    const double whole_run = side_by_side * task.element_bytes();
    sectors =
        channels * 64 / side_by_side *
        sectors_in(epilogue.staged_vector > 0 ? whole_run
                                              : std::min(whole_run, 8.0 * task.element_bytes()));
  } else if (blocking.blocks(layer) == 1) {
    sectors = 64 / side_by_side * sectors_in(side_by_side * bytes);
  }
  // 4 sectors fill a cycle's 128 bytes. Staging writes and reads 64 pixels, which is a cycle for
  // each byte of a pixel. The rest are allowances: a stored sector costs 1.5 loaded ones, and a
  // tile 20 instructions, 1 more for each channel, and 3 for a store or 12 for a staged one.
  return {.shared = (sectors / 4) + (epilogue.staged_vector > 0 ? bytes : 0),
          .memory = (task.after.residual || task.gates() ? 2.5 : 1.5) * sectors,
          .issue = 20 + channels + (channels / 2 * epilogue_instructions(task)) +
                   (stores * (epilogue.staged_vector > 0 ? 12 : 3))};
}

}  // namespace tensorpath::conv
