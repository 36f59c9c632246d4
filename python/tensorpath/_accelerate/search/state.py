"""What running a model may change, and how to put it back."""

import collections
import contextlib
import functools
import operator
import random
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..layers.call import global_hooks
from .reach import Namespace, Reach, is_framework, is_opened, slots_of

Undo = Callable[[], object]

_ABSENT = object()


def _is_the_users(module_name: str) -> bool:
    """An installed library's globals note what it has set up, which it must not do twice."""
    file = getattr(sys.modules.get(module_name), "__file__", None) or ""
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    return not (is_installed or is_framework(module_name))


def _are_same(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


def _is_ours(key: object) -> bool:
    return type(key) is str and key.startswith(("_tensorpath_", "_compiled_call_impl"))


def _save_dict(item: dict[Any, Any]) -> Undo:
    base: Any = collections.OrderedDict if isinstance(item, collections.OrderedDict) else dict

    def contents() -> list[Any]:
        return [each for pair in base.items(item) if not _is_ours(pair[0]) for each in pair]

    saved = contents()

    def undo() -> None:
        if not _are_same(contents(), saved):
            ours = [pair for pair in base.items(item) if _is_ours(pair[0])]
            base.clear(item)
            for key, value in (*zip(saved[::2], saved[1::2], strict=True), *ours):
                base.__setitem__(item, key, value)

    return undo


def _save_items(item: Any) -> Undo:
    saved = list(item)

    def undo() -> None:
        if not _are_same(list(item), saved):
            item.clear()
            (item.update if isinstance(item, set) else item.extend)(saved)

    return undo


def _save_tensor(tensor: Tensor) -> Undo:
    """The copy is on the host."""
    memory, copy, trains = tensor.data, tensor.detach().to("cpu", copy=True), tensor.requires_grad

    def place(each: Tensor) -> tuple[object, ...]:
        return each.data_ptr(), each.shape, each.stride(), each.dtype

    def undo() -> None:
        with torch.inference_mode(memory.is_inference()):
            saved = copy.to(memory.device)
            if not torch.equal(memory, saved) and bool(
                ((memory != saved) & ~(memory.isnan() & saved.isnan())).any()
            ):
                memory.copy_(saved)
            if place(tensor) != place(memory):
                tensor.data = memory
            if tensor.is_leaf and tensor.requires_grad != trains:
                tensor.requires_grad_(trains)

    return undo


def _save_array(array: Any) -> Undo:
    saved = array.copy()

    def undo() -> None:
        if array.tobytes() != saved.tobytes():
            array[...] = saved

    return undo


def _save_place(
    get: Callable[[], Any], put: Callable[[Any], object], delete: Callable[[], object]
) -> Undo:
    def value() -> Any:
        try:
            return get()
        except (AttributeError, KeyError, ValueError):  # the last is of an empty cell
            return _ABSENT

    saved = value()

    def undo() -> None:
        # What was imported meanwhile stays so, and Python would not bind it again.
        if value() is not saved and not isinstance(value(), types.ModuleType):
            delete() if saved is _ABSENT else put(saved)

    return undo


def _bound(*arguments: Any, to: Iterable[Callable[..., Any]]) -> list[Callable[..., Any]]:
    return [functools.partial(function, *arguments) for function in to]


def _save_members(namespace: Namespace, names: set[str]) -> Undo:
    saved = {name: value for name, value in vars(namespace).items() if name in names}

    def undo() -> None:
        now = vars(namespace)
        for name in (now.keys() & names) - saved.keys():
            if not isinstance(now[name], types.ModuleType):
                delattr(namespace, name)
        for name, value in saved.items():
            if now.get(name, _ABSENT) is not value:
                setattr(namespace, name, value)

    return undo


def _is_plain_tensor(item: Any) -> bool:
    return (
        type(item) in (Tensor, nn.Parameter)
        and item.layout == torch.strided
        and not (item.is_nested or item.is_meta or item.is_quantized)
    )


def _save(item: Any) -> Iterator[Undo]:
    """An object's attributes are a dictionary, which is reached by itself."""
    kind, numpy = type(item), sys.modules.get("numpy")
    if issubclass(kind, dict):
        yield _save_dict(item)
    elif issubclass(kind, (list, set, collections.deque, bytearray)):
        yield _save_items(item)
    elif _is_plain_tensor(item):
        yield _save_tensor(item)
    elif kind is types.CellType:
        yield _save_place(*_bound(item, "cell_contents", to=(getattr, setattr, delattr)))
    elif kind is random.Random:
        yield functools.partial(item.setstate, item.getstate())
    elif kind is torch.Generator or (numpy and kind is numpy.random.RandomState):
        yield functools.partial(item.set_state, item.get_state())
    elif numpy and kind is numpy.random.Generator:
        yield functools.partial(setattr, item.bit_generator, "state", item.bit_generator.state)
    elif numpy and kind is numpy.ndarray and item.flags.writeable:
        yield _save_array(item)
    for slot in slots_of(item) if is_opened(item) else ():
        yield _save_place(*_bound(item, to=(slot.__get__, slot.__set__, slot.__delete__)))


class SavedState:
    """All that the model, its hooks and its example can reach, but for our own patches."""

    def __init__(self, model: nn.Module, example: object) -> None:
        self._roots = model, example, *global_hooks()
        reach = Reach(self._roots, _is_the_users)
        self._known = reach.objects
        self._undos = [undo for item in reach.objects.values() for undo in _save(item)]
        self._undos += [_save_members(each, reach.names) for each in reach.namespaces]
        access = (operator.getitem, operator.setitem, operator.delitem)
        self._undos += [_save_place(*_bound(*each, to=access)) for each in reach.globals]

    def restore(self) -> None:
        for undo in self._undos:
            undo()

    def new_tensors(self) -> list[Tensor]:
        """Those that running the model has left in its state."""
        reached = Reach(self._roots, _is_the_users).objects
        return [
            item
            for key, item in reached.items()
            if key not in self._known and _is_plain_tensor(item)
        ]


@contextlib.contextmanager
def seeded(device: torch.device) -> Iterator[None]:
    """Seeds every generator that models draw from, and puts their states back."""
    on_gpu = device.type == "cuda"
    seeders: list[Callable[[int], object]] = [random.seed, torch.default_generator.manual_seed]
    with contextlib.ExitStack() as undo:
        undo.enter_context(torch.random.fork_rng([device] if on_gpu else []))
        undo.callback(random.setstate, random.getstate())
        if on_gpu:
            seeders.append(torch.cuda.default_generators[device.index].manual_seed)
        if (numpy := sys.modules.get("numpy")) is not None:
            undo.callback(numpy.random.set_state, numpy.random.get_state())
            seeders.append(numpy.random.seed)
        for seed in seeders:
            seed(0)
        yield
