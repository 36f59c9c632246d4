"""The recorder in a real PyTorch process, with a stand-in for the GPU."""

import struct
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[1] / "capture/stand_in/train.py"


@pytest.fixture
def train(build):
    driver = build / "tests/capture/libcupti.so.13"
    if not driver.exists():
        pytest.skip("the stand-in for the driver is not built")
    if pytest.importorskip("torch").version.cuda:
        pytest.skip("this PyTorch loads the real CUPTI, which the recorder prefers to the stand-in")
    return lambda steps: [sys.executable, SCRIPT, driver, str(steps)]


def line_of(comment):
    lines = SCRIPT.read_text().splitlines()
    return f"train.py({next(n for n, line in enumerate(lines, 1) if line.endswith(comment))})"


def finding(report, rule):
    return next(each for each in report["findings"] if each["rule"] == rule)


def test_steps_have_their_ops_lines_and_modules(record, train, tmp_path):
    ran, report = record(*train(30))
    plain = subprocess.run(train(30), capture_output=True, text=True, check=True)
    assert (ran.stdout, ran.returncode) == (plain.stdout, 0)

    step = report["step"]
    assert step["bounds"] == "marked"
    # A busy machine may slow the timed steps and not the window. Their time is then in a warning.
    assert step["timed_steps"] > 10 or "steps that were only timed took" in str(report["warnings"])
    assert all(step["phases_us"][phase] > 0 for phase in ("forward", "backward", "optimizer"))
    backward = {module["name"]: module["backward_us"] for module in step["modules"]}
    assert list(backward) == ["Net", "stem", "layers.0", "layers.1"]
    assert backward["Net"] > 0

    products = finding(report, "tf32-off")
    assert {op["shape"] for op in products["ops"]} == {
        "[8 x 256] x [256 x 256]",
        "[8 x 256] x [256 x 40]",
    }
    assert {place["source"] for place in products["places"]} == {
        f"{line_of('# the layers')}: forward"
    }
    waits = finding(report, "host-sync")["places"]
    assert waits[0]["source"] == f"{line_of('# outside any op')}: <module>"

    stored = next((tmp_path / "run").iterdir()).read_bytes()
    assert b"aten::convolution" in stored
    secrets = [struct.pack(order + "d", 0.123456789) for order in "<>"]
    for secret in [*secrets, b"0.1234", b"PYTHONPATH", b"TENSORPATH_RECORD"]:
        assert secret not in stored


def test_a_script_too_short_for_steady_steps_still_has_its_lines(record, train):
    _, report = record(*train(1))
    assert line_of("# the layers") in finding(report, "tf32-off")["ops"][0]["source"]


def test_pytorch_can_be_left_alone(record, train, tmp_path):
    _, report = record(*train(2), options=["--no-ops"])
    assert report["totals"]["launches"] > 0
    stored = next((tmp_path / "run").iterdir()).read_bytes()
    assert b"aten::" not in stored
    assert b"train.py" not in stored
