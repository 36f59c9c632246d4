"""Fuses a model's ops by data flow while it runs, without a compiler. Only for inference.

A convolution or a norm is put off until something needs its result, so that the steps after it can
join its kernel. Meanwhile the model holds a Deferred tensor, which has the strides that PyTorch
would have given it, whatever layout the data has.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch

from .. import structure
from ..layers.call import autocast_dtype
from ..layers.convolution import switches
from ..layers.transforms import is_dispatch_watched
from .kernels import Kernels
from .mode import Deferring


class Occasion(NamedTuple):
    """What a call must share with the one that was timed."""

    device: torch.device
    dtypes: frozenset[torch.dtype]
    autocast: torch.dtype | None
    switches: tuple[bool, bool]


def occasion_of(device: torch.device, arguments: object) -> tuple[Occasion, int]:
    """And the count of elements in the arguments."""
    tensors = [each for each in structure.tensors_in(arguments) if each.device == device]
    dtypes = frozenset(each.dtype for each in tensors)
    occasion = Occasion(device, dtypes, autocast_dtype(device.type), switches())
    return occasion, sum(each.numel() for each in tensors)


@dataclasses.dataclass(frozen=True)
class Flow:
    device: torch.device
    kernels: Kernels
    timed_elements: Mapping[Occasion, int]
    vetted: tuple[type, ...]
    """The classes inside, whose code reaches tensors only through PyTorch."""

    def serves(self, arguments: object) -> bool:
        """A much smaller call would not earn back the host's time."""
        if torch.is_grad_enabled() or is_dispatch_watched():
            return False
        occasion, elements = occasion_of(self.device, arguments)
        return occasion in self.timed_elements and 4 * elements >= self.timed_elements[occasion]

    def run(self, work: Callable[..., Any], *arguments: object) -> Any:
        mode = Deferring(self.device, self.kernels)
        try:
            with mode:
                return work(*arguments)
        finally:
            mode.call.settle_all()

    def after(self, earlier: "Flow") -> "Flow":
        """One that also serves the calls of an earlier one."""
        if earlier.device != self.device:
            return self
        timed = {**earlier.timed_elements}
        for occasion, elements in self.timed_elements.items():
            timed[occasion] = min(elements, timed.get(occasion, elements))
        kernels = Kernels({**earlier.kernels.chosen, **self.kernels.chosen})
        return dataclasses.replace(self, kernels=kernels, timed_elements=timed)
