"""Uses an installed tensorpath, with the modules imported in the order given.

python use_package.py TRACE MODULE...
"""

import importlib
import importlib.metadata
import subprocess
import sys
from pathlib import Path

trace, *order = sys.argv[1:]
for name in order:
    # The version is in the native module, which is loaded on first use.
    print(name, importlib.import_module(name).__version__, end=", ")

import numpy  # noqa: E402
import tensorpath  # noqa: E402

report = tensorpath.explain(trace)
assert report.findings[0].rule == "misaligned-dimension"
command = [sys.executable, "-m", "tensorpath", "explain", trace]
assert subprocess.check_output(command, text=True) == report.render()

draw = numpy.random.default_rng(1)
x, weight = (draw.standard_normal(shape, "f4") for shape in [(2, 8, 30, 30), (16, 8, 3, 3)])
windows = numpy.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
expected = numpy.einsum("nchwij,ocij->nohw", windows.astype("f8"), weight)
numpy.testing.assert_allclose(tensorpath.convolve(x, weight), expected, atol=1e-3)
table = [line[2:].split() for line in tensorpath.Convolution().explain(x, weight).splitlines()]
assert {"onednn", "rows"} <= {name for name, time, *_ in table if time != "-"}

if "torch" in order:
    import torch

    tensors = torch.from_numpy(x), torch.from_numpy(weight)
    with tensorpath.profile() as block:
        theirs = torch.nn.functional.conv2d(*tensors)
    torch.testing.assert_close(tensorpath.convolve(*tensors), theirs, atol=1e-3, rtol=0)
    assert block.report.problems
    # Only an installed package registers the backend's name.
    compiled = torch.compile(torch.nn.functional.conv2d, backend="tensorpath")
    torch.testing.assert_close(compiled(*tensors), theirs, atol=1e-3, rtol=0)
    # Each side's C++ runtime must still catch its own exceptions, and format its own numbers.
    for refused, words in [
        (lambda: tensors[0] @ tensors[1], "size"),
        (lambda: tensorpath.check(op="matmul m=0 n=1 k=1", device="T4"), "m"),
    ]:
        try:
            refused()
            raise AssertionError("it was not refused")
        except (RuntimeError, tensorpath.InputError) as error:
            assert words in str(error)

if "onnx" in order:
    import onnx.parser

    text = '<ir_version: 8, opset_import: ["" : 17]> net (float16[64,64] x) => (float16[64,64] y)'
    model = onnx.parser.parse_model(text + "{ y = MatMul(x, x) }")
    onnx.checker.check_model(model)
    onnx.save(model, "net.onnx")
    assert tensorpath.check("net.onnx", device="T4").layers[0].op == "MatMul"

maps = Path("/proc/self/maps").read_text().splitlines()
loaded = {Path(line[line.index("/") :]) for line in maps if ".so" in line}
package = Path(tensorpath.__file__).parent
assert package.is_relative_to(sys.prefix)
assert all(path.is_relative_to(package) for path in loaded if "-tensorpath." in path.name)
assert not [path for path in loaded if "/package/env/" in str(path)]
(openmp,) = [path for path in loaded if path.name.startswith("libgomp")]
assert any(file.name == "COPYING3" for file in importlib.metadata.files("tensorpath"))
print(f"with the OpenMP of {'tensorpath' if openmp.is_relative_to(package) else 'torch'}: passed")
