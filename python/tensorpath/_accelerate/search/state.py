"""What running a model may change, and how to put it back."""

import contextlib
import itertools
import random
import sys
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn


class SavedTensors:
    """Its parameters too, which some models update in `forward`. The copies are on the host."""

    def __init__(self, model: nn.Module) -> None:
        self._buffers = [(module, dict(module._buffers)) for module in model.modules()]
        self._copies = [
            (tensor, tensor.detach().to("cpu", copy=True))
            for tensor in itertools.chain(model.parameters(), model.buffers())
            if type(tensor) in (Tensor, nn.Parameter) and tensor.layout == torch.strided
        ]

    @torch.no_grad()
    def restore(self) -> None:
        for module, buffers in self._buffers:
            module._buffers.update(buffers)
        for tensor, copy in self._copies:
            saved = copy.to(tensor.device)
            if tensor.shape != saved.shape:
                tensor.data = saved.clone()
            elif not torch.equal(tensor, saved):
                tensor.copy_(saved)


@contextlib.contextmanager
def seeded(device: torch.device) -> Iterator[None]:
    """Seeds every generator that models draw from, and puts their states back."""
    on_gpu = device.type == "cuda"
    seeders: list[Callable[[int], object]] = [random.seed, torch.default_generator.manual_seed]
    with contextlib.ExitStack() as undo:
        undo.enter_context(torch.random.fork_rng([device] if on_gpu else []))
        undo.callback(random.setstate, random.getstate())
        if on_gpu:
            seeders.append(torch.cuda.default_generators[device.index].manual_seed)
        if (numpy := sys.modules.get("numpy")) is not None:
            undo.callback(numpy.random.set_state, numpy.random.get_state())
            seeders.append(numpy.random.seed)
        for seed in seeders:
            seed(0)
        yield
