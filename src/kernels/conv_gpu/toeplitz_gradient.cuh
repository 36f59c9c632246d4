// The weight gradient of a depthwise layer on channels-first tensors.
//
// A unit is a run of 8 columns of dy, in one plane of the tile. A product sums, over 16 units, 16
// columns of x times the unit's 8 of dy, and each tap of the width is a diagonal of its result. A
// warp walks down ROWS rows, and keeps those of dy in registers, so that one load of x serves
// ROW_TAPS taps of the height. Its job is one tap of the depth, those of the height, and one window
// of 16 columns. A thread block has one channel.

constexpr int THREADS = JOBS * SHARERS * 32;
constexpr int RUNS = TILE[3] / 8;
constexpr int UNITS = TILE[0] * TILE[1] * RUNS;
constexpr int SEGMENTS = TILE[2] / ROWS;
constexpr int RANGES = divide_up(AXES[2].taps, ROW_TAPS);
constexpr int TAPS = AXES[1].taps * AXES[2].taps * AXES[3].taps;

/// A word of dy holds two units. Those past the tile's last are made 0.
INLINE u32 mask_from(int unit) { return unit >= UNITS ? 0 : unit + 1 == UNITS ? 0xffff : ~0U; }

INLINE void multiply(float (&sums)[ROW_TAPS][4], u32 x_rows, u32 y_rows, int own_unit) {
  constexpr Axis height = AXES[2];
  u32 y[ROWS][2];
#pragma unroll
  for (int row = 0; row <= (ROWS - 1) * height.stride + (ROW_TAPS - 1) * height.dilation; ++row) {
    u32 x[4];
    bool loaded = false;
#pragma unroll
    for (int tap = 0; tap < ROW_TAPS; ++tap) {
      const int reach = row - tap * height.dilation;
      if (reach < 0 || reach % height.stride != 0 || reach / height.stride >= ROWS) continue;
      u32* const own = y[reach / height.stride];
      if (tap == 0) {
        load_matrices<2, true>(own, y_rows + reach / height.stride * Gradient::box.row_pitch);
        if constexpr (UNITS % 16 != 0) {
          own[0] &= mask_from(own_unit);
          own[1] &= mask_from(own_unit + 8);
        }
      }
      if (!loaded) load_matrices<4, true>(x, x_rows + row * Input::box.row_pitch);
      loaded = true;
      mma(sums[tap], x, own);
    }
  }
}

/// A tap's diagonal, from the sums that all the warps have left in shared memory.
INLINE float diagonal_of(int tap) {
  const int row_tap = tap / AXES[3].taps % AXES[2].taps;
  const int first_job = (tap / AXES[3].taps / AXES[2].taps * RANGES + row_tap / ROW_TAPS) * WINDOWS;
  float sum = 0;
#pragma unroll 1
  for (int sharer = 0; sharer < SHARERS; ++sharer) {
#pragma unroll
    for (int column = 0; column < 8; ++column) {
      const u32 at =
          Input::box.lead + tap % AXES[3].taps * AXES[3].dilation + column * AXES[3].stride;
      const u32 product = (sharer * JOBS + first_job + at / 16) * ROW_TAPS + row_tap % ROW_TAPS;
      sum += load_shared<float>(product * 512 + (at % 8 * 4 + column / 2) * 16 + at % 16 / 8 * 8 +
                                column % 2 * 4);
    }
  }
  return sum;
}

RESIDENT_KERNEL(THREADS, RESIDENT)
convolve(GRID_CONSTANT TensorMaps, GRID_CONSTANT Launch launch, const Element* x, const Element* dy,
         Element*, float* partial) {
  const u32 channel = static_cast<u32>(block_index()) % CHANNELS;
  const int cta = static_cast<u32>(block_index()) / CHANNELS;
  const u32 lane = thread_index() % 32;
  const u32 warp = uniform(thread_index() / 32);
  const u32 job = warp % JOBS;
  const u32 job_offset =
      job / WINDOWS / RANGES * AXES[1].dilation * Input::box.plane_pitch +
      job / WINDOWS % RANGES * ROW_TAPS * AXES[2].dilation * Input::box.row_pitch +
      job % WINDOWS * 32 + lane / 8 % 2 * 16;

  float sums[ROW_TAPS][4] = {};
#pragma unroll 1
  for (int item = cta; item < launch.items(); item += launch.ctas()) {
    u32 index = item;
    Point out;
#pragma unroll
    for (int axis = 3; axis >= 0; --axis) out.at[axis] = launch.take_tile(index, axis) * TILE[axis];
    load_channel_box<Input, THREADS>(launch, 0, x, channel / BLOCKING.out, out);
    load_channel_box<Gradient, THREADS>(launch, Y_AT, dy, channel, out);
    commit_copies();
    wait_for_copies<0>();
    sync_block();
#pragma unroll 1
    for (u32 piece = warp / JOBS; piece < divide_up(UNITS, 16) * SEGMENTS; piece += SHARERS) {
      const int first_unit = piece / SEGMENTS * 16;
      const u32 first_row = piece % SEGMENTS * ROWS;
      const u32 x_unit = least(first_unit + lane / 16 * 8 + lane % 8, UNITS - 1);
      const u32 y_unit = least(first_unit + lane % 16, UNITS - 1);
      const u32 plane =
          x_unit / RUNS / TILE[1] * Input::box.extent[1] + x_unit / RUNS % TILE[1] * AXES[1].stride;
      multiply(sums,
               job_offset + plane * Input::box.plane_pitch +
                   first_row * AXES[2].stride * Input::box.row_pitch +
                   x_unit % RUNS * 16 * AXES[3].stride,
               Y_AT + y_unit / RUNS * Gradient::box.plane_pitch +
                   first_row * Gradient::box.row_pitch + y_unit % RUNS * 16,
               first_unit + lane % 4 * 2);
    }
    sync_block();
  }

#pragma unroll
  for (int tap = 0; tap < ROW_TAPS; ++tap)
    store_shared((warp * ROW_TAPS + tap) * 512 + lane * 16, words_of(sums[tap]));
  sync_block();
  partial += (static_cast<i64>(cta) * CHANNELS + channel) * CHANNEL_SUMS;
#pragma unroll 1
  for (int tap = thread_index(); tap < CHANNEL_SUMS; tap += THREADS)
    store_global(partial + tap, tap < TAPS ? diagonal_of(tap) : 0.0F);
}

INLINE i64 weight_of(u32 index) {
  const u32 channel = index / CHANNEL_SUMS;
  u32 tap = index % CHANNEL_SUMS;
  if (tap >= TAPS) return -1;
  i64 at = channel / BLOCKING.out * BLOCKING.weight_group_stride +
           channel % BLOCKING.out * BLOCKING.weight_out_stride;
#pragma unroll
  for (int axis = 3; axis > 0; --axis) {
    at += tap % AXES[axis].taps * AXES[axis].weight_stride;
    tap /= AXES[axis].taps;
  }
  return at;
}
