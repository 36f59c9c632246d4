"""Sets the eager model beside compiled ones, and keeps the fastest whose results hold."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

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
from ..report import Acceleration, Change
from . import agreement
from .layouts import first_line
from .progress import Progress
from .referee import Referee
from .step import Step
from .timing import LEAST_GAIN, Contender

WINNER = "compiled"
"""The referee's note of the ways that need be compiled on a later start: one, or none."""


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


class _Trials:
    def __init__(self, step: Step, boundary: Boundary) -> None:
        self.step, self.base = step, Patches(boundary=boundary)
        Variant(self.base).install(step.model)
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

    def add_again(self, ways: list[Way], progress: Progress) -> bool:
        """Whether they still serve, as the model's code may have changed since they won."""
        for way in progress.over("compiling", ways, len(ways)):
            self._add(self._call(way.with_ours), way)
        self.refused.clear()
        return len(self.sound) == len(ways)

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


def search_compiled(
    step: Step, referee: Referee, eager: Patches, report: Acceleration, progress: Progress
) -> tuple[Variant, Acceleration]:
    """`eager` and `report` are the outcome without compiling. It leaves any variant installed."""
    Variant(Patches()).install(step.model)
    plain = step.results()
    precision = eager.boundary.precision if eager.boundary else None
    trials = _Trials(step, Boundary(step.device.type, precision))
    earlier = referee.notes.pop(WINNER, None)
    if earlier is None or not trials.add_again([Way(*each) for each in earlier], progress):
        trials.add_each_way(progress)
    progress.stage("timing whole steps")

    variants = [Variant(eager), *trials.sound]
    before_us, *times = trials.times([Variant(Patches()), *variants], referee)
    timed = zip(times, variants, strict=True)
    after_us, best = min(timed, key=lambda pair: pair[0] * pair[1].handicap())
    if best.call and best.way and not best.way.graphs:
        best.call.replays.clear()
    if trials.has_compiled_each and (best.way or not earlier):
        referee.notes[WINNER] = [best.way] if best.way else []
    compiled = [
        Change((), str(each.way), each is best, "" if each is best else "no faster", before_us, us)
        for each, us in zip(trials.sound, times[1:], strict=True)
    ]
    if best.call is None:
        return best, dataclasses.replace(
            report, changes=(*report.changes, *compiled, *trials.refused)
        )

    changes = [
        change
        if not change.kept or change.description.startswith("autocast")
        else dataclasses.replace(change, kept=False, reason="compiling gains more")
        for change in report.changes
    ]
    warnings = report.warnings
    best.install(step.model)
    results = step.results(keep_dropout=True)
    if trials.is_random:
        warnings += (
            "compiled code draws other random numbers, as for dropout, so its results were only "
            "checked to be finite",
        )
    sensitivities = trials.agreement.sensitivities
    return best, dataclasses.replace(
        report,
        before_us=before_us,
        after_us=after_us,
        output_difference=math.nan
        if trials.is_random
        else agreement.difference(results.outputs, plain.outputs),
        gradient_difference=(
            agreement.difference(results.gradients, plain.gradients)
            if step.training and not trials.is_random
            else None
        ),
        output_sensitivity=sensitivities[0],
        gradient_sensitivity=sensitivities[1] if step.training else None,
        changes=(*compiled, *trials.refused, *changes),
        warnings=warnings,
    )
