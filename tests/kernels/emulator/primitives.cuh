// The twin of src/kernels/common/primitives.cuh for CPUs, written from the PTX manual.

#include "machine.hpp"

#define INLINE inline
#define RESIDENT_KERNEL(threads, blocks) void
#define KERNEL(threads) void
#define GRID_CONSTANT const

using emulator::block_count;
using emulator::block_index;
using emulator::bulk_load;
using emulator::commit_copies;
using emulator::expect_bytes;
using emulator::thread_index;
using emulator::wait_for_barrier;

inline int uniform(int value) { return value; }
inline void sync_warp() { emulator::synchronize(16 + thread_index() / 32, 32); }
inline void sync_block() { emulator::synchronize(0, 0); }
inline bool any_in_block(bool value) {
  static int votes = 0;
  votes += value;
  sync_block();
  const bool any = votes > 0;
  sync_block();
  votes -= value;
  sync_block();
  return any;
}
inline void order_memory() {}
template <typename Value>
void keep_in_register(Value&) {}
inline void sync_team(int team, int threads) { emulator::synchronize(team + 1, threads); }

inline float float_from_bits(u32 bits) { return __builtin_bit_cast(float, bits); }
inline u32 bits_of(float value) { return __builtin_bit_cast(u32, value); }
inline float from_partner(float value, int bits) {
  return float_from_bits(emulator::exchange({bits_of(value)})[(thread_index() % 32) ^ bits][0]);
}
inline float magnitude(float value) { return __builtin_fabsf(value); }
inline float power_of_two(float value) { return __builtin_exp2f(value); }
inline float exponential(float value) { return __builtin_expf(value); }
inline float sine(float value) { return __builtin_sinf(value); }
inline float inverse_root(float value) { return 1 / __builtin_sqrtf(value); }
inline float sigmoid(float value) { return 1 / (1 + __builtin_expf(-value)); }
inline double square_root(double value) { return __builtin_sqrt(value); }
inline u32 join_halves(u32 a, u32 b, bool high) {
  return high ? a >> 16 | (b & 0xffff0000) : (a & 0xffff) | b << 16;
}
inline float half_to_float(u16 half) { return __builtin_bit_cast(_Float16, half); }
inline u16 float_to_half(float value) {
  return __builtin_bit_cast(u16, static_cast<_Float16>(value));
}

template <typename Value>
Value load_global(const Value* address) {
  return *static_cast<const Value*>(emulator::global(address, sizeof(Value)));
}

template <int COUNT>
Words<COUNT> load_words(const Words<COUNT>* address) {
  return load_global(address);
}

inline void prefetch_global(const void* address) { emulator::global(address, 1); }

template <typename Value>
void store_global(void* address, Value value) {
  __builtin_memcpy(emulator::global(address, sizeof value), &value, sizeof value);
}

inline u32 shared_base() { return 0; }

template <typename Value>
Value load_shared(u32 offset) {
  Value value;
  __builtin_memcpy(&value, emulator::shared(offset, sizeof value), sizeof value);
  return value;
}

template <typename Value>
void store_shared(u32 offset, Value value) {
  __builtin_memcpy(emulator::shared(offset, sizeof value), &value, sizeof value);
}

template <int BYTES>
void copy_async(u32 offset, const void* source, bool valid) {
  emulator::copy_async(offset, valid ? source : nullptr, BYTES);
}

template <int PENDING>
void wait_for_copies() {
  emulator::wait_for_copies(PENDING);
}

inline void publish_shared() {}
inline bool elected() { return thread_index() % 32 == 0; }
inline void init_barrier(u32) {}

inline void tma_load(u32 offset, const TensorMap& map, int channel, const Point& origin,
                     u32 barrier) {
  emulator::tma_load(offset, __builtin_bit_cast(emulator::Map, map),
                     {channel, origin.at[3], origin.at[2], origin.at[1], origin.at[0]}, barrier);
}

template <int COUNT, bool TRANSPOSE = false>
void load_matrices(u32* to, u32 row) {
  const int lane = thread_index() % 32;
  if (lane < 8 * COUNT) emulator::shared(row, 16);
  const emulator::Lane* rows = emulator::exchange({row});
  for (int i = 0; i < COUNT; ++i) {
    const auto crossed = [&](int second) -> u32 {
      return load_shared<u16>(rows[i * 8 + lane % 4 * 2 + second][0] + lane / 4 * 2);
    };
    to[i] = TRANSPOSE ? crossed(0) | crossed(1) << 16
                      : load_shared<u32>(rows[i * 8 + lane / 4][0] + lane % 4 * 4);
  }
}

/// The sum of the products of two words' elements.
inline float dot(u32 a, u32 b) {
  if (ELEMENT_TYPE == TF32) return float_from_bits(a & ~0x1fffU) * float_from_bits(b & ~0x1fffU);
  const auto value = [](u32 half) {
    return ELEMENT_TYPE == FP16 ? half_to_float(half & 0xffff) : float_from_bits(half << 16);
  };
  return value(a) * value(b) + value(a >> 16) * value(b >> 16);
}

inline void mma(float* sum, const u32* a, const u32* b) {
  const int lane = thread_index() % 32;
  const emulator::Lane* all = emulator::exchange({a[0], a[1], a[2], a[3], b[0], b[1]});
  for (int i = 0; i < 4; ++i) {
    const int column = lane % 4 * 2 + i % 2;
    for (int word = 0; word < 8; ++word) {
      sum[i] += dot(all[lane / 4 * 4 + word % 4][word / 4 * 2 + i / 2],
                    all[column * 4 + word % 4][4 + word / 4]);
    }
  }
}

inline void mma_half(float* sum, const u32* a, u32 b) {
  const u32 both_a[4] = {a[0], a[1], 0, 0};
  const u32 both_b[2] = {b, 0};
  mma(sum, both_a, both_b);
}

/// One of the eight words in a row of the matrix that a wgmma descriptor describes.
inline u32 described_word(u64 descriptor, int row, int word) {
  const u32 row_bytes = descriptor >> 62 == 0 ? 16 : 256 >> (descriptor >> 62);
  const auto field = [&](int shift) -> u32 { return (descriptor >> shift & 0x3fff) << 4; };
  const u32 address = field(0) + row / 8 * field(32) + row % 8 * row_bytes +
                      word / 4 * (row_bytes == 16 ? field(16) : 16) + word % 4 * 4;
  return load_shared<u32>(emulator::swizzle(address, row_bytes));
}

template <int COLUMNS>
void wgmma(float* sum, u64 a, u64 b) {
  const int lane = thread_index() % 32;
  for (int i = 0; i < COLUMNS / 2; ++i) {
    const int row = thread_index() / 32 % 4 * 16 + i % 4 / 2 * 8 + lane / 4;
    const int column = i / 4 * 8 + lane % 4 * 2 + i % 2;
    for (int word = 0; word < 8; ++word)
      sum[i] += dot(described_word(a, row, word), described_word(b, column, word));
  }
}

/// Such a descriptor's rows are the 16 that are summed over.
template <int COLUMNS>
void wgmma_over_rows(float* sum, const u32* a, u64 b) {
  const u32 row_bytes = b >> 62 == 0 ? 16 : 256 >> (b >> 62);
  const auto field = [&](int shift) -> u32 { return (b >> shift & 0x3fff) << 4; };
  const u32 to_next_columns = field(row_bytes == 16 ? 32 : 16);
  const u32 to_next_rows = field(row_bytes == 16 ? 16 : 32);
  const int lane = thread_index() % 32;
  for (int octet = 0; octet < COLUMNS / 8; ++octet) {
    const u32 byte = octet * 16 + lane / 4 * 2;
    u32 words[2] = {};
    for (int i = 0; i < 4; ++i) {
      const u32 address = field(0) + byte / row_bytes * to_next_columns + byte % row_bytes +
                          i / 2 * to_next_rows + (lane % 4 * 2 + i % 2) * row_bytes;
      words[i / 2] |= load_shared<u16>(emulator::swizzle(address, row_bytes)) << i % 2 * 16;
    }
    mma(sum + octet * 4, a, words);
  }
}

inline void wgmma_fence() {}
inline void wgmma_commit() {}
template <int PENDING>
void wgmma_wait() {}
inline void pin(float&) {}
