"""Sets the eager model beside compiled ones, and keeps the fastest whose results hold."""

import dataclasses
import math
from collections.abc import Callable

import torch

from ..patch import Patches
from ..report import Acceleration, Change
from . import agreement
from .progress import Progress
from .referee import Referee, device_name
from .step import Step
from .timing import LEAST_GAIN
from .ways import Trials, Variant, Way
from .whole_model import autocast_to

Outcome = tuple[Variant, Acceleration]


def _report_on(
    trials: Trials, best: Variant, before_us: float, after_us: float, changes: tuple[Change, ...]
) -> Acceleration:
    step = trials.step
    Variant(Patches()).install(step.model)
    plain = step.results()
    best.install(step.model)
    results = step.results(keep_dropout=True)
    compares_gradients = step.training and not trials.is_random
    other_numbers = (
        "compiled code draws other random numbers, as for dropout, so its results were only "
        "checked to be finite"
    )
    return Acceleration(
        device=device_name(step.device),
        training=step.training,
        before_us=before_us,
        after_us=after_us,
        output_difference=(
            math.nan if trials.is_random else agreement.difference(results.outputs, plain.outputs)
        ),
        gradient_difference=(
            agreement.difference(results.gradients, plain.gradients) if compares_gradients else None
        ),
        output_sensitivity=trials.agreement.sensitivities[0],
        gradient_sensitivity=trials.agreement.sensitivities[1] if step.training else None,
        changes=changes,
        warnings=(other_numbers,) * trials.is_random,
    )


def _as_before(
    step: Step, referee: Referee, way: Way, precision: torch.dtype | None
) -> Outcome | None:
    """None if it no longer serves, as the model's code may have changed since it won."""
    trials = Trials(step, precision)
    if not trials.add_only(way):
        return None
    (variant,) = trials.sound
    before_us, after_us = trials.times([Variant(Patches()), variant], referee)
    if after_us * LEAST_GAIN > before_us:
        return None
    changes = [Change((), str(way), True, "", before_us, after_us)]
    if precision is not None:
        changes.append(Change((), autocast_to(precision), True, "", None, None))
    report = _report_on(trials, variant, before_us, after_us, tuple(changes))
    return variant, dataclasses.replace(report, recalled=True)


def _fastest(trials: Trials, referee: Referee, eager: Patches, report: Acceleration) -> Outcome:
    """`eager` and `report` are the outcome without compiling."""
    variants = [Variant(eager), *trials.sound]
    before_us, *times = trials.times([Variant(Patches()), *variants], referee)
    timed = zip(times, variants, strict=True)
    after_us, best = min(timed, key=lambda pair: pair[0] * pair[1].handicap())
    compiled = [
        Change((), str(each.way), each is best, "" if each is best else "no faster", before_us, us)
        for each, us in zip(trials.sound, times[1:], strict=True)
    ] + trials.refused
    if best.call is None or best.way is None:
        # The headline comes from the same race as the lines below it.
        if report.speedup == 1:
            report = dataclasses.replace(report, before_us=before_us, after_us=before_us)
        elif after_us < before_us:
            report = dataclasses.replace(report, before_us=before_us, after_us=after_us)
        return best, dataclasses.replace(report, changes=(*compiled, *report.changes))
    if not best.way.graphs:
        best.call.replays.clear()
    others = [
        change
        if not change.kept or change.description.startswith("autocast")
        else dataclasses.replace(change, kept=False, reason="compiling gains more")
        for change in report.changes
    ]
    found = _report_on(trials, best, before_us, after_us, (*compiled, *others))
    return best, dataclasses.replace(found, warnings=report.warnings + found.warnings)


def search_compiled(
    step: Step,
    referee: Referee,
    search_eager: Callable[[], tuple[Patches, Acceleration]],
    precision: torch.dtype | None,
    progress: Progress,
) -> Outcome:
    """It leaves any variant installed."""
    earlier = referee.earlier_winner()
    if "way" in earlier:
        progress.stage("compiling")
        used = precision if earlier["autocast"] else None
        if outcome := _as_before(step, referee, Way(*earlier["way"]), used):
            return outcome
        Variant(Patches()).install(step.model)
    eager, report = search_eager()
    if earlier.get("eager") and report.speedup > 1:
        lost = Change((), "torch.compile", False, "no faster in an earlier run", None, None)
        changes = (lost, *report.changes)
        return Variant(eager), dataclasses.replace(report, changes=changes, recalled=True)

    used = eager.boundary.precision if eager.boundary else None
    trials = Trials(step, used)
    trials.add_each_way(progress)
    progress.stage("timing whole steps")
    best, report = _fastest(trials, referee, eager, report)
    winner = {"way": best.way, "autocast": used is not None} if best.way else {"eager": True}
    referee.keep_winner(winner if trials.has_compiled_each else {})
    return best, report
