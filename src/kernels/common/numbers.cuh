// Conversions between elements and fp32, and small integer helpers.

constexpr INLINE int least(int a, int b) { return a < b ? a : b; }
constexpr INLINE int most(int a, int b) { return a > b ? a : b; }
constexpr INLINE int divide_up(int a, int b) { return (a + b - 1) / b; }
INLINE bool within(int index, int size) { return static_cast<u32>(index) < static_cast<u32>(size); }

INLINE float widen(Element element) {
  if constexpr (ELEMENT_TYPE == FP16) return half_to_float(element);
  return float_from_bits(static_cast<u32>(element) << (ELEMENT_TYPE == BF16 ? 16 : 0));
}

INLINE bool is_finite(float value) { return (bits_of(value) & 0x7f800000) != 0x7f800000; }

/// Notices a sum that is not finite, at one instruction for two. Sums past 2^64 may alarm it too.
struct Watch {
  float products = 0;

  INLINE void see(float one, float other) { products += one * other; }
  INLINE bool is_alarmed() const { return !is_finite(products); }
};

/// Rounds to nearest even, so that the low DROPPED bits can be cut off.
template <int DROPPED>
INLINE u32 rounded_bits(float value) {
  const u32 bits = bits_of(value);
  if (value != value) return 0x7fffffff;
  return bits + ((1U << (DROPPED - 1)) - 1) + ((bits >> DROPPED) & 1);
}

/// The matrix instructions cut TF32's low bits off, so weights are rounded first.
INLINE Element as_operand(Element element) {
  if constexpr (ELEMENT_TYPE == TF32) return rounded_bits<13>(widen(element)) >> 13 << 13;
  return element;
}

/// ReLU keeps a NaN, as PyTorch's does.
template <bool RECTIFY>
INLINE Element narrow(float value) {
  if (RECTIFY && value < 0) value = 0;
  if constexpr (ELEMENT_TYPE == FP16) return float_to_half(value);
  if constexpr (ELEMENT_TYPE == BF16) return rounded_bits<16>(value) >> 16;
  return bits_of(value);
}

/// One word's worth of results: two 16-bit values, or one of 32 bits.
template <bool RECTIFY>
INLINE u32 narrow_word(const float* values) {
  if constexpr (ELEMENT_BYTES == 4) {
    return narrow<RECTIFY>(values[0]);
  } else {
#ifdef HAS_PAIR_CONVERSION
    return convert_pair<RECTIFY>(values[0], values[1]);
#else
    return narrow<RECTIFY>(values[0]) | static_cast<u32>(narrow<RECTIFY>(values[1])) << 16;
#endif
  }
}

INLINE Words<4> words_of(const float* four) {
  return {bits_of(four[0]), bits_of(four[1]), bits_of(four[2]), bits_of(four[3])};
}

template <int BYTES>
struct UnitOf {
  using Type = Words<BYTES / 4>;
};
template <>
struct UnitOf<2> {
  using Type = u16;
};
/// What one load or store of COUNT elements moves.
template <int COUNT>
using Unit = typename UnitOf<COUNT * ELEMENT_BYTES>::Type;

/// From a tensor that the kernel does not write.
template <int COUNT>
INLINE Unit<COUNT> load_unit(const Element* address) {
  if constexpr (COUNT * ELEMENT_BYTES == 2) {
    return load_global(address);
  } else {
    return load_words(reinterpret_cast<const Unit<COUNT>*>(address));
  }
}

template <int COUNT>
INLINE float element_of(const Unit<COUNT>& unit, int index) {
  if constexpr (COUNT * ELEMENT_BYTES == 2) {
    return widen(unit);
  } else if constexpr (ELEMENT_BYTES == 4) {
    return widen(unit.word[index]);
  } else {
    return widen(unit.word[index / 2] >> (index % 2 * 16));
  }
}

template <bool RECTIFY, int COUNT>
INLINE Unit<COUNT> narrow_unit(const float* values) {
  if constexpr (COUNT * ELEMENT_BYTES == 2) {
    return narrow<RECTIFY>(values[0]);
  } else {
    Unit<COUNT> unit;
#pragma unroll
    for (int i = 0; i < COUNT * ELEMENT_BYTES / 4; ++i)
      unit.word[i] = narrow_word<RECTIFY>(values + i * 4 / ELEMENT_BYTES);
    return unit;
  }
}

/// Over LANES neighbouring lanes, all of which get it.
template <int LANES>
INLINE float sum_of_lanes(float value) {
#pragma unroll
  for (int apart = 1; apart < LANES; apart *= 2) value += from_partner(value, apart);
  return value;
}
