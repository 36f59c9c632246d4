"""Compare the savings of slow-attention and memory-bound-matmul with those of their fixes."""

import argparse
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from harness import explain
from savings import combined_saving

ATTENTION, MATMUL = "slow-attention", "memory-bound-matmul"


def pairs_in(case: Path) -> Iterator[tuple[str, Path, Path | None]]:
    """Each rule with a trace from before its fix, and the one from after the fix that it gives."""
    if not (before := case / "bf16.json").exists():
        for older in sorted(set(case.glob("*.json")) - {case / "cudnn.json"}):
            yield ATTENTION, older, case / "cudnn.json"
        return
    fixes = " ".join(f["fix"] for f in explain(before)["findings"] if f["rule"] == MATMUL)
    size = re.search(r">= (\d+)", fixes)
    yield MATMUL, before, case / f"fp8_{size[1]}.json" if size else None


def kernel_us(trace: Path) -> float:
    return float(explain(trace)["totals"]["kernel_us"])


def score(folder: Path) -> None:
    errors = defaultdict(list)
    inside: dict[str, int] = defaultdict(int)
    print(f"{folder.name:34}{'after':>14}{'kernels':>9}{'saved':>8}{'likely':>8}{'error':>7}  (us)")
    for case in sorted(folder.iterdir()):
        for rule, before, after in pairs_in(case):
            name, total = f"{case.name} {before.stem}", kernel_us(before)
            saving = combined_saving(explain(before), rule)
            if after is None or saving is None:
                best = total - min(map(kernel_us, case.glob("*.json")))
                print(f"{name:48}{total:9.0f}  no estimate; the best saves {best / total:.1%}")
                continue
            low, likely, high = saving
            measured = total - kernel_us(after)
            errors[rule].append(abs(likely / measured - 1))
            inside[rule] += low <= measured <= high
            print(
                f"{name:34}{after.stem:>14}{total:9.0f}{measured:8.0f}{likely:8.0f}"
                f"{likely / measured - 1:+7.0%}"
            )
    for rule, sizes in errors.items():
        print(
            f"{rule}: {sum(size <= 0.3 for size in sizes)} of {len(sizes)} within 30%, "
            f"{inside[rule]} in their range; mean error {statistics.mean(sizes):.1%}, "
            f"worst {max(sizes):.1%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench serving", description=__doc__)
    parser.add_argument("folder", type=Path, help="as bench/serving/record.py writes")
    parser.add_argument("--fit", action="store_true", help="print the constants; needs NumPy")
    arguments = parser.parse_args()
    single_ops = arguments.folder / "single_ops"
    if arguments.fit:
        from serving.fit import print_constants

        print_constants(single_ops)
        return
    for folder in sorted(arguments.folder.iterdir()):
        if folder != single_ops:
            score(folder)


if __name__ == "__main__":
    main()
