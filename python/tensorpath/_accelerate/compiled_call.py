"""Compiles a model in place, as nn.Module.compile does, and undoes that."""

import itertools
import warnings
from typing import Any

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

from tensorpath._module_marks import has_other_hooks

from .layers.call import global_hooks
from .replay import Backend, Replays

_numbers = itertools.count()


class _KnownHooks:
    """Dynamo may miss a hook that is added after it has compiled."""

    def __init__(self, model: nn.Module) -> None:
        self._model, self._checked_at = model, -1
        self._known: set[int] = set()
        self.accept()

    def _present(self) -> set[int]:
        """But for FSDP's, which come with a new class, so that the model is compiled anew."""
        tables = [*global_hooks()]
        for each in self._model.modules():
            tables += each._forward_pre_hooks, each._forward_hooks
            tables += each._backward_pre_hooks, each._backward_hooks
        return {
            number
            for hooks in tables
            for number, hook in hooks.items()
            if has_other_hooks({number: hook})
            and not str(getattr(hook, "__module__", "")).startswith("torch.distributed.fsdp.")
        }

    def accept(self) -> None:
        if self._checked_at != RemovableHandle.next_id:  # which counts all hooks ever added
            self._known, self._checked_at = self._present(), RemovableHandle.next_id

    def are_all(self) -> bool:
        return self._checked_at == RemovableHandle.next_id or self._present() <= self._known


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
        self._uncompiled, self._hooks = call, _KnownHooks(model)
        self.replays = Replays(model, device)
        self._run = torch.compile(call, backend=self.replays.around(backend))

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """Some modules copy their whole __dict__, and the copy would run the original's weights."""
        return type(None), ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._hooks.are_all():
            outputs = self._run(*args, **kwargs)
            self._hooks.accept()  # those that the model adds by itself
            return outputs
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
