#include "conv/recipes/cycles.hpp"

#include <cmath>

namespace tensorpath::conv {
namespace {

constexpr double sector_bytes = 32;

/// Sectors that a run of bytes touches, on average, if it starts at a multiple of its own unit.
double sectors_in(double bytes) {
  return (bytes + (std::fmod(bytes, sector_bytes) == 0 ? 0 : sector_bytes / 2)) / sector_bytes;
}

}  // namespace

Demand& Demand::add(const Demand& other, double times) {
  shared += other.shared * times;
  memory += other.memory * times;
  issue += other.issue * times;
  return *this;
}

double Demand::cycles() const { return overlapped(overlapped(shared, memory), issue); }

double overlapped(double a, double b) { return std::sqrt(std::hypot(a * a, b * b)); }

double memory_floor(const Task& task, const Target& target) {
  constexpr double bytes_per_cycle = 16;
  const Correlation& layer = task.layer;
  return static_cast<double>(layer.in_elements() + layer.out_elements()) * task.element_bytes() /
         bytes_per_cycle / target.sms;
}

Demand product_demand(Instructions instructions, Index tiles, Index columns) {
  const auto m = static_cast<double>(tiles);
  const auto n = static_cast<double>(columns);
  // Luo et al. (arXiv 2501.12084) measured these rates; operands come at 128 bytes a cycle.
  if (instructions == Instructions::wgmma)
    return {.shared = m * std::max(n / 2, 16 + (n / 4)), .issue = 4 * m};
  return {.shared = std::max(0.78 * m * n, (16 * m) + n), .issue = (m * n / 4) + m + (n / 16)};
}

Demand load_demand(const Box& box, Index threads) {
  const auto pixels = static_cast<double>(box.pixels());
  const auto elements = static_cast<double>(box.elements());
  const auto channels = elements / static_cast<double>(box.fold);
  const double pixel_bytes = channels * box.element_bytes;
  const auto pitch = static_cast<double>(box.stride[3] * box.step[3] * box.element_bytes);
  const auto run = static_cast<double>(box.extent[3]);
  Demand demand{.shared = pixels * static_cast<double>(box.chunks) / 16};
  if (box.channel_stride > 1) {
    demand.memory =
        pixels / run * channels * ((run * std::min(pitch, sector_bytes) / sector_bytes) + 1);
  } else {
    demand.memory = pixels / run * std::min(run * sectors_in(pixel_bytes), sectors_in(run * pitch));
  }
  const auto rounds = static_cast<double>(divide_up(box.pixels(), threads));
  if (box.copy == Copy::tma) {
    const Index rows = box.pixels() * box.chunks * 16 / box.row_bytes();
    demand.memory = std::max(demand.memory, 1.2 * static_cast<double>(rows));
    demand.issue = 40;
  } else if (box.copy == Copy::async) {
    const Index units = box.pixels() * box.chunks * 16 / box.unit_bytes();
    demand.shared += static_cast<double>(units) / 8;
    demand.issue = 40 + (14 * static_cast<double>(divide_up(units, threads)));
  } else if (box.copy == Copy::transpose) {
    const Index squares = box.row_loads() * box.chunks;
    const auto across = static_cast<double>(box.across);
    demand.shared += (pixels * static_cast<double>(box.chunks) / 8) + (demand.memory / 2) +
                     (static_cast<double>(box.row_loads()) * elements / 32);
    demand.issue = 40 + (static_cast<double>(divide_up(squares, threads)) * (45 + (8 * across)));
  } else {
    const double lines = std::min(32.0, std::max(1.0, 32 / run) + (pitch / 4));
    demand.shared += pixels / 32 * elements * lines;
    demand.issue = 40 + (rounds * (25 + (3 * elements)));
  }
  return demand;
}

Demand store_demand(const Correlation& layer, const Task& task, const Blocking& blocking,
                    const Epilogue& epilogue, Index run) {
  const auto channels = static_cast<double>(std::min(blocking.width, blocking.merged * layer.out));
  const double bytes = channels * task.element_bytes();
  const auto side_by_side = static_cast<double>(run);
  const double stores =
      channels / 2 /
      static_cast<double>(epilogue.staged_vector > 0 ? epilogue.staged_vector : epilogue.vector);
  double sectors = 64 * sectors_in(bytes);
  if (layer.out_channel_stride > 1) {
    const double whole_run = side_by_side * task.element_bytes();
    sectors =
        channels * 64 / side_by_side *
        sectors_in(epilogue.staged_vector > 0 ? whole_run
                                              : std::min(whole_run, 8.0 * task.element_bytes()));
  } else if (blocking.blocks(layer) == 1) {
    sectors = 64 / side_by_side * sectors_in(side_by_side * bytes);
  }
  return {.shared = (sectors / 4) + (epilogue.staged_vector > 0 ? bytes : 0),
          .memory = 1.5 * sectors,
          .issue = 20 + channels + (stores * (epilogue.staged_vector > 0 ? 12 : 3))};
}

}  // namespace tensorpath::conv
