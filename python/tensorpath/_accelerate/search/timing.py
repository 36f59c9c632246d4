"""Times contenders in turns, so that all meet the same clock speed and the same neighbours."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

LEAST_GAIN = 1.03
SAMPLE_US = 2000
SLOW_US = 50_000
"""A clear loser that takes longer is not timed again, and no step that does is warmed up."""
MOST_CYCLES_PER_US = 3000


class Contender(NamedTuple):
    work: Callable[[], object]
    prepare: Callable[[], object] | None = None


class Times(NamedTuple):
    samples: list[float]
    launch_us: float = 0
    """What the host spends on launching the work on a GPU."""

    @property
    def us(self) -> float:
        return statistics.median(self.samples)

    def beats(self, other: "Times") -> bool:
        """By a margin, and in nearly every round, so that noise is not taken for a gain."""
        pairs = list(zip(self.samples, other.samples, strict=True))
        losses = sum(mine >= theirs for mine, theirs in pairs)
        return self.us * LEAST_GAIN < other.us and losses <= len(pairs) // 5


class _Sample(NamedTuple):
    us: float
    launch_us: float


def _launch_us(contender: Contender, repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        contender.work()
    return (time.perf_counter() - start) * 1e6 / repeats


def _by_wall_clock(
    contender: Contender, repeats: int, device: torch.device, warms_up: bool = False
) -> _Sample:
    wait = torch.cuda.synchronize if device.type == "cuda" else torch.cpu.synchronize
    if contender.prepare is not None:
        contender.prepare()
    if warms_up:
        contender.work()
    wait(device)
    start = time.perf_counter()
    launch_us = _launch_us(contender, repeats)
    wait(device)
    return _Sample((time.perf_counter() - start) * 1e6 / repeats, launch_us)


def _on_gpu(contender: Contender, repeats: int, launch_us: float) -> _Sample:
    """The GPU is held until all is launched, as it is in a step that keeps it busy."""
    cuda: Any = torch.cuda
    start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
    for lead in (1, 3):
        cuda._sleep(int(lead * (launch_us * repeats + 100) * MOST_CYCLES_PER_US))
        start.record()
        launch_us = _launch_us(contender, repeats)
        end.record()
        was_held = not start.query()
        end.synchronize()
        if was_held:
            break
    return _Sample(start.elapsed_time(end) * 1e3 / repeats, launch_us)


def race(
    contenders: Sequence[Contender], device: torch.device, rounds: int = 5, *, kernels: bool = False
) -> list[Times]:
    """By the wall clock; or with `kernels`, a GPU's work apart from its launching."""
    hopeless = 2 if kernels else 4  # a whole step's time is reported, so it is repeated longer
    on_gpu = device.type == "cuda"
    kernels = kernels and on_gpu
    for contender in contenders:
        _by_wall_clock(contender, 1, device)
    first = [_by_wall_clock(contender, 1, device) for contender in contenders]
    best_us = min(sample.us for sample in first)

    def take(contender: Contender, once: _Sample) -> _Sample:
        if once.us > SLOW_US and (once.us > hopeless * best_us or rounds == 1):
            return once
        repeats = math.ceil(SAMPLE_US / once.us)
        if kernels:
            return _on_gpu(contender, min(repeats, 4), once.launch_us)
        # A change of the modules' classes empties Python's caches, which a short step would show.
        is_cold = contender.prepare is not None and once.us < SLOW_US
        return _by_wall_clock(contender, repeats, device, warms_up=is_cold)

    taken: list[list[_Sample]] = [[] for _ in contenders]
    order = list(zip(contenders, first, taken, strict=True))
    for turn in range(rounds if best_us < 300_000 else min(rounds, 3)):
        for contender, once, samples in reversed(order) if turn % 2 else order:
            samples.append(take(contender, once))
    return [
        Times([s.us for s in samples], min(s.launch_us for s in samples) if on_gpu else 0)
        for samples in taken
    ]
