"""Random programs give PyTorch's values, strides and aliases when their ops are fused."""

import os
import random

import pytest

torch = pytest.importorskip("torch")

from accelerate_support import on_each_device  # noqa: E402
from flow_support import assert_fuses_rightly  # noqa: E402
from torch.nn import functional as F  # noqa: E402

PROGRAMS = int(os.environ.get("TENSORPATH_PROBLEMS", "150"))


def numbers(chance, x, *shape):
    generator = torch.Generator().manual_seed(chance.getrandbits(30))
    return torch.randn(shape, generator=generator).to(x)


def convolve(chance, x, other):
    axes, channels, taps = x.dim() - 2, x.shape[1], chance.choice([1, 3])
    groups = chance.choice([1, 1, channels])
    outputs = chance.choice([channels, channels, 4 * groups])
    weight = numbers(chance, x, outputs, channels // groups, *[taps] * axes) / taps**axes
    if axes == 2 and chance.random() < 0.1:
        weight = weight.to(memory_format=torch.channels_last)
    bias = chance.choice([None, numbers(chance, x, outputs)])
    padding = chance.choice([taps // 2, "same"])
    return getattr(F, f"conv{axes}d")(x, weight, bias, padding=padding, groups=groups)


def transposed(chance, x, other):
    axes, channels = x.dim() - 2, x.shape[1]
    weight = numbers(chance, x, channels, 4, *[2] * axes) / 2
    return getattr(F, f"conv_transpose{axes}d")(x, weight, stride=chance.choice([1, 2]))


def frozen_norm(chance, x, other):
    mean, variance, scale, shift = numbers(chance, x, 4, x.shape[1])
    return F.batch_norm(x, mean, variance.abs() + 1, scale, shift)


def group_norm(chance, x, other):
    scale, shift = numbers(chance, x, 2, x.shape[1])
    return F.group_norm(x, 1, scale, shift, eps=0.1) if x.numel() > 1 else x


def per_channel(chance, x):
    return numbers(chance, x, x.shape[1], *[1] * (x.dim() - 2))


def like(x, other):
    return other if other.shape == x.shape else x


def overwrite(chance, x, other):
    x[:, :1] = 0.5
    return x


def as_rows(chance, x, other):
    try:
        return x.view(len(x), x.shape[1], -1)
    except RuntimeError:
        return -x


OPS = [
    *[convolve] * 8,
    *[frozen_norm] * 3,
    transposed,
    group_norm,
    overwrite,
    as_rows,
    *[lambda chance, x, other: x + like(x, other)] * 2,
    lambda chance, x, other: like(x, other) * x.sigmoid(),
    lambda chance, x, other: x.add_(like(x, other).clone()),
    lambda chance, x, other: x.add_(convolve(chance, x, other)[:, :1]),
    lambda chance, x, other: x.mul_(0.5),
    lambda chance, x, other: x.tanh_(),
    lambda chance, x, other: 1 - x / 3,
    lambda chance, x, other: per_channel(chance, x) * x + 0.25,
    lambda chance, x, other: x - x.mean(-1, keepdim=True),
    lambda chance, x, other: F.relu(x, inplace=chance.random() < 0.5),
    lambda chance, x, other: F.leaky_relu(x, 0.2, inplace=chance.random() < 0.5),
    lambda chance, x, other: F.silu(x, inplace=chance.random() < 0.5),
    lambda chance, x, other: F.hardswish(x, inplace=chance.random() < 0.5),
    lambda chance, x, other: F.gelu(x),
    lambda chance, x, other: F.dropout(x, training=False),
    lambda chance, x, other: F.instance_norm(F.pad(x, (1, 1)), eps=0.1),
    lambda chance, x, other: (
        F.normalize(x.float(), eps=0.1).to(x.dtype) * 2 * per_channel(chance, x)
    ),
    lambda chance, x, other: x * torch.rsqrt(x.pow(2).mean(1, keepdim=True) + 0.1),
    lambda chance, x, other: x / torch.sqrt(torch.mean(x**2, dim=1, keepdim=True) + 0.1),
    lambda chance, x, other: F.layer_norm(x.movedim(1, -1), x.shape[1:2], eps=0.1).movedim(-1, 1),
    lambda chance, x, other: F.pad(x, [chance.choice([0, 1, 1]) for _ in range(2 * x.dim() - 4)]),
    lambda chance, x, other: F.pad(x, (1, 0) * (x.dim() - 2), "replicate"),
    lambda chance, x, other: F.interpolate(x[..., :2].float(), scale_factor=2).type_as(x),
    lambda chance, x, other: F.interpolate(x, size=3),
    lambda chance, x, other: getattr(F, f"max_pool{x.dim() - 2}d")(x, 3, 2, 1),
    lambda chance, x, other: getattr(F, f"adaptive_avg_pool{x.dim() - 2}d")(
        x, chance.choice([1, 2])
    ),
    lambda chance, x, other: torch.cat([x, like(x, other)], chance.choice([1, 2]))[:, :6, :5],
    lambda chance, x, other: convolve(chance, torch.cat([like(x, other)[:, :, :1], x], 2), other),
    lambda chance, x, other: convolve(chance, F.pad(F.silu(x), (1, 0, 0, 2)[: 2 * x.dim() - 4]), x),
    lambda chance, x, other: x.chunk(2, 1)[-1],
    lambda chance, x, other: x[:, :, -2:],
    lambda chance, x, other: x.transpose(-1, -2),
    lambda chance, x, other: x.transpose(0, 1).reshape(x.shape),
    lambda chance, x, other: x.clone(),
    lambda chance, x, other: x.contiguous(),
    lambda chance, x, other: x.flip(1),
]


def program(seed):
    def run(x):
        chance, kept = random.Random(seed), [x]
        for _ in range(14):
            x = chance.choice(OPS)(chance, x, chance.choice(kept))
            if chance.random() < 0.25:
                kept.append(x)
            if chance.random() < 0.1:
                x = chance.choice(kept)
        for each in kept:  # which shows in the others only if they share its memory
            each += 1
        return x, kept

    return run


def input_for(seed, device):
    chance = random.Random(-seed)
    sizes = [chance.choice([1, 4, 5]) for _ in range(chance.choice([1, 2, 2, 3]))]
    shape = chance.choice([1, 2]), chance.choice([1, 4, 4, 6]), *sizes
    return numbers(chance, torch.empty(0, device=device), *shape)


@on_each_device
def test_random_programs_cannot_tell(device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    failures = []
    for seed in range(PROGRAMS):
        try:
            assert_fuses_rightly(program(seed), input_for(seed, device), tolerance=1e-3)
        except AssertionError as failure:
            failures.append((seed, str(failure)[:80]))
    assert not failures


@on_each_device
def test_nor_with_our_kernels(device):
    seeds = range(PROGRAMS // (50 if device == "cuda" else 2))  # as a GPU's must be compiled
    found = [assert_fuses_rightly(program(s), input_for(s, device), ours=True) for s in seeds]
    assert any(found)
