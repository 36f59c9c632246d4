"""Views of a deferred tensor. Each is taken anew of its base's data, which a write may replace."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..operators.problem import Sizes
from .deferred import Deferred, ModelCall

RESHAPES = ("reshape", "flatten")
REORDERINGS = ("permute", "transpose", "movedim", "squeeze", "unsqueeze", "chunk", "split")
_SIMPLE = {int, type(None), type(Ellipsis)}


def _as_key(items: Any) -> tuple[Any, ...] | None:
    """None if any is more than a number, a slice or a tuple of those."""
    key = []
    for item in items:
        kind = type(item)
        if kind is slice:  # which is no key before Python 3.12
            item = item.start, item.stop, item.step, slice
            if not {type(item[0]), type(item[1]), type(item[2])} <= _SIMPLE:
                return None
        elif kind not in _SIMPLE and (
            not isinstance(item, tuple) or (item := _as_key(item)) is None
        ):
            return None
        key.append(item)
    return tuple(key)


def _from_key(key: Any) -> Any:
    if type(key) is not tuple:
        return key
    return slice(*key[:3]) if key[3:] == (slice,) else tuple(map(_from_key, key))


class _Seen(NamedTuple):
    parts: list[tuple[Sizes, Sizes]]
    """Each result's shape and strides."""
    is_tuple: bool
    is_view: bool


@functools.lru_cache(maxsize=4096)
def _seen(
    func: Any, shape: Sizes, strides: Sizes, key: Any, names: tuple[str, ...]
) -> _Seen | None:
    base, (args, values) = torch.empty_strided(shape, strides, device="meta"), _from_key(key)
    result = func(base, *args, **dict(zip(names, values, strict=True)))
    parts = result if isinstance(result, tuple) else (result,)
    if any(part.numel() == 0 for part in parts):
        return None
    is_view = parts[0].untyped_storage() is base.untyped_storage()
    return _Seen([(part.shape, part.stride()) for part in parts], parts is result, is_view)


def _as_seen(func: Any, input: Any, args: Any, kwargs: Any) -> _Seen | None:
    """What the op would make of the tensor that the model believes it has."""
    key = _as_key((args, tuple(kwargs.values()))) if type(input) is Deferred else None
    return None if key is None else _seen(func, input.shape, input.stride(), key, tuple(kwargs))


def _reshape(call: ModelCall, func: Any, input: Any, *args: Any, **kwargs: Any) -> Tensor | None:
    if (seen := _as_seen(func, input, args, kwargs)) is None:
        return None
    shape, strides = seen.parts[0]
    if seen.is_view:
        return call.view(input, shape, strides, lambda data: data.reshape(shape))
    copy: Tensor = call.data_of(input).clone(memory_format=torch.contiguous_format)
    return copy.view(shape)


def _reorder(call: ModelCall, func: Any, input: Any, *args: Any, **kwargs: Any) -> Any:
    seen = _as_seen(func, input, args, kwargs)
    if seen is None or not seen.is_view:  # as a tuple in an index gathers a copy
        return None
    if not seen.is_tuple:
        return call.view(input, *seen.parts[0], lambda data: func(data, *args, **kwargs))

    def replay(part: int, data: Tensor) -> Any:
        return func(data, *args, **kwargs)[part]

    parts = enumerate(seen.parts)
    return tuple(call.view(input, *each, functools.partial(replay, at)) for at, each in parts)


HANDLERS: dict[Any, Callable[..., Any]] = {
    **{getattr(owner, name): _reshape for owner in (torch, Tensor) for name in RESHAPES},
    **{getattr(owner, name): _reorder for owner in (torch, Tensor) for name in REORDERINGS},
    Tensor.view: _reshape,
    Tensor.__getitem__: _reorder,
}
