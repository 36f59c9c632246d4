// Which channels and weights belong to a block, and which of them a thread's sums stand for.
// Needs AXES, SPREADS, BLOCKING, Input, BIAS and VECTOR.

constexpr int WIDTH = BLOCKING.width;
/// The four threads that share a row of a matrix instruction's result own a quarter each.
constexpr int OWNED = WIDTH / 4;
constexpr int OUT_PHASES = SPREADS[1].phases * SPREADS[2].phases * SPREADS[3].phases;
constexpr int BLOCKS = divide_up(BLOCKING.groups, BLOCKING.merged) * BLOCKING.splits * OUT_PHASES;

struct Block {
  Point phase;
  int first_group;
  int in_base;
  int out_base;
  int out_count;

  /// Whether the result has an element for output `at` of an axis.
  INLINE bool has(const Launch& launch, int axis, int at) const {
    const Spread spread = SPREADS[axis];
    if (spread.phases == 1) return at < launch.out(axis);
    return within(at * spread.phases + phase.at[axis] - spread.skipped, launch.spread_size(axis));
  }

  INLINE i64 out_offset(const Launch& launch) const {
    i64 offset = out_base * launch.out_channel_stride();
#pragma unroll
    for (int axis = 0; axis < 4; ++axis)
      offset += (phase.at[axis] - SPREADS[axis].skipped) *
                (launch.out_stride(axis) / SPREADS[axis].phases);
    return offset;
  }
};

INLINE Block block_at(u32 index) {
  constexpr Blocking b = BLOCKING;
  Point phase;
#pragma unroll
  for (int axis = 3; axis >= 0; --axis) {
    phase.at[axis] = index % SPREADS[axis].phases;
    index /= SPREADS[axis].phases;
  }
  const int group = index / b.splits * b.merged;
  const int skipped = index % b.splits * b.width;
  const int groups = b.groups % b.merged == 0 ? b.merged : least(b.merged, b.groups - group);
  const bool whole = b.groups % b.merged == 0 && b.merged * b.out % b.width == 0;
  return {phase, group, group * b.in, group * b.out + skipped,
          whole ? b.width : least(b.width, groups * b.out - skipped)};
}

/// Mends a block's results in the tile that starts at `first`, whose outputs are `spacing` apart.
template <int THREADS>
INLINE void mend_tile(const Launch& launch, const Element* input, const unsigned char* packed,
                      Element* output, const Block& block, const Point& first, const Point& tile,
                      const Point& spacing) {
  const u64 count = static_cast<u64>(tile.at[0]) * tile.at[1] * tile.at[2] * tile.at[3] * WIDTH;
#pragma unroll 1
  for (u64 number = thread_index() % THREADS; number < count; number += THREADS) {
    const int channel = number % WIDTH;
    u64 pixel = number / WIDTH;
    i64 index = block.out_offset(launch) + channel * launch.out_channel_stride();
    bool exists = channel < block.out_count;
#pragma unroll
    for (int axis = 3; axis >= 0; --axis) {
      const int at = first.at[axis] + static_cast<int>(pixel % tile.at[axis]) * spacing.at[axis];
      pixel /= tile.at[axis];
      index += at * launch.out_stride(axis);
      exists &= block.has(launch, axis, at);
    }
    if (exists) definition::mend(launch, input, packed, output, index);
  }
}

/// The weights' columns are permuted so that each thread owns runs of VECTOR adjacent channels.
/// Its results then leave in wide stores, with no exchange between threads.
INLINE int owned_channel(int quarter, int index) {
  return (index / VECTOR * 4 + quarter) * VECTOR + index % VECTOR;
}

/// A chunk of the packed weights. They are stored as the matrix instructions read them: for each
/// pair of chunks and each 8 columns, two matrices of 8 columns by one chunk.
struct PackedPlace {
  int chunk;
  int quarter, owned;  ///< The column, as the thread that gets its sum sees it.
};

INLINE PackedPlace packed_place(int byte, int columns) {
  const int column = byte / 256 % (columns / 8) * 8 + byte / 16 % 8;
  return {byte / (32 * columns) * 2 + byte / 128 % 2, column % 8 / 2, column / 8 * 2 + column % 2};
}

/// The weight from a block's folded input channel to one of its outputs; 0 where there is none.
INLINE Element weight_at(const Element* weights, const Block& block, int folded, int out,
                         Point tap) {
  constexpr Blocking b = BLOCKING;
  constexpr int BLOCK_IN = b.merged * b.in;
  const int in = folded % BLOCK_IN;
  const int group = block.first_group + in / b.in;
  const int channel = block.out_base + out;
  if (folded >= BLOCK_IN * Input::box.fold || out >= block.out_count || channel / b.out != group)
    return 0;
  tap.at[3] += folded / BLOCK_IN;
  i64 offset = b.weight_start + group * b.weight_group_stride + in % b.in * b.weight_in_stride +
               channel % b.out * b.weight_out_stride;
#pragma unroll
  for (int axis = 0; axis < 4; ++axis) {
    const Spread spread = SPREADS[axis];
    int index = tap.at[axis];
    if (spread.phases > 1) {
      index = block.phase.at[axis] + (AXES[axis].taps - 1 - index) * spread.phases;
      if (index >= spread.taps) return 0;
    }
    offset += index * AXES[axis].weight_stride;
  }
  return as_operand(load_global(weights + offset));
}

/// One chunk of packed weights: those from the channels from `folded` on to a column.
struct WeightChunk {
  int folded, out;
  Point tap;
  bool exists;
};

/// Each block has BYTES of weights, which `chunk_at(byte)` places, and then its bias in fp32.
template <i64 BYTES, typename ChunkAt>
INLINE void pack_blocks(const Element* weights, const Element* bias, unsigned char* packed,
                        ChunkAt chunk_at) {
  constexpr u64 CHUNKS = BYTES / 16 + WIDTH / 4;
  definition::keep_weights(weights, bias, packed);
#pragma unroll 1
  for (u64 at = block_index() * 256 + thread_index(); at < BLOCKS * CHUNKS;
       at += block_count() * 256) {
    const Block block = block_at(at / CHUNKS);
    const i64 byte = at % CHUNKS * 16;
    Words<4> words{};
    if (byte >= BYTES) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int out = (byte - BYTES) / 4 + i;
        if (BIAS && out < block.out_count)
          words.word[i] = bits_of(widen(load_global(bias + block.out_base + out)));
      }
    } else if (const WeightChunk chunk = chunk_at(byte); chunk.exists) {
#pragma unroll
      for (int i = 0; i < CHUNK; ++i) {
        const u32 weight = weight_at(weights, block, chunk.folded + i, chunk.out, chunk.tap);
        words.word[i * ELEMENT_BYTES / 4] |= weight << i * ELEMENT_BYTES % 4 * 8;
      }
    }
    store_global(packed + at * 16, words);
  }
}
