import errno
import logging
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from gpuspk.cli import identify, progress
from gpuspk.cli.app import COMMANDS, main
from gpuspk.cli.options import Attendees, BankPath, Inputs, OutDir
from gpuspk.settings import Settings


@pytest.fixture
def calls(monkeypatch, tmp_path):
    """What a command with the arguments of `identify` receives."""
    found = []

    def command(bank: BankPath, inputs: Inputs, out: OutDir, settings: Settings, attendees: Attendees = None):
        if attendees == "full":
            raise OSError(errno.ENOSPC, "No space left on device", "out/a.json")
        found.append(([str(path) for path in (bank, *inputs, out)], attendees, settings))

    monkeypatch.setattr(identify, "command", command)
    monkeypatch.chdir(tmp_path)
    Path("bank").mkdir()
    Path("a.wav").touch()
    return found


def test_paths_and_names_never_pass_through_hydras_grammar(calls):
    names = ["José.wav", "m (1).wav", "2024_01_05", "a=b.wav", "seed=3.wav", "a,b.wav", "${x.wav", "+a.wav", "~a"]
    for name in names:
        Path(name).touch()
    words = ["-o", "method=x", "--attendees", "a=(b", "online=true", "sizes=cpu"]
    assert main(["identify", "seed=5", "bank", *names, *words]) == 0
    assert calls == [(["bank", *names, "method=x"], "a=(b", Settings(seed=5, online=True))]


def test_a_folder_named_like_a_setting(calls, capsys):
    Path("seed=3").mkdir()
    assert main(["identify", "bank", "seed=3", "-o", "out"]) == 0
    assert main(["identify", "bank", "a.wav", "seed=3", "-o", "out"]) == 1
    assert "./seed=3" in capsys.readouterr().err
    assert main(["identify", "bank", "a.wav", "./seed=3", "++seed=3", "-o", "out"]) == 0
    assert [(paths[-2], settings.seed) for paths, _, settings in calls] == [("seed=3", 0), ("seed=3", 3)]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("bank a.wva", "a.wva does not exist. Did you mean a.wav?"),
        ("bank b=c.wav", "b=c.wav does not exist"),
        ("bank a.wav onlin=true", "Did you mean online?"),
        ("bank a.wav device=cuda:99", "device=cuda:99 was asked for"),
        ("bank a.wav --attendees full", "out/a.json: No space left on device. Free some space"),
    ],
)
def test_a_mistake_ends_with_a_message(calls, capsys, words, message):
    assert main(["identify", *words.split(), "-o", "out"]) == 1
    out, err = capsys.readouterr()
    assert message in err and "Traceback" not in err and not out and not calls


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_prints_its_config_and_its_help(name, capsys):
    assert main([name, "--print-config", "method=paper", "device=cpu"]) == 0
    assert yaml.safe_load(capsys.readouterr().out)["method"] == "paper"
    assert main([name, "--help"]) == 0
    assert "--config-dir" in capsys.readouterr().out


@pytest.mark.parametrize("words", ["--cfg job", "identify --cfg job", "seed=0 --cfg=job --resolve", "verify -c job"])
def test_hydras_way_to_print_the_config_needs_no_other_argument(words, capsys):
    assert main(words.split()) == 0
    assert yaml.safe_load(capsys.readouterr().out)["gmm"]["components"] == Settings().gmm.components


def test_help_and_a_mistyped_path_import_nothing_slow(tmp_path):
    script = (
        "import sys; from gpuspk.cli.app import main; main(['--help']);"
        "main(['identify', '.', 'no.wav', '-o', 'out', 'method=paper']);"
        "print('SLOW', sorted({'torch', 'numpy', 'hydra', 'fastapi'} & set(sys.modules)))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path, check=True)
    assert "SLOW []" in result.stdout and "no.wav does not exist" in result.stderr


def test_progress_goes_to_a_log_file_as_lines(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LINE_SECONDS", -1)
    progress.log_to_stderr()
    with progress.progress("Training", 4) as advance:
        advance(1, "[a] note")
        logging.getLogger("gpuspk.x").warning("a [b] %s", "c")
    lines = capsys.readouterr().err.splitlines()
    assert lines[0].startswith("Training: 25%, [a] note") and lines[1] == "Warning: a [b] c"
