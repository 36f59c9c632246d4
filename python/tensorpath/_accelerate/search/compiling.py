"""Sets the eager model beside compiled ones, and keeps the fastest whose results hold."""

import dataclasses
import functools
import math
import time
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .. import compiled_call, patch
from ..boundary import Boundary
from ..compiled_call import CompiledCall
from ..compiler import backend
from ..patch import Patches
from ..report import Acceleration, Change
from . import agreement
from .layouts import first_line
from .progress import Progress
from .referee import Referee
from .step import Step
from .timing import LEAST_GAIN, Contender

HOST_BOUND_SHARE = 0.5
"""If launching takes less of a step, CUDA graphs cannot gain much."""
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


def _roundings(step: Step) -> dict[nn.Module, float]:
    """A compiler may round otherwise in any layer, whatever its class."""
    found = {}

    def note(layer: nn.Module, args: object, output: object) -> None:
        if isinstance(output, Tensor) and output.is_floating_point():
            found[layer] = agreement.rounding_of(output.dtype, output.device.type)

    leaves = [each for each in step.model.modules() if next(each.children(), None) is None]
    step.results(lambda: (leaf.register_forward_hook(note) for leaf in leaves))
    return found


class _Trials:
    def __init__(self, step: Step, boundary: Boundary) -> None:
        self.step, self.base = step, Patches(boundary=boundary)
        Variant(self.base).install(step.model)
        self.is_random = step.draws_random_numbers()
        self.agreement = agreement.Agreement(step, _roundings(step))
        self.sound: list[Variant] = []
        self.refused: list[Change] = []

    def add_each_way(self, progress: Progress) -> None:
        for with_ours in progress.over("compiling", (True, False), 2):
            self.add(Way(with_ours, graphs=False))
        if self._graphs_may_pay():
            for with_ours in progress.over("compiling CUDA graphs", (True, False), 2):
                self.add(Way(with_ours, graphs=True))

    def add_again(self, ways: list[Way], progress: Progress) -> bool:
        """Whether they still serve, as the model's code may have changed since they won."""
        for way in progress.over("compiling", ways, len(ways)):
            if not way.graphs or self._keeps_nothing():
                self.add(way)
        self.refused.clear()
        return len(self.sound) == len(ways)

    def add(self, way: Way) -> None:
        call = CompiledCall(self.step.model, backend if way.with_ours else "inductor", way.graphs)
        variant = Variant(self.base, call, way)
        variant.install(self.step.model)
        try:
            # CUDA graphs are recorded on the second call, and replayed from the third.
            calls = 3 if way.graphs else 1
            results = [self.step.results(keep_dropout=True) for _ in range(calls)][-1]
            if self.is_random:
                fault = agreement.fault_in_kind(results, self.agreement.plain)
            else:
                fault = self.agreement.fault_in(results)
        except Exception as error:  # whatever the compiler raises
            fault = first_line(error)
        if fault:
            self.refused.append(Change((), str(way), False, fault, None, None))
        else:
            self.sound.append(variant)

    def _keeps_nothing(self) -> bool:
        """Which the replay of a CUDA graph could overwrite."""
        Variant(self.base).install(self.step.model)
        return not self.step.keeps_tensors()

    def _graphs_may_pay(self) -> bool:
        if self.step.device.type != "cuda" or self.step.training or not self.sound:
            return False
        if not self._keeps_nothing():
            return False
        self.sound[0].install(self.step.model)
        torch.cuda.synchronize()
        start = time.perf_counter()
        self.step()
        launched = time.perf_counter()
        torch.cuda.synchronize()
        return launched - start > HOST_BOUND_SHARE * (time.perf_counter() - start)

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
    after_us, best = min(zip(times, variants, strict=True), key=lambda pair: pair[0])
    if after_us * LEAST_GAIN > times[0]:
        best = variants[0]
    if not trials.refused and (best.way or not earlier):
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
