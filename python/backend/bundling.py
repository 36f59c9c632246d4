"""Gives programs and modules private copies of the shared libraries that they need.

auditwheel does this for wheels alone, leaves the C++ runtime to the system, and renames only files.
That is too little beside PyTorch: two copies of libstdc++, Protobuf or oneDNN in one process bind
to each other's symbols, whatever their files are called. So the symbols are renamed as well.
"""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

MARK = "tensorpath"
C_LIBRARY = re.compile(r"lib(c|m|mvec|dl|rt|pthread|util|resolv)\.so.*|.*ld-linux.*")
# Two pools of threads would fight over the cores. So this keeps its names, and whichever copy a
# process loads first serves all of it.
SHARED = "libgomp.so.1"


def binaries_in(folder: Path) -> list[Path]:
    def is_binary(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"

    files = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
    return sorted(filter(is_binary, files))


def bundle(folder: Path, libraries: Path) -> list[Path]:
    """Fills `libraries` for the binaries in `folder`, and returns the files that it copied."""
    own = binaries_in(folder)
    needed = {name: path for binary in own for name, path in _dependencies(binary).items()}
    copied = {name: path for name, path in needed.items() if not C_LIBRARY.fullmatch(name)}
    new_names = {name: name.replace(".so", f"-{MARK}.so", 1) for name in copied if name != SHARED}

    private = _defined_in(needed[name] for name in new_names)
    private |= {symbol for symbol in _defined_in(own) if symbol.startswith("_Z")}
    private -= _defined_in(path for name, path in needed.items() if name not in new_names)

    libraries.mkdir(parents=True, exist_ok=True)
    copies = [libraries / new_names.get(name, name) for name in copied]
    for original, copy in zip(copied.values(), copies, strict=True):
        _run("strip", "--strip-unneeded", original.resolve(), "-o", copy)
    with tempfile.NamedTemporaryFile("w") as symbols:
        symbols.writelines(f"{symbol} {symbol}.{MARK}\n" for symbol in private)
        symbols.flush()
        for binary in own + copies:
            _relink(binary, libraries, new_names, Path(symbols.name))
    return list(copied.values())


def glibc_needed(folder: Path) -> tuple[int, int]:
    listing = _run("objdump", "--private-headers", *binaries_in(folder))
    return max((int(a), int(b)) for a, b in re.findall(r"\bGLIBC_(\d+)\.(\d+)", listing))


def _relink(binary: Path, libraries: Path, new_names: dict[str, str], symbols: Path) -> None:
    changes = []
    for name in _run("patchelf", "--print-needed", binary).split():
        if name in new_names:
            changes += ["--replace-needed", name, new_names[name]]
    if binary.name in new_names.values():
        changes += ["--set-soname", binary.name]
    if changes:
        _run("patchelf", *changes, binary)
        _run("patchelf", "--rename-dynamic-symbols", symbols, binary)
    _run("patchelf", "--remove-rpath", binary)
    way = os.path.relpath(libraries, binary.parent)
    _run("patchelf", "--set-rpath", f"$ORIGIN/{way}", binary)


def _dependencies(binary: Path) -> dict[str, Path]:
    """All that it loads, however indirectly, by the names that they are asked for."""
    listing = _run("ldd", binary)
    if missing := re.findall(r"(\S+) => not found", listing):
        raise SystemExit(f"tensorpath: {binary.name} needs {', '.join(missing)}, which is missing")
    found = re.findall(r"^\t(\S+) => (.+) \(0x[0-9a-f]+\)$", listing, re.MULTILINE)
    return {name: Path(path) for name, path in found}


def _defined_in(binaries: Iterable[Path]) -> set[str]:
    listing = _run("nm", "--dynamic", "--defined-only", "--portability", *binaries)
    # Those of type A are the names of versions.
    return set(re.findall(r"^([^@\s]+)\S* [^A\s] [0-9a-f]+", listing, re.MULTILINE))


def _run(program: str, *arguments: str | Path) -> str:
    if not shutil.which(program):
        raise SystemExit(f"tensorpath: bundling the libraries needs {program}")
    # The user's library path must not decide which copies are taken.
    variables = {name: text for name, text in os.environ.items() if not name.startswith("LD_")}
    return subprocess.check_output([program, *arguments], env=variables, text=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="its binaries are changed in place")
    parser.add_argument("libraries", type=Path, help="where their libraries go")
    bundle(**vars(parser.parse_args()))
