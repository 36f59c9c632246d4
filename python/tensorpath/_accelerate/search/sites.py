"""Where the model calls a layer that could be replaced."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from .. import layers, patch
from ..layers import convolution
from ..layers.call import Call, Replacement, can_be_skipped, layouts_of, takes
from ..operators.problem import memory_format
from .step import Step, output_gradient, pass_under, random_like
from .timing import Contender


@dataclasses.dataclass(eq=False)
class Site:
    """Calls that are alike, of one layer or of several."""

    number: int
    """In the order of their first calls."""
    call: Call
    describe: layers.Describe
    layer: Any
    chain: Sequence[nn.Module]
    input: Tensor
    output: Tensor
    """These two hold no data."""
    layouts: tuple[bool, ...]
    in_region: bool
    """Whether it is called inside a part of the model that may be channels-last."""
    members: dict[nn.Module, str] = dataclasses.field(default_factory=dict)
    count: int = 0

    @property
    def dtype(self) -> torch.dtype:
        return self.call.autocast or self.call.dtype

    @property
    def is_image(self) -> bool:
        return self.input.dim() in (4, 5) and not isinstance(self.layer, nn.Linear)

    @property
    def is_channels_last(self) -> bool:
        """As the model is written."""
        layout = memory_format(self.output.dim(), self.is_image)
        return self.output.is_contiguous(memory_format=layout) and not self.output.is_contiguous()

    def contenders(
        self, step: Step, channels_last: bool, replacements: Sequence[Replacement | None]
    ) -> list[Contender]:
        """Each makes one call on the same random input. None is the layer itself."""
        layout = torch.preserve_format
        if channels_last and self.is_image:
            layout = memory_format(self.input.dim(), channels_last)
        x = random_like(torch.empty_like(self.input, device=step.device, memory_format=layout))
        x.requires_grad_(self.input.requires_grad)
        leaves = [x, self.layer.weight, self.layer.bias]
        leaves = [leaf for leaf in leaves if leaf is not None and leaf.requires_grad]
        seeds: dict[tuple[int, ...], Tensor] = {}

        def run(replacement: Replacement | None) -> None:
            with pass_under(step.device, self.call.autocast, self.output.requires_grad):
                if replacement is None:
                    y = x
                    for module in (self.layer, *self.chain):
                        y = module.forward(y)
                else:
                    y = replacement.run(self.layer, x, self.chain)
            if y.requires_grad:
                if y.stride() not in seeds:
                    seeds[y.stride()] = output_gradient(y)
                torch.autograd.grad(y, leaves, seeds[y.stride()])

        return [Contender(functools.partial(run, each)) for each in replacements]


def _outline(tensor: Tensor) -> Tensor:
    return torch.empty_like(tensor, device="meta").requires_grad_(tensor.requires_grad)


def _leaf(tensor: Tensor) -> Tensor:
    return tensor.detach().requires_grad_(tensor.requires_grad)


class _Observer:
    def __init__(self, step: Step) -> None:
        self.device = step.device
        self.sites: dict[object, Site] = {}
        self.skippable = set(filter(can_be_skipped, step.model.modules()))
        # Many models only keep layers in an nn.Sequential, and call them one by one.
        self.running: list[nn.Sequential] = []
        self.regions: list[nn.Module] = []

    def note(
        self, name: str, describe: layers.Describe, layer: Any, args: Any, kwargs: Any, y: Tensor
    ) -> None:
        if kwargs or len(args) != 1 or type(x := args[0]) is not Tensor or x.device != self.device:
            return
        siblings = list(self.running[-1]) if self.running and layer in self.skippable else []
        following = siblings[siblings.index(layer) + 1 :] if layer in siblings else []
        self._add(name, describe, layer, layer, following, x, y)

    @contextlib.contextmanager
    def noting_inner_convolution(self, name: str, layer: Any) -> Iterator[None]:
        plain = layer._conv_forward

        def convolve(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
            y: Tensor = plain(input, weight, bias)
            if type(input) is Tensor and input.device == self.device and takes(input, weight, bias):
                operands = convolution.Operands(
                    layer, _leaf(weight), None if bias is None else _leaf(bias)
                )
                self._add(name, convolution.describe, layer, operands, [], input, y)
            return y

        layer._conv_forward = convolve
        try:
            yield
        finally:
            del layer._conv_forward

    def _add(
        self,
        name: str,
        describe: layers.Describe,
        member: nn.Module,
        layer: Any,
        following: list[nn.Module],
        x: Tensor,
        y: Tensor,
    ) -> None:
        call = describe(layer, x, following)
        if call is None or x.numel() == 0:
            return
        trains = layer.weight is not None and layer.weight.requires_grad
        key = (call, describe, x.shape, x.stride(), x.requires_grad, y.shape, y.stride(), trains)
        chain, where = following[: len(call.chain)], (layouts_of(layer, x), bool(self.regions))
        site = Site(len(self.sites), call, describe, layer, chain, _outline(x), _outline(y), *where)
        site = self.sites.setdefault((key, where), site)
        site.members[member] = name
        site.count += 1


def _track(module: nn.Module, running: list[Any]) -> Iterator[RemovableHandle]:
    def leave(module: nn.Module, args: Any, output: Any) -> None:
        running.pop()

    yield module.register_forward_pre_hook(lambda module, args: running.append(module))
    yield module.register_forward_hook(leave, always_call=True)


def observe(step: Step, regions: Sequence[nn.Module]) -> list[Site]:
    """Runs one step, and notes each call."""
    step.rewind()
    observer = _Observer(step)

    def add_hooks() -> Iterator[contextlib.AbstractContextManager[Any]]:
        for region in regions:
            yield from _track(region, observer.regions)
        for name, module in step.model.named_modules():
            if patch.is_sequence(module):
                yield from _track(module, observer.running)
            elif (describe := layers.describer(module)) is not None:
                note = functools.partial(observer.note, name, describe)
                yield module.register_forward_hook(note, prepend=True, with_kwargs=True)
            elif patch.has_inner_convolution(module):
                yield observer.noting_inner_convolution(name, module)

    step.results(add_hooks)
    return list(observer.sites.values())
