// What a block does to a warp's finished sums while they are in its registers.
// Needs product.cuh, and the constants of pointwise.cuh.

/// A thread's rows: two of each tile.
constexpr int OWNED_ROWS = 2 * TILES;
/// The channels of one load from a tensor that lies like the result.
constexpr int BESIDE_VECTOR = STAGED_VECTOR > 0 ? 1 : VECTOR;
constexpr bool KNOBS_ALIGNED = BESIDE_VECTOR % 4 == 0 && RESULT_CHANNELS % 4 == 0;
constexpr bool READS_BESIDE = RESIDUAL || GATES;

/// For each of a thread's channels, the sums of two values over its pixels.
struct Moments {
  float sums[divide_up(OWNED, 4) * 8] = {};

  INLINE void add(int owned, float first, float second) {
    sums[2 * owned] += first;
    sums[2 * owned + 1] += second;
  }

  /// Writes the warp's totals as one record of statistics.cuh. The eight lanes that share a channel
  /// take eight sums at a time, and halve them between each other until each has one.
  INLINE void write(float* records, i64 record, const Block& block, int lane) {
    if constexpr (STATISTICS == Per::none) return;
#pragma unroll
    for (int first = 0; first < OWNED; first += 4) {
      float* eight = sums + 2 * first;
#pragma unroll
      for (int half = 4; half > 0; half /= 2) {
        const bool upper = (lane & half * 4) != 0;
#pragma unroll
        for (int i = 0; i < half; ++i) {
          const float kept = upper ? eight[i + half] : eight[i];
          eight[i] = kept + from_partner(upper ? eight[i] : eight[i + half], half * 4);
        }
      }
      const int owned = first + lane / 8;
      const int channel = owned_channel(lane % 4, owned);
      if (owned < OWNED && channel < block.out_count) {
        store_global(
            records + (record * RESULT_CHANNELS + block.out_base + channel) * 2 + lane / 4 % 2,
            eight[0]);
      }
    }
  }
};

/// A thread's share of one finished tile, in OWNED columns of the sums from FIRST on.
template <int FIRST>
struct Epilogue {
  const Launch& launch;
  const Block& block;
  int lane;
  Destination pixels[OWNED_ROWS];

  /// `locate` is as in Sums::store(), for results from `start` on.
  template <typename Locate>
  INLINE Epilogue(const Launch& of, const Block& own, i64 start, int own_lane, Locate locate)
      : launch(of), block(own), lane(own_lane) {
#pragma unroll
    for (int row = 0; row < OWNED_ROWS; ++row) {
      pixels[row] = locate(row / 2, row % 2 * 8 + lane / 4);
      pixels[row].offset += start + block.out_offset(launch);
    }
  }

  INLINE const Element* beside() const {
    return GATES ? launch.extras.input : launch.extras.residual;
  }
  static INLINE float& at(Sums& sums, int row, int owned) {
    return sums.at(row / 2, row % 2, FIRST + owned);
  }

  /// Called before the products, so that the tensor has come near by the time that they end.
  INLINE void prefetch() const {
    if constexpr (!READS_BESIDE || FIXED.out_channel_stride != 1) return;
    constexpr int APART = 64 / ELEMENT_BYTES;
#pragma unroll
    for (int row = 0; row < OWNED_ROWS; ++row) {
#pragma unroll
      for (int first = 0; first < WIDTH; first += 4 * APART) {
        const int channel = first + lane % 4 * APART;
        if (pixels[row].valid && channel < block.out_count)
          prefetch_global(beside() + pixels[row].offset + channel);
      }
    }
  }

  /// Adds the residual, or multiplies by the derivatives. Loads take about 32 registers at a time.
  INLINE void meet_beside(Sums& sums, Moments& moments, int sample) const {
    constexpr int COUNT = BESIDE_VECTOR;
    constexpr int RUNS = most(32 / OWNED_ROWS / divide_up(COUNT * ELEMENT_BYTES, 4), 1);
    ChannelWalk<const Element, FIXED.out_channel_stride> own[OWNED_ROWS];
#pragma unroll
    for (int row = 0; row < OWNED_ROWS; ++row)
      own[row] = owned_channels(launch, beside() + pixels[row].offset, lane);
#pragma unroll
    for (int first = 0; first < OWNED; first += RUNS * COUNT) {
      Unit<COUNT> units[RUNS][OWNED_ROWS];
#pragma unroll
      for (int i = 0; i < RUNS * OWNED_ROWS; ++i) {
        const int owned = first + i / OWNED_ROWS * COUNT;
        const int channel = owned_channel(lane % 4, owned);
        const Element* address = own[i % OWNED_ROWS].to(owned_channel(0, owned));
        units[i / OWNED_ROWS][i % OWNED_ROWS] =
            owned < OWNED && pixels[i % OWNED_ROWS].valid && channel < block.out_count
                ? load_unit<COUNT>(address)
                : Unit<COUNT>{};
      }
#pragma unroll
      for (int run = 0; run < RUNS; ++run) {
        const int owned = first + run * COUNT;
        if (owned >= OWNED) break;
        const int channel = owned_channel(lane % 4, owned);
        Knobs knobs[COUNT];
        if constexpr (GATES) {
          load_knobs_before<COUNT, KNOBS_ALIGNED>(knobs, launch, sample, block.out_base + channel,
                                                  block.out_count - channel);
        }
#pragma unroll
        for (int i = 0; i < OWNED_ROWS * COUNT; ++i) {
          const int row = i / COUNT;
          const int c = i % COUNT;
          const float x = element_of<COUNT>(units[run][row], c);
          float& sum = at(sums, row, owned + c);
          if constexpr (GATES) {
            const float gradient = pixels[row].valid ? gated(sum, x, knobs[c]) : 0;
            moments.add(owned + c, gradient, gradient * x);
            sum = unscaled(gradient, knobs[c]);
          } else {
            sum += x;
          }
        }
      }
    }
  }

  /// The block has all the channels, so four neighbouring lanes have a whole pixel.
  INLINE void normalize(Sums& sums, int row) const {
    const auto mean_of = [&](bool squared) {
      float total = 0;
#pragma unroll
      for (int owned = 0; owned < OWNED; ++owned) {
        const bool exists =
            WIDTH == RESULT_CHANNELS || owned_channel(lane % 4, owned) < RESULT_CHANNELS;
        const float value = exists ? at(sums, row, owned) : 0;
        total += squared ? value * value : value;
      }
      return sum_of_lanes<4>(total) * (1.0F / RESULT_CHANNELS);
    };
    if constexpr (NORM == ChannelNorm::layer) {
      const float mean = mean_of(false);
#pragma unroll
      for (int owned = 0; owned < OWNED; ++owned) at(sums, row, owned) -= mean;
    }
    const float factor = inverse_root(mean_of(true) + EPSILON);
#pragma unroll
    for (int owned = 0; owned < OWNED; ++owned) at(sums, row, owned) *= factor;
  }

  INLINE void activate(Sums& sums) const {
    constexpr int COUNT = BESIDE_VECTOR;
#pragma unroll
    for (int owned = 0; owned < OWNED; owned += COUNT) {
      const int channel = owned_channel(lane % 4, owned);
      Knobs knobs[COUNT];
      load_knobs_after<COUNT, KNOBS_ALIGNED>(knobs, launch, block.out_base + channel,
                                             block.out_count - channel);
#pragma unroll
      for (int i = 0; i < OWNED_ROWS * COUNT; ++i) {
        float& sum = at(sums, i / COUNT, owned + i % COUNT);
        sum = concluded(sum, knobs[i % COUNT]);
      }
    }
  }

  /// Of the results as they will be stored.
  INLINE void count(Sums& sums, Moments& moments) const {
    constexpr int COUNT = VECTOR % 2 == 0 ? 2 : 1;
#pragma unroll
    for (int i = 0; i < OWNED_ROWS * OWNED; i += COUNT) {
      const int row = i % (OWNED_ROWS * COUNT) / COUNT;
      const int owned = i / (OWNED_ROWS * COUNT) * COUNT;
      const Unit<COUNT> stored =
          pixels[row].valid ? sums.results<COUNT>(row / 2, row % 2, FIRST + owned) : Unit<COUNT>{};
#pragma unroll
      for (int c = 0; c < COUNT; ++c) {
        const float value = element_of<COUNT>(stored, c);
        moments.add(owned + c, value, value * value);
      }
    }
  }

  INLINE void apply(Sums& sums, Moments& moments, int sample) const {
    if constexpr (READS_BESIDE) meet_beside(sums, moments, sample);
    if constexpr (NORM != ChannelNorm::none) {
#pragma unroll
      for (int row = 0; row < OWNED_ROWS; ++row) normalize(sums, row);
    }
    if constexpr (NORM != ChannelNorm::none || ACTIVATION_AFTER != Activation::none) activate(sums);
    if constexpr (STATISTICS != Per::none && !GATES) count(sums, moments);
  }
};
