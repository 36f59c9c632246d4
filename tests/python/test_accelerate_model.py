"""What accelerate must leave working, and what it refuses."""

import copy
import dataclasses
import inspect
import io
import warnings

import pytest

torch = pytest.importorskip("torch")

import tensorpath  # noqa: E402
from accelerate_support import (  # noqa: E402
    Wrapped,
    accelerated,
    assert_agree,
    everything_pays,  # noqa: F401
    image,
    needs_gpu,
    network,
    on_each_device,
    our_ops,
    results,
    set_clock,
)
from tensorpath._accelerate import layers  # noqa: E402
from tensorpath._accelerate.operators.convolve import ConvolutionProblem  # noqa: E402
from tensorpath._native import kernels  # noqa: E402
from torch import nn  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

pytestmark = pytest.mark.usefixtures("everything_pays")


def test_state_dict_and_parameters_are_untouched():
    model = nn.Sequential(network()[:2], nn.BatchNorm2d(8), nn.Dropout(), nn.Conv2d(8, 3, 1))
    model(image()).sum().backward()
    before, parameters = copy.deepcopy(model.state_dict()), list(model.parameters())
    gradients, x = [p.grad.clone() for p in parameters], image()
    random_state = torch.get_rng_state()
    assert tensorpath.accelerate(model, x, verbose=False) is model
    assert our_ops(lambda: copy.deepcopy(model).eval()(x))
    assert torch.equal(torch.get_rng_state(), random_state)
    assert list(model.state_dict()) == list(before)
    for key, value in model.state_dict().items():
        assert torch.equal(value, before[key]) and value.stride() == before[key].stride()
    for new, old, gradient in zip(model.parameters(), parameters, gradients, strict=True):
        assert new is old and torch.equal(new.grad, gradient)


def test_a_parameter_that_forward_updates_is_put_back():
    def with_moving_average(self, x):
        if self.training:
            self.net[0].bias.data.lerp_(x.mean().detach(), 0.1)
        return self.net(x)

    for training in (False, True):
        model = Wrapped(with_moving_average).train(training)
        fast = accelerated(model, image())
        assert torch.equal(fast.net[0].bias, model.net[0].bias) and fast.net.training == training


def test_inside_inference_mode():
    model, x = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)).eval(), image()
    fast = copy.deepcopy(model)
    with torch.inference_mode():
        tensorpath.accelerate(fast, x, verbose=False)
        assert our_ops(lambda: fast(x))
    assert_agree(results(fast.train(), x), results(model.train(), x))


def test_a_transposed_layer_that_is_given_its_output_size_is_left_alone():
    model = Wrapped(lambda self, x: self.up(self.net[0](x), output_size=(33, 33)))
    model.up = nn.ConvTranspose2d(8, 2, 3, 2, output_padding=1)
    fast, x = accelerated(model, image()), image()
    assert type(fast.up) is nn.ConvTranspose2d
    assert_agree([fast(x)], [model(x)])


def test_a_precision_that_overflows_is_not_kept():
    model, x = nn.Linear(8, 8).eval(), torch.full((4, 8), 1e6)
    tensorpath.accelerate(model, x, precision="fp16", verbose=False)
    assert "overflow" in tensorpath.acceleration(model).changes[0].reason
    assert model(x).isfinite().all()


def test_restore_gives_the_plain_model_back():
    model, x = network(), image()
    fast = accelerated(model, x)
    assert repr(fast) == repr(model)
    assert tensorpath.restore(fast) is fast
    assert [type(m) for m in fast.modules()] == [type(m) for m in model.modules()]
    assert [vars(m).keys() for m in fast.modules()] == [vars(m).keys() for m in model.modules()]
    assert torch.equal(fast(x), model(x))
    assert tensorpath.acceleration(fast) is None


@pytest.mark.parametrize("traced", [False, True])
def test_a_pickle_is_of_the_plain_model(traced):
    model, x, file = network(), image(), io.BytesIO()
    model = torch.fx.symbolic_trace(model) if traced else model
    fast = accelerated(model, x)
    torch.save(fast, file, _use_new_zipfile_serialization=False)
    assert b"tensorpath" not in file.getvalue()
    file.seek(0)
    assert torch.equal(torch.load(file, weights_only=False)(x), model(x))


def test_nothing_changes_where_nothing_pays(monkeypatch, capsys):
    set_clock(monkeypatch, later_wins=False)
    model = tensorpath.accelerate(network(), image())
    report = tensorpath.acceleration(model)
    assert [type(m) for m in model.modules()] == [type(m) for m in network().modules()]
    assert report.speedup == 1 and not any(change.kept for change in report.changes)
    printed = capsys.readouterr().err
    assert "No change paid" in printed and "tensorpath.profile(" in printed
    assert "compile=True" in printed and "\r" not in printed


@pytest.mark.parametrize("verbose", [True, False])
def test_a_terminal_shows_the_progress_and_then_only_the_report(monkeypatch, verbose):
    terminal = io.StringIO()
    monkeypatch.setattr(terminal, "isatty", lambda: True)
    monkeypatch.setattr("sys.stderr", terminal)
    model = tensorpath.accelerate(network(), image(), verbose=verbose)
    *lines, last = terminal.getvalue().split("\r")
    assert last == (f"{tensorpath.acceleration(model)}\n" if verbose else "")
    assert any(f"timing layers [{'#' * 20}]" in line for line in lines) == verbose
    assert not verbose or lines[-1] == " " * len(lines[-2].rstrip())


def test_tied_weights_stay_tied_and_get_both_gradients():
    model = nn.Sequential(nn.Embedding(11, 8), nn.Linear(8, 11, bias=False))
    model[1].weight = model[0].weight
    tokens = torch.randint(11, (4, 5))
    fast = accelerated(model, tokens)
    assert fast[1].weight is fast[0].weight
    for each in (fast, model):
        each(tokens).square().sum().backward()
    assert_agree([fast[0].weight.grad], [model[0].weight.grad])


def test_with_the_real_clock_the_results_hold(monkeypatch):
    monkeypatch.undo()
    model, x = (
        nn.Sequential(nn.Conv3d(3, 5, 3, dilation=2), nn.ReLU()).eval(),
        torch.randn(1, 3, 12, 12, 12),
    )
    fast = tensorpath.accelerate(copy.deepcopy(model), x, verbose=False)
    assert tensorpath.acceleration(fast).speedup >= 1
    assert_agree([fast(x)], [model(x)])


@on_each_device
def test_training_follows_the_same_losses(device):
    model, x = network(device), image(device)
    curves = []
    for each in (accelerated(model, x), model):
        optimizer = torch.optim.SGD(each.parameters(), 0.1)
        curves.append([])
        for _ in range(6):
            optimizer.zero_grad()
            loss = each(x).square().mean()
            loss.backward()
            optimizer.step()
            curves[-1].append(loss.item())
    assert curves[0] == pytest.approx(curves[1], rel=1e-2) and curves[0][-1] < curves[0][0] / 2


def test_weights_changed_through_data_are_seen():
    model, x = network().eval(), image()
    fast = accelerated(model, x)
    fast(x)
    for each in (fast, model):
        each[0].weight.data.mul_(-2)
    assert_agree([fast(x)], [model(x)])


def test_a_layer_that_is_edited_afterwards_runs_as_edited():
    model, x = network(), image()
    fast = accelerated(model, x)
    for each in (fast, model):
        each[1] = nn.Tanh()
        each[2].dilation = each[2].padding = (1, 1)
    with pytest.warns(UserWarning, match="did not time"):
        assert_agree(results(fast, x), results(model, x))


def test_hooks_and_slices_see_the_values_before_the_relu():
    model, x, seen = network(), image(), []
    fast = accelerated(model, x)
    assert_agree([fast[:1](x), fast[0](x)], [model[0](x)] * 2)
    fast[0].register_forward_hook(lambda module, args, y: seen.append(y))
    assert_agree([fast(x), *seen], [model(x), model[0](x)])


def test_layers_called_one_by_one_are_replaced_unfused():
    def one_by_one(self, x):
        for layer in self.net:
            x = layer(x)
        return x

    model, x = Wrapped(one_by_one), image()
    fast = accelerated(model, x)
    assert our_ops(lambda: fast(x)) == ["tensorpath::convolve"] * 2
    assert_agree(results(fast, x), results(model, x))


@on_each_device
@pytest.mark.parametrize("layouts", [True, False])
@pytest.mark.filterwarnings("error:tensorpath")
def test_other_sizes_are_served_at_once(device, layouts, monkeypatch):
    model, x = network(device), image(device)
    fast = accelerated(model, x, layouts=layouts)
    ours = our_ops(lambda: results(fast, x))
    monkeypatch.setattr(ConvolutionProblem, "make_plan", None)
    for shape in (5, 3, 16, 16), (1, 3, 9, 21), (2, 3, 40, 6):
        other = torch.randn(shape, device=device)
        assert_agree(results(fast, other), results(model, other))
        assert our_ops(lambda other=other: results(fast, other)) == ours


def test_a_size_that_no_kernel_fits_is_left_to_pytorch(monkeypatch):
    model, x, other = network(), image(), image(batch=7)
    fast = accelerated(model, x)
    monkeypatch.setattr(kernels.OtherSizes, "at", lambda *_: None)
    assert_agree(results(fast, other), results(model, other))


def test_a_much_smaller_shape_warns_until_it_is_added():
    model, x, smaller = network(), image(batch=5), image(batch=1)
    fast = accelerated(model, x)
    with pytest.warns(UserWarning, match="Call accelerate again"):
        assert_agree(results(fast, smaller), results(model, smaller))
    tensorpath.accelerate(fast, smaller, verbose=False)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fast(smaller)
    assert our_ops(lambda: fast(smaller)) and our_ops(lambda: fast(x))


@pytest.mark.parametrize("only_in_eval", [False, True])
def test_a_view_rules_channels_last_out(only_in_eval):
    def flat(self, x):
        x = self.net[:3](x)
        return x.flatten(1) if only_in_eval and self.training else x.view(len(x), -1)

    model, x = Wrapped(flat), image()
    fast = accelerated(model, x)
    layout = next(c for c in tensorpath.acceleration(fast).changes if not c.layers)
    assert not layout.kept and "view()" in layout.reason
    assert_agree([fast.eval()(x)], [model.eval()(x)])


def test_a_wrong_kernel_is_caught(monkeypatch):
    right = layers.convolution.convolve
    monkeypatch.setattr(layers.convolution, "convolve", lambda *arguments: right(*arguments) * 1.01)
    model, x = nn.Conv2d(3, 4, 3), image()
    fast = tensorpath.accelerate(copy.deepcopy(model), x, verbose=False)
    assert "more than rounding explains" in str(tensorpath.acceleration(fast))
    assert torch.equal(fast(x), model(x))


@dataclasses.dataclass
class Output:
    features: torch.Tensor
    rest: dict


def test_keyword_inputs_and_structured_outputs():
    model = Wrapped(lambda self, x: Output(self.net[0](x), {"pair": (x + 1, "text")}))
    x = image()
    fast = tensorpath.accelerate(copy.deepcopy(model), {"x": x, "scale": 2}, verbose=False)
    assert "whole model: channels-last\n" in f"{tensorpath.acceleration(fast)}\n"
    assert list(inspect.signature(fast.forward).parameters) == ["x", "scale"]
    output = fast(x, scale=2)
    assert output.features.is_contiguous() and output.rest["pair"][1] == "text"
    assert_agree([output.features], [model(x, 2).features])


@on_each_device
def test_autocast(device):
    model, x = network(device), image(device)
    with torch.autocast(device, torch.bfloat16):
        fast = accelerated(model, x)
        assert "tensorpath::convolve" in our_ops(lambda: fast(x))
    assert_agree(results(fast, x, torch.bfloat16), results(model, x, torch.bfloat16), 0.15)


@on_each_device
def test_precision_changes_only_when_asked(device):
    model, x = network(device).eval(), image(device)
    assert tensorpath.acceleration(accelerated(model, x)).output_difference < 1e-3
    fast = accelerated(model, x, precision="bf16")
    assert 1e-3 < tensorpath.acceleration(fast).output_difference < 3e-2
    assert fast(x).dtype == torch.float32


@on_each_device
@pytest.mark.filterwarnings("ignore:tensorpath.accelerate did not time")
def test_torch_compile_takes_it_as_one_graph(device):
    torch.compiler.reset()
    model, x = network(device), image(device)
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(
        accelerated(model, x.requires_grad_()), backend=backend, fullgraph=True
    )
    assert_agree(results(compiled, x), results(model, x))
    assert our_ops(lambda: results(compiled, x)).count("tensorpath::convolve") == 6
    other = image(device, batch=3)
    assert_agree(results(compiled, other), results(model, other))


@needs_gpu
def test_a_cuda_graph_replays_with_new_inputs_and_weights():
    model, x = network("cuda"), image("cuda")
    fast = accelerated(model, x.requires_grad_())
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def step(each):
        y = each(x)
        return [y.detach(), *torch.autograd.grad(y.square().sum(), list(each.parameters()))]

    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(fast)
    with torch.cuda.graph(graph, stream=stream):
        found = step(fast)
    with torch.no_grad():
        x.normal_()
        for each in (fast, model):
            each[0].weight.neg_()
    graph.replay()
    assert_agree(found, step(model))


@on_each_device
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant, device):
    model = Wrapped(lambda self, x: checkpoint(self.net, x, use_reentrant=reentrant)).to(device)
    x = image(device).requires_grad_()
    fast = accelerated(model, x)
    for each in (fast, model):
        each(x).square().sum().backward()
    assert_agree(*([p.grad for p in each.parameters()] for each in (fast, model)))


@on_each_device
def test_a_gradient_penalty(device):
    def penalty_gradients(each):
        (slope,) = torch.autograd.grad(each(x).square().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), list(each.parameters()))

    model, x = network(device), image(device).requires_grad_()
    assert_agree(penalty_gradients(accelerated(model, x)), penalty_gradients(model))


@pytest.mark.filterwarnings("ignore")
def test_exporters_and_vmap_get_plain_ops():
    model, x = network().eval(), image()
    fast = accelerated(model, x)
    assert "tensorpath" not in torch.export.export(fast, (x,)).graph_module.code
    if hasattr(torch.jit, "trace"):  # newer PyTorch has none
        assert "tensorpath::" not in str(torch.jit.trace(fast, x).inlined_graph)
    assert_agree([torch.vmap(fast)(x[None])[0]], [model(x)])


def train_one_rank(rank, folder, device, backend, ranks):
    store = f"file://{folder}/store"
    torch.distributed.init_process_group(backend, store, rank=rank, world_size=ranks)
    with pytest.MonkeyPatch.context() as monkeypatch:
        set_clock(monkeypatch, later_wins=True)
        torch.manual_seed(0)
        model = network(device)
        fast, plain = (nn.parallel.DistributedDataParallel(copy.deepcopy(model)) for _ in range(2))
        batches = [image(device) for _ in range(ranks)]
        tensorpath.accelerate(fast, batches[rank], verbose=False)
    assert our_ops(lambda: fast(batches[rank]).square().sum().backward())
    plain(batches[rank]).square().sum().backward()
    model(torch.cat(batches)).square().sum().div(ranks).backward()
    for other in (plain, model):
        assert_agree(*([p.grad for p in each.parameters()] for each in (fast, other)))
    if ranks > 1:
        with pytest.raises(ValueError, match="SyncBatchNorm waits for other ranks"):
            tensorpath.accelerate(nn.SyncBatchNorm(3), image())
    torch.distributed.destroy_process_group()


@on_each_device
def test_ddp_averages_the_gradients_of_two_ranks(device, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(train_one_rank, (tmp_path, device, "gloo", 2), nprocs=2)


def train_one_shard(rank, folder):
    from torch.distributed.fsdp import fully_shard

    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    mesh = torch.distributed.init_device_mesh("cpu", (2,))
    with pytest.MonkeyPatch.context() as monkeypatch:
        set_clock(monkeypatch, later_wins=True)
        torch.manual_seed(0)
        model, batches = network(), [image(), image()]
        fast = accelerated(model, batches[rank])
    losses = []
    for each in (fast, model):
        for part in (each[0], each[2], each):
            fully_shard(part, mesh=mesh)
        optimizer, found = torch.optim.SGD(each.parameters(), lr=0.1), []
        for _ in range(4):
            optimizer.zero_grad()
            found.append(each(batches[rank]).square().mean())
            found[-1].backward()
            optimizer.step()
        losses.append(torch.stack(found).detach())
    assert losses[1][-1] < 0.9 * losses[1][0]
    torch.testing.assert_close(*losses, rtol=1e-3, atol=0)
    assert "tensorpath::convolve" in our_ops(lambda: fast(batches[rank]).sum().backward())
    with pytest.raises(ValueError, match="before sharding"):
        tensorpath.accelerate(fast, batches[rank])
    torch.distributed.destroy_process_group()


def test_sharded_weights_are_read_anew_in_each_step(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(train_one_shard, (tmp_path,), nprocs=2)


@needs_gpu
def test_ddp_on_nccl(tmp_path, monkeypatch):
    """With one rank, since NCCL wants a GPU for each."""
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(train_one_rank, (tmp_path, "cuda", "nccl", 1), nprocs=1)


@pytest.mark.parametrize(
    ("model", "options", "error", "words"),
    [
        (lambda: print, {}, TypeError, "must be a torch.nn.Module"),
        (network, {"precision": "fp8"}, ValueError, "precision must be"),
        (network, {"time_limit": 0}, ValueError, "time_limit must be"),
        (lambda: network().half(), {"precision": "bf16"}, ValueError, "is for an fp32 model"),
        (lambda: network("meta"), {}, ValueError, "not on meta"),
        (lambda: nn.LazyConv2d(4, 3), {}, ValueError, "lazy layers"),
        (lambda: nn.Conv2d(5, 4, 3), {}, RuntimeError, "to have 5 channels"),
        (lambda: Wrapped(lambda self, x: x.argmax()), {}, TypeError, "floating-point tensors"),
    ],
)
def test_refusals_name_their_cause(model, options, error, words):
    with pytest.raises(error, match=words):
        tensorpath.accelerate(model(), image(), **options)


def test_a_failed_call_keeps_the_earlier_changes():
    x = image()
    fast = accelerated(network(), x)
    with pytest.raises(RuntimeError):
        tensorpath.accelerate(fast, x[:, :2])
    assert our_ops(lambda: fast(x))


def test_the_time_limit_is_reported():
    model = tensorpath.accelerate(network(), image(), time_limit=1e-9, verbose=False)
    assert "time_limit=1e-09" in tensorpath.acceleration(model).warnings[0]


def test_a_layer_name_stays_text_in_the_report():
    model = nn.Sequential()
    model.add_module("a\x1b[2J\nb", nn.Conv2d(3, 4, 3))
    assert "a\\x1b[2J\\nb: our convolution" in str(
        tensorpath.acceleration(accelerated(model, image()))
    )
