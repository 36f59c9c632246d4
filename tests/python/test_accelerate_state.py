"""accelerate runs the model many times, and leaves its state as it was."""

import collections
import copy
import dataclasses
import queue
import random

import numpy
import pytest

torch = pytest.importorskip("torch")

import tensorpath  # noqa: E402
from accelerate_support import everything_pays, image, on_each_device, our_ops  # noqa: E402, F401
from torch import nn  # noqa: E402

pytestmark = pytest.mark.usefixtures("everything_pays")

CALLS = 0
HISTORY = []


@dataclasses.dataclass(slots=True)
class Tally:
    count: int = 0


class Stateful(nn.Module):
    all_calls = 0

    def __init__(self, device="cpu"):
        super().__init__()
        self.net = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()).to(device)
        self.calls, self.tally, self.previous = 0, Tally(), None
        self.nested = {"log": [], "recent": collections.deque(maxlen=2), "seen": set()}
        self.total, self.array = torch.zeros(2, device=device), numpy.zeros(2)
        self.generators = torch.Generator(device), random.Random(1), numpy.random.default_rng(1)
        self.register_buffer("grown", torch.zeros(1, device=device))

    def forward(self, x):
        global CALLS
        y = self.net(x)
        CALLS, self.calls, self.previous = CALLS + 1, self.calls + 1, y.detach()
        Stateful.all_calls += 1
        self.tally.count += 1
        HISTORY.append(1)
        self.nested["log"].append(1), self.nested["recent"].append(1), self.nested["seen"].add(1)
        self.total.add_(1), numpy.add(self.array, 1, out=self.array)
        self.grown = torch.cat([self.grown, self.total])
        self.register_buffer("late", self.total)
        self.net[0].bias.requires_grad_(False)
        return y * self.calls + sum(self.draw())

    def draw(self):
        first, second, third = self.generators
        return (
            torch.rand((), generator=first, device=first.device).item(),
            second.random(),
            third.random(),
        )


@on_each_device
@pytest.mark.parametrize("training", [False, True])
def test_all_that_forward_changes_is_put_back(training, device):
    model, x = Stateful(device).train(training), image(device)
    names, shared = list(vars(model)), (CALLS, Stateful.all_calls, len(HISTORY))
    log = model.nested["log"]
    tensorpath.accelerate(model, x, verbose=False)
    assert shared == (CALLS, Stateful.all_calls, len(HISTORY))
    assert (model.calls, model.tally, model.previous) == (0, Tally(), None)
    assert model.nested["log"] is log and not any(model.nested.values())
    assert model.total.tolist() == model.array.tolist() == [0, 0]
    assert list(model.state_dict()) == list(Stateful().state_dict()) and len(model.grown) == 1
    assert [name for name in vars(model) if name != "_tensorpath_boundary"] == names
    assert model.net[0].bias.requires_grad
    assert model.draw() == Stateful(device).draw()
    assert our_ops(lambda: model(x))


def test_what_hooks_collect_is_put_back():
    model, seen, count = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()), ["earlier"], 0

    def counts(module, args):
        nonlocal count
        count += 1

    model[1].register_forward_hook(lambda module, args, y: seen.append(y))
    model[0].weight.register_hook(seen.append)
    with nn.modules.module.register_module_forward_pre_hook(counts):
        tensorpath.accelerate(model, image(), verbose=False)
    assert (seen, count) == (["earlier"], 0)


class Cache:
    def __init__(self):
        self.keys = []


class Caching(nn.Conv2d):
    def forward(self, x, cache, fails_at=None):
        cache.keys.append(x)
        if len(cache.keys) == fails_at:
            raise IndexError("full")
        return super().forward(x)


def test_the_example_is_put_back_even_after_an_error():
    model, cache = Caching(3, 4, 3), Cache()
    tensorpath.accelerate(model, (image(), cache), verbose=False)
    with pytest.raises(IndexError):
        tensorpath.accelerate(model, (image(), cache, 1), verbose=False)
    assert cache.keys == []


def test_what_is_shared_with_other_threads_is_not_rewound():
    model, messages = nn.Conv2d(3, 4, 3), queue.Queue()
    model.register_forward_hook(lambda *_: messages.put(1))
    tensorpath.accelerate(model, image(), verbose=False)
    assert messages.qsize() == messages.unfinished_tasks > 0


def test_a_buffer_that_holds_nan_is_not_written():
    model = nn.Conv2d(3, 4, 3)
    model.register_buffer("unset", torch.tensor(torch.nan).expand(4))
    assert tensorpath.accelerate(copy.copy(model), image(), verbose=False).unset.isnan().all()
