"""All that replaying asks of CUDA."""

import contextlib
import gc
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import torch

MOST_MEMORY_SHARE = 0.25
"""A call that is not replayed needs as much again, since it cannot use a pool's memory."""

Result = TypeVar("Result")
_cuda: Any = torch.cuda


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Freeing another model's CUDA graph would end a capture with an error."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Claim:
    """While it lives, a pool holds what a backward pass is still to read."""


class Pool:
    """The memory in which recordings work. They share it, as their results are copied at once."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.bytes = device, 0
        self._claim: weakref.ref[Claim] | None = None
        self._handle = _cuda.graph_pool_handle()
        self._stream = _cuda.Stream(device)  # its own, as cuBLAS keeps a workspace for each

    def claim(self) -> Claim:
        claim = Claim()
        self._claim = weakref.ref(claim)
        return claim

    def is_claimed(self) -> bool:
        return self._claim is not None and self._claim() is not None

    def capture(self, work: Callable[[], Result]) -> tuple[Callable[[], None], Result]:
        """What replays the work, and the tensors that it then fills. No kernel runs yet."""
        graph = _cuda.CUDAGraph()
        with (
            _without_collecting(),
            _cuda.device(self.device),
            _cuda.graph(graph, self._handle, self._stream, capture_error_mode="thread_local"),
        ):
            before = _cuda.memory_reserved()
            result = work()
            self.bytes += _cuda.memory_reserved() - before
        return graph.replay, result


def take_too_much(pools: Iterable[Pool], device: torch.device) -> bool:
    whole: int = _cuda.get_device_properties(device).total_memory
    return sum(pool.bytes for pool in pools) > MOST_MEMORY_SHARE * whole


def is_on_default_stream(device: torch.device) -> bool:
    """One stream keeps replays apart. The caller's own CUDA graph is never captured on this one."""
    return bool(_cuda.current_stream(device) == _cuda.default_stream(device))


def waits_for_results(work: Callable[[], object]) -> bool:
    """In a capture, a wait would leave PyTorch's allocator and random numbers broken."""
    with warnings.catch_warnings(record=True) as caught, contextlib.ExitStack() as undo:
        warnings.simplefilter("always")
        undo.callback(_cuda.set_sync_debug_mode, _cuda.get_sync_debug_mode())
        _cuda.set_sync_debug_mode("warn")
        work()
    return any("called a synchronizing" in str(each.message) for each in caught)
