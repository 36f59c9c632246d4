"""Runs the sides on each shape, on the CPU."""

import functools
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
from .host_reference import SampledReference, largest_difference
from .measure import Row, plan_one, summary_of
from .ours import Ours, Refused, bridge
from .shapes import Form, Shape
from .tensors import DTYPES, in_form, random_tensors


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
        if not best or us < 3 * least:
            us = min(us, sample_us(work))
        if best and least / 1.5 < us < 1.15 * least:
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
        turns.append({name: sample_us(work) for name, work in sides.items()})
    return {name: statistics.median(turn[name] for turn in turns) for name in sides}


def ceilings(dtype: torch.dtype, threads: int) -> tuple[float, float]:
    """FLOPs and bytes per microsecond: the best of a loop and a product, and a large copy."""
    a, b, c = torch.randn(3, 2048, 2048).to(dtype)
    source, target = torch.ones(2, 1 << 27)
    flop_rate = max(host_peers.library().multiply_add_rate(threads) for _ in range(5))
    product_us = min(sample_us(lambda: torch.mm(a, b, out=c)) for _ in range(3))
    copy_us = min(sample_us(lambda: torch.neg(source, out=target)) for _ in range(3))
    return max(flop_rate, 2 * 2048**3 / product_us), 2 * source.nbytes / copy_us


def measure_shape(shape: Shape, options: Namespace) -> Row:
    forms = [Form("first", shape), Form("last", shape)]
    plans = {form.name: plan_one(form, "forward", options) for form in forms}
    plain = random_tensors(shape, options.type, "cpu")
    ours = {form.name: Ours([plans[form.name]], in_form(plain, form)) for form in forms}
    ours_how, _ = fastest((name, side.bound()) for name, side in ours.items())
    tuned_how, tuned = fastest(host_peers.tuned(shape, plain))
    sides: dict[str, Work] = {
        "ours_us": ours[ours_how].bound(),
        "tuned_us": tuned,
        "as_written_us": functools.partial(host_peers.as_written, plain),
    }
    if ours_how != "first":
        sides["ours_channels_first_us"] = ours["first"].bound()
    if options.without_onednn:
        sides["without_onednn_us"] = functools.partial(host_peers.without_onednn, plain)
    times = median_times(sides)
    times.setdefault("ours_channels_first_us", times["ours_us"])

    reference = SampledReference(shape, plain)
    written = host_peers.as_written(plain)
    results = {name: side.results[0] for name, side in ours.items()}
    errors = [reference.errors(results[name], plans[name].implementation) for name in ours]
    row = {
        "name": shape.name,
        "batch": shape.batch,
        **times,
        "vs_tuned": times["tuned_us"] / times["ours_us"],
        "vs_as_written": times["as_written_us"] / times["ours_us"],
        "ours_how": ours_how,
        "tuned_how": tuned_how,
        "implementation": plans[ours_how].implementation,
        "workspace_bytes": plans[ours_how].workspace_bytes,
        "share_of_error_bound": max(share for share, _ in errors),
        "relative_error": max(norm for _, norm in errors),
        "difference_from_pytorch": max(largest_difference(r, written) for r in results.values()),
        "plan_s": max(plan.seconds for plan in plans.values()),
    }
    if options.verdicts:
        row["verdicts"] = [{"form": name, "plan": plan.verdicts} for name, plan in plans.items()]
    for plan in plans.values():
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
        row["limit_us"] = max(shape.flops / flop_rate, shape.elements * dtype.itemsize / byte_rate)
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
        "training": False,
        "peak_tflops": flop_rate / 1e6,
        "peak_tb_per_s": byte_rate / 1e6,
        **summary_of(shapes, rows),
    }
