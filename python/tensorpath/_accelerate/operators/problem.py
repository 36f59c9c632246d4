"""What the operators share: a problem as text, its plan, and tensors that fit it."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

Sizes = tuple[int, ...]

FORWARD, DATA_GRADIENT, WEIGHT_GRADIENT = range(3)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def memory_format(axes: int, channels_last: bool) -> torch.memory_format:
    if not channels_last:
        return torch.contiguous_format
    return torch.channels_last if axes == 4 else torch.channels_last_3d


def in_channels_last(tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    layout = memory_format(tensor.dim(), channels_last=True)
    if dtype is not None and tensor.dtype is not dtype:
        return tensor.to(dtype, memory_format=layout)
    return tensor.contiguous(memory_format=layout)


class DenseTensor(NamedTuple):
    """One as a kernel takes it."""

    shape: Sizes
    strides: Sizes
    dtype: torch.dtype
    device: torch.device
    layout: torch.memory_format

    def empty(self) -> Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=self.device)

    def fitted(self, tensor: Tensor) -> Tensor:
        """The kernels trust an address, so everything about its tensor is checked here."""
        if (
            tensor.shape != self.shape
            or tensor.dtype is not self.dtype
            or tensor.device != self.device
        ):
            raise RuntimeError(
                f"tensorpath: expected {list(self.shape)} {self.dtype} on {self.device}, "
                f"but got {list(tensor.shape)} {tensor.dtype} on {tensor.device}"
            )
        if tensor.stride() != self.strides:
            tensor = tensor.contiguous(memory_format=self.layout)
        return tensor.clone(memory_format=self.layout) if tensor.data_ptr() % 16 else tensor


@functools.lru_cache(maxsize=4096)
def _dense_tensor(
    shape: Sizes, dtype: str, device: torch.device, channels_last: bool
) -> DenseTensor:
    layout = memory_format(len(shape), channels_last and len(shape) > 3)
    strides = torch.empty(shape, device="meta", memory_format=layout).stride()
    return DenseTensor(shape, strides, getattr(torch, dtype), device, layout)


@dataclasses.dataclass(frozen=True)
class Problem:
    dtype: str
    channels_last: bool

    def text(self) -> str:
        return json.dumps([type(self).__name__, dataclasses.asdict(self)], separators=(",", ":"))

    def make_plan(self, device: torch.device, threads: int) -> object:
        raise NotImplementedError

    def type_code(self, on_host: bool) -> int:
        return {"float16": 0, "bfloat16": 1, "float32": 3 if on_host else 2}[self.dtype]

    def empty(self, like: Tensor, shape: Sequence[int], dtype: str = "") -> Tensor:
        return torch.empty(
            shape,
            dtype=getattr(torch, dtype or self.dtype),
            device=like.device,
            memory_format=memory_format(len(shape), self.channels_last),
        )

    def tensor(self, shape: Sequence[int], device: torch.device, dtype: str = "") -> DenseTensor:
        return _dense_tensor(tuple(shape), dtype or self.dtype, device, self.channels_last)

    def dense(
        self, tensor: Tensor, shape: Sequence[int], device: torch.device, dtype: str = ""
    ) -> Tensor:
        return self.tensor(shape, device, dtype).fitted(tensor)


@functools.cache
def parse(text: str) -> Any:
    name, fields = json.loads(text)
    kind = next(kind for kind in Problem.__subclasses__() if kind.__name__ == name)
    values: Any = {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}
    return kind(**values)


@contextlib.contextmanager
def _current(device: torch.device) -> Iterator[None]:
    if device.type != "cuda":
        yield
        return
    with torch.cuda.device(device):
        torch.cuda.current_stream().synchronize()  # which gives this thread the GPU's context
        yield


# Plans are never dropped, as a CUDA graph may still use their kernels.
_plans: dict[tuple[str, torch.device, int], Any] = {}


def threads_on(device: torch.device) -> int:
    return 0 if device.type == "cuda" else torch.get_num_threads()


def _plan_key(text: str, device: torch.device) -> tuple[str, torch.device, int]:
    return text, device, threads_on(device)


def existing_plan(text: str, device: torch.device) -> Any:
    return _plans.get(_plan_key(text, device))


def plan(text: str, device: torch.device) -> Any:
    """Raises a RuntimeError that says why no kernel of ours takes the problem."""
    key = _plan_key(text, device)
    if key not in _plans:
        with _current(device):
            _plans.setdefault(key, parse(text).make_plan(device, threads=key[2]))
    return _plans[key]
