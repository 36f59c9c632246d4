#include <fmt/format.h>

#include "tools/rewrite/fixture.hpp"

namespace tensorpath::test {
namespace {

class Deployment : public testing::Test {
 protected:
  Result<Check> checked(const std::string& graph, const CheckOptions& options) {
    return check_model(scratch.write("model.onnx", weighted_model(graph).SerializeAsString()),
                       options);
  }
  /// On one line.
  std::string text(const std::string& graph, const CheckOptions& options) {
    return replaced(std::get<Check>(checked(graph, options)).render(), "\n", " ");
  }

  Scratch scratch;
};

/// Convolutions, with an op that the DLA lacks after each of those that `cut` picks.
std::string cut_convolutions(int count, int channels, auto cut) {
  std::string body = "v0 = Identity (x)\n";
  for (int i = 0; i < count; ++i)
    body += fmt::format("c{0} = Conv <pads = [1, 1, 1, 1]> (v{0}, w)\n v{1} = {2} (c{0})\n", i,
                        i + 1, cut(i) ? "Erf" : "Relu");
  return fmt::format(
      "(float[1, {0}, 64, 64] x, float[{0}, {0}, 3, 3] w) => (float[1, {0}, 64, 64] y) {{ {1} y = "
      "Identity (v{2}) }}",
      channels, body, count);
}

TEST_F(Deployment, TheDlasShareCountsOnlyTheSubgraphsThatFit) {
  const std::string graph = cut_convolutions(20, 8, [](int) { return true; });
  const Json report = json_of(checked(graph, orin_dla({})));
  EXPECT_EQ(std::ranges::count_if(report["layers"],
                                  [](const Json& layer) { return layer["runs_on"] == "dla"; }),
            16);
  EXPECT_EQ(report["dla"]["subgraphs"], 20);
  EXPECT_EQ(report["dla"]["verdict"], "do-not-use");
  EXPECT_THAT(text(graph, orin_dla({})),
              testing::AllOf(HasSubstr("80.0% on the DLA"), HasSubstr("16 subgraphs of 20"),
                             HasSubstr("Do not use the DLA")));
}

TEST_F(Deployment, TheDlaIsWorthItsLargeSubgraphs) {
  const auto verdict = [&](auto cut) {
    return json_of(checked(cut_convolutions(12, 128, cut), orin_dla({})))["dla"];
  };
  EXPECT_EQ(verdict([](int i) { return i == 11; })["verdict"], "use");
  const Json part = verdict([](int i) { return i >= 8; });
  EXPECT_EQ(part["verdict"], "use-in-part");
  EXPECT_EQ(part["parts"], Json::parse(R"([{"first": "c0", "last": "c8", "share": 0.75}])"));
}

TEST_F(Deployment, FallbacksAreRankedByCostAndNotByCount) {
  const std::string graph = R"((float[1, 64, 256, 256] x) => (float[1, 64, 1, 1] y) {
    a = Relu (x)
    b = Exp (a)
    c = MaxPool <kernel_shape = [8, 8], strides = [16, 16]> (b)
    d = Erf (c)
    e = Erf (d)
    y = Erf (e) })";
  const Json found = finding(json_of(checked(graph, orin_dla({}))), "dla-fallback");
  const std::string why = found["why"];
  EXPECT_LT(why.find("has no Exp (1 layer, "), why.find("has no Erf (3 layers, "));
  EXPECT_EQ(found["ops"][0]["name"], "Exp");
}

// As in the logs of YOLO11 on a Xavier and on an Orin.
TEST_F(Deployment, TheDlaSlicesButTakesNoReshapeBesideASlice) {
  const std::string graph =
      R"((float[1, 8, 4, 4] x) => (float[1, 2, 2, 16] y, float[1, 2, 16, 2] z) <int64[4] to = {1, 2, 4, 16}> {
    a = Reshape (x, to)
    y, b = Split <axis = 2> (a)
    z = Transpose <perm = [0, 1, 3, 2]> (b) })";
  const auto places = [&](const std::string& runtime) {
    const Json report = json_of(checked(graph, {"AGX Xavier", "", runtime, true}));
    std::string all;
    for (const Json& layer : report["layers"]) all += layer["runs_on"] == "dla" ? 'D' : 'G';
    return all;
  };
  EXPECT_EQ(places("tensorrt-8.5.2"), "GDD");
  EXPECT_EQ(places("tensorrt-8.2"), "GGG");
}

TEST_F(Deployment, IntegerOpsAreNotOnTensorCores) {
  const std::string graph = R"((float[64, 256] x, int8[256, 256] m) => (int32[64, 256] y) {
    q, scale, zero = DynamicQuantizeLinear (x)
    y = MatMulInteger (q, m, zero) })";
  const CheckOptions tensorrt{
      .device = "A100", .runtime = "tensorrt", .fail_on = {"model-refused"}};
  const Json report = json_of(checked(graph, tensorrt));
  EXPECT_EQ(report["builds"], false);
  EXPECT_EQ(report["layers"][0]["runs_on"], "refused");
  EXPECT_THAT(words_of(report["failed_gates"]), HasSubstr("model-refused"));
  EXPECT_THAT(text(graph, tensorrt),
              testing::AllOf(HasSubstr("will not build this model"),
                             HasSubstr("DynamicQuantizeLinear and MatMulInteger"),
                             Not(HasSubstr("on Tensor Cores"))));
  for (const char* runtime : {"", "onnxruntime"})
    EXPECT_THAT(text(graph, {"A100", "", runtime}), HasSubstr("100.0% on the CPU"));
  EXPECT_THAT(rules_in(json_of(checked(graph, {"amx", "", "onnxruntime"}))), IsEmpty());
}

TEST_F(Deployment, TensorRtTakesOnlySymmetricScales) {
  const auto builds = [&](const std::string& zero, bool dla = false) {
    return json_of(
        checked(fmt::format(
                    R"((float[64, 64] x) => (float[64, 64] y) <float scale = {{0.1}}, {}> {{
      q = QuantizeLinear (x, scale, zero)
      a = DequantizeLinear (q, scale, zero)
      y = MatMul (a, a) }})",
                    zero),
                dla ? orin_dla({}) : CheckOptions{"A100", "", "tensorrt"}))["builds"];
  };
  EXPECT_EQ(builds("int8 zero = {0}", true), true);
  EXPECT_EQ(builds("uint8 zero = {3}", true), false);
  EXPECT_EQ(builds("int8 zero = {0}"), true);
  EXPECT_EQ(builds("int8 zero = {-128}"), false);
  EXPECT_EQ(builds("uint8 zero = {0}"), false);
}

constexpr const char* sized_by_its_data =
    R"((float[1, 8] x, bool[1000] keep, float[1000, 64] table, float[8, 8] w1, float[64, 64] w2) => (float[1, 8] y, float[?, 64] z) {
    y = MatMul (x, w1)
    kept = Compress <axis = 0> (table, keep)
    a = Relu (kept)
    z = MatMul (a, w2) })";

TEST_F(Deployment, TheHeadlineSaysWhatIsLostAndHowToGiveIt) {
  EXPECT_THAT(text(sized_by_its_data, {"A100"}),
              testing::AllOf(HasSubstr("at least 128 FLOP"), HasSubstr("lack 1 of 2 matrix layers"),
                             HasSubstr("'kept=?x")));
  const Json totals =
      json_of(checked(sized_by_its_data, {.device = "A100", .shapes = {"kept=500x64"}}))["totals"];
  EXPECT_EQ(totals["flops"], 128 + (2 * 500 * 64 * 64));
  EXPECT_EQ(totals["unsized_layers"], 0);
  EXPECT_THAT(refusal_in(checked(sized_by_its_data, {.device = "A100", .shapes = {"y=2x8"}})),
              HasSubstr("does not fit the tensor y=1x8"));
}

TEST_F(Deployment, AShapeMayHaveCommas) {
  const std::string path = scratch.write(
      "open.onnx",
      weighted_model(
          "(float[a, b, 8] x, float[n, 8] other, float[8, 8] w) => (y) { y = MatMul (x, w) }")
          .SerializeAsString());
  for (const char* shapes :
       {"x=2,3,8,n=1", "x=2x3x8,other=1,8", "'x=[2, 3, 8]' --shape n=1", "'x:(2,3,8),n:1'"}) {
    const Ran ran =
        run_cli(fmt::format("check '{}' --device A100 --format json --shape {}", path, shapes));
    ASSERT_EQ(ran.status, 0) << shapes << ran.err;
    EXPECT_EQ(Json::parse(ran.out)["totals"]["flops"], 2 * 6 * 8 * 8) << shapes;
  }
}

TEST_F(Deployment, FrozenShapesLetMoreBeRewritten) {
  const std::string path =
      scratch.write("open.onnx", weighted_model("(float[n, 4, h, w] x) => (float[n, 4, 1, 1] y) { "
                                                "a = Relu (x)\n y = GlobalAveragePool (a) }")
                                     .SerializeAsString());
  CheckOptions options = orin_dla({"x=3x4x16x16"});
  EXPECT_THAT(words_of(json_of(fix_model(path, "", options))["fix"]["left"]),
              HasSubstr("--freeze"));
  options.freeze = true;
  const Json report = json_of(fix_model(path, scratch.path("fixed.onnx"), options));
  EXPECT_EQ(report["fix"]["after"]["fallbacks"], 0);
  const onnx::GraphProto graph = load_model(scratch.path("fixed.onnx")).graph();
  EXPECT_EQ(graph.input(0).type().tensor_type().shape().dim(2).dim_value(), 16);
  EXPECT_EQ(graph.output(0).type().tensor_type().shape().dim(0).dim_value(), 3);
}

}  // namespace
}  // namespace tensorpath::test
