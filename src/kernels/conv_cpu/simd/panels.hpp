// Lanes are columns: a product of two matrices, of which the left may lie any way in memory.

HWY_BEFORE_NAMESPACE();
namespace tensorpath::conv::host::HWY_NAMESPACE {

inline constexpr int panel_vectors = many_registers ? 4 : 2;

/// The rows whose sums fill the registers, as far as their addresses fit the others.
template <int vectors>
inline constexpr int panel_rows = vectors == panel_vectors ? 6 : 8;

/// Between two calls of the lookahead.
inline constexpr Index panel_steps = 16;

template <int rows, int vectors>
HWY_INLINE void add_steps(const PanelProduct& p, Index first, Vectors<rows * vectors>& sums) {
  // Rows past the last repeat it.
  std::array<Index, rows> offsets{};
#pragma GCC unroll 8
  for (int r = 1; r < rows; ++r) offsets[r] = std::min<Index>(r, p.rows - 1 - first) * p.left_row;
  for (Index done = 0; done < p.steps; done += panel_steps) {
    if (p.lookahead != nullptr) p.lookahead->step();
    const float* left = p.left + (first * p.left_row) + (done * p.left_step);
    const float* right = p.right + (done * p.right_step);
    for (Index steps = std::min(panel_steps, p.steps - done); steps > 0; --steps) {
      Vectors<vectors> line;
#pragma GCC unroll 4
      for (Index v = 0; v < vectors; ++v) line[v] = load(right + (v * lanes));
#pragma GCC unroll 8
      for (int r = 0; r < rows; ++r) {
        const Vector value = hn::Set(floats, left[offsets[r]]);
#pragma GCC unroll 4
        for (int v = 0; v < vectors; ++v)
          sums[(r * vectors) + v] = hn::MulAdd(value, line[v], sums[(r * vectors) + v]);
      }
      left += p.left_step;
      right += p.right_step;
    }
  }
}

template <int rows, int vectors>
HWY_INLINE void multiply_rows(const PanelProduct& p, Index first) {
  const auto count = [&](int v) {
    return v + 1 < vectors ? lanes : p.columns - (Index{v} * lanes);
  };
  const Index last = p.rows - 1 - first;
  Vectors<rows * vectors> sums;
#pragma GCC unroll 8
  for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      const Index at = ((first + std::min<Index>(r, last)) * p.start_row) + (Index{v} * lanes);
      sums[(r * vectors) + v] =
          p.start == nullptr ? hn::Zero(floats) : load(p.start + at, count(v));
    }
  }
  add_steps<rows, vectors>(p, first, sums);
  const Vector floor = floor_of(p.relu);
#pragma GCC unroll 8
  for (int r = 0; r < rows; ++r) {
    if (r > last) break;
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      float* const to = p.sums + ((first + r) * p.sums_row) + (Index{v} * lanes);
      const Vector sum = sums[(r * vectors) + v];
      store(p.adds ? hn::Add(sum, load(to, count(v))) : at_least(floor, sum), to, count(v));
    }
  }
}

template <int vectors>
HWY_NOINLINE void multiply_panel(const PanelProduct p) {
  Index first = 0;
  for (; first + 4 < p.rows; first += panel_rows<vectors>)
    multiply_rows<panel_rows<vectors>, vectors>(p, first);
  if (first < p.rows) multiply_rows<4, vectors>(p, first);
}

template <int vectors = panel_vectors>
HWY_INLINE void multiply_narrowest(const PanelProduct& p) {
  if constexpr (vectors > 1) {
    if (p.columns <= Index{vectors - 1} * lanes) {
      multiply_narrowest<vectors - 1>(p);
      return;
    }
  }
  multiply_panel<vectors>(p);
}

inline void multiply_panels(const PanelProduct& given) {
  PanelProduct p = given;
  const Index width = panel_width(given.columns, lanes, panel_vectors);
  for (Index column = 0; column < given.columns; column += width) {
    p.right = given.right + column;
    p.sums = given.sums + column;
    if (given.start != nullptr) p.start = given.start + column;
    p.columns = std::min(width, given.columns - column);
    multiply_narrowest(p);
  }
}

}  // namespace tensorpath::conv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
