"""The process's convolution plans."""

import os
import threading
from collections.abc import Callable, Hashable

from tensorpath import _native

_MOST_HOST_PLANS = 256


class _Plans:
    def __init__(self) -> None:
        self._host: dict[Hashable, _native.Plan] = {}
        # A plan owns its kernels, which queued work or a CUDA graph may need at any later time.
        self._gpu: dict[Hashable, _native.Plan] = {}
        # Candidates that were timed at once would disturb each other.
        self._planning = threading.Lock()
        self._threads_lost = False
        os.register_at_fork(after_in_child=self._forked)

    def get(
        self, key: Hashable, gpu: int | None, make: Callable[[int], _native.Plan]
    ) -> _native.Plan:
        """`make` is given a number of threads, or 0 for OpenMP's."""
        plans = self._host if gpu is None else self._gpu
        # That number is the calling thread's, and torch.set_num_threads() changes it.
        whole_key = (key, gpu, _native.openmp_threads() if gpu is None else 0)
        if plan := plans.get(whole_key):
            return plan
        with self._planning:
            plan = plans.get(whole_key) or make(1 if self._threads_lost else 0)
            plans[whole_key] = plan
            if len(self._host) > _MOST_HOST_PLANS:
                del self._host[next(iter(self._host))]
            return plan

    def _forked(self) -> None:
        # GNU OpenMP would wait for ever for the threads that the parent had.
        self._threads_lost |= bool(self._host) or self._planning.locked()
        self._host.clear()
        self._planning = threading.Lock()


PLANS = _Plans()
