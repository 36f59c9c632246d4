"""Puts replacements into a model, and takes them out.

A patched module's class becomes a subclass with another `forward`. Its parameters, buffers, hooks
and children are untouched, so optimisers, DDP and state_dict see the model they always saw.
"""

import copy
import dataclasses
import functools
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from .boundary import REGION, Boundary, is_left_plain
from .layers import Describe, convolves_as_usual, is_altered
from .layers.call import Call, Replacement, can_be_skipped, has_hook_on_last_op, layouts_of
from .layers.convolution import CLASSES as CONVOLUTIONS
from .layers.convolution import Operands
from .layers.transforms import needs_plain_ops


class Entry(NamedTuple):
    call: Call
    training: bool
    replacement: Replacement | None
    """None where the call was timed, and PyTorch won."""
    layouts: tuple[bool, ...] | None
    """Those of its input and weight, as it keeps them. None if it makes the call channels-last."""


@dataclasses.dataclass(frozen=True)
class Table:
    """One layer's replacements."""

    describe: Describe
    entries: tuple[Entry, ...]

    def timed_like(self, call: Call) -> Call | None:
        """The call itself, or else the nearest in size."""
        for entry in self.entries:
            if entry.call == call:
                return call
        if torch.compiler.is_compiling():  # where the sizes may be symbols
            return None
        alike = (entry.call for entry in self.entries if call.is_like(entry.call))
        return min(alike, key=call.distance_to, default=None)

    def find(self, call: Call | None, layer: nn.Module, x: Tensor) -> Replacement | None:
        """One that was timed in the other mode also serves."""
        found, best = None, -1
        call = None if call is None else self.timed_like(call)
        for entry in self.entries:
            changes_layout = entry.layouts is None
            if entry.call == call and (
                REGION.is_channels_last if changes_layout else entry.layouts == layouts_of(layer, x)
            ):
                fit = 2 * (entry.training == torch.is_grad_enabled()) + changes_layout
                if fit > best:
                    found, best = entry.replacement, fit
        return found

    def offered(self, entries: Sequence[Entry]) -> "Table":
        """With those of them whose call it has no entry for yet."""
        known = [(entry.call, entry.layouts) for entry in self.entries]
        new = tuple(entry for entry in entries if (entry.call, entry.layouts) not in known)
        return Table(self.describe, self.entries + new)


@dataclasses.dataclass(frozen=True)
class Patches:
    tables: Mapping[nn.Module, Table] = dataclasses.field(default_factory=dict)
    boundary: Boundary | None = None
    inner_boundaries: Mapping[nn.Module, Boundary] = dataclasses.field(default_factory=dict)
    """Of the parts that are channels-last, or were accelerated by themselves."""

    def with_boundary(self, **changes: Any) -> "Patches":
        assert self.boundary is not None
        return dataclasses.replace(self, boundary=dataclasses.replace(self.boundary, **changes))

    def changes_layout(self) -> bool:
        boundaries = (self.boundary, *self.inner_boundaries.values())
        return any(each is not None and each.channels_last for each in boundaries)


def _is_rewired(module: Any) -> bool:
    """Whether its plain class has been given another `forward` since."""
    kind = type(module)
    return kind._tensorpath_base.forward is not kind._tensorpath_forwards[0]


def _is_replaced_whole(layer: Any) -> bool:
    """Else only its convolution is, as a subclass or a parametrisation does more."""
    return not (layer._tensorpath_has_own_forward or is_altered(layer) or _is_rewired(layer))


def _table_of(layer: nn.Module) -> Table | None:
    table: Table | None = getattr(layer, "_tensorpath_table", None)
    return table if table is not None and _is_replaced_whole(layer) else None


def _replaced(table: Table | None, layer: Any, x: object) -> Tensor | None:
    """The layer's result, if the table has a replacement for this call."""
    if table is None or type(x) is not Tensor:
        return None
    call = table.describe(layer, x, ())
    if (replacement := table.find(call, layer, x)) is not None:
        return replacement.run(layer, x, ())
    if not torch.compiler.is_compiling() and call is not None:
        _warn_if_new(table, call)
    return None


def _run_layer(layer: nn.Module, plain: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    y = _replaced(_table_of(layer), layer, args[0]) if len(args) == 1 and not kwargs else None
    return plain(layer, *args, **kwargs) if y is None else y


def _warn_if_new(table: Table, call: Call) -> None:
    fused = (call._replace(chain=entry.call.chain) for entry in table.entries)
    if not any(map(table.timed_like, fused)):
        warnings.warn(
            "tensorpath.accelerate did not time this shape, type or autocast setting, so no layer "
            "is replaced for it. Call accelerate again with such an input to add it.",
            stacklevel=1,  # so that it shows once, and not for each layer
        )


def _run_sequence(sequence: nn.Sequential, x: Any) -> Any:
    modules = list(sequence)
    taken = 0
    for index, module in enumerate(modules):
        if taken > 0:
            taken -= 1
            continue
        table = _table_of(module)
        if (
            table is not None
            and type(x) is Tensor
            and can_be_skipped(module)
            and module._tensorpath_boundary is None
        ):
            following = modules[index + 1 : index + 3]
            call = table.describe(module, x, following)
            if call is not None and (replacement := table.find(call, module, x)) is not None:
                taken = len(call.chain)
                x = replacement.run(module, x, following[:taken])
                continue
        x = module(x)
    return x


def _class_of(module: nn.Module) -> Any:
    """Beneath the one that a parametrisation adds."""
    return parametrize.type_before_parametrizations(module)


def _set_class(module: Any, new: type[nn.Module]) -> None:
    if _class_of(module) is new:
        return
    module.__class__ = new
    if parametrize.is_parametrized(module):
        # Its class must stay on top, where remove_parametrizations() looks for it.
        parametrize._inject_new_class(module)
        for name in module.parametrizations:
            parametrize._inject_property(module, name)


def _plain_class(module: nn.Module) -> type[nn.Module]:
    current = _class_of(module)
    base: type[nn.Module] = vars(current).get("_tensorpath_base", current)
    return base


def has_inner_convolution(module: nn.Module) -> bool:
    """Whether a convolution that we could replace lies inside a call that we cannot."""
    return (
        convolves_as_usual(_plain_class(module))
        and "_conv_forward" not in module.__dict__
        and "forward" not in module.__dict__
    )


def is_sequence(module: nn.Module) -> bool:
    return _plain_class(module).forward is nn.Sequential.forward


def _resolves_super(frame: FrameType) -> bool:
    """Dynamo finds `super()` by `__mro__.index(base)`, which must not stop at our equal class.

    An `__mro__` of our own would be plainer, but from PyTorch 2.16 on Dynamo refuses one.
    """
    module: str = frame.f_globals.get("__name__", "")
    return module.startswith("torch._dynamo.") and {"__mro__", "index"} <= {*frame.f_code.co_names}


@functools.cache
def _metaclass(base: Any) -> Any:
    """Tools that pick layers by `type(layer) == nn.Linear`, or from a table, must find ours."""

    def original(cls: Any) -> Any:
        return vars(cls).get("_tensorpath_base", cls) if isinstance(cls, type) else cls

    def equals(cls: Any, other: Any) -> bool:
        if original(cls) is not original(other):
            return False
        is_traced = torch.compiler.is_dynamo_compiling()  # as part of the user's code
        return cls is other or is_traced or not _resolves_super(sys._getframe(1))

    members = {"__eq__": equals, "__hash__": lambda cls: type.__hash__(original(cls))}
    return type(base.__name__, (base,), members)


def _subclass(base: Any, members: dict[str, Any]) -> type[nn.Module]:
    """Made without the base's __init_subclass__, which may register it in the base's place."""
    meta: Any = type(base)
    make: Callable[..., type[nn.Module]] = _metaclass(meta)
    if not any("__init_subclass__" in vars(each) for each in base.__mro__[:-1]):
        return make(base.__name__, (base,), members)
    own = vars(base).get("__init_subclass__")
    base.__init_subclass__ = classmethod(lambda cls: None)
    try:
        return make(base.__name__, (base,), members)
    finally:
        if own is None:
            del base.__init_subclass__
        else:
            base.__init_subclass__ = own


@functools.cache
def _patched_class(base: Any) -> type[nn.Module]:
    plain = base.forward
    sequential = plain is nn.Sequential.forward
    plain_convolution = base._conv_forward if convolves_as_usual(base) else None

    def inside(self: Any, *args: Any, **kwargs: Any) -> Any:
        if is_left_plain(self):
            return plain(self, *args, **kwargs)
        if sequential and len(args) == 1 and not kwargs:
            return _run_sequence(self, args[0])
        return _run_layer(self, plain, *args, **kwargs)

    @functools.wraps(plain)  # trainers read the signature
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        if is_left_plain(self) and getattr(self, "_tensorpath_boundary", None) is None:
            return base.forward(self, *args, **kwargs)
        if needs_plain_ops() or has_hook_on_last_op(self) or base.forward is not plain:
            return base.forward(self, *args, **kwargs)
        # A wrapper may still hold this method after restore().
        boundary: Boundary | None = getattr(self, "_tensorpath_boundary", None)
        if boundary is None:
            return inside(self, *args, **kwargs)
        return boundary.run(inside, self, args, kwargs)

    def convolve(self: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        table, y = getattr(self, "_tensorpath_table", None), None
        if not (
            table is None
            or is_left_plain(self)
            or _is_replaced_whole(self)
            or needs_plain_ops()
            or has_hook_on_last_op(self)
            or base._conv_forward is not plain_convolution
        ):
            y = _replaced(table, Operands(self, weight, bias), input)
        return base._conv_forward(self, input, weight, bias) if y is None else y

    def reduce_to_plain(self: Any, protocol: int) -> Any:
        """A saved model must open without tensorpath, and on other hardware."""
        state = {k: v for k, v in self.__getstate__().items() if not k.startswith("_tensorpath_")}
        if base.__reduce__ is object.__reduce__:
            return object.__new__, (base,), state
        twin = object.__new__(base)  # of a class that has its own way, as a GraphModule does
        twin.__dict__.update(state)
        return twin.__reduce__()

    def copy_with_patches(self: Any, memo: dict[int, Any]) -> Any:
        twin = memo[id(self)] = object.__new__(type(self))
        # Not its own __getstate__, which a parametrisation forbids.
        twin.__setstate__(copy.deepcopy(base.__getstate__(self), memo))
        return twin

    members = {
        "forward": forward,
        "__reduce_ex__": reduce_to_plain,
        "__deepcopy__": getattr(base, "__deepcopy__", copy_with_patches),
        "__module__": base.__module__,
        "__qualname__": base.__qualname__,
        "__doc__": base.__doc__,
        "_tensorpath_base": base,
        "_tensorpath_forwards": (plain,),  # in a tuple, or it would become a method
        "_tensorpath_has_own_forward": plain_convolution is not None
        and all(plain is not each.forward for each in CONVOLUTIONS),
        "_tensorpath_table": None,
        "_tensorpath_boundary": None,
    }
    if plain_convolution is not None:
        members["_conv_forward"] = convolve
    return _subclass(base, members)


def _patch(module: Any, **state: object) -> None:
    if not hasattr(module, "_tensorpath_base"):
        _set_class(module, _patched_class(_class_of(module)))
    module.__dict__.update(state)


def installed(model: nn.Module) -> Patches:
    def each(name: str) -> dict[nn.Module, Any]:
        return {module: vars(module)[name] for module in model.modules() if name in vars(module)}

    boundaries = each("_tensorpath_boundary")
    own = boundaries.pop(model, None)
    return Patches(each("_tensorpath_table"), own, boundaries)


def remove(model: nn.Module) -> None:
    for module in model.modules():
        module.__dict__.pop("_tensorpath_table", None)
        module.__dict__.pop("_tensorpath_boundary", None)
        _set_class(module, _plain_class(module))


def install(model: nn.Module, patches: Patches) -> None:
    """In place of any that were there."""
    remove(model)
    used = {
        layer: table
        for layer, table in patches.tables.items()
        if any(entry.replacement is not None for entry in table.entries)
    }
    for module in model.modules():
        if is_sequence(module) and any(_heads_a_chain(used, child) for child in module.children()):
            _patch(module)
    for layer, table in used.items():
        _patch(layer, _tensorpath_table=table)
    for module, boundary in (*patches.inner_boundaries.items(), (model, patches.boundary)):
        if boundary is not None and not boundary.changes_nothing():
            _patch(module, _tensorpath_boundary=boundary)


def _heads_a_chain(tables: Mapping[nn.Module, Table], layer: nn.Module) -> bool:
    return layer in tables and any(entry.call.chain for entry in tables[layer].entries)


def merged(old: Patches, new: Patches) -> Patches:
    """The new entries, and the old ones for other calls."""

    def others(kept: Sequence[Entry], fresh: Sequence[Entry]) -> tuple[Entry, ...]:
        return tuple(entry for entry in kept if all(entry[:2] != other[:2] for other in fresh))

    tables = dict(old.tables)
    for layer, table in new.tables.items():
        kept = others(tables[layer].entries, table.entries) if layer in tables else ()
        tables[layer] = Table(table.describe, kept + table.entries)
    boundary = new.boundary
    if boundary is not None and old.boundary is not None:
        flow = boundary.flow
        if old.boundary.flow is not None and old.boundary.precision == boundary.precision:
            flow = flow.after(old.boundary.flow) if flow else old.boundary.flow
        kept_layout = boundary if boundary.channels_last else old.boundary
        earlier, least = old.boundary.least_elements, boundary.least_elements
        least = least.smaller(earlier) if least else earlier
        boundary = dataclasses.replace(
            kept_layout, precision=boundary.precision, flow=flow, least_elements=least
        )
    inner = dict(old.inner_boundaries)
    for module, fresh in new.inner_boundaries.items():
        inner[module] = dataclasses.replace(fresh, precision=inner.get(module, fresh).precision)
    return Patches(tables, boundary, inner)


def without_layouts(patches: Patches) -> Patches:
    def as_written(boundary: Boundary) -> Boundary:
        return dataclasses.replace(boundary, channels_last=False, flow=None)

    return Patches(
        {
            layer: Table(table.describe, tuple(e for e in table.entries if e.layouts is not None))
            for layer, table in patches.tables.items()
        },
        patches.boundary and as_written(patches.boundary),
        {module: as_written(boundary) for module, boundary in patches.inner_boundaries.items()},
    )
