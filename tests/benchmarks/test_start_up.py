"""What a small job costs beyond importing torch. Every run is a fresh process."""

import subprocess
import sys
from functools import partial
from itertools import count

import pytest
import soundfile

from tests.archives import GPUSPK

TABLE = "Starting"
TORCH = '`python -c "import torch"`'


def run(*words, status=0):
    assert subprocess.run(words, capture_output=True).returncode == status


def import_torch():
    run(sys.executable, "-c", "import torch")


@pytest.mark.parametrize(
    ("work", "words", "status"),
    [("`gpuspk --help`", ["--help"], 0), ("A mistyped path", ["identify", ".", "no.wav", "-o", "out", "seed=1"], 1)],
)
def test_no_work(race, figure, work, words, status):
    bare = partial(run, sys.executable, "-c", "")
    ours, torch, least = race(lambda: run(GPUSPK, *words, status=status), torch=import_torch, python=bare)
    figure(work, ours / torch, 0.5, TORCH, "of its time", True, f"{least / ours:.0%}", f"{ours:.2f} s")


def test_enrolling_one_person(race, figure, scenes, tmp_path):
    clip, banks = min((scenes / "enrol-same-day").iterdir()), (tmp_path / str(number) for number in count())
    ours, torch = race(lambda: run(GPUSPK, "enroll", next(banks), clip, "--name", "Ann"), torch=import_torch)
    figure("Enrolling one person", ours - torch, 2, TORCH, "s more", True, f"{torch / ours:.0%}", f"{ours:.1f} s")


def test_identifying_a_clip(race, figure, scenes, tmp_path):
    samples, rate = soundfile.read(scenes / "single-1.wav")
    soundfile.write(clip := tmp_path / "clip.wav", samples[30 * rate : 60 * rate], rate)
    run(GPUSPK, "enroll", bank := tmp_path / "bank", scenes / "enrol-same-day")
    outs = (tmp_path / str(number) for number in count())
    ours, torch = race(lambda: run(GPUSPK, "identify", bank, clip, "-o", next(outs)), torch=import_torch)
    figure(
        "Identifying a 30 s clip, 20 enrolled",
        ours - torch,
        2,
        TORCH,
        "s more",
        True,
        f"{torch / ours:.0%}",
        f"{ours:.1f} s",
    )
