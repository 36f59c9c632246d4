"""Compare estimated savings with measured ones, on traces from before and after one fix."""

import argparse
import statistics
from pathlib import Path
from typing import Any

from harness import explain, read_table


def combined_saving(report: dict[str, Any], rule: str) -> list[float] | None:
    """Low, likely and high over a rule's findings; a rule's own findings do not overlap."""
    savings = [f["saving_us"] for f in report["findings"] if f["rule"] == rule and f["saving_us"]]
    return [sum(s[key] for s in savings) for key in ("low", "likely", "high")] if savings else None


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench savings", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds pairs.tsv and NAME.pt.trace.json[.gz]")
    folder = parser.parse_args().folder
    errors, inside = [], 0
    print(f"{'before':26}{'rule':22}{'measured':>9}{'low':>9}{'likely':>9}{'high':>9}  (ms)")
    for pair in read_table(folder / "pairs.tsv"):
        before, after = (
            explain(next(folder.glob(f"{pair[side]}.pt.trace.json*")))
            for side in ("before", "after")
        )
        measured = before["totals"]["kernel_us"] - after["totals"]["kernel_us"]
        line = f"{pair['before']:26}{pair['rule']:22}{measured / 1e3:9.2f}"
        if saving := combined_saving(before, pair["rule"]):
            low, likely, high = saving
            errors.append(abs(likely / measured - 1))
            inside += low <= measured <= high
            line += "".join(f"{us / 1e3:9.2f}" for us in saving) + f"  {likely / measured - 1:+.0%}"
            line += "" if low <= measured <= high else "  outside the range"
        elif any(finding["rule"] == pair["rule"] for finding in before["findings"]):
            line += "  advised, with no estimate"
        else:
            line += f"  not advised; it changed {measured / before['totals']['kernel_us']:.0%}"
        if any(finding["rule"] == pair["rule"] for finding in after["findings"]):
            line += "  still fires after"
        print(line)
    if errors:
        print(
            f"{len(errors)} estimates: {inside} within their range, "
            f"{sum(error <= 0.3 for error in errors)} within 30%, "
            f"median error {statistics.median(errors):.1%}"
        )


if __name__ == "__main__":
    main()
