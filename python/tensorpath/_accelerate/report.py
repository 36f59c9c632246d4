"""What accelerate tried, and what came of it."""

import dataclasses
import math
from collections.abc import Mapping

MOST_LINES = 12
LITTLE_GAIN = 1.2
SMALL_OPS = "norms, pointwise ops and copies"
CONVOLUTIONS = "convolutions"
SAVED_BY_FUSING = (0.1, 0.8)
"""Of the small ops' time and of the waiting for Python, at least and at most."""
SAVED_BY_LAYOUT = 0.4
"""Of channels-first convolutions' time at most, which includes transposing and the bias."""


def format_time(microseconds: float) -> str:
    for unit, size in (("s", 1e6), ("ms", 1e3)):
        if microseconds >= 0.9995 * size:
            return f"{microseconds / size:.3g} {unit}"
    return f"{microseconds:.3g} us"


def compiling_gains(
    step_us: float, us_by_kind: Mapping[str, float], changed_layout: bool
) -> tuple[float, float]:
    """The least and the most that compiling is likely to speed a step up."""
    whole_us = max(step_us, sum(us_by_kind.values()))
    fusable_us = us_by_kind.get(SMALL_OPS, 0) + whole_us - sum(us_by_kind.values())
    least_us, most_us = (share * fusable_us for share in SAVED_BY_FUSING)
    most_us += 0 if changed_layout else SAVED_BY_LAYOUT * us_by_kind.get(CONVOLUTIONS, 0)
    return whole_us / (whole_us - least_us), whole_us / (whole_us - most_us)


def _shares(step_us: float, us_by_kind: Mapping[str, float]) -> str:
    whole_us = max(step_us, sum(us_by_kind.values()))
    parts = {**us_by_kind, "waiting for Python": whole_us - sum(us_by_kind.values())}
    ranked = sorted(parts.items(), key=lambda pair: -pair[1])
    return ", ".join(f"{kind} {us / whole_us:.0%}" for kind, us in ranked if us > whole_us / 100)


def advice_on(
    speedup: float,
    step_us: float,
    us_by_kind: Mapping[str, float],
    changed_layout: bool,
    device_type: str,
) -> tuple[str, ...]:
    """`us_by_kind` is empty after compiling."""
    lines = []
    if us_by_kind:
        lines.append(f"The step is now about: {_shares(step_us, us_by_kind)}.")
        least, most = compiling_gains(step_us, us_by_kind, changed_layout)
        lines.append(
            f"compile=True would probably make it {least:.1f} to {most:.1f} times as fast again, "
            "if the model compiles whole."
            if most >= LITTLE_GAIN
            else "compile=True would probably add little."
        )
    if speedup < LITTLE_GAIN:
        tool = (
            "run `tensorpath record -- python SCRIPT`"
            if device_type == "cuda"
            else "run a step inside `with tensorpath.profile(model=model):`"
        )
        lines.append(f"To see which lines take the time, and what would help, {tool}.")
    return tuple(lines)


def _one_line(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


@dataclasses.dataclass(frozen=True)
class Change:
    """One change that was tried. Its times are for all its layers, in one step."""

    layers: tuple[str, ...]
    """Their names in named_modules(). Empty for a change to the whole model."""
    description: str
    kept: bool
    reason: str
    """Why it was not kept."""
    before_us: float | None
    after_us: float | None

    def __str__(self) -> str:
        where = "whole model" if not self.layers else self.layers[0] or "the layer"
        if len(self.layers) > 1:
            where += f" and {len(self.layers) - 1} more"
        before, after = (
            "-" if time is None else format_time(time) for time in (self.before_us, self.after_us)
        )
        line = f"{before:>8} -> {after:<8}  {where}: {self.description}"
        return _one_line(line if self.kept else f"{line}; {self.reason}")


@dataclasses.dataclass(frozen=True, repr=False)
class Acceleration:
    """The outcome of one call of accelerate. It prints as a report."""

    device: str
    training: bool
    """Whether a step is forward and backward, or forward alone."""
    before_us: float
    after_us: float
    """The same as before_us if nothing was kept."""
    output_difference: float
    """From the plain model on the example, relative, in the 2-norm. NaN if it cannot be told."""
    gradient_difference: float | None
    output_sensitivity: float
    """How far the plain model's outputs move if its layers round otherwise."""
    gradient_sensitivity: float | None
    changes: tuple[Change, ...]
    warnings: tuple[str, ...]
    advice: tuple[str, ...] = ()
    """Where the time is now, and what else may help."""
    recalled: bool = False
    """Whether the choices rest on an earlier run's times. before_us and after_us are this run's."""

    @property
    def speedup(self) -> float:
        return self.before_us / self.after_us

    def __repr__(self) -> str:
        step = "Forward and backward" if self.training else "Inference"
        kept = [change for change in self.changes if change.kept]
        head = f"{step} on {self.device}: {format_time(self.before_us)}"
        if kept:
            lines = [f"{head} -> {format_time(self.after_us)}, {self.speedup:.2f} times as fast"]
            for name, difference, sensitivity in (
                ("Outputs", self.output_difference, self.output_sensitivity),
                ("Gradients", self.gradient_difference, self.gradient_sensitivity),
            ):
                if difference is not None and not math.isnan(difference):
                    lines.append(
                        f"{name} differ by {difference:.1e}; "
                        f"rounding alone moves the plain model's by {sensitivity:.1e}"
                    )
        else:
            lines = [f"{head}. No change paid, so the model is as it was."]
        left = [change for change in self.changes if not change.kept]
        for title, changes, most in (("Kept", kept, MOST_LINES), ("Not kept", left, 4)):
            if changes:
                lines += ["", title, *map(str, changes[:most])]
            if len(changes) > most:
                lines.append(f"  and {len(changes) - most} more in .changes")
        if self.recalled:
            lines.append(
                "The choices rest on an earlier run's times; retime=True times them again."
            )
        lines += [f"warning: {_one_line(text)}" for text in self.warnings]
        return "\n".join([*lines, "", *self.advice] if self.advice else lines)
