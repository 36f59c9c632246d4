import os
import signal
import subprocess
import sys

import pytest
import tensorpath


def python(code):
    return subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120).strip()


def test_it_needs_neither_pytorch_nor_numpy():
    code = "from tensorpath import *; import sys; print({'torch', 'numpy'} & set(sys.modules))"
    assert python(code) == "set()"


def test_without_pytorch_what_needs_it_says_so():
    code = """
import pydoc, sys, tensorpath
sys.modules["torch"] = None
assert "explain(" in pydoc.render_doc(tensorpath, renderer=pydoc.plaintext)
for use in (lambda: tensorpath.profile().__enter__(), lambda: tensorpath.accelerate):
    try:
        use()
    except ImportError as error:
        print(error)
"""
    assert ["torch" in line.lower() for line in python(code).splitlines()] == [True, True]


def test_the_released_names_stay():
    released = {
        *("explain", "diff", "check", "profile", "convolve", "emulate_matmul", "schema", "pim"),
        *("Report", "Comparison", "Check", "Profile", "Convolution"),
        *("Error", "InputError", "HardwareError", "InputWarning"),
    }
    assert set(tensorpath.__all__) == released
    assert all(getattr(tensorpath, name) for name in released)
    with pytest.raises(AttributeError, match="no attribute 'explian'"):
        _ = tensorpath.explian


def test_the_command_has_the_packages_version(command):
    assert command("--version").stdout == f"tensorpath {tensorpath.__version__}\n"


def test_the_command_passes_on_its_status(command):
    done = command("explain", "absent.json")
    assert (done.returncode, done.stdout) == (2, "")
    assert "absent.json" in done.stderr


def test_a_recorded_program_inherits_nothing_of_the_launchers(command, tmp_path):
    variables = os.environ | {"OMP_PROC_BIND": "true"}
    program = ["cat", "/proc/self/status"]
    done = command("record", "--no-report", "--", *program, cwd=tmp_path, env=variables)
    status = dict(line.split(":\t") for line in done.stdout.splitlines() if ":\t" in line)
    assert not int(status["SigIgn"], 16) & 1 << (signal.SIGPIPE - 1)
    assert int(status["Cpus_allowed"].replace(",", ""), 16).bit_count() == len(
        os.sched_getaffinity(0)
    )
    assert "unrecorded" not in done.stderr
