"""Times each pass of a graph's convolutions, by PyTorch and by us, and chooses their layout."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import torch

from ..layers.convolution import Convolution
from ..operators.convolve import ConvolutionProblem, convolve
from ..operators.problem import DATA_GRADIENT, FORWARD, existing_plan
from ..search.planning import Planner
from ..search.progress import Progress
from ..search.step import random_like
from ..search.timing import Contender, race

LEAST_SAVING_US = 15
"""In each call. Ours takes about that much longer to launch."""
LEAST_GAIN = 1.05
TRIED_SHARE = 0.005
TUNED_SHARE = 0.03
PLANNING_SECONDS = 120


class Passes(NamedTuple):
    """Those of one graph that have the same type and axes."""

    counts: Mapping[ConvolutionProblem, int]
    bias_unfused: Collection[ConvolutionProblem]
    """After the others, Inductor adds the bias in the next kernel, for nothing."""
    converted_bytes: Mapping[bool, int]
    """For channels-first and channels-last, the size of the operands that come in the other."""
    device: torch.device
    varying: bool
    """Whether the graph also serves other sizes."""


class Choice(NamedTuple):
    us: float
    text: str
    """Of our problem, or empty for PyTorch's kernel."""


class Choices(NamedTuple):
    channels_last: bool
    ours: dict[ConvolutionProblem, str]
    make_plans: Callable[[], None]
    """Those of `ours` that are still missing."""


def _pass_times(
    problem: ConvolutionProblem, texts: list[str], device: torch.device, bias_unfused: bool
) -> list[float]:
    like = torch.empty(0, device=device)
    x, weight, dy = (
        random_like(problem.empty(like, shape))
        for shape in (problem.input, problem.weight, problem.output)
    )
    bias = x.new_zeros(problem.output[1]) if problem.bias else None

    residual = dy if problem.residual else None

    def run(text: str) -> object:
        if problem.direction == FORWARD and text:
            return convolve(
                x, weight, bias, text, problem.outline(FORWARD, problem.input), residual
            )
        variant = Convolution(problem, (text,) * 3)
        if problem.direction == FORWARD:
            return variant.forward(x, weight, bias if bias_unfused else None)
        wants_input = problem.direction == DATA_GRADIENT
        return variant.gradients(x, weight, dy, (wants_input, not wants_input))

    contenders = [Contender(functools.partial(run, text)) for text in texts]
    return [each.us for each in race(contenders, device, rounds=3, kernels=True)]


class _Layout:
    """The best kernel so far for each pass."""

    def __init__(self, passes: Passes, channels_last: bool, byte_us: float) -> None:
        self.passes, self.channels_last, self.byte_us = passes, channels_last, byte_us
        self.best = {
            problem: Choice(self._times(problem, [""])[0], "") for problem in passes.counts
        }

    def _times(self, problem: ConvolutionProblem, texts: list[str]) -> list[float]:
        unfused = problem in self.passes.bias_unfused
        times = _pass_times(self._variant(problem), texts, self.passes.device, unfused)
        # Beside PyTorch's kernel, Inductor runs the steps at the speed of a plain copy.
        steps_us = (
            problem.moved_in_steps() * getattr(torch, problem.dtype).itemsize * self.byte_us / 4
        )
        return [us if text else us + steps_us for us, text in zip(times, texts, strict=True)]

    def _variant(self, problem: ConvolutionProblem, tuned: bool = False) -> ConvolutionProblem:
        return dataclasses.replace(problem, channels_last=self.channels_last, tuned=tuned)

    def us(self) -> float:
        return sum(self.best[problem].us * count for problem, count in self.passes.counts.items())

    def heavy(self, least_us: float, tuned: bool) -> dict[ConvolutionProblem, str]:
        """The heaviest first, with the texts of our problems for them."""
        weights = {p: self.best[p].us * count for p, count in self.passes.counts.items()}
        return {
            problem: self._variant(problem, tuned).text()
            for problem in sorted(weights, key=weights.__getitem__, reverse=True)
            if weights[problem] >= least_us and self.best[problem].us > 2 * LEAST_SAVING_US
        }

    def offer(self, texts: Mapping[ConvolutionProblem, str]) -> None:
        for problem, text in texts.items():
            plan = existing_plan(text, self.passes.device)
            if plan is None or plan.implementation == "direct":
                continue
            ours = [each for each in (self.best[problem].text, text) if each]
            theirs, *times = self._times(problem, ["", *ours])
            fastest = Choice(*min(zip(times, ours, strict=True)))
            pays = LEAST_GAIN * fastest.us + LEAST_SAVING_US < theirs
            self.best[problem] = fastest if pays else Choice(theirs, "")


def _byte_us(device: torch.device) -> float:
    """What a byte's change of layout takes, at about half the speed of a plain copy."""
    sample = torch.empty(1 << 26, dtype=torch.uint8, device=device)
    return 2 * race([Contender(sample.clone)], device, rounds=3, kernels=True)[0].us / len(sample)


@torch.no_grad()
def choose(passes: Passes, may_use_ours: bool) -> Choices:
    device, converted_bytes = passes.device, passes.converted_bytes
    planner = Planner(device, PLANNING_SECONDS, Progress(shown=False))
    byte_us = _byte_us(device)
    layouts = [_Layout(passes, channels_last, byte_us) for channels_last in (False, True)]
    least_us = TRIED_SHARE * min(layout.us() for layout in layouts)
    drafts = [layout.heavy(least_us, tuned=False) if may_use_ours else {} for layout in layouts]
    planner.make((text for texts in drafts for text in texts.values()), tuned=False)
    for layout, texts in zip(layouts, drafts, strict=True):
        layout.offer(texts)
    best = min(layouts, key=lambda each: each.us() + byte_us * converted_bytes[each.channels_last])
    tuned = best.heavy(TUNED_SHARE * best.us(), tuned=True) if may_use_ours else {}
    # Where the draft has won, tuning changes no choice. A CPU cannot tune while it compiles.
    on_gpu = device.type == "cuda"
    later = {p: text for p, text in tuned.items() if on_gpu and best.best[p].text}
    now = {p: text for p, text in tuned.items() if p not in later}
    planner.make(now.values(), tuned=True)
    best.offer(now)
    ours = {problem: choice.text for problem, choice in best.best.items() if choice.text} | later

    def make_plans() -> None:
        planner.make(later.values(), tuned=True)
        if passes.varying:
            planner.make_for_other_sizes(ours.values())

    return Choices(best.channels_last, ours, make_plans)
