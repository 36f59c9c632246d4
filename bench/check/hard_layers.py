"""Seeded random convolutions of the kinds that libraries are reported to run badly."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace

Sizes = tuple[int, ...]

INDEX_LIMIT = 2**31
POOL_BYTES = 3 << 29
"""Of the random numbers that an ordinary layer's tensors are views of."""


@dataclass(frozen=True)
class Layer:
    kind: str
    inputs: int
    outputs: int
    size: Sizes
    kernel: Sizes
    stride: Sizes
    dilation: int = 1
    groups: int = 1
    batch: int = 1
    precision: str = "fp16"
    channels_last: bool = False

    @property
    def padding(self) -> Sizes:
        return tuple(
            0 if self.kind == "patches" else self.dilation * (k - 1) // 2 for k in self.kernel
        )

    @property
    def result(self) -> Sizes:
        axes = zip(self.size, self.padding, self.kernel, self.stride, strict=True)
        return tuple((n + 2 * p - self.dilation * (k - 1) - 1) // s + 1 for n, p, k, s in axes)

    @property
    def depthwise(self) -> bool:
        return self.groups > 1 and self.groups == self.inputs

    @property
    def input_elements(self) -> int:
        return self.batch * self.inputs * math.prod(self.size)

    @property
    def result_elements(self) -> int:
        return self.batch * self.outputs * math.prod(self.result)

    @property
    def weights(self) -> int:
        return self.outputs * self.inputs // self.groups * math.prod(self.kernel)

    @property
    def flops(self) -> int:
        return 2 * self.result_elements * self.weights // self.outputs

    @property
    def element_bytes(self) -> int:
        return 4 if self.precision == "tf32" else 2

    def limit_us(self, memory_gbs: float = 3352) -> float:
        """By the rated peaks of an H100 SXM, which an H200 shares but for its memory."""
        tflops = 66.9 if self.depthwise else 989.4 * 2 / self.element_bytes
        elements = self.input_elements + self.result_elements + self.weights
        return max(self.flops / tflops / 1e6, elements * self.element_bytes / memory_gbs / 1e3)

    def spec(self) -> str:
        axes = {key: getattr(self, key) for key in ("size", "kernel", "stride", "padding")}
        return " ".join(
            [
                f"conv{len(self.size)}d batch={self.batch} in={self.inputs} out={self.outputs}",
                *(f"{key}={'x'.join(map(str, sizes))}" for key, sizes in axes.items()),
                f"dilation={self.dilation} groups={self.groups}",
                *["channels-last"] * self.channels_last,
            ]
        )


def between(rng: random.Random, low: float, high: float, multiple: int = 1) -> int:
    """A log-uniform size."""
    value = math.exp(rng.uniform(math.log(low), math.log(high)))
    return max(1, round(value / multiple)) * multiple


def channels(rng: random.Random, low: int, high: int) -> int:
    if rng.random() < 0.45:
        return 1 << round(math.log2(between(rng, low, high)))
    return between(rng, low, high, rng.choice([1, 8, 8, 8, 32, 32]))


def extent(rng: random.Random, rank: int) -> Sizes:
    if rank == 1:
        return (between(rng, 128, 200_000, rng.choice([1, 8, 128])),)
    side = between(rng, 7, 640 if rank == 2 else 160, rng.choice([1, 2, 8, 8]))
    width = side if rng.random() < 0.75 else between(rng, side, 2 * side, 2)
    return (side, width) if rank == 2 else (rng.choice([side, between(rng, 4, 64)]), side, width)


def grouped(rng: random.Random) -> Layer:
    rank = rng.choice([1, 2, 2, 2, 3])
    groups = rng.choice([2, 2, 3, 4, 4, 8, 8, 16, 16, 32, 32, 64, 128, between(rng, 2, 512)])
    inputs = rng.choice([2, 4, 4, 8, 8, 16, 16, 24, 32, 32, 48, 64, 128, 256, between(rng, 2, 96)])
    outputs = rng.choice([inputs, inputs, inputs, 2 * inputs, between(rng, 1, 128)])
    kernel = rng.choice([1, 3, 3, 3, 3, 5, 7][: 5 if rank == 3 else 7] + [15, 41] * (rank == 1))
    shape = (extent(rng, rank), (kernel,) * rank, (rng.choice([1, 1, 1, 2]),) * rank)
    return Layer("grouped", groups * inputs, groups * outputs, *shape, groups=groups)


def depthwise(rng: random.Random) -> Layer:
    rank = rng.choice([1, 2, 2, 2, 3])
    inputs = channels(rng, 3, 8192 if rank == 1 else 2048)
    choices = {1: [3, 4, 4, 7, 9, 15, 31], 2: [3, 3, 3, 5, 5, 7, 7, 9, 13, 31], 3: [3, 3, 3, 5, 7]}
    kernel = (rng.choice(choices[rank]),) * rank
    if rank > 1 and rng.random() < 0.1:
        kernel = (1, *kernel[1:])
    shape = (extent(rng, rank), kernel, (rng.choice([1, 1, 1, 2]),) * rank)
    dilation = rng.choice([1] * 9 + [2, 3, 6])
    return Layer("depthwise", inputs, inputs * rng.choice([1] * 9 + [2]), *shape, dilation, inputs)


def dilated(rng: random.Random) -> Layer:
    rank = rng.choice([1, 2, 2, 3])
    inputs = channels(rng, 8, 256 if rank == 3 else 2048)
    outputs = rng.choice([inputs, inputs, channels(rng, 8, 512)])
    kernel = rng.choice({1: [2, 3, 3, 7, 11], 2: [3, 3, 3, 3, 5], 3: [3]}[rank])
    dilation = between(rng, 2, {1: 512, 2: 36, 3: 8}[rank])
    shape = (extent(rng, rank), (kernel,) * rank, (1,) * rank)
    return Layer("dilated", inputs, outputs, *shape, dilation)


def long_filter(rng: random.Random) -> Layer:
    rank = rng.choice([1, 1, 1, 2])
    inputs = rng.choice([1, channels(rng, 2, 512), channels(rng, 16, 256)])
    groups = rng.choice([1, 1, inputs])
    outputs = inputs if groups > 1 else rng.choice([inputs, channels(rng, 1, 256)])
    kernel = (
        between(rng, 64, 16384, rng.choice([1, 64])) if rank == 1 else between(rng, 15, 101) | 1
    )
    size = tuple(max(n, kernel) for n in extent(rng, rank))
    stride = rng.choice([1] * 5 + [between(rng, 2, max(kernel / 4, 2))])
    return Layer("long", inputs, outputs, size, (kernel,) * rank, (stride,) * rank, groups=groups)


def patches(rng: random.Random) -> Layer:
    rank = rng.choice([1, 2, 2, 2, 3, 3])
    side = rng.choice([2, 2, 4, 4, 7, 8, 14, 14, 16, 16, 32])
    kernel = (rng.choice([1, 2, 2, min(side, 4)]), side, side)[3 - rank :]
    inputs = rng.choice([3, 3, 3, 1, 4, 16]) if side > 4 else rng.choice([3, channels(rng, 4, 768)])
    # Some models cut their patches out first, and give each as a sample of its own.
    count = (
        1 if rng.random() < 0.25 else between(rng, *{1: (64, 8192), 2: (4, 128), 3: (4, 32)}[rank])
    )
    size = tuple(count * k for k in kernel)
    return Layer("patches", inputs, channels(rng, 64, 4096), size, kernel, kernel)


def huge(rng: random.Random) -> Layer:
    rank = rng.choice([2, 3, 3])
    inputs = rng.choice([16, 32, 64, 64, 128, 128, 256])
    outputs = rng.choice([inputs, inputs, inputs // 2, 8])
    batch = rng.choice([1, 1, 1, 2, 8])
    pixels = INDEX_LIMIT * rng.uniform(1.05, 1.5) / inputs / batch
    depth = (between(rng, 4, 256),) * (rank - 2)
    size = (*depth, *(math.ceil(math.sqrt(pixels / math.prod(depth)) / 8) * 8,) * 2)
    shape = (size, (rng.choice([1, 3, 3, 3]),) * rank, (1,) * rank)
    return Layer("huge", inputs, outputs, *shape, batch=batch)


KINDS: list[Callable[[random.Random], Layer]] = [grouped, depthwise, dilated, long_filter, patches]


def sized(rng: random.Random, kind: Callable[[random.Random], Layer], least_us: float) -> Layer:
    """With the batch that brings its limit near a random time."""
    precision = rng.choice(["fp16", "bf16", "tf32"])
    if kind is huge:
        return replace(huge(rng), precision=precision)
    wanted_us = math.exp(rng.uniform(math.log(least_us), math.log(400)))
    while True:
        layer = replace(kind(rng), precision=precision)
        each_us = replace(layer, batch=1024).limit_us() / 1024
        batch = max(round(wanted_us / each_us), 1)
        if rng.random() < 0.6:
            batch = 1 << round(math.log2(batch))
        layer = replace(layer, batch=batch)
        most = 200_000 if layer.size == layer.kernel else 512
        fits = batch <= most and max(layer.inputs, layer.outputs) <= 16384 and layer.weights < 1e8
        fits &= layer.input_elements * layer.element_bytes <= POOL_BYTES
        if fits and least_us <= layer.limit_us() < 2 * wanted_us:
            return layer


def draw(seed: int, count: int, huge_count: int, least_us: float) -> list[Layer]:
    """`count` layers, of which the last `huge_count` pass 2^31 elements."""
    rng = random.Random(seed)
    kinds = [KINDS[i % len(KINDS)] for i in range(count - huge_count)] + [huge] * huge_count
    layers = [sized(rng, kind, least_us) for kind in kinds]
    return [replace(a, channels_last=len(a.size) > 1 and rng.random() < 0.5) for a in layers]
