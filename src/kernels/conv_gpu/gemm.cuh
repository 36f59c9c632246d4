// Convolution as an implicit matrix product, for layers whose weights are large.
//
// Two warpgroups share a box of output pixels and a block of channels. Each step loads that box's
// inputs for one tap and some channels, with their weights. Taps that reach only padding from the
// box are skipped, which a box does far more often than a run of consecutive pixels would.

constexpr int THREADS = 256;
using Loader = BoxLoader<Input, THREADS>;
constexpr bool TMA = Input::box.copy == Copy::tma;
constexpr int ROW_BYTES = Input::box.row_bytes;
constexpr int PAIRS = Input::box.chunks / 2;
constexpr int STEP_BYTES = PAIRS * WIDTH * 32;
/// wgmma may still be reading the last stage, so that one cannot be refilled yet.
constexpr int AHEAD = STAGES - (INSTRUCTIONS == WGMMA ? 2 : 1);

constexpr INLINE int taps_on(int axis) {
  return axis == 3 && Input::box.fold > 1 ? 1 : AXES[axis].taps;
}
constexpr int TAPS = taps_on(0) * taps_on(1) * taps_on(2) * taps_on(3);
constexpr i64 WEIGHT_BYTES = static_cast<i64>(TAPS) * SLICES * STEP_BYTES;
constexpr i64 PACKED_BYTES = WEIGHT_BYTES + WIDTH * 4;

struct Item {
  int block;
  Point out;
  Point first_tap, end_tap;
  int steps = SLICES;

  INLINE Item(const Launch& launch, u32 index) : block(index % BLOCKS) {
    index /= BLOCKS;
#pragma unroll
    for (int axis = 3; axis >= 0; --axis) {
      const Axis a = AXES[axis];
      out.at[axis] = launch.take_tile(index, axis) * TILE[axis];
      const int low = out.at[axis] * a.stride - a.pad;
      const int high = (least(out.at[axis] + TILE[axis], launch.out(axis)) - 1) * a.stride - a.pad;
      const bool single = taps_on(axis) == 1;
      first_tap.at[axis] = single ? 0 : divide_up(most(-high, 0), a.dilation);
      end_tap.at[axis] =
          single ? 1 : least(a.taps, divide_up(most(launch.in(axis)-low, 0), a.dilation));
      steps *= most(end_tap.at[axis] - first_tap.at[axis], 0);
    }
  }

  INLINE Point origin(const Point& tap) const {
    Point found;
#pragma unroll
    for (int axis = 0; axis < 4; ++axis) {
      const Axis a = AXES[axis];
      found.at[axis] = out.at[axis] * a.stride - a.pad + tap.at[axis] * a.dilation;
    }
    return found;
  }
};

/// Runs ahead of the products, into the next item too.
struct Prefetcher {
  int index;
  Item item;
  Point tap;
  bool leads = uniform(thread_index() / 32) == 0;
  int slice = 0;
  int left;
  Ring<STAGES> ring;
  int unfinished = -1;
  Loader loader;

  INLINE Prefetcher(const Launch& launch, int first)
      : index(first), item(launch, first), tap(item.first_tap), left(item.steps) {}

  INLINE bool seek(const Launch& launch) {
    while (left == 0 && index < launch.items()) {
      index += launch.ctas();
      item = Item(launch, index);
      tap = item.first_tap;
      left = item.steps;
    }
    return index < launch.items();
  }

  INLINE void advance() {
    --left;
    bool carry = ++slice == SLICES;
    if (carry) slice = 0;
#pragma unroll
    for (int axis = 3; axis >= 0; --axis) {
      if (taps_on(axis) == 1 || !carry) continue;
      carry = ++tap.at[axis] == item.end_tap.at[axis];
      if (carry) tap.at[axis] = item.first_tap.at[axis];
    }
    unfinished = ring.index;
    ring.advance();
  }

  INLINE void start(const Launch& launch, const TensorMaps& maps, const Element* input,
                    const unsigned char* packed) {
    if ((!TMA || leads) && seek(launch)) {
      int flat_tap = 0;
#pragma unroll
      for (int axis = 0; axis < 4; ++axis) flat_tap = flat_tap * taps_on(axis) + tap.at[axis];
      const unsigned char* weights = packed + item.block * PACKED_BYTES +
                                     (static_cast<i64>(flat_tap) * SLICES + slice) * STEP_BYTES;
      const u32 barrier = BARRIERS_AT + ring.index * 8;
      if constexpr (TMA) {
        if (elected()) {
          expect_bytes(barrier, Loader::TMA_BYTES + STEP_BYTES);
          bulk_load(WEIGHTS_AT + ring.index * STEP_BYTES, weights, STEP_BYTES, barrier);
        }
      } else {
        copy_plain<STEP_BYTES, THREADS>(WEIGHTS_AT + ring.index * STEP_BYTES, weights,
                                        thread_index());
      }
      loader.start(launch, ring.index * Input::box.bytes, maps, input, item.origin(tap),
                   block_at(item.block).in_base, SLICES > 1 ? slice * Input::box.chunks * CHUNK : 0,
                   thread_index(), barrier);
      advance();
    }
    if constexpr (!TMA) commit_copies();
    sync_warp();
  }

  INLINE void finish() {
    if (!Loader::HOLDS || unfinished < 0) return;
    loader.finish(unfinished * Input::box.bytes, thread_index());
    unfinished = -1;
  }
};

KERNEL(THREADS)
convolve(GRID_CONSTANT TensorMaps maps, GRID_CONSTANT Launch launch, const Element* input,
         const unsigned char* packed, Element* output, float* records) {
  const int first_row = uniform(thread_index() / 128) * TILES * 64;
  const int lane = thread_index() % 32;
  if constexpr (TMA) {
    if (thread_index() == 0) {
      for (int stage = 0; stage < STAGES; ++stage) init_barrier(BARRIERS_AT + stage * 8);
      publish_shared();
    }
    sync_warp();
  }
  Prefetcher prefetcher(launch, block_index());
#pragma unroll 1
  for (int stage = 0; stage < AHEAD; ++stage) {
    prefetcher.finish();
    prefetcher.start(launch, maps, input, packed);
  }

  const auto pixel_of = [&](int tile, int row) -> u32 {
    return first_row + ((thread_index() / 32 % 4 * 2 + row / 8) * TILES + tile) * 8 + row % 8;
  };
  Ring<STAGES> ring;
  Watch watch;
#pragma unroll 1
  for (int index = block_index(); index < launch.items(); index += launch.ctas()) {
    const Item item(launch, index);
    const auto* bias =
        reinterpret_cast<const float*>(packed + item.block * PACKED_BYTES + WEIGHT_BYTES);
    const Block block = block_at(item.block);
    const auto locate = [&](int tile, int row) {
      u32 pixel = pixel_of(tile, row);
      Destination found{0, pixel < Loader::PIXELS};
#pragma unroll
      for (int axis = 3; axis >= 0; --axis) {
        const int at = item.out.at[axis] + pixel % TILE[axis];
        pixel /= TILE[axis];
        found.offset += at * launch.out_stride(axis);
        found.valid &= block.has(launch, axis, at);
      }
      return found;
    };
    Epilogue<0>(launch, block, 0, lane, locate).prefetch();
    const BoxPreparer<Loader, THREADS, 1> preparer(launch, thread_index(),
                                                   [&](int) { return item.origin({}); });
    Sums sums;
    sums.restart(lane, [&](int channel) { return load_global(bias + channel); });
    sums.pin_all();
#pragma unroll 1
    for (int step = 0; step < item.steps; ++step) {
      if constexpr (!TMA) {
        prefetcher.finish();
        wait_for_copies<AHEAD - 1>();
        publish_shared();
      }
      sync_block();  // and so everyone is done with the stage that is filled next
      prefetcher.start(launch, maps, input, packed);
      if constexpr (TMA) wait_for_barrier(BARRIERS_AT + ring.index * 8, ring.lap);
      if constexpr (PREPARES) {
        static_assert(!PREPARES || TAPS == 1, "each tap would prepare the same pixels again");
        preparer.prepare(launch, ring.index * Input::box.bytes, Loader::sample_of(item.out),
                         block.in_base, step * Input::box.chunks * CHUNK);
        sync_block();
      }
      sums.open();
#pragma unroll
      for (int pair = 0; pair < PAIRS; ++pair) {
        const int byte = pair * 32;
        sums.add<WIDTH, TILES * 8 * ROW_BYTES>(
            ring.index * Input::box.bytes + first_row * ROW_BYTES,
            byte / ROW_BYTES * Input::box.slab_bytes + byte % ROW_BYTES,
            ROW_BYTES == 16 ? Input::box.slab_bytes : 16, WEIGHTS_AT + ring.index * STEP_BYTES,
            pair * WIDTH * 32, thread_index());
      }
      sums.close();
      sums.wait<1>();
      ring.advance();
    }
    sums.wait<0>();
    sums.show<0>(watch, [&](int tile, int half) {
      return Loader::PIXELS == TILES * 128 || pixel_of(tile, half * 8 + lane / 4) < Loader::PIXELS;
    });

    Moments moments;
    Epilogue<0>(launch, block, 0, lane, locate).apply(sums, moments, Loader::sample_of(item.out));
    sums.store<0>(launch, output, block, STAGING_AT + thread_index() / 32 * STAGING_BYTES, lane,
                  locate);
    const i64 tile = static_cast<u32>(index) / BLOCKS;
    moments.write(records, (tile * OUT_PHASES + item.block % OUT_PHASES) * 8 + thread_index() / 32,
                  block, lane);
  }

  // Only now, when it takes no registers from the sums.
  if (!any_in_block(watch.is_alarmed())) return;
#pragma unroll 1
  for (int index = block_index(); index < launch.items(); index += launch.ctas()) {
    const Item item(launch, index);
    mend_tile<THREADS>(launch, input, packed, output, block_at(item.block), item.out,
                       {{TILE[0], TILE[1], TILE[2], TILE[3]}}, {{1, 1, 1, 1}});
  }
}

KERNEL(256) pack(const Element* weights, const Element* bias, unsigned char* packed) {
  pack_blocks<WEIGHT_BYTES>(weights, bias, packed, [](u64 byte) {
    const PackedPlace place = packed_place(byte % STEP_BYTES, WIDTH);
    const u32 step = byte / STEP_BYTES;
    u32 flat_tap = step / SLICES;
    Point tap;
#pragma unroll
    for (int axis = 3; axis >= 0; --axis) {
      tap.at[axis] = flat_tap % taps_on(axis);
      flat_tap /= taps_on(axis);
    }
    const int chunk = step % SLICES * Input::box.chunks + place.chunk;
    return WeightChunk{chunk * CHUNK, owned_channel(place.quarter, place.owned), tap, true};
  });
}
