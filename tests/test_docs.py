"""Every example in the Python docs runs as it is printed."""

import re
from pathlib import Path

import pytest

import gpuspk
from tests.talk import conversation, saved, voice

PAGES = [Path(__file__).parents[1] / f"docs/{name}.md" for name in ("python", "mixtures", "verification", "settings")]
EXAMPLES = {
    f"{page.stem}-{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text(encoding="utf-8")), 1)
}
PRINTS = {"python-1": "John", "python-2": "Ann", "python-3": "John", "python-6": "Cori", "mixtures-1": "[0 1 2]"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """What the examples take for granted."""
    folder = tmp_path_factory.mktemp("docs")
    for name in ("Cori", "John"):
        saved(folder / "voices" / f"{name}.wav", voice(name, "enroll")[:160_000])
    saved(folder / "monday.wav", conversation(("Cori", 6), ("John", 5))[0])
    gpuspk.enroll(folder / "bank", folder / "voices")
    return folder


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs(name, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    exec(EXAMPLES[name], {"__name__": "__main__"})
    assert PRINTS.get(name, "") in capsys.readouterr().out
