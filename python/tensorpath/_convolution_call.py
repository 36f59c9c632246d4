"""One pass of a convolution: checks its arrays against each other, and runs it."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from tensorpath import _native
from tensorpath._convolution_problem import Pass, Steps, Task, joined, plan_of, problem_of, split
from tensorpath._errors import InputError
from tensorpath._libraries import Library, library_of
from tensorpath._tensors import FLOAT32, Dense, Operand, Shape, device_name

if TYPE_CHECKING:
    from tensorpath._convolution import Convolution

_OPERANDS = (("input", "weight"), ("output_gradient", "weight"), ("input", "output_gradient"))
"""Of each pass."""
_FLOATS = ("scale", "shift", "input_snake", "norm_weight", "norm_bias", "snake")
_BEFORE = ("skip", "cached", "scale", "shift", "input_snake")
_STEPS = ((*_BEFORE, "residual", "norm_weight", "norm_bias", "snake"), _BEFORE[2:], _BEFORE)
"""The arrays that each pass takes by name."""


@contextlib.contextmanager
def call_of(
    layer: "Convolution",
    pass_: Pass,
    operands: Mapping[str, object],
    steps: Mapping[str, object],
    shape: Shape = (),
    statistics: str | None = None,
) -> Iterator["Call"]:
    """With the first array's device current. `shape` is the result's, where no array has it."""
    if unknown := [name for name in steps if name not in _STEPS[pass_]]:
        raise TypeError(f"this pass takes no {unknown[0]}, only {', '.join(_STEPS[pass_])}")
    arrays = dict(operands) | {name: array for name, array in steps.items() if array is not None}
    first, *others = libraries = [library_of(name, array) for name, array in arrays.items()]
    for other in others:
        if other.gpu != first.gpu:
            raise InputError(
                f"{first.name} is on {device_name(first.gpu)}, "
                f"but {other.name} on {device_name(other.gpu)}"
            )
        if first.gpu is not None and type(other) is not type(first):
            raise TypeError(
                f"on a GPU, {first.name} and {other.name} must be of one library, to share its "
                "stream; convert one with from_dlpack()"
            )
    with first.on_device():
        tensors = {library.name: library.borrow() for library in libraries}
        yield Call(layer, pass_, first, tensors, shape, statistics)


class Call:
    """One pass, whose tensors are known to be just what its plan will read."""

    def __init__(
        self,
        layer: "Convolution",
        pass_: Pass,
        library: Library,
        tensors: dict[str, Operand],
        shape: Shape,
        statistics: str | None,
    ) -> None:
        _check_steps(layer, pass_, tensors)
        input_shape = tensors["input"].shape if "input" in tensors else shape
        weight_shape = tensors["weight"].shape if "weight" in tensors else shape
        images = [each for name, each in tensors.items() if name not in (*_FLOATS, "bias")]
        _check_ranks(input_shape, weight_shape, images)
        element = _element_type(list(tensors.values()), library.gpu, layer.tf32)
        orders = _orders(len(input_shape), layer.channels_last)
        like_output = ("residual", "output_gradient") if layer.output_layout else ()
        last = _layout([each for each in images if each.name not in like_output], orders)
        output_last = layer.output_layout == "channels_last" if layer.output_layout else last
        for tensor in images:
            if tensor.name in like_output and not tensor.lies_in(orders[output_last]):
                raise InputError(
                    f"{tensor.name} is not {layer.output_layout} in memory, as output_layout is"
                )
        steps = _steps_of(layer, tensors, statistics)
        task = Task(layer, pass_, input_shape, weight_shape, steps, element, last, output_last)
        output_shape = problem_of(task)[1]
        wanted = _shapes_of(task, output_shape)
        for name, tensor in tensors.items():
            if wanted.get(name, tensor.shape) != tensor.shape:
                raise InputError(f"{name} has the shape {tensor.shape}, not {wanted[name]}")
            if name in (*_FLOATS, "bias") and not tensor.lies_in(tuple(range(len(tensor.shape)))):
                raise InputError(f"{name} has gaps between its elements; make a contiguous copy")
            _check_alignment(tensor, library.gpu)
        self._task, self._library, self._tensors = task, library, tensors
        order = orders[output_last if pass_ == Pass.FORWARD else last]
        self._result = Dense((output_shape, input_shape, weight_shape)[pass_], order)
        self._sums: Shape = ()
        if statistics:
            batch, channels, _ = split(layer, output_shape)
            self._sums = (2, batch, channels) if statistics == "sample" else (2, channels)
        elif pass_ == Pass.INPUT_GRADIENT and steps.scale:
            self._sums = (2, *wanted["scale"])

    def plan(self) -> _native.Plan:
        return plan_of(self._task, self._library)

    def run(self) -> tuple[Any, Any]:
        """The result, and its statistics or None."""
        library, stream = self._library, self._library.stream()
        at = {name: tensor.address for name, tensor in self._tensors.items()}
        first, second = (self._tensors[name] for name in _OPERANDS[self._task.pass_])
        result, address = library.empty(self._result, first.element)
        sums = None
        if self._sums:
            pairs = Dense(self._sums, (*range(1, len(self._sums)), 0))
            sums, at["statistics"] = library.empty(pairs, FLOAT32)
        plan = self.plan()
        packed_bytes = -(-plan.packed_bytes // 256) * 256
        _scratch, packed = library.scratch(packed_bytes + plan.workspace_bytes)
        operand = second.address
        if self._task.pass_ != Pass.WEIGHT_GRADIENT:
            # On every call, since nothing tells when an array has changed.
            plan.pack(operand, at.get("bias", 0), packed, stream)
            operand = packed
        names = ("skip" if "skip" in at else "cached", *_STEPS[0][2:], "input", "statistics")
        extras = [at.get(name, 0) for name in names]  # as Extras in conv.hpp
        plan.run(first.address, operand, address, extras, packed + packed_bytes, stream)
        return library.finish(result), None if sums is None else library.finish(sums)


def _check_steps(layer: "Convolution", pass_: Pass, tensors: Mapping[str, Operand]) -> None:
    if layer.relu and pass_ != Pass.FORWARD:
        raise InputError(
            "the gradients are the convolution's alone; mask output_gradient by the ReLU "
            "yourself, and use relu=False"
        )
    if (layer.activation or layer.norm) and pass_ != Pass.FORWARD:
        raise InputError(
            "the gradients do not go back through a norm or an activation after the convolution; "
            "make it the next layer's input_activation"
        )
    if layer.input_activation and "input" not in tensors:
        raise InputError("the gradient of input_activation needs the input; use gradient_through()")
    needs = {
        "scale": ("shift" in tensors, "shift"),
        "shift": ("scale" in tensors, "scale"),
        "input_snake": (layer.input_activation == "snake", "input_activation='snake'"),
        "snake": (layer.activation == "snake", "activation='snake'"),
        "norm_weight": (layer.norm is not None, "a norm"),
        "norm_bias": (layer.norm is not None and "norm_bias" in tensors, "a norm"),
    }
    for name, (needed, user) in needs.items():
        if needed and name not in tensors:
            raise InputError(f"{user} needs {name}")
    for name, (needed, user) in needs.items():
        if name in tensors and not needed:
            raise InputError(f"{name} is only for {user}")


def _steps_of(
    layer: "Convolution", tensors: Mapping[str, Operand], statistics: str | None
) -> Steps:
    skip, cached, scale = (tensors.get(name) for name in ("skip", "cached", "scale"))
    for second in (skip, cached):
        if second and 0 in second.shape:
            raise InputError(f"{second.name} is empty; pass None")
    return Steps(
        bias="bias" in tensors,
        skip_channels=split(layer, skip.shape)[1] if skip else 0,
        cached_frames=split(layer, cached.shape)[2][0] if cached else 0,
        scale=("sample" if len(scale.shape) > 1 else "batch") if scale else None,
        residual="residual" in tensors,
        statistics=statistics,
    )


def _shapes_of(task: Task, output_shape: Shape) -> dict[str, Shape]:
    layer, steps = task.layer, task.steps
    batch, own_channels, sizes = split(layer, task.input_shape)
    taken, made = own_channels + steps.skip_channels, split(layer, output_shape)[1]
    return {
        **dict.fromkeys(("output_gradient", "residual"), output_shape),
        **dict.fromkeys(("bias", "norm_weight", "norm_bias"), (made,)),
        **dict.fromkeys(
            ("scale", "shift"), (batch, taken) if steps.scale == "sample" else (taken,)
        ),
        "skip": joined(layer, batch, steps.skip_channels, sizes),
        "cached": joined(layer, batch, taken, (steps.cached_frames, *sizes[1:])),
        "input_snake": (2, taken),
        "snake": (2, made),
    }


def _check_ranks(input_shape: Shape, weight_shape: Shape, tensors: list[Operand]) -> None:
    if not 3 <= len(input_shape) <= 5:
        raise InputError(
            f"input has the shape {input_shape}, but needs a batch, channels and 1 to 3 more axes"
        )
    for name, shape in [("weight", weight_shape), *((t.name, t.shape) for t in tensors)]:
        if len(shape) != len(input_shape):
            raise InputError(f"{name} has {len(shape)} axes, but input has {len(input_shape)}")


def _element_type(tensors: list[Operand], gpu: int | None, tf32: bool) -> str:
    first = tensors[0]
    for other in tensors[1:]:
        if other.name in _FLOATS:
            if other.element != FLOAT32:
                raise TypeError(f"{other.name} is {other.element}, but must be float32")
        elif other.element != first.element:
            raise TypeError(f"{first.name} is {first.element}, but {other.name} is {other.element}")
    name = str(first.element)
    taken = ("float32", "bfloat16") if gpu is None else ("float16", "bfloat16", "float32")
    if name not in taken:
        raise TypeError(f"{first.name} is {name}, but {device_name(gpu)} takes {', '.join(taken)}")
    if gpu is None or name != "float32":
        return name
    if not tf32:
        raise TypeError(
            "a GPU multiplies float32 as TF32, with 10 bits of precision; "
            "allow that with tf32=True, or use float16 or bfloat16"
        )
    return "tf32"


def _orders(rank: int, shaped_channels_last: bool) -> dict[bool, Shape]:
    """The order of the axes in memory, by whether the channels are last there."""
    moved = (0, rank - 1, *range(1, rank - 1)) if shaped_channels_last else (0, *range(2, rank), 1)
    # Where both fit, the result is contiguous, which every library takes.
    return {shaped_channels_last: tuple(range(rank)), not shaped_channels_last: moved}


def _layout(tensors: list[Operand], orders: dict[bool, Shape]) -> bool:
    """Whether the channels are last in memory."""
    fits = [[last for last, order in orders.items() if t.lies_in(order)] for t in tensors]
    for tensor, fitting in zip(tensors, fits, strict=True):
        if not fitting:
            raise InputError(
                f"{tensor.name} has the strides {tensor.strides} for the shape {tensor.shape}, "
                "and so is neither channels-first nor channels-last; make a contiguous copy, "
                "in the other arrays' layout"
            )
    for last in orders:
        if all(last in fitting for fitting in fits):
            return last
    names: dict[str, str] = {}
    for tensor, fitting in zip(tensors, fits, strict=True):
        if len(fitting) == 1:
            names.setdefault(("channels-first", "channels-last")[fitting[0]], tensor.name)
    (one, first), (other, second) = names.items()
    raise InputError(f"{first} is {one} in memory, but {second} is {other}; give them one layout")


def _check_alignment(tensor: Operand, gpu: int | None) -> None:
    is_packed = tensor.name in ("weight", "bias")
    alignment = tensor.element.bits // 8 if gpu is None or is_packed else 16
    if tensor.address % alignment:
        raise InputError(f"{tensor.name} is not aligned to {alignment} bytes; make a copy")
