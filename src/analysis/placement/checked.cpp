#include "analysis/placement/checked.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/cost/cost_model.hpp"
#include "analysis/placement/dla_plan.hpp"
#include "analysis/placement/runtimes.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"
#include "hardware/catalogue/catalogue.hpp"

namespace tensorpath {
namespace {

bool is_floating(DataType type) {
  return type == DataType::fp64 || is_32_bit(type) || is_16_bit(type);
}

DataType type_for(const Node& node, const Target& target) {
  if (node.multiplies() && node.quantized != DataType::unknown) return node.quantized;
  const DataType own = node.inputs.empty() ? DataType::unknown : node.inputs.front().type;
  if (!is_floating(own)) return own;
  // trtexec turns fp16 on for the DLA, but from TensorRT 11 on the model's own types hold.
  const bool narrows =
      target.dla && !target.device.cpu &&
      (!target.runtime.version || target.runtime.is_older(Framework::tensorrt, {11}));
  return target.precision.value_or(narrows && own == DataType::fp32 ? DataType::fp16 : own);
}

std::optional<double> bytes_of(const Node& node, DataType type) {
  double bytes = 0;
  for (const std::vector<Edge>* edges : {&node.inputs, &node.outputs}) {
    for (const Edge& edge : *edges) {
      if (edge.dims)
        bytes += product(*edge.dims) * bytes_per_element(is_floating(edge.type) ? type : edge.type);
    }
  }
  return !node.outputs.empty() && node.outputs.front().dims ? std::optional(bytes) : std::nullopt;
}

/// Only for what the cost model has measurements of.
std::optional<double> estimate_us(const CostModel& cost, const Op& op, const Prediction& made) {
  DataType type = made.type;
  if (made.bypasses_library || op.inputs.empty() || !op.is_sound()) return std::nullopt;
  if (op.matmul && bytes_per_element(type) == 1 && made.runs_on == RunsOn::tensor_cores)
    return cost.matmul(*op.matmul, type).us();
  if (!is_32_bit(type) && !is_16_bit(type)) return std::nullopt;
  if (made.tf32_allowed) type = DataType::tf32;
  if (op.flops() && is_16_bit(type) && !made.eligible) return std::nullopt;
  if (op.matmul) return cost.matmul(*op.matmul, type).us();
  if (const std::optional<Convolution>& conv = op.convolution) {
    const std::optional<HardTime> hard = cost.hard_convolution(*conv, type, way_written(*conv));
    return hard ? hard->us : cost.convolution(*conv, {type, conv->layout}).us();
  }
  const std::map<OpKind, Family> families{{OpKind::elementwise, Family::elementwise},
                                          {OpKind::batch_norm, Family::batch_norm_inference},
                                          {OpKind::pooling, Family::pooling},
                                          {OpKind::reduction, Family::reduction}};
  const auto family = families.find(op.kind);
  const Sizes& dims = std::ranges::max_element(op.inputs, {}, &Tensor::elements)->dims;
  if (family == families.end() || dims.empty()) return std::nullopt;
  return cost
      .streaming(family->second, dims, Pass::forward, {is_16_bit(type) ? type : DataType::fp32})
      .us();
}

void add_times(CheckedNetwork& checked) {
  const std::optional<CostModel> cost =
      checked.target.device.cpu ? std::nullopt : CostModel::for_device(checked.target.device);
  if (!cost) {
    if (!checked.target.device.cpu && checked.target.device.tensor_cores == true)
      checked.notes.emplace_back(
          "The catalogue has no rates for this GPU, so there are no times; `tensorpath probe "
          "--save` measures them for --device.");
    return;
  }
  std::map<Op, std::optional<double>> times;
  bool any = false;
  for (CheckedLayer& layer : checked.layers) {
    if (layer.prediction.runs_on != RunsOn::tensor_cores &&
        layer.prediction.runs_on != RunsOn::cuda_cores)
      continue;
    const auto [known, is_new] = times.try_emplace(layer.op);
    if (is_new) known->second = estimate_us(*cost, layer.op, layer.prediction);
    layer.time_us = known->second;
    any |= layer.time_us.has_value();
  }
  if (any && !checked.has_dla)
    checked.notes.push_back(fmt::format(
        "Times are estimates for each layer alone in cuBLAS and cuDNN, {}; fusion is left out.",
        cost->measured_on_this_architecture()
            ? "from measurements on an H200"
            : "scaled from measurements on Hopper by this GPU's rated peaks"));
}

bool tensorrt_lacks_dla(const Runtime& runtime) {
  return runtime.is_older(Framework::tensorrt, {11, 4}) &&
         !runtime.is_older(Framework::tensorrt, {10, 8}) &&
         runtime.version != Version{10, 9999, 9999};
}

std::vector<Neighbours> neighbours_in(const Network& network) {
  const auto cuts_or_joins = [](const Node& node) {
    return node.op.name == "Slice" || node.op.name == "Split" || node.op.name == "Concat";
  };
  std::vector<Neighbours> all(network.nodes.size());
  for (const bool casts : {true, false}) {
    for (const Node& node : network.nodes) {
      if ((node.op.name == "Cast") != casts) continue;
      for (const std::size_t source : node.sources) all[source].only_casts_read = casts;
    }
  }
  for (std::size_t i = 0; i < all.size(); ++i) {
    for (const std::size_t source : network.nodes[i].sources) {
      all[i].adjoins_slice_or_concat |= cuts_or_joins(network.nodes[source]);
      all[source].adjoins_slice_or_concat |= cuts_or_joins(network.nodes[i]);
    }
  }
  return all;
}

void add_runtime_notes(const Network& network, CheckedNetwork& checked) {
  if (const std::int64_t unjudged =
          std::ranges::count_if(checked.layers, &CheckedLayer::is_unjudged);
      checked.has_dla && unjudged > 0)
    checked.notes.push_back(
        fmt::format("For want of shapes, it is unknown whether the DLA takes {}.",
                    count_of(unjudged, "layer")));
  if (checked.crossings > 0)
    checked.notes.emplace_back(
        "A fallback's time is a rough one for the GPU, with the reformats around the layer.");
  if (checked.has_dla && network.had_open_sizes)
    checked.notes.emplace_back(
        "The DLA takes no dynamic shapes: build with the least, best and largest shapes all the "
        "same, or write the sizes into the model with --fix --freeze.");
  if (checked.has_dla && !network.quantizers.empty())
    checked.notes.emplace_back(
        "The DLA takes symmetric int8 scales from a calibration cache. Turn this model's "
        "QuantizeLinear nodes into one first.");
  if (checked.target.uses_tensorrt() && checked.target.device.tensor_cores == true &&
      checked.refusals.empty())
    checked.notes.emplace_back(
        "TensorRT times its kernels as it builds, and keeps a layer on ordinary cores where that "
        "is faster.");
}

}  // namespace

std::string CheckedLayer::first_miss() const {
  const auto missed = std::ranges::find(prediction.conditions, false, &Condition::met);
  return missed == prediction.conditions.end() ? "" : missed->text;
}

CheckedNetwork place_layers(const Network& network, const Target& target) {
  CheckedNetwork checked{.target = target,
                         .has_dla = target.dla && has_dla(target.device) == true &&
                                    !tensorrt_lacks_dla(target.runtime),
                         .has_loops = network.has_loops,
                         .shapes_wanted = network.shapes_wanted,
                         .warnings = network.warnings};
  checked.layers.reserve(network.nodes.size());
  const std::vector<Neighbours> around = neighbours_in(network);
  const auto compares_on_dla = [&](std::size_t index) {
    return compares(network.nodes[index]) &&
           checked.layers[index].prediction.runs_on == RunsOn::dla;
  };
  for (const Node& node : network.nodes) {
    const DataType type = type_for(node, target);
    CheckedLayer layer{node.name, node.op, {.type = type}, bytes_of(node, type)};
    Prediction& made = layer.prediction;
    if (node.multiplies())
      made.role = node.op.kind == OpKind::matmul ? Role::matmul : Role::convolution;
    if (std::string why = why_refused(node, target); !why.empty()) {
      made.runs_on = RunsOn::refused;
      made.miss(why);
      checked.refusals.push_back({node.name, node.op.name, std::move(why)});
    } else if (is_left_to_cpu(node, target)) {
      made.runs_on = RunsOn::cpu;
      made.miss(
          fmt::format("ONNX Runtime has no CUDA kernel for this {}{}", node.op.name,
                      target.runtime.label.empty() ? ", and TensorRT does not parse it" : ""));
    } else if (!node.obstacle.empty()) {
      made.miss(node.obstacle);
    } else if (target.device.cpu) {
      predict_on_cpu(node, target, made);
    } else if (checked.has_dla && node.output_dims().empty() && !layer.bytes) {
      made.lacks_shape = true;
      made.miss("its shape is unknown, and the DLA's limits depend on it");
    } else if (node.op.name == "Cast" && std::ranges::any_of(node.sources, compares_on_dla)) {
      made.runs_on = RunsOn::dla;
      made.meet("the DLA casts the result of its comparison");
    } else if (!checked.has_dla ||
               !predict_on_dla(node, around[checked.layers.size()], target, made)) {
      predict_on_gpu(node, target, made);
    }
    for (Tensor& input : layer.op.inputs)
      input.type = made.type == DataType::tf32 ? DataType::fp32 : made.type;
    layer.op.bypasses_library = made.bypasses_library;
    layer.op.tf32_allowed = made.tf32_allowed;
    if (made.loses_int8) layer.op.refusal = layer.first_miss();
    checked.layers.push_back(std::move(layer));
  }
  number_subgraphs(network, checked);
  return checked;
}

CheckedNetwork check_network(const Network& network, const Target& target) {
  CheckedNetwork checked = place_layers(network, target);
  add_refused_quantizers(network, checked);
  if (checked.has_dla) plan_dla(network, checked);
  add_times(checked);
  add_runtime_notes(network, checked);
  return checked;
}

}  // namespace tensorpath
