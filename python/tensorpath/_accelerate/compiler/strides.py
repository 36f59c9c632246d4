"""Changes layouts inside a graph of ATen ops, so that no op but ours can tell."""

import operator
from collections.abc import Callable
from typing import Any

import torch
import torch._inductor.inductor_prims
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ..operators.problem import memory_format
from .sizes import has_hints, hint_of, is_fixed, is_static, sample_of

aten = torch.ops.aten
# Inductor has the op before write this layout, and copies only what it cannot.
_with_strides = torch.ops.prims.inductor_force_stride_order.default

_INDIFFERENT = {
    *("reshape", "permute", "squeeze", "unsqueeze", "expand", "slice", "select", "alias"),
    *("split", "split_with_sizes", "cat", "constant_pad_nd", "index", "_unsafe_index"),
    *("sum", "mean", "amax", "var_mean", "convert_element_type", "clone", "rev"),
    *("inductor_force_stride_order", "avg_pool2d", "_low_memory_max_pool_with_offsets"),
}
"""Beside the pointwise ops, those that take any strides."""


def _takes_any_strides(node: fx.Node) -> bool:
    target: Any = node.target
    if target is operator.getitem:
        return True
    return getattr(target, "namespace", "") in ("aten", "prims") and (
        torch.Tag.pointwise in target.tags or target.overloadpacket.__name__ in _INDIFFERENT
    )


def _strides_of(value: object) -> object:
    if isinstance(value, tuple | list):
        return [_strides_of(each) for each in value]
    return [str(stride) for stride in value.stride()] if isinstance(value, Tensor) else None


def _operands_of(node: fx.Node) -> Any:
    return fx.node.map_arg((node.args, node.kwargs), lambda each: each.meta["val"])


def _order_of(axes: int, channels_last: bool) -> tuple[int, ...]:
    return (0, *range(2, axes), 1) if channels_last else tuple(range(axes))


class Relayout:
    """Walks a graph in order. Where a result has new strides, the ops after it follow suit if they
    can, and else get the old strides back."""

    def __init__(self, graph: fx.Graph, fake_mode: Any) -> None:
        self.graph, self._fake_mode = graph, fake_mode
        (output,) = graph.find_nodes(op="output")
        results: Any = output.args[0]
        self._visible = {results[at] for at in output.meta.get("user_visible_output_idxs", ())}
        self._pinned = _views_whose_memory_is_read(graph, self._visible)
        self._old_values: dict[fx.Node, Any] = {}
        self._copies: dict[fx.Node, fx.Node] = {}
        self._laid_out: dict[tuple[fx.Node, tuple[int, ...]], fx.Node] = {}
        self._reordered: dict[tuple[fx.Node, tuple[int, ...]], fx.Node] = {}

    def call(self, target: Callable[..., Any], *args: Any, **kwargs: Any) -> fx.Node:
        node = self.graph.call_function(target, args, kwargs)
        node.meta["val"] = self._evaluate(node)
        if getattr(target, "namespace", "") == "tensorpath":
            # Without these, Inductor lays out the operands of an op that a pass adds as it likes.
            node.meta["eager_input_vals"] = _operands_of(node)
        return node

    def in_layout(self, node: fx.Node, channels_last: bool) -> fx.Node:
        value = node.meta["val"]
        if not is_static(value):
            return self._in_order(node, _order_of(value.dim(), channels_last))
        layout = memory_format(value.dim(), channels_last)
        like = torch.empty(value.shape, device="meta", memory_format=layout)
        return self._with_strides(node, tuple(like.stride()))

    def shape_of(self, node: fx.Node) -> list[int | fx.Node]:
        return [
            size if isinstance(size, int) else self.call(aten.sym_size.int, node, axis)
            for axis, size in enumerate(node.meta["val"].shape)
        ]

    def compute(self, function: Callable[..., Any], *sizes: int | fx.Node) -> Any:
        """Arithmetic on sizes, in the graph if one is a symbol."""
        known = all(isinstance(size, int) for size in sizes)
        return function(*sizes) if known else self.call(function, *sizes)

    def _in_order(self, node: fx.Node, order: tuple[int, ...]) -> fx.Node:
        """With its axes so in memory, the outermost first. Inductor cannot always order strides
        that are symbols, but it gives an op that minds them those that the graph shows."""
        if node.meta["val"].permute(order).is_contiguous():
            return node
        if (node, order) not in self._reordered:
            self._reordered[node, order] = self._copy_in_order(node, order)
        return self._reordered[node, order]

    def _copy_in_order(self, node: fx.Node, order: tuple[int, ...]) -> fx.Node:
        # Inductor 2.13 fails on a view as a result, if its sizes are quotients of symbols.
        for channels_last in (False, True) if len(order) in (4, 5) else (False,):
            if order == _order_of(len(order), channels_last):
                layout = memory_format(len(order), channels_last)
                return self.call(aten.clone.default, node, memory_format=layout)
        permuted = self.call(aten.permute.default, node, list(order))
        dense = self.call(aten.clone.default, permuted, memory_format=torch.contiguous_format)
        return self.call(aten.permute.default, dense, [*map(order.index, range(len(order)))])

    def replace(self, old: fx.Node, new: fx.Node) -> None:
        old.replace_all_uses_with(new)
        self._note_change(new, old.meta["val"])

    def walk(self, rewrite: Callable[[fx.Node], bool]) -> None:
        """`rewrite` is given each node with the graph inserting before it, and says whether it
        has replaced it."""
        for node in list(self.graph.nodes):
            if node.op not in ("call_function", "output") or not (node.users or node.is_impure()):
                continue
            with self.graph.inserting_before(node):
                if not rewrite(node):
                    self._follow(node)
        self.graph.eliminate_dead_code()

    def avoid_scatter(self, node: fx.Node) -> bool:
        """The gradient of a global average pool fills a whole buffer through as_strided_scatter.
        Inductor 2.11 reads that buffer too early on a CPU, so a plain copy takes its place."""
        arguments: Any = node.args
        base, source, sizes, strides, *offset = arguments
        value = base.meta["val"]
        if not is_static([value, source.meta["val"]]) or any(offset) or not value.is_contiguous():
            return False
        order = sorted(range(len(sizes)), key=lambda axis: -strides[axis])
        dense = torch.empty_strided(sizes, strides, device="meta").permute(order)
        if not dense.is_contiguous() or dense.numel() != value.numel():
            return False
        flat = self.call(
            aten.reshape.default, self.call(aten.permute.default, source, order), value.shape
        )
        node.replace_all_uses_with(self._copy_like(flat, value))
        return True

    def _evaluate(self, node: fx.Node) -> Any:
        args, kwargs = _operands_of(node)
        target: Any = node.target
        with self._fake_mode:
            return target(*args, **kwargs)

    def _note_change(self, node: fx.Node, old_value: object) -> None:
        if _strides_of(old_value) != _strides_of(node.meta["val"]):
            self._old_values[node] = old_value

    def _with_strides(self, node: fx.Node, strides: tuple[int, ...]) -> fx.Node:
        if (node, strides) not in self._laid_out:
            forced = self._laid_out[node, strides] = self.graph.call_function(
                _with_strides, (node, strides)
            )
            value = node.meta["val"]
            with self._fake_mode:
                forced.meta["val"] = value.new_empty_strided(value.shape, strides)
        return self._laid_out[node, strides]

    def _follow(self, node: fx.Node) -> None:
        changed = [each for each in node.all_input_nodes if each in self._old_values]
        if node.op == "output" and not _returns_bases():
            # Inductor restores the strides of results. One must still be the base of its views.
            changed = [
                each
                for each in changed
                if (each in self._copies if each in self._visible else _has_open_strides(each))
            ]
        if not changed or node.target in (aten.sym_size.int, aten.sym_numel.default):
            return
        values = [each.meta.get("val") for each in (node, *changed)]
        follows = _takes_any_strides(node) and node not in self._pinned and has_hints(values)
        if not follows and node.target is not operator.getitem:
            for each in changed:
                node.replace_input_with(each, self._as_before(each))
            return
        if node.target is aten.clone.default:
            node.kwargs = {}  # what needs the old layout gets it by itself
        if node.target is aten.reshape.default and self._copies_its_input(node):
            # Inductor might make a view all the same, and then write through it.
            node.replace_input_with(changed[0], self.call(aten.clone.default, changed[0]))
        old_value, node.meta["val"] = node.meta["val"], self._evaluate(node)
        node.meta.pop("eager_input_vals", None)
        if torch.Tag.pointwise in getattr(node.target, "tags", ()):
            self._prefer_new_layout(node, changed)
        self._note_change(node, old_value)

    def _copies_its_input(self, node: fx.Node) -> bool:
        memory = node.all_input_nodes[0].meta["val"].untyped_storage()
        return self._evaluate(node).untyped_storage() is not memory

    def _prefer_new_layout(self, node: fx.Node, changed: list[fx.Node]) -> None:
        """A sum has the layout of its first operand, which would keep a skip in the old one."""
        value = node.meta["val"]
        for operand in (each.meta["val"] for each in changed):
            if isinstance(value, Tensor) and str(operand.shape) == str(value.shape):
                with self._fake_mode:
                    node.meta["val"] = torch.empty_like(operand, dtype=value.dtype)

    def _as_before(self, node: fx.Node) -> fx.Node:
        if node not in self._copies:
            self._copies[node] = self._copy_like(node, self._old_values[node])
        return self._copies[node]

    def _copy_like(self, node: fx.Node, like: Tensor) -> fx.Node:
        """Forcing strides alone may give the node's own memory, which Inductor would take for
        fresh and write to. It fuses the copy into the op before."""
        if not is_static(like):
            order = sorted(range(like.dim()), key=lambda axis: -(hint_of(like.stride(axis)) or 0))
            return self._copy_in_order(node, tuple(order))
        options: dict[str, Any] = {"dtype": like.dtype, "device": like.device}
        empty = self.graph.call_function(aten.empty.memory_format, (list(like.shape),), options)
        empty.meta["val"] = self._evaluate(empty)
        return self._with_strides(self.call(aten.copy.default, empty, node), tuple(like.stride()))


def _has_open_strides(node: fx.Node) -> bool:
    """If such a tensor is saved in a new layout, the backward graph is told its strides as plain
    numbers, which ties both graphs to one size."""
    value = node.meta["val"]
    return isinstance(value, Tensor) and not all(map(is_fixed, value.stride()))


def _returns_bases() -> bool:
    """Whether autograd will make views anew from hidden results, whose strides Inductor ignores."""
    context = torch._guards.TracingContext.try_get()
    return bool(context and context.fw_metadata and context.fw_metadata.num_intermediate_bases)


def has_unsafe_as_strided(graph: fx.Graph) -> bool:
    """Some versions of Inductor lose the offset of a stored tensor's part in as_strided. Where
    sizes are symbols, only dense strides could be put back for it."""

    def is_unsafe(node: fx.Node) -> bool:
        value, sample = node.meta["val"], sample_of(node, "val")
        is_dense = sample is not None and sample.is_contiguous()
        return not (
            statically_known_true(value.storage_offset() == 0) and (is_static(value) or is_dense)
        )

    return any(
        is_unsafe(each)
        for node in graph.nodes
        if node.op == "call_function" and "as_strided" in str(node.target)
        for each in node.all_input_nodes
        if isinstance(each.meta.get("val"), Tensor)
    )


def _views_whose_memory_is_read(graph: fx.Graph, results: set[fx.Node]) -> set[fx.Node]:
    """as_strided and the caller see through a view, to the strides of its base."""
    views = set(filter(_is_view, results))
    for node in reversed(graph.nodes):
        if node in views or (node.op == "call_function" and "as_strided" in str(node.target)):
            views.update(filter(_is_view, node.all_input_nodes))
    return views


def _is_view(node: fx.Node) -> bool:
    return getattr(node.target, "is_view", False) or node.target is operator.getitem
