"""One compiled graph at one size, as a CUDA graph for each of its passes."""

import contextlib
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .gpu import Obstacle, Pool

Run = Callable[..., Sequence[Any]]


def memory_of(tensor: Tensor) -> Tensor:
    """From its first element to its last."""
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.detach().as_strided((last + 1 if tensor.numel() else 0,), (1,))


def copy_of(tensor: Tensor) -> Tensor:
    """With its strides, which clone() changes for a slice or an expanded tensor."""
    return memory_of(tensor).clone().as_strided(tensor.shape, tensor.stride()).detach()


def _leaves(inputs: Sequence[Any]) -> list[Tensor]:
    return [each for each in inputs if isinstance(each, Tensor) and each.requires_grad]


def gradients_of(
    roots: Sequence[Tensor], inputs: Sequence[Any], seeds: Sequence[Tensor]
) -> Sequence[Tensor | None]:
    # Autograd's own thread may be waiting for our lock, in another thread's backward pass.
    with torch.autograd.set_multithreading_enabled(False):
        return torch.autograd.grad(roots, _leaves(inputs), seeds, allow_unused=True)


class _SavedWeights:
    """A weight may move before the backward pass, as under FSDP. So that pass is recorded on
    copies, which are filled just before it."""

    def __init__(self, weights: dict[int, Tensor]) -> None:
        self._spans = {
            at: (each.data_ptr(), memory_of(each).nbytes, each.shape, each.stride(), each.dtype)
            for at, each in weights.items()
        }
        self.copies: dict[int, Tensor] = {}

    def in_place_of(self, saved: Tensor) -> Tensor:
        """It may be a view of a weight."""
        first, size = saved.data_ptr(), memory_of(saved).nbytes
        for at, (start, length, shape, strides, dtype) in self._spans.items():
            if size and start <= first and first + size <= start + length:
                if any(count > 1 and not step for count, step in zip(shape, strides, strict=True)):
                    raise Obstacle("a weight is an expanded tensor")
                if at not in self.copies:
                    self.copies[at] = saved.new_empty_strided(shape, strides, dtype=dtype)
                place = (first - start) // saved.itemsize, saved.shape, saved.stride()
                return saved.new_empty(0).set_(self.copies[at].untyped_storage(), *place)
        return saved.detach()


class Recording:
    def __init__(
        self,
        run: Run,
        inputs: Sequence[Any],
        is_weight: Sequence[bool],
        written_weights: Sequence[int],
        pool: Pool,
        lock: contextlib.AbstractContextManager[Any],
    ) -> None:
        self._written_weights, self.pool, self.lock = written_weights, pool, lock
        self._run = run  # which owns the kernels and the constants
        tensors = {at: each for at, each in enumerate(inputs) if isinstance(each, Tensor)}
        with torch.inference_mode(False):
            copies = {at: copy_of(each) for at, each in tensors.items() if not is_weight[at]}
            self._copies = {at: memory_of(each) for at, each in copies.items()}
        weights = {at: each for at, each in tensors.items() if is_weight[at]}
        self._storages = [weakref.ref(each.untyped_storage()) for each in weights.values()]
        saved = _SavedWeights(weights)
        self.saved_weights = saved.copies
        # New leaves, so that no hook of the user's fires.
        stand_ins = list(inputs)
        for at, each in tensors.items():
            stand_ins[at] = copies.get(at, each).detach().requires_grad_(each.requires_grad)
        with torch.autograd.graph.saved_tensors_hooks(saved.in_place_of, lambda tensor: tensor):
            self._forward, results = pool.capture(lambda: run(*stand_ins))
        self._results = [each.detach() for each in results]
        self.is_root = [each.requires_grad for each in results]
        pool.bytes += sum(each.nbytes for each in self._copies.values())
        if roots := [each for each in results if each.requires_grad]:
            self._seeds = list(map(torch.zeros_like, roots))
            self._backward, self._gradients = pool.capture(
                lambda: gradients_of(roots, stand_ins, self._seeds)
            )
            self._leaves = [at for at, each in tensors.items() if each.requires_grad]

    def has_lost_a_weight(self) -> bool:
        return any(storage() is None for storage in self._storages)

    def __call__(self, inputs: Sequence[Any]) -> Sequence[Tensor]:
        if not any(self.is_root):
            return self.forward(inputs)
        leaves = (inputs[at] for at in self._leaves)
        results: Sequence[Tensor] = _Replay.apply(self, inputs, *leaves)  # type: ignore[no-untyped-call, unused-ignore]
        return results

    def forward(self, inputs: Sequence[Any]) -> tuple[Tensor, ...]:
        for at, copy in self._copies.items():
            copy.copy_(memory_of(inputs[at]))
        self._forward()
        torch.autograd.graph.increment_version(inputs[at] for at in self._written_weights)
        return tuple(map(copy_of, self._results))

    def backward(self, seeds: Sequence[Tensor], weights: Sequence[Tensor]) -> list[Tensor | None]:
        if weights:
            torch._foreach_copy_(list(self.saved_weights.values()), list(weights))
        given = (each for each, is_root in zip(seeds, self.is_root, strict=True) if is_root)
        for own, each in zip(self._seeds, given, strict=True):
            own.copy_(each)
        self._backward()
        found = [each for each in self._gradients if each is not None]
        copies = iter(torch._foreach_mul(found, 1) if found else ())  # in a few launches
        return [None if each is None else next(copies) for each in self._gradients]


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recording: Recording, inputs: Sequence[Any], *_: Tensor) -> Any:
        results = recording.forward(inputs)
        ctx.recording, ctx.claim = recording, recording.pool.claim()
        ctx.save_for_backward(*(inputs[at] for at in recording.saved_weights))
        pairs = zip(results, recording.is_root, strict=True)
        ctx.mark_non_differentiable(*(each for each, is_root in pairs if not is_root))
        return results

    @staticmethod
    def backward(ctx: Any, *seeds: Tensor) -> Any:
        if ctx.claim is None or torch.is_grad_enabled():
            raise RuntimeError(
                "a model that accelerate replays as a CUDA graph allows one backward pass for each "
                "forward pass, without create_graph. For retain_graph, set "
                "torch._functorch.config.donated_buffer = False before accelerate."
            )
        with ctx.recording.lock:
            gradients = ctx.recording.backward(seeds, ctx.saved_tensors)
            ctx.claim = None
        return None, None, *gradients
