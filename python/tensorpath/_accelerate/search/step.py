"""Runs the user's model on the example, and leaves no trace of that."""

import contextlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from .. import structure
from ..layers.call import autocast_dtype
from ..layers.transforms import OwnMode
from ..occasion import Occasion, occasion_of
from .state import SavedState, seeded

RANDOM_PERIOD = 262_139  # a prime, so that no axis lines up with it


@contextlib.contextmanager
def pass_under(device: torch.device, autocast: torch.dtype | None, grad: bool) -> Iterator[None]:
    try:
        with (
            torch.autocast(device.type, autocast, enabled=autocast is not None),
            torch.set_grad_enabled(grad),
        ):
            yield
    finally:
        # Inside the caller's autocast, casts of the weights would outlive this pass.
        torch.clear_autocast_cache()


def random_like(tensor: Tensor, scale: float = 1.0) -> Tensor:
    generator = torch.Generator(tensor.device).manual_seed(0)
    result = torch.empty_like(tensor)
    if result.is_cuda or result.numel() <= RANDOM_PERIOD:
        return result.normal_(0, scale, generator=generator)
    # A CPU draws on one thread, which can take longer than the layer does.
    period = result.new_empty(RANDOM_PERIOD).normal_(0, scale, generator=generator)
    for part in torch.split(result.as_strided((result.numel(),), (1,)), RANDOM_PERIOD):
        part.copy_(period[: len(part)])
    return result


def output_gradient(output: Tensor) -> Tensor:
    """Random, and of a size at which fp16 gradients neither overflow nor vanish."""
    return random_like(output, max(output.numel(), 1) ** -0.25)


class _WithoutDropout(OwnMode):
    """Dropout draws its mask in memory order, so two layouts could not be compared."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is functional.dropout:
            return args[0]
        return func(*args, **kwargs or {})


class Results(NamedTuple):
    outputs: list[Tensor]
    gradients: list[Tensor]


class Step:
    """A forward pass, and in training a backward pass, as the caller's context would run them."""

    def __init__(self, model: nn.Module, example: object) -> None:
        self.model = model
        self.example: tuple[Sequence[Any], dict[str, Any]]
        if isinstance(example, Mapping):
            self.example = (), dict(example)
        else:
            self.example = example if type(example) is tuple else (example,), {}
        tensors = [*model.parameters(), *structure.tensors_in(self.example)]
        self.device = _device_of(tensors)
        self.autocast = autocast_dtype(self.device.type)
        self.training = (
            model.training and torch.is_grad_enabled() and any(t.requires_grad for t in tensors)
        )
        self._inputs = self._copy_of_example()
        self._output_gradients: dict[tuple[torch.Size, torch.dtype], Tensor] = {}
        self._saved = SavedState(model, self.example)
        self._accumulates: bool | None = None
        self._other_mode: bool | None = None

    def occasion(self) -> tuple[Occasion, int]:
        with pass_under(self.device, self.autocast, self.training):
            return occasion_of(self.device.type, self.example)

    def __call__(self) -> None:
        self._run(self._inputs, contextlib.nullcontext(), compared=False)

    def rewind(self) -> None:
        """Puts back whatever running the model has changed."""
        self._saved.restore()
        if self._other_mode is not None:
            # Not through train(), with which some layers rewrite their weights.
            for module in self.model.modules():
                module.training = self._other_mode

    def results(
        self,
        add_hooks: Callable[[], Iterable[contextlib.AbstractContextManager[Any]]] = tuple,
        keep_dropout: bool = False,
    ) -> Results:
        """The same on each call, unless the model was changed. The hooks last for this one."""
        self.rewind()
        with contextlib.ExitStack() as hooks, seeded(self.device):
            for hook in add_hooks():
                hooks.enter_context(hook)
            mode = contextlib.nullcontext() if keep_dropout else _WithoutDropout()
            return self._run(self._copy_of_example(), mode, compared=True)

    def draws_random_numbers(self) -> bool:
        def states() -> list[Tensor]:
            on_gpu = [torch.cuda.get_rng_state(self.device)] if self.device.type == "cuda" else []
            return [torch.get_rng_state(), *on_gpu]

        before = states()
        self()
        return not all(map(torch.equal, before, states()))

    def strided_leftovers(self) -> int:
        """How many of the tensors that the last run left in the state are not contiguous."""
        return sum(not tensor.is_contiguous() for tensor in self._saved.new_tensors())

    @contextlib.contextmanager
    def in_the_other_mode(self) -> Iterator[None]:
        """Of train() and eval(). A step is then a forward pass alone."""
        self.rewind()
        trains, self._other_mode, self.training = self.training, not self.model.training, False
        try:
            yield
        finally:
            self.training, self._other_mode = trains, None
            self.rewind()

    @contextlib.contextmanager
    def undone_afterwards(self) -> Iterator[None]:
        gradients = [(parameter, parameter.grad) for parameter in self.model.parameters()]
        try:
            for parameter, _ in gradients:
                parameter.grad = None
            with (
                seeded(self.device),
                torch.autocast(self.device.type, enabled=False),
                torch.cuda.device(self.device if self.device.type == "cuda" else -1),
                warnings.catch_warnings(),
            ):
                # These are about how we run the model, and not about how its owner does.
                warnings.filterwarnings("ignore", "Attempting to run cuBLAS|None of the inputs")
                warnings.filterwarnings("ignore", "tensorpath.accelerate did not time")
                yield
        finally:
            self.rewind()
            for parameter, gradient in gradients:
                parameter.grad = gradient

    def _copy_of_example(self) -> Any:
        """The model may write to its inputs."""
        return structure.map_tensors(
            lambda t: t.detach().clone().requires_grad_(t.requires_grad), self.example
        )

    def _run(
        self, inputs: Any, mode: contextlib.AbstractContextManager[Any], compared: bool
    ) -> Results:
        args, kwargs = inputs
        with pass_under(self.device, self.autocast, self.training), mode:
            returned = self.model(*args, **kwargs)
        outputs = list(filter(torch.is_floating_point, structure.tensors_in(returned)))
        if not outputs and self._other_mode is None:
            raise TypeError(
                "the model must return floating-point tensors, alone or in tuples, lists, "
                "dictionaries or dataclasses, so that its results can be compared"
            )
        roots = [output for output in outputs if output.requires_grad]
        roots = [root for root in roots if root.dim() == 0] or roots  # its own loss, if it has one
        leaves = [*self.model.parameters(), *structure.tensors_in(inputs)]
        leaves = [leaf for leaf in leaves if leaf.requires_grad]
        gradients = self._gradients(roots, leaves) if roots and self.training else []
        if compared:
            outputs += filter(torch.is_floating_point, structure.hidden_tensors_in(returned))
        return Results([output.detach() for output in outputs], gradients)

    def _gradients(self, roots: list[Tensor], leaves: list[Tensor]) -> list[Tensor]:
        seeds = []
        for root in roots:
            key = root.shape, root.dtype
            if key not in self._output_gradients:
                self._output_gradients[key] = output_gradient(root.new_empty(root.shape))
            seeds.append(self._output_gradients[key])
        found: Sequence[Tensor | None]
        # backward() also fires the hooks of DDP and of fused optimisers, so it is the last resort.
        if self._accumulates is None:
            self._accumulates = _has_reentrant_checkpoint(roots)
        if self._accumulates:
            torch.autograd.backward(roots, seeds)
            found = [leaf.grad for leaf in leaves]
            for leaf in leaves:
                leaf.grad = None
        else:
            found = torch.autograd.grad(roots, leaves, seeds, allow_unused=True)
        return [gradient for gradient in found if gradient is not None]


def _has_reentrant_checkpoint(roots: Sequence[Tensor]) -> bool:
    waiting, seen = [root.grad_fn for root in roots], set()
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [following for following, _ in node.next_functions]
    return any(node.name() == "CheckpointFunctionBackward" for node in seen)


def _device_of(tensors: Sequence[Tensor]) -> torch.device:
    devices = {tensor.device for tensor in tensors}
    others = sorted(devices - {torch.device("cpu")}, key=str)
    if len(others) > 1 or any(device.type != "cuda" for device in others):
        raise ValueError(
            "the model and its example must be on the CPU or one CUDA device, "
            f"not on {', '.join(map(str, others))}"
        )
    return others[0] if others else torch.device("cpu")
