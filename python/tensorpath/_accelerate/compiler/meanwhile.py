"""Tunes kernels on the GPU while Inductor writes its code on one core."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import torch._inductor.config

_TIMING_OPTIONS = (
    *("max_autotune", "max_autotune_gemm", "benchmark_fusion", "benchmark_combo_kernel"),
    "triton.autotune_at_compile_time",
)
"""With these, Inductor times kernels of its own meanwhile, and each would disturb the other."""

_running: list[Future[None]] = []


def start(work: Callable[[], None]) -> None:
    thread = ThreadPoolExecutor(1)
    _running.append(thread.submit(work))
    thread.shutdown(wait=False)
    if any(getattr(torch._inductor.config, name, False) for name in _TIMING_OPTIONS):
        finish()


def finish() -> None:
    """Before anything else runs on the GPU."""
    while _running:
        _running.pop().result()
