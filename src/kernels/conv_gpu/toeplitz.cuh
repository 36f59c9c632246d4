// Depthwise convolution of channels-first tensors, as products with banded matrices.
//
// A depthwise layer has no sum over channels, but its sum along the width is a product of input
// rows with a Toeplitz matrix of one row of taps. A thread block loads one channel's box. A warp
// then takes 16 rows and RUNS runs of 8 columns, and with them the next STACK - 1 rows below each,
// so that a row that it has loaded serves several taps of the height.

constexpr int THREADS = WARPS * 32;
constexpr int PER_WORD = 4 / ELEMENT_BYTES;
/// Chunks from one run's first input to the next run's.
constexpr int ADVANCE = 8 * AXES[3].stride / CHUNK;
constexpr int ROW_CHUNKS = divide_up((RUNS - 1) * ADVANCE + BAND, 2) * 2;
constexpr int STACKS = TILE[2] / STACK;
constexpr int ROWS = TILE[0] * TILE[1] * STACKS;
constexpr int STRIPS = TILE[3] / (8 * RUNS);
/// Every entry of the band is a word of one row of taps with zeros around it, so that row is all
/// that is stored.
constexpr int TABLE_WORDS = BAND * CHUNK + 7 * AXES[3].stride;
constexpr int BIAS_WORD = AXES[1].taps * AXES[2].taps * TABLE_WORDS;
constexpr int PACKED_BYTES = divide_up(BIAS_WORD + 1, 4) * 16;

/// Adds one input plane's share.
INLINE void multiply(float (&sums)[STACK][RUNS][4], u32 rows, u32 table) {
  constexpr Axis height = AXES[2];
  u32 band[height.taps][BAND];
#pragma unroll
  for (int row = 0; row <= (STACK - 1) * height.stride + (height.taps - 1) * height.dilation;
       ++row) {
    u32 a[ROW_CHUNKS * 2];
    bool loaded = false;
#pragma unroll
    for (int level = 0; level < STACK; ++level) {
      const int reach = row - level * height.stride;
      if (reach < 0 || reach % height.dilation != 0 || reach / height.dilation >= height.taps)
        continue;
      const int tap = reach / height.dilation;
#pragma unroll
      for (int chunk = 0; chunk < ROW_CHUNKS; chunk += 2) {
        if (!loaded) load_matrices<4>(a + chunk * 2, rows + row_offset<Plane>(row) + chunk * 16);
      }
      loaded = true;
#pragma unroll
      for (int k = 0; k < BAND; ++k) {
        if (level == 0)
          band[tap][k] = load_shared<u32>(table + (tap * TABLE_WORDS + k * CHUNK) * 4);
      }
#pragma unroll
      for (int k = 0; k < BAND; ++k) {
#pragma unroll
        for (int run = 0; run < RUNS; ++run) {
          // Two chunks go into one instruction where ldmatrix left them side by side.
          const int chunk = run * ADVANCE + k;
          if (chunk % 2 == 0 && k + 1 < BAND) {
            mma(sums[level][run], a + chunk * 2, band[tap] + k);
          } else if (chunk % 2 == 0 || k == 0) {
            mma_half(sums[level][run], a + chunk * 2, band[tap][k]);
          }
        }
      }
    }
  }
}

/// The sums of a thread's results as they are stored, and of their squares.
struct ChannelMoments {
  float sum = 0, squares = 0;

  INLINE void add(const Unit<STORE_VECTOR>& results) {
#pragma unroll
    for (int i = 0; i < STORE_VECTOR; ++i) {
      const float value = element_of<STORE_VECTOR>(results, i);
      sum += value;
      squares += value * value;
    }
  }

  /// Writes the warp's totals as one record of statistics.cuh.
  INLINE void write(float* records, i64 tile, u32 channel) const {
    const Words<2> totals{bits_of(sum_of_lanes<32>(sum)), bits_of(sum_of_lanes<32>(squares))};
    const i64 record = tile * WARPS + thread_index() / 32;
    if (thread_index() % 32 == 0) store_global(records + (record * CHANNELS + channel) * 2, totals);
  }
};

/// Through the warp's staging area, so that stores are wide and in address order.
INLINE void store(const Launch& launch, float (&sums)[STACK][RUNS][4], Element* output,
                  const Point& out, int first_row, int first_column, ChannelMoments& moments) {
  constexpr int UNITS = 8 * RUNS / STORE_VECTOR;
  const u32 lane = thread_index() % 32;
  const u32 staging = STAGING_AT + thread_index() / 32 * 16 * STAGING_PITCH;
#pragma unroll
  for (int level = 0; level < STACK; ++level) {
#pragma unroll
    for (int i = 0; i < RUNS * 4; i += PER_WORD) {
      const int column = i / 4 * 8 + lane % 4 * 2 + i % 2;
      store_shared(staging + (i % 4 / 2 * 8 + lane / 4) * STAGING_PITCH + column * ELEMENT_BYTES,
                   narrow_word<RELU>(sums[level][i / 4] + i % 4));
    }
    sync_warp();
#pragma unroll
    for (u32 start = 0; start < 16 * UNITS; start += 32) {
      const u32 row = first_row + (start + lane) / UNITS;
      const u32 column = (start + lane) % UNITS * STORE_VECTOR;
      const u32 inside[4] = {row / STACKS / TILE[1], row / STACKS % TILE[1],
                             row % STACKS * STACK + level, first_column + column};
      Element* target = output;
      bool valid = start + lane < 16 * UNITS && row < ROWS;
#pragma unroll
      for (int axis = 0; axis < 4; ++axis) {
        const int at = out.at[axis] + inside[axis];
        valid &= at < launch.out(axis);
        target += at * launch.out_stride(axis);
      }
      if (valid) {
        const auto results = load_shared<Unit<STORE_VECTOR>>(
            staging + (row - first_row) * STAGING_PITCH + column * ELEMENT_BYTES);
        store_global(target, results);
        if constexpr (STATISTICS != Per::none) moments.add(results);
      }
    }
    sync_warp();
  }
}

INLINE void mend_tile(const Launch& launch, const Element* input, const unsigned char* packed,
                      Element* output, u32 channel, const Point& out) {
#pragma unroll 1
  for (u32 number = thread_index(); number < TILE[0] * TILE[1] * TILE[2] * TILE[3];
       number += THREADS) {
    u32 pixel = number;
    i64 index = channel * launch.out_channel_stride();
    bool exists = true;
#pragma unroll
    for (int axis = 3; axis >= 0; --axis) {
      const int at = out.at[axis] + pixel % TILE[axis];
      pixel /= TILE[axis];
      index += at * launch.out_stride(axis);
      exists &= at < launch.out(axis);
    }
    if (exists) definition::mend(launch, input, packed, output, index);
  }
}

RESIDENT_KERNEL(THREADS, RESIDENT)
convolve(GRID_CONSTANT TensorMaps, GRID_CONSTANT Launch launch, const Element* input,
         const unsigned char* packed, Element* output, float* records) {
  u32 index = block_index();
  Point out;
#pragma unroll
  for (int axis = 3; axis > 0; --axis) out.at[axis] = launch.take_tile(index, axis) * TILE[axis];
  const u32 channel = index % CHANNELS;
  out.at[0] = index / CHANNELS * TILE[0];
  load_channel_box<Plane, THREADS>(launch, 0, input, channel / BLOCKING.out, out);
  copy_plain<PACKED_BYTES, THREADS>(WEIGHTS_AT, packed + static_cast<i64>(channel) * PACKED_BYTES,
                                    thread_index());
  commit_copies();
  wait_for_copies<0>();
  sync_block();

  const u32 lane = thread_index() % 32;
  const float bias = load_shared<float>(WEIGHTS_AT + BIAS_WORD * 4);
  Knobs knobs;
  load_knobs_after<1>(&knobs, launch, channel);
  Watch watch;
  ChannelMoments moments;
#pragma unroll 1
  for (u32 job = thread_index() / 32; job < divide_up(ROWS, 16) * STRIPS; job += WARPS) {
    const int first_row = job / STRIPS * 16;
    const int first_column = job % STRIPS * 8 * RUNS;
    const u32 row = least(first_row + lane % 16, ROWS - 1);
    const u32 plane =
        row / STACKS / TILE[1] * Plane::box.extent[1] + row / STACKS % TILE[1] * AXES[1].stride;
    const u32 rows = plane * Plane::box.plane_pitch +
                     row % STACKS * row_offset<Plane>(STACK * AXES[2].stride) +
                     first_column * AXES[3].stride * ELEMENT_BYTES + lane / 16 * 16;
    const u32 table = WEIGHTS_AT + (lane % 4 * PER_WORD + (7 - lane / 4) * AXES[3].stride) * 4;
    float sums[STACK][RUNS][4];
#pragma unroll
    for (int i = 0; i < STACK * RUNS * 4; ++i) sums[i / 4 / RUNS][i / 4 % RUNS][i % 4] = bias;
#pragma unroll 1
    for (int tap = 0; tap < AXES[1].taps; ++tap) {
      multiply(sums, rows + tap * AXES[1].dilation * Plane::box.plane_pitch,
               table + tap * AXES[2].taps * TABLE_WORDS * 4);
    }
    // What is not finite spoils a whole row or column of a product, so a diagonal tells.
#pragma unroll
    for (int i = 0; i < STACK * RUNS; ++i)
      watch.see(sums[i / RUNS][i % RUNS][0], sums[i / RUNS][i % RUNS][3]);
#pragma unroll
    for (int i = 0; i < STACK * RUNS * 4; ++i) {
      float& sum = sums[i / 4 / RUNS][i / 4 % RUNS][i % 4];
      sum = concluded(sum, knobs);
    }
    store(launch, sums, output + channel * launch.out_channel_stride(), out, first_row,
          first_column, moments);
  }
  if constexpr (STATISTICS != Per::none) {
    const u32 tiles = launch.count(1) * launch.count(2) * launch.count(3);
    moments.write(records, index / CHANNELS * tiles + (block_index() - index * tiles), channel);
  }
  if (any_in_block(watch.is_alarmed())) mend_tile(launch, input, packed, output, channel, out);
}

KERNEL(256) pack(const Element* weights, const Element* bias, unsigned char* packed) {
  definition::keep_weights(weights, bias, packed);
  constexpr Blocking b = BLOCKING;
  constexpr int WORDS = PACKED_BYTES / 4;
#pragma unroll 1
  for (i64 at = block_index() * 256 + thread_index(); at < static_cast<i64>(CHANNELS) * WORDS;
       at += block_count() * 256) {
    const int channel = at / WORDS;
    const int word = at % WORDS;
    const Element* taps = weights + b.weight_start + channel / b.out * b.weight_group_stride +
                          channel % b.out * b.weight_out_stride +
                          word / TABLE_WORDS / AXES[2].taps * AXES[1].weight_stride +
                          word / TABLE_WORDS % AXES[2].taps * AXES[2].weight_stride;
    u32 bits = BIAS && word == BIAS_WORD ? bits_of(widen(load_global(bias + channel))) : 0;
#pragma unroll
    for (int i = 0; i < PER_WORD; ++i) {
      const int reach = word % TABLE_WORDS + i - 7 * AXES[3].stride - Plane::box.lead;
      const int tap = reach / AXES[3].dilation;
      if (word < BIAS_WORD && reach >= 0 && reach % AXES[3].dilation == 0 && tap < AXES[3].taps)
        bits |= static_cast<u32>(as_operand(load_global(taps + tap * AXES[3].weight_stride)))
                << 16 * i;
    }
    store_global(packed + at * 4, bits);
  }
}
