// Convolution with the weights resident in shared memory, for layers whose weights are small.
//
// Each warpgroup is a team with work and buffers of its own, so one team's stores overlap another's
// products. A team walks along the STREAM axis, and loads each input plane of its tile once, with
// its halo. A tap in that plane is only an offset into the buffer. The taps along the stream are
// stacked as columns: one product adds a plane to all SLOTS output planes that read it, and after
// each plane the oldest slot is complete. Stacking is what fills the matrix unit when channels are
// few, since a narrow product is bound by reading its pixels from shared memory.

using Loader = BoxLoader<Input, 128>;
constexpr bool TMA = Input::box.copy == Copy::tma;
constexpr int ROW_BYTES = Input::box.row_bytes;
constexpr int STAGE_BYTES = BOXES * Input::box.bytes;
constexpr int PAIRS = sizeof(PIECES) / sizeof(Piece) / 2;
// A team's pixels are 8 rows of TILES runs, or the same laid out in one row.
constexpr bool PATCHES = TILE[ROW] > 1;
constexpr int GROUP_PITCH = (PATCHES ? Input::box.extent[3] : 8 * TILES) * ROW_BYTES;

/// With a stride, successive input planes meet different taps. These are the phases.
constexpr INLINE int slots_in(int phase) { return divide_up(AXES[STREAM].taps - phase, LAP); }
constexpr INLINE int columns_in(int phase) { return divide_up(slots_in(phase) * WIDTH, 8) * 8; }
constexpr int PHASES = least(LAP, AXES[STREAM].taps);
constexpr int SLOTS = slots_in(0);
/// Where the sums of the slot that is completed next start.
constexpr int OLDEST = (SLOTS - 1) * OWNED;
/// The phases after these have one tap fewer.
constexpr int EARLY_PHASES = (AXES[STREAM].taps - 1) % LAP + 1;
constexpr int LATE_COLUMNS = columns_in(PHASES - 1);
constexpr INLINE int weights_before(int phase) {
  return PAIRS * 32 *
         (least(phase, EARLY_PHASES) * COLUMNS + most(phase - EARLY_PHASES, 0) * LATE_COLUMNS);
}
constexpr int WEIGHT_BYTES = weights_before(PHASES);
constexpr int PACKED_BYTES = WEIGHT_BYTES + WIDTH * 4;

/// One tile of outputs, and `planes` of it along the stream. Its outputs are SPACING apart, which
/// makes each residue class of a dilated axis a dense problem.
struct Item {
  Point out;
  int planes;

  static INLINE Point tile(const Launch& launch) {
    Point all{{TILE[0], TILE[1], TILE[2], TILE[3]}};
    all.at[STREAM] = launch.planes();
    return all;
  }

  INLINE Item(const Launch& launch, u32 index) {
#pragma unroll
    for (int axis = 3; axis >= 0; --axis) {
      const u32 along = launch.take_tile(index, axis);
      out.at[axis] =
          along % SPACING[axis] + along / SPACING[axis] * (tile(launch).at[axis] * SPACING[axis]);
    }
    planes = least(launch.planes(),
                   divide_up(most(launch.out(STREAM) - out.at[STREAM], 0), SPACING[STREAM]));
  }

  INLINE int laps() const { return planes > 0 ? planes + SLOTS - 1 : 0; }

  INLINE int input_plane(int lap, int phase) const {
    constexpr Axis axis = AXES[STREAM];
    return (out.at[STREAM] + lap * SPACING[STREAM]) * axis.stride + phase * axis.dilation -
           axis.pad;
  }

  INLINE Point origin(int lap, int phase, int box) const {
    Point found;
#pragma unroll
    for (int axis = 0; axis < 4; ++axis)
      found.at[axis] = out.at[axis] * AXES[axis].stride - AXES[axis].pad + BOX_STARTS[box].at[axis];
    found.at[STREAM] = input_plane(lap, phase);
    return found;
  }

  /// Planes of padding are neither loaded nor multiplied.
  INLINE bool reads(const Launch& launch, int lap, int phase) const {
    return lap < planes + slots_in(phase) - 1 && within(input_plane(lap, phase), launch.in(STREAM));
  }
};

/// Runs ahead of the products, over the planes that they will read.
struct Prefetcher {
  int index;
  Item item;
  bool leads = uniform(thread_index() / 32 % 4) == 0;
  int step = -1;
  Ring<STAGES> ring;
  int unfinished = -1;
  Loader loaders[BOXES];

  INLINE Prefetcher(const Launch& launch, int first) : index(first), item(launch, first) {}

  INLINE bool seek(const Launch& launch) {
    while (index < launch.items()) {
      if (++step >= item.laps() * PHASES) {
        index += TEAMS * launch.ctas();
        item = Item(launch, index);
        step = -1;
      } else if (item.reads(launch, static_cast<u32>(step) / PHASES,
                            static_cast<u32>(step) % PHASES)) {
        return true;
      }
    }
    return false;
  }

  INLINE void start(const Launch& launch, const TensorMaps& maps, const Element* input, int channel,
                    u32 stages, u32 barriers, int thread) {
    if ((!TMA || leads) && seek(launch)) {
      const u32 barrier = barriers + ring.index * 8;
      if constexpr (TMA) {
        if (elected()) expect_bytes(barrier, BOXES * Loader::TMA_BYTES);
      }
#pragma unroll
      for (int box = 0; box < BOXES; ++box) {
        const Point origin =
            item.origin(static_cast<u32>(step) / PHASES, static_cast<u32>(step) % PHASES, box);
        loaders[box].start(launch, stages + ring.index * STAGE_BYTES + box * Input::box.bytes, maps,
                           input, origin, channel, 0, thread, barrier);
      }
      unfinished = ring.index;
      ring.advance();
    }
    if constexpr (!TMA) commit_copies();
    sync_warp();
  }

  INLINE void finish(u32 stages, int thread) {
    if (!Loader::HOLDS || unfinished < 0) return;
#pragma unroll
    for (int box = 0; box < BOXES; ++box)
      loaders[box].finish(stages + unfinished * STAGE_BYTES + box * Input::box.bytes, thread);
    unfinished = -1;
  }
};

template <int USED>
INLINE void multiply(Sums& sums, u32 stage, u32 weights, int thread) {
  sums.pin_all();
  sums.open();
#pragma unroll
  for (int pair = 0; pair < PAIRS; ++pair) {
    const int offset = PIECES[2 * pair].offset;
    sums.add<USED, GROUP_PITCH>(stage, offset, PIECES[2 * pair + 1].offset - offset, weights,
                                pair * USED * 32, thread);
  }
  sums.close();
  sums.wait<0>();
}

/// Adding 0 keeps the compiler from renaming the register, which it would pay for with several
/// copies of every sum, as wgmma needs them in a row.
INLINE float moved(float sum) { return sum + 0.0F; }

KERNEL(TEAMS * 128)
convolve(GRID_CONSTANT TensorMaps maps, GRID_CONSTANT Launch launch, const Element* input,
         const unsigned char* packed, Element* output, float* records) {
  const int team = uniform(thread_index() / 128);
  const int thread = thread_index() % 128;
  const int lane = thread % 32;
  const int block_number = static_cast<u32>(block_index()) % BLOCKS;
  const Block block = block_at(block_number);
  const int first_item = team * launch.ctas() + static_cast<u32>(block_index()) / BLOCKS;
  const u32 stages = team * STAGES * STAGE_BYTES;
  const u32 barriers = BARRIERS_AT + team * STAGES * 8;

  if constexpr (TMA) {
    if (thread == 0) {
      for (int stage = 0; stage < STAGES; ++stage) init_barrier(barriers + stage * 8);
      publish_shared();
    }
    sync_warp();
  }
  copy_plain<PACKED_BYTES, TEAMS * 128>(
      WEIGHTS_AT, packed + static_cast<i64>(block_number) * PACKED_BYTES, thread_index());
  commit_copies();
  Prefetcher prefetcher(launch, first_item);
#pragma unroll 1
  for (int stage = 0; stage < STAGES - 1; ++stage) {
    prefetcher.finish(stages, thread);
    prefetcher.start(launch, maps, input, block.in_base, stages, barriers, thread);
  }
  wait_for_copies<0>();
  publish_shared();
  sync_block();

  Ring<STAGES> ring;
  Sums sums{};
  Watch watch;
  Moments moments;
#pragma unroll 1
  for (int index = first_item; index < launch.items(); index += TEAMS * launch.ctas()) {
    const Item item(launch, index);
    const BoxPreparer<Loader, 128, BOXES> preparer(launch, thread, [&](int box) {
      Point origin = item.origin(0, 0, box);
      origin.at[STREAM] = 0;  // every plane that is read has the same border
      return origin;
    });
#pragma unroll 1
    for (int lap = 0; lap < item.laps(); ++lap) {
      // An item's first laps push out what the last item left in the slots, unstored.
#pragma unroll
      for (int owned = SLOTS * OWNED - 1; owned >= OWNED; --owned) {
#pragma unroll
        for (int i = 0; i < 2 * TILES; ++i)
          sums.at(i / 2, i % 2, owned) = moved(sums.at(i / 2, i % 2, owned - OWNED));
      }
      sums.restart(lane, [](int channel) {
        return load_shared<float>(WEIGHTS_AT + WEIGHT_BYTES + channel * 4);
      });

      // The plane that this lap completes. It is located as late as may be, to spare registers.
      Point first{};
      i64 start = 0;
      const auto find_plane = [&] {
        if (lap < SLOTS - 1) return false;
        first = item.out;
        first.at[STREAM] += (lap - (SLOTS - 1)) * SPACING[STREAM];
        bool exists = true;
#pragma unroll
        for (int axis = 0; axis < 4; ++axis) {
          start += first.at[axis] * launch.out_stride(axis);
          if (axis != ROW && axis != 3 && SPREADS[axis].phases > 1)
            exists &= block.has(launch, axis, first.at[axis]);
        }
        return exists;
      };
      const auto locate = [&](int tile, int row) {
        const int group = thread / 32 * 2 + row / 8;
        const int down = PATCHES ? group * SPACING[ROW] : 0;
        const int across = (((PATCHES ? 0 : group * TILES) + tile) * 8 + row % 8) * SPACING[3];
        return Destination{down * launch.out_stride(ROW) + across * launch.out_stride(3),
                           block.has(launch, ROW, first.at[ROW] + down) &&
                               block.has(launch, 3, first.at[3] + across)};
      };
      const bool exists_early = READS_BESIDE && find_plane();
      if (exists_early) Epilogue<OLDEST>(launch, block, start, lane, locate).prefetch();

      constexpr int UNROLL = PHASES <= 2 ? PHASES : 1;
#pragma unroll UNROLL
      for (int phase = 0; phase < PHASES; ++phase) {
        if (!item.reads(launch, lap, phase)) continue;
        if constexpr (!TMA) {
          prefetcher.finish(stages, thread);
          wait_for_copies<STAGES - 2>();
          publish_shared();
        }
        sync_team(team, 128);  // and so everyone is done with the last stage
        prefetcher.start(launch, maps, input, block.in_base, stages, barriers, thread);
        if constexpr (TMA) wait_for_barrier(barriers + ring.index * 8, ring.lap);
        const u32 stage = stages + ring.index * STAGE_BYTES;
        if constexpr (PREPARES) {
          preparer.prepare(launch, stage, Loader::sample_of(item.origin(lap, phase, 0)),
                           block.in_base, 0);
          sync_team(team, 128);
        }
        if (LATE_COLUMNS == COLUMNS || phase < EARLY_PHASES) {
          multiply<COLUMNS>(sums, stage, WEIGHTS_AT + weights_before(phase), thread);
        } else {
          multiply<LATE_COLUMNS>(sums, stage, WEIGHTS_AT + weights_before(phase), thread);
        }
        ring.advance();
      }

      if (!(READS_BESIDE ? exists_early : find_plane())) continue;
      sums.show<OLDEST>(watch, [](int, int) { return true; });
      Epilogue<OLDEST>(launch, block, start, lane, locate)
          .apply(sums, moments, Loader::sample_of(first));
      sums.store<OLDEST>(launch, output + start, block,
                         STAGING_AT + thread_index() / 32 * STAGING_BYTES, lane, locate);
    }
    if constexpr (STATISTICS != Per::none) {
      // A team writes its records with its last item of each sample.
      const u32 teams = TEAMS * launch.ctas();
      const u32 sample = STATISTICS == Per::sample ? index / launch.sample_items() : 0;
      const u32 inside = index - sample * launch.sample_items();
      if (inside + teams < launch.sample_items()) continue;
      const int own = (inside % teams * OUT_PHASES + block_number % OUT_PHASES) * 4 + thread / 32;
      moments.write(records, sample * launch.records() + own, block, lane);
      moments = {};
    }
  }

  // Only now, when it takes no registers from the sums.
  if (!any_in_block(watch.is_alarmed())) return;
#pragma unroll 1
  for (int index = first_item; index < launch.items(); index += TEAMS * launch.ctas()) {
    mend_tile<128>(launch, input, packed, output, block, Item(launch, index).out,
                   Item::tile(launch), {{SPACING[0], SPACING[1], SPACING[2], SPACING[3]}});
  }
}

KERNEL(256) pack(const Element* weights, const Element* bias, unsigned char* packed) {
  pack_blocks<WEIGHT_BYTES>(weights, bias, packed, [](int byte) {
    int phase = 0;
    while (byte >= PAIRS * columns_in(phase) * 32) byte -= PAIRS * columns_in(phase++) * 32;
    const PackedPlace place = packed_place(byte, columns_in(phase));
    const Piece piece = PIECES[place.chunk];
    Point tap{};
    tap.at[STREAM] = phase + place.owned / OWNED * LAP;
    tap.at[ROW] = piece.row_tap;
    tap.at[3] = piece.column_tap;
    return WeightChunk{piece.chunk * CHUNK, owned_channel(place.quarter, place.owned % OWNED), tap,
                       piece.chunk >= 0 && tap.at[STREAM] < AXES[STREAM].taps};
  });
}
