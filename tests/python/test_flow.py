"""Which ops are fused by data flow, and what a model can and cannot notice of that."""

import copy
import threading
import weakref

import pytest

torch = pytest.importorskip("torch")

import tensorpath  # noqa: E402
from accelerate_support import (  # noqa: E402
    everything_pays,  # noqa: F401
    needs_gpu,
    on_each_device,
    our_ops,
)
from flow_support import assert_fuses_rightly, assert_same_tensors, fused  # noqa: E402
from tensorpath._accelerate.operators.convolve import ConvolutionProblem  # noqa: E402
from tensorpath._accelerate.operators.pixel_norm import PixelNormProblem  # noqa: E402
from tensorpath._accelerate.search import referee, timing  # noqa: E402
from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

pytestmark = pytest.mark.usefixtures("everything_pays")


class Bottleneck(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(8, 16, 3, padding=1), nn.Conv2d(16, 8, 1, bias=False)
        self.norms = nn.ModuleList([nn.BatchNorm2d(16), nn.BatchNorm2d(8, affine=False)])
        for norm in self.norms:
            norm.running_mean.normal_()
            norm.running_var.uniform_(0.5, 2)
        self.eval()

    def forward(self, x):
        y = functional.relu(self.norms[0](self.first(x)), inplace=True)
        y = self.norms[1](self.second(y))
        y += x
        return y.relu_().view(len(x), -1)


class Vocoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.utils.parametrizations.weight_norm(nn.ConvTranspose1d(8, 16, 4, 2, 1))
        self.weight = nn.Parameter(torch.randn(16, 16, 3) / 7)

    def forward(self, x):
        x = self.up(x.transpose(1, 2))
        y = functional.conv1d(functional.leaky_relu(x, 0.1), self.weight, padding=3, dilation=3)
        return x + y


class CausalConvolution(nn.Conv3d):
    def forward(self, x, cache):
        x = x if cache is None else torch.cat([cache, x], 2)
        return super().forward(functional.pad(x, (1, 1, 1, 1, 2 * (cache is None), 0)))


class VideoDecoder(nn.Module):
    """It keeps the last frames for its next call."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv3d(8, 24, 1), CausalConvolution(24, 24, 3)
        self.up, self.gamma = nn.Conv2d(24, 8, 3, padding=1), nn.Parameter(torch.rand(24, 1, 1, 1))
        self.cache = None

    def forward(self, x):
        x = self.first(x)
        y = functional.silu(
            functional.normalize(x.float()).to(x.dtype) * 24**0.5 * self.gamma + 0.0
        )
        y, self.cache = self.second(y, self.cache) + x, y[:, :, -2:].clone()
        frames = y.permute(0, 2, 1, 3, 4).reshape(-1, 24, *y.shape[3:])
        return self.up(functional.interpolate(frames.float(), scale_factor=2.0).type_as(x))


def blocks_in(problems):
    """Each convolution's steps."""
    return [
        (p.before, p.upsampling, p.residual, "relu" if p.relu else p.after)
        for p in problems
        if isinstance(p, ConvolutionProblem)
    ]


def types_on(device):
    return [torch.float16, torch.bfloat16, torch.float32] if device == "cuda" else [torch.float32]


def fusion_of(model):
    changes = tensorpath.acceleration(model).changes
    return next(each for each in changes if each.description == "ops fused by data flow")


def accelerated(model, x):
    fast = tensorpath.accelerate(copy.deepcopy(model).eval(), x, verbose=False)
    assert fusion_of(fast).kept, fusion_of(fast)
    return fast


@on_each_device
def test_frozen_norms_a_residual_and_relus_join_their_convolutions(device):
    for dtype in types_on(device):
        model, x = Bottleneck().to(device, dtype), torch.randn(2, 8, 9, 7).to(device, dtype)
        found = assert_fuses_rightly(model, x, ours=True)
        assert blocks_in(found) == [("", 1, False, "relu"), ("", 1, True, "relu")]


@on_each_device
def test_under_autocast_and_with_channels_last_weights(device):
    model = Bottleneck().to(device, memory_format=torch.channels_last)
    model.forward = lambda x: model.norms[0](model.first(x)).relu()
    with torch.autocast(device, torch.bfloat16):
        x = torch.randn(2, 8, 9, 7, device=device)
        found = assert_fuses_rightly(model, x, ours=True, tolerance=2e-2)
    assert {problem.dtype for problem in found} == {"bfloat16"}


@on_each_device
def test_an_activation_whose_input_is_still_needed_joins_the_next_convolution(device):
    found = assert_fuses_rightly(Vocoder().to(device), torch.randn(2, 20, 8).to(device), ours=True)
    assert blocks_in(found) == [("", 1, False, ""), ("leaky_relu", 1, True, "")]


@on_each_device
def test_a_causal_decoder_with_a_norm_by_hand_and_a_cache(device):
    for dtype in types_on(device):
        model = VideoDecoder().to(device, dtype)

        def two_chunks(x, model=model):
            model.cache = None
            return model(x), model(-x), model.cache

        found = assert_fuses_rightly(
            two_chunks, torch.randn(1, 8, 3, 6, 5).to(model.gamma), ours=True
        )
        expected = [("", 1, False, ""), ("", 1, True, ""), ("", 2, False, "")] * 2
        assert sorted(blocks_in(found)) == sorted(expected)
        causal = [each for each in found if getattr(each, "residual", False)]
        assert [(each.cached_frames, each.border) for each in causal] == [
            (0, (0, 0, 0, 0, 2, 0)),
            (2, ()),
        ]
        assert sum(isinstance(each, PixelNormProblem) for each in found) == 2


@on_each_device
@pytest.mark.parametrize("channels", [5, 96, 1024])
def test_an_rms_norm_that_is_written_out(device, channels):
    for dtype in types_on(device):
        weight = torch.randn(channels, 4, 1, 1).to(device, dtype)
        scale, shift = torch.rand(2, channels, 1, 1).to(weight)

        def block(x, weight=weight, scale=scale, shift=shift):
            x = functional.conv2d(x, weight)
            x = x * torch.rsqrt(x.pow(2).mean(1, keepdim=True) + 1e-6)
            return functional.leaky_relu(x * scale + shift, 0.2)

        found = assert_fuses_rightly(block, torch.randn(2, 4, 7, 9).to(weight), ours=True)
        assert isinstance(found[-1], PixelNormProblem)


@needs_gpu
@pytest.mark.parametrize("shape", [(2, 8, 30), (2, 8, 6, 5), (1, 8, 3, 6, 5)])
@pytest.mark.parametrize("autocast", [False, True])
def test_group_and_instance_norms_take_their_activations(shape, autocast):
    scale, shift = torch.rand(2, 8, device="cuda")

    def norms(x):
        y = functional.silu(functional.group_norm(x, 2, scale.to(x), shift.to(x)))
        return y, functional.relu(functional.instance_norm(x, weight=scale, bias=shift))

    with torch.autocast("cuda", enabled=autocast):
        found = assert_fuses_rightly(norms, torch.randn(shape).cuda().half(), ours=True)
    assert sorted(problem.activation for problem in found) == ["relu", "silu"]


WEIGHT = torch.linspace(-1, 1, 144).view(4, 4, 3, 3)


def convolved(x):
    return functional.conv2d(x, WEIGHT, padding=1)


def written_after_it_was_read(x):
    weight = WEIGHT.clone()
    y = functional.conv2d(x, weight, padding=1) + x
    x.zero_()
    weight.data.mul_(2)
    return y


def in_another_thread(x):
    y, found = convolved(x), []
    thread = threading.Thread(target=lambda: found.append(y * 2))
    thread.start()
    thread.join()
    return found, y + 1


def with_gradients_on(x):
    y = convolved(x).relu()
    with torch.enable_grad():
        y.requires_grad_()
        return torch.autograd.grad(y.square().sum(), y)


def with_autocast_on(x):
    y = convolved(x).relu()
    with torch.autocast("cpu"):
        return y.flip(0)


def with_an_attribute_and_a_weak_reference(x):
    y, z = convolved(x), convolved(x)
    y.factor, reference = 3, weakref.ref(z)
    z.tanh_()
    return y.flip(0) * y.factor, reference() + z.tolist()[0][0][0][0]


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return convolved(x) * 2


@pytest.mark.parametrize(
    "function",
    [
        written_after_it_was_read,
        in_another_thread,
        with_gradients_on,
        with_autocast_on,
        with_an_attribute_and_a_weak_reference,
        lambda x: Doubled.apply(convolved(x)) + 1,
        lambda x: torch.from_numpy(convolved(x).numpy().reshape(-1)),
        lambda x: convolved(x).as_strided((4, 4), (1, 7), 3),
        lambda x: torch.tensor(len(repr(convolved(x)))),
        lambda x: copy.deepcopy(convolved(x)),
        lambda x: convolved(x)[[1, 0]][convolved(x) > 0],
        lambda x: torch.add(convolved(x), other=convolved(x), alpha=2, out=x),
        lambda x: torch.conv2d(input=convolved(x), weight=WEIGHT) * torch.tensor(2),
        lambda x: convolved(x).double() + convolved(x).bfloat16(),
    ],
)
def test_what_else_a_model_may_do_with_a_result(function):
    assert assert_fuses_rightly(function, torch.randn(2, 4, 5, 6))
    with torch.inference_mode():
        if function is not with_gradients_on and function is not in_another_thread:
            assert_fuses_rightly(function, torch.randn(2, 4, 5, 6))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: functional.conv2d(x[:, :3], WEIGHT),
        lambda x: functional.conv2d(x[..., :2], WEIGHT),
        lambda x: functional.conv2d(x, WEIGHT.bfloat16()),
        lambda x: functional.conv2d(x, WEIGHT, WEIGHT[0, 0, 0]),
        lambda x: convolved(x) + x[:, :3],
        lambda x: convolved(x)[:, :1].clone().add_(x),
        lambda x: convolved(x).transpose(1, 2).view(-1),
        lambda x: functional.batch_norm(convolved(x), torch.ones(3), torch.ones(3)),
        lambda x: functional.group_norm(convolved(x), 3),
    ],
)
def test_a_mistake_is_raised_where_it_is_made(mistake):
    def guarded(x):
        with pytest.raises(RuntimeError):
            mistake(x)

    fused(guarded, torch.randn(2, 4, 5, 6))


def test_a_long_chain_of_steps_keeps_few_tensors_alive():
    def summed(x):
        y = convolved(x)
        for _ in range(3000):
            y = y + 0.001
        return y

    assert_fuses_rightly(summed, torch.randn(2, 4, 5, 6))


@on_each_device
def test_accelerate_fuses_at_other_sizes_and_leaves_plain_tensors_behind(device):
    model = VideoDecoder().to(device)
    fast = accelerated(model, torch.randn(1, 8, 3, 6, 5, device=device))
    for shape in [(1, 8, 3, 6, 5), (1, 8, 2, 8, 8)]:
        x, model.cache, fast.cache = torch.randn(shape, device=device), None, None
        with torch.no_grad():
            assert_same_tensors((fast(x), fast.cache), (model(x), model.cache), 1e-2)
            fast.cache = None
            assert "tensorpath::convolve" in our_ops(lambda x=x: fast(x))
    assert any("upsampling" in each.description for each in tensorpath.acceleration(fast).changes)


SEEN = []


class Noting(Bottleneck):
    def forward(self, x):
        SEEN.append(type(self.first(x)))
        return super().forward(x)


@pytest.mark.filterwarnings("ignore:tensorpath.accelerate did not time")
def test_it_stands_aside_for_gradients_hooks_counters_and_small_calls():
    x = torch.randn(4, 8, 9, 7)
    fast, seen = accelerated(Noting(), x), SEEN
    with torch.no_grad():
        fast(x)
        copy.deepcopy(fast)(x)
        assert len(seen) == 2 and torch.Tensor not in seen
        seen.clear()
        fast(x[:1, :, :4])
        with FlopCounterMode(display=False):
            fast(x)
        with fast.second.register_forward_hook(lambda *_: None):
            fast(x)
    fast(x).sum().backward()
    assert seen == [torch.Tensor] * 4


def test_weights_that_change_are_used_at_once():
    model, x = Bottleneck(), torch.randn(2, 8, 9, 7)
    fast = accelerated(model, x)
    with torch.no_grad():
        for each in (model, fast):
            each(x)
            each.first.weight.data.mul_(-2)
            each.norms[0].running_mean.data.add_(1)
        assert_same_tensors(fast(x), model(x), 1e-4)


class Handing(Bottleneck):
    def __init__(self, other):
        super().__init__()
        self.other = other

    def forward(self, x):
        return self.other(super().forward(x))


def on_a_side_stream(x):
    if x.is_cuda:
        torch.cuda.current_stream().wait_stream(torch.cuda.Stream())
    return x


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    "make, reason",
    [
        pytest.param(
            lambda: torch.jit.trace(lambda x: x + 1, torch.ones(1)),
            "TorchScript",
            marks=pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="no TorchScript"),
        ),
        (lambda: torch.compile(lambda x: x + 1, backend="eager"), "compiled code"),
        (lambda: on_a_side_stream, "uses Stream"),
    ],
)
def test_code_that_could_see_the_delay_is_not_fused(make, reason):
    model = tensorpath.accelerate(Handing(make()), torch.randn(2, 8, 9, 7), verbose=False)
    assert not fusion_of(model).kept and reason in fusion_of(model).reason


def test_a_smaller_call_that_would_wait_for_the_host_runs_the_plain_model(monkeypatch):
    def race(contenders, device, rounds=5, kernels=False):
        """Whatever was changed takes 600 us, all of them on the host."""
        if kernels:
            return earlier_race(contenders, device, rounds)
        plain = timing.Times([1000] * rounds, launch_us=100)
        return [plain] + [timing.Times([600] * rounds, launch_us=600)] * (len(contenders) - 1)

    earlier_race = referee.race
    monkeypatch.setattr(referee, "race", race)
    fast = accelerated(Bottleneck(), torch.randn(10, 8, 9, 7))
    with torch.no_grad():
        assert our_ops(lambda: fast(torch.randn(6, 8, 9, 7)))
        assert not our_ops(lambda: fast(torch.randn(5, 8, 9, 7)))
        tensorpath.accelerate(fast, torch.randn(5, 8, 9, 7), verbose=False)
        assert our_ops(lambda: fast(torch.randn(5, 8, 9, 7)))
