import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

# JAX would take most of a GPU that the other libraries need too.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: skipped without a GPU, except by scripts/test-gpu")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            verdict = pytest.fail if os.environ.get("TENSORPATH_REQUIRE_GPU") else pytest.skip
            verdict("PyTorch sees no GPU")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ.setdefault("TENSORPATH_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def example():
    return ROOT / "examples/gpt_bf16_vocab50257.pt.trace.json.gz"


@pytest.fixture(scope="session")
def edited_example(example):
    """Writes the example as a rank's, with each of its kernels passed through `edit`."""
    text = gzip.decompress(example.read_bytes())

    def write(path, edit=lambda kernel: None, rank=None):
        trace = json.loads(text)
        for event in trace["traceEvents"]:
            if event.get("cat") == "kernel":
                edit(event)
        if rank is not None:
            trace["distributedInfo"] = {"rank": rank}
        path.write_text(json.dumps(trace))
        return path

    return write


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("TENSORPATH_BUILD", ROOT / "build/release"))


@pytest.fixture
def record(build, tmp_path):
    """Runs a command under `tensorpath record`, and gives its result and the report."""

    def run(*command, options=(), launcher=()):
        program, report = build / "tensorpath", tmp_path / "report.json"
        options = ["-f", "-o", f"{tmp_path}/run/", "--report", report, *options]
        line = [*launcher, program, "record", *options, "--", *command]
        ran = subprocess.run(line, capture_output=True, text=True, timeout=300, cwd=tmp_path)
        assert report.exists(), ran.stderr
        return ran, json.loads(report.read_text())

    return run


@pytest.fixture(scope="session")
def command():
    """Runs `python -m tensorpath`."""

    def run(*arguments, **options):
        line = [sys.executable, "-m", "tensorpath", *arguments]
        return subprocess.run(line, capture_output=True, text=True, timeout=120, **options)

    return run
