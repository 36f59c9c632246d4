// The steps of a block that take one value at a time. Needs the constants that definition.cpp
// writes.

/// What those steps know of one channel.
struct Knobs {
  float scale, shift, frequency, gain;
};

/// One field for COUNT channels, of which `count` exist. The others get 0. ALIGNED says that `from`
/// and `count` go by four channels.
template <int COUNT, bool ALIGNED>
INLINE void load_knob(Knobs* knobs, float Knobs::* field, const float* from, int count) {
  if constexpr (ALIGNED && COUNT % 4 == 0) {
#pragma unroll
    for (int first = 0; first < COUNT; first += 4) {
      const Words<4> words =
          first < count ? load_words(reinterpret_cast<const Words<4>*>(from + first)) : Words<4>{};
#pragma unroll
      for (int i = 0; i < 4; ++i) knobs[first + i].*field = float_from_bits(words.word[i]);
    }
  } else {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) knobs[i].*field = i < count ? load_global(from + i) : 0.0F;
  }
}

template <int COUNT, bool ALIGNED = false>
INLINE void load_knobs_before(Knobs* knobs, const Launch& launch, i64 sample, i64 channel,
                              int count = COUNT) {
  const Extras& extras = launch.extras;
  if constexpr (SCALE != Per::none) {
    const i64 at = (SCALE == Per::sample ? sample * INPUT_CHANNELS : 0) + channel;
    load_knob<COUNT, ALIGNED>(knobs, &Knobs::scale, extras.scale + at, count);
    load_knob<COUNT, ALIGNED>(knobs, &Knobs::shift, extras.shift + at, count);
  }
  if constexpr (ACTIVATION_BEFORE == Activation::snake) {
    const float* snake = extras.snake_before + channel;
    load_knob<COUNT, ALIGNED>(knobs, &Knobs::frequency, snake, count);
    load_knob<COUNT, ALIGNED>(knobs, &Knobs::gain, snake + INPUT_CHANNELS, count);
  }
}

template <int COUNT, bool ALIGNED = false>
INLINE void load_knobs_after(Knobs* knobs, const Launch& launch, i64 channel, int count = COUNT) {
  const Extras& extras = launch.extras;
  if constexpr (NORM != ChannelNorm::none) {
    load_knob<COUNT, ALIGNED>(knobs, &Knobs::scale, extras.norm_scale + channel, count);
    const bool shifts = extras.norm_shift != nullptr;
    load_knob<COUNT, ALIGNED>(knobs, &Knobs::shift, extras.norm_shift + channel,
                              shifts ? count : 0);
  }
  if constexpr (ACTIVATION_AFTER == Activation::snake) {
    const float* snake = extras.snake_after + channel;
    load_knob<COUNT, ALIGNED>(knobs, &Knobs::frequency, snake, count);
    load_knob<COUNT, ALIGNED>(knobs, &Knobs::gain, snake + RESULT_CHANNELS, count);
  }
}

/// The normal distribution up to x, within 1e-7. The polynomial is a minimax fit to the logarithm
/// of its tail, weighted by the tail, and falls for ever.
INLINE float normal_share(float x) {
  constexpr float TERMS[] = {-2.8349084e-6F,  3.93776463e-5F, -1.86180056e-4F,
                             -1.36936753e-4F, 7.06342049e-3F, -5.24961799e-2F,
                             -0.45920819F,    -1.15110517F,   -1};
  float exponent = TERMS[0];
#pragma unroll
  for (int i = 1; i < 9; ++i) exponent = exponent * magnitude(x) + TERMS[i];
  const float tail = power_of_two(exponent);
  return x > 0 ? 1 - tail : tail;
}

/// Each keeps a NaN, and takes 0 to 0.
template <Activation KIND>
INLINE float activated(float x, float slope, const Knobs& knobs) {
  if constexpr (KIND == Activation::relu) return x < 0 ? 0 : x;
  if constexpr (KIND == Activation::leaky_relu) return x < 0 ? x * slope : x;
  if constexpr (KIND == Activation::silu) return x * sigmoid(x);
  if constexpr (KIND == Activation::gelu) return x * normal_share(x);
  if constexpr (KIND == Activation::snake) {
    const float wave = sine(knobs.frequency * x);
    return x + knobs.gain * wave * wave;
  }
  return x;
}

INLINE float scaled(float x, const Knobs& knobs) {
  return SCALE == Per::none ? x : x * knobs.scale + knobs.shift;
}

/// What the convolution reads for an input.
INLINE float prepared(float x, const Knobs& knobs) {
  return activated<ACTIVATION_BEFORE>(scaled(x, knobs), SLOPE_BEFORE, knobs);
}

/// The gradient of scaled(x), from that of prepared(x).
INLINE float gated(float gradient, float x, const Knobs& knobs) {
  constexpr Activation KIND = ACTIVATION_BEFORE;
  const float z = scaled(x, knobs);
  // A ReLU that is off passes nothing back, not even a NaN. At a NaN it is on, as PyTorch's.
  if constexpr (KIND == Activation::relu) return z <= 0 ? 0 : gradient;
  if constexpr (KIND == Activation::leaky_relu) return z > 0 ? gradient : gradient * SLOPE_BEFORE;
  if constexpr (KIND == Activation::silu) {
    const float gate = sigmoid(z);
    return gradient * (gate * (1 + z * (1 - gate)));
  }
  if constexpr (KIND == Activation::gelu)
    return gradient * (normal_share(z) + z * 0.39894228F * exponential(-0.5F * z * z));
  if constexpr (KIND == Activation::snake)
    return gradient * (1 + knobs.gain * knobs.frequency * sine(2 * knobs.frequency * z));
  return gradient;
}

/// The gradient of x, from that of scaled(x).
INLINE float unscaled(float gradient, const Knobs& knobs) {
  return SCALE == Per::none ? gradient : gradient * knobs.scale;
}

/// A result but for the ReLU, from its sum and residual. The norm has taken those to unit size.
INLINE float concluded(float value, const Knobs& knobs) {
  if constexpr (NORM != ChannelNorm::none) value = value * knobs.scale + knobs.shift;
  return activated<ACTIVATION_AFTER>(value, SLOPE_AFTER, knobs);
}
