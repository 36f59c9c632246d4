"""Time `explain` on a large trace, beside a bare simdjson pass and bare decompression."""

import argparse
import gzip
import json
import math
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from harness import PEER, ROOT, TENSORPATH

EXAMPLE = ROOT / "examples/gpt_bf16_vocab50257.pt.trace.json.gz"
COUNTERS = re.compile(r'("(?:ts|id|External id|correlation|Ev Idx)": )(\d+)')


def write_long_trace(target: Path, megabytes: float) -> None:
    """The example's step over and over, with all ops before the first kernel, as PyTorch does."""
    trace = json.loads(gzip.decompress(EXAMPLE.read_bytes()))
    events = [event for event in trace.pop("traceEvents") if event["ph"] in "Xsf"]
    on_cpu = ("cpu_op", "user_annotation", "fwdbwd")
    parts = [
        ",\n".join(json.dumps(event) for event in events if (event["cat"] in on_cpu) == wanted)
        for wanted in (True, False)
    ]
    copies = math.ceil(megabytes * 1e6 / sum(map(len, parts)))
    # One stride serves times and ids, so it must pass the step's length and the largest id.
    stride = 1 + max(max(e.get("dur", 0), e.get("args", {}).get("correlation", 0)) for e in events)
    with target.open("w") as out:
        out.write(json.dumps(trace).removesuffix("}") + ', "traceEvents": [')
        for part in parts:
            template = COUNTERS.sub(r"\1%d", part.replace("%", "%%")) + ",\n"
            numbers = [int(number) for _, number in COUNTERS.findall(part)]
            for copy in range(copies):
                out.write(template % tuple(number + copy * stride for number in numbers))
        out.write("{}]}\n")


@dataclass
class Run:
    seconds: float
    peak_megabytes: float
    output: str


def run(*command: str | Path) -> Run:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{command[0]} failed")
    return Run(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6, output)


def compare(trace: Path, peer_mode: str, repeats: int) -> tuple[Run, Run]:
    """Ours and the peer's, taking turns, each at its median time."""
    pairs = [
        (run(TENSORPATH, "explain", "--format", "json", trace), run(PEER, peer_mode, trace))
        for _ in range(repeats)
    ]
    ours, peer = (
        Run(
            statistics.median(r.seconds for r in rs),
            max(r.peak_megabytes for r in rs),
            rs[0].output,
        )
        for rs in zip(*pairs, strict=True)
    )
    return ours, peer


def report(trace: Path, packed: Path, repeats: int) -> None:
    megabytes = trace.stat().st_size / 1e6
    ours, peer = compare(trace, "sum", repeats)
    totals = json.loads(ours.output)["totals"]
    launches, kernel_us = peer.output.split()
    if (
        totals["launches"] != int(launches)
        or abs(totals["kernel_us"] / float(kernel_us) - 1) > 1e-6
    ):
        raise SystemExit(f"the totals differ: {totals} against {peer.output}")
    print(f"{megabytes:.0f} MB, {launches} launches, median of {repeats} runs")
    print(f"  simdjson      {peer.seconds:6.2f} s  {peer.peak_megabytes:6.0f} MB")
    print(
        f"  explain       {ours.seconds:6.2f} s  {ours.peak_megabytes:6.0f} MB  "
        f"{ours.seconds / peer.seconds:.2f}x (targets: 2x, {50 + megabytes / 4:.0f} MB)"
    )
    with trace.open("rb") as source, gzip.open(packed, "wb", 6) as target:
        shutil.copyfileobj(source, target)
    ours, peer = compare(packed, "inflate", repeats)
    print(f"  inflate       {peer.seconds:6.2f} s")
    print(f"  explain gzip  {ours.seconds:6.2f} s  {ours.peak_megabytes:6.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench trace", description=__doc__)
    parser.add_argument("trace", type=Path, nargs="?", help="uncompressed; default: one is made")
    parser.add_argument("--megabytes", type=float, default=300, help="of the trace that is made")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trace = arguments.trace or Path(folder, "trace.json")
        if not arguments.trace:
            write_long_trace(trace, arguments.megabytes)
        report(trace, Path(folder, "trace.json.gz"), arguments.repeats)


if __name__ == "__main__":
    main()
