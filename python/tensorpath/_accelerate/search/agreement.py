"""Whether a changed model still computes what the plain one does.

A deep network can make much of one rounding, in its gradients above all, so no fixed tolerance
suits every model. The plain model is run with each replaceable layer's result moved by about one
rounding, and a change may move the results a few times as far as that did.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .. import structure
from ..layers import convolution
from ..layers.call import has_hook_on_last_op
from .sites import Site
from .step import Results, Step

MARGIN = 4


def rounding_of(dtype: torch.dtype, device_type: str) -> float:
    if dtype != torch.float32:
        return torch.finfo(dtype).eps
    if device_type == "cuda" and convolution.switches()[0]:
        return 2**-10  # TF32
    return 2**-19  # what a long sum in another order, or Winograd's transform, moves


def roundings_at(sites: Sequence[Site]) -> dict[nn.Module, float]:
    return {
        layer: rounding_of(site.dtype, site.call.device_type)
        for site in sites
        for layer in site.members
    }


def _size(tensor: Tensor) -> float:
    dense = tensor.to_dense().float()
    return float(torch.linalg.vector_norm(dense.nan_to_num(0, 0, 0), dtype=torch.float64))


def _distance(found: Tensor, plain: Tensor) -> float:
    """Infinite if a finite value is no longer so."""
    if found.shape != plain.shape or found.dtype != plain.dtype:
        return math.inf
    found, plain = found.to_dense(), plain.to_dense()
    if bool((plain.isfinite() & ~found.isfinite()).any()):
        return math.inf
    return _size(found.float() - plain.float())


def _distances(found: Sequence[Tensor], plain: Sequence[Tensor]) -> list[float]:
    if len(found) != len(plain):
        return [math.inf] * len(plain)
    return [_distance(*pair) for pair in zip(found, plain, strict=True)]


def difference(found: Sequence[Tensor], plain: Sequence[Tensor]) -> float:
    """Relative, in the 2-norm of all the tensors together."""
    return math.hypot(*_distances(found, plain)) / (math.hypot(*map(_size, plain)) or 1)


def _jittered(step: Step, roundings: Mapping[nn.Module, float]) -> Results:
    def jitter(rounding: float, layer: Any, args: Any, output: Any) -> Any:
        return structure.map_tensors(functools.partial(moved, rounding), output)

    def moved(rounding: float, output: Tensor) -> Tensor:
        if not output.is_floating_point():
            return output
        # Seeded on each call, so that a checkpoint's second run equals its first.
        generator = torch.Generator(output.device).manual_seed(output.numel())
        factor = torch.empty_like(output, dtype=torch.float32)
        factor.uniform_(1 - rounding, 1 + rounding, generator=generator)
        return (output * factor).to(output.dtype)

    return step.results(
        lambda: (
            layer.register_forward_hook(functools.partial(jitter, rounding))
            for layer, rounding in roundings.items()
            if not has_hook_on_last_op(layer)
        )
    )


def _limits(jittered: Sequence[Tensor], plain: Sequence[Tensor], floor: float) -> list[float]:
    sizes = [_size(tensor) for tensor in plain]
    # Where the jitter itself changed a shape or overflowed, it says nothing of the sensitivity.
    moves = [move if math.isfinite(move) else 0 for move in _distances(jittered, plain)]
    share = math.hypot(*moves) / (math.hypot(*sizes) or 1) + floor
    # A gradient that should be zero, as a bias's before a normalisation, is all rounding.
    least = floor**2 * math.hypot(*sizes)
    return [MARGIN * (move + share * size + least) for move, size in zip(moves, sizes, strict=True)]


def shows_layout(found: Results, plain: Results) -> bool:
    """Whether view() would fail on an output or a gradient that took it before."""
    return any(
        old.layout == new.layout == torch.strided
        and old.is_contiguous()
        and not new.is_contiguous()
        for tensors in zip(found, plain, strict=True)
        for new, old in zip(*tensors, strict=False)
    )


def fault_in_kind(found: Results, plain: Results) -> str:
    """Empty if the results have the same shapes and types, and are finite where they were."""
    unlike = any(math.isinf(difference(*pair)) for pair in zip(found, plain, strict=True))
    return "its results overflow, or change shape or type" if unlike else ""


class Agreement:
    def __init__(self, step: Step, roundings: Mapping[nn.Module, float]) -> None:
        self.plain = step.results()
        self.strided_leftovers = step.strided_leftovers()
        jittered = _jittered(step, roundings)
        self.sensitivities = [difference(*pair) for pair in zip(jittered, self.plain, strict=True)]
        """Of the outputs, and of the gradients."""
        rounding = max(roundings.values(), default=2**-19)
        self._output_limits = _limits(jittered.outputs, self.plain.outputs, rounding)
        # A rounding flips about that share of the ReLUs, each of which changes a whole term.
        floor = math.sqrt(rounding) / 2
        self._gradient_limits = _limits(jittered.gradients, self.plain.gradients, floor)

    def fault_in(self, results: Results) -> str:
        """Empty if the results agree."""
        for name, found, plain, limits in zip(
            ("outputs", "gradients"),
            results,
            self.plain,
            (self._output_limits, self._gradient_limits),
            strict=True,
        ):
            distances = _distances(found, plain)
            if any(distance > limit for distance, limit in zip(distances, limits, strict=True)):
                moved = difference(found, plain)
                return f"the {name} moved by {moved:.1e}, more than rounding explains"
        return ""
