"""Fuses a model's ops by data flow while it runs, without a compiler. Only for inference.

A convolution or a norm is put off until something needs its result, so that the steps after it can
join its kernel. Meanwhile the model holds a Deferred tensor, which has the strides that PyTorch
would have given it, whatever layout the data has.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch

from ..layers.transforms import is_dispatch_watched
from ..occasion import Occasion, occasion_of, smaller_of
from .kernels import Kernels
from .mode import Deferring


@dataclasses.dataclass(frozen=True)
class Flow:
    device: torch.device
    kernels: Kernels
    timed_elements: dict[Occasion, int]
    vetted: tuple[type, ...]
    """The classes inside, whose code reaches tensors only through PyTorch."""

    def serves(self, arguments: object) -> bool:
        """A much smaller call would not earn back the host's time."""
        if torch.is_grad_enabled() or is_dispatch_watched():
            return False
        occasion, elements = occasion_of(self.device.type, arguments)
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
        timed = smaller_of(earlier.timed_elements, self.timed_elements)
        kernels = Kernels({**earlier.kernels.chosen, **self.kernels.chosen})
        return dataclasses.replace(self, kernels=kernels, timed_elements=timed)
