"""Imports go one way."""

import re
from pathlib import Path

import gpuspk

LAYERS = [
    "constants errors limits settings device conf",
    "ops",
    "models",
    "simulation",
    "io",
    "pipelines",
    "report",
    "live batch",
    "cli",
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names.split()}
PACKAGE = Path(gpuspk.__file__).parent


def test_no_module_imports_from_a_later_layer():
    upward = [
        (str(path.relative_to(PACKAGE)), target)
        for path in PACKAGE.rglob("*.py")
        if (own := path.relative_to(PACKAGE).parts[0].removesuffix(".py")) != "__init__"
        for target in re.findall(r"^\s*(?:from|import) gpuspk\.(\w+)", path.read_text(encoding="utf-8"), re.MULTILINE)
        if RANK[target] > RANK[own]
    ]
    assert upward == []


def test_every_public_name_resolves():
    assert all(callable(getattr(gpuspk, name)) for name in gpuspk.__all__)
