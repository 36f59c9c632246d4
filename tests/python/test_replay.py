"""A model that is replayed as CUDA graphs gives what its compiled code gives, however it is used.

On a CPU, a tape of PyTorch's ops stands in for a CUDA graph.
"""

import contextlib
import copy
import gc
import itertools
import threading
import weakref

import numpy
import pytest

torch = pytest.importorskip("torch")

from accelerate_support import needs_gpu, on_each_device  # noqa: E402
from tensorpath._accelerate import compiled_call, replay  # noqa: E402
from tensorpath._accelerate.replay import gpu, obstacles  # noqa: E402
from tensorpath._module_marks import marked  # noqa: E402
from torch import distributed, nn  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils._pytree import tree_leaves  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

WARM_CALLS = replay.CALLS_BEFORE_RECORDING + 1


def tensors_in(value):
    return [each for each in tree_leaves(value) if isinstance(each, torch.Tensor)]


class Tape(TorchDispatchMode):
    """Like a CUDA graph, it changes nothing as it records, and replays into the same memory."""

    def __init__(self):
        super().__init__()
        self.ops, self.first_seen = [], {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        for each in tensors_in((args, kwargs)):
            memory = each.untyped_storage()
            self.first_seen.setdefault(memory.data_ptr(), (memory, memory.clone()))
        result = func(*args, **kwargs or {})
        if not (func.is_view or func.__name__.startswith(("new_empty", "set_"))):
            self.ops.append((func, args, kwargs or {}, result))
        return result

    def capture(self, work):
        with torch.random.fork_rng([]), self:
            result = work()
        for memory, before in self.first_seen.values():
            memory.copy_(before)
        return self.replay, result

    @torch.inference_mode()
    def replay(self):
        for func, args, kwargs, result in self.ops:
            for old, new in zip(*map(tensors_in, (result, func(*args, **kwargs))), strict=True):
                old.copy_(new)


@pytest.fixture
def replayed(device, monkeypatch):
    """Gives a copy of a model that is replayed, and one that is only compiled."""

    class TapedPool(gpu.Pool):
        def __init__(self, device):
            self.bytes, self._claim = 0, None

        def capture(self, work):
            return Tape().capture(work)

    def counted(recording, inputs):
        make.count += 1
        return forward(recording, inputs)

    def make(model, backend="aot_eager"):
        twins = [copy.deepcopy(model).to(device) for _ in range(2)]
        where = torch.empty(0, device=device).device
        for each in twins:
            call = compiled_call.CompiledCall(each, torch._dynamo.lookup_backend(backend), where)
            compiled_call.install(each, call)
        replays_of(twins[0]).enabled = True
        return twins

    torch.compiler.reset()
    torch.manual_seed(0)
    make.count, forward = 0, replay.Recording.forward
    monkeypatch.setattr(replay.Recording, "forward", counted)
    if device == "cpu":
        monkeypatch.setattr(gpu, "Pool", TapedPool)
        monkeypatch.setattr(gpu, "take_too_much", lambda *_: False)
        monkeypatch.setattr(gpu, "is_on_default_stream", lambda _: True)
    return make


def replays_of(model):
    return compiled_call.installed(model).replays


def pools_of(model):
    return {each.pool for found in replays_of(model)._recordings.values() for _, each in found}


class Net(nn.Module):
    def __init__(self, body=lambda self, x: self.second(self.first(x)) + x):
        super().__init__()
        self.first, self.second = (
            nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Tanh())
            for _ in range(2)
        )
        self.unused, self.body = nn.Linear(2, 2), body

    def forward(self, x):
        return self.body(self, x)


def in_two_graphs(self, x):
    x = self.first(x)
    torch._dynamo.graph_break()
    return self.second(x)


def assert_alike(models, device, use, rounds=WARM_CALLS + 2):
    """In what `use` returns, which is compared at the very end, and in the state that it leaves."""
    found = []
    for model in models:
        torch.manual_seed(1)
        results = [use(model, torch.randn(6, 8, device=device)) for _ in range(rounds)]
        found.append((results, model.state_dict(), [each.grad for each in model.parameters()]))
    torch.testing.assert_close(*found, check_stride=True)


def accumulate(model, x):
    y = model(x)
    y.square().sum().backward()
    return y


def descend(model, x):
    model.zero_grad()
    y = accumulate(model, x)
    torch.optim.SGD(model.parameters(), 0.1).step()
    return y


def take_gradients(model, x):
    leaves = [x.requires_grad_(), *model.first.parameters()]
    return torch.autograd.grad(model(x).mul_(x).sum(), leaves)


def call_twice(model, x):
    loss = (model(x) - model(2 * x)).square().sum()
    loss.backward()
    return loss


def interleave(model, x):
    first, second = model(x), model(2 * x)
    first.sum().backward()
    third = model(3 * x)
    second.square().sum().backward()
    third.exp().sum().backward()
    return first, second, third


def validate_between_the_passes(model, x):
    y = model(x)
    with torch.no_grad():
        other = model(2 * x)
    y.square().sum().backward()
    with torch.no_grad():
        return y, other, model(3 * x)


def drop_a_result(model, x):
    model(2 * x)
    return accumulate(model, x)


def vary_the_size(model, x):
    return [accumulate(model, x[:rows]) for rows in (6, 3, 5)]


def recompute(model, x):
    return accumulate(lambda x: checkpoint(model, x, use_reentrant=False), x), accumulate(model, x)


def recompute_reentrantly(model, x):
    y = accumulate(lambda x: checkpoint(model, x, use_reentrant=True), x.requires_grad_())
    return y, x.grad


def infer(model, x):
    with torch.inference_mode():
        y = model.eval()(x.clone())
    with torch.no_grad():
        return y, model(x)


def under_autocast(model, x):
    with torch.autocast(x.device.type, torch.bfloat16):
        return descend(model, x)


USES = [
    *(accumulate, descend, take_gradients, call_twice, interleave, validate_between_the_passes),
    *(drop_a_result, vary_the_size, recompute, recompute_reentrantly, infer, under_autocast),
]


@on_each_device
@pytest.mark.parametrize("use", USES)
def test_results_gradients_and_statistics_are_the_compiled_models(replayed, device, use):
    models = replayed(Net())
    assert_alike(models, device, use)
    assert replayed.count >= 2 and not replays_of(models[0]).obstacles


@on_each_device
@pytest.mark.parametrize("use", [descend, interleave, validate_between_the_passes])
def test_so_are_they_across_a_graph_break(replayed, device, use):
    models = replayed(Net(in_two_graphs))
    assert_alike(models, device, use)
    assert replayed.count >= 4 and not replays_of(models[0]).obstacles


@needs_gpu
@pytest.mark.parametrize("device", ["cuda"])
def test_so_are_they_from_inductor(replayed, device):
    models = replayed(Net(), "inductor")
    for use in (descend, interleave, validate_between_the_passes, vary_the_size):
        assert_alike(models, device, use)
    assert replayed.count >= 20 and not replays_of(models[0]).obstacles


@on_each_device
def test_odd_strides_and_results_without_gradients_stay(replayed, device):
    def use(model, x):
        column, wide, places = model(x[:, :1].expand(6, 8))
        (column.sum() + wide.square().sum()).backward()
        assert not places.requires_grad
        return column, wide, places

    def body(self, x):
        return self.first(x)[:, 1], self.second(x)[:1].expand(3, 8), x.argmax(0)

    models = replayed(Net(body))
    assert_alike(models, device, use)
    assert replayed.count >= 2 and not replays_of(models[0]).obstacles


@on_each_device
def test_weights_may_move_even_between_the_passes(replayed, device):
    def use(model, x):
        y, weight = model(x), model.second[0].weight
        old, weight.data = weight.data, weight.data.clone()
        old.fill_(7)
        y.square().sum().backward()
        weight.data = old.copy_(weight.data)
        return y

    def replace(model, x):
        model.first[0].weight.data = model.first[0].weight.data * 2
        return accumulate(model, x)

    models = replayed(Net())
    for model in models:
        for _ in range(WARM_CALLS):
            torch.manual_seed(0)
            accumulate(model, torch.ones(6, 8, device=device))
    found = []
    for model, way in zip(models, (use, accumulate), strict=True):
        torch.manual_seed(0)
        way(model, torch.randn(6, 8, device=device))
        found.append([each.grad for each in model.parameters()])
    torch.testing.assert_close(*found)
    assert replayed.count == 2
    assert_alike(models, device, replace)


@on_each_device
def test_the_backward_pass_reads_the_weights_as_they_are_then(replayed, device):
    def binary_connect(model, x):
        weight = model.second[0].weight.data
        full = weight.clone()
        weight.sign_()
        y = model(x)
        weight.copy_(full)
        y.square().sum().backward()
        return y

    models = replayed(Net())
    assert_alike(models, device, binary_connect)
    y = models[0](torch.randn(6, 8, device=device))
    torch.optim.SGD(models[0].parameters(), 0.1).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
    assert replayed.count == 4


@needs_gpu  # as a tape keeps the weights alive
@pytest.mark.parametrize("device", ["cuda"])
def test_recordings_go_with_their_weights(replayed, device):
    models, old = replayed(Net()), []
    for _ in range(3):
        assert_alike(models, device, descend, rounds=WARM_CALLS)
        old += map(weakref.ref, pools_of(models[0]))
        for model in models:
            model.load_state_dict(copy.deepcopy(model.state_dict()), assign=True)
    assert len(replays_of(models[0])._recordings) == 1 and old[0]() is None


@on_each_device
def test_cudnns_flags_are_followed(replayed, device, monkeypatch):
    models = replayed(Net())
    assert_alike(models, device, descend, rounds=WARM_CALLS)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    assert_alike(models, device, descend, rounds=1)
    assert replayed.count == 1


@on_each_device
def test_a_graph_that_writes_to_its_input_leaves_the_others_replayed(replayed, device):
    def body(self, x):
        x = self.first[0](x)
        torch._dynamo.graph_break()
        x = x.relu_() + 1
        torch._dynamo.graph_break()
        return self.second(x)

    assert_alike(replayed(Net(body)), device, descend, rounds=WARM_CALLS)
    assert replayed.count == 2


@on_each_device
def test_a_gradients_hook_fires_once_in_each_step(replayed, device):
    model, seen = replayed(Net())[0], []
    model.first[0].weight.register_hook(seen.append)
    for _ in range(WARM_CALLS + 1):
        accumulate(model, torch.randn(6, 8, device=device))
    assert (len(seen), replayed.count) == (WARM_CALLS + 1, 2)
    torch.testing.assert_close(sum(seen), model.first[0].weight.grad)


@on_each_device
def test_a_second_backward_pass_is_refused_with_a_way_out(replayed, device):
    def twice(model, x):
        y = model(x)
        y.sum().backward(retain_graph=True)
        y.square().sum().backward()

    model, x = replayed(nn.Linear(8, 8))[0], torch.randn(6, 8, device=device)
    for _ in range(WARM_CALLS):
        accumulate(model, x)
    with pytest.raises(RuntimeError, match="donated_buffer = False"):
        twice(model, x)
    with torch._functorch.config.patch(donated_buffer=False):
        assert_alike(replayed(Net()), device, twice)


@torch.library.custom_op("replay_test::noted", mutates_args=())
def noted(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


noted.register_fake(torch.empty_like)


def into_the_input(self, x):
    return self.first(x.clamp_(-9, 9))


def with_foreign_statistics(self, x):
    return nn.functional.batch_norm(self.first(x), *self.statistics, training=True)


def with_a_view(self, x):
    y = self.first(x)
    return y, y[0]


@on_each_device
@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (into_the_input, "writes to a tensor"),
        (with_foreign_statistics, "writes to a tensor"),
        (with_a_view, "shares its memory"),
        (lambda self, x: (self.first(x), x[1:]), "shares its memory"),
        (lambda self, x: noted(self.first(x)), "more than launch kernels"),
        (lambda self, x: self.first(x) * torch.rand(()), "outside the GPU"),
        (lambda self, x: self.first(x).index_put((x > 0,), x[0, 0]), "waits for the GPU"),
    ],
)
def test_what_a_replay_would_get_wrong_runs_as_compiled(replayed, device, body, reason):
    def use(model, x):
        with torch.no_grad():
            return model(x), x, [each.clone() for each in model.statistics]

    if device == "cpu" and reason in ("outside the GPU", "waits for the GPU"):
        pytest.skip("only on a GPU")
    models = replayed(Net(body))
    for model in models:
        model.statistics = [torch.zeros(8, device=device), torch.ones(8, device=device)]
    assert_alike(models, device, use)
    assert replayed.count == 0 and reason in replays_of(models[0]).obstacles[0]


@on_each_device
@pytest.mark.parametrize(
    ("owner", "name", "value", "reason"),
    [
        (obstacles, "COPIED_BYTES_FOR_EACH_OP", 1, "copying the inputs"),
        (gpu, "take_too_much", lambda *_: True, "too much of the GPU's memory"),
    ],
)
def test_so_does_what_would_not_pay(replayed, device, monkeypatch, owner, name, value, reason):
    monkeypatch.setattr(owner, name, value)
    models = replayed(Net())
    assert_alike(models, device, descend)
    assert replayed.count == 0 and reason in replays_of(models[0]).obstacles[0]


@on_each_device
def test_two_calls_before_one_backward_pass_are_both_replayed(replayed, device):
    models = replayed(Net(in_two_graphs))
    assert_alike(models, device, call_twice)
    replayed.count = 0
    assert_alike(models, device, call_twice, rounds=1)
    assert replayed.count == 4


@pytest.mark.parametrize(
    ("function", "is_refused"),
    [
        (lambda x, scale: x[: int(numpy.ceil(len(x) / 4))], False),
        (lambda x, scale: x * scale, True),
        (lambda x, scale: x * torch.rand(()), True),
        (lambda x, scale: (x.sin(), torch.rand(3)), True),
    ],
)
def test_only_constants_may_be_computed_outside_the_gpu(function, is_refused):
    def backend(graph, inputs):
        found.append(obstacles.obstacle_in(graph, x.device))
        return graph.forward

    found, x = [], torch.empty(6, 8, device="meta")
    torch.compile(function, backend=backend, fullgraph=True)(x, torch.ones(()))
    assert found == ["a part of the model computes outside the GPU" * is_refused]


def doubled(module, args, y):
    return 2 * y


@on_each_device
@pytest.mark.parametrize(
    "add",
    [
        lambda model: model.register_forward_hook(doubled),
        lambda model: model.first[3].register_forward_hook(doubled),
        lambda model: model.second.register_forward_pre_hook(lambda _, args: args[0] / 2),
        lambda model: model.second.register_full_backward_pre_hook(lambda _, dy: (dy[0] / 2,)),
        lambda model: nn.modules.module.register_module_forward_hook(doubled),
    ],
)
def test_a_hook_that_is_added_later_runs(replayed, device, add):
    models = replayed(Net())
    compiled_call.install(models[1], None)
    assert_alike(models, device, descend, rounds=WARM_CALLS)
    with add(models[0]), add(models[1]), pytest.warns(UserWarning, match="runs uncompiled"):
        assert_alike(models, device, descend, rounds=1)
    with marked(models[0]):
        assert_alike(models, device, descend, rounds=1)
    assert replayed.count == 2


@on_each_device
def test_so_does_one_on_a_layer_that_is_added_later(replayed, device):
    models = replayed(Net())
    compiled_call.install(models[1], None)
    for model in models:
        model.second[3] = nn.Tanh()
    assert_alike(models, device, descend, rounds=WARM_CALLS)
    for model in models:
        model.second[3].register_forward_hook(doubled)
    with pytest.warns(UserWarning, match="runs uncompiled"):
        assert_alike(models, device, descend, rounds=1)


@pytest.fixture
def one_rank(device):
    backend = "nccl" if device == "cuda" else "gloo"
    distributed.init_process_group(backend, store=distributed.HashStore(), rank=0, world_size=1)
    yield
    distributed.destroy_process_group()


@on_each_device
def test_ddp_gets_the_gradients(replayed, device, one_rank):
    # It fills two buckets, for which Dynamo splits the graph.
    widths = itertools.pairwise((8, 600, 600, 8))
    models = replayed(nn.Sequential(*(nn.Linear(*each) for each in widths), nn.Tanh()))
    assert_alike([nn.parallel.DistributedDataParallel(each) for each in models], device, accumulate)
    assert replayed.count > 3


@on_each_device
@pytest.mark.filterwarnings("error:the model runs uncompiled")
def test_so_does_fsdp(replayed, device, one_rank):
    from torch.distributed.fsdp import fully_shard

    found, mesh = [], distributed.init_device_mesh(device, (1,))
    for model in replayed(Net()):
        torch.manual_seed(1)
        for step in range(4 * WARM_CALLS):
            for part in (model.first, model.second, model) * (step == WARM_CALLS):
                fully_shard(part, mesh=mesh)
            descend(model, torch.randn(6, 8, device=device))
            model.zero_grad()
        found.append([each.full_tensor() for each in model.parameters()])
    torch.testing.assert_close(*found)


@on_each_device
def test_only_so_many_sizes_are_recorded(replayed, device, monkeypatch):
    monkeypatch.setattr(replay, "MOST_RECORDINGS", 1)
    assert_alike(replayed(Net()), device, vary_the_size, rounds=WARM_CALLS)
    assert replayed.count == 1


@on_each_device
def test_threads_get_their_own_results(replayed, device):
    @torch.no_grad()
    def serve(x):
        found[x] = [fast(x) for _ in range(20)]

    fast, plain = replayed(Net().eval())
    found, inputs = {}, torch.randn(4, 6, 8, device=device).unbind()
    serve(inputs[0])
    threads = [threading.Thread(target=serve, args=(x,)) for x in inputs]
    for each in threads:
        each.start()
    for each in threads:
        each.join()
    assert replayed.count > 80
    for x in inputs:
        torch.testing.assert_close(found[x], [plain(x)] * 20)


@on_each_device
def test_the_recordings_go_with_the_compiled_call(replayed, device):
    model = replayed(Net(in_two_graphs))[0]
    for _ in range(WARM_CALLS):
        accumulate(model, torch.randn(6, 8, device=device))
    pools = [weakref.ref(each) for each in pools_of(model)]
    compiled_call.install(model, None)
    gc.collect()
    assert [each() for each in pools] == [None, None]


def synchronize_in_another_thread(x):
    def synchronize():
        with contextlib.suppress(RuntimeError):
            torch.cuda.synchronize()

    thread = threading.Thread(target=synchronize)
    thread.start()
    thread.join()


@needs_gpu
@pytest.mark.parametrize("wait", [torch.nonzero, torch.linalg.eigh, synchronize_in_another_thread])
def test_a_capture_that_fails_leaves_the_gpu_as_it_was(wait):
    x = torch.eye(4, device="cuda")
    wait(x)
    pool = gpu.Pool(x.device)
    replay_sum, total = pool.capture(x.sum)
    with pytest.raises(gpu.Obstacle):
        pool.capture(lambda: wait(torch.rand_like(x)))
    assert gpu.is_on_default_stream(x.device)
    torch.cuda.empty_cache()
    reserved = torch.cuda.memory_reserved()
    assert torch.rand(1 << 28, device="cuda").mean().item() == pytest.approx(0.5, abs=0.01)
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() < reserved + (1 << 28)
    replay_product, product = pool.capture(x.prod)
    replay_sum()
    assert total.item() == 4
    replay_product()
    assert product.item() == 0


@needs_gpu
@pytest.mark.parametrize("device", ["cuda"])
def test_the_callers_own_stream_and_cuda_graph_work(replayed, device):
    (fast, plain), x = replayed(Net().eval()), torch.randn(6, 8, device=device)
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        for _ in range(WARM_CALLS):
            fast(x)
        with torch.cuda.graph(graph):
            y = fast(x)
        x.mul_(2)
        graph.replay()
        torch.testing.assert_close(y, plain(x))
    assert replayed.count == 1
