"""Sets a recording against Nsight Compute's counters and torch.profiler's launch counts."""

import collections
import csv
import ctypes
import json
import subprocess
from pathlib import Path

from harness import explain

from recorder.commands import recorded, worker

COUNTER = "sm__ops_path_tensor_src_"


def demangled(symbol: str) -> str:
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    name = demangle(symbol.encode(), None, None, None) if symbol.startswith("_Z") else None
    return name.decode() if name else symbol


def under_ncu(command: list[str], table: Path) -> list[str]:
    """Counts the first launch of each kernel."""
    options = "--clock-control none --cache-control none --profile-from-start off --csv --page raw "
    options += "--kernel-id :::1 --kernel-name-base mangled --print-kernel-base mangled"
    metrics = f"regex:{COUNTER}[a-z0-9]*(_dst_fp32)?[.]sum$"
    return ["ncu", *options.split(), "--metrics", metrics, "--log-file", str(table), *command]


def counted_units(table: Path) -> dict[str, set[str]]:
    rows = list(csv.DictReader(line for line in table.read_text().splitlines() if line[:1] == '"'))
    units = collections.defaultdict(set)
    for row in rows[1:]:  # the first has the columns' units
        counts = [float(value.replace(",", "")) for key, value in row.items() if COUNTER in key]
        units[demangled(row["Kernel Name"])].add("matrix" if sum(counts) > 0 else "plain")
    return units


def run(workloads: Path, names: list[str], folder: Path) -> bool:
    marked = worker(workloads, "marked", *names)
    recording, table = folder / "run.tpr", folder / "counters.csv"
    others = [
        subprocess.Popen(under_ncu(marked, table)),
        subprocess.Popen(recorded(marked, recording, "--profile-from-start", "off")),
    ]
    counts = subprocess.check_output(worker(workloads, "counted", *names)).splitlines()[-1]
    if any([process.wait() for process in others]):
        raise SystemExit("a workload failed")
    report, theirs = explain(recording), json.loads(counts)

    in_range = {entry["name"]: entry["launches"] for entry in report["ranges"]}
    faults = list(report["warnings"])
    print(f"{'launches':26} {'recorded':>9} {'torch.profiler':>15}")
    for name in names:
        print(f"{name:26} {in_range.get(name, 0):9} {sum(theirs[name].values()):15}")
    launches: collections.Counter[str] = collections.Counter()
    units = collections.defaultdict(set)
    for kernel in report["kernels"]:
        launches[kernel["name"]] += kernel["launches"]
        units[kernel["name"]].add(kernel["unit"])
    expected = sum(map(collections.Counter, theirs.values()), collections.Counter[str]())
    truth = counted_units(table)
    for name in sorted({*launches, *expected, *truth}):
        if launches[name] != expected[name]:
            faults.append(f"{launches[name]} launches, not {expected[name]}: {name}")
        if units[name] != truth[name]:
            faults.append(f"{sorted(units[name])}, but counted as {sorted(truth[name])}: {name}")
    agreeing = sum(units[name] == truth[name] for name in launches)
    evidence = collections.Counter(kernel["evidence"] for kernel in report["kernels"])
    print(*faults, sep="\n")
    print(
        f"{agreeing} of {len(launches)} kernels agree with the counters; evidence: {dict(evidence)}"
    )
    return not faults
