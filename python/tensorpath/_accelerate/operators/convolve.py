"""One pass of a convolution, at the size that it was planned for or at any other."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.flop_counter import register_flop_formula

from tensorpath._convolution_problem import ACTIVATIONS
from tensorpath._native import kernels

from .dispatch import define, start
from .problem import (
    DATA_GRADIENT,
    FORWARD,
    DenseTensor,
    Problem,
    Sizes,
    parse,
    plan,
    threads_on,
)


def _at_once(function: Callable[[int, int], int], first: int, second: int) -> int:
    return function(first, second)


@dataclasses.dataclass(frozen=True)
class ConvolutionProblem(Problem):
    direction: int
    input: Sizes
    weight: Sizes
    output: Sizes
    stride: Sizes
    dilation: Sizes
    padding: Sizes
    output_padding: Sizes
    groups: int
    transposed: bool
    bias: bool
    relu: bool
    tuned: bool
    cached_frames: int = 0
    """Of a second input, before the first. It and the steps below are only for the forward pass."""
    before: str = ""
    """An activation of the input."""
    before_slope: float = 0.0
    upsampling: int = 1
    border: Sizes = ()
    """More zeros for the two ends of each axis, as functional.pad takes them."""
    residual: bool = False
    after: str = ""
    """An activation in place of the ReLU."""
    after_slope: float = 0.0
    other_sizes: bool = False
    """If so, its plan is the design of the problem's own, for other sizes."""

    def shapes(self) -> tuple[Sizes, Sizes, Sizes]:
        """Of the two operands and the result."""
        return [
            (self.input, self.weight, self.output),
            (self.output, self.weight, self.input),
            (self.input, self.output, self.weight),
        ][self.direction]

    def cached_shape(self) -> Sizes:
        return *self.input[:2], self.cached_frames, *self.input[3:]

    def output_for(
        self, input: Sequence[Any], compute: Callable[..., Any] = _at_once
    ) -> tuple[Any, ...]:
        """`compute` applies an operator to sizes."""
        sizes = []
        for axis, (size, stride) in enumerate(zip(input[2:], self.stride, strict=True)):
            lost = self.dilation[axis] * (self.weight[2 + axis] - 1) + 1 - 2 * self.padding[axis]
            if self.transposed:
                more = lost + self.output_padding[axis] - stride
                sizes.append(compute(operator.add, compute(operator.mul, size, stride), more))
            else:
                if axis == 0 and self.cached_frames:
                    size = compute(operator.add, size, self.cached_frames)
                if self.border:
                    lost -= self.border[-2 - 2 * axis] + self.border[-1 - 2 * axis]
                if self.upsampling > 1:
                    size = compute(operator.mul, size, self.upsampling)
                steps = compute(operator.floordiv, compute(operator.sub, size, lost), stride)
                sizes.append(compute(operator.add, steps, 1))
        return input[0], self.output[1], *sizes

    def outline(self, direction: int, input: Sequence[Any]) -> tuple[Any, ...]:
        """What a trace needs beside the operands' shapes, as the profiler records no strings.
        Stored traces hold it, so readers/pytorch/aten_convolutions.cpp must keep reading it."""
        if direction == FORWARD:
            result = self.output if input == self.input else self.output_for(input)
        else:
            result = tuple(input) if direction == DATA_GRADIENT else self.weight
        flags = (direction, int(self.transposed), int(self.channels_last))
        return flags + self.stride + self.padding + self.dilation + result

    def sized(self, first: Sizes, second: Sizes, outline: Sizes) -> "ConvolutionProblem":
        """For a call with these operands."""
        result = tuple(outline[-len(self.input) :])
        input, output = [(first, result), (result, first), (first, second)][self.direction]
        return dataclasses.replace(self, input=tuple(input), output=tuple(output))

    def moved_in_steps(self) -> int:
        """The elements that its steps move if they are passes of their own."""
        passes = 2 * (self.residual or bool(self.after)) + self.residual
        return 2 * bool(self.before) * math.prod(self.input) + passes * math.prod(self.output)

    def geometry(self) -> tuple[Any, ...]:
        """As PyTorch's convolution takes it."""
        return (
            self.stride,
            self.padding,
            self.dilation,
            self.transposed,
            self.output_padding,
            self.groups,
        )

    def make_plan(self, device: torch.device, threads: int) -> object:
        if self.other_sizes:
            return plan(
                dataclasses.replace(self, other_sizes=False).text(), device
            ).for_other_sizes()
        border = self.border or (0,) * (2 * len(self.padding))
        starts, ends = (list(map(operator.add, self.padding, border[at::-2])) for at in (-2, -1))
        return kernels.Convolution(
            self.input,
            self.output,
            self.weight[2:],
            self.stride,
            self.dilation,
            starts,
            ends,
            self.output_padding if self.transposed else (),
            self.groups,
            self.transposed,
            self.type_code(on_host=threads > 0),
            self.channels_last,
            self.bias,
            self.relu,
            self.cached_frames,
            (ACTIVATIONS.index(self.before or None), self.before_slope),
            (self.upsampling,),
            self.residual,
            (ACTIVATIONS.index(self.after or None), self.after_slope),
            self.direction,
            self.tuned,
            threads,
        )


def for_other_sizes(text: str) -> str:
    problem: ConvolutionProblem = parse(text)
    return dataclasses.replace(problem, other_sizes=True).text()


def _convolve_result(
    first: Tensor,
    second: Tensor,
    bias: Tensor | None,
    text: str,
    outline: Sizes,
    residual: Tensor | None = None,
    cached: Tensor | None = None,
) -> Tensor:
    problem: ConvolutionProblem = parse(text)
    return problem.empty(first, outline[-len(problem.input) :])


class _Sized(NamedTuple):
    """All of a call that need not be worked out again, as small layers wait for this code."""

    problem: ConvolutionProblem
    launch: kernels.Launch | None
    """With none, the size is left to PyTorch."""
    first: DenseTensor
    second: DenseTensor
    bias: DenseTensor
    cached: DenseTensor
    result: DenseTensor


# These can be dropped, as the design's plan keeps their kernels.
@functools.lru_cache(maxsize=4096)
def _sized(
    text: str, device: torch.device, threads: int, first: Sizes, second: Sizes, *outline: int
) -> _Sized:
    planned: ConvolutionProblem = parse(text)
    problem = planned.sized(first, second, outline)
    if problem == planned:
        convolution = plan(text, device)
    else:
        convolution = plan(for_other_sizes(text), device).at(problem.input, problem.output)
    *operands, result = problem.shapes()
    shapes = *operands, problem.output[1:2], problem.cached_shape(), result
    launch = convolution.launch() if convolution else None
    return _Sized(problem, launch, *(problem.tensor(shape, device) for shape in shapes))


def activated(x: Tensor, name: str, slope: float) -> Tensor:
    if name == "leaky_relu":
        return functional.leaky_relu(x, slope)
    result: Tensor = getattr(functional, name)(x) if name else x
    return result


def upsampled(x: Tensor, factor: int) -> Tensor:
    result: Tensor = functional.interpolate(x, scale_factor=factor) if factor > 1 else x
    return result


def by_pytorch(
    problem: ConvolutionProblem,
    first: Tensor,
    second: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    cached: Tensor | None,
) -> Tensor:
    if problem.direction == FORWARD:
        first = first if cached is None else torch.cat([cached, first], 2)
        first = upsampled(
            activated(first, problem.before, problem.before_slope), problem.upsampling
        )
        first = functional.pad(first, problem.border) if problem.border else first
        result = torch.convolution(first, second, bias, *problem.geometry())
        result = result if residual is None else result.add_(residual)
        return activated(result, "relu" if problem.relu else problem.after, problem.after_slope)
    unread = problem.empty(first, problem.shapes()[2])
    by_input = problem.direction == DATA_GRADIENT
    dy, x, weight = (first, unread, second) if by_input else (second, first, unread)
    gradients: list[Tensor] = torch.ops.aten.convolution_backward(
        dy, x, weight, None, *problem.geometry(), [by_input, not by_input, False]
    )
    return gradients[problem.direction - 1]


def _convolve(
    first: Tensor,
    second: Tensor,
    bias: Tensor | None,
    text: str,
    outline: Sizes,
    residual: Tensor | None = None,
    cached: Tensor | None = None,
) -> Tensor:
    device = first.device
    call = _sized(text, device, threads_on(device), first.shape, second.shape, *outline)
    given = first, second, bias, residual, cached
    first, second = call.first.fitted(first), call.second.fitted(second)
    bias = None if bias is None else call.bias.fitted(bias)
    residual = None if residual is None else call.result.fitted(residual)
    cached = None if cached is None else call.cached.fitted(cached)
    if call.launch is None:
        return call.result.fitted(by_pytorch(call.problem, first, second, bias, residual, cached))
    result = call.result.empty()
    start(call.launch, given, (first, second, bias, residual, cached), result)
    return result


convolve_operator, convolve = define(
    "convolve",
    "(Tensor first, Tensor second, Tensor? bias, str problem, SymInt[] outline, "
    "Tensor? residual=None, Tensor? cached=None) -> Tensor",
    _convolve,
    _convolve_result,
    "cpu",
    "cuda",
)


def _flops(
    first: Sizes,
    second: Sizes,
    bias: object,
    text: str,
    outline: Sizes,
    *extras: object,
    **results: object,
) -> int:
    """The same for each pass."""
    problem: ConvolutionProblem = parse(text).sized(first, second, outline)
    batch, _, *sizes = problem.input if problem.transposed else problem.output
    return 2 * batch * math.prod(sizes) * math.prod(problem.weight)


register_flop_formula(torch.ops.tensorpath.convolve)(_flops)  # type: ignore[no-untyped-call, unused-ignore]
