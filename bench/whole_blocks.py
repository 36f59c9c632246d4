"""Times tensorpath.Convolution on whole blocks, and checks each result against fp64.

`fused` sets the blocks of bench/blocks/table.py beside torch.compile with max-autotune, in its
better layout. `sizes` sets a plan for any size beside plans that are tuned for twenty random sizes.
Each row is a line of JSON, and the last has the ratios' least, geometric mean and most.
Exit status: 1 if a result is wrong, 2 for bad usage, 3 without a GPU or a library.
"""

import argparse
import json
import statistics
import sys

from blocks.table import BLOCKS


def rounded(value: object) -> object:
    return float(f"{value:.4g}") if isinstance(value, float) else value


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench blocks", description=__doc__)
    parser.add_argument("what", choices=["fused", "sizes"])
    parser.add_argument("names", nargs="*", help="of `fused`'s blocks; default: all")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seed", type=int, default=1, help="of the sizes")
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    parser.add_argument("--verdicts", action="store_true", help="list each block's candidates")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.names if name not in BLOCKS]:
        parser.error(f"there is no {unknown[0]!r}, only {', '.join(BLOCKS)}")
    try:
        import torch
        from blocks import fused, sizes
    except ImportError as missing:
        print(missing, file=sys.stderr)
        return 3
    if not torch.cuda.is_available():
        print("this PyTorch sees no GPU", file=sys.stderr)
        return 3
    if options.what == "sizes":
        measured = sizes.measure(options.seed, options.rounds)
    else:
        names = options.names or list(BLOCKS)
        measured = fused.measure(names, options.rounds, not options.no_compile, options.verdicts)
    rows = []
    for row in measured:
        print(json.dumps({key: rounded(value) for key, value in row.items()}), flush=True)
        rows.append(row)
    summary: dict[str, object] = {"device": torch.cuda.get_device_name()}
    for key in ("vs_compiled", "times_limit", "times_tuned", "first_call_us", "usual_call_us"):
        if values := [row[key] for row in rows if key in row]:
            summary[key] = [rounded(of(values)) for of in (min, statistics.geometric_mean, max)]
    print(json.dumps(summary))
    return 0 if all(row["right"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
