"""Three models that miss the fast path, against eager PyTorch and torch.compile."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .small_gpt import small_gpt
from .workload import Workload, median_ms, relative_error

ALLOWED_ERROR = 2
"""Times eager PyTorch's own error, both against the same model in fp32."""
LEAST_ALLOWED_ERROR = 1e-5
"""For a model that is in fp32 already."""


def dilated(device: str) -> Workload:
    layers: list[nn.Module] = []
    for index, dilation in enumerate((1, 2, 4, 8, 1)):
        channels = 21 if index else 1
        layers += [nn.Conv3d(channels, 21, 3, padding=dilation, dilation=dilation), nn.ReLU()]
    dtype = torch.float16 if device == "cuda" else torch.float32
    model = nn.Sequential(*layers, nn.Conv3d(21, 3, 1)).to(device, dtype).eval()
    return Workload(model, (torch.randn(1, 1, 128, 128, 128, device=device, dtype=dtype),))


def gpt(device: str) -> Workload:
    words = 50257
    model = small_gpt(words)
    tokens = torch.randint(words, (8, 1024), device=device)
    return Workload(model.to(device), (tokens,), torch.bfloat16)


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...]) -> None:
        def pair(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
            return nn.Sequential(stage(inputs, outputs, stride), stage(outputs, outputs, 1))

        def stage(inputs: int, outputs: int, stride: int) -> nn.Module:
            return nn.Sequential(
                nn.Conv3d(inputs, outputs, 3, stride, 1),
                nn.InstanceNorm3d(outputs, affine=True),
                nn.LeakyReLU(inplace=True),
            )

        super().__init__()
        steps = list(itertools.pairwise(widths))
        self.down = nn.ModuleList([pair(4, widths[0]), *(pair(a, b, 2) for a, b in steps)])
        self.up = nn.ModuleList(nn.ConvTranspose3d(b, a, 2, 2) for a, b in steps)
        self.merge = nn.ModuleList(pair(2 * a, a) for a, _ in steps)
        self.head = nn.Conv3d(widths[0], 3, 1)

    def forward(self, x: Tensor) -> Any:
        skips = []
        for down in self.down:
            x = down(x)
            skips.append(x)
        for level in reversed(range(len(self.up))):
            x = self.merge[level](torch.cat((self.up[level](x), skips[level]), 1))
        return self.head(x)


def unet3d(device: str) -> Workload:
    volume = torch.randn(2, 4, 128, 128, 128, device=device)
    return Workload(UNet((32, 64, 128, 256)).to(device), (volume,), torch.float16)


TARGETS: dict[str, Callable[[str], Workload]] = {"dilated": dilated, "gpt": gpt, "unet3d": unet3d}


def results(workload: Workload) -> tuple[list[Tensor], list[Tensor]]:
    output = workload.output()
    if not workload.model.training:
        return [output], []
    generator = torch.Generator(output.device).manual_seed(1)
    seed = torch.randn(output.shape, device=output.device, generator=generator) / 64
    gradients = torch.autograd.grad(
        output, list(workload.model.parameters()), seed.to(output.dtype)
    )
    return [output.detach()], list(gradients)


def reference(workload: Workload) -> tuple[list[Tensor], list[Tensor]]:
    """In fp32, with no TF32."""
    inputs = tuple(x.float() if x.is_floating_point() else x for x in workload.inputs)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        return results(Workload(workload.twin().model.float(), inputs))


def measure(name: str, device: str, rounds: int, with_compile: bool) -> dict[str, Any]:
    torch.manual_seed(0)
    eager = TARGETS[name](device)
    sides = {"eager": eager, "ours": eager.twin()}
    report, seconds = sides["ours"].accelerate()
    exact = reference(eager)
    row: dict[str, Any] = {"name": name, "accelerate_s": seconds, "right": True}
    found = {side: results(workload) for side, workload in sides.items()}
    for index, part in enumerate(("output", "gradient")):
        if exact[index]:
            errors = {side: relative_error(found[side][index], exact[index]) for side in sides}
            row |= {f"{side}_{part}_error": error for side, error in errors.items()}
            allowed = max(ALLOWED_ERROR * errors["eager"], LEAST_ALLOWED_ERROR)
            row["right"] &= errors["ours"] <= allowed
    del found, exact
    if with_compile:
        compiled: Any = torch.compile(eager.twin().model)
        sides["compiled"] = dataclasses.replace(eager, model=compiled.train(eager.model.training))
    times = median_ms({side: each.step() for side, each in sides.items()}, eager.device, rounds)
    row |= {f"{side}_ms": ms for side, ms in times.items()}
    row |= {f"vs_{side}": ms / times["ours"] for side, ms in times.items() if side != "ours"}
    return row | {"kept": [str(change) for change in report.changes if change.kept]}
