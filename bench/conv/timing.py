"""Timing in CUDA graphs, and the GPU's own ceilings."""

import statistics
from collections.abc import Callable

import torch

Work = Callable[[], object]


def elapsed_us(work: Work) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3


class Captured:
    """About 2 ms of calls. Replaying them allocates nothing and leaves the host out."""

    def __init__(self, work: Work) -> None:
        self.work = work  # which owns the tensors that the graph points at
        self.graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(STREAM):
            work()
            self.calls = max(1, min(20, round(2000 / elapsed_us(work))))
            self.graph.capture_begin()
            try:
                for _ in range(self.calls):
                    work()
            finally:
                self.graph.capture_end()

    def time_us(self) -> float:
        self.graph.replay()
        return elapsed_us(self.graph.replay) / self.calls


STREAM = torch.cuda.Stream() if torch.cuda.is_available() else None


def median_times(sides: dict[str, Captured], rounds: int) -> dict[str, float]:
    """The sides take turns, so that all meet the same clock speed."""
    times = [{name: side.time_us() for name, side in sides.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in times) for name in sides}


def ceilings(dtype: torch.dtype) -> tuple[float, float]:
    """FLOPs and bytes per microsecond, from a large matrix product and a large copy."""
    a, b = torch.randn(2, 8192, 8192, device="cuda", dtype=dtype)
    source, target = torch.ones(2, 1 << 27, device="cuda")
    # A kernel, as a graph would hand a plain copy to the slower copy engine.
    copy = Captured(lambda: torch.neg(source, out=target))
    sides = {"product": Captured(lambda: a @ b), "copy": copy}
    best = {name: min(side.time_us() for _ in range(3)) for name, side in sides.items()}
    return 2 * 8192**3 / best["product"], 2 * source.nbytes / best["copy"]
