"""On the CPU: PyTorch as people write it, and oneDNN at its best."""

import ctypes
import functools
import weakref
from collections.abc import Callable, Iterator

import torch

from .ours import BRIDGE, Refused
from .shapes import Form, Shape
from .tensors import PASSES, Tensors, in_form

Work = Callable[[], object]
LAYOUTS = ["own", "first", "last", "blocks of 8", "blocks of 16"]
# Its input's and its output's. A first layer's kernel reads channels-first and writes blocks.
LAYOUT_PAIRS = [(0, 0), (2, 2), (4, 4), (3, 3), (1, 4), (1, 3), (1, 1)]


@functools.cache
def library() -> ctypes.CDLL:
    path = BRIDGE.with_name("libhost_peer.so")
    if not path.exists():
        raise Refused("the peer needs oneDNN 3, which this build does not have")
    peer = ctypes.CDLL(str(path))
    peer.make_peer.restype = ctypes.c_void_p
    peer.peer_name.restype = peer.peer_version.restype = ctypes.c_char_p
    peer.multiply_add_rate.restype = ctypes.c_double
    return peer


def addresses(tensors: list[torch.Tensor]) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * len(tensors))(*(tensor.data_ptr() for tensor in tensors))


class Primitive:
    """Packed weights, fused ReLU, and an input and an output that stay in their layouts."""

    def __init__(self, s: Shape, bf16: bool, layouts: tuple[int, int], pass_name: str) -> None:
        self.pass_name = pass_name
        numbers = [len(s.input), s.batch, s.in_channels, s.out_channels, s.groups, bf16, *layouts]
        numbers += [
            PASSES.index(pass_name),
            *s.input,
            *s.output,
            *s.kernel,
            *s.stride,
            *s.dilation,
            *s.padding,
        ]
        self.sizes = (ctypes.c_size_t * 5)()
        made = library().make_peer((ctypes.c_int64 * len(numbers))(*numbers), self.sizes)
        self.handle = ctypes.c_void_p(made)
        weakref.finalize(self, library().free_peer, self.handle)
        self.name: str = library().peer_name(self.handle).decode() if made else ""
        self.buffers: list[torch.Tensor] = []

    def load(self, plain: Tensors) -> "Primitive":
        self.buffers = [torch.zeros(size, dtype=torch.uint8) for size in self.sizes]
        given = [*plain.operands(self.pass_name), plain.bias.float()]
        library().load_peer(self.handle, addresses(given), addresses(self.buffers))
        return self

    def __call__(self) -> None:
        library().run_peer(self.handle)


def through_pytorch(t: Tensors) -> Work:
    """PyTorch's own copy of oneDNN, called as its compiler calls it."""
    settings = [t.settings[key] for key in ("padding", "stride", "dilation", "groups")]
    ops = torch.ops.mkldnn
    packed = ops._reorder_convolution_weight(t.w, *settings, t.x.shape)
    return lambda: ops._convolution_pointwise(t.x, packed, t.bias, *settings, "relu", [], "")


def tuned(shape: Shape, plain: Tensors, pass_name: str) -> Iterator[tuple[str, Work]]:
    """Each way to run oneDNN, made one at a time, as each has its own copy of the tensors."""
    bf16 = plain.x.dtype == torch.bfloat16
    seen = set()
    for layouts in LAYOUT_PAIRS:
        primitive = Primitive(shape, bf16, layouts, pass_name)
        key = (primitive.name, *primitive.sizes)
        # Its reference code can take hours, and its im2col more memory than there is.
        hopeless = primitive.name.startswith("ref") or primitive.sizes[4] > 1 << 30
        if primitive.name and not hopeless and (key not in seen or "brg" not in primitive.name):
            seen.add(key)
            names = dict.fromkeys(LAYOUTS[layout] for layout in layouts)
            yield f"{' to '.join(names)}+fused, {primitive.name}", primitive.load(plain)
    if not bf16 or torch.ops.mkldnn._is_mkldnn_bf16_supported():
        last = in_form(plain, Form("last", shape))
        if pass_name == "forward":
            yield "last+fused, in PyTorch", through_pytorch(last)
        else:
            yield "last, in PyTorch", functools.partial(last.gradients, [pass_name])


def as_written(plain: Tensors, training: bool) -> list[torch.Tensor]:
    return [torch.relu(plain.convolve(plain.bias)), *(plain.gradients() if training else [])]


def without_onednn(plain: Tensors, training: bool) -> None:
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment, unused-ignore]
    try:
        as_written(plain, training)
    finally:
        torch.backends.mkldnn.enabled = True  # type: ignore[assignment, unused-ignore]
