"""Convolutions inside a subclass's forward, or with computed weights."""

import copy
import io

import pytest

torch = pytest.importorskip("torch")

import tensorpath  # noqa: E402
from accelerate_support import (  # noqa: E402
    accelerated,
    assert_agree,
    everything_pays,  # noqa: F401
    image,
    on_each_device,
    our_ops,
    results,
)
from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402
from torch.nn.utils import parametrizations  # noqa: E402

pytestmark = pytest.mark.usefixtures("everything_pays")


class Causal(nn.Conv2d):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs, 3, padding=1)
        self.padding = (0, 0)

    def forward(self, x, earlier=None):
        if earlier is None:
            return super().forward(functional.pad(x, (1, 1, 2, 0)))
        return super().forward(functional.pad(torch.cat([earlier, x], 2), (1, 1)))


class Standardized(nn.Conv2d):
    def forward(self, x):
        weight = self.weight - self.weight.mean((1, 2, 3), keepdim=True)
        return self._conv_forward(x, weight, None) - 1


class Flipped(nn.Conv2d):
    def _conv_forward(self, x, weight, bias):
        return super()._conv_forward(x, weight.flip(2), bias)


LAYERS = {
    "subclass": lambda: Causal(3, 8),
    "own weights": lambda: Standardized(3, 8, 3, padding=1, padding_mode="reflect", bias=False),
    "weight norm": lambda: parametrizations.weight_norm(nn.Conv2d(3, 8, 3)),
    "both": lambda: parametrizations.weight_norm(Causal(3, 8)),
}


@on_each_device
@pytest.mark.parametrize("name", LAYERS)
def test_the_convolution_is_replaced_and_the_rest_still_runs(name, device):
    model, x = nn.Sequential(LAYERS[name](), nn.ReLU()).to(device), image(device).requires_grad_()
    fast = accelerated(model, x)
    assert_agree(results(fast, x), results(model, x))
    assert our_ops(lambda: results(fast, x)).count("tensorpath::convolve") == 3
    assert fast(x).stride() == model(x).stride()
    assert our_ops(lambda: copy.deepcopy(fast)(x))
    assert not our_ops(lambda: tensorpath.restore(fast)(x))


def test_each_call_of_a_layer_gets_its_own_kernel_and_may_return_anything():
    class Twice(Causal):
        def forward(self, x):
            first = super().forward(x)
            return first, super().forward(x[:, :, :5], x[:, :, -2:]), first.argmax()

    model, x = Twice(3, 4).eval(), image()
    fast = accelerated(model, x)
    with torch.no_grad():
        assert our_ops(lambda: fast(x)) == ["tensorpath::convolve"] * 2
        torch.testing.assert_close(fast(x), model(x), atol=1e-5, rtol=1e-4)


def test_a_spectral_norm_moves_once_in_a_call():
    model, x = parametrizations.spectral_norm(nn.Conv2d(3, 8, 3)), image()
    fast = accelerated(model, x)
    assert our_ops(lambda: fast(x)) and not our_ops(lambda: model(x))
    torch.testing.assert_close(fast.state_dict(), model.state_dict(), atol=0, rtol=0)


def test_another_convolution_is_left_alone():
    model, x = nn.Sequential(Flipped(3, 4, 3), Causal(4, 4)), image()
    fast = accelerated(model, x)
    assert our_ops(lambda: fast(x)) == ["tensorpath::convolve"]
    assert_agree(results(fast, x), results(model, x))


def test_the_compiler_gets_our_kernels_and_exporters_the_plain_ones():
    torch.compiler.reset()
    model, x = nn.Sequential(Causal(3, 4)), image().requires_grad_()
    fast = accelerated(model, x)
    compiled = torch.compile(fast, backend="aot_eager", fullgraph=True)
    assert_agree(results(compiled, x), results(model, x))
    assert our_ops(lambda: compiled(x)) == ["tensorpath::convolve"]
    assert "tensorpath" not in str(torch.export.export(fast, (image(),)).graph)
    torch.save(fast, file := io.BytesIO())
    assert b"tensorpath" not in file.getvalue()


@pytest.mark.parametrize("layer", [lambda: Causal(3, 4), lambda: nn.Conv2d(3, 4, 3)])
def test_compiled_code_finds_a_replaced_layer_equal_to_its_old_class(layer):
    class Choosy(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = layer()

        def forward(self, x):
            return self.layer(x) * (2 if type(self.layer) in (Causal, nn.Conv2d) else 3)

    torch.compiler.reset()
    model, x = Choosy(), image().requires_grad_()
    compiled = torch.compile(accelerated(model, x), backend="aot_eager")
    assert_agree(results(compiled, x), results(model, x))
    assert our_ops(lambda: compiled(x)) == ["tensorpath::convolve"]
