// Traces of models that `accelerate` has changed.

#include "support.hpp"

namespace tensorpath::test {
namespace {

constexpr const char* own_kernel = "tensorpath_halo_wgmma_fp16";
constexpr const char* own_op = "tensorpath::convolve";
constexpr const char* thin_shape = "21 to 24 channels, 1 x 64x64, kernel 3x3, dilation 2";

Json own_pass(const Dims& first, const Dims& second, const std::string& outline,
              const char* type = fp16) {
  Json args = tensors({first, second, {}, {}, {}}, type);
  args["Concrete Inputs"] = {"", "", "", "", outline};
  return args;
}

TestConvolution thin_layer(const char* type = fp16) {
  return {{1, 21, 64, 64}, {24, 21, 3, 3}, type, 2};
}

Json own_forward(const char* type = fp16) {
  return own_pass(thin_layer().input, thin_layer().weight,
                  "[0, 0, 0, 1, 1, 2, 2, 2, 2, 1, 24, 64, 64]", type);
}

Json problems_of(const Json& args) {
  return TraceBuilder().op(own_op, args, {{own_kernel}}).explain()["problems"];
}

TEST(Accelerated, DiffSetsEachPassBesidePytorchs) {
  const TestConvolution layer = thin_layer();
  const Dims output{1, 24, 64, 64};
  Json backward = tensors({output, layer.input, layer.weight}, fp16);
  backward["Concrete Inputs"] = {"",
                                 "",
                                 "",
                                 "[0]",
                                 "[1, 1]",
                                 "[2, 2]",
                                 "[2, 2]",
                                 "False",
                                 "[0, 0]",
                                 "1",
                                 "[True, True, False]"};
  TraceBuilder before;
  before.op("aten::cudnn_convolution", layer.for_cudnn(), {{kernel::general_conv, 500}})
      .op("aten::convolution_backward", backward, {{kernel::tensor_conv, 900}});
  TraceBuilder after;
  after.op(own_op, own_forward(), {{own_kernel, 100}})
      .begin("autograd::engine::evaluate_function: _ConvolveBackward")
      .op(own_op, own_pass(output, layer.weight, "[1, 0, 0, 1, 1, 2, 2, 2, 2, 1, 21, 64, 64]"),
          {{own_kernel, 110}})
      .op(own_op, own_pass(layer.input, output, "[2, 0, 0, 1, 1, 2, 2, 2, 2, 24, 21, 3, 3]"),
          {{own_kernel, 120}})
      .end();
  const Scratch scratch;
  const Json change =
      diff_files(scratch.write("before", before.text()), scratch.write("after", after.text()));
  ASSERT_EQ(change["ops"].size(), 2);
  EXPECT_EQ(change["ops"][0]["saving_us"], 670);
  EXPECT_EQ(change["ops"][0]["after"]["shape"], thin_shape);
  EXPECT_EQ(change["ops"][1]["saving_us"], 400);
  EXPECT_EQ(change["moved_onto_matrix_us"], 500);
  EXPECT_THAT(change["warnings"], IsEmpty());
}

TEST(Accelerated, ACallThatGoesThroughPythonIsTheSameOp) {
  TraceBuilder trace;
  trace.op(own_op, own_forward(), {{own_kernel}})
      .begin(own_op, "cpu_op", own_forward())
      .op("tensorpath::convolve_in_python", own_forward(), {{own_kernel}})
      .end();
  const Json problems = trace.explain()["problems"];
  ASSERT_EQ(problems.size(), 1);
  EXPECT_EQ(problems[0]["shape"], thin_shape);
  EXPECT_EQ(problems[0]["calls"], 2);
}

TEST(Accelerated, ATransposedOrLongLayerHasItsShape) {
  const Json up = problems_of(own_pass({2, 6, 5}, {6, 2, 3}, "[0, 1, 0, 2, 1, 1, 2, 4, 10]"));
  EXPECT_EQ(up.at(0)["shape"], "4 to 6 channels, 2 x 1x10, kernel 1x3, 2 groups");
  const Json audio =
      problems_of(own_pass({1, 8, 160000}, {8, 8, 3}, "[0, 0, 0, 1, 1, 1, 1, 8, 160000]"));
  EXPECT_EQ(audio.at(0)["shape"], "8 to 8 channels, 1 x 1x160000, kernel 1x3");
}

TEST(Accelerated, AMissingOrBrokenOutlineGivesNoShape) {
  for (const char* outline : {"", "[0]", "[3, 0, 0, 1, 1, 1, 1, 8, 9]", "[0, 0, 0, 1, 1, 1, 1, 8]",
                              "[2, 0, 0, 1, 1, 1, 8, 0, 3]", "[0, 0, 0, 1, 1, 1, 1, 8, -9]"})
    EXPECT_THAT(problems_of(own_pass({1, 8, 9}, {8, 8, 3}, outline)), IsEmpty()) << outline;
}

TEST(Accelerated, NoRuleBlamesOurConvolutionAsIfItWereALibrarys) {
  // A plan may also choose one of cuDNN's kernels.
  for (const char* name : {own_kernel, kernel::tensor_conv, kernel::general_conv}) {
    for (const char* type : {fp16, fp32}) {
      const Json report = TraceBuilder()
                              .op(own_op, own_forward(type), {{name, 900}, {kernel::to_nhwc, 300}})
                              .explain();
      EXPECT_EQ(report["problems"].at(0)["shape"], thin_shape);
      EXPECT_THAT(rules_in(report), IsEmpty());
      EXPECT_THAT(report["notes"], IsEmpty());
    }
  }
}

TEST(Accelerated, OnACpuItsUnitIsNotTakenFromTheLayerThatItBeat) {
  const auto explained = [](const char* op, const Json& args) {
    return explain_texts(
        {TraceBuilder().begin(op, "cpu_op", args).host("", 900).end().text(),
         "onednn_verbose,v1,primitive,exec,cpu,convolution,brg_conv_fwd:avx10_1_512_amx,"
         "forward_training,src:bf16:a:blocked:acdb::f0 dst:bf16::blocked:acdb::f0,,"
         "alg:convolution_direct,mb1_ic21oc24_ih64oh64kh3sh1dh1ph2_iw64ow64kw3sw1dw1pw2,2.5\n"});
  };
  Json theirs = thin_layer(bf16).for_native();
  theirs["Concrete Inputs"] = {"", "", "", "[2, 2]", "[1, 1]", "[2, 2]"};
  EXPECT_EQ(explained("aten::mkldnn_convolution", theirs)["problems"].at(0)["unit"], "matrix");
  const Json ours = explained(own_op, own_forward(bf16));
  EXPECT_EQ(ours["problems"].at(0)["unit"], "unknown");
  EXPECT_THAT(words_of(ours["notes"]), Not(HasSubstr("ONEDNN_VERBOSE")));
  EXPECT_EQ(explained(own_op, own_forward(fp32))["problems"].at(0)["unit"], "plain");
}

}  // namespace
}  // namespace tensorpath::test
