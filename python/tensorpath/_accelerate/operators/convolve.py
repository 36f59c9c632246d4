"""One pass of a convolution."""

import dataclasses
import math

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from tensorpath._native import kernels

from .problem import (
    WEIGHT_GRADIENT,
    Problem,
    Sizes,
    address,
    current_stream,
    define,
    parse,
    plan,
    scratch,
)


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

    def shapes(self) -> tuple[Sizes, Sizes, Sizes]:
        """Of the two operands and the result."""
        return [
            (self.input, self.weight, self.output),
            (self.output, self.weight, self.input),
            (self.input, self.output, self.weight),
        ][self.direction]

    def outline(self, direction: int) -> Sizes:
        """What a trace needs beside the operands' shapes, as the profiler records no strings.
        Stored traces hold it, so readers/pytorch/aten_convolutions.cpp must keep reading it."""
        result = (self.output, self.input, self.weight)[direction]
        flags = (direction, int(self.transposed), int(self.channels_last))
        return flags + self.stride + self.padding + self.dilation + result

    def make_plan(self, threads: int) -> kernels.Convolution:
        return kernels.Convolution(
            self.input,
            self.output,
            self.weight[2:],
            self.stride,
            self.dilation,
            self.padding,
            self.output_padding if self.transposed else (),
            self.groups,
            self.transposed,
            self.type_code(on_host=threads > 0),
            self.channels_last,
            self.bias,
            self.relu,
            self.direction,
            self.tuned,
            threads,
        )


def _convolve_result(
    first: Tensor, second: Tensor, bias: Tensor | None, text: str, outline: Sizes
) -> Tensor:
    problem: ConvolutionProblem = parse(text)
    return problem.empty(first, problem.shapes()[2])


def _convolve(
    first: Tensor, second: Tensor, bias: Tensor | None, text: str, outline: Sizes
) -> Tensor:
    problem: ConvolutionProblem = parse(text)
    device = first.device
    convolution, stream, shapes = plan(text, device), current_stream(device), problem.shapes()
    first, second = (
        problem.dense(first, shapes[0], device),
        problem.dense(second, shapes[1], device),
    )
    operand: Tensor | None = second
    if problem.direction != WEIGHT_GRADIENT:
        # On every call, since nothing tells of a change made through `weight.data`.
        operand = scratch(convolution.packed_bytes, device)
        if bias is not None:
            bias = problem.dense(bias, problem.output[1:2], device)
        convolution.pack(second.data_ptr(), address(bias), address(operand), stream)
    result = problem.empty(first, shapes[2])
    workspace = scratch(convolution.workspace_bytes, device)
    convolution.run(
        first.data_ptr(), address(operand), result.data_ptr(), address(workspace), stream
    )
    return result


convolve = define(
    "convolve",
    "(Tensor first, Tensor second, Tensor? bias, str problem, int[] outline) -> Tensor",
    _convolve,
    _convolve_result,
    "cpu",
    "cuda",
)


def _flops(
    first: object, second: object, bias: object, text: str, outline: object, **results: object
) -> int:
    """The same for each pass."""
    problem: ConvolutionProblem = parse(text)
    batch, _, *sizes = problem.input if problem.transposed else problem.output
    return 2 * batch * math.prod(sizes) * math.prod(problem.weight)


register_flop_formula(torch.ops.tensorpath.convolve)(_flops)  # type: ignore[no-untyped-call, unused-ignore]
