"""Finds what a replay would get wrong, by reading a graph and by running it on copies."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
import torch._functorch.config
from torch import Tensor, fx, nn

from .. import structure
from .gpu import Obstacle
from .recording import Run, copy_of, gradients_of, memory_of

PLAIN_LIBRARIES = ("aten", "prims", "tensorpath")
"""Their ops do nothing but launch kernels."""
COPIED_BYTES_FOR_EACH_OP = 1 << 22
"""Copying this much in or out takes about as long as the op's launch."""


def _lies_elsewhere(node: fx.Node, device: torch.device) -> bool:
    tensors = structure.tensors_in(node.meta.get("example_value"))
    return any(each.device != device for each in tensors)


def _is_folded(node: fx.Node, device: torch.device) -> bool:
    """Whether it only leads to a number that Dynamo has worked out, as in int(np.ceil(n / 7))."""
    return node.op != "placeholder" and all(
        type(user.meta.get("example_value")) in (int, float, bool) or _lies_elsewhere(user, device)
        for user in node.users
    )


def obstacle_in(graph: fx.GraphModule, device: torch.device) -> str:
    if graph.state_dict():
        return "its weights are not among its inputs, as with inline_inbuilt_nn_modules off"
    parts = (each for each in graph.modules() if isinstance(each, fx.GraphModule))
    for node in (node for part in parts for node in part.graph.nodes):
        module = getattr(node.target, "__module__", None) or ""
        library = module.removeprefix("torch._ops.")
        if library != module and library not in PLAIN_LIBRARIES:
            return f"{node.target} may do more than launch kernels"
        if _lies_elsewhere(node, device) and not _is_folded(node, device):
            return "a part of the model computes outside the GPU"
    return ""


def _address_of(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _is_plain(item: Any) -> bool:
    return type(item) in (Tensor, nn.Parameter) and item.layout == torch.strided


def obstacle_among(inputs: Sequence[Any]) -> str:
    is_plain = all(type(each) is int or _is_plain(each) for each in inputs)
    return "" if is_plain else "an input or a weight is no ordinary tensor"


def _refuse_odd_results(results: Sequence[Any], inputs: Iterable[Tensor]) -> None:
    if not all(map(_is_plain, results)):
        raise Obstacle("a result is no ordinary tensor")
    addresses = [_address_of(each) for each in results if each.numel()]
    if len({*addresses} - {*map(_address_of, inputs)}) < len(addresses):
        raise Obstacle("a result shares its memory with another tensor")
    if any(each.requires_grad for each in results) and not torch._functorch.config.donated_buffer:
        raise Obstacle("donated_buffer is off, and a replay allows no second backward pass")


def rehearse(
    run: Run, inputs: Sequence[Any], is_weight: Sequence[bool], ops: int, device: torch.device
) -> list[int]:
    """The places of the weights that it writes to. The model and the random numbers stay as is."""
    given = {at: each for at, each in enumerate(inputs) if isinstance(each, Tensor)}
    others = {at: each for at, each in given.items() if not is_weight[at]}
    with torch.inference_mode(False):  # in which a tensor would not count the writes to it
        copies = {
            at: copy_of(each).requires_grad_(each.requires_grad) for at, each in given.items()
        }
    versions = {at: each._version for at, each in copies.items()}
    stand_ins = [copies.get(at, each) for at, each in enumerate(inputs)]
    with_gradients = torch.is_grad_enabled()
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus), torch.set_grad_enabled(with_gradients):
        results = run(*stand_ins)
        if torch.is_grad_enabled() != with_gradients:
            raise Obstacle("a graph ends inside no_grad or enable_grad")
        _refuse_odd_results(results, copies.values())
        copied = sum(each.nbytes for each in (*results, *others.values()))
        if copied > COPIED_BYTES_FOR_EACH_OP * ops:
            raise Obstacle("copying the inputs and results would cost more than the launches")
        # A first backward pass compiles and tunes, which a capture would not allow.
        if roots := [each for each in results if each.requires_grad]:
            gradients_of(roots, stand_ins, list(map(torch.zeros_like, roots)))
    written = [at for at, each in copies.items() if each._version != versions[at]]
    changed = {_address_of(given[at]) for at in written}
    for at, each in others.items():
        # Batch norm writes to its statistics without counting that.
        before, after = (memory_of(tensor).view(torch.uint8) for tensor in (each, copies[at]))
        if _address_of(each) in changed or not torch.equal(before, after):
            raise Obstacle("the model writes to a tensor that is no parameter or buffer")
    return written
