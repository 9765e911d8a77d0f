"""Awkward files through the real commands: each must give the names that its clean form gives."""

import json
import shutil

import numpy as np
import pytest
import soxr
from PIL import Image

from gpuspk.cli.app import main
from gpuspk.io.audio import read_audio
from gpuspk.io.bank import Bank
from gpuspk.io.labels.frames import seconds_within
from gpuspk.io.labels.rttm import read_rttm
from gpuspk.io.results import read_timeline
from tests.archives import VOICES
from tests.io.media import encode, noise, save

PEOPLE = {"Mary Ann": "Cori", "Mary Jo": "Linda", "=山田 <b>": "John"}
TURN = 8  # seconds that each talks, in the order of PEOPLE
ODD_NAME = "José 会議 a=b,(1)#${x}.v2"
NOTHING = {"no samples": np.zeros(0), "a click": noise(100), "zeros": np.zeros(48000)}


def at_rate(samples, rate):
    return soxr.resample(samples, 16000, rate)


def with_gap(samples, value):
    return np.concatenate([samples[:24000], np.full(16000, value), samples[40000:]])


def crashed(path, samples):
    data = bytearray(save(path, samples).read_bytes())
    data[4:8] = data[40:44] = bytes(4)
    path.write_bytes(data)


def one_track_each(samples):
    return [at_rate(samples * (np.arange(len(samples)) // (TURN * 16000) == k), 48000) for k in range(len(PEOPLE))]


RECORDINGS = {
    f"{ODD_NAME}.WAV": save,
    "stereo.mp3": lambda path, x: save(path, np.stack([at_rate(x, 44100)] * 2), 44100),
    "phone.m4a": lambda path, x: encode(path, "aac", [at_rate(x, 48000)]),
    "tracks.mkv": lambda path, x: encode(path, "flac", one_track_each(x)),
    "telephone.wav": lambda path, x: save(path, at_rate(x, 8000), 8000, subtype="ULAW"),
    "odd rate.wav": lambda path, x: save(path, at_rate(x, 16001), 16001),
    "inverted.flac": lambda path, x: save(path, np.stack([x, -x])),
    "offset.wav": lambda path, x: save(path, x + 0.3),
    "clipped.wav": lambda path, x: save(path, (x / np.quantile(abs(x), 0.98)).clip(-1, 0.999)),
    "dropout.wav": lambda path, x: save(path, with_gap(x, 0)),
    "nan.wav": lambda path, x: save(path, with_gap(x, np.nan), subtype="FLOAT"),
    "crashed.wav": crashed,
}


@pytest.fixture(scope="module", autouse=True)
def _default_models(pretrained_folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPUSPK_MODELS", str(pretrained_folder))
        yield


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A bank from an untidy folder, and the results of an archive of awkward recordings."""
    home = tmp_path_factory.mktemp("a=b (1)")
    for (name, voice), rate in zip(PEOPLE.items(), (16000, 44100, 96000), strict=True):
        save(home / f"voices/{name}.wav", at_rate(read_audio(VOICES / voice / "enroll.opus").numpy(), rate), rate)
    for junk in (".DS_Store", "._Mary Ann.wav", "notes.txt"):
        (home / "voices" / junk).write_text("not audio")
    Image.new("RGB", (9, 9)).save(home / "voices/Mary Jo.png")
    assert main(["enroll", home / "bank", home / "voices"]) == 0

    talk = np.concatenate([read_audio(VOICES / voice / "talk.opus")[: TURN * 16000] for voice in PEOPLE.values()])
    talk = talk / 2 + noise(len(talk)) / 100
    for name, samples in NOTHING.items():
        save(home / f"archive/{name}.wav", samples)
    for name, write in RECORDINGS.items():
        write(home / "archive" / name, talk)
    cues = (f"{k}\n00:00:{TURN * k:02},500 --> 00:00:{TURN * k + 3:02},000\nLine {k}\n" for k in range(len(PEOPLE)))
    (home / "archive/phone.srt").write_text("\n".join(cues))
    assert main(["identify", home / "bank", home / "archive", "-o", home / "out"]) == 0
    return home


def assert_right_names(result, names=PEOPLE):
    turns, starts = read_timeline(result).turns, TURN * np.arange(len(names), dtype=float)
    heard = np.stack([seconds_within([t for t in turns if t.speaker == n], starts, starts + TURN) for n in names])
    assert heard.diagonal().min() > TURN / 2 and sum(turn.end - turn.start for turn in turns) - heard.trace() < 0.7


def test_the_folder_gave_its_people_and_nothing_else(home):
    assert {s.name: bool(s.photo) for s in Bank(home / "bank").speakers} == {n: n == "Mary Jo" for n in PEOPLE}


@pytest.mark.parametrize("name", RECORDINGS)
def test_the_names_are_right(home, name):
    assert_right_names(home / "out" / f"{name.rpartition('.')[0]}.json")


def test_names_stay_apart_and_stay_text(home):
    ((file_id, turns),) = read_rttm(home / f"out/{ODD_NAME}.rttm").items()
    assert (file_id, {turn.speaker for turn in turns}) == (
        ODD_NAME.replace(" ", "_"),
        {"Mary_Ann", "Mary_Jo", "=山田_<b>"},
    )
    assert all("山田 <b>" not in page.read_text(encoding="utf-8") for page in (home / "out").glob("*.html"))
    assert "Mary Jo: Line 1" in (home / "out/phone.named.srt").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", NOTHING)
def test_no_speech_gives_an_empty_rttm_and_a_note(home, name):
    assert (home / f"out/{name}.rttm").read_text() == ""
    assert "No speech" in " ".join(json.loads((home / f"out/{name}.json").read_text())["notes"])


def test_repairs_are_noted(home):
    assert "understates its length" in " ".join(read_timeline(home / "out/crashed.json").notes)


def test_a_bank_from_a_telephone_call_and_its_zoom_transcript_names_wideband_audio(home, tmp_path):
    names = ["Ann (Guest)", "Jo, Dr.", "Ken"]
    parts = [read_audio(VOICES / voice / "enroll.opus")[: 15 * 16000] for voice in PEOPLE.values()]
    call = save(tmp_path / "call.wav", at_rate(np.concatenate(parts), 8000), 8000)
    cues = (f"00:{15 * k:02}.000 --> 00:{15 * k + 15}.000\n{name}: Hello\n" for k, name in enumerate(names))
    (tmp_path / "call.vtt").write_text("\n".join(["WEBVTT\n", *cues]))
    assert main(["enroll", tmp_path / "bank", call, "--rttm", tmp_path / "call.vtt"]) == 0
    recording = shutil.copy(home / "archive/inverted.flac", tmp_path)
    assert main(["identify", tmp_path / "bank", recording, "-o", tmp_path, "--attendees", ",".join(names)]) == 0
    assert_right_names(tmp_path / "inverted.json", names)
