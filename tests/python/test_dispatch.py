"""The operators' route through C++, with a CPU's convolution in place of the GPU's kernels."""

import pytest

torch = pytest.importorskip("torch")

from tensorpath._accelerate.operators import dispatch  # noqa: E402
from tensorpath._accelerate.operators.convolve import ConvolutionProblem  # noqa: E402

pytestmark = pytest.mark.skipif(not dispatch.HAS_QUICK_CALLS, reason="needs PyTorch 2.11")

SHAPE = (2, 8, 5, 6)
in_python = []


def pointwise(x, weight, bias, residual, slope, activation):
    """Its first result is in the place of the cached frames, which the kernel does not read."""
    in_python.append(slope)
    if slope < 0:
        raise ValueError("a negative slope")
    problem = ConvolutionProblem(
        *("float32", False, 0, SHAPE, (8, 8, 1, 1), SHAPE, (1, 1), (1, 1), (0, 0), (0, 0), 1),
        *(False, bias is not None, False, False),
        residual=residual is not None,
        after=activation,
        after_slope=slope,
    )
    unread, result = torch.empty(3, 2, dtype=torch.float64).t(), torch.empty(SHAPE)
    given = x, weight, bias, residual
    launch = problem.make_plan(x.device, 1).launch()
    dispatch.start(launch, given, (x.contiguous(), *given[1:]), unread, result)
    return unread, result


@pytest.fixture(scope="module")
def call():
    schema = (
        "(Tensor x, Tensor weight, Tensor? bias, Tensor? residual, float slope, str activation)"
        " -> (Tensor, Tensor)"
    )
    return dispatch.define("pointwise", schema, pointwise, lambda *_: None, "cpu")[1]


def runs_python(call, slope, bias=None, layout=torch.contiguous_format):
    x, weight = torch.randn(SHAPE).contiguous(memory_format=layout), torch.randn(8, 8, 1, 1)
    in_python.clear()
    unread, result = call(x, weight, bias, None, slope, "leaky_relu")
    expected = torch.nn.functional.leaky_relu(torch.conv2d(x, weight, bias), slope)
    torch.testing.assert_close(result, expected)
    assert (unread.shape, unread.stride(), unread.dtype) == ((2, 3), (1, 2), torch.float64)
    assert x._use_count() == 1
    return bool(in_python)


def test_only_a_call_with_the_same_numbers_and_tensors_is_repeated(call):
    assert [runs_python(call, slope) for slope in (0.1, 0.1, 0.2, 0.1)] == [1, 0, 1, 0]
    assert [runs_python(call, 0.1, torch.randn(8)) for _ in range(2)] == [1, 0]


def test_a_call_that_needs_a_copy_is_never_repeated(call):
    assert all(runs_python(call, 0.3, layout=torch.channels_last) for _ in range(2))


def test_an_error_keeps_its_class_and_message(call):
    with pytest.raises(ValueError, match="a negative slope"):
        runs_python(call, -1.0)
