#pragma once

#include <array>
#include <cstdint>

// Winograd's minimal filtering, F(outputs, taps): outputs = A ((G weights) * (B inputs)). The
// matrices follow from the points at which the Toom-Cook product is evaluated.
namespace tensorpath::conv::host {

inline constexpr int most_points = 6;
using Matrix = std::array<std::array<double, most_points>, most_points>;

struct Scheme {
  int outputs = 1;
  int taps = 1;
  Matrix input{};     ///< B: points x points.
  Matrix weights{};   ///< G: points x taps.
  Matrix output{};    ///< A: outputs x points.
  Matrix gradient{};  ///< Its transpose.

  [[nodiscard]] constexpr int points() const { return outputs + taps - 1; }
};

/// `at` has all points but the last, which is infinity.
constexpr Scheme make_scheme(int outputs, int taps, std::array<double, most_points> at) {
  Scheme scheme{outputs, taps};
  const int last = scheme.points() - 1;
  for (int point = 0; point <= last; ++point) {
    // The monic polynomial that vanishes at all other points, and its value at this one.
    auto& polynomial = scheme.input[point];
    polynomial[0] = 1;
    double value = 1;
    for (int other = 0; other < last; ++other) {
      if (other == point) continue;
      for (int i = last; i >= 0; --i)
        polynomial[i] = (i > 0 ? polynomial[i - 1] : 0) - (at[other] * polynomial[i]);
      value *= at[point] - at[other];
    }
    double power = 1;
    for (int i = 0; i < most_points && point < last; ++i, power *= at[point]) {
      if (i < taps) scheme.weights[point][i] = power / value;
      if (i < outputs) scheme.output[i][point] = scheme.gradient[point][i] = power;
    }
  }
  scheme.weights[last][taps - 1] = scheme.output[outputs - 1][last] = 1;
  scheme.gradient[last][outputs - 1] = 1;
  return scheme;
}

/// The first leaves an axis as it is. The points are exact in fp32, and those near 2/3 and 3/2
/// round several times less than the textbook's 1 and 2 (Barabasz et al., ACM TOMS 46, 2020).
inline constexpr std::array<Scheme, 7> schemes{
    make_scheme(1, 1, {}),
    make_scheme(2, 3, {0, 1, -1}),
    make_scheme(3, 3, {0, 1, -1, 0.5}),
    make_scheme(4, 3, {0, 0.625, -0.625, 1.5, -1.5}),
    make_scheme(4, 2, {0, 1, -1, 0.5}),
    make_scheme(3, 4, {0, 0.625, -0.625, 1.5, -1.5}),
    make_scheme(2, 5, {0, 0.625, -0.625, 1.5, -1.5}),
};

}  // namespace tensorpath::conv::host
