// Every pass of every convolution, on ordinary cores, straight from the definition. It multiplies
// nothing that the definition does not, so a NaN or an infinity goes exactly where it should.
// AXES describes the forward convolution, from x to y.

constexpr int THREADS = 256;

struct Place {
  i64 at[4];
  i64 channel;
};

/// The `index`th element in memory of a dense tensor of this size.
template <typename SizeOf>
INLINE Place place_of(i64 index, i64 channels, SizeOf size_of) {
  Place place{};
  if (CHANNELS_LAST) {
    place.channel = index % channels;
    index /= channels;
  }
#pragma unroll
  for (int axis = 3; axis > 0; --axis) {
    place.at[axis] = index % size_of(AXES[axis]);
    index /= size_of(AXES[axis]);
  }
  if (!CHANNELS_LAST) {
    place.channel = index % channels;
    index /= channels;
  }
  place.at[0] = index;
  return place;
}

constexpr i64 TAPS = AXES[1].taps * AXES[2].taps * AXES[3].taps;

#if PASS != 2
/// Forward, or the data gradient: a thread for each result.
KERNEL(THREADS)
convolve(GRID_CONSTANT TensorMaps, const Element* source, const Element* weights, Element* result,
         float*) {
  constexpr bool FORWARD = PASS == 0;
  constexpr i64 SUMMED = FORWARD ? IN : OUT;
  constexpr i64 KEPT = FORWARD ? OUT : IN;
  for (i64 index = static_cast<i64>(block_index()) * THREADS + thread_index(); index < RESULTS;
       index += static_cast<i64>(block_count()) * THREADS) {
    const Place place = place_of(index, GROUPS * KEPT,
                                 [](const auto& axis) { return FORWARD ? axis.out : axis.in; });
    const i64 group = place.channel / KEPT;
    float sum = BIAS ? widen(load_global(weights + BIAS_AT + place.channel)) : 0;
#pragma unroll 1
    for (i64 flat_tap = 0; flat_tap < TAPS; ++flat_tap) {
      i64 from = group * SUMMED * (FORWARD ? IN_CHANNEL_STRIDE : OUT_CHANNEL_STRIDE);
      i64 weight = group * OUT * WEIGHT_OUT_STRIDE +
                   place.channel % KEPT * (FORWARD ? WEIGHT_OUT_STRIDE : WEIGHT_IN_STRIDE);
      bool valid = true;
      i64 rest = flat_tap;
#pragma unroll
      for (int i = 3; i >= 0; --i) {
        const auto axis = AXES[i];
        const i64 tap = rest % axis.taps;
        rest /= axis.taps;
        weight += tap * axis.weight_stride;
        if (FORWARD) {
          const i64 at = place.at[i] * axis.stride + tap * axis.dilation - axis.pad;
          valid &= at >= 0 && at < axis.in;
          from += at * axis.in_stride;
        } else {
          const i64 at = place.at[i] + axis.pad - tap * axis.dilation;
          valid &= at >= 0 && at % axis.stride == 0 && at / axis.stride < axis.out;
          from += at / axis.stride * axis.out_stride;
        }
      }
      if (!valid) continue;
#pragma unroll 4
      for (i64 c = 0; c < SUMMED; ++c) {
        sum += widen(load_global(source + from +
                                 c * (FORWARD ? IN_CHANNEL_STRIDE : OUT_CHANNEL_STRIDE))) *
               widen(load_global(weights + weight +
                                 c * (FORWARD ? WEIGHT_IN_STRIDE : WEIGHT_OUT_STRIDE)));
      }
    }
    store_global(result + index, narrow<RELU>(sum));
  }
}
#else
/// The weight gradient: a thread block for each result, summed in a fixed order.
KERNEL(THREADS)
convolve(GRID_CONSTANT TensorMaps, const Element* x, const Element* y, Element* result, float*) {
  constexpr i64 PIXELS = AXES[0].out * AXES[1].out * AXES[2].out * AXES[3].out;
  for (i64 index = block_index(); index < RESULTS; index += block_count()) {
    const Place tap = place_of(index, IN, [](const auto& axis) { return axis.taps; });
    const i64 out = tap.at[0];
    float sum = 0;
    for (i64 pixel = thread_index(); pixel < PIXELS; pixel += THREADS) {
      i64 x_at = (out / OUT * IN + tap.channel) * IN_CHANNEL_STRIDE;
      i64 y_at = out * OUT_CHANNEL_STRIDE;
      bool valid = true;
      i64 rest = pixel;
#pragma unroll
      for (int i = 3; i >= 0; --i) {
        const auto axis = AXES[i];
        const i64 at =
            rest % axis.out * axis.stride + (i > 0 ? tap.at[i] : 0) * axis.dilation - axis.pad;
        valid &= at >= 0 && at < axis.in;
        x_at += at * axis.in_stride;
        y_at += rest % axis.out * axis.out_stride;
        rest /= axis.out;
      }
      if (valid) sum += widen(load_global(x + x_at)) * widen(load_global(y + y_at));
    }
    for (int half = THREADS / 2; half > 0; half /= 2) {
      store_shared(thread_index() * 4, sum);
      sync_block();
      if (thread_index() < half) sum += load_shared<float>((thread_index() + half) * 4);
      sync_block();
    }
    if (thread_index() == 0) store_global(result + index, narrow<false>(sum));
  }
}
#endif
