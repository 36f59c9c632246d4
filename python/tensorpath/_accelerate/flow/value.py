"""The result of one op, which is computed when it is first needed."""

import abc
from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch import Tensor

from ..operators.problem import Sizes


class Step(Protocol):
    """An op on one value, which a kernel may take along."""

    def run(self, x: Tensor) -> Tensor:
        """By PyTorch, into new memory."""


class Head(abc.ABC):
    """An op that holds its own input, and whose kernel takes steps along."""

    @abc.abstractmethod
    def run_with(self, steps: Sequence[Step]) -> tuple[Tensor, int]:
        """The result after the first few of them, and how many those are."""


class Value:
    """Its tensor may have any strides, and is never written to."""

    __slots__ = (
        "depth",
        "dtype",
        "holder",
        "op",
        "readers",
        "shape",
        "source",
        "strides",
        "tensor",
    )

    def __init__(
        self,
        shape: Sizes,
        strides: Sizes,
        dtype: torch.dtype,
        tensor: Tensor | None = None,
        op: Head | Step | None = None,
        source: "Value | None" = None,
    ) -> None:
        self.shape, self.dtype = shape, dtype
        self.strides = strides
        """As the model sees them."""
        self.tensor, self.op, self.source = tensor, op, source
        """It has either its tensor, or the op that makes it."""
        self.holder: Callable[[], object] | None = None
        """A weak reference to the model's tensor."""
        self.readers = 0
        self.depth: int = 0 if source is None or source.op is None else source.depth + 1
        if source is not None:
            source.readers += 1

    def is_private(self) -> bool:
        """Whether only one step will ever read it, so that it need not be written to memory."""
        return (
            self.op is not None
            and self.readers == 1
            and (self.holder is None or self.holder() is None)
        )

    def made_by(self, kind: type) -> "Value | None":
        """The value that it is still to be made of, by such a step."""
        return self.source if type(self.op) is kind else None

    def computed(self, device_type: str) -> Tensor:
        if self.tensor is None:
            if torch.is_grad_enabled() or torch.is_autocast_enabled(device_type):
                # Its types were settled when it was put off.
                with torch.no_grad(), torch.autocast(device_type, enabled=False):
                    return self.computed(device_type)
            self.tensor = self._compute(device_type)
            self.op = self.source = None
        return self.tensor

    def _compute(self, device_type: str) -> Tensor:
        first = self
        steps: list[Step] = []
        while first.source is not None and (first is self or first.is_private()):
            steps.insert(0, first.op)  # type: ignore[arg-type]
            first = first.source
        if isinstance(first.op, Head) and (first is self or first.is_private()):
            x, taken = first.op.run_with(steps)
        else:
            x, taken = first.computed(device_type), 0
        for step in steps[taken:]:
            x = step.run(x)
        return x
