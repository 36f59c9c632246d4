// Brings a box of one channel of a channels-first tensor into shared memory, with zeros for
// whatever lies outside the tensor.

template <typename Shape>
constexpr INLINE int row_offset(u32 row) {
  return row * Shape::box.row_pitch + row / Shape::box.skewed_rows * Shape::box.skew;
}

/// How threads share a box. They lie in a grid over it, which takes steps along one axis, since
/// finding a thread's first address costs as much as eight such steps.
struct BoxWalk {
  int grid[4];
  int axis, steps;

  constexpr INLINE int threads() const { return grid[0] * grid[1] * grid[2] * grid[3]; }
};

constexpr INLINE BoxWalk cheapest_walk(ChannelBox box, int threads) {
  BoxWalk best{};
  int least_cost = 1 << 30;
  for (int axis = 0; axis < 3; ++axis) {
    for (int along = 1; along <= box.extent[axis]; ++along) {
      BoxWalk walk{{box.extent[0], box.extent[1], box.extent[2], box.extent[3] / box.vector},
                   axis,
                   divide_up(box.extent[axis], along)};
      walk.grid[axis] = along;
      const int cost = divide_up(walk.threads(), threads) * (8 + walk.steps);
      if (cost < least_cost) best = walk, least_cost = cost;
      if (walk.threads() > 8 * threads) break;
    }
  }
  return best;
}

/// Starts to load what the tile of outputs at `out` needs.
template <typename Shape, int THREADS>
INLINE void load_channel_box(const Launch& launch, u32 start, const Element* tensor, u32 channel,
                             const Point& out) {
  constexpr ChannelBox box = Shape::box;
  constexpr BoxWalk walk = cheapest_walk(box, THREADS);
  const auto size = [&](int axis) { return box.of_output ? launch.out(axis) : launch.in(axis); };
  const auto stride = [&](int axis) {
    return box.of_output ? launch.out_stride(axis) : launch.in_stride(axis);
  };
  tensor += channel * (box.of_output ? launch.out_channel_stride() : launch.in_channel_stride());
#pragma unroll 1
  for (u32 number = thread_index(); number < walk.threads(); number += THREADS) {
    Point inside, at;
    const Element* source = tensor;
    bool exists = true;
    u32 rest = number;
#pragma unroll
    for (int axis = 3; axis >= 0; --axis) {
      inside.at[axis] = (axis > 0 ? rest % walk.grid[axis] : rest) * (axis == 3 ? box.vector : 1);
      rest /= walk.grid[axis];
      const int first =
          box.of_output ? out.at[axis] : out.at[axis] * AXES[axis].stride - AXES[axis].pad;
      at.at[axis] = first - (axis == 3 ? box.lead : 0) + inside.at[axis];
      source += at.at[axis] * stride(axis);
      if (axis != walk.axis) exists &= within(at.at[axis], size(axis));
    }
    constexpr int APART = walk.grid[walk.axis];
    constexpr int UNROLL = least(walk.steps, 32);
#pragma unroll UNROLL
    for (int step = 0; step < walk.steps; ++step) {
      Point here = inside;
      here.at[walk.axis] += step * APART;
      if ((step + 1) * APART > box.extent[walk.axis] && here.at[walk.axis] >= box.extent[walk.axis])
        break;
      const bool valid = exists && within(at.at[walk.axis] + step * APART, size(walk.axis));
      const Element* from = source + step * APART * stride(walk.axis);
      const u32 target = start + (here.at[0] * box.extent[1] + here.at[1]) * box.plane_pitch +
                         row_offset<Shape>(here.at[2]) + here.at[3] * ELEMENT_BYTES;
      if constexpr (box.vector * ELEMENT_BYTES == 2) {
        store_shared<Element>(target, valid ? load_global(from) : 0);
      } else {
        copy_async<most(box.vector * ELEMENT_BYTES, 4)>(target, from, valid);
      }
    }
  }
}
