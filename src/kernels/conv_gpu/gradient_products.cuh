// One warp's products for the weight gradient: its strips of x, transposed, times its octets of dy
// at each shift. A step sums over STEP pixels of the tile.

constexpr int STEP = 2 * CHUNK;
/// Octets of sums beside each pair of strips: those of the first shift, and then of the next.
constexpr int COLUMNS = SHIFTS * OUT_OCTETS;

/// Bytes in dy's box from one shift to the next.
constexpr int SHIFT_PITCH = Gradient::box.row_bytes * Gradient::box.extent[3] *
                            (SHIFT_AXIS == 1 ? Gradient::box.extent[2] : 1);

/// Where a box keeps the `run`th 8 pixels of the tile.
template <typename Shape>
INLINE u32 run_offset(u32 run) {
  constexpr Box box = Shape::box;
  u32 offset = run % (TILE[3] / 8) * 8 * box.row_bytes;
  run /= TILE[3] / 8;
  int pitch = box.row_bytes;
#pragma unroll
  for (int axis = 2; axis >= 0; --axis) {
    pitch *= box.extent[axis + 1];
    offset += (axis > 0 ? run % TILE[axis] : run) * pitch;
    run /= TILE[axis];
  }
  return offset;
}

/// TMA permutes the chunks of a long row by the row's address.
template <typename Shape>
INLINE u32 swizzled(u32 offset) {
  return offset ^ (offset >> 3 & (Shape::box.row_bytes - 16));
}

/// Where dy's box keeps the first pixel of a column of sums, for the job that starts at `first`.
INLINE u32 column_offset(u32 first, u32 column) {
  constexpr Box box = Gradient::box;
  const u32 byte = (first + column % OUT_OCTETS) * 8 * ELEMENT_BYTES;
  return Y_AT + column / OUT_OCTETS * SHIFT_PITCH + byte / box.row_bytes * box.slab_bytes +
         byte % box.row_bytes;
}

struct Operands {
  int lane;
  u32 first_octet;

#if ELEMENT_TYPE != TF32
  /// Pixels in x's box from a step's first run to its second, or 0 if that differs between steps.
  static constexpr int NEXT_RUN = TILE[3] % 16 == 0                  ? 8
                                  : TILE[3] == 8 && TILE[2] % 2 == 0 ? Input::box.extent[3]
                                                                     : 0;
  u32 x_starts[PAIRS];

  INLINE Operands(int job, int own_lane) : lane(own_lane), first_octet(uniform(JOB_OCTETS[job])) {
#pragma unroll
    for (int pair = 0; pair < PAIRS; ++pair) {
      x_starts[pair] = STRIPS[(job * PAIRS + pair) * 2 + lane / 8 % 2].offset +
                       (lane % 8 + lane / 16 * NEXT_RUN) * Input::box.row_bytes;
    }
  }

  INLINE void load_x(u32* to, u32 stage, int step, int pair) const {
    const u32 first = stage + run_offset<Input>(step * 2);
    // A choice between the two would be compiled as a branch.
    const u32 apart = NEXT_RUN > 0 ? 0 : stage + run_offset<Input>(step * 2 + 1) - first;
    load_matrices<4, true>(to, swizzled<Input>(first + lane / 16 * apart + x_starts[pair]));
  }

  INLINE void load_y(u32* to, u32 stage, int step) const {
    const u32 row = stage + run_offset<Gradient>(step * 2) + lane % 16 * Gradient::box.row_bytes;
#pragma unroll
    for (int column = 0; column < COLUMNS; column += 2) {
      const bool both = column + 1 < COLUMNS;
      const u32 at =
          swizzled<Gradient>(row + column_offset(first_octet, both ? column + lane / 16 : column));
      if (both) {
        load_matrices<4, true>(to + column * 2, at);
      } else {
        load_matrices<2, true>(to + column * 2, at);
      }
    }
  }
#else
  u32 x_starts[PAIRS * 2];

  /// ldmatrix transposes only 16-bit elements, so these go one by one. The order of pixels in a sum
  /// is free: lanes take every other one, which leaves the banks between to an octet's second slab.
  INLINE int own_word(int slab_bytes) const {
    return lane / 16 * slab_bytes + lane % 4 * 32 + lane / 4 % 4 * 4;
  }

  INLINE Operands(int job, int own_lane) : lane(own_lane), first_octet(JOB_OCTETS[job]) {
#pragma unroll
    for (int i = 0; i < PAIRS * 2; ++i)
      x_starts[i] = STRIPS[job * PAIRS * 2 + i].offset + own_word(Input::box.slab_bytes);
  }

  INLINE void load_x(u32* to, u32 stage, int step, int pair) const {
    const u32 run = stage + run_offset<Input>(step);
#pragma unroll
    for (int i = 0; i < 4; ++i)
      to[i] = load_shared<u32>(run + x_starts[pair * 2 + i % 2] + i / 2 * 16);
  }

  INLINE void load_y(u32* to, u32 stage, int step) const {
    const u32 run = stage + run_offset<Gradient>(step) + own_word(Gradient::box.slab_bytes);
#pragma unroll
    for (int i = 0; i < COLUMNS * 2; ++i)
      to[i] = load_shared<u32>(run + column_offset(first_octet, i / 2) + i % 2 * 16);
  }
#endif
};

using Sums = float[PAIRS][COLUMNS * 4];

#if INSTRUCTIONS == WGMMA
/// Adds BATCH steps from `first` on. The four warps of a warpgroup have the same octets of dy,
/// which wgmma reads from shared memory by itself.
INLINE void multiply(Sums& sums, const Operands& operands, u32 stage, int first) {
  constexpr Box box = Gradient::box;
  constexpr int NEXT_RUN = 8 * box.row_bytes;
  constexpr int NEXT_ROW = PRODUCT_OCTETS > OUT_OCTETS ? SHIFT_PITCH : box.slab_bytes;
  u32 x[BATCH][PAIRS][4];
#pragma unroll
  for (int i = 0; i < BATCH * PAIRS; ++i)
    operands.load_x(x[i / PAIRS][i % PAIRS], stage, first + i / PAIRS, i % PAIRS);
  const auto pin_all = [&] {
#pragma unroll
    for (int i = 0; i < PAIRS * COLUMNS * 4; ++i) pin(sums[i / (COLUMNS * 4)][i % (COLUMNS * 4)]);
  };
  pin_all();
  wgmma_fence();
#pragma unroll
  for (int step = 0; step < BATCH; ++step) {
    const u32 run = stage + run_offset<Gradient>((first + step) * 2);
#pragma unroll
    for (int column = 0; column < COLUMNS; column += PRODUCT_OCTETS) {
      const u32 at = run + column_offset(operands.first_octet, column);
      const u64 y = box.row_bytes == 16 ? describe_matrix(at, 0, NEXT_RUN, NEXT_ROW, 16)
                                        : describe_matrix(at, 0, NEXT_ROW, NEXT_RUN, box.row_bytes);
#pragma unroll
      for (int pair = 0; pair < PAIRS; ++pair)
        wgmma_over_rows<PRODUCT_OCTETS * 8>(sums[pair] + column * 4, x[step][pair], y);
    }
  }
  wgmma_commit();
  wgmma_wait<0>();
  pin_all();
}
#else
INLINE void multiply(Sums& sums, const Operands& operands, u32 stage, int step) {
  u32 y[COLUMNS * 2];
  operands.load_y(y, stage, step);
#pragma unroll
  for (int pair = 0; pair < PAIRS; ++pair) {
    u32 x[4];
    operands.load_x(x, stage, step, pair);
#pragma unroll
    for (int column = 0; column < COLUMNS; ++column)
      mma(sums[pair] + column * 4, x, y + column * 2);
  }
}
#endif
