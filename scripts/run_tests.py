"""Runs all the tests of a build folder, but for slow groups that have passed on the same inputs.

A group's inputs are every file of the checkout except those that it is declared not to reach, so a
file that nobody thought of counts. Their fingerprints are left in BUILD/passing, and count once
scripts/test has copied them to BUILD/passed. Removing that runs everything.
"""

import hashlib
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Group:
    name: str
    exclusion: tuple[str, str]  # the ctest option that leaves it out
    out_of_reach: tuple[str, ...]  # how those files' paths start


MANUAL = ("docs/", "README.md", "CHANGELOG.md", "CONTRIBUTING.md")
FINDINGS = ("src/analysis/rules/", "src/analysis/diff/", "tests/analysis/", "tests/ingest/")
ABOVE_KERNELS = tuple(f"src/{layer}/" for layer in ("ingest", "analysis", "output", "tools", "app"))

# None of these may call explain, diff, check or prove.
ARITHMETIC = (
    r"^(Discovery|Emulator|EmulateMatmul|NumericsKernels|ProbeNumerics|NorPrograms|Crossbars)\.",
    r"^Python\.test_accelerate_(autograd|boundary|hooks|model|paths|state|subclasses)$",
    r"^Python\.test_(backend|convolution(_gpu)?|huge_values|numerics|operator_samples|pim)$",
)
GROUPS = (
    # Their programs link nothing above the kernels.
    Group("kernels", ("--label-exclude", "^kernels$"), MANUAL + FINDINGS + ABOVE_KERNELS),
    Group("arithmetic", ("--exclude-regex", "|".join(ARITHMETIC)), MANUAL + FINDINGS),
)


def checkout_files() -> list[str]:
    """None outside a git repository, where every test then runs."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    try:
        listed = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return []
    return sorted(path for path in os.fsdecode(listed).split("\0") if (ROOT / path).is_file())


def fingerprint(group: Group, files: list[str], build: Path) -> str:
    settings = ("TENSORPATH_", "GTEST_", "CUDA_", "ASAN_", "UBSAN_")
    state: list[object] = [
        item for item in sorted(os.environ.items()) if item[0].startswith(settings)
    ]
    state.append(Path(os.environ.get("TENSORPATH_SHARED", "")).exists())
    state.append(Path("/dev/nvidiactl").exists())
    # Only the values, as a second run of CMake changes some types and comments.
    cache = (build / "CMakeCache.txt").read_text()
    state.append(re.findall(r"^([\w.-]+):(?!INTERNAL)\w+=(.*)", cache, re.MULTILINE))
    for path in files:
        if not path.startswith(group.out_of_reach) or path.endswith("CMakeLists.txt"):
            state.append((path, hashlib.sha256((ROOT / path).read_bytes()).digest()))
    return hashlib.sha256(repr(state).encode()).hexdigest()


def main(build: Path, options: list[str]) -> int:
    files = checkout_files()
    (build / "passing").mkdir(exist_ok=True)
    for group in GROUPS:
        inputs = fingerprint(group, files, build)
        (build / "passing" / group.name).write_text(inputs)
        passed = build / "passed" / group.name
        if files and passed.exists() and passed.read_text() == inputs:
            print(f"Left out, as they have passed on these inputs: {group.name}", flush=True)
            options += group.exclusion
    return subprocess.run(["ctest", "--test-dir", str(build), *options]).returncode


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
