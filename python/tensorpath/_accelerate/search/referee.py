"""Holds a search's races, and keeps their times on disk, so that a second start need not.

Only times and a choice are kept. Results are checked on every start, and so is the final gain.
"""

import functools
import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from tensorpath import _native

from .. import structure
from ..layers.convolution import switches
from .step import Step
from .timing import Contender, Times, race

FINAL_ROUNDS = 10
CONFIRMING_ROUNDS = 5


@functools.cache
def code_hash() -> str:
    package = Path(__file__).parents[1]
    sources = b"".join(path.read_bytes() for path in sorted(package.rglob("*.py")))
    return hashlib.sha256(sources + _native.__version__.encode()).hexdigest()


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    return f"{threads} CPU thread{'s' * (threads > 1)}"


def _digest(subject: object) -> str:
    return hashlib.sha256(repr(subject).encode()).hexdigest()


def _circumstances(step: Step) -> tuple[object, ...]:
    """All that a time may depend on, beside what is timed. The weights' values are not in it."""
    cudnn: Any = torch.backends.cudnn
    tensors = [*step.model.parameters(), *structure.tensors_in(step.example)]
    return (
        (code_hash(), torch.__version__, torch.version.cuda, _native.kernels.cpu_name()),
        (device_name(step.device), step.training, step.autocast, switches(), cudnn.benchmark),
        [(name, type(each).__qualname__) for name, each in step.model.named_modules()],
        [(each.shape, each.dtype, each.requires_grad) for each in tensors],
    )


class Referee:
    def __init__(self, step: Step, options: object, retime: bool) -> None:
        self.device = step.device
        self._key = f"accelerate {_digest((_circumstances(step), options))}"
        self._retime = retime
        self.notes = self._kept(self._key)
        """What JSON can hold."""
        self.recalls = bool(self.notes)
        self.final_rounds = CONFIRMING_ROUNDS if self.recalls else FINAL_ROUNDS

    def _kept(self, key: str) -> dict[str, Any]:
        text = None if self._retime else _native.kernels.find_in_cache(key)
        kept: dict[str, Any] = json.loads(text or "{}")
        return kept

    def earlier_winner(self) -> dict[str, Any]:
        """Among eager and compiled. It is kept apart from the times, which compile=False shares."""
        return self._kept(f"{self._key} winner")

    def keep_winner(self, winner: dict[str, Any]) -> None:
        _native.kernels.keep_in_cache(f"{self._key} winner", json.dumps(winner))

    def times(
        self,
        subject: object,
        contenders: Callable[[], Sequence[Contender]],
        rounds: int,
        *,
        kernels: bool = False,
    ) -> list[Times]:
        """The repr of `subject` must tell the contenders from any others, in every process."""
        name = _digest((subject, rounds))
        if name not in self.notes:
            self.notes[name] = race(contenders(), self.device, rounds, kernels=kernels)
        return [Times(*each) for each in self.notes[name]]

    def final_times(self, contenders: Sequence[Contender]) -> list[Times]:
        return race(contenders, self.device, self.final_rounds)

    def close(self, has_paid: bool) -> None:
        """A search that found nothing may have met a busy machine, so the next starts afresh."""
        if has_paid or self.recalls:
            _native.kernels.keep_in_cache(self._key, json.dumps(self.notes if has_paid else {}))
