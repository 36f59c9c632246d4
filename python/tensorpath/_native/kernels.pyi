from collections.abc import Sequence

class Launch:
    @property
    def scratch_bytes(self) -> int: ...
    def run(self, addresses: Sequence[int], stream: int, /) -> None: ...

class Convolution:
    def __init__(
        self,
        input: Sequence[int],
        output: Sequence[int],
        kernel: Sequence[int],
        stride: Sequence[int],
        dilation: Sequence[int],
        padding: Sequence[int],
        padding_after: Sequence[int],
        output_padding: Sequence[int],
        groups: int,
        transposed: bool,
        type: int,
        channels_last: bool,
        bias: bool,
        relu: bool,
        cached_frames: int,
        before: tuple[int, float],
        upsampling: Sequence[int],
        residual: bool,
        after: tuple[int, float],
        direction: int,
        tuned: bool,
        threads: int,
        /,
    ) -> None: ...
    @property
    def implementation(self) -> str: ...
    def for_other_sizes(self) -> OtherSizes: ...
    def launch(self) -> Launch: ...

class OtherSizes:
    def at(self, input: Sequence[int], output: Sequence[int], /) -> Convolution | None: ...

class Normalization:
    def __init__(
        self,
        batch: int,
        channels: int,
        pixels: int,
        groups: int,
        type: int,
        channels_last: bool,
        wide_output: bool,
        activation: int,
        backward: bool,
        /,
    ) -> None: ...
    def launch(self, epsilon: float, slope: float, batch: int, pixels: int, /) -> Launch: ...

class Resize:
    def __init__(self, from_width: int, to_width: int, type: int, /) -> None: ...
    def launch(self, rows: int, /) -> Launch: ...

class Fold:
    def __init__(self, type: int, /) -> None: ...
    def launch(
        self,
        outputs: int,
        inputs: int,
        taps: int,
        channels_last: bool,
        epsilon: float,
        wide_weights: bool,
        wide_norm: bool,
        /,
    ) -> Launch: ...

class PixelNorm:
    def __init__(self, channels: int, type: int, /) -> None: ...
    def launch(
        self,
        pixels: int,
        share: float,
        epsilon: float,
        least: float,
        factor: float,
        slope: float,
        silu: bool,
        /,
    ) -> Launch: ...

def register_operator(
    torch_module: str,
    name: str,
    argument_types: Sequence[int],
    results: int,
    dispatch_keys: Sequence[str],
    /,
) -> None: ...
def may_repeat(launch: Launch, /) -> None: ...
def has_failed(error: str, /) -> None: ...
def padded(features: int, element_bytes: int, /) -> int: ...
def cpu_name() -> str: ...
def find_in_cache(key: str, /) -> str | None: ...
def keep_in_cache(key: str, value: str, /) -> None: ...
