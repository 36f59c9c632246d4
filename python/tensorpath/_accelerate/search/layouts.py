"""The best replacement for each site, with the model as written or channels-last."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

from torch import nn

from ..boundary import Boundary, vetted_classes
from ..layers.call import Replacement
from ..patch import Entry, Patches, Table
from ..report import Change
from .candidates import Candidates, candidates_for
from .referee import Referee
from .sites import Site
from .step import Step
from .timing import Times

LEAST_SHARE = 0.005
"""Of the step. No replacement for a site that takes less would be noticed."""

LAUNCH_PRICES = (0.1, 1.0, 10.0)
"""The kernel time that a replacement must save for each unit of time that it adds on the host.
Which is right depends on whether the host keeps ahead of the GPU, so the whole step decides."""

FUSED = {
    "batch norm": "batch norm folded in",
    "relu": "ReLU fused",
    "leaky_relu": "leaky ReLU fused",
    "silu": "SiLU fused",
}


def first_line(error: Exception) -> str:
    line, _, _ = str(error).strip().partition("\n")
    return f"{type(error).__name__}: {line}"


@dataclasses.dataclass
class Trial:
    candidates: Candidates
    baseline: Times
    tried: Replacement | None = None
    times: Times | None = None
    failure: str = ""

    @property
    def site(self) -> Site:
        return self.candidates.site

    @property
    def weight_us(self) -> float:
        return self.baseline.us * self.site.count

    def loss(self, price: float) -> str:
        """Why what was tried is not used; empty if it is."""
        if self.times is None or not self.times.beats(self.baseline):
            return self.failure or "no clear gain"
        added_us = self.times.launch_us - self.baseline.launch_us
        if self.baseline.us - self.times.us < price * added_us:
            return "too little gain for its longer launch"
        return ""


class Layout:
    def __init__(
        self,
        step: Step,
        referee: Referee,
        sites: Sequence[Site],
        step_us: float,
        boundary: Boundary,
        regions: Sequence[nn.Module] = (),
    ) -> None:
        """Channels-last inside `regions`, and as written elsewhere."""
        self.step, self.referee, self.boundary, self.regions = step, referee, boundary, regions
        self.trials = []
        for site in sites:
            candidates = candidates_for(site, referee, self._changes_layout(site))
            (baseline,) = self._race(site, [candidates.baseline], rounds=1)
            self.trials.append(Trial(candidates, baseline))
        heavy = [trial for trial in self.trials if trial.weight_us >= LEAST_SHARE * step_us]
        self.heavy = sorted(heavy, key=lambda trial: -trial.weight_us)

    def _changes_layout(self, site: Site) -> bool:
        return bool(self.regions) and site.in_region and site.is_image

    def _race(self, site: Site, entries: Sequence[Replacement | None], rounds: int) -> list[Times]:
        channels_last = self._changes_layout(site)
        contenders = functools.partial(site.contenders, self.step, channels_last, entries)
        subject = site.number, site.call, channels_last, entries
        return self.referee.times(subject, contenders, rounds, kernels=True)

    def decide(self, trial: Trial) -> None:
        trial.times = None
        try:
            trial.tried = trial.candidates.best()
            if trial.tried is not None:
                pair = [trial.candidates.baseline, trial.tried]
                trial.baseline, trial.times = self._race(trial.site, pair, rounds=5)
        except RuntimeError as error:  # such as too little memory
            trial.failure = first_line(error)

    def prices(self) -> list[float]:
        """One for each set of replacements that LAUNCH_PRICES leads to."""
        sets = {tuple(t.loss(price) for t in self.trials): price for price in LAUNCH_PRICES[::-1]}
        return list(sets.values())

    def patches(self, price: float) -> Patches:
        tables: dict[nn.Module, Table] = {}
        # Where two sites make the same call of one layer, the heavier decides.
        for trial in sorted(self.trials, key=lambda trial: -trial.weight_us):
            replacement = trial.candidates.baseline if trial.loss(price) else trial.tried
            layouts = None if self._changes_layout(trial.site) else trial.site.layouts
            entry = Entry(trial.site.call, self.step.training, replacement, layouts)
            for layer in trial.site.members:
                tables[layer] = tables.get(layer, Table(trial.site.describe, ())).offered([entry])
        inner = {
            region: Boundary(self.boundary.device_type, None, True, vetted_classes(region))
            for region in self.regions
        }
        own = inner.pop(self.step.model, self.boundary)
        return Patches(tables, dataclasses.replace(own, precision=self.boundary.precision), inner)

    def changes(self, price: float, as_written: "Layout", overruled: str) -> Iterator[Change]:
        """A winner is set against its layers as written, and a loser against what beat it."""
        for trial, plain in zip(self.trials, as_written.trials, strict=True):
            if trial.tried is not None:
                site, loss = trial.site, trial.loss(price)
                yield Change(
                    layers=tuple(site.members.values()),
                    description=", ".join(
                        [trial.tried.description(), *(FUSED[name] for name in site.call.chain)]
                    ),
                    kept=not (loss or overruled),
                    reason=overruled if overruled and not trial.loss(0) else loss,
                    before_us=trial.weight_us if loss else plain.weight_us,
                    after_us=None if trial.times is None else trial.times.us * site.count,
                )
