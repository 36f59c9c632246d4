// Lanes are columns: a product of two matrices, of which the left may lie any way in memory.

HWY_BEFORE_NAMESPACE();
namespace tensorpath::conv::host::HWY_NAMESPACE {

inline constexpr int panel_vectors = many_registers ? 4 : 2;

/// The rows whose sums fill the registers, as far as their addresses fit the others.
template <int vectors>
inline constexpr int panel_rows = vectors == panel_vectors ? 6 : 8;

template <int rows, int vectors>
HWY_INLINE void add_steps(const PanelProduct& p, const float* left,
                          const std::array<Index, rows>& offsets, Vectors<rows * vectors>& sums) {
  const float* right = p.right;
  const Index unbroken = p.lookahead != nullptr ? panel_steps : p.steps;
  for (Index rest = p.steps; rest > 0; left += p.left_jump) {
    if (p.lookahead != nullptr) p.lookahead->step();
    Index steps = std::min(p.left_run > 0 ? p.left_run : unbroken, rest);
    rest -= steps;
    do {
      Vectors<vectors> line;
#pragma GCC unroll 4
      for (Index v = 0; v < vectors; ++v) line[v] = load(right + (v * lanes));
#pragma GCC unroll 8
      for (int r = 0; r < rows; ++r) {
        const Vector value = hn::Set(floats, left[r == 0 ? 0 : offsets[r]]);
#pragma GCC unroll 4
        for (int v = 0; v < vectors; ++v)
          sums[(r * vectors) + v] = hn::MulAdd(value, line[v], sums[(r * vectors) + v]);
      }
      left += p.left_step;
      right += p.right_step;
    } while (--steps > 0);
  }
}

/// Calls `visit` with the number, the offset and the lanes of each vector of the first `count`
/// rows.
template <int rows, int vectors, typename Visit>
HWY_INLINE void for_each_vector(Index count, Index pitch, Index columns, Visit visit) {
  const Index last_lanes = columns - (Index{vectors - 1} * lanes);
  Index row = 0;
#pragma GCC unroll 8
  for (int r = 0; r < rows; ++r, row += pitch) {
    if (r >= count) break;
    asm("" : "+r"(row));  // or the compiler keeps each vector's offset on the stack
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v)
      visit((r * vectors) + v, row + (Index{v} * lanes), v + 1 < vectors ? lanes : last_lanes);
  }
}

/// Rows from `first` to `end`, in tiles of `rows`, each of which has `count` real ones.
template <int rows, int vectors>
HWY_NOINLINE void multiply_rows(const PanelProduct p, Index first, Index end, Index count) {
  // The others repeat the last.
  std::array<Index, rows> offsets{};
#pragma GCC unroll 8
  for (int r = 1; r < rows; ++r) offsets[r] = std::min<Index>(r, count - 1) * p.left_row;
  for (; first < end; first += rows) {
    Vectors<rows * vectors> sums;
    float* const place = p.sums + (first * p.sums_row);
#pragma GCC unroll 4
    for (Index v = 0; v < vectors; ++v) {
      const Vector start = p.bias == nullptr ? hn::Zero(floats) : load(p.bias + (v * lanes));
#pragma GCC unroll 8
      for (Index r = 0; r < rows; ++r) sums[(r * vectors) + v] = start;
    }
    const auto each = [&](auto visit) __attribute__((always_inline)) {
      for_each_vector<rows, vectors>(count, p.sums_row, p.columns, visit);
    };
    if (p.resumes)
      each([&](int i, Index at, Index length)
               __attribute__((always_inline)) { sums[i] = load(place + at, length); });
    add_steps<rows, vectors>(p, p.left + (first * p.left_row), offsets, sums);
    if (p.adds) {
      each([&](int i, Index at, Index length) __attribute__((always_inline)) {
        store(hn::Add(sums[i], load(place + at, length)), place + at, length);
      });
    } else {
      const Vector floor = floor_of(p.relu);
      each([&](int i, Index at, Index length) __attribute__((always_inline)) {
        store(at_least(floor, sums[i]), place + at, length);
      });
    }
  }
}

template <int vectors>
HWY_INLINE void multiply_panel(const PanelProduct& p) {
  constexpr int rows = panel_rows<vectors>;
  const Index rest = p.rows % rows;
  const Index whole = p.rows - rest;
  if (whole > 0) multiply_rows<rows, vectors>(p, 0, whole, rows);
  if (rest > 4) {
    multiply_rows<rows, vectors>(p, whole, p.rows, rest);
  } else if (rest > 0) {
    multiply_rows<4, vectors>(p, whole, p.rows, rest);
  }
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
  if (given.columns <= Index{panel_vectors} * lanes) {
    multiply_narrowest(given);
    return;
  }
  PanelProduct p = given;
  const Index width = panel_width(given.columns, lanes, panel_vectors);
  for (Index column = 0; column < given.columns; column += width) {
    p.right = given.right + column;
    p.sums = given.sums + column;
    if (given.bias != nullptr) p.bias = given.bias + column;
    p.columns = std::min(width, given.columns - column);
    multiply_narrowest(p);
  }
}

}  // namespace tensorpath::conv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
