"""The ops that may join the kernel of a convolution or a norm."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ..operators.convolve import activated, upsampled
from ..operators.problem import Sizes, in_channels_last


class Activation(NamedTuple):
    name: str = ""
    slope: float = 0.0

    def run(self, x: Tensor) -> Tensor:
        return activated(x, self.name, self.slope)


class Add(NamedTuple):
    other: Tensor | float

    def run(self, x: Tensor) -> Tensor:
        return x + self.other


class Multiply(NamedTuple):
    other: Tensor | float

    def run(self, x: Tensor) -> Tensor:
        return x * self.other


class Cast(NamedTuple):
    dtype: torch.dtype

    def run(self, x: Tensor) -> Tensor:
        return x.to(self.dtype)


class ZeroPadding(NamedTuple):
    amounts: Sizes
    """As functional.pad takes them."""

    def run(self, x: Tensor) -> Tensor:
        return functional.pad(x, self.amounts)


class Prepend(NamedTuple):
    frames: Tensor

    def run(self, x: Tensor) -> Tensor:
        return joined([self.frames, x], 2)


def joined(tensors: list[Tensor], axis: int) -> Tensor:
    """Channels-last. PyTorch's quick kernel wants the parts contiguous."""
    moved_axis = (0, tensors[0].dim() - 1, *range(1, tensors[0].dim() - 1))[axis]
    return torch.cat([each.movedim(1, -1) for each in tensors], moved_axis).movedim(-1, 1)


class Doubling(NamedTuple):
    """Nearest upsampling."""

    def run(self, x: Tensor) -> Tensor:
        return upsampled(in_channels_last(x), 2)


class Square(NamedTuple):
    def run(self, x: Tensor) -> Tensor:
        return x.square()


class MeanOfChannels(NamedTuple):
    def run(self, x: Tensor) -> Tensor:
        return x.mean(1, keepdim=True)


class Root(NamedTuple):
    inverse: bool

    def run(self, x: Tensor) -> Tensor:
        return x.rsqrt() if self.inverse else x.sqrt()
