// Lanes are output channels: the matrix product at one position of the tiles.

HWY_BEFORE_NAMESPACE();
namespace tensorpath::conv::host::HWY_NAMESPACE {

inline constexpr std::array<int, 2> product_tiles{12, many_registers ? 12 : 6};

template <int tiles, int vectors>
HWY_INLINE void multiply_tiles(const TileProduct& p, Index first, std::uintptr_t& next_weights) {
  float* const place = p.sums + (first * block_channels);
  const auto offset = [&](Index i) {
    return (i / vectors * block_channels) + (i % vectors * p.second_vector);
  };
  Vectors<tiles * vectors> sums;
#pragma GCC unroll 32
  for (int i = 0; i < tiles * vectors; ++i) sums[i] = hn::Zero(floats);
  if (p.resume) {
#pragma GCC unroll 32
    for (int i = 0; i < tiles * vectors; ++i) sums[i] = load(place + offset(i));
  }
  for (const Segment& segment : p.segments) {
    p.lookahead->step();
    for (Index line = 0; line < p.next_lines; ++line, next_weights += 64)
      __builtin_prefetch(reinterpret_cast<const void*>(next_weights), 0, 2);  // NOLINT(*-to-ptr)
    const float* input = p.input + segment.input + (first * block_channels);
    const float* const end = input + segment.count;
    const float* weights = p.weights + (Index{segment.weights} * vectors * lanes);
    do {
      Vectors<vectors> row;
#pragma GCC unroll 2
      for (int v = 0; v < vectors; ++v, weights += lanes) row[v] = load(weights);
#pragma GCC unroll 16
      for (int tile = 0; tile < tiles; ++tile) {
        const Vector value = hn::Set(floats, input[tile * block_channels]);
#pragma GCC unroll 2
        for (int v = 0; v < vectors; ++v)
          sums[(tile * vectors) + v] = hn::MulAdd(value, row[v], sums[(tile * vectors) + v]);
      }
    } while (++input != end);
  }
#pragma GCC unroll 32
  for (int i = 0; i < tiles * vectors; ++i) store(sums[i], place + offset(i));
}

template <int vectors>
void multiply(const TileProduct& given) {
  const TileProduct p = given;
  constexpr int third = product_tiles[vectors - 1] / 3;
  auto next_weights = reinterpret_cast<std::uintptr_t>(p.next_weights);
  for (Index first = 0; first < p.tiles;) {
    const Index thirds = (p.tiles - first) / third;
    // Two passes of two thirds hide the multipliers' latency, which one of a third does not.
    if (thirds == 1) {
      multiply_tiles<third, vectors>(p, first, next_weights);
      first += third;
    } else if (thirds == 2 || thirds == 4) {
      multiply_tiles<2 * third, vectors>(p, first, next_weights);
      first += Index{2} * third;
    } else {
      multiply_tiles<3 * third, vectors>(p, first, next_weights);
      first += Index{3} * third;
    }
  }
}

template <int vectors>
HWY_INLINE void accumulate_vectors(const Accumulation& a, Index& first) {
  for (; first + (Index{vectors - 1} * lanes) < a.outputs; first += Index{vectors} * lanes) {
    Vectors<vectors> sums;
#pragma GCC unroll 4
    for (Index v = 0; v < vectors; ++v) sums[v] = load(a.sums + first + (v * lanes));
    for (Index i = 0; i < a.count; ++i) {
      const float* const row = a.weights + (i * a.row_floats) + first;
#pragma GCC unroll 4
      for (Index v = 0; v < vectors; ++v)
        sums[v] = hn::MulAdd(hn::Set(floats, a.values[i]), load(row + (v * lanes)), sums[v]);
    }
#pragma GCC unroll 4
    for (Index v = 0; v < vectors; ++v) store(sums[v], a.sums + first + (v * lanes));
  }
}

inline void accumulate(const Accumulation& given) {
  const Accumulation a = given;
  Index first = 0;
  accumulate_vectors<4>(a, first);
  accumulate_vectors<2>(a, first);
  accumulate_vectors<1>(a, first);
}

inline void add_energy(const Accumulation& a) {
  for (Index first = 0; first < a.outputs; first += lanes) {
    Vector sum = load(a.sums + first);
    for (Index i = 0; i < a.count; ++i) {
      const Vector term =
          hn::Mul(hn::Set(floats, a.values[i]), load(a.weights + (i * a.row_floats) + first));
      sum = hn::MulAdd(term, term, sum);
    }
    store(sum, a.sums + first);
  }
}

}  // namespace tensorpath::conv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
