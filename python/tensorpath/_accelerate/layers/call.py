"""What identifies one call of a layer, and what may replace it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

TYPES = (torch.float16, torch.bfloat16, torch.float32)


class Call(NamedTuple):
    """All that a replacement relies on. It serves only calls equal to the one it was timed on."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    autocast: torch.dtype | None
    device_type: str
    settings: tuple[Any, ...]
    chain: tuple[str, ...]
    """The layers after it in an nn.Sequential that it takes over."""


class Replacement(Protocol):
    def run(self, layer: nn.Module, x: Tensor, chain: Sequence[nn.Module]) -> Tensor: ...

    def description(self) -> str: ...


def autocast_dtype(device_type: str) -> torch.dtype | None:
    return torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else None


def is_ordinary(tensor: object) -> bool:
    """Not a subclass, such as a distributed or quantised tensor, whose data lies elsewhere."""
    return tensor is None or (
        isinstance(tensor, Tensor)
        and type(tensor) in (Tensor, nn.Parameter)
        and tensor.dtype in TYPES
        and tensor.layout == torch.strided
        and not tensor.is_nested
    )


def takes(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> bool:
    return (
        is_ordinary(x)
        and is_ordinary(weight)
        and is_ordinary(bias)
        and x.device.type in ("cpu", "cuda")
        and (weight is None or weight.device == x.device)
    )


def can_be_skipped(module: nn.Module) -> bool:
    """Whether nothing would notice that the module's own call did not happen."""
    return not (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or nn.modules.module._global_forward_hooks
        or nn.modules.module._global_forward_pre_hooks
        or "forward" in module.__dict__
    )
