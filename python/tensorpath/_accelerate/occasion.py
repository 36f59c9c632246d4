"""What a call of a whole model must share with the one that was timed."""

from collections.abc import Mapping
from typing import NamedTuple

import torch

from . import structure
from .layers.call import autocast_dtype
from .layers.convolution import switches


class Occasion(NamedTuple):
    devices: frozenset[torch.device]
    dtypes: frozenset[torch.dtype]
    training: bool
    autocast: torch.dtype | None
    switches: tuple[bool, bool]


def occasion_of(device_type: str, arguments: object) -> tuple[Occasion, int]:
    """And the count of elements in the arguments."""
    tensors = structure.tensors_in(arguments)
    occasion = Occasion(
        frozenset(each.device for each in tensors),
        frozenset(each.dtype for each in tensors),
        torch.is_grad_enabled(),
        autocast_dtype(device_type),
        switches(),
    )
    return occasion, sum(each.numel() for each in tensors)


class ElementCounts:
    """For each occasion. No dataclass, on whose fields PyTorch 2.7's Dynamo would fail."""

    def __init__(self, counts: Mapping[Occasion, int]) -> None:
        self.of = dict(counts)

    def smaller(self, other: "ElementCounts | None") -> "ElementCounts":
        theirs = other.of if other else {}
        return ElementCounts(theirs | {k: min(n, theirs.get(k, n)) for k, n in self.of.items()})
