"""Times tensorpath's convolution, tuned cuDNN or oneDNN, and PyTorch as written; checks ours.

Exit status: 1 if a result is wrong, 2 for bad input, 3 without a GPU or a library.
"""

import argparse
import io
import json
import sys
from pathlib import Path
from typing import Any

from conv.shapes import BadShapes, read_shapes


def as_text(report: dict[str, Any]) -> str:
    threads = f"{report['threads']} threads, " if "threads" in report else ""
    lines = [
        f"{report['device']}, {report['type']}, {threads}"
        f"{'forward and backward' if report['training'] else 'forward'}; times in us",
        f"{'':22}{'ours':>8}{'tuned':>8}{'written':>8}{'x tuned':>9}{'x written':>10}"
        f"{'x limit':>9}{'first':>8}  how",
    ]
    for row in report["rows"]:
        name = row["name"] if row["name"].isprintable() else ascii(row["name"])
        lines.append(
            f"{name:22}{row['ours_us']:8.0f}{row['tuned_us']:8.0f}{row['as_written_us']:8.0f}"
            f"{row['vs_tuned']:9.2f}{row['vs_as_written']:10.2f}{row['times_limit']:9.2f}"
            f"{row['ours_channels_first_us']:8.0f}  {row['ours_how']}, {row['implementation']}"
        )
        if "without_onednn_us" in row:
            lines.append(f"  PyTorch without oneDNN: {row['without_onednn_us']:.0f}")
        for verdicts in row.get("verdicts", []):
            lines += [f"  {verdicts['form']}", *(f"    {line}" for line in verdicts["plan"])]
    for key, value in report.items():
        if key.startswith(("geomean", "min")) and value is not None:
            lines.append(f"{key} {value:.2f}")
    return "\n".join(lines)


def is_right(row: dict[str, Any], type_name: str) -> bool:
    # The bound is for the worst case, so over a very long sum it alone would pass too much.
    usual = {"bf16": 2**-6, "fp32": 2**-16}.get(type_name, 2**-8)
    whole = row.get("difference_from_pytorch", 0) <= 4 * usual
    return bool(row["share_of_error_bound"] <= 1 and row["relative_error"] <= usual and whole)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench conv", description=__doc__)
    parser.add_argument("shapes", type=Path, help="a CSV file, like examples/shapes.csv")
    parser.add_argument("--device", choices=["cuda", "host"], default="cuda")
    parser.add_argument("--format", choices=["text", "json"], default="text")
    parser.add_argument(
        "--type",
        choices=["fp16", "bf16", "tf32", "fp32"],
        help="by default fp16, or fp32 on the host",
    )
    parser.add_argument("--training", action="store_true", help="add both gradients")
    parser.add_argument("--tuning", choices=["none", "quick", "thorough"], default="quick")
    parser.add_argument("--implementation", default="", help="use it wherever it accepts")
    parser.add_argument("--verdicts", action="store_true", help="list each plan's candidates")
    parser.add_argument(
        "--against",
        type=Path,
        metavar="libconv_bridge.so",
        help="only time ours beside that of another build",
    )
    parser.add_argument(
        "--jobs",
        type=int,
        choices=range(1, 17),
        default=4,
        metavar="1..16",
        help="plans made at once",
    )
    host = parser.add_argument_group("on the host")
    host.add_argument("--threads", type=int, default=0, help="by default all that it may use")
    host.add_argument(
        "--batch-divisor", type=int, default=16, metavar="N", help="of each batch; 16 by default"
    )
    host.add_argument("--without-onednn", action="store_true", help="also time PyTorch without it")
    options = parser.parse_args()
    types = ["fp32", "bf16"] if options.device == "host" else ["fp16", "bf16", "tf32"]
    options.type = options.type or types[0]
    if options.type not in types:
        parser.error(f"--type must be one of {', '.join(types)} on this device")
    if not 0 <= options.threads <= 1024 or options.batch_divisor < 1:
        parser.error("--threads must be from 1 to 1024, and --batch-divisor at least 1")
    return options


def fail(status: int, message: object) -> int:
    print(f"tensorpath: {message}", file=sys.stderr)
    return status


def main() -> int:
    options = parse_options()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        shapes = read_shapes(options.shapes)
    except BadShapes as error:
        return fail(2, error)
    try:
        from conv import builds, host, measure, ours
    except ModuleNotFoundError as error:
        return fail(3, f"the peers need PyTorch in {sys.executable}: {error}")
    runner = host if options.device == "host" else measure
    try:
        runner.require_peers()
    except ours.Refused as error:
        return fail(3, error)
    try:
        report = (builds if options.against else runner).measure(shapes, options)
    except ours.Refused as error:
        return fail(2, error)
    text = builds.as_text if options.against else as_text
    print(json.dumps(report, indent=1) if options.format == "json" else text(report))
    if options.against:
        return 0
    wrong = [row["name"] for row in report["rows"] if not is_right(row, options.type)]
    return fail(1, f"results past the error bound: {wrong}") if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
