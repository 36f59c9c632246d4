"""Installs a compiler and the libraries from conda-forge, without root."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

CHANNEL = "conda-forge"
# That of Red Hat 8, which many clusters run, and the oldest that conda-forge's oneDNN supports.
OLDEST_GLIBC = (2, 28)
_GLIBC = "{}.{}".format(*OLDEST_GLIBC)
# The entries of environment.yml that only tests and checks use, or that pip brings.
NOT_NEEDED = re.compile(r"cuda-.*|clang.*|gtest|gmock|onnxruntime|ruff|mypy|python|nanobind")


def installer() -> str | None:
    """The user's own, which knows their mirrors."""
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def build_packages(environment_file: Path) -> list[str]:
    listed = environment_file.read_text().partition("\ndependencies:\n")[2]
    entries = [entry.strip() for entry in re.findall(r"^ +- ([^#\n]+)", listed, re.MULTILINE)]
    return [entry for entry in entries if not NOT_NEEDED.fullmatch(entry.split()[0])]


def install(packages: list[str], prefix: Path) -> Path:
    """Leaves a prefix alone that has these packages already."""
    stamp = prefix / "requested"
    request = "\n".join([str(prefix), _GLIBC, *packages])
    if stamp.exists() and stamp.read_text() == request:
        return prefix
    print(f"tensorpath: installing build dependencies into {prefix}", file=sys.stderr, flush=True)
    shutil.rmtree(prefix, ignore_errors=True)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    try:
        if program := installer():
            _install_with(program, packages, prefix)
        else:
            asyncio.run(_install_with_rattler(packages, prefix))
    except Exception as error:
        raise SystemExit(
            f"tensorpath: could not install the build dependencies from {CHANNEL}: {error}\n"
            "With TENSORPATH_SYSTEM_PACKAGES=1 it builds on the system's packages instead."
        ) from error
    stamp.write_text(request)
    return prefix


def _install_with(program: str, packages: list[str], prefix: Path) -> None:
    # pip isolates a build through these, which would break an installer written in Python.
    variables = {name: text for name, text in os.environ.items() if not name.startswith("PYTHON")}
    options = ["--yes", "--quiet", "--override-channels", "--channel", CHANNEL]
    subprocess.run(
        [program, "create", *options, "--prefix", prefix, *packages],
        env=variables | {"CONDA_OVERRIDE_GLIBC": _GLIBC},
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,
        check=True,
    )


async def _install_with_rattler(packages: list[str], prefix: Path) -> None:
    import rattler

    overrides = rattler.VirtualPackageOverrides(libc=rattler.Override.string(_GLIBC))
    virtual = rattler.VirtualPackage.detect(overrides)
    records = await rattler.solve([CHANNEL], packages, virtual_packages=virtual)
    await rattler.install(records, prefix, show_progress=False)
