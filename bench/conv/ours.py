"""tensorpath's side, through bridge.cpp."""

import ctypes
import functools
import math
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import torch

from .shapes import Form
from .tensors import DTYPES, PASSES, Tensors

BRIDGE = Path(__file__).resolve().parents[2] / "build/release/libconv_bridge.so"
TUNINGS = ["none", "quick", "thorough"]


class Refused(Exception):
    pass


@functools.cache
def bridge(path: Path = BRIDGE) -> ctypes.CDLL:
    library = ctypes.CDLL(str(path))
    for name in ("check_gpu", "make_plan", "explain_plan", "pack", "run", "cpu_name"):
        getattr(library, name).restype = ctypes.c_char_p
    return library


def check(error: bytes | None) -> None:
    if error is not None:
        raise Refused(error.decode(errors="replace"))


class Plan:
    def __init__(
        self, form: Form, pass_name: str, options: Namespace, implementation: str, path: Path
    ) -> None:
        self.bridge = bridge(path)
        s = form.shape
        numbers = [len(s.input), s.batch, s.in_channels, s.out_channels, s.groups]
        numbers += [list(DTYPES).index(options.type), form.channels_last, PASSES.index(pass_name)]
        numbers += [TUNINGS.index(options.tuning), options.device == "host", options.threads]
        numbers += [*s.input, *s.kernel, *s.stride, *s.dilation, *s.padding]
        self.handle = ctypes.c_void_p()
        packed, workspace = ctypes.c_size_t(), ctypes.c_size_t()
        start = time.perf_counter()
        check(
            self.bridge.make_plan(
                (ctypes.c_int64 * len(numbers))(*numbers),
                implementation.encode(),
                *map(ctypes.byref, (self.handle, packed, workspace)),
            )
        )
        self.seconds = time.perf_counter() - start
        self.packed_bytes, self.workspace_bytes = packed.value, workspace.value
        self.verdicts: list[str] = self.bridge.explain_plan(self.handle).decode().splitlines()
        chosen = next(line for line in self.verdicts if line[0] == "*")
        self.implementation = chosen.split()[1]
        self.design = f"{self.implementation}: {chosen.partition(': ')[2]}"

    def free(self) -> None:
        self.bridge.free_plan(self.handle)

    def call(self, function: str, *tensors: torch.Tensor) -> None:
        addresses = [tensor.data_ptr() for tensor in tensors]
        addresses.append(torch.cuda.current_stream().cuda_stream if tensors[0].is_cuda else 0)
        check(getattr(self.bridge, function)(self.handle, *map(ctypes.c_void_p, addresses)))


class Ours:
    """One plan for the forward pass, or three for training, with their buffers."""

    def __init__(self, plans: list[Plan], tensors: Tensors) -> None:
        def buffer(size: int) -> torch.Tensor:
            return torch.empty(size, dtype=torch.uint8, device=tensors.x.device)

        self.plans, self.tensors = plans, tensors
        self.packed = [buffer(plan.packed_bytes) for plan in plans[:2]]
        self.workspace = buffer(max(plan.workspace_bytes for plan in plans))
        likes = (tensors.dy, tensors.x, tensors.w)[: len(plans)]
        self.results = [torch.full_like(like, math.nan) for like in likes]
        self.pack()

    def pack(self) -> None:
        for plan, packed in zip(self.plans, self.packed, strict=False):
            plan.call("pack", self.tensors.w, self.tensors.bias, packed)

    def bound(self, index: int = 0) -> Callable[[], None]:
        """One pass on the CPU, with no more Python in a call than the peer has."""
        plan, t = self.plans[index], self.tensors

        def bind(function: str, *tensors: torch.Tensor) -> Callable[[], bytes | None]:
            addresses = [ctypes.c_void_p(tensor.data_ptr()) for tensor in tensors]
            return functools.partial(getattr(plan.bridge, function), plan.handle, *addresses, None)

        first, second = t.operands(PASSES[index])
        packs = index < len(self.packed)
        second = self.packed[index] if packs else second
        run = bind("run", first, second, self.results[index], self.workspace)
        if len(self.plans) == 1 or not packs:
            return lambda: check(run())
        pack = bind("pack", t.w, t.bias, second)  # in training, the weights change at every step
        return lambda: check(pack() or run())

    def __call__(self) -> None:
        x, dy = self.tensors.x, self.tensors.dy
        operands = [(x, self.packed[0])]
        if len(self.plans) > 1:
            self.pack()  # in training, the weights change at every step
            operands += [(dy, self.packed[1]), (x, dy)]
        for plan, pair, result in zip(self.plans, operands, self.results, strict=True):
            plan.call("run", *pair, result, self.workspace)
