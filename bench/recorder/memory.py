"""Memory, file size and time for a long run of empty kernels, with and without recording."""

import json
import os
import subprocess
import time
from pathlib import Path

from harness import ROOT, TENSORPATH

from recorder.commands import recorded


def measured(command: list[str]) -> tuple[float, float]:
    """Seconds, and peak memory in MiB."""
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status != 0:
        raise SystemExit(f"{command[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def run(launches: int, folder: Path) -> None:
    program = str(folder / "launcher")
    source = str(ROOT / "tests/capture/programs/cuda.cu")
    subprocess.check_call(["nvcc", "-arch=native", "-O2", source, "-lcublas", "-o", program])
    few = launches // 10
    seconds, memory = measured([program, str(few)])
    print(f"{few:>10} launches, plain:    {seconds:5.1f} s, {memory:.0f} MiB")
    for count in (few, launches):
        file, report = folder / f"{count}.tpr", folder / "report.json"
        seconds, memory = measured(recorded([program, str(count)], file, "--whole"))
        reading, reader = measured([str(TENSORPATH), "explain", str(file), "-o", str(report)])
        read = json.loads(report.read_text())
        print(
            f"{count:>10} launches, recorded: {seconds:5.1f} s, {memory:.0f} MiB, "
            f"{file.stat().st_size / count:.1f} bytes each; explain: {reading:.1f} s, "
            f"{reader:.0f} MiB, {read['totals']['launches']} launches, warnings {read['warnings']}"
        )
