"""What PyTorch can do to its own ops and not to ours: export, vmap, forward AD, modes."""

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils._device import DeviceContext
from torch.utils._python_dispatch import TorchDispatchMode


def _is_transforming() -> bool:
    return bool(forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active())


class OwnMode(torch.overrides.TorchFunctionMode):
    """One of accelerate's own, for which no layer need run PyTorch's functions."""


class OwnDispatchMode(TorchDispatchMode):  # type: ignore[no-untyped-call, unused-ignore]
    """Likewise."""


def is_dispatch_watched() -> bool:
    """Whether a mode, such as one that counts operations, expects each op as it is called."""
    modes = map(torch._C._get_dispatch_stack_at, range(torch._C._len_torch_dispatch_stack()))
    return any(not isinstance(mode, OwnDispatchMode) for mode in modes)


def _is_intercepted() -> bool:
    """Whether a mode may want to see, or replace, the functions that a layer calls."""
    modes = map(torch._C._get_function_stack_at, range(torch._C._len_torch_function_stack()))
    return any(not isinstance(mode, (OwnMode, DeviceContext)) for mode in modes)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator, unused-ignore]
def _compiler_needs_plain_ops() -> bool:
    """Asked outside the trace, since within one, PyTorch up to 2.11 always says that it exports."""
    return torch.compiler.is_exporting() or _is_transforming()


def needs_plain_ops() -> bool:
    """An exported graph must run without us, and our ops would drop a tangent without a word."""
    if torch.compiler.is_compiling():
        # The level is read again within the trace, so that a change of it compiles anew.
        return bool(_compiler_needs_plain_ops()) or forward_ad._current_level >= 0
    return torch._C._is_tracing() or _is_transforming() or _is_intercepted()


def is_transformed(gradient: Tensor) -> bool:
    """Whether a backward pass is batched or carries tangents, though its forward pass was not."""
    if torch.compiler.is_compiling():
        return False
    return _is_transforming() or torch._C._functorch.is_legacy_batchedtensor(gradient)
