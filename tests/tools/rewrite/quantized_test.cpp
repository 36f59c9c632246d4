#include <fmt/format.h>

#include "tools/rewrite/fixture.hpp"

namespace tensorpath::test {
namespace {

/// Scales are powers of two, so that sums are exact and no rounding tips.
constexpr const char* scales = "float scale = {0.03125}, int8 zero = {0}";

std::string requantized(const std::string& from, const std::string& to) {
  return fmt::format(
      "{1}_int = QuantizeLinear ({0}, scale, zero)\n {1} = DequantizeLinear ({1}_int, scale, "
      "zero)\n",
      from, to);
}

std::string without_quantizers(const std::string& ops) {
  return replaced(replaced(ops, "DequantizeLinear ", ""), "QuantizeLinear ", "");
}

TEST_F(Fix, QuantizedLayersKeepTheirScales) {
  const std::vector<std::array<std::string, 4>> cases{
      {"Mul Add Clip Mul", "b = HardSwish (a)"},
      {"AveragePool AveragePool", "b = GlobalAveragePool (a)"},
      {"Conv",
       "p = Pad (a, pads)\n" + requantized("p", "r") + requantized("w", "k") + "b = Conv (r, k)",
       ", float[4, 4, 3, 3] w", ", int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}"},
      {"Conv",
       requantized("nothing", "filler") + "p = Pad (a, pads, filler)\n" + requantized("p", "r") +
           requantized("w", "k") + "b = Conv (r, k)",
       ", float[4, 4, 3, 3] w", ", int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}, float nothing = {0}"},
      {"ConvTranspose Slice",
       requantized("w", "k") + "b = ConvTranspose <strides = [2, 2], pads = [1, 1, 1, 1]> (a, k)",
       ", float[4, 4, 4, 4] w"}};
  for (const auto& [ops, middle, weights, constants] : cases) {
    const Fixed fixed = fix(fmt::format("(float[batch, 4, 16, 16] x{}) => (float[batch, ?, ?, ?] "
                                        "y) <{}{}> {{ s = Relu (x)\n {}{}\n {} y = Relu (c) }}",
                                        weights, scales, constants, requantized("s", "a"), middle,
                                        requantized("b", "c")),
                            orin_dla());
    EXPECT_EQ(without_quantizers(fixed.ops), "Relu " + ops + " Relu");
    EXPECT_EQ(fixed.report["after"]["fallbacks"], 0) << ops;
  }
}

TEST_F(Fix, AReluThatIsFoldedIntoAScaleIsNoMismatch) {
  const Fixed fixed =
      fix(fmt::format("(float[batch, 4, 8, 8] x, float[4, 4, 4, 4] w) => (float[batch, ?, ?, ?] y) "
                      "<float scale = {{0.03125}}, int8 zero = {{-128}}> {{ "
                      "b = ConvTranspose <strides = [2, 2], pads = [1, 1, 1, 1]> (x, w)\n {} "
                      "y = Sigmoid (c) }}",
                      requantized("b", "c")),
          orin_dla());
  EXPECT_EQ(without_quantizers(fixed.ops), "ConvTranspose Slice Sigmoid");
}

TEST_F(Fix, AQuantizedClassifierBecomesAnInt8Convolution) {
  for (const auto& [dims, axis, transposes] : {std::tuple("3, 4", 0, 1), {"4, 3", 1, 0}}) {
    const Fixed fixed = fix(
        fmt::format(R"((float[batch, 4, 1, 1] x) => (float[batch, 3] y)
        <{}, int8[{}] k = {{1, -2, 3, 40, -50, 6, 7, 127, -9, 10, -11, 12}}, float[3] rows = {{0.5, 0.25, 0.125}},
         int32[3] bias = {{100, -200, 300}}, float[3] fine = {{0.015625, 0.0078125, 0.00390625}}> {{
      s = Relu (x)
      {}
      f = Flatten (a)
      {}
      real = DequantizeLinear <axis = {}> (k, rows)
      shift = DequantizeLinear <axis = 0> (bias, fine)
      c = Gemm <transB = {}> (b, real, shift)
      y = Sigmoid (c) }})",
                    scales, dims, requantized("s", "a"), requantized("f", "b"), axis, transposes),
        orin_dla());
    EXPECT_EQ(without_quantizers(fixed.ops), "Relu Conv Sigmoid Flatten");
    const Json report = json_of(
        check_model(scratch.write("again.onnx", fixed.model.SerializeAsString()), orin_dla()));
    EXPECT_EQ(report["layers"][1]["type"], "int8");
  }
}

}  // namespace
}  // namespace tensorpath::test
