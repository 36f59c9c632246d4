"""Fits the constants in slow_attention.cpp and memory_bound_matmul.cpp to an H200's single ops."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import least_squares

Event = dict[str, Any]
SMS, FP8_TFLOPS, MEMORY_GBS = 132, 1979, 4800
TILE = 128
HEAD_WIDTHS = (32, 64, 80, 96, 128, 256)
SHORT_LENGTH = 256


def timed_ops(events: list[Event], prefix: str) -> Iterator[tuple[Event, float]]:
    """Each op of such a name, with the time of its kernels and those of the ops inside it."""
    kernel_us: dict[int, float] = defaultdict(float)
    for event in events:
        if event.get("cat") == "kernel":
            kernel_us[event["args"].get("External id")] += event["dur"]
    ops = sorted((e for e in events if e.get("cat") == "cpu_op"), key=lambda op: op["ts"])
    for place, op in enumerate(ops):
        if op["name"].startswith(prefix):
            end = place
            while end < len(ops) and ops[end]["ts"] < op["ts"] + op["dur"]:
                end += 1
            yield op, sum(kernel_us[inner["args"]["External id"]] for inner in ops[place:end])


def describe(residuals: Any) -> str:
    median, ninth, worst = np.percentile(np.abs(residuals), (50, 90, 100))
    return f"{len(residuals)} ops; median {median:.1%}, ninth decile {ninth:.1%}, worst {worst:.1%}"


def fit_attention(traces: list[list[Event]]) -> None:
    times: dict[tuple[str, bool], dict[tuple[int, int, int], float]] = defaultdict(dict)
    for place, events in enumerate(traces):
        runs = defaultdict(list)
        for op, us in timed_ops(events, "aten::_scaled_dot_product_"):
            *_, length, width = op["args"]["Input Dims"][0]
            runs[op["name"].split("_")[4], "backward" in op["name"]].append((width, length, us))
        for kind, calls in runs.items():
            for shape in {call[:2] for call in calls}:
                same = [call[2] for call in calls if call[:2] == shape]
                times[kind][*shape, place] = float(np.median(same))
    residuals = []
    print("cuDNN's time over the older kernel's, for long and short sequences; forward, backward")
    for family in ("flash", "efficient"):
        for narrower, width in zip((0, *HEAD_WIDTHS), HEAD_WIDTHS, strict=False):
            row = []
            for backward in (False, True):
                old, new = times[family, backward], times["cudnn", backward]
                shapes = [shape for shape in old if narrower < shape[0] <= width]
                ratios = np.array([new[shape] / old[shape] for shape in shapes])
                shortness = np.array([2 * SHORT_LENGTH / (SHORT_LENGTH + s[1]) for s in shapes])
                slope, long = np.polyfit(shortness, ratios, 1)
                residuals += list((long + slope * shortness) / ratios - 1)
                row.append(f"{{{long:.2f}, {long + slope:.2f}}}")
            print(f"  {family:10}{{{width}, {', '.join(row)}}},")
    print(describe(residuals))


def fp8_matmul_us(constants: Any, m: Any, k: Any, n: Any) -> Any:
    fixed_us, wave_us, least_share, share_of_rows, crowding = constants
    tiles = np.ceil(n / TILE)
    share = least_share + share_of_rows * (m / TILE) ** 2
    tile_us = 2 * SMS * TILE * TILE * k / (1e6 * FP8_TFLOPS)
    memory_us = SMS * TILE * k / (1e3 * share * MEMORY_GBS)
    rest = tiles % SMS / SMS
    last_us = np.where(rest > 0, wave_us + np.maximum(tile_us, memory_us * rest**crowding), 0)
    return fixed_us + tiles // SMS * (wave_us + np.maximum(tile_us, memory_us)) + last_us


def fit_linear(traces: list[list[Event]]) -> None:
    calls = [call for events in traces for call in timed_ops(events, "aten::_scaled_mm")]
    scaling = [e for events in traces for e in events if e.get("name") == "scale_rows"]
    m, k, _, n = np.array([np.ravel(op["args"]["Input Dims"][:2]) for op, _ in calls]).T
    per_input, scaling_us = np.polyfit(k, [event["dur"] for event in scaling], 1)
    us = np.array([us for _, us in calls])
    fitted = least_squares(
        lambda constants: np.log(fp8_matmul_us(constants, m, k, n) / us),
        [3, 0.2, 0.6, 0.3, 0.6],
        loss="soft_l1",
        f_scale=0.03,
    )
    fitted.x[0] += scaling_us
    names = ("fixed_us", "wave_us", "least_share", "share_of_rows", "crowding")
    for name, value in zip(names, fitted.x, strict=True):
        print(f"{name} = {value:.3g}")
    print(f"scaled_per_us = {1 / per_input:.0f}\n{describe(fitted.fun)}")


def print_constants(folder: Path) -> None:
    traces = [json.loads(path.read_text())["traceEvents"] for path in folder.glob("*.json")]
    fit_attention(traces)
    fit_linear(traces)
