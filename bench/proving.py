"""Set `prove`'s saving for a rule's own fix beside the kernel time that the fix really saves.

Records each workload before and after its fix with PyTorch, on this machine's GPU. Exits 1 if a
saving of the six main pairs is more than 20% off.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from harness import TENSORPATH, explain
from prove.pairs import MAIN, MORE, Pair

TOLERANCE = 0.2
PARTS = ("total", "measured", "against_profile", "stand_in", "estimated")


def trace_of(folder: Path, name: str) -> Path:
    return folder / f"{name}.pt.trace.json.gz"


def record_missing(folder: Path, pairs: list[Pair]) -> None:
    """In a process of its own, so that PyTorch has left the GPU when `prove` runs."""
    names = dict.fromkeys(name for pair in pairs for name in (pair.before, pair.after))
    if missing := [name for name in names if not trace_of(folder, name).exists()]:
        folder.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-m", "prove.workloads", str(folder.resolve()), *missing]
        subprocess.run(command, check=True, cwd=Path(__file__).parent)


def proofs_of(folder: Path, pair: Pair, report: dict[str, Any]) -> list[dict[str, Any]]:
    """One for each finding of the rule; those do not overlap. Each is kept beside its trace."""
    proofs = []
    for number, finding in enumerate(report["findings"], 1):
        if finding["rule"] == pair.rule:
            kept = folder / f"{pair.before}.proof{number}.json"
            options = ["--finding", str(number), "--fix", "advised", "--quiet", "-o", str(kept)]
            trace = trace_of(folder, pair.before)
            subprocess.run([TENSORPATH, "prove", trace, *options], check=True)
            proofs += json.loads(kept.read_text())["proofs"]
    return proofs


def compare(folder: Path, pair: Pair) -> bool:
    """Prints the pair's row, and returns whether it is within the tolerance."""
    before, after = (explain(trace_of(folder, name)) for name in (pair.before, pair.after))
    real = before["totals"]["kernel_us"] - after["totals"]["kernel_us"]
    row = f"{pair.before:18}{pair.after:18}{pair.rule:21}{real / 1e3:7.2f}"
    proofs = proofs_of(folder, pair, before)
    if not proofs or not all(proof["saving_us"] for proof in proofs):
        print(row, "  nothing was timed" if proofs else "  not advised", flush=True)
        return False
    saving = [sum(proof["saving_us"][part] for proof in proofs) for part in PARTS]
    miss = saving[0] / real - 1
    row += f"{saving[0] / 1e3:7.2f}{miss:+7.1%}" + "".join(f"{us / 1e3:9.2f}" for us in saving[1:])
    estimate = sum(proof["explain_saving_us"] or 0 for proof in proofs)
    row += f"{estimate / real - 1:+9.1%}" if estimate else f"{'-':>9}"
    if replays := [proof["replay"] for proof in proofs if proof["replay"]]:
        replayed, profiled = (sum(r[key] for r in replays) for key in ("replayed_us", "profile_us"))
        row += f"{replayed / profiled - 1:+8.1%}"
    print(row, flush=True)
    return bool(abs(miss) <= TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser("scripts/bench prove", description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="for the traces; those in it are used as they are"
    )
    parser.add_argument("--more", action="store_true", help=f"also {len(MORE)} further pairs")
    arguments = parser.parse_args()
    pairs = MAIN + (MORE if arguments.more else [])
    record_missing(arguments.folder, pairs)
    print(explain(trace_of(arguments.folder, MAIN[0].before))["device"]["name"], "(ms)")
    print(
        f"{'before':18}{'after':18}{'rule':21}{'real':>7}{'prove':>7}{'off':>7}"
        f"{'measured':>9}{'compared':>9}{'stand-in':>9}{'estimate':>9}{'explain':>9}{'replay':>8}"
    )
    within = [compare(arguments.folder, pair) for pair in pairs]
    print(f"{sum(within)} of {len(pairs)} within {TOLERANCE:.0%}")
    return 0 if all(within[: len(MAIN)]) else 1


if __name__ == "__main__":
    sys.exit(main())
