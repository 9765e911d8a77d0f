import shutil
from pathlib import Path

import pytest
import torch

from gpuspk.constants import RATE
from gpuspk.io.audio import read_audio, write_audio
from gpuspk.io.meeting.simulated import VOICES, write_meeting
from gpuspk.simulation.scene import Actor, Scanner, Scene, ring

MEETING = """
name: room
arrays:
  - name: table
    audio: array0.wav
    channels: [0, 1, 2, 3]
    microphones: [[3.1, 2.5, 0.8], [3.0, 2.6, 0.8], [2.9, 2.5, 0.8], [3.0, 2.4, 0.8]]
    beamformer: lcmv
    offset: 0
attendees: [Cori, John]
lasers:
  - {scans: laser0.npz, position: [3.0, 0.1], heading_degrees: 90}
area: [[0, 0], [6, 0], [6, 5], [0, 5]]
"""


@pytest.fixture(scope="package")
def prepared(tmp_path_factory):
    folder = shutil.copytree(Path(__file__).parent / "files", tmp_path_factory.mktemp("released") / "files")
    pause = torch.zeros(RATE)
    cori, john = (read_audio(VOICES / name / "talk.opus")[: 6 * RATE] for name in ("Cori", "John"))
    write_audio(folder / "monday.wav", torch.cat([pause, cori, pause, john, pause]))
    write_audio(folder / "voices/Linda.wav", read_audio(VOICES / "Linda/enroll.opus")[: 5 * RATE])
    walker = Actor("Cori", ((0, 0.8, 1.5), (2, 2.2, 2.0), (6, 2.2, 2.0)), ((2.5, 5.5),))
    scene = Scene(6, (walker,), (ring((3.0, 2.5, 0.8), 0.1, 4),), (Scanner((3.0, 0.1), 90),))
    write_meeting(scene, folder / "meeting", "room").write_text(MEETING)
    return folder


@pytest.fixture(autouse=True)
def _in_a_copy(prepared, tmp_path, monkeypatch):
    """Each test works among the released files, with `monday.wav`, `voices/Linda.wav` and `meeting/room.yaml`."""
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "files"))
    for path in (Path("out/monday.json"), Path("out/.gpuspk/monday.state")):
        path.write_text(path.read_text().replace("/data/", f"{Path.cwd()}/"))
