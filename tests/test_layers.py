"""Imports go one way."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import gpuspk

LAYERS = [
    "constants errors limits settings device memory conf",
    "ops",
    "models",
    "simulation",
    "io",
    "pipelines",
    "report",
    "live batch",
    "review",
    "cli",
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names.split()}
PACKAGE = Path(gpuspk.__file__).parent


def imports(package):
    """The package's modules that each of them imports, at its top, in a function or only for types."""
    files = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in package.rglob("*.py")
    }

    def targets(node):
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            return [name if (name := f"{node.module}.{alias.name}") in files else node.module for alias in node.names]
        return []

    return {
        module: {name for node in ast.walk(ast.parse(path.read_bytes())) for name in targets(node) if name in files}
        for module, path in files.items()
    }


def circle(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


@pytest.fixture(scope="module")
def graph():
    return imports(PACKAGE)


def test_no_module_imports_from_a_later_layer(graph):
    pairs = [(module, target) for module, targets in graph.items() for target in targets if module != "gpuspk"]
    assert ("gpuspk.pipelines.identify", "gpuspk.io.sources") in pairs
    assert [pair for pair in pairs if RANK[pair[1].split(".")[1]] > RANK[pair[0].split(".")[1]]] == []


def test_nothing_imports_in_a_circle(graph):
    assert circle(graph) is None


def test_a_circle_through_a_function_is_seen(tmp_path):
    (package := tmp_path / "p").mkdir()
    for name, text in {"__init__": "from p import a", "a": "from p.b import x", "b": ""}.items():
        (package / f"{name}.py").write_text(text)
    assert circle(imports(package)) is None
    (package / "b.py").write_text("def x():\n    from p import a")
    assert {*circle(imports(package))} == {"p.a", "p.b"}


def test_every_public_name_resolves():
    assert all(callable(getattr(gpuspk, name)) for name in gpuspk.__all__)
