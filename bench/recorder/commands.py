"""The commands that the recorder's benchmarks run."""

import sys
from pathlib import Path

from harness import TENSORPATH


def worker(workloads: Path, *arguments: str) -> list[str]:
    return [sys.executable, str(Path(__file__).with_name("worker.py")), str(workloads), *arguments]


def recorded(command: list[str], output: Path, *options: str) -> list[str]:
    return [str(TENSORPATH), "record", "--no-report", "-o", str(output), *options, "--", *command]
