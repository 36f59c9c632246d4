"""A model with its input, and the step that a user would run."""

import contextlib
import copy
import dataclasses
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import tensorpath
import torch
from torch import Tensor, nn


@dataclasses.dataclass(frozen=True)
class Workload:
    model: nn.Module
    inputs: Any
    """A tuple of arguments, or a dictionary of them."""
    autocast: torch.dtype | None = None

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    def twin(self) -> "Workload":
        return dataclasses.replace(self, model=copy.deepcopy(self.model))

    def context(self) -> contextlib.AbstractContextManager[Any]:
        return torch.autocast(self.device.type, self.autocast, enabled=self.autocast is not None)

    def accelerate(self) -> tuple[tensorpath.Acceleration, float]:
        """With the defaults. Gives its report, and the seconds that it took."""
        start = time.perf_counter()
        with self.context():
            tensorpath.accelerate(self.model, self.inputs)
        report = tensorpath.acceleration(self.model)
        assert report is not None
        return report, time.perf_counter() - start

    def output(self) -> Tensor:
        with self.context(), torch.set_grad_enabled(self.model.training):
            if isinstance(self.inputs, Mapping):
                output = self.model(**self.inputs)
            else:
                output = self.model(*self.inputs)
        first: Tensor = next(iter(output.values())) if isinstance(output, Mapping) else output
        return first

    def step(self) -> Callable[[], object]:
        if not self.model.training:
            return self.output
        optimizer = torch.optim.SGD(self.model.parameters(), 1e-6)

        def train() -> None:
            optimizer.zero_grad()
            torch.autograd.backward(self.output().mean())
            optimizer.step()

        return train


def median_ms(
    steps: Mapping[str, Callable[[], object]], device: torch.device, rounds: int
) -> dict[str, float]:
    """By the wall clock, with the sides taking turns."""
    samples: dict[str, list[float]] = {name: [] for name in steps}
    for turn in range(-3, rounds):
        for name in reversed(list(steps)) if turn % 2 else steps:
            start = time.perf_counter()
            steps[name]()
            if device.type == "cuda":
                torch.cuda.synchronize()
            if turn >= 0:
                samples[name].append((time.perf_counter() - start) * 1e3)
    return {name: statistics.median(times) for name, times in samples.items()}


def relative_error(found: list[Tensor], exact: list[Tensor]) -> float:
    pairs = zip(found, exact, strict=True)
    error = sum(float((a.float() - b.float()).square().sum()) for a, b in pairs)
    return float((error / sum(float(b.float().square().sum()) for b in exact)) ** 0.5)
