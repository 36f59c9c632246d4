#include <fmt/format.h>

#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"
#include "hardware/catalogue/catalogue.hpp"
#include "hardware/catalogue/device_facts.hpp"

namespace tensorpath::rules {
namespace {

Outcome check_no_dla(const Context& context) {
  const std::optional<Engine>& engine = context.profile.engine;
  const Device& device = context.device;
  const std::optional<bool> present = has_dla(device);
  if (!engine || !engine->dla_requested || (present != false && !engine->dla_missing)) return {};
  FindingBuilder draft(context);
  if (present == true && context.profile.is_predicted()) {
    draft.title = "This TensorRT cannot use the DLA";
    draft.why = "The device has a DLA, but TensorRT 10.8 to 11.3 lack support for it.";
    draft.fix = {"Use another version, such as 10.3 in JetPack 6, or drop --dla for the GPU."};
    return {{draft}};
  }
  const std::string name = device.name.empty() ? "this device" : "the " + shorten(device.name, 60);
  draft.title = present == false ? "This device has no DLA" : "TensorRT found no such DLA core";
  draft.why = fmt::format(
      "A DLA core was asked for, but {}. The DLA is an accelerator beside the GPU, in Jetson AGX "
      "Xavier, Xavier NX, AGX Orin and Orin NX, and in DRIVE Xavier and Orin. No Orin Nano, Thor "
      "or discrete GPU has one.",
      present == false ? name + " has no DLA" : "TensorRT sees no such core on " + name);
  if (device.tensor_cores == true)
    draft.why += fmt::format(" Tensor Cores are another thing: {} has {}.", name,
                             describe_tensor_cores(device));
  if (present != false)
    draft.fix.emplace_back(
        "On one of those, the cores are 0 and at most 1. Try --useDLACore=0, outside any "
        "container, and a TensorRT with DLA support, which 10.8 to 11.3 lack. Otherwise:");
  draft.fix.emplace_back("Drop --useDLACore, and the network runs on the GPU.");
  if (device.tensor_cores == false) return {{draft}};
  draft.fix.emplace_back(
      "For Tensor Cores, a convolution with ReLU needs fp16 (a model in fp16 or, before TensorRT "
      "11, --fp16), and input and output channels that are multiples of 8; others are padded, at a "
      "cost. TensorRT fuses the ReLU, and keeps a layer on ordinary cores where that is faster.");
  draft.check =
      "Give tensorpath the file from trtexec --exportLayerInfo=layers.json "
      "--profilingVerbosity=detailed; it shows each layer's unit.";
  return {{draft}};
}

}  // namespace

const Rule no_dla{
    .id = "no-dla",
    .summary = "the DLA was asked for on a device without one",
    .cause =
        "The Deep Learning Accelerator is a separate unit in some Xavier and Orin chips. It is "
        "often mistaken for the Tensor Cores, which are in the GPU and need no such option.",
    .fires =
        "When a TensorRT log asks for a DLA core, and either the device has none or TensorRT says "
        "that it found none.",
    .saving = "None: the build fails.",
    .fix =
        "Drop --useDLACore, and use fp16 for the Tensor Cores: a model in fp16 or, before TensorRT "
        "11, --fp16.",
    .example = {.before = "trtexec --onnx=fp16.onnx --useDLACore=0",
                .after = "trtexec --onnx=fp16.onnx",
                .language = "sh"},
    .check = check_no_dla,
    .reach = {.layers = true, .needs_times = false},
    .needs = {.of = Needs::Of::nothing},
};

}  // namespace tensorpath::rules
