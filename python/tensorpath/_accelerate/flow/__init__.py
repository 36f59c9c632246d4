"""Fuses a model's ops by data flow while it runs, without a compiler. Only for inference.

A convolution or a norm is put off until something needs its result, so that the steps after it can
join its kernel. Meanwhile the model holds a Deferred tensor, which has the strides that PyTorch
would have given it, whatever layout the data has.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import torch

from ..layers.transforms import is_dispatch_watched
from ..occasion import ElementCounts, occasion_of
from .kernels import Kernels
from .mode import Deferring


@dataclasses.dataclass(frozen=True)
class Flow:
    device: torch.device
    kernels: Kernels
    timed_elements: ElementCounts
    vetted: tuple[type, ...]
    """The classes inside, whose code reaches tensors only through PyTorch."""

    def serves(self, arguments: object) -> bool:
        """A much smaller call would not earn back the host's time."""
        if torch.is_grad_enabled() or is_dispatch_watched():
            return False
        occasion, elements = occasion_of(self.device.type, arguments)
        return 4 * elements >= self.timed_elements.of.get(occasion, math.inf)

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
        timed = self.timed_elements.smaller(earlier.timed_elements)
        kernels = Kernels({**earlier.kernels.chosen, **self.kernels.chosen})
        return dataclasses.replace(self, kernels=kernels, timed_elements=timed)
