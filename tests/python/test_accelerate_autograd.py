"""Gradients keep their layout, and every way of taking them gives the plain model's."""

import pytest

torch = pytest.importorskip("torch")

import tensorpath  # noqa: E402
from accelerate_support import (  # noqa: E402
    Wrapped,
    accelerated,
    assert_agree,
    everything_pays,  # noqa: F401
    image,
    layout_change,
    network,
    on_each_device,
    our_ops,
    results,
)
from tensorpath._accelerate.layers import linear, normalization  # noqa: E402
from torch import nn  # noqa: E402
from torch.autograd import forward_ad  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

pytestmark = [
    pytest.mark.usefixtures("everything_pays"),
    pytest.mark.filterwarnings("ignore:`torch.jit.script` is"),
]


@on_each_device
@pytest.mark.parametrize("time_limit", [1e-9, 300], ids=["PyTorch's", "ours"])
@pytest.mark.parametrize("name", ["network", "residual", "3d"])
def test_gradients_stay_contiguous(name, time_limit, device):
    model, x = network(), image(device)
    if name == "residual":
        model = Wrapped(lambda self, x: self.net(self.first(x) + x))
        model.first = nn.Conv2d(3, 3, 3, padding=1)
    elif name == "3d":
        model, x = nn.Conv3d(3, 4, 2), torch.randn(2, 3, 4, 4, 4, device=device)
    fast = accelerated(model.to(device), x, time_limit=time_limit)
    found = results(fast, x)
    assert layout_change(fast).kept and all(each.is_contiguous() for each in found)
    assert_agree(found, results(model, x))


def test_the_gradient_of_an_input_in_a_list_stays_contiguous():
    class First(nn.Sequential):
        def forward(self, images):
            return self[0](images[0])

    x = image().requires_grad_()
    fast = accelerated(First(network()), [image()])
    assert layout_change(fast).kept
    assert torch.autograd.grad(fast([x]).sum(), x)[0].is_contiguous()


def test_channels_last_is_dropped_where_it_would_reach_another_gradient():
    model = Wrapped(lambda self, x: self.net[2:](self.net[0](x) + self.positions))
    model.positions = nn.Parameter(torch.zeros(2, 8, 16, 16))
    fast = accelerated(model, image())
    assert "gradient" in layout_change(fast).reason
    assert all(each.is_contiguous() for each in results(fast, image()))


def dual_tangent(model, x, direction):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(model(forward_ad.make_dual(x, direction))).tangent


def jvp_tangent(model, x, direction):
    return torch.func.jvp(model, (x,), (direction,))[1]


@on_each_device
@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize("tangent", [dual_tangent, jvp_tangent])
def test_forward_mode(tangent, grad, device):
    model = Wrapped(lambda self, x: self.net[:3](x)[:, :3] + x).to(device)
    x, direction = image(device), image(device)
    fast = accelerated(model, x)
    with torch.set_grad_enabled(grad):
        assert_agree([tangent(fast, x, direction)], [tangent(model, x, direction)])


@pytest.mark.parametrize("tangent", [dual_tangent, jvp_tangent])
def test_forward_mode_inside_torch_compile(tangent):
    torch.compiler.reset()
    model, x, direction = Wrapped(lambda self, x: self.net[0](x)[:, :3] + x), image(), image()
    fast = accelerated(model, x)
    with torch.no_grad():
        found = torch.compile(tangent, backend="aot_eager")(fast, x, direction)
        assert_agree([found], [tangent(model, x, direction)])


def test_forward_mode_after_torch_compile():
    torch.compiler.reset()
    model, x = Wrapped(lambda self, x: self.net[0](x)[:, :3] + x), image()
    compiled = torch.compile(accelerated(model, x), backend="eager")
    with torch.no_grad():
        assert our_ops(lambda: compiled(x))
        assert_agree([dual_tangent(compiled, x, x)], [dual_tangent(model, x, x)])


def transformed_gradients(model, x):
    """Of one ordinary forward pass: batched in both of PyTorch's ways, and with a tangent."""
    x = x.detach().requires_grad_()
    y = model(x)
    seeds = torch.randn(3, *y.shape, generator=torch.Generator().manual_seed(1)).to(y)
    leaves = [x, *model.parameters()]

    def gradients(seed, **options):
        return torch.autograd.grad(y, leaves, seed, retain_graph=True, **options)

    return [
        *gradients(seeds, is_grads_batched=True),
        *torch.vmap(gradients)(seeds),
        dual_tangent(lambda seed: gradients(seed)[0], seeds[0], seeds[1]),
    ]


@on_each_device
@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_a_backward_pass_that_is_batched_or_has_tangents(device):
    model, x = network(device), image(device)
    del model[3:5]  # PyTorch has no tangent for their backward passes
    fast = accelerated(model, x.requires_grad_())
    assert_agree(transformed_gradients(fast, x), transformed_gradients(model, x))


def jacobian(function, x):
    return torch.autograd.functional.jacobian(function, x, vectorize=True)


@on_each_device
def test_a_vectorized_jacobian(device):
    model, x = network(device), image(device)
    if device == "cpu":  # where PyTorch cannot batch a channels-last GroupNorm's backward pass
        model[3] = nn.Sequential(nn.BatchNorm2d(8), nn.MaxPool2d(2))
    assert_agree([jacobian(accelerated(model, x), x)], [jacobian(model, x)])


def test_a_vectorized_jacobian_needs_none_of_the_gpu_kernels(monkeypatch):
    """The forward kernels have stand-ins, which would fail if they were called backward."""
    norm, x = nn.GroupNorm(2, 4), torch.randn(2, 4, 3, 3)
    problem = normalization.NormalizationProblem(
        "float32", True, 0, tuple(x.shape), "float32", 2, "", 0, norm.eps
    )
    outputs = {"forward": (norm(x).detach(), torch.zeros(1))}
    monkeypatch.setattr(normalization, "normalize", lambda *arguments: outputs[arguments[-1]])
    ours = normalization.Normalization(problem, "forward", "backward")
    assert_agree([jacobian(lambda x: ours.run(norm, x, ()), x)], [jacobian(norm, x)])

    layer = nn.Linear(3, 8)
    monkeypatch.setattr(
        linear, "resize", lambda x, text: nn.functional.pad(x, {"up": (0, 5)}[text])
    )
    padded = linear.PaddedLinear(8, 8, torch.float32, 0, {(3, 8): "up", (8, 3): "down"})
    assert_agree([jacobian(lambda x: padded.run(layer, x, ()), x)], [jacobian(layer, x)])


def test_flops_are_counted():
    def flops(each):
        with FlopCounterMode(display=False) as counter:
            each(x).sum().backward()
        return counter.get_total_flops()

    model = nn.Sequential(nn.Conv2d(3, 4, 3, 2), nn.ConvTranspose2d(4, 5, 3, 2))
    x = image().requires_grad_()
    fast = accelerated(model, x)
    assert flops(fast) == flops(model) > 0 and our_ops(lambda: flops(fast))


def test_restore_before_a_backward_pass():
    model, x = network(), image()
    fast = accelerated(model, x)
    loss = fast(x).sum()
    tensorpath.restore(fast)
    loss.backward()
    model(x).sum().backward()
    assert_agree(*([p.grad for p in each.parameters()] for each in (fast, model)))
