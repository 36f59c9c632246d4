"""All that replaying asks of CUDA."""

import contextlib
import ctypes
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
_RELAXED_CAPTURE = 2


class Obstacle(Exception):
    """Its message says why a graph is not recorded."""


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


def _end_after_failure(graph: Any) -> None:
    """PyTorch 2.11 tells its allocator and its generators that a capture is over only if it ends
    well, and random numbers would fail from here on. So it is given an empty capture to end."""
    driver = ctypes.CDLL("libcuda.so.1")
    stream = ctypes.c_void_p(_cuda.current_stream().cuda_stream)
    driver.cuStreamBeginCapture_v2(stream, _RELAXED_CAPTURE)
    with contextlib.suppress(RuntimeError), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The CUDA Graph is empty")
        graph.capture_end()
    if _cuda.is_current_stream_capturing():
        driver.cuStreamEndCapture(stream, ctypes.byref(ctypes.c_void_p()))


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
        capturing = _cuda.graph(graph, self._handle, self._stream, "thread_local")
        with _without_collecting(), _cuda.device(self.device), _cuda.stream(self._stream):
            try:
                with capturing:
                    before = _cuda.memory_reserved()
                    result = work()
                    self.bytes += _cuda.memory_reserved() - before
            except torch.OutOfMemoryError:
                raise
            except RuntimeError as error:
                _end_after_failure(graph)
                raise Obstacle("CUDA refused it, as it does if an op waits for the GPU") from error
        return graph.replay, result


def take_too_much(pools: Iterable[Pool], device: torch.device) -> bool:
    whole: int = _cuda.get_device_properties(device).total_memory
    return sum(pool.bytes for pool in pools) > MOST_MEMORY_SHARE * whole


def is_on_default_stream(device: torch.device) -> bool:
    """One stream keeps replays apart. The caller's own CUDA graph is never captured on this one."""
    return bool(_cuda.current_stream(device) == _cuda.default_stream(device))
