"""An RMS norm over each pixel's channels, with its scale, shift and activation."""

import dataclasses
from typing import NamedTuple

import torch
from torch import Tensor

from tensorpath._native import kernels

from .dispatch import define, start
from .problem import Problem, parse, plan


class Divisor(NamedTuple):
    """sqrt(max(s * share + epsilon, least)), where s is the sum of a pixel's squares."""

    share: float
    epsilon: float
    least: float

    def run(self, x: Tensor) -> Tensor:
        """By PyTorch, in fp32."""
        squares = torch.linalg.vector_norm(x, dim=1, keepdim=True, dtype=torch.float32).square()
        return x * torch.rsqrt((squares * self.share + self.epsilon).clamp_min(self.least))


@dataclasses.dataclass(frozen=True)
class PixelNormProblem(Problem):
    channels: int

    def make_plan(self, device: torch.device, threads: int) -> kernels.PixelNorm:
        return kernels.PixelNorm(self.channels, self.type_code(on_host=False))


def _normalized_pixels(x: Tensor, *rest: object) -> Tensor:
    problem: PixelNormProblem = parse(rest[-1])
    return problem.empty(x, x.shape)


def _per_channel(numbers: Tensor | None, x: Tensor) -> Tensor | None:
    if numbers is None:
        return None
    if (numbers.numel(), numbers.dtype, numbers.device) != (x.shape[1], x.dtype, x.device):
        raise RuntimeError("tensorpath: expected a number for each channel, like the input's")
    numbers = numbers.contiguous()
    return numbers.clone() if numbers.data_ptr() % 16 else numbers


def _normalize_pixels(
    x: Tensor,
    scale: Tensor | None,
    shift: Tensor | None,
    share: float,
    epsilon: float,
    least: float,
    factor: float,
    activation: str,
    slope: float,
    text: str,
) -> Tensor:
    problem: PixelNormProblem = parse(text)
    device, channels = x.device, problem.channels
    image = problem.tensor((x.shape[0], channels, *x.shape[2:]), device)
    fitted = image.fitted(x), _per_channel(scale, x), _per_channel(shift, x)
    result = image.empty()
    launch = plan(text, device).launch(
        x.numel() // channels,
        share,
        epsilon,
        least,
        factor,
        slope if activation else 1.0,
        activation == "silu",
    )
    start(launch, (x, scale, shift), fitted, result)
    return result


_, normalize_pixels = define(
    "normalize_pixels",
    "(Tensor x, Tensor? scale, Tensor? shift, float share, float epsilon, float least, "
    "float factor, str activation, float slope, str problem) -> Tensor",
    _normalize_pixels,
    _normalized_pixels,
    "cuda",
)
