"""PyTorch as people write it, and cuDNN at its best."""

import functools
from concurrent.futures import ThreadPoolExecutor

import torch

from .shapes import Form
from .tensors import Tensors
from .timing import Captured

# PyTorch remembers an algorithm per thread, whether or not it was autotuned. So the side that is
# not autotuned needs a thread of its own.
UNTUNED = ThreadPoolExecutor(1)


def separate(t: Tensors, training: bool, in_place: bool) -> None:
    (torch.relu_ if in_place else torch.relu)(t.convolve(t.bias))
    if training:
        t.gradients()


def fused(t: Tensors, training: bool) -> None:
    torch.cudnn_convolution_relu(t.x, t.w, t.bias, **t.settings)
    if training:
        t.gradients()


def as_written(tensors: Tensors, training: bool) -> Captured:
    work = functools.partial(separate, tensors, training, in_place=False)
    return UNTUNED.submit(Captured, work).result()


def tuned(forms: dict[Form, Tensors], training: bool) -> dict[str, Captured]:
    """Every form, autotuned, with and without cuDNN's fused call."""
    sides = {}
    torch.backends.cudnn.benchmark = True
    for form, tensors in forms.items():
        # cuDNN 9.19 takes seconds for this weight gradient, a thousand times channels-first.
        if training and form.channels_last and form.shape.depthwise and tensors.x.dim() == 5:
            continue
        sides[form.name] = Captured(functools.partial(separate, tensors, training, in_place=True))
        try:
            sides[form.name + "+fused"] = Captured(functools.partial(fused, tensors, training))
        except RuntimeError as error:
            if "engine" not in str(error):
                raise
    torch.backends.cudnn.benchmark = False
    return sides
