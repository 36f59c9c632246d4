"""What the benchmarks share: the built programs, and running them."""

import csv
import json
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TENSORPATH = ROOT / "build/release/tensorpath"
PEER = ROOT / "build/release/peer"


def explain(path: Path, program: Path = TENSORPATH) -> dict[str, Any]:
    command = [str(program), "explain", "--format", "json", str(path)]
    report: dict[str, Any] = json.loads(subprocess.check_output(command))
    return report


def read_table(path: Path) -> list[dict[str, str]]:
    csv.field_size_limit(1 << 24)
    with path.open() as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


class Worker:
    """A process that answers each line of its input with a list in JSON."""

    def __init__(self, command: list[str]) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)

    def send(self, request: str) -> None:
        print(request, file=self.process.stdin, flush=True)

    def answer(self) -> list[Any]:
        assert self.process.stdout is not None
        answer: list[Any] = json.loads(self.process.stdout.readline())
        return answer

    def ask(self, request: str) -> list[Any]:
        self.send(request)
        return self.answer()

    def end(self) -> None:
        self.process.communicate()
