// Brings a box of one channel of a channels-first tensor into shared memory, with zeros for
// whatever lies outside the tensor.

template <typename Shape>
constexpr INLINE int row_offset(u32 row) {
  return row * Shape::box.row_pitch + row / Shape::box.skewed_rows * Shape::box.skew;
}

/// Starts to load what the tile of outputs at `out` needs.
template <typename Shape, int THREADS>
INLINE void load_channel_box(const Launch& launch, u32 start, const Element* tensor, u32 channel,
                             const Point& out) {
  constexpr ChannelBox box = Shape::box;
  constexpr int UNITS = box.extent[3] / box.vector;
  constexpr int COUNT = box.extent[0] * box.extent[1] * box.extent[2] * UNITS;
  tensor += channel * (box.of_output ? launch.out_channel_stride() : launch.in_channel_stride());
#pragma unroll 4
  for (u32 index = thread_index(); index < COUNT; index += THREADS) {
    const u32 row = index / UNITS;
    const u32 plane = row / box.extent[2];
    const Point inside{
        {static_cast<int>(plane / box.extent[1]), static_cast<int>(plane % box.extent[1]),
         static_cast<int>(row % box.extent[2]), static_cast<int>(index % UNITS * box.vector)}};
    const Element* source = tensor;
    bool valid = true;
#pragma unroll
    for (int axis = 0; axis < 4; ++axis) {
      const int first =
          box.of_output ? out.at[axis] : out.at[axis] * AXES[axis].stride - AXES[axis].pad;
      const int at = first - (axis == 3 ? box.lead : 0) + inside.at[axis];
      valid &= within(at, box.of_output ? launch.out(axis) : launch.in(axis));
      source += at * (box.of_output ? launch.out_stride(axis) : launch.in_stride(axis));
    }
    const u32 target = start + plane * box.plane_pitch + row_offset<Shape>(inside.at[2]) +
                       inside.at[3] * ELEMENT_BYTES;
    if constexpr (box.vector * ELEMENT_BYTES == 2) {
      store_shared<Element>(target, valid ? load_global(source) : 0);
    } else {
      copy_async<most(box.vector * ELEMENT_BYTES, 4)>(target, valid ? source : tensor, valid);
    }
  }
}
