"""The kinds of layer that can be replaced. This is what runs in the user's model."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn

from . import convolution, linear, normalization
from .call import Call

Describe = Callable[[Any, Tensor, Sequence[nn.Module]], Call | None]


def is_altered(layer: nn.Module) -> bool:
    """Each read of a parametrised weight computes it, and may move it."""
    return (
        "parametrizations" in layer._modules
        or "_conv_forward" in layer.__dict__
        or "_apply_instance_norm" in layer.__dict__
    )


def convolves_as_usual(kind: type) -> bool:
    """Whether the class keeps PyTorch's `_conv_forward`, whatever its `forward` does around it."""
    return any(
        issubclass(kind, base) and kind._conv_forward is base._conv_forward
        for base in (nn.Conv1d, nn.Conv2d, nn.Conv3d)
    )


def describer(module: nn.Module) -> Describe | None:
    """None for other layers, and for those that compute something else than their base class."""
    if "forward" in module.__dict__ or is_altered(module):
        return None
    for kind in (convolution, linear, normalization):
        for base in kind.CLASSES:
            if isinstance(module, base) and all(
                getattr(type(module), method, None) is getattr(base, method, None)
                for method in ("forward", "_conv_forward", "_apply_instance_norm")
            ):
                describe: Describe = kind.describe
                return describe
    return None
