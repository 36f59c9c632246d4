"""Makes a PyTorch model faster in place, with the changes that pay on this machine."""

import dataclasses
import itertools
import sys
import weakref
from typing import Literal, TypeVar

import torch
from torch import nn

if torch.__version__ < "2.7":
    raise ImportError(f"tensorpath.accelerate needs PyTorch 2.7 or later, not {torch.__version__}")

from . import compiled_call, patch
from .report import Acceleration, Change, advice_on
from .search.breakdown import time_by_kind
from .search.planning import Planner
from .search.progress import progress_line
from .search.referee import Referee
from .search.step import Step
from .search.whole_model import search

__all__ = ["Acceleration", "Change", "accelerate", "acceleration", "restore"]

Model = TypeVar("Model", bound=nn.Module)

_PRECISIONS = {None: None, "bf16": torch.bfloat16, "fp16": torch.float16}
_reports: weakref.WeakKeyDictionary[nn.Module, Acceleration] = weakref.WeakKeyDictionary()


def _unwrapped(model: nn.Module) -> nn.Module:
    """The module inside torch.compile's, DDP's and DataParallel's wrappers."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    if isinstance(model, (nn.parallel.DistributedDataParallel, nn.DataParallel)):
        return _unwrapped(model.module)
    inner = model._modules.get("_orig_mod")
    return model if inner is None else _unwrapped(inner)


def _refuse_unless_timeable(model: nn.Module) -> None:
    if isinstance(model, torch.jit.ScriptModule):
        raise TypeError("a TorchScript module has no layers to replace; accelerate the eager model")
    if any(map(nn.parameter.is_lazy, itertools.chain(model.parameters(), model.buffers()))):
        raise ValueError("the model has lazy layers; run it once before accelerate")
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return
    for module in model.modules():
        # Each rank times for as long as it needs, so collectives inside the model would hang.
        sharded = type(module).__name__.startswith(("FSDP", "FullySharded")) or any(
            type(parameter).__name__ == "DTensor" for parameter in module.parameters(recurse=False)
        )
        if sharded or isinstance(module, nn.SyncBatchNorm):
            raise ValueError(
                f"{type(module).__name__} waits for other ranks; call accelerate before sharding "
                "the model or converting it to SyncBatchNorm"
            )


def accelerate(
    model: Model,
    example_inputs: object,
    *,
    precision: Literal["bf16", "fp16"] | None = None,
    layouts: bool = True,
    compile: bool = False,
    time_limit: float = 300,
    retime: bool = False,
    verbose: bool = True,
) -> Model:
    """Times replacements for the model's layers on an example, and keeps those that pay.

    Call it as the model will be called: in its train() or eval() mode, and inside the same
    torch.autocast. Call it again to add another shape or mode. It returns the same model.

    example_inputs: one argument, a tuple of arguments, or a dictionary of keyword arguments.
    precision: lets an fp32 model run under autocast to this type, if that pays.
    layouts: whether tensors inside the model may become channels-last.
    compile: also try torch.compile, with and without our kernels, and CUDA graphs.
    time_limit: the seconds after which no further replacement is tried.
    retime: time everything, even if an earlier run left its times for such a model on disk.
    verbose: whether to print the report to standard error, and on a terminal the progress.
    """
    inner = _unwrapped(model)
    if not isinstance(precision, str | None) or precision not in _PRECISIONS:
        raise ValueError(f'precision must be "bf16", "fp16" or None, not {precision!r}')
    if not isinstance(time_limit, int | float) or not time_limit > 0:
        raise ValueError(f"time_limit must be a number of seconds over 0, not {time_limit!r}")
    if compile and (hasattr(model, "_orig_mod") or compiled_call.is_compiled_by_the_user(inner)):
        raise ValueError("the model is compiled already; pass the plain one with compile=True")
    if compile and isinstance(model, nn.DataParallel):
        raise ValueError("DataParallel cannot copy a compiled model; use DistributedDataParallel")
    _refuse_unless_timeable(inner)
    step = Step(inner, example_inputs)
    is_fp32 = all(p.dtype == torch.float32 for p in inner.parameters() if p.is_floating_point())
    if precision is not None and (step.autocast is not None or not is_fp32):
        raise ValueError("precision is for an fp32 model outside autocast; this one has its own")

    patches, call = patch.installed(inner), compiled_call.installed(inner)
    try:
        patch.remove(inner)
        compiled_call.install(inner, None)
        referee = Referee(step, (precision, layouts), retime)
        dtype, us_by_kind, fastest_call = _PRECISIONS[precision], {}, None
        with progress_line(verbose) as progress, step.undone_afterwards():

            def search_eager() -> tuple[patch.Patches, Acceleration]:
                planner = Planner(step.device, time_limit, progress)
                # Compiled parts would be compiled again for each variant.
                with torch.compiler.set_stance("force_eager"):
                    return search(step, planner, referee, dtype, layouts)

            if compile:
                from .search.compiling import search_compiled  # which loads Inductor

                best, report = search_compiled(step, referee, search_eager, dtype, progress)
                found, fastest_call = best.patches, best.call
            else:
                found, report = search_eager()
                with torch.compiler.set_stance("force_eager"):
                    us_by_kind = time_by_kind(step)
        if fastest_call:
            patches, call = found, fastest_call
        else:
            if call:
                undone = "The model is no longer compiled, as an earlier accelerate had left it."
                report = dataclasses.replace(report, warnings=(*report.warnings, undone))
            earlier = patches if layouts else patch.without_layouts(patches)
            patches, call = patch.merged(earlier, found), None
    finally:
        patch.install(inner, patches)
        compiled_call.install(inner, call)
    referee.close(has_paid=report.speedup > 1)
    changed_layout = found.changes_layout() or bool(found.boundary and found.boundary.flow)
    advice = advice_on(
        report.speedup, report.after_us, us_by_kind, changed_layout, step.device.type
    )
    recalled = report.recalled or referee.recalls
    report = _reports[inner] = dataclasses.replace(report, advice=advice, recalled=recalled)
    if verbose:
        print(report, file=sys.stderr)
    return model


def acceleration(model: nn.Module) -> Acceleration | None:
    """The report of the last accelerate on this model, or None."""
    return _reports.get(_unwrapped(model))


def restore(model: Model) -> Model:
    """Undoes accelerate, and returns the same model. Its weights stay as training left them."""
    inner = _unwrapped(model)
    patch.remove(inner)
    for module in inner.modules():
        compiled_call.install(module, None)
        _reports.pop(module, None)
    return model
