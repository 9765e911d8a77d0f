"""The tools that Hydra starts, run as their users run them."""

import subprocess
import sys
from pathlib import Path

import pytest

TOOLS = Path(__file__).resolve().parents[1] / "tools"
APPS = sorted(path.name for path in TOOLS.glob("*.py") if "\n@hydra.main" in path.read_text(encoding="utf-8"))


def run(tool, *arguments, cwd):
    return subprocess.check_output([sys.executable, TOOLS / tool, *arguments], cwd=cwd, text=True)


@pytest.mark.parametrize("tool", APPS)
def test_a_tool_starts(tool, tmp_path):
    assert "Powered by Hydra" in run(tool, "--help", cwd=tmp_path)
