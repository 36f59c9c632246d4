"""Time tensorpath's normalisation on seeded random shapes, and fit the model of slow-normalization.

usage: normalization.py RATED_GB_PER_SECOND

Needs PyTorch, tensorpath and a GPU. Prints a row per pass, and then the model's constants.
"""

import dataclasses
import math
import random
import statistics
import sys
from collections.abc import Iterator
from functools import partial

import torch
from tensorpath._accelerate.operators.normalize import NormalizationProblem, normalize
from tensorpath._accelerate.operators.problem import DATA_GRADIENT, FORWARD
from tensorpath._accelerate.search.timing import Contender, race

SHAPES = 60
TYPES = [(name, name) for name in ("float16", "bfloat16", "float32")] + [("float16", "float32")]


def random_problem(draw: random.Random) -> NormalizationProblem:
    batch, channels = draw.choice([1, 1, 2, 4, 16]), 8 * draw.choice([2, 3, 4, 8, 16, 40, 64])
    axes = draw.randint(1, 3)
    pixels = 2 ** draw.uniform(21, 28) / (batch * channels)
    step = draw.choice([1, 4, 8, 8])  # most networks halve their images a few times
    side = max(step, round(pixels ** (1 / axes) / step) * step)
    dtype, output_dtype = draw.choice(TYPES)
    return NormalizationProblem(
        dtype=dtype,
        channels_last=False,
        direction=FORWARD,
        input=(batch, channels, *[side] * axes),
        output_dtype=output_dtype,
        groups=draw.choice([1, 8, channels]),
        activation="",
        slope=0,
        epsilon=1e-5,
    )


def timed_passes(problem: NormalizationProblem) -> Iterator[tuple[int, float]]:
    """The bytes that each moves, and its microseconds."""
    x = torch.randn(problem.input, device="cuda", dtype=getattr(torch, problem.dtype))
    y, moments = normalize(x, None, None, None, None, problem.text())
    backward = dataclasses.replace(problem, direction=DATA_GRADIENT)
    for moved, arguments in (
        (2 * x.nbytes + y.nbytes, (None, None, problem.text())),
        (3 * x.nbytes + 2 * y.nbytes, (y, moments, backward.text())),
    ):
        work = partial(normalize, x, None, None, *arguments)
        yield moved, race([Contender(work)], x.device, kernels=True)[0].us


def main(rated_gbs: float) -> None:
    draw = random.Random(0)
    samples = []
    for _ in range(SHAPES):
        problem = random_problem(draw)
        for moved, us in timed_passes(problem):
            samples.append((moved / (rated_gbs * 1e3), us))
            print(problem.input, problem.groups, problem.dtype, moved, f"{us:.1f}", sep="\t")

    def misses(fixed_us: float, share: float) -> list[float]:
        return [math.log(us / (fixed_us + limit_us / share)) for limit_us, us in samples]

    grid = [(fixed_us, percent / 100) for fixed_us in range(30) for percent in range(40, 101)]
    best = min(grid, key=lambda constants: math.hypot(*misses(*constants)))
    print(
        f"{torch.cuda.get_device_name()}: {best[0]} us, {best[1]:.0%} of the rated bandwidth, "
        f"scatter {statistics.pstdev(misses(*best), 0):.0%}"
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(float(sys.argv[1]))
