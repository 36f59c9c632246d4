#pragma once

#include <optional>
#include <string>

#include "model/data_type.hpp"

namespace tensorpath {

/// Rated dense peaks, with fp32 accumulation. A type that the device lacks has 0.
struct Rates {
  double clock_mhz = 0;
  double memory_gbs = 0;
  double fp32_tflops = 0;
  double tf32_tflops = 0;
  double fp16_tflops = 0;
  double fp8_tflops = 0;
  double int8_tops = 0;

  /// The best rate for `type`. Without hardware for it, that is the fp32 rate.
  [[nodiscard]] double tflops(DataType type) const {
    double rate = 0;
    if (type == DataType::tf32) rate = tf32_tflops;
    if (is_16_bit(type)) rate = fp16_tflops;
    if (type == DataType::fp8) rate = fp8_tflops;
    if (type == DataType::int8) rate = int8_tops;
    return rate > fp32_tflops ? rate : fp32_tflops;
  }
};

struct Device {
  std::string name;
  bool nvidia = true;
  bool recorded_elsewhere = false;  ///< The user chose this device, but another made the profile.
  int architecture = 0;             ///< The compute capability times ten; 0 if unknown.
  int sms = 0;
  std::optional<bool> tensor_cores;
  std::optional<Rates> rates;  ///< Only for a device in the catalogue.
};

/// Compute capabilities at which something that the rules care about appears.
namespace architecture {
inline constexpr int volta = 70;
inline constexpr int turing = 75;
inline constexpr int ampere = 80;
inline constexpr int ada = 89;
inline constexpr int hopper = 90;
}  // namespace architecture

}  // namespace tensorpath
