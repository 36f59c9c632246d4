"""A program in several variants, before and after a fix."""

import dataclasses
from collections.abc import Callable
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

Step = Callable[[], object]
HALF = {"device": "cuda", "dtype": torch.bfloat16}
BACKENDS = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
}


@dataclasses.dataclass
class Case:
    name: str
    make: Callable[[], dict[str, Step]]


def with_each_backend(step: Step, shares_keys: bool = False) -> dict[str, Step]:
    """The memory-efficient kernel refuses heads that share their keys."""

    def run(backend: SDPBackend) -> None:
        with sdpa_kernel(backend):
            step()

    names = [name for name in BACKENDS if not (shares_keys and name == "efficient")]
    return {name: partial(run, BACKENDS[name]) for name in names}
