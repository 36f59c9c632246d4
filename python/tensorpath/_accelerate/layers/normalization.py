"""Group or instance normalisation on a GPU, with its activation fused."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..operators.convolve import activated
from ..operators.normalize import NormalizationProblem, normalize
from ..operators.problem import DATA_GRADIENT, memory_format, parse
from .call import Call, autocast_dtype, can_be_skipped, takes
from .layout import before_conversion
from .transforms import is_transformed

CLASSES = (nn.GroupNorm, nn.InstanceNorm1d, nn.InstanceNorm2d, nn.InstanceNorm3d)


def describe(layer: Any, x: Tensor, following: Sequence[nn.Module]) -> Call | None:
    if not takes(x, layer.weight, layer.bias) or x.device.type != "cuda" or x.dim() < 3:
        return None
    if isinstance(layer, nn.GroupNorm):
        groups = layer.num_groups
    elif layer.running_mean is None and x.dim() > layer._get_no_batch_dim():
        groups = x.shape[1]
    else:
        return None
    chain: tuple[str, ...] = ()
    slope = 0.0
    if len(following) > 0 and can_be_skipped(following[0]):
        activation = following[0]
        if type(activation) is nn.LeakyReLU:
            chain, slope = ("leaky_relu",), activation.negative_slope
        elif type(activation) is nn.ReLU:
            chain = ("relu",)
        elif type(activation) is nn.SiLU:
            chain = ("silu",)
    settings = (groups, layer.eps, slope)
    return Call(tuple(x.shape), x.dtype, autocast_dtype("cuda"), "cuda", settings, chain)


@dataclasses.dataclass(frozen=True)
class Normalization:
    problem: NormalizationProblem
    forward: str
    backward: str

    def description(self) -> str:
        return "our normalisation"

    def run(self, layer: Any, x: Tensor, chain: Sequence[nn.Module]) -> Tensor:
        layout = memory_format(x.dim(), self.problem.channels_last)
        x = before_conversion(x, layout).contiguous(memory_format=layout)
        return self.apply(x, layer.weight, layer.bias)

    def apply(self, x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
        scale = None if weight is None else weight.float()
        shift = None if bias is None else bias.float()
        y: Tensor
        if torch.is_grad_enabled():
            y = _Normalize.apply(x, scale, shift, self)  # type: ignore[no-untyped-call]
        else:
            y = normalize(x, scale, shift, None, None, self.forward)[0]
        return y


def normalization_for(problem: NormalizationProblem) -> Normalization:
    backward = dataclasses.replace(problem, direction=DATA_GRADIENT)
    return Normalization(problem, problem.text(), backward.text())


def normalized(x: Tensor, weight: Tensor | None, bias: Tensor | None, text: str) -> Tensor:
    return normalization_for(parse(text)).apply(x, weight, bias)


def _by_pytorch(
    problem: NormalizationProblem, x: Tensor, scale: Tensor | None, shift: Tensor | None
) -> Tensor:
    x = x.float().contiguous()
    y = functional.group_norm(x, problem.groups, scale, shift, problem.epsilon)
    return activated(y, problem.activation, problem.slope).to(getattr(torch, problem.output_dtype))


class _Normalize(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, scale: Tensor | None, shift: Tensor | None, layer: Normalization
    ) -> Tensor:
        results: tuple[Tensor, Tensor] = normalize(x, scale, shift, None, None, layer.forward)
        y, statistics = results
        ctx.layer = layer
        ctx.save_for_backward(x, scale, shift, statistics)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, scale, shift, statistics = ctx.saved_tensors
        wanted = ctx.needs_input_grad
        again = torch.is_grad_enabled()  # a gradient of the gradient needs ops that autograd knows
        if again or is_transformed(dy):
            with torch.enable_grad():
                y = _by_pytorch(ctx.layer.problem, x, scale, shift)
            inputs = [t for t, needed in zip((x, scale, shift), wanted, strict=False) if needed]
            found = iter(torch.autograd.grad(y, inputs, dy, create_graph=again))
            return tuple(next(found) if needed else None for needed in wanted)
        dx, sums = normalize(x, scale, shift, dy, statistics, ctx.layer.backward)
        if wanted[1] or wanted[2]:
            sums = sums.sum(1)
        return dx, sums[1] if wanted[1] else None, sums[0] if wanted[2] else None, None
