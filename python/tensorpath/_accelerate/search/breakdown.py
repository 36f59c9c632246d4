"""Where a step's time goes. Each op is timed by itself, as a profiler would slow every later launch
of the process."""

import collections
import time
from collections.abc import Callable
from typing import Any

import torch

from ..layers.transforms import OwnDispatchMode
from ..report import CONVOLUTIONS, SMALL_OPS
from ..structure import tensors_in
from .step import Step
from .timing import MOST_CYCLES_PER_US

LAUNCH_US = 100
"""The GPU is held for so long before each op, so that the op's launch does not count."""

_KINDS = {
    "attention": ("attention",),
    CONVOLUTIONS: ("convol",),
    "matrix products": ("mm", "linear", "matmul", "rnn", "lstm"),
}


def _kind_of(name: str) -> str:
    name = name.replace("gamma", "")
    return next(
        (kind for kind, parts in _KINDS.items() if any(p in name for p in parts)), SMALL_OPS
    )


class _Stopwatch(OwnDispatchMode):
    def __init__(self, device: torch.device) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self.device = device
        self.laps: list[tuple[str, Callable[[], float]]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.is_view or all(each.device != self.device for each in tensors_in(args)):
            return func(*args, **kwargs)
        result, read_us = self.timed(lambda: func(*args, **kwargs))
        self.laps.append((_kind_of(func.__name__), read_us))
        return result

    def timed(self, work: Callable[[], Any]) -> tuple[Any, Callable[[], float]]:
        if self.device.type != "cuda":
            began = time.perf_counter()
            result = work()
            us = (time.perf_counter() - began) * 1e6
            return result, lambda: us
        cuda: Any = torch.cuda
        start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
        cuda._sleep(LAUNCH_US * MOST_CYCLES_PER_US)
        start.record()
        result = work()
        end.record()
        return result, lambda: start.elapsed_time(end) * 1e3


def time_by_kind(step: Step) -> dict[str, float]:
    """In microseconds on the device, the most first. Empty if the model cannot be watched so."""
    stopwatch = _Stopwatch(step.device)
    step.rewind()
    try:
        with stopwatch:
            step()
    except Exception:  # whatever the user's code raises under a mode
        return {}
    idle = [stopwatch.timed(lambda: None)[1] for _ in range(5)]
    if step.device.type == "cuda":
        torch.cuda.synchronize()
    idle_us = min(read_us() for read_us in idle)
    totals: dict[str, float] = collections.defaultdict(float)
    for kind, read_us in stopwatch.laps:
        totals[kind] += max(read_us() - idle_us, 0)
    return dict(sorted(totals.items(), key=lambda pair: -pair[1]))
