"""Small models, and a clock that makes every change pay, so that no test depends on speed."""

import copy
import math
import os

import pytest
import tensorpath
import torch
from tensorpath._accelerate.search import referee, timing, whole_model
from tensorpath._native import kernels
from torch import nn

HAS_GPU = torch.cuda.is_available() or bool(os.environ.get("TENSORPATH_REQUIRE_GPU"))
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="PyTorch sees no GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


def set_clock(monkeypatch, later_wins, remembers=False):
    def race(contenders, device, rounds=5, kernels=False):
        for contender in contenders:
            if contender.prepare is not None:
                contender.prepare()
            contender.work()
        factor = 0.5 if later_wins else 2
        return [timing.Times([1000 * factor**i] * rounds) for i in range(len(contenders))]

    monkeypatch.setattr(referee, "race", race)
    if not remembers:
        monkeypatch.setattr(kernels, "find_in_cache", lambda key: None)
        monkeypatch.setattr(kernels, "keep_in_cache", lambda key, value: None)
    monkeypatch.setattr(whole_model, "TUNED_SHARE", math.inf)


@pytest.fixture
def everything_pays(monkeypatch):
    torch.manual_seed(0)
    set_clock(monkeypatch, later_wins=True)


def network(device="cpu"):
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(8, 8, 3, padding=2, dilation=2, bias=False),
        nn.GroupNorm(2, 8),
        nn.SiLU(),
        nn.AdaptiveAvgPool2d(3),
        nn.Flatten(),
        nn.Linear(72, 11),
    ).to(device)


class Wrapped(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.net, self.body = network(), body

    def forward(self, x, scale=1):
        return self.body(self, x * scale)


def image(device="cpu", batch=2):
    return torch.randn(batch, 3, 16, 16, device=device)


def accelerated(model, *inputs, **options):
    """A copy, which must have kept some change."""
    fast = tensorpath.accelerate(copy.deepcopy(model), inputs, verbose=False, **options)
    report = tensorpath.acceleration(fast)
    assert any(change.kept for change in report.changes), report
    return fast


def layout_change(model):
    changes = tensorpath.acceleration(model).changes
    return next(change for change in changes if change.description == "channels-last")


def our_ops(work):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        work()
    names = (event.name for event in profile.events() if not event.name.endswith("_in_python"))
    return [name for name in names if name.startswith("tensorpath::")]


def results(model, x, autocast=None):
    x = x.detach().requires_grad_()
    with torch.autocast(x.device.type, autocast, enabled=autocast is not None):
        y = model(x)
    seed = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(y)
    leaves = [x, *(p for p in model.parameters() if p.requires_grad)]
    return [y.detach(), *torch.autograd.grad(y, leaves, seed)]


def assert_agree(found, expected, tolerance=None):
    if tolerance is None:
        tolerance = 3e-2 if expected[0].is_cuda else 1e-4  # TF32 flips a few ReLUs
    whole = math.hypot(*(each.double().norm().item() for each in expected[1:]))
    for a, b in zip(found, expected, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        assert (a.double() - b.double()).norm() <= tolerance * (b.double().norm() + whole / 100)
