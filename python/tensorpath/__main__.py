"""The `tensorpath` command: this process becomes the program that the package holds."""

import importlib.util
import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these, and the program and what it records would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # A recorded program has libraries of its own, which these must not displace.
    if sys.argv[1:2] != ["record"] and (wheels := _nvidia_wheels()):
        chosen = os.environ.get("TENSORPATH_CUDA_PATH", "")
        os.environ["TENSORPATH_CUDA_PATH"] = ":".join(filter(None, [chosen, *wheels]))
    program = Path(__file__).parent / "_program/bin/tensorpath"
    try:
        os.execv(program, [str(program), *sys.argv[1:]])
    except OSError as error:
        print(f"tensorpath: cannot run {program}: {error.strerror}", file=sys.stderr)
        sys.exit(3)


def _nvidia_wheels() -> list[str]:
    """The program could find them by itself only if this environment were active."""
    package = importlib.util.find_spec("nvidia")
    folders = (package and package.submodule_search_locations) or []
    return sorted(str(found) for folder in folders for found in Path(folder).glob("*/lib"))


if __name__ == "__main__":
    main()
