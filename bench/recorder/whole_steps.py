"""Recorded scripts beside the same scripts unrecorded, traced and fixed."""

import os
import runpy
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import Worker, explain

from recorder.commands import recorded

RECORDED_SECONDS = 4.0
PLAIN_SECONDS = 0.5


@dataclass(frozen=True)
class Timed:
    """In seconds."""

    step: float
    overhead: float
    """Of a step outside the windows, as a share."""
    windows: float
    savings: dict[str, float]


def step_seconds(worker: Worker, side: str, seconds: float) -> float:
    return statistics.fmean(worker.ask(f"{side} {seconds}"))


def time_program(plain: Worker, watched: Worker, fixes: list[str]) -> Timed:
    plain.ask("before 0")
    unrecorded = plain.ask(f"before {PLAIN_SECONDS}")
    # The first two steps are the program's own warm-up.
    times = watched.ask(f"before {RECORDED_SECONDS}")[2:]
    watched.ask("idle 0")
    unrecorded += plain.ask(f"before {PLAIN_SECONDS}")
    saved = {}
    for rule in fixes:
        plain.ask(f"{rule} {2.5 if rule == 'input-bound' else 0}")
        rounds = [[step_seconds(plain, side, 0.1) for side in ("before", rule)] for _ in range(3)]
        saved[rule] = statistics.median(before - after for before, after in rounds)
    plain.ask("idle 0")
    # Most steps lie outside the windows. Short turns would look like slower steps to the recorder,
    # which would answer with another window.
    usual = statistics.median(times)
    overhead = usual / statistics.median(unrecorded) - 1
    return Timed(statistics.fmean(unrecorded), overhead, sum(times) - len(times) * usual, saved)


def savings(report: dict[str, Any]) -> dict[str, float]:
    """In seconds, by rule."""
    saved: dict[str, float] = {}
    for finding in report["findings"]:
        likely = (finding["wall_saving_us"] or {"likely": 0})["likely"] / 1e6
        saved[finding["rule"]] = saved.get(finding["rule"], 0) + likely
    return saved


def show(name: str, timed: Timed, report: dict[str, Any]) -> tuple[float, list[float]]:
    """Gives the errors of the step and of the savings, as shares of the step."""
    said, error = savings(report), report["step"]["wall_us"]["likely"] / 1e6 / timed.step - 1
    print(
        f"{name:26}{timed.step * 1e3:8.2f}{error:+9.1%}{timed.overhead:+9.1%}{timed.windows:9.2f}"
    )
    for rule, real in timed.savings.items():
        print(
            f"    {rule:22}{real * 1e3:8.2f} saved,{said.get(rule, 0) * 1e3:8.2f} said", flush=True
        )
    return abs(error), [
        abs(said.get(rule, 0) - real) / timed.step for rule, real in timed.savings.items()
    ]


def start(pairs: Path, chosen: list[str], folder: Path) -> dict[str, tuple[Worker, Worker]]:
    os.environ |= {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "4"}
    script = [sys.executable, str(Path(__file__).with_name("pair_worker.py")), str(pairs)]
    programs = {}
    for workload, (_, variants) in runpy.run_path(str(pairs))["WORKLOADS"].items():
        for variant, *_ in variants:
            name, command = f"{workload}_{variant}", [*script, workload, variant]
            if name in chosen or not chosen:
                recording = recorded(command, folder / f"{name}.tpr")
                programs[name] = Worker([*command, "fixes"]), Worker(recording)
    return programs


def run(pairs: Path, chosen: list[str], folder: Path) -> None:
    programs = start(pairs, chosen, folder)
    sides = {name: plain.answer() for name, (plain, _) in programs.items()}
    for _, watched in programs.values():
        watched.answer()
    print(f"{'program':26}{'step, ms':>8}{'reported':>9}{'overhead':>9}{'windows':>9}")
    timed, reports, errors = {}, {}, []
    for name, (plain, watched) in programs.items():
        timed[name] = time_program(plain, watched, sides[name][1:])
        reports[name] = explain(folder / f"{name}.tpr")
        errors.append(show(name, timed[name], reports[name]))
    for what, values in (
        ("error of the step", [step for step, _ in errors]),
        ("overhead outside the windows", [each.overhead for each in timed.values()]),
        ("error of a saving, of the step", [error for _, each in errors for error in each]),
    ):
        print(f"{what}: median {statistics.median(values):.1%}, worst {max(values):.1%}")
    print(f"all detail costs at worst {max(each.windows for each in timed.values()):.2f} s")
    findings = [finding for report in reports.values() for finding in report["findings"]]
    with_line = sum(any(place["source"] for place in each["places"]) for each in findings)
    print(f"{with_line} of {len(findings)} findings name a line", flush=True)
    for name, (plain, watched) in programs.items():
        plain.ask(f"trace {folder / name}.json")
        for worker in (plain, watched):
            worker.end()
        said, traced = savings(reports[name]), savings(explain(folder / f"{name}.json"))
        differing = {
            rule: f"{(said | traced)[rule] / timed[name].step:.1%}"
            for rule in said.keys() ^ traced.keys()
        }
        print(f"{name:26}{f'not in both, saving {differing}' if differing else 'as its trace'}")
