"""A filter and its bias with a frozen batch norm folded in."""

import dataclasses
import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from tensorpath._native import kernels

from .dispatch import define, start
from .problem import Problem, parse, plan


class FrozenNorm(NamedTuple):
    mean: Tensor
    variance: Tensor
    scale: Tensor | None
    shift: Tensor | None
    epsilon: float

    def run(self, x: Tensor) -> Tensor:
        return functional.batch_norm(x, *self[:4], eps=self.epsilon)


def folded_by_pytorch(
    weight: Tensor, bias: Tensor | None, norm: FrozenNorm
) -> tuple[Tensor, Tensor]:
    factor = torch.rsqrt(norm.variance.float() + norm.epsilon)
    if norm.scale is not None:
        factor = factor * norm.scale
    shift = factor * (-norm.mean if bias is None else bias.float() - norm.mean)
    if norm.shift is not None:
        shift = shift + norm.shift
    return weight * factor.view(-1, *[1] * (weight.dim() - 1)), shift


@dataclasses.dataclass(frozen=True)
class FoldProblem(Problem):
    """Its type and layout are those of the results."""

    def make_plan(self, device: torch.device, threads: int) -> kernels.Fold:
        return kernels.Fold(self.type_code(on_host=False))


def _fold_results(weight: Tensor, *rest: object) -> tuple[Tensor, Tensor]:
    problem: FoldProblem = parse(rest[-1])
    shape, device = weight.shape, weight.device
    return problem.tensor(shape, device).empty(), problem.tensor(shape[:1], device).empty()


def _fold(
    weight: Tensor,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor | None,
    shift: Tensor | None,
    epsilon: float,
    text: str,
) -> tuple[Tensor, Tensor]:
    """The bias must have the weight's type, and the norm's four tensors one type and length."""
    given = weight, bias, mean, variance, scale, shift
    folded, folded_bias = _fold_results(weight, text)
    is_last = not weight.is_contiguous()
    if weight.dtype not in (folded.dtype, torch.float32) or (
        is_last and weight.stride() != folded.stride()
    ):
        weight, is_last = weight.float().contiguous(), False
        bias = None if bias is None else bias.float()
    vectors = [
        None if each is None else each.contiguous() for each in (bias, mean, variance, scale, shift)
    ]
    shape = weight.shape
    launch = plan(text, weight.device).launch(
        shape[0],
        shape[1],
        math.prod(shape[2:]),
        is_last,
        epsilon,
        weight.dtype is torch.float32,
        mean.dtype is torch.float32,
    )
    start(launch, given, (weight, *vectors), folded, folded_bias)
    return folded, folded_bias


_, fold = define(
    "fold",
    "(Tensor weight, Tensor? bias, Tensor mean, Tensor variance, Tensor? scale, Tensor? shift, "
    "float epsilon, str problem) -> (Tensor, Tensor)",
    _fold,
    _fold_results,
    "cuda",
)
