#include <fmt/format.h>

#include "tools/rewrite/fixture.hpp"

// What `check` makes of ONNX Runtime's own ops, and of the ops that the DLA restricts.
namespace tensorpath::test {
namespace {

std::string contrib_model(const std::string& graph) {
  onnx::ModelProto model = weighted_model(graph);
  onnx::OperatorSetIdProto& opset = *model.add_opset_import();
  opset.set_domain("com.microsoft");
  opset.set_version(1);
  return model.SerializeAsString();
}

Json contrib_report(const std::string& graph, const CheckOptions& options) {
  return json_of(check_model(Scratch().write("model.onnx", contrib_model(graph)), options));
}

std::string before_odd_head(const std::string& middle) {
  return fmt::format(
      "(float16[8, 512, 64] x, float16[64] wb, float16[64, 64] ws, float16[64, 192] wq, "
      "float16[64, "
      "1001] w) => (y) {{ {}\n y = MatMul (b, w) }}",
      middle);
}

TEST(ContribOps, ShapesPassThroughThem) {
  constexpr double rows = 8 * 512;
  constexpr double attention = 2 * rows * 512 * 64;
  const std::vector<std::pair<std::string, double>> middles{
      {"b = com.microsoft.Gelu (x)", 0},
      {"b = com.microsoft.BiasGelu (x, wb)", 0},
      {"n, m, v, b = com.microsoft.SkipLayerNormalization (x, x, wb)", 0},
      {"b = SimplifiedLayerNormalization (x, wb)", 0},
      {"b = com.microsoft.FusedMatMul <transB = 1> (x, ws)", rows * 64 * 64},
      {"b = com.microsoft.MultiHeadAttention <num_heads = 4> (x, x, x)", attention},
      {"b = com.microsoft.Attention <num_heads = 4> (x, wq)", attention + (rows * 64 * 192)}};
  for (const auto& [middle, products] : middles) {
    const Json report = contrib_report(before_odd_head(middle),
                                       {.device = "H100", .fail_on = {"misaligned-dimension"}});
    EXPECT_EQ(report["totals"]["flops"], 2 * (products + (rows * 64 * 1001))) << middle;
    EXPECT_THAT(words_of(report["failed_gates"]), HasSubstr("fires")) << middle;
    EXPECT_THAT(report["warnings"], IsEmpty()) << middle;
  }
}

TEST(ContribOps, AQuantizedGemmIsSized) {
  const Json report = contrib_report(
      "(uint8[2, 8] x, int8[5, 8] w) => (y) <float s = {0.1}, uint8 z = {0}, int8 k = {0}> { y = "
      "com.microsoft.QGemm <transB = 1> (x, s, z, w, s, k) }",
      {"Neoverse V1"});
  EXPECT_EQ(report["totals"]["flops"], 2 * 2 * 8 * 5);
}

TEST(ContribOps, AMatrixLayerWithoutSizesFailsTheGate) {
  const auto is_unsettled = [](const std::string& graph) {
    return !contrib_report(graph,
                           {.device = "H100", .fail_on = {"misaligned-dimension"}})["failed_gates"]
                .empty();
  };
  EXPECT_TRUE(is_unsettled(before_odd_head("b = local.Plugin (x)")));
  EXPECT_TRUE(
      is_unsettled(before_odd_head("b = com.microsoft.MatMulNBits <K = 64, N = 64> (x, ws)")));
  EXPECT_TRUE(is_unsettled("(float[4, 4] x) => (y) { y = local.QuantizedConvPlugin (x) }"));
  EXPECT_FALSE(is_unsettled("(float[4, 4] x) => (y) { a = MatMul (x, x)\n y = local.Nms (a) }"));
}

TEST(ContribOps, AStaleNoteGivesNoShape) {
  const auto head = [](const std::string& noted) {
    return contrib_report(
        fmt::format("(float[16, 8] x, float[8, 8] w) => (y) <float[{0}, 8] a, float[{0}, 8] b> {{ "
                    "a = Relu (x)\n b = local.Plugin (a)\n y = MatMul (b, w) }}",
                    noted),
        {"H100"})["layers"][2]["flops"];
  };
  EXPECT_EQ(head("16"), 2 * 16 * 8 * 8);
  EXPECT_TRUE(head("4").is_null());
}

TEST(DlaRestrictions, AreTensorRts) {
  // The nodes, and whether the DLA takes them all in fp16 and in int8.
  const std::vector<std::tuple<std::string, bool, bool>> cases{
      {"y = GlobalAveragePool (x)", false, false},
      {"y = GlobalMaxPool (x)", true, true},
      {"y = ReduceMax <axes = [1]> (x)", true, true},
      {"y = ReduceMax <axes = [0]> (x)", false, false},
      {"y = Conv <pads = [2, 2, 2, 2]> (x, w)", true, true},
      {"y = Conv <pads = [0, 0, 3, 0]> (x, w)", false, false},
      {"y = MaxPool <kernel_shape = [2, 2], dilations = [2, 2]> (x)", false, false},
      {"g = Greater (x, two)\n y = Cast <to = 1> (g)", false, true},
      {"y = Less (x, two)", false, false},
      {"y = Resize (x, , scales)", true, true},
      {"y = Resize (x, , , sizes)", false, false},
      {R"(y = Resize <nearest_mode = "ceil"> (x, , scales))", false, false},
      {R"(y = Resize <mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel"> (x, , scales))",
       true, true},
      {"y = Pow (x, two)", false, true},
      {"y = Pow (x, x)", false, false},
      {"y = Div (x, x)", false, true},
      {"y = Sin (x)", false, true},
      {"y = Mul (x, wc)", true, true},
      {"y = Mul (x, wr)", false, false}};
  for (const auto& [nodes, in_fp16, in_int8] : cases) {
    const std::string graph =
        "(float[2, 4, 6, 6] x, float[4, 4, 3, 3] w, float[4, 1, 1] wc, float[6] wr) => (y) <float "
        "two = {2}, float[4] scales = {1, 1, 2, 2}, int64[4] sizes = {2, 4, 12, 12}> { " +
        nodes + " }";
    for (const auto& [precision, taken] : {std::pair("fp16", in_fp16), {"int8", in_int8}})
      EXPECT_EQ(rules_in(contrib_report(graph, {"AGX Orin", precision, "", true})).empty(), taken)
          << nodes << " in " << precision;
  }
}

TEST(DlaRestrictions, TensorRt11KeepsTheModelsTypes) {
  const std::string relu = "(float[1, 4, 6, 6] x) => (y) { y = Relu (x) }";
  EXPECT_THAT(rules_in(contrib_report(relu, {"AGX Orin", "", "tensorrt-10.3", true})), IsEmpty());
  EXPECT_THAT(words_of(finding(contrib_report(relu, {"AGX Orin", "", "tensorrt-11.4", true}),
                               "dla-fallback")),
              HasSubstr("AutoCast"));
}

TEST(ModelFiles, APackedOneIsRefusedByItsStart) {
  const auto refusal = [](const std::string& bytes) {
    return refusal_in(check_model(Scratch().write("model.onnx.gz", gzipped(bytes)), {"T4"}));
  };
  EXPECT_THAT(refusal("\x08\x09\x3a\x80\x80\x80\x80\x0c"), HasSubstr("limit of 2 GiB"));
  EXPECT_THAT(refusal(std::string(1 << 20, '\0')), HasSubstr("not an ONNX model"));
  const std::string model = contrib_model(before_odd_head("b = Relu (x)"));
  EXPECT_EQ(refusal(model), "");
  const Scratch scratch;
  EXPECT_EQ(
      run_cli(fmt::format("check - --device T4 <'{}'", scratch.write("packed", zstd_packed(model))))
          .status,
      0);
}

}  // namespace
}  // namespace tensorpath::test
