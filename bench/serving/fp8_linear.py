"""A linear layer on 8-bit weights, as serving engines run it: one kernel scales, one multiplies."""

import torch
import triton
import triton.language as tl

FP8 = torch.float8_e4m3fn


@triton.jit
def scale_rows(
    source: tl.tensor, target: tl.tensor, scales: tl.tensor, width: tl.tensor, block: tl.constexpr
) -> None:
    row = tl.program_id(0)
    places = tl.arange(0, block)
    values = tl.load(source + row * width + places, places < width, 0.0).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(values)), 1e-6) / 448
    tl.store(scales + row, scale)
    tl.store(target + row * width + places, (values / scale).to(tl.float8e4nv), places < width)


def fp8_linear(
    x: torch.Tensor, weights: torch.Tensor, scales: torch.Tensor, bias: torch.Tensor | None = None
) -> torch.Tensor:
    """`weights` are [inputs, outputs] by columns, and `scales` are [1, outputs]."""
    rows = x.reshape(-1, x.shape[-1]).contiguous()
    count, width = rows.shape
    packed = torch.empty_like(rows, dtype=FP8)
    row_scales = torch.empty(count, 1, device=x.device)
    block = triton.next_power_of_2(width)
    scale_rows[(count,)](rows, packed, row_scales, width, block, num_warps=8)
    y = torch._scaled_mm(packed, weights, row_scales, scales, bias, out_dtype=x.dtype)
    return y.view(*x.shape[:-1], -1)


class EitherLinear(torch.nn.Module):
    """Has its weights in both types, so that one model serves as every variant."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        scales = layer.weight.detach().abs().amax(1, keepdim=True).float() / 448
        self.packed = (layer.weight.detach() / scales.to(layer.weight.dtype)).to(FP8).t()
        self.scales = scales.t().contiguous()
        self.layer = layer
        self.in_fp8 = False

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.in_fp8:
            return fp8_linear(x, self.packed, self.scales, self.layer.bias)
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
