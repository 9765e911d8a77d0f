import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuspk import limits
from gpuspk.errors import UserError
from gpuspk.io.meeting.load import load_meeting
from gpuspk.io.sources import resolve_source
from tests.io.edits import edited
from tests.io.media import noise, save, snr, tone

CLEAN = """\
arrays:
  - name: T
    audio: T.wav
    microphones: [[3.6, 3.0, 0.8], [3.7, 3.0, 0.8], [3.6, 3.1, 0.8]]
seats: [[2.9, 2.1], [4.1, 2.1, 1.2]]
"""
TRACKED = CLEAN.split("seats")[0] + "tracks: tracks.csv\n"


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    folder = tmp_path_factory.mktemp("room") / "monday (1)"
    save(folder / "T.wav", noise(3, 32000))

    def load(text, name="meeting.yaml"):
        (folder / name).write_text(text, encoding="utf-8")
        return load_meeting(folder / name)

    load.folder = folder
    return load


def test_defaults(room):
    meeting = room(CLEAN.replace("seats", "  - {audio: T.wav, channels: 1, microphones: [[0, 0, 2]]}\nseats"))
    assert [(array.name, array.beamformer) for array in meeting.arrays] == [("T", "lcmv"), ("2", "ds")]
    assert (meeting.name, meeting.seconds, meeting.files()) == ("monday (1)", 2, [room.folder / "T.wav"])
    assert meeting.given_tracks().at([99.0])[0, 1].tolist() == pytest.approx([4.1, 2.1, 1.2])
    assert room(CLEAN, "tuesday.YML").name == "tuesday"


@pytest.mark.parametrize("name", ["no", "2024_01_05", "2024-01-05", "1.10", "007", "12:30", "Null", "${x}", "会議"])
def test_names_stay_text(room, name):
    meeting = room(f"name: {name}\nattendees:\n- {name}\n{CLEAN}")
    assert (meeting.name, meeting.attendees, resolve_source(meeting.path).name) == (name, (name,), name)


def test_a_name_does_not_lead_out_of_a_folder(room):
    assert room(f"name: ../../x\n{CLEAN}").name == "_._.._x"


def test_windows_files_empty_keys_and_anchors(room):
    text = CLEAN.replace("- name: T", "- &first\n    name: T").replace("T.wav", ".\\T.wav")
    text = text.replace("seats", "  - <<: *first\n    name: U\n    offset: 1e-1\ntracks:\nseats")
    meeting = room("\ufeff" + text.replace("\n", "\r\n").replace("name: ", "name:\xa0"))
    assert (meeting.arrays[1].name, meeting.seconds, meeting.tracks) == ("U", 2.1, None)
    assert torch.equal(meeting.arrays[0].microphones, meeting.arrays[1].microphones)


def test_arrays_of_unequal_start_rate_and_length_share_one_clock(room):
    signal = noise(10, 40000)
    files = [save(room.folder / f"mic{index}.flac", channel).name for index, channel in enumerate(signal)]
    save(room.folder / "far.wav", tone(2, 48000), 48000)
    meeting = room(
        f"arrays:\n- {{audio: {files}, offset: -0.5, microphones: {[[i / 9, 0, 1] for i in range(10)]}}}\n"
        "- {audio: far.wav, offset: 2.25, microphones: [[0, 0, 2]]}"
    )
    blocks = [*meeting.blocks(1)]
    assert [[block.shape[1] for block in pair] for pair in blocks] == [[16000] * 2] * 4 + [[4000] * 2]
    near, far = (torch.cat(own, 1).numpy() for own in zip(*blocks, strict=True))
    assert np.array_equal(near, np.pad(signal[:, 8000:], ((0, 0), (0, 36000))))
    assert snr(far[0], np.pad(tone(2), (36000, 0))) > 35
    assert meeting.seconds == 4.25


BOMB = "a: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1}, ' * 9}]\n" for i in range(1, 12))
MISTAKES = {
    "Did you mean 'microphones'": CLEAN.replace("microphones", "microfones"),
    "Did you mean 'seats'": CLEAN.replace("seats", "Seats"),
    "`audio`: it is missing": CLEAN.replace("    audio: T.wav\n", ""),
    "2 `microphones` are listed, but T.wav gives 3": CLEAN.replace(", [3.6, 3.1, 0.8]", ""),
    "from 0 to 2": CLEAN.replace("T.wav", "T.wav\n    channels: [1, 2, 3]"),
    "a channel twice": CLEAN.replace("T.wav", "T.wav\n    channels: [1, 1, 2]"),
    r"U\.wav.*no such file": CLEAN.replace("T.wav", "U.wav"),
    "10 m apart.*centimetres": re.sub(r"(\d)\.(\d)", r"\1\g<2>0", CLEAN),
    "`seats`, the room is.*millimetres": CLEAN.replace("[2.9, 2.1], [4.1, 2.1, 1.2]", "[2900, 2100]"),
    "height of 80 m": CLEAN.replace("0.8", "80"),
    "6 numbers.*decimal points": CLEAN.replace("3.6, 3.0, 0.8", "3,6, 3,0, 0,8"),
    "'.nan'": CLEAN.replace("3.7", ".nan"),
    "'mvdr'.*'lcmv' or 'ds'": CLEAN.replace("T.wav", "T.wav\n    beamformer: mvdr"),
    "both `tracks` and `seats`": CLEAN + "tracks: a.csv",
    "line 6: `seats` is given twice": CLEAN + "seats: [[1, 1]]",
    "line 3.*spaces": CLEAN.replace("    audio", "\taudio"),
    "does not say where people are": CLEAN.split("seats")[0],
    "key: value": "",
    "nested deeper": "[" * 100_000,
    "more values than the limit": BOMB,
    "more values": "a: &a [*a]",
    "bytes; the limit": "#" * (limits.YAML_BYTES + 1),
    f"at most {limits.POSITIONS}": CLEAN.replace("[2.9, 2.1], ", "[1, 1], " * 300),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_named(room, message):
    with pytest.raises(UserError, match=rf"meeting\.yaml.*{message}"):
        meeting = room(MISTAKES[message])
        assert meeting.seconds and meeting.given_tracks()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("100,A,3,2\n100.1,A,3,2", "from 100 to 100.1 s.*do not overlap"),
        ("1700000000,A,3,2\n1700000001,A,3,2", "seconds from the start"),
        ("0,A,300,200\n1,A,300,200", "centimetres"),
    ],
)
def test_tracks_that_do_not_fit_the_meeting(room, rows, message):
    (room.folder / "tracks.csv").write_text(f"time,person,x,y\n{rows}")
    with pytest.raises(UserError, match=rf"tracks\.csv.*{message}"):
        room(TRACKED).given_tracks()


@given(edited(CLEAN) | st.text())
def test_any_text_gives_a_meeting_or_a_message(room, text):
    try:
        meeting = room(text)
        assert meeting.seconds >= 0 and meeting.given_tracks().at([0.0])[..., :2].isfinite().all()
    except UserError as error:
        assert "meeting.yaml" in str(error)
