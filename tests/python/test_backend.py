"""The backend for torch.compile. The clock is rigged, so that no test depends on speed."""

import copy
import math
import time

import pytest
import tensorpath
import torch
from accelerate_support import image, needs_gpu, network, on_each_device, set_clock
from tensorpath._accelerate import compiler
from tensorpath._accelerate.compiler import blocks, choices, convolutions, fallback
from tensorpath._accelerate.operators import convolve as operators
from tensorpath._accelerate.operators.problem import existing_plan
from tensorpath._accelerate.search import timing, ways
from tensorpath._accelerate.search.planning import Planner
from torch import nn
from torch.nn import functional


@pytest.fixture(params=[True], ids=["last"])
def ours_win(request, monkeypatch):
    """In the layout of the parameter."""
    torch.manual_seed(0)
    torch.compiler.reset()

    def times(problem, texts, *_):
        handicap = 1 if problem.channels_last == request.param else 100
        return [handicap * (1e3 if text else 1e4) for text in texts]

    monkeypatch.setattr(choices, "_pass_times", times)
    monkeypatch.setattr(choices, "TUNED_SHARE", math.inf)
    monkeypatch.setattr(choices, "race", lambda *_, **__: [timing.Times([0])])
    monkeypatch.setattr(blocks, "LEAST_NORM_ELEMENTS", 0)
    monkeypatch.setattr(blocks, "LEAST_FOLDED_FLOPS", 0)
    with torch._inductor.config.patch(force_disable_caches=True):
        yield


def step(model, x):
    x.requires_grad_(model.training)
    with torch.set_grad_enabled(model.training):
        y = model(x)
    if not model.training:
        return [y]
    seed = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(y)
    return [y, *torch.autograd.grad(y, [x, *model.parameters()], seed)]


def own_ops_in_a_step_that_agrees(model, x, **options):
    fast = torch.compile(copy.deepcopy(model), backend=tensorpath.backend, **options)
    return own_ops_of(fast, model, x)


def own_ops_of(fast, model, x):
    step(fast, x)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        found = step(fast, x)
    expected = step(model, x)
    tolerance = 1e-2 if x.is_cuda else 1e-4  # TF32
    scale = max(float(each.detach().norm()) for each in expected)
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape
        assert float((ours - theirs).detach().norm()) <= tolerance * scale
    assert found[0].stride() == expected[0].stride()
    names = (event.name for event in profile.events())
    return sorted(name.removeprefix("tensorpath::") for name in names if "tensorpath::" in name)


class CausalConvolution(nn.Conv3d):
    def forward(self, x):
        return super().forward(functional.pad(x, (1, 1, 1, 1, 2, 0)))


class Video(nn.Module):
    """A subclass, a norm by hand, a skip, and a view() that needs the old layout."""

    def __init__(self):
        super().__init__()
        self.first, self.second = CausalConvolution(4, 8, 3), CausalConvolution(8, 8, 3)
        self.scale = nn.Parameter(torch.rand(8, 1, 1, 1))

    def forward(self, x):
        x = self.first(x)
        y = self.second(functional.silu(functional.normalize(x, dim=1) * self.scale))
        return (x + y).view(len(x), -1).cumsum(1)


def volume():
    return nn.Sequential(nn.Conv3d(4, 8, 3, padding=1), nn.SiLU(), nn.Conv3d(8, 8, 3, padding=1))


def halving():
    return nn.Sequential(nn.Conv2d(4, 8, 3, 2, 1), nn.ReLU(), nn.Conv2d(8, 8, 3, padding=1))


class Vocoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.utils.parametrizations.weight_norm(nn.ConvTranspose1d(8, 6, 4, 2, 1))
        self.weight = nn.Parameter(torch.randn(6, 3, 5))

    def forward(self, x):
        x = functional.leaky_relu(self.up(x), 0.1)
        return functional.conv1d(x, self.weight, padding=6, dilation=3, groups=2).relu()


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(4, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1)
        self.norm, self.last = nn.GroupNorm(2, 8), nn.InstanceNorm2d(8, affine=True)

    def forward(self, x):
        x = functional.silu(self.norm(self.first(x)))
        x = functional.interpolate(x.float(), scale_factor=2.0, mode="nearest-exact").type_as(x)
        return functional.leaky_relu(self.last(self.second(x)), 0.2, inplace=True)


@on_each_device
def test_a_subclass_trains_on_our_kernels_in_the_other_layout(ours_win, device):
    x = torch.randn(2, 4, 3, 6, 6, device=device)
    assert own_ops_in_a_step_that_agrees(Video().to(device), x, fullgraph=True) == ["convolve"] * 6


@on_each_device
@pytest.mark.parametrize("ours_win", [True, False], ids=["last", "first"], indirect=True)
def test_weight_norm_and_functional_calls_in_1d(ours_win, device):
    x = torch.randn(2, 8, 20, device=device)
    assert own_ops_in_a_step_that_agrees(Vocoder().to(device).eval(), x) == ["convolve"] * 2


@on_each_device
def test_norms_are_fused_and_upsampling_is_folded(ours_win, device, monkeypatch):
    folded = []
    monkeypatch.setattr(
        functional,
        "conv_transpose2d",
        lambda *args, **kwargs: folded.append(1) or torch.conv_transpose2d(*args, **kwargs),
    )
    found = own_ops_in_a_step_that_agrees(
        Decoder().to(device), torch.randn(2, 4, 6, 5, device=device)
    )
    assert found == ["convolve"] * 6 + ["normalize"] * (4 if device == "cuda" else 0)
    assert folded


class Residual(nn.Module):
    """A frozen norm, two branches that meet, and an activation on either side."""

    def __init__(self, activation):
        super().__init__()
        self.first, self.norm = nn.Conv2d(8, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8)
        self.second, self.short = nn.Conv2d(8, 8, 3, padding=1), nn.Conv2d(8, 8, 1)
        self.activation, self.gain = activation, nn.Parameter(torch.randn(1, 8, 1, 1))
        for each in (*self.norm.parameters(), self.norm.running_mean, self.norm.running_var):
            nn.init.uniform_(each, 0.5, 2)

    def forward(self, x):
        y = self.activation(self.norm(self.first(functional.leaky_relu(x, 0.3))))
        return self.activation(self.short(x) + self.gain * self.second(y))


@on_each_device
@pytest.mark.parametrize("activation", [nn.LeakyReLU(0.2), nn.SiLU()], ids=["leaky", "silu"])
def test_the_ops_around_a_convolution_go_into_its_kernel(ours_win, device, activation, monkeypatch):
    def choose(*arguments):
        chosen = choices.choose(*arguments)
        problems.extend(chosen.ours.values())
        return chosen

    problems = []
    monkeypatch.setattr(convolutions, "choose", choose)
    model, x = Residual(activation).to(device).eval(), torch.randn(2, 8, 6, 5, device=device)
    assert own_ops_in_a_step_that_agrees(model, x) == ["convolve"] * 3
    name = "silu" if isinstance(activation, nn.SiLU) else "leaky_relu"
    steps = {(each.before, each.residual, each.after) for each in map(operators.parse, problems)}
    assert steps == {("leaky_relu", False, name), ("", True, name), ("", False, "")}


def test_a_value_that_another_op_reads_is_not_fused_away(ours_win):
    class Shared(nn.Conv1d):
        def forward(self, x):
            y = super().forward(x.relu())
            z = self.bias[:, None] - y * self.bias[:, None]
            return torch.where(z > 0, z, y * 0.1) + super().forward(x).relu().sum()

    assert own_ops_in_a_step_that_agrees(Shared(4, 4, 3).eval(), torch.randn(2, 4, 9))


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_folded_taps_give_the_upsampled_convolution(axes):
    x, weight = torch.randn(2, 3, *[4] * axes), torch.randn(5, 3, *[3] * axes)
    convolve = getattr(functional, f"conv{axes}d")
    expected = convolve(
        functional.interpolate(x, scale_factor=2), weight, weight.flatten()[:5], padding=1
    )
    torch.testing.assert_close(
        blocks.upsampled_convolution(x, weight, weight.flatten()[:5]), expected, atol=1e-4, rtol=0
    )


def test_an_op_that_reads_memory_gets_the_layout_that_it_had(ours_win):
    @torch.library.custom_op("tensorpath_test::in_memory_order", mutates_args=())
    def in_memory_order(x: torch.Tensor) -> torch.Tensor:
        return x.as_strided((x.numel(),), (1,)).clone()

    in_memory_order.register_fake(lambda x: x.new_empty(x.numel()))

    class Reader(nn.Conv3d):
        def forward(self, x):
            return in_memory_order(super().forward(x).tanh())

    assert own_ops_in_a_step_that_agrees(Reader(4, 8, 3).eval(), torch.randn(2, 4, 5, 5, 5)) == [
        "convolve"
    ]


@pytest.mark.parametrize("start", [0, 1])
def test_as_strided_finds_the_memory_as_it_was(ours_win, start):
    class Windows(nn.Conv3d):
        def forward(self, x):
            return super().forward(x).tanh()[start : start + 1].as_strided((5, 7), (9, 2)).sin()

    found = own_ops_in_a_step_that_agrees(Windows(4, 8, 3).eval(), torch.randn(2, 4, 5, 5, 5))
    assert start > 0 or found == ["convolve"]


def written(y, index):
    z = y.clone()
    z[:, index] = 7.0
    return z - y


@pytest.mark.parametrize("shape", [(2, 8, 3, 3, 3), (2, -1)], ids=["whole", "flat"])
def test_an_indexed_write_leaves_its_source_alone(ours_win, shape):
    class Writer(nn.Conv3d):
        def forward(self, x):
            return written(super().forward(x).tanh().view(shape), torch.tensor([1, 5]))

    assert own_ops_in_a_step_that_agrees(Writer(4, 8, 3).eval(), torch.randn(2, 4, 5, 5, 5))


@pytest.mark.parametrize("training", [False, True])
def test_results_that_are_views_keep_their_strides(ours_win, training):
    class Encoder(nn.Conv3d):
        def forward(self, x):
            y = super().forward(x).tanh()
            return y.view(2, -1), y[:, :2], *y.chunk(2, 1)

    model, x = Encoder(4, 8, 3), torch.randn(2, 4, 5, 5, 5)
    with torch.set_grad_enabled(training):
        found = torch.compile(model, backend=tensorpath.backend)(x)
        torch.testing.assert_close(found, model(x), check_stride=True)


def test_the_gradient_passes_a_global_pool_between_layer_norms(ours_win):
    class Head(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem, self.mix = nn.Conv2d(3, 32, 2, 2), nn.Conv2d(32, 32, 1)
            self.scale, self.linear = nn.Parameter(torch.ones(32, 1, 1)), nn.Linear(32, 10)

        def forward(self, x):
            def norm(x):
                return functional.layer_norm(x.permute(0, 2, 3, 1), (32,)).permute(0, 3, 1, 2)

            x = norm(self.stem(x))
            x = functional.adaptive_avg_pool2d(self.mix(x) * self.scale + x, 1)
            return self.linear(norm(x).flatten(1))

    assert own_ops_in_a_step_that_agrees(Head(), torch.randn(2, 3, 4, 4)) == ["convolve"] * 6


@on_each_device
@pytest.mark.parametrize(
    ("kind", "training", "shapes"),
    [
        # Not Video, on whose padded sizes Inductor 2.13 itself fails in training on a CPU.
        (volume, True, [(2, 4, 3, 6, 7), (5, 4, 2, 9, 8)]),
        (halving, True, [(2, 4, 12, 14), (3, 4, 17, 20)]),
        (Video, False, [(2, 4, 3, 6, 7), (5, 4, 2, 9, 8)]),
        (Vocoder, False, [(2, 8, 20), (3, 8, 33)]),
        (Decoder, False, [(2, 4, 6, 5), (3, 4, 7, 16)]),
    ],
)
def test_one_graph_serves_other_sizes_on_our_kernels(ours_win, device, kind, training, shapes):
    model = kind().to(device).train(training)
    fast = torch.compile(copy.deepcopy(model), backend=tensorpath.backend)
    first, second = (torch.randn(shape, device=device) for shape in shapes)
    for axis in [0, *range(2, first.dim())]:
        torch._dynamo.mark_dynamic(first, axis)
    found = own_ops_of(fast, model, first)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert own_ops_of(fast, model, second) == found
    assert found.count("convolve") == (6 if training else 2)
    assert "convolve_in_python" not in found  # as it would be for an operand in the wrong layout


@on_each_device
def test_every_plan_is_made_before_its_graph_runs(ours_win, device, monkeypatch):
    def slowly(planner, text):
        time.sleep(0.2)
        make(planner, text)

    def compile_graph(*arguments, **options):
        compiled = compile_and_wait(*arguments, **options)
        missing.append([text for text in wanted if existing_plan(text, x.device) is None])
        return compiled

    def choose(*arguments):
        chosen = choices.choose(*arguments)
        wanted.extend(
            [*chosen.ours.values(), *map(operators.for_other_sizes, chosen.ours.values())]
        )
        return chosen

    make, compile_and_wait, wanted, missing = Planner._make, compiler._compile_graph, [], []
    monkeypatch.setattr(choices, "TUNED_SHARE", 0)
    monkeypatch.setattr(Planner, "_make", slowly)
    monkeypatch.setattr(compiler, "_compile_graph", compile_graph)
    monkeypatch.setattr(convolutions, "choose", choose)
    model, x = nn.Conv2d(8, 16, 3).to(device), torch.randn(3, 8, 7, 9, device=device)
    torch._dynamo.mark_dynamic(x, 0)
    assert own_ops_in_a_step_that_agrees(model, x) == ["convolve"] * 3
    assert missing == [[], []]
    # A CPU times the tuned plan too, and by this clock it gains nothing.
    assert [operators.parse(text).tuned for text in wanted] == [device == "cuda"] * 6


@pytest.fixture
def compiling_pays(ours_win, monkeypatch):
    """Our kernels win, on a GPU with CUDA graphs."""

    def us_of(way):
        return 900 if way is None else 500 - 100 * (way.with_ours + way.graphs)

    set_clock(monkeypatch, later_wins=False)
    monkeypatch.setattr(
        ways.Trials, "times", lambda _, variants, referee: [us_of(v.way) for v in variants]
    )


@on_each_device
def test_accelerate_keeps_the_fastest_compiled_model_until_it_is_restored(compiling_pays, device):
    model, x = network(device).eval(), image(device)
    plain = copy.deepcopy(model)
    assert tensorpath.accelerate(model, x, compile=True, verbose=False) is model
    report = tensorpath.acceleration(model)
    kept = [change.description for change in report.changes if change.kept]
    assert kept == ["torch.compile, our kernels" + ", CUDA graphs" * (device == "cuda")], report
    assert (report.before_us, report.after_us) == (900, 300 if device == "cuda" else 400)
    assert model.state_dict().keys() == plain.state_dict().keys()
    with torch.no_grad():
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            results = [model(scale * x) for scale in (1, 2, 3)]
        assert device == "cuda" or any("convolve" in each.name for each in profile.events())
        torch.testing.assert_close(results[0], plain(x), atol=5e-3, rtol=5e-3)
        assert torch.equal(tensorpath.restore(model)(x), plain(x))
    assert model._compiled_call_impl is None


class LearnsItsTask(nn.Sequential):
    """As Transformers' classifiers do, so that the first call has a graph of its own."""

    task = None

    def forward(self, x):
        if self.task is None:
            self.task = "regression"
        return super().forward(x)


@needs_gpu
@pytest.mark.parametrize("autocast", [False, True])
def test_training_in_cuda_graphs_follows_the_plain_losses(compiling_pays, autocast):
    model, x = LearnsItsTask(network(), nn.BatchNorm1d(11)).cuda(), image("cuda", batch=16)
    target, curves = torch.randn(16, 11, device="cuda"), []
    with torch.autocast("cuda", enabled=autocast):
        fast = tensorpath.accelerate(copy.deepcopy(model), x, compile=True, verbose=False)
    report = tensorpath.acceleration(fast)
    assert [each.description for each in report.changes if each.kept] == [
        "torch.compile, our kernels, CUDA graphs"
    ], report
    for each in (fast, model):
        optimizer = torch.optim.SGD(each.parameters(), 0.003)
        curves.append([])
        for _ in range(200):
            optimizer.zero_grad()
            with torch.autocast("cuda", enabled=autocast):
                y = each(x)
            assert ("Replay" in y.grad_fn.name()) == (each is fast)
            loss = functional.mse_loss(y.float(), target)
            loss.backward()
            optimizer.step()
            curves[-1].append(loss.item())
    assert curves[0] == pytest.approx(curves[1], abs=0.02 * curves[1][0])
    assert curves[0][-1] < curves[0][0] / 2


def test_a_second_start_compiles_only_the_way_that_won(ours_win, monkeypatch, tmp_path):
    def times(_, variants, referee):
        return [300 if each.way and each.way.with_ours else 900 for each in variants]

    def ways_tried():
        model = tensorpath.accelerate(nn.Conv2d(3, 4, 3).eval(), image(), compile=True)
        assert model._compiled_call_impl is not None
        return [change.description for change in tensorpath.acceleration(model).changes]

    monkeypatch.setenv("TENSORPATH_CACHE", str(tmp_path))
    set_clock(monkeypatch, later_wins=False, remembers=True)
    monkeypatch.setattr(ways.Trials, "times", times)
    first = ways_tried()
    assert first[:2] == ["torch.compile, our kernels", "torch.compile"] and len(first) > 2
    tensorpath.accelerate(nn.Conv2d(3, 4, 3).eval(), image())  # which finds nothing
    assert ways_tried() == ["torch.compile, our kernels"]


def test_a_winner_that_no_longer_pays_is_replaced(ours_win, monkeypatch, tmp_path):
    def kept(compiled_us):
        def times(_, variants, referee):
            eager_us = [900, 600][: sum(each.way is None for each in variants)]
            return eager_us + [compiled_us] * (len(variants) - len(eager_us))

        monkeypatch.setattr(ways.Trials, "times", times)
        model = nn.Linear(8, 8).eval()
        tensorpath.accelerate(model, torch.randn(4, 8), precision="bf16", compile=True)
        changes = tensorpath.acceleration(model).changes
        return [each.description for each in changes if each.kept], len(changes)

    monkeypatch.setenv("TENSORPATH_CACHE", str(tmp_path))
    set_clock(monkeypatch, later_wins=True, remembers=True)
    assert kept(300) == kept(300) == (["torch.compile", "autocast to bf16"], 2)
    assert kept(1000) == (["autocast to bf16"], 2)
    assert kept(300) == (["autocast to bf16"], 2)  # with a line for the compiler that lost


def test_a_copy_of_a_compiled_model_runs_its_own_weights(compiling_pays):
    model, x = nn.utils.parametrizations.weight_norm(nn.Linear(8, 8)).eval(), torch.randn(4, 8)
    twin = copy.deepcopy(tensorpath.accelerate(model, x, compile=True))
    assert model._compiled_call_impl is not None
    with torch.no_grad():
        twin.bias += 1
        torch.testing.assert_close(twin(x), model(x) + 1)
    with pytest.raises(ValueError, match="DistributedDataParallel"):
        tensorpath.accelerate(nn.DataParallel(model), x, compile=True)
    report = tensorpath.acceleration(tensorpath.accelerate(model, x))
    assert "no longer compiled" in report.warnings[-1]


def test_a_compiled_model_that_is_wrong_or_fails_is_not_kept(compiling_pays, monkeypatch):
    class Unfaithful(nn.Conv1d):
        def forward(self, x):
            return super().forward(x) * (2 if torch.compiler.is_compiling() else 1)

    def broken(graph, inputs):
        raise NotImplementedError("no such op")

    monkeypatch.setattr(ways, "backend", broken)
    monkeypatch.setattr(ways.Trials, "times", lambda _, variants, referee: [9] * len(variants))
    model = tensorpath.accelerate(Unfaithful(4, 4, 1).eval(), torch.randn(4, 8), compile=True)
    changes = tensorpath.acceleration(model).changes
    reasons = [change.reason for change in changes if "compile" in change.description]
    assert len(reasons) == 2 and tensorpath.acceleration(model).before_us == 9
    assert "moved by 1.0e+00" in reasons[1]
    assert model._compiled_call_impl is None
    with pytest.raises(ValueError, match="compiled already"):
        tensorpath.accelerate(torch.compile(model), torch.randn(4, 8), compile=True)


@pytest.mark.parametrize("in_backward", [False, True])
def test_a_size_on_which_inductor_fails_runs_uncompiled(compiling_pays, monkeypatch, in_backward):
    def rewrite(graph):
        is_backward = any("tangents" in node.name for node in graph.nodes)
        if is_backward == in_backward:
            raise ValueError("invalid ranges")

    if in_backward and not hasattr(torch._functorch.config, fallback._AT_ONCE):
        pytest.skip("this PyTorch hides such a failure until the backward pass")
    model, other = network()[:5], image(batch=3)
    fast = tensorpath.accelerate(copy.deepcopy(model), image().requires_grad_(), compile=True)
    monkeypatch.setattr(convolutions, "rewrite", rewrite)
    with pytest.warns(UserWarning, match="uncompiled at other sizes.*invalid ranges"):
        found = step(fast, other)
    torch.testing.assert_close(found, step(model, other), atol=1e-3, rtol=1e-3)


def test_with_dropout_the_report_claims_no_agreement(compiling_pays):
    model = nn.Sequential(nn.Linear(8, 8), nn.Dropout())
    report = tensorpath.acceleration(tensorpath.accelerate(model, torch.randn(4, 8), compile=True))
    assert [change.description for change in report.changes] == ["torch.compile"]
    assert math.isnan(report.output_difference)
    assert "differ by" not in str(report)
    assert "other random numbers" in report.warnings[0]


@needs_gpu
def test_it_runs_in_cuda_graphs_and_under_autocast(ours_win):
    model, x = Decoder().cuda().eval(), torch.randn(2, 4, 6, 5, device="cuda")
    fast = torch.compile(model, backend=tensorpath.backend, mode="reduce-overhead")
    with torch.autocast("cuda"), torch.no_grad():
        for scale in (1, 2, 3, 4):
            torch.testing.assert_close(fast(scale * x), model(scale * x), atol=0.03, rtol=0.03)
