// Brings a box of pixels into shared memory, with zeros for whatever lies outside the tensor.
// Channels-first tensors are transposed on the way, so the kernels see one layout.

template <typename Shape, int THREADS>
struct BoxLoader {
  static constexpr Box box = Shape::box;
  static constexpr int PIXELS = box.extent[0] * box.extent[1] * box.extent[2] * box.extent[3];
  static constexpr int ROUNDS = divide_up(PIXELS, THREADS);
  static constexpr int SLABS = box.chunks * 16 / box.row_bytes;
  static constexpr int TMA_BYTES = PIXELS * box.chunks * 16;
  /// A small gather waits in registers, so that its latency passes behind the arithmetic.
  static constexpr bool HOLDS = Shape::holds;

  // To transpose, a thread loads ACROSS pixels of each channel of a chunk.
  static constexpr int ACROSS = box.unit_bytes / ELEMENT_BYTES;
  static constexpr int SPANS = divide_up(box.lead + (box.extent[3] - 1) * box.step[3] + 1, ACROSS);
  static constexpr int SQUARES = PIXELS / box.extent[3] * SPANS * box.chunks;
  static constexpr int SQUARE_ROUNDS = divide_up(SQUARES, THREADS);
  using Row = Words<box.unit_bytes / 4>;

  /// A word each: to move a half, the compiler would wait for its load.
  u32 held[HOLDS ? ROUNDS : 1][HOLDS ? box.chunks : 1][CHUNK];
  Row held_rows[HOLDS ? SQUARE_ROUNDS : 1][CHUNK];
  int lead;

  struct Pixel {
    i64 offset;
    int column;
    bool valid;  ///< In all but the column, which folding moves.
  };

  /// Where in a block's channels a load starts, and how many of them exist.
  struct Channels {
    int base, first, count;
  };

  static INLINE int size(const Launch& launch, int axis) {
    return box.of_output ? launch.out(axis) : launch.in(axis);
  }
  static INLINE i64 stride(const Launch& launch, int axis) {
    return box.of_output ? launch.out_stride(axis) : launch.in_stride(axis);
  }

  /// Where samples have values of their own, no box spans two.
  static INLINE int sample_of(const Point& place) {
    return Shape::sample_axis < 0 ? 0 : place.at[most(Shape::sample_axis, 0)];
  }

  static INLINE Channels channels_from(int base, int first) {
    return {base, first,
            box.channels % box.block_channels == 0
                ? box.block_channels
                : least(box.block_channels, box.channels - base)};
  }

  static INLINE Pixel locate(const Launch& launch, const Point& origin, int pixel) {
    constexpr Box b = Shape::box;
    Pixel found{0, 0, true};
    i64 inside = 0;
#pragma unroll
    for (int axis = 3; axis >= 0; --axis) {
      const int along = static_cast<u32>(pixel) % b.extent[axis] * b.step[axis];
      pixel = static_cast<u32>(pixel) / b.extent[axis];
      found.offset += origin.at[axis] * stride(launch, axis);
      inside += along * stride(launch, axis);
      if (axis == 3) {
        found.column = origin.at[axis] + along;
      } else {
        found.valid &= within(origin.at[axis] + along, size(launch, axis));
      }
    }
    found.offset += inside;
    return found;
  }

  /// Finds a pixel's folded channels, counted from its `first`th.
  struct Finder {
    static constexpr i64 FIXED_APART =
        box.of_output ? FIXED.out_channel_stride : FIXED.in_channel_stride;
    const Launch& launch;
    Pixel pixel;
    int first, count;
    ChannelWalk<const Element, box.fold == 1 ? FIXED_APART : 0> walk;

    INLINE Finder(const Launch& of, const Element* tensor, const Pixel& own,
                  const Channels& channels, int skipped)
        : launch(of), pixel(own), first(channels.first + skipped), count(channels.count) {
      const i64 apart = box.of_output ? launch.out_channel_stride() : launch.in_channel_stride();
      walk = {tensor + (channels.base + (box.fold == 1 ? first : 0)) * apart + pixel.offset, apart};
    }

    /// The address of one, and whether it holds data.
    INLINE bool find(const Element*& address, int index) {
      constexpr Box b = Shape::box;
      const int tap = b.fold > 1 ? static_cast<u32>(first + index) / b.block_channels : 0;
      const int channel = first + index - tap * b.block_channels;
      address = walk.to(b.fold > 1 ? channel : index) + tap * b.fold_step * stride(launch, 3);
      return pixel.valid && tap < b.fold && channel < count &&
             within(pixel.column + tap * b.fold_step, size(launch, 3));
    }
  };

  static INLINE void store_chunk(u32 target, int pixel, int chunk, const u32* elements) {
    Words<4> words;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (ELEMENT_BYTES == 4) {
        words.word[i] = elements[i];
      } else {
        words.word[i] = elements[2 * i] | elements[2 * i + 1] << 16;
      }
    }
    store_shared(target + chunk * box.slab_bytes + pixel * 16, words);
  }

  static INLINE void copy(const Launch& launch, u32 target, const Element* tensor,
                          const Point& origin, const Channels& channels, int thread) {
    constexpr int UNIT = box.unit_bytes;
    constexpr int PER_PIXEL = box.chunks * 16 / UNIT;
    constexpr int UNROLL = PIXELS * PER_PIXEL <= 12 * THREADS ? 12 : 4;
#pragma unroll UNROLL
    for (int start = 0; start < PIXELS * PER_PIXEL; start += THREADS) {
      const u32 index = start + thread;
      if (index >= PIXELS * PER_PIXEL) break;
      const int pixel = index / PER_PIXEL;
      const int byte = index % PER_PIXEL * UNIT;
      const Element* address;
      const bool valid = Finder(launch, tensor, locate(launch, origin, pixel), channels, 0)
                             .find(address, byte / ELEMENT_BYTES);
      copy_async<UNIT>(target + byte / 16 * box.slab_bytes + pixel * 16 + byte % 16,
                       valid ? address : tensor, valid);
    }
  }

  INLINE void gather(const Launch& launch, u32 target, const Element* tensor, const Point& origin,
                     const Channels& channels, int thread) {
    constexpr int BATCH = HOLDS ? box.chunks : least(box.chunks, 32 / CHUNK);
    constexpr int UNROLL = HOLDS || ROUNDS * box.chunks <= 4 ? ROUNDS : 1;
#pragma unroll UNROLL
    for (int round = 0; round < ROUNDS; ++round) {
      const int index = round * THREADS + thread;
      if (index >= PIXELS) break;
      Finder finder(launch, tensor, locate(launch, origin, index), channels, 0);
#pragma unroll
      for (int start = 0; start < box.chunks; start += BATCH) {
        u32 passing[BATCH][CHUNK];
        auto* elements = passing;
        if constexpr (HOLDS) elements = held[round];
#pragma unroll
        for (int i = 0; i < BATCH * CHUNK; ++i) {
          const Element* address;
          const bool valid =
              start + i / CHUNK < box.chunks && finder.find(address, start * CHUNK + i);
          elements[i / CHUNK][i % CHUNK] = valid ? load_global(address) : 0;
        }
#pragma unroll
        for (int i = 0; i < BATCH; ++i) {
          if (!HOLDS && start + i < box.chunks) store_chunk(target, index, start + i, passing[i]);
        }
      }
    }
  }

  INLINE void store_square(u32 target, u32 index, const Row* rows) const {
    const int first_pixel = index / box.chunks / SPANS * box.extent[3];
#pragma unroll
    for (int i = 0; i < ACROSS; ++i) {
      constexpr u32 STEP = box.step[3];
      const u32 column = index / box.chunks % SPANS * ACROSS + i - lead;
      if (index >= SQUARES || column % STEP != 0 || column / STEP >= box.extent[3]) continue;
      Words<4> words;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        words.word[j] = ELEMENT_BYTES == 4
                            ? rows[j].word[i]
                            : join_halves(rows[2 * j % CHUNK].word[i / 2],
                                          rows[(2 * j + 1) % CHUNK].word[i / 2], i % 2);
      }
      store_shared(
          target + index % box.chunks * box.slab_bytes + (first_pixel + column / STEP) * 16, words);
    }
  }

  INLINE void transpose(const Launch& launch, u32 target, const Element* tensor, Point origin,
                        const Channels& channels, int thread) {
    constexpr int BATCH =
        HOLDS ? SQUARE_ROUNDS : least(SQUARE_ROUNDS, most(128 / CHUNK / box.unit_bytes, 1));
    lead = origin.at[3] & (ACROSS - 1);
    origin.at[3] -= lead;
#pragma unroll 1
    for (int start = 0; start < SQUARE_ROUNDS; start += BATCH) {
      Row passing[BATCH][CHUNK];
#pragma unroll
      for (int round = 0; round < BATCH; ++round) {
        const u32 index = (start + round) * THREADS + thread;
        Pixel pixel = locate(launch, origin, index / box.chunks / SPANS * box.extent[3]);
        pixel.column += index / box.chunks % SPANS * ACROSS;
        pixel.offset += index / box.chunks % SPANS * ACROSS;
        pixel.valid &= index < SQUARES;
        Finder finder(launch, tensor, pixel, channels, index % box.chunks * CHUNK);
#pragma unroll
        for (int i = 0; i < CHUNK; ++i) {
          const Element* address;
          const bool valid = finder.find(address, i);
          (HOLDS ? held_rows[HOLDS ? round : 0] : passing[round])[i] =
              valid ? load_words(reinterpret_cast<const Row*>(address)) : Row{};
        }
      }
#pragma unroll
      for (int round = 0; round < BATCH; ++round) {
        if (!HOLDS) store_square(target, (start + round) * THREADS + thread, passing[round]);
      }
    }
  }

  /// One slab by TMA. A block's second input has a map of its own, and no slab spans both.
  static INLINE void load_slab(u32 target, const TensorMaps& maps, int channel, Point origin,
                               u32 barrier) {
    bool second = box.of_output;
    if constexpr (SECOND_CHANNELS > 0) {
      second = channel >= INPUT_CHANNELS - SECOND_CHANNELS;
      if (second) channel -= INPUT_CHANNELS - SECOND_CHANNELS;
    } else if constexpr (SECOND_FRAMES > 0) {
      second = origin.at[Shape::frame_axis] < SECOND_FRAMES;
      if (!second) origin.at[Shape::frame_axis] -= SECOND_FRAMES;
    }
    if constexpr (Shape::flat) {
      channel = origin.at[3] * CHUNK;
      origin.at[3] = 0;
    }
    tma_load(target, second ? maps.second : maps.first, channel, origin, barrier);
  }

  /// Starts loading the channels from `first` on of the block that begins at channel `base`.
  /// With TMA one warp calls this, and otherwise all do.
  INLINE void start(const Launch& launch, u32 target, const TensorMaps& maps, const Element* tensor,
                    const Point& origin, int base, int first, int thread, u32 barrier) {
    const Channels channels = channels_from(base, first);
    if constexpr (box.copy == Copy::tma) {
      if (!elected()) return;
#pragma unroll
      for (int slab = 0; slab < SLABS; ++slab) {
        load_slab(target + slab * box.slab_bytes, maps,
                  base + first + slab * box.row_bytes / ELEMENT_BYTES, origin, barrier);
      }
    } else if constexpr (box.copy == Copy::async) {
      copy(launch, target, tensor, origin, channels, thread);
    } else if constexpr (box.copy == Copy::gather) {
      gather(launch, target, tensor, origin, channels, thread);
    } else {
      transpose(launch, target, tensor, origin, channels, thread);
    }
  }

  /// Writes out what the last start() left in registers.
  INLINE void finish(u32 target, int thread) {
    if constexpr (HOLDS && box.copy == Copy::transpose) {
#pragma unroll
      for (int round = 0; round < SQUARE_ROUNDS; ++round)
        store_square(target, round * THREADS + thread, held_rows[round]);
    } else if constexpr (HOLDS) {
#pragma unroll
      for (int round = 0; round < ROUNDS; ++round) {
        const int pixel = round * THREADS + thread;
        if (pixel >= PIXELS) break;
#pragma unroll
        for (int chunk = 0; chunk < box.chunks; ++chunk)
          store_chunk(target, pixel, chunk, held[round][chunk]);
      }
    }
  }
};

/// Applies a block's scale and activation to COUNT boxes that have arrived. The padding stays 0. A
/// thread keeps to one chunk of channels, so that it needs only their knobs.
template <typename Loader, int THREADS, int COUNT>
struct BoxPreparer {
  static constexpr Box box = Loader::box;
  static constexpr int PER_ROW = box.row_bytes / 16;
  /// Pixels in a round. Swizzled rows go by eights, so that a thread's are all swizzled alike.
  static constexpr int AT_ONCE = PER_ROW > 1 ? THREADS / box.chunks / 8 * 8 : THREADS / box.chunks;
  static constexpr int ROUNDS = divide_up(Loader::PIXELS, most(AT_ONCE, 1));
  static constexpr int SLOTS = COUNT * ROUNDS;

  u32 chunk, first_pixel;
  u32 wanted = 0;  ///< A bit for each round of each box, set where this thread has data.

  /// `origin_of` gives each box's origin.
  template <typename OriginOf>
  INLINE BoxPreparer(const Launch& launch, u32 thread, OriginOf origin_of) {
    if constexpr (PREPARES) {
      static_assert(SLOTS <= 32);
      // Eight neighbouring threads meet different banks.
      constexpr bool PIXELS_FIRST = PER_ROW == 1 && AT_ONCE % 8 == 0;
      chunk = PIXELS_FIRST ? thread / AT_ONCE : thread % box.chunks;
      first_pixel = PIXELS_FIRST ? thread % AT_ONCE : thread / box.chunks;
#pragma unroll
      for (int slot = 0; slot < SLOTS; ++slot) {
        const u32 pixel = first_pixel + slot % ROUNDS * AT_ONCE;
        const auto found = Loader::locate(launch, origin_of(slot / ROUNDS), pixel);
        const bool inside = found.valid && within(found.column, Loader::size(launch, 3));
        if (thread < AT_ONCE * box.chunks && pixel < Loader::PIXELS &&
            (SCALE == Per::none || inside))
          wanted |= 1U << slot;
      }
      keep_in_register(wanted);
    }
  }

  /// The boxes start at `target`, and have the channels from `first` on of the block at `base`.
  INLINE void prepare(const Launch& launch, u32 target, int sample, int base, int first) const {
    constexpr int BATCH = SLOTS <= 6 ? SLOTS : divide_up(SLOTS, divide_up(SLOTS, 4));
    constexpr bool RECTIFY = ACTIVATION_BEFORE == Activation::relu;
    const int channel = first + chunk * CHUNK;
    Knobs knobs[CHUNK];
    load_knobs_before<CHUNK, box.block_channels % 4 == 0 && box.channels % 4 == 0>(
        knobs, launch, sample, base + channel, Loader::channels_from(base, first).count - channel);
    const u32 plain = first_pixel * box.row_bytes + chunk % PER_ROW * 16;
    target += chunk / PER_ROW * box.slab_bytes + (plain ^ ((plain >> 7) & (PER_ROW - 1)) << 4);
    const auto address_of = [&](int slot) {
      return target + slot / ROUNDS * box.bytes + slot % ROUNDS * AT_ONCE * box.row_bytes;
    };
#pragma unroll
    for (int start = 0; start < SLOTS; start += BATCH) {
      Words<4> chunks[BATCH] = {};
#pragma unroll
      for (int slot = start; slot < least(start + BATCH, SLOTS); ++slot) {
        if ((wanted >> slot & 1) != 0)
          chunks[slot - start] = load_shared<Words<4>>(address_of(slot));
      }
#pragma unroll
      for (int slot = start; slot < least(start + BATCH, SLOTS); ++slot) {
        float values[CHUNK];
#pragma unroll
        for (int c = 0; c < CHUNK; ++c) {
          const float x = element_of<CHUNK>(chunks[slot - start], c);
          values[c] = RECTIFY ? scaled(x, knobs[c]) : prepared(x, knobs[c]);
        }
        const Words<4> made = narrow_unit<RECTIFY, CHUNK>(values);
        if ((wanted >> slot & 1) != 0) store_shared(address_of(slot), made);
      }
    }
    publish_shared();
  }
};

/// How wgmma finds a matrix in shared memory, whose rows are `row_bytes` long. What the two pitches
/// are between depends on the axis that is summed, and on whether the rows are swizzled.
INLINE u64 describe_matrix(u32 base, int offset, int leading_pitch, int group_pitch,
                           int row_bytes) {
  const u32 swizzle = row_bytes == 128 ? 1 : row_bytes == 64 ? 2 : row_bytes == 32 ? 3 : 0;
  const u32 start = ((shared_base() + base) & 0x3ffff) >> 4;
  const u32 low = start + ((offset >> 4) + (leading_pitch << 12));
  return static_cast<u64>(group_pitch >> 4 | swizzle << 30) << 32 | low;
}

/// Copies BYTES of packed weights as they are.
template <int BYTES, int THREADS>
INLINE void copy_plain(u32 target, const unsigned char* source, int thread) {
#pragma unroll 4
  for (int byte = thread * 16; byte < BYTES; byte += THREADS * 16)
    copy_async<16>(target + byte, source + byte, true);
}

/// A position in a ring of buffers.
template <int COUNT>
struct Ring {
  int index = 0;
  u32 lap = 0;

  INLINE void advance() {
    if (++index == COUNT) {
      index = 0;
      lap ^= 1;
    }
  }
};
