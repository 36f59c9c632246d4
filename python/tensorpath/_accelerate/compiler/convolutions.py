"""Gives the convolutions of a graph of ATen ops their best layout and kernels.

Inductor has one such graph for a forward pass and one for a backward pass. It fuses all the rest.
"""

import collections
import contextlib
import dataclasses
import functools
import operator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, fx

from ..layers.convolution import has_own_kernels
from ..operators.convolve import ConvolutionProblem, convolve_operator
from ..operators.normalize import normalize_operator
from ..operators.problem import (
    DATA_GRADIENT,
    FORWARD,
    WEIGHT_GRADIENT,
    dtype_name,
    memory_format,
    parse,
)
from . import meanwhile
from .choices import Choices, Passes, choose
from .sizes import fixed_sample_of, is_static, sample_of
from .steps import Steps, steps_around
from .strides import Relayout, has_unsafe_as_strided

aten = torch.ops.aten


@dataclasses.dataclass(frozen=True)
class _Site:
    """One convolution, or its gradients. A 1D one counts as 2D, which has both layouts."""

    operands: dict[str, fx.Node]
    """Those of "input", "weight" and "gradient" that it has."""
    bias: fx.Node | None
    passes: dict[int, ConvolutionProblem]
    steps: Steps
    feeds_our_norm: bool

    @property
    def sample(self) -> Tensor:
        value: Tensor = self.operands["input"].meta["val"]
        return value

    @property
    def problem(self) -> ConvolutionProblem:
        return next(iter(self.passes.values()))


def _site_of(node: fx.Node, steps: Steps | None = None) -> _Site | None:
    arguments: Any = node.args
    bias, steps = None, steps or Steps(node)
    if node.target is aten.convolution.default and len(arguments) == 9:
        x, weight, bias, *settings = arguments
        operands, output, directions = {"input": x, "weight": weight}, node, [FORWARD]
    elif node.target is aten.convolution_backward.default and len(arguments) == 11:
        output, x, weight, _, *settings, wanted = arguments
        operands = {"gradient": output, "input": x, "weight": weight}
        directions = [each for each in (DATA_GRADIENT, WEIGHT_GRADIENT) if wanted[each - 1]]
        if any(user.target is not operator.getitem for user in node.users):
            return None
    else:
        return None
    values = [sample_of(x, "val"), fixed_sample_of(weight, "val"), sample_of(output, "val")]
    stride, padding, dilation, transposed, output_padding, groups = settings
    numbers = (*stride, *padding, *dilation, *output_padding, groups)
    shapes = [tuple(value.shape) for value in values if value is not None]
    if len(shapes) < 3 or not directions or any(type(each) is not int for each in numbers):
        return None
    axes = len(shapes[1]) - 2
    if len(shapes[0]) != axes + 2 or x.meta["val"].device.type not in ("cpu", "cuda"):
        return None

    def per_axis(setting: list[int], neutral: int) -> tuple[int, ...]:
        return (neutral,) * (axes == 1) + tuple(setting * axes if len(setting) == 1 else setting)

    as_2d = [(*shape[:2], 1, shape[2]) if axes == 1 else shape for shape in shapes]
    problem = ConvolutionProblem(
        dtype=dtype_name(x.meta["val"].dtype),
        channels_last=False,
        direction=FORWARD,
        input=as_2d[0],
        weight=as_2d[1],
        output=as_2d[2],
        stride=per_axis(list(stride), 1),
        dilation=per_axis(list(dilation), 1),
        padding=per_axis(list(padding), 0),
        output_padding=per_axis(list(output_padding), 0),
        groups=groups,
        transposed=transposed,
        bias=bias is not None or bool(steps.per_channel),
        relu=False,
        tuned=False,
        before=steps.before.name if steps.before else "",
        before_slope=steps.before.slope if steps.before else 0.0,
        residual=steps.residual is not None,
        after=steps.after.name if steps.after else "",
        after_slope=steps.after.slope if steps.after else 0.0,
    )
    passes = {each: dataclasses.replace(problem, direction=each) for each in directions}
    readers = [
        each
        for user in node.users
        for each in ([user] if user.target is not aten.clone.default else user.users)
    ]
    return _Site(
        operands, bias, passes, steps, any(each.target is normalize_operator for each in readers)
    )


def _converted_bytes(sites: list[_Site], channels_last: bool) -> int:
    """What the graph computes is written in either layout for nothing, but not what it is given."""
    given = {each for site in sites for each in site.operands.values() if each.op == "placeholder"}
    values = [value for each in given if (value := sample_of(each, "val")) is not None]
    return sum(
        value.numel() * value.itemsize
        for value in values
        if not (
            value.is_contiguous(memory_format=memory_format(value.dim(), channels_last))
            if value.dim() > 3
            else value.stride(1 if channels_last else 2) == 1
        )
    )


def _choose_for(sites: list[_Site]) -> Choices | None:
    device, dtype = sites[0].sample.device, sites[0].sample.dtype
    counts = collections.Counter(problem for site in sites for problem in site.passes.values())
    unfused = {site.problem for site in sites if site.feeds_our_norm}
    converted = {last: _converted_bytes(sites, last) for last in (False, True)}
    varying = not all(is_static(site.sample) for site in sites)
    threads = torch.get_num_threads()

    def on_real_tensors() -> Choices | None:
        torch.set_num_threads(threads)
        try:
            with torch.cuda.device(device if device.type == "cuda" else -1):
                passes = Passes(counts, unfused, converted, device, varying)
                return choose(passes, has_own_kernels(device, dtype))
        except torch.OutOfMemoryError:
            return None

    # The compiler's own thread has modes that would make them fake.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(on_real_tensors).result()


def _make_plans(chosen: list[Choices], threads: int) -> None:
    torch.set_num_threads(threads)
    for choices in chosen:
        choices.make_plans()


class _Rewriter:
    def __init__(self, relayout: Relayout, site: _Site, choices: Choices) -> None:
        self.relayout, self.site, self.choices = relayout, site, choices
        self.is_1d = site.sample.dim() == 3

    def _operand(self, name: str) -> fx.Node:
        return self._laid_out(self.site.operands[name])

    def _laid_out(self, node: fx.Node) -> fx.Node:
        if self.is_1d:
            node = self.relayout.call(aten.unsqueeze.default, node, 2)
        return self.relayout.in_layout(node, self.choices.channels_last)

    def _replace(self, old: fx.Node, new: fx.Node) -> None:
        if new.meta["val"].dim() > old.meta["val"].dim():
            new = self.relayout.call(aten.squeeze.dim, new, 2)
        self.relayout.replace(old, new)

    def _ours(
        self,
        direction: int,
        first: fx.Node,
        second: fx.Node,
        bias: fx.Node | None = None,
        residual: fx.Node | None = None,
    ) -> fx.Node | None:
        problem = self.site.passes.get(direction)
        if problem not in self.choices.ours or problem is None:
            return None
        laid_out = dataclasses.replace(problem, channels_last=self.choices.channels_last)
        outline = [*laid_out.outline(direction, problem.input)]
        if direction != WEIGHT_GRADIENT and not is_static(self.site.sample):
            outline[-len(problem.input) :] = self._result_shape(direction)
        operands = self._laid_out(first), self._laid_out(second), bias
        added = [self._laid_out(residual)] if residual else []
        return self.relayout.call(
            convolve_operator, *operands, self.choices.ours[problem], outline, *added
        )

    def _folded(self) -> tuple[fx.Node, fx.Node | None]:
        """The weight and the bias, after the steps that take one value for each channel."""
        call, weight, bias = self.relayout.call, self.site.operands["weight"], self.site.bias
        if not self.site.steps.per_channel:
            return weight, bias
        value = weight.meta["val"]

        def as_type(node: fx.Node, dtype: torch.dtype) -> fx.Node:
            same = node.meta["val"].dtype == dtype
            return node if same else call(torch.ops.prims.convert_element_type.default, node, dtype)

        weight, bias = as_type(weight, torch.float32), bias and as_type(bias, torch.float32)
        for operand in self.site.steps.per_channel:
            operation: Any = operand.reader.target
            values = as_type(call(aten.reshape.default, operand.node, [-1]), torch.float32)
            if operation is aten.mul.Tensor:
                weight = call(
                    operation,
                    weight,
                    call(aten.reshape.default, values, [-1, *[1] * (value.dim() - 1)]),
                )
            if bias:
                bias = call(operation, bias, values)
            elif operation is not aten.mul.Tensor:
                bias = values if operation is aten.add.Tensor else call(aten.neg.default, values)
        bias = bias or call(aten.full_like.default, values, 0)
        return as_type(weight, value.dtype), as_type(bias, value.dtype)

    def _result_shape(self, direction: int) -> list[Any]:
        problem, compute = self.site.problem, self.relayout.compute
        shape = self.relayout.shape_of(self.site.operands["input"])
        shape[2:2] = [1] * self.is_1d
        return [*problem.output_for(shape, compute)] if direction == FORWARD else shape

    def _settings(self) -> list[object]:
        return [
            list(each) if isinstance(each, tuple) else each for each in self.site.problem.geometry()
        ]

    def block(self) -> None:
        steps = self.site.steps
        source = steps.source.node if steps.source else self.site.operands["input"]
        if ours := self._ours(
            FORWARD, source, *self._folded(), steps.residual and steps.residual.node
        ):
            self._replace(steps.last, ours)

    def forward(self, node: fx.Node) -> None:
        operands = self._operand("input"), self._operand("weight"), self.site.bias
        self._replace(
            node, self.relayout.call(aten.convolution.default, *operands, *self._settings())
        )

    def backward(self, node: fx.Node) -> None:
        dy, x, weight = (self.site.operands[name] for name in ("gradient", "input", "weight"))
        results = [
            self._ours(DATA_GRADIENT, dy, weight),
            self._ours(WEIGHT_GRADIENT, x, dy),
            None,
        ]
        wanted: Any = node.args[-1]
        left = [needed and result is None for needed, result in zip(wanted, results, strict=True)]
        if any(left):
            operands = [self._operand(name) for name in ("gradient", "input", "weight")]
            theirs = self.relayout.call(
                aten.convolution_backward.default, *operands, node.args[3], *self._settings(), left
            )
            results = [
                self.relayout.call(operator.getitem, theirs, place) if left[place] else result
                for place, result in enumerate(results)
            ]
        for user in list(node.users):
            place: Any = user.args[1]
            if result := results[place]:
                self._replace(user, result)


def _lay_out_normalization(relayout: Relayout, node: fx.Node, channels_last: bool) -> None:
    """Ours runs in either layout."""
    arguments: Any = node.args
    x, scale, shift, gradient, statistics, text = arguments
    problem = dataclasses.replace(parse(text), channels_last=channels_last)
    x, gradient = (each and relayout.in_layout(each, channels_last) for each in (x, gradient))
    results = relayout.call(
        normalize_operator, x, scale, shift, gradient, statistics, problem.text()
    )
    for user in list(node.users):
        relayout.replace(user, relayout.call(operator.getitem, results, user.args[1]))


def _kind_of(value: Tensor) -> tuple[torch.device, torch.dtype, int]:
    return value.device, value.dtype, value.dim()


def rewrite(graph: fx.Graph) -> None:
    forwards = graph.find_nodes(op="call_function", target=aten.convolution.default)
    steps = steps_around([node for node in forwards if _site_of(node)])
    sites = {node: site for node in graph.nodes if (site := _site_of(node, steps.get(node)))}
    if has_unsafe_as_strided(graph):
        return
    alike = collections.defaultdict(list)
    for site in sites.values():
        alike[_kind_of(site.sample)].append(site)
    has_norms = any(node.target is normalize_operator for node in graph.nodes)
    chosen = {}
    meanwhile.finish()
    for kind, members in alike.items():
        choices = _choose_for(members)
        # Inductor makes 2D convolutions channels-last by itself.
        if choices and (choices.ours or has_norms or (choices.channels_last and kind[2] != 4)):
            chosen[kind] = choices
    if not chosen:
        return
    meanwhile.start(functools.partial(_make_plans, list(chosen.values()), torch.get_num_threads()))
    fake: Any = next(iter(sites.values())).sample
    relayout = Relayout(graph, fake.fake_mode)
    ours = {problem for choices in chosen.values() for problem in choices.ours}
    blocks = {each.last: node for node, each in steps.items() if sites[node].problem in ours}

    def rewrite_node(node: fx.Node) -> bool:
        if node.target is aten.as_strided_scatter.default and node.meta["val"].is_cpu:
            return relayout.avoid_scatter(node)
        if node.target is normalize_operator:
            x = sample_of(node.args[0], "val")
            layouts = [
                each.channels_last
                for kind, each in chosen.items()
                if x is not None and kind[2] == x.dim() > 3
            ]
            if layouts:
                _lay_out_normalization(relayout, node, layouts[0])
            return bool(layouts)
        # A block is replaced at its end, where all its operands exist.
        convolution = blocks.get(node, node)
        # Anew, since its operands may have been replaced.
        site = _site_of(convolution, steps.get(convolution))
        if site is None:
            return False
        choices = chosen.get(_kind_of(site.sample))
        if choices is None:
            return False
        rewriter = _Rewriter(relayout, site, choices)
        if node in blocks:
            rewriter.block()
        elif FORWARD not in site.passes:
            rewriter.backward(node)
        elif site.problem not in choices.ours:
            rewriter.forward(node)
        return True

    # What is found out here only guides layouts, so it must not tie the graph to a size.
    symbols = fake.fake_mode.shape_env
    with symbols.suppress_guards() if symbols else contextlib.nullcontext():
        relayout.walk(rewrite_node)
