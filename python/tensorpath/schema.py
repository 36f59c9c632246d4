"""The parts of results. They have the keys of the JSON as attributes, and its lists as tuples.

Times are microseconds, and what the input cannot tell is None. Later versions may add attributes,
so read these values, and do not make them.
"""

from dataclasses import dataclass
from typing import Literal

Unit = Literal["matrix", "plain", "dla", "communication", "unknown"]
RunsOn = Literal[
    "tensor-cores",
    "cuda-cores",
    "dla",
    "amx",
    "sme",
    "simd",
    "reference",
    "cpu",
    "refused",
    "unknown",
]


@dataclass(frozen=True)
class Device:
    name: str
    compute_capability: str | None
    has_tensor_cores: bool | None


@dataclass(frozen=True)
class _Work:
    launches: int | None
    kernel_us: float | None
    matrix_us: float | None
    plain_us: float | None
    dla_us: float | None
    communication_us: float | None
    unknown_us: float | None


@dataclass(frozen=True)
class Totals(_Work):
    """The units' times add up to `kernel_us`. `missing_us` is for rows absent from a table."""

    missing_us: float | None


@dataclass(frozen=True)
class Process(_Work):
    rank: int | None
    host: str | None
    steps: int | None


@dataclass(frozen=True)
class Range(_Work):
    """An NVTX range, with the ranges inside it."""

    name: str
    calls: int


@dataclass(frozen=True)
class EngineTime:
    """Where a TensorRT engine that may use the DLA spent its time."""

    dla_us: float
    gpu_us: float
    reformat_us: float
    unplaced_us: float


@dataclass(frozen=True)
class MatrixInstruction:
    family: str | None
    inputs: str | None
    accumulator: str | None
    sparse: bool | None
    count: int | None


@dataclass(frozen=True)
class Instructions:
    """Counts of what a kernel's code holds, not of what ran."""

    all: int
    fp16: int
    fp32: int
    fp64: int
    integer: int
    special_function: int


@dataclass(frozen=True)
class Counters:
    """One launch, as `record --counters` measured it. Each use is a share of that unit's peak."""

    memory_bytes: int
    memory_use: float
    tensor_use: float
    fp32_use: float
    fp64_use: float
    bytes_per_load: int


@dataclass(frozen=True)
class MachineCode:
    compute_capability: str | None
    matrix: tuple[MatrixInstruction, ...]
    instructions: Instructions | None
    registers: int | None
    source: str | None
    counters: Counters | None


@dataclass(frozen=True)
class Kernel:
    name: str
    launches: int | None
    time_us: float | None
    unit: Unit
    evidence: str
    machine_code: MachineCode | None
    implementation: str | None


@dataclass(frozen=True)
class Problem:
    """A matmul or convolution whose shape is known."""

    name: str
    shape: str
    type: str | None
    unit: Unit
    calls: int | None
    time_us: float | None


@dataclass(frozen=True)
class Saving:
    """A predicted time, and the range that should hold the true one."""

    low: float
    likely: float
    high: float


@dataclass(frozen=True)
class Budget:
    """Each instant of a step is in one of these."""

    matrix: float
    plain: float
    unknown: float
    communication: float
    copy: float
    host: float
    input: float


@dataclass(frozen=True)
class Phases:
    forward: float
    recomputation: float
    backward: float
    optimizer: float
    other: float


@dataclass(frozen=True)
class ModuleTime:
    """With the modules inside it. `parent` is a position in `Step.modules`, from 0."""

    name: str
    type: str
    parent: int | None
    forward_us: float
    backward_us: float


@dataclass(frozen=True)
class Step:
    """One step on the slowest rank, as without the profiler."""

    count: int
    bounds: Literal["none", "marked", "found"]
    rank: int | None
    traced_us: float
    wall_us: Saving
    timed_steps: int
    budget_us: Budget
    phases_us: Phases
    mfu: float | None
    hfu: float | None
    modules: tuple[ModuleTime, ...]


@dataclass(frozen=True)
class Plan:
    """The step after the best fixes together. `findings` has their positions, from 1."""

    findings: tuple[int, ...]
    wall_us: Saving


@dataclass(frozen=True)
class StepChange:
    before: Step
    after: Step
    saving_us: float
    slowdown_percent: float


@dataclass(frozen=True)
class Place:
    """Where in the program a finding's time goes, in one step."""

    source: str | None
    module: str | None
    op: str | None
    time_us: float


@dataclass(frozen=True)
class FindingOp:
    name: str
    shape: str | None
    type: str | None
    source: str | None
    kernel: str
    calls: int | None
    time_us: float | None
    tflops: float | None
    peak_share: float | None


@dataclass(frozen=True)
class Finding:
    """`saving_us` is kernel time over the whole input, and `wall_saving_us` is for one step.

    A fix that is not `recommended` would not pay now; it saves `later_saving_us` once those of the
    rules in `after` are made. `overlaps` has the positions, from 1, of findings whose savings
    cannot be added to its.
    """

    rule: str
    time_us: float | None
    saving_us: Saving | None
    saving_per_step_us: float | None
    wall_saving_us: Saving | None
    recommended: bool
    after: tuple[str, ...]
    later_saving_us: float | None
    peak_share: float | None
    why: str
    fix: str
    check: str | None
    overlaps: tuple[int, ...]
    places: tuple[Place, ...]
    ops: tuple[FindingOp, ...]


@dataclass(frozen=True)
class Side:
    """The kernel time before or after a change."""

    device: Device | None
    kernel_us: float
    matrix_us: float
    plain_us: float
    dla_us: float
    communication_us: float
    unknown_us: float


@dataclass(frozen=True)
class RuleChanges:
    fixed: tuple[str, ...]
    new: tuple[str, ...]
    remaining: tuple[str, ...]


@dataclass(frozen=True)
class OpCost:
    shape: str | None
    calls: float
    time_us: float
    unit: Unit


@dataclass(frozen=True)
class OpChange:
    name: str
    before: OpCost | None
    after: OpCost | None
    saving_us: float


@dataclass(frozen=True)
class Layer:
    """`reasons` has every condition, and `missed` those that are not met."""

    name: str
    op: str
    shape: str | None
    type: str | None
    runs_on: RunsOn
    reasons: tuple[str, ...]
    missed: tuple[str, ...]
    flops: float | None
    bytes: float | None
    time_us: float | None
    fallback_us: float | None
    implementation: str | None


@dataclass(frozen=True)
class ModelTotals:
    flops: float
    unsized_layers: int


@dataclass(frozen=True)
class DlaPart:
    first: str
    last: str
    share: float


@dataclass(frozen=True)
class DlaSplit:
    subgraphs: int
    crossings: int
    verdict: Literal["use", "use-in-part", "do-not-use"] | None
    parts: tuple[DlaPart, ...]


@dataclass(frozen=True)
class CpuKind:
    kind: str
    type: str | None
    time_us: float
    gflops: float | None
    peak_share: float | None


@dataclass(frozen=True)
class CpuTime:
    cores: int | None
    threads: int | None
    fp32_peak_gflops: float | None
    kinds: tuple[CpuKind, ...]


@dataclass(frozen=True)
class Standing:
    """A model before or after its rewrites."""

    time_us: float | None
    fallbacks: int
    subgraphs: int | None
    crossings: int | None


@dataclass(frozen=True)
class Rewrite:
    rewrite: str
    layers: tuple[str, ...]
    what: str
    gain: str
    before_us: float | None
    after_us: float | None


@dataclass(frozen=True)
class LeftAlone:
    layers: tuple[str, ...]
    why: str


@dataclass(frozen=True)
class Fix:
    """What `check(fix=True)` did. `files` are those that it wrote."""

    files: tuple[str, ...]
    checks: tuple[str, ...]
    checked: str | None
    before: Standing
    after: Standing
    changes: tuple[Rewrite, ...]
    left: tuple[LeftAlone, ...]
    notes: tuple[str, ...]
