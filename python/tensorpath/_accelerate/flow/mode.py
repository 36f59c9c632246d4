"""Sees each call of PyTorch that the model makes, on this thread and while it runs."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..layers.transforms import OwnMode
from . import convolutions, norms, pointwise, spatial, views
from .deferred import Deferred, Forwarding, ModelCall, settled
from .kernels import Kernels

_HANDLERS: dict[Any, Callable[..., Any]] = {
    **convolutions.HANDLERS,
    **norms.HANDLERS,
    **pointwise.HANDLERS,
    **spatial.HANDLERS,
    **views.HANDLERS,
}
"""Each gives the op's result, or None to leave the op to PyTorch."""

_STARTERS = {
    *convolutions.HANDLERS,
    *norms.HANDLERS,
    functional.pad,
    functional.interpolate,
    Tensor.float,
}
"""Those that may put off an op on plain tensors."""
_MAY_BE_DEFERRED = frozenset({Deferred, Forwarding, tuple, list, dict})

_PROPERTIES = "shape dtype device ndim layout requires_grad is_cuda is_cpu is_meta is_nested"
_QUERIES = "size dim numel stride is_contiguous is_floating_point element_size __len__"
_READ_NO_DATA = {
    *(getattr(Tensor, name).__get__ for name in _PROPERTIES.split()),
    *(getattr(Tensor, name) for name in _QUERIES.split()),
}


def _are_simple(args: Any, kwargs: dict[str, Any]) -> bool:
    return _MAY_BE_DEFERRED.isdisjoint(map(type, args)) and (
        not kwargs or _MAY_BE_DEFERRED.isdisjoint(map(type, kwargs.values()))
    )


class Deferring(OwnMode):
    def __init__(self, device: torch.device, kernels: Kernels) -> None:
        super().__init__()
        self.call = ModelCall(device, kernels)

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func in _READ_NO_DATA and not kwargs:
            return func(*args)
        call, kwargs = self.call, kwargs or {}
        # With nothing put off, and no deferred tensor in sight, most ops are none of our business.
        if not (call.has_pending or func in _STARTERS) and _are_simple(args, kwargs):
            return func(*args, **kwargs)
        handler = _HANDLERS.get(func)
        if handler is not None and args and not torch.is_grad_enabled():
            result = handler(call, func, *args, **kwargs)
            if result is not None:
                return result
        if func is not torch._assert or args[0] is not True:
            call.compute_pending()
        return func(*settled(args), **(kwargs and settled(kwargs)))
