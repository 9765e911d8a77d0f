"""Naming a long transcript, and `--transcribe` against Whisper as transformers' documentation calls it."""

import json
import subprocess
import sys
from itertools import batched, pairwise

import numpy as np
import pytest

from gpuspk import Bank, enroll
from gpuspk.io.timeline import Timeline, Turn
from gpuspk.io.transcripts.naming import name_transcript
from gpuspk.io.transcripts.timings import clock
from tests.archives import GPUSPK
from tests.whisper import tiny_folder
from tools.word_accuracy import count_words

TABLE = "Transcripts"
SECONDS, WORDS = 36_000, 100_000
PIPELINE = """
import sys, soundfile, transformers
recognise = transformers.pipeline("automatic-speech-recognition", model=sys.argv[1], device="cpu")
for path in sys.argv[2:]:
    recognise(soundfile.read(path, dtype="float32")[0], return_timestamps="word")
"""


def ten_hours(kind):
    """Twelve people whose turns overlap, and segments of twelve words that take no notice of them."""
    draw = np.random.default_rng(0)
    edges = np.sort(draw.uniform(0, SECONDS, 9000)).tolist()
    turns = [Turn(a, b + draw.uniform(-0.1, 0.5) * (b - a), f"P{draw.integers(12)}") for a, b in pairwise(edges)]
    starts, ends = np.sort(draw.uniform(0, SECONDS, 2 * WORDS)).round(3).reshape(-1, 2).T.tolist()
    texts = [f"word{number}{'.' * (number % 15 == 0)}" for number in draw.integers(5000, size=WORDS).tolist()]
    words = [{"word": t, "start": a, "end": b, "score": 0.9} for t, a, b in zip(texts, starts, ends, strict=True)]
    segments = [
        {"start": own[0]["start"], "end": own[-1]["end"], "text": " ".join(word["word"] for word in own), "words": own}
        for own in batched(words, 12, strict=False)
    ]
    if kind == "WebVTT":
        cues = ((own, "".join(f"<{clock(w['start'])}><c>{w['word']} </c>" for w in own["words"])) for own in segments)
        text = "WEBVTT\n\n" + "".join(f"{clock(s['start'])} --> {clock(s['end'])}\n{said}\n\n" for s, said in cues)
    else:
        text = json.dumps({"segments": segments} | ({"word_segments": words} if kind == "WhisperX" else {}))
    return Timeline("m", SECONDS, tuple(turns)), text


@pytest.mark.parametrize("kind", ["Whisper", "WhisperX", "WebVTT"])
def test_ten_hours(tmp_path, race, figure, kind):
    timeline, text = ten_hours(kind)
    (path := tmp_path / ("m.vtt" if kind == "WebVTT" else "m.json")).write_text(text)
    (seconds,) = race(lambda: name_transcript(path, timeline))
    figure(f"Naming ten hours, {WORDS:,} timed words: {kind}", seconds, 2, unit="s", at_most=True)


@pytest.mark.pretrained
def test_transcribe(tmp_path, meetings, race, figure):
    model, rooms = tiny_folder(), [meetings / f"mono/room-{number}.wav" for number in (1, 2, 3)]
    enroll(Bank(tmp_path / "bank", create=True), [meetings / "enrol"])
    command = [GPUSPK, "identify", tmp_path / "bank", *rooms, "-o", tmp_path, "--transcribe", "device=cpu"]
    ours, peer = race(
        lambda: subprocess.run([*command, "--force", f"transcribe.model={model}"], check=True),
        rounds=1,
        transformers=lambda: subprocess.run([sys.executable, "-c", PIPELINE, model, *rooms], check=True),
    )
    note = f"whisper-tiny; {ours:.0f} s, with identification"
    figure("`identify --transcribe`, `room-1` to `room-3`", peer / ours, 1, "transformers' pipeline", note=note)
    counts = [count_words(meetings / f"truth/{room.stem}.rttm", tmp_path / f"{room.stem}.named.json") for room in rooms]
    right, mapped, total = np.sum(counts, 0)
    figure("Its words outside overlap that have the right name", 100 * right / total, 90, unit="%")
    figure("The same with the labels mapped to people in the best way", 100 * mapped / total, unit="%")
