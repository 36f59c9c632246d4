#pragma once

#include <algorithm>
#include <map>
#include <numeric>
#include <variant>
#include <vector>

#include "kernels/conv_cpu/backend.hpp"

// What our kernels share in cutting a layer into items of work.
namespace tensorpath::conv::host {

/// No thread's scratch is larger.
inline constexpr Index most_scratch_bytes = 8 << 20;

/// The forward convolution that does the task or whose weight gradient it is, or why our kernels
/// cannot. A strided data gradient has phases.
std::variant<Correlation, Refusal> phased_form(const HostRequest& request);

/// The same, for kernels that have neither phases nor a weight gradient.
std::variant<Correlation, Refusal> forward_form(const HostRequest& request);

struct IndexRange {
  Index first = 0, count = 0;

  [[nodiscard]] Index end() const { return first + count; }
};

inline IndexRange overlap(IndexRange a, IndexRange b) {
  const Index first = std::max(a.first, b.first);
  return {first, std::max<Index>(std::min(a.end(), b.end()) - first, 0)};
}

/// The `number`th of the parts, `size` long but for the last, that cover `total`.
inline IndexRange part_of(Index total, Index size, Index number) {
  return {number * size, std::min(size, total - (number * size))};
}

inline Index pixels_of(const Correlation& l) {
  return l.axes[0].out * l.axes[1].out * l.axes[2].out * l.axes[3].out;
}

/// An axis's outputs in classes, within which the taps of all outputs lie on one grid whose step is
/// the dilation. Each class is a dense convolution, so it shares its inputs as one does.
struct Classes {
  Index spacing;  ///< Between the outputs of a class.
  Index advance;  ///< Grid points from one output's first tap to the next one's.
  Index count, longest;

  explicit Classes(const Axis& a)
      : spacing(a.dilation / std::gcd(a.stride, a.dilation)),
        advance(a.stride / std::gcd(a.stride, a.dilation)),
        count(std::min(spacing, a.out)),
        longest(divide_up(a.out, spacing)) {}

  /// Each class is cut into stretches of at most `length` outputs. The last ones may be empty.
  [[nodiscard]] Index stretches(Index length) const { return count * divide_up(longest, length); }

  struct Stretch {
    Index first, length;
  };
  [[nodiscard]] Stretch stretch(const Axis& a, Index number, Index length) const {
    const Index first = (number % count) + (number / count * length * spacing);
    return {first, first < a.out ? std::min(length, divide_up(a.out - first, spacing)) : 0};
  }
};

/// The `i` under `count` for which `start + i * step` is from 0 to under `size`.
struct Inside {
  Index first, end;

  Inside(Index start, Index step, Index count, Index size)
      : first(start >= 0 ? 0 : std::min(count, divide_up(-start, step))), end(count) {
    // Most often all are inside, which spares a division.
    if (start + ((count - 1) * step) >= size)
      end = start >= size ? first : std::clamp(divide_up(size - start, step), first, count);
  }
  [[nodiscard]] Index count() const { return end - first; }
};

/// Takes the last digit off a number whose digits have different bases.
inline Index take_digit(Index& number, Index base) {
  const Index digit = number % base;
  number /= base;
  return digit;
}

/// The size of the equal parts, each a multiple of `unit` and about `wanted` at most, that cover
/// `total`.
inline Index even_part(Index total, Index wanted, Index unit = 1) {
  const Index units = divide_up(total, unit);
  return divide_up(units, divide_up(units, std::max<Index>(wanted / unit, 1))) * unit;
}

/// How many of an axis's outputs an item takes, so that threads finish together when there are
/// `others` items across the other axes.
Index stretch_length(const Axis& axis, Index others, int threads);

/// The rounds of items that the slowest thread works, with some allowance for uneven threads.
inline double rounds_of(Index items, int threads) {
  return static_cast<double>(divide_up(items, threads)) + (threads > 1 ? 0.25 : 0);
}

/// The threads that a design's items can keep busy.
template <typename Design>
int threads_of(const Design& design) {
  return static_cast<int>(std::min<Index>(design.request.threads, design.items()));
}

/// The fastest design of each kind, by the estimates, so that a race tries different things.
template <typename Design>
class HostShortlist {
 public:
  void offer(Index kind, double cycles, const Design& design) {
    const auto [place, added] = best_.try_emplace(kind, cycles, design);
    if (!added && cycles < place->second.first) place->second = {cycles, design};
  }

  /// `cycles` is the estimate that the candidates share. It does not depend on the threads, so
  /// neither does the implementation of an untimed plan.
  template <typename DesignRunner>
  [[nodiscard]] Offer candidates(double cycles) const {
    if (best_.empty()) return Refusal{"its smallest block needs over 8 MiB of scratch"};
    std::multimap<double, const Design*> ranked;
    for (const auto& [kind, entry] : best_) ranked.emplace(entry.first, &entry.second);
    std::vector<Candidate> list;
    for (const auto& [estimate, design] : ranked) {
      const std::string text = design->describe();
      if (estimate > 2 * ranked.begin()->first ||
          std::ranges::count(list, text, &Candidate::configuration) > 0)
        continue;
      list.push_back(
          {text, cycles, [chosen = *design] { return std::make_unique<DesignRunner>(chosen); }});
    }
    return list;
  }

 private:
  std::map<Index, std::pair<double, Design>> best_;
};

}  // namespace tensorpath::conv::host
