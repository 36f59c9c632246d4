"""Names each call of a model's modules in a trace, as `module: PATH (Class)`."""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import nn


class Mark:
    """One module's pair of hooks. They see no tensor, and do nothing in code that is compiled."""

    def __init__(self, label: str | None = None) -> None:
        self._label = label
        self._open: dict[int, list[Any]] = {}  # by thread

    def enter(self, *_: object) -> None:
        if not torch.compiler.is_compiling() and self._label is not None:
            span = torch.profiler.record_function(self._label)
            self._open.setdefault(threading.get_ident(), []).append(span.__enter__())  # type: ignore[no-untyped-call]

    def leave(self, *_: object) -> None:
        if not torch.compiler.is_compiling() and self._open.get(threading.get_ident()):
            self._open[threading.get_ident()].pop().__exit__(None, None, None)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the model is another model, and its hooks mark nothing."""
        return Mark, ()


def has_other_hooks(hooks: Mapping[int, Any]) -> bool:
    return any(not isinstance(getattr(hook, "__self__", None), Mark) for hook in hooks.values())


def _is_compiled(module: nn.Module) -> bool:
    return module._compiled_call_impl is not None or hasattr(
        module.forward, "_torchdynamo_orig_callable"
    )


def _refuses_hooks(module: nn.Module) -> bool:
    """TorchScript takes none, and with any an encoder layer leaves its fused path for inference."""
    return (
        isinstance(module, torch.jit.ScriptModule)
        or (isinstance(module, nn.TransformerEncoderLayer) and not module.training)
        or getattr(module._compiled_call_impl, "compiles_own_hooks", False)
    )


def _markable(module: nn.Module, path: str, seen: set[int]) -> Iterator[tuple[str, nn.Module]]:
    if id(module) in seen or _refuses_hooks(module):
        return
    seen.add(id(module))
    yield path, module
    if not _is_compiled(module):
        for name, child in module.named_children():
            yield from _markable(child, f"{path}.{name}" if path else name, seen)


@contextlib.contextmanager
def marked(model: nn.Module) -> Iterator[None]:
    with contextlib.ExitStack() as hooks:
        for path, module in _markable(model, "", set()):
            kind = type(module._modules.get("_orig_mod", module)).__name__
            mark = Mark(f"module: {path} ({kind})" if path else f"module: ({kind})")
            hooks.enter_context(module.register_forward_pre_hook(mark.enter, prepend=True))
            hooks.enter_context(module.register_forward_hook(mark.leave, always_call=True))
        yield
