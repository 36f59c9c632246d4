"""Ops that move or pool pixels, which work on the data in whichever layout it has."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .deferred import Deferred, ModelCall
from .steps import Doubling, MeanOfChannels, Prepend, Square, ZeroPadding, joined
from .strides import dense_strides, is_channels_first, is_channels_last, strides_like

POOLS = ("max_pool", "avg_pool", "adaptive_avg_pool")


def _at_once(call: ModelCall, func: Any, input: Any, *args: Any, **kwargs: Any) -> Tensor | None:
    """Of an op whose result is contiguous if its input is channels-first."""
    if type(input) is not Deferred or not is_channels_first(input.stride()) or "out" in kwargs:
        return None
    result = func(call.data_of(input), *args, **kwargs)
    return call.showing(result, dense_strides(result.shape)) if type(result) is Tensor else None


def _pad(
    call: ModelCall, func: Any, input: Any, pad: Any, mode: str = "constant", value: Any = None
) -> Tensor | None:
    x = call.value_of(input) if mode == "constant" and not value else None
    amounts = tuple(pad)
    if (
        x is None
        or not is_channels_first(x.strides)
        or len(amounts) not in range(2, 2 * len(x.shape) - 2, 2)
        or not all(type(each) is int and each >= 0 for each in amounts)
    ):
        return _at_once(call, func, input, pad, mode, value)
    sizes = list(x.shape)
    for at, amount in enumerate(amounts):
        sizes[-1 - at // 2] += amount
    shape = torch.Size(sizes)
    # With nothing to add, PyTorch makes a copy in the same order.
    strides = dense_strides(shape) if any(amounts) else strides_like(shape, x.strides)
    return call.after(x, ZeroPadding(amounts), shape=shape, strides=strides)


def _interpolate(call: ModelCall, func: Any, input: Any, **settings: Any) -> Tensor | None:
    x = call.value_of(input) if settings.get("mode") in ("nearest", "nearest-exact") else None
    is_last = x is not None and is_channels_last(x.shape, x.strides)
    if x is None or len(x.shape) < 4 or not (is_last or is_channels_first(x.strides)):
        return _at_once(call, func, input, **settings)
    doubled = tuple(2 * size for size in x.shape[2:])
    given = {
        name: tuple(each) if isinstance(each, list) else each
        for name, each in settings.items()
        if name != "mode" and each is not None and each is not False
    }
    ways = ({"size": doubled}, {"scale_factor": 2}, {"scale_factor": (2,) * len(doubled)})
    may_widen = x.dtype is not torch.float32 and torch.is_autocast_enabled(call.device_type)
    if given not in ways or may_widen:
        return _at_once(call, func, input, **settings)
    shape = torch.Size((*x.shape[:2], *doubled))
    return call.after(x, Doubling(), shape=shape, strides=dense_strides(shape, is_last))


def _mean(call: ModelCall, func: Any, input: Any, *args: Any, **kwargs: Any) -> Tensor | None:
    if type(input) is not Deferred or not input.is_contiguous():
        return None
    x, given = input._value, dict(zip(("dim", "keepdim"), args, strict=False)) | kwargs
    if x and x.made_by(Square) and len(x.shape) > 2 and given == {"dim": 1, "keepdim": True}:
        shape = torch.Size((x.shape[0], 1, *x.shape[2:]))
        return call.after(x, MeanOfChannels(), shape=shape, strides=dense_strides(shape))
    return _at_once(call, func, input, *args, **kwargs)


def _cat(call: ModelCall, func: Any, tensors: Any, dim: Any = 0, **others: Any) -> Tensor | None:
    if others or type(dim) is not int or not any(type(each) is Deferred for each in tensors):
        return None
    if not all(type(each) is Deferred or call.is_plain(each) for each in tensors):
        return None
    axes = tensors[0].dim()
    if not -axes <= dim < axes or not any(is_channels_first(each.stride()) for each in tensors):
        return None
    dim %= axes
    if len({(each.dim(), each.shape[:dim], each.shape[dim + 1 :]) for each in tensors}) > 1:
        return None
    first, last = tensors[0], tensors[-1]
    if dim == 2 and len(tensors) == 2 and first.dtype is last.dtype and (x := call.value_of(last)):
        shape = torch.Size((*x.shape[:2], first.shape[2] + x.shape[2], *x.shape[3:]))
        return call.after(x, Prepend(call.data_of(first)), None, shape, dense_strides(shape))
    result = joined([call.data_of(each) for each in tensors], dim)
    return call.showing(result, dense_strides(result.shape))


def _clone(call: ModelCall, func: Any, input: Any, **kwargs: Any) -> Tensor | None:
    if type(input) is not Deferred or kwargs:
        return None
    return call.showing(call.data_of(input).clone(), strides_like(input.shape, input.stride()))


def _contiguous(call: ModelCall, func: Any, input: Any, **kwargs: Any) -> Tensor | None:
    if type(input) is not Deferred:
        return None
    if input.is_contiguous(**kwargs):
        return input
    copy: Tensor = call.data_of(input).clone(**{"memory_format": torch.contiguous_format, **kwargs})
    return copy


def _of_any_layout(call: ModelCall, func: Any, input: Any, *args: Any, **kwargs: Any) -> Any:
    """Of an op whose result is contiguous whatever its input is."""
    if "out" in kwargs or any(type(each) is Deferred for each in (*args, *kwargs.values())):
        return None
    result = func(call.data_of(input), *args, **kwargs)
    return result.contiguous() if type(input) is Deferred else result


HANDLERS: dict[Any, Callable[..., Tensor | None]] = {
    **{getattr(functional, f"{name}{axes}d"): _at_once for name in POOLS for axes in (1, 2, 3)},
    functional.pad: _pad,
    functional.interpolate: _interpolate,
    **dict.fromkeys((torch.mean, Tensor.mean), _mean),
    **dict.fromkeys((torch.cat, torch.concat), _cat),
    **dict.fromkeys((torch.clone, Tensor.clone), _clone),
    Tensor.contiguous: _contiguous,
    **dict.fromkeys((functional.linear, functional.layer_norm, torch._weight_norm), _of_any_layout),
}
