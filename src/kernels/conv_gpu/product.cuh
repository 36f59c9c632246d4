// A warpgroup's sums for TILES tiles of 64 pixels, on wgmma or mma.sync, and their way out.
// Needs TILES, COLUMNS, RELU, VECTOR and STAGED_VECTOR.

/// Where a pixel's results go.
struct Destination {
  i64 offset;
  bool valid;
};

/// From the first of a pixel's channels that this lane owns.
template <typename Value>
INLINE ChannelWalk<Value, FIXED.out_channel_stride> owned_channels(const Launch& launch,
                                                                   Value* pixel, int lane) {
  const i64 stride = launch.out_channel_stride();
  return {pixel + owned_channel(lane % 4, 0) * stride, stride};
}

constexpr int TILE_PITCH = 8 * Input::box.row_bytes;

struct Sums {
  float value[TILES][COLUMNS / 2];

  /// A thread holds two rows of each tile, 8 apart, and a quarter of their columns.
  INLINE float& at(int tile, int half, int owned) {
    return value[tile][owned / 2 * 4 + half * 2 + owned % 2];
  }

  /// Starts the first OWNED columns from the bias.
  template <typename BiasOf>
  INLINE void restart(int lane, BiasOf bias_of) {
#pragma unroll
    for (int owned = 0; owned < OWNED; ++owned) {
      const float bias = BIAS ? bias_of(owned_channel(lane % 4, owned)) : 0;
#pragma unroll
      for (int tile = 0; tile < TILES; ++tile) at(tile, 0, owned) = at(tile, 1, owned) = bias;
    }
  }

#if INSTRUCTIONS == WGMMA
  INLINE void pin_all() {
#pragma unroll
    for (int i = 0; i < TILES * COLUMNS / 2; ++i) pin(value[i / (COLUMNS / 2)][i % (COLUMNS / 2)]);
  }

  INLINE void open() { wgmma_fence(); }
  INLINE void close() { wgmma_commit(); }

  template <int PENDING>
  INLINE void wait() {
    wgmma_wait<PENDING>();
    if constexpr (PENDING == 0) pin_all();
  }

  /// Adds the product of two chunks of pixels, SECOND bytes apart, and their weights to the first
  /// USED columns. A tile is 8 runs of 8 pixels, GROUP_PITCH apart; the next tile is the next runs.
  template <int USED, int GROUP_PITCH>
  INLINE void add(u32 pixels, int offset, int second, u32 weights, int weight_offset, int) {
    const u64 b = describe_matrix(weights, weight_offset, 128, 256, 16);
#pragma unroll
    for (int tile = 0; tile < TILES; ++tile) {
      wgmma<USED>(value[tile],
                  describe_matrix(pixels, offset + tile * TILE_PITCH, second, GROUP_PITCH,
                                  Input::box.row_bytes),
                  b);
    }
  }
#else
  INLINE void pin_all() {}
  INLINE void open() {}
  INLINE void close() {}
  template <int PENDING>
  INLINE void wait() {}

  template <int USED, int GROUP_PITCH>
  INLINE void add(u32 pixels, int offset, int second, u32 weights, int weight_offset, int thread) {
    const int lane = thread % 32;
    const u32 row =
        pixels + (thread / 32 % 4 * 2 + lane / 8 % 2) * GROUP_PITCH + lane % 8 * 16 + offset;
    u32 a[TILES][4];
#pragma unroll
    for (int tile = 0; tile < TILES; ++tile)
      load_matrices<4>(a[tile], row + lane / 16 * second + tile * TILE_PITCH);
#pragma unroll
    for (int column = 0; column < USED; column += 16) {
      const bool both = column + 8 < USED;
      u32 b[4];
      if (both) {
        load_matrices<4>(b, weights + lane * 16 + (weight_offset + column * 32));
      } else {
        load_matrices<2>(b, weights + lane % 16 * 16 + (weight_offset + column * 32));
      }
#pragma unroll
      for (int tile = 0; tile < TILES; ++tile) {
        mma(value[tile] + column / 2, a[tile], b);
        if (both) mma(value[tile] + column / 2 + 4, a[tile], b + 2);
      }
    }
  }
#endif

  /// A pixel that is not finite spoils its whole row of sums, and a weight its whole column, so one
  /// of each tells. `is_loaded(tile, half)` is false for a row made from stale shared memory.
  template <int FIRST, typename IsLoaded>
  INLINE void show(Watch& watch, IsLoaded is_loaded) {
    const auto sum = [&](int tile, int half, int owned) {
      return is_loaded(tile, half) ? at(tile, half, FIRST + least(owned, OWNED - 1)) : 0.0F;
    };
#pragma unroll
    for (int tile = 0; tile < TILES; ++tile) watch.see(sum(tile, 0, 0), sum(tile, 1, 0));
#pragma unroll
    for (int owned = 1; owned < OWNED; owned += 2)
      watch.see(sum(0, 0, owned), sum(0, 0, owned + 1));
  }

  template <int COUNT>
  INLINE Unit<COUNT> results(int tile, int half, int owned) {
    float values[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; ++i) values[i] = at(tile, half, owned + i);
    return narrow_unit<RELU, COUNT>(values);
  }

  /// Stores OWNED columns from FIRST on. `locate(tile, row)` places each of the warp's 16 rows.
  /// Where a thread's own results are too short to fill a sector of memory, they pass through
  /// the warp's `staging` area, and leave in address order.
  template <int FIRST, typename Locate>
  INLINE void store(const Launch& launch, Element* output, const Block& block, u32 staging,
                    int lane, Locate locate) {
    output += block.out_offset(launch);
    if constexpr (STAGED_VECTOR > 0 && FIXED.out_channel_stride != 1) {
      store_rows<FIRST>(launch, output, block, staging, lane, locate);
    } else {
      store_pixels<FIRST>(launch, output, block, staging, lane, locate);
    }
  }

  /// For channels-first results, 16 channels at a time.
  template <int FIRST, typename Locate>
  INLINE void store_rows(const Launch& launch, Element* output, const Block& block, u32 staging,
                         u32 lane, Locate locate) {
    constexpr int COUNT = most(STAGED_VECTOR, 1);
    constexpr int PITCH = TILES * 16 * ELEMENT_BYTES + 16;
    constexpr int PER_CHANNEL = TILES * 16 / COUNT;
#pragma unroll
    for (int first = 0; first < WIDTH; first += 16) {
#pragma unroll
      for (int i = 0; i < 4 * 2 * TILES; ++i) {
        const int owned = i / (2 * TILES);
        if (first / 4 + owned >= OWNED) continue;
        const int run = i % (2 * TILES);
        store_shared(
            staging + (owned * 4 + lane % 4) * PITCH + (run * 8 + lane / 4) * ELEMENT_BYTES,
            results<1>(run % TILES, run / TILES, FIRST + first / 4 + owned));
      }
      sync_warp();
#pragma unroll
      for (int start = 0; start < 16 * PER_CHANNEL; start += 32) {
        if (first + start / PER_CHANNEL >= WIDTH) continue;
        const int channel = (start + lane) / PER_CHANNEL;
        const u32 at = (start + lane) % PER_CHANNEL * COUNT;
        const Destination pixel = locate(at / 8 % TILES, at / 8 / TILES * 8 + at % 8);
        if (channel < 16 && pixel.valid && first + channel < block.out_count) {
          store_global(output + pixel.offset + (first + channel) * launch.out_channel_stride(),
                       load_shared<Unit<COUNT>>(staging + channel * PITCH + at * ELEMENT_BYTES));
        }
      }
      sync_warp();
    }
  }

  template <int FIRST, typename Locate>
  INLINE void store_pixels(const Launch& launch, Element* output, const Block& block, u32 staging,
                           int lane, Locate locate) {
#pragma unroll
    for (int tile = 0; tile < TILES; ++tile) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int row = half * 8 + lane / 4;
        const Destination pixel = locate(tile, row);
        auto own = owned_channels(launch, output + pixel.offset, lane);
#pragma unroll
        for (int owned = 0; owned < OWNED; owned += VECTOR) {
          const int channel = owned_channel(lane % 4, owned);
          const auto unit = results<VECTOR>(tile, half, FIRST + owned);
          Element* const target = own.to(owned_channel(0, owned));
          if constexpr (STAGED_VECTOR > 0) {
            store_shared(staging + (row * WIDTH + channel) * ELEMENT_BYTES, unit);
          } else if (pixel.valid && channel < block.out_count) {
            store_global(target, unit);
          }
        }
      }
      if constexpr (STAGED_VECTOR > 0) {
        constexpr int COUNT = most(STAGED_VECTOR, 1);
        constexpr int PER_ROW = least(WIDTH, BLOCKING.merged * BLOCKING.out) / COUNT;
        sync_warp();
#pragma unroll
        for (int start = 0; start < 16 * PER_ROW; start += 32) {
          const int row = static_cast<u32>(start + lane) / PER_ROW;
          const int channel = static_cast<u32>(start + lane) % PER_ROW * COUNT;
          const Destination pixel = locate(tile, row);
          if (row < 16 && pixel.valid && channel < block.out_count) {
            store_global(
                output + pixel.offset + channel,
                load_shared<Unit<COUNT>>(staging + (row * WIDTH + channel) * ELEMENT_BYTES));
          }
        }
        sync_warp();
      }
    }
  }
};
