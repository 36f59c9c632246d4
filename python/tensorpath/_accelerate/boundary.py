"""Keeps a change of layout or precision from showing outside the model."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from . import structure
from .layers.layout import with_contiguous_gradient


@dataclasses.dataclass(frozen=True)
class Boundary:
    device_type: str
    precision: torch.dtype | None = None
    channels_last: bool = False

    def run(self, forward: Callable[..., Any], model: nn.Module, args: Any, kwargs: Any) -> Any:
        if self.channels_last and torch.is_grad_enabled():
            # Not inside containers: the model may write to those, so they cannot be copied.
            args = [_entering(value) for value in args]
            kwargs = {name: _entering(value) for name, value in kwargs.items()}
        # A precision that the caller has chosen since takes the place of ours.
        if (
            self.precision is None
            or torch.is_autocast_enabled(self.device_type)
            or not _is_fp32(model)
        ):
            return structure.map_tensors(self._leaving, forward(model, *args, **kwargs))
        with torch.autocast(self.device_type, self.precision):
            outputs = forward(model, *args, **kwargs)
        return structure.map_tensors(self._leaving_autocast, outputs)

    def _leaving(self, tensor: Tensor) -> Tensor:
        return tensor.contiguous() if self.channels_last and _has_layout(tensor) else tensor

    def _leaving_autocast(self, tensor: Tensor) -> Tensor:
        tensor = self._leaving(tensor)
        return tensor.float() if tensor.dtype == self.precision else tensor


def can_have_boundary(model: nn.Module) -> bool:
    """A `forward` on the instance is called in place of the one on its class."""
    return "forward" not in model.__dict__


def _has_layout(tensor: Tensor) -> bool:
    return tensor.dim() > 2 and tensor.layout == torch.strided


def _entering(value: Any) -> Any:
    if type(value) in (Tensor, nn.Parameter) and _has_layout(value) and not value.is_nested:
        return with_contiguous_gradient(value)
    return value


def _is_fp32(model: nn.Module) -> bool:
    """By its first weight, as this is asked on every call."""
    for parameter in model.parameters():
        if parameter.is_floating_point():
            return parameter.dtype == torch.float32
    return True
