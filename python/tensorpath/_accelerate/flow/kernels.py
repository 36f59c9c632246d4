"""Which of our kernels takes a problem, at the size that was timed or at another."""

import dataclasses
import math
from collections.abc import Mapping

from torch import Tensor

from ..operators.convolve import ConvolutionProblem
from ..operators.normalize import NormalizationProblem
from ..operators.problem import Problem

MOST_REMEMBERED = 4096


def _kind_and_elements(problem: Problem) -> tuple[Problem, int]:
    if isinstance(problem, ConvolutionProblem):
        return dataclasses.replace(problem, input=(), output=()), math.prod(problem.input)
    if isinstance(problem, NormalizationProblem):
        channels = (0, problem.input[1], *[0] * len(problem.input[2:]))
        return dataclasses.replace(problem, input=channels), math.prod(problem.input)
    return problem, 1


class Kernels:
    def __init__(self, chosen: Mapping[Problem, str]) -> None:
        self.chosen = chosen
        """The text of our problem for each that was timed, or nothing where PyTorch won."""
        self._by_kind: dict[Problem, list[tuple[int, str]]] = {}
        for problem, text in chosen.items():
            kind, elements = _kind_and_elements(problem)
            self._by_kind.setdefault(kind, []).append((elements, text))
        self._found: dict[Problem, str] = {}

    def text_for(self, problem: Problem, weight: Tensor | None) -> str:
        """That of the nearest size. `weight` only tells which layer asks."""
        text = self._found.get(problem)
        if text is None:
            kind, elements = _kind_and_elements(problem)
            timed = self._by_kind.get(kind, [(elements, "")])
            text = min(timed, key=lambda each: abs(math.log(each[0] / elements)))[1]
            if len(self._found) >= MOST_REMEMBERED:
                self._found.clear()
            self._found[problem] = text
        return text
