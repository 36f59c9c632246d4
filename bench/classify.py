"""Score the name classifier against tables of kernels whose unit is known."""

import argparse
import json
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


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench classify", description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+", help="as bench/library_truth.py writes")
    parser.add_argument("--list", action="store_true", help="print each name that is not right")
    arguments = parser.parse_args()
    for table in arguments.tables:
        truth = {row["name"]: row["unit"] for row in read_table(table)}
        counts: Counter[tuple[str, str]] = Counter()
        for name, unit in units_by_name(list(truth)).items():
            said = "plain" if unit == "communication" else unit
            outcome = (
                "right" if said == truth[name] else "unknown" if said == "unknown" else "wrong"
            )
            counts[truth[name], outcome] += 1
            if arguments.list and outcome != "right":
                print(outcome, truth[name], name, sep="\t")
        for unit in "matrix", "plain":
            tally = ", ".join(f"{counts[unit, o]} {o}" for o in ("right", "unknown", "wrong"))
            print(f"{table.name}: {unit} kernels: {tally}")


if __name__ == "__main__":
    main()
