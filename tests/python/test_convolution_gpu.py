import concurrent.futures
import functools

import numpy
import pytest
import tensorpath
import torch
from convolution_cases import CASES, TOLERANCES, assert_close, check_all_passes, random, reference
from tensorpath import Convolution, InputError, convolve

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:Using padding='same'")]

untimed = functools.partial(Convolution, tuning="none")
# Long enough for a launch on another stream to overtake what follows it.
DELAY_CYCLES = 200_000_000


def arrays(device="cuda"):
    shapes = (2, 16, 24, 24), (32, 16, 3, 3), (32,)
    return [random(shape, torch.float16, device) for shape in shapes]


@pytest.mark.parametrize(
    ("dtype", "channels_last"),
    [(torch.float16, False), (torch.bfloat16, True), (torch.float32, True)],
)
@pytest.mark.parametrize("case", CASES)
def test_every_pass_agrees_with_pytorch(case, dtype, channels_last):
    tolerance = TOLERANCES[torch.float16 if dtype == torch.float32 else dtype]
    kind = {"dtype": dtype, "device": "cuda", "channels_last": channels_last}
    check_all_passes(functools.partial(untimed, tf32=True), case, tolerance, **kind)


def test_it_runs_on_pytorchs_current_stream_and_does_not_wait():
    x, weight, bias = arrays()
    convolve(x, weight, bias)
    late = torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        convolve(late, weight, bias)  # so that the allocator has memory for this stream
        torch.cuda._sleep(DELAY_CYCLES)
        late.copy_(x)
        result = convolve(late, weight, bias)
        assert not stream.query()
        assert_close(result, reference(x, weight, bias))


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_graph_captures_a_known_shape_and_refuses_a_new_one():
    x, weight, bias = arrays()
    convolve(x, weight, bias)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = convolve(x, weight, bias)
        with pytest.raises(tensorpath.Error, match="call it once before"):
            convolve(x, weight, bias, padding=5)
    x.neg_()
    weight.mul_(2)
    graph.replay()
    assert_close(result, reference(x, weight, bias))


def test_a_new_thread_has_no_context_and_needs_none():
    x, weight, bias = arrays()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        result = pool.submit(untimed(stride=3), x, weight, bias).result()
    assert_close(result, reference(x, weight, bias, stride=3))


def test_a_gpu_that_is_not_the_current_one():
    if torch.cuda.device_count() < 2:
        pytest.skip("there is one GPU")
    x, weight, bias = arrays("cuda:1")
    result = convolve(x, weight, bias)
    assert (result.device, torch.cuda.current_device()) == (x.device, 0)
    assert_close(result, reference(x, weight, bias))


def test_pinned_memory_is_the_cpus():
    x, weight, _ = (tensor.float().pin_memory() for tensor in arrays("cpu"))
    assert_close(convolve(x, weight), reference(x, weight))


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_cupy_on_its_current_stream(order):
    cupy = pytest.importorskip("cupy")
    host = arrays("cpu")
    x, weight = (
        cupy.asarray(t.permute(order).contiguous().numpy()).transpose(numpy.argsort(order).tolist())
        for t in host[:2]
    )
    bias, late = cupy.asarray(host[2].numpy()), cupy.zeros_like(x)
    convolve(x, weight, bias)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        convolve(late, weight, bias)
        late[...] = 2 * x
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(DELAY_CYCLES)
        late[...] = x
        result = convolve(late, weight, bias)
        assert isinstance(result, cupy.ndarray)
        assert result.transpose(order).flags.c_contiguous
        assert_close(torch.from_numpy(cupy.asnumpy(result)), reference(*host))
    with pytest.raises(TypeError, match="must be of one library"):
        convolve(x, host[1].cuda())


def test_jax():
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX sees no GPU")
    host = arrays("cpu")
    x, weight = (jax.numpy.asarray(t.movedim(1, -1).contiguous().numpy()) for t in host[:2])
    result = convolve(-x, -weight, jax.numpy.asarray(host[2].numpy()), channels_last=True)
    assert isinstance(result, jax.Array)
    assert result.devices() == x.devices()
    assert_close(torch.tensor(numpy.asarray(result * 1)).movedim(-1, 1), reference(*host))


def test_what_is_wrong_is_named():
    x, weight, bias = arrays()
    with pytest.raises(InputError, match="input is on GPU 0, but bias on the CPU"):
        convolve(x, weight, bias.cpu())
    with pytest.raises(TypeError, match="allow that with tf32=True"):
        convolve(x.float(), weight.float())
    with pytest.raises(TypeError, match="input is float64, but GPU 0 takes"):
        convolve(x.double(), weight.double())
    with pytest.raises(InputError, match="input is not aligned to 16 bytes"):
        convolve(x.new_zeros(x.numel() + 1)[1:].view(x.shape), weight)
    assert_close(convolve(x, weight), reference(x, weight))
