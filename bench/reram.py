"""Checks `pim` against IEEE 754 and against published figures, and times it.

`exact` takes a few minutes. The others export torchvision's networks into FOLDER, once, and so
need PyTorch, torchvision and onnx.
"""

import argparse
import importlib.util
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from harness import ROOT, TENSORPATH

# Training in fp32 at batch 512: images a second, from ConvPIM's results, and the multiplications
# for an image that its experiments/cnn.py notes.
CONVPIM = {
    "resnet50": (672, 12_822_701_741),
    "googlenet": (2131, 4_042_532_867),
    "alexnet": (2585, 3_332_131_161),
}
ISAAC_GOPS_PER_MM2 = 479
COMPARED = ("alexnet", "vgg16", "resnet18")
NO_HOST = "--set=offload.policy=digital"
CASES = {
    "Defaults": [],
    "No pipeline": ["--set=analog.pipeline=false"],
    "No host": [NO_HOST],
    "No host, FloatPIM's figures": [NO_HOST, "--preset=floatpim"],
    "The same against a GTX 1080": [NO_HOST, "--preset=floatpim", "--device=GeForce GTX 1080"],
}


def exported(folder: Path, name: str) -> Path:
    path = folder / f"{name}.onnx"
    if not path.exists():
        missing = [m for m in ("torch", "torchvision", "onnx") if not importlib.util.find_spec(m)]
        if missing:
            sys.exit(f"exporting {name} needs {', '.join(missing)} in {sys.executable}")
        import torch
        import torchvision

        options = {"aux_logits": False, "init_weights": False} if name == "googlenet" else {}
        model = getattr(torchvision.models, name)(**options).eval()
        folder.mkdir(parents=True, exist_ok=True)
        torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), str(path), dynamo=False)
    return path


def pim(*arguments: object) -> dict[str, Any]:
    command = [str(TENSORPATH), "pim", "--format=json", *map(str, arguments)]
    found: dict[str, Any] = json.loads(subprocess.check_output(command))
    return found


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def published(folder: Path) -> None:
    density = pim("--preset=isaac")["hardware"]["analog"]["gops_per_mm2"]
    print(f"ISAAC: {density:.0f} GOPS/mm2, {density / ISAAC_GOPS_PER_MM2 - 1:+.1%}\n")
    row("Network", "Images/s", "ConvPIM", "Off by", "Multiplications", "ConvPIM's", "Rows in use")
    for name, (rate, theirs) in CONVPIM.items():
        found = pim(exported(folder, name), "--preset=aritpim", "--batch=512", "--set=count=matrix")
        ours = found["designs"]["digital-only"]["samples_per_s"]
        products = found["offload"]["products"]
        forward = sum(p["multiplications"] for p in products if p["pass"] == "weight_gradient")
        each = (forward + sum(p["multiplications"] for p in products)) / 512
        use = ours * each * 2 / (found["hardware"]["digital"]["gops"] * 1e9)
        counts = f"{each / 1e9:.2f} G", f"{theirs / 1e9:.2f} G"
        row(name, f"{ours:.0f}", rate, f"{ours / rate - 1:+.1%}", *counts, f"{use:.0%}")


def ratios(folder: Path) -> None:
    row("Case", "Network", "Speed over the GPU", "Energy", "Speed over digital-only", "Energy")
    row("ReHy's abstract", "", 48.8, 35.1, 2.4, 2.33)
    for case, options in CASES.items():
        for name in COMPARED:
            found = pim(exported(folder, name), "--batch=64", *options)
            designs, policies = found["designs"], found["offload"]["policies"]
            if policies["model"]["time_us"] > min(p["time_us"] for p in policies.values()):
                sys.exit(f"{name}: the offload model loses to a fixed policy")
            gains = [
                designs[other][figure] / designs["hybrid"][figure]
                for other in ("gpu", "digital-only")
                for figure in ("time_us", "energy_j")
            ]
            row(case, name, *(f"{gain:#.3g}" for gain in gains))


def speed(folder: Path) -> None:
    model = exported(folder, "resnet50")
    cube = ["analog.adc_bits=3:12", "digital.cycle_ns=1:10", "chip.area_mm2=300:1200:100"]
    for title, arguments in {
        "check, which reads the same file": ["check", model, "--device=H200"],
        "pim": ["pim", model],
        "1,000 points over three settings": ["pim", model, *(f"--sweep={axis}" for axis in cube)],
        "1,000 batch sizes": ["pim", model, "--sweep=batch=1:1000"],
    }.items():
        seconds = []
        for _ in range(3):
            start = time.perf_counter()
            command = [str(TENSORPATH), *map(str, arguments), "--format=csv"]
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
            seconds.append(time.perf_counter() - start)
        print(f"ResNet-50, {title}: {statistics.median(seconds):.2f} s")


def main() -> None:
    with_models = {"published": published, "ratios": ratios, "speed": speed}
    parser = argparse.ArgumentParser(prog="scripts/bench pim", description=__doc__)
    parser.add_argument("what", choices=["exact", *with_models])
    parser.add_argument("folder", type=Path, nargs="?", default=ROOT / "build/networks")
    arguments = parser.parse_args()
    if arguments.what == "exact":
        sys.exit(subprocess.call([ROOT / "build/release/nor_exactness"]))
    with_models[arguments.what](arguments.folder)


if __name__ == "__main__":
    main()
