import io
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import torch

from gpuspk.cli.app import main
from gpuspk.cli.terminal import visible
from gpuspk.io.bank import Bank

NAME = "a\x1b]0;title\x07\x9b31m\u202e"
SHOWN = r"a\x1b]0;title\x07\x9b31m\u202e"


@pytest.mark.parametrize(
    "words",
    [
        ["speakers", "bank", "--clips"],
        ["speakers", NAME],
        ["speakers", "bank", NAME],
        ["score", "a.rttm", "a.rttm"],
        ["score", "a.rttm", f"{NAME}.rttm"],
    ],
)
def test_tables_notes_and_errors_spell_escape_sequences_out(words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Bank("bank", create=True).add("Ann", [(torch.ones(9), NAME)])
    Path("a.rttm").write_text(f"SPEAKER {NAME} 1 0 1 <NA> <NA> {NAME} <NA> <NA>\n")
    main(words)
    printed = "".join(capsys.readouterr())
    assert SHOWN in printed and printed.replace("\n", "").isprintable()


def test_all_writing_stays_as_it_is_and_a_cell_stays_on_its_line():
    assert visible(text := "José 山田 \\x שלום\u200f 👩\u200d🔬") == text
    assert visible(os.fsdecode(b"a\xff\r\nb")) == r"a\udcff\r\nb"


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp932"])
def test_a_console_that_is_not_utf8_gets_every_name_and_whole_json(encoding, tmp_path, monkeypatch):
    Bank(tmp_path, create=True).add(name := "Zoë 会議 \U00020bb7", [(torch.ones(9), "a")])
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), encoding, write_through=True))
    assert main(["speakers", tmp_path, "--json"]) == 0
    assert name in str(json.loads(console.buffer.getvalue().decode(encoding)))
    assert main(["speakers", tmp_path]) == 0


def test_a_bar_is_drawn_on_a_terminal_but_obeys_no_note():
    script = (
        "import sys, warnings; from gpuspk.cli.progress import *\n"
        "with plain_output(), progress('Work', 2) as advance:\n"
        "    advance(1, sys.argv[1]); warnings.warn('W' + sys.argv[1])"
    )
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "200"}
    with subprocess.Popen([sys.executable, "-c", script, NAME], stderr=terminal, env=environment):
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while part := os.read(screen, 4096):
                shown += part
    os.close(screen)
    assert b"\x1b[?25l" in shown and b"50%" in shown and f"W{SHOWN}".encode() in shown and b"\x1b]0" not in shown
