"""Imports within the Python package run one way, including lazy ones."""

import ast
import graphlib
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE_DIRECTORY = Path(__file__).parents[1] / "python" / "quotamatch"
#: A module may import only from its own layer and from earlier ones.
LAYERS = [
    ["_core", "_errors", "_rounding"],
    ["_html", "_inputs.pivoted", "_inputs.spelling"],
    ["_inputs.tables", "_inputs.arrays"],
    ["_names"],
    ["_inputs"],
    ["_distributions"],
    ["_frames", "_result"],
    ["_backends"],
    ["_api"],
    ["paper", "stats", "cluster", "plot", "ot"],
]


def get_layer(module):
    """Return the layer of the longest prefix of `module`. The package's root is above all."""
    prefixes = {f"quotamatch.{name}": i for i, layer in enumerate(LAYERS) for name in layer}
    if module == "quotamatch":
        return len(LAYERS)
    matches = [prefix for prefix in prefixes if f"{module}.".startswith(f"{prefix}.")]
    assert matches, f"{module} is in no layer"
    return prefixes[max(matches, key=len)]


@pytest.fixture(scope="module")
def import_graph():
    """The modules of the package that each of its modules imports."""
    paths = {}
    for path in PACKAGE_DIRECTORY.rglob("*.py*"):
        if path.suffix in (".py", ".pyi"):
            parts = path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts
            paths[".".join(parts).removesuffix(".__init__")] = path, ".".join(parts[:-1])

    def list_imports(path, package):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    yield f"{base}.{alias.name}" if f"{base}.{alias.name}" in paths else base

    return {
        module: set(list_imports(*location)) & paths.keys() for module, location in paths.items()
    }


def test_no_module_imports_from_a_later_layer(import_graph):
    assert "quotamatch._backends.dask" in import_graph["quotamatch._api.assign"]
    violations = [
        (module, imported)
        for module, imports in import_graph.items()
        for imported in imports
        if get_layer(imported) > get_layer(module)
    ]
    assert not violations


def test_imports_have_no_cycle(import_graph):
    order = list(graphlib.TopologicalSorter(import_graph).static_order())
    assert order.index("quotamatch._core") < order.index("quotamatch")


def test_arrays_and_lists_need_only_numpy():
    program = """
import sys, numpy
before = set(sys.modules)
import quotamatch as qm
qm.verify([[1, 2], [1, 9]], qm.assign(numpy.eye(2), {0: 1, 1: 1}, reject=3).labels)
qm.assign_batch({"a": numpy.eye(2)}, [[1, 1]])
qm.match([0.5], [abs])
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    packages = {name for name in output.split() if "cython" not in name}
    assert packages - {"numpy"} == {"quotamatch"}
