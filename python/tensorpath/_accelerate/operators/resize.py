"""A dense copy with the last axis cut or filled with zeros, faster than a strided copy."""

import dataclasses

import torch
from torch import Tensor

from tensorpath._native import kernels

from .dispatch import define, start
from .problem import Problem, parse, plan


@dataclasses.dataclass(frozen=True)
class ResizeProblem(Problem):
    from_width: int
    to_width: int

    def make_plan(self, device: torch.device, threads: int) -> kernels.Resize:
        return kernels.Resize(self.from_width, self.to_width, self.type_code(on_host=False))


def _resize_result(x: Tensor, text: str) -> Tensor:
    problem: ResizeProblem = parse(text)
    return problem.empty(x, (*x.shape[:-1], problem.to_width))


def _resize(x: Tensor, text: str) -> Tensor:
    problem: ResizeProblem = parse(text)
    fitted = problem.dense(x, (*x.shape[:-1], problem.from_width), x.device)
    result, rows = _resize_result(x, text), x.numel() // problem.from_width
    start(plan(text, x.device).launch(rows), [x], [fitted], result)
    return result


_, resize = define("resize", "(Tensor x, str problem) -> Tensor", _resize, _resize_result, "cuda")
