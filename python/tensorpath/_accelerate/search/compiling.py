"""Sets the eager model beside compiled ones, and keeps the fastest whose results hold."""

import dataclasses
import functools
import math
import time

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
from .step import Step
from .timing import LEAST_GAIN, Contender, race

HOST_BOUND_SHARE = 0.5
"""If launching takes less of a step, CUDA graphs cannot gain much."""
FINAL_ROUNDS = 10


@dataclasses.dataclass(frozen=True)
class Variant:
    patches: Patches
    call: CompiledCall | None = None
    description: str = ""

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

    def add(self, with_ours: bool, graphs: bool) -> None:
        parts = ["torch.compile", "our kernels" * with_ours, "CUDA graphs" * graphs]
        call = CompiledCall(self.step.model, backend if with_ours else "inductor", graphs)
        variant = Variant(self.base, call, ", ".join(filter(None, parts)))
        variant.install(self.step.model)
        try:
            # CUDA graphs are recorded on the second call, and replayed from the third.
            results = [self.step.results(keep_dropout=True) for _ in range(3 if graphs else 1)][-1]
            if self.is_random:
                fault = agreement.fault_in_kind(results, self.agreement.plain)
            else:
                fault = self.agreement.fault_in(results)
        except Exception as error:  # whatever the compiler raises
            fault = first_line(error)
        if fault:
            self.refused.append(Change((), variant.description, False, fault, None, None))
        else:
            self.sound.append(variant)

    def graphs_may_pay(self) -> bool:
        """Only for inference that leaves nothing behind which a replay could overwrite."""
        if self.step.device.type != "cuda" or self.step.training or not self.sound:
            return False
        Variant(self.base).install(self.step.model)
        if self.step.keeps_tensors():
            return False
        self.sound[0].install(self.step.model)
        torch.cuda.synchronize()
        start = time.perf_counter()
        self.step()
        launched = time.perf_counter()
        torch.cuda.synchronize()
        return launched - start > HOST_BOUND_SHARE * (time.perf_counter() - start)

    def times(self, variants: list[Variant], rounds: int) -> list[float]:
        self.step.rewind()
        installs = [functools.partial(each.install, self.step.model) for each in variants]
        contenders = [Contender(self.step, install) for install in installs]
        return [each.us for each in race(contenders, self.step.device, rounds)]


def search_compiled(
    step: Step, eager: Patches, report: Acceleration, progress: Progress
) -> tuple[Variant, Acceleration]:
    """`eager` and `report` are the outcome without compiling. It leaves any variant installed."""
    Variant(Patches()).install(step.model)
    plain = step.results()
    precision = eager.boundary.precision if eager.boundary else None
    trials = _Trials(step, Boundary(step.device.type, precision))
    for with_ours in progress.over("compiling", (True, False), 2):
        trials.add(with_ours, graphs=False)
    if trials.graphs_may_pay():
        for with_ours in progress.over("compiling CUDA graphs", (True, False), 2):
            trials.add(with_ours, graphs=True)
    progress.stage("timing whole steps")

    variants = [Variant(eager), *trials.sound]
    before_us, *times = trials.times([Variant(Patches()), *variants], FINAL_ROUNDS)
    after_us, best = min(zip(times, variants, strict=True), key=lambda pair: pair[0])
    if after_us * LEAST_GAIN > times[0]:
        best = variants[0]
    compiled = [
        Change(
            (), each.description, each is best, "" if each is best else "no faster", before_us, us
        )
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
