"""Finds blocks in the graph that Dynamo traced, where norms and upsampling are still whole.

It goes by what is called on what, so a layer's class does not matter.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional

from ..layers.normalization import normalized
from ..operators.dispatch import define_composite
from ..operators.normalize import NormalizationProblem
from ..operators.problem import FORWARD, dtype_name, memory_format
from .sizes import fixed_sample_of, is_fixed, sample_of

LEAST_NORM_ELEMENTS = 1 << 23
"""Below that, Inductor's own kernels are about as fast, and cheaper to launch."""
LEAST_FOLDED_FLOPS = 1e10


def _convolution(
    input: object,
    weight: object,
    bias: object = None,
    stride: object = 1,
    padding: object = 0,
    dilation: object = 1,
    groups: object = 1,
) -> None:
    """The signature that PyTorch's built-in convolutions do not show."""


def _arguments(node: fx.Node, signature_of: Any = None) -> dict[str, Any]:
    function: Any = signature_of or node.target
    bound = inspect.signature(function).bind(*node.args, **node.kwargs)
    bound.apply_defaults()
    return bound.arguments


def _sole_follower(node: fx.Node) -> fx.Node | None:
    """The one user, if nothing runs in between that could write to a tensor or switch a mode."""
    follower = node.next
    while follower.op in ("placeholder", "get_attr"):
        follower = follower.next
    return follower if list(node.users) == [follower] and follower.args[:1] == (node,) else None


def _replace(nodes: list[fx.Node], operator: Callable[..., Any], *arguments: Any) -> None:
    graph = nodes[0].graph
    with graph.inserting_before(nodes[-1]):
        new = graph.call_function(operator, arguments)
    new.meta = dict(nodes[-1].meta)
    nodes[-1].replace_all_uses_with(new)
    for node in reversed(nodes):
        graph.erase_node(node)


def _activation(node: fx.Node | None) -> tuple[str, float] | None:
    """Its name for our kernel, and its slope."""
    if node is None:
        return None
    if node.target in (functional.relu, torch.relu, torch.relu_, "relu", "relu_"):
        return "relu", 0.0
    if node.target is functional.leaky_relu:
        slope = _arguments(node)["negative_slope"]
        return ("leaky_relu", float(slope)) if isinstance(slope, int | float) else None
    return ("silu", 0.0) if node.target is functional.silu else None


normalization_block = define_composite(
    "normalization_block",
    "(Tensor x, Tensor? scale, Tensor? shift, str problem) -> Tensor",
    normalized,
)


def _fuse_normalization(node: fx.Node) -> None:
    given = _arguments(node)
    x, y = sample_of(given["input"]), sample_of(node)
    if (
        x is None
        or y is None
        or not x.is_cuda
        or x.dim() not in (3, 4, 5)
        or x.numel() < LEAST_NORM_ELEMENTS
        or not is_fixed(given["input"].meta["example_value"].shape[1])
    ):
        return
    groups = given.get("num_groups", x.shape[1])
    channels_last = x.dim() > 3 and not y.is_contiguous()
    if (
        given.get("running_mean") is not None
        or given.get("running_var") is not None
        or given.get("use_input_stats", True) is not True
        or not (isinstance(groups, int) and isinstance(given["eps"], float))
        or y.dtype not in (x.dtype, torch.float32)
        or not y.is_contiguous(memory_format=memory_format(y.dim(), channels_last))
        or any(
            given[name] is not None and fixed_sample_of(given[name]) is None
            for name in ("weight", "bias")
        )
    ):
        return
    follower = _sole_follower(node)
    activation = _activation(follower)
    problem = NormalizationProblem(
        dtype=dtype_name(x.dtype),
        channels_last=channels_last,
        direction=FORWARD,
        input=tuple(x.shape),
        output_dtype=dtype_name(y.dtype),
        groups=groups,
        activation=activation[0] if activation else "",
        slope=activation[1] if activation else 0.0,
        epsilon=given["eps"],
    )
    fused = [node, follower] if activation and follower else [node]
    _replace(
        fused, normalization_block, given["input"], given["weight"], given["bias"], problem.text()
    )


def _convolve_upsampled(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """An output sees only two inputs along each axis, so neighbouring taps can be added."""
    axes = weight.dim() - 2
    taps = weight.float()
    for axis in range(axes):
        later_axes = [0, 0] * axis
        taps = functional.pad(taps, [*later_axes, 0, 1]) + functional.pad(taps, [*later_axes, 1, 0])
    taps = taps.flip(list(range(2, 2 + axes))).transpose(0, 1).to(weight.dtype).contiguous()
    transposed = getattr(functional, f"conv_transpose{axes}d")
    result: Tensor = transposed(x, taps, bias, stride=2, padding=1)
    return result


upsampled_convolution = define_composite(
    "upsampled_convolution",
    "(Tensor x, Tensor weight, Tensor? bias) -> Tensor",
    _convolve_upsampled,
)


def _is_all(setting: object, number: int) -> bool:
    return all(
        each == number for each in (setting if isinstance(setting, tuple | list) else [setting])
    )


def _doubles(resize: dict[str, Any], node: fx.Node) -> bool:
    if resize["scale_factor"] is not None:
        return _is_all(resize["scale_factor"], 2)
    before, after = (each.meta["example_value"].shape[2:] for each in (resize["input"], node))
    return all(statically_known_true(2 * a == b) for a, b in zip(before, after, strict=True))


def _fold_upsampling(node: fx.Node) -> None:
    given = _arguments(node, _convolution)
    weight, y, x = fixed_sample_of(given["weight"]), sample_of(node), sample_of(given["input"])
    if weight is None or y is None or x is None or x.dim() != weight.dim():
        return
    # Some models upsample in fp32, and convert back.
    between = [given["input"]]
    while between[0].op == "call_method" and between[0].target in ("to", "type_as", "contiguous"):
        between.insert(0, between[0].args[0])
    upsampling = between[0]
    if upsampling.target is not functional.interpolate:
        return
    resize = _arguments(upsampling)
    small = sample_of(resize["input"])
    values = [sample_of(each) for each in between]
    if (
        small is None
        or resize["mode"] not in ("nearest", "nearest-exact")
        or not _doubles(resize, upsampling)
        or any(
            each is None or each.device != x.device or each.dtype not in (small.dtype, x.dtype)
            for each in values
        )
        or [_sole_follower(each) for each in between] != [*between[1:], node]
        or not _is_all(weight.shape[2:], 3)
        or not all(_is_all(given[name], 1) for name in ("stride", "padding", "dilation", "groups"))
        or 2 * y.numel() * math.prod(weight.shape[1:]) < LEAST_FOLDED_FLOPS
    ):
        return
    with node.graph.inserting_before(node):
        source = node.graph.call_method("to", (resize["input"], x.dtype))
    layout = memory_format(y.dim(), y.dim() > 3 and not y.is_contiguous())
    with node.graph.inserting_after(node):
        # The program's view() must find the layout that it had.
        result = node.graph.call_method("contiguous", (node,), {"memory_format": layout})
    node.replace_all_uses_with(result, lambda user: user is not result)
    result.meta = dict(node.meta)
    _replace([*between, node], upsampled_convolution, source, given["weight"], given["bias"])


def rewrite(module: fx.GraphModule) -> None:
    for node in list(module.graph.nodes):
        if node.target in (functional.group_norm, functional.instance_norm):
            _fuse_normalization(node)
        elif node.target in (torch.conv1d, torch.conv2d, torch.conv3d):
            _fold_upsampling(node)
    module.recompile()
