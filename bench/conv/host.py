"""Runs the sides on each shape, on the CPU."""

import functools
import itertools
import statistics
import sys
import time
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch

from . import host_peers
from .host_peers import Work
from .host_reference import largest_difference, sampled_reference
from .measure import Row, plans_for, summary_of
from .ours import Ours, Refused, bridge
from .shapes import Form, Shape
from .tensors import DTYPES, PASSES, in_form, random_tensors

# oneDNN takes seconds for some gradients, and such a time needs no second look.
LONG_US = 1e6


def sample_us(work: Work) -> float:
    """The median call in 30 ms of calls. The first, which warms the caches, counts only alone."""
    times: list[float] = []
    while sum(times) < 30e3:
        start = time.perf_counter()
        work()
        times.append((time.perf_counter() - start) * 1e6)
    return statistics.median(times[1:] or times)


def fastest(sides: Iterable[tuple[str, Work]]) -> tuple[str, Work]:
    """Each side meets the best so far, in turns if it is close."""
    best: tuple[str, Work] | None = None
    least = 0.0
    for name, work in sides:
        us = sample_us(work)
        if us < LONG_US and (not best or us < 3 * least):
            us = min(us, sample_us(work))
        if best and us < LONG_US and least / 1.5 < us < 1.15 * least:
            least, us = min(least, sample_us(best[1])), min(us, sample_us(work))
        if not best or us < least:
            best, least = (name, work), us
    if not best:
        raise Refused("oneDNN has no kernel for this type on this CPU")
    return best


def median_times(sides: dict[str, Work]) -> dict[str, float]:
    """The sides take turns, so that all meet the same neighbours: 3 to 9, in about two seconds."""
    turns: list[dict[str, float]] = []
    start = time.perf_counter()
    while len(turns) < 3 or (len(turns) < 9 and time.perf_counter() - start < 2):
        long = {name: us for turn in turns[:1] for name, us in turn.items() if us > 3 * LONG_US}
        turns.append({name: long.get(name) or sample_us(work) for name, work in sides.items()})
    return {name: statistics.median(turn[name] for turn in turns) for name in sides}


def ceilings(dtype: torch.dtype, threads: int) -> tuple[float, float]:
    """FLOPs and bytes per microsecond: the best of a loop and a product, and a large copy."""
    a, b, c = torch.randn(3, 2048, 2048).to(dtype)
    source, target = torch.ones(2, 1 << 27)
    flop_rate = max(host_peers.library().multiply_add_rate(threads) for _ in range(5))
    product_us = min(sample_us(lambda: torch.mm(a, b, out=c)) for _ in range(3))
    copy_us = min(sample_us(lambda: torch.neg(source, out=target)) for _ in range(3))
    return max(flop_rate, 2 * 2048**3 / product_us), 2 * source.nbytes / copy_us


def in_turn(works: Iterable[Work]) -> Work:
    first, *others = works
    return (lambda: [work() for work in (first, *others)]) if others else first


def measure_shape(shape: Shape, options: Namespace) -> Row:
    training = options.training
    passes = PASSES if training else PASSES[:1]
    plans = {name: plans_for(Form(name, shape), options) for name in ("first", "last")}
    plain = random_tensors(shape, options.type, "cpu", with_dy=training)
    ours = {name: Ours(own, in_form(plain, Form(name, shape))) for name, own in plans.items()}
    whole = {name: in_turn(map(side.bound, range(len(passes)))) for name, side in ours.items()}
    ours_how, _ = fastest(whole.items())
    # Each of the peer's passes may have its own layouts, which no real network would get for free.
    tuned = [fastest(host_peers.tuned(shape, plain, name)) for name in passes]
    sides: dict[str, Work] = {
        "ours_us": whole[ours_how],
        "tuned_us": in_turn(work for _, work in tuned),
        "as_written_us": functools.partial(host_peers.as_written, plain, training),
    }
    if ours_how != "first":
        sides["ours_channels_first_us"] = whole["first"]
    if options.without_onednn:
        sides["without_onednn_us"] = functools.partial(host_peers.without_onednn, plain, training)
    times = median_times(sides)
    times.setdefault("ours_channels_first_us", times["ours_us"])

    errors, differences = [], []
    for index, written in enumerate(host_peers.as_written(plain, training)):
        reference = sampled_reference(shape, plain, passes[index])
        for side in ours.values():
            errors.append(reference.errors(side.results[index], side.plans[index].implementation))
            differences.append(largest_difference(side.results[index], written))
    row = {
        "name": shape.name,
        "batch": shape.batch,
        **times,
        "vs_tuned": times["tuned_us"] / times["ours_us"],
        "vs_as_written": times["as_written_us"] / times["ours_us"],
        "ours_how": ours_how,
        "tuned_how": "; ".join(how for how, _ in tuned),
        "implementation": "+".join(plan.implementation for plan in plans[ours_how]),
        "workspace_bytes": max(plan.workspace_bytes for plan in plans[ours_how]),
        "share_of_error_bound": max(share for share, _ in errors),
        "relative_error": max(norm for _, norm in errors),
        "difference_from_pytorch": max(differences),
        "plan_s": max(plan.seconds for own in plans.values() for plan in own),
    }
    if training:
        row["passes"] = {
            name: {
                "ours_us": sample_us(ours[ours_how].bound(index)),
                "tuned_us": sample_us(tuned[index][1]),
            }
            for index, name in enumerate(passes)
        }
    if options.verdicts:
        row["verdicts"] = [
            {"form": name, "plan": plan.verdicts} for name, own in plans.items() for plan in own
        ]
    for plan in itertools.chain(*plans.values()):
        plan.free()
    return row


def require_peers() -> None:
    host_peers.library()


def measure(shapes: list[Shape], options: Namespace) -> dict[str, Any]:
    options.threads = options.threads or bridge().default_threads()
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    dtype = DTYPES[options.type]
    flop_rate, byte_rate = ceilings(dtype, options.threads)
    shapes = [replace(s, batch=max(1, s.batch // options.batch_divisor)) for s in shapes]
    rows = []
    for shape in shapes:
        print(f"timing {shape.name!r}", file=sys.stderr)
        row = measure_shape(shape, options)
        one_pass = max(shape.flops / flop_rate, shape.elements * dtype.itemsize / byte_rate)
        row["limit_us"] = one_pass * (3 if options.training else 1)
        row["times_limit"] = row["ours_us"] / row["limit_us"]
        row["share_of_peak"] = 1 / row["times_limit"]
        rows.append(row)
    return {
        "schema": 1,
        "device": bridge().cpu_name().decode(),
        "threads": options.threads,
        "pytorch": torch.__version__,
        "cudnn": None,
        "onednn": host_peers.library().peer_version().decode(),
        "type": options.type,
        "training": options.training,
        "peak_tflops": flop_rate / 1e6,
        "peak_tb_per_s": byte_rate / 1e6,
        **summary_of(shapes, rows),
    }
