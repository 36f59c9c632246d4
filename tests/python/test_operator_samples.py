"""PyTorch's own samples of convolutions and norms, through accelerate and through the backend."""

import os
import random

import pytest

torch = pytest.importorskip("torch")

import tensorpath  # noqa: E402
from accelerate_support import (  # noqa: E402
    assert_agree,
    everything_pays,  # noqa: F401
    on_each_device,
    results,
)
from flow_support import assert_fuses_rightly  # noqa: E402
from test_backend import ours_win  # noqa: E402, F401
from torch import nn  # noqa: E402

CONVOLUTIONS = [f"conv{kind}{axes}d" for kind in ("", "_transpose") for axes in (1, 2, 3)]
NAMES = [*CONVOLUTIONS, "group_norm", "instance_norm"]
COUNT = int(os.environ.get("TENSORPATH_PROBLEMS", "1"))


def samples_of(name, device):
    pytest.importorskip("expecttest")  # which the samples import
    from torch.testing._internal.common_methods_invocations import op_db

    info = next(each for each in op_db if each.name == f"nn.functional.{name}")
    samples = [s for s in info.sample_inputs(device, torch.float32) if s.input.numel() > 0]
    return random.Random(0).sample(samples, min(COUNT, len(samples)))


def as_layer(name, sample):
    if name in CONVOLUTIONS:
        weight, bias = (*sample.args, None)[:2]
        outputs, inputs = weight.shape[0], weight.shape[1] * sample.kwargs.get("groups", 1)
        kind = getattr(nn, name.replace("conv", "Conv").replace("_t", "T"))
        channels = (outputs, inputs) if "transpose" in name else (inputs, outputs)
        layer = kind(*channels, weight.shape[2:], **sample.kwargs)
    else:
        weight, bias = sample.kwargs.get("weight"), sample.kwargs.get("bias")
        channels, eps = sample.input.shape[1], sample.kwargs.get("eps", 1e-5)
        if name == "group_norm":
            layer = nn.GroupNorm(sample.args[0], channels, eps)
        else:
            layer = getattr(nn, f"InstanceNorm{sample.input.dim() - 2}d")(channels, eps)
    layer.weight, layer.bias = (None if t is None else nn.Parameter(t) for t in (weight, bias))
    return nn.Sequential(layer).to(sample.input.device)


def accelerate(model, x):
    return tensorpath.accelerate(model, x, verbose=False)


def compile_with_ours(model, _):
    torch.compiler.reset()
    return torch.compile(model, backend=tensorpath.backend)


@on_each_device
@pytest.mark.usefixtures("everything_pays", "ours_win")
@pytest.mark.parametrize("route", [accelerate, compile_with_ours])
@pytest.mark.parametrize("name", NAMES)
def test_the_results_and_gradients_are_pytorchs(name, route, device):
    for sample in samples_of(name, device):
        if name == "instance_norm" and not 3 <= sample.input.dim() <= 5:
            continue
        model, x = as_layer(name, sample), sample.input.requires_grad_()
        expected = results(model, x)
        fast = route(model, x)
        found = results(fast, x)
        # Two elements always become 1 and -1, so their gradient is only rounding.
        compared = slice(1 if name == "group_norm" and x.numel() == 2 else None)
        assert_agree(found[compared], expected[compared])
        assert found[0].stride() == expected[0].stride() or 1 in found[0].shape


@on_each_device
@pytest.mark.parametrize("name", NAMES)
def test_so_are_the_results_when_ops_are_fused_by_data_flow(name, device):
    for sample in samples_of(name, device):

        def function(x, sample=sample):
            return getattr(nn.functional, name)(x, *sample.args, **sample.kwargs).relu()

        assert_fuses_rightly(function, sample.input, ours=True)
