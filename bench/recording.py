"""Measure `tensorpath record` on a GPU.

steps     the step time, overhead, findings and savings of scripts, from --pairs; needs PyTorch
overhead  step times with and without --whole; needs PyTorch
truth     its units against Nsight Compute's, and its launches against torch.profiler's
memory    ten million launches; needs nvcc
"""

import argparse
import sys
import tempfile
from pathlib import Path

from harness import ROOT
from recorder import memory, overhead, truth, whole_steps

NETWORKS = ROOT / "bench/calibration/networks.py"
USUAL = ["resnet50_amp", "resnet50_last", "vgg16_tf32", "densenet121_last", "mobilenet_v2_last"]
USUAL += ["convnext_tiny_amp", "r3d_18_amp", "vit_amp", "bert_amp", "llama_sdpa", "mlp_2730"]
USUAL += ["lstm_amp", "launch_bound"]


def main() -> int:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "scripts/bench record", None, __doc__, formatter_class=formatter
    )
    parser.add_argument("what", choices=["steps", "overhead", "truth", "memory"])
    parser.add_argument("names", nargs="*", metavar="NAME", help="workloads to run")
    parser.add_argument(
        "--workloads",
        type=Path,
        default=NETWORKS,
        help="a Python file whose WORKLOADS maps each name to a function that returns a step",
    )
    parser.add_argument(
        "--pairs",
        type=Path,
        help="a Python file with WORKLOADS and their fixes, make_step, switch and trace",
    )
    parser.add_argument("--keep", type=Path, help="a folder for the recordings and traces")
    parser.add_argument("--launches", type=int, default=10_000_000)
    arguments = parser.parse_intermixed_args()
    if arguments.what == "steps" and not arguments.pairs:
        parser.error("steps needs --pairs")
    with tempfile.TemporaryDirectory() as scratch:
        workloads, folder = arguments.workloads.resolve(), arguments.keep or Path(scratch)
        names = arguments.names or USUAL
        if arguments.what == "truth":
            return 0 if truth.run(workloads, names, folder) else 1
        if arguments.what == "steps":
            whole_steps.run(arguments.pairs.resolve(), arguments.names, folder)
        elif arguments.what == "overhead":
            overhead.run(workloads, names, folder)
        else:
            memory.run(arguments.launches, folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
