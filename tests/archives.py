"""A small real archive, made of the bundled voices, and ways to compare what is written for it."""

import json
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import torch

import gpuspk
from gpuspk.batch.records import all_records
from gpuspk.constants import RATE
from gpuspk.io.audio import read_audio, write_audio
from gpuspk.io.bank import Bank
from gpuspk.io.results import is_result

VOICES = Path(gpuspk.__file__).with_name("data") / "voices"
GPUSPK = Path(sys.executable).with_name("gpuspk")


def make_bank(path, names=("Cori", "John")):
    bank = Bank(path, create=True)
    for name in names:
        bank.add(name, [(read_audio(VOICES / name / "enroll.opus"), "enroll.opus")])
    return bank


def make_archive(folder, count, seconds=10, names=("Cori", "John", "Linda")):
    """`count` recordings of two people each, in three subfolders."""
    talks, draw = [read_audio(VOICES / name / "talk.opus") for name in names], random.Random(0)
    half = seconds * RATE // 2
    for number in range(count):
        turns = [talk[draw.randrange(len(talk) - half) :][:half] for talk in draw.sample(talks, 2)]
        write_audio(folder / f"day {number % 3}" / f"{number // 3}.wav", torch.cat(turns), "PCM_16")
    return folder


def snapshot(out):
    """Every file that the user sees, by its path under `out`, without the name of the folder or the executor."""
    files = {}
    for path in out.rglob("*"):
        if path.is_file() and ".gpuspk" not in path.parts:
            content = path.read_bytes().replace(bytes(out), b"OUT")
            if path.suffix == ".json" and is_result(path):
                content = json.loads(content)
                del content["settings"]["executor"]
            files[path.relative_to(out).as_posix()] = content
    return files


def killed_and_resumed(bank, archive, out, kills):
    """Run `identify` to its end, with a SIGKILL at `kills` random moments. Returns the results whole after each."""
    command = [GPUSPK, "identify", bank, archive, "-o", out]
    files, draw, whole = len([*archive.rglob("*.wav")]), random.Random(0), []

    def finished():
        return [key for key, record in all_records(out).items() if record.basis]

    for kill in range(kills):
        # Moments are drawn by progress and not by the clock, so that they spread over the run on any machine.
        due = draw.randrange(kill * files // (kills + 1), (kill + 1) * files // (kills + 1))
        with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
            next(line for line in process.stderr if line.startswith(b"Identifying"))
            while process.poll() is None and len([*out.glob("*/[!.]*.rttm")]) <= due:
                time.sleep(0.002)
            time.sleep(draw.uniform(0, 0.01))
            process.kill()
        assert process.returncode == -signal.SIGKILL
        for path in out.glob("*/[!.]*.json"):
            json.loads(path.read_text())
        whole.append(len(finished()))
    subprocess.run(command, check=True, capture_output=True)
    return whole
