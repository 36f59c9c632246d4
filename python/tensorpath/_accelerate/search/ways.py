"""The ways to compile a model, and whether each gives its results."""

import dataclasses
import functools
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch._inductor.compile_fx import compile_fx

from .. import compiled_call, patch
from ..boundary import Boundary
from ..compiled_call import CompiledCall
from ..compiler import backend
from ..compiler.fallback import or_uncompiled
from ..layers.transforms import OwnMode
from ..patch import Patches
from ..replay import CALLS_BEFORE_RECORDING
from ..report import Change
from . import agreement
from .layouts import first_line
from .progress import Progress
from .referee import Referee
from .step import Step
from .timing import LEAST_GAIN, Contender


class Way(NamedTuple):
    with_ours: bool
    graphs: bool

    def __str__(self) -> str:
        parts = ["torch.compile", "our kernels" * self.with_ours, "CUDA graphs" * self.graphs]
        return ", ".join(filter(None, parts))


@dataclasses.dataclass(frozen=True)
class Variant:
    patches: Patches
    call: CompiledCall | None = None
    way: Way | None = None

    def install(self, model: nn.Module) -> None:
        patch.install(model, self.patches)
        compiled_call.install(model, self.call)
        if self.call and self.way:
            self.call.replays.enabled = self.way.graphs

    def handicap(self) -> float:
        """Compiling must clearly pay for its pauses, and CUDA graphs for their memory."""
        return LEAST_GAIN ** (0 if self.way is None else 1 + self.way.graphs)


def _roundings(step: Step) -> dict[nn.Module, float]:
    """A compiler may round otherwise in any layer, whatever its class."""
    found = {}

    def note(layer: nn.Module, args: object, output: object) -> None:
        if isinstance(output, Tensor) and output.is_floating_point():
            found[layer] = agreement.rounding_of(output.dtype, output.device.type)

    leaves = [each for each in step.model.modules() if next(each.children(), None) is None]
    step.results(lambda: (leaf.register_forward_hook(note) for leaf in leaves))
    return found


class _Calls(OwnMode):
    def __init__(self) -> None:
        super().__init__()
        self.names: set[str] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.names.add(getattr(func, "__name__", ""))
        return func(*args, **kwargs or {})


def _has_work_for_our_kernels(step: Step) -> bool:
    calls = _Calls()
    step.results(lambda: [calls])
    return any(name.startswith(("conv", "group_norm", "instance_norm")) for name in calls.names)


class Trials:
    def __init__(self, step: Step, precision: torch.dtype | None) -> None:
        self.step, self.base = step, Patches(boundary=Boundary(step.device.type, precision))
        Variant(self.base).install(step.model)
        step.rewind()
        self.is_random = step.draws_random_numbers()
        self.agreement = agreement.Agreement(step, _roundings(step))
        self.sound: list[Variant] = []
        self.refused: list[Change] = []
        self.has_compiled_each = True

    def add_each_way(self, progress: Progress) -> None:
        Variant(self.base).install(self.step.model)
        sides = (True, False) if _has_work_for_our_kernels(self.step) else (False,)
        for with_ours in progress.over("compiling", sides, len(sides)):
            call = self._call(with_ours)
            if not self._add(call, Way(with_ours, graphs=False)):
                self.has_compiled_each = False
            elif self.step.device.type == "cuda":
                self._add(call, Way(with_ours, graphs=True))

    def add_only(self, way: Way) -> bool:
        return self._add(self._call(way.with_ours), way)

    def _call(self, with_ours: bool) -> CompiledCall:
        compiler: Any = backend if with_ours else compile_fx
        return CompiledCall(self.step.model, or_uncompiled(compiler), self.step.device)

    def _add(self, call: CompiledCall, way: Way) -> bool:
        variant = Variant(self.base, call, way)
        variant.install(self.step.model)
        try:
            for _ in range(1 + CALLS_BEFORE_RECORDING * way.graphs):
                results = self.step.results(keep_dropout=True)
                self.step()  # another graph, if the model's first call sets an attribute
            if way.graphs and not call.replays.has_recordings():
                fault = next(iter(call.replays.obstacles), "no call could be recorded")
            elif self.is_random:
                fault = agreement.fault_in_kind(results, self.agreement.plain)
            else:
                fault = self.agreement.fault_in(results)
        except Exception as error:  # whatever the compiler raises
            fault = first_line(error)
        if fault:
            self.refused.append(Change((), str(way), False, fault, None, None))
        else:
            self.sound.append(variant)
        return not fault

    def times(self, variants: list[Variant], referee: Referee) -> list[float]:
        self.step.rewind()
        installs = [functools.partial(each.install, self.step.model) for each in variants]
        contenders = [Contender(self.step, install) for install in installs]
        return [each.us for each in referee.final_times(contenders)]
