"""Runs the default probe with an empty cache, then again, and says how long it took and how well
its cycle counts repeat. On Hopper it sets them beside the published ones.

Exit status: that of a probe that failed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any

from harness import TENSORPATH

# Luo et al., arXiv 2501.12084, on an H800 PCIe: cycles, and TFLOP/s over its data sheet's.
PUBLISHED = {
    "mma m16n8k8 fp16>fp32": (16.0, 363.7 / 756.5),
    "mma m16n8k16 fp16>fp32": (24.1, 490.7 / 756.5),
    "mma m16n8k4 tf32>fp32": (16.5, 180.6 / 378.2),
    "mma m16n8k8 tf32>fp32": (24.5, 246.4 / 378.2),
    "mma m16n8k16 int8>int32": (16.1, 730.3 / 1513),
    "mma m16n8k32 int8>int32": (24.0, 977.9 / 1513),
    "wgmma m64n256k16 fp16>fp32 SS": (128.0, 728.5 / 756.5),
    "wgmma m64n256k8 tf32>fp32 SS": (128.0, 364.4 / 378.2),
    "wgmma m64n256k32 e4m3>fp32 SS": (128.0, 1447.5 / 1513),
    "wgmma m64n256k32 int8>int32 SS": (128.0, 1448.7 / 1513),
}


def probe(cache: str, *words: str) -> tuple[dict[str, Any], float]:
    start = time.perf_counter()
    command = [str(TENSORPATH), "probe", *words, "--quiet", "--format", "json"]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, env=os.environ | {"TENSORPATH_CACHE": cache}, check=False
    )
    if done.returncode != 0:
        sys.exit(done.returncode)
    return json.loads(done.stdout), time.perf_counter() - start


def print_repeats(first: list[dict[str, Any]], second: list[dict[str, Any]]) -> None:
    pairs = [(a, b) for a, b in zip(first, second, strict=True) if a["sweep"]]
    latency = max(abs(a["latency_cycles"] / b["latency_cycles"] - 1) for a, b in pairs)
    peak = max(abs(a["best"]["per_cycle"] / b["best"]["per_cycle"] - 1) for a, b in pairs)
    print(f"{len(pairs)} instructions: latencies within {latency:.2%}, peaks within {peak:.2%}")
    points = [
        (abs(p["cycles"] / q["cycles"] - 1), f"{a['name']}, {p['warps']} warps, ILP {p['ilp']}")
        for a, b in pairs
        for p, q in zip(a["sweep"], b["sweep"], strict=True)
    ]
    loose = sorted((point for point in points if point[0] > 0.02), reverse=True)
    print(f"{len(loose)} of the sweeps' {len(points)} points differ by over 2%")
    for change, name in loose:
        print(f"  {change:.1%}  {name}")


def print_published(rows: list[dict[str, Any]]) -> None:
    print(f"\n{'':32}{'Cycles':>8}{'Luo':>7}{'Of sheet':>10}{'Luo':>7}{'Per cycle':>11}{'MHz':>6}")
    for row in rows:
        if row["name"] in PUBLISHED and row["sweep"] and row["data_sheet"]:
            cycles, share = PUBLISHED[row["name"]]
            sheet, zeros = row["data_sheet"], row["zeros"]
            print(
                f"{row['name']:32}{row['latency_cycles']:8.1f}{cycles:7.1f}"
                f"{zeros['tera_per_s'] / sheet['tera_per_s']:10.1%}{share:7.1%}"
                f"{row['best']['per_cycle'] / sheet['per_cycle']:11.1%}{zeros['clock_mhz']:6.0f}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench probe", description=__doc__)
    parser.add_argument("--keep", metavar="FILE", help="write the first run's JSON there")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        first, seconds = probe(cache)
        second, _ = probe(cache, "speed")
    if options.keep:
        with open(options.keep, "w") as file:
            json.dump(first, file)
    print(f"{first['device']['name']}: {seconds:.1f} s with an empty cache, {os.cpu_count()} CPUs")
    rows = first["speed"]["instructions"]
    print_repeats(rows, second["speed"]["instructions"])
    if any(row["family"] == "wgmma" for row in rows):
        print_published(rows)


if __name__ == "__main__":
    main()
