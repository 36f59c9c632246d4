"""Has an executor's workers reduce a job's files to summaries, for the library to merge."""

import collections
import concurrent.futures
import contextlib
import os
import socket
import uuid
from collections.abc import Generator, Iterator

from tensorpath import _arguments, _native
from tensorpath._errors import InputError

# A file's path as the user gave it, and its real path.
File = tuple[bytes, bytes]

# A task classifies each kernel name once, and so is cheaper with several ranks in it. But there
# must be tasks enough for a large cluster, and not so many at once that their results fill memory.
_MOST_FILES_IN_A_TASK = 8
_MOST_TASKS_AT_ONCE = 512


@contextlib.contextmanager
def summarizer(executor: concurrent.futures.Executor | None) -> Iterator["_native.Summarizer"]:
    """At its end, it cancels the tasks whose results were not taken."""
    if executor is None:
        yield None
        return
    if not callable(getattr(executor, "submit", None)):
        raise _arguments.wrong_type("executor", "a concurrent.futures.Executor", executor)
    with contextlib.ExitStack() as stack:
        yield lambda files, timeline: stack.enter_context(
            contextlib.closing(_summaries(executor, files, timeline))
        )


def _summaries(
    executor: concurrent.futures.Executor, files: list[File], timeline: bool
) -> Generator[bytes | str, None, None]:
    size = min(1 + len(files) // 128, _MOST_FILES_IN_A_TASK)
    # Dask takes tasks with equal arguments for one, but the files may have changed since.
    call = uuid.uuid4().hex
    pending: collections.deque[concurrent.futures.Future[list[bytes | str]]] = collections.deque()
    try:
        for first in range(0, len(files), size):
            if len(pending) == _MOST_TASKS_AT_ONCE:
                yield from pending.popleft().result()
            batch = files[first : first + size]
            pending.append(executor.submit(summarize_files, batch, timeline, call))
        while pending:
            yield from pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def summarize_files(files: list[File], timeline: bool, _call: str) -> list[bytes | str]:
    """Runs on a worker."""
    for _, place in files:
        # As a mere warning, this would leave a report of whichever ranks the workers could see.
        if not os.path.exists(place):
            raise InputError(
                f"{os.fsdecode(place)!r} is not there for the worker on {socket.gethostname()}; "
                "the workers need the files at the same paths"
            )
    return _native.summarize_files(files, timeline)
