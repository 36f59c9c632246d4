"""What accelerate tried, and what came of it."""

import dataclasses
import math

MOST_LINES = 12
LITTLE_GAIN = 1.2


def format_time(microseconds: float) -> str:
    for unit, size in (("s", 1e6), ("ms", 1e3)):
        if microseconds >= 0.9995 * size:
            return f"{microseconds / size:.3g} {unit}"
    return f"{microseconds:.3g} us"


def what_else_to_try(device_type: str, has_compiled: bool) -> str:
    """It runs no profiler itself, which would slow every later launch of the process."""
    tool = (
        "run `tensorpath record -- python SCRIPT`"
        if device_type == "cuda"
        else "run a step inside `with tensorpath.profile(model=model):`"
    )
    advice = f"To see where the time goes, and what would help, {tool}."
    return advice if has_compiled else f"{advice}\ncompile=True also tries torch.compile."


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
        return "\n".join(lines + [f"warning: {_one_line(text)}" for text in self.warnings])
