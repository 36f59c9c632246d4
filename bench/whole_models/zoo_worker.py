"""Runs one model of a zoo, eager and in one other way.

usage: python -m whole_models.zoo_worker MODELS.py NAME compiled | backend | accelerated | chosen
Each line of standard input is a request, and gets one of JSON.
"""

import copy
import dataclasses
import json
import runpy
import sys
import time
import warnings
from typing import Any

import tensorpath
import torch
from torch import Tensor, nn

from whole_models.workload import relative_error


class Zoo:
    def __init__(self, case: Any) -> None:
        self.case = case
        self.seeds: dict[torch.Size, Tensor] = {}

    def context(self) -> torch.autocast:
        return torch.autocast("cuda", self.case.autocast, enabled=self.case.autocast is not None)

    def step(self, model: nn.Module, inputs: tuple[Tensor, ...]) -> list[Tensor]:
        with self.context(), torch.set_grad_enabled(self.case.training):
            output = model(*inputs)
        if not self.case.training:
            return [output]
        if output.shape not in self.seeds:
            # Not a mean's, which is the same everywhere and too small for fp16.
            places = torch.arange(output.numel(), device="cuda").view(output.shape)
            self.seeds[output.shape] = (places.sin() / 16).to(output.dtype)
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        found = torch.autograd.grad(output, weights, self.seeds[output.shape], allow_unused=True)
        return [output, *(each for each in found if each is not None)]

    def ms(self, model: nn.Module, inputs: tuple[Tensor, ...], steps: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            self.step(model, inputs)
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e3 / steps

    def errors(self, model: nn.Module, exact: list[Tensor]) -> list[float]:
        """Of the output, and of the gradients."""
        found = self.step(model, self.case.inputs)
        parts = (slice(1), slice(1, None)) if self.case.training else (slice(1),)
        return [relative_error(found[part], exact[part]) for part in parts]


def without_randomness(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0
        elif isinstance(getattr(module, "dropout", None), float):
            vars(module)["dropout"] = 0.0


def main() -> None:
    warnings.simplefilter("ignore")
    path, name, way = sys.argv[1:]
    torch.manual_seed(0)
    with torch.device("cuda"):
        case = runpy.run_path(path)["MODELS"][name]()
    without_randomness(case.model)
    zoo, models = Zoo(case), {"eager": case.model}
    start = time.perf_counter()
    if way in ("compiled", "backend"):
        backend: Any = tensorpath.backend if way == "backend" else "inductor"
        models[way] = torch.compile(case.model, backend=backend)
        zoo.ms(models[way], case.inputs, 2)  # some models compile again in their second step
    torch.cuda.empty_cache()
    print(json.dumps([time.perf_counter() - start]), flush=True)
    for request in sys.stdin:
        what, side = request.split()
        answer: list[Any]
        if what == "prepare":
            start = time.perf_counter()
            with zoo.context():
                models[way] = tensorpath.accelerate(copy.deepcopy(case.model), case.inputs)
            answer = [time.perf_counter() - start]
        elif what == "choose":
            start = time.perf_counter()
            with zoo.context():
                model = copy.deepcopy(case.model)
                models[way] = tensorpath.accelerate(model, case.inputs, compile=True)
            answer = [time.perf_counter() - start]
        elif what == "resizes":
            answer = [case.other_inputs is not None]
        elif what == "resize":
            case.inputs = case.other_inputs
            zoo.ms(models["eager"], case.inputs, 1)  # for PyTorch's own first call at a size
            answer = [zoo.ms(models[way], case.inputs, 1) / 1e3]
        elif what == "errors":
            wide = tuple(x.float() if x.is_floating_point() else x for x in case.inputs)
            exact = Zoo(dataclasses.replace(case, autocast=None)).step(
                copy.deepcopy(case.model).float(), wide
            )
            answer = [zoo.errors(models[each], exact) for each in ("eager", side)]
        else:
            answer = [zoo.ms(models[side], case.inputs, int(what))]
        if not what.isdigit():
            torch.cuda.empty_cache()  # as all the models share the GPU
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
