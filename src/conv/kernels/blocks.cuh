// Which channels and weights belong to a block, and which of them a thread's sums stand for.
// Needs AXES, BLOCKING, Input, BIAS and VECTOR.

constexpr int WIDTH = BLOCKING.width;
/// The four threads that share a row of a matrix instruction's result own a quarter each.
constexpr int OWNED = WIDTH / 4;
constexpr int BLOCKS = divide_up(BLOCKING.groups, BLOCKING.merged) * BLOCKING.splits;

struct Block {
  int first_group;
  int in_base;
  int out_base;
  int out_count;
};

INLINE Block block_at(int index) {
  constexpr Blocking b = BLOCKING;
  const int group = static_cast<u32>(index) / b.splits * b.merged;
  const int skipped = static_cast<u32>(index) % b.splits * b.width;
  const int groups = b.groups % b.merged == 0 ? b.merged : least(b.merged, b.groups - group);
  const bool whole = b.groups % b.merged == 0 && b.merged * b.out % b.width == 0;
  return {group, group * b.in, group * b.out + skipped,
          whole ? b.width : least(b.width, groups * b.out - skipped)};
}

/// The weights' columns are permuted so that each thread owns runs of VECTOR adjacent channels.
/// Its results then leave in wide stores, with no exchange between threads.
INLINE int owned_channel(int quarter, int index) {
  return (index / VECTOR * 4 + quarter) * VECTOR + index % VECTOR;
}

/// An element of the packed weights. They are stored as the matrix instructions read them: for each
/// pair of chunks and each 8 columns, two matrices of 8 columns by one chunk.
struct PackedPlace {
  int chunk, element;
  int quarter, owned;  ///< The column, as the thread that gets its sum sees it.
};

INLINE PackedPlace packed_place(int index, int columns) {
  const int column = index / (16 * CHUNK) % (columns / 8) * 8 + index / CHUNK % 8;
  return {index / (2 * CHUNK * columns) * 2 + index / (8 * CHUNK) % 2, index % CHUNK,
          column % 8 / 2, column / 8 * 2 + column % 2};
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
  for (int axis = 0; axis < 4; ++axis) offset += tap.at[axis] * AXES[axis].weight_stride;
  const Element weight = load_global(weights + offset);
  if constexpr (ELEMENT_TYPE == TF32) return rounded_bits<13>(widen(weight)) >> 13 << 13;
  return weight;
}

/// Each block's packed weights are followed by its bias, in fp32.
INLINE void pack_bias(unsigned char* target, const Element* bias, const Block& block, int out) {
  const bool exists = BIAS && out < block.out_count;
  store_global(target + out * 4, exists ? widen(load_global(bias + block.out_base + out)) : 0.0F);
}
