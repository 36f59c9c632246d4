"""Fits the constants in slow_attention.cpp and memory_bound_matmul.cpp to an H200's single ops."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Event = dict[str, Any]
MEMORY_GBS = 4800
TILE = 128
HEAD_WIDTHS = (32, 64, 80, 96, 128, 256)
SHORT_LENGTH = 256
PLACE_OF_CAUSAL = {"flash": 4, "efficient": 6, "cudnn": 6}


class Shape(NamedTuple):
    width: int
    length: int
    causal: bool
    key_heads: int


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


def describe(residuals: list[float]) -> str:
    median, ninth, worst = np.percentile(np.abs(residuals), (50, 90, 100))
    return f"{len(residuals)} ops; median {median:.1%}, ninth decile {ninth:.1%}, worst {worst:.1%}"


def attention_times(traces: list[list[Event]]) -> dict[tuple[str, bool], dict[Shape, float]]:
    """By family, and by whether the pass is backward."""
    runs: dict[tuple[str, bool], dict[Shape, list[float]]] = defaultdict(lambda: defaultdict(list))
    for events in traces:
        for op, us in timed_ops(events, "aten::_scaled_dot_product_"):
            family, backward = op["name"].split("_")[4], "backward" in op["name"]
            if not backward:
                (_, _, length, width), (_, key_heads, _, _) = op["args"]["Input Dims"][:2]
                causal = op["args"]["Concrete Inputs"][PLACE_OF_CAUSAL[family]] == "True"
                shape = Shape(width, length, causal, key_heads)
            runs[family, backward][shape].append(us)
    return {
        kind: {shape: float(np.median(us)) for shape, us in shapes.items()}
        for kind, shapes in runs.items()
    }


def fit_attention(traces: list[list[Event]]) -> None:
    times = attention_times(traces)
    residuals = []
    for family in ("flash", "efficient"):
        passes = []
        for backward in (False, True):
            old, new = times[family, backward], times["cudnn", backward]
            width, length, causal, _ = np.array(list(old)).T
            in_row = np.eye(len(HEAD_WIDTHS))[np.searchsorted(HEAD_WIDTHS, width)].T
            short = 2 * SHORT_LENGTH / (SHORT_LENGTH + length)
            ragged = (length % TILE > 0) & (causal == 0) & (not backward)
            terms = np.array([*in_row * (1 - short), *in_row * short, ragged]).T
            ratios = np.array([new[shape] / old[shape] for shape in old])
            passes.append(np.linalg.lstsq(terms, ratios)[0])
            residuals += list(terms @ passes[-1] / ratios - 1)
        print(f"cuDNN over {family}: .when_ragged = {passes[0][-1]:.2f}")
        for row, width in enumerate(HEAD_WIDTHS):
            pairs = (f"{{{x[row]:.2f}, {x[row + len(HEAD_WIDTHS)]:.2f}}}" for x in passes)
            print(f"    {{{width}, {', '.join(pairs)}}},")
    print(describe(residuals))


def fit_linear(traces: list[list[Event]]) -> None:
    events = max(traces, key=lambda trace: sum(e.get("name") == "aten::mm" for e in trace))
    ops, before = zip(*timed_ops(events, "aten::mm"), strict=True)
    after = np.array([us for _, us in timed_ops(events, "aten::_scaled_mm")])
    for name in ("find_maxima", "scale_input"):
        kernels = (e for e in events if e.get("cat") == "kernel" and e["name"] == name)
        after += [kernel["dur"] for kernel in sorted(kernels, key=lambda kernel: kernel["ts"])]
    inputs = np.array([np.prod(op["args"]["Input Dims"][0]) for op in ops])
    terms = np.array([np.ones(len(ops)), before, inputs / (1e3 * MEMORY_GBS)]).T / after[:, None]
    constants = np.linalg.lstsq(terms, np.ones(len(ops)))[0]
    for name, value in zip(("fixed_us", "kept", "bytes_per_input"), constants, strict=True):
        print(f"{name} = {value:.3g}")
    print(describe(list(terms @ constants - 1)))


def print_constants(folder: Path) -> None:
    traces = [json.loads(path.read_text())["traceEvents"] for path in folder.glob("*.json")]
    fit_attention(traces)
    fit_linear(traces)
