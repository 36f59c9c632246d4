// What every kernel starts with: types, and the structs that the host fills in as constants.
// The host defines ELEMENT_TYPE, INSTRUCTIONS and SYNCHRONOUS_COPIES before this file.

#define FP16 0
#define BF16 1
#define TF32 2

#define CUDA_CORES 0
#define MMA_TURING 1
#define MMA 2
#define WGMMA 3

using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

#if ELEMENT_TYPE == TF32
using Element = u32;
#else
using Element = u16;
#endif

constexpr int ELEMENT_BYTES = sizeof(Element);
/// A chunk is 16 bytes of one pixel's channels. A matrix instruction sums over two chunks.
constexpr int CHUNK = 16 / ELEMENT_BYTES;

/// Batch, depth, height or width. Output `o` reads input `o * stride + tap * dilation - pad`.
template <typename Index>
struct AxisOf {
  Index taps, stride, dilation, pad;
  i64 weight_stride;
};
using Axis = AxisOf<int>;

/// A strided data gradient is a dense convolution for each remainder of the stride, its phase.
/// Output `o` of a phase is element `o * phases + phase - skipped` of the result.
struct Spread {
  int phases, skipped, taps;
};

struct Point {
  int at[4];
};

// As in tensorpath/conv.hpp.
enum class Activation { none, relu, leaky_relu, silu, gelu, snake };
enum class Per { none, batch, sample };
enum class PaddingMode { zeros, reflect, replicate };
enum class ChannelNorm { none, rms, layer };

enum class Copy { tma, async, gather, transpose };

/// A box of a tensor's pixels and its image in shared memory: slabs of `row_bytes` per pixel.
struct Box {
  Copy copy;
  bool of_output;
  int extent[4];
  int step[4];
  int channels;
  int block_channels;  ///< How many channels one block of the weights reads.
  int fold;            ///< Taps of the width that are laid after one another as channels.
  int fold_step;
  int chunks;
  int row_bytes;
  int slab_bytes;
  int unit_bytes;  ///< Of one asynchronous copy, or one load along the width.
  int lead;        ///< The most pixels that such a load has before the box.
  int bytes;
};

/// A box of one channel's pixels, and its image in shared memory.
struct ChannelBox {
  bool of_output;
  int extent[4];
  int vector;  ///< Pixels in one load.
  int lead;    ///< Columns before the first that is needed, to start on an aligned address.
  int row_pitch, plane_pitch;
  int skew, skewed_rows;  ///< So many more bytes follow each run of so many rows.
};

/// How the channels are cut into blocks, each with a weight matrix of its own.
struct Blocking {
  int groups, in, out;  ///< `in` and `out` are per group.
  int merged;           ///< Groups that share a block-diagonal matrix.
  int splits;           ///< Blocks that share those groups' outputs.
  int width;            ///< Output channels in a block.
  i64 weight_start, weight_group_stride, weight_in_stride, weight_out_stride;
};

/// One chunk of the sum over a plane's taps and channels. `chunk` is -1 for padding.
struct Piece {
  int offset, row_tap, column_tap, chunk;
};

/// Eight of the input's channels at one tap, as rows of the weight gradient.
struct Strip {
  int offset, octet;
  int tap[4];
};

struct alignas(64) TensorMap {
  u64 opaque[16];
};

struct TensorMaps {
  TensorMap first, second;
};

template <int COUNT>
struct alignas(COUNT * 4) Words {
  u32 word[COUNT];
};
