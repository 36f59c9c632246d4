"""What recording every kernel adds to a step. Three processes take turns, so that they share the
GPU's moods: one recorded, one plain, and a second plain one that shows the noise."""

import itertools
import statistics
import time
from pathlib import Path

from harness import Worker

from recorder.commands import recorded, worker

SECONDS_PER_WORKLOAD = 4.5
TURN_SECONDS = 0.025
LEAST_STEP_SECONDS = 1e-3


def median_steps(workers: list[Worker]) -> list[float]:
    steps = max(1, round(TURN_SECONDS / workers[-1].ask("time 1")[0]))
    times: list[list[float]] = [[] for _ in workers]
    end = time.monotonic() + SECONDS_PER_WORKLOAD
    for order in itertools.cycle(itertools.permutations(range(len(workers)))):
        for index in order:
            times[index] += workers[index].ask(f"time {steps}")
        if time.monotonic() > end:
            break
    return [statistics.median(each) for each in times]


def run(workloads: Path, names: list[str], folder: Path) -> None:
    serving = worker(workloads, "serve")
    workers = [
        Worker(serving),
        Worker(serving),
        Worker(recorded(serving, folder / "run.tpr", "--whole", "--no-ops")),
    ]
    overheads, noises = [], []
    print(f"{'workload':26} {'plain ms':>9} {'recorded':>9} {'noise':>7} {'in window':>10}")
    for name in names:
        for each in workers:
            each.send(f"load {name}")
        for each in workers:
            each.answer()
        plain, control, outside = median_steps(workers)
        inside = min(workers[-1].ask("inside 2"))
        overhead, noise, window = (each / plain - 1 for each in (outside, control, inside))
        print(f"{name:26} {plain * 1e3:9.2f} {overhead:+9.1%} {noise:+7.1%} {window:+10.1%}")
        if plain > LEAST_STEP_SECONDS:
            overheads.append(overhead)
            noises.append(abs(noise))
    for each in workers:
        each.end()
    if overheads:
        print(
            f"{len(overheads)} steps over 1 ms: median {statistics.median(overheads):+.1%}, "
            f"worst {max(overheads):+.1%}; the plain processes differ by up to {max(noises):.1%}"
        )
