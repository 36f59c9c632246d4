import copy
import json
from pathlib import Path

import pytest
import tensorpath
import torch
from tensorpath._accelerate.layers.call import can_be_skipped
from torch import nn


class Net(nn.Module):
    def __init__(self, breaks=False):
        super().__init__()
        self.layers = nn.ModuleList(nn.Sequential(nn.Linear(8, 8), nn.ReLU()) for _ in range(2))
        self.head = nn.Linear(8, 3)
        self.breaks = breaks

    def forward(self, x):
        x = self.layers[0](x)
        if self.breaks:
            torch._dynamo.graph_break()
        return self.head(self.layers[1](x))


def events_of(block):
    events = json.loads(Path(block).read_text())["traceEvents"]
    return sorted((e for e in events if e["ph"] == "X"), key=lambda e: (e["ts"], -e["dur"]))


def marks_of(block):
    return [e["name"] for e in events_of(block) if e["name"].startswith("module: ")]


def has_hooks(model):
    return any(m._forward_hooks or m._forward_pre_hooks for m in model.modules())


def test_each_call_is_marked_with_its_path_and_class():
    model, x = Net(), torch.randn(4, 8)
    with tensorpath.profile(model=model) as block:
        y = model(x)
    assert torch.equal(y, model(x))
    assert marks_of(block) == [
        "module: (Net)",
        *(
            f"module: layers.{i}{part}"
            for i in range(2)
            for part in (" (Sequential)", ".0 (Linear)", ".1 (ReLU)")
        ),
        "module: head (Linear)",
    ]
    *_, head = (e for e in events_of(block) if e["name"] == "module: head (Linear)")
    *others, last = (e["ts"] for e in events_of(block) if e["name"] == "aten::addmm")
    assert max(others) < head["ts"] <= last <= head["ts"] + head["dur"]
    assert not has_hooks(model)


def test_an_error_ends_the_marks_and_takes_the_hooks_away():
    model = Net()
    with tensorpath.profile(model=model) as block:
        with pytest.raises(RuntimeError):
            model(torch.randn(4, 7))
        torch.ones(2).cos()
    *earlier, cosine = (
        e for e in events_of(block) if e["name"].startswith(("module", "aten::cos"))
    )
    assert len(earlier) == 3
    assert all(e["ts"] + e["dur"] <= cosine["ts"] for e in earlier)
    with pytest.raises(RuntimeError), tensorpath.profile(model=model):
        model(torch.randn(4, 7))
    assert not has_hooks(model)


def compiled_forward(model, backend):
    model.forward = torch.compile(model.forward, backend=backend)
    return model, model


def compiled_in_place(model, backend):
    model.compile(backend=backend)
    return model, model


COMPILERS = {
    "wrapper": lambda model, backend: (torch.compile(model, backend=backend),) * 2,
    "original": lambda model, backend: (model, torch.compile(model, backend=backend)),
    "function": lambda model, backend: (model, torch.compile(lambda x: model(x), backend=backend)),
    "forward": compiled_forward,
    "in place": compiled_in_place,
}


@pytest.mark.parametrize("breaks", [False, True])
@pytest.mark.parametrize("way", COMPILERS)
def test_a_compiled_model_is_not_compiled_again(way, breaks):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    torch.compiler.reset()
    x = torch.randn(4, 8)
    model, run = COMPILERS[way](Net(breaks), backend)
    expected, compiled = run(x), len(graphs)
    assert compiled > 0
    with tensorpath.profile(model=model) as block:
        assert torch.equal(run(x), expected)
    run(x)
    assert len(graphs) == compiled
    if way in ("wrapper", "forward"):
        assert marks_of(block) == ["module: (Net)"]


def test_it_does_not_change_which_kernels_run():
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    # A scripted module gets no mark. Newer PyTorch has no TorchScript.
    last = [torch.jit.script(nn.ReLU())] if hasattr(torch.jit, "script") else []
    model = nn.Sequential(layer, nn.Linear(16, 16), *last).eval()
    with torch.no_grad(), tensorpath.profile(model=model) as block:
        model(torch.randn(2, 5, 16))
        assert can_be_skipped(model[1])  # so accelerate still fuses it
    assert "aten::_transformer_encoder_layer_fwd" in {e["name"] for e in events_of(block)}
    assert marks_of(block) == ["module: (Sequential)", "module: 1 (Linear)"]


def test_a_copy_made_in_the_block_is_not_marked():
    model = Net()
    with tensorpath.profile(model=model) as block:
        copy.deepcopy(model)(torch.randn(4, 8))
    assert marks_of(block) == []


def test_the_model_must_be_a_module():
    with pytest.raises(TypeError, match=r"model must be a torch\.nn\.Module, not function"):
        tensorpath.profile(model=lambda x: x)
