"""How far a result on the CPU is from fp64, where all of it in fp64 would take minutes."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from .shapes import Shape
from .tensors import Tensors


@dataclass
class SampledReference:
    """Some of a pass's results, from the definition."""

    places: tuple[torch.Tensor, ...]  # in the result with its channels last
    exact: torch.Tensor
    magnitudes: torch.Tensor
    reach: torch.Tensor  # what Winograd's error follows
    terms: int
    rounded: torch.Tensor

    def errors(self, result: torch.Tensor, implementation: str) -> tuple[float, float]:
        """The largest share of the error bound that is used, and the relative 2-norm."""
        error = (result.movedim(1, -1)[self.places] - self.exact).abs().nan_to_num(1e100, 1e100)
        rounding = 2**-8 if result.dtype == torch.bfloat16 else 2**-24
        summing = (self.terms + 2) * self.magnitudes
        if implementation == "winograd":
            summing = (13 * self.terms + 3000) * self.reach
        bound = 2 * rounding * self.rounded + 2**-24 + 2**-23 * summing
        norm = error.norm() / self.exact.norm().clamp(min=1e-100)
        return (error / bound).max().item(), norm.item()


def corners_and_random(sizes: Sequence[int], count: int) -> torch.Tensor:
    random = torch.Generator().manual_seed(1)
    drawn = torch.stack([torch.randint(size, (count,), generator=random) for size in sizes], 1)
    corners = torch.tensor(list(itertools.product(*((0, size - 1) for size in sizes))))
    return torch.cat([corners, drawn])


def largest(tensor: torch.Tensor) -> float:
    return float(max(tensor.max(), -tensor.min()))


def of_pixels(shape: Shape, plain: Tensors, forward: bool) -> SampledReference:
    """Every channel of the corners and of seeded random pixels of y, or of x's gradient."""
    source, target = (plain.x, plain.dy) if forward else (plain.dy, plain.x)
    weights = plain.w.double().flatten(2).unflatten(0, (shape.groups, -1))
    weights = weights if forward else weights.transpose(1, 2)
    terms = weights[0, 0].numel()
    count = max(16, min(2048, 2**24 // (terms * shape.groups)))
    places = corners_and_random([shape.batch, *target.shape[2:]], count)

    taps = torch.tensor(list(itertools.product(*map(range, plain.w.shape[2:]))))
    stride, dilation, padding = (
        torch.tensor(plain.settings[key]) for key in ("stride", "dilation", "padding")
    )
    if forward:
        at = places[:, None, 1:] * stride + taps * dilation - padding
    else:
        at = places[:, None, 1:] + padding - taps * dilation
        at = torch.where(at % stride == 0, at // stride, -1)
    inside = ((at >= 0) & (at < torch.tensor(source.shape[2:]))).all(2, keepdim=True)
    windows = source.movedim(1, -1)[(places[:, :1], *(at * inside).unbind(2))] * inside
    windows = windows.double().unflatten(2, (shape.groups, -1))
    sums = torch.einsum("ptgc,gkct->pgk", windows, weights).flatten(1)
    magnitudes = torch.einsum("ptgc,gkct->pgk", windows.abs(), weights.abs()).flatten(1)
    bias = plain.bias.double() if forward else torch.zeros(())
    return SampledReference(
        places.unbind(1),
        (sums + bias).relu() if forward else sums,
        magnitudes + bias.abs(),
        weights.abs().sum((2, 3)).flatten() * largest(source),
        terms,
        sums.abs() + bias.abs(),
    )


def of_weights(shape: Shape, plain: Tensors) -> SampledReference:
    """The corners and 64 seeded random elements of the weights' gradient."""
    places = corners_and_random(plain.w.movedim(1, -1).shape, 64)
    settings = [plain.settings[key] for key in ("stride", "dilation", "padding")]
    padding = [side for pad in reversed(plain.settings["padding"]) for side in (pad, pad)]
    sums = []
    for out, *tap, channel in places.tolist():
        group = out // (shape.out_channels // shape.groups)
        x = torch.nn.functional.pad(plain.x[:, group * plain.w.shape[1] + channel], padding)
        dy = plain.dy[:, out].double()
        axes = zip(tap, dy.shape[1:], *settings, strict=True)
        read = [slice(t * d, t * d + (size - 1) * s + 1, s) for t, size, s, d, _ in axes]
        products = x[(slice(None), *read)] * dy
        sums.append([products.sum(), products.abs().sum(), dy.abs().sum()])
    exact, magnitudes, reach = torch.tensor(sums).T
    terms = plain.dy[:, 0].numel()
    return SampledReference(
        places.unbind(1), exact, magnitudes, reach * largest(plain.x), terms, exact.abs()
    )


def sampled_reference(shape: Shape, plain: Tensors, pass_name: str) -> SampledReference:
    if pass_name == "weight_gradient":
        return of_weights(shape, plain)
    return of_pixels(shape, plain, pass_name == "forward")


def largest_difference(result: torch.Tensor, other: torch.Tensor) -> float:
    """Over every element, as a share of the largest one."""
    difference = float((result - other).abs_().max())
    return 1e100 if math.isnan(difference) else difference / max(largest(other), 1e-30)
