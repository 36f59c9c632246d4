// Lanes are the channels of a depthwise layer. The filters read and write them where they are.

HWY_BEFORE_NAMESPACE();
namespace tensorpath::conv::host::HWY_NAMESPACE {

/// One of a filter's vectors of channels. The layer's last may overlap the one before it.
struct ChannelVector {
  Index channel;
  const float* weights;

  HWY_INLINE ChannelVector(const Filter& f, Index number)
      : channel(std::min(number * lanes, f.last_vector)),
        weights(f.weights + (number * f.vector_floats)) {}
};

template <int pixels, typename Element>
HWY_INLINE void filter_vectors(const Filter& f, Index pixel, ChannelVector first,
                               ChannelVector second) {
  Vectors<pixels> low;
  Vectors<pixels> high;
#pragma GCC unroll 8
  for (int i = 0; i < pixels; ++i) {
    low[i] = load(first.weights);
    high[i] = load(second.weights);
  }
  for (const FilterTap& tap : f.taps) {
    const Vector low_weight = load(first.weights + tap.weights);
    const Vector high_weight = load(second.weights + tap.weights);
    const Element* from = static_cast<const Element*>(f.input) + tap.input + (pixel * f.input_step);
#pragma GCC unroll 8
    for (int i = 0; i < pixels; ++i, from += f.input_step) {
      low[i] = hn::MulAdd(load(from + first.channel), low_weight, low[i]);
      high[i] = hn::MulAdd(load(from + second.channel), high_weight, high[i]);
    }
  }
  const Vector floor = floor_of(f.relu);
#pragma GCC unroll 8
  for (int i = 0; i < pixels; ++i) {
    Element* const to = static_cast<Element*>(f.output) + ((pixel + i) * f.output_step);
    store(at_least(floor, low[i]), to + first.channel, lanes);
    store(at_least(floor, high[i]), to + second.channel, lanes);
  }
}

template <int pixels, typename Element>
HWY_INLINE void filter_pixels(const Filter& f, Index& pixel) {
  for (; pixel + pixels <= f.pixels; pixel += pixels) {
    for (Index vector = 0; vector < f.vectors; vector += 2) {
      f.lookahead->step();
      filter_vectors<pixels, Element>(f, pixel, {f, vector},
                                      {f, std::min(vector + 1, f.vectors - 1)});
    }
  }
}

template <typename Element>
void filter(const Filter& given) {
  const Filter f = given;
  Index pixel = 0;
  filter_pixels<6, Element>(f, pixel);
  filter_pixels<3, Element>(f, pixel);
  filter_pixels<1, Element>(f, pixel);
}

/// Each input is loaded once, and serves all the outputs whose windows hold it.
template <int taps, int stride, int pixels, typename Element>
HWY_INLINE void slide_vector(const Filter& f, Index pixel, Index first, Index end,
                             ChannelVector vector) {
  constexpr int columns = ((pixels - 1) * stride) + taps;
  Vectors<pixels> sums;
#pragma GCC unroll 16
  for (int i = 0; i < pixels; ++i) sums[i] = load(vector.weights);
  const auto* const input = static_cast<const Element*>(f.input);
  for (const FilterTap& row : f.taps) {
    Vectors<taps> weights;
#pragma GCC unroll 8
    for (Index tap = 0; tap < taps; ++tap)
      weights[tap] = load(vector.weights + row.weights + (tap * lanes));
    Index at = row.input + (pixel * stride * f.input_step) + vector.channel;
#pragma GCC unroll 40
    for (int column = 0; column < columns; ++column, at += f.input_step) {
      asm("" : "+r"(at));  // or the compiler keeps each column's offset on the stack
      if ((column < taps / 2 && column < first) ||
          (column >= columns - (taps / 2) && column >= end))
        continue;
      const Vector value = load(input + at);
#pragma GCC unroll 8
      for (int tap = 0; tap < taps; ++tap) {
        const int i = (column - tap) / stride;
        if (tap <= column && (column - tap) % stride == 0 && i < pixels)
          sums[i] = hn::MulAdd(value, weights[tap], sums[i]);
      }
    }
  }
  const Vector floor = floor_of(f.relu);
  Element* to = static_cast<Element*>(f.output) + (pixel * f.output_step) + vector.channel;
#pragma GCC unroll 16
  for (int i = 0; i < pixels; ++i, to += f.output_step) store(at_least(floor, sums[i]), to, lanes);
}

template <int taps, int stride, int pixels, typename Element>
HWY_INLINE void slide_pixels(const Filter& f, Index pixel, Index pad, Index width) {
  const Index left = (pixel * stride) - pad;
  for (Index vector = 0; vector < f.vectors; ++vector) {
    f.lookahead->step();
    slide_vector<taps, stride, pixels, Element>(f, pixel, -left, width - left, {f, vector});
  }
}

template <int taps, int stride, typename Element>
void slide(const Filter& given, Index pad, Index width) {
  const Filter f = given;
  constexpr int most = 2 * sliding_pixels;
  Index pixel = 0;
  if constexpr (many_registers) {
    for (; pixel + most <= f.pixels; pixel += most)
      slide_pixels<taps, stride, most, Element>(f, pixel, pad, width);
  }
  // The last may overlap those before.
  for (; pixel < f.pixels; pixel += sliding_pixels) {
    slide_pixels<taps, stride, sliding_pixels, Element>(
        f, std::min(pixel, f.pixels - sliding_pixels), pad, width);
  }
}

template <int taps, int stride>
constexpr Kernels::Slide make_slide() {
  return {taps, stride, {slide<taps, stride, float>, slide<taps, stride, hwy::bfloat16_t>}};
}

inline constexpr std::array slides{make_slide<3, 1>(), make_slide<3, 2>(), make_slide<5, 1>(),
                                   make_slide<5, 2>(), make_slide<7, 1>()};

inline void correlate(const PatchCorrelation& given) {
  const PatchCorrelation c = given;
  for (Index first = 0; first < std::ssize(c.offsets); first += correlated_taps) {
    const Index count = std::min<Index>(correlated_taps, std::ssize(c.offsets) - first);
    // Taps past the last repeat it.
    std::array<Index, correlated_taps> offsets{};
    Vectors<correlated_taps> sums;
#pragma GCC unroll 16
    for (int i = 0; i < correlated_taps; ++i) {
      offsets[i] = c.offsets[first + std::min<Index>(i, count - 1)];
      sums[i] = hn::Zero(floats);
    }
    const float* gradient = c.gradients;
    for (Index row = 0; row < c.rows; ++row) {
      c.lookahead->step();
      const float* input = c.inputs + (row * c.input_row);
      for (Index left = c.columns; left > 0; --left, input += c.input_step, gradient += lanes) {
        const Vector factor = load(gradient);
#pragma GCC unroll 16
        for (int i = 0; i < correlated_taps; ++i)
          sums[i] = hn::MulAdd(load(input + offsets[i]), factor, sums[i]);
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < correlated_taps; ++i) {
      if (i >= count) break;
      float* const to = c.sums + ((first + i) * c.sums_step);
      store(hn::Add(sums[i], load(to)), to);
    }
  }
}

inline void shuffle(const float* from, const std::int32_t* sources, Index count, float* to) {
  const auto order = hn::SetTableIndices(floats, sources);
  for (Index i = 0; i < count; i += lanes)
    store(hn::TableLookupLanes(load(from + i), order), to + i);
}

}  // namespace tensorpath::conv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
