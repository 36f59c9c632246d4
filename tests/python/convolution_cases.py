"""Layers, and what PyTorch makes of them in fp64."""

import torch
import torch.nn.functional as functional

# The shapes of the input and the weight, and the settings.
CASES = {
    "1d": ((2, 8, 33), (16, 8, 5), {"stride": 2, "padding": 2}),
    "2d": ((2, 8, 13, 18), (16, 8, 3, 2), {"padding": (1, 0), "stride": (1, 2)}),
    "dilated 3d": ((1, 5, 9, 10, 11), (7, 5, 3, 3, 3), {"dilation": 2, "padding": 2}),
    "same": ((1, 8, 12, 9), (8, 8, 4, 3), {"padding": "same", "dilation": (1, 2)}),
    "depthwise": ((2, 16, 12, 12), (16, 1, 5, 5), {"groups": 16, "padding": "valid"}),
    "transposed": (
        (2, 8, 7, 6),
        (8, 3, 3, 3),
        {"transposed": True, "groups": 2, "stride": 2, "padding": 1, "output_padding": 1},
    ),
}
TOLERANCES = {torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def random(shape, dtype=torch.float32, device="cpu", channels_last=False):
    tensor = torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))
    if channels_last:
        tensor = tensor.movedim(1, -1).contiguous().movedim(-1, 1)
    return tensor.to(device, dtype)


def reference(x, weight, bias=None, *, transposed=False, relu=False, **settings):
    layer = getattr(functional, f"conv{'_transpose' if transposed else ''}{x.dim() - 2}d")
    exact = [None if t is None else t.cpu().double() for t in (x, weight, bias)]
    result = layer(*exact, **settings)
    return result.relu() if relu else result


def assert_close(result, expected, tolerance=None):
    bound = (tolerance or TOLERANCES[result.dtype]) * expected.abs().max().item()
    torch.testing.assert_close(result.cpu().double(), expected.detach(), rtol=0, atol=bound)


def check_all_passes(convolution, case, tolerance=None, **kind):
    """`convolution` makes a tensorpath.Convolution, and `kind` is as for random()."""
    input_shape, weight_shape, settings = CASES[case]
    x, weight = random(input_shape, **kind), random(weight_shape, **kind)
    exact = [tensor.cpu().double().requires_grad_() for tensor in (x, weight)]
    plain = reference(*exact, **settings)
    bias = random(plain.shape[1:2]).to(x)
    incoming = random(plain.shape, **kind)
    gradients = torch.autograd.grad(plain, exact, incoming.cpu().double())

    result = convolution(relu=True, **settings)(x, weight, bias)
    assert (result.dtype, result.device) == (x.dtype, x.device)
    assert (result.movedim(1, -1) if kind.get("channels_last") else result).is_contiguous()
    assert_close(result, reference(x, weight, bias, relu=True, **settings), tolerance)
    layer = convolution(**settings)
    assert_close(layer.input_gradient(incoming, weight, x.shape), gradients[0], tolerance)
    assert_close(layer.weight_gradient(x, incoming, weight.shape), gradients[1], tolerance)
