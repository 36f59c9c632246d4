import concurrent.futures
import ctypes
import functools
import os
import random as draws
import signal
import sys
import threading
import time

import numpy
import pytest
import tensorpath
import torch
from convolution_cases import CASES, assert_close, check_all_passes, random, reference
from tensorpath import Convolution, InputError, convolve

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")

untimed = functools.partial(Convolution, tuning="none")
X, WEIGHT, BIAS = random((2, 4, 9, 9)), random((6, 4, 3, 3)), random((6,))


class Foreign:
    """An array of a library that tensorpath does not know, and from before DLPack 1."""

    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, stream=None):
        capsule = self.array.__dlpack__()
        pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = pointer_in(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        (ctypes.c_int32 * 2).from_address(tensor + 8)[:] = self.device
        return capsule


class WithNamespace(Foreign):
    def __array_namespace__(self):
        return self

    def from_dlpack(self, array):
        return WithNamespace(torch.from_dlpack(array))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("case", CASES)
def test_every_pass_agrees_with_pytorch(case, dtype, channels_last):
    check_all_passes(untimed, case, dtype=dtype, channels_last=channels_last)


def test_numpy_in_and_out():
    x = X.numpy().copy()
    x.flags.writeable = False
    result = convolve(x, WEIGHT.numpy(), BIAS.numpy(), padding=1, relu=True)
    assert type(result) is numpy.ndarray
    assert result.flags.writeable and result.flags.c_contiguous
    assert_close(torch.from_numpy(result), reference(X, WEIGHT, BIAS, padding=1, relu=True))


def test_shapes_with_the_channels_last():
    x, weight = X.movedim(1, -1), WEIGHT.movedim(1, -1)
    expected = reference(X, WEIGHT, BIAS).movedim(1, -1)
    assert_close(convolve(x, weight, BIAS, channels_last=True), expected)
    result = convolve(x.contiguous(), weight.contiguous(), BIAS, channels_last=True)
    assert result.is_contiguous()
    assert_close(result, expected)


def test_padding_can_differ_after():
    padded = torch.nn.functional.pad(X, (0, 3, 1, 0))
    assert_close(
        untimed(padding=(1, 0), padding_after=(0, 3))(X, WEIGHT), reference(padded, WEIGHT)
    )


def test_other_libraries_get_their_own_kind_of_array():
    result = convolve(WithNamespace(X), WEIGHT.numpy())
    assert isinstance(result, WithNamespace)
    assert_close(result.array, reference(X, WEIGHT))
    assert_close(torch.from_dlpack(convolve(Foreign(X), Foreign(WEIGHT))), reference(X, WEIGHT))


def test_jax_on_the_cpu():
    jax = pytest.importorskip("jax")
    arrays = [jax.device_put(t.numpy(), jax.devices("cpu")[0]) for t in (X, WEIGHT, BIAS)]
    result = convolve(*arrays)
    assert isinstance(result, jax.Array)
    assert_close(torch.tensor(numpy.asarray(result)), reference(X, WEIGHT, BIAS))
    with pytest.raises(TypeError):
        jax.jit(convolve)(*arrays)


def test_a_plan_is_reused_and_its_weights_are_not(monkeypatch, tmp_path):
    monkeypatch.setenv("TENSORPATH_CACHE", str(tmp_path))
    weight = WEIGHT.clone()
    table = Convolution(padding=3).explain(X, weight)
    assert table.count("chosen") == 1
    convolve(X, weight, padding=3)
    for entry in [path for path in tmp_path.rglob("*") if path.is_file()]:
        entry.unlink()
    weight.mul_(-2)
    assert_close(convolve(X, weight, padding=[3]), reference(X, weight, padding=3))
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_parameters_need_no_grad():
    weight = torch.nn.Parameter(WEIGHT)
    with pytest.raises(InputError, match="weight requires a gradient"):
        convolve(X, weight)
    with torch.no_grad():
        assert_close(convolve(X, weight), reference(X, WEIGHT))


def test_a_lazily_negated_tensor_has_its_sign():
    assert_close(convolve(X._neg_view(), WEIGHT), reference(-X, WEIGHT))


def test_threads_share_a_plan():
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda scale: convolve(X * scale, WEIGHT, stride=2), range(1, 17)))
    for scale, result in enumerate(results, 1):
        assert_close(result, scale * reference(X, WEIGHT, stride=2))


def test_other_threads_run_meanwhile():
    layer = untimed(padding=1)
    arrays = random((1, 16, 96, 96)).numpy(), random((16, 16, 3, 3)).numpy()
    layer(*arrays)
    calls = []
    main = threading.get_ident()

    def watch():
        while "run" not in calls and "end" not in calls:
            frame = sys._current_frames()[main]
            calls.append(frame.f_code.co_name if "packed" in frame.f_locals else "")
            time.sleep(0.0005)

    # With no forced switches, the watcher runs only where the GIL is given up.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    watcher = threading.Thread(target=watch)
    try:
        watcher.start()
        deadline = time.monotonic() + 20
        while "run" not in calls and time.monotonic() < deadline:
            layer(*arrays)
    finally:
        calls.append("end")
        watcher.join()
        sys.setswitchinterval(interval)
    assert "run" in calls


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_does_not_hang():
    layer, arrays = untimed(), (random((4, 8, 40, 40)).numpy(), random((8, 8, 3, 3)).numpy())
    expected = layer(*arrays)
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            os._exit(0 if numpy.allclose(layer(*arrays), expected, atol=1e-3) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def misaligned(tensor):
    return numpy.frombuffer(bytearray(4 * tensor.numel() + 1), "f4", offset=1).reshape(tensor.shape)


def without_storage(tensor):
    view = tensor.repeat(2, 1, 1, 1)[len(tensor) :]
    view.untyped_storage().resize_(0)
    return view


class Lying(Foreign):
    def __dlpack__(self):
        return self.array


REFUSALS = [
    (lambda: {"input": X.tolist()}, TypeError, "input must be an array with DLPack.*not list"),
    (lambda: {"weight": None}, TypeError, "weight must be an array.*not NoneType"),
    (lambda: {"input": torch.Tensor}, TypeError, "input must be an array"),
    (lambda: {"input": Lying("text")}, TypeError, "input cannot be read.*no unused DLPack capsule"),
    (lambda: {"input": X.to_sparse()}, TypeError, "input cannot be read through DLPack"),
    (lambda: {"input": X.numpy().astype(">f4")}, TypeError, "input cannot be read"),
    (lambda: {"input": X.numpy().astype(object)}, TypeError, "input cannot be read"),
    (lambda: {"weight": WEIGHT.half()}, TypeError, "input is float32, but weight is float16"),
    (lambda: {"bias": BIAS.int()}, TypeError, "input is float32, but bias is int32"),
    (lambda: {"input": X.double(), "weight": WEIGHT.double()}, TypeError, "float64, but the CPU"),
    (lambda: {"input": X.half(), "weight": WEIGHT.half()}, TypeError, "float16, but the CPU"),
    (lambda: {"input": X.to("meta")}, TypeError, "input has no device that DLPack knows"),
    (lambda: {"input": Foreign(X, (10, 0))}, InputError, "input is on a device of ROCm"),
    (lambda: {"weight": Foreign(WEIGHT, (2, 1))}, InputError, "the CPU, but weight on GPU 1"),
    (lambda: {"input": Lying(Foreign(X, (2, 0)).__dlpack__())}, InputError, "not on the device"),
    (lambda: {"input": without_storage(X)}, InputError, "input has no data"),
    (lambda: {"input": X[:0]}, InputError, "input is empty"),
    (lambda: {"input": X[0, 0]}, InputError, r"input has the shape \(9, 9\), but needs a batch"),
    (lambda: {"weight": WEIGHT[0]}, InputError, "weight has 3 axes, but input has 4"),
    (lambda: {"weight": random((6, 5, 3, 3))}, InputError, "input has 4 channels, .* takes 5"),
    (lambda: {"weight": random((6, 4, 3, 10))}, InputError, "the kernel spans 10"),
    (lambda: {"weight": random((5, 2, 3, 3)), "groups": 2}, InputError, "must divide"),
    (lambda: {"bias": BIAS[:5]}, InputError, r"bias has the shape \(5,\), not \(6,\)"),
    (lambda: {"bias": BIAS[0]}, InputError, r"bias has the shape \(\), not"),
    (lambda: {"bias": BIAS[:1].expand(6)}, InputError, "bias has gaps"),
    (lambda: {"input": X[..., ::2]}, InputError, "input has the strides .* contiguous copy"),
    (lambda: {"input": X.numpy()[::-1]}, InputError, "input has the strides"),
    (lambda: {"input": X[:1].expand(2, -1, -1, -1)}, InputError, "input has the strides"),
    (
        lambda: {"input": random(X.shape, channels_last=True)},
        InputError,
        "input is channels-last in memory, but weight is channels-first",
    ),
    (lambda: {"input": misaligned(X)}, InputError, "input is not aligned to 4 bytes"),
    (lambda: {"stride": 0}, InputError, "stride is 0"),
    (lambda: {"stride": 1.5}, TypeError, "stride must be an int, not float"),
    (lambda: {"stride": ()}, InputError, "stride is empty"),
    (lambda: {"dilation": (1, 1, 1)}, InputError, "dilation has 3 entries"),
    (lambda: {"padding": 10**30}, InputError, "padding is 1000"),
    (lambda: {"padding": 10**9}, InputError, r"more than 2\^40 elements"),
    (lambda: {"padding": "full"}, InputError, "padding is 'full'"),
    (lambda: {"padding": "same", "stride": 2}, InputError, "needs a stride of 1"),
    (lambda: {"relu": "no"}, TypeError, "relu must be True or False"),
]


@pytest.mark.parametrize(("change", "kind", "words"), REFUSALS, ids=[row[2] for row in REFUSALS])
def test_what_is_wrong_is_named(change, kind, words):
    with pytest.raises(kind, match=words):
        convolve(**{"input": X, "weight": WEIGHT} | change())


def test_what_is_wrong_with_a_gradient_is_named():
    incoming = random((2, 6, 7, 7))
    with pytest.raises(InputError, match=r"output_gradient has the shape .*, not \(2, 6, 8, 7\)"):
        Convolution().input_gradient(incoming, WEIGHT, (2, 4, 10, 9))
    with pytest.raises(InputError, match=r"output_gradient has the shape .*, not \(2, 7, 7, 7\)"):
        Convolution().weight_gradient(X, incoming, (7, 4, 3, 3))
    with pytest.raises(InputError, match="mask output_gradient by the ReLU"):
        Convolution(relu=True).input_gradient(incoming, WEIGHT, X.shape)


@pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="this machine has a GPU")
def test_gpu_tensors_without_a_gpu():
    with pytest.raises(tensorpath.HardwareError, match="NVIDIA GPU"):
        convolve(Foreign(X.half(), (2, 0)), Foreign(WEIGHT.half(), (2, 0)))
    with pytest.raises(TypeError, match="allow that with tf32=True"):
        convolve(Foreign(X, (2, 0)), Foreign(WEIGHT, (2, 0)))


def test_random_calls_are_right_or_refused():
    draw = draws.Random(1)

    def tensor(shape):
        wrong = [size + (draw.random() < 0.05) for size in shape]
        made = random(wrong, channels_last=draw.random() < 0.2)
        return made.transpose(-1, -2) if draw.random() < 0.1 else made

    accepted = 0
    for _ in range(300):
        rank, groups, each = draw.randint(1, 3), draw.randint(1, 2), draw.randint(1, 3)
        x = tensor([draw.randint(1, 2), groups * each, *draw.choices(range(1, 9), k=rank)])
        weight = tensor([groups * draw.randint(1, 3), each, *draw.choices((1, 2, 3), k=rank)])
        settings = {name: draw.choices((1, 2), k=rank) for name in ("stride", "dilation")}
        settings |= {"groups": groups, "padding": draw.randint(0, 1)}
        try:
            result = untimed(**settings)(x, weight)
        except InputError:
            continue
        accepted += 1
        assert_close(result, reference(x, weight, **settings))
    assert 60 < accepted < 280


def test_torch_compile_runs_it_between_graphs():
    layer = untimed(padding=1)

    def work(x):
        y = layer(x + 1, WEIGHT, BIAS) * 2
        return convolve(x, WEIGHT, padding=1) + y, layer.input_gradient(y, WEIGHT, x.shape)

    compiled = torch.compile(work, backend="aot_eager")
    for x in (X, -X):
        torch.testing.assert_close(compiled(x), work(x))


@pytest.mark.filterwarnings("ignore")
def test_tracers_and_tangents_are_refused():
    from torch.autograd import forward_ad
    from torch.fx.experimental.proxy_tensor import make_fx

    class Model(torch.nn.Module):
        def forward(self, x):
            return untimed()(x, WEIGHT)

    if hasattr(torch.jit, "trace"):  # newer PyTorch has none
        with pytest.raises(InputError, match="being traced"):
            torch.jit.trace(Model(), X)
    with pytest.raises(InputError, match="being traced"):
        make_fx(Model())(X)
    with pytest.raises(InputError, match="being traced"):
        torch.export.export(Model(), (X,), strict=False)
    with forward_ad.dual_level(), pytest.raises(InputError, match="has a tangent"):
        Model()(forward_ad.make_dual(X, X))
