"""The backend for torch.compile: Inductor, with our kernels where they are faster."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch._inductor
from torch import fx
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch._inductor.custom_graph_pass import CustomGraphPass

from ..layers.convolution import switches
from ..layers.transforms import needs_plain_ops
from ..search.referee import code_hash
from . import blocks, convolutions, meanwhile

_PASS_OPTION = "post_grad_custom_pre_pass"


class _ChooseConvolutions(CustomGraphPass):
    """Inductor keeps what it compiled on disk, and so our choices with it."""

    def __init__(self, earlier: Any) -> None:
        several = isinstance(earlier, list | tuple)
        self.earlier = [each for each in (earlier if several else [earlier]) if each is not None]

    def __call__(self, graph: fx.Graph) -> None:
        for each in self.earlier:
            each(graph)
        convolutions.rewrite(graph)

    def uuid(self) -> object:
        earlier = [each.uuid() if hasattr(each, "uuid") else None for each in self.earlier]
        return (
            None if None in earlier else (code_hash(), switches(), torch.get_num_threads(), earlier)
        )


def _compile_graph(*arguments: Any, **options: Any) -> Any:
    """A forward or a backward one."""
    try:
        return compile_fx_inner(*arguments, **options)
    finally:
        meanwhile.finish()


def backend(
    graph: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """For `torch.compile(model, backend="tensorpath")`. `mode` and `options` are Inductor's."""
    settings = {**torch._inductor.list_mode_options(mode or "default"), **(options or {})}
    _, deterministic = switches()
    if not deterministic and not needs_plain_ops():
        blocks.rewrite(graph)
        earlier = settings.get(_PASS_OPTION, getattr(torch._inductor.config, _PASS_OPTION))
        settings[_PASS_OPTION] = _ChooseConvolutions(earlier)
    compiled: Any = compile_fx(graph, list(example_inputs), _compile_graph, settings)
    run: Callable[..., Any] = compiled
    return run
