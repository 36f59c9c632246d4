"""How a call reaches its kernel: through Python at first, and from then on in C++ alone."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tensorpath._native import kernels

HAS_QUICK_CALLS = torch.__version__ >= "2.11"
"""Whether C++ runs the calls that it has seen before."""

_ARGUMENT_TYPES = ("Tensor", "Tensor?", "str", "SymInt[]", "float")
"""As Argument in torch_operator.cpp."""

_library = torch.library.Library("tensorpath", "DEF")  # type: ignore[no-untyped-call, unused-ignore]


def _current_stream(device: torch.device) -> int:
    # As torch.compile's own code does; torch.cuda.current_stream() takes as long as a launch.
    return torch._C._cuda_getCurrentRawStream(device.index) if device.type == "cuda" else 0


def start(
    launch: kernels.Launch,
    given: Sequence[Tensor | None],
    fitted: Sequence[Tensor | None],
    *results: Tensor,
) -> None:
    """`given` are all the operator's tensors, and `fitted` the same as the kernels take them."""
    device, size = results[0].device, launch.scratch_bytes
    scratch = torch.empty(size, dtype=torch.uint8, device=device) if size else None
    tensors = *fitted, *results, scratch
    launch.run(
        [0 if each is None else each.data_ptr() for each in tensors], _current_stream(device)
    )
    if all(map(operator.is_, given, fitted)):
        kernels.may_repeat(launch)


def _declare(name: str, schema: str, results: Callable[..., Any]) -> Any:
    torch.library.define(f"tensorpath::{name}", schema, lib=_library)
    torch.library.register_fake(f"tensorpath::{name}", results, lib=_library)
    return getattr(torch.ops.tensorpath, name).default


def define(
    name: str, schema: str, run: Callable[..., Any], results: Callable[..., Any], *devices: str
) -> tuple[Any, Callable[..., Any]]:
    """The operator, and a function for calling it. With that an error keeps its class, which for
    lack of memory callers go by.

    Not torch.library.custom_op, whose checks on each call cost more than a small kernel."""
    declared = _declare(name, schema, results)
    if not HAS_QUICK_CALLS:
        torch.library.impl(f"tensorpath::{name}", devices, run, lib=_library)
        return declared, declared
    parameters, returned = schema[1:].split(") -> ")
    count = returned.count("Tensor")

    def twin(*arguments: Any) -> Any:
        try:
            return run(*arguments)
        except Exception as error:  # the stable interface would pass it on without its message
            kernels.has_failed(str(error))
            return torch.empty(0) if count == 1 else (torch.empty(0),) * count

    def call(*arguments: Any) -> Any:
        try:
            return declared(*arguments)
        except RuntimeError:
            return run(*arguments)

    _declare(f"{name}_in_python", schema, results)
    torch.library.impl(f"tensorpath::{name}_in_python", devices, twin, lib=_library)
    types = [_ARGUMENT_TYPES.index(each.split()[0]) for each in parameters.split(", ")]
    keys = [device.upper() for device in devices]
    kernels.register_operator(torch._C.__file__, name, types, count, keys)
    return declared, call


def define_composite(name: str, schema: str, run: Callable[..., Any]) -> Any:
    """One that autograd and compilers see through. A graph with a plain function is not cached."""
    torch.library.define(f"tensorpath::{name}", schema, lib=_library)
    torch.library.impl(f"tensorpath::{name}", "CompositeImplicitAutograd", run, lib=_library)
    return getattr(torch.ops.tensorpath, name).default
