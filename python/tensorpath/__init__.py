"""Finds the work that missed the matrix units, says why, fixes it, and proves the gain.

    print(tensorpath.explain("step.pt.trace.json"))

The public names are those of this module, `tensorpath.schema` and `tensorpath.pim`.
"""

import importlib.util
from typing import TYPE_CHECKING

# Without the names that need PyTorch, so that `import *` works where that is absent.
__all__ = [
    "Check",
    "Comparison",
    "Convolution",
    "Error",
    "HardwareError",
    "InputError",
    "InputWarning",
    "Profile",
    "Report",
    "check",
    "convolve",
    "diff",
    "emulate_matmul",
    "explain",
    "pim",
    "profile",
    "schema",
]

if TYPE_CHECKING:
    from tensorpath import pim, schema
    from tensorpath._accelerate import Acceleration as Acceleration
    from tensorpath._accelerate import Change as Change
    from tensorpath._accelerate import accelerate as accelerate
    from tensorpath._accelerate import acceleration as acceleration
    from tensorpath._accelerate import restore as restore
    from tensorpath._accelerate.compiler import backend as backend
    from tensorpath._commands import check, diff, explain
    from tensorpath._convolution import Convolution, convolve
    from tensorpath._errors import Error, HardwareError, InputError, InputWarning
    from tensorpath._numerics import emulate_matmul
    from tensorpath._profiling import Profile, profile
    from tensorpath._results import Check, Comparison, Report

    __version__: str
else:
    # Each is imported on first use. That keeps PyTorch optional, and OpenMP out of the `tensorpath`
    # command: under OMP_PROC_BIND, loading it would bind a recorded program to one core.
    _NAMES = {
        "_accelerate": ("Acceleration", "Change", "accelerate", "acceleration", "restore"),
        "_accelerate.compiler": ("backend",),
        "_commands": ("check", "diff", "explain"),
        "_convolution": ("Convolution", "convolve"),
        "_errors": ("Error", "HardwareError", "InputError", "InputWarning"),
        "_native": ("__version__",),
        "_numerics": ("emulate_matmul",),
        "_profiling": ("Profile", "profile"),
        "_results": ("Check", "Comparison", "Report"),
    }

    _OF_TORCH = (*_NAMES["_accelerate"], *_NAMES["_accelerate.compiler"])

    def __getattr__(name: str) -> object:
        if name in ("pim", "schema"):
            return importlib.import_module(f"tensorpath.{name}")
        if name in _OF_TORCH and not _has_torch():
            raise ModuleNotFoundError(f"tensorpath.{name} needs PyTorch", name="torch")
        for module, names in _NAMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"tensorpath.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'tensorpath' has no attribute {name!r}")

    def __dir__() -> list[str]:
        # help() and completion fetch whatever is listed.
        special = [name for name in globals() if name.startswith("__")]
        return [*special, *__all__, *(_OF_TORCH if _has_torch() else ())]

    def _has_torch() -> bool:
        return importlib.util.find_spec("torch") is not None
