"""Compiles a model in place, as nn.Module.compile does, and undoes that."""

import itertools
import warnings
from typing import Any

import torch
from torch import nn

from tensorpath._module_marks import has_other_hooks

from .layers.call import global_hooks
from .replay import Backend, Replays

_numbers = itertools.count()


class _Unhooked:
    """The tables of hooks that are empty as a model compiles, which Dynamo never reads again."""

    def __init__(self, model: nn.Module) -> None:
        owners: list[tuple[Any, Any]] = [(hooks, None) for hooks in global_hooks()]
        for module in model.modules():
            forward = module._forward_pre_hooks, module._forward_hooks
            backward = module._backward_pre_hooks, module._backward_hooks
            owners += [(hooks, module) for hooks in (*forward, *backward)]
        self._tables = [hooks for hooks, _ in owners if not hooks]
        self._owners = [(module, type(module)) for hooks, module in owners if not hooks]

    def has_gained_one(self) -> bool:
        """Not on a module that has a new class too, as under FSDP, since that is compiled anew."""
        return any(self._tables) and any(
            has_other_hooks(hooks) and type(module) is kind
            for hooks, (module, kind) in zip(self._tables, self._owners, strict=True)
            if hooks
        )


class CompiledCall:
    """What a model's call runs. A copy or a saved model does not have it."""

    compiles_own_hooks = True
    """For `profile`, whose marks would have the model compiled again."""

    def __init__(self, model: nn.Module, backend: Backend, device: torch.device) -> None:
        # Dynamo would pass over a model of one of PyTorch's own classes, but not over this.
        def call(*args: Any, **kwargs: Any) -> Any:
            return model._call_impl(*args, **kwargs)  # type: ignore[no-untyped-call, unused-ignore]

        # It keeps only a few compilations for each code object.
        call.__code__ = call.__code__.replace(co_name=f"call_{next(_numbers)}")
        self._uncompiled, self._unhooked = call, _Unhooked(model)
        self.replays = Replays(model, device)
        self._run = torch.compile(call, backend=self.replays.around(backend))

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """Some modules copy their whole __dict__, and the copy would run the original's weights."""
        return type(None), ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._unhooked.has_gained_one():
            return self._run(*args, **kwargs)
        warnings.warn(
            "the model runs uncompiled while it has a hook that was added after "
            "tensorpath.accelerate. Call accelerate again to compile it with the hook.",
            stacklevel=1,
        )
        return self._uncompiled(*args, **kwargs)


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
