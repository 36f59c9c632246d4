from collections.abc import Sequence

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
    def scratch_bytes(self) -> int: ...
    @property
    def implementation(self) -> str: ...
    def for_other_sizes(self) -> OtherSizes: ...
    def run(
        self,
        first: int,
        second: int,
        bias: int,
        residual: int,
        cached: int,
        result: int,
        scratch: int,
        stream: int,
        /,
    ) -> None: ...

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
    def workspace_bytes(self, batch: int, pixels: int, /) -> int: ...
    def run(
        self,
        input: int,
        output_gradient: int,
        scale: int,
        shift: int,
        result: int,
        statistics: int,
        channel_sums: int,
        workspace: int,
        epsilon: float,
        slope: float,
        batch: int,
        pixels: int,
        stream: int,
        /,
    ) -> None: ...

class Resize:
    def __init__(self, from_width: int, to_width: int, type: int, /) -> None: ...
    def run(self, input: int, result: int, rows: int, stream: int, /) -> None: ...

class Fold:
    def __init__(self, type: int, /) -> None: ...
    def run(
        self,
        weights: int,
        bias: int,
        mean: int,
        variance: int,
        scale: int,
        shift: int,
        folded_weights: int,
        folded_bias: int,
        outputs: int,
        inputs: int,
        taps: int,
        channels_last: bool,
        epsilon: float,
        wide_weights: bool,
        wide_norm: bool,
        stream: int,
        /,
    ) -> None: ...

class PixelNorm:
    def __init__(self, channels: int, type: int, /) -> None: ...
    def run(
        self,
        input: int,
        scale: int,
        shift: int,
        result: int,
        pixels: int,
        share: float,
        epsilon: float,
        least: float,
        factor: float,
        slope: float,
        silu: bool,
        stream: int,
        /,
    ) -> None: ...

def register_convolve(torch_module: str, /) -> None: ...
def may_repeat(
    convolution: Convolution, sizes: Sequence[int], strides: Sequence[int], /
) -> None: ...
def has_failed(error: str, /) -> None: ...
def padded(features: int, element_bytes: int, /) -> int: ...
def cpu_name() -> str: ...
def find_in_cache(key: str, /) -> str | None: ...
def keep_in_cache(key: str, value: str, /) -> None: ...
