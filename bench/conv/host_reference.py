"""How far a result on the CPU is from fp64, where all of it in fp64 would take minutes."""

import itertools
import math

import torch

from .shapes import Shape
from .tensors import Tensors


class SampledReference:
    """Every channel of the corners and of seeded random pixels, from the definition."""

    def __init__(self, shape: Shape, plain: Tensors) -> None:
        x, w = plain.x, plain.w.double()
        sizes = [shape.batch, *plain.dy.shape[2:]]
        count = max(16, min(2048, 2**24 // (w[0].numel() * shape.groups)))
        random = torch.Generator().manual_seed(1)
        drawn = torch.stack([torch.randint(size, (count,), generator=random) for size in sizes], 1)
        corners = torch.tensor(list(itertools.product(*((0, size - 1) for size in sizes))))
        self.pixels = torch.cat([corners, drawn]).unbind(1)

        taps = torch.tensor(list(itertools.product(*map(range, w.shape[2:]))))
        stride, dilation, padding = (
            torch.tensor(plain.settings[key]) for key in ("stride", "dilation", "padding")
        )
        at = torch.stack(self.pixels[1:], 1)[:, None] * stride + taps * dilation - padding
        inside = ((at >= 0) & (at < torch.tensor(x.shape[2:]))).all(2, keepdim=True)
        windows = x.movedim(1, -1)[(self.pixels[0][:, None], *(at * inside).unbind(2))] * inside
        windows = windows.double().unflatten(2, (shape.groups, -1))
        weights = w.flatten(2).unflatten(0, (shape.groups, -1))
        bias = plain.bias.double()

        sums = torch.einsum("ptgc,gkct->pgk", windows, weights).flatten(1)
        magnitudes = torch.einsum("ptgc,gkct->pgk", windows.abs(), weights.abs()).flatten(1)
        rounding = 2**-8 if x.dtype == torch.bfloat16 else 2**-24
        terms = w[0].numel()
        fixed = 2 * rounding * (sums.abs() + bias.abs()) + 2**-24
        self.exact = (sums + bias).relu()
        self.bound = fixed + (terms + 2) * 2**-23 * (magnitudes + bias.abs())
        reach = w.abs().flatten(1).sum(1) * max(x.max().item(), -x.min().item())
        self.winograd_bound = fixed + (13 * terms + 3000) * 2**-23 * reach

    def errors(self, result: torch.Tensor, implementation: str) -> tuple[float, float]:
        """The largest share of the error bound that is used, and the relative 2-norm."""
        error = (result.movedim(1, -1)[self.pixels] - self.exact).abs().nan_to_num(1e100, 1e100)
        bound = self.winograd_bound if implementation == "winograd" else self.bound
        norm = error.norm() / self.exact.norm().clamp(min=1e-100)
        return (error / bound).max().item(), norm.item()


def largest_difference(result: torch.Tensor, other: torch.Tensor) -> float:
    """Over every element, as a share of the largest one."""
    difference = float((result - other).abs_().max())
    return 1e100 if math.isnan(difference) else difference / max(float(other.max()), 1e-30)
