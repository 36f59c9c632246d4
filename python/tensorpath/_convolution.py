"""Convolution on any DLPack tensor."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar, cast

from tensorpath import _arguments
from tensorpath._convolution_call import Call, call_of
from tensorpath._convolution_problem import ACTIVATIONS, NORMS, PADDING_MODES, PER, TUNINGS, Pass
from tensorpath._errors import InputError
from tensorpath._libraries import uncompiled
from tensorpath._tensors import Shape

Array = TypeVar("Array")
Sizes = int | Sequence[int]
Activation = Literal["relu", "leaky_relu", "silu", "gelu", "snake"]

_CHOICES = {
    "tuning": TUNINGS,
    "input_activation": ACTIVATIONS,
    "activation": ACTIVATIONS,
    "padding_mode": PADDING_MODES,
    "norm": NORMS,
    "output_layout": (None, "channels_first", "channels_last"),
}


def _check_choice(name: str, value: object, choices: Sequence[str | None]) -> None:
    if value not in choices:
        raise InputError(f"{name} is {value!r}, not one of {', '.join(map(str, choices))}")


@uncompiled
def convolve(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    stride: Sizes = 1,
    padding: Sizes | Literal["same", "valid"] = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    relu: bool = False,
    channels_last: bool = False,
    tf32: bool = False,
) -> Array:
    """PyTorch's conv1d, conv2d or conv3d, on arrays of any library. See `Convolution`."""
    layer = Convolution(
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
        relu=relu,
        channels_last=channels_last,
        tf32=tf32,
    )
    return layer(input, weight, bias)


@dataclass(frozen=True, kw_only=True)
class Convolution:
    """A layer's settings, with PyTorch's meanings. Call it with an input, a weight and a bias.

    Arrays are of NumPy, PyTorch, CuPy, JAX or anything else with DLPack, and the result is of the
    first one's kind. The CPU takes float32 and bfloat16, and an NVIDIA GPU float16, bfloat16 and
    TF32. They must be dense, and all channels-first or all channels-last in memory. The first call
    with a new shape times the candidates, and can take seconds.

    A call also runs a whole block, in this order: `skip` or `cached`, `scale` and `shift`,
    `input_activation`, `upsampling`, the padding, the convolution, the bias, `residual`, `norm`
    and `activation`. The arrays for those steps are passed to the call by name.

    Attributes:
        padding_after: If it is not the same as `padding`.
        relu: Apply ReLU, after the bias.
        channels_last: The shapes are [batch, spatial..., channels] and [out, taps..., in]. This is
            not for PyTorch's channels_last, which keeps the usual shapes and is seen by itself.
        tf32: Let a GPU multiply float32 with 10 bits of precision, as it has no other way here.
        tuning: How many candidates to time.
        strict: Only our kernels, without Winograd: the tightest error bound.
        repeatable: On the CPU, the same bits on every run and any number of threads.
        any_size: The first call prepares for every batch and spatial size. No later one waits.
        input_activation: "snake" needs `input_snake`: float32 of [frequency, gain][channels].
        upsampling: Repeat each pixel so often.
        norm: Over each pixel's channels. It needs `norm_weight`, and may have `norm_bias`.
        activation: "snake" needs `snake`.
        slope: Of a leaky ReLU on either side.
        output_layout: In memory, if it is not the input's.
    """

    stride: Sizes = 1
    padding: Sizes | Literal["same", "valid"] = 0
    padding_after: Sizes | None = None
    dilation: Sizes = 1
    groups: int = 1
    transposed: bool = False
    output_padding: Sizes = 0
    relu: bool = False
    channels_last: bool = False
    tf32: bool = False
    tuning: Literal["none", "quick", "thorough"] = "quick"
    strict: bool = False
    repeatable: bool = False
    any_size: bool = False
    input_activation: Activation | None = None
    upsampling: Sizes = 1
    padding_mode: Literal["zeros", "reflect", "replicate"] = "zeros"
    norm: Literal["rms", "layer"] | None = None
    epsilon: float = 1e-5
    activation: Activation | None = None
    slope: float = 0.01
    output_layout: Literal["channels_first", "channels_last"] | None = None

    def __post_init__(self) -> None:
        def keep_as_tuple(name: str, least: int) -> None:
            object.__setattr__(self, name, _arguments.integers(name, getattr(self, name), least))

        keep_as_tuple("stride", 1)
        keep_as_tuple("dilation", 1)
        keep_as_tuple("upsampling", 1)
        keep_as_tuple("output_padding", 0)
        if self.padding_after is not None:
            keep_as_tuple("padding_after", 0)
        if not isinstance(self.padding, str):
            keep_as_tuple("padding", 0)
        elif self.padding not in ("same", "valid"):
            raise InputError(f"padding is {self.padding!r}, not 'same', 'valid' or sizes")
        elif self.padding_after is not None:
            raise InputError(f"padding={self.padding!r} cannot go with padding_after")
        if self.padding == "same" and (self.transposed or set(cast(Shape, self.stride)) != {1}):
            raise InputError("padding='same' needs a stride of 1, and is not for transposed layers")
        object.__setattr__(self, "groups", _arguments.integer("groups", self.groups, 1))
        for name in (
            "transposed",
            "relu",
            "channels_last",
            "tf32",
            "strict",
            "repeatable",
            "any_size",
        ):
            _arguments.flag(name, getattr(self, name))
        for name, choices in _CHOICES.items():
            _check_choice(name, getattr(self, name), choices)
        for name in ("epsilon", "slope"):
            value = getattr(self, name)
            if not isinstance(value, int | float) or not math.isfinite(value):
                raise InputError(f"{name} is {value!r}, not a finite number")

    @uncompiled
    def __call__(
        self, input: Array, weight: Array, bias: Array | None = None, **steps: Array | None
    ) -> Array:
        """`steps` are skip, cached, scale, shift, input_snake, residual, norm_weight, norm_bias and
        snake. The bias, skip, cached and residual have the input's type, and the others float32.
        """
        with self._forward(input, weight, bias, steps) as call:
            return cast(Array, call.run()[0])

    @uncompiled
    def with_statistics(
        self,
        input: Array,
        weight: Array,
        bias: Array | None = None,
        *,
        per: Literal["batch", "sample"],
        **steps: Array | None,
    ) -> tuple[Array, Array, Array]:
        """The output, and each channel's mean and biased variance in it, for the next norm.

        Those are float32, of [batch, channels] per sample and of [channels] per batch.
        """
        _check_choice("per", per, PER[1:])
        with self._forward(input, weight, bias, steps, per) as call:
            output, statistics = call.run()
            return output, statistics[0], statistics[1]

    @uncompiled
    def input_gradient(self, output_gradient: Array, weight: Array, input_shape: Sizes) -> Array:
        """The gradient by the input."""
        shape = _arguments.integers("input_shape", input_shape, 1)
        arrays = {"output_gradient": output_gradient, "weight": weight}
        with call_of(self, Pass.INPUT_GRADIENT, arrays, {}, shape) as call:
            return cast(Array, call.run()[0])

    @uncompiled
    def gradient_through(
        self, output_gradient: Array, weight: Array, input: Array, **steps: Array | None
    ) -> tuple[Array, Array | None, Array | None]:
        """The gradients by the input, `scale` and `shift`, through `input_activation`."""
        arrays = {"output_gradient": output_gradient, "weight": weight, "input": input}
        with call_of(self, Pass.INPUT_GRADIENT, arrays, steps) as call:
            gradient, sums = call.run()
            return (gradient, None, None) if sums is None else (gradient, sums[1], sums[0])

    @uncompiled
    def weight_gradient(
        self, input: Array, output_gradient: Array, weight_shape: Sizes, **steps: Array | None
    ) -> Array:
        """The gradient by the weight."""
        shape = _arguments.integers("weight_shape", weight_shape, 1)
        arrays = {"input": input, "output_gradient": output_gradient}
        with call_of(self, Pass.WEIGHT_GRADIENT, arrays, steps, shape) as call:
            return cast(Array, call.run()[0])

    @uncompiled
    def explain(
        self,
        input: Array,
        weight: Array,
        bias: Array | None = None,
        *,
        per: Literal["batch", "sample"] | None = None,
        **steps: Array | None,
    ) -> str:
        """A table of the candidates for this call: each one's time, or why it declined."""
        _check_choice("per", per, PER)
        with self._forward(input, weight, bias, steps, per) as call:
            return call.plan().explain()

    def _forward(
        self,
        input: Array,
        weight: Array,
        bias: Array | None,
        steps: dict[str, Array | None],
        per: str | None = None,
    ) -> contextlib.AbstractContextManager[Call]:
        arrays = {"input": input, "weight": weight} | ({} if bias is None else {"bias": bias})
        return call_of(self, Pass.FORWARD, arrays, steps, statistics=per)


Convolution.__module__ = "tensorpath"
