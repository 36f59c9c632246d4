"""What could replace the calls of one site, for each kind of layer."""

import dataclasses
import functools

import torch
from torch import Tensor

from tensorpath._native import kernels

from ..layers import convolution, linear, normalization
from ..layers.call import Replacement
from ..operators.convolve import ConvolutionProblem
from ..operators.normalize import NormalizationProblem
from ..operators.problem import DATA_GRADIENT, FORWARD, WEIGHT_GRADIENT, dtype_name, existing_plan
from ..operators.resize import ResizeProblem
from .referee import Referee
from .sites import Site
from .step import random_like
from .timing import Contender

OWN_PASS_COST_US = 5
"""Ours take longer to launch, so a pass that they only match stays with PyTorch."""


class Candidates:
    """For one site in one layout."""

    def __init__(self, site: Site, referee: Referee, channels_last: bool) -> None:
        self.site, self.referee, self.device = site, referee, referee.device
        self.channels_last = site.is_image and (channels_last or site.is_channels_last)
        self.baseline: Replacement | None = None
        """What runs if no candidate pays. None is the layer itself."""

    def drafts(self) -> list[str]:
        """The problems to plan first, at the cost of one compilation each."""
        return []

    def refinements(self, least_us: float) -> list[str]:
        """Those worth tuning, as they take this long in a step."""
        return []

    def best(self) -> Replacement | None:
        """With the plans that exist by now."""
        raise NotImplementedError


class _Convolutions(Candidates):
    def __init__(self, site: Site, referee: Referee, channels_last: bool) -> None:
        super().__init__(site, referee, channels_last)
        layer, shape, axes = site.layer, list(site.input.shape), site.input.dim() - 2
        border = tuple(layer._reversed_padding_repeated_twice)
        padding = border[::2][::-1] if isinstance(layer.padding, str) else tuple(layer.padding)
        if layer.padding_mode == "zeros" and border[::2] == border[1::2]:
            border = ()
        else:
            padding = (0,) * axes
            for axis in range(axes):
                shape[-1 - axis] += border[2 * axis] + border[2 * axis + 1]
        problem = ConvolutionProblem(
            input=tuple(shape),
            dtype=dtype_name(site.dtype),
            channels_last=self.channels_last,
            direction=FORWARD,
            weight=tuple(layer.weight.shape),
            output=tuple(site.output.shape),
            stride=tuple(layer.stride),
            dilation=tuple(layer.dilation),
            padding=padding,
            output_padding=tuple(layer.output_padding),
            groups=layer.groups,
            transposed=layer.transposed,
            bias=layer.bias is not None or "batch norm" in site.call.chain,
            relu="relu" in site.call.chain,
            tuned=False,
        )
        self.by_pytorch = convolution.Convolution(problem, border=border, fuses=True)
        if channels_last and site.is_image:
            unfused = dataclasses.replace(problem, relu=False)
            self.baseline = convolution.Convolution(unfused, border=border)
        self.pass_us = dict.fromkeys(self._passes(), 0.0)

    def _passes(self) -> list[int]:
        if not convolution.has_own_kernels(self.device, self.site.dtype):
            return []
        wanted = {
            FORWARD: True,
            DATA_GRADIENT: self.site.input.requires_grad,
            WEIGHT_GRADIENT: self.site.layer.weight.requires_grad,
        }
        trains = self.site.output.requires_grad
        return [each for each, needed in wanted.items() if needed and (trains or each == FORWARD)]

    def _text(self, direction: int, tuned: bool) -> str:
        problem = dataclasses.replace(self.by_pytorch.problem, direction=direction, tuned=tuned)
        if direction != FORWARD:
            problem = dataclasses.replace(problem, bias=False, relu=False)
        return problem.text()

    def drafts(self) -> list[str]:
        return [self._text(direction, tuned=False) for direction in self.pass_us]

    def refinements(self, least_us: float) -> list[str]:
        heavy = [each for each, us in self.pass_us.items() if us * self.site.count >= least_us]
        return [self._text(direction, tuned=True) for direction in heavy]

    def _contenders(self, direction: int, texts: list[str]) -> list[Contender]:
        problem = self.by_pytorch.problem
        like = torch.empty(0, device=self.device)
        x, weight, dy = (random_like(problem.empty(like, shape)) for shape in problem.shapes())
        bias = x.new_zeros(problem.output[1]) if problem.bias else None

        def run(variant: convolution.Convolution) -> Tensor | None:
            with torch.no_grad():
                if direction == FORWARD:
                    return variant.forward(x, weight, bias)
                wanted = (direction == DATA_GRADIENT, direction == WEIGHT_GRADIENT)
                return variant.gradients(x, weight, dy, wanted)[direction - 1]

        variants = [dataclasses.replace(self.by_pytorch, ours=(text,) * 3) for text in texts]
        return [Contender(functools.partial(run, each)) for each in variants]

    def best(self) -> Replacement | None:
        ours = ["", "", ""]
        for direction in self.pass_us:
            texts = [""] + [
                text
                for text in (self._text(direction, tuned) for tuned in (False, True))
                if (plan := existing_plan(text, self.device)) and plan.implementation != "direct"
            ]
            subject = self.by_pytorch, direction, texts
            contenders = functools.partial(self._contenders, direction, texts)
            times = [each.us for each in self.referee.times(subject, contenders, 3, kernels=True)]
            times[0] -= OWN_PASS_COST_US
            self.pass_us[direction], ours[direction] = min(zip(times, texts, strict=True))
        if any(ours) or "batch norm" in self.site.call.chain:
            return dataclasses.replace(self.by_pytorch, ours=tuple(ours))
        return None


class _Normalizations(Candidates):
    def _replacement(self) -> normalization.Normalization:
        site = self.site
        groups, epsilon, slope = site.call.settings
        problem = NormalizationProblem(
            input=tuple(site.input.shape),
            dtype=dtype_name(site.input.dtype),
            channels_last=self.channels_last,
            direction=FORWARD,
            output_dtype=dtype_name(site.output.dtype),
            groups=groups,
            activation="".join(site.call.chain),
            slope=slope,
            epsilon=epsilon,
        )
        return normalization.normalization_for(problem)

    def drafts(self) -> list[str]:
        if self.site.output.dtype not in (self.site.input.dtype, torch.float32):
            return []
        ours = self._replacement()
        return [ours.forward, ours.backward] if self.site.output.requires_grad else [ours.forward]

    def best(self) -> Replacement | None:
        plans = [existing_plan(text, self.device) for text in self.drafts()]
        return self._replacement() if plans and all(plans) else None


class _Linears(Candidates):
    def _widths(self) -> list[tuple[int, int]]:
        """The input's and the output's, each as it is and padded."""
        weight = self.site.layer.weight
        itemsize = self.site.dtype.itemsize
        return [(width, kernels.padded(width, itemsize)) for width in reversed(weight.shape)]

    def _copies(self) -> dict[tuple[int, int], str]:
        pairs = [pair for a, b in self._widths() if a != b for pair in ((a, b), (b, a))]
        name = dtype_name(self.site.dtype)
        return {pair: ResizeProblem(name, False, *pair).text() for pair in pairs}

    def drafts(self) -> list[str]:
        return list(self._copies().values()) if self.device.type == "cuda" else []

    def best(self) -> Replacement | None:
        (inputs, padded_inputs), (_, padded_outputs) = self._widths()
        if not self._copies():
            return None
        copies = {pair: t for pair, t in self._copies().items() if existing_plan(t, self.device)}
        rows = self.site.input.numel() // inputs
        return linear.PaddedLinear(
            padded_inputs, padded_outputs, self.site.dtype, rows // 2, copies
        )


def candidates_for(site: Site, referee: Referee, channels_last: bool) -> Candidates:
    kinds: dict[object, type[Candidates]] = {
        convolution.describe: _Convolutions,
        normalization.describe: _Normalizations,
        linear.describe: _Linears,
    }
    return kinds[site.describe](site, referee, channels_last)
