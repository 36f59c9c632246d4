// Single results, straight from the definition. It multiplies nothing that the definition does not,
// so a NaN or an infinity goes exactly where it should. Matrix instructions also multiply by zeros
// that fill their operands, so the other kernels come here for each result that is not finite.
// The host writes this namespace's constants. Its AXES describes the forward pass, from x to y.

namespace definition {

struct Place {
  i64 at[4];
  i64 channel;
};

/// The sizes and the layout of a dense tensor.
struct Dense {
  i64 size[4];
  i64 channels;
  bool channels_last;

  INLINE i64 pixels() const { return size[1] * size[2] * size[3]; }
  INLINE i64 elements() const { return size[0] * channels * pixels(); }
  INLINE i64 channel_stride() const { return channels_last ? 1 : pixels(); }

  INLINE i64 index_of(const Place& place) const {
    const i64 pixel = (place.at[1] * size[2] + place.at[2]) * size[3] + place.at[3];
    return channels_last ? (place.at[0] * pixels() + pixel) * channels + place.channel
                         : (place.at[0] * channels + place.channel) * pixels() + pixel;
  }

  INLINE Place place_of(u64 index) const {
    const auto take = [&](u64 count) -> i64 {
      const u64 digit = index % count;
      index /= count;
      return digit;
    };
    Place place{};
    if (channels_last) place.channel = take(channels);
#pragma unroll
    for (int axis = 3; axis > 0; --axis) place.at[axis] = axis < FRAME_AXIS ? 0 : take(size[axis]);
    if (!channels_last) place.channel = take(channels);
    place.at[0] = index;
    return place;
  }
};

constexpr i64 TAPS = AXES[1].taps * AXES[2].taps * AXES[3].taps;
constexpr bool FORWARD = PASS == 0;
/// A group's channels in the source and in the result.
constexpr i64 SUMMED = FORWARD ? IN : OUT;
constexpr i64 KEPT = FORWARD ? OUT : IN;
constexpr bool RESULT_CHANNELS_LAST = FORWARD ? Y_CHANNELS_LAST : X_CHANNELS_LAST;
/// A sum that is NaN stays so. It is looked at this often, which leaves loads in flight.
constexpr int TERMS_AT_ONCE = 8;

template <bool IS_Y>
INLINE Dense tensor_of(const Launch& launch) {
  Dense tensor{
      {launch.x(0), 1, 1, 1}, GROUPS * (IS_Y ? OUT : IN), IS_Y ? Y_CHANNELS_LAST : X_CHANNELS_LAST};
#pragma unroll
  for (int axis = FRAME_AXIS; axis < 4; ++axis)
    tensor.size[axis] = IS_Y ? launch.y(axis) : launch.x(axis);
  return tensor;
}

INLINE Dense result_of(const Launch& launch) {
  if constexpr (PASS < 2) return tensor_of<FORWARD>(launch);
  return {{GROUPS * OUT, AXES[1].taps, AXES[2].taps, AXES[3].taps}, IN, WEIGHTS_CHANNELS_LAST};
}

/// The element of the two given inputs that the block puts in a place of the convolution's input.
INLINE const Element* given_at(const Launch& launch, const Element* first, Place place) {
  Dense given = tensor_of<TRANSPOSED>(launch);
#pragma unroll
  for (int axis = FRAME_AXIS; axis < 4; ++axis) {
    given.size[axis] = launch.given(axis);
    const i64 last =
        (given.size[axis] + (axis == FRAME_AXIS ? SECOND_FRAMES : 0)) * UPSAMPLING[axis] - 1;
    i64 at = place.at[axis] - MARGINS[axis];
    if (PADDING == PaddingMode::reflect) at = at < 0 ? -at : at > last ? 2 * last - at : at;
    if (PADDING == PaddingMode::replicate) at = at < 0 ? 0 : at > last ? last : at;
    place.at[axis] = static_cast<u64>(at) / UPSAMPLING[axis];
  }
  given.channels -= SECOND_CHANNELS;
  if (SECOND_CHANNELS > 0 && place.channel >= given.channels) {
    place.channel -= given.channels;
    given.channels = SECOND_CHANNELS;
    return launch.extras.second + given.index_of(place);
  }
  if (SECOND_FRAMES > 0 && place.at[FRAME_AXIS] < SECOND_FRAMES) {
    given.size[FRAME_AXIS] = SECOND_FRAMES;
    return launch.extras.second + given.index_of(place);
  }
  place.at[FRAME_AXIS] -= SECOND_FRAMES;
  return first + given.index_of(place);
}

/// An element of x or y as the convolution reads it.
template <bool IS_Y>
INLINE float operand_at(const Launch& launch, const Element* tensor, const Place& place) {
  if constexpr (IS_Y != TRANSPOSED || !CHANGES_INPUT) {
    return widen(load_global(tensor + tensor_of<IS_Y>(launch).index_of(place)));
  } else {
    const float given = widen(load_global(given_at(launch, tensor, place)));
    Knobs knobs;
    load_knobs_before<1>(&knobs, launch, place.at[0], place.channel);
    return PREPARES ? widen(narrow<false>(prepared(given, knobs))) : given;
  }
}

/// A sum of the forward pass or the data gradient, with its bias and its residual.
template <typename Sum>
INLINE float pixel_sum(const Launch& launch, const Element* source, const Element* weights,
                       const Place& place) {
  const Dense summed = tensor_of<!FORWARD>(launch);
  const i64 group = place.channel / KEPT;
  Sum sum = BIAS ? widen(load_global(weights + BIAS_AT + place.channel)) : 0;
  if (RESIDUAL)
    sum += widen(load_global(launch.extras.residual + result_of(launch).index_of(place)));
#pragma unroll 1
  for (i64 flat_tap = 0; flat_tap < TAPS && sum == sum; ++flat_tap) {
    Place from = place;
    i64 weight = group * OUT * WEIGHT_OUT_STRIDE +
                 place.channel % KEPT * (FORWARD ? WEIGHT_OUT_STRIDE : WEIGHT_IN_STRIDE);
    bool valid = true;
    i64 rest = flat_tap;
#pragma unroll
    for (int i = 3; i > 0; --i) {
      const auto axis = AXES[i];
      const i64 tap = rest % axis.taps;
      rest /= axis.taps;
      weight += tap * axis.weight_stride;
      const i64 at = FORWARD ? place.at[i] * axis.stride + tap * axis.dilation - axis.pad
                             : place.at[i] + axis.pad - tap * axis.dilation;
      from.at[i] = FORWARD ? at : at / axis.stride;
      valid &= at >= 0 && (FORWARD || at % axis.stride == 0) && from.at[i] < summed.size[i];
    }
    if (!valid) continue;
    constexpr int AT_ONCE = CHANGES_INPUT ? 1 : TERMS_AT_ONCE;
#pragma unroll 1
    for (i64 first = 0; first < SUMMED && sum == sum; first += AT_ONCE) {
#pragma unroll
      for (int i = 0; i < AT_ONCE; ++i) {
        const i64 c = first + i;
        if (SUMMED % AT_ONCE != 0 && c >= SUMMED) break;
        from.channel = group * SUMMED + c;
        const Sum value = operand_at<!FORWARD>(launch, source, from);
        sum += value * widen(load_global(weights + weight +
                                         c * (FORWARD ? WEIGHT_IN_STRIDE : WEIGHT_OUT_STRIDE)));
      }
    }
  }
  return sum;
}

/// A result of either pass. With a norm, it takes the sums of all its pixel's channels.
template <typename Sum>
INLINE Element result_at(const Launch& launch, const Element* source, const Element* weights,
                         i64 index) {
  const Place place = result_of(launch).place_of(index);
  float value = 0;
  if constexpr (NORM == ChannelNorm::none) {
    value = pixel_sum<Sum>(launch, source, weights, place);
  } else {
    double total = 0;
    double squares = 0;
    Place other = place;
#pragma unroll 1
    for (other.channel = 0; other.channel < RESULT_CHANNELS && squares == squares;
         ++other.channel) {
      const double sum = pixel_sum<Sum>(launch, source, weights, other);
      if (other.channel == place.channel) value = sum;
      total += sum;
      squares += sum * sum;
    }
    const double mean = NORM == ChannelNorm::layer ? total / RESULT_CHANNELS : 0;
    const float variance = squares / RESULT_CHANNELS - mean * mean;
    value =
        static_cast<float>(value - mean) * inverse_root((variance < 0 ? 0 : variance) + EPSILON);
  }
  Knobs knobs;
  if constexpr (GATES) {
    load_knobs_before<1>(&knobs, launch, place.at[0], place.channel);
    const float x = widen(load_global(launch.extras.input + index));
    return narrow<false>(unscaled(gated(value, x, knobs), knobs));
  }
  load_knobs_after<1>(&knobs, launch, place.channel);
  return narrow<RELU>(concluded(value, knobs));
}

/// Every `step`th from `first` on.
struct Turns {
  int first, step;
};

/// What some rows of pixels, and in those some columns, add to a weight's gradient.
template <typename Sum>
INLINE float weight_share(const Launch& launch, const Element* x, const Element* y, i64 index,
                          Turns rows, Turns columns) {
  const Dense ins = tensor_of<false>(launch);
  const Dense outs = tensor_of<true>(launch);
  const Place tap = result_of(launch).place_of(index);
  const i64 shift = tap.at[3] * AXES[3].dilation - AXES[3].pad;
  Sum sum = 0;
#pragma unroll 1
  for (i64 row = rows.first; row < outs.size[0] * outs.size[1] * outs.size[2] && sum == sum;
       row += rows.step) {
    Place in{{}, tap.at[0] / OUT * IN + tap.channel};
    Place out{{}, tap.at[0]};
    bool valid = true;
    u64 rest = row;
#pragma unroll
    for (int i = 2; i >= 0; --i) {
      const auto axis = AXES[i];
      out.at[i] = i > 0 ? rest % outs.size[i] : rest;
      rest /= outs.size[i];
      in.at[i] = out.at[i] * axis.stride + (i > 0 ? tap.at[i] : 0) * axis.dilation - axis.pad;
      valid &= in.at[i] >= 0 && in.at[i] < ins.size[i];
    }
    if (!valid) continue;
#pragma unroll 4
    for (out.at[3] = columns.first; out.at[3] < outs.size[3]; out.at[3] += columns.step) {
      in.at[3] = out.at[3] * AXES[3].stride + shift;
      const bool inside = in.at[3] >= 0 && in.at[3] < ins.size[3];
      const Sum value = inside ? operand_at<false>(launch, x, in) : 0;
      sum += value * (inside ? operand_at<true>(launch, y, out) : 0);
    }
  }
  return sum;
}

/// Copies the weights and the bias into the packed buffer as they are. False if this thread met a
/// weight that is not finite, or rounds to infinity in TF32.
INLINE bool keep_weights(const Element* weights, const Element* bias, unsigned char* packed) {
  Element* const plain = reinterpret_cast<Element*>(packed + PLAIN_AT);
  const i64 first = static_cast<i64>(block_index()) * 256 + thread_index();
  bool finite = true;
#pragma unroll 8
  for (i64 at = first; at < GROUPS * IN * OUT * TAPS; at += block_count() * 256) {
    const Element weight = load_global(weights + at);
    finite &= is_finite(widen(as_operand(weight)));
    store_global(plain + at, weight);
  }
#pragma unroll 1
  for (i64 at = first; BIAS && at < GROUPS * KEPT; at += block_count() * 256)
    store_global(plain + BIAS_AT + at, load_global(bias + at));
  return finite;
}

/// Computes a stored result again if it is not finite.
INLINE void mend(const Launch& launch, const Element* source, const unsigned char* packed,
                 Element* result, i64 index) {
  if (is_finite(widen(result[index]))) return;
  const auto* weights = reinterpret_cast<const Element*>(packed + PLAIN_AT);
  store_global(result + index, result_at<double>(launch, source, weights, index));
}

/// Computes a weight's gradient again, unless `index` is -1. A block's eight warps all call this
/// with the same weight in a lane, and use the first 1024 bytes of shared memory.
INLINE void mend_weight(const Launch& launch, const Element* x, const Element* y, Element* result,
                        i64 index) {
  const int step = launch.y(0) * launch.y(1) * launch.y(2) >= 8 ? 8 : 1;
  const int warp = thread_index() / 32;
  if (index >= 0) {
    store_shared(thread_index() * 4, weight_share<double>(launch, x, y, index, {warp % step, step},
                                                          {warp / step, 8 / step}));
  }
  sync_block();
  if (index >= 0 && warp == 0) {
    float sum = 0;
    for (int each = 0; each < 8; ++each)
      sum += load_shared<float>((each * 32 + thread_index()) * 4);
    store_global(result + index, narrow<false>(sum));
  }
  sync_block();
}

}  // namespace definition
