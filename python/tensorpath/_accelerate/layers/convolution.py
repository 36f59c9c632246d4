"""A convolution, with a frozen batch norm folded in and a ReLU fused."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..operators.convolve import ConvolutionProblem, convolve
from ..operators.fold import FrozenNorm, folded_by_pytorch
from ..operators.problem import DATA_GRADIENT, FORWARD, WEIGHT_GRADIENT, memory_format
from .call import Call, autocast_dtype, can_be_skipped, takes
from .layout import before_conversion
from .transforms import is_transformed

CLASSES = (
    nn.Conv1d,
    nn.Conv2d,
    nn.Conv3d,
    nn.ConvTranspose1d,
    nn.ConvTranspose2d,
    nn.ConvTranspose3d,
)
PASS_NAMES = ("forward", "data gradient", "weight gradient")


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator, unused-ignore]
def switches() -> tuple[bool, bool]:
    """Whether the user lets convolutions use TF32, and asks for the same bits on each run."""
    cudnn: Any = torch.backends.cudnn
    try:
        tf32 = cudnn.allow_tf32
    except RuntimeError:  # it was set through the newer interface
        tf32 = cudnn.conv.fp32_precision == "tf32"
    return tf32, cudnn.deterministic or torch.are_deterministic_algorithms_enabled()


def has_own_kernels(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether ours may run without changing what the user asked of PyTorch."""
    tf32, deterministic = switches()
    lacks = torch.float16 if device.type == "cpu" else None if tf32 else torch.float32
    return not deterministic and dtype != lacks


def _is_frozen_norm(module: nn.Module) -> bool:
    return (
        type(module) in (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
        and not module.training
        and module.running_mean is not None
    )


def describe(layer: Any, x: Tensor, following: Sequence[nn.Module]) -> Call | None:
    weight, bias = layer.weight, layer.bias
    if not takes(x, weight, bias) or x.dim() != weight.dim():
        return None
    chain: tuple[str, ...] = ()
    for module in following[:2]:
        if not can_be_skipped(module):
            break
        if type(module) is nn.ReLU:
            chain += ("relu",)
        if chain or layer.transposed or not _is_frozen_norm(module):
            break
        chain += ("batch norm",)
    settings = (
        tuple(weight.shape),
        weight.dtype,
        bias is None,
        layer.stride,
        layer.padding,
        layer.dilation,
        layer.groups,
        layer.output_padding,
        layer.padding_mode,
        switches(),
    )
    return Call(
        tuple(x.shape), x.dtype, autocast_dtype(x.device.type), x.device.type, settings, chain
    )


class Operands:
    """Stands for a layer in one call of its `_conv_forward`, with the weights given there."""

    def __init__(self, layer: Any, weight: Tensor, bias: Tensor | None) -> None:
        self.layer, self.weight, self.bias = layer, weight, bias

    def __getattr__(self, name: str) -> Any:
        return getattr(self.layer, name)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.layer._conv_forward(x, self.weight, self.bias)
        return y


@dataclasses.dataclass(frozen=True)
class Convolution:
    problem: ConvolutionProblem
    ours: tuple[str, ...] = ("", "", "")
    """For each pass, its problem's text, or nothing to leave it to PyTorch."""
    border: tuple[int, ...] = ()
    """Padding that is no equal zeros on both sides, and so is added beforehand."""
    fuses: bool = False

    def description(self) -> str:
        passes = [name for name, text in zip(PASS_NAMES, self.ours, strict=True) if text]
        if not passes:
            return "PyTorch's convolution"
        return f"our convolution ({'all passes' if len(passes) == 3 else ', '.join(passes)})"

    def run(self, layer: Any, x: Tensor, chain: Sequence[nn.Module]) -> Tensor:
        weight, bias = layer.weight, layer.bias
        if self.fuses and len(chain) > 0 and type(chain[0]) is not nn.ReLU:
            norm: Any = chain[0]
            frozen = FrozenNorm(
                norm.running_mean, norm.running_var, norm.weight, norm.bias, norm.eps
            )
            weight, bias = folded_by_pytorch(weight, bias, frozen)
        if self.border:
            mode = "constant" if layer.padding_mode == "zeros" else layer.padding_mode
            x = functional.pad(x, self.border, mode)
        dtype = getattr(torch, self.problem.dtype)
        layout = memory_format(x.dim(), self.problem.channels_last)
        own_backward = contiguous_weight = False
        if torch.is_grad_enabled():
            own_backward, contiguous_weight = any(self.ours), weight.is_contiguous()
            x = before_conversion(x, layout)
            if not own_backward:  # ours does the same for less
                weight = before_conversion(weight, layout)
        x, weight = x.to(dtype, memory_format=layout), weight.to(dtype, memory_format=layout)
        bias = None if bias is None else bias.to(dtype)
        y: Tensor
        if own_backward:
            y = _Convolve.apply(x, weight, bias, self, contiguous_weight)  # type: ignore[no-untyped-call]
        else:
            y = self.forward(x, weight, bias)
        if not self.fuses:
            for module in chain:
                y = module(y)
        return y

    def _pass(
        self, direction: int, x: Tensor, first: Tensor, second: Tensor, bias: Tensor | None = None
    ) -> Tensor:
        outline = self.problem.outline(direction, tuple(x.shape))
        result: Tensor = convolve(first, second, bias, self.ours[direction], outline)
        return result

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if self.ours[FORWARD]:
            return self._pass(FORWARD, x, x, weight, bias)
        y = torch.convolution(x, weight, bias, *self.problem.geometry())
        return y.relu_() if self.problem.relu else y

    def gradients(
        self, x: Tensor, weight: Tensor, dy: Tensor, wanted: Sequence[bool], plain: bool = False
    ) -> tuple[Tensor | None, Tensor | None]:
        """Of the input and the weights. `plain` leaves both to PyTorch."""
        ours = ("", "", "") if plain else self.ours
        left = [wanted[0] and not ours[DATA_GRADIENT], wanted[1] and not ours[WEIGHT_GRADIENT]]
        dx = dw = None
        if any(left):
            dx, dw, _ = torch.ops.aten.convolution_backward(
                dy, x, weight, None, *self.problem.geometry(), [*left, False]
            )
        if wanted[0] and not left[0]:
            dx = self._pass(DATA_GRADIENT, x, dy, weight)
        if wanted[1] and not left[1]:
            dw = self._pass(WEIGHT_GRADIENT, x, x, dy)
        return dx if wanted[0] else None, dw if wanted[1] else None


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        convolution: Convolution,
        contiguous_weight: bool,
    ) -> Tensor:
        y = convolution.forward(x, weight, bias)
        ctx.convolution, ctx.contiguous_weight = convolution, contiguous_weight
        ctx.save_for_backward(x, weight, y if convolution.problem.relu else None)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, y = ctx.saved_tensors
        transformed = is_transformed(dy)
        if not transformed:
            layout = memory_format(dy.dim(), ctx.convolution.problem.channels_last)
            dy = dy.contiguous(memory_format=layout)
        if y is not None:
            dy = torch.ops.aten.threshold_backward(dy, y, 0)
        # A gradient of the gradient needs ops that autograd knows.
        plain = transformed or torch.is_grad_enabled()
        dx, dw = ctx.convolution.gradients(x, weight, dy, ctx.needs_input_grad[:2], plain)
        if dw is not None and ctx.contiguous_weight:
            dw = dw.contiguous()
        db = dy.sum([0, *range(2, dy.dim())], dtype=dy.dtype) if ctx.needs_input_grad[2] else None
        return dx, dw, db, None, None
