"""The laser tracker on `array-meeting`: four scanners at 37.5 Hz and four people."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gpuspk.io.meeting.load import load_meeting
from gpuspk.io.meeting.tracks import read_tracks
from gpuspk.pipelines.track.locate import track
from gpuspk.settings import Settings
from tests.walkers import grade

TABLE = "Archives"
SETTINGS = Settings(device="cpu")
CHILD = """import sys, time
from gpuspk.io.meeting.load import load_meeting
from gpuspk.pipelines.track.locate import track
from gpuspk.settings import Settings
start = time.perf_counter()
track(load_meeting(sys.argv[1]), Settings(device="cpu"))
print(time.perf_counter() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""


def test_tracking_speed(scenes, race, figure, of_limit):
    meeting = load_meeting(scenes / "array-meeting/meeting.yaml")
    truth = read_tracks(scenes / "truth/array-meeting.tracks.csv")
    assert grade(track(meeting, SETTINGS), truth.at, meeting.seconds).centimetres < 5
    ours, reading = race(
        call := lambda: track(meeting, SETTINGS),
        reading=lambda: [np.load(laser.scans)["ranges"] for laser in meeting.lasers],
    )
    note = f"from the files; loading them once takes {reading / ours:.0%} as long"
    work, limit = "Tracking 4 people with 4 scanners", of_limit(call, ours)
    figure(work, meeting.seconds / ours, 40, "real time", limit=limit, note=note, table="Identifying")


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="peak memory is read from /proc")
def test_time_is_linear_and_memory_flat(scenes, tmp_path, figure):
    meeting, costs = load_meeting(scenes / "array-meeting/meeting.yaml"), []
    (tmp_path / "meeting.yaml").write_text(meeting.path.read_text())
    for repeats in (3, 12):
        for laser in meeting.lasers:
            scans = np.load(laser.scans)
            times = (scans["times"] + meeting.seconds * np.arange(repeats)[:, None]).ravel()
            ranges = np.tile(scans["ranges"], (repeats, 1))
            np.savez(tmp_path / laser.scans.name, times=times, angles=scans["angles"], ranges=ranges)
        printed = subprocess.check_output([sys.executable, "-c", CHILD, tmp_path / "meeting.yaml"], text=True)
        costs.append(np.array(printed.split(), float))
    for path in tmp_path.glob("*.npz"):
        path.unlink()
    seconds, memory = costs[1] / costs[0]
    figure("Tracking 36 minutes: time", seconds, 4.4, "9 minutes", at_most=True)
    figure(
        "Tracking 36 minutes: peak memory", memory, 1.1, "9 minutes", at_most=True, note=f"{costs[1][1] / 1024:.0f} MB"
    )
    assert memory < 1.5
