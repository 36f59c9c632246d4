"""List the Triton kernels in wheels, with their units from their sources.

usage: triton_truth.py WHEEL... > data/triton_kernels.tsv

A kernel is `matrix` if it always reaches a tl.dot in the default precision, and `plain` if nothing
that it can call multiplies matrices. Any other is left out, as is one that communicates, a name
that two sources disagree about, and one so short that anyone might give it to another kernel.
"""

import ast
import re
import sys
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Functions = dict[str, list[ast.FunctionDef]]
Kernels = dict[str, set[str]]

EMPTY_WORDS = {"", "kernel", "triton", "jit", "fused", "fwd", "bwd", "forward", "backward"}
PRODUCT = re.compile(
    r"att[ne]|gem[mv]|mm\b|mm_|matmul|dot|linear|conv(?!ert)|mla|mlp|ffn|decode|chunk|proj|qkv|gate"
    r"|score|expert|moe|lora"
)
PLAIN_WORK = re.compile(r"norm|rope|rotary|quant|top_?[kp]|copy|gather|pack|softmax|silu|gelu|glu")
COMMUNICATION = re.compile(r"peer|barrier|push|all_?(gather|reduce)|a2a|exchange|wait|symm|signal")
# Triton turns the sum of such a broadcast product into a tl.dot.
HIDDEN_PRODUCT = re.compile(r"mma|mfma|\[:, :, None\]")
LANGUAGE = {"tl", "triton", "libdevice", "tldevice", "math"}
BUILT_IN = {"range", "min", "max", "float", "int", "len", "isinstance"}
METHODS = {"to", "cast", "reshape", "ravel", "trans", "permute", "broadcast_to", "expand_dims"}
METHODS |= {"sum", "max", "min", "abs", "split", "load", "store"}


def calls_in(node: ast.AST, branches: bool) -> Iterator[ast.Call]:
    if isinstance(node, ast.Call):
        yield node
    if branches or not isinstance(node, ast.If | ast.IfExp):
        for child in ast.iter_child_nodes(node):
            yield from calls_in(child, branches)


def always_multiplies(function: ast.FunctionDef, known: Functions, depth: int = 4) -> bool:
    for call in calls_in(function, branches=False):
        name = ast.unparse(call.func)
        sets_precision = {word.arg for word in call.keywords} & {"input_precision", "allow_tf32"}
        if name in ("tl.dot", "tl.dot_scaled") and not sets_precision:
            return True
        helpers = known.get(name, []) if depth else []
        if helpers and all(always_multiplies(one, known, depth - 1) for one in helpers):
            return True
    return False


def never_multiplies(function: ast.FunctionDef, known: Functions, depth: int = 4) -> bool:
    def is_harmless(call: ast.Call) -> bool:
        parts = ast.unparse(call.func).split(".")
        if parts[0] in LANGUAGE:
            return not parts[-1].startswith("dot")
        if parts[-1] in (METHODS if len(parts) > 1 else BUILT_IN):
            return True
        helpers = known.get(parts[-1], []) if depth else []
        return bool(helpers) and all(never_multiplies(one, known, depth - 1) for one in helpers)

    text = ast.unparse(function).replace("gamma", "")
    calls = (call for line in function.body for call in calls_in(line, branches=True))
    return not HIDDEN_PRODUCT.search(text) and all(map(is_harmless, calls))


def kernels_in(wheel: Path) -> Kernels:
    known: Functions = defaultdict(list)
    launched = set()
    with zipfile.ZipFile(wheel) as archive:
        sources = (archive.read(name) for name in archive.namelist() if name.endswith(".py"))
        for tree in (ast.parse(source) for source in sources if b"triton" in source):
            for node in ast.walk(tree):
                if isinstance(node, ast.Call) and isinstance(node.func, ast.Subscript):
                    launched.add(ast.unparse(node.func.value).rpartition(".")[2])
                if isinstance(node, ast.FunctionDef) and any(
                    ast.unparse(mark).startswith("triton.jit") for mark in node.decorator_list
                ):
                    known[node.name].append(node)

    def unit(function: ast.FunctionDef) -> str:
        if COMMUNICATION.search(function.name):
            return "unknown"
        if always_multiplies(function, known):
            return "matrix"
        return "plain" if never_multiplies(function, known) else "unknown"

    return {name: set(map(unit, known[name])) for name in launched & known.keys()}


def is_distinctive(name: str, unit: str) -> bool:
    name = name.lower()
    words = len(set(name.split("_")) - EMPTY_WORDS)
    if unit == "plain" and PRODUCT.search(name):
        return words >= 4
    return words >= (2 if unit == "plain" and PLAIN_WORK.search(name) else 3)


def main(wheels: list[Path]) -> None:
    units: Kernels = defaultdict(set)
    projects: Kernels = defaultdict(set)
    for wheel in wheels:
        for name, found in kernels_in(wheel).items():
            units[name] |= found
            projects[name].add(wheel.name.split("-")[0])
    versions = ", ".join(" ".join(wheel.name.split("-")[:2]) for wheel in wheels)
    print(f"# Written by bench/triton_truth.py from the sources of {versions}.")
    print("unit\tname\tsource")
    for name, (unit, *others) in sorted(units.items()):
        if not others and unit != "unknown" and is_distinctive(name, unit):
            print(unit, name, " ".join(sorted(projects[name])), sep="\t")


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
