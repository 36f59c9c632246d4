"""Recorded scripts beside the same scripts unrecorded, traced and fixed."""

import os
import runpy
import statistics
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import Worker, explain

from recorder.commands import recorded

RECORDED_SECONDS = 4.0
PLAIN_SECONDS = 0.5
TELLING_SHARE = 0.05


@dataclass
class Figures:
    step_errors: list[float] = field(default_factory=list)
    overheads: list[float] = field(default_factory=list)
    window_seconds: list[float] = field(default_factory=list)
    saving_errors: list[float] = field(default_factory=list)
    same_findings: list[bool] = field(default_factory=list)
    with_line: list[bool] = field(default_factory=list)


def step_seconds(worker: Worker, side: str, seconds: float) -> float:
    return statistics.fmean(worker.ask(f"{side} {seconds}"))


def savings(report: dict[str, Any]) -> dict[str, float]:
    """In seconds, by rule."""
    saved: dict[str, float] = {}
    for finding in report["findings"]:
        likely = (finding["wall_saving_us"] or {"likely": 0})["likely"] / 1e6
        saved[finding["rule"]] = saved.get(finding["rule"], 0) + likely
    return saved


def compare(
    name: str, plain: Worker, watched: Worker, sides: list[str], folder: Path, to: Figures
) -> None:
    plain.ask("before 0")
    unrecorded = plain.ask(f"before {PLAIN_SECONDS}")
    # The first two steps are the program's own warm-up.
    times = watched.ask(f"before {RECORDED_SECONDS}")[2:]
    watched.end()
    unrecorded += plain.ask(f"before {PLAIN_SECONDS}")
    step = statistics.mean(unrecorded)
    # Most steps lie outside the windows. Taking short turns would look like a slower program to the
    # recorder, which would answer with another window.
    overhead = statistics.median(times) / statistics.median(unrecorded) - 1
    window = sum(times) - len(times) * statistics.median(times)
    real = {}
    for rule in sides[1:]:
        plain.ask(f"{rule} {2.5 if rule == 'input-bound' else 0}")
        rounds = [[step_seconds(plain, side, 0.1) for side in ("before", rule)] for _ in range(3)]
        real[rule] = statistics.median(before - after for before, after in rounds)
    plain.ask(f"trace {folder / name}.json")
    plain.end()

    report, traced = explain(folder / f"{name}.tpr"), savings(explain(folder / f"{name}.json"))
    said, wall = savings(report), report["step"]["wall_us"]["likely"] / 1e6
    telling = {
        rule for each in (said, traced) for rule in each if each[rule] > TELLING_SHARE * step
    }
    differing = sorted(telling & (said.keys() ^ traced.keys()))
    to.step_errors.append(abs(wall / step - 1))
    to.overheads.append(overhead)
    to.window_seconds.append(window)
    to.same_findings.append(not differing)
    to.with_line += [
        any(place["source"] for place in each["places"]) for each in report["findings"]
    ]
    to.saving_errors += [abs(said.get(rule, 0) - real[rule]) / step for rule in real]
    print(
        f"{name:26}{step * 1e3:8.2f}{wall / step - 1:+9.1%}{overhead:+9.1%}{window:8.2f}",
        *differing,
    )
    for rule, seconds in real.items():
        print(
            f"    {rule:22}{seconds * 1e3:8.2f} saved,{said.get(rule, 0) * 1e3:8.2f} said",
            flush=True,
        )


def run(pairs: Path, chosen: list[str], folder: Path) -> None:
    os.environ |= {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "4"}
    script = [sys.executable, str(Path(__file__).with_name("pair_worker.py")), str(pairs)]
    programs = {}
    for workload, (_, variants) in runpy.run_path(str(pairs))["WORKLOADS"].items():
        for variant, *_ in variants:
            name, command = f"{workload}_{variant}", [*script, workload, variant]
            if name in chosen or not chosen:
                recording = recorded(command, folder / f"{name}.tpr")
                programs[name] = Worker([*command, "fixes"]), Worker(recording)
    sides = {name: plain.answer() for name, (plain, _) in programs.items()}
    for _, recorded_worker in programs.values():
        recorded_worker.answer()
    figures = Figures()
    print(f"{'program':26}{'step, ms':>8}{'reported':>9}{'overhead':>9}{'window':>8} not in both")
    for name, (plain, watched) in programs.items():
        compare(name, plain, watched, sides[name], folder, figures)
    for what, values in (
        ("error of the step", figures.step_errors),
        ("overhead outside the windows", figures.overheads),
        ("error of a saving, of the step", figures.saving_errors),
    ):
        print(f"{what}: median {statistics.median(values):.1%}, worst {max(values):.1%}")
    print(f"all detail costs at worst {max(figures.window_seconds):.2f} s")
    print(f"{sum(figures.same_findings)} of {len(programs)} have the trace's findings")
    print(f"{sum(figures.with_line)} of {len(figures.with_line)} findings name a line")
