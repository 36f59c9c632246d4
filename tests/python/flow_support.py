"""Runs any function with its ops fused by data flow, beside PyTorch's own run of it."""

import torch
from tensorpath._accelerate.flow import Flow
from tensorpath._accelerate.flow.kernels import Kernels
from tensorpath._accelerate.occasion import ElementCounts
from tensorpath._accelerate.operators.convolve import ConvolutionProblem
from tensorpath._accelerate.operators.problem import plan
from tensorpath._accelerate.structure import tensors_in


class Asked(Kernels):
    """Notes each problem, and gives it to PyTorch or, where there is one, to our kernel."""

    def __init__(self, device, ours):
        super().__init__({})
        self.device, self.ours, self.problems = device, ours, []

    def text_for(self, problem, weight):
        self.problems.append(problem)
        is_convolution = isinstance(problem, ConvolutionProblem)
        if not self.ours or not (is_convolution or self.device.type == "cuda"):
            return ""
        plan(problem.text(), self.device)
        return problem.text()


def fused(function, *inputs, ours=False):
    """The function's result, and the problems that it gave rise to."""
    kernels = Asked(inputs[0].device, ours)
    with torch.no_grad():
        return Flow(kernels.device, kernels, ElementCounts({}), ()).run(
            function, *inputs
        ), kernels.problems


def assert_same_tensors(found, expected, tolerance):
    for a, b in zip(tensors_in(found), tensors_in(expected), strict=True):
        assert type(a) is torch.Tensor
        assert (a.shape, a.dtype, a.requires_grad) == (b.shape, b.dtype, b.requires_grad)
        assert all(
            s == t or n == 1 for n, s, t in zip(a.shape, a.stride(), b.stride(), strict=True)
        )
        assert (a.double() - b.double()).norm() <= tolerance * (b.double().norm() + 1)


def assert_fuses_rightly(function, *inputs, ours=False, tolerance=None):
    """Also that it leaves the inputs as PyTorch does. Gives the problems."""
    theirs, mine = ([each.clone() for each in inputs] for _ in range(2))
    with torch.no_grad():
        expected = function(*theirs)
    found, problems = fused(function, *mine, ours=ours)
    if tolerance is None:
        tolerance = 1e-4 if inputs[0].dtype == torch.float32 and inputs[0].is_cpu else 2e-2
    assert_same_tensors((found, mine), (expected, theirs), tolerance)
    return problems
