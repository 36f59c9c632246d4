"""Views of a deferred tensor. Each is taken anew of its base's data, which a write may replace."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .deferred import Deferred, ModelCall

RESHAPES = ("reshape", "flatten")
REORDERINGS = ("permute", "transpose", "movedim", "squeeze", "unsqueeze", "chunk", "split")


def _is_literal(item: Any) -> bool:
    if isinstance(item, tuple | list):
        return all(map(_is_literal, item))
    if type(item) is slice:
        return _is_literal((item.start, item.stop, item.step))
    return type(item) is int or item is None or item is Ellipsis


def _as_seen(func: Any, input: Any, args: Any, kwargs: Any) -> tuple[Tensor, Any] | None:
    """The input and the op's result, with no data."""
    if type(input) is not Deferred or not _is_literal((args, list(kwargs.values()))):
        return None
    base = torch.empty_strided(input.shape, input.stride(), dtype=input.dtype, device="meta")
    seen = func(base, *args, **kwargs)
    parts = seen if isinstance(seen, tuple) else (seen,)
    return (base, seen) if all(part.numel() > 0 for part in parts) else None


def _reshape(call: ModelCall, func: Any, input: Any, *args: Any, **kwargs: Any) -> Tensor | None:
    if (found := _as_seen(func, input, args, kwargs)) is None:
        return None
    base, seen = found
    if seen.untyped_storage() is not base.untyped_storage():
        copy: Tensor = call.data_of(input).clone(memory_format=torch.contiguous_format)
        return copy.view(seen.shape)
    return call.view(input, seen, functools.partial(torch.reshape, shape=seen.shape))


def _reorder(call: ModelCall, func: Any, input: Any, *args: Any, **kwargs: Any) -> Any:
    if (found := _as_seen(func, input, args, kwargs)) is None:
        return None
    base, seen = found

    def replay(data: Tensor, part: int | None = None) -> Tensor:
        result: Any = func(data, *args, **kwargs)
        taken: Tensor = result if part is None else result[part]
        return taken

    if isinstance(seen, tuple):
        replays = (functools.partial(replay, part=part) for part in range(len(seen)))
        return tuple(call.view(input, *each) for each in zip(seen, replays, strict=True))
    # A list as an index gathers a copy.
    is_view = seen.untyped_storage() is base.untyped_storage()
    return call.view(input, seen, replay) if is_view else None


HANDLERS: dict[Any, Callable[..., Any]] = {
    **{getattr(owner, name): _reshape for owner in (torch, Tensor) for name in RESHAPES},
    **{getattr(owner, name): _reorder for owner in (torch, Tensor) for name in REORDERINGS},
    Tensor.view: _reshape,
    Tensor.__getitem__: _reorder,
}
