// The weight gradient: x transposed times dy, summed over pixels.
//
// A thread block loads a box of dy and the box of x around it, once for all taps. Each warp has a
// job: some strips of x, each eight channels at one tap, against some octets of dy. For grouped
// layers the host lists only the jobs on the diagonal. Along one axis the taps may move over dy
// instead, as SHIFTS of it: that makes the products wide enough when channels are few. Sums stay in
// registers for the whole launch, and weight_sums.cuh adds the thread blocks' up.

constexpr int THREADS = WARPS * 32;
/// Loads that pass through registers hold their threads up, so they may have warps of their own.
constexpr int FIRST_LOADER = LOADERS > 0 ? WARPS : 0;
constexpr int LOADING_THREADS = LOADERS > 0 ? LOADERS * 32 : THREADS;
using XLoader = BoxLoader<Input, LOADING_THREADS>;
using YLoader = BoxLoader<Gradient, LOADING_THREADS>;
constexpr bool X_TMA = Input::box.copy == Copy::tma;
constexpr bool Y_TMA = Gradient::box.copy == Copy::tma;
constexpr int TMA_BYTES =
    (X_TMA ? BOXES * XLoader::TMA_BYTES : 0) + (Y_TMA ? YLoader::TMA_BYTES : 0);
constexpr bool THREADS_COPY = !X_TMA || !Y_TMA;
constexpr int STEPS = TILE[0] * TILE[1] * TILE[2] * TILE[3] / STEP;
/// An octet is eight channels: one chunk, or two of TF32.
constexpr int IN_OCTETS = Input::box.chunks * CHUNK / 8;
/// A job's sums, as products of 16 by 8.
constexpr int PRODUCTS = PAIRS * COLUMNS;
/// Warps that share a job split its pixels.
constexpr int JOBS_AT_ONCE = WARPS / SHARERS;
constexpr int BLOCKS =
    divide_up(BLOCKING.groups, BLOCKING.merged) * SLICES * BLOCKING.splits * PARTS;

INLINE Point first_output(const Launch& launch, u32 index) {
  Point out;
#pragma unroll
  for (int axis = 3; axis >= 0; --axis) {
    const u32 along = launch.take_tile(index, axis);
    out.at[axis] = along % SPACING[axis] + along / SPACING[axis] * (TILE[axis] * SPACING[axis]);
  }
  return out;
}

INLINE Point origin_of(const Point& out, int box) {
  Point origin;
#pragma unroll
  for (int axis = 0; axis < 4; ++axis)
    origin.at[axis] = out.at[axis] * AXES[axis].stride - AXES[axis].pad + BOX_STARTS[box].at[axis];
  return origin;
}

/// Along the axis of the shifts, tiles walk over x, and dy's box starts at the last tap's pixel.
INLINE Point gradient_origin(Point out) {
  constexpr Axis axis = AXES[SHIFT_AXIS];
  if (SHIFTS > 1) out.at[SHIFT_AXIS] += axis.pad - (SHIFTS - 1) * axis.dilation;
  return out;
}

/// The first sharer of each job gets the others' sums, in their order.
INLINE void add_sharers(Sums& sums, int warp, int lane) {
  const u32 own = (warp % JOBS_AT_ONCE * PRODUCTS * 32 + lane) * 16;
#pragma unroll 1
  for (int sharer = 1; sharer < SHARERS; ++sharer) {
    sync_team(0, THREADS);
    if (warp / JOBS_AT_ONCE == sharer) {
#pragma unroll
      for (int i = 0; i < PRODUCTS; ++i)
        store_shared(own + i * 512, words_of(sums[i / COLUMNS] + i % COLUMNS * 4));
    }
    sync_team(0, THREADS);
    if (warp >= JOBS_AT_ONCE) continue;
#pragma unroll
    for (int i = 0; i < PRODUCTS; ++i) {
      const auto words = load_shared<Words<4>>(own + i * 512);
#pragma unroll
      for (int j = 0; j < 4; ++j)
        sums[i / COLUMNS][i % COLUMNS * 4 + j] += float_from_bits(words.word[j]);
    }
  }
}

KERNEL(THREADS + LOADERS * 32)
convolve(GRID_CONSTANT TensorMaps maps, GRID_CONSTANT Launch launch, const Element* x,
         const Element* dy, Element*, float* partial) {
  constexpr Blocking b = BLOCKING;
  const int thread = thread_index();
  const int lane = thread % 32;
  const int warp = uniform(thread / 32);
  const u32 block = static_cast<u32>(block_index()) % BLOCKS;
  const int cta = static_cast<u32>(block_index()) / BLOCKS;
  const int job = block % PARTS * JOBS_AT_ONCE + warp % JOBS_AT_ONCE;
  const int sharer = warp / JOBS_AT_ONCE;
  const int first_out = block / PARTS % b.splits * b.width;
  const int first_in = SLICES > 1 ? block / PARTS / b.splits % SLICES * IN_OCTETS * 8 : 0;
  const int first_group = block / PARTS / b.splits / SLICES * b.merged;

  if constexpr (TMA_BYTES > 0) {
    if (thread == 0) {
      for (int stage = 0; stage < STAGES; ++stage) init_barrier(BARRIERS_AT + stage * 8);
      publish_shared();
    }
  }
  Ring<STAGES> filling;
  // Waits until everyone is done with the last stage, and starts to fill it again.
  const auto refill = [&](int waiting) {
    if constexpr (THREADS_COPY) {
      wait_for_copies<STAGES - 2>();
      if (INSTRUCTIONS == WGMMA && !Y_TMA) publish_shared();
    }
    sync_block();
    const int item = waiting + (STAGES - 1) * launch.ctas();
    const int loader = thread - FIRST_LOADER * 32;
    const bool leads = warp == FIRST_LOADER;
    if ((THREADS_COPY || leads) && item < launch.items()) {
      const u32 stage = filling.index * STAGE_BYTES;
      const u32 barrier = BARRIERS_AT + filling.index * 8;
      const Point out = first_output(launch, item);
      if constexpr (TMA_BYTES > 0) {
        if (leads && elected()) expect_bytes(barrier, TMA_BYTES);
      }
      if (!Y_TMA || leads) {
        YLoader{}.start(launch, stage + Y_AT, maps, dy, gradient_origin(out), first_group * b.out,
                        first_out, loader, barrier);
      }
#pragma unroll 1
      for (int box = 0; box < BOXES && (!X_TMA || leads); ++box) {
        XLoader{}.start(launch, stage + box * Input::box.bytes, maps, x, origin_of(out, box),
                        first_group * b.in, first_in, loader, barrier);
      }
      filling.advance();
    }
    if constexpr (THREADS_COPY) commit_copies();
    sync_warp();
  };

  const int first_item = cta - (STAGES - 1) * launch.ctas();
  if (LOADERS > 0 && warp >= WARPS) {
#pragma unroll 1
    for (int item = first_item; item < launch.items(); item += launch.ctas()) refill(item);
    return;
  }

  const Operands operands(job, lane);
  Sums sums = {};
  Ring<STAGES> ring;
#pragma unroll 1
  for (int item = first_item; item < launch.items(); item += launch.ctas()) {
    if constexpr (LOADERS > 0) {
      sync_block();
    } else {
      refill(item);
    }
    if (item < 0) continue;
    if constexpr (TMA_BYTES > 0) wait_for_barrier(BARRIERS_AT + ring.index * 8, ring.lap);
    const u32 stage = ring.index * STAGE_BYTES;
    ring.advance();
    if constexpr (PREPARES) {
      const Point out = first_output(launch, item);
      BoxPreparer<XLoader, THREADS, BOXES>(launch, thread, [&](int box) {
        return origin_of(out, box);
      }).prepare(launch, stage, XLoader::sample_of(out), first_group * b.in, first_in);
      sync_block();
    }
    constexpr int UNROLL = INSTRUCTIONS == WGMMA ? 1 : 2;
#pragma unroll UNROLL
    for (int step = sharer * BATCH; step < STEPS; step += SHARERS * BATCH)
      multiply(sums, operands, stage, step);
  }

  add_sharers(sums, warp, lane);
  if (sharer > 0) return;
  // In register order, which keeps these stores short and whole. weight_of() sorts them out.
  partial +=
      ((static_cast<i64>(cta) * BLOCKS + block) * JOBS_AT_ONCE + warp) * PRODUCTS * 128 + lane * 4;
#pragma unroll
  for (int i = 0; i < PRODUCTS; ++i)
    store_global(partial + i * 128, words_of(sums[i / COLUMNS] + i % COLUMNS * 4));
}

INLINE i64 weight_of(u32 index) {
  constexpr Blocking b = BLOCKING;
  constexpr int BLOCK_IN = b.merged * b.in;
  const int owner = index / 4 % 32;
  const int column = index / 128 % COLUMNS;
  const int pair = index / 128 / COLUMNS % PAIRS;
  const int job = index / 128 / PRODUCTS % (JOBS_AT_ONCE * PARTS);
  const int block = index / 128 / PRODUCTS / (JOBS_AT_ONCE * PARTS);
  Strip strip = STRIPS[(job * PAIRS + pair) * 2 + index % 4 / 2];
  strip.tap[SHIFT_AXIS] += SHIFTS - 1 - column / OUT_OCTETS;
  const int folded = (block / b.splits % SLICES * IN_OCTETS + strip.octet) * 8 + owner / 4;
  const int out = block % b.splits * b.width + (JOB_OCTETS[job] + column % OUT_OCTETS) * 8 +
                  owner % 4 * 2 + index % 2;
  const int in = folded % BLOCK_IN;
  const int group = block / b.splits / SLICES * b.merged + in / b.in;
  if (strip.octet < 0 || folded >= BLOCK_IN * Input::box.fold || out / b.out != in / b.in ||
      group >= b.groups)
    return -1;
  i64 at = group * b.weight_group_stride + in % b.in * b.weight_in_stride +
           out % b.out * b.weight_out_stride + folded / BLOCK_IN * AXES[3].weight_stride;
#pragma unroll
  for (int axis = 0; axis < 4; ++axis) at += strip.tap[axis] * AXES[axis].weight_stride;
  return at;
}
