// Follows a cuDNN engine, and computes again the results that it left not finite.
// Needs PACK_BLOCKS and FLAGS_AT.

using namespace definition;

/// A row of a matrix product is a group's channels in one pixel.
INLINE u64 start_of_row(u64 row, u64 stride) { return row / stride * KEPT * stride + row % stride; }

/// A pixel that is not finite spoils whole rows, so one result of each tells. But TF32 rounds the
/// largest numbers to infinity, which a ReLU can hide: there, only one that is not 0 does.
INLINE bool is_sound(const Element* row, u64 stride) {
  float value = widen(*row);
#pragma unroll 1
  for (i64 channel = 1; RELU && ELEMENT_TYPE == TF32 && value == 0 && channel < KEPT; ++channel)
    value = widen(row[channel * stride]);
  return is_finite(value);
}

INLINE void mend_pixels(const Launch& launch, const Element* source, const unsigned char* packed,
                        Element* result) {
  const u64 results = result_of(launch).elements();
  const u64 stride = result_of(launch).channel_stride();
  const auto* flags = reinterpret_cast<const u32*>(packed + FLAGS_AT);
  const u64 start = static_cast<u64>(block_index()) * 256 + thread_index();
  const u64 step = static_cast<u64>(block_count()) * 256;
  const bool flagged = thread_index() < PACK_BLOCKS && load_global(flags + thread_index()) != 0;
  bool sound = true;
#pragma unroll 4
  for (u64 row = start; row < results / KEPT; row += step)
    sound &= is_sound(result + start_of_row(row, stride), stride);
  const bool bad_weights = any_in_block(flagged);
  if (sound && !bad_weights) return;
#pragma unroll 1
  for (u64 row = start; row < results / KEPT; row += step) {
    if (!bad_weights && is_sound(result + start_of_row(row, stride), stride)) continue;
#pragma unroll 1
    for (i64 channel = 0; channel < KEPT; ++channel)
      mend(launch, source, packed, result, start_of_row(row, stride) + channel * stride);
  }
}

/// A block has runs of 32 weights. Its warps look at one each, and mend one together.
INLINE void mend_weights(const Launch& launch, const Element* x, const Element* y,
                         Element* result) {
  const i64 results = result_of(launch).elements();
  const i64 start = static_cast<i64>(block_index()) * 32 + thread_index() % 32;
  const i64 step = static_cast<i64>(block_count()) * 32;
  bool finite = true;
#pragma unroll 4
  for (i64 index = start + thread_index() / 32 * step; index < results; index += 8 * step)
    finite &= is_finite(widen(result[index]));
  if (!any_in_block(!finite)) return;
#pragma unroll 1
  for (i64 index = start; index - thread_index() % 32 < results; index += step) {
    const bool spoilt = index < results && !is_finite(widen(result[index]));
    mend_weight(launch, x, y, result, spoilt ? index : -1);
  }
}

RESIDENT_KERNEL(256, 4)
convolve(GRID_CONSTANT TensorMaps, GRID_CONSTANT Launch launch, const Element* first,
         const unsigned char* second, Element* result, float*) {
  if constexpr (PASS == 2) {
    mend_weights(launch, first, reinterpret_cast<const Element*>(second), result);
  } else {
    mend_pixels(launch, first, second, result);
  }
}

/// Behind the weights, each block notes whether it met one that is not finite.
KERNEL(256) pack(const Element* weights, const Element* bias, unsigned char* packed) {
  const u32 flag = any_in_block(!keep_weights(weights, bias, packed));
  if (thread_index() == 0) store_global(packed + FLAGS_AT + block_index() * 4, flag);
}
