"""Keeps a change of layout or precision from showing outside the model."""

import dataclasses
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from . import structure
from .flow import Flow
from .layers.call import has_global_hooks, is_watched
from .layers.layout import with_contiguous_gradient
from .occasion import ElementCounts, occasion_of


class _Region(threading.local):
    is_channels_last = False
    replaces: tuple[type, ...] | None = None
    """If not all kinds of layer use their replacements in this call, those that do."""


REGION = _Region()
"""A layer changes the layout only while a module runs that will change it back."""


def _replacing_only(kinds: tuple[type, ...], work: Callable[..., Any], *arguments: object) -> Any:
    REGION.replaces = kinds
    try:
        return work(*arguments)
    finally:
        REGION.replaces = None


def is_left_plain(module: nn.Module) -> bool:
    kinds = REGION.replaces
    return kinds is not None and not isinstance(module, kinds)


@dataclasses.dataclass(frozen=True)
class Boundary:
    device_type: str
    precision: torch.dtype | None = None
    channels_last: bool = False
    vetted: tuple[type, ...] = ()
    """The classes inside, whose code does not depend on the layout."""
    flow: Flow | None = None
    least_elements: ElementCounts | None = None
    """In the arguments. A smaller call would wait longer for the host than the plain one takes."""

    def changes_nothing(self) -> bool:
        return not (self.precision or self.channels_last or self.flow or self.least_elements)

    def _is_too_small(self, arguments: object) -> bool:
        if self.least_elements is None:
            return False
        occasion, elements = occasion_of(self.device_type, arguments)
        return elements < self.least_elements.of.get(occasion, 0)

    def run(self, forward: Callable[..., Any], model: nn.Module, args: Any, kwargs: Any) -> Any:
        if (
            not (torch.compiler.is_compiling() or REGION.is_channels_last)
            and REGION.replaces is None
        ):
            call = forward, model, args, kwargs
            if self._is_too_small((args, kwargs)):
                return _replacing_only((), self._at_precision, *call)
            if (
                self.flow is not None
                and self.flow.serves((args, kwargs))
                and is_unwatched(model, self.flow.vetted, is_watched_by_user)
            ):
                return _replacing_only((nn.Linear,), self.flow.run, self._at_precision, *call)
        if (
            REGION.is_channels_last
            or REGION.replaces is not None
            or not self.channels_last
            or any(callable(value) for value in (*args, *kwargs.values()))
            or not is_unwatched(model, self.vetted)
        ):
            return self._at_precision(forward, model, args, kwargs)
        if torch.is_grad_enabled():
            # Not inside containers: the model may write to those, so they cannot be copied.
            args = [_entering(value) for value in args]
            kwargs = {name: _entering(value) for name, value in kwargs.items()}
        REGION.is_channels_last = True
        try:
            outputs = self._at_precision(forward, model, args, kwargs)
        finally:
            REGION.is_channels_last = False
        return structure.map_tensors(_leaving, outputs)

    def _at_precision(
        self, forward: Callable[..., Any], model: nn.Module, args: Any, kwargs: Any
    ) -> Any:
        # A precision that the caller has chosen since takes the place of ours.
        if (
            self.precision is None
            or torch.is_autocast_enabled(self.device_type)
            or not _is_fp32(model)
        ):
            return forward(model, *args, **kwargs)
        with torch.autocast(self.device_type, self.precision):
            outputs = forward(model, *args, **kwargs)
        return structure.map_tensors(self._leaving_autocast, outputs)

    def _leaving_autocast(self, tensor: Tensor) -> Tensor:
        return tensor.float() if tensor.dtype == self.precision else tensor


OWN_FORWARD = "the model has a forward set on the instance"


def can_have_boundary(model: nn.Module) -> bool:
    """A `forward` on the instance is called in place of the one on its class."""
    return "forward" not in model.__dict__


def plain_class(module: nn.Module) -> type[nn.Module]:
    """Beneath ours, and the one that a parametrisation adds."""
    kind = type(module).__bases__[0] if "parametrizations" in module._modules else type(module)
    base: type[nn.Module] = getattr(kind, "_tensorpath_base", kind)
    return base


def vetted_classes(module: nn.Module) -> tuple[type, ...]:
    inside = (each for child in module.children() for each in child.modules())
    return tuple(dict.fromkeys(map(plain_class, inside)))


def is_watched_by_user(module: nn.Module) -> bool:
    """Or is compiled. The hooks of PyTorch's weight norm and pruning only compute weights."""
    if module._compiled_call_impl is not None:
        return True
    hooks = module._forward_pre_hooks
    if hooks and all(
        type(each).__module__.startswith("torch.nn.utils.") for each in hooks.values()
    ):
        return bool(module._forward_hooks) or "forward" in module.__dict__
    return is_watched(module)


def is_unwatched(
    module: nn.Module,
    vetted: tuple[type, ...],
    is_watched: Callable[[nn.Module], bool] = is_watched,
) -> bool:
    """Whether no hook, and no code that was added since, would see the tensors inside it."""
    if has_global_hooks():
        return False
    waiting = list(module._modules.values())
    while waiting:
        inner = waiting.pop()
        if inner is None:
            continue
        kind = plain_class(inner)
        if is_watched(inner) or not (kind in vetted or kind.__module__.startswith("torch.nn.")):
            return False
        waiting.extend(inner._modules.values())
    return True


def _leaving(tensor: Tensor) -> Tensor:
    return tensor.contiguous() if _has_layout(tensor) else tensor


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
