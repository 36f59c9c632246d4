"""The tensors inside a model's inputs or outputs."""

import copy
import dataclasses
import gc
import types
from collections.abc import Callable, MutableMapping
from typing import Any

from torch import Tensor, nn

_NOT_DATA = (nn.Module, type, types.ModuleType, types.FunctionType, types.FrameType)


def map_tensors(change: Callable[[Tensor], Tensor], value: Any) -> Any:
    """Through tuples, lists, dictionaries and dataclasses. What did not change is not copied."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, (tuple, list)):
        items = [map_tensors(change, item) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _map_dataclass(change, value)
    if isinstance(value, MutableMapping):
        result = value
        for key, old in value.items():
            if (new := map_tensors(change, old)) is not old:
                if result is value:  # torch.compile cannot follow copy.copy
                    result = dict(value) if type(value) is dict else copy.copy(value)
                result[key] = new
        return result
    return value


def _map_dataclass(change: Callable[[Tensor], Tensor], value: Any) -> Any:
    fields = dataclasses.fields(value)
    state = {f.name: getattr(value, f.name) for f in fields if hasattr(value, f.name)}
    state.update(getattr(value, "__dict__", {}))
    changed = map_tensors(change, state)
    if changed is state:
        return value
    if isinstance(value, MutableMapping):  # as in Transformers, whose __post_init__ fills it
        twin: Any = type(value)(**{f.name: changed[f.name] for f in fields if f.init})
        for key, item in value.items():
            twin[key] = changed.get(key, item)
    else:
        twin = object.__new__(type(value))  # since __post_init__ must not run twice
    for name, item in changed.items():
        object.__setattr__(twin, name, item)
    return twin


def tensors_in(value: Any) -> list[Tensor]:
    found: list[Tensor] = []

    def note(tensor: Tensor) -> Tensor:
        found.append(tensor)
        return tensor

    map_tensors(note, value)
    return found


def hidden_tensors_in(value: Any) -> list[Tensor]:
    """Those inside objects that map_tensors does not open."""
    found, waiting, seen = [], [value], {id(tensor) for tensor in tensors_in(value)}
    while waiting:
        item = waiting.pop()
        if id(item) in seen or isinstance(item, _NOT_DATA):
            continue
        seen.add(id(item))
        if isinstance(item, Tensor):
            found.append(item)
        else:
            waiting += gc.get_referents(item)
    return found
