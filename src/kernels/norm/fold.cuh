// Writes a filter channels-last, with a frozen batch norm folded into it and into its bias. A block
// takes one output channel.

/// As layers::FoldArguments.
struct Arguments {
  const void* weights;
  const void* bias;
  const void* mean;
  const void* variance;
  const void* scale;
  const void* shift;
  Element* folded_weights;
  Element* folded_bias;
  u32 inputs, taps;
  u32 input_stride, tap_stride;
  float epsilon;
  bool wide_weights, wide_norm;
};

INLINE float read(const void* tensor, bool wide, u64 index, float absent) {
  if (tensor == nullptr) return absent;
  return wide ? load_global(static_cast<const float*>(tensor) + index)
              : widen(load_global(static_cast<const Element*>(tensor) + index));
}

RESIDENT_KERNEL(256, 8) fold(GRID_CONSTANT Arguments arguments) {
  const u32 channel = block_index();
  const auto of_norm = [&](const void* tensor, float absent) {
    return read(tensor, arguments.wide_norm, channel, absent);
  };
  const float factor = arguments.variance == nullptr
                           ? 1
                           : of_norm(arguments.scale, 1) *
                                 inverse_root(of_norm(arguments.variance, 1) + arguments.epsilon);
  const u32 length = arguments.inputs * arguments.taps;
  const u64 row = static_cast<u64>(channel) * length;
#pragma unroll 4
  for (u32 at = thread_index(); at < length; at += 256) {
    const u32 from = at % arguments.inputs * arguments.input_stride +
                     at / arguments.inputs * arguments.tap_stride;
    const float weight = read(arguments.weights, arguments.wide_weights, row + from, 0);
    store_global(arguments.folded_weights + row + at, narrow<false>(weight * factor));
  }
  if (thread_index() > 0 || arguments.folded_bias == nullptr) return;
  const float bias = read(arguments.bias, arguments.wide_weights, channel, 0);
  store_global(
      arguments.folded_bias + channel,
      narrow<false>((bias - of_norm(arguments.mean, 0)) * factor + of_norm(arguments.shift, 0)));
}
