"""Training in ReRAM processing-in-memory, simulated: its arithmetic, and what it would cost.

The arithmetic needs NumPy. Matrices may be PyTorch tensors, or anything that NumPy reads.
"""

import json
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from tensorpath import _arguments
from tensorpath._errors import InputError, InputWarning
from tensorpath._native import pim as _pim
from tensorpath._numerics import as_float32, as_matrix

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    _Array = NDArray[np.float32]

__all__ = ["Crossbars", "Simulation", "add", "matmul", "multiply", "simulate"]

_Value = bool | int | float | str


class Simulation:
    """It prints as the report of `tensorpath pim`, and `data` is that command's JSON."""

    def __init__(self, found: _pim.Simulation) -> None:
        self._found = found
        self.data: dict[str, Any] = json.loads(self.render("json"))

    def render(self, format: str = "text", *, all: bool = False) -> str:
        """What the command prints with `--format` and `--all`."""
        wanted = _arguments.text("format", format), _arguments.flag("all", all)
        return self._found.render(*wanted).decode(errors="replace")

    def __repr__(self) -> str:
        return self.render().rstrip("\n")


def simulate(
    paths: _arguments.Paths = (),
    settings: Mapping[str, _Value] | None = None,
    *,
    preset: str | None = None,
    config: _arguments.StrPath | None = None,
    sweep: Mapping[str, Iterable[_Value]] | None = None,
    shapes: Mapping[str, int | Iterable[int]] | None = None,
    steps: int | None = None,
) -> Simulation:
    """Costs a training step of an ONNX model or a profile. With no path, lists the settings.

    Args:
        settings: Such as {"batch": 128, "analog.adc_bits": 6}. They override `config`, a TOML
            file, and that overrides `preset`.
        sweep: For each key, the values to try. Every combination is costed.
        shapes: As for `tensorpath.check`.
        steps: How many training steps a profile holds, where that is inferred wrongly.
    """
    sweeps = []
    for key, values in _arguments.items("sweep", sweep):
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise _arguments.wrong_type(f"the sweep of {key}", "several values", values)
        sweeps.append(_arguments.text("sweep", f"{key}={','.join(map(str, values))}"))
    files, hardware = _arguments.paths("paths", paths), _hardware(settings, preset, config)
    stated = 0 if steps is None else _arguments.integer("steps", steps, 1)
    with _arguments.named_as_keywords():
        found = Simulation(
            _pim.simulate(files, hardware, sweeps, _arguments.shapes(shapes), stated)
        )
    for warning in found.data["warnings"]:
        warnings.warn(warning, InputWarning, stacklevel=2)
    return found


class Crossbars:
    """The analog module, holding one matrix. Its options are those of `simulate`.

    The seed fixes which cells are stuck, and all noise from then on.
    """

    def __init__(
        self,
        settings: Mapping[str, _Value] | None = None,
        *,
        preset: str | None = None,
        config: _arguments.StrPath | None = None,
        seed: int = 1,
    ) -> None:
        hardware = _hardware(settings, preset, config)
        self._bank = _pim.crossbars(hardware, _arguments.integer("seed", seed, 0, 2**64 - 1))
        self._outputs = 0
        self._lock = threading.Lock()

    def write(self, weights: object) -> None:
        """Weights, and inputs too, are scaled by a power of two to fill their bits, and rounded."""
        matrix = as_matrix("weights", weights)
        with self._lock:
            self._bank.write(matrix)
            self._outputs = matrix.shape[1]

    def multiply(self, inputs: object) -> "_Array":
        """`inputs @ weights`, through the DACs, the cells and the ADCs."""
        matrix = as_matrix("inputs", inputs)
        with self._lock:
            return self._bank.multiply(matrix, self._outputs)


def matmul(a: object, b: object, *, type: str = "bf16") -> "_Array":
    """`a @ b` on the digital module: NOR programs in bf16, fp16 or fp32, with pairwise sums."""
    return _pim.matmul(as_matrix("a", a), as_matrix("b", b), _arguments.text("type", type))


def multiply(a: object, b: object, *, type: str = "bf16") -> "_Array":
    """`a * b` on the digital module, with broadcasting."""
    return _on_pairs(_pim.multiply, a, b, type)


def add(a: object, b: object, *, type: str = "bf16") -> "_Array":
    """`a + b` on the digital module, with broadcasting."""
    return _on_pairs(_pim.add, a, b, type)


def _on_pairs(
    operation: "Callable[[_Array, _Array, str], _Array]", a: object, b: object, type: str
) -> "_Array":
    import numpy as np

    left, right = as_float32("a", a), as_float32("b", b)
    try:
        shape = np.broadcast_shapes(left.shape, right.shape)
    except ValueError:
        raise InputError(f"a has the shape {left.shape}, but b {right.shape}") from None
    left, right = (np.broadcast_to(side, shape).flatten()[None] for side in (left, right))
    return operation(left, right, _arguments.text("type", type)).reshape(shape)


@_arguments.named_as_keywords()
def _hardware(settings: object, preset: object, config: object) -> _pim.Hardware:
    return _pim.hardware(
        _arguments.text("preset", preset),
        b"" if config is None else _arguments.path("config", config),
        _arguments.texts(
            "settings", [f"{k}={v}" for k, v in _arguments.items("settings", settings)]
        ),
    )
