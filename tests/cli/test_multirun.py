from pathlib import Path

import numpy as np
import pytest

from gpuspk import GaussianMixture, UserError, identify, load_settings, read_timeline
from gpuspk.cli.app import main
from gpuspk.cli.multirun import grid
from gpuspk.io.results import as_written
from gpuspk.models.segmentation.builtin import BuiltinSegmenter
from gpuspk.pipelines.papers import live
from tests.talk import bank_of, conversation, saved


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_grid_follows_hydras_grammar_and_leaves_text_alone():
    runs = grid(["naming.pause=range(0,0.3,0.1)", "seed=4", "vote.weights=[1,0],[0,1]", "gmm.iterations=${seed}"])
    assert len(runs) == 6
    assert runs["naming.pause=0.2,vote.weights=[0,1]"] == [
        "naming.pause=0.2",
        "seed=4",
        "vote.weights=[0,1]",
        "gmm.iterations=${seed}",
    ]
    runs = grid([r"voice.background=../é (1),.._é_(1),a\,b"])
    assert [words[0].partition("=")[2] for words in runs.values()] == ["../é (1)", ".._é_(1)", "a,b"]
    assert all(Path(name).name == name for name in runs)
    for override, message in {"seed=range(9999999999)": "more than", "seed=interval(0,1)": "no values"}.items():
        with pytest.raises(UserError, match=message):
            grid([override])


@pytest.mark.parametrize(
    ("method", "key", "values", "costly"),
    [
        ("default", "naming.pause", ("0.1", "3.0"), (BuiltinSegmenter, "__call__")),
        ("paper", "vote.ratio", ("0.0", "99.0"), (live, "_vote")),
    ],
)
def test_runs_that_differ_in_decisions_gather_once(monkeypatch, method, key, values, costly):
    bank_of(Path("bank"), "Cori", "John", seconds=8)
    path = saved(Path("archive/a.wav"), conversation(("Cori", 3), ("Cori", 2), ("John", 3))[0])
    calls, real = [], getattr(*costly)
    monkeypatch.setattr(*costly, lambda *given: calls.append(1) or real(*given))
    assert (
        main(["identify", "-m", "bank", "archive", "-o", "many", f"method={method}", f"{key}={','.join(values)}"]) == 0
    )
    folders = sorted(Path("many").iterdir())
    assert len(calls) == 1 and [folder.name for folder in folders] == [f"{key}={value}" for value in values]
    found = [read_timeline(folder / "a.json").turns for folder in folders]
    for folder, turns in zip(folders, found, strict=True):
        settings = load_settings(config=folder / ".hydra/config.yaml")
        assert settings == load_settings(f"method={method}", folder.name)
        assert turns == as_written(identify("bank", path, settings)).turns
        assert (folder / "identify.log").read_text().count("Run ") == 1
    assert found[0] != found[1]


def test_a_file_goes_into_each_subfolder_and_a_failure_stops_no_other_run(capsys):
    np.save("frames.npy", np.random.default_rng(0).normal(size=(50, 2)))
    words = ["train", "frames.npy", "-o", "models/ubm", "-m"]
    assert main([*words, "gmm.components=2,0"]) == 1 and not Path("models").exists()
    assert main(["-m", *words[:-1], "gmm.components=99,3"]) == 1 and "1 of 2 runs failed" in capsys.readouterr().err
    assert GaussianMixture.load("models/gmm.components=3/ubm").n_components == 3
    assert "too few" in Path("models/gmm.components=99/train.log").read_text()
    assert main([*words[:-1], "gmm.components=2,3"]) == 1 and "add -m" in capsys.readouterr().err
