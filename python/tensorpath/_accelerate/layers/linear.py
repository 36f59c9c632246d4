"""A linear layer whose widths are padded with zeros for the length of one call."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..operators.resize import resize
from .call import Call, autocast_dtype, takes
from .transforms import is_transformed

CLASSES = (nn.Linear,)


def describe(layer: Any, x: Tensor, following: Sequence[nn.Module]) -> Call | None:
    if not takes(x, layer.weight, layer.bias) or x.dim() == 0:
        return None
    # Padding needs no plan, so it serves any number of rows.
    settings = (tuple(layer.weight.shape), layer.weight.dtype)
    return Call((x.shape[-1],), x.dtype, autocast_dtype(x.device.type), x.device.type, settings, ())


@dataclasses.dataclass(frozen=True)
class PaddedLinear:
    in_features: int
    out_features: int
    dtype: torch.dtype
    least_rows: int
    """With fewer, as when generating one token, copying the weights costs more than it saves."""
    copies: Mapping[tuple[int, int], str]
    """The problems of our own copies, from one width to another."""

    def description(self) -> str:
        return f"padded to Linear({self.in_features}, {self.out_features})"

    def run(self, layer: Any, x: Tensor, chain: Sequence[nn.Module]) -> Tensor:
        weight, bias = layer.weight, layer.bias
        if x.numel() < self.least_rows * x.shape[-1]:
            return functional.linear(x, weight, bias)
        outputs, inputs = weight.shape
        more = (0, self.in_features - inputs, 0, self.out_features - outputs)
        y = functional.linear(
            self.resized(x.to(self.dtype), self.in_features),
            functional.pad(weight.to(self.dtype), more),
            None if bias is None else functional.pad(bias.to(self.dtype), more[2:]),
        )
        # A copy, and not a slice, so that the caller's view() still works.
        return self.resized(y, outputs)

    def resized(self, tensor: Tensor, width: int) -> Tensor:
        if tensor.shape[-1] == width:
            return tensor
        # A compiler fuses PyTorch's copy with its neighbours.
        if torch.compiler.is_compiling() or (tensor.shape[-1], width) not in self.copies:
            return functional.pad(tensor, (0, width - tensor.shape[-1])).contiguous()
        result: Tensor
        if torch.is_grad_enabled():
            result = _Resize.apply(tensor, width, self)  # type: ignore[no-untyped-call]
        else:
            result = resize(tensor, self.copies[tensor.shape[-1], width])
        return result


class _Resize(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, width: int, layer: PaddedLinear) -> Tensor:
        ctx.width, ctx.layer = tensor.shape[-1], layer
        return layer.resized(tensor, width)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        if is_transformed(gradient):
            return functional.pad(gradient, (0, ctx.width - gradient.shape[-1])), None, None
        return ctx.layer.resized(gradient, ctx.width), None, None
