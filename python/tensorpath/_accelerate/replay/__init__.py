"""Replays compiled graphs as CUDA graphs, so that a step no longer waits for Python.

Inductor's "reduce-overhead" would compile the model again, and overwrites the results and gradients
of the call before. Here the code that is already compiled is recorded, and callers get copies.
Dynamo still checks its guards on every call, so a changed model never meets an old recording.
"""

import collections
import contextlib
import itertools
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn

from ..layers.convolution import switches
from ..layers.transforms import needs_plain_ops
from . import gpu
from .obstacles import obstacle_among, obstacle_in, rehearse
from .recording import Recording, Run

__all__ = ["CALLS_BEFORE_RECORDING", "Backend", "Replays", "Run"]

CALLS_BEFORE_RECORDING = 2
MOST_RECORDINGS = 8
"""Of one graph and its weights. Each keeps its own inputs, results and gradients. There is one for
each size, and more if the model is called again before its backward pass."""
MOST_COUNTED = 4096

Backend = Callable[[fx.GraphModule, Sequence[Any]], Run]


class _Graph:
    """One of Dynamo's. Several modules of one class may share it."""

    def __init__(self, graph: fx.GraphModule, device: torch.device) -> None:
        self.obstacle = obstacle_in(graph, device)
        self.ops = len(graph.graph.nodes)
        self.is_weight: list[bool] = []
        """For each input, whether it is a parameter or a buffer, which is read where it lies."""
        self._others: list[int] = []

    def meet(self, inputs: Sequence[Any], model: nn.Module) -> None:
        own = set(map(id, itertools.chain(model.parameters(), model.buffers())))
        self.is_weight = [id(each) in own for each in inputs]
        self._others = [at for at, is_weight in enumerate(self.is_weight) if not is_weight]

    def keys_of(self, inputs: Sequence[Any]) -> tuple[Hashable, Hashable]:
        """A recording depends on where the weights lie, the other sizes, and cuDNN's flags."""
        addresses = map(Tensor.data_ptr, itertools.compress(inputs, self.is_weight))
        others = (inputs[at] for at in self._others)
        sizes = (each if type(each) is int else (each.shape, each.stride()) for each in others)
        return (self, *addresses), (*sizes, switches(), torch.backends.cudnn.enabled)


class Replays:
    """Those of one model."""

    def __init__(self, model: nn.Module, device: torch.device) -> None:
        self.enabled = False
        self.obstacles: list[str] = []
        """Why some of the graphs are not recorded."""
        self._model, self._device = model, device
        self._thread = threading.get_ident()
        self._lock = threading.RLock()
        self._calls: collections.Counter[Hashable] = collections.Counter()
        self._recordings: dict[Hashable, list[tuple[Hashable, Recording]]] = {}
        self._has_memory = True

    def has_recordings(self) -> bool:
        return bool(self._recordings)

    def clear(self) -> None:
        """Gives their memory back."""
        self.enabled = False
        self._recordings.clear()

    def around(self, backend: Backend) -> Backend:
        """Dynamo keeps a backend for good, so this one does not keep the recordings."""
        owner, device = weakref.ref(self), self._device

        def compile_graph(module: fx.GraphModule, example_inputs: Sequence[Any]) -> Run:
            graph = _Graph(module, device)
            run = backend(module, example_inputs)

            def call(*inputs: Any) -> Sequence[Any]:
                replays = owner()
                results = replays._replayed(graph, run, inputs) if replays else None
                return run(*inputs) if results is None else results

            return call

        return compile_graph

    def _replayed(self, graph: _Graph, run: Run, inputs: Sequence[Any]) -> Sequence[Tensor] | None:
        if not self.enabled or not gpu.is_on_default_stream(self._device) or _is_watched():
            return None
        with self._lock:
            # DDP's first call of a graph is on fake tensors, so a verdict on inputs does not last.
            if obstacle := graph.obstacle or (not graph.is_weight and obstacle_among(inputs)):
                self._note(obstacle)
                return None
            if not graph.is_weight:
                graph.meet(inputs, self._model)
            weights, sizes = graph.keys_of(inputs)
            for recorded_sizes, each in self._recordings.get(weights, ()):
                if recorded_sizes == sizes and not each.pool.is_claimed():
                    return each(inputs)
            if not (self._is_due(weights, sizes) and (new := self._recorded(graph, run, inputs))):
                return None
            self._recordings.setdefault(weights, []).append((sizes, new))
            del self._calls[weights, sizes]
            return new(inputs)

    def _is_due(self, weights: Hashable, sizes: Hashable) -> bool:
        """Other threads would break a recording by using the GPU, as a server's do."""
        if threading.get_ident() != self._thread:
            return False
        if len(self._calls) >= MOST_COUNTED:
            self._calls.clear()
        self._calls[weights, sizes] += 1
        return (
            self._calls[weights, sizes] == CALLS_BEFORE_RECORDING + 1
            and len(self._recordings.get(weights, ())) < MOST_RECORDINGS
        )

    def _forget_lost_weights(self) -> None:
        """As after `to()`, or `load_state_dict(assign=True)`."""
        for weights, recordings in list(self._recordings.items()):
            if any(each.has_lost_a_weight() for _, each in recordings):
                del self._recordings[weights]
                self._has_memory = True

    def _recorded(self, graph: _Graph, run: Run, inputs: Sequence[Any]) -> Recording | None:
        self._forget_lost_weights()
        if not self._has_memory:
            return None
        pools = [each.pool for found in self._recordings.values() for _, each in found]
        try:
            written = rehearse(run, inputs, graph.is_weight, graph.ops, self._device)
            pool = next((each for each in pools if not each.is_claimed()), None)
            pool = pool or gpu.Pool(self._device)
            recording = Recording(run, inputs, graph.is_weight, written, pool, self._lock)
            if not gpu.take_too_much({*pools, pool}, self._device):
                return recording
        except torch.OutOfMemoryError:
            pass
        except (gpu.Obstacle, RuntimeError) as error:
            on_copies = "it fails on copies of its inputs, as when it writes to them"
            self._note(str(error) if isinstance(error, gpu.Obstacle) else on_copies)
            return None
        self._has_memory = False
        self._note("they would keep too much of the GPU's memory")
        return None

    def _note(self, obstacle: str) -> None:
        if obstacle not in self.obstacles:
            self.obstacles.append(obstacle)


def _is_watched() -> bool:
    """As by `checkpoint`, whose second forward pass must save the same tensors as its first."""
    with contextlib.suppress(RuntimeError), torch.autograd.graph.disable_saved_tensors_hooks(""):
        return needs_plain_ops()
    return True
