"""Record whole networks before and after one fix, to test the estimates against.

usage: networks.py FOLDER [NAME...]

Needs PyTorch, torchvision, transformers, tensorpath and a GPU. Writes a trace per workload, and
pairs.tsv for `scripts/bench savings FOLDER`.
"""

import itertools
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import tensorpath
import torch
import torchvision
import transformers
from torch import nn

Step = Callable[[], object]
HALF = torch.float16


def step_of(model: nn.Module, x: torch.Tensor, form: str, train: bool = True) -> Step:
    """`form` is fp32, tf32, amp, last (amp and channels-last) or bypassed (amp without cuDNN)."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = form != "fp32"
    torch.backends.cudnn.enabled = form != "bypassed"
    model, x = model.cuda().train(train), x.cuda()
    if form == "last":
        layout = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
        model, x = model.to(memory_format=layout), x.contiguous(memory_format=layout)
    optimizer = torch.optim.SGD(model.parameters(), 1e-7)

    def step() -> None:
        optimizer.zero_grad()
        mixed = torch.autocast("cuda", HALF, enabled=form not in ("fp32", "tf32"))
        with mixed, torch.set_grad_enabled(train):
            y = model(x)
        if train:
            (y if isinstance(y, torch.Tensor) else y[0]).mean().backward()
            optimizer.step()

    return step


def vision(name: str, form: str, batch: int = 96, train: bool = True) -> Step:
    shape = (batch // 8, 3, 16, 112, 112) if name == "r3d_18" else (batch, 3, 224, 224)
    return step_of(torchvision.models.get_model(name), torch.randn(shape), form, train)


def bert(form: str, attention: str = "sdpa", words: int = 30528) -> Step:
    config = transformers.BertConfig(
        num_hidden_layers=4, vocab_size=words, attn_implementation=attention
    )
    return step_of(transformers.BertForMaskedLM(config), torch.randint(30000, (32, 512)), form)


def llama(attention: str) -> Step:
    sizes = {"hidden_size": 2048, "intermediate_size": 5632, "num_attention_heads": 16}
    config = transformers.LlamaConfig(num_hidden_layers=2, attn_implementation=attention, **sizes)
    model = transformers.LlamaModel(config).to(torch.bfloat16)
    return partial(torch.no_grad()(model.cuda()), torch.randint(30000, (4, 2048)).cuda())


def perceptron(width: int, form: str = "amp", rows: int = 16384) -> Step:
    model = nn.Sequential(nn.Linear(1024, width), nn.GELU(), nn.Linear(width, 1024))
    return step_of(model, torch.randn(rows, 1024), form)


def encoder(norm: Callable[[int], nn.Module], axes: int, *widths: int) -> nn.Module:
    """Two layers for each width, as on the way down a U-Net."""
    convolution = (nn.Conv1d, nn.Conv2d, nn.Conv3d)[axes - 1]
    layers: list[nn.Module] = []
    for level, (narrow, wide) in enumerate(itertools.pairwise(widths)):
        for channels, stride in ((narrow, 2 if level else 1), (wide, 1)):
            layers += [convolution(channels, wide, 3, stride, 1), norm(wide), nn.SiLU()]
    return nn.Sequential(*layers)


def groups(count: int) -> Callable[[int], nn.Module]:
    return partial(nn.GroupNorm, count)


def resnet(norm: Callable[[int], nn.Module]) -> nn.Module:
    model: nn.Module = torchvision.models.resnet34(norm_layer=norm)
    return model


def group_norm_resnet(form: str) -> Step:
    return step_of(resnet(groups(32)), torch.randn(96, 3, 224, 224), form)


AFFINE_2D, AFFINE_3D = (partial(n, affine=True) for n in (nn.InstanceNorm2d, nn.InstanceNorm3d))
# A model, its input's shape, its form, and whether it trains.
NORMALIZED: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...], str, bool]] = {
    "volumes": (partial(encoder, AFFINE_3D, 3, 1, 32, 64, 128), (2, 1, 96, 160, 160), "amp", True),
    "scan": (partial(encoder, AFFINE_3D, 3, 4, 24, 48, 96), (1, 4, 144, 192, 144), "tf32", False),
    "segments": (partial(encoder, groups(8), 3, 4, 16, 32, 64), (1, 4, 128, 128, 128), "amp", True),
    "style": (partial(encoder, nn.InstanceNorm2d, 2, 3, 64, 128), (1, 3, 1024, 1024), "tf32", True),
    "latents": (partial(encoder, groups(32), 2, 3, 128, 256), (1, 3, 768, 768), "amp", False),
    "audio": (partial(encoder, groups(1), 1, 1, 128, 256), (4, 1, 160000), "amp", True),
    "slides": (partial(resnet, AFFINE_2D), (1, 3, 3072, 3072), "amp", True),
    "detector": (partial(resnet, groups(32)), (2, 3, 1536, 2048), "amp", True),
    "photos": (partial(resnet, groups(32)), (96, 3, 224, 224), "amp", True),
}


def normalized(name: str, ours: bool) -> Step:
    """With `ours`, accelerate may replace the normalisations and nothing else."""
    build, shape, form, train = NORMALIZED[name]
    model, x = build(), torch.randn(shape, device="cuda")
    step = step_of(model, x, form, train)
    if ours:
        for module in model.modules():
            if not list(module.children()) and "Norm" not in type(module).__name__:
                # It neither replaces nor fuses a layer with a forward on the instance.
                module.forward = module.forward  # type: ignore[method-assign, unused-ignore]
        with torch.autocast("cuda", HALF, enabled=form == "amp"):
            tensorpath.accelerate(model, x, layouts=False)
    return step


def compiled(name: str, form: str, mode: str) -> Step:
    if name == "resnet18":
        model, x = torchvision.models.resnet18(), torch.randn(64, 3, 224, 224)
    else:
        model, x = nn.Sequential(nn.Linear(512, 2048), nn.GELU()), torch.randn(4096, 512)
    options = {
        "templates": {"max_autotune": True, "max_autotune_gemm_backends": "TRITON"},
        "native": {"triton.native_matmul": True},
    }
    return step_of(torch.compile(model, options=options.get(mode)), x, form, train=False)


def starved() -> Step:
    """Each sample takes 2 ms to load."""
    step = vision("alexnet", "amp", 16, train=False)

    def collate(samples: list[int]) -> int:
        time.sleep(0.002 * len(samples))
        return len(samples)

    return lambda: [step() for _ in torch.utils.data.DataLoader(range(48), 16, collate_fn=collate)]


def autotuned() -> Step:
    """Each call meets a new batch size, so cuDNN tries its algorithms again."""
    step_of(nn.Linear(1, 1), torch.ones(1), "amp")
    torch.backends.cudnn.benchmark = True
    layer, batches = nn.Conv2d(64, 64, 3).cuda().half(), iter(range(40, 99))

    def step() -> None:
        x = torch.randn(next(batches), 64, 64, 64, device="cuda", dtype=HALF)
        for _ in range(3):
            layer(x).sum().backward()

    return step


VISION = ["resnet50", "vgg16", "densenet121", "mobilenet_v2", "convnext_tiny", "r3d_18"]
FORMS = ["fp32", "tf32", "amp", "last"]
RULES = ["tf32-off", "full-precision", "channels-first"]
WORKLOADS: dict[str, Callable[[], Step]] = {
    **{f"{name}_{form}": partial(vision, name, form) for name in VISION for form in FORMS},
    **{f"vit_{form}": partial(vision, "vit_b_32", form, 192) for form in FORMS[:3]},
    **{f"bert_{form}": partial(bert, form) for form in FORMS[:3]},
    **{f"infer_{form}": partial(vision, "resnext50_32x4d", form, 128, False) for form in FORMS},
    **{f"groupnorm_{form}": partial(group_norm_resnet, form) for form in FORMS[2:]},
    **{f"llama_{attention}": partial(llama, attention) for attention in ("eager", "sdpa")},
    **{f"mlp_{width}": partial(perceptron, width) for width in (2730, 2752, 4099, 4160)},
    **{f"{name}_plain": partial(normalized, name, False) for name in NORMALIZED},
    **{f"{name}_ours": partial(normalized, name, True) for name in NORMALIZED},
    "bert_eager": partial(bert, "amp", "eager"),
    "bert_30522": partial(bert, "amp", words=30522),
    "r3d_18_bypassed": partial(vision, "r3d_18", "bypassed"),
    "vgg16_bypassed": partial(vision, "vgg16", "bypassed"),
    "efficientnet_amp": partial(vision, "efficientnet_b0", "amp"),
    "swin_amp": partial(vision, "swin_t", "amp"),
    "lstm_amp": lambda: step_of(nn.LSTM(512, 512, 2), torch.randn(32, 128, 512), "amp"),
    "launch_bound": partial(vision, "resnet18", "amp", 1, False),
    "starved": starved,
    "compiled_resnet": partial(compiled, "resnet18", "amp", "default"),
    "compiled_template_amp": partial(compiled, "mlp", "amp", "templates"),
    "compiled_template_fp32": partial(compiled, "mlp", "fp32", "templates"),
    "compiled_native": partial(compiled, "mlp", "amp", "native"),
    "autotuned": autotuned,
}
PAIRS = [
    *(
        (f"{name}_{before}", f"{name}_{after}", rule)
        for name in [*VISION, "vit", "bert", "infer", "groupnorm"]
        for before, after, rule in zip(FORMS, FORMS[1:], RULES, strict=False)
        if f"{name}_{before}" in WORKLOADS and f"{name}_{after}" in WORKLOADS
    ),
    ("bert_eager", "bert_amp", "unfused-attention"),
    ("llama_eager", "llama_sdpa", "unfused-attention"),
    ("bert_30522", "bert_amp", "misaligned-dimension"),
    ("mlp_2730", "mlp_2752", "misaligned-dimension"),
    ("mlp_4099", "mlp_4160", "misaligned-dimension"),
    ("r3d_18_bypassed", "r3d_18_amp", "library-bypassed"),
    ("vgg16_bypassed", "vgg16_amp", "library-bypassed"),
    *((f"{name}_plain", f"{name}_ours", "slow-normalization") for name in NORMALIZED),
]


def record(name: str, folder: Path) -> None:
    step = WORKLOADS[name]()
    for _ in range(3):
        step()
    torch.cuda.synchronize()
    start = time.perf_counter()
    step()
    torch.cuda.synchronize()
    unprofiled = time.perf_counter() - start
    with torch.profiler.profile(record_shapes=True) as profile:
        start = time.perf_counter()
        step()
        torch.cuda.synchronize()
        profiled = time.perf_counter() - start
    profile.export_chrome_trace(str(folder / f"{name}.pt.trace.json.gz"))
    print(f"{name}: {unprofiled * 1e3:.2f} ms, {profiled * 1e3:.2f} ms profiled", flush=True)


def main(folder: Path, names: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rows = [("before", "after", "rule"), *PAIRS]
    (folder / "pairs.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    for name in names or WORKLOADS:
        try:
            record(name, folder)
        except Exception as error:  # one broken workload should not cost the others
            print(f"{name} failed: {error!r:.300}", flush=True)
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
