"""Times whole PyTorch models before and after tensorpath.accelerate, and checks their results.

`targets` has the models dilated, gpt and unet3d, beside torch.compile. `architectures` has ten
public ones, and needs torchvision, transformers and MONAI. `zoo` takes its models from --models,
and sets our backend beside torch.compile. Each row is a line of JSON.
Exit status: 1 if a result is wrong, 2 for bad usage, 3 without a GPU or a library.
"""

import argparse
import json
import sys
from pathlib import Path


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench accelerate", description=__doc__)
    parser.add_argument("set", choices=["targets", "architectures", "zoo"])
    parser.add_argument("names", nargs="*", help="default: all of the set")
    parser.add_argument("--device", choices=["cuda", "host"], default="cuda")
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    parser.add_argument(
        "--models",
        type=Path,
        help="a Python file whose MODELS maps each name to a function that returns a dataclass "
        "of model, inputs, other_inputs, autocast and training",
    )
    parser.add_argument(
        "--accelerate",
        nargs="*",
        metavar="NAME",
        help="in the zoo, also without compiling; default: all",
    )
    parser.add_argument(
        "--choose",
        action="store_true",
        help="in the zoo, accelerate(compile=True) in place of the backend",
    )
    parser.add_argument(
        "--patience", type=float, default=1800, help="seconds for the zoo to compile"
    )
    parser.add_argument(
        "--caches", type=Path, help="keep the zoo's compiled code here, for a warm second run"
    )
    options = parser.parse_intermixed_args()
    if options.set == "zoo" and (options.models is None or options.device == "host"):
        parser.error("zoo needs --models and a GPU")
    try:
        import torch
        from whole_models import architectures, targets, zoo

        device = "cpu" if options.device == "host" else "cuda"
        if device == "cuda" and not torch.cuda.is_available():
            print("this PyTorch sees no GPU; try --device host", file=sys.stderr)
            return 3
        if options.set == "zoo":
            accelerated = [] if options.no_compile else options.accelerate
            ours = "chosen" if options.choose else "backend"
            compiling = [] if options.no_compile else ["compiled", ours]
            settings = options.rounds, compiling, accelerated, options.patience
            return 0 if zoo.run(options.models, options.names, *settings, options.caches) else 1
        known = list(targets.TARGETS if options.set == "targets" else architectures.ARCHITECTURES)
        if unknown := [name for name in options.names if name not in known]:
            parser.error(f"there is no {unknown[0]!r}, only {', '.join(known)}")
        right = True
        for name in options.names or known:
            if options.set == "targets":
                row = targets.measure(name, device, options.rounds, not options.no_compile)
            else:
                row = architectures.measure(name, device, options.rounds)
            print(json.dumps(row), flush=True)
            right &= row["right"]
    except ImportError as missing:
        print(missing, file=sys.stderr)
        return 3
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
