"""Other people's models: eager, under torch.compile, and in each of our ways."""

import contextlib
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

Workers = dict[str, dict[str, Worker]]
"""For each model and way."""


def _measure(
    workers: dict[str, Worker], seconds: dict[str, float], rounds: int
) -> dict[str, object]:
    sides = {"eager": next(iter(workers.values())), **workers}
    once = {side: worker.ask(f"2 {side}")[0] for side, worker in sides.items()}
    times: dict[str, list[float]] = {side: [] for side in sides}
    for _ in range(rounds):
        for side, worker in sides.items():
            times[side] += worker.ask(f"{math.ceil(TURN_MS / once[side])} {side}")
    pairs = {way: worker.ask(f"errors {way}") for way, worker in workers.items()}
    eager_errors = next(iter(pairs.values()))[0]
    compiled_errors = pairs.pop("compiled", (None, eager_errors))[1]
    errors = [max(each) for each in zip(*(found for _, found in pairs.values()), strict=True)]
    return {
        "ms": {side: round(statistics.median(each), 2) for side, each in times.items()},
        "preparing_s": {side: round(each, 2) for side, each in seconds.items()},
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


def _all_ready(workers: Workers, patience: float) -> dict[str, dict[str, float]]:
    """The seconds that each way took to prepare, of those that did."""
    deadline = time.monotonic() + patience
    return {
        name: {
            way: took
            for way, each in ways.items()
            if (took := _preparing_seconds(each, deadline)) is not None
        }
        for name, ways in workers.items()
    }


def _all_chosen(workers: Workers, patience: float, is_warm: bool) -> dict[str, dict[str, float]]:
    """accelerate times layers for one model at a time, and then compiles beside the others.
    From a warm cache it times none."""
    searching_s = {}
    for name, ways in workers.items():
        worker, deadline = ways["chosen"], time.monotonic() + patience
        if _preparing_seconds(worker, deadline) is None:
            continue
        if not is_warm:
            worker.send("prepare chosen")
        if (took := 0.0 if is_warm else _preparing_seconds(worker, deadline)) is not None:
            searching_s[name] = took
            worker.send("choose chosen")
    ready = _all_ready(workers, patience)
    for name, seconds in ready.items():
        if "chosen" in seconds:
            seconds["chosen"] += searching_s[name]
    return ready


def _report(name: str, row: dict[str, object]) -> bool:
    print(json.dumps({"model": name, **row}), flush=True)
    return bool(row["right"])


def _at_other_sizes(workers: Workers, rounds: int, patience: float) -> bool:
    """`preparing_s` is the first call at that size, in which torch.compile compiles again."""
    compiling = {
        name: {way: each for way, each in ways.items() if way != "accelerated"}
        for name, ways in workers.items()
    }
    for ways in compiling.values():
        for way, worker in ways.items():
            worker.send(f"resize {way}")
    right = True
    for name, seconds in _all_ready(compiling, patience).items():
        title = f"{name}, other size"
        if unfinished := [way for way in compiling[name] if way not in seconds]:
            right = _report(title, {"right": False, "unfinished": unfinished})
            continue
        if "accelerated" in workers[name]:
            seconds["accelerated"] = workers[name]["accelerated"].ask("resize accelerated")[0]
        right &= _report(title, _measure(workers[name], seconds, rounds))
    return right


def run(
    models: Path,
    names: list[str],
    rounds: int,
    compiling: list[str],
    accelerated: list[str] | None,
    patience: float,
    kept_caches: Path | None,
) -> bool:
    """All compile at once, each with a cache of its own. Then one model at a time is timed."""
    names = names or list(runpy.run_path(str(models))["MODELS"])
    bench = str(Path(__file__).parents[1])
    os.environ["PYTHONPATH"] = os.pathsep.join([bench, os.environ.get("PYTHONPATH", "")])
    is_warm = kept_caches is not None and any(kept_caches.glob("*-chosen"))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as caches:
        workers: Workers = {name: {} for name in names}
        for name in names:
            also = accelerated is not None and name in (accelerated or names)
            for way in compiling + ["accelerated"] * also:
                os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{kept_caches or caches}/{name}-{way}"
                script = [sys.executable, "-m", "whole_models.zoo_worker", str(models)]
                workers[name][way] = Worker([*script, name, way])
        right, resizing = True, {}
        if "chosen" in compiling:
            ready = _all_chosen(workers, patience, is_warm)
        else:
            ready = _all_ready(workers, patience)
        for name, seconds in ready.items():
            if unfinished := [way for way in workers[name] if way not in seconds]:
                right = _report(name, {"right": False, "unfinished": unfinished})
                continue
            if "accelerated" in seconds:
                workers[name]["accelerated"].send("prepare accelerated")
                deadline = time.monotonic() + patience
                if (took := _preparing_seconds(workers[name]["accelerated"], deadline)) is None:
                    right = _report(name, {"right": False, "unfinished": ["accelerated"]})
                    continue
                seconds["accelerated"] = took
            right &= _report(name, _measure(workers[name], seconds, rounds))
            if next(iter(workers[name].values())).ask("resizes eager")[0]:
                resizing[name] = workers[name]
            if not compiling:  # so there is nothing to prepare side by side
                right &= _at_other_sizes(resizing, rounds, patience)
                resizing.clear()
        right &= _at_other_sizes(resizing, rounds, patience)
        for ways in workers.values():
            for worker in ways.values():
                worker.end()
    return right
