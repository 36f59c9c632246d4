"""Ops on each element. Those that a kernel could take are put off, and the others run at once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..layers.call import TYPES
from ..operators.fold import FrozenNorm
from ..operators.problem import Sizes
from .deferred import Deferred, ModelCall
from .norms import rms_norm_of
from .steps import Activation, Add, Cast, Doubling, MeanOfChannels, Multiply, Root, Square
from .strides import is_channels_first, pointwise_strides, strides_like
from .value import Head, Value

ARITHMETIC = ("add", "sub", "mul", "div", "pow", "clamp")
TAKE_NUMBERS_AS_OPERANDS = ("add", "sub", "mul", "div")
FUNCTIONS = ("abs", "neg", "exp", "sin", "cos", "sigmoid", "tanh", "square", "sqrt", "rsqrt")
ACTIVATIONS = ("hardtanh", "relu6", "elu", "selu", "hardswish", "hardsigmoid", "mish", "softplus")


def _own_value(item: Any) -> Value | None:
    """Of a deferred tensor that is no view, and so may be given another."""
    return item._value if type(item) is Deferred else None


def _result_strides(shape: Sizes, operands: tuple[Any, ...]) -> Sizes:
    """A number is an operand without axes."""
    return pointwise_strides(
        shape,
        *[
            (each.shape, each.stride()) if isinstance(each, Tensor) else ((), ())
            for each in operands
        ],
    )


def _at_once(call: ModelCall, func: Any, *args: Any, **kwargs: Any) -> Tensor | None:
    if kwargs.get("inplace"):
        return _in_place(call, func, *args, **{**kwargs, "inplace": False})
    if "out" in kwargs or any(isinstance(each, Tensor) for each in kwargs.values()):
        return None
    tensors = [each for each in args if isinstance(each, Tensor)]
    if not any(type(each) is Deferred for each in tensors):
        plain: Tensor = func(*args, **kwargs)
        return plain
    if not all(
        type(each) is Deferred or each.dim() == 0 or call.is_plain(each) for each in tensors
    ):
        return None
    result = func(*map(call.data_of, args), **kwargs)
    if type(result) is not Tensor:
        return None
    operands = args if func.__name__ in TAKE_NUMBERS_AS_OPERANDS else tuple(tensors)
    return call.showing(result, _result_strides(result.shape, operands))


def _in_place(call: ModelCall, func: Any, target: Any, *args: Any, **kwargs: Any) -> Tensor | None:
    """`func` is the op that is not in place."""
    old = _own_value(target)
    if old is None or any(isinstance(each, Tensor) for each in kwargs.values()):
        return None
    result = func(call.data_of(target), *map(call.data_of, args), **kwargs)
    if type(result) is not Tensor or result.shape != old.shape or result.dtype is not old.dtype:
        return None
    return call.hold(Value(old.shape, old.strides, old.dtype, result), target)


def _activate(call: ModelCall, input: Any, step: Activation, in_place: bool) -> Tensor | None:
    if in_place:
        x = _own_value(input)
        return None if x is None else call.after(x, step, input)
    x = call.value_of(input) if type(input) is Deferred else None
    return None if x is None or 0 in x.strides else call.after(x, step)


def _activation(name: str, always_in_place: bool = False) -> Callable[..., Tensor | None]:
    step = Activation(name)

    def handle(call: ModelCall, func: Any, input: Any, inplace: bool = False) -> Tensor | None:
        return _activate(call, input, step, inplace or always_in_place)

    return handle


def _leaky_relu(
    call: ModelCall, func: Any, input: Any, negative_slope: Any = 0.01, inplace: bool = False
) -> Tensor | None:
    if not isinstance(negative_slope, float | int):
        return None
    return _activate(call, input, Activation("leaky_relu", float(negative_slope)), inplace)


def _gelu(call: ModelCall, func: Any, input: Any, **kwargs: Any) -> Tensor | None:
    if kwargs in ({}, {"approximate": "none"}) and type(input) is Deferred:
        return _activate(call, input, Activation("gelu"), in_place=False)
    return _at_once(call, func, input, **kwargs)


def _keeps_shape_and_type(call: ModelCall, x: Value, other: Any) -> bool:
    if type(other) is float or type(other) is int:
        return True
    if not (type(other) is Deferred or call.is_plain(other)):
        return False
    shape = other.shape
    return (other.dtype is x.dtype or x.dtype is torch.float32) and (
        shape == x.shape
        or (
            len(shape) <= len(x.shape)
            and all(
                size in (1, full) for size, full in zip(shape[::-1], x.shape[::-1], strict=False)
            )
        )
    )


def _joining(
    call: ModelCall, kind: type[Add | Multiply], first: Any, second: Any, in_place: bool
) -> Tensor | None:
    """As a step of whichever operand is still to be computed."""
    left, right = _own_value(first), _own_value(second)
    if left is right or (in_place and left is None):
        return None
    x, other = left, second
    if x is None or (
        not isinstance(x.op, Head | FrozenNorm)
        and right
        and isinstance(right.op, Head | FrozenNorm)
    ):
        x, other = right, first
    if x is None or x.op is None or not _keeps_shape_and_type(call, x, other):
        return None
    if in_place and (first.shape != x.shape or first.dtype is not x.dtype):
        return None
    strides = _result_strides(x.shape, (first, second))
    step = kind(call.data_of(other) if isinstance(other, Tensor) else float(other))
    return call.after(x, step, first if in_place else None, strides=strides)


def _binary(
    kind: type[Add | Multiply], plain: Any, in_place: bool = False
) -> Callable[..., Tensor | None]:
    def handle(call: ModelCall, func: Any, *args: Any, **kwargs: Any) -> Tensor | None:
        if len(args) == 2 and not kwargs:
            x = _own_value(args[0])
            if x is not None and x.op is not None and type(args[1]) is float and not in_place:
                strides = pointwise_strides(x.shape, (x.shape, x.strides), ((), ()))
                return call.after(x, kind(args[1]), strides=strides)
            found = _rms_norm(call, *args, True) if kind is Multiply and not in_place else None
            found = _joining(call, kind, args[0], args[1], in_place) if found is None else found
            if found is not None:
                return found
        if in_place:
            return _in_place(call, plain, *args, **kwargs)
        return _at_once(call, func, *args, **kwargs)

    return handle


def _rms_norm(call: ModelCall, first: Any, second: Any, multiplies: bool) -> Tensor | None:
    x, root = _own_value(first), _own_value(second)
    return None if x is None or root is None else rms_norm_of(call, x, root, multiplies)


def _divide(call: ModelCall, func: Any, *args: Any, **kwargs: Any) -> Tensor | None:
    found = _rms_norm(call, args[0], args[1], False) if len(args) == 2 and not kwargs else None
    return _at_once(call, func, *args, **kwargs) if found is None else found


def _power(call: ModelCall, func: Any, *args: Any, **kwargs: Any) -> Tensor | None:
    """A square may start an RMS norm. Autocast would widen it."""
    x = _own_value(args[0])
    squares = all(type(each) in (int, float) and each == 2 for each in args[1:]) and not kwargs
    if x is None or not squares or torch.is_autocast_enabled(call.device_type):
        return _at_once(call, func, *args, **kwargs)
    return call.after(x, Square())


def _root(call: ModelCall, func: Any, input: Any, **kwargs: Any) -> Tensor | None:
    x = _own_value(input)
    if x is None or kwargs or not isinstance(x.op, Add | MeanOfChannels) or x.shape[1:2] != (1,):
        return _at_once(call, func, input, **kwargs)
    if torch.is_autocast_enabled(call.device_type):
        return _at_once(call, func, input)
    return call.after(x, Root(inverse=func.__name__ == "rsqrt"))


def _cast(call: ModelCall, input: Any, dtype: torch.dtype) -> Tensor | None:
    if not isinstance(input, Tensor) or dtype not in TYPES:
        return None
    if type(input) is Deferred and input.dtype is dtype:
        return input
    x = call.value_of(input)
    if x is None or x.dtype is dtype or 0 in x.strides:
        return None
    # A plain image is widened for a norm or for upsampling.
    if type(input) is not Deferred and not (len(x.shape) > 3 and is_channels_first(x.strides)):
        return None
    wide = x.made_by(Doubling) if x.dtype is torch.float32 else None
    if (small := wide and wide.made_by(Cast)) and small.dtype is dtype:
        return call.after(small, Doubling(), shape=x.shape, strides=x.strides)
    return call.after(x, Cast(dtype), dtype=dtype, strides=strides_like(x.shape, x.strides))


def _to(call: ModelCall, func: Any, input: Any, *args: Any, **kwargs: Any) -> Tensor | None:
    """Also type_as."""
    if type(input) is not Deferred or (kwargs and not kwargs.keys() <= {"dtype", "device"}):
        return None
    dtype = input.dtype
    for target in (*args, *kwargs.values()):
        if isinstance(target, Tensor):
            dtype, target = target.dtype, target.device
        if isinstance(target, torch.dtype):
            dtype = target
        elif target != call.device:
            return None
    return _cast(call, input, dtype)


def _float(call: ModelCall, func: Any, input: Any, **kwargs: Any) -> Tensor | None:
    return None if kwargs else _cast(call, input, torch.float32)


def _dropout(
    call: ModelCall, func: Any, input: Any, p: float = 0.5, training: bool = True, **rest: Any
) -> Tensor | None:
    unchanged: Tensor = input
    return unchanged if 0 <= p <= 1 and (p == 0 or not training) else None


def _written_to(plain: Any) -> Callable[..., Tensor | None]:
    return lambda call, func, *args, **kwargs: _in_place(call, plain, *args, **kwargs)


HANDLERS: dict[Any, Callable[..., Tensor | None]] = {
    **{
        getattr(owner, name): _at_once
        for owner in (torch, Tensor)
        for name in ARITHMETIC + FUNCTIONS
    },
    **{getattr(functional, name): _at_once for name in ACTIVATIONS},
    **{getattr(Tensor, name + "_"): _written_to(getattr(torch, name)) for name in ARITHMETIC},
    **dict.fromkeys((torch.add, Tensor.add), _binary(Add, torch.add)),
    **dict.fromkeys((torch.mul, Tensor.mul), _binary(Multiply, torch.mul)),
    Tensor.add_: _binary(Add, torch.add, in_place=True),
    **dict.fromkeys((torch.div, Tensor.div), _divide),
    **dict.fromkeys((torch.pow, Tensor.pow, Tensor.__pow__, torch.square, Tensor.square), _power),
    **dict.fromkeys((torch.sqrt, Tensor.sqrt, torch.rsqrt, Tensor.rsqrt), _root),
    **dict.fromkeys((functional.relu, torch.relu, Tensor.relu), _activation("relu")),
    **dict.fromkeys((torch.relu_, Tensor.relu_), _activation("relu", always_in_place=True)),
    functional.silu: _activation("silu"),
    functional.leaky_relu: _leaky_relu,
    functional.gelu: _gelu,
    functional.dropout: _dropout,
    **dict.fromkeys((Tensor.to, Tensor.type_as), _to),
    Tensor.float: _float,
}
