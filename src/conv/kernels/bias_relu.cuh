// Bias and ReLU in place, after a cuDNN engine that fuses neither.
// Needs RESULTS, CHANNELS, CHANNEL_STRIDE, BIAS and RELU.

KERNEL(256)
convolve(GRID_CONSTANT TensorMaps, const Element*, const Element* bias, Element* result, float*) {
  for (u64 first = (static_cast<u64>(block_index()) * 256 + thread_index()) * CHUNK;
       first < RESULTS; first += static_cast<u64>(block_count()) * 256 * CHUNK) {
    alignas(16) Element elements[CHUNK] = {};
    const bool whole = first + CHUNK <= RESULTS;
    if (whole)
      *reinterpret_cast<Words<4>*>(elements) = *reinterpret_cast<Words<4>*>(result + first);
#pragma unroll
    for (int i = 0; i < CHUNK; ++i) {
      if (first + i >= RESULTS) break;
      const u64 channel = CHANNEL_STRIDE % CHUNK == 0 ? first / CHANNEL_STRIDE % CHANNELS
                          : CHANNEL_STRIDE == 1 && CHANNELS % CHUNK == 0
                              ? first % CHANNELS + i
                              : (first + i) / CHANNEL_STRIDE % CHANNELS;
      const float sum = widen(whole ? elements[i] : result[first + i]);
      elements[i] = narrow<RELU>(BIAS ? sum + widen(load_global(bias + channel)) : sum);
      if (!whole) result[first + i] = elements[i];
    }
    if (whole) store_global(result + first, *reinterpret_cast<Words<4>*>(elements));
  }
}
