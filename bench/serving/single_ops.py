"""Single ops on seeded random shapes, to which the two rules' constants are fitted."""

import math
import random
from collections.abc import Iterator
from functools import cache, partial

import torch

from serving.cases import HALF, Case, Step, with_each_backend
from serving.fp8_linear import FP8, fp8_linear

POOL = 1 << 30


def log_uniform(chance: random.Random, low: int, high: int, multiple: int) -> int:
    return round(math.exp(chance.uniform(math.log(low), math.log(high))) / multiple) * multiple


@cache
def attention_values() -> torch.Tensor:
    """Queries, keys and values, which all shapes share to save memory."""
    return torch.randn(3, 1 << 26, **HALF)


def attention_op(width: int, length: int, causal: bool, group: int) -> dict[str, Step]:
    batch, heads = max(1, 8192 // length), 32 if width <= 96 else 16
    inputs = []
    for values, count in zip(attention_values(), (heads, *[heads // group] * 2), strict=True):
        shaped = values[: batch * length * count * width].view(batch, length, count, width)
        inputs.append(shaped.transpose(1, 2).detach().requires_grad_())

    def step() -> None:
        y = torch.nn.functional.scaled_dot_product_attention(
            *inputs, is_causal=causal, enable_gqa=group > 1
        )
        torch.autograd.grad(y, inputs, y.detach())

    return with_each_backend(step, shares_keys=group > 1)


def attention() -> Iterator[Case]:
    chance = random.Random(1)
    for width in (64, 128, 96, 80, 128, 64, 32, 256, 72, 128, 64) * 14:
        length = log_uniform(chance, 192, 12288, chance.choice((1, 128)))
        causal = chance.random() < 0.5
        group = chance.choice((1, 4)) if causal else 1
        make = partial(attention_op, width, length, causal, group)
        yield Case(f"attention_{width}_{length}", make)


def linear_ops() -> dict[str, Step]:
    """Each call takes the next weights of a pool, so that they are not in the cache."""
    chance = random.Random(1)
    shapes: list[tuple[int, int, int]] = []
    while len(shapes) < 1000:
        inputs, outputs = log_uniform(chance, 768, 30000, 128), log_uniform(chance, 512, 260000, 64)
        if inputs * outputs <= POOL:
            shapes.append((log_uniform(chance, 1, 100, 1), inputs, outputs))
    while len(shapes) < 1300:
        inputs, outputs = log_uniform(chance, 768, 16000, 128), log_uniform(chance, 768, 30000, 64)
        rows = log_uniform(chance, 100, 8192, 1)
        if rows * inputs * outputs <= 1 << 37:
            shapes.append((rows, inputs, outputs))
    wide = torch.randn(POOL, **HALF)
    narrow = wide.to(FP8)
    scale = torch.ones((), device=wide.device)

    def run(in_fp8: bool) -> None:
        end = 0
        for rows, inputs, outputs in shapes:
            x = wide[: rows * inputs].view(rows, inputs)
            for _ in range(3):
                start = end if end + inputs * outputs <= POOL else 0
                end = start + inputs * outputs
                weights = (narrow if in_fp8 else wide)[start:end].view(outputs, inputs).t()
                if in_fp8:
                    fp8_linear(x, weights, scale)
                else:
                    torch.mm(x, weights)

    return {"bf16": partial(run, False), "fp8": partial(run, True)}


def linear() -> Iterator[Case]:
    yield Case("linear", linear_ops)
