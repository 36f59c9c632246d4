"""Sizes that a plan for any size has never seen, beside a plan that is tuned for each."""

import dataclasses
import functools
import random
import time
from collections.abc import Iterator
from typing import Any

import torch
from conv.timing import Captured, median_times

from .arrays import by_us, chosen_kernel, error_of, is_right, layer_of, random_arrays
from .table import BLOCKS, Block

LAYERS = [("nnunet_c32", True), ("sd_vae_c128", True), ("resnet_c64", True), ("hifigan_c64", False)]
"""With whether each is channels-last."""
SIZES_OF_A_LAYER = 5


def other_sizes(block: Block, draw: random.Random) -> Block:
    """Each from a third of the planned size to a quarter more."""

    def near(size: int) -> int:
        return size if size == 1 else max(round(size * draw.uniform(1 / 3, 1.25)), 1)

    return dataclasses.replace(block, batch=near(block.batch), input=tuple(map(near, block.input)))


def measure(seed: int, rounds: int) -> Iterator[dict[str, Any]]:
    draw = random.Random(seed)
    for name, channels_last in LAYERS:
        planned = BLOCKS[name]
        any_size, tuned = layer_of(planned, any_size=True), layer_of(planned)
        usual = random_arrays(planned, channels_last)
        start = time.perf_counter()
        by_us(any_size, planned, usual)
        planning_s = time.perf_counter() - start
        for _ in range(SIZES_OF_A_LAYER):
            block = other_sizes(planned, draw)
            arrays = random_arrays(block, channels_last)
            by_us(tuned, block, arrays)  # which also leaves PyTorch's allocator with room
            by_us(any_size, planned, usual)  # as a new size comes among other calls
            torch.cuda.synchronize()
            start = time.perf_counter()
            by_us(any_size, planned, usual)
            usual_call_us = (time.perf_counter() - start) * 1e6
            torch.cuda.synchronize()
            start = time.perf_counter()
            results = by_us(any_size, block, arrays)
            first_call_us = (time.perf_counter() - start) * 1e6
            layers = {"any_size": any_size, "tuned": tuned}
            sides = {
                side: Captured(functools.partial(by_us, layer, block, arrays))
                for side, layer in layers.items()
            }
            times, error = median_times(sides, rounds), error_of(results, block, arrays)
            yield {
                "name": f"{name} {block.batch}x{'x'.join(map(str, block.input))}",
                "ours_us": times["any_size"],
                "times_tuned": times["any_size"] / times["tuned"],
                "first_call_us": first_call_us,
                "usual_call_us": usual_call_us,
                "planning_s": planning_s,
                "error": error,
                "right": is_right(error, block),
                "kernel": chosen_kernel(any_size, block, arrays),
                "tuned_kernel": chosen_kernel(tuned, block, arrays),
            }
