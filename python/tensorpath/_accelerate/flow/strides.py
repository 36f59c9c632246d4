"""The strides that PyTorch would give a result. The model's view() calls rely on them.

Even the stride of an axis of one element counts, as later ops choose their layout by it.
"""

import functools
from collections.abc import Iterable

import torch

from ..operators.problem import Sizes, memory_format


@functools.lru_cache(maxsize=4096)
def dense_strides(shape: Sizes, channels_last: bool = False) -> Sizes:
    layout = memory_format(len(shape), channels_last)
    return torch.empty(shape, device="meta", memory_format=layout).stride()


def is_channels_first(strides: Sizes) -> bool:
    """Whether an op that goes by its input's layout would give a contiguous result."""
    return 3 <= len(strides) <= 5 and strides[-1] == 1 and strides[1] > 1


def is_channels_last(shape: Sizes, strides: Sizes) -> bool:
    return len(shape) in (4, 5) and dense_strides(shape) != strides == dense_strides(shape, True)


def lie_alike(shape: Sizes, first: Sizes, second: Sizes) -> bool:
    return all(a == b or size == 1 for size, a, b in zip(shape, first, second, strict=True))


def _in_order(shape: Sizes, innermost_first: Iterable[int]) -> Sizes:
    strides, step = [0] * len(shape), 1
    for axis in innermost_first:
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)


def _is_dense(shape: Sizes, strides: Sizes) -> bool:
    order = sorted(range(len(shape)), key=strides.__getitem__)
    return lie_alike(shape, strides, _in_order(shape, order))


def _following(shape: Sizes, operands: list[Sizes]) -> Sizes:
    """Of two axes, the first operand that is broadcast along neither says which is outside."""

    def is_outside(one: int, other: int) -> bool | None:
        for strides in operands:
            if strides[one] and strides[other]:
                if strides[one] != strides[other]:
                    return strides[one] > strides[other]
                if shape[one] > shape[other]:
                    return True
        return None

    order = list(reversed(range(len(shape))))
    for moving in range(1, len(order)):
        for earlier in reversed(range(moving)):
            outside = is_outside(order[earlier], order[moving])
            if outside is False:
                break
            if outside:
                order[earlier], order[moving], moving = order[moving], order[earlier], earlier
    return _in_order(shape, order)


@functools.lru_cache(maxsize=4096)
def strides_like(shape: Sizes, strides: Sizes) -> Sizes:
    """Of a copy."""
    return strides if _is_dense(shape, strides) else _following(shape, [strides])


def _broadcast(shape: Sizes, own: Sizes, strides: Sizes) -> Sizes:
    missing = len(shape) - len(own)
    sizes = zip(own, shape[missing:], strides, strict=True)
    return (0,) * missing + tuple(stride if size == full else 0 for size, full, stride in sizes)


@functools.lru_cache(maxsize=4096)
def pointwise_strides(shape: Sizes, *operands: tuple[Sizes, Sizes]) -> Sizes:
    """Each operand is a shape and its strides."""
    if all(own == shape for own, _ in operands):
        for channels_last in (False, True) if len(shape) == 4 else (False,):
            usual = dense_strides(shape, channels_last)
            if all(lie_alike(shape, strides, usual) for _, strides in operands):
                return usual
        if len(set(operands)) == 1 and _is_dense(*operands[0]):
            return operands[0][1]
    return _following(shape, [_broadcast(shape, *each) for each in operands])
