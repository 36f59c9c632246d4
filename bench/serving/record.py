"""Record on a GPU what `scripts/bench serving` reads.

usage, in bench/: python3 -m serving.record FOLDER [SECONDS]

Needs PyTorch, Triton, Transformers and an H200's memory. cuDNN and Triton compile for each shape,
so several processes warm up at once, for SECONDS at most, and then take turns on the GPU.
"""

import contextlib
import multiprocessing
import sys
import threading
import time
from multiprocessing.synchronize import Barrier, Lock
from pathlib import Path

import torch

from serving import single_ops
from serving.cases import Case, Step

MODEL_WORKERS = 9
ATTENTION_WORKERS = 6
WORKERS = MODEL_WORKERS + ATTENTION_WORKERS + 1
SINGLE_OPS = "single_ops"


def share_of(place: int) -> list[tuple[str, Case]]:
    """A worker's cases, each with its folder."""
    if place < MODEL_WORKERS:
        from serving import workloads

        sets = (workloads.held_out, workloads.further, workloads.blind)
        return [(cases.__name__, case) for cases in sets for case in cases()][place::MODEL_WORKERS]
    if place == WORKERS - 1:
        return [(SINGLE_OPS, case) for case in single_ops.linear()]
    cases = [(SINGLE_OPS, case) for case in single_ops.attention()]
    return cases[place - MODEL_WORKERS :: ATTENTION_WORKERS]


def trace(steps: list[Step]) -> torch.profiler.profile:
    with torch.profiler.profile(record_shapes=True) as profile:
        for step in steps:
            step()
        torch.cuda.synchronize()
    return profile


def save_variants(folder: Path, steps: dict[str, Step]) -> None:
    folder.mkdir()
    for variant, step in steps.items():
        step()
        torch.cuda.synchronize()
        trace([step]).export_chrome_trace(str(folder / f"{variant}.json"))


def work(place: int, folder: Path, deadline: float, warmed: Barrier, turn: Lock) -> None:
    trace([lambda: torch.ones(1, device="cuda")])
    ready = []
    for part, case in share_of(place):
        if time.time() > deadline:
            break
        try:
            steps = case.make()
            for step in steps.values():
                step()
            (folder / part).mkdir(parents=True, exist_ok=True)
            ready.append((part, case, steps))
        except Exception as error:
            print(f"{case.name} is left out: {error!r:.300}", flush=True)
        torch.cuda.empty_cache()
    print(f"{place}: {len(ready)} ready, {deadline - time.time():.0f} s early", flush=True)
    with contextlib.suppress(threading.BrokenBarrierError):
        warmed.wait(max(1.0, deadline + 6 - time.time()))
    with turn:
        alone = [step for part, _, steps in ready if part == SINGLE_OPS for step in steps.values()]
        profile = trace(alone * (1 if place == WORKERS - 1 else 3)) if alone else None
        for part, case, steps in ready:
            if part != SINGLE_OPS:
                save_variants(folder / part / case.name, steps)
        torch.cuda.empty_cache()
    if profile:
        profile.export_chrome_trace(str(folder / SINGLE_OPS / f"{place}.json"))
    print(f"{place}: done {time.time() - deadline:.0f} s after the warm-up", flush=True)


def main(folder: Path, deadline: float) -> None:
    context = multiprocessing.get_context("spawn")
    shared = (folder, deadline, context.Barrier(WORKERS), context.Lock())
    workers = [context.Process(target=work, args=(place, *shared)) for place in range(WORKERS)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


if __name__ == "__main__":
    main(Path(sys.argv[1]), time.time() + float(sys.argv[2] if len(sys.argv) > 2 else 120))
