"""One compiled graph at one size, as a CUDA graph for each of its passes."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .gpu import Pool

Run = Callable[..., Sequence[Any]]


def address_of(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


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
        weights = {address_of(each) for at, each in tensors.items() if is_weight[at]}
        # New leaves, so that no hook of the user's fires.
        stand_ins = list(inputs)
        for at, each in tensors.items():
            stand_ins[at] = copies.get(at, each).detach().requires_grad_(each.requires_grad)

        def saved(tensor: Tensor) -> Tensor:
            """A weight may move before the backward pass, as under FSDP."""
            return copy_of(tensor) if address_of(tensor) in weights else tensor.detach()

        with torch.autograd.graph.saved_tensors_hooks(saved, lambda tensor: tensor):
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

    def backward(self, seeds: Sequence[Tensor]) -> list[Tensor | None]:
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
            gradients = ctx.recording.backward(seeds)
            ctx.claim = None
        return None, None, *gradients
