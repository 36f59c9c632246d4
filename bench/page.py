"""Make a large job from one trace, and time its HTML report: writing, opening and panning it."""

import argparse
import gzip
import json
import math
import os
import random
import re
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import ROOT, TENSORPATH

EXAMPLE = ROOT / "examples/gpt_bf16_vocab50257.pt.trace.json.gz"
TOOLS = ROOT / "build/page-env"
SLOW_RANK = 7
SLOW_PACE = 1.3
RANKS_PER_HOST = 8
ALL_REDUCE_US = 1500
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)"


@dataclass
class Job:
    """Each step is the trace's kernels, within 2%, and an all-reduce that waits for a slow rank."""

    metadata: dict[str, Any]
    launches: list[tuple[str, float]]  # a template of a kernel with its op, and its duration
    steps: int
    folder: Path

    @property
    def step_us(self) -> float:
        return 1.03 * SLOW_PACE * sum(us + 1 for _, us in self.launches) + ALL_REDUCE_US


def template(event: dict[str, Any], kept: tuple[str, ...]) -> str:
    """The event, with places for its start, its duration and the id that joins kernel and op."""
    arguments = {key: value for key, value in event["args"].items() if key in kept}
    fields = {key: event[key] for key in ("ph", "cat", "name", "pid", "tid")}
    text = json.dumps({**fields, "args": arguments}).replace("%", "%%")
    return text[:-2] + (", " if arguments else "") + '"External id": %d}, "ts": %.3f, "dur": %.3f}'


def read_launches(trace: Path) -> tuple[dict[str, Any], list[tuple[str, float]]]:
    packed = trace.read_bytes()
    content = json.loads(gzip.decompress(packed) if packed.startswith(b"\x1f\x8b") else packed)
    events = content.pop("traceEvents")
    ops = {e["args"].get("External id"): e for e in events if e.get("cat") == "cpu_op"}
    nameless = {"ph": "X", "cat": "cpu_op", "name": "op", "pid": 1, "tid": 1, "args": {}}
    shapes = ("Input Dims", "Input type", "Input Strides", "Concrete Inputs")
    launches = [
        (
            template(ops.get(kernel["args"].get("External id"), nameless), shapes)
            + ",\n"
            + template(kernel, ("device", "stream", "grid")),
            kernel["dur"],
        )
        for kernel in sorted((e for e in events if e.get("cat") == "kernel"), key=lambda e: e["ts"])
    ]
    if not launches:
        raise SystemExit(f"{trace} is not a PyTorch trace with kernels")
    return content, launches


def clock_error_us(rank: int) -> float:
    return random.Random(rank // RANKS_PER_HOST).uniform(-50_000, 50_000)


def write_rank(job: Job, rank: int) -> None:
    draw = random.Random(rank)
    pace = SLOW_PACE if rank == SLOW_RANK else draw.uniform(0.99, 1.01)
    marker = '{"ph": "X", "cat": "%s", "name": "%s", "pid": 0, "tid": 0, "ts": %.3f, "dur": %.3f%s}'
    with gzip.open(job.folder / f"{rank:04}.json.gz", "wt", compresslevel=1) as file:
        file.write(json.dumps({**job.metadata, "distributedInfo": {"rank": rank}})[:-1])
        for step in range(job.steps):
            now = 1e9 + clock_error_us(rank) + step * job.step_us
            end = now + job.step_us
            lines = [marker % ("user_annotation", f"ProfilerStep#{step}", now, job.step_us, "")]
            for number, (text, us) in enumerate(job.launches, 1 + step * len(job.launches)):
                taken = us * pace * draw.uniform(0.98, 1.02)
                lines.append(text % (number, now + 0.1, 0.5, number, now + 1, taken))
                now += 1 + taken
            on_stream = ', "args": {"device": 0, "stream": 20}'
            lines.append(
                marker % ("kernel", ALL_REDUCE, now, end - now - draw.uniform(0, 20), on_stream)
            )
            file.write((",\n" if step else ', "traceEvents": [\n') + ",\n".join(lines))
        file.write("\n]}\n")


def write_page(program: Path, job: Job, page: Path) -> None:
    for name, target in ("the text report", page.with_suffix(".txt")), ("the page", page):
        start = time.perf_counter()
        child = subprocess.Popen([program, "explain", job.folder, "-o", target])
        _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            raise SystemExit(f"could not write {name}")
        seconds = time.perf_counter() - start
        print(f"writing {name}: {seconds:.1f} s, {usage.ru_maxrss * 1024 / 1e6:.0f} MB of memory")
    print(f"size of the page: {page.stat().st_size / 1e6:.1f} MB")


def check_page(page: Path, launches: int) -> None:
    found = re.search(r'id="data">(.*?)</script>', page.read_text())
    job = json.loads(found[1] if found else "")["job"]
    if job["report"]["totals"]["launches"] != launches:
        raise SystemExit("the page does not count every launch")
    errors = [
        abs(group["shift_ns"] / 1e3 - (clock_error_us(0) - clock_error_us(rank)))
        for rank, group in enumerate(job["timeline"]["groups"])
    ]
    print(f"clocks that were up to 100 ms apart are aligned to within {max(errors):.1f} us")


def time_browser(page: Path, repeats: int) -> None:
    command = [TOOLS / "bin/node", ROOT / "bench/page_browser.js", page, page.with_suffix(".png")]
    settings = {**os.environ, "NODE_PATH": str(TOOLS / "lib/node_modules")}
    runs = [json.loads(subprocess.check_output(command, env=settings)) for _ in range(repeats)]
    if runs[0]["errors"] or f"for rank {SLOW_RANK}" not in runs[0]["said"][0]:
        raise SystemExit(f"the page fails, or misses the slow rank: {runs[0]['errors']}")
    print(f"Chromium {runs[0]['browser']}, with no GPU, at 1366 x 800, in {repeats} runs:")
    for name, key in (
        ("usable after", "usable_ms"),
        ("of which its main thread ran for", "busy_ms"),
        ("first search", "search_ms"),
    ):
        times = [run[key] / 1e3 for run in runs]
        print(f"  {name}: median {statistics.median(times):.2f} s, longest {max(times):.2f} s")
    for motion in runs[0]["frames"]:
        times = sorted(ms for run in runs for ms in run["frames"][motion])
        rate, slow = 1e3 / statistics.mean(times), times[len(times) * 95 // 100]
        print(f"  {motion}: {rate:.0f} frames a second, 95% within {slow:.0f} ms")
    print("It says:", *runs[0]["said"], sep="\n  ")


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench page", description=__doc__)
    parser.add_argument("trace", type=Path, nargs="?", default=EXAMPLE, help="PyTorch's, of a step")
    parser.add_argument("--ranks", type=int, default=64)
    parser.add_argument("--launches", type=int, default=5_000_000, help="at least, in all")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a new folder for the traces and the page")
    parser.add_argument("--program", type=Path, default=TENSORPATH)
    arguments = parser.parse_args()
    if arguments.ranks <= SLOW_RANK:
        parser.error(f"--ranks must be over {SLOW_RANK}")
    if arguments.keep and arguments.keep.exists():
        parser.error(f"{arguments.keep} exists already")
    subprocess.run([ROOT / "scripts/test-page", "--install"], check=True)
    metadata, launches = read_launches(arguments.trace)
    per_step = arguments.ranks * (len(launches) + 1)
    with tempfile.TemporaryDirectory() as name:
        folder = arguments.keep or Path(name)
        steps = max(2, math.ceil(arguments.launches / per_step))
        job = Job(metadata, launches, steps, folder / "ranks")
        job.folder.mkdir(parents=True)
        print(f"{arguments.ranks} ranks, {steps} steps, {steps * per_step:,} launches", flush=True)
        with ProcessPoolExecutor() as pool:
            list(pool.map(write_rank, [job] * arguments.ranks, range(arguments.ranks)))
        page = folder / "report.html"
        write_page(arguments.program, job, page)
        check_page(page, steps * per_step)
        time_browser(page, arguments.repeats)
        print(f"load average at the end: {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
