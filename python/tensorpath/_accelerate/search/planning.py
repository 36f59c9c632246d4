"""Makes plans ahead of their timing, within the caller's time limit."""

import math
import os
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import torch

from ..operators.convolve import for_other_sizes
from ..operators.problem import plan
from .progress import Progress


class Planner:
    def __init__(self, device: torch.device, seconds: float, progress: Progress) -> None:
        self.device, self.seconds, self.progress = device, seconds, progress
        self.deadline = time.monotonic() + seconds
        self.cut_short = False
        self.refusals: list[str] = []

    def has_time(self) -> bool:
        self.cut_short = self.cut_short or time.monotonic() > self.deadline
        return not self.cut_short

    def make(self, problems: Iterable[str], tuned: bool) -> None:
        """In the order given. A problem that no kernel of ours takes is left without a plan."""
        distinct = list(dict.fromkeys(problems))
        stage = "tuning kernels" if tuned else "preparing kernels"
        if self.device.type != "cuda":
            for text in self.progress.over(stage, distinct, len(distinct)):
                self._make(text)
            return
        if tuned and distinct:
            torch.cuda.empty_cache()  # tuning allocates beside PyTorch
        cores = len(os.sched_getaffinity(0))
        # Tuning compiles on all cores already, but not while it times.
        with ThreadPoolExecutor(2 if tuned else cores) as pool:
            list(self.progress.over(stage, pool.map(self._make, distinct), len(distinct)))

    def make_for_other_sizes(self, problems: Iterable[str]) -> None:
        """Of the convolutions that are kept, so that another size need not wait."""
        unhurried = Planner(self.device, math.inf, self.progress)
        unhurried.make(map(for_other_sizes, problems), tuned=False)
        self.refusals += unhurried.refusals

    def _make(self, text: str) -> None:
        try:
            if self.has_time():
                plan(text, self.device)
        except RuntimeError as refusal:
            self.refusals.append(" ".join(str(refusal).split()))
