#pragma once

#include <cmath>
#include <numbers>
#include <span>

#include "kernels/conv_cpu/kernels.hpp"

// A block's activations, on the channels of one pixel. `snake` has their frequencies and then their
// gains. A build with Highway runs simd/activations.hpp instead.
namespace tensorpath::conv::host {

inline float normal_share(float x) { return 0.5F * std::erfc(-x / std::numbers::sqrt2_v<float>); }

inline void activate(std::span<float> values, Activation activation, float slope,
                     const float* snake) {
  const auto each = [&](auto function) {
    for (std::size_t c = 0; c < values.size(); ++c) values[c] = function(values[c], c);
  };
  switch (activation) {
    case Activation::none:
      break;
    case Activation::relu:
      each([](float x, std::size_t) { return x < 0 ? 0 : x; });
      break;
    case Activation::leaky_relu:
      each([&](float x, std::size_t) { return x * (x < 0 ? slope : 1); });
      break;
    case Activation::silu:
      each([](float x, std::size_t) { return x / (1 + std::exp(-x)); });
      break;
    case Activation::gelu:
      each([](float x, std::size_t) { return x * normal_share(x); });
      break;
    case Activation::snake:
      each([&](float x, std::size_t c) {
        const float wave = std::sin(snake[c] * x);
        return x + (snake[values.size() + c] * wave * wave);
      });
  }
}

/// Takes the gradients back through the activation of `inputs`.
inline void gate(std::span<float> gradients, const float* inputs, Activation activation,
                 float slope, const float* snake) {
  const auto each = [&](auto function) {
    for (std::size_t c = 0; c < gradients.size(); ++c)
      gradients[c] = function(gradients[c], inputs[c], c);
  };
  switch (activation) {
    case Activation::none:
      break;
    case Activation::relu:
      each([](float g, float x, std::size_t) { return x <= 0 ? 0 : g; });
      break;
    case Activation::leaky_relu:
      each([&](float g, float x, std::size_t) { return g * (x > 0 ? 1 : slope); });
      break;
    case Activation::silu:
      each([](float g, float x, std::size_t) {
        const float open = 1 / (1 + std::exp(-x));
        return g * (open * (1 + (x * (1 - open))));
      });
      break;
    case Activation::gelu:
      each([](float g, float x, std::size_t) {
        return g * (normal_share(x) + (x * normal_peak * std::exp(-0.5F * x * x)));
      });
      break;
    case Activation::snake:
      each([&](float g, float x, std::size_t c) {
        return g * (1 + (snake[gradients.size() + c] * snake[c] * std::sin(2 * snake[c] * x)));
      });
  }
}

}  // namespace tensorpath::conv::host
