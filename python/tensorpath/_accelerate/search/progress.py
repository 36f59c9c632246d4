"""One line on a terminal, which says how far the search is."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

BAR_WIDTH = 20


class Progress:
    def __init__(self, shown: bool) -> None:
        self._shown = shown
        self._width = 0

    def stage(self, text: str) -> None:
        self._write(f"tensorpath: {text}")

    def over(self, text: str, items: Iterable[Item], count: int) -> Iterator[Item]:
        def show(done: int) -> None:
            bar = "#" * (BAR_WIDTH * done // max(count, 1))
            self.stage(f"{text} [{bar:{BAR_WIDTH}}] {done} of {count}")

        show(0)
        for done, item in enumerate(items, 1):
            yield item
            show(done)

    def _write(self, line: str) -> None:
        if self._shown:
            print(f"\r{line:{self._width}}", end="" if line else "\r", file=sys.stderr, flush=True)
            self._width = len(line)


@contextlib.contextmanager
def progress_line(wanted: bool) -> Iterator[Progress]:
    """A log file gets none, and a terminal has it erased at the end."""
    progress = Progress(wanted and sys.stderr is not None and sys.stderr.isatty())
    try:
        yield progress
    finally:
        progress._write("")
