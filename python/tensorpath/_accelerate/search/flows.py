"""Whether ops may be fused by data flow in a model, and which kernels pay then."""

import collections
import dataclasses
import functools
import sys
import types
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from .. import patch
from ..boundary import OWN_FORWARD, can_have_boundary, is_watched_by_user, vetted_classes
from ..flow import Flow
from ..flow.kernels import Kernels
from ..layers.convolution import has_own_kernels
from ..occasion import ElementCounts
from ..operators.convolve import ConvolutionProblem, by_pytorch, convolve
from ..operators.problem import FORWARD, Problem, existing_plan
from ..patch import Patches
from ..report import Change
from .layouts import LAUNCH_PRICES
from .planning import Planner
from .reach import Reach, is_framework
from .referee import Referee
from .step import Step, random_like
from .timing import Contender, Times

DESCRIPTION = "ops fused by data flow"

_DEPEND_ON_ORDER = {
    *("stream", "Stream", "set_stream", "wait_stream", "Event", "CUDAGraph"),
    *("Thread", "ThreadPoolExecutor", "fork", "from_numpy", "from_dlpack", "frombuffer"),
    *("flags", "allow_tf32", "fp32_precision"),
}
"""With these, an op that runs later than it was called could give another result."""


def _passes_pytorch_by(item: object) -> bool:
    if type(item) is types.BuiltinFunctionType:  # an extension's, whose signature is its docstring
        return not is_framework(item.__module__ or "builtins") and "Tensor" in (item.__doc__ or "")
    if type(item) is types.FunctionType:
        return hasattr(item, "_torchdynamo_orig_callable")
    return issubclass(type(item), torch.jit.ScriptModule | torch.jit.ScriptFunction)


def obstacle_in(model: nn.Module) -> str:
    """Why its ops must run as they are called; empty if they need not."""
    if not can_have_boundary(model):
        return OWN_FORWARD
    if any(is_watched_by_user(each) for each in model.modules() if each is not model):
        return "a layer has a hook, or is compiled"
    roots = [type(model), *(v for name, v in vars(model).items() if not name.endswith("_hooks"))]
    reach = Reach(roots, lambda name: not is_framework(name))
    instructions = [each for function in reach.functions for each in function]
    imported = [sys.modules.get(i.argval) for i in instructions if i.opname == "IMPORT_NAME"]
    members = (vars(each).get(name) for each in imported if each for name in reach.names)
    if any(map(_passes_pytorch_by, (*reach.objects.values(), *members))):
        return "it calls an extension, TorchScript or compiled code"
    named = {i.argval for i in instructions if i.opname.endswith(("_ATTR", "_METHOD", "_GLOBAL"))}
    found = sorted(named & _DEPEND_ON_ORDER)
    return f"its code uses {found[0]}, so the order of its ops may matter" if found else ""


class _Noting(Kernels):
    """Leaves everything to PyTorch."""

    def __init__(self) -> None:
        super().__init__({})
        self.weights: dict[Problem, list[int]] = collections.defaultdict(list)

    def text_for(self, problem: Problem, weight: Tensor | None) -> str:
        self.weights[problem].append(id(weight))
        return ""


@dataclasses.dataclass
class _Block:
    problem: ConvolutionProblem
    count: int
    times: dict[str, Times]
    """By the text of our problem, or nothing for PyTorch's ops."""

    def best(self, price: float) -> str:
        return min(self.times, key=lambda t: self.times[t].us + price * self.times[t].launch_us)

    def us(self, text: str) -> float:
        return self.times[text].us * self.count


class FlowSearch:
    def __init__(self, step: Step, planner: Planner, referee: Referee, base: Patches) -> None:
        self.step, self.planner, self.referee = step, planner, referee
        occasion, elements = step.occasion()
        self._noting = _Noting()
        vetted = vetted_classes(step.model)
        self._flow = Flow(step.device, self._noting, ElementCounts({occasion: elements}), vetted)
        patch.install(step.model, base.with_boundary(flow=self._flow))
        step.results()
        self._blocks: list[_Block] = []
        self._others: dict[Problem, str] = {}
        self.price = LAUNCH_PRICES[0]
        """The one that gave the fastest step."""

    def has_convolutions(self) -> bool:
        return any(isinstance(problem, ConvolutionProblem) for problem in self._noting.weights)

    def prices(self) -> list[float]:
        """One for each set of kernels that LAUNCH_PRICES leads to."""
        sets = {tuple(self.texts(price)): price for price in LAUNCH_PRICES[::-1]}
        return list(sets.values())

    def flow(self, price: float) -> Flow:
        chosen = dict(self._others)
        chosen.update((block.problem, block.best(price)) for block in self._blocks)
        return dataclasses.replace(self._flow, kernels=Kernels(chosen))

    def draft(self) -> None:
        others = []
        for problem, calls in self._noting.weights.items():
            if isinstance(problem, ConvolutionProblem):
                self._blocks.append(_Block(problem, len(calls), self._times(problem, [""], 1)))
            elif self.step.device.type == "cuda":  # where these kernels always beat several ops
                others.append(problem)
        self._blocks.sort(key=lambda block: -block.us(""))
        self.planner.make((problem.text() for problem in others), tuned=False)
        self._others = {p: p.text() for p in others if existing_plan(p.text(), self.step.device)}
        self._offer(self._blocks, tuned=False)

    def tune(self, least_us: float) -> None:
        self._offer([b for b in self._blocks if b.us(b.best(0)) >= least_us], tuned=True)

    def _offer(self, blocks: list[_Block], tuned: bool) -> None:
        device = self.step.device
        offers = [
            (block, dataclasses.replace(block.problem, tuned=tuned).text())
            for block in blocks
            if has_own_kernels(device, getattr(torch, block.problem.dtype))
        ]
        self.planner.make((text for _, text in offers), tuned)
        for block, text in self.planner.progress.over("timing blocks", offers, len(offers)):
            plan = existing_plan(text, device)
            if plan is not None and plan.implementation != "direct":
                block.times = self._times(block.problem, [*block.times, text], rounds=3)

    @torch.no_grad()
    def _times(
        self, problem: ConvolutionProblem, texts: list[str], rounds: int
    ) -> dict[str, Times]:
        contenders = functools.partial(self._contenders, problem, texts)
        times = self.referee.times((problem, texts), contenders, rounds, kernels=True)
        return dict(zip(texts, times, strict=True))

    def _contenders(self, problem: ConvolutionProblem, texts: list[str]) -> list[Contender]:
        like = torch.empty(0, device=self.step.device)
        x, weight, y = (random_like(problem.empty(like, shape)) for shape in problem.shapes())
        bias = x.new_zeros(problem.output[1]) if problem.bias else None
        residual, outline = y if problem.residual else None, problem.outline(FORWARD, problem.input)
        frames = random_like(problem.empty(like, problem.cached_shape()))
        extras = residual, frames if problem.cached_frames else None
        works = [
            functools.partial(convolve, x, weight, bias, text, outline, *extras)
            if text
            else functools.partial(by_pytorch, problem, x, weight, bias, *extras)
            for text in texts
        ]
        return [Contender(work) for work in works]

    def texts(self, price: float) -> list[str]:
        return [text for block in self._blocks if (text := block.best(price))]

    def changes(self, price: float) -> Iterator[Change]:
        """A block's first time is that of PyTorch's ops, already channels-last."""
        names = {id(p): name.rpartition(".")[0] for name, p in self.step.model.named_parameters()}
        for block in sorted(self._blocks, key=lambda b: b.us(b.best(price)) - b.us("")):
            if text := block.best(price):
                weights = self._noting.weights[block.problem]
                layers = dict.fromkeys(names.get(each, "computed weights") for each in weights)
                description = _described(block.problem)
                yield Change(tuple(layers), description, True, "", block.us(""), block.us(text))


def _described(problem: ConvolutionProblem) -> str:
    activations = {"relu": "ReLU", "leaky_relu": "leaky ReLU", "silu": "SiLU", "gelu": "GELU"}
    steps = [
        "cached frames" if problem.cached_frames else None,
        activations.get(problem.before),
        "upsampling" if problem.upsampling > 1 else None,
        "residual" if problem.residual else None,
        activations.get("relu" if problem.relu else problem.after),
    ]
    fused = ", ".join(dict.fromkeys(filter(None, steps)))
    return f"our convolution, with {fused}" if fused else "our convolution"
