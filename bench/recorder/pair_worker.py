"""Runs one program of a file of before-and-after pairs, as a plain script would.

usage: pair_worker.py PAIRS.py WORKLOAD VARIANT [fixes]
Each line of standard input is a request, and gets one of JSON.
"""

import itertools
import json
import runpy
import sys
import time
import warnings
from collections.abc import Callable

import torch

Step = Callable[[], object]


def run_for(step: Step, seconds: float) -> list[float]:
    """The host's time for each step, with the final wait for the GPU in the last."""
    times = [time.perf_counter()]
    while len(times) < 3 or times[-1] - times[0] < seconds:
        step()
        times.append(time.perf_counter())
        # Else a replayed graph is queued for minutes.
        if len(times) % 64 == 0:
            torch.cuda.synchronize()
    torch.cuda.synchronize()
    times[-1] = time.perf_counter()
    return [end - start for start, end in itertools.pairwise(times)]


def main() -> None:
    warnings.simplefilter("ignore")
    pairs = runpy.run_path(sys.argv[1])
    build, variants = pairs["WORKLOADS"][sys.argv[2]]
    options, fixes = next(each[1:] for each in variants if each[0] == sys.argv[3])
    sides = {"before": options}
    if len(sys.argv) > 4:
        sides |= {rule: options | fix for rule, fix in fixes.items()}
    steps: dict[str, Step] = {}

    def step_of(side: str) -> Step:
        if side not in steps:
            steps[side] = pairs["make_step"](build, **sides[side])
        pairs["switch"](sides[side])
        return steps[side]

    for side, chosen in sides.items():
        if not chosen.get("graphs") and not chosen.get("workers"):
            step = step_of(side)
            # The recorded program has its warm-up to itself.
            for _ in range(2 if len(sides) > 1 else 0):
                step()
    torch.cuda.empty_cache()
    print(json.dumps(list(sides)), flush=True)
    for request in sys.stdin:
        side, argument = request.split()
        answer = []
        if side == "trace":
            pairs["trace"](step_of("before"), argument, False)
        elif side == "idle":
            torch.cuda.empty_cache()
        else:
            answer = run_for(step_of(side), float(argument))
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
