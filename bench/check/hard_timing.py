"""Times those layers on a GPU: in each layout, and rewritten as `check` would advise.

cuDNN takes far longer to plan a layer than to run it. So several processes capture CUDA graphs,
which runs nothing, and take turns to replay them.
"""

import contextlib
import json
import math
import multiprocessing
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from check.hard_layers import INDEX_LIMIT, POOL_BYTES, Layer

TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "tf32": torch.float32}


def convolve(layer: Layer, x: Tensor, w: Tensor, padding: tuple[int, ...] | None = None) -> Tensor:
    lead = (1,) * (x.ndim - 2 - len(layer.size))
    settings = (
        lead + layer.stride,
        (0,) * len(lead) + (padding or layer.padding),
        lead + (layer.dilation,) * len(layer.size),
    )
    return torch.convolution(x, w, None, *settings, False, (0,) * (x.ndim - 2), layer.groups)


def as_linear(layer: Layer, x: Tensor, w: Tensor) -> Tensor:
    for axis, side in enumerate(layer.kernel):
        x = x.unfold(2 + axis, side, side)
    rank = len(layer.size)
    return functional.linear(x.movedim(1, rank + 1).flatten(rank + 1), w.flatten(1)).movedim(-1, 1)


def by_fft(layer: Layer, x: Tensor, w: Tensor) -> Tensor:
    axes = list(
        zip(layer.size, layer.padding, layer.kernel, layer.result, layer.stride, strict=True)
    )
    lengths = [1 << (n + p - 1).bit_length() for n, p, *_ in axes]
    dims = list(range(2, x.ndim))
    a, b = torch.fft.rfftn(x.float(), lengths), torch.fft.rfftn(w.flip(dims).float(), lengths)
    spectrum = a * b[:, 0] if layer.depthwise else torch.einsum("bi...,oi...->bo...", a, b)
    kept = [slice(k - 1 - p, k - p + (r - 1) * s, s) for _, p, k, r, s in axes]
    y: Tensor = torch.fft.irfftn(spectrum, lengths)[(..., *kept)]
    return y.to(x.dtype)


def in_slabs(layer: Layer, x: Tensor, w: Tensor) -> Tensor:
    """Cut along the last axis but one, with the rows that each part's edge needs."""
    halo, rows = layer.padding[-2], layer.size[-2]
    step = math.ceil(rows / math.ceil(2 * x.numel() / INDEX_LIMIT))
    parts = []
    for start in range(0, rows, step):
        first = max(start - halo, 0)
        part = convolve(layer, x[..., first : start + step + halo, :], w)
        parts.append(part[..., start - first : start - first + step, :])
    return torch.cat(parts, -2)


def without_cudnn(layer: Layer, x: Tensor, w: Tensor) -> Tensor:
    torch.backends.cudnn.enabled = False
    try:
        return convolve(layer, x, w)
    finally:
        torch.backends.cudnn.enabled = True


def forms_of(layer: Layer, pool: Tensor) -> dict[str, Callable[[], Tensor]]:
    """The ways to run it, on views of `pool`."""

    def view(last: bool, *shape: int) -> Tensor:
        flat = pool.view(TYPES[layer.precision])[: math.prod(shape)]
        if not last:
            return flat.view(shape)
        # PyTorch has no channels-last in 1D, so that runs as an image of one row.
        spatial = shape[2:] if len(shape) > 3 else (1, shape[2])
        return flat.view(shape[0], *spatial, shape[1]).movedim(-1, 1)

    def operands(last: bool) -> tuple[Layer, Tensor, Tensor]:
        weights = view(last, layer.outputs, layer.inputs // layer.groups, *layer.kernel)
        return layer, view(last, layer.batch, layer.inputs, *layer.size), weights

    forms: dict[str, Callable[[], Tensor]] = {
        "first": partial(convolve, *operands(False)),
        "last": partial(convolve, *operands(True)),
    }
    spectra = layer.weights / math.prod(layer.kernel) + layer.batch * (layer.inputs + layer.outputs)
    if layer.kind == "patches":
        forms["linear"] = partial(as_linear, *operands(False))
    elif layer.kind == "long" and spectra * math.prod(layer.size) < 1.5e8:
        forms["fft"] = partial(by_fft, *operands(False))
    elif layer.kind == "huge" and layer.batch == 1:
        forms["slabs"] = partial(in_slabs, *operands(False))
    elif layer.depthwise:
        forms["native"] = partial(without_cudnn, *operands(False))
    return forms


def event_us(run: Callable[[], object], times: int = 1) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(200_000)
    start.record()
    for _ in range(times):
        run()
    end.record()
    end.synchronize()
    return float(1e3 * start.elapsed_time(end) / times)


def captured(run: Callable[[], object], arena: torch.cuda.CUDAGraph | None) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(pool=arena and arena.pool(), capture_error_mode="relaxed")
    try:
        run()
    finally:
        graph.capture_end()
    return graph


def new_arena() -> torch.cuda.CUDAGraph:
    """A graph whose memory the others share, so that no allocation disturbs another's turn."""
    torch.cuda.empty_cache()
    return captured(lambda: torch.empty(4 << 30, dtype=torch.uint8, device="cuda").zero_(), None)


def time_us(name: str, run: Callable[[], Tensor], arena: Any, turn: Any) -> float:
    if arena is None:
        first = event_us(run)
        return first if first > 5e5 else event_us(run)
    if name == "fft":  # cuFFT runs kernels as it plans
        with turn:
            event_us(run)
    replay: Callable[[], object] = run
    with contextlib.suppress(RuntimeError):
        replay = captured(run, arena).replay
    with turn:
        first = event_us(replay)
        # The first replay also loads the kernels, and waits for the GPU to change process.
        if first > 2e4:
            return first
        if first > 1500:
            return min(first, event_us(replay))
        return min(first, event_us(replay), event_us(replay, 1 if first > 400 else 3))


def work(jobs: list[tuple[Path, Layer]], taken: Any, turn: Any) -> None:
    alone = jobs[0][1].kind == "huge"
    torch.set_num_threads(1)
    torch.backends.cuda.matmul.allow_tf32 = True
    torch.cuda.set_stream(torch.cuda.Stream())
    with turn:
        # These bits are also ordinary numbers in the other two types.
        pool = torch.empty(
            13 << 29 if alone else POOL_BYTES // 2, device="cuda", dtype=torch.bfloat16
        )
        for part in pool.split(1 << 28):
            part.normal_()
        torch.cuda.synchronize()
    # The libraries make their handles outside any capture.
    square = pool[:4096].view(64, 64)
    functional.conv2d((square @ square).view(1, 16, 16, 16), square.view(16, 16, 4, 4))
    torch.cuda.synchronize()
    arena = None if alone else new_arena()
    while True:
        with taken.get_lock():
            index, taken.value = taken.value, taken.value + 1
        if index >= len(jobs):
            return
        path, layer = jobs[index]
        times: dict[str, float | None] = {}
        for name, run in forms_of(layer, pool).items():
            try:
                times[name] = round(time_us(name, run, arena, turn), 1)
            except RuntimeError as error:
                times[name] = None
                print(f"{name} of {layer.spec()}: {str(error)[:120]}", flush=True)
                torch.cuda.synchronize()  # ends this process if the error has broken its context
            if not alone and torch.cuda.memory_reserved() > 10e9:
                arena = None
                arena = new_arena()
        row = {"device": torch.cuda.get_device_name(), "layer": asdict(layer), "us": times}
        with path.open("a") as file:
            file.write(json.dumps(row) + "\n")


def measure(jobs: list[tuple[Path, Layer]], seconds: float, processes: int = 7) -> None:
    """Appends a line of JSON to each layer's file, until all are timed or the time is up."""
    start = time.monotonic()
    context = multiprocessing.get_context("fork")
    for huge, count, share in ((False, processes, 0.78), (True, 1, 1.0)):
        part = [job for job in jobs if (job[1].kind == "huge") == huge]
        shared = (part, context.Value("i", 0), context.Lock())
        workers: list[Any] = []
        while part and time.monotonic() < start + share * seconds:
            workers = [worker for worker in workers if not worker.exitcode]
            if len(workers) < count:
                workers.append(context.Process(target=work, args=shared))
                workers[-1].start()
            elif not any(worker.is_alive() for worker in workers):
                break
            time.sleep(0.1)
        for worker in workers:
            worker.kill()
            worker.join()
