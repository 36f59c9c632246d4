"""The benchmark's layers: reading them, and the forms that both sides may choose from."""

import csv
import io
import math
import sys
from dataclasses import dataclass, replace
from pathlib import Path

COLUMNS = [
    "name",
    "batch",
    "in_channels",
    "out_channels",
    "input",
    "kernel",
    "stride",
    "dilation",
    "groups",
    "padding",
]
Sizes = tuple[int, ...]


class BadShapes(Exception):
    pass


@dataclass(frozen=True)
class Shape:
    name: str
    batch: int
    in_channels: int
    out_channels: int
    groups: int
    input: Sizes
    kernel: Sizes
    stride: Sizes
    dilation: Sizes
    padding: Sizes

    @property
    def output(self) -> Sizes:
        axes = zip(self.input, self.kernel, self.stride, self.dilation, self.padding, strict=True)
        return tuple((size + 2 * p - d * (k - 1) - 1) // s + 1 for size, k, s, d, p in axes)

    @property
    def weights(self) -> Sizes:
        return (self.out_channels, self.in_channels // self.groups, *self.kernel)

    @property
    def flops(self) -> int:
        return 2 * self.batch * math.prod(self.output) * math.prod(self.weights)

    @property
    def elements(self) -> int:
        inputs = self.in_channels * math.prod(self.input)
        outputs = self.out_channels * math.prod(self.output)
        return self.batch * (inputs + outputs) + math.prod(self.weights)

    @property
    def depthwise(self) -> bool:
        return 1 < self.groups == self.in_channels

    @property
    def dense_3d(self) -> bool:
        return len(self.input) == 3 and self.groups == 1


@dataclass(frozen=True)
class Form:
    """A layer with its tensors laid out one way, and perhaps with channels of zeros added."""

    name: str
    shape: Shape

    @property
    def channels_last(self) -> bool:
        return self.name != "first"


def forms_of(shape: Shape) -> list[Form]:
    def padded(channels: int) -> int:
        return -(-channels // 8) * 8

    wider = replace(
        shape, in_channels=padded(shape.in_channels), out_channels=padded(shape.out_channels)
    )
    options = {"last": shape}
    if shape.groups == 1:
        options["last+pad"] = wider
        options["last+pad-out"] = replace(shape, out_channels=wider.out_channels)
    elif shape.depthwise and shape.in_channels == shape.out_channels:
        options["last+pad"] = replace(wider, groups=wider.in_channels)
    distinct = {option: name for name, option in reversed(options.items())}
    return [Form("first", shape), *(Form(name, option) for option, name in distinct.items())]


def parse_row(row: dict[str, str]) -> Shape:
    def sizes(column: str, rank: int | None, least: int = 1) -> Sizes:
        parts = row[column].lower().replace("\N{MULTIPLICATION SIGN}", "x").split("x")
        parts = [part.strip().removesuffix(".0") for part in parts]
        if not all(p.isdecimal() and len(p) <= 12 and int(p) >= least for p in parts):
            raise BadShapes(f"{column} is {row[column][:40]!r}, not whole numbers from {least} on")
        if len(parts) not in ((1, 2, 3) if rank is None else (1, rank)):
            raise BadShapes(f"{column} has {len(parts)} sizes")
        return tuple(map(int, parts * (rank if rank and len(parts) == 1 else 1)))

    size = sizes("input", None)
    kernel, stride, dilation = (sizes(name, len(size)) for name in ("kernel", "stride", "dilation"))
    if row["padding"].lower() == "same":
        padding = tuple(d * (k // 2) for k, d in zip(kernel, dilation, strict=True))
    elif row["padding"].lower() == "valid":
        padding = (0,) * len(size)
    else:
        padding = sizes("padding", len(size), least=0)
    batch, inputs, outputs, groups = (
        sizes(name, 1)[0] for name in ("batch", "in_channels", "out_channels", "groups")
    )
    shape = Shape(
        row["name"], batch, inputs, outputs, groups, size, kernel, stride, dilation, padding
    )
    if inputs % groups or outputs % groups:
        raise BadShapes(f"{groups} groups do not divide the channels")
    if min(shape.output) < 1:
        raise BadShapes("the kernel is larger than the padded input")
    return shape


def read_shapes(path: Path) -> list[Shape]:
    try:
        data = path.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        delimiter = max(",;\t", key=text.count)
        table = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
        lines = [(table.line_num, [cell.strip() for cell in cells]) for cells in table]
    except (OSError, UnicodeError, csv.Error) as error:
        raise BadShapes(f"cannot read {path}: {error}") from error
    lines = [(number, cells) for number, cells in lines if any(cells)]
    # Titles, comments and fences may stand around the table.
    lines = [line for line in lines if not line[1][0].startswith(("#", "```"))]
    named = [i for i, (_, cells) in enumerate(lines) if "kernel" in map(str.lower, cells)]
    lines = lines[named[0] if named else 0 :]
    header = [cell.lower().replace(" ", "_") for cell in lines[0][1]] if lines else []
    if unclear := [name for name in COLUMNS if header.count(name) != 1]:
        raise BadShapes(f"{path} needs one column each of {', '.join(unclear)}")
    if ignored := [name for name in header if name and name not in COLUMNS]:
        print(f"tensorpath: warning: ignoring the columns {ignored}", file=sys.stderr)
    shapes = []
    for number, cells in lines[1:]:
        try:
            if any(cells[len(header) :]):
                raise BadShapes("there are more cells than columns")
            shapes.append(parse_row(dict(zip(header, cells + [""] * len(header), strict=False))))
        except BadShapes as error:
            raise BadShapes(f"{path}, line {number}: {error}") from error
    if not shapes:
        raise BadShapes(f"{path} has no shapes")
    return shapes
