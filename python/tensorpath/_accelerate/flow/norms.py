"""Batch, group and instance norms, and RMS norms over channels that are written out by hand."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..operators.fold import FrozenNorm
from ..operators.normalize import NormalizationProblem, normalize
from ..operators.pixel_norm import Divisor, PixelNormProblem, normalize_pixels
from ..operators.problem import FORWARD, Sizes, dtype_name
from .deferred import Deferred, ModelCall
from .steps import Activation, Add, Cast, MeanOfChannels, Multiply, Root, Square
from .strides import dense_strides, is_channels_first, is_channels_last, pointwise_strides
from .value import Head, Step, Value

FUSED_ACTIVATIONS = ("relu", "leaky_relu", "silu")


def _activation_in(steps: Sequence[Step]) -> Activation:
    step: object = steps[0] if steps else None
    return step if type(step) is Activation and step.name in FUSED_ACTIVATIONS else Activation()


def _is_for_channels(call: ModelCall, x: Value, *tensors: Any) -> bool:
    """Whether each is absent or has a number for each channel, in one type that suits x."""
    shape, dtype = (x.shape[1],), None
    for each in tensors:
        if each is not None:
            dtype = dtype or each.dtype
            if not call.is_plain(each) or each.shape != shape or each.dtype is not dtype:
                return False
    return dtype is None or dtype is x.dtype or dtype is torch.float32


def _batch_norm(
    call: ModelCall,
    func: Any,
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: float = 1e-5,
) -> Tensor | None:
    x = call.value_of(input) if type(input) is Deferred and not training else None
    if x is None or running_mean is None or running_var is None or not eps > 0:
        return None
    is_last = is_channels_last(x.shape, x.strides)
    if not (is_last or is_channels_first(x.strides)):
        return None
    if not _is_for_channels(call, x, running_mean, running_var, weight, bias):
        return None
    norm = FrozenNorm(running_mean, running_var, weight, bias, eps)
    return call.after(x, norm, strides=dense_strides(x.shape, is_last))


@functools.lru_cache(maxsize=4096)
def _group_problem(
    shape: Sizes, dtypes: tuple[torch.dtype, ...], groups: int, epsilon: float, after: Activation
) -> NormalizationProblem:
    return NormalizationProblem(
        dtype=dtype_name(dtypes[0]),
        channels_last=True,
        direction=FORWARD,
        input=tuple(shape),
        output_dtype=dtype_name(dtypes[1]),
        groups=groups,
        activation=after.name,
        slope=after.slope,
        epsilon=epsilon,
    )


class GroupNorm(Head):
    def __init__(
        self, call: ModelCall, x: Tensor, dtype: torch.dtype, settings: tuple[Any, ...]
    ) -> None:
        self.kernels, self.x, self.dtype = call.kernels, x, dtype
        self.groups, self.weight, self.bias, self.epsilon = settings

    def run_with(self, steps: Sequence[Step]) -> tuple[Tensor, int]:
        x = self.x.unsqueeze(2) if self.x.dim() == 3 else self.x
        after = _activation_in(steps)
        problem = _group_problem(x.shape, (x.dtype, self.dtype), self.groups, self.epsilon, after)
        text = self.kernels.text_for(problem, self.weight)
        dtype = torch.float32 if text else self.dtype
        scale, shift = (
            None if each is None else each.to(dtype) for each in (self.weight, self.bias)
        )
        if text:
            y = normalize(x, scale, shift, None, None, text)[0]
            return y.squeeze(2) if self.x.dim() == 3 else y, int(bool(after.name))
        return torch.group_norm(self.x.to(dtype), self.groups, scale, shift, self.epsilon), 0


@functools.cache
def _group_norm_keeps_channels_last(device: torch.device) -> bool:
    x = torch.empty(2, 2, 2, 2, device=device, memory_format=torch.channels_last)
    return not torch.group_norm(x, 1).is_contiguous()


def _put_off_group_norm(
    call: ModelCall, x: Value, settings: tuple[Any, ...], dtype: torch.dtype, channels_last: bool
) -> Tensor | None:
    groups, weight, bias, _ = settings
    if groups < 1 or x.shape[1] % groups != 0 or math.prod(x.shape[2:]) == 1:
        return None
    if not _is_for_channels(call, x, weight, bias):
        return None
    head = GroupNorm(call, x.computed(call.device_type), dtype, settings)
    return call.hold(Value(x.shape, dense_strides(x.shape, channels_last), dtype, None, head))


def _group_norm(
    call: ModelCall,
    func: Any,
    input: Any,
    num_groups: int,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Tensor | None:
    x = call.value_of(input)
    if x is None or not (is_channels_first(x.strides) or is_channels_last(x.shape, x.strides)):
        return None
    widens = call.device_type == "cuda" and torch.is_autocast_enabled("cuda")
    is_last = not is_channels_first(x.strides) and _group_norm_keeps_channels_last(call.device)
    dtype = torch.float32 if widens else x.dtype
    return _put_off_group_norm(call, x, (num_groups, weight, bias, eps), dtype, is_last)


def _instance_norm(
    call: ModelCall,
    func: Any,
    input: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: Any = 0.1,
    eps: float = 1e-5,
) -> Tensor | None:
    if running_mean is not None or running_var is not None or not use_input_stats:
        return None
    x = call.value_of(input)
    if x is None or not is_channels_first(x.strides):
        return None
    return _put_off_group_norm(call, x, (x.shape[1], weight, bias, eps), x.dtype, False)


@functools.lru_cache(maxsize=256)
def _pixel_problem(dtype: torch.dtype, channels: int) -> PixelNormProblem:
    return PixelNormProblem(dtype_name(dtype), channels_last=True, channels=channels)


class PixelNorm(Head):
    def __init__(self, call: ModelCall, x: Tensor, dtype: torch.dtype, divisor: Divisor) -> None:
        self.kernels, self.x, self.dtype, self.divisor = call.kernels, x, dtype, divisor

    def _per_channel(self, other: object) -> Tensor | None:
        shape = (self.x.shape[1], *[1] * (self.x.dim() - 2))
        fits = isinstance(other, Tensor) and other.dtype is self.x.dtype
        return other if fits and other.shape in (shape, (1, *shape)) else None  # type: ignore[attr-defined, return-value]

    def run_with(self, steps: Sequence[Step]) -> tuple[Tensor, int]:
        x, dtype, factor, taken = self.x, self.dtype, 1.0, 0
        scale = shift = None
        for step in steps:
            other = step.other if isinstance(step, Add | Multiply) else None
            numbers = None if other is None or type(other) is float else self._per_channel(other)
            if type(step) is Cast and step.dtype is x.dtype:
                dtype = x.dtype
            elif shift is not None:
                break
            elif type(step) is Multiply and isinstance(other, float | int):
                factor *= other
            elif type(step) is Multiply and numbers is not None and scale is None:
                scale = numbers
            elif type(step) is Add and (
                numbers is not None or (type(other) is float and other == 0)
            ):
                shift = numbers
            else:
                break
            taken += 1
        problem = _pixel_problem(x.dtype, x.shape[1])
        if dtype is not x.dtype or not (text := self.kernels.text_for(problem, scale)):
            return self.divisor.run(x).to(self.dtype), 0
        after = _activation_in(steps[taken:])
        x = x.unsqueeze(2) if x.dim() == 3 else x
        y = normalize_pixels(x, scale, shift, *self.divisor, factor, *after, text)
        return y.squeeze(2) if self.x.dim() == 3 else y, taken + bool(after.name)


def _put_off_pixel_norm(call: ModelCall, x: Value, divisor: Divisor) -> Tensor:
    narrow = x.made_by(Cast) if x.dtype is torch.float32 else None
    head = PixelNorm(call, (narrow or x).computed(call.device_type), x.dtype, divisor)
    one_channel = (x.shape[0], 1, *x.shape[2:])
    divisors = one_channel, dense_strides(one_channel)
    strides = pointwise_strides(x.shape, (x.shape, x.strides), divisors)
    return call.hold(Value(x.shape, strides, x.dtype, None, head))


def _normalize(
    call: ModelCall,
    func: Any,
    input: Any,
    p: Any = 2,
    dim: Any = 1,
    eps: float = 1e-12,
    out: Any = None,
) -> Tensor | None:
    x = call.value_of(input) if p == 2 and out is None else None
    if x is None or not is_channels_first(x.strides) or dim not in (1, 1 - len(x.shape)):
        return None
    if 0 in x.strides or (
        x.dtype is not torch.float32 and torch.is_autocast_enabled(call.device_type)
    ):
        return None
    return _put_off_pixel_norm(call, x, Divisor(share=1.0, epsilon=0.0, least=eps * eps))


def rms_norm_of(call: ModelCall, x: Value, root: Value, multiplies: bool) -> Tensor | None:
    """If this is x * rsqrt(mean(x ** 2) + epsilon) over the channels, or x / sqrt() of that."""
    if type(root.op) is not Root or root.op.inverse != multiplies or root.source is None:
        return None
    mean, epsilon = root.source, 0.0
    if isinstance(mean.op, Add) and isinstance(mean.op.other, float) and mean.source is not None:
        epsilon, mean = mean.op.other, mean.source
    square = mean.made_by(MeanOfChannels)
    if square is None or square.made_by(Square) is not x:
        return None
    return _put_off_pixel_norm(call, x, Divisor(1 / x.shape[1], epsilon, least=0.0))


HANDLERS: dict[Any, Callable[..., Tensor | None]] = {
    functional.batch_norm: _batch_norm,
    functional.group_norm: _group_norm,
    functional.instance_norm: _instance_norm,
    functional.normalize: _normalize,
}
