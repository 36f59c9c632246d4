// A block's activations and their derivatives, as in pointwise.hpp.

HWY_BEFORE_NAMESPACE();
namespace tensorpath::conv::host::HWY_NAMESPACE {

HWY_INLINE Vector constant(float value) { return hn::Set(floats, value); }

/// Of a power that is at most 0. It is 0 where it would be subnormal, and for a NaN.
HWY_INLINE Vector decay(Vector power) {
  const auto is_normal = hn::Gt(power, constant(-87));
  return hn::IfThenElseZero(is_normal, hn::Exp(floats, hn::IfThenElseZero(is_normal, power)));
}

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector small = decay(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, constant(0)), small, constant(1)),
                 hn::Add(constant(1), small));
}

HWY_INLINE Vector bell(Vector x) { return decay(hn::Mul(hn::Mul(x, x), constant(-0.5F))); }

/// Within 1e-7, by formula 26.2.17 of Abramowitz and Stegun's Handbook of Mathematical Functions.
HWY_INLINE Vector share_below(Vector x) {
  const Vector t = hn::Div(constant(1), hn::MulAdd(hn::Abs(x), constant(0.2316419F), constant(1)));
  Vector sum = constant(1.330274429F);
#pragma GCC unroll 4
  for (const float factor : {-1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F})
    sum = hn::MulAdd(sum, t, constant(factor));
  const Vector tail = hn::Mul(hn::Mul(sum, t), hn::Mul(bell(x), constant(normal_peak)));
  return hn::IfThenElse(hn::Lt(x, constant(0)), tail, hn::Sub(constant(1), tail));
}

HWY_INLINE Vector sine(Vector x) {
  // Highway's is accurate only so far.
  if (hn::AllTrue(floats, hn::Lt(hn::Abs(x), constant(8192)))) return hn::Sin(floats, x);
  std::array<float, lanes> values{};
  store(x, values.data());
  for (float& value : values) value = std::sin(value);
  return load(values.data());
}

/// Snake's frequencies or gains for some lanes of a row.
HWY_INLINE Vector of_channels(const Pointwise& p, const float* values, Index row, Index at,
                              Index count) {
  return p.row_is_channel ? constant(values[row]) : load(values + at, count);
}

template <Activation kind>
HWY_INLINE Vector activated(const Pointwise& p, Vector x, Index row, Index at, Index count) {
  if constexpr (kind == Activation::relu) return at_least(constant(0), x);
  if constexpr (kind == Activation::leaky_relu)
    return hn::IfThenElse(hn::Lt(x, constant(0)), hn::Mul(x, constant(p.slope)), x);
  if constexpr (kind == Activation::silu) return hn::Mul(x, sigmoid(x));
  if constexpr (kind == Activation::gelu) return hn::Mul(x, share_below(x));
  if constexpr (kind == Activation::snake) {
    const Vector wave = sine(hn::Mul(of_channels(p, p.frequencies, row, at, count), x));
    return hn::MulAdd(hn::Mul(of_channels(p, p.gains, row, at, count), wave), wave, x);
  }
  return x;
}

template <Activation kind>
HWY_INLINE Vector gated(const Pointwise& p, Vector gradient, Vector x, Index at, Index count) {
  const Vector one = constant(1);
  if constexpr (kind == Activation::relu)
    return hn::IfThenZeroElse(hn::Le(x, constant(0)), gradient);
  if constexpr (kind == Activation::leaky_relu)
    return hn::IfThenElse(hn::Gt(x, constant(0)), gradient, hn::Mul(gradient, constant(p.slope)));
  if constexpr (kind == Activation::silu) {
    const Vector open = sigmoid(x);
    return hn::Mul(gradient, hn::Mul(open, hn::MulAdd(x, hn::Sub(one, open), one)));
  }
  if constexpr (kind == Activation::gelu)
    return hn::Mul(gradient,
                   hn::MulAdd(hn::Mul(x, constant(normal_peak)), bell(x), share_below(x)));
  if constexpr (kind == Activation::snake) {
    const Vector frequency = load(p.frequencies + at, count);
    const Vector wave = sine(hn::Mul(hn::Add(frequency, frequency), x));
    return hn::Mul(gradient, hn::MulAdd(hn::Mul(load(p.gains + at, count), frequency), wave, one));
  }
  return gradient;
}

template <Activation kind, typename Element, bool backwards>
HWY_INLINE void apply_to_rows(const Pointwise& p) {
  for (Index row = 0; row < p.rows; ++row) {
    Element* const values = static_cast<Element*>(p.values) + (row * p.pitch);
    const auto* const others = static_cast<const Element*>(p.others);
    for (Index at = 0; at < p.length; at += lanes) {
      const Index count = p.length - at;
      const Vector value = load(values + at, count);
      const Vector other =
          others == nullptr ? constant(-0.0F) : load(others + (row * p.pitch) + at, count);
      if constexpr (backwards) {
        store(gated<kind>(p, value, other, at, count), values + at, count);
      } else {
        store(activated<kind>(p, hn::Add(value, other), row, at, count), values + at, count);
      }
    }
  }
}

template <typename Element, bool backwards, Activation kind = Activation::none>
void apply(const Pointwise& given) {
  if (given.activation == kind) {
    const Pointwise p = given;
    apply_to_rows<kind, Element, backwards>(p);
  } else if constexpr (kind != Activation::snake) {
    apply<Element, backwards, static_cast<Activation>(static_cast<int>(kind) + 1)>(given);
  }
}

}  // namespace tensorpath::conv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
