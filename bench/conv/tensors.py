"""A layer's tensors in each form, and how far a result is from the fp64 one."""

import math
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import torch

from .shapes import Form, Shape

DTYPES = {
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "tf32": torch.float32,
    "fp32": torch.float32,
}
PASSES = ["forward", "data_gradient", "weight_gradient"]


@dataclass
class Tensors:
    """1D layers have a height of 1 here, since PyTorch has no channels-last form for them."""

    x: torch.Tensor
    w: torch.Tensor
    bias: torch.Tensor
    dy: torch.Tensor
    settings: dict[str, Any]

    def convolve(self, bias: torch.Tensor | None) -> torch.Tensor:
        function = torch.conv3d if self.x.dim() == 5 else torch.conv2d
        return function(self.x, self.w, bias, **self.settings)

    def operands(self, pass_name: str) -> tuple[torch.Tensor, torch.Tensor]:
        return [(self.x, self.w), (self.dy, self.w), (self.x, self.dy)][PASSES.index(pass_name)]

    def gradients(self, wanted: Container[str] = PASSES) -> list[torch.Tensor]:
        dx, dw, _ = torch.ops.aten.convolution_backward(
            self.dy,
            self.x,
            self.w,
            None,
            transposed=False,
            output_padding=[0] * (self.x.dim() - 2),
            output_mask=["data_gradient" in wanted, "weight_gradient" in wanted, False],
            **self.settings,
        )
        return [dx, dw]


def sizes_of(shape: Shape) -> list[tuple[int, ...]]:
    height = (1,) if len(shape.input) == 1 else ()
    return [
        (shape.batch, shape.in_channels, *height, *shape.input),
        (*shape.weights[:2], *height, *shape.kernel),
        (shape.out_channels,),
        (shape.batch, shape.out_channels, *height, *shape.output),
    ]


def random_tensors(shape: Shape, type_name: str, device: str, with_dy: bool = True) -> Tensors:
    torch.manual_seed(0)
    *operands, output = sizes_of(shape)
    x, w, bias = (torch.randn(size, device=device) for size in operands)
    # On the CPU, drawing it takes longer than the convolution.
    dy = (torch.randn if with_dy else torch.zeros)(output, device=device)
    w /= math.sqrt(w[0].numel())
    flat = len(shape.input) == 1
    settings = {
        "stride": (1,) * flat + shape.stride,
        "padding": (0,) * flat + shape.padding,
        "dilation": (1,) * flat + shape.dilation,
        "groups": shape.groups,
    }
    dtype = DTYPES[type_name]
    return Tensors(x.to(dtype), w.to(dtype), bias.to(dtype), dy.to(dtype), settings)


def corner(tensor: torch.Tensor, size: tuple[int, ...]) -> torch.Tensor:
    return tensor[tuple(slice(0, length) for length in size)]


def in_form(plain: Tensors, form: Form) -> Tensors:
    def convert(tensor: torch.Tensor, size: tuple[int, ...]) -> torch.Tensor:
        if form.channels_last and len(size) > 1:
            converted = tensor.new_zeros((size[0], *size[2:], size[1])).movedim(-1, 1)
        else:
            converted = tensor.new_zeros(size)
        corner(converted, tensor.shape).copy_(tensor)
        return converted

    x, w, bias, dy = map(convert, (plain.x, plain.w, plain.bias, plain.dy), sizes_of(form.shape))
    return Tensors(x, w, bias, dy, plain.settings | {"groups": form.shape.groups})


class Reference:
    """Every pass in fp64, with each element's error bound of docs/reference/convolution.md."""

    def __init__(self, plain: Tensors, type_name: str, training: bool) -> None:
        def passes(x: torch.Tensor, w: torch.Tensor, dy: torch.Tensor) -> list[torch.Tensor]:
            wide = Tensors(x.double(), w.double(), plain.bias, dy.double(), plain.settings)
            # cuDNN's fp64 data gradient can take minutes with a wide stride.
            with torch.backends.cudnn.flags(enabled=max(plain.settings["stride"]) < 4):
                return [wide.convolve(None), *(wide.gradients() if training else [])]

        self.rounding = {"fp16": 2**-11, "bf16": 2**-8, "tf32": 2**-24}[type_name]
        shortening = 2**-9 if type_name == "tf32" else 0
        terms = [
            plain.w[0].numel(),
            plain.w[:, 0].numel() // plain.settings["groups"],
            plain.dy[:, 0].numel(),
        ]
        self.exact = passes(plain.x, plain.w, plain.dy)
        self.magnitudes = passes(plain.x.abs(), plain.w.abs(), plain.dy.abs())
        self.factors = [shortening + (count + 2) * 2**-23 for count in terms]
        self.fixed = [exact.abs().mul_(2 * self.rounding).add_(2**-24) for exact in self.exact]
        bias = plain.bias.double().view(-1, *[1] * (plain.x.dim() - 2))
        self.fixed[0] += bias.abs() * (2 * self.rounding + self.factors[0])
        self.exact[0].add_(bias).relu_()

    def errors(self, result: torch.Tensor, index: int, by_cudnn: bool) -> tuple[float, float]:
        """Of one pass: the largest share of the bound that is used, and the relative 2-norm."""
        exact = self.exact[index]
        factor = self.factors[index] + (2 * self.rounding if by_cudnn else 0)
        error = (corner(result, exact.shape) - exact).abs_().nan_to_num_(1e100, 1e100)
        share = (error / self.fixed[index].add(self.magnitudes[index], alpha=factor)).max()
        return share.item(), (error.norm() / exact.norm().clamp(min=1e-100)).item()
