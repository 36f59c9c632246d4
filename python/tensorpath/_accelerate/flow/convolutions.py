"""A convolution, with the steps before it that its kernel can take, and later those after it."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..layers.call import autocast_dtype
from ..operators.convolve import ConvolutionProblem, by_pytorch, convolve
from ..operators.fold import FoldProblem, FrozenNorm, fold, folded_by_pytorch
from ..operators.problem import FORWARD, Sizes, dtype_name, in_channels_last
from .deferred import ModelCall
from .steps import Activation, Add, Doubling, Prepend, ZeroPadding
from .strides import dense_strides, is_channels_first, is_channels_last
from .value import Head, Step, Value

NO_ACTIVATION = Activation()
AXES: dict[Any, int] = {
    **{torch.conv1d: 1, torch.conv2d: 2, torch.conv3d: 3},
    **{torch.conv_transpose1d: 1, torch.conv_transpose2d: 2, torch.conv_transpose3d: 3},
}


class _Before(NamedTuple):
    cached_frames: int = 0
    activation: Activation = NO_ACTIVATION
    upsampling: int = 1
    zeros: Sizes = ()


NOTHING_BEFORE = _Before()


class _Layer:
    """What calls with the same shapes and settings share. A 1D layer is a row of a 2D one."""

    def __init__(self, problem: ConvolutionProblem, is_row: bool) -> None:
        self.problem, self.is_row = problem, is_row
        self.dtype: torch.dtype = getattr(torch, problem.dtype)
        self.shape = torch.Size(problem.output[:2] + problem.output[3 if is_row else 2 :])
        self.outline = problem.outline(FORWARD, problem.input)
        self.fold = FoldProblem(problem.dtype, channels_last=True)
        self._blocks: dict[tuple[bool, bool, Activation], ConvolutionProblem] = {}

    def block(self, bias: bool, residual: bool, after: Activation) -> ConvolutionProblem:
        found = self._blocks.get((bias, residual, after))
        if found is None:
            relu = after.name == "relu"
            found = self._blocks[bias, residual, after] = dataclasses.replace(
                self.problem,
                bias=bias,
                residual=residual,
                relu=relu,
                after="" if relu else after.name,
                after_slope=after.slope,
            )
        return found


def _on_each_axis(setting: Any, axes: int) -> Sizes | None:
    sizes = tuple(setting) if isinstance(setting, tuple) else (setting,)
    sizes = sizes * axes if len(sizes) == 1 else sizes
    return sizes if len(sizes) == axes and all(type(each) is int for each in sizes) else None


def _padding_of(setting: Any, taps: Sizes, stride: Sizes, dilation: Sizes) -> Sizes | None:
    if setting != "same":
        return _on_each_axis(0 if setting == "valid" else setting, len(taps))
    totals = [step * (count - 1) for step, count in zip(dilation, taps, strict=True)]
    is_even = max(stride) == 1 and not any(total % 2 for total in totals)
    return tuple(total // 2 for total in totals) if is_even else None


@functools.lru_cache(maxsize=4096)
def _layer(
    shape: Sizes,
    weight: Sizes,
    dtype: torch.dtype,
    settings: tuple[Any, ...],
    before: _Before = NOTHING_BEFORE,
) -> _Layer | None:
    """None for what PyTorch may refuse, which is then its to say."""
    axes, transposed, groups = len(shape) - 2, settings[0], settings[1]
    stride, dilation, extra = (_on_each_axis(each, axes) for each in settings[2:5])
    if stride is None or dilation is None or extra is None or type(groups) is not int:
        return None
    padding = _padding_of(settings[5], weight[2:], stride, dilation)
    if (
        padding is None
        or min(groups, *stride, *dilation) < 1
        or min(*padding, *extra) < 0
        or any(more >= step for more, step in zip(extra, stride, strict=True))
        or weight[0] % groups != 0
        or shape[1] != (weight[0] if transposed else weight[1] * groups)
    ):
        return None
    zeros = before.zeros + (0,) * (2 * axes - len(before.zeros))
    shared = [min(zeros[2 * axis : 2 * axis + 2]) for axis in range(axes)]
    padding = tuple(own + more for own, more in zip(padding, shared[::-1], strict=True))
    border = tuple(each - shared[at // 2] for at, each in enumerate(zeros))
    one, zero = ((1,), (0,)) if axes == 1 else ((), ())
    problem = ConvolutionProblem(
        dtype=dtype_name(dtype),
        channels_last=True,
        direction=FORWARD,
        input=(*shape[:2], *one, *shape[2:]),
        weight=(*weight[:2], *one, *weight[2:]),
        output=(shape[0], weight[1] * groups if transposed else weight[0]),
        stride=one + stride,
        dilation=one + dilation,
        padding=zero + padding,
        output_padding=zero + extra,
        groups=groups,
        transposed=transposed,
        bias=False,
        relu=False,
        tuned=False,
        cached_frames=before.cached_frames,
        before=before.activation.name,
        before_slope=before.activation.slope,
        upsampling=before.upsampling,
        border=border + zero * 2 if any(border) else (),
    )
    output = problem.output_for(problem.input)
    return (
        _Layer(dataclasses.replace(problem, output=output), axes == 1) if min(output) > 0 else None
    )


class Convolution(Head):
    def __init__(
        self,
        call: ModelCall,
        layer: _Layer,
        x: Tensor,
        frames: Tensor | None,
        weight: Tensor,
        bias: Tensor | None,
    ) -> None:
        self.kernels, self.layer = call.kernels, layer
        self.x, self.frames, self.weight, self.bias = x, frames, weight, bias

    def _steps_taken(
        self, steps: Sequence[Step]
    ) -> tuple[FrozenNorm | None, Tensor | None, Activation, int]:
        layer, norm, residual, after = self.layer, None, None, NO_ACTIVATION
        following = iter(steps)
        step: object = next(following, None)
        if type(step) is FrozenNorm and not layer.problem.transposed:
            norm, step = step, next(following, None)
        if (
            type(step) is Add
            and isinstance(step.other, Tensor)
            and step.other.shape == layer.shape
            and step.other.dtype is layer.dtype
        ):
            residual, step = step.other, next(following, None)
        if type(step) is Activation:
            after = step
        return norm, residual, after, (norm is not None) + (residual is not None) + bool(after.name)

    def _operands(self, norm: FrozenNorm | None) -> tuple[Tensor, Tensor | None]:
        layer, bias = self.layer, self.bias
        weight = self.weight.unsqueeze(2) if layer.is_row else self.weight
        if norm is not None:
            if text := self.kernels.text_for(layer.fold, None):
                return fold(weight, bias, *norm, text)  # type: ignore[no-any-return]
            weight, bias = folded_by_pytorch(weight, bias, norm)
        if bias is not None and bias.dtype is not layer.dtype:
            bias = bias.to(layer.dtype)
        return in_channels_last(weight, layer.dtype), bias

    def run_with(self, steps: Sequence[Step]) -> tuple[Tensor, int]:
        layer = self.layer
        norm, residual, after, taken = self._steps_taken(steps)
        weight, bias = self._operands(norm)
        if layer.is_row and residual is not None:
            residual = residual.unsqueeze(2)
        problem = layer.block(bias is not None, residual is not None, after)
        if text := self.kernels.text_for(problem, self.weight):
            y = convolve(self.x, weight, bias, text, layer.outline, residual, self.frames)
        else:
            y = by_pytorch(problem, self.x, weight, bias, residual, self.frames)
        return y.squeeze(2) if layer.is_row else y, taken


def _is_written_channels_last(x: Value, weight: Tensor) -> bool | None:
    """Of PyTorch's own result. None if the strides leave that in doubt."""
    is_plain_weight = weight.stride() == dense_strides(weight.shape)
    is_copied = len(x.shape) == 3 and min(x.shape[1:]) > 1  # to a contiguous row
    if is_plain_weight and (is_copied or is_channels_first(x.strides)):
        return False
    if weight.is_cpu and weight.dim() == 5:  # where it depends on the library that PyTorch picks
        return None
    if not (is_plain_weight or is_channels_last(weight.shape, weight.stride())):
        return None
    return True if not is_plain_weight or is_channels_last(x.shape, x.strides) else None


def _steps_before(x: Value, layer: _Layer) -> tuple[Value, _Before, Tensor | None]:
    """The input that the kernel is given, the steps that it takes from there, and cached frames."""
    zeros: Sizes = ()
    upsampling = 1
    if not layer.problem.transposed:
        if isinstance(x.op, ZeroPadding) and x.source is not None:
            zeros, x = x.op.amounts, x.source
        if type(x.op) is Prepend and x.source is not None and not layer.is_row:
            return x.source, _Before(x.op.frames.shape[2], zeros=zeros), x.op.frames
        if small := x.made_by(Doubling):
            x, upsampling = small, 2
    # An activation is cheaper in the kernel before it, if there is one.
    if type(x.op) is Activation and x.source is not None and not x.source.is_private():
        return x.source, _Before(0, x.op, upsampling, zeros), None
    return x, _Before(0, NO_ACTIVATION, upsampling, zeros), None


def _put_off(
    call: ModelCall, func: Any, input: Any, weight: Any, bias: Any, settings: tuple[Any, ...]
) -> Tensor | None:
    axes, x = AXES[func], call.value_of(input)
    if x is None or not call.is_plain(weight) or not len(x.shape) == weight.dim() == axes + 2:
        return None
    dtype = autocast_dtype(call.device_type) or x.dtype
    if not (dtype is weight.dtype or torch.is_autocast_enabled(call.device_type)):
        return None
    settings = tuple([tuple(each) if type(each) is list else each for each in settings])
    layer = _layer(x.shape, weight.shape, dtype, settings)
    channels_last = _is_written_channels_last(x, weight)
    if layer is None or channels_last is None:
        return None
    if bias is not None and not (
        call.is_plain(bias) and bias.shape == layer.shape[1:2] and bias.dtype is weight.dtype
    ):
        return None

    source, before, frames = _steps_before(x, layer)
    if source is not x:
        layer = _layer(source.shape, weight.shape, dtype, settings, before)
        assert layer is not None  # the same convolution
    data = source.computed(call.device_type)
    data = in_channels_last(data.unsqueeze(2) if layer.is_row else data, dtype)
    frames = None if frames is None else in_channels_last(frames, dtype)
    strides = dense_strides(layer.shape, channels_last)
    head = Convolution(call, layer, data, frames, weight, bias)
    return call.hold(Value(layer.shape, strides, dtype, None, head))


def _convolution(
    call: ModelCall,
    func: Any,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: Any = 1,
) -> Tensor | None:
    return _put_off(call, func, input, weight, bias, (False, groups, stride, dilation, 0, padding))


def _transposed(
    call: ModelCall,
    func: Any,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: Any = 1,
    dilation: Any = 1,
) -> Tensor | None:
    settings = (True, groups, stride, dilation, output_padding, padding)
    return _put_off(call, func, input, weight, bias, settings)


HANDLERS = {each: _transposed if "transpose" in each.__name__ else _convolution for each in AXES}
