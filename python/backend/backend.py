"""pip's way in: scikit-build-core, with a toolchain set up before, and libraries bundled after."""

import os
import platform
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import bundling
import licences
import toolchain
from scikit_build_core import build as scikit_build
from scikit_build_core.build import build_sdist, prepare_metadata_for_build_wheel

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

Settings = dict[str, list[str] | str]


def get_requires_for_build_wheel(config_settings: Settings | None = None) -> list[str]:
    if sys.platform != "linux":
        raise SystemExit("tensorpath runs only on Linux")
    if _on_system_packages():
        return list(scikit_build.get_requires_for_build_wheel(config_settings))
    return ["wheel >=0.40", *([] if toolchain.installer() else ["py-rattler ==0.30.*"])]


def build_wheel(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    if _on_system_packages():
        return str(scikit_build.build_wheel(wheel_directory, config_settings, metadata_directory))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        work = Path("build/package").resolve()
        if " " in str(work):  # which conda-forge's compiler cannot be installed under
            work = scratch.resolve()
        packages = toolchain.build_packages(Path("environment.yml"))
        prefix = toolchain.install(packages, work / "env")
        os.environ["PATH"] = f"{prefix}/bin:{os.environ['PATH']}"
        os.environ["CMAKE_EXECUTABLE"] = str(prefix / "bin/cmake")
        settings: Settings = {
            "build-dir": str(work / "cmake"),
            "cmake.define.CMAKE_PREFIX_PATH": str(prefix),
            "cmake.define.CMAKE_CXX_COMPILER": str(prefix / "bin/c++"),
            "cmake.define.Python_INCLUDE_DIR": str(_python_headers(work)),
            **(config_settings or {}),
        }
        # Written for the user's own compiler and libraries, as by an active conda environment.
        for variable in ("CXXFLAGS", "LDFLAGS", "CMAKE_ARGS", "CPATH", "LIBRARY_PATH"):
            os.environ.pop(variable, None)
        bare = scratch / scikit_build.build_wheel(name, settings, metadata_directory)
        return _with_libraries(bare, prefix, Path(wheel_directory))


def _on_system_packages() -> bool:
    return bool(os.environ.get("TENSORPATH_SYSTEM_PACKAGES"))


def _python_headers(work: Path) -> Path:
    """A system's own may be absent, or need others of its headers, which this compiler lacks."""
    own = Path(sysconfig.get_path("include"))
    if (own / "Python.h").exists() and not own.is_relative_to("/usr/include"):
        return own
    version = sysconfig.get_python_version()
    python = toolchain.install([f"python ={version}"], work / f"python{version}")
    return python / f"include/python{version}"


def _with_libraries(bare: Path, prefix: Path, destination: Path) -> str:
    def wheel(*arguments: str | Path) -> str:
        return subprocess.check_output([sys.executable, "-m", "wheel", *arguments], text=True)

    scratch = bare.parent / "bundled"
    wheel("unpack", bare, "--dest", scratch)
    (content,) = scratch.iterdir()
    libraries = bundling.bundle(content, content / "tensorpath/_program/lib")
    licences.collect(prefix, libraries, next(content.glob("*.dist-info")) / "licenses/bundled")
    major, minor = max(bundling.glibc_needed(content), toolchain.OLDEST_GLIBC)
    wheel("pack", content, "--dest-dir", destination)
    tag = f"manylinux_{major}_{minor}_{platform.machine()}"
    return wheel("tags", "--remove", "--platform-tag", tag, destination / bare.name).strip()
