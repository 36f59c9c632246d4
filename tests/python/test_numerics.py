import json
import os
from pathlib import Path

import numpy as np
import pytest
import tensorpath
from tensorpath import emulate_matmul


@pytest.fixture
def matrices():
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, np.float32) for shape in ((37, 70), (70, 21), (37, 21))]


def test_small_integers_are_exact():
    a, b = np.arange(-6, 6).reshape(3, 4), np.arange(-4, 4).reshape(4, 2)
    for type in ("tf32", "bf16", "fp16", "e4m3", "e5m2"):
        result = emulate_matmul(a, b, [1, 2], device="h100", type=type)
        assert result.dtype == np.float32
        assert np.array_equal(result, a @ b + [1, 2])


def test_each_architecture_keeps_its_own_bits():
    a, b = [[1, -1, 2**-12, 2**-13]], [[1], [1], [2**-12], [2**-12]]
    kept = [emulate_matmul(a, b, device=device).item() for device in ("v100", "a100", "h100")]
    assert kept == [0, 2**-24, 2**-24 + 2**-25]


def test_it_gives_the_published_results_of_an_a100():
    path = Path(os.environ.get("TENSORPATH_SHARED", "absent"), "numerics/a100/fp16/cases.txt")
    if not path.exists():
        pytest.skip("TENSORPATH_SHARED does not name a folder with numerics/")
    for line in path.read_text().splitlines()[:100]:
        kinds = (">f2", ">f2", ">f4", ">f4", ">f2")
        a, b, c, d32, d16 = map(np.frombuffer, map(bytes.fromhex, line.split()), kinds)
        assert emulate_matmul(a[None], b[:, None], c, device="a100") == d32
        assert emulate_matmul(a[None], b[:, None], c, device="a100", accumulator="fp16") == d16


def test_layout_and_threads_change_nothing(matrices):
    a, b, c = matrices
    expected = emulate_matmul(a, b, c, device="ada", threads=1)
    odd = (np.asfortranarray(a), np.repeat(b, 2, axis=1)[:, ::2], c.astype(">f8"))
    assert np.array_equal(emulate_matmul(*odd, device="ada", threads=3), expected)


def test_it_rounds_inputs_as_pytorch_does(matrices):
    torch = pytest.importorskip("torch")
    a, b = (torch.from_numpy(matrix).requires_grad_() for matrix in matrices[:2])
    kinds = {"bf16": torch.bfloat16, "e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}
    for type, kind in kinds.items():
        rounded = emulate_matmul(a.to(kind), b.to(kind), device="h100", type=type)
        assert np.array_equal(emulate_matmul(a, b, device="h100", type=type), rounded)


def test_empty_matrices():
    assert emulate_matmul(np.ones((0, 3)), np.ones((3, 2)), device="t4").shape == (0, 2)
    assert emulate_matmul(np.ones((1, 0)), np.ones((0, 2)), 5, device="t4").tolist() == [[5, 5]]


def test_refusals_name_their_cause(matrices):
    a, b, c = matrices
    for operands, options, cause in (
        ((a, b), {"device": "v100", "type": "bf16"}, 'no type "bf16", only fp16'),
        ((a, b.T), {"device": "a100"}, "transpose"),
        ((a[0], b), {"device": "a100"}, "2 dimensions"),
        ((a, b, c.T), {"device": "a100"}, "c has the shape"),
        ((a, b), {"device": "a100", "threads": 0}, "threads"),
    ):
        with pytest.raises(tensorpath.InputError, match=cause):
            emulate_matmul(*operands, **options)
    with pytest.raises(TypeError, match="real numbers"):
        emulate_matmul(a * 1j, b, device="a100")
    with pytest.raises(TypeError, match="type must be a string"):
        emulate_matmul(a, b, device="a100", type=np.float16)


def test_the_command_reads_what_numpy_saves(matrices, command, tmp_path):
    a, b, c = np.asfortranarray(matrices[0]), matrices[1].astype(">f8"), matrices[2].astype("f2")
    paths = [tmp_path / f"{name}.npy" for name in "abc"]
    for path, matrix in zip(paths, (a, b, c), strict=True):
        np.save(path, matrix)
    done = command("probe", "numerics", *paths, "--device", "h100", "--format", "json")
    exact = a.astype("f8") @ b + c
    errors = json.loads(done.stdout)["numerics"]["matrices"]["errors"]
    assert len(errors) > 8
    for found in errors[1:]:
        mode = {key: found[key] for key in ("type", "accumulator", "instruction")}
        difference = emulate_matmul(a, b, c, device="h100", **mode) - exact
        relative = np.linalg.norm(difference) / np.linalg.norm(exact)
        assert found["relative_error"] == pytest.approx(relative)
        assert found["largest_error"] == pytest.approx(np.abs(difference).max())
