"""Chooses a layout, and keeps the changes only if the whole step gains and its results hold."""

import contextlib
import dataclasses
import functools
from collections.abc import Sequence

import torch

from .. import patch
from ..boundary import OWN_FORWARD, Boundary, can_have_boundary
from ..layers import convolution
from ..occasion import ElementCounts
from ..operators.dispatch import HAS_QUICK_CALLS
from ..patch import Patches
from ..report import Acceleration, Change
from . import agreement, flows
from .layouts import LAUNCH_PRICES, Layout, first_line
from .planning import Planner
from .referee import Referee, device_name
from .regions import regions_of
from .sites import observe
from .step import Results, Step
from .timing import Contender, Times

TUNED_SHARE = 0.03
"""Of the step. A pass that takes more gets the seconds that tuning costs."""
HOPELESS = 1.5
"""A precision that by itself makes the step this many times as slow is only emulated."""
WOULD_SHOW = "a hook, or code such as view(), could see it"


@dataclasses.dataclass
class Outcome:
    patches: Patches
    changes: list[Change]
    before_us: float
    after_us: float
    sensitivities: list[float]
    convolutions: list[str]
    """The texts of those of ours that it uses."""


def _contenders(step: Step, variants: Sequence[Patches]) -> list[Contender]:
    step.rewind()
    return [Contender(step, functools.partial(patch.install, step.model, v)) for v in variants]


def _outline(patches: Patches) -> object:
    """What tells them from a model's other patches."""
    boundary = patches.boundary
    return (
        [table.entries for table in patches.tables.values()],
        patches.changes_layout(),
        boundary and (boundary.precision, boundary.flow and boundary.flow.kernels.chosen),
    )


def _race(
    step: Step, referee: Referee, variants: Sequence[Patches], rounds: int = 5
) -> list[Times]:
    contenders = functools.partial(_contenders, step, variants)
    return referee.times(list(map(_outline, variants)), contenders, rounds)


def _breaks_the_other_mode(step: Step) -> str:
    return f"it breaks {'eval' if step.model.training else 'train'}() mode"


class _Search:
    """At one precision."""

    def __init__(
        self, step: Step, planner: Planner, referee: Referee, base: Boundary, layouts: bool
    ) -> None:
        self.step, self.planner, self.referee = step, planner, referee
        self.base = Patches(boundary=base)
        patch.install(step.model, self.base)
        step.rewind()
        regions = regions_of(step.model) if layouts else []
        sites = observe(step, regions)
        self.agreement = agreement.Agreement(step, agreement.roundings_at(sites))
        self.first_us = self.step_us = _race(step, referee, [self.base], rounds=3)[0].us
        self.layouts = [Layout(step, referee, sites, self.step_us, base)]
        self.changes: list[Change] = []
        self.other_mode: agreement.Agreement | None = None
        self.region_names: tuple[str, ...] = ()
        self.may_fuse = layouts and not step.training
        channels_first = [
            site
            for site in sites
            if site.describe is convolution.describe and site.is_image and not site.is_channels_last
        ]
        if layouts and channels_first:
            inside = {layer for site in channels_first if site.in_region for layer in site.members}
            regions = [region for region in regions if not inside.isdisjoint(region.modules())]
            if not regions:
                reason = WOULD_SHOW if can_have_boundary(step.model) else OWN_FORWARD
                self._note_layout(reason, None, None)
                return
            named = step.model.named_modules()
            self.region_names = tuple(name for name, each in named if name and each in regions)
            # Where the plain model fails in the other mode too, there is nothing to break.
            with contextlib.suppress(Exception), step.in_the_other_mode():
                self.other_mode = agreement.Agreement(step, agreement.roundings_at(sites))
            self.layouts.append(Layout(step, referee, sites, self.step_us, base, regions))

    def run(self) -> Outcome:
        self._drop_broken_layout()
        trials = [(layout, trial) for layout in self.layouts for trial in layout.heavy]
        trials.sort(key=lambda pair: -pair[1].weight_us)
        self.planner.make((p for _, trial in trials for p in trial.candidates.drafts()), False)
        for layout, trial in self.planner.progress.over("timing layers", trials, len(trials)):
            if self.planner.has_time():
                layout.decide(trial)
        self.planner.progress.stage("choosing the layout")
        layout = self._faster_layout()
        fusion = self._fusion_that_beats(layout)
        if fusion is None:
            self._refine(layout)
        else:
            fusion.tune(TUNED_SHARE * self.step_us)
        self.planner.progress.stage("timing whole steps")
        return self._judge(layout, fusion)

    def _fusion_that_beats(self, layout: Layout) -> flows.FlowSearch | None:
        if not (self.may_fuse and self.planner.has_time()):
            return None
        self.planner.progress.stage("following the data flow")
        loss = flows.obstacle_in(self.step.model)
        if not loss:
            try:
                fusion = flows.FlowSearch(self.step, self.planner, self.referee, self.base)
                if not fusion.has_convolutions():
                    return None
                fusion.draft()
                loss = self._fault_in(self.base.with_boundary(flow=fusion.flow(LAUNCH_PRICES[-1])))
            except Exception as error:  # whatever the user's code raises
                loss = first_line(error)
            finally:
                patch.install(self.step.model, self.base)
        if loss:
            if any(trial.site.describe is convolution.describe for trial in layout.trials):
                self.changes.append(Change((), flows.DESCRIPTION, False, loss, None, None))
            return None
        by_layer = layout.patches(self._best_price(layout))
        prices = fusion.prices()
        fused = [by_layer.with_boundary(flow=fusion.flow(price)) for price in prices]
        before, *times = _race(self.step, self.referee, [by_layer, *fused])
        after, fusion.price = min(zip(times, prices, strict=True), key=lambda pair: pair[0].us)
        patch.install(self.step.model, self.base)
        if not after.beats(before):
            self.changes.append(
                Change((), flows.DESCRIPTION, False, "no clear gain", before.us, after.us)
            )
            return None
        self.step_us = after.us
        return fusion

    def _best_price(self, layout: Layout) -> float:
        prices = layout.prices()
        if len(prices) < 2:
            return prices[0]
        times = _race(self.step, self.referee, [layout.patches(price) for price in prices])
        patch.install(self.step.model, self.base)
        return min(zip((each.us for each in times), prices, strict=True))[1]

    def _fault_in(self, patches: Patches) -> str:
        patch.install(self.step.model, patches)
        try:
            if not patches.changes_layout():
                return self.agreement.fault_in(self.step.results())
            return self._layout_fault(self.agreement) or self._fault_in_the_other_mode()
        except Exception as error:  # whatever the user's code raises, such as a view() that fails
            return first_line(error)
        finally:
            patch.install(self.step.model, self.base)

    def _layout_fault(self, expected: agreement.Agreement) -> str:
        results = self.step.results()
        if agreement.shows_layout(results, expected.plain):
            return "it would show in an output or a gradient"
        if self.step.strided_leftovers() > expected.strided_leftovers:
            return "it would show in a tensor that the model keeps"
        return expected.fault_in(results)

    def _fault_in_the_other_mode(self) -> str:
        if self.other_mode is None:
            return ""
        with contextlib.suppress(Exception), self.step.in_the_other_mode():
            if not self._layout_fault(self.other_mode):
                return ""
        return _breaks_the_other_mode(self.step)

    def _note_layout(self, loss: str, before: float | None, after: float | None) -> None:
        change = Change(self.region_names, "channels-last", not loss, loss, before, after)
        self.changes.append(change)

    def _drop_broken_layout(self) -> None:
        if len(self.layouts) < 2:
            return
        if fault := self._fault_in(self.layouts[1].patches(LAUNCH_PRICES[0])):
            self._note_layout(fault, None, None)
            self.layouts.pop()

    def _faster_layout(self) -> Layout:
        if len(self.layouts) < 2:
            return self.layouts[0]
        if fault := self._fault_in(self.layouts[1].patches(LAUNCH_PRICES[0])):
            self._note_layout(fault, None, None)
            return self.layouts[0]
        written, last = _race(
            self.step, self.referee, [each.patches(self._best_price(each)) for each in self.layouts]
        )
        patch.install(self.step.model, self.base)
        wins = last.beats(written)
        self._note_layout("" if wins else "no clear gain", written.us, last.us)
        self.step_us = (last if wins else written).us
        return self.layouts[wins]

    def _refine(self, layout: Layout) -> None:
        wanted = [(t, t.candidates.refinements(TUNED_SHARE * self.step_us)) for t in layout.heavy]
        self.planner.make((text for _, texts in wanted for text in texts), tuned=True)
        for trial, texts in wanted:
            if texts:
                layout.decide(trial)

    def _with_fallbacks(self, patches: Patches, price: float) -> Patches:
        """For the calls in which the layout would show, as to a hook that is added later."""
        written = self.layouts[0].patches(price)
        if self._fault_in(written):
            return patches
        tables = {
            layer: table.offered(written.tables[layer].entries)
            for layer, table in patches.tables.items()
        }
        return dataclasses.replace(patches, tables=tables)

    def _judge(self, layout: Layout, fusion: flows.FlowSearch | None) -> Outcome:
        price = self._best_price(layout)
        patches = layout.patches(price)
        loss = self._fault_in(patches)
        if loss:
            patches = self.base
        elif layout.regions:
            patches = self._with_fallbacks(patches, price)
        replacements = [e.replacement for table in patches.tables.values() for e in table.entries]
        texts = [
            text
            for each in replacements
            if isinstance(each, convolution.Convolution)
            for text in each.ours
            if text
        ]
        flow = fusion and fusion.flow(fusion.price)
        if fusion and flow and not self._fault_in(self.base.with_boundary(flow=flow)):
            # The layers' replacements stay, for the calls that it does not serve.
            patches, texts = patches.with_boundary(flow=flow), texts + fusion.texts(fusion.price)
        else:
            fusion = None
        if any(replacements) or fusion or layout.boundary.precision is not None:
            before, after = self.referee.final_times(_contenders(self.step, [Patches(), patches]))
        else:
            before = after = Times([self.first_us])
        pays = after.beats(before)
        if not pays and not loss:
            loss = "no clear gain in the whole step"
        if pays and fusion:
            loss = loss or "fusing by data flow gains more"
        changes = [
            dataclasses.replace(change, kept=False, reason=loss) if change.kept and loss else change
            for change in self.changes
        ]
        changes += sorted(
            layout.changes(price, self.layouts[0], loss),
            key=lambda change: (change.after_us or 0) - (change.before_us or 0),
        )
        if fusion:
            whole = Change((), flows.DESCRIPTION, pays, "" if pays else loss, before.us, after.us)
            changes = [whole, *(fusion.changes(fusion.price) if pays else ()), *changes]
        if not pays:
            # PyTorch is noted as the winner, so that these calls take nothing from the other mode.
            tables = {
                layer: dataclasses.replace(
                    table, entries=tuple(e._replace(replacement=None) for e in table.entries)
                )
                for layer, table in patches.tables.items()
            }
            patches = Patches(tables, Boundary(self.step.device.type))
        elif after.launch_us > 0 and can_have_boundary(self.step.model):
            # The plain step shrinks with its input, and the host's part of ours does not.
            occasion, elements = self.step.occasion()
            share = after.launch_us / before.us if after.launch_us > before.launch_us else 0
            least = ElementCounts({occasion: int(elements * min(share, 1))})
            patches = patches.with_boundary(least_elements=least)
        after_us = after.us if pays else before.us
        sensitivities = self.agreement.sensitivities
        return Outcome(patches, changes, before.us, after_us, sensitivities, texts if pays else [])


def _results_in_the_other_mode(step: Step, patches: Patches) -> Results | None:
    patch.install(step.model, patches)
    with contextlib.suppress(Exception), step.in_the_other_mode():
        return step.results()
    return None


def autocast_to(precision: torch.dtype | None) -> str:
    return f"autocast to {'bf16' if precision == torch.bfloat16 else 'fp16'}"


def _try_precision(step: Step, referee: Referee, boundary: Boundary, plain: Results) -> Change:
    """By itself. It counts as kept if it is worth a search."""
    name = autocast_to(boundary.precision)
    if not can_have_boundary(step.model):
        return Change((), name, False, OWN_FORWARD, None, None)
    patch.install(step.model, Patches(boundary=boundary))
    try:
        results = step.results()
    except RuntimeError as error:  # some ops refuse autocast
        return Change((), name, False, first_line(error), None, None)
    if fault := agreement.fault_in_kind(results, plain):
        return Change((), name, False, fault, None, None)
    if (expected := _results_in_the_other_mode(step, Patches())) is not None:
        found = _results_in_the_other_mode(step, Patches(boundary=boundary))
        if found is None or agreement.fault_in_kind(found, expected):
            return Change((), name, False, _breaks_the_other_mode(step), None, None)
    before, after = _race(step, referee, [Patches(), Patches(boundary=boundary)])
    kept = after.us < HOPELESS * before.us
    return Change((), name, kept, "" if kept else "no gain", before.us, after.us)


def search(
    step: Step, planner: Planner, referee: Referee, precision: torch.dtype | None, layouts: bool
) -> tuple[Patches, Acceleration]:
    """It leaves the model with any of the patches that it tried."""
    planner.progress.stage("measuring the model")
    plain = step.results()
    outcome, first = None, []
    if precision is not None:
        boundary = Boundary(step.device.type, precision)
        first = [_try_precision(step, referee, boundary, plain)]
        if first[0].kept:
            outcome = _Search(step, planner, referee, boundary, layouts).run()
            if outcome.after_us == outcome.before_us:
                outcome, first = (
                    None,
                    [dataclasses.replace(first[0], kept=False, reason="no clear gain")],
                )
    outcome = outcome or _Search(step, planner, referee, Boundary(step.device.type), layouts).run()

    planner.make_for_other_sizes(outcome.convolutions)
    patch.install(step.model, outcome.patches)
    results = step.results()
    warnings = []
    if planner.refusals:
        warnings.append(f"{len(planner.refusals)} plans failed; the first: {planner.refusals[0]}")
    if planner.cut_short:
        warnings.append(f"not everything was tried within time_limit={planner.seconds:g}")
    if outcome.convolutions and step.device.type == "cuda" and not HAS_QUICK_CALLS:
        warnings.append(
            f"PyTorch {torch.__version__} calls our kernels through Python; "
            "2.11 or later launches them faster"
        )
    return outcome.patches, Acceleration(
        device=device_name(step.device),
        training=step.training,
        before_us=outcome.before_us,
        after_us=outcome.after_us,
        output_difference=agreement.difference(results.outputs, plain.outputs),
        gradient_difference=(
            agreement.difference(results.gradients, plain.gradients) if step.training else None
        ),
        output_sensitivity=outcome.sensitivities[0],
        gradient_sensitivity=outcome.sensitivities[1] if step.training else None,
        changes=(*first, *outcome.changes),
        warnings=tuple(warnings),
    )
