// Copies between a caller's tensor and a thread's scratch, which also convert and transpose.

HWY_BEFORE_NAMESPACE();
namespace tensorpath::conv::host::HWY_NAMESPACE {

/// Each round moves one bit of the lane's number into the vector's.
HWY_INLINE void transpose(Vectors<lanes>& square) {
#pragma GCC unroll 4
  for (int round = 1; round < lanes; round *= 2) {
    Vectors<lanes> dealt;
#pragma GCC unroll 8
    for (Index i = 0; i < lanes / 2; ++i) {
      dealt[i] = hn::ConcatEven(floats, square[(2 * i) + 1], square[2 * i]);
      dealt[i + (lanes / 2)] = hn::ConcatOdd(floats, square[(2 * i) + 1], square[2 * i]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < lanes; ++i) square[i] = dealt[i];
  }
}

/// Every element, or every second one. It reads nothing past the last.
template <int step, typename From>
HWY_INLINE Vector load_every(const From* from, Index count) {
  if constexpr (step == 1) return load(from, count);
  const Index length = (2 * count) - 1;
  const Vector high = length > lanes ? load(from + lanes, length - lanes) : hn::Zero(floats);
  return hn::ConcatEven(floats, high, load(from, length));
}

template <int step, typename From, typename To>
HWY_INLINE void copy_square(const From* from, Index from_inner, To* to, Index to_outer, Index outer,
                            Index inner) {
  Vectors<lanes> square;
#pragma GCC unroll 16
  for (int i = 0; i < lanes; ++i)
    square[i] = i < inner ? load_every<step>(from + (i * from_inner), outer) : hn::Zero(floats);
  transpose(square);
#pragma GCC unroll 16
  for (int i = 0; i < lanes; ++i) {
    if (i < outer) store(square[i], to + (i * to_outer), inner);
  }
}

template <int step, typename From, typename To>
HWY_NOINLINE void copy_transposed(const MatrixCopy c) {
  // A last square overlaps the one before it, as part of a vector is slow without AVX-512.
  const Index outer = std::min<Index>(c.outer, lanes);
  const Index inner = std::min<Index>(c.inner, lanes);

  for (Index row = 0; row < c.outer; row += lanes) {
    for (Index column = 0; column < c.inner; column += lanes) {
      const Index o = std::min(row, c.outer - outer);
      const Index i = std::min(column, c.inner - inner);
      const From* from = static_cast<const From*>(c.from) + (o * step) + (i * c.from_inner);
      To* to = static_cast<To*>(c.to) + (o * c.to_outer) + i;
      if (outer == lanes && inner == lanes) {
        copy_square<step>(from, c.from_inner, to, c.to_outer, lanes, lanes);
      } else {
        copy_square<step>(from, c.from_inner, to, c.to_outer, outer, inner);
      }
    }
  }
}

template <typename From, typename To>
HWY_INLINE void copy_row(const From* from, Index step, To* to, Index count) {
  Index i = 0;
  if (step == 1) {
    for (; i + lanes <= count; i += lanes) store(load(from + i), to + i, lanes);
    if (i == count) return;
    i = std::max<Index>(count - lanes, 0);
    store(load(from + i, count), to + i, count);
    return;
  }
  for (; step == 2 && i < count; i += lanes)
    store(load_every<2>(from + (2 * i), count - i), to + i, count - i);
  for (; i < count; ++i) to[i] = hwy::ConvertScalarTo<To>(from[i * step]);
}

/// A few channels of many pixels, which without AVX-512 is faster one number at a time.
template <typename From, typename To>
HWY_NOINLINE void copy_narrow(const MatrixCopy c) {
  for (Index i = 0; i < c.inner; ++i) {
    const From* from = static_cast<const From*>(c.from) + (i * c.from_inner);
    To* to = static_cast<To*>(c.to) + i;
#pragma GCC unroll 4
    for (Index row = 0; row < c.outer; ++row)
      to[row * c.to_outer] = hwy::ConvertScalarTo<To>(from[row * c.from_outer]);
  }
}

template <typename From, typename To>
void copy(const MatrixCopy& given) {
  const MatrixCopy c = given;
  if (lanes < 16 && c.inner < 4) {
    copy_narrow<From, To>(c);
    return;
  }
  if (c.from_inner != 1 && c.from_outer == 1 && c.outer > 1) {
    copy_transposed<1, From, To>(c);
    return;
  }
  if (c.from_inner > 2 && c.from_outer == 2) {
    copy_transposed<2, From, To>(c);
    return;
  }
  if (c.from_inner == 1 && c.inner <= lanes) {
    for (Index row = 0; row < c.outer; ++row) {
      store(load(static_cast<const From*>(c.from) + (row * c.from_outer), c.inner),
            static_cast<To*>(c.to) + (row * c.to_outer), c.inner);
    }
    return;
  }
  for (Index row = 0; row < c.outer; ++row) {
    copy_row(static_cast<const From*>(c.from) + (row * c.from_outer), c.from_inner,
             static_cast<To*>(c.to) + (row * c.to_outer), c.inner);
  }
}

inline void clear(float* rows, Index pitch, Index count, Index length) {
  for (Index row = 0; length > 0 && row < count; ++row) {
    for (Index i = 0; i < length; i += lanes)
      store(hn::Zero(floats), rows + (row * pitch) + i, length - i);
  }
}

template <typename Element>
float largest(const void* given, Index count) {
  const auto* values = static_cast<const Element*>(given);
  // As integers, magnitudes keep their order, and a NaN is above them all.
  const hn::RebindToSigned<decltype(floats)> integers;
  const auto magnitudes = [&](Index at, Index length) __attribute__((always_inline)) {
    return hn::BitCast(integers, hn::Abs(load(values + at, length)));
  };
  auto most = hn::Zero(integers);
  Index i = 0;
  for (; i + (Index{2} * lanes) <= count; i += Index{2} * lanes)
    most = hn::Max(most, hn::Max(magnitudes(i, lanes), magnitudes(i + lanes, lanes)));
  for (; i < count; i += lanes) most = hn::Max(most, magnitudes(i, count - i));
  const auto found = hwy::BitCastScalar<float>(hn::ReduceMax(integers, most));
  return hwy::ScalarIsNaN(found) ? std::numeric_limits<float>::infinity() : found;
}

}  // namespace tensorpath::conv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
