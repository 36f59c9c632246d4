"""Keeps channels-last out of the gradients of tensors that were contiguous."""

import torch
from torch import Tensor


def with_contiguous_gradient(tensor: Tensor) -> Tensor:
    """The same data. A tensor that is not contiguous itself is left alone."""
    if not (tensor.requires_grad and torch.is_grad_enabled() and tensor.is_contiguous()):
        return tensor
    # Backward, these reshape the gradient, at far less cost than an autograd.Function.
    return tensor.view(-1).view(tensor.shape)


def before_conversion(tensor: Tensor, layout: torch.memory_format) -> Tensor:
    """PyTorch's conversions pass a gradient back in the new layout."""
    if tensor.requires_grad and not tensor.is_contiguous(memory_format=layout):
        return with_contiguous_gradient(tensor)
    return tensor
