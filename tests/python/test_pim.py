import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tensorpath import InputError, pim

FLAWLESS = {f"analog.{flaw}": 0 for flaw in ("write_noise", "read_noise", "stuck_on", "stuck_off")}


@pytest.mark.parametrize(("name", "dtype"), [("fp16", np.float16), ("fp32", np.float32)])
def test_the_digital_module_equals_numpy(name, dtype):
    random = np.random.default_rng(1)
    a, b = (random.normal(size=shape).astype(dtype) for shape in [(30, 50), (50,)])
    np.testing.assert_array_equal(pim.multiply(a, b, type=name), a * b)
    np.testing.assert_array_equal(pim.add(a, b, type=name), a + b)
    assert pim.add(1, 2).tolist() == 3


def test_both_modules_multiply_small_integers_exactly():
    random = np.random.default_rng(2)
    a, b = random.integers(-128, 128, (5, 200)), random.integers(-128, 128, (7, 200)).T
    crossbars = pim.Crossbars(FLAWLESS)
    crossbars.write(b)
    np.testing.assert_array_equal(crossbars.multiply(a), a @ b)
    np.testing.assert_array_equal(crossbars.multiply(a / 1024), a @ b / 1024)
    np.testing.assert_array_equal(pim.matmul(a, b, type="fp32"), a @ b)
    assert crossbars.multiply(a[:0]).shape == (0, 7)
    assert pim.matmul(a[:, :0], b[:0]).tolist() == [[0] * 7] * 5


def test_bad_arguments_are_named_and_keep_the_weights():
    crossbars = pim.Crossbars(FLAWLESS)
    with pytest.raises(InputError, match="no weights"):
        crossbars.multiply([[1]])
    crossbars.write([[3]])
    for use, message in [
        (lambda: crossbars.write([[np.nan, 1]]), "NaN"),
        (lambda: crossbars.multiply([[1, 2]]), "2 columns"),
        (lambda: pim.Crossbars({"analog.rows": 0}), "analog.rows"),
        (lambda: pim.matmul([[1]], [[1]], type="fp8"), "bf16, fp16 or fp32"),
        (lambda: pim.add([1, 2], [1, 2, 3]), "shape"),
        (lambda: pim.simulate().render("perfetto"), "timeline"),
        (lambda: pim.simulate(steps=2), "steps= is for"),
        (lambda: pim.simulate(sweep={"batch": [1, 2]}), "sweep= and shapes= need"),
    ]:
        with pytest.raises(InputError, match=message):
            use()
    with pytest.raises(TypeError, match="settings must be a dict"):
        pim.simulate(settings=["batch=2"])
    assert crossbars.multiply([[2]]).tolist() == [[6]]


def test_a_simulation_is_the_commands(example, command):
    found = pim.simulate(example, {"analog.pipeline": False}, sweep={"batch": range(1, 3)})
    options = "--set", "analog.pipeline=false", "--sweep", "batch=1,2"
    assert found.data == json.loads(command("pim", example, *options, "--format=json").stdout)
    assert "simulated" in repr(found)


def test_the_example_learns_through_both_modules():
    pytest.importorskip("sklearn")
    folder = Path(__file__).resolve().parents[2] / "examples"
    narrow = {"analog.weight_bits": "8", "analog.input_bits": "6"}
    code = f"import train_digits; print(train_digits.accuracy('hybrid', {narrow}, 0, 1))"
    assert float(subprocess.check_output([sys.executable, "-c", code], cwd=folder)) > 50
