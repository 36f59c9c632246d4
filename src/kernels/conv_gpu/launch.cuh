// What a kernel is told at each launch: its sizes, and a block's other tensors. A size that is
// known when the kernel is compiled is a constant all the same. Needs COMPILED_SIZES.

/// As KernelSizes in common/launch_shape.hpp.
struct Sizes {
  i64 in[4], out[4], in_stride[4], out_stride[4], spread_size[4];
  i64 in_channel_stride, out_channel_stride;
  i64 counts[4], reciprocals[4];
  i64 items, ctas, planes, sample_items, records;
  i64 x[4], y[4], given[4];
};

/// As in tensorpath/conv.hpp.
struct Extras {
  const Element* second;
  const float *scale, *shift, *snake_before;
  const Element* residual;
  const float *norm_scale, *norm_shift, *snake_after;
  const Element* input;
  float* statistics;
};

constexpr i64 OPEN = -1;
constexpr Sizes FIXED = {COMPILED_SIZES};
#define SIZE(field) (FIXED.field == OPEN ? sizes.field : FIXED.field)

struct Launch {
  Sizes sizes;
  Extras extras;

  // Of the axes that the tiles walk along.
  INLINE int in(int axis) const { return SIZE(in[axis]); }
  INLINE int out(int axis) const { return SIZE(out[axis]); }
  INLINE i64 in_stride(int axis) const { return SIZE(in_stride[axis]); }
  INLINE i64 out_stride(int axis) const { return SIZE(out_stride[axis]); }
  INLINE int spread_size(int axis) const { return SIZE(spread_size[axis]); }
  INLINE i64 in_channel_stride() const { return SIZE(in_channel_stride); }
  INLINE i64 out_channel_stride() const { return SIZE(out_channel_stride); }

  INLINE int count(int axis) const { return SIZE(counts[axis]); }
  INLINE int items() const { return SIZE(items); }
  INLINE int ctas() const { return SIZE(ctas); }
  INLINE int planes() const { return SIZE(planes); }
  INLINE u32 sample_items() const { return SIZE(sample_items); }
  INLINE i64 records() const { return SIZE(records); }

  // Of the convolution's two tensors, and of the input as it is given.
  INLINE i64 x(int axis) const { return SIZE(x[axis]); }
  INLINE i64 y(int axis) const { return SIZE(y[axis]); }
  INLINE i64 given(int axis) const { return SIZE(given[axis]); }

  /// Divides a tile's number by the count of tiles along an axis, and gives the remainder.
  INLINE u32 take_tile(u32& number, int axis) const {
    const u32 tiles = count(axis);
    const u64 inverse = sizes.reciprocals[axis];
    const u32 quotient = FIXED.counts[axis] == OPEN
                             ? static_cast<u64>(number) * static_cast<u32>(inverse) >>
                                   static_cast<u32>(inverse >> 32)
                             : number / tiles;
    const u32 remainder = number - quotient * tiles;
    number = quotient;
    return remainder;
  }
};

/// The addresses of one pixel's channels. If their stride is not a constant, it steps from each to
/// the next, where the compiler would multiply anew in 64 bits.
template <typename Value, i64 FIXED_STRIDE>
struct ChannelWalk {
  Value* address;
  i64 stride;
  int reached = 0;

  INLINE Value* to(int channel) {
    if constexpr (FIXED_STRIDE != OPEN) return address + channel * stride;
    address += (channel - reached) * stride;
    reached = channel;
    keep_in_register(address);
    return address;
  }
};
