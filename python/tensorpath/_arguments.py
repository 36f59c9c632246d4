"""Checks of arguments, whose errors name the argument."""

import contextlib
import numbers
import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tensorpath._errors import Error, InputError

StrPath = str | os.PathLike[str]
Paths = StrPath | Iterable[StrPath]

# Whole phrases, since a message may also quote a file's name, or another tool's flags.
_FOR_FLAGS = {
    "--shape INPUT=2x3x... or --shape DIMENSION=2": (
        'shapes={"INPUT": (2, 3, ...)} or shapes={"DIMENSION": 2}'
    ),
    "--shape is for": "shapes= is for",
    "--steps is for": "steps= is for",
    "--sweep and --shape need": "sweep= and shapes= need",
    "--sweep tries": "sweep= tries",
    "as in --device ": "as in device=",
    "with --device": "with device=",
    "pass --device": "pass device=",
    "--device names": "device= names",
}


@contextlib.contextmanager
def named_as_keywords() -> Iterator[None]:
    """The library's errors name the command's flags."""
    try:
        yield
    except Error as error:
        message = str(error)
        for flags, keywords in _FOR_FLAGS.items():
            message = message.replace(flags, keywords)
        error.args = (message,)
        raise


def wrong_type(name: str, wanted: str, value: object) -> TypeError:
    return TypeError(f"{name} must be {wanted}, not {type(value).__name__}")


def path(name: str, value: object) -> bytes:
    if not isinstance(value, str | bytes | os.PathLike):
        raise wrong_type(name, "a path", value)
    encoded = os.fsencode(value)
    if not encoded or b"\0" in encoded:
        raise InputError(f"{name} is not a path: {value!r}")
    return encoded


def paths(name: str, value: object) -> list[bytes]:
    if isinstance(value, str | bytes | os.PathLike):
        return [path(name, value)]
    if not isinstance(value, Iterable) or hasattr(value, "read"):
        raise wrong_type(name, "a path or several", value)
    return [path(f"each of {name}", item) for item in value]


def text(name: str, value: object) -> str:
    """None is the empty text, which the library takes as its default."""
    if value is not None and not isinstance(value, str):
        raise wrong_type(name, "a str", value)
    return (value or "").encode(errors="replace").decode()


def texts(name: str, value: object) -> list[str]:
    if isinstance(value, str):
        return [text(name, value)]
    if not isinstance(value, Iterable):
        raise wrong_type(name, "a str or several", value)
    return [text(f"each of {name}", item) for item in value]


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise wrong_type(name, "True or False", value)
    return value


def number(name: str, value: object) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise wrong_type(name, "a number", value)
    return float(value)


def integer(name: str, value: Any, least: int, most: int = 1 << 40) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise wrong_type(name, "an int", value)
    whole = operator.index(value)
    if not least <= whole <= most:
        raise InputError(f"{name} is {whole}, but must be from {least} to {most}")
    return whole


def integers(name: str, value: object, least: int) -> tuple[int, ...]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (integer(name, value, least),)
    found = tuple(integer(name, item, least) for item in value)
    if not found:
        raise InputError(f"{name} is empty")
    return found


def items(name: str, value: object) -> list[tuple[Any, object]]:
    """None is the empty dict."""
    if value is not None and not isinstance(value, Mapping):
        raise wrong_type(name, "a dict", value)
    return list((value or {}).items())


def shapes(value: object) -> list[str]:
    sizes = {name: integers(name, shape, 1) for name, shape in items("shapes", value)}
    return texts("shapes", (f"{name}={'x'.join(map(str, dims))}" for name, dims in sizes.items()))
