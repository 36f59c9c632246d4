"""Public architectures, with random weights: is any slower, and does each still train the same?"""

import io
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .workload import Workload, median_ms

CURVE_STEPS = 12
ALLOWED_CURVE_GAP = 0.02
"""The most that a step's loss may differ, as a share of the first loss."""

Built = tuple[nn.Module, Any]


def vision(name: str, *shape: int, **options: Any) -> Callable[[], Built]:
    def build() -> Built:
        import torchvision

        return torchvision.models.get_model(name, **options), (torch.randn(shape),)

    return build


def whisper() -> Built:
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    config = WhisperConfig(use_cache=False)
    inputs = {
        "input_features": torch.randn(16, 80, 3000),
        "decoder_input_ids": torch.randint(config.vocab_size, (16, 128)),
    }
    return WhisperForConditionalGeneration(config), inputs


def gpt2() -> Built:
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(use_cache=False)
    return GPT2LMHeadModel(config), {"input_ids": torch.randint(config.vocab_size, (8, 1024))}


def bert() -> Built:
    from transformers import BertConfig, BertForMaskedLM

    config = BertConfig()
    return BertForMaskedLM(config), {"input_ids": torch.randint(config.vocab_size, (32, 256))}


def segresnet() -> Built:
    from monai.networks.nets import SegResNet

    return SegResNet(init_filters=16, in_channels=4, out_channels=3), (
        torch.randn(2, 4, 96, 96, 96),
    )


ARCHITECTURES: dict[str, Callable[[], Built]] = {
    "resnet50": vision("resnet50", 128, 3, 224, 224),
    "convnext_tiny": vision("convnext_tiny", 64, 3, 224, 224),
    "mobilenet_v3": vision("mobilenet_v3_large", 128, 3, 224, 224),
    "vit_b_16": vision("vit_b_16", 64, 3, 224, 224),
    "swin_t": vision("swin_t", 64, 3, 224, 224),
    "r3d_18": vision("r3d_18", 16, 3, 16, 112, 112),
    "whisper_tiny": whisper,
    "gpt2": gpt2,
    "bert": bert,
    "monai_segresnet": segresnet,
}


def build(name: str, device: str) -> Workload:
    torch.manual_seed(0)
    with torch.device(device):
        model, inputs = ARCHITECTURES[name]()
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0  # its mask follows the layout, and would part the two curves by itself
    return Workload(model.to(device).train(), inputs, torch.bfloat16)


def loss_curve(workload: Workload) -> list[float]:
    """It learns random labels for its one batch."""
    torch.manual_seed(1)
    optimizer = torch.optim.AdamW(workload.model.parameters(), 1e-4)
    labels: Tensor | None = None
    curve = []
    for _ in range(CURVE_STEPS):
        optimizer.zero_grad()
        output = workload.output()
        logits = output.flatten(0, 1) if output.dim() == 3 else output
        if labels is None:
            labels = torch.randint(logits.shape[1], logits[:, 0].shape, device=logits.device)
        loss = functional.cross_entropy(logits.float(), labels)
        torch.autograd.backward(loss)
        optimizer.step()
        curve.append(loss.item())
    return curve


def checkpoint_loads(trained: nn.Module, plain: nn.Module) -> bool:
    file = io.BytesIO()
    torch.save(trained.state_dict(), file)
    file.seek(0)
    plain.load_state_dict(torch.load(file), strict=True)
    pairs = zip(plain.state_dict().values(), trained.state_dict().values(), strict=True)
    return all(torch.equal(a, b) and a.stride() == b.stride() for a, b in pairs)


def measure(name: str, device: str, rounds: int) -> dict[str, Any]:
    eager = build(name, device)
    ours = eager.twin()
    report, seconds = ours.accelerate()
    curves = loss_curve(eager), loss_curve(ours)
    gap = max(abs(a - b) for a, b in zip(*curves, strict=True)) / curves[0][0]
    loads = checkpoint_loads(ours.model, eager.model)
    times = median_ms({"eager": eager.step(), "ours": ours.step()}, eager.device, rounds)
    return {
        "name": name,
        "accelerate_s": seconds,
        "right": loads and gap <= ALLOWED_CURVE_GAP,
        "eager_ms": times["eager"],
        "ours_ms": times["ours"],
        "vs_eager": times["eager"] / times["ours"],
        "checkpoint_loads": loads,
        "curve_gap": gap,
        "first_loss": curves[0][0],
        "last_loss": curves[0][-1],
        "kept": [str(change) for change in report.changes if change.kept],
    }
