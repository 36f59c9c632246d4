"""The tensors that a model holds in place of its ops' results, and how they become plain ones."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..layers.call import TYPES
from ..operators.problem import Sizes
from .kernels import Kernels
from .strides import lie_alike, pointwise_strides
from .value import Step, Value

LONGEST_CHAIN = 10
"""Of steps. No kernel takes more, and each may keep a tensor alive."""


class Deferred(Tensor):
    """It has a shape and strides, and no data. A view has a base where the others have a value."""

    _use_count: Callable[[], int]
    _call: "ModelCall"
    _value: Value | None = None
    _view: tuple[Tensor, Callable[[Tensor], Tensor]]

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        """For callers that the mode does not see, such as C++."""
        with torch._C.DisableTorchFunction():
            return func(*settled(args), **settled(kwargs or {}))


class Forwarding(Deferred):
    """One that could not become a plain tensor, as C++ or a weak reference held it."""

    _plain: Tensor

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return func(*settled(args), **settled(kwargs or {}))


def settled(item: Any) -> Any:
    """With plain tensors in place of deferred ones."""
    kind = type(item)
    if kind is Deferred:
        return item._call.settle(item)
    if kind is tuple or kind is list:
        return kind([settled(each) for each in item])
    if kind is dict:
        return {key: settled(each) for key, each in item.items()}
    return item._plain if kind is Forwarding else item


class _Holder(weakref.ref[Deferred]):
    __slots__ = ("key",)
    key: int


class ModelCall:
    """The deferred tensors of one call of the model."""

    def __init__(self, device: torch.device, kernels: Kernels) -> None:
        self.device, self.device_type, self.kernels = device, device.type, kernels
        self._alive: dict[int, _Holder] = {}
        self.has_pending = False

    def is_plain(self, item: Any) -> bool:
        """An ordinary tensor, of a type that our kernels know."""
        return (
            (type(item) is Tensor or type(item) is nn.Parameter)
            and item.dtype in TYPES
            and item.device == self.device
            and item.layout is torch.strided
            and not item.is_nested
            and item.numel() > 0
        )

    def value_of(self, item: Any) -> Value | None:
        """None for anything but a deferred or a plain tensor."""
        if type(item) is not Deferred:
            return (
                Value(item.shape, item.stride(), item.dtype, item) if self.is_plain(item) else None
            )
        return item._value or Value(item.shape, item.stride(), item.dtype, self.data_of(item))

    def data_of(self, item: Any) -> Any:
        """In any layout, and only for reading. Anything that is not deferred stays as it is."""
        if type(item) is not Deferred:
            return item._plain if type(item) is Forwarding else item
        if item._value is not None:
            return item._value.computed(self.device_type)
        base, replay = item._view
        return replay(self.data_of(base))

    def _made(self, shape: Sizes, strides: Sizes, dtype: torch.dtype) -> Deferred:
        made: Deferred = Tensor._make_wrapper_subclass(
            Deferred, shape, strides=strides, dtype=dtype, device=self.device
        )
        made._call = self
        holder = _Holder(made, self._forget)
        holder.key = id(made)
        self._alive[holder.key] = holder
        return made

    def _forget(self, holder: _Holder) -> None:
        self._alive.pop(holder.key, None)

    def hold(self, value: Value, in_place_of: Deferred | None = None) -> Deferred:
        """What the model gets for the value. An op in place gives an old tensor a new value."""
        made = in_place_of
        if made is None:
            made = self._made(value.shape, value.strides, value.dtype)
        elif made._value is not None:
            made._value.holder = None
        made._value, value.holder = value, self._alive.get(id(made))
        self.has_pending = self.has_pending or value.op is not None
        return made

    def after(
        self,
        source: Value,
        step: Step,
        in_place_of: Deferred | None = None,
        shape: Sizes | None = None,
        strides: Sizes | None = None,
        dtype: torch.dtype | None = None,
    ) -> Deferred:
        """The result of a step. What is not given is as for a pointwise op."""
        if source.depth >= LONGEST_CHAIN:
            source.computed(self.device_type)
        shape = shape or source.shape
        if in_place_of is not None:
            strides = in_place_of.stride()
        elif strides is None:
            strides = pointwise_strides(shape, (shape, source.strides))
        value = Value(shape, strides, dtype or source.dtype, None, step, source)
        return self.hold(value, in_place_of)

    def showing(self, result: Tensor, strides: Sizes) -> Tensor:
        """A new tensor, as if it had these strides."""
        if result.stride() == strides:
            return result
        if result.numel() == 0 or lie_alike(result.shape, result.stride(), strides):
            return result.as_strided(result.shape, strides)
        return self.hold(Value(result.shape, strides, result.dtype, result))

    def view(
        self, base: Deferred, shape: Sizes, strides: Sizes, replay: Callable[[Tensor], Tensor]
    ) -> Deferred:
        made = self._made(shape, strides, base.dtype)
        made._view = base, replay
        return made

    def compute_pending(self) -> None:
        """Before an op that might write to something which they read."""
        if not self.has_pending:
            return
        for holder in list(self._alive.values()):
            if (held := holder()) is not None and held._value is not None:
                held._value.computed(self.device_type)
        self.has_pending = False

    def settle(self, item: Deferred) -> Tensor:
        """Turns it into the tensor that PyTorch would have made, in place if possible."""
        self.compute_pending()
        with torch.no_grad():
            plain = self._as_written(item).detach()
        self._alive.pop(id(item), None)
        if item._value is not None:
            item._value.holder = None
        own = vars(item)
        for name in ("_call", "_value", "_view"):
            own.pop(name, None)
        if item._use_count() > 1 or weakref.getweakrefcount(item) > 0:
            item.__class__, own["_plain"] = Forwarding, plain
            return plain
        vars(plain).update(own)
        torch.utils.swap_tensors(item, plain)  # type: ignore[no-untyped-call, unused-ignore]
        return item

    def _as_written(self, item: Deferred) -> Tensor:
        if item._value is None:
            base, replay = item._view
            return replay(settled(base))
        data, shape, strides = self.data_of(item), item._value.shape, item._value.strides
        if lie_alike(shape, data.stride(), strides):
            same: Tensor = data.as_strided(shape, strides)
            return same
        return torch.empty_strided(shape, strides, dtype=data.dtype, device=data.device).copy_(data)

    def settle_all(self) -> None:
        """The outputs, and whatever the model has kept."""
        while self._alive:
            settled(self._alive.pop(next(iter(self._alive)))())
