"""Time single ops on seeded random shapes, to calibrate the cost model. Needs PyTorch and a GPU.

usage: measure.py OUT.tsv

Each row is one op in one type and layout: the kernel time of one call, the median of three, with
cuDNN's layout transposes counted apart. Every shape is drawn at random.
"""

import json
import math
import random
import re
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from itertools import count, islice, product

import torch
from torch.nn import functional

TYPES = {"fp32": torch.float32, "tf32": torch.float32, "fp16": torch.float16}
TRANSPOSE = re.compile("nchwToNhwc|nhwcToNchw")
REPEATS = 3


@dataclass(frozen=True)
class Row:
    """A matmul is batch x [size x inputs] x [inputs x outputs]; attention has `inputs` per head."""

    family: str
    direction: str = "forward"
    type: str = "fp16"
    layout: str = "first"
    batch: int = 1
    inputs: int = 1
    outputs: int = 1
    size: int = 1
    rank: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    groups: int = 1


Case = tuple[Row, Callable[[], object]]


def between(rng: random.Random, low: float, high: float, multiple: int = 1) -> int:
    """A log-uniform size."""
    value = math.exp(rng.uniform(math.log(low), math.log(high)))
    return max(1, round(value / multiple)) * multiple


def tensor(row: Row, *shape: int) -> torch.Tensor:
    values = torch.randn(shape, device="cuda", dtype=TYPES.get(row.type, torch.float16))
    if row.layout == "last":
        last = torch.channels_last if len(shape) == 4 else torch.channels_last_3d
        return values.contiguous(memory_format=last)
    return values


def both_directions(
    row: Row, op: Callable[..., torch.Tensor], *args: torch.Tensor
) -> Iterator[Case]:
    leaves = [arg.requires_grad_() for arg in args]
    yield row, partial(op, *leaves)
    result = op(*leaves)
    backward = partial(torch.autograd.grad, result, leaves, torch.randn_like(result))
    yield replace(row, direction="backward"), partial(backward, retain_graph=True)


def matmuls(rng: random.Random) -> Iterator[Case]:
    while True:
        batch = between(rng, 8, 256) if rng.random() < 0.2 else 1
        low, high = (64, 2048) if batch > 1 else (128, 32768)
        m, n, k = (between(rng, low, high, rng.choice([8, 64, 128])) for _ in range(3))
        if not 2e8 < 2 * batch * m * n * k < 1.5e12:
            continue
        form = rng.choice(["nt", "nn", "tn"])  # a linear layer's forward pass and two gradients
        if rng.random() < 0.35:
            sizes = [m, n, k]
            sizes[rng.randrange(3)] += rng.choice([1, 1, 2, 4])
            m, n, k = sizes
        for name in TYPES:
            row = Row("matmul", form, name, batch=batch, inputs=k, outputs=n, size=m)
            a = tensor(row, batch, k, m).mT if form == "tn" else tensor(row, batch, m, k)
            b = tensor(row, batch, n, k).mT if form == "nt" else tensor(row, batch, k, n)
            yield row, partial(torch.bmm, a, b) if batch > 1 else partial(torch.mm, a[0], b[0])
        if batch == 1 and n % 16 == 0 and k % 16 == 0:
            a, b = (tensor(row, rows, k).to(torch.float8_e4m3fn) for rows in (m, n))
            one = torch.ones((), device="cuda")
            scaled = partial(torch._scaled_mm, a, b.T, one, one, out_dtype=torch.bfloat16)
            yield replace(row, type="fp8", direction="nt"), scaled


def random_convolution(rng: random.Random, depthwise: bool) -> Row:
    while True:
        rank = 3 if rng.random() < 0.3 and not depthwise else 2
        multiple = rng.choice([1, 8, 32, 64, 64]) if not depthwise else 8
        inputs = between(rng, 16, 1024, multiple)
        outputs = inputs if depthwise else between(rng, inputs / 3, inputs * 3, multiple)
        kernel = rng.choice([3, 3, 5, 7] if depthwise else [1, 3, 3, 3, 5 if rank == 2 else 3])
        if not depthwise and rng.random() < 0.12:
            inputs, outputs = rng.choice([1, 3, 3, 4]), between(rng, 16, 128, 8)
            kernel = rng.choice([3, 5, 7]) if rank == 2 else 3
        stride = rng.choice([1, 1, 1, 2])
        dilatable = kernel > 1 and stride == 1 and not depthwise
        dilation = rng.choice([1, 1, 1, 1, 2, 4]) if dilatable else 1
        size = between(rng, 6, 256, 2) if rank == 2 else between(rng, 12, 144, 4)
        batch = between(rng, 4, 384) if rank == 2 else between(rng, 1, 8)
        groups = inputs if depthwise else 1
        pixels = batch * size**rank
        flops = 2 * pixels / stride**rank * inputs * outputs * kernel**rank / groups
        elements = pixels * max(inputs, outputs)
        if 1e6 < elements < (6e7 if depthwise else 3e8) and flops < 3e11:
            family = "depthwise" if depthwise else "convolution"
            shape = (batch, inputs, outputs, size, rank, kernel, stride, dilation, groups)
            return Row(family, "forward", "fp16", "first", *shape)


def thin_convolution(rng: random.Random) -> Row:
    """Few channels over a large image or volume, where cuDNN's choice of kernel varies most."""
    rank = rng.choice([2, 3, 3])
    inputs = rng.choice([1, 2, 4]) if rng.random() < 0.15 else between(rng, 8, 56)
    outputs = rng.choice([between(rng, 8, 56), max(inputs, 8)])
    size = between(rng, 256, 1024, 8) if rank == 2 else between(rng, 64, 160, 4)
    shape = (between(rng, 1, 3), inputs, outputs, size, rank, 3, 1, rng.choice([1, 1, 2, 4]))
    return Row("convolution", "forward", "fp16", "first", *shape)


def convolutions(next_shape: Callable[[], Row]) -> Iterator[Case]:
    for index in count():
        shape = next_shape()
        forms = list(product(("tf32", "fp16"), ("first", "last")))
        if shape.groups == 1 and index % 3 == 0:  # only ever the state before a fix
            forms.append(("fp32", "first"))
        for name, layout in forms:
            row = replace(shape, type=name, layout=layout)
            x = tensor(row, row.batch, row.inputs, *[row.size] * row.rank)
            w = tensor(row, row.outputs, row.inputs // row.groups, *[row.kernel] * row.rank)
            padding = row.dilation * (row.kernel // 2)
            per_axis = [[value] * row.rank for value in (row.stride, padding, row.dilation, 0)]
            settings = (*per_axis[:3], False, per_axis[3], row.groups)
            forward = partial(torch.convolution, x, w, None, *settings)
            yield row, forward
            backward = partial(torch.ops.aten.convolution_backward, forward(), x, w, None)
            for direction, mask in ("data", [True, False]), ("weight", [False, True]):
                run = partial(backward, *settings, [*mask, False])
                yield replace(row, direction=direction), run


def memory_bound(rng: random.Random) -> Iterator[Case]:
    while True:
        batch, channels = between(rng, 4, 384), between(rng, 16, 1024, 16)
        size = between(rng, 6, 200, 2)
        if not 5e5 < batch * channels * size**2 < 3e8:
            continue
        for name, layout in product(("fp32", "fp16"), ("first", "last")):
            row = Row("", "forward", name, layout, batch, channels, channels, size, 2)
            x, y = (tensor(row, batch, channels, size, size) for _ in range(2))
            mean, variance, scale, shift = torch.rand(4, channels, device="cuda").unbind()
            bias = tensor(row, 1, channels, 1, 1)
            yield replace(row, family="elementwise"), partial(torch.add, x, y)
            yield replace(row, family="broadcast"), partial(y.add_, bias)
            yield replace(row, family="reduction"), partial(torch.sum, x, (0, 2, 3))
            other = torch.float16 if name == "fp32" else torch.float32
            yield replace(row, family="cast"), partial(x.to, other)
            norm = partial(functional.batch_norm, x, mean.clone(), variance.clone())
            yield replace(row, family="batch-norm-inference"), partial(norm, scale, shift)
            x.requires_grad_()
            train = partial(norm, scale.clone().requires_grad_(), shift.clone(), True)
            yield from both_directions(replace(row, family="batch-norm"), lambda _, f=train: f(), x)
            pool = partial(functional.max_pool2d, kernel_size=rng.choice([2, 3]), stride=2)
            yield from both_directions(replace(row, family="pooling"), pool, x)


def attentions(rng: random.Random) -> Iterator[Case]:
    while True:
        heads, length = between(rng, 16, 1024, 4), between(rng, 64, 4096, 8)
        width = rng.choice([32, 64, 64, 128])
        if heads * length**2 * width > 6e10:
            continue
        for name in "fp32", "fp16":
            row = Row("attention", "forward", name, batch=heads, inputs=width, size=length)
            qkv = [tensor(row, heads // 4, 4, length, width) for _ in range(3)]
            yield from both_directions(row, functional.scaled_dot_product_attention, *qkv)


def measure(cases: Iterator[Case]) -> Iterator[tuple[Row, float, float]]:
    rows: list[Row] = []
    with torch.profiler.profile() as profile:
        for row, run in cases:
            torch.backends.cuda.matmul.allow_tf32 = row.type == "tf32"
            torch.backends.cudnn.allow_tf32 = row.type == "tf32"
            run()
            for repeat in range(REPEATS):
                with torch.profiler.record_function(f"case {len(rows)} {repeat}"):
                    run()
            torch.cuda.synchronize()
            rows.append(row)
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        profile.export_chrome_trace(file.name)
        with open(file.name) as trace:
            events = json.load(trace)["traceEvents"]
    kernels = {e["args"]["correlation"]: e for e in events if e.get("cat") == "kernel"}
    times = [[[0.0] * REPEATS, [0.0] * REPEATS] for _ in rows]
    host = [e for e in events if e.get("cat") in ("user_annotation", "cuda_runtime", "cuda_driver")]
    index, repeat, until = 0, 0, 0.0
    for event in sorted(host, key=lambda e: e["ts"]):
        if event["name"].startswith("case "):
            index, repeat = map(int, event["name"].split()[1:])
            until = event["ts"] + event["dur"]
        elif event["ts"] < until and (kernel := kernels.get(event["args"].get("correlation"))):
            times[index][bool(TRANSPOSE.search(kernel["name"]))][repeat] += kernel["dur"]
    for row, (work, transposes) in zip(rows, times, strict=True):
        yield row, statistics.median(work), statistics.median(transposes)


def main(target: str) -> None:
    plan = [
        (matmuls(random.Random(1)), 2400),
        (memory_bound(random.Random(2)), 4320),
        (attentions(random.Random(3)), 240),
        (convolutions(partial(random_convolution, random.Random(4), True)), 720),
        (convolutions(partial(random_convolution, random.Random(5), False)), 8400),
        (convolutions(partial(thin_convolution, random.Random(6))), 1500),
    ]
    with open(target, "w", buffering=1) as out:
        versions = f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
        print(f"# {torch.cuda.get_device_name()}, {versions}", file=out)
        print(*(f.name for f in fields(Row)), "work_us", "transpose_us", sep="\t", file=out)
        for cases, rows in plan:
            for done in range(0, rows, 300):
                for row, work, transposes in measure(islice(cases, min(300, rows - done))):
                    cells = (*asdict(row).values(), f"{work:.1f}", f"{transposes:.1f}")
                    print(*cells, sep="\t", file=out)


if __name__ == "__main__":
    main(sys.argv[1])
