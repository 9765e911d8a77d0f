"""Archives: many short files, long ones, kills and a cluster. Those named `long` take minutes and gigabytes of disk."""

import json
import shutil
import subprocess
import sys
from itertools import count

import numpy as np
import pytest
import soundfile

from gpuspk.batch.archive import identify_archive
from gpuspk.cli.app import main
from gpuspk.constants import RATE
from gpuspk.io.bank import Bank
from tests.archives import killed_and_resumed, make_archive, make_bank, snapshot
from tests.benchmarks.conftest import assert_pretrained
from tests.cluster import against_one_process

TABLE = "Archives"
# A child's own high-water mark: `getrusage` would report this larger process's.
MEASURED = """
import re, sys, time, gpuspk.batch.archive
from gpuspk.cli.app import main
wall, cpu = time.perf_counter(), time.process_time()
assert main(sys.argv[1:]) == 0
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
print([time.perf_counter() - wall, peak, time.process_time() - cpu])
"""


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


def enrolled(path, clips):
    assert main(["enroll", path, clips]) == 0
    return path


def repeat(path, samples, seconds):
    with soundfile.SoundFile(path, "w", RATE, samples[0].size, "PCM_16") as file:
        for start in range(0, seconds * RATE, len(samples)):
            file.write(samples[: seconds * RATE - start])
    return path


@pytest.mark.parametrize(("files", "seconds"), [(1000, 30), (1000, 5)], ids=["long", "long-5s"])
def test_short_files(race, figure, of_limit, scenes, folder, files, seconds):
    bank = Bank(enrolled(folder / "bank", scenes / "enrol-same-day"))
    talk = np.concatenate([soundfile.read(path, dtype="int16")[0] for path in sorted(scenes.glob("single-*.wav"))])
    (short := folder / "short").mkdir()
    for number, start in enumerate(np.linspace(0, len(talk) - seconds * RATE, files).astype(int)):
        soundfile.write(short / f"{number}.wav", talk[start : start + seconds * RATE], RATE)
    hour = repeat(folder / "hour.wav", soundfile.read(scenes / "single-1.wav", dtype="int16")[0], 3600)
    outs = (folder / f"out{number}" for number in count())

    def identify(path):
        assert not identify_archive(bank, [path], next(outs)).failures

    identify(short / "0.wav")  # makes the models
    many, one = race(lambda: identify(short), rounds=1, hour=lambda: identify(hour))
    speeds = files * seconds / many, 3600 / one
    note = "{:,.0f}x and {:,.0f}x real time, with all outputs".format(*speeds)
    limit = of_limit(lambda: identify(short), many)
    figure(f"{files:,} files of {seconds} s", speeds[0] / speeds[1], 0.5, "One file of 1 h", limit=limit, note=note)


def scaling(figure, work, bank, tenth, whole, warm_up):
    def measure(path):
        command = [sys.executable, "-c", MEASURED, "identify", bank, path, "-o", bank.with_name("out")]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    measure(warm_up)
    assert_pretrained(next(bank.with_name("out").glob("*.json")))
    small, large = measure(tenth), measure(whole)
    against = "A tenth of the length"
    note = f"{large[1]:,.0f} and {small[1]:,.0f} MiB"
    figure(f"Peak memory, {work}", large[1] / small[1], target=1.25, at_most=True, against=against, note=note)
    note = f"{large[0]:.1f} and {small[0]:.1f} s; CPU time {large[2] / small[2]:.1f}x"
    figure(f"Time, {work}", large[0] / small[0], target=12, at_most=True, against=against, note=note)


@pytest.mark.pretrained
@pytest.mark.parametrize("known", [True, False], ids=["enrolled", "empty-bank"])
def test_long_recording(figure, scenes, folder, known):
    bank = enrolled(folder / "bank", scenes / "enrol-same-day") if known else Bank(folder / "bank", create=True).path
    talk, _ = soundfile.read(scenes / "single-1.wav", dtype="int16")
    tenth, whole = (repeat(folder / f"{hours}.wav", talk, hours * 3600) for hours in (1, 10))
    scaling(
        figure, "10 h of one microphone" + ", empty bank" * (not known), bank, tenth, whole, scenes / "single-1.wav"
    )


@pytest.mark.pretrained
def test_long_meeting(figure, scenes, folder):
    scene, meetings = scenes / "array-trio", []  # its people stay seated, so it can be looped
    for minutes in (3, 30):
        (own := folder / str(minutes)).mkdir()
        for path in scene.glob("*.wav"):
            samples, _ = soundfile.read(path, dtype="int16")
            repeat(own / path.name, samples, minutes * 60)
        starts = np.arange(0, minutes * 60, len(samples) / RATE)
        for path in scene.glob("*.npz"):
            scans = np.load(path)
            times, ranges = (starts[:, None] + scans["times"]).ravel(), np.tile(scans["ranges"], (len(starts), 1))
            np.savez(own / path.name, times=times, angles=scans["angles"], ranges=ranges)
        meetings.append(shutil.copy(scene / "meeting.yaml", own))
    bank = enrolled(folder / "bank", scenes / "enrol-nine")
    scaling(figure, "30 min of 58 channels and four lasers", bank, *meetings, scene / "meeting.yaml")


def test_long_run_with_kills(figure, folder):
    bank, archive = make_bank(folder / "bank"), make_archive(folder / "archive", 420)
    identify_archive(bank, [archive], folder / "unbroken")
    whole = killed_and_resumed(bank.path, archive, folder / "killed", kills=20)
    assert whole == sorted(whole)
    expected, found = snapshot(folder / "unbroken"), snapshot(folder / "killed")
    differing = sum(expected.get(name) != found.get(name) for name in expected | found)
    note = f"of {len(expected):,}"
    figure("Killed 20 times and resumed", differing, 0, "An unbroken run", "files differ", at_most=True, note=note)


def test_long_run_on_two_nodes(figure, folder):
    files, differing, gap = against_one_process(folder, 200, "gmm.components=256")
    work, against = "on two Ray nodes, a worker killed", "One process"
    figure(f"An archive {work}", len(differing), 0, against, "files differ", at_most=True, note=f"of {files:,}")
    figure(f"EM {work}", gap, 1e-4, against, "nats a frame", at_most=True)
