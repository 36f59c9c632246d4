"""Tensor Core arithmetic on the CPU."""

import operator
import sys
from typing import TYPE_CHECKING, Any

from tensorpath import _native
from tensorpath._errors import InputError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


def emulate_matmul(
    a: object,
    b: object,
    c: object = None,
    *,
    device: str,
    type: str = "fp16",
    accumulator: str = "fp32",
    instruction: str | None = None,
    threads: int | None = None,
) -> "NDArray[np.float32]":
    """`a @ b + c`, bit for bit as one chain of a GPU's matrix instructions along k computes it.

    It needs NumPy, and no GPU. The matrices may be PyTorch tensors, or anything that NumPy reads.
    They are converted to float32, and from there to their types, to nearest even; fp8 saturates.

    Args:
        c: Anything that broadcasts to the product's shape. The sums start from it.
        device: A GPU such as "a100", or an architecture such as "hopper".
        type: Of a and b: "tf32", "bf16", "fp16", "e4m3" or "e5m2".
        accumulator: "fp32" or "fp16". The result is float32 for both.
        instruction: "mma", "wgmma" or "tcgen05"; by default the device's newest.
        threads: By default one for each core. The result does not depend on it.
    """
    import numpy as np

    words = {"device": device, "type": type, "accumulator": accumulator}
    for name, word in (words | {"instruction": instruction or ""}).items():
        if not isinstance(word, str):
            raise TypeError(f"{name} must be a string, not {word!r}")
    if threads is not None and not 1 <= operator.index(threads) <= 4096:
        raise InputError(f"threads must be from 1 to 4096, not {threads}")
    left, right = as_matrix("a", a), as_matrix("b", b)
    start = None
    if c is not None:
        start, shape = as_float32("c", c), (left.shape[0], right.shape[1])
        try:
            start = np.ascontiguousarray(np.broadcast_to(start, shape))
        except ValueError:
            raise InputError(f"c has the shape {start.shape}, but the product {shape}") from None
    return _native.emulate_matmul(
        left, right, start, device, type, accumulator, instruction or "", int(threads or 0)
    )


def as_matrix(name: str, values: object) -> "NDArray[np.float32]":
    matrix = as_float32(name, values)
    if matrix.ndim != 2:
        raise InputError(f"{name} has the shape {matrix.shape}, and a matrix has 2 dimensions")
    return matrix


def as_float32(name: str, values: Any) -> "NDArray[np.float32]":
    import numpy as np

    torch = sys.modules.get("torch")
    if torch is not None and isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        # NumPy has no bfloat16 or fp8.
        values = values.float() if values.is_floating_point() else values
    array = np.asarray(values)
    if not np.can_cast(array.dtype, np.float32, "same_kind"):
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return np.require(array, np.float32, ["C_CONTIGUOUS", "ALIGNED"])
