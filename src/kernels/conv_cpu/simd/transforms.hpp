// Lanes are channels: Winograd's transforms of the input and of the output, one axis at a time.

HWY_BEFORE_NAMESPACE();
namespace tensorpath::conv::host::HWY_NAMESPACE {

template <int scheme>
inline constexpr int points_of = schemes[scheme].points();
template <int scheme>
inline constexpr int outputs_of = schemes[scheme].outputs;

using Line = Vectors<most_points>;
using Square = Vectors<most_points * most_points>;

/// Unrolled, this keeps only the matrix's entries that are not zero.
template <int scheme, Matrix Scheme::* matrix>
HWY_INLINE Vector row_times(int row, const Line& line) {
  Vector sum = hn::Zero(floats);
  bool first = true;
#pragma GCC unroll 8
  for (int i = points_of<scheme> - 1; i >= 0; --i) {
    const auto factor = static_cast<float>((schemes[scheme].*matrix)[row][i]);
    if (factor == 0) continue;
    if (first) {
      sum = factor == 1 ? line[i] : hn::Mul(line[i], hn::Set(floats, factor));
    } else {
      sum = hn::MulAdd(line[i], hn::Set(floats, factor), sum);
    }
    first = false;
  }
  return sum;
}

template <int scheme>
struct InputColumns {
  static HWY_INLINE void run(const Transform& t, Spot spot, const float* pixels, Index readable,
                             Square& square, Vector& energy) {
    constexpr int points = points_of<scheme>;
    const int columns = schemes[t.column_scheme].points();
    const bool whole_column = spot.first_row == 0 && spot.end_row == points;
    for (int column = 0; column < columns; ++column) {
      const Index top = spot.offset + (column * t.column_stride);
      const bool exists = column >= spot.first_column && column < spot.end_column;
      Line line;
      if (exists && whole_column && top + ((points - 1) * t.row_stride) + lanes <= readable) {
#pragma GCC unroll 8
        for (int row = 0; row < points; ++row)
          line[row] = load(pixels + top + (row * t.row_stride));
      } else {
#pragma GCC unroll 8
        for (int row = 0; row < points; ++row) {
          const Index at = top + (row * t.row_stride);
          const bool inside = exists && row >= spot.first_row && row < spot.end_row;
          line[row] = inside ? load(pixels + at, readable - at) : hn::Zero(floats);
        }
      }
#pragma GCC unroll 8
      for (int row = 0; row < points; ++row)
        square[(row * most_points) + column] = row_times<scheme, &Scheme::input>(row, line);
      Vector squares = least_energy();
#pragma GCC unroll 8
      for (int row = 0; row < points; ++row) squares = hn::MulAdd(line[row], line[row], squares);
      energy = hn::Add(energy, squares);
    }
  }
};

template <int scheme>
struct InputRows {
  static HWY_INLINE void run(const Transform& t, const Square& square, float* to) {
    constexpr int points = points_of<scheme>;
    const int rows = schemes[t.row_scheme].points();
    for (int row = 0; row < rows; ++row) {
      Line line;
#pragma GCC unroll 8
      for (int i = 0; i < points; ++i) line[i] = square[(row * most_points) + i];
#pragma GCC unroll 8
      for (int i = 0; i < points; ++i) {
        store(row_times<scheme, &Scheme::input>(i, line),
              to + (((row * points) + i) * t.position_stride));
      }
    }
  }
};

template <int scheme>
struct OutputColumns {
  static HWY_INLINE void run(const Transform& t, const float* from, Square& square) {
    const int columns = schemes[t.column_scheme].points();
    for (int column = 0; column < columns; ++column) {
      Line line;
#pragma GCC unroll 8
      for (int row = 0; row < points_of<scheme>; ++row)
        line[row] = load(from + (((row * columns) + column) * t.position_stride));
#pragma GCC unroll 8
      for (int row = 0; row < outputs_of<scheme>; ++row)
        square[(row * most_points) + column] = row_times<scheme, &Scheme::output>(row, line);
    }
  }
};

template <int scheme>
struct OutputRows {
  static HWY_INLINE void run(const Transform& t, Spot spot, const Square& square, Vector bias,
                             Vector floor, Index count, float* pixels) {
    for (int row = 0; row < spot.end_row; ++row) {
      float* const to = pixels + spot.offset + (row * t.row_stride);
      Line line;
#pragma GCC unroll 8
      for (int i = 0; i < points_of<scheme>; ++i) line[i] = square[(row * most_points) + i];
#pragma GCC unroll 8
      for (int i = 0; i < outputs_of<scheme>; ++i) {
        if (i >= spot.end_column) break;
        const Vector sum = hn::Add(row_times<scheme, &Scheme::output>(i, line), bias);
        store(at_least(floor, sum), to + (i * t.column_stride), count);
      }
    }
  }
};

template <int scheme>
struct GradientColumns {
  static HWY_INLINE void run(const Transform& t, Spot spot, const float* pixels, Index count,
                             Square& square) {
    for (int column = 0; column < schemes[t.column_scheme].outputs; ++column) {
      const Index top = spot.offset + (column * t.column_stride);
      Line line;
#pragma GCC unroll 8
      for (int row = 0; row < points_of<scheme>; ++row) {
        const bool inside =
            row < outputs_of<scheme> && row < spot.end_row && column < spot.end_column;
        line[row] = inside ? load(pixels + top + (row * t.row_stride), count) : hn::Zero(floats);
      }
#pragma GCC unroll 8
      for (int row = 0; row < points_of<scheme>; ++row)
        square[(row * most_points) + column] = row_times<scheme, &Scheme::gradient>(row, line);
    }
  }
};

template <int scheme>
struct GradientRows {
  static HWY_INLINE void run(const Transform& t, const Square& square, float* to) {
    constexpr int points = points_of<scheme>;
    for (int row = 0; row < schemes[t.row_scheme].points(); ++row) {
      Line line;
#pragma GCC unroll 8
      for (int i = 0; i < points; ++i)
        line[i] = i < outputs_of<scheme> ? square[(row * most_points) + i] : hn::Zero(floats);
#pragma GCC unroll 8
      for (int i = 0; i < points; ++i)
        store(row_times<scheme, &Scheme::gradient>(i, line),
              to + (((row * points) + i) * t.position_stride));
    }
  }
};

template <template <int> class Step, int candidate = 0, typename... Arguments>
HWY_INLINE void with_scheme(int scheme, Arguments&&... arguments) {
  if (scheme == candidate) {
    Step<candidate>::run(arguments...);
  } else if constexpr (candidate + 1 < schemes.size()) {
    with_scheme<Step, candidate + 1>(scheme, arguments...);
  } else {
    __builtin_unreachable();
  }
}

HWY_INLINE Index place_of(const Transform& t, Index channel) {
  return (channel / block_channels * t.block_stride) + (channel % block_channels);
}

inline void to_points(const Transform& given, const float* pixels, Index readable, float* points,
                      const Screen& wanted) {
  const Transform t = given;
  Screen screen = wanted;
  const bool is_line = t.row_scheme == 0 || t.column_scheme == 0;
  for (const Spot& tile : t.spots) {
    Spot spot = tile;
    Vector total = hn::Zero(floats);
    for (Index channel = 0; channel < t.channels; channel += lanes, spot.offset += lanes) {
      Square square;
      Vector energy = hn::Zero(floats);
      with_scheme<InputColumns>(t.row_scheme, t, spot, pixels, readable, square, energy);
      with_scheme<InputRows>(t.column_scheme, t, square, points + place_of(t, channel));
      total = hn::Add(total, first_lanes(energy, t.channels - channel));
    }
    points += block_channels;
    if (screen.margins == nullptr) continue;
    if (is_line) {
      note_margins<2>(t, tile, pixels, readable, total, screen);
    } else {
      note_margins<4>(t, tile, pixels, readable, total, screen);
    }
    ++screen.margins;
  }
}

inline void to_pixels(const Transform& given, const float* points,
                      const BiasAndActivation& epilogue, float* pixels) {
  const Transform t = given;
  const BiasAndActivation e = epilogue;
  for (const Spot spot : t.spots) {
    for (Index channel = 0; channel < t.channels; channel += lanes) {
      const Index start = std::min(channel, e.last_vector);
      Square square;
      with_scheme<OutputColumns>(t.row_scheme, t, points + place_of(t, channel), square);
      with_scheme<OutputRows>(t.column_scheme, t, spot, square, load(e.bias + channel),
                              floor_of(e.relu), t.channels - start, pixels + start);
    }
    points += block_channels;
  }
}

inline void to_gradient_points(const Transform& given, const float* pixels, float* points,
                               Index tile_pitch) {
  const Transform t = given;
  for (const Spot spot : t.spots) {
    for (Index channel = 0; channel < t.channels; channel += lanes) {
      Square square;
      with_scheme<GradientColumns>(t.row_scheme, t, spot, pixels + channel, t.channels - channel,
                                   square);
      with_scheme<GradientRows>(t.column_scheme, t, square, points + channel);
    }
    points += tile_pitch;
  }
}

}  // namespace tensorpath::conv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
