"""Runs PyTorch workloads for bench/recording.py, with or without a profiler around it.

usage: worker.py WORKLOADS.py serve | marked NAME... | counted NAME...
"""

import collections
import ctypes
import importlib
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

CUDNN_INFO = 8
Step = Callable[[], object]
WORKLOADS: dict[str, Callable[[], Step]] = {}


def warmed_up(name: str) -> Step:
    torch.cuda.empty_cache()
    step = WORKLOADS[name]()
    for _ in range(3):
        step()
    torch.cuda.synchronize()
    return step


def logs_are_on() -> bool:
    mask, pointer = ctypes.c_uint(), ctypes.c_void_p()
    cudnn = ctypes.CDLL(f"libcudnn.so.{torch.backends.cudnn.version() // 10000}")
    cudnn.cudnnGetCallback(ctypes.byref(mask), ctypes.byref(pointer), ctypes.byref(pointer))
    return mask.value & CUDNN_INFO != 0


def close_window() -> None:
    """Uses up the shape window on tiny matmuls, which is quicker than on the workload."""
    tiny = torch.ones(8, 8, device="cuda")
    while logs_are_on():
        for _ in range(500):
            tiny @ tiny
    torch.cuda.synchronize()


def step_seconds(step: Step) -> float:
    start = time.perf_counter()
    step()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def serve() -> None:
    """Answers each line of input with a line of JSON."""
    step: Step = list
    for line in sys.stdin:
        request, argument = line.split()
        times: list[float] = []
        if request == "load":
            step = list  # frees the last one first
            step = warmed_up(argument)
        elif request == "inside":
            torch.cuda.profiler.stop()
            torch.cuda.profiler.start()  # opens the window
            times = [step_seconds(step) for _ in range(int(argument))]
        else:
            while not times or logs_are_on():
                close_window()
                step_seconds(step)
                times = [step_seconds(step) for _ in range(int(argument))]
        print(json.dumps(times), flush=True)


def marked(names: list[str]) -> None:
    """One step of each, in a range of its name, between cudaProfilerStart and Stop."""
    for name in names:
        step = warmed_up(name)
        with torch.cuda.profiler.profile(), torch.cuda.nvtx.range(name):
            step_seconds(step)
        del step


def counted(names: list[str]) -> None:
    """Prints torch.profiler's launches of each kernel, by workload."""
    launches = {}
    for name in names:
        step = warmed_up(name)
        with torch.profiler.profile() as profile:
            step_seconds(step)
        del step
        launches[name] = collections.Counter(
            event.name()
            for event in profile.profiler.kineto_results.events()
            if event.device_type() == torch.autograd.DeviceType.CUDA
            and not event.is_user_annotation()
            and not event.name().startswith(("Memcpy ", "Memset "))
        )
    print(json.dumps(launches))


def main(file: Path, mode: str, names: list[str]) -> None:
    sys.path.insert(0, str(file.parent))
    WORKLOADS.update(importlib.import_module(file.stem).WORKLOADS)
    if mode == "serve":
        serve()
    else:
        {"marked": marked, "counted": counted}[mode](names)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
