"""The tools that Hydra starts, run as their users run them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.paper_room import room_bank, room_meeting

TOOLS = Path(__file__).resolve().parents[1] / "tools"
OTHERS = sorted(
    path.name
    for path in TOOLS.glob("*.py")
    if "\n@hydra.main" in path.read_text(encoding="utf-8") and path.name != "reproduce_papers.py"
)


def run(tool, *arguments, cwd):
    return subprocess.check_output([sys.executable, TOOLS / tool, *arguments], cwd=cwd, text=True)


def test_the_papers_are_reproduced_for_each_value_of_a_multirun(tmp_path):
    room_bank(tmp_path / "bank")
    room_meeting(tmp_path)
    inputs = ["bank=bank", "inputs=[monday.yaml,monday-table.wav]", "reference=truth", "hydra.sweep.dir=runs"]
    small = ["mixtures=[4]", "penalties=[-400,0,3]", "trials=4", "bank_sizes=[3]", "settings.device=cpu"]
    run("reproduce_papers.py", "--multirun", *inputs, *small, "settings.gmm.components=4,8", cwd=tmp_path)
    results = [json.loads(path.read_text()) for path in tmp_path.glob("runs/*/results.json")]
    assert [sorted(result) for result in results] == [["array_paper", "live_paper"]] * 2


@pytest.mark.parametrize("tool", OTHERS)
def test_a_tool_starts(tool, tmp_path):
    assert "Powered by Hydra" in run(tool, "--help", cwd=tmp_path)
