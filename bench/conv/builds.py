"""Times this build beside another of tensorpath, to show what a change costs.

The other build is tuned, and ours runs the designs that it chose. Two races would often choose
different ones, which moves a layer by more than most changes do.
"""

import statistics
import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import torch

from . import host, timing
from .measure import Row, plans_for
from .ours import BRIDGE, Ours, Plan, Refused, bridge
from .shapes import Form, Shape, forms_of
from .tensors import PASSES, in_form, random_tensors

BUILDS = ("other", "ours")
ROUNDS = 9


def times_of(sides: dict[str, Ours], on_host: bool) -> dict[str, float]:
    if not on_host:
        captured = {build: timing.Captured(side) for build, side in sides.items()}
        return timing.median_times(captured, ROUNDS)
    works = {b: host.in_turn(map(s.bound, range(len(s.plans)))) for b, s in sides.items()}
    turns = [{b: host.sample_us(work) for b, work in works.items()} for _ in range(ROUNDS)]
    return {build: statistics.median(turn[build] for turn in turns) for build in sides}


def measure_shape(
    shape: Shape, forms: list[Form], plans: dict[Form, dict[str, list[Plan]]], options: Namespace
) -> Row:
    on_host = options.device == "host"
    plain = random_tensors(shape, options.type, "cpu" if on_host else "cuda")
    measured: list[Row] = []
    for form in forms:
        tensors = in_form(plain, form)
        sides = {build: Ours(plans[form][build], tensors) for build in BUILDS}
        # Where a buffer lies moves the time by a few percent, so both write to the same.
        sides["other"].results = sides["ours"].results
        workspace = max((side.workspace for side in sides.values()), key=len)
        sides["other"].workspace = sides["ours"].workspace = workspace
        row: Row = {"form": form.name}
        for build, us in times_of(sides, on_host).items():
            row[f"{build}_us"] = us
            row[f"{build}_how"] = [plan.design for plan in plans[form][build]]
        row["times_other"] = row["ours_us"] / row["other_us"]
        measured.append(row)
    other, ours = (min(row[f"{build}_us"] for row in measured) for build in BUILDS)
    times = {"other_us": other, "ours_us": ours, "times_other": ours / other}
    return {"name": shape.name, **times, "forms": measured}


def measure(shapes: list[Shape], options: Namespace) -> dict[str, Any]:
    path = options.against.resolve()
    try:
        bridge(path)
    except (OSError, AttributeError) as error:
        raise Refused(f"--against needs another build's {BRIDGE.name}: {error}") from error
    on_host = options.device == "host"
    if on_host:
        shapes = [replace(s, batch=max(1, s.batch // options.batch_divisor)) for s in shapes]
    forms = {s: [Form("first", s), Form("last", s)] if on_host else forms_of(s) for s in shapes}
    every = [form for shape in shapes for form in forms[shape]]
    print(f"planning {len(every)} forms", file=sys.stderr)

    def both(form: Form) -> dict[str, list[Plan]]:
        other = plans_for(form, options, path)
        passes = zip(PASSES, other, strict=False)
        ours = [Plan(form, name, options, plan.design, BRIDGE) for name, plan in passes]
        return {"other": other, "ours": ours}

    with ThreadPoolExecutor(options.jobs) as pool:
        plans = dict(zip(every, (map if on_host else pool.map)(both, every), strict=True))
    rows = [measure_shape(shape, forms[shape], plans, options) for shape in shapes]
    ratios = [row["times_other"] for row in rows]
    of_forms = [form["times_other"] for row in rows for form in row["forms"]]
    return {
        "schema": 1,
        "device": bridge().cpu_name().decode() if on_host else torch.cuda.get_device_name(),
        "type": options.type,
        "training": options.training,
        "rows": rows,
        "geomean_times_other": statistics.geometric_mean(ratios),
        "max_times_other": max(ratios),
        "geomean_of_all_forms": statistics.geometric_mean(of_forms),
        "max_of_all_forms": max(of_forms),
    }


def as_text(report: dict[str, Any]) -> str:
    lines = [
        f"{report['device']}, {report['type']}; times in us, of each build's best form",
        f"{'':22}{'other':>10}{'ours':>10}{'x other':>9}  each form",
    ]
    for row in report["rows"]:
        name = row["name"] if row["name"].isprintable() else ascii(row["name"])
        each = ", ".join(f"{form['form']} {form['times_other']:.3f}" for form in row["forms"])
        times = f"{row['other_us']:10.1f}{row['ours_us']:10.1f}{row['times_other']:9.3f}"
        lines.append(f"{name:22}{times}  {each}")
    lines += [f"{key} {report[key]:.3f}" for key in report if key.startswith(("geomean", "max"))]
    return "\n".join(lines)
