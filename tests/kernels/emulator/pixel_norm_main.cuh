// Follows the source of `pixel_norm`. Standard input has its arguments, the count of blocks, and
// then those of the three tensors that are not null.

int main() {
  static Arguments arguments =
      *reinterpret_cast<Arguments*>(emulator::allocate(sizeof(Arguments), true));
  const i64 blocks = *reinterpret_cast<i64*>(emulator::allocate(sizeof(i64), true));
  const auto rows = [](u64 count, bool read) {
    return reinterpret_cast<Element*>(emulator::allocate(count * CHANNELS * ELEMENT_BYTES, read));
  };
  arguments.input = rows(arguments.pixels, true);
  if (arguments.scale != nullptr) arguments.scale = rows(1, true);
  if (arguments.shift != nullptr) arguments.shift = rows(1, true);
  arguments.result = rows(arguments.pixels, false);
  emulator::run({.blocks = blocks, .threads = 256}, [] { pixel_norm(arguments); });
  emulator::print(arguments.result, arguments.pixels * CHANNELS * ELEMENT_BYTES);
}
