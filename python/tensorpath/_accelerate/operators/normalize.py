"""Group normalisation with its activation, or their gradient."""

import dataclasses
import math

import torch
from torch import Tensor

from tensorpath._native import kernels

from .dispatch import define, start
from .problem import FORWARD, Problem, Sizes, parse, plan

ACTIVATIONS = ("", "leaky_relu", "silu", "relu")


@dataclasses.dataclass(frozen=True)
class NormalizationProblem(Problem):
    direction: int
    input: Sizes
    """The kernels suit this shape, and serve any other with as many channels."""
    output_dtype: str
    groups: int
    activation: str
    slope: float
    epsilon: float

    def make_plan(self, device: torch.device, threads: int) -> kernels.Normalization:
        return kernels.Normalization(
            self.input[0],
            self.input[1],
            math.prod(self.input[2:]),
            self.groups,
            self.type_code(on_host=False),
            self.channels_last,
            self.output_dtype != self.dtype,
            ACTIVATIONS.index(self.activation),
            self.direction != FORWARD,
        )


def _normalize_results(
    x: Tensor,
    scale: Tensor | None,
    shift: Tensor | None,
    gradient: Tensor | None,
    statistics: Tensor | None,
    text: str,
) -> tuple[Tensor, Tensor]:
    """Forward, the output and its statistics. Backward, the input's gradient, and each sample's
    part of the shift's and the scale's."""
    problem: NormalizationProblem = parse(text)
    batch, channels = x.shape[:2]
    if problem.direction == FORWARD:
        side = x.new_empty((batch, problem.groups, 2), dtype=torch.float32)
        return problem.empty(x, x.shape, problem.output_dtype), side
    return problem.empty(x, x.shape), x.new_empty((2, batch, channels), dtype=torch.float32)


def _normalize(
    x: Tensor,
    scale: Tensor | None,
    shift: Tensor | None,
    gradient: Tensor | None,
    statistics: Tensor | None,
    text: str,
) -> tuple[Tensor, Tensor]:
    problem: NormalizationProblem = parse(text)
    device = x.device
    given = x, scale, shift, gradient, statistics
    batch, pixels = len(x), math.prod(x.shape[2:])
    x = problem.dense(x, (batch, problem.input[1], *x.shape[2:]), device)
    if scale is not None:
        scale = problem.dense(scale, problem.input[1:2], device, "float32")
    if shift is not None:
        shift = problem.dense(shift, problem.input[1:2], device, "float32")
    result, side = _normalize_results(x, scale, shift, gradient, statistics, text)
    if problem.direction != FORWARD:
        if gradient is None or statistics is None:
            raise RuntimeError("tensorpath: the backward pass needs a gradient and the statistics")
        gradient = problem.dense(gradient, x.shape, device, problem.output_dtype)
        statistics = problem.dense(statistics, (batch, problem.groups, 2), device, "float32")
    launch = plan(text, device).launch(problem.epsilon, problem.slope, batch, pixels)
    start(launch, given, (x, scale, shift, gradient, statistics), result, side)
    return result, side


normalize_operator, normalize = define(
    "normalize",
    "(Tensor x, Tensor? scale, Tensor? shift, Tensor? gradient, Tensor? statistics, str problem)"
    " -> (Tensor, Tensor)",
    _normalize,
    _normalize_results,
    "cuda",
)
