"""Score the name classifier against tables of kernels whose unit is known."""

import argparse
import json
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from harness import explain, read_table


def units_by_name(names: list[str]) -> dict[str, str]:
    events = [{"ph": "X", "cat": "kernel", "name": name, "ts": 0, "dur": 1} for name in names]
    with tempfile.NamedTemporaryFile("w") as trace:
        json.dump(events, trace)
        trace.flush()
        return {kernel["name"]: kernel["unit"] for kernel in explain(Path(trace.name))["kernels"]}


def printed(names: list[str], width: int | None, bare: bool) -> list[str]:
    """As a profiler's table has them."""
    command = ["c++filt", "--no-recurse-limit"]
    names = subprocess.check_output(command, input="\n".join(names), text=True).splitlines()
    if bare:
        names = [re.sub(r"(\b\w+|\(anonymous namespace\))::", "", name) for name in names]
    return [name[: width - 3] + "..." if width and len(name) > width else name for name in names]


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench classify", description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+", help="as bench/library_truth.py writes")
    parser.add_argument("--list", action="store_true", help="print each name that is not right")
    parser.add_argument("--width", type=int, help="demangle the names, and cut them to this")
    parser.add_argument("--bare", action="store_true", help="demangle them, with no namespaces")
    arguments = parser.parse_args()
    for table in arguments.tables:
        rows = read_table(table)
        names = [row["name"] for row in rows]
        if arguments.width or arguments.bare:
            names = printed(names, arguments.width, arguments.bare)
        units = units_by_name(sorted(set(names)))
        counts: Counter[tuple[str, str]] = Counter()
        for row, name in zip(rows, names, strict=True):
            said = "plain" if units[name] == "communication" else units[name]
            outcome = (
                "right" if said == row["unit"] else "unknown" if said == "unknown" else "wrong"
            )
            counts[row["unit"], outcome] += 1
            if arguments.list and outcome != "right":
                print(outcome, row["unit"], name, sep="\t")
        for unit in "matrix", "plain":
            tally = ", ".join(f"{counts[unit, o]} {o}" for o in ("right", "unknown", "wrong"))
            print(f"{table.name}: {unit} kernels: {tally}")


if __name__ == "__main__":
    main()
