"""A model that accelerate has compiled runs at every size at which the plain one does."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
import torch._functorch.config
from torch import fx
from torch._dynamo.exc import RestartAnalysis

from ..replay import Backend, Run
from ..search.layouts import first_line

_AT_ONCE = "force_non_lazy_backward_lowering"
"""Without it, a failure to compile the backward pass shows only when that runs."""


def or_uncompiled(backend: Backend) -> Backend:
    """Inductor fails on some graphs once their sizes are symbols, after accelerate's checks."""

    def compile_graph(graph: fx.GraphModule, example_inputs: Sequence[Any]) -> Run:
        if not any(isinstance(each, torch.SymInt) for each in example_inputs):
            return backend(graph, example_inputs)
        config: Any = torch._functorch.config
        try:
            with config.patch({_AT_ONCE: True} if hasattr(config, _AT_ONCE) else {}):
                return backend(graph, example_inputs)
        except RestartAnalysis:  # no failure, but a request to Dynamo
            raise
        except Exception as error:  # whatever the compiler raises
            warnings.warn(
                "tensorpath.accelerate runs the model uncompiled at other sizes, as Inductor "
                f"failed on them: {first_line(error)}. It may be faster without compile=True.",
                stacklevel=1,
            )
            return graph.forward

    return compile_graph
