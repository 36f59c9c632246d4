"""Compiles a model in place, as nn.Module.compile does, and undoes that."""

import itertools
from typing import Any

import torch
from torch import nn

from .replay import Backend, Replays

_numbers = itertools.count()


class CompiledCall:
    """What a model's call runs. A copy or a saved model does not have it."""

    def __init__(self, model: nn.Module, backend: Backend, device: torch.device) -> None:
        # Dynamo would pass over a model of one of PyTorch's own classes, but not over this.
        def call(*args: Any, **kwargs: Any) -> Any:
            return model._call_impl(*args, **kwargs)  # type: ignore[no-untyped-call, unused-ignore]

        # It keeps only a few compilations for each code object.
        call.__code__ = call.__code__.replace(co_name=f"call_{next(_numbers)}")
        self.replays = Replays(model, device)
        self._run = torch.compile(call, backend=self.replays.around(backend))

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """Some modules copy their whole __dict__, and the copy would run the original's weights."""
        return type(None), ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._run(*args, **kwargs)


def is_compiled_by_the_user(model: nn.Module) -> bool:
    return not isinstance(model._compiled_call_impl, CompiledCall | None)


def installed(model: nn.Module) -> CompiledCall | None:
    call = model._compiled_call_impl
    return call if isinstance(call, CompiledCall) else None


def install(model: nn.Module, call: CompiledCall | None) -> None:
    """In place of any of ours."""
    if call is not None:
        model._compiled_call_impl = call
    elif installed(model):
        del model._compiled_call_impl
