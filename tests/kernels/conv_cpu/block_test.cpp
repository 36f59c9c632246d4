// Blocks and other sizes on the CPU, through the public interface.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "../block_reference.hpp"
#include "everywhere.hpp"
#include "kernels/conv_cpu/pointwise.hpp"

namespace tensorpath::conv::testing {
namespace {

std::string fault_of_block(const Plan& plan, const BlockExample& example) {
  const Type type = example.problem.type;
  const Memory first(encode(example.first, type));
  const Memory second(encode(example.second, type));
  const Memory bias(encode(example.bias, type));
  const Memory result(example.exact.size() * (type == Type::fp32 ? 4 : 2));
  const Memory packed(plan.packed_bytes());
  const Memory workspace(plan.workspace_bytes());
  std::vector<Memory> extras;
  std::array<void*, 10> addresses{};
  for (const Bytes& extra : example.extras) {
    extras.emplace_back(extra);
    addresses[extras.size() - 1] = extra.empty() ? nullptr : extras.back().data();
  }
  std::optional<Error> error = plan.pack(second.data(), bias.data(), packed.data(), nullptr);
  if (!error) {
    error = plan.run(first.data(), (example.pass == Pass::weight_gradient ? second : packed).data(),
                     result.data(), extras_at(addresses), workspace.data(), nullptr);
  }
  return error ? error->message
               : example.fault_in(decode(result.bytes(), type), extras.back().bytes());
}

TEST(HostBlocks, RandomOnesMatchTheReferenceAtTwoSizes) {
  for (std::uint32_t seed = 1; seed <= 60; ++seed) {
    const auto pass = static_cast<Pass>(seed % 4 % 3);
    Problem problem = on_host(random_block(seed, pass, 2e5));
    if (pass != Pass::forward) problem.after.layout.reset();
    const Plan made = std::get<Plan>(plan(problem, {.pass = pass,
                                                    .tuning = Tuning::none,
                                                    .strict = true,
                                                    .device = Device::host,
                                                    .threads = 2,
                                                    .any_size = true}));
    EXPECT_EQ(
        fault_of_block(made, BlockExample(problem, pass, seed, seed % 5 == 0 ? std::nan("") : 0)),
        "")
        << seed << ": " << describe_block(problem);
    const Problem other = at_other_sizes(problem, seed);
    EXPECT_EQ(fault_of_block(std::get<Plan>(made.resized(other.batch, other.input)),
                             BlockExample(other, pass, seed)),
              "")
        << seed << ": " << describe_block(other);
  }
}

TEST_F(HostKernels, TheyTakeTheResidualAndTheActivationThemselves) {
  std::uint32_t seed = 0;
  for (const std::string implementation : {"winograd", "gemm", "depthwise"}) {
    for (int turn = 0; turn < 12; ++turn) {
      const bool depthwise = implementation == "depthwise";
      const auto activation = static_cast<Activation>(turn / 2);
      const Problem problem{
          .batch = 2,
          .in_channels = depthwise ? 19 : 5,
          .out_channels = 19,
          .input = {5, 9},
          .kernel = {3},
          .stride = {turn % 4 == 3 ? 2 : 1},
          .padding = {1},
          .groups = depthwise ? 19 : 1,
          .transposed = turn % 4 == 3 && implementation != "winograd",
          .type = turn % 5 == 4 ? Type::bf16 : Type::fp32,
          .layout = depthwise || turn % 3 > 0 ? Layout::channels_last : Layout::channels_first,
          .bias = true,
          .after = {.residual = turn % 2 == 0 || activation <= Activation::relu,
                    .activation = activation}};
      SCOPED_TRACE(implementation + ": " + describe_block(problem));
      const Plan made = std::get<Plan>(
          plan(problem,
               {.tuning = Tuning::none, .implementation = implementation, .device = Device::host}));
      EXPECT_THAT(made.explain(), ::testing::Not(::testing::HasSubstr("a pass")));
      BlockExample example(problem, Pass::forward, ++seed, turn % 3 == 1 ? std::nan("") : 0);
      for (double& allowed : example.allowed) allowed += implementation == "winograd" ? 1e-4 : 0;
      EXPECT_EQ(fault_of_block(made, example), "");
    }
  }
}

TEST_F(HostKernels, ActivationsAndTheirDerivativesHoldAtEveryMagnitude) {
  std::vector<float> inputs{0, std::nanf("")};
  for (int step = -60; step < 200; ++step) {
    for (const float sign : {-1.0F, 1.0F})
      inputs.push_back(sign * std::pow(1.2F, static_cast<float>(step)));
  }
  const Index count = std::ssize(inputs);
  const std::vector<float> snake(2 * count, 0.5F);
  for (const host::Kernels& kernels : host::available_kernels()) {
    for (const Activation kind : {Activation::relu, Activation::leaky_relu, Activation::silu,
                                  Activation::gelu, Activation::snake}) {
      std::array<std::vector<float>, 2> ours{inputs, std::vector<float>(count, 1)};
      auto plain = ours;
      kernels.activate[0](
          {ours[0].data(), nullptr, 1, 0, count, kind, 0.1F, snake.data(), snake.data()});
      kernels.gate(
          {ours[1].data(), inputs.data(), 1, 0, count, kind, 0.1F, snake.data(), snake.data()});
      host::activate(plain[0], kind, 0.1F, snake.data());
      host::gate(plain[1], inputs.data(), kind, 0.1F, snake.data());
      for (Index i = 0; i < 2 * count; ++i) {
        const float wanted = plain[i / count][i % count];
        const float slack = 1e-6F * std::max(1.0F, std::isnan(wanted) ? 0 : std::abs(wanted));
        EXPECT_THAT(ours[i / count][i % count], ::testing::NanSensitiveFloatNear(wanted, slack))
            << kernels.name << ", activation " << static_cast<int>(kind) << " of "
            << inputs[i % count];
      }
    }
  }
}

TEST(HostBlocks, WhatIsNotSupportedIsRefusedWithItsReason) {
  using ::testing::HasSubstr;
  const Problem layer{.in_channels = 4,
                      .out_channels = 4,
                      .input = {3, 6},
                      .kernel = {3},
                      .padding = {1},
                      .type = Type::fp32};
  const auto reason = [&](const auto& change, Pass pass = Pass::forward) {
    Problem problem = layer;
    change(problem);
    const Result<Plan> made =
        plan(problem, {.pass = pass, .tuning = Tuning::none, .device = Device::host});
    return std::holds_alternative<Error>(made) ? std::get<Error>(made).message : "";
  };
  EXPECT_THAT(reason([](Problem& p) { p.before = {.second_channels = 1, .second_frames = 1}; }),
              HasSubstr("not both"));
  EXPECT_THAT(reason([](Problem& p) { p.before.second_channels = 4; }), HasSubstr("from 0 to 3"));
  EXPECT_THAT(reason([](Problem& p) { p.before.upsampling = {2, 2, 2}; }),
              HasSubstr("upsampling has 3 entries"));
  EXPECT_THAT(reason([](Problem& p) { p.before.upsampling = {2}; }, Pass::data_gradient),
              HasSubstr("does not go back"));
  EXPECT_THAT(reason([](Problem& p) { p.padding = {3}, p.before.padding = PaddingMode::reflect; }),
              HasSubstr("too few to reflect"));
  EXPECT_THAT(reason([](Problem& p) { p.transposed = true, p.before.second_frames = 1; }),
              HasSubstr("transposed"));
  EXPECT_THAT(reason([](Problem& p) { p.relu = true, p.after.activation = Activation::gelu; }),
              HasSubstr("another activation"));
  EXPECT_THAT(reason([](Problem& p) { p.after.epsilon = -1; }), HasSubstr("epsilon"));
  EXPECT_THAT(
      reason([](Problem& p) { p.after.layout = Layout::channels_last; }, Pass::weight_gradient),
      HasSubstr("only the forward pass"));

  Problem problem = layer;
  problem.after.residual = true;
  const Plan made = std::get<Plan>(plan(problem, {.tuning = Tuning::none, .device = Device::host}));
  const Memory one(4096);
  const Memory other(4096);
  const auto message = [&](const Extras& extras) {
    return made.run(one.data(), one.data(), other.data(), extras, one.data(), nullptr)
        .value_or(Error{})
        .message;
  };
  EXPECT_EQ(message({}), "extras.residual is null");
  EXPECT_EQ(message({.residual = other.data()}),
            "the result cannot take the place of extras.residual");
  EXPECT_THAT(std::get<Error>(made.resized(2, {3, 6})).message, HasSubstr("any_size"));
}

}  // namespace
}  // namespace tensorpath::conv::testing
