"""Fits data/hard_layers.tsv to timings of such layers, and judges `check` on other timings."""

import csv
import json
import lzma
import math
import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from check.hard_layers import INDEX_LIMIT, Layer

HEADER = """\
# How long a hard convolution takes: networks fitted to {count:,} timings of random layers on an
# {device} under PyTorch 2.11. `scripts/bench check fit-layers` makes it, and
# src/analysis/cost/small_networks.hpp has the format. The outputs are logarithms: of the time over
# the limit and a launch; of a high estimate of the same; and of the time over the
# limit alone, held between 2 and 5, where a finding is decided.
kind\tvalues"""
WAYS = ("first", "last", "linear", "fft", "native", "slabs")
LAUNCH_US = 3
LEAST_US = 10
Timing = tuple[Layer, dict[str, float]]


def read_op_times(path: Path) -> tuple[str, list[Timing]]:
    """The dilated and depthwise layers of data/op_times.tsv, to which nothing is fitted."""
    heading, *lines = path.read_text().splitlines()
    times: dict[Layer, dict[str, float]] = {}
    for row in csv.DictReader(lines, delimiter="\t"):
        kind = "dilated" if int(row["dilation"]) > 1 else row["family"]
        is_forward = row["direction"] == "forward" and row["type"] != "fp32"
        if kind not in ("dilated", "depthwise") or not is_forward:
            continue
        size, kernel, stride = (
            (int(row[k]),) * int(row["rank"]) for k in ("size", "kernel", "stride")
        )
        counts: Any = {k: int(row[k]) for k in ("inputs", "outputs", "dilation", "groups", "batch")}
        layer = Layer(
            kind, size=size, kernel=kernel, stride=stride, precision=row["type"], **counts
        )
        us = float(row["work_us"]) + float(row["transpose_us"])
        times.setdefault(layer, {})[row["layout"]] = us
    return heading.removeprefix("# ").split(",")[0], [
        (replace(layer, channels_last=layout == "last"), each)
        for layer, each in times.items()
        for layout in each
        if layer.limit_us() >= LEAST_US
    ]


def read_timings(path: Path) -> tuple[str, list[Timing]]:
    if path.suffix == ".tsv":
        return read_op_times(path)
    data = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
    rows = [json.loads(line) for line in data.splitlines()]
    timings = []
    for row in rows:
        fields: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in row["layer"].items()}
        timings.append((Layer(**fields), {way: us for way, us in row["us"].items() if us}))
    return rows[0]["device"], timings


def limit_us(layer: Layer, device: str) -> float:
    return layer.limit_us(4800 if "H200" in device else 3352)


def round_up(value: int, multiple: int) -> int:
    return math.ceil(value / multiple) * multiple


def features(layer: Layer, way: str) -> dict[str, float]:
    """As src/analysis/cost/hard_layers.cpp has them."""
    inputs, outputs = layer.inputs // layer.groups, layer.outputs // layer.groups
    taps, area = math.prod(layer.kernel), math.prod(layer.result)
    elements = layer.input_elements + layer.result_elements + layer.weights
    # What each likely kind of kernel would take on an H200, in hundredths of the limit there.
    size, groups, pixels = layer.element_bytes, layer.groups, layer.batch * area
    limit = layer.limit_us(4800) + LAUNCH_US
    unit = 100 / limit
    blocks = math.ceil(pixels / 128) * math.ceil(outputs / 128)
    steps = taps * math.ceil(inputs * size / 64)
    rows = round_up(pixels, 128) * groups * taps * size / 989e6
    return {
        "limit": limit,
        "plain": unit * pixels * groups * round_up(outputs, 32) * inputs * taps / 11.5e6,
        "tiled": unit * rows * round_up(outputs, 32) * round_up(inputs, 64 // size),
        "wide": unit * rows * round_up(outputs, 64) * round_up(inputs, 128 // size),
        "loads": unit * blocks * groups * taps * round_up(inputs * size, 16) / 47e3,
        "serial": unit * steps * math.ceil(blocks * groups / 132) / 10,
        "serial-groups": unit * groups * steps * math.ceil(blocks / 132) / 10,
        "serial-plain": unit * taps * inputs * math.ceil(blocks * groups / 264) / 32,
        "launches": unit * groups * LAUNCH_US,
        "blocks": blocks * groups,
        "group-blocks": blocks,
        "group-align": math.gcd(groups, 64),
        "byte-align": math.gcd(inputs * size, outputs * size, 16),
        "square": inputs == outputs and 32 % inputs == 0,
        "shrinking": 100 * layer.input_elements / layer.result_elements,
        "way": WAYS.index(way),
        "last": way == "last",
        "bytes": layer.element_bytes,
        "bf16": layer.precision == "bf16",
        "axes": len(layer.size),
        "depthwise": layer.depthwise,
        "own-kernel": layer.depthwise
        and (way, layer.precision, layer.dilation) == ("last", "fp16", 2)
        and (layer.kernel, layer.stride) == ((3, 3), (1, 1)),
        "patches": layer.stride == layer.kernel and taps > 1,
        "huge": max(layer.input_elements, layer.result_elements) / layer.batch >= INDEX_LIMIT,
        "batch": layer.batch,
        "groups": layer.groups,
        "channels": layer.inputs,
        "in": inputs,
        "out": outputs,
        "fewest": min(inputs, outputs),
        "widening": 16 * outputs / inputs,
        "align": math.gcd(layer.inputs, layer.outputs, 64),
        "in-align": math.gcd(inputs, 64),
        "out-align": math.gcd(outputs, 64),
        "both-align": math.gcd(inputs, outputs, 64),
        "in-fill": 100 * inputs / round_up(inputs, 32),
        "out-fill": 100 * outputs / round_up(outputs, 128),
        "taps": taps,
        "kernel": layer.kernel[-1],
        "depth": inputs * taps,
        "stride": max(layer.stride),
        "dilation": layer.dilation,
        "reach": 100 * layer.dilation * (layer.kernel[-1] - 1) / layer.size[-1],
        "width": layer.size[-1],
        "area": area,
        "pixels": pixels,
        "results": layer.result_elements,
        "elements": elements,
        "weights": 1000 * layer.weights / elements,
        "intensity": layer.flops / elements,
        "flops": layer.flops,
    }


def fit(path: Path) -> str:
    from torch.nn.functional import smooth_l1_loss

    from check.networks import fitted_rows

    def loss(found: Any, wanted: Any) -> Any:
        usual, high, near = smooth_l1_loss(found, wanted, reduction="none", beta=0.1).unbind(1)
        high = high * (0.1 + 0.8 * (found[:, 1] < wanted[:, 1]))
        return (usual + high + 2 * near).mean()

    device, timings = read_timings(path)
    table, targets = [], []
    for layer, times in timings:
        limit = limit_us(layer, device)
        for way, us in times.items():
            table.append({name: math.floor(each) for name, each in features(layer, way).items()})
            ratio = math.log(us / (limit + LAUNCH_US))
            targets.append([ratio, ratio, math.log(min(max(us / limit, 2), 5))])
    header = HEADER.format(count=len(table), device=device)
    return "\n".join([header, *fitted_rows(table, targets, loss)])


# By a word of the advice, the way that was timed for it.
ADVISED = {
    "channels-first": "first",
    "channels-last": "last",
    "F.linear": "linear",
    "rfft": "fft",
    "cudnn.flags": "native",
    "slabs": "slabs",
}


def outcomes_of(path: Path, check: Callable[..., dict[str, Any]]) -> list[dict[str, Any]]:
    device, timings = read_timings(path)

    def outcome(timing: Timing) -> dict[str, Any]:
        layer, times = timing
        us = times.get("last" if layer.channels_last else "first", math.inf)
        options = ["--device", device, "--precision", layer.precision, "--runtime", "pytorch"]
        report = check("--op", layer.spec(), *options)
        fixes = [f["fix"] for f in report["findings"] if f["rule"] == "slow-convolution"]
        fix = fixes[0].splitlines()[0] if fixes else ""
        way = next((way for word, way in ADVISED.items() if word in fix and "about" in fix), "")
        return {
            "kind": layer.kind,
            "advice": f"{way} for {layer.spec()} in {layer.precision}",
            "slow": us > 3 * limit_us(layer, device),
            "found": bool(fix),
            "any": bool(report["findings"]),
            "error": math.exp(abs(math.log((report["layers"][0]["time_us"] or 1e-9) / us))),
            "gain": us / times[way] if way in times else None,
        }

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(outcome, timings))


def judge(path: Path, check: Callable[..., dict[str, Any]]) -> None:
    def share(rows: list[dict[str, Any]], key: str) -> str:
        return f"{sum(row[key] for row in rows):4} of {len(rows):3}"

    outcomes = outcomes_of(path, check)
    print(f"{'':12}slow and found   others found   within 2x    median, worst error")
    for kind in [*dict.fromkeys(row["kind"] for row in outcomes), "all"]:
        rows = [
            row | {"near": row["error"] <= 2} for row in outcomes if kind in (row["kind"], "all")
        ]
        slow, others = ([row for row in rows if row["slow"] == side] for side in (True, False))
        errors = [row["error"] for row in rows]
        print(
            f"{kind:12}{share(slow, 'found')}     {share(others, 'found')}    {share(rows, 'near')}"
            f"    {statistics.median(errors):.2f}, {max(errors):.1f}"
        )
    print(f"by any rule:{share(slow, 'any')}     {share(others, 'any')}")
    gains = [row["gain"] for row in outcomes if row["gain"]]
    print(
        f"{len(gains)} fixes with a time: {statistics.median(gains):.2f} times as fast in the"
        f" median, {min(gains):.2f} at worst; {sum(gain < 1 for gain in gains)} lose"
    )
    for row in outcomes:
        if row["gain"] and row["gain"] < 1:
            print(f"{1 / row['gain']:6.2f} times as slow: {row['advice']}")
