// An RMS norm over each pixel's channels, and its activation, channels-last. LANES threads hold a
// pixel in registers, as runs of VECTOR elements, so that it is read once.

/// As layers::PixelNormArguments.
struct Arguments {
  const Element* input;
  const Element* scale;
  const Element* shift;
  Element* result;
  u64 pixels;
  float share, epsilon, least, factor;
  float slope;
  bool silu;
};

constexpr int RUNS = divide_up(CHANNELS, LANES* VECTOR);

INLINE int channel_of(int run) { return (run * LANES + thread_index() % LANES) * VECTOR; }

INLINE Unit<VECTOR> normalized(const Arguments& arguments, const Unit<VECTOR>& run, int channel,
                               float factor) {
  Unit<VECTOR> scales = {};
  Unit<VECTOR> shifts = {};
  if (arguments.scale != nullptr) scales = load_unit<VECTOR>(arguments.scale + channel);
  if (arguments.shift != nullptr) shifts = load_unit<VECTOR>(arguments.shift + channel);
  float values[VECTOR];
#pragma unroll
  for (int i = 0; i < VECTOR; ++i) {
    const float scale = arguments.scale == nullptr ? 1 : element_of<VECTOR>(scales, i);
    values[i] = element_of<VECTOR>(run, i) * factor * scale + element_of<VECTOR>(shifts, i);
  }
#pragma unroll
  for (float& value : values) {
    if (arguments.silu) {
      value *= sigmoid(value);
    } else if (value < 0) {
      value *= arguments.slope;
    }
  }
  return narrow_unit<false, VECTOR>(values);
}

RESIDENT_KERNEL(256, 4) pixel_norm(GRID_CONSTANT Arguments arguments) {
  const u64 pixel = (static_cast<u64>(block_index()) * 256 + thread_index()) / LANES;
  const int end = pixel < arguments.pixels ? CHANNELS : 0;
  Unit<VECTOR> runs[RUNS] = {};
#pragma unroll
  for (int run = 0; run < RUNS; ++run) {
    if (channel_of(run) < end)
      runs[run] = load_unit<VECTOR>(arguments.input + pixel * CHANNELS + channel_of(run));
  }
  float squares = 0;
#pragma unroll
  for (const Unit<VECTOR>& run : runs) {
#pragma unroll
    for (int i = 0; i < VECTOR; ++i)
      squares += element_of<VECTOR>(run, i) * element_of<VECTOR>(run, i);
  }
  const float square = sum_of_lanes<LANES>(squares) * arguments.share + arguments.epsilon;
  // So written that a NaN stays one.
  const float factor =
      arguments.factor * inverse_root(square < arguments.least ? arguments.least : square);
#pragma unroll
  for (int run = 0; run < RUNS; ++run) {
    if (channel_of(run) < end) {
      store_global(arguments.result + pixel * CHANNELS + channel_of(run),
                   normalized(arguments, runs[run], channel_of(run), factor));
    }
  }
}
