"""A linear layer on 8-bit weights with one scale for each tensor, as torchao's when compiled.

One kernel finds the input's largest values, one scales it, and one multiplies.
"""

import torch
import triton
import triton.language as tl

FP8 = torch.float8_e4m3fn
BLOCK = 2048
MOST_PARTS = 512


@triton.jit
def find_maxima(
    source: tl.tensor, maxima: tl.tensor, count: tl.tensor, block: tl.constexpr
) -> None:
    largest = tl.zeros((block,), tl.float32)
    for start in range(tl.program_id(0) * block, count, tl.num_programs(0) * block):
        places = start + tl.arange(0, block)
        values = tl.load(source + places, places < count, 0.0).to(tl.float32)
        largest = tl.maximum(largest, tl.abs(values))
    tl.store(maxima + tl.program_id(0), tl.max(largest))


@triton.jit
def scale_input(
    source: tl.tensor,
    target: tl.tensor,
    maxima: tl.tensor,
    scale: tl.tensor,
    count: tl.tensor,
    block: tl.constexpr,
    most_parts: tl.constexpr,
) -> None:
    parts = tl.arange(0, most_parts)
    largest = tl.max(tl.load(maxima + parts, parts < tl.num_programs(0), 0.0))
    factor = tl.maximum(largest, 1e-6) / 448
    if tl.program_id(0) == 0:
        tl.store(scale, factor)
    places = tl.program_id(0) * block + tl.arange(0, block)
    values = tl.load(source + places, places < count, 0.0).to(tl.float32)
    tl.store(target + places, (values / factor).to(tl.float8e4nv), places < count)


def fp8_linear(
    x: torch.Tensor, weights: torch.Tensor, scale: torch.Tensor, bias: torch.Tensor | None = None
) -> torch.Tensor:
    """`weights` are [inputs, outputs] by columns."""
    rows = x.reshape(-1, x.shape[-1]).contiguous()
    count = rows.numel()
    blocks = (count + BLOCK - 1) // BLOCK
    packed = torch.empty_like(rows, dtype=FP8)
    maxima = torch.empty(MOST_PARTS, device=x.device)
    input_scale = torch.empty((), device=x.device)
    find_maxima[(min(blocks, MOST_PARTS),)](rows, maxima, count, BLOCK)
    scale_input[(blocks,)](rows, packed, maxima, input_scale, count, BLOCK, MOST_PARTS)
    y = torch._scaled_mm(
        packed, weights, input_scale, scale, bias, out_dtype=x.dtype, use_fast_accum=True
    )
    return y.view(*x.shape[:-1], -1)


class EitherLinear(torch.nn.Module):
    """Has its weights in both types, so that one model serves as every variant."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self.scale = layer.weight.detach().abs().amax().float() / 448
        self.packed = (layer.weight.detach() / self.scale).to(FP8).t()
        self.layer = layer
        self.in_fp8 = False

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.in_fp8:
            return fp8_linear(x, self.packed, self.scale, self.layer.bias)
        return self.layer(x)


def add_fp8_weights(model: torch.nn.Module) -> list[EitherLinear]:
    added = []
    for name, child in model.named_children():
        if not isinstance(child, torch.nn.Linear):
            added += add_fp8_weights(child)
        elif child.in_features % 16 == child.out_features % 16 == 0:
            added.append(EitherLinear(child))
            setattr(model, name, added[-1])
    return added
