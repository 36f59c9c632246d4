"""Other people's models: eager, under torch.compile, and under our backend."""

import contextlib
import itertools
import json
import math
import os
import runpy
import select
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import Worker

TURN_MS = 60


def _measure(
    workers: dict[str, Worker], seconds: dict[str, float], rounds: int
) -> dict[str, object]:
    if "accelerated" in workers:
        seconds["accelerated"] = workers["accelerated"].ask("prepare accelerated")[0]
    sides = {"eager": workers["compiled"], **workers}
    once = {side: worker.ask(f"2 {side}")[0] for side, worker in sides.items()}
    times: dict[str, list[float]] = {side: [] for side in sides}
    for _ in range(rounds):
        for side, worker in sides.items():
            times[side] += worker.ask(f"{math.ceil(TURN_MS / once[side])} {side}")
    eager_errors, errors = workers["backend"].ask("errors backend")
    _, compiled_errors = workers["compiled"].ask("errors compiled")
    return {
        "ms": {side: round(statistics.median(each), 2) for side, each in times.items()},
        "preparing_s": {side: round(each) for side, each in seconds.items()},
        "errors": [float(f"{each:.2g}") for each in errors],
        "eager_errors": [float(f"{each:.2g}") for each in eager_errors],
        "compiled_errors": [float(f"{each:.2g}") for each in compiled_errors],
        "right": all(
            ours <= max(2 * eager, 1.1 * compiled, 1e-5)
            for ours, eager, compiled in zip(errors, eager_errors, compiled_errors, strict=True)
        ),
    }


def _preparing_seconds(worker: Worker, deadline: float) -> float | None:
    """None if it has failed, or is not ready by then."""
    if select.select([worker.process.stdout], [], [], max(deadline - time.monotonic(), 0))[0]:
        with contextlib.suppress(json.JSONDecodeError):
            return float(worker.answer()[0])
    worker.process.kill()
    return None


def run(
    models: Path, names: list[str], rounds: int, with_accelerate: bool, patience: float
) -> bool:
    """All compile at once, each with a cache of its own. Then one model at a time is timed."""
    ways = ["compiled", "backend", *["accelerated"] * with_accelerate]
    names = names or list(runpy.run_path(str(models))["MODELS"])
    bench = str(Path(__file__).parents[1])
    os.environ["PYTHONPATH"] = os.pathsep.join([bench, os.environ.get("PYTHONPATH", "")])
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as caches:
        workers: dict[str, dict[str, Worker]] = {name: {} for name in names}
        for name, way in itertools.product(names, ways):
            os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{caches}/{name}-{way}"
            script = [sys.executable, "-m", "whole_models.zoo_worker", str(models)]
            workers[name][way] = Worker([*script, name, way])
        deadline = time.monotonic() + patience
        seconds = {
            name: {way: _preparing_seconds(each, deadline) for way, each in workers[name].items()}
            for name in names
        }
        right = True
        for name in names:
            ready = {way: each for way, each in seconds[name].items() if each is not None}
            row: dict[str, object] = {
                "right": False,
                "unfinished": [way for way in ways if way not in ready],
            }
            if len(ready) == len(ways):
                row = _measure(workers[name], ready, rounds)
            for worker in workers[name].values():
                worker.end()
            print(json.dumps({"model": name, **row}), flush=True)
            right = right and bool(row["right"])
    return right
