// Follows the source of `fold`. Standard input has its arguments, the count of output channels, and
// then those of the six tensors that are not null. The weights and then the bias go to stdout.

int main() {
  static Arguments arguments =
      *reinterpret_cast<Arguments*>(emulator::allocate(sizeof(Arguments), true));
  const i64 outputs = *reinterpret_cast<i64*>(emulator::allocate(sizeof(i64), true));
  const i64 weights = outputs * arguments.inputs * arguments.taps;
  const auto fill = [](const void*& tensor, i64 count, bool wide) {
    if (tensor != nullptr) tensor = emulator::allocate(count * (wide ? 4 : ELEMENT_BYTES), true);
  };
  fill(arguments.weights, weights, arguments.wide_weights);
  fill(arguments.bias, outputs, arguments.wide_weights);
  fill(arguments.mean, outputs, arguments.wide_norm);
  fill(arguments.variance, outputs, arguments.wide_norm);
  fill(arguments.scale, outputs, arguments.wide_norm);
  fill(arguments.shift, outputs, arguments.wide_norm);
  arguments.folded_weights =
      reinterpret_cast<Element*>(emulator::allocate(weights * ELEMENT_BYTES, false));
  arguments.folded_bias =
      reinterpret_cast<Element*>(emulator::allocate(outputs * ELEMENT_BYTES, false));
  emulator::run({.blocks = outputs, .threads = 256}, [] { fold(arguments); });
  emulator::print(arguments.folded_weights, weights * ELEMENT_BYTES);
  emulator::print(arguments.folded_bias, outputs * ELEMENT_BYTES);
}
